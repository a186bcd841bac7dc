//! Device memory, with no device. UCX takes a NIC for one that registers CUDA memory if a file of
//! the GPUDirect driver exists, so the ranks get such a file. Their "device" memory is pages that
//! lose all access once they are pinned: the NIC still reaches them, and a CPU's touch is a crash.

use super::{prepared, with_nics, with_nics_on};
use crate::common::installed::succeeds;
use crate::common::{FERRY, Memory, Traffic, bytes_of, open_all, pattern};
use ferry::{AtomicOp, Completion, Counter, Error, Job, Landing, MemoryKind, Question, Region};
use ferry::{RemoteAddress, Stage, Way};
use memmap2::{MmapMut, MmapRaw};
use nix::sys::memfd::{MFdFlags, memfd_create};

/// With shared memory and cma, which would be chosen for host memory.
const ALL_LANES: &str = "self,posix,cma,rc_verbs,ud_verbs";

const WITH_DRIVER: [&str; 8] = ["unshare", "--mount", "sh", "-c", MAKE_FILE, "sh", FERRY, "run"];
const MAKE_FILE: &str = r#"folder=/sys/kernel/mm/memory_peers/nv_mem
    mount -t tmpfs none /sys/kernel/mm && mkdir -p $folder && : >$folder/version && exec "$@""#;

struct Device {
    region: Region,
    _guarded: MmapRaw,
    /// The same pages, as a kernel on the device would see them.
    view: MmapMut,
}

impl Device {
    fn new(job: &Job, len: usize) -> Self {
        let file = std::fs::File::from(memfd_create("device", MFdFlags::empty()).unwrap());
        file.set_len(len as u64).unwrap();
        let guarded = MmapRaw::map_raw(&file).unwrap();
        // SAFETY: the pages outlive the region, and the view is read only between transfers.
        unsafe {
            let region = job.engine().register_kind(guarded.as_mut_ptr(), len, MemoryKind::Cuda);
            assert_eq!(libc::mprotect(guarded.as_mut_ptr().cast(), len, libc::PROT_NONE), 0);
            Self {
                region: region.unwrap(),
                _guarded: guarded,
                view: MmapMut::map_mut(&file).unwrap(),
            }
        }
    }

    fn at(&self, offset: usize) -> *mut u8 {
        self.region.as_ptr().wrapping_add(offset)
    }
}

#[track_caller]
fn refused<T: std::fmt::Debug>(outcome: ferry::Result<T>, words: &str) {
    let error = outcome.unwrap_err().to_string();
    assert!(error.contains("cuda memory") && error.contains(words), "{error}");
}

