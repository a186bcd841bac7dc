//! Put and get.

use crate::common::{
    ALWAYS_CMA, Launch, Memory, Traffic, bytes_of, eventually, let_time_pass, on_every_set,
    open_all, pattern, scaled, word_of,
};
use ferry::{AtomicOp, Completion, Counter, Error};
use std::time::Duration;

#[test]
fn every_size_lands_exactly() {
    Launch::new(2).config(ALWAYS_CMA).run(|job, ctx, set| {
        let limits =
            [1, 8, 1024, 4096, 8128, 8192, 8228, 16 << 10, 32 << 10, 64_960, 1 << 20, 4 << 20];
        for memory in Memory::BOTH {
            let (region, remotes) = memory.share(job, ctx, 5 << 20);
            let (other, data) = (1 - job.rank(), pattern(job.rank(), 5 << 20));
            for len in limits.into_iter().flat_map(|limit: usize| [limit + 1, limit, limit - 1]) {
                let traffic = Traffic::from_now(job.engine());
                ctx.put(&remotes[other], 0, &vec![0; len + 6]).unwrap();
                ctx.flush(other).unwrap();
                ctx.put(&remotes[other], 3, &data[..len]).unwrap();
                ctx.flush(other).unwrap();
                let mut back = vec![1; len + 6];
                ctx.get(&remotes[other], 0, &mut back).unwrap();
                assert!(back == [&[0; 3], &data[..len], &[0; 3]].concat(), "{len} to {memory:?}");
                if len >= 4096 {
                    assert_eq!(traffic.assert_on(&[memory.bulk_lane(set)], Counter::Puts), 2);
                    assert_eq!(traffic.assert_on(&[memory.bulk_lane(set)], Counter::Gets), 1);
                    let direct = memory.is_mapped(set) || set.reaches_own_memory();
                    assert_eq!(traffic.total(Counter::Emulated), if direct { 0 } else { 3 });
                }
            }
            job.world().barrier(ctx).unwrap();
            assert!(bytes_of(&region, 3, (4 << 20) - 1) == pattern(other, (4 << 20) - 1));
        }
    });
}

#[test]
fn a_rank_reaches_its_own_regions_directly() {
    on_every_set(1, |job, ctx, _| {
        for memory in Memory::BOTH {
            let (region, remotes) = memory.share(job, ctx, 64);
            let traffic = Traffic::from_now(job.engine());
            ctx.put(&remotes[0], 8, &5u64.to_ne_bytes()).unwrap();
            assert_eq!(ctx.fetch_atomic(&remotes[0], 8, AtomicOp::Add, 2u64).unwrap(), 5);
            assert_eq!(word_of(&region, 8), 7);
            traffic.assert_on(&["self"], Counter::Puts);
            traffic.assert_on(&["self"], Counter::Atomics);
        }
    });
}

#[test]
fn one_completion_covers_seventy_thousand_operations() {
    on_every_set(2, |job, ctx, set| {
        let count = scaled(70_000);
        for memory in Memory::BOTH {
            let (_region, remotes) = memory.share(job, ctx, 8 * count);
            let (to, done) = (&remotes[1 - job.rank()], Completion::new());
            let (data, mut back) = (pattern(job.rank(), 8 * count), vec![0; 8 * count]);
            let traffic = Traffic::from_now(job.engine());
            for at in (0..data.len()).step_by(8) {
                // SAFETY: `data` outlives the wait.
                unsafe { ctx.start_put(to, at, &data[at], 8, Some(&done)).unwrap() };
            }
            ctx.start_flush(Some(to.rank()), &done);
            ctx.wait(&done).unwrap();
            assert!(ctx.is_flushed(to.rank()));
            for at in (0..data.len()).step_by(8) {
                // SAFETY: `back` is not used until the wait is over.
                unsafe { ctx.start_get(to, at, back.as_mut_ptr().add(at), 8, Some(&done)) }
                    .unwrap();
            }
            ctx.wait(&done).unwrap();
            assert!(back == data);
            if memory.bulk_lane(set) != "cma" {
                assert_eq!(traffic.assert_on(&[set.lane()], Counter::Puts), count as u64);
            }
            job.world().barrier(ctx).unwrap();
        }
    });
}

