//! Which addresses are a GPU's.

use crate::common::{bytes_of, open_all, pattern};
use crate::{SHARED_MEMORY, assert_refused, on_test_device};
use ferry::device::test::{Count, Reservation, count};
use ferry::device::{self, kind_of};
use ferry::window::raw::{Assertions, Items, Part, Place, RawWindow};
use ferry::window::{Datatype, Hints};
use ferry::{Counter, MemoryKind};

const MIB: usize = 1 << 20;

#[test]
fn the_driver_is_asked_once_for_each_allocation() {
    on_test_device(1).on(&["self"]).run(|_, _, _| {
        let (range, host) = (Reservation::new(MIB).unwrap(), vec![0u8; 8]);
        let look = |expected| {
            let before = count(Count::Queries);
            for _ in 0..100 {
                assert_eq!(kind_of(range.as_ptr()), expected);
                assert_eq!(kind_of(host.as_ptr()), MemoryKind::Host);
            }
            count(Count::Queries) - before
        };
        assert!(look(MemoryKind::Host) <= 2);
        for _ in 0..3 {
            range.map(0, 0, MIB).unwrap();
            assert_eq!(look(MemoryKind::Cuda), 1);
            range.unmap();
            assert!(look(MemoryKind::Host) <= 1);
        }
    });
}

/// A stale answer, key or registration would send the second round's bytes to the first's pages.
#[test]
fn new_memory_at_an_old_address_is_new_on_every_way() {
    for hooks in ["memory_hooks=ucm", "memory_hooks=none"] {
        on_test_device(2).config(hooks).run(|job, ctx, _| {
            let [source, target] = [MIB; 2].map(|len| Reservation::new(len).unwrap());
            for round in 0..3 {
                [&source, &target].iter().for_each(|it| it.map(0, 0, MIB).unwrap());
                // SAFETY: both stay mapped until the region is dropped, after the flush.
                unsafe {
                    let region = job.engine().register(target.as_ptr(), MIB).unwrap();
                    let to = &open_all(job, ctx, &region)[1 - job.rank()];
                    device::copy(pattern(round, MIB).as_ptr(), source.as_ptr(), MIB).unwrap();
                    ctx.start_put(to, 0, source.as_ptr(), MIB, None).unwrap();
                    ctx.flush_all().and_then(|()| job.world().barrier(ctx)).unwrap();
                    assert!(bytes_of(&region, 0, MIB) == pattern(round, MIB), "round {round}");
                }
                [&source, &target].iter().for_each(|it| it.unmap());
            }
        });
    }
}

#[test]
fn without_detection_only_a_stated_kind_counts() {
    on_test_device(2).on(&[SHARED_MEMORY]).config("detect_memory=off").run(|job, ctx, _| {
        let range = Reservation::new(MIB).unwrap();
        range.map(0, 0, MIB).unwrap();
        assert_eq!((kind_of(range.as_ptr()), count(Count::Queries)), (MemoryKind::Host, 0));
        // SAFETY: it stays mapped until the region is dropped, after the flush.
        unsafe {
            let region = job.engine().register_kind(range.as_ptr(), MIB, MemoryKind::Cuda).unwrap();
            region.write(0, &pattern(job.rank(), 9000)).unwrap();
            let to = &open_all(job, ctx, &region)[1 - job.rank()];
            ctx.start_put(to, 9000, range.as_ptr(), 9000, None).unwrap();
            ctx.flush_all().and_then(|()| job.world().barrier(ctx)).unwrap();
            assert!(bytes_of(&region, 9000, 9000) == pattern(1 - job.rank(), 9000));
        }
        assert_eq!(kind_of(range.as_ptr()), MemoryKind::Host);
    });
}

