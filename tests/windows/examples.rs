//! The examples run, on every set.

#[path = "../../examples/halo_exchange.rs"]
mod halo_exchange;
#[path = "../../examples/hash_table.rs"]
mod hash_table;
#[path = "../../examples/histogram.rs"]
mod histogram;

use crate::common::run_example;

#[test]
fn the_histogram_counts_every_thread_of_every_rank() {
    for output in run_example(2, || histogram::main().unwrap()) {
        for rank in 0..2 {
            let mut bins = [0; 4];
            (rank..1000).step_by(2).for_each(|x| bins[x * x % 7 % 4] += 4);
            output.assert_says(&format!("rank {rank} counted {bins:?}"));
        }
    }
}

#[test]
fn the_halo_exchange_spreads_heat_and_loses_none() {
    for output in run_example(3, || halo_exchange::main().unwrap()) {
        output.assert_says("the ring holds 1000.0");
        assert!(!output.text.contains("holds 0.0"), "{output}");
    }
}

#[test]
fn the_hash_table_counts_each_key() {
    for output in run_example(3, || hash_table::main().unwrap()) {
        output.assert_says("42 was added 6 times, and 501 0 times");
    }
}
