//! What the survivors can do with a window that has lost a rank.

use super::{assert_lost, die, survive};
use crate::common::{Launch, Set, Traffic};
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{Datatype, Error, Hints, Lock, Result, Via};
use ferry::{Context, Counter, Group, Job};

const NONE: Assertions = Assertions::empty();

/// Rank 2 dies.
fn launch() -> Launch {
    Launch::new(3).on(&["self,posix", "self,tcp"]).keep_going()
}

fn window_on(group: &Group, ctx: &mut Context) -> RawWindow {
    RawWindow::new(ctx.into(), group, Part::allocate(1, 1), &Hints::new(group.engine())).unwrap()
}

fn put(window: &RawWindow, via: Via<'_>, rank: usize, value: &'static u8) -> Result<()> {
    let byte = Datatype::of::<u8>();
    // SAFETY: the source is a constant.
    unsafe { window.put(via, Items::new(value, 1, byte), Place::new(rank, 0, 1, byte), None) }
}

fn own(window: &RawWindow) -> u8 {
    // SAFETY: the window has one byte, and no epoch is open on it.
    unsafe { window.extent(window.rank()).unwrap().base.read_volatile() }
}

#[track_caller]
fn assert_misses_the_victim(outcome: Result<()>) {
    let names_it = matches!(outcome, Err(Error::Engine(ferry::Error::PeerLost { rank: 2, .. })));
    assert!(names_it, "{outcome:?}");
}

/// Rank 2 dies once both others have come here, and they go on when they know of it.
fn lose_the_victim(job: &Job, ctx: &mut Context) {
    if job.rank() == 2 {
        (0..2).for_each(|_| drop(ctx.recv(1).unwrap()));
        die();
    }
    ctx.send(2, 1, &[], &[]).unwrap();
    assert_lost(ctx.wait_for(&[2], || false), 2);
}

fn assert_lane(traffic: &Traffic, set: &Set) {
    traffic.assert_on(&[set.lane()], if set.maps() { Counter::Puts } else { Counter::Calls });
}

#[test]
fn the_survivors_repeat_an_epoch_of_post_and_start() {
    survive(launch(), &[0, 1], |job, ctx, set| {
        let [start_fails, wait_fails, both_fail, both_fail_late, is_done] =
            [(); 5].map(|()| window_on(job.world(), ctx));
        if job.rank() == 0 {
            is_done.post(ctx.into(), &[1, 2], NONE).unwrap();
        } else if job.rank() == 2 {
            is_done.start(ctx.into(), &[0], NONE).and(is_done.complete(ctx.into())).unwrap();
        }
        lose_the_victim(job, ctx);
        let pair = Group::new(job.engine(), &[0, 1], 1).unwrap();
        if job.rank() == 0 {
            let expose = |window: &RawWindow, ctx: &mut Context, origins: &[usize]| {
                window.post(ctx.into(), origins, NONE).and_then(|()| window.wait(ctx.into()))
            };
            expose(&start_fails, ctx, &[1]).unwrap();
            for window in [&wait_fails, &both_fail] {
                assert_misses_the_victim(expose(window, ctx, &[1, 2]));
                // Rank 1 has not even started the epoch that has failed.
                pair.barrier(ctx).unwrap();
                expose(window, ctx, &[1]).unwrap();
            }
            // Rank 1 is let go before this rank waits, and so may repeat its start first.
            let posted = both_fail_late.post(ctx.into(), &[1, 2], NONE);
            pair.barrier(ctx).and(pair.barrier(ctx)).unwrap();
            assert_misses_the_victim(posted.and_then(|()| both_fail_late.wait(ctx.into())));
            expose(&both_fail_late, ctx, &[1]).unwrap();
            is_done.wait(ctx.into()).unwrap();
            let all = [start_fails, wait_fails, both_fail, both_fail_late, is_done];
            assert_eq!(all.each_ref().map(own), [2; 5]);
            return pair.barrier(ctx).unwrap();
        }
        let access = |window: &RawWindow, ctx: &mut Context, value| {
            window.start(ctx.into(), &[0], NONE).unwrap();
            put(window, ctx.into(), 0, value).and(window.complete(ctx.into())).unwrap();
        };
        let traffic = Traffic::from_now(job.engine());
        assert_misses_the_victim(start_fails.start(ctx.into(), &[0, 2], NONE));
        access(&start_fails, ctx, &2);
        pair.barrier(ctx).unwrap();
        access(&wait_fails, ctx, &1);
        access(&wait_fails, ctx, &2);
        for (window, is_late) in [(&both_fail, false), (&both_fail_late, true)] {
            pair.barrier(ctx).unwrap();
            assert_misses_the_victim(window.start(ctx.into(), &[0, 2], NONE));
            if is_late {
                pair.barrier(ctx).unwrap();
            }
            access(window, ctx, &2);
        }
        access(&is_done, ctx, &2);
        assert_lane(&traffic, set);
        pair.barrier(ctx).unwrap();
    });
}