#[test]
fn a_large_range_grows_and_is_registered_only_where_it_is_reached() {
    const RANGE: usize = 1 << 36;
    const FAR: usize = RANGE / 2;
    on_test_device(2).run(|job, ctx, set| {
        let (range, data) = (Reservation::new(RANGE).unwrap(), crate::upload(0, &pattern(1, MIB)));
        // SAFETY: what is mapped stays until the region is dropped.
        let region =
            unsafe { job.engine().register_kind(range.as_ptr(), RANGE, MemoryKind::Cuda) }.unwrap();
        let to = &open_all(job, ctx, &region)[1 - job.rank()];
        let mut put = |offset| {
            job.world().barrier(ctx).unwrap();
            // SAFETY: the memory outlives the flush.
            let started = unsafe { ctx.start_put(to, offset, data.as_ptr(), MIB, None) };
            let outcome = started.and(ctx.flush_all());
            job.world().barrier(ctx).unwrap();
            outcome
        };
        assert_refused(put(FAR), "rank");
        // The put spans two allocations.
        [FAR, FAR + MIB].iter().for_each(|&offset| range.map(0, offset, MIB).unwrap());
        let traffic = crate::common::Traffic::from_now(job.engine());
        for _ in 0..3 {
            put(FAR + MIB / 2).unwrap();
        }
        assert!(bytes_of(&region, FAR + MIB / 2, MIB) == pattern(1, MIB));
        crate::assert_way(&traffic, set, crate::way_on(set));
        // Both allocations and the source, with each of two NICs at most.
        let most = if traffic.total(Counter::Rdma) > 0 { 6 } else { 0 };
        assert!(count(Count::Registrations) <= most, "{}", count(Count::Registrations));
    });
}

#[test]
fn a_payload_beyond_its_allocation_and_a_forked_child_are_refused() {
    on_test_device(1).on(&["self"]).run(|_, ctx, _| {
        let range = Reservation::new(2 * MIB).unwrap();
        range.map(0, 0, MIB).unwrap();
        // SAFETY: each is refused. The child takes no lock.
        unsafe {
            assert_refused(ctx.message(0, 0).send_from(range.as_ptr(), MIB + 1), "last 1 bytes");
            let (child, mut status) = (libc::fork(), -1);
            if child == 0 {
                let copied = device::copy(range.as_ptr(), [0].as_mut_ptr(), 1);
                libc::_exit(i32::from(!matches!(copied, Err(ferry::Error::Forked))));
            }
            assert_eq!((libc::waitpid(child, &mut status, 0), status), (child, 0));
        }
    });
}

#[test]
fn a_failed_copy_is_the_error_of_its_own_window() {
    on_test_device(2).run(|job, ctx, _| {
        let (range, nothing) = (Reservation::new(MIB).unwrap(), Assertions::empty());
        // SAFETY: nothing is mapped there, and the addresses outlive the window.
        let (_stated, hole) = unsafe {
            (
                job.engine().register_kind(range.as_ptr(), MIB, MemoryKind::Cuda).unwrap(),
                Part::create(range.as_ptr(), MIB, 1),
            )
        };
        let hints = Hints::new(job.engine()).with("window_memory=cuda").unwrap();
        let windows = [hole, Part::allocate(MIB, 1)]
            .map(|part| RawWindow::new(ctx.into(), job.world(), part, &hints).unwrap());
        let (data, byte) = ([7u8; 9000], Datatype::of::<u8>());
        for window in &windows {
            window.lock_all(ctx.into(), nothing).unwrap();
        }
        let (source, place) =
            (Items::new(data.as_ptr(), 9000, byte), Place::new(1 - job.rank(), 0, 9000, byte));
        // SAFETY: the data outlives the epochs.
        let started =
            windows.each_ref().map(|it| unsafe { it.put(ctx.into(), source, place, None) });
        let flushed = [1, 0].map(|at| started[at].clone().and(windows[at].unlock_all(ctx.into())));
        assert!(flushed[0].is_ok() && flushed[1].is_err(), "{flushed:?}");
        windows.iter().for_each(|window| window.free(ctx.into()).unwrap());
    });
}
