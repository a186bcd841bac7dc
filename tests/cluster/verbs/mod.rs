//! What only a NIC can show.

mod device;
mod lanes;
mod open_mpi;
mod rdma;
mod registration;
mod windows;

use crate::common::{Launch, Set, VERBS, has_verbs, skip};
use ferry::Job;
use std::path::PathBuf;

fn with_nics(ranks: usize) -> Launch {
    with_nics_on(ranks, VERBS)
}

fn with_nics_on(ranks: usize, transports: &str) -> Launch {
    if has_verbs() {
        return Launch::new(ranks).on(&[transports]);
    }
    skip("it needs the NICs of `make test-verbs`");
    Launch::new(ranks).on(&[])
}

/// Starts a rank of [`with_nics`] on transports of its own.
fn init_on(set: &Set, transports: &str) -> Job {
    let devices = if transports.contains("verbs") { "; devices=rxe0" } else { "" };
    Job::init(&(set.config.replace(VERBS, transports) + devices)).unwrap()
}

/// A program that `scripts/test-verbs` has built or installed, which the guest cannot do.
fn prepared(name: &str) -> Option<PathBuf> {
    let prefix = std::env::var_os("FERRY_TEST_PREFIX").map(PathBuf::from);
    let program = prefix.map(|prefix| prefix.join("bin").join(name)).filter(|it| it.exists());
    if program.is_none() {
        skip(&format!("it needs the NICs of `make test-verbs`, and `{name}` built by that"));
    }
    program
}
