//! An operation that its target refuses moves nothing, and fails only its own window.

use crate::common::{Launch, Traffic};
use crate::fixture::{Fixture, assert_fails, everywhere};
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{Datatype, Error, Flavor, Hints, Layout, Lock, Op, Result, Via};
use ferry::{Context, Counter, Job};

const NONE: Assertions = Assertions::empty();
/// An address at which no rank attaches anything.
const NOWHERE: usize = 4096;

fn on_tcp(body: impl Fn(&Job, &mut Context) -> Result<()>) {
    Launch::new(2).on(&["self,tcp"]).run(|job, ctx, _| {
        let traffic = Traffic::from_now(job.engine());
        body(job, ctx).unwrap();
        if job.rank() == 0 {
            traffic.assert_on(&["tcp"], Counter::Calls);
        }
    });
}

/// A dynamic window with nothing attached, and one with a word on each rank.
fn two_windows(job: &Job) -> Result<(RawWindow, RawWindow)> {
    let new = |part| RawWindow::new(Via::Bound, job.world(), part, &Hints::new(job.engine()));
    Ok((new(Part::dynamic())?, new(Part::allocate(8, 1))?))
}

fn put(window: &RawWindow, via: Via<'_>, at: usize) -> Result<()> {
    let byte = Datatype::of::<u8>();
    // SAFETY: the source is a constant.
    unsafe { window.put(via, Items::new(&1, 1, byte), Place::new(1, at, 1, byte), None) }
}

#[test]
fn a_refusal_fails_its_own_window_once_and_no_other() {
    on_tcp(|job, ctx| {
        let (wrong, right) = two_windows(job)?;
        for mut via in [Via::Bound, Via::Context(ctx)].into_iter().filter(|_| job.rank() == 0) {
            wrong.lock_all(via.again(), Assertions::NO_CHECK)?;
            right.lock_all(via.again(), Assertions::NO_CHECK)?;
            for rank in [Some(1), None] {
                put(&wrong, via.again(), NOWHERE)?;
                put(&right, via.again(), 0)?;
                right.flush(via.again(), rank)?;
                match &mut via {
                    Via::Context(ctx) => ctx.flush(1).and(ctx.flush_all())?,
                    _ => job.engine().flush_shared(None)?,
                }
                wrong.flush(via.again(), Some(0))?;
                assert_fails!(wrong.flush(via.again(), rank), Error::NotAttached);
                wrong.flush(via.again(), rank)?;
            }
            put(&wrong, via.again(), NOWHERE)?;
            right.unlock_all(via.again())?;
            assert_fails!(wrong.unlock_all(via.again()), Error::NotAttached);

            // The second lock asks for the first, which the put travels with.
            wrong.lock(via.again(), 1, Lock::Shared, NONE)?;
            put(&wrong, via.again(), NOWHERE)?;
            right.lock(via.again(), 1, Lock::Shared, NONE)?;
            right.unlock(via.again(), 1)?;
            assert_fails!(wrong.unlock(via.again(), 1), Error::NotAttached);
        }
        wrong.free(Via::Bound).and(right.free(Via::Bound))
    });
}

#[test]
fn a_refusal_fails_the_end_of_its_active_epoch() {
    on_tcp(|job, _| {
        let (wrong, right) = two_windows(job)?;
        wrong.fence(Via::Bound, NONE).and(right.fence(Via::Bound, NONE))?;
        if job.rank() == 1 {
            right.fence(Via::Bound, NONE).and(wrong.fence(Via::Bound, NONE))?;
            wrong.post(Via::Bound, &[0], NONE).and(right.post(Via::Bound, &[0], NONE))?;
            right.wait(Via::Bound).and(wrong.wait(Via::Bound))?;
        } else {
            put(&wrong, Via::Bound, NOWHERE).and(put(&right, Via::Bound, 0))?;
            right.fence(Via::Bound, NONE)?;
            assert_fails!(wrong.fence(Via::Bound, NONE), Error::NotAttached);
            wrong.start(Via::Bound, &[1], NONE).and(right.start(Via::Bound, &[1], NONE))?;
            put(&wrong, Via::Bound, NOWHERE).and(put(&right, Via::Bound, 0))?;
            right.complete(Via::Bound)?;
            assert_fails!(wrong.complete(Via::Bound), Error::NotAttached);
        }
        wrong.free(Via::Bound).and(right.free(Via::Bound))
    });
}

#[test]
fn each_context_and_each_plain_put_keeps_its_own_error() {
    on_tcp(|job, ctx| {
        let (wrong, right) = two_windows(job)?;
        let (region, remotes) = crate::common::Memory::Callers.share(job, ctx, 8);
        drop(region);
        job.world().barrier(ctx)?;
        if job.rank() == 0 {
            right.lock_all(ctx.into(), Assertions::NO_CHECK)?;
            ctx.put(&remotes[1], 0, &[1])?;
            put(&right, ctx.into(), 0).and(right.unlock_all(ctx.into()))?;
            assert_fails!(ctx.flush(1), ferry::Error::Stale { rank: 1 });

            wrong.lock_all(Via::Bound, Assertions::NO_CHECK)?;
            put(&wrong, ctx.into(), NOWHERE)?;
            ctx.flush(1)?;
            wrong.flush(Via::Bound, None)?;
            assert_fails!(wrong.flush(ctx.into(), None), Error::NotAttached);
            put(&wrong, ctx.into(), NOWHERE)?;
            ctx.flush(1)?;
            wrong.unlock_all(Via::Bound)?;
            assert_fails!(wrong.free(Via::Bound), Error::NotAttached);
        } else {
            wrong.free(Via::Bound)?;
        }
        right.free(Via::Bound)
    });
}

