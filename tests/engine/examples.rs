//! The example runs, on every set.

#[path = "../../examples/ping_pong.rs"]
mod ping_pong;

#[test]
fn the_ball_goes_back_and_forth() {
    for output in crate::common::run_example(2, || ping_pong::main().unwrap()) {
        output.assert_says("the ball was hit 200 times");
    }
}
