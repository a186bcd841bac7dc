//! Passive targets, pressure and threads.

use crate::common::{Launch, Traffic, eventually, patience, scaled};
use crate::fixture::{FLAVORS, Fixture, every_flavor};
use ferry::Counter;
use ferry::window::{Datatype, Epoch, Flavor, Layout, Lock, Op, Via};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Instant;

#[test]
fn everything_finishes_while_the_target_computes() {
    every_flavor::<u64>(3, 20_000, |job, ctx, it| {
        let (at, start) = (it.starts[0], Instant::now());
        if job.rank() == 0 {
            let mut finished = [0];
            while finished != [2] {
                it.window.read(at, &mut finished)?;
                assert!(start.elapsed() < patience(), "the origins are stuck");
                std::thread::yield_now();
            }
            return Ok(());
        }
        let (items, mut back) = (vec![job.rank() as u64; 9000], vec![0; 9000]);
        let every_second = Datatype::vector(9000, 1, 2, Datatype::of::<u64>())?;
        it.window.lock(&mut *ctx, 0, Lock::Exclusive, |epoch| {
            for place in [Layout::from(at + 2), Layout::new(at + 2, 1, &every_second)] {
                epoch.put(0, place, &items)?;
                epoch.flush(0)?;
                epoch.accumulate(0, place, &items, Op::Sum)?;
                epoch.flush(0)?;
                epoch.get(0, place, &mut back)?;
                assert!(back.iter().all(|&item| item == 2 * items[0]));
            }
            epoch.compare_swap(0, at + 1, 0, 1)
        })?;
        it.window.lock_all(ctx, |epoch| epoch.accumulate(0, at, &[1], Op::Sum))
    });
}

#[test]
fn a_target_that_spins_on_its_own_copy_or_sits_in_a_barrier_serves_without_a_thread() {
    let (body, rounds) = (Launch::new(3).config("progress_thread=off"), scaled(1000));
    let count = |job: &ferry::Job, ctx: &mut ferry::Context, _: &_| {
        for (flavor, spins) in
            FLAVORS.into_iter().flat_map(|flavor| [(flavor, true), (flavor, false)])
        {
            let it = Fixture::<usize>::new(job, ctx, flavor, 1, "").unwrap();
            let counted = it.window.lock_all(&mut *ctx, |epoch| {
                while job.rank() == 0
                    && spins
                    && epoch.fetch_and_op(0, it.starts[0], 0, Op::NoOp)? < 2 * rounds
                {
                    epoch.flush(0)?;
                }
                (0..rounds * job.rank().min(1))
                    .try_for_each(|_| epoch.fetch_and_op(0, it.starts[0], 1, Op::Sum).map(drop))
            });
            counted.unwrap();
            assert!(it.settled(job, ctx).unwrap() == [2 * rounds] || job.rank() > 0);
        }
    };
    body.run(count);
    body.mixed().run(count);
}

#[test]
fn any_number_of_requests_may_be_open() {
    every_flavor::<usize>(2, scaled(70_000), |job, ctx, it| {
        let other = 1 - job.rank();
        for count in [254, 255, scaled(70_000)] {
            it.window.lock_all(&mut *ctx, |epoch| {
                let put = |index| epoch.rput(other, it.starts[other] + index, vec![count + index]);
                let requests = (0..count).map(put).collect::<Result<Vec<_>, _>>()?;
                epoch.wait_all(requests).map(drop)
            })?;
            assert!(it.settled(job, ctx)?[..count].iter().copied().eq(count..2 * count));
        }
        Ok(())
    });
}

#[test]
fn a_flush_covers_other_threads_and_ends_while_they_go_on() {
    every_flavor::<usize>(2, 2, |job, ctx, it| {
        let (stop, at) = (AtomicBool::new(job.rank() == 0), it.starts[0]);
        let (started, is_started) = std::sync::mpsc::channel();
        it.window.lock_all(Via::Bound, |epoch| {
            let shared = epoch.share();
            std::thread::scope(|scope| {
                scope.spawn(|| {
                    let flooded = shared.join(Via::Bound, |epoch| {
                        epoch.accumulate(0, at, &[job.rank()], Op::Sum)?;
                        started.send(()).unwrap();
                        while !stop.load(Relaxed) {
                            epoch.put(0, at + 1, &[1])?;
                        }
                        Ok(())
                    });
                    flooded.unwrap();
                });
                is_started.recv().unwrap();
                (0..10).try_for_each(|_| epoch.flush(0))?;
                job.world().barrier(ctx)?;
                stop.store(true, Relaxed);
                assert!(job.rank() > 0 || it.own()[0] == 1);
                Ok(())
            })
        })
    });
}

#[test]
fn threads_share_an_epoch_through_their_own_contexts() {
    let rounds = scaled(2000);
    every_flavor::<usize>(3, 16, |job, ctx, it| {
        it.window.lock_all(&mut *ctx, |epoch| {
            let shared = epoch.share();
            let work = || {
                let (mut own, traffic) = (job.context().unwrap(), Traffic::from_now(job.engine()));
                let add = |epoch: &mut ferry::window::Epoch<'_, '_, usize>| {
                    (0..3 * rounds).try_for_each(|step| {
                        epoch.accumulate(step % 3, it.starts[step % 3], &[1; 16], Op::Sum)
                    })
                };
                shared.join(&mut own, add).unwrap();
                assert!(
                    own.stats().iter().any(|lane| lane.get(Counter::Atomics) > 0)
                        && traffic.total(Counter::Bytes) > 0
                );
            };
            std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(work)));
            Ok(())
        })?;
        assert_eq!(it.settled(job, ctx)?, [9 * rounds; 16]);
        Ok(())
    });
}

#[test]
fn a_burst_reaches_a_target_that_computes_with_or_without_a_thread() {
    for thread in ["on", "off"] {
        let launch =
            Launch::new(2).on(&["self,posix,cma"]).config(&format!("progress_thread={thread}"));
        launch.run(|job, ctx, _| {
            let it = Fixture::<u64>::new(job, ctx, Flavor::Create, 100, "").unwrap();
            let traffic = Traffic::from_now(job.engine());
            if job.rank() == 1 {
                eventually("the burst", || it.own() == [1; 100]);
            } else {
                let put = |epoch: &mut Epoch<'_, '_, u64>| {
                    (0..100).try_for_each(|at| epoch.put(1, at, &[1]))
                };
                it.window.lock_all(&mut *ctx, put).unwrap();
                let [calls, shared] =
                    [Counter::Calls, Counter::Scattered].map(|it| traffic.total(it));
                // A target with a thread still counts as polling for a while.
                assert!(calls + shared > 90 && (thread == "on" || calls == 0), "{calls}, {shared}");
            }
            it.window.free(&mut *ctx).unwrap();
        });
    }
}
