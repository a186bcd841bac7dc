//! The ways to give a payload, and messages that travel together.

use crate::Count;
use crate::common::{Counting, Traffic, on_every_set, pattern};
use ferry::{Completion, Counter, Error, Lines, Stage};
use std::sync::Arc;

#[test]
fn every_kind_of_payload_arrives_in_order() {
    on_every_set(2, |job, ctx, set| {
        let (other, traffic) = (1 - job.rank(), Traffic::from_now(job.engine()));
        for len in [0, 30, 9000, 300_000] {
            let (data, done) = (pattern(len, len), Completion::new());
            ctx.message(other, 0).header(&[0]).send(&data).unwrap();
            let owned: Arc<[u8]> = data.clone().into();
            ctx.message(other, 0).header(&[1]).send_owned(owned.clone()).unwrap();
            let message = ctx.message(other, 0).header(&[2]).count(Stage::Local, &done);
            // SAFETY: `data` outlives the wait.
            unsafe { message.start(data.as_ptr(), len).unwrap() };

            let mut buffer = ctx.buffer(len + 77).unwrap();
            assert!(buffer.iter().all(|&byte| byte == 0));
            buffer[..len].copy_from_slice(&data);
            ctx.message(other, 0).header(&[3]).commit(buffer, len).unwrap();
            let pieces = [&data[..len / 3], &[], &data[len / 3..]];
            ctx.message(other, 0).header(&[4]).gather(pieces).unwrap();
            let spread = Vec::from_iter(data.chunks(10)).join(&[0xee; 3][..]);
            let lines = Lines { len: 10, stride: 13, count: len / 10 };
            ctx.message(other, 0).header(&[5]).lines(&spread, lines).unwrap();

            for way in 0..6 {
                let message = ctx.recv(0).unwrap();
                assert!(message.header() == [way] && message.payload() == data, "{way}, {len}");
            }
            ctx.wait(&done).unwrap();
            ctx.wait_until(|| Arc::strong_count(&owned) == 1).unwrap();
        }
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Messages), 24);
        job.engine().check_leaks().unwrap();
    });
}

#[test]
fn what_is_cancelled_or_refused_sends_and_leaks_nothing() {
    on_every_set(1, |job, ctx, _| {
        let (traffic, done, told) =
            (Traffic::from_now(job.engine()), Completion::new(), Count::default());
        let buffer = ctx.buffer(1000).unwrap();
        assert!(job.engine().check_leaks().is_err());
        drop(buffer);
        let buffer = ctx.buffer(10).unwrap();
        assert!(matches!(ctx.message(0, 0).commit(buffer, 11), Err(Error::Invalid(_))));
        for lines in
            [Lines { len: 4, stride: 5, count: 3 }, Lines { len: 1, stride: usize::MAX, count: 3 }]
        {
            assert!(matches!(ctx.message(0, 0).lines(&[0; 13], lines), Err(Error::Invalid(_))));
        }
        assert!(ctx.buffer(usize::MAX).unwrap_err().to_string().contains("out of memory"));

        for rank in [0, 7] {
            let told = told.clone();
            let message =
                ctx.message(rank, 0).count(Stage::Local, &done).count(Stage::Remote, &done);
            let message = message.then(Stage::Remote, move |_, _| _ = told.add());
            if rank == 7 {
                assert!(matches!(message.send(&[]), Err(Error::NoSuchRank { .. })));
            }
        }
        assert!(done.is_done() && done.take_error().is_ok());
        assert_eq!(traffic.total(Counter::Messages), 0);
        assert!(job.is_quiescent(ctx).unwrap());
        assert_eq!(told.get(), 0);
        job.engine().check_leaks().unwrap();
    });
}

#[test]
fn small_messages_travel_together_when_more_will_follow() {
    on_every_set(2, |job, ctx, set| {
        const COUNT: usize = 50_000;
        let handled = Count::handling(job, 0, |_, message, number| {
            assert_eq!(message.payload(), number.to_ne_bytes());
        });
        let traffic = Traffic::from_now(job.engine());
        for number in 0..COUNT {
            ctx.message(1 - job.rank(), 0).more().send(&number.to_ne_bytes()).unwrap();
        }
        handled.wait_for(ctx, COUNT);
        assert_eq!(traffic.assert_on(&[set.lane()], Counter::Batched), COUNT as u64);
        let frames = [Counter::Short, Counter::Bcopy, Counter::Zcopy, Counter::Ring];
        assert!(frames.map(|path| traffic.total(path)).iter().sum::<u64>() < COUNT as u64 / 50);
    });
}

#[test]
fn a_batch_leaves_with_the_message_that_ends_it() {
    on_every_set(2, |job, ctx, _| {
        let mut sender = job.context().unwrap();
        if job.rank() == 0 {
            (0..3).for_each(|number| sender.message(1, 0).more().send(&[number]).unwrap());
            sender.send(1, 0, &[], &[3]).unwrap();
        } else {
            (0..4).for_each(|number| assert_eq!(ctx.recv(0).unwrap().payload(), [number]));
        }
        // Nobody progresses `sender` meanwhile.
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn batched_and_counted_messages_allocate_nothing() {
    on_every_set(2, |job, ctx, _| {
        let (other, done) = (1 - job.rank(), Completion::new());
        Count::handling(job, 0, |_, _, _| {});
        let run = |()| {
            let before = Counting::calls();
            for _ in 0..50 {
                (0..5).for_each(|_| ctx.message(other, 0).more().send(&[1; 8]).unwrap());
                ctx.message(other, 0).count(Stage::Remote, &done).send(&[1; 8]).unwrap();
                ctx.wait(&done).unwrap();
            }
            Counting::calls() - before
        };
        let counts = [(); 10].map(run);
        assert!(counts.contains(&0), "{counts:?}");
    });
}
