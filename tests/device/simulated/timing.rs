//! Nothing is reported before the GPU has finished its copy, so a kernel that is launched on the
//! report finds the bytes.

use crate::common::{bytes_of, eventually, open_all, pattern, scaled};
use crate::{SHARED_MEMORY, assert_refused, on_test_device, upload};
use ferry::device::test::{break_gpus, hold_copies};
use ferry::{Completion, Context, Job, Landing, RemoteAddress, Stage};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

const LEN: usize = 300_000;
/// No NIC takes its memory, so some GPU has to copy on every lane.
const GPU: usize = 1;

/// Both ranks make progress for many round trips, which leaves time for all but a held copy.
fn idle(job: &Job, ctx: &mut Context) {
    let mut aside = job.engine().context_at(1).unwrap();
    for _ in 0..scaled(200).max(20) {
        ctx.progress().and_then(|_| job.world().barrier(&mut aside)).unwrap();
    }
}

#[test]
fn a_flush_ends_only_when_the_gpu_has_the_bytes() {
    on_test_device(2).run(|job, ctx, _| {
        let (region, data) = (job.engine().allocate_on_gpu(GPU, LEN).unwrap(), pattern(1, LEN));
        let (remotes, on_gpu) = (open_all(job, ctx, &region), upload(GPU, &data));
        for from in [data.as_ptr(), on_gpu.as_ptr()] {
            region.write(0, &[0; LEN]).unwrap();
            let flushed = Completion::new();
            hold_copies(true);
            job.world().barrier(ctx).unwrap();
            if job.rank() == 0 {
                // SAFETY: the sources never change, and outlive the flush.
                unsafe { ctx.start_put(&remotes[1], 0, from, LEN, None).unwrap() };
                ctx.start_flush(Some(1), &flushed);
            }
            idle(job, ctx);
            assert!(job.rank() == 1 || !flushed.is_done());
            assert!(bytes_of(&region, 0, LEN) == [0; LEN]);
            job.world().barrier(ctx).unwrap();
            hold_copies(false);
            ctx.wait(&flushed).and_then(|()| job.world().barrier(ctx)).unwrap();
            assert!(job.rank() == 0 || bytes_of(&region, 0, LEN) == data);
        }
    });
}

#[test]
fn a_handler_runs_only_when_the_gpu_has_the_payload() {
    on_test_device(2).run(|job, ctx, _| {
        let (region, data) = (job.engine().allocate_on_gpu(GPU, LEN).unwrap(), pattern(1, LEN));
        let address = RemoteAddress::from(open_all(job, ctx, &region)[1].key());
        let (start, has_run) =
            (region.as_ptr().expose_provenance(), Arc::new(AtomicBool::new(false)));
        // SAFETY: the region outlives each message.
        let landing =
            move || unsafe { Landing::at(std::ptr::with_exposed_provenance_mut(start), LEN) };
        job.engine().place(0, move |_| Some(landing())).unwrap();
        let flag = has_run.clone();
        job.engine().on(0, move |_, _| flag.store(true, SeqCst)).unwrap();
        for is_addressed in [false, true] {
            let arrived = Completion::new();
            region.write(0, &[0; LEN]).unwrap();
            hold_copies(true);
            job.world().barrier(ctx).unwrap();
            if job.rank() == 0 {
                let message = ctx.message(1, 0).count(Stage::Remote, &arrived);
                let message = if is_addressed { message.to_address(address) } else { message };
                message.send_owned(data.clone()).unwrap();
            }
            idle(job, ctx);
            assert!(!has_run.load(SeqCst) && (job.rank() == 1 || !arrived.is_done()));
            idle(job, ctx);
            hold_copies(false);
            ctx.wait(&arrived).unwrap();
            if job.rank() == 1 {
                ctx.wait_until(|| has_run.swap(false, SeqCst)).unwrap();
                assert!(bytes_of(&region, 0, LEN) == data);
            }
            job.world().barrier(ctx).unwrap();
        }
    });
}

#[test]
fn a_region_outlasts_the_copy_of_a_neighbour() {
    on_test_device(2).on(&[SHARED_MEMORY]).run(|job, ctx, _| {
        let region = job.engine().allocate_on_gpu(0, LEN).unwrap();
        let (remotes, data) = (open_all(job, ctx, &region), upload(0, &pattern(1, LEN)));
        hold_copies(true);
        if job.rank() == 0 {
            // SAFETY: the memory outlives the flush.
            unsafe { ctx.start_put(&remotes[1], 0, data.as_ptr(), LEN, None).unwrap() };
        }
        job.world().barrier(ctx).unwrap();
        let dropping = std::thread::spawn(move || drop(region));
        idle(job, ctx);
        assert!(job.rank() == 0 || !dropping.is_finished());
        job.world().barrier(ctx).unwrap();
        hold_copies(false);
        ctx.flush_all().unwrap();
        eventually("the region to be dropped", || dropping.is_finished());
    });
}

#[test]
fn a_gpu_that_breaks_fails_its_transfers_at_either_end() {
    for broken in 0..2 {
        on_test_device(2).run(move |job, ctx, _| {
            let (region, host) = (job.engine().allocate_on_gpu(GPU, LEN).unwrap(), vec![1; LEN]);
            let (remotes, on_gpu) = (open_all(job, ctx, &region), upload(GPU, &host));
            if job.rank() == broken {
                break_gpus();
            }
            job.world().barrier(ctx).unwrap();
            if job.rank() == 0 {
                let (buffer, words) =
                    [(on_gpu.as_ptr(), "is broken"), (host.as_ptr().cast_mut(), "rank 1")][broken];
                // SAFETY: the buffers outlive the flush.
                let started = unsafe { ctx.start_put(&remotes[1], 0, buffer, LEN, None) };
                assert_refused(started.and(ctx.flush_all()), words);
                assert_refused(
                    ctx.fetch_atomic(&remotes[broken], 0, ferry::AtomicOp::Add, 1u64),
                    "",
                );
            }
            job.world().barrier(ctx).unwrap();
        });
    }
}
