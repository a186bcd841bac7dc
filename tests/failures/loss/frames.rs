//! Frames toward a rank that dies.

use super::{assert_lost, die};
use crate::common::Launch;
use ferry::{Completion, Job, MAX_FRAME, Posted};

#[test]
fn the_last_frames_of_a_sender_come_before_its_loss() {
    let outputs = Launch::new(2).on(&["self,sysv", "self,tcp"]).keep_going().fails(|set| {
        let job = Job::init(&set.config).unwrap();
        let (mut ctx, mut count) = (job.context().unwrap(), 0);
        while job.rank() == 1 {
            match ctx.send_frame(0, 0, 8, None, |frame| frame.fill(7)).unwrap() {
                Posted::Busy => drop(ctx.progress().unwrap()),
                _ => count += 1,
            }
            if count == 100 {
                die();
            }
        }
        let outcome =
            std::iter::repeat_with(|| ctx.poll_frames(|_, _| count += 1)).find(Result::is_err);
        assert_lost(outcome.unwrap(), 1);
        assert_eq!(count, 100);
    });
    outputs.iter().for_each(|output| assert_eq!(output.finished(), [0], "{output}"));
}

#[test]
fn a_stream_of_frames_ends_with_the_loss_of_its_receiver() {
    let outputs = Launch::new(2).on(&["self,sysv", "self,tcp"]).keep_going().fails(|set| {
        let job = Job::init(&set.config).unwrap();
        let (mut ctx, mut count, left) = (job.context().unwrap(), 0, Completion::new());
        while job.rank() == 1 {
            ctx.poll_frames(|_, _| count += 1).unwrap();
            if count > 200 {
                die();
            }
        }
        let outcome = loop {
            match ctx.send_frame(1, 0, MAX_FRAME, Some(&left), |frame| frame.fill(7)) {
                // The loss comes out of this once, and out of every send.
                Ok(Posted::Busy) => drop(ctx.progress()),
                Ok(_) => count += 1,
                Err(error) => break Err::<(), _>(error),
            }
        };
        assert_lost(outcome, 1);
        assert!(count > 200 && left.is_done());
    });
    outputs.iter().for_each(|output| assert_eq!(output.finished(), [0], "{output}"));
}
