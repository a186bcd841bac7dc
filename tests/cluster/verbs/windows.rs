//! Windows whose accumulates go through the NIC.

use super::{VERBS, init_on, with_nics};
use crate::common::Traffic;
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{Datatype, Hints, Lock, Memory, Op, Result, Window};
use ferry::{Context, Counter, Job};

const ROUNDS: u64 = 12;

fn hints(job: &Job) -> Hints {
    Hints::new(job.engine()).with("acc_single_intrinsic=on").unwrap()
}

/// Every rank, the owner too, updates the same elements. Returns the lanes of the atomics.
fn contend(job: &Job, ctx: &mut Context, memory: Memory<u64>) -> Result<Vec<(String, u64)>> {
    let (window, ranks) = (Window::new(&mut *ctx, job.world(), memory, &hints(job))?, 3);
    let (traffic, bit) = (Traffic::from_now(job.engine()), 1 << job.rank());
    window.lock_all(&mut *ctx, |epoch| {
        for _ in 0..ROUNDS {
            let ticket = epoch.fetch_and_op(0, 0, 1, Op::Sum)?;
            epoch.accumulate(0, 1, &[ticket * ticket, 1], Op::Sum)?;
            // The NIC has none of these, so each is a loop that the other ranks disturb.
            epoch.accumulate(0, 3, &[ticket], Op::Max)?;
            assert_eq!(epoch.fetch_and_op(0, 4, bit, Op::BitXor)? & bit, 0);
            assert_eq!(epoch.fetch_and_op(0, 4, !bit, Op::BitAnd)? & bit, bit);
            let (mut expected, mut seen) = (1, 0);
            while seen != expected {
                (expected, seen) = (seen, epoch.compare_swap(0, 5, seen, seen + 1)?);
            }
        }
        Ok(())
    })?;
    // Short enough to travel with its lock, if it could.
    window.lock(&mut *ctx, 0, Lock::Shared, |epoch| epoch.accumulate(0, 2, &[1], Op::Sum))?;
    window.fence(&mut *ctx, |epoch| epoch.accumulate(0, 2, &[1], Op::Sum))?;
    let (lanes, all, mut own) = (traffic.by_lane(Counter::Atomics), ranks * ROUNDS, [0; 6]);
    if job.rank() == 0 {
        window.read(0, &mut own)?;
        let squares = (0..all).map(|ticket| ticket * ticket).sum();
        assert_eq!(own, [all, squares, all + 2 * ranks, all - 1, 0, all]);
    }
    window.free(&mut *ctx)?;
    Ok(lanes)
}

/// A float that the NIC adds to by loops, and the elements that are left to CPUs, side by side.
fn mix_widths(job: &Job, ctx: &mut Context) -> Result<()> {
    let window = RawWindow::new(ctx.into(), job.world(), Part::allocate(48, 1), &hints(job))?;
    let (float, half, word) = (Datatype::of::<f64>(), Datatype::of::<u32>(), Datatype::of::<u64>());
    let apart = Datatype::hvector(2, 1, 12, word)?;
    let traffic = Traffic::from_now(job.engine());
    window.lock_all(ctx.into(), Assertions::empty())?;
    for _ in 0..ROUNDS {
        for (source, place) in [
            (Items::new([0.5f64].as_ptr().cast(), 1, float), Place::new(0, 0, 1, float)),
            (Items::new([1u32].as_ptr().cast(), 1, half), Place::new(0, 12, 1, half)),
            (Items::new([1u64, 1].as_ptr().cast(), 2, word), Place::new(0, 16, 1, &apart)),
            (Items::new([1u64].as_ptr().cast(), 1, word), Place::new(0, 28, 1, word)),
        ] {
            // SAFETY: the sources are constants.
            unsafe { window.accumulate(ctx.into(), Op::Sum, source, None, place, None)? };
        }
    }
    window.unlock_all(ctx.into())?;
    let by_nic = traffic.by_lane(Counter::Atomics).into_iter().find(|lane| lane.0 == "rc_verbs");
    assert!(by_nic.unwrap().1 >= 3 * ROUNDS);
    job.world().barrier(ctx)?;
    if job.rank() == 0 {
        // SAFETY: every rank is done with these bytes of our part.
        let own = unsafe { window.extent(0)?.base.cast::<[u32; 12]>().read() };
        let (all, float) = (3 * ROUNDS as u32, (1.5 * ROUNDS as f64).to_bits());
        assert_eq!(
            own,
            [float as u32, (float >> 32) as u32, 0, all, all, 0, 0, 2 * all, 0, 0, 0, 0]
        );
    }
    window.free(ctx.into())
}

/// Runs `body` with each rank's own transports.
fn on(transports: [&str; 3], body: impl Fn(&Job, &mut Context)) {
    with_nics(3).run_bare(|set| {
        let job = init_on(set, transports[set.rank]);
        let mut ctx = job.context().unwrap();
        body(&job, &mut ctx);
        job.finalize(ctx).unwrap();
    });
}

const BOTH: &str = "self,posix,cma,rc_verbs,ud_verbs";

#[test]
fn the_nic_applies_every_ranks_words_even_where_they_are_mapped() {
    on([BOTH, VERBS, BOTH], |job, ctx| {
        let own = if job.rank() == 0 { vec![0; 6] } else { Vec::new() };
        for memory in [Memory::Allocate(6), Memory::Create(own)] {
            let lanes = contend(job, ctx, memory).unwrap();
            assert!(
                matches!(&lanes[..], [(lane, count)] if lane == "rc_verbs" && *count >= 7 * ROUNDS + 2),
                "{lanes:?}"
            );
        }
        mix_widths(job, ctx).unwrap();
    });
}

#[test]
fn one_rank_without_the_nic_leaves_the_window_to_cpus() {
    on([VERBS, VERBS, "self,ud_verbs"], |job, ctx| {
        let traffic = Traffic::from_now(job.engine());
        let lanes = contend(job, ctx, Memory::Allocate(6)).unwrap();
        assert!(lanes.iter().all(|lane| !lane.0.contains("verbs")), "{lanes:?}");
        assert_eq!(traffic.total(Counter::Rdma), 0);
    });
}
