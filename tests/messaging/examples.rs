//! The examples run, on every set.

#[path = "../../examples/frames.rs"]
mod frames;
#[path = "../../examples/under_tokio.rs"]
mod under_tokio;
#[path = "../../examples/work_stealing.rs"]
mod work_stealing;

use crate::common::run_example as run;

#[test]
fn work_stealing_finds_every_solution() {
    for output in run(3, || work_stealing::main().unwrap()) {
        output.assert_says("11 queens have 2680 solutions");
    }
}

#[test]
fn frames_add_up() {
    for output in run(2, || frames::main().unwrap()) {
        output.assert_says("rank 0 has the sum 49995000");
        output.assert_says("rank 1 has the sum 49995000");
    }
}

#[test]
fn futures_run_under_tokio() {
    for output in run(2, || under_tokio::main().unwrap()) {
        output.assert_says("rank 0 hears hello");
        output.assert_says("rank 1 hears hello");
    }
}
