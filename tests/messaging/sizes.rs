//! Any size, by every protocol, to where the receiver wants it.

use crate::Count;
use crate::common::{Launch, Set, Traffic, let_time_pass, on_every_set, pattern};
use ferry::{Completion, Counter, Error, Landing, Stage};
use std::sync::mpsc;

const LIMITS: [usize; 9] = [100, 1024, 4096, 8192, 8256, 65_008, 24 * 8248, 128 << 10, 2 << 20];

fn sizes() -> Vec<usize> {
    // Each limit less the header, the first word, a preface, or all that may precede a payload.
    let edges = LIMITS
        .iter()
        .flat_map(|limit| [0, 32, 40, 64, 104].map(|less| limit.saturating_sub(less).max(1)));
    edges.flat_map(|len| [len - 1, len, len + 1]).chain([8240, 26_496, 1 << 20]).collect()
}

/// Rank 0 sends to rank 1, and then checks its own traffic.
fn stream_every_size(config: &str, check: impl Fn(&Traffic, &Set)) {
    Launch::new(2).config(config).run(|job, ctx, set| {
        let (sizes, data, traffic) =
            (sizes(), pattern(1, 3 << 20), Traffic::from_now(job.engine()));
        if job.rank() == 0 {
            for (number, &len) in sizes.iter().enumerate() {
                ctx.send(1, 0, &[number as u8; 32], &data[number..][..len]).unwrap();
            }
            assert_eq!(traffic.assert_on(&[set.lane()], Counter::Messages), sizes.len() as u64);
            return check(&traffic, set);
        }
        let total = sizes.len();
        let handled = Count::handling(job, 0, move |_, message, number| {
            assert_eq!(message.header(), [number as u8; 32]);
            assert!(message.payload() == &data[number..][..sizes[number]], "{message:?}");
        });
        handled.wait_for(ctx, total);
        if set.reaches_own_memory() && !config.contains("inf") {
            let reader = crate::common::Memory::Callers.bulk_lane(set);
            assert!(traffic.by_lane(Counter::Gets).iter().any(|lane| lane.0 == reader));
            assert!(reader == "cma" || traffic.assert_on(&[reader], Counter::Rdma) > 0);
        }
    });
}

#[test]
fn rendezvous_is_chosen_where_a_lane_reads_the_senders_memory() {
    stream_every_size("", |traffic, set| {
        assert_eq!(traffic.total(Counter::Rendezvous) > 0, set.reaches_own_memory());
        traffic.assert_on(&[set.lane()], Counter::Fragmented);
    });
}

#[test]
fn rendezvous_works_on_every_lane_when_asked_for() {
    stream_every_size("rendezvous_threshold=1; checksum=on", |traffic, set| {
        let filled = sizes().iter().filter(|&&len| len > 0).count();
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Rendezvous), filled as u64);
    });
}

#[test]
fn fragments_can_be_made_small() {
    stream_every_size("rendezvous_threshold=inf; fragment_size=1k; checksum=on", |traffic, _| {
        let frames = [Counter::Short, Counter::Bcopy, Counter::Ring].map(|it| traffic.total(it));
        assert!(frames.iter().sum::<u64>() > traffic.total(Counter::Bytes) / 1024);
        assert_eq!(traffic.total(Counter::Rendezvous), 0);
    });
}

#[test]
fn more_than_four_gibibytes_are_one_message() {
    const LEN: usize = (4 << 30) + 100;
    // Marks at a prime distance, in memory that is otherwise never touched.
    let marks = || (0..LEN).rev().step_by(1_000_003).zip((1..=255).cycle());
    Launch::new(2).on(&["self,posix,cma", "self,tcp"]).run(|job, ctx, set| {
        if job.rank() == 0 {
            let (mut data, traffic) = (vec![0; LEN], Traffic::from_now(job.engine()));
            marks().for_each(|(place, mark)| data[place] = mark);
            ctx.send(1, 0, b"long", &data).unwrap();
            let way = if set.has("cma") { Counter::Rendezvous } else { Counter::Fragmented };
            assert_eq!(traffic.assert_on(&[set.lane()], way), 1);
        } else {
            let message = ctx.recv(0).unwrap();
            assert_eq!((message.header(), message.payload().len()), (&b"long"[..], LEN));
            assert!(marks().all(|(place, mark)| message.payload()[place - 1..=place] == [0, mark]));
        }
    });
}

