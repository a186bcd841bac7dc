//! Device memory that no driver knows of, so that only a NIC can move it. tests/device has the rest.
//!
//! UCX takes a NIC for one that registers CUDA memory if a file of the GPUDirect driver exists, so
//! the ranks get such a file. Their "device" memory is plain pages.

use super::with_nics_on;
use crate::common::{FERRY, Memory, Traffic, open_all, pattern};
use ferry::{AtomicOp, Counter, MemoryKind, RemoteAddress, Way};

/// With shared memory and cma, which would be chosen for host memory.
const ALL_LANES: &str = "self,posix,cma,rc_verbs,ud_verbs";

const WITH_DRIVER: [&str; 8] = ["unshare", "--mount", "sh", "-c", MAKE_FILE, "sh", FERRY, "run"];
const MAKE_FILE: &str = r#"folder=/sys/kernel/mm/memory_peers/nv_mem
    mount -t tmpfs none /sys/kernel/mm && mkdir -p $folder && : >$folder/version && exec "$@""#;

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: ferry::Result<T>) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("cuda memory cannot be copied") && error.contains("UCX"), "{error}");
}

#[test]
fn a_nic_moves_it_and_whatever_needs_a_copy_names_the_cause() {
    const LEN: usize = 1 << 20;
    let launch = with_nics_on(2, ALL_LANES).config("devices=rxe0; rdma_threshold=8m");
    launch.launcher(&WITH_DRIVER).run(|job, ctx, _| {
        let (mut pages, data) = (pattern(job.rank(), LEN), pattern(0, LEN));
        let at = pages.as_mut_ptr();
        // SAFETY: the pages outlive the region, and are read only between transfers.
        let region = unsafe { job.engine().register_kind(at, LEN, MemoryKind::Cuda) }.unwrap();
        // SAFETY: as above.
        let own = |len| unsafe { std::slice::from_raw_parts(at, len) }.to_vec();
        let devices = open_all(job, ctx, &region);
        let (_host, hosts) = Memory::Allocated.share(job, ctx, LEN);
        if job.rank() == 1 {
            assert_eq!(ctx.recv(0).unwrap().address().map(|it| it.1), Some(100_000));
            assert!(own(100_000) == data[..100_000]);
            return job.world().barrier(ctx).unwrap();
        }
        let (to, traffic) = (&devices[1], Traffic::from_now(job.engine()));
        assert!(to.as_ptr().is_none() && to.key().kind() == MemoryKind::Cuda);
        assert_eq!(ctx.way(to, 1), Way::Rdma);
        for len in [1, 9000, 20_000] {
            let mut back = vec![0; len];
            ctx.put(to, 3, &data[len..][..len]).and_then(|()| ctx.fence()).unwrap();
            ctx.get(to, 3, &mut back).unwrap();
            assert!(back == data[len..][..len]);
        }
        for (remote, len) in [(to, 65), (to, LEN / 2), (&hosts[1], 20_000)] {
            // SAFETY: the bytes are the region's, and are left alone until the flush.
            unsafe {
                ctx.start_put(remote, 0, at, len, None).and_then(|()| ctx.fence()).unwrap();
                ctx.start_get(remote, 0, at.add(LEN / 2), len, None).unwrap();
            }
            ctx.flush_all().unwrap();
            assert!(own(LEN)[LEN / 2..][..len] == data[..len]);
        }
        let by_nic = ctx.with_nic_atomics(to).unwrap().unwrap();
        let old = ctx.fetch_atomic(&by_nic, 0, AtomicOp::Add, 1u64).unwrap();
        assert_eq!(old.to_ne_bytes(), data[..8]);
        ctx.message(1, 0).to_address(RemoteAddress::from(to.key())).send(&data[..100_000]).unwrap();
        assert_eq!(traffic.total(Counter::Emulated), 0);
        traffic.assert_on(&["rc_verbs"], Counter::Puts);
        traffic.assert_on(&["rc_verbs"], Counter::Gets);

        refused(region.read(0, &mut [0]));
        refused(region.write(0, &[0]));
        // SAFETY: each is refused.
        unsafe {
            refused(ctx.start_get(to, 0, at, 64, None).and(ctx.flush(1)));
            refused(ctx.start_compare_swap(&hosts[0], 0, 0, 1, at.cast::<u64>(), None));
            refused(ctx.message(1, 0).start(at, 8));
        }
        job.world().barrier(ctx).unwrap();
    });
}