#[test]
fn whoever_sees_a_fenced_flag_sees_the_data() {
    on_every_set(2, |job, ctx, _| {
        for memory in Memory::BOTH {
            let (region, remotes) = memory.share(job, ctx, 300_008);
            for round in 1..=40 {
                let data = pattern(round, if round % 2 == 0 { 300_000 } else { 100 });
                if job.rank() == 0 {
                    // A small put may take another lane than the large one that overwrites it.
                    ctx.put(&remotes[1], 8, &[0; 16]).unwrap();
                    ctx.fence().unwrap();
                    ctx.put(&remotes[1], 8, &data).unwrap();
                    ctx.fence().unwrap();
                    ctx.atomic(&remotes[1], 0, AtomicOp::Add, 1u64).unwrap();
                } else {
                    ctx.wait_until(|| word_of(&region, 0) == round as u64).unwrap();
                    assert!(bytes_of(&region, 8, data.len()) == data, "round {round}");
                }
                job.world().barrier(ctx).unwrap();
            }
        }
    });
}

#[test]
fn an_access_out_of_bounds_touches_nothing() {
    on_every_set(2, |job, ctx, _| {
        for memory in Memory::BOTH {
            let (region, remotes) = memory.share(job, ctx, 64);
            let (to, traffic) = (&remotes[1 - job.rank()], Traffic::from_now(job.engine()));
            for (offset, len) in [(0, 65), (57, 8), (64, 1), (65, 0), (usize::MAX, 2)] {
                let mut bytes = vec![1; len];
                let outcomes = [
                    ctx.put(to, offset, &bytes),
                    ctx.get(to, offset, &mut bytes),
                    region.write(offset, &bytes),
                    region.read(offset, &mut bytes),
                ];
                let is_right = |it| matches!(it, Err(Error::OutOfBounds { size: 64, .. }));
                assert!(outcomes.into_iter().all(is_right) && bytes == vec![1; len]);
            }
            let outside = ctx.atomic(to, 64, AtomicOp::Add, 1u32);
            assert!(matches!(outside, Err(Error::OutOfBounds { .. })));
            let askew = ctx.atomic(to, 4, AtomicOp::Add, 1u64);
            assert!(matches!(askew, Err(Error::Misaligned { offset: 4, width: 8 })));
            assert_eq!(traffic.total(Counter::Bytes), 0);
            ctx.put(to, 64, &[]).unwrap();
            ctx.flush_all().unwrap();
            job.world().barrier(ctx).unwrap();
            assert_eq!(bytes_of(&region, 0, 64), [0; 64]);
        }
    });
}

#[test]
fn a_dropped_region_is_stale_even_when_its_slot_is_reused() {
    on_every_set(2, |job, ctx, _| {
        for memory in Memory::BOTH {
            let (other, (old, remotes)) = (1 - job.rank(), memory.share(job, ctx, 1 << 16));
            drop(old);
            let (new, fresh) = memory.share(job, ctx, 1 << 16);
            let is_stale = |it| matches!(it, Err(Error::Stale { rank }) if rank == other);
            let to = &remotes[other];
            for len in [8, 1 << 16] {
                assert!(is_stale(ctx.put(to, 0, &vec![1; len]).and_then(|()| ctx.flush(other))));
                assert!(is_stale(ctx.get(to, 0, &mut vec![0; len])));
            }
            assert!(is_stale(ctx.fetch_atomic(to, 0, AtomicOp::Add, 1u64).map(drop)));
            let reopened = job.engine().remote(to.key());
            assert!(is_stale(reopened.and_then(|to| ctx.get(&to, 0, &mut [0]))));
            ctx.put(&fresh[other], 8, &[7]).unwrap();
            ctx.flush(other).unwrap();
            job.world().barrier(ctx).unwrap();
            assert_eq!(bytes_of(&new, 0, 10), [0, 0, 0, 0, 0, 0, 0, 0, 7, 0]);
        }
    });
}

