//! Frames: order, sizes, back-pressure, and their place beside messages.

use crate::common::{Counting, Launch, Random, Traffic, on_every_set, pattern, scaled};
use ferry::{Completion, Context, Counter, Error, Frame, MAX_FRAME, Port, Posted, Rank, Tag};

/// Hands `handler` what comes while there is no room.
fn send(
    ctx: &mut Context,
    to: Rank,
    tag: Tag,
    bytes: &[u8],
    mut handler: impl FnMut(&mut Context, Frame<'_>),
) {
    let write = |frame: &mut [u8]| frame.copy_from_slice(bytes);
    while ctx.send_frame(to, tag, bytes.len(), None, write).unwrap() == Posted::Busy {
        poll(ctx, &mut handler);
    }
}

fn poll(ctx: &mut Context, handler: impl FnMut(&mut Context, Frame<'_>)) {
    if ctx.poll_frames(handler).unwrap() == 0 {
        std::thread::yield_now();
    }
}

fn expect_none(_: &mut Context, frame: Frame<'_>) {
    panic!("{frame:?} was not expected");
}

#[test]
fn frames_of_every_size_come_whole_and_in_order_from_each_sender() {
    on_every_set(3, |job, ctx, set| {
        let (count, traffic) = (scaled(600), Traffic::from_now(job.engine()));
        let (mut random, data) = (Random::new(0), pattern(1, MAX_FRAME + count));
        let lens = [0, MAX_FRAME].into_iter().chain(std::iter::repeat_with(|| random.size(15)));
        let lens = Vec::from_iter(lens.take(count));
        let body = |number: usize| &data[number..][..lens[number]];
        let counts = [(); 3].map(|()| std::cell::Cell::new(0));
        let check = |_: &mut Context, frame: Frame<'_>| {
            let count = &counts[frame.source().rank()];
            let number = count.replace(count.get() + 1);
            assert_eq!(usize::from(frame.tag()), number % 4096);
            assert!(frame.bytes() == body(number) && frame.bytes().as_ptr().addr() % 8 == 0);
        };
        for number in 0..count {
            (0..3).for_each(|to| send(ctx, to, (number % 4096) as Tag, body(number), check));
            if number % 7 == 0 {
                // This sets frames aside, and they must stay ahead of those that come later.
                ctx.progress().unwrap();
            }
        }
        while counts.iter().any(|it| it.get() < count) {
            poll(ctx, check);
        }
        job.world().barrier(ctx).unwrap();
        assert_eq!(traffic.total(Counter::Frames), 3 * count as u64);
        let used = traffic.by_lane(Counter::Frames);
        assert!(used.iter().any(|lane| lane.0 == set.lane() && lane.1 > 0), "{used:?}");
    });
}

#[test]
fn a_receiver_that_takes_no_frames_holds_a_window_of_them_and_still_gets_messages() {
    Launch::new(2).config("send_window=512k").run(|job, ctx, set| {
        let (traffic, left) = (Traffic::from_now(job.engine()), Completion::new());
        let mut count = 0usize;
        let growth = Counting::growth(|| {
            if job.rank() == 1 {
                count = usize::from_ne_bytes(ctx.recv(0).unwrap().header().try_into().unwrap());
                return;
            }
            send(ctx, 1, 0, &[0; 1000], expect_none);
            // Once a barrier's worth of progress makes no room, the receiver's window is full.
            let mut before = usize::MAX;
            while std::mem::replace(&mut before, count) != count {
                let write = |frame: &mut [u8]| frame.fill(0);
                while ctx.send_frame(1, 0, 1000, Some(&left), write).unwrap() != Posted::Busy {
                    count += 1;
                    assert!(count < 1000);
                }
                ctx.message(1, 1).count(ferry::Stage::Local, &left).send(&[]).unwrap();
                ctx.wait(&left).unwrap();
            }
            ctx.send(1, 0, &(count + 1).to_ne_bytes(), &[]).unwrap();
        });
        assert!(growth < 4 << 20, "{growth}");
        while job.rank() == 1 && count > 0 {
            poll(ctx, |_, _| count -= 1);
        }
        while ctx.try_recv(1).unwrap().is_some() {}
        job.world().barrier(ctx).unwrap();
        if job.rank() == 0 {
            traffic.assert_on(&[set.lane()], Counter::Frames);
        }
    });
}

#[test]
fn a_handler_may_send_and_make_progress_while_its_frame_stays_whole() {
    on_every_set(2, |job, ctx, _| {
        let count = scaled(2000);
        let (mut handled, mut answered) = (0, 0);
        let mut count_answer = |_: &mut Context, _: Frame<'_>| answered += 1;
        for number in 0..if job.rank() == 0 { count } else { 0 } {
            send(ctx, 1, 0, &pattern(number, 300), &mut count_answer);
        }
        while job.rank() == 0 && answered < count {
            poll(ctx, |_, _| answered += 1);
        }
        while job.rank() == 1 && handled < count {
            poll(ctx, |ctx, frame| {
                send(ctx, 0, 1, &[], expect_none);
                ctx.poll_frames(expect_none).unwrap();
                assert!(frame.bytes() == pattern(handled, 300));
                handled += 1;
            });
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn the_first_frame_from_a_context_can_be_answered_at_once() {
    on_every_set(2, |job, ctx, _| {
        let (mut fresh, mut has_come) = (job.engine().context_at(1).unwrap(), false);
        let write = |frame: &mut [u8]| frame.fill(0);
        while job.rank() == 0
            && fresh.send_frame(Port::new(1, 1), 0, 8, None, write).unwrap() == Posted::Busy
        {
            fresh.progress().unwrap();
        }
        while !has_come {
            poll(&mut fresh, |ctx, frame| {
                if job.rank() == 1 {
                    assert_eq!(
                        ctx.send_frame(frame.source(), 0, 8, None, write).unwrap(),
                        Posted::Done
                    );
                }
                has_come = true;
            });
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn a_frame_that_is_too_long_or_has_no_receiver_is_refused() {
    on_every_set(1, |_, ctx, _| {
        let mut refusal =
            |to: Rank, tag, len| ctx.send_frame(to, tag, len, None, |_| ()).unwrap_err();
        assert!(refusal(0, 0, MAX_FRAME + 1).to_string().contains("send a message instead"));
        assert!(matches!(refusal(0, 4096, 8), Error::NoSuchTag { .. }));
        assert!(matches!(refusal(1, 0, 8), Error::NoSuchRank { .. }));
    });
}
