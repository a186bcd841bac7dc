//! Active messages: sizes, order, back-pressure and handlers.

use crate::common::{Launch, Traffic, on_every_set, pattern};
use ferry::{Context, Counter, Error, MAX_HEADER, MAX_TAG, Port, Posted};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

/// Round the ends of each transport's short, buffered and zero-copy paths, and of a second frame.
fn sizes(header: usize) -> Vec<usize> {
    let limits = [100, 128, 4096, 8192, 8256, 2 * 8192, 2 * 8256, 65_008, 2 * 65_008];
    let near = limits.into_iter().flat_map(|limit: usize| limit - 26..=limit + 1);
    let near = near.filter_map(|len| len.checked_sub(header));
    near.chain([0, 1, 8, 8240, 26_496, 1 << 20]).collect()
}

fn expect(ctx: &mut Context, from: Port, header: &[u8], payload: &[u8]) {
    let message = ctx.recv(7).unwrap();
    assert_eq!((message.source(), message.tag(), message.header()), (from, 7, header));
    assert!(message.payload() == payload, "{message:?} should have {} bytes", payload.len());
    assert_eq!(message.payload().as_ptr().addr() % 64, 0);
}

#[test]
fn every_size_arrives_whole_sent_or_posted() {
    // Rings would take over before the sizes reach UCT's limits.
    Launch::new(2).config("rings=off").run(|job, ctx, set| {
        let (traffic, other) = (Traffic::from_now(job.engine()), 1 - job.rank());
        let (mine, theirs) = (pattern(job.rank(), 1 << 20), pattern(other, 1 << 20));
        let mut count = 0;
        for header in [0, 32, MAX_HEADER].map(|len| pattern(9, len)) {
            for len in sizes(header.len()) {
                ctx.send(other, 7, &header, &mine[..len]).unwrap();
                while ctx.post(other, 7, &header, &mine[..len]).unwrap() == Posted::Busy {
                    ctx.progress().unwrap();
                }
                (0..2).for_each(|_| expect(ctx, other.into(), &header, &theirs[..len]));
                count += 2;
            }
        }
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Messages), count);
        traffic.assert_on(&[set.lane()], Counter::Short);
        traffic.assert_on(&[set.lane()], if set.maps() { Counter::Bcopy } else { Counter::Zcopy });
    });
}

#[test]
fn a_context_reaches_itself_and_others_of_its_rank() {
    on_every_set(1, |job, ctx, set| {
        let (traffic, data) = (Traffic::from_now(job.engine()), pattern(1, 1 << 20));
        for len in sizes(0) {
            ctx.send(0, 7, &[], &data[..len]).unwrap();
            expect(ctx, 0.into(), &[], &data[..len]);
        }
        traffic.assert_on(&["self"], Counter::Messages);

        let (traffic, mut second) = (Traffic::from_now(job.engine()), job.context().unwrap());
        std::thread::scope(|scope| {
            scope.spawn(|| {
                let message = second.recv(7).unwrap();
                second.send(message.source(), 7, b"back", message.payload()).unwrap();
            });
            ctx.send(Port::new(0, 1), 7, &[], &data).unwrap();
            expect(ctx, Port::new(0, 1), b"back", &data);
        });
        traffic.assert_on(&[set.lane()], Counter::Messages);
    });
}

#[test]
fn a_full_queue_answers_busy_and_loses_nothing() {
    Launch::new(2).config("send_queue=64k").run(|job, ctx, set| {
        const COUNT: u32 = 20_000;
        let (mut data, traffic) = (job.context().unwrap(), Traffic::from_now(job.engine()));
        let body = |number: u32| pattern(number as usize, number as usize % 3000);
        if job.rank() == 1 {
            // Nobody progresses `data` until the sender has met a full queue.
            ctx.recv(0).unwrap();
            for number in 0..COUNT {
                expect(&mut data, Port::new(0, 1), &number.to_ne_bytes(), &body(number));
            }
            return ctx.send(0, 0, &[], &[]).unwrap();
        }
        let mut was_busy = false;
        for number in 0..COUNT {
            let (to, header, body) = (Port::new(1, 1), number.to_ne_bytes(), body(number));
            while data.post(to, 7, &header, &body).unwrap() == Posted::Busy {
                if !std::mem::replace(&mut was_busy, true) {
                    ctx.send(1, 0, &[], &[]).unwrap();
                }
                data.progress().unwrap();
            }
        }
        assert!(was_busy);
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Messages), u64::from(COUNT) + 1);
        // What it still holds goes on without its owner.
        drop(data);
        ctx.recv(0).unwrap();
    });
}

