//! Back-pressure, and the memory that a flood takes.

use crate::Count;
use crate::common::{Counting, Launch, Traffic, on_every_set, scaled};
use ferry::{Completion, Counter, Error, Job, PayloadKind, Port, Posted, Priority, Stage};
use nix::sys::signal::{Signal, raise};
use std::time::{Duration, Instant};

const TIGHT: &str = "send_window=512k; send_queue=256k; pool_limit=1m";
/// A few times what those allow, and a small part of each flood.
const BOUND: usize = 6 << 20;

#[test]
fn a_flood_against_a_slow_receiver_takes_bounded_memory() {
    Launch::new(2).config(TIGHT).run(|job, ctx, set| {
        let data = vec![7; 200_000];
        for (len, count) in [(8, 100_000), (3000, 10_000), (200_000, 200)] {
            let traffic = Traffic::from_now(job.engine());
            let flood = || {
                for number in 0..count {
                    if job.rank() == 0 {
                        ctx.message(1, 0).more().send(&data[..len]).unwrap();
                        continue;
                    }
                    // It takes in whatever it can, and consumes little.
                    let message = loop {
                        ctx.progress().unwrap();
                        if let Some(message) = ctx.try_recv(0).unwrap() {
                            break message;
                        }
                    };
                    assert!(message.payload() == &data[..len]);
                    let pause = Instant::now() + Duration::from_millis(20);
                    while number % (count / 2) == 0 && Instant::now() < pause {
                        ctx.progress().unwrap();
                    }
                }
                job.world().barrier(ctx).unwrap();
            };
            let growth = Counting::growth(flood);
            assert!(growth < BOUND, "{count} messages of {len} bytes took {growth}");
            assert!(ctx.pool_stats().spare_bytes <= 1 << 20);
            traffic.assert_on(&[set.lane()], Counter::Messages);
        }
    });
}

#[test]
fn a_receiver_that_waits_for_other_things_takes_bounded_memory() {
    Launch::new(2).config(TIGHT).config("receive_queue=2m").run(|job, ctx, set| {
        let (count, traffic) = (scaled(10_000), Traffic::from_now(job.engine()));
        let growth = Counting::growth(|| {
            for number in 0..count {
                if job.rank() == 0 {
                    ctx.send(1, 0, &number.to_ne_bytes(), &[7; 4000]).unwrap();
                    continue;
                }
                assert_eq!(ctx.recv(0).unwrap().header(), number.to_ne_bytes());
                if number < 100 {
                    // A wait this long returns the credit of what has not been received.
                    let end = Instant::now() + Duration::from_millis(3);
                    ctx.wait_until(|| Instant::now() > end).unwrap();
                }
            }
        });
        assert!(growth < BOUND + (2 << 20), "{growth}");
        job.world().barrier(ctx).unwrap();
        traffic.assert_on(&[set.lane()], Counter::Messages);
    });
}

#[test]
fn a_job_ends_with_more_unreceived_messages_than_may_wait() {
    Launch::new(2).config(TIGHT).config("receive_queue=256k").run(|job, ctx, _| {
        for _ in 0..if job.rank() == 0 { 40 } else { 0 } {
            ctx.send(1, 0, &[], &[7; 100_000]).unwrap();
        }
    });
}

#[test]
fn a_broadcast_does_not_run_away_from_a_slow_member() {
    Launch::new(2).config(TIGHT).run(|job, ctx, _| {
        let growth = Counting::growth(|| {
            for number in 0..scaled(2000) {
                let mut data = vec![if job.rank() == 0 { number } else { 0 }; 4000];
                job.world().broadcast(ctx, 0, &mut data).unwrap();
                assert_eq!(data[3999], number);
                if job.rank() == 1 && number == 0 {
                    let end = Instant::now() + Duration::from_millis(300);
                    ctx.wait_until(|| Instant::now() > end).unwrap();
                }
            }
        });
        assert!(growth < BOUND, "{growth}");
    });
}

#[test]
fn a_gather_does_not_run_away_from_a_slow_root() {
    Launch::new(2).config(TIGHT).run(|job, ctx, _| {
        let growth = Counting::growth(|| {
            for number in 0..60 {
                let parts = job.world().gather(ctx, 0, &vec![number; 300_000]).unwrap();
                assert!(parts.is_none_or(|parts| parts[1][299_999] == number));
                if job.rank() == 0 && number == 0 {
                    let end = Instant::now() + Duration::from_millis(300);
                    ctx.wait_until(|| Instant::now() > end).unwrap();
                }
            }
        });
        assert!(growth < BOUND, "{growth}");
    });
}

#[test]
fn ranks_that_flood_each_other_with_requests_get_every_reply() {
    Launch::new(2).config(TIGHT).run(|job, ctx, _| {
        let count = scaled(20_000);
        Count::handling(job, 0, |ctx, request, _| {
            ctx.send(request.source(), 1, request.header(), &[0; 1500]).unwrap();
        });
        let replies = Count::handling(job, 1, |_, reply, number| {
            assert_eq!(reply.header(), number.to_ne_bytes());
        });
        let growth = Counting::growth(|| {
            for number in 0..count {
                let header = number.to_ne_bytes();
                ctx.message(1 - job.rank(), 0).header(&header).more().send(&[0; 500]).unwrap();
            }
            replies.wait_for(ctx, count);
        });
        assert!(growth < BOUND, "{growth}");
    });
}