#[test]
fn the_receiver_says_where_a_large_payload_lands() {
    on_every_set(2, |job, ctx, _| {
        let (sender, places) = mpsc::channel();
        let placer = move |it: &ferry::Announcement<'_>| {
            assert_eq!((it.source.rank(), it.tag), (0, 0));
            let buffer = vec![9u8; (it.len + 1).checked_sub(it.header.first().copied()?.into())?];
            sender.send(buffer.as_ptr().addr()).unwrap();
            Some(Landing::owned(buffer))
        };
        job.engine().place(0, placer).unwrap();
        job.world().barrier(ctx).unwrap();
        for len in [4095, 4096, 20_000, 5 << 20] {
            let data = pattern(len, len);
            if job.rank() == 0 {
                ctx.send(1, 0, &[0], &data).unwrap();
                ctx.send(1, 0, &[], &data).unwrap();
                continue;
            }
            let (mut placed, mut declined) = (ctx.recv(0).unwrap(), ctx.recv(0).unwrap());
            assert!(placed.payload() == data && declined.payload() == data);
            assert!(declined.take_landing::<Vec<u8>>().is_none());
            assert!(placed.take_landing::<String>().is_none());
            if len >= 4096 {
                assert_eq!(placed.payload().as_ptr().addr(), places.recv().unwrap());
                assert!(placed.take_landing::<Vec<u8>>().unwrap() == [&data[..], &[9]].concat());
            }
        }
        job.world().barrier(ctx).unwrap();

        // One byte too short: both ends are told, and the next message is unharmed.
        let error = if job.rank() == 0 {
            let done = Completion::new();
            ctx.message(1, 0).header(&[2]).count(Stage::Remote, &done).send(&[1; 200_000]).unwrap();
            ctx.wait(&done).unwrap_err()
        } else {
            ctx.wait_until(|| false).unwrap_err()
        };
        assert!(error.to_string().contains("no room"), "{error}");
        ctx.send(1 - job.rank(), 0, &[], b"next").unwrap();
        assert_eq!(ctx.recv(0).unwrap().payload(), b"next");
    });
}

#[test]
fn a_handler_keeps_payloads_for_another_thread_to_release() {
    on_every_set(2, |job, ctx, _| {
        let (sender, kept) = mpsc::channel();
        let handled = Count::handling(job, 0, move |ctx, it, _| sender.send(ctx.keep(it)).unwrap());
        let sizes = [0, 100, 9000, 300_000];
        sizes.iter().for_each(|&len| ctx.send(1 - job.rank(), 0, &[], &pattern(len, len)).unwrap());
        handled.wait_for(ctx, sizes.len());
        assert_eq!(ctx.pool_stats().lent, 4);
        assert!(job.engine().check_leaks().unwrap_err().to_string().contains("4 of context 0"));
        let release =
            move || sizes.map(|len| assert!(kept.recv().unwrap().payload() == pattern(len, len)));
        std::thread::spawn(release).join().unwrap();
        job.engine().check_leaks().unwrap();
    });
}

#[test]
fn a_payload_that_changes_on_its_way_fails_its_checksum() {
    Launch::new(2).config("checksum=on").run(|job, ctx, _| {
        let handled =
            Count::handling(job, 0, |_, message, _| assert_eq!(message.header(), b"good"));
        let error = if job.rank() == 0 {
            // No frame leaves before the link is open, which takes progress.
            let (mut data, done) = (pattern(1, 500_000), Completion::new());
            let (start, message) = (data.as_mut_ptr(), ctx.message(1, 0).header(b"bad"));
            // SAFETY: it outlives the wait. Changing it is the mistake that the checksum finds.
            unsafe {
                message.count(Stage::Remote, &done).start(start, 500_000).unwrap();
                *start.add(499_999) ^= 1;
            }
            let error = ctx.wait(&done).unwrap_err();
            ctx.recv(1).unwrap();
            ctx.send(1, 0, b"good", &data).unwrap();
            error
        } else {
            let error = ctx.wait_until(|| false).unwrap_err();
            ctx.send(0, 1, &[], &[]).unwrap();
            handled.wait_for(ctx, 1);
            error
        };
        assert!(matches!(error, Error::Corrupt { from: 0, to: 1 }), "{error}");
        assert!(error.to_string().contains("from rank 0"));
    });
}

#[test]
fn a_sender_that_waits_copies_a_part_unless_it_is_kept_busy() {
    Launch::new(2).on(&["self,posix,cma"]).run(|job, ctx, _| {
        let (data, traffic) = (pattern(1, 5 << 20), Traffic::from_now(job.engine()));
        // This keeps the sender busy for longer than the receiver waits for its help.
        Count::handling(job, 1, |_, _, _| let_time_pass(std::time::Duration::from_millis(5)));
        // Whether it is quick enough is up to the scheduler, so this goes on until it has been.
        for round in 0.. {
            if job.rank() == 0 {
                if round % 2 == 0 {
                    ctx.send(0, 1, &[], &[]).unwrap();
                }
                ctx.send(1, 0, &[], &data[round..]).unwrap();
                if ctx.recv(0).unwrap().header() == [1] {
                    return;
                }
            } else {
                assert!(ctx.recv(0).unwrap().payload() == &data[round..]);
                let is_last = round > 4 && traffic.total(Counter::Helped) > 0;
                ctx.send(0, 0, &[is_last.into()], &[]).unwrap();
                if is_last {
                    traffic.assert_on(&["cma"], Counter::Helped);
                    return;
                }
            }
        }
    });
}

#[test]
fn a_rendezvous_does_not_wait_behind_a_put_that_nobody_flushes() {
    let launch = Launch::new(2).on(&["self,posix", "self,tcp"]).config("rendezvous_threshold=64k");
    launch.run(|job, ctx, _| {
        let (_region, remotes) = crate::common::Memory::Callers.share(job, ctx, 8);
        if job.rank() == 0 {
            ctx.put(&remotes[1], 0, &[1]).unwrap();
            assert!(ctx.recv(0).unwrap().payload() == pattern(1, 100_000));
            ctx.flush(1).unwrap();
        } else {
            let traffic = Traffic::from_now(job.engine());
            ctx.send(0, 0, &[], &pattern(1, 100_000)).unwrap();
            assert_eq!(traffic.total(Counter::Rendezvous), 1);
        }
        job.world().barrier(ctx).unwrap();
    });
}
