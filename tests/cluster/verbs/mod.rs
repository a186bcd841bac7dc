//! What only a NIC can show.

mod lanes;
mod rdma;
mod registration;

use crate::common::{Launch, VERBS, has_verbs, skip};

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
