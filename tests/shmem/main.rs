//! OpenSHMEM: the Rust API, and C programs built against the installed files.

#[path = "../common/mod.rs"]
mod common;

mod c_library;
mod installation;
mod installed;
mod rust_collectives;
mod rust_operations;

use common::{Launch, Set};
use ferry_shmem::Shmem;

/// Runs `body` on every set of transports, and once on a mix of shared memory and tcp.
fn on_every_set(pes: usize, body: impl Fn(&Shmem, &Set)) {
    for launch in [Launch::new(pes), Launch::new(pes).mixed()] {
        launch.run_bare(|set| {
            let shmem = Shmem::init(&set.config).unwrap();
            body(&shmem, set);
            shmem.finalize().unwrap();
        });
    }
}

/// What this process has in memory, shared or not.
fn resident_bytes() -> usize {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim().trim_end_matches(" kB").parse::<usize>().unwrap() << 10
}
