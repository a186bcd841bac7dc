//! Fences, post and start, and signals.

use crate::common::{announce_wait, scaled, wait_for_waiter, wait_until_blocked};
use crate::fixture::{assert_fails, every_flavor, everywhere};
use ferry::Context;
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{Datatype, Error, Hints, Via};
use nix::unistd::Pid;

#[test]
fn nothing_lands_before_the_target_has_opened_its_epoch() {
    every_flavor::<u8>(3, 3, |job, ctx, it| {
        let check_before_the_epoch = |ctx: &mut Context, expected: [u8; 3]| {
            if job.rank() > 0 {
                return announce_wait(ctx, 0);
            }
            (1..3).for_each(|_| wait_for_waiter(ctx));
            // The progress thread has dealt with what the origins have sent.
            wait_until_blocked(Pid::this());
            assert_eq!(it.own(), expected);
        };
        check_before_the_epoch(ctx, [0; 3]);
        it.window.fence(&mut *ctx, |epoch| epoch.put(0, it.starts[0] + job.rank(), &[1]))?;
        check_before_the_epoch(ctx, [1; 3]);
        if job.rank() > 0 {
            return it
                .window
                .access(ctx, &[0], |epoch| epoch.put(0, it.starts[0] + job.rank(), &[2]));
        }
        it.window.expose(ctx, &[2, 1], |_| Ok(()))?;
        assert_eq!(it.own(), [1, 2, 2]);
        Ok(())
    });
}

/// Small puts go as requests and large ones by another lane, which must not overtake them.
#[test]
fn one_fence_orders_two_epochs() {
    for ranks in [2, 3] {
        everywhere(ranks, |job, _, _| {
            let (mut own, word) = (vec![0usize; 4096], Datatype::of::<usize>());
            let (base, next) = (own.as_mut_ptr(), (job.rank() + 1) % ranks);
            // SAFETY: `own` outlives the window, and is only read through the pointer.
            let part = unsafe { Part::create(base.cast(), 8 * 4096, 8) };
            let window = RawWindow::new(Via::Bound, job.world(), part, &Hints::new(job.engine()))?;
            window.fence(Via::Bound, Assertions::NO_PRECEDE)?;
            let put_and_fence = |value: usize, count| {
                let words = vec![value; count];
                let source = Items::new(words.as_ptr().cast(), count, word);
                // SAFETY: the words stay until the fence.
                unsafe { window.put(Via::Bound, source, Place::new(next, 0, count, word), None)? };
                window.fence(Via::Bound, Assertions::empty())
            };
            for round in 1..scaled(300) {
                put_and_fence(0, 1)?;
                match round % 50 {
                    49 => std::thread::scope(|scope| {
                        scope.spawn(|| put_and_fence(round, 1)).join().unwrap()
                    })?,
                    _ => put_and_fence(round, [1, 4096][round % 2])?,
                }
                // SAFETY: nobody writes in this epoch.
                assert_eq!(unsafe { base.read_volatile() }, round);
                window.fence(Via::Bound, Assertions::NO_PUT)?;
            }
            window.fence(Via::Bound, Assertions::NO_PRECEDE | Assertions::NO_SUCCEED)?;
            window.free(Via::Bound)
        });
    }
}

/// These fences take the barrier in which several ranks add to one counter, in one round and in two.
#[test]
fn a_fence_on_a_mapped_window_waits_for_every_rank() {
    for ranks in [4, 11] {
        crate::common::Launch::new(ranks).on(&["self,sysv"]).run(|job, ctx, _| {
            let window =
                ferry::window::Window::<usize>::allocate(&mut *ctx, job.world(), ranks).unwrap();
            for round in 1..200 {
                let outcome = window.fence(&mut *ctx, |epoch| {
                    (0..ranks).try_for_each(|to| epoch.put(to, job.rank(), &[round]))
                });
                outcome.unwrap();
                let mut own = vec![0; ranks];
                window.read(0, &mut own).unwrap();
                assert_eq!(own, vec![round; ranks]);
            }
            window.free(ctx).unwrap();
        });
    }
}

