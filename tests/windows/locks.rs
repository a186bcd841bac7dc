//! Locks exclude, are fair, and survive their holders.

use crate::common::{Launch, Traffic, announce_wait, let_time_pass, scaled, wait_for_waiter};
use crate::fixture::{Fixture, assert_fails, every_flavor, everywhere};
use ferry::Counter;
use ferry::window::raw::{Assertions, Part, RawWindow};
use ferry::window::{Error, Flavor, Hints, Lock, Op, Via};
use std::time::Duration;

#[test]
fn an_exclusive_lock_makes_a_read_and_a_write_one_step() {
    let rounds = scaled(150);
    every_flavor::<usize>(4, 2, |job, ctx, it| {
        for round in 0..rounds {
            let (mut pair, at) = ([0; 2], it.starts[0]);
            let via = if round % 2 == 0 { Via::Bound } else { Via::Context(ctx) };
            it.window.lock(via, 0, Lock::Exclusive, |epoch| {
                epoch.get(0, at, &mut pair)?;
                epoch.put(0, at, &[pair[0] + 1])?;
                epoch.flush(0)?;
                epoch.put(0, at + 1, &[pair[1] + 1])
            })?;
            match round % 2 {
                0 => it.window.lock_all(&mut *ctx, |epoch| epoch.get(0, at, &mut pair))?,
                _ => it
                    .window
                    .lock(Via::Bound, 0, Lock::Shared, |epoch| epoch.get(0, at, &mut pair))?,
            }
            assert_eq!(pair[0], pair[1]);
        }
        assert_eq!(it.settled(job, ctx)?, [if job.rank() == 0 { 4 * rounds } else { 0 }; 2]);
        Ok(())
    });
}

#[test]
fn a_writer_gets_in_among_readers_that_overlap() {
    every_flavor::<u8>(4, 1, |job, ctx, it| {
        if job.rank() == 1 {
            (0..3).try_for_each(|_| ctx.recv(0).map(drop))?;
            return it
                .window
                .lock(ctx, 0, Lock::Exclusive, |epoch| epoch.put(0, it.starts[0], &[1]));
        }
        let (mut seen, mut is_first) = ([0], true);
        while seen == [0] {
            it.window.lock(&mut *ctx, 0, Lock::Shared, |epoch| {
                epoch.get(0, it.starts[0], &mut seen)?;
                if std::mem::take(&mut is_first) {
                    epoch.with_context(|ctx| ctx.message(1, 0).send_async([0; 0]).wait(ctx))?;
                }
                // The lock is held nearly all of the time.
                let_time_pass(Duration::from_millis(3));
                Ok(())
            })?;
        }
        Ok(())
    });
}

#[test]
fn a_reader_that_the_holder_waits_for_is_not_stuck_behind_a_writer() {
    everywhere(3, |job, ctx, _| {
        let it = Fixture::<u8>::new(job, ctx, Flavor::Allocate, 1, "")?;
        if job.rank() == 0 {
            it.window.lock(&mut *ctx, 0, Lock::Shared, |epoch| {
                epoch.with_context(|ctx| {
                    job.world().barrier(ctx).and_then(|()| ctx.recv(0)).map(drop)
                })
            })?;
        } else {
            job.world().barrier(ctx)?;
            let lock = if job.rank() == 2 {
                announce_wait(ctx, 1);
                Lock::Exclusive
            } else {
                wait_for_waiter(ctx);
                Lock::Shared
            };
            it.window.lock(&mut *ctx, 0, lock, |epoch| epoch.accumulate(0, 0, &[1], Op::Sum))?;
            if job.rank() == 1 {
                ctx.send(0, 0, &[], &[])?;
            }
        }
        assert_eq!(it.settled(job, ctx)?, [if job.rank() == 0 { 2 } else { 0 }]);
        Ok(())
    });
}

#[test]
fn locks_on_two_windows_are_taken_in_the_order_of_the_calls() {
    everywhere(3, |job, ctx, _| {
        let [outer, inner] =
            [(); 2].map(|()| Fixture::<usize>::new(job, ctx, Flavor::Create, 1, "").unwrap());
        for _ in 0..scaled(50) {
            outer.window.lock(Via::Bound, 0, Lock::Exclusive, |first| {
                first.accumulate(0, 0, &[1], Op::Sum)?;
                inner.window.lock(Via::Bound, 0, Lock::Exclusive, |second| {
                    let count = second.fetch_and_op(0, 0, 1, Op::Sum)?;
                    assert_eq!(first.fetch_and_op(0, 0, 0, Op::NoOp)?, count + 1);
                    Ok(())
                })
            })?;
        }
        Ok(job.world().barrier(ctx)?)
    });
}

#[test]
fn a_short_epoch_is_one_call() {
    Launch::new(2).on(&["self,tcp"]).run(|job, ctx, _| {
        let it = Fixture::<u32>::new(job, ctx, Flavor::Create, 2, "").unwrap();
        let (other, traffic) = (1 - job.rank(), Traffic::from_now(job.engine()));
        let locked = it.window.lock(&mut *ctx, other, Lock::Exclusive, |epoch| {
            epoch.put(other, 0, &[3]).and(epoch.accumulate(other, 1, &[4], Op::Sum))
        });
        locked.unwrap();
        assert_eq!(
            (traffic.assert_on(&["tcp"], Counter::Calls), traffic.total(Counter::Puts)),
            (1, 0)
        );
        assert_eq!(it.settled(job, ctx).unwrap(), [3, 4]);
    });
}