#[test]
fn a_nic_that_takes_the_kind_moves_it_at_both_ends() {
    // It leaves a piece that is too short for a zero-copy get.
    const LONGEST: usize = (8 << 20) + 3;
    let launch = with_nics_on(2, ALL_LANES).config("devices=rxe0; rdma_threshold=1m");
    launch.config("address_protocol=rendezvous").launcher(&WITH_DRIVER).run(|job, ctx, _| {
        let (mut device, data) = (Device::new(job, 9 + LONGEST), pattern(1, LONGEST + 9));
        let devices = open_all(job, ctx, &device.region);
        let (_host, hosts) = Memory::Allocated.share(job, ctx, 20_000);
        if job.rank() == 1 {
            for len in [1, 100_000] {
                let (address, landed) = ctx.recv(0).unwrap().address().unwrap();
                assert!(landed == len && device.view[address.offset()..][..len] == data[..len]);
            }
            return job.world().barrier(ctx).unwrap();
        }
        let (to, traffic) = (&devices[1], Traffic::from_now(job.engine()));
        assert!(to.as_ptr().is_none() && to.key().kind() == MemoryKind::Cuda);
        assert_eq!(ctx.way(to, 1), Way::Rdma);
        for (remote, len) in devices.iter().flat_map(|it| [(it, 1), (it, 9000), (it, 20_000)]) {
            let mut back = vec![0; len];
            ctx.put(remote, 3, &data[len..][..len]).and_then(|()| ctx.fence()).unwrap();
            ctx.get(remote, 3, &mut back).unwrap();
            assert!(back == data[len..][..len]);
        }
        assert!(device.view[3..][..20_000] == data[20_000..][..20_000]);

        let in_place = traffic.total(Counter::Zcopy);
        let cases = [(to, 65), (to, LONGEST), (&hosts[1], 20_000), (&hosts[0], 100)];
        for (shift, (remote, len)) in cases.into_iter().enumerate() {
            device.view[9..][..len].copy_from_slice(&data[shift..][..len]);
            // SAFETY: the bytes are the region's, and are left alone until the flush.
            unsafe { ctx.start_put(remote, 0, device.at(9), len, None).unwrap() };
            ctx.flush_all().unwrap();
            device.view[..9 + len].fill(0);
            // SAFETY: as above.
            unsafe { ctx.start_get(remote, 0, device.at(1), len, None).unwrap() };
            ctx.flush_all().unwrap();
            assert!(device.view[1..][..len] == data[shift..][..len] && device.view[1 + len] == 0);
        }
        // SAFETY: as above.
        unsafe { ctx.start_put(to, 0, device.at(9000), 8, None).unwrap() };
        ctx.flush(1).unwrap();
        assert_eq!(traffic.total(Counter::Zcopy) - in_place, 11);
        let by_nic = ctx.with_nic_atomics(to).unwrap().unwrap();
        let old = ctx.fetch_atomic(&by_nic, 0, AtomicOp::Add, 1u64).unwrap();
        assert_eq!(old.to_ne_bytes(), device.view[9000..][..8]);

        for (offset, len) in [(5, 1), (70, 100_000)] {
            let address = RemoteAddress::from(to.key()).advance(offset);
            ctx.message(1, 0).to_address(address).send(&data[..len]).unwrap();
        }
        assert_eq!(traffic.total(Counter::Emulated), 0);
        traffic.assert_on(&["rc_verbs"], Counter::Puts);
        traffic.assert_on(&["rc_verbs"], Counter::Gets);
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn whatever_needs_a_cpu_names_the_kind() {
    let launch = with_nics(3).config("checksum=on");
    launch.launcher(&WITH_DRIVER).run_bare(|set| {
        let transports = if set.rank == 2 { "self,posix,cma" } else { ALL_LANES };
        let job = &super::init_on(set, transports);
        let (mut context, engine) = (job.context().unwrap(), job.engine());
        let ctx = &mut context;
        let (host, hosts) = Memory::Allocated.share(job, ctx, 8192);
        let device = (set.rank < 2).then(|| Device::new(job, 8192));
        let remotes = open_all(job, ctx, device.as_ref().map_or(&host, |it| &it.region));
        let (other, to) = (usize::from(set.rank == 0), &remotes[usize::from(set.rank == 0)]);
        if let Some(device) = &device {
            let (at, start) = (device.at(0), device.at(0).expose_provenance());
            // SAFETY: the landing is refused.
            let placer = move |_: &ferry::Announcement<'_>| unsafe {
                Some(Landing::at(std::ptr::with_exposed_provenance_mut(start), 8192))
            };
            engine.place(1, placer).unwrap();
            job.world().barrier(ctx).unwrap();
            refused(device.region.read(0, &mut [0]), "read by the CPU");
            refused(device.region.write(0, &[0]), "written by the CPU");
            refused(ctx.fetch_atomic(to, 0, AtomicOp::Add, 1u64), "with_nic_atomics");
            refused(ctx.atomic(&remotes[set.rank], 0, AtomicOp::Add, 1u32), "with_nic_atomics");
            refused(ctx.call(to, Question::new(0, 0), &[], &mut []), "service");
            refused(ctx.message(other, 0).to_address(to.key().into()).send(&[1]), "checksum");
            // SAFETY: each is refused, and a touch would crash the rank.
            unsafe {
                let rocm = engine.register_kind(at, 8, MemoryKind::Rocm).unwrap_err();
                assert!(rocm.to_string().contains("rocm memory"), "{rocm}");
                refused(engine.register_kind(at, 8192, MemoryKind::Cuda), "register");
                refused(engine.register(at.add(8), 8), "as host memory");
                refused(ctx.start_get(to, 0, at, 64, None), "fewer than 65 bytes");
                refused(ctx.start_put(to, 0, at.add(8000), 200, None), "one region");
                refused(ctx.start_put(&hosts[2], 0, at, 100, None), "rank 2");
                assert!(ctx.direct(to).is_none());
                if let Some(mut direct) = ctx.direct(&hosts[other]) {
                    refused(direct.read(0, at, 1), "kernel");
                }
                let old = at.cast::<u64>();
                refused(ctx.start_compare_swap(&hosts[0], 0, 0, 1, old, None), "result");
                ctx.send(other, 2, &[], &[]).unwrap();
                refused(ctx.message(other, 0).start(at, 8), "payload");
            }
            let done = Completion::new();
            ctx.message(other, 1).count(Stage::Remote, &done).send(&[1; 8192]).unwrap();
            refused(ctx.wait(&done), "landing");
            refused(ctx.wait_until(|| false), "landing");
            ctx.put(to, 0, &[1]).and_then(|()| ctx.flush(other)).unwrap();
        } else {
            job.world().barrier(ctx).unwrap();
            refused(ctx.put(to, 0, &[1]), "no NIC here");
            refused(ctx.get(to, 0, &mut [0]), "no NIC here");
        }
        job.world().barrier(ctx).unwrap();
        if let Some(device) = device {
            assert!(device.view[0] == 1 && device.view[1..].iter().all(|&byte| byte == 0));
        }
        job.world().barrier(ctx).unwrap();
        if set.rank < 2 {
            assert!(matches!(ctx.get(to, 0, &mut [0]), Err(Error::Stale { .. })));
        }
        assert!(bytes_of(&host, 0, 8192) == [0; 8192]);
        job.world().barrier(ctx).unwrap();
    });
}

#[test]
fn a_c_program_does_the_same() {
    let Some(program) = prepared("device") else { return };
    let mut command = std::process::Command::new(WITH_DRIVER[0]);
    let output = succeeds(command.args(&WITH_DRIVER[1..]).args(["-n", "2"]).arg(program));
    assert_eq!(output.text.matches("have arrived").count(), 2, "{output}");
}
