//! Puts, gets and atomics.

use crate::common::{Random, Traffic, bytes_of, open_all, pattern, scaled, word_of};
use crate::{SIZES, assert_refused, assert_way, download, on_gpus, sizes, upload, way_on};
use ferry::device::{self, Memory};
use ferry::{AtomicOp, Completion, Counter, Error, MemoryKind};

const ROOM: usize = SIZES[SIZES.len() - 1] + 16;

#[test]
fn every_pair_of_kinds_moves_every_size() {
    on_gpus(2).run(|job, ctx, _| {
        let (engine, own) = (job.engine(), Memory::new(0, ROOM).unwrap());
        let regions = [
            engine.allocate(ROOM).unwrap(),
            engine.expose(vec![0u8; ROOM]).unwrap(),
            engine.allocate_on_gpu(0, ROOM).unwrap(),
            // SAFETY: the memory outlives the region.
            unsafe { engine.register(own.as_ptr(), ROOM) }.unwrap(),
        ];
        let (on_gpu, mut on_host) = (Memory::new(0, ROOM).unwrap(), vec![0u8; ROOM]);
        let (buffers, data) = ([on_host.as_mut_ptr(), on_gpu.as_ptr()], pattern(1, ROOM + 200));
        let mut shift = 0;
        for (number, region) in regions.iter().enumerate() {
            let remotes = open_all(job, ctx, region);
            assert_eq!(remotes[1].key().kind() == MemoryKind::Host, number < 2);
            let buffers = &buffers[usize::from(number < 2)..];
            for (&buffer, target) in buffers.iter().flat_map(|it| [(it, 0), (it, 1)]) {
                for len in sizes() {
                    shift += 1;
                    let (bytes, before) = (&data[shift..][..len], bytes_of(region, 0, len + 6));
                    job.world().barrier(ctx).unwrap();
                    if job.rank() == 0 {
                        let (to, mut back) = (&remotes[target], vec![0; len + 2]);
                        // SAFETY: the buffer has room, and is left alone until each flush.
                        unsafe {
                            device::copy(bytes.as_ptr(), buffer.wrapping_add(3), len).unwrap();
                            ctx.start_put(to, 5, buffer.wrapping_add(3), len, None).unwrap();
                            ctx.flush(target).unwrap();
                            device::copy(back.as_ptr(), buffer, len + 2).unwrap();
                            ctx.start_get(to, 5, buffer.wrapping_add(1), len, None).unwrap();
                            ctx.flush_local(Some(target)).unwrap();
                            device::copy(buffer, back.as_mut_ptr(), len + 2).unwrap();
                        }
                        assert!(back == [&[0], bytes, &[0]].concat(), "{len} of region {number}");
                    }
                    job.world().barrier(ctx).unwrap();
                    if job.rank() == target {
                        let expected = [&before[..5], bytes, &before[5 + len..]].concat();
                        assert!(
                            bytes_of(region, 0, len + 6) == expected,
                            "{len} in region {number}"
                        );
                    }
                }
            }
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn each_lane_has_its_way() {
    const LEN: usize = 1 << 20;
    on_gpus(2).run(|job, ctx, set| {
        let region = job.engine().allocate_on_gpu(0, LEN).unwrap();
        let remotes = open_all(job, ctx, &region);
        let (data, back) = (upload(0, &pattern(job.rank(), LEN)), Memory::new(0, LEN).unwrap());
        let (other, traffic) = (1 - job.rank(), Traffic::from_now(job.engine()));
        let done = Completion::new();
        // SAFETY: both outlive their wait.
        unsafe {
            ctx.start_put(&remotes[other], 0, data.as_ptr(), LEN, None).unwrap();
            ctx.fence().unwrap();
            ctx.start_get(&remotes[other], 0, back.as_ptr(), LEN, Some(&done)).unwrap();
        }
        ctx.wait(&done).unwrap();
        assert!(download(&back) == pattern(job.rank(), LEN));
        assert_way(&traffic, set, way_on(set));
        traffic.assert_on(&[set.lane()], Counter::Puts);
        job.world().barrier(ctx).unwrap();
        assert!(bytes_of(&region, 0, LEN) == pattern(other, LEN));
    });
}

#[test]
fn a_config_can_keep_the_gpus_of_a_host_apart() {
    on_gpus(2).on(&["self,posix,^cuda_ipc"]).run(|job, ctx, set| {
        let region = job.engine().allocate_on_gpu(0, 9000).unwrap();
        let (remotes, data) = (open_all(job, ctx, &region), upload(0, &pattern(1, 9000)));
        let traffic = Traffic::from_now(job.engine());
        // SAFETY: the memory outlives the flush.
        unsafe { ctx.start_put(&remotes[1 - job.rank()], 0, data.as_ptr(), 9000, None).unwrap() };
        ctx.flush_all().and_then(|()| job.world().barrier(ctx)).unwrap();
        assert_way(&traffic, set, Counter::Staged);
        assert!(bytes_of(&region, 0, 9000) == pattern(1, 9000));
    });
}

/// Each thread has a zone of its own, in which it overwrites what it has just put.
#[test]
fn fences_order_a_random_mix_of_ways() {
    const ZONE: usize = 600_000;
    on_gpus(2).run(|job, ctx, _| {
        let region = job.engine().allocate_on_gpu(0, 2 * ZONE).unwrap();
        let to = &open_all(job, ctx, &region)[1 - job.rank()];
        let work = |thread: usize| {
            let mut ctx = job.engine().context_at(1 + thread).unwrap();
            let (mut random, mut model) = (Random::new(thread), vec![0; ZONE]);
            let (data, zone) = (pattern(thread, ZONE), thread * ZONE);
            let (on_gpu, back) = (upload(0, &data), Memory::new(0, ZONE).unwrap());
            for step in 1..=scaled(400) {
                let len = random.below(ZONE >> (step % 16));
                let (from, at) = (random.below(ZONE - len), random.below((ZONE - len).min(5000)));
                let source = [data.as_ptr(), on_gpu.as_ptr()][random.below(2)].wrapping_add(from);
                // SAFETY: the sources never change, and the last get is flushed.
                unsafe { ctx.start_put(to, zone + at, source, len, None).unwrap() };
                model[at..][..len].copy_from_slice(&data[from..][..len]);
                ctx.fence().unwrap();
                if step % 8 == 0 {
                    // SAFETY: as above.
                    unsafe { ctx.start_get(to, zone, back.as_ptr(), ZONE, None).unwrap() };
                    ctx.flush(to.rank()).unwrap();
                    assert!(download(&back) == model, "after step {step}");
                }
            }
        };
        std::thread::scope(|scope| (0..2).for_each(|it| _ = scope.spawn(move || work(it))));
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn atomics_of_all_ranks_count_and_may_answer_into_a_gpu() {
    on_gpus(2).run(|job, ctx, _| {
        let (region, rounds) = (job.engine().allocate_on_gpu(0, 24).unwrap(), scaled(200) as u64);
        let (to, mut latest) = (&open_all(job, ctx, &region)[0], None);
        for _ in 0..rounds {
            ctx.atomic(to, 8, AtomicOp::Add, 3u32).unwrap();
            let old = Some(ctx.fetch_atomic(to, 0, AtomicOp::Add, 1u64).unwrap());
            assert!(std::mem::replace(&mut latest, old) < old);
        }
        ctx.flush_all().and_then(|()| job.world().barrier(ctx)).unwrap();
        let old = upload(0, &[0xff; 8]);
        // SAFETY: the memory outlives the flush.
        unsafe { ctx.start_compare_swap(to, 16, 0u64, 7, old.as_ptr().cast(), None).unwrap() };
        ctx.flush_all().unwrap();
        let mut sum = [u64::from_ne_bytes(download(&old).try_into().unwrap())];
        job.world().allreduce(ctx, &mut sum, u64::wrapping_add).unwrap();
        assert_eq!(sum, [7], "one rank has won");
        if job.rank() == 0 {
            assert_eq!([0, 8, 16].map(|at| word_of(&region, at)), [2 * rounds, 6 * rounds, 7]);
        }
    });
}

#[test]
fn memory_is_known_across_frees_and_allocations() {
    for hooks in ["memory_hooks=ucm", "memory_hooks=none"] {
        on_gpus(2).config(hooks).run(|job, ctx, _| {
            for round in 0..scaled(40).max(3) {
                let len = 5000 << (round % 3 * 4);
                let region = job.engine().allocate_on_gpu(0, len).unwrap();
                let (remotes, data) =
                    (open_all(job, ctx, &region), upload(0, &pattern(round, len)));
                assert_ne!(device::kind_of(data.as_ptr().wrapping_add(len - 1)), MemoryKind::Host);
                // SAFETY: the memory outlives the flush.
                unsafe {
                    ctx.start_put(&remotes[1 - job.rank()], 0, data.as_ptr(), len, None).unwrap()
                };
                ctx.flush_all().and_then(|()| job.world().barrier(ctx)).unwrap();
                assert!(bytes_of(&region, 0, len) == pattern(round, len));
                drop((region, data));
                assert_eq!(device::kind_of(vec![0u8; len].as_ptr()), MemoryKind::Host);
            }
        });
    }
}

#[test]
fn misuse_is_refused() {
    on_gpus(2).run(|job, ctx, _| {
        let (engine, buffer) = (job.engine(), upload(0, &[9; 5000]));
        assert_refused(engine.allocate_on_gpu(99, 8), "there is no GPU 99");
        assert_refused(ctx.set_gpu(99), "there is no GPU 99");
        assert_refused(engine.allocate_on_gpu(0, 1 << 50), "on GPU 0");
        assert_refused(buffer.write(4999, &[0; 2]), "outside");
        let region = engine.allocate_on_gpu(0, 5000).unwrap();
        let to = &open_all(job, ctx, &region)[1 - job.rank()];
        assert!(to.as_ptr().is_none() && ctx.direct(to).is_none());
        let mut put = |offset| {
            // SAFETY: the memory outlives the flush.
            let started = unsafe { ctx.start_put(to, offset, buffer.as_ptr(), 5000, None) };
            let outcome = started.and(ctx.flush_all());
            job.world().barrier(ctx).unwrap();
            outcome
        };
        assert!(matches!(put(1), Err(Error::OutOfBounds { .. })));
        drop(region);
        put(1).unwrap_err();
        let outcome = put(0);
        assert!(matches!(outcome, Err(Error::Stale { .. })), "{outcome:?}");
    });
}
