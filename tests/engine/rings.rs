//! The rings that busy pairs on one host switch to.

use crate::common::{Launch, Memory, Set, Traffic, eventually, let_time_pass, pattern, word_of};
use ferry::{Context, Counter, Job, Port};
use std::time::Duration;

fn on_shared_memory(ranks: usize) -> Launch {
    Launch::new(ranks).on(&["self,posix", "self,sysv"])
}

fn stream_both_ways(job: &Job, ctx: &mut Context, set: &Set) -> Traffic {
    let (traffic, other) = (Traffic::from_now(job.engine()), 1 - job.rank());
    let message = |number: usize| pattern(number, [8, 112, 113, 8000, 30_000][number % 5]);
    for first in (0..1000).step_by(100) {
        let numbers = first..first + 100;
        numbers.clone().for_each(|number| ctx.send(other, 0, &[], &message(number)).unwrap());
        numbers.for_each(|number| assert!(ctx.recv(0).unwrap().payload() == message(number)));
    }
    traffic.assert_on(&[set.lane()], Counter::Short);
    traffic.assert_on(&[set.lane()], Counter::Bcopy);
    traffic
}

#[test]
fn order_holds_across_the_switch() {
    on_shared_memory(2).run(|job, ctx, set| {
        assert!(stream_both_ways(job, ctx, set).assert_on(&[set.lane()], Counter::Ring) > 1000);
    });
}

#[test]
fn they_can_be_turned_off() {
    on_shared_memory(2).config("rings=off").run(|job, ctx, set| {
        assert_eq!(stream_both_ways(job, ctx, set).total(Counter::Ring), 0);
    });
}

/// Its progress thread sleeps for 0.4 s at a time, so without wake-ups this would time out.
#[test]
fn a_request_in_a_ring_wakes_a_rank_that_computes() {
    on_shared_memory(2).run(|job, ctx, set| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8);
        if job.rank() == 1 {
            eventually("the last addition", || word_of(&region, 0) >= 1000);
        } else {
            let traffic = Traffic::from_now(job.engine());
            for count in 0..1000u64 {
                // The gaps sweep across the moment at which that thread falls asleep.
                let_time_pass(Duration::from_micros(count % 200 * 5));
                assert_eq!(
                    ctx.fetch_atomic(&remotes[1], 0, ferry::AtomicOp::Add, 1u64).unwrap(),
                    count
                );
            }
            assert!(traffic.assert_on(&[set.lane()], Counter::Ring) > 950);
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn senders_beyond_the_sixteenth_stay_on_the_shared_queue() {
    on_shared_memory(1).run(|job, ctx, _| {
        let mut with_rings = 0;
        for id in 1..=18 {
            let mut sender = job.engine().context_at(id).unwrap();
            let traffic = Traffic::from_now(job.engine());
            for number in 0..50 {
                sender.send(Port::new(0, 0), 0, &[], &[number]).unwrap();
                assert_eq!(ctx.recv(0).unwrap().payload(), [number]);
            }
            with_rings += usize::from(traffic.total(Counter::Ring) > 0);
        }
        assert_eq!(with_rings, 16);
    });
}