#[test]
fn an_unlock_that_finds_its_window_gone_is_no_error() {
    on_tcp(|job, ctx| {
        let (_, window) = two_windows(job)?;
        if job.rank() == 0 {
            window.lock(Via::Bound, 1, Lock::Exclusive, NONE)?;
            put(&window, Via::Bound, 0).and(window.flush(Via::Bound, None))?;
        }
        job.world().barrier(ctx)?;
        let window = (job.rank() == 0).then_some(window);
        job.world().barrier(ctx)?;
        if let Some(window) = window {
            window.unlock(Via::Bound, 1)?;
            job.engine().flush_shared(None)?;
            window.lock_all(Via::Bound, Assertions::NO_CHECK)?;
            window.unlock_all(Via::Bound)?;
        }
        Ok(job.world().barrier(ctx)?)
    });
}

#[test]
fn a_refused_get_that_travels_with_its_lock_fails_alone() {
    on_tcp(|job, ctx| {
        let it = Fixture::<u8>::new(job, ctx, Flavor::Dynamic, 1, "")?;
        it.fill(job, ctx, &[5])?;
        let (mut refused, mut got, at) = ([9], [9], it.starts[1]);
        if job.rank() == 0 {
            let ended = it.window.lock(&mut *ctx, 1, Lock::Shared, |epoch| {
                epoch.put(1, NOWHERE, &[1]).unwrap();
                epoch.get(1, at, &mut got).unwrap();
                Ok(())
            });
            assert_fails!(ended, Error::NotAttached);
            it.window.lock(&mut *ctx, 1, Lock::Shared, |epoch| {
                assert_fails!(epoch.get(1, NOWHERE, &mut refused), Error::NotAttached);
                Ok(())
            })?;
            assert_eq!((refused, got), ([9], [5]));
        }
        it.window.free(ctx).map(drop)
    });
}

#[test]
fn a_long_operation_that_runs_off_its_piece_moves_nothing() {
    const LEN: usize = 80_000;
    everywhere(2, |job, ctx, _| {
        let it = Fixture::<u64>::new(job, ctx, Flavor::Dynamic, LEN, "")?;
        let word = Datatype::of::<u64>();
        for (rank, count) in [0, 1].into_iter().flat_map(|rank| [(rank, 25_000), (rank, 40_000)]) {
            let adjacent = Datatype::contiguous(count, word)?;
            let apart = Datatype::vector(count, 1, 2, word)?;
            let (ones, mut result) = (vec![1; count], vec![7; count]);
            for (datatype, span) in [(&adjacent, count), (&apart, 2 * count - 1)] {
                let at = || Layout::new(it.starts[rank] + LEN - span + 1, 1, datatype);
                for operation in 0..4 {
                    let outcome =
                        it.window.lock(&mut *ctx, rank, Lock::Shared, |epoch| match operation {
                            0 => epoch.put(rank, at(), &ones[..]),
                            1 => epoch.get(rank, at(), &mut result[..]),
                            2 => epoch.accumulate(rank, at(), &ones[..], Op::Sum),
                            _ => epoch.get_accumulate(
                                rank,
                                at(),
                                &ones[..],
                                &mut result[..],
                                Op::Sum,
                            ),
                        });
                    assert_fails!(outcome, Error::NotAttached);
                }
            }
            assert!(result.iter().all(|&item| item == 7));
        }
        assert!(it.settled(job, ctx)?.iter().all(|&item| item == 0));
        it.window.free(ctx).map(drop)
    });
}

/// The target's memory is read-only, so any write to it is a fault.
#[test]
fn a_compare_and_swap_that_fails_writes_nothing() {
    // Without a progress thread, an origin on the host always copies by the kernel.
    let sets = ["self,posix,cma", "self,tcp"];
    Launch::new(2).on(&sets).config("progress_thread=off").run(|job, ctx, set| {
        let mut page = memmap2::MmapMut::map_anon(8).unwrap();
        page.fill(3);
        let page = page.make_read_only().unwrap();
        // SAFETY: the page outlives the window, and no operation on it writes.
        let part = unsafe { Part::create(page.as_ptr().cast_mut(), 8, 1) };
        let window =
            RawWindow::new(ctx.into(), job.world(), part, &Hints::new(job.engine())).unwrap();
        window.lock_all(ctx.into(), Assertions::NO_CHECK).unwrap();
        let types = [Datatype::of::<u8>(), Datatype::of::<i32>(), Datatype::of::<u64>()];
        let traffic = Traffic::from_now(job.engine());
        for (rank, datatype) in [0, 1].into_iter().flat_map(|rank| types.map(|it| (rank, it))) {
            let (place, mut old) = (Place::new(rank, 0, 1, datatype), [0u8; 8]);
            let (expected, new, done) = ([1u8; 8], [2u8; 8], ferry::Completion::new());
            // SAFETY: each buffer holds one element, and it is waited for.
            let started = unsafe {
                let (expected, new) = (expected.as_ptr(), new.as_ptr());
                window.compare_swap(ctx.into(), expected, new, old.as_mut_ptr(), place, Some(&done))
            };
            started.and(window.flush(ctx.into(), Some(rank))).unwrap();
            done.take_error().unwrap();
            assert_eq!(old[..datatype.size()], [3; 8][..datatype.size()]);
        }
        match set.has("cma") {
            true => assert_eq!(traffic.assert_on(&["cma"], Counter::Gets), 3),
            false => assert_eq!(traffic.assert_on(&["tcp"], Counter::Calls), 3),
        }
        window.unlock_all(ctx.into()).and(window.free(ctx.into())).unwrap();
    });
}