#[test]
fn a_panic_in_an_epoch_ends_it() {
    every_flavor::<u8>(2, 1, |job, ctx, it| {
        let (other, at) = (1 - job.rank(), it.starts[1 - job.rank()]);
        let unwound = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
            it.window.lock::<()>(&mut *ctx, other, Lock::Exclusive, |epoch| {
                epoch.put(other, at, &[1])?;
                std::panic::resume_unwind(Box::new("on purpose"))
            })
        }));
        assert!(unwound.is_err());
        job.world().barrier(ctx)?;
        it.window
            .lock(ctx, job.rank(), Lock::Exclusive, |_| Ok(it.own()))
            .map(|own| assert_eq!(own, [1]))
    });
}

#[test]
fn leaving_with_a_lock_is_reported_and_frees_the_lock() {
    everywhere(3, |job, ctx, _| {
        let window = RawWindow::new(
            ctx.into(),
            job.world(),
            Part::allocate(8, 1),
            &Hints::new(job.engine()),
        )?;
        let lock = |window: &RawWindow| {
            window.lock(Via::Bound, 0, Lock::Exclusive, Assertions::empty())?;
            window.flush(Via::Bound, Some(0))
        };
        if job.rank() > 0 {
            lock(&window)?;
            assert_fails!(window.free(Via::Bound), Error::WrongEpoch { call: "free", .. });
            drop(window);
            return Ok(job.world().barrier(ctx)?);
        }
        job.world().barrier(ctx)?;
        lock(&window).and(window.unlock(Via::Bound, 0))
    });
}

#[test]
fn a_lock_whose_holder_died_says_so() {
    for kind in [Lock::Exclusive, Lock::Shared] {
        let body = |set: &crate::common::Set| {
            let job = ferry::Job::init(&set.config).unwrap();
            let (mut ctx, survivors) = (job.context().unwrap(), [0, 1]);
            let it = Fixture::<u8>::new(&job, &mut ctx, Flavor::Allocate, 1, "").unwrap();
            if job.rank() == 2 {
                let _ = it.window.lock::<()>(&mut ctx, 0, kind, |epoch| {
                    epoch.with_context(|ctx| {
                        survivors.iter().try_for_each(|&rank| ctx.send(rank, 0, &[], &[]))?;
                        survivors.iter().for_each(|_| wait_for_waiter(ctx));
                        ferry::Result::Ok(())
                    })?;
                    nix::sys::signal::raise(nix::sys::signal::SIGKILL).unwrap();
                    unreachable!()
                });
            }
            ctx.recv(0).unwrap();
            let put = |ctx, rank| {
                it.window.lock(Via::Context(ctx), rank, Lock::Exclusive, |epoch| {
                    epoch.put(rank, 0, &[1])
                })
            };
            announce_wait(&mut ctx, 2);
            assert_fails!(put(&mut ctx, 0), Error::HolderLost { rank: 2 });
            it.window.lock(&mut ctx, 1, Lock::Exclusive, |epoch| epoch.put(1, 0, &[1])).unwrap();
            ferry::Group::new(job.engine(), &survivors, 0).unwrap().barrier(&mut ctx).unwrap();
            assert_eq!(it.own(), [job.rank() as u8]);
        };
        for output in Launch::new(3).keep_going().fails(body) {
            assert_eq!(output.finished(), [0, 1], "{output}");
        }
    }
}

#[test]
fn readers_that_overtake_do_not_starve_the_writer() {
    Launch::new(3).on(&["self,posix", "self,tcp"]).run(|job, ctx, _| {
        let (it, mut seen) = (Fixture::<u8>::new(job, ctx, Flavor::Allocate, 1, "").unwrap(), [0]);
        // Each read outlasts the time after which a reader overtakes the writer, and the reads overlap.
        let_time_pass(Duration::from_millis([100, 0, 600][job.rank()]));
        if job.rank() == 0 {
            it.window.lock(&mut *ctx, 0, Lock::Exclusive, |epoch| epoch.put(0, 0, &[1])).unwrap();
        }
        while seen == [0] {
            let read = it.window.lock(&mut *ctx, 0, Lock::Shared, |epoch| {
                epoch.get(0, 0, &mut seen)?;
                let_time_pass(Duration::from_millis(if seen == [0] { 1300 } else { 0 }));
                Ok(())
            });
            read.unwrap();
        }
        job.world().barrier(ctx).unwrap();
    });
}

/// With a wait for each of them, the test would time out.
#[test]
fn short_readers_pass_a_writer_that_waits_for_a_long_one() {
    Launch::new(3).on(&["self,posix", "self,tcp"]).run(|job, ctx, set| {
        let it = Fixture::<u8>::new(job, ctx, Flavor::Allocate, 1, "").unwrap();
        let (traffic, world) = (Traffic::from_now(job.engine()), job.world());
        if job.rank() == 0 {
            let held = it.window.lock(&mut *ctx, 0, Lock::Shared, |epoch| {
                epoch.with_context(|ctx| world.barrier(ctx).and_then(|()| ctx.recv(0)).map(drop))
            });
            held.unwrap();
        } else if job.rank() == 1 {
            world.barrier(ctx).and(ctx.send(2, 0, &[], &[])).unwrap();
            it.window.lock(&mut *ctx, 0, Lock::Exclusive, |epoch| epoch.put(0, 0, &[1])).unwrap();
        } else {
            world.barrier(ctx).and(ctx.recv(0).map(drop)).unwrap();
            for mut seen in vec![[9]; scaled(2000)] {
                it.window.lock(&mut *ctx, 0, Lock::Shared, |it| it.get(0, 0, &mut seen)).unwrap();
                assert_eq!(seen, [0]);
            }
            traffic
                .assert_on(&[set.lane()], if set.maps() { Counter::Gets } else { Counter::Calls });
            ctx.send(0, 0, &[], &[]).unwrap();
        }
        assert_eq!(it.settled(job, ctx).unwrap(), [u8::from(job.rank() == 0)]);
    });
}
