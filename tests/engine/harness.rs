//! Every other test relies on the harness to notice a rank that fails or stops short.

use crate::common::{Launch, Traffic, on_every_set};
use ferry::Counter;

#[test]
fn a_body_runs_on_the_lane_of_its_set() {
    on_every_set(2, |job, ctx, set| {
        let traffic = Traffic::from_now(job.engine());
        ctx.send(1 - job.rank(), 0, &[], set.config.as_bytes()).unwrap();
        assert_eq!(ctx.recv(0).unwrap().payload(), set.config.as_bytes());
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Messages), 1);
    });
}

#[test]
fn a_failure_comes_with_its_output() {
    for output in Launch::new(2).on(&["self"]).fails(|set| assert!(set.rank == 0, "on purpose")) {
        output.assert_says("on purpose");
    }
}

#[test]
#[should_panic = "ranks that ended: [0]"]
fn a_rank_that_leaves_early_fails_the_test() {
    Launch::new(2).on(&["self"]).run_bare(|set| {
        if set.rank == 1 {
            std::process::exit(0);
        }
    });
}