#[test]
fn a_start_that_lists_a_lost_rank_fails_although_a_living_one_has_not_posted() {
    survive(launch(), &[0, 1], |job, ctx, _| {
        let window = window_on(job.world(), ctx);
        lose_the_victim(job, ctx);
        if job.rank() == 1 {
            assert_misses_the_victim(window.start(ctx.into(), &[0, 2], NONE));
        }
        Group::new(job.engine(), &[0, 1], 1).unwrap().barrier(ctx).unwrap();
    });
}

#[test]
fn a_flush_of_all_ranks_reports_just_the_losses_that_its_epoch_covers() {
    survive(launch(), &[0, 1], |job, ctx, set| {
        let all = window_on(job.world(), ctx);
        let pair = (job.rank() < 2).then(|| Group::new(job.engine(), &[0, 1], 1).unwrap());
        let without = pair.as_ref().map(|pair| window_on(pair, ctx));
        all.lock_all(ctx.into(), Assertions::NO_CHECK).unwrap();
        put(&all, ctx.into(), 2, &1).and(all.flush(ctx.into(), Some(2))).unwrap();
        if job.rank() < 2 {
            // This one may still be under way when its target dies.
            put(&all, ctx.into(), 2, &1).unwrap();
        }
        lose_the_victim(job, ctx);
        assert_misses_the_victim(all.unlock_all(ctx.into()));
        let (without, other) = (without.unwrap(), 1 - job.rank());
        let traffic = Traffic::from_now(job.engine());
        for mut via in [Via::Bound, Via::Context(ctx)] {
            all.lock_all(via.again(), NONE).unwrap();
            without.lock_all(via.again(), NONE).unwrap();
            // Toward mapped memory it succeeds.
            let _ = put(&all, via.again(), 2, &1);
            put(&without, via.again(), other, &1).unwrap();
            without.flush(via.again(), None).and(without.unlock_all(via.again())).unwrap();
            all.flush(via.again(), Some(other)).unwrap();
            assert_misses_the_victim(all.flush(via.again(), None));
            assert_misses_the_victim(all.unlock_all(via.again()));

            all.lock(via.again(), other, Lock::Shared, NONE).unwrap();
            all.flush(via.again(), None).unwrap();
            all.lock(via.again(), 2, Lock::Shared, Assertions::NO_CHECK).unwrap();
            assert_misses_the_victim(all.flush(via.again(), None));
            assert_misses_the_victim(all.unlock(via.again(), 2));
            all.unlock(via.again(), other).unwrap();
        }
        assert_lane(&traffic, set);
        without.free(ctx.into()).unwrap();
    });
}

#[test]
fn operations_that_a_loss_cuts_off_fail_only_their_own_window() {
    use nix::sys::signal::{Signal, kill, raise};
    survive(launch().on(&["self,tcp"]), &[0, 1], |job, ctx, set| {
        let (all, pids) = (window_on(job.world(), ctx), super::pids(job, ctx));
        if job.rank() == 2 {
            ctx.recv(1).unwrap();
            raise(Signal::SIGSTOP).unwrap();
            unreachable!();
        }
        let without = window_on(&Group::new(job.engine(), &[0, 1], 1).unwrap(), ctx);
        if job.rank() == 0 {
            let traffic = Traffic::from_now(job.engine());
            all.lock_all(ctx.into(), Assertions::NO_CHECK).unwrap();
            put(&all, ctx.into(), 2, &1).and(all.flush(ctx.into(), None)).unwrap();
            ctx.send(2, 1, &[], &[]).unwrap();
            super::wait_until_stopped(ctx, pids[2]);
            put(&all, ctx.into(), 2, &1).unwrap();
            kill(pids[2], Signal::SIGKILL).unwrap();
            without.lock_all(ctx.into(), NONE).unwrap();
            put(&without, ctx.into(), 1, &1).and(without.unlock_all(ctx.into())).unwrap();
            ctx.flush_all().unwrap();
            assert_misses_the_victim(all.unlock_all(ctx.into()));
            assert_lane(&traffic, set);
        }
        without.free(ctx.into()).unwrap();
    });
}
