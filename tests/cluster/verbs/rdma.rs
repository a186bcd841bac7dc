//! Transfers and atomics that the NIC carries out.

use super::with_nics;
use crate::common::{FERRY, Memory, Traffic, bytes_of, eventually, pattern, word_of};
use ferry::{AtomicOp, Completion, Counter, Error, Way};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

#[test]
fn the_target_does_nothing_at_any_size() {
    const LONGEST: usize = (8 << 20) + 3;
    with_nics(2).config("progress_thread=off").run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 16 + job.rank() * LONGEST);
        let (to, data) = (&remotes[1], pattern(1, LONGEST + 100));
        if job.rank() == 0 {
            // This fetches the keys and connects.
            ctx.get(to, 0, &mut [0; 20_000]).unwrap();
        }
        job.world().barrier(ctx).unwrap();
        if job.rank() == 1 {
            eventually("the last put", || word_of(&region, 0) != 0);
            assert!(bytes_of(&region, 9, LONGEST) == data[18..][..LONGEST]);
        } else {
            let (traffic, limits) =
                (Traffic::from_now(job.engine()), [1, 64, 80, 8256, 16 << 10, 20_000]);
            // The longest leaves a piece that is too short for a zero-copy get.
            let lens =
                limits.into_iter().flat_map(|limit| [limit - 1, limit, limit + 1]).chain([LONGEST]);
            for (shift, len) in lens.enumerate() {
                let (data, mut back) = (&data[shift..][..len], vec![0; len]);
                assert_eq!(ctx.way(to, len), Way::Rdma);
                ctx.put(to, 9, data).and_then(|()| ctx.fence()).unwrap();
                ctx.get(to, 9, &mut back).unwrap();
                assert!(back == data, "{len} bytes");
            }
            ctx.put(to, 0, &[1]).and_then(|()| ctx.flush(1)).unwrap();
            assert_eq!(traffic.total(Counter::Emulated), 0);
            assert!(traffic.assert_on(&["rc_verbs"], Counter::Rdma) > 36);
            assert!(traffic.assert_on(&["rc_verbs"], Counter::Zcopy) >= 10);
        }
        job.world().barrier(ctx).unwrap();
    });
}

/// Counts by UCX's log, since Soft-RoCE lacks the event on which UCX frees a queue pair.
struct Destroyed(AtomicUsize);

impl log::Log for Destroyed {
    fn enabled(&self, _: &log::Metadata<'_>) -> bool {
        true
    }

    fn log(&self, record: &log::Record<'_>) {
        self.0.fetch_add(record.args().to_string().contains("destroy rc ep").into(), Relaxed);
    }

    fn flush(&self) {}
}

#[test]
fn a_stale_key_fails_only_its_own_operations() {
    static DESTROYED: Destroyed = Destroyed(AtomicUsize::new(0));
    with_nics(2).launcher(&["env", "UCX_LOG_LEVEL=debug", FERRY, "run"]).run(|job, ctx, _| {
        let other = 1 - job.rank();
        let (doomed, stale) = Memory::Callers.share(job, ctx, 30_000);
        let (region, remotes) = Memory::Callers.share(job, ctx, 30_000);
        let (stale, to, data) = (&stale[other], &remotes[other], pattern(7, 30_000));
        [stale, to].iter().for_each(|remote| ctx.get(remote, 0, &mut [0; 20_000]).unwrap());
        job.world().barrier(ctx).unwrap();
        drop(doomed);
        log::set_logger(&DESTROYED).map(|()| log::set_max_level(log::LevelFilter::Debug)).unwrap();
        job.world().barrier(ctx).unwrap();

        let (traffic, done) = (Traffic::from_now(job.engine()), Completion::new());
        ctx.put(to, 0, &data[..100]).unwrap();
        ctx.put(stale, 0, &data[..8]).unwrap();
        ctx.put(to, 100, &data[100..5000]).unwrap();
        // SAFETY: the data is left alone until the wait is over.
        unsafe { ctx.start_put(to, 5000, &data[5000], 25_000, Some(&done)).unwrap() };
        ctx.wait(&done).unwrap();
        assert!(matches!(ctx.flush(other), Err(Error::Stale { .. })));
        assert!(matches!(ctx.get(stale, 0, &mut [0]), Err(Error::Stale { .. })));
        ctx.flush(other).unwrap();
        assert_eq!(traffic.total(Counter::Emulated), 0);
        job.world().barrier(ctx).unwrap();
        assert!(bytes_of(&region, 0, 30_000) == data);
        // Our end of the pair that we broke, and of the one that the other rank broke.
        assert_eq!(DESTROYED.0.load(Relaxed), 2);
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn one_nic_applies_the_atomics_of_every_rank_that_asks() {
    const DRAWS: u64 = 100;
    with_nics(3).run(|job, ctx, _| {
        let (region, remotes) = Memory::Allocated.share(job, ctx, 40);
        let to = &ctx.with_nic_atomics(&remotes[0]).unwrap().unwrap();
        let (traffic, bit) = (Traffic::from_now(job.engine()), 1u64 << job.rank());
        for _ in 0..DRAWS {
            let ticket = ctx.fetch_atomic(to, 0, AtomicOp::Add, 1u64).unwrap();
            ctx.atomic(to, 8, AtomicOp::Add, ticket * ticket).unwrap();
            // This NIC has none of these, so each is a loop that the other ranks disturb.
            assert_eq!(ctx.fetch_atomic(to, 16, AtomicOp::Or, bit).unwrap() & bit, 0);
            assert_eq!(ctx.fetch_atomic(to, 16, AtomicOp::And, !bit).unwrap() & bit, bit);
        }
        ctx.atomic(to, 16, AtomicOp::Xor, bit).unwrap();
        let won = ctx.compare_swap(to, 24, 0, -1i64).unwrap() == 0;
        ctx.flush(0).unwrap();
        assert_eq!(traffic.assert_on(&["rc_verbs"], Counter::Atomics), 4 * DRAWS + 2);
        assert_eq!(traffic.total(Counter::Emulated), 0);
        ctx.fetch_atomic(to, 32, AtomicOp::Add, 1u32).unwrap();
        let mut winners = [u64::from(won)];
        job.world().allreduce(ctx, &mut winners, |a, b| a + b).unwrap();
        assert_eq!(winners, [1]);
        if job.rank() == 0 {
            let squares = (0..3 * DRAWS).map(|ticket| ticket * ticket).sum();
            assert_eq!([0, 8, 16, 32].map(|at| word_of(&region, at)), [3 * DRAWS, squares, 7, 3]);
            assert_eq!(ctx.fetch_atomic(to, 24, AtomicOp::Swap, 5i64).unwrap(), -1);
            assert_eq!(ctx.fetch_atomic(to, 24, AtomicOp::Load, 0i64).unwrap(), 5);
        }
    });
}
