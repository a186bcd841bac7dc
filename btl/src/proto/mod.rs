//! Protocols as state machines, with no I/O and no clock of their own.
//!
//! A `handle_*` method takes in an event, and a `poll_*` method gives out what to do next. So each
//! is tested alone, on events that a seeded generator orders.

pub mod barrier;
pub(crate) mod completions;
pub(crate) mod credits;
pub(crate) mod fragments;
pub(crate) mod ledger;
pub(crate) mod liveness;
pub(crate) mod queue;
pub(crate) mod receipts;

/// The settings of every property test in this crate: quick, and the same on each run.
#[cfg(test)]
pub(crate) fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}
