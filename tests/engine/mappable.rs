//! The caller's memory from the heap that neighbours map.

use crate::common::{Traffic, bytes_of, on_every_set, open_all, pattern};
use ferry::{Counter, Error, MappableMemory, Way};

const LEN: usize = 2 << 20;

#[test]
fn a_region_in_it_is_mapped_until_it_is_dropped() {
    on_every_set(2, |job, ctx, set| {
        // The second takes the place of the first, and the last has a chunk of its own.
        for (round, room) in [LEN, LEN, 40 << 20].into_iter().enumerate() {
            let memory = MappableMemory::new(room + 3, 1).unwrap();
            // SAFETY: the memory outlives the region, and the barrier ends the peer's accesses.
            let region = unsafe { job.engine().register(memory.as_ptr().add(3), LEN) }.unwrap();
            let to = &open_all(job, ctx, &region)[1 - job.rank()];
            assert_eq!(ctx.way(to, LEN) == Way::Mapped, set.maps());
            let traffic = Traffic::from_now(job.engine());
            ctx.put(to, 0, &pattern(round, LEN)).and_then(|()| ctx.flush_all()).unwrap();
            traffic.assert_on(&[set.lane()], Counter::Puts);
            job.world().barrier(ctx).unwrap();
            assert!(bytes_of(&region, 0, LEN) == pattern(round, LEN));
            drop(region);
            job.world().barrier(ctx).unwrap();
            assert!(matches!(ctx.get(to, 0, &mut [0]), Err(Error::Stale { .. })));
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn a_long_payload_in_it_needs_no_kernel_copy() {
    on_every_set(2, |job, ctx, set| {
        let (memory, traffic) =
            (MappableMemory::new(LEN, 1).unwrap(), Traffic::from_now(job.engine()));
        for round in 0..3 {
            if job.rank() == 1 {
                assert!(ctx.recv(0).unwrap().payload() == pattern(round, LEN));
                continue;
            }
            // SAFETY: the memory is ours, and the send waits until it is free again.
            unsafe {
                memory.as_ptr().copy_from(pattern(round, LEN).as_ptr(), LEN);
                ctx.message(1, 0).send_from(memory.as_ptr(), LEN).unwrap();
            }
        }
        if job.rank() == 1 && set.has("cma") {
            traffic.assert_on(&[set.lane()], Counter::Gets);
        }
    });
}