#[test]
fn thousands_of_regions_stay_apart() {
    on_every_set(2, |job, ctx, _| {
        let expose = |number: u64| job.engine().expose(vec![number]).unwrap();
        let regions: Vec<_> = (0..5000).map(expose).collect();
        for number in [0, 2047, 2048, 4999] {
            let from = &open_all(job, ctx, &regions[number])[1 - job.rank()];
            assert_eq!(ctx.fetch_atomic(from, 0, AtomicOp::Load, 0u64).unwrap(), number as u64);
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn a_target_that_computes_is_served() {
    on_every_set(2, |job, ctx, set| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 1 << 20);
        if job.rank() == 1 {
            eventually("the last addition", || word_of(&region, 0) >= 200);
            assert!(bytes_of(&region, 8, 500_000) == pattern(3, 500_000));
        } else {
            // A context that has never talked to the target has to be greeted as well.
            let (mut ctx, traffic) = (job.context().unwrap(), Traffic::from_now(job.engine()));
            ctx.put(&remotes[1], 8, &pattern(3, 500_000)).unwrap();
            ctx.flush(1).unwrap();
            for old in 0..200u64 {
                assert_eq!(ctx.fetch_atomic(&remotes[1], 0, AtomicOp::Add, 1).ok(), Some(old));
            }
            assert_eq!(traffic.assert_on(&[set.lane()], Counter::Atomics), 200);
        }
        job.world().barrier(ctx).unwrap();
    });
}

fn has_two_cores() -> bool {
    let is_rank = std::env::var_os("PMI_RANK").is_some();
    let has_two = is_rank || std::thread::available_parallelism().unwrap().get() >= 2;
    if !has_two {
        crate::common::skip("it takes two cores");
    }
    has_two
}

#[test]
fn a_target_that_only_polls_shares_the_copying() {
    const LEN: usize = (3 << 19) + 77;
    if !has_two_cores() {
        return;
    }
    for rings in ["rings=on", "rings=off"] {
        Launch::new(2).on(&["self,posix,cma"]).config(rings).run(|job, ctx, _| {
            let (region, remotes) = Memory::Callers.share(job, ctx, 8 + LEN + 8);
            while job.rank() == 1 && word_of(&region, 0) == 0 {
                ctx.progress().unwrap();
            }
            let is_shared =
                |traffic: Traffic| traffic.by_lane(Counter::Helped) == [("cma".into(), 2)];
            let (data, mut back) = ([pattern(1, LEN), pattern(2, LEN)], vec![0; LEN + 8]);
            let (mut puts, mut gets) = (0, 0);
            // While the target has no core, the origin copies alone.
            for data in data.iter().cycle().take_while(|_| job.rank() == 0) {
                let traffic = Traffic::from_now(job.engine());
                ctx.put(&remotes[1], 8, data).and_then(|()| ctx.flush(1)).unwrap();
                puts += usize::from(is_shared(traffic));
                let traffic = Traffic::from_now(job.engine());
                ctx.get(&remotes[1], 8, &mut back[..LEN]).unwrap();
                gets += usize::from(is_shared(traffic));
                assert!(back[..LEN] == *data && back[LEN..] == [0; 8]);
                if puts.min(gets) > 2 {
                    ctx.put(&remotes[1], 0, &[1]).unwrap();
                    break;
                }
            }
            job.world().barrier(ctx).unwrap();
            assert_eq!(word_of(&region, 8 + LEN), 0);
        });
    }
}

#[test]
fn transfers_that_change_their_way_keep_their_bytes_and_the_order_of_a_fence() {
    const LEN: usize = (150 << 10) + 77;
    if !has_two_cores() {
        return;
    }
    Launch::new(2).on(&["self,sysv,cma"]).run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8 + LEN);
        while job.rank() == 1 && word_of(&region, 0) == 0 {
            ctx.progress().unwrap();
        }
        if job.rank() == 0 {
            let (data, mut back) = ([1, 2, 3].map(|seed| pattern(seed, LEN)), vec![0; LEN]);
            let (traffic, mut round) = (Traffic::from_now(job.engine()), 0);
            eventually("each way to have been taken", || {
                for _ in 0..100 {
                    round += 1;
                    ctx.put(&remotes[1], 8, &data[(round + 1) % 3]).unwrap();
                    ctx.fence().unwrap();
                    ctx.put(&remotes[1], 8, &data[round % 3]).and_then(|()| ctx.flush(1)).unwrap();
                    ctx.get(&remotes[1], 8, &mut back).unwrap();
                    assert!(back == data[round % 3], "round {round}");
                }
                let is_on_both = |counter| traffic.by_lane(counter).len() == 2;
                is_on_both(Counter::Puts)
                    && is_on_both(Counter::Gets)
                    && traffic.total(Counter::Helped) > 0
            });
            ctx.put(&remotes[1], 0, &[1]).unwrap();
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn help_that_comes_too_late_touches_nothing() {
    const LEN: usize = 300 << 10;
    Launch::new(2).on(&["self,posix,cma"]).config("rings=off").run(|job, ctx, _| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8 + LEN);
        // It polls just long enough to be asked.
        while job.rank() == 1 && word_of(&region, 0) == 0 {
            (0..fastrand::usize(..300)).for_each(|_| _ = ctx.progress().unwrap());
            let_time_pass(Duration::from_micros(20));
        }
        if job.rank() == 0 {
            let (mut buffer, traffic) = (vec![0; LEN], Traffic::from_now(job.engine()));
            for round in 0..600 {
                let byte = round as u8 | 1;
                buffer.fill(byte);
                ctx.put(&remotes[1], 8, &buffer).unwrap();
                buffer.fill(0);
                ctx.flush(1).and_then(|()| ctx.get(&remotes[1], 8, &mut buffer)).unwrap();
                assert!(buffer == [byte; LEN]);
                buffer.fill(0);
                ctx.flush(1).unwrap();
                assert!(buffer == [0; LEN]);
            }
            assert_eq!(traffic.assert_on(&["cma"], Counter::Gets), 600);
            ctx.put(&remotes[1], 0, &[1]).unwrap();
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn a_long_get_that_nobody_collects_holds_up_nothing() {
    const LEN: usize = 3 << 19;
    Launch::new(2).on(&["self,posix", "self,tcp"]).run(|job, ctx, set| {
        let (region, remotes) = Memory::Callers.share(job, ctx, 8 + LEN);
        region.write(8, &pattern(4, LEN)).unwrap();
        job.world().barrier(ctx).unwrap();
        let (to, mut back) = (&remotes[1 - job.rank()], vec![0; LEN]);
        if job.rank() == 0 {
            let traffic = Traffic::from_now(job.engine());
            ctx.get(to, 8, &mut back[..1]).unwrap();
            // SAFETY: `back` is not used before the flush.
            unsafe { ctx.start_get(to, 8, back.as_mut_ptr(), LEN, None).unwrap() };
            ctx.put(to, LEN, &[0; 8]).and_then(|()| ctx.put(to, 0, &[1])).unwrap();
            ctx.send_queued_to(1).unwrap();
            eventually("the answer", || word_of(&region, 0) != 0);
            ctx.flush(1).unwrap();
            assert!(back == pattern(4, LEN));
            assert_eq!(traffic.assert_on(&[set.lane()], Counter::Gets), 2);
        } else {
            ctx.wait_until(|| word_of(&region, 0) == 1).unwrap();
            ctx.put(to, 0, &[1]).and_then(|()| ctx.flush(0)).unwrap();
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn two_gibibytes_and_a_tail_arrive() {
    const LEN: usize = (2 << 30) + 100;
    // Its length is prime, so a piece that lands in the wrong place shows.
    let tile = pattern(1, 1_000_003);
    // One set for each way: mapped, copied by the kernel, and by requests.
    Launch::new(2).on(&["self,sysv", "self,posix,cma", "self,tcp"]).config(ALWAYS_CMA).run(
        |job, ctx, set| {
            let memory = if set.has("sysv") { Memory::Allocated } else { Memory::Callers };
            let (region, remotes) = memory.share(job, ctx, job.rank() * LEN);
            if job.rank() == 0 {
                let (mut data, traffic) = (vec![0; LEN], Traffic::from_now(job.engine()));
                data.chunks_mut(tile.len()).for_each(|to| to.copy_from_slice(&tile[..to.len()]));
                ctx.put(&remotes[1], 0, &data).unwrap();
                ctx.flush(1).unwrap();
                data.fill(0);
                ctx.get(&remotes[1], 0, &mut data).unwrap();
                assert!(data.chunks(tile.len()).all(|piece| piece == &tile[..piece.len()]));
                assert_eq!(
                    traffic.assert_on(&[memory.bulk_lane(set)], Counter::Bytes),
                    2 * LEN as u64
                );
            }
            job.world().barrier(ctx).unwrap();
            if job.rank() == 1 {
                assert_eq!(
                    bytes_of(&region, LEN - 100, 100),
                    tile[(LEN - 100) % tile.len()..][..100]
                );
            }
        },
    );
}