#[test]
fn neighbours_exchange_round_after_round() {
    every_flavor::<usize>(3, 2, |job, ctx, it| {
        let sides = [(job.rank() + 1) % 3, (job.rank() + 2) % 3];
        for round in 0..scaled(200) {
            let via = if round % 2 == 0 { Via::Bound } else { Via::Context(ctx) };
            it.window.expose(via, &sides, |via| {
                it.window.access(via, &sides, |epoch| {
                    (0..2).try_for_each(|side| {
                        epoch.put(sides[side], it.starts[sides[side]] + side, &[round + job.rank()])
                    })
                })
            })?;
            assert_eq!(it.own(), [round + sides[1], round + sides[0]]);
        }
        Ok(())
    });
}

#[test]
fn test_ends_an_exposure_only_when_every_origin_is_done() {
    everywhere(3, |job, ctx, _| {
        let window = RawWindow::new(
            ctx.into(),
            job.world(),
            Part::allocate(0, 1),
            &Hints::new(job.engine()),
        )?;
        if job.rank() == 0 {
            window.post(ctx.into(), &[1, 2], Assertions::NO_CHECK)?;
        }
        for turn in 1..3 {
            assert!(job.rank() > 0 || !window.test(ctx.into())?);
            job.world().barrier(ctx)?;
            if job.rank() == turn {
                window.start(ctx.into(), &[0], Assertions::NO_CHECK)?;
                window.complete(ctx.into())?;
            }
        }
        while job.rank() == 0 && !window.test(ctx.into())? {}
        assert_fails!(window.wait(ctx.into()), Error::WrongEpoch { call: "wait", .. });
        window.free(ctx.into())
    });
}

#[test]
fn a_signal_is_never_seen_before_its_data() {
    every_flavor::<u64>(3, 30_000, |job, ctx, it| {
        let (next, previous) = ((job.rank() + 1) % 3, (job.rank() + 2) % 3);
        it.window.lock_all(Via::Bound, |epoch| {
            for round in 1..=scaled(60) as u64 {
                let len = [1, 500, 30_000][round as usize % 3];
                epoch.put_signal(next, it.starts[next], &vec![round; len], 0)?;
                assert_eq!(it.window.wait_signal(Via::Bound, 0, round)?, round);
                assert!(it.own()[..len].iter().all(|&word| word == round));
                epoch.put_signal(previous, 0, &[], 1)?;
                it.window.wait_signal(Via::Bound, 1, round)?;
            }
            assert_fails!(epoch.put_signal(next, it.starts[next], &[0], 64), Error::Invalid(_));
            Ok(())
        })?;
        assert_ne!(it.settled(job, ctx)?[0], 0);
        Ok(())
    });
}

/// A result that is still on its way into this rank's part must not be read, or overwritten, there.
#[test]
fn a_fence_completes_gets_into_the_window_before_peers_go_on() {
    everywhere(2, |job, _, _| {
        let (mut own, word, other) = (vec![0usize; 2], Datatype::of::<usize>(), 1 - job.rank());
        let (base, mut seen) = (own.as_mut_ptr(), 0usize);
        // SAFETY: `own` outlives the window, and each word has one user in an epoch.
        unsafe {
            let part = Part::create(base.cast(), 16, 8);
            let window = RawWindow::new(Via::Bound, job.world(), part, &Hints::new(job.engine()))?;
            let get = |into: *mut usize, at| {
                window.get(
                    Via::Bound,
                    Items::new(into.cast(), 1, word),
                    Place::new(other, at, 1, word),
                    None,
                )
            };
            for round in 1..scaled(500) {
                base.write_volatile(round);
                for (into, at, origin) in [(base.add(1), 0, 1), (&raw mut seen, 1, 0)] {
                    window.fence(Via::Bound, Assertions::empty())?;
                    (job.rank() == origin).then(|| get(into, at)).transpose()?;
                }
                window.fence(Via::Bound, Assertions::empty())?;
                assert!(job.rank() == 1 || seen == round, "{seen} in round {round}");
            }
            window.free(Via::Bound)
        }
    });
}
