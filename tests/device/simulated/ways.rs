//! The choice of a way, and its cost.

use crate::common::{Traffic, bytes_of, eventually, has_verbs, open_all, pattern};
use crate::windows::Fixture;
use crate::{SHARED_MEMORY, assert_way, download, on_test_device, upload};
use ferry::device::test::{Count, count};
use ferry::window::raw::{Assertions, Items, Place};
use ferry::window::{Datatype, Flavor};
use ferry::{Counter, Job};

const LEN: usize = 200_000;

/// GPU 1 reaches neither GPU 0 of another process, nor a NIC.
#[test]
fn what_no_gpu_or_nic_reaches_is_staged() {
    on_test_device(2).run(|job, ctx, set| {
        let region = job.engine().allocate_on_gpu(0, LEN).unwrap();
        let (remotes, data) = (open_all(job, ctx, &region), upload(1, &pattern(1, LEN)));
        for rank in [1 - job.rank(), job.rank()] {
            let (traffic, back) = (Traffic::from_now(job.engine()), upload(1, &[0; LEN]));
            // SAFETY: both outlive the flush.
            unsafe {
                ctx.start_put(&remotes[rank], 0, data.as_ptr(), LEN, None)
                    .and(ctx.fence())
                    .unwrap();
                ctx.start_get(&remotes[rank], 0, back.as_ptr(), LEN, None).unwrap();
            }
            ctx.flush_all().and_then(|()| job.world().barrier(ctx)).unwrap();
            assert!(
                download(&back) == pattern(1, LEN) && bytes_of(&region, 0, LEN) == pattern(1, LEN)
            );
            if rank != job.rank() {
                assert_way(&traffic, set, Counter::Staged);
            }
        }
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn a_neighbour_unmaps_what_its_owner_has_freed() {
    on_test_device(2).on(&[SHARED_MEMORY]).run(|job, ctx, _| {
        let region = job.engine().allocate_on_gpu(0, LEN).unwrap();
        let (remotes, data) = (open_all(job, ctx, &region), upload(0, &[1; LEN]));
        for _ in 0..10 {
            // SAFETY: the memory outlives the flush.
            unsafe {
                ctx.start_put(&remotes[1 - job.rank()], 0, data.as_ptr(), LEN, None).unwrap()
            };
        }
        ctx.flush_all().unwrap();
        assert_eq!(count(Count::Imports), 1);
        job.world().barrier(ctx).unwrap();
        drop(region);
        eventually("the mapping to be closed", || count(Count::Imports) == 0);
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn many_lines_take_few_copies() {
    const LINES: usize = 10_000;
    on_test_device(2).run(|job, ctx, _| {
        let Fixture { window, .. } = &Fixture::new(job, ctx, Flavor::Allocate, true);
        let lines = Datatype::vector(LINES, 8, 20, Datatype::of::<u8>()).unwrap();
        let (data, before) = (upload(0, &pattern(1, 20 * LINES)), count(Count::BlockingCopies));
        let (items, place) =
            (Items::new(data.as_ptr(), 1, &lines), Place::new(1 - job.rank(), 0, 1, &lines));
        window.fence(ctx.into(), Assertions::empty()).unwrap();
        // SAFETY: the memory outlives each epoch.
        unsafe {
            window.put(ctx.into(), items, place, None).unwrap();
            window.fence(ctx.into(), Assertions::empty()).unwrap();
            window.get(ctx.into(), items, place, None).unwrap();
        }
        window.fence(ctx.into(), Assertions::empty()).unwrap();
        let copies = count(Count::BlockingCopies) - before;
        assert!((4..LINES / 200).contains(&copies), "{copies} copies");
        assert!(download(&data) == pattern(1, 20 * LINES));
        window.free(ctx.into()).unwrap();
    });
}

#[test]
fn a_context_uses_the_nic_of_its_gpu() {
    if !has_verbs() {
        return crate::common::skip("it needs the NICs of `make test-verbs`");
    }
    let launch = on_test_device(2).config("devices=rxe0,rxe1; gpu_devices=rxe1,rxe0");
    launch.run_bare(|set| {
        let job = Job::init(&set.config).unwrap();
        for (gpu, device) in ["rxe1", "rxe0"].into_iter().enumerate() {
            let mut ctx = job.engine().context_at(1 + gpu).unwrap();
            ctx.set_gpu(gpu).and_then(|()| job.world().barrier(&mut ctx)).unwrap();
            let used = ctx.stats().into_iter().filter(|it| it.get(Counter::Messages) > 0);
            let used = Vec::from_iter(used.map(|it| it.device().to_owned()));
            assert!(used.len() == 1 && used[0].starts_with(device), "{used:?}");
        }
        let context = job.context().unwrap();
        job.finalize(context).unwrap();
    });
}