#[test]
fn handlers_reply_in_order_while_both_sides_flood() {
    on_every_set(2, |job, ctx, set| {
        const COUNT: usize = 3000;
        let (replies, traffic) = (Arc::new(AtomicUsize::new(0)), Traffic::from_now(job.engine()));
        let body = |number: usize| pattern(number, if number % 100 == 7 { 70_000 } else { 24 });
        let echo = |ctx: &mut Context, asked: &mut ferry::Message| {
            ctx.send(asked.source(), 2, &[], asked.payload()).unwrap();
        };
        job.engine().on(1, echo).unwrap();
        let seen = replies.clone();
        let check = move |_: &mut Context, reply: &mut ferry::Message| {
            assert!(reply.payload() == body(seen.fetch_add(1, Relaxed)));
        };
        job.engine().on(2, check).unwrap();
        (0..COUNT).for_each(|number| ctx.send(1 - job.rank(), 1, &[], &body(number)).unwrap());
        ctx.wait_until(|| replies.load(Relaxed) == COUNT).unwrap();
        ctx.progress().unwrap();
        traffic.assert_on(&[set.lane()], Counter::Messages);
    });
}

#[test]
fn early_messages_wait_for_their_handler() {
    on_every_set(2, |job, ctx, _| {
        let (other, next) = (1 - job.rank(), Arc::new(AtomicUsize::new(0)));
        (0..5).for_each(|number| ctx.send(other, 1, &[number], &[]).unwrap());
        ctx.send(other, 0, &[], &[]).unwrap();
        ctx.recv(0).unwrap();
        (5..10).for_each(|number| ctx.send(other, 1, &[number], &[]).unwrap());
        let seen = next.clone();
        let check = move |_: &mut Context, message: &mut ferry::Message| {
            assert_eq!(usize::from(message.header()[0]), seen.fetch_add(1, Relaxed));
        };
        job.engine().on(1, check).unwrap();
        ctx.wait_until(|| next.load(Relaxed) == 10).unwrap();
        ctx.progress().unwrap();
        assert!(matches!(job.engine().on(1, |_, _| {}), Err(Error::TagInUse { tag: 1 })));
        assert!(matches!(ctx.recv(1), Err(Error::TagInUse { tag: 1 })));

        job.engine().remove_handler(1).unwrap();
        job.world().barrier(ctx).unwrap();
        ctx.send(other, 1, b"free", &[]).unwrap();
        assert_eq!(ctx.recv(1).unwrap().header(), b"free");
    });
}

#[test]
fn a_handlers_panic_is_an_error_and_later_messages_arrive() {
    on_every_set(2, |job, ctx, _| {
        job.engine().on(1, |_, _| panic!("on purpose")).unwrap();
        if job.rank() == 0 {
            ctx.send(1, 1, &[], &[]).unwrap();
            ctx.recv(0).unwrap();
            return ctx.send(1, 0, b"after", &[]).unwrap();
        }
        let error = ctx.wait_until(|| false).unwrap_err();
        assert!(matches!(&error, Error::Panicked { message } if message == "on purpose"));
        ctx.send(0, 0, &[], &[]).unwrap();
        assert_eq!(ctx.recv(0).unwrap().header(), b"after");
    });
}

#[test]
fn bad_arguments_are_named_and_send_nothing() {
    on_every_set(1, |job, ctx, _| {
        let (traffic, long) = (Traffic::from_now(job.engine()), [0; MAX_HEADER + 1]);
        assert!(matches!(ctx.send(1, 0, &[], &[]), Err(Error::NoSuchRank { rank: 1, size: 1 })));
        assert!(matches!(ctx.send(0, MAX_TAG + 1, &[], &[]), Err(Error::NoSuchTag { .. })));
        assert!(matches!(ctx.post(0, 0, &long, &[]), Err(Error::HeaderTooLong { len: 257 })));
        for id in [ferry::MAX_CONTEXTS, 5000, usize::MAX] {
            let sent = ctx.send(Port::new(0, id), 0, &[], &[]);
            assert!(matches!(sent, Err(Error::NoSuchContext { .. })), "{sent:?}");
        }
        assert_eq!(traffic.total(Counter::Messages), 0);
        ctx.send(0, MAX_TAG, &[], b"last").unwrap();
        assert_eq!(ctx.recv(MAX_TAG).unwrap().payload(), b"last");
    });
}

#[test]
fn each_pair_of_ranks_takes_its_own_best_lane() {
    Launch::new(3).mixed().run(|job, ctx, _| {
        for other in (0..3).filter(|&other| other != job.rank()) {
            let traffic = Traffic::from_now(job.engine());
            ctx.send(other, 0, &[], &[other as u8]).unwrap();
            let lane = if other + job.rank() == 2 { "posix" } else { "tcp" };
            traffic.assert_on(&[lane], Counter::Messages);
        }
        (0..2).for_each(|_| assert_eq!(ctx.recv(0).unwrap().payload(), [job.rank() as u8]));
    });
}