#[test]
fn a_rank_whose_replies_pile_up_makes_the_asker_pause() {
    Launch::new(2).config(TIGHT).run(|job, ctx, _| {
        const COUNT: usize = 8000;
        Count::handling(job, 0, |ctx, it, _| ctx.send(it.source(), 1, &[], &[0; 30_000]).unwrap());
        let replies = Count::handling(job, 1, |_, _, _| {});
        // A window and a queue of requests ask for a quarter of these replies at the most.
        let growth = Counting::growth(|| {
            if job.rank() == 0 {
                (0..COUNT).for_each(|_| ctx.send(1, 0, &[], &[0; 1000]).unwrap());
                replies.wait_for(ctx, COUNT);
            }
            job.world().barrier(ctx).unwrap();
        });
        assert!(growth < COUNT * 30_000 / 4, "{growth}");
    });
}

#[test]
fn ranks_that_send_everything_before_they_receive_do_not_deadlock() {
    Launch::new(2).config(TIGHT).run(|job, ctx, _| {
        (0..30).for_each(|number| ctx.send(1 - job.rank(), 0, &[number], &[0; 100_000]).unwrap());
        (0..30).for_each(|number| assert_eq!(ctx.recv(0).unwrap().header(), [number]));
    });
}

#[test]
fn congestion_shows_and_passes() {
    Launch::new(2).config(TIGHT).config("max_outstanding=5").run(|job, ctx, set| {
        let (mut late, to) = (job.context().unwrap(), Port::new(1, 1));
        if job.rank() == 1 {
            for _ in 0..2 {
                let count = usize::from_ne_bytes(ctx.recv(0).unwrap().header().try_into().unwrap());
                (0..count).for_each(|_| drop(late.recv(0).unwrap()));
                late.send_queued();
            }
            return;
        }
        let advice = |ctx: &mut ferry::Context, kind, minds| {
            ctx.message(to, 0).header(&[0; 32]).recommended_payload(kind, minds).unwrap()
        };
        let frame = advice(ctx, PayloadKind::Packed, true);
        let in_place = advice(ctx, PayloadKind::InPlace, true);
        assert_eq!(in_place, if set.reaches_own_memory() { 256 << 10 } else { frame });
        let (traffic, data, mut count) = (Traffic::from_now(job.engine()), vec![0; frame], 0usize);
        while ctx.post(to, 0, &[0; 32], &data).unwrap() != Posted::Busy {
            count += 1;
        }
        // A frame has 4,085 bytes on srd, of which the header and the longest preamble take some.
        assert!(frame > if set.is_srd() { 3900 } else { 8000 }, "{frame}");
        assert_eq!(traffic.total(Counter::Fragmented), 0);
        assert!(ctx.message(to, 0).is_congested() && !ctx.message(1, 0).is_congested());
        assert!(!ctx.message(to, 0).priority(Priority::Urgent).is_congested());
        assert_eq!([true, false].map(|minds| advice(ctx, PayloadKind::Packed, minds)), [0, frame]);
        let done = Completion::new();
        ctx.send(1, 0, &(count + 1).to_ne_bytes(), &[]).unwrap();
        ctx.message(to, 0).count(Stage::Remote, &done).send(&[]).unwrap();
        ctx.wait(&done).unwrap();

        for _ in 0..5 {
            assert!(!ctx.message(to, 0).is_congested());
            ctx.message(to, 0).count(Stage::Remote, &done).more().send(&[]).unwrap();
        }
        assert!(ctx.message(to, 0).is_congested() && done.pending() == 5);
        ctx.send(1, 0, &5usize.to_ne_bytes(), &[]).unwrap();
        ctx.wait(&done).unwrap();
        assert!(!ctx.message(to, 0).is_congested());
    });
}

#[test]
fn a_pool_starts_at_its_initial_size() {
    let misses = |ctx: &mut ferry::Context| {
        (0..50).for_each(|_| ctx.send(0, 0, &[], &[0; 5000]).unwrap());
        (0..50).for_each(|_| drop(ctx.recv(0).unwrap()));
        ctx.pool_stats().misses
    };
    Launch::new(1).on(&["self"]).config("pool_initial=1m").run(|_, ctx, _| {
        assert_eq!((ctx.pool_stats().spare_bytes, misses(ctx)), (1 << 20, 0));
    });
    on_every_set(1, |_, ctx, _| assert!(ctx.pool_stats().spare_bytes == 0 && misses(ctx) >= 50));
}

#[test]
fn a_paused_sender_learns_that_its_receiver_is_lost() {
    let outputs = Launch::new(2).config(TIGHT).keep_going().fails(|set| {
        let job = Job::init(&set.config).unwrap();
        let mut ctx = job.context().unwrap();
        if set.rank == 1 {
            Count::handling(&job, 0, |ctx, it, _| {
                (0..200).for_each(|_| ctx.send(it.source(), 1, &[], &[0; 30_000]).unwrap());
            });
            Count::handling(&job, 2, |_, _, _| raise(Signal::SIGKILL).unwrap());
            ctx.wait_until(|| false).unwrap();
        }
        ctx.send(1, 0, &[], &[]).unwrap();
        // A wait would return the credit of the replies, and so end the pause.
        while !ctx.message(1, 0).is_congested() {
            ctx.progress().unwrap();
            std::thread::yield_now();
        }
        ctx.message(1, 2).priority(Priority::Urgent).send(&[]).unwrap();
        assert!(matches!(ctx.send(1, 3, &[], &[]), Err(Error::PeerLost { rank: 1, .. })));
    });
    outputs.iter().for_each(|output| assert_eq!(output.finished(), [0], "{output}"));
}
