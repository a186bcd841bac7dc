//! The registration cache and its memory hooks. Rank 0 puts from its own buffers, and rank 1 only
//! has the region.

use super::with_nics;
use crate::common::{FERRY, Launch, Memory, Output, Traffic, pattern};
use ferry::{Context, Counter, Job, RegistrationStats, Remote};
use nix::sys::resource::{Resource::RLIMIT_MEMLOCK, setrlimit};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

const LONGEST: usize = 8 << 20;
/// As much as is read back, which needs no registration.
const SAMPLE: usize = 4096;

fn from_rank_0(launch: Launch, body: impl Fn(&Job, &mut Context, &Remote)) -> Vec<Output> {
    launch.run(|job, ctx, _| {
        let (_region, remotes) = Memory::Callers.share(job, ctx, job.rank() * LONGEST);
        if job.rank() == 0 {
            body(job, ctx, &remotes[1]);
        }
        job.world().barrier(ctx).unwrap();
    })
}

fn stats(job: &Job) -> RegistrationStats {
    job.engine().registration_stats()[0].1
}

/// Pages that are mapped by the C library's own calls, which are what a hook sees.
struct Pages(&'static mut [u8]);

impl Pages {
    fn new(wanted_at: usize, len: usize, seed: usize) -> Self {
        let (access, flags) =
            (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANONYMOUS);
        // SAFETY: without MAP_FIXED it replaces nothing, and the new pages are ours alone.
        let bytes = unsafe {
            let at = libc::mmap(wanted_at as *mut _, len, access, flags, -1, 0);
            assert!(at != libc::MAP_FAILED && [0, at.addr()].contains(&wanted_at));
            std::slice::from_raw_parts_mut(at.cast(), len)
        };
        let sample = pattern(seed, SAMPLE);
        bytes.chunks_mut(SAMPLE).for_each(|page: &mut [u8]| page.copy_from_slice(&sample));
        Self(bytes)
    }

    /// Whether the peer has its first and last bytes after a put.
    fn arrive(&self, ctx: &mut Context, to: &Remote) -> bool {
        ctx.put(to, 0, self.0).and_then(|()| ctx.flush(1)).unwrap();
        [0, self.0.len() - SAMPLE].into_iter().all(|at| {
            let mut back = [0; SAMPLE];
            ctx.get(to, at, &mut back).unwrap();
            back == self.0[at..][..SAMPLE]
        })
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        // SAFETY: the pages are not used again.
        unsafe { libc::munmap(self.0.as_mut_ptr().cast(), self.0.len()) };
    }
}

/// By a bare system call, which no hook sees.
fn unmap_unseen(pages: Pages) {
    let pages = std::mem::ManuallyDrop::new(pages);
    // SAFETY: the pages are not used again.
    assert_eq!(unsafe { libc::syscall(libc::SYS_munmap, pages.0.as_ptr(), pages.0.len()) }, 0);
}

fn report_and_unmap(pages: Pages) {
    ferry::report_freed(pages.0.as_ptr().addr(), pages.0.len());
    unmap_unseen(pages);
}

/// Maps, transfers, unmaps, maps at the same address and transfers. Says if the new bytes came.
fn remap(ctx: &mut Context, to: &Remote, len: usize, unmap: fn(Pages)) -> bool {
    let mut transfer = |seed| {
        // Far from where the kernel would put another thread's mapping meanwhile.
        let pages = Pages::new((1 << 44) + 16 * len, len, seed);
        let arrived = pages.arrive(ctx, to);
        unmap(pages);
        arrived
    };
    assert!(transfer(len));
    transfer(len + 1)
}

#[test]
fn memory_that_is_mapped_anew_is_registered_anew() {
    let modes: [(_, fn(Pages)); 3] =
        [("ucm", drop), ("external", report_and_unmap), ("none", unmap_unseen)];
    for (hooks, unmap) in modes {
        from_rank_0(with_nics(2).config(&format!("memory_hooks={hooks}")), |job, ctx, to| {
            let traffic = Traffic::from_now(job.engine());
            assert!(
                [256 << 10, 1 << 20, LONGEST].into_iter().all(|len| remap(ctx, to, len, unmap))
            );
            let kept = Pages::new(0, 64 << 10, 1);
            assert!(kept.arrive(ctx, to) && kept.arrive(ctx, to));
            assert_eq!(traffic.assert_on(&["rc_verbs"], Counter::Zcopy), 8);
            let RegistrationStats { hits, misses, invalidations, entries, .. } = stats(job);
            let expected = if hooks == "none" { (0, 8, 0, 0) } else { (1, 7, 6, 1) };
            assert_eq!((hits, misses, invalidations, entries), expected);
        });
    }
}

/// So the test above would notice a cache that kept what it should not.
#[test]
fn without_invalidation_the_old_bytes_are_sent() {
    from_rank_0(with_nics(2).config("memory_hooks=external"), |job, ctx, to| {
        assert!(!remap(ctx, to, 256 << 10, unmap_unseen));
        assert_eq!((stats(job).hits, stats(job).invalidations), (1, 0));
    });
}

#[test]
fn advice_limits_and_read_only_pages_are_heeded() {
    from_rank_0(with_nics(2).config("rcache_entries=2"), |job, ctx, to| {
        let pages = Pages::new(0, 256 << 10, 1);
        assert!(pages.arrive(ctx, to));
        // SAFETY: the page only reads as zero afterwards.
        let status =
            unsafe { libc::madvise(pages.0.as_mut_ptr().cast(), SAMPLE, libc::MADV_DONTNEED) };
        assert_eq!(status, 0);
        assert_eq!((stats(job).invalidations, stats(job).entries), (1, 0));
        assert!(pages.0[..SAMPLE] == [0; SAMPLE] && pages.arrive(ctx, to));

        let more = [2, 3].map(|seed| Pages::new(0, 64 << 10, seed));
        assert!(more.iter().all(|pages| pages.arrive(ctx, to)));
        assert_eq!((stats(job).evictions, stats(job).entries), (1, 2));

        let constant = Pages::new(0, 64 << 10, 4);
        // SAFETY: nothing writes to them afterwards.
        let status =
            unsafe { libc::mprotect(constant.0.as_mut_ptr().cast(), 64 << 10, libc::PROT_READ) };
        assert_eq!(status, 0);
        assert!(constant.arrive(ctx, to));
    });
}

#[test]
fn registering_goes_on_while_other_threads_allocate_and_free() {
    from_rank_0(with_nics(2), |job, ctx, to| {
        let stop = AtomicBool::new(false);
        let churn = || {
            let lens = (12..=22).cycle().take_while(|_| !stop.load(Relaxed));
            lens.for_each(|power| {
                drop(std::hint::black_box(Vec::<u8>::with_capacity(1 << power)));
                drop(memmap2::MmapMut::map_anon(1 << power));
            });
        };
        let arrived = std::thread::scope(|scope| {
            let _threads = [scope.spawn(churn), scope.spawn(churn)];
            let arrived = (0..60).all(|seed| Pages::new(0, 32 << 10, seed).arrive(ctx, to));
            stop.store(true, Relaxed);
            arrived
        });
        assert!(arrived && stats(job).misses == 60, "{:?}", stats(job));
    });
}

#[test]
fn a_low_limit_on_locked_memory_evicts_and_then_is_named() {
    // With this capability, as root has it, no limit binds.
    let launcher = ["setpriv", "--bounding-set=-ipc_lock", FERRY, "run"];
    let outputs = from_rank_0(with_nics(2).launcher(&launcher), |job, ctx, to| {
        assert!(Pages::new(0, 32 << 10, 0).arrive(ctx, to));
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        let pinned = status.split_once("VmPin:").unwrap().1.split_whitespace().next().unwrap();
        let limit = (pinned.parse::<u64>().unwrap() << 10) + (3 << 20);
        setrlimit(RLIMIT_MEMLOCK, limit, limit).unwrap();

        let (traffic, fitting) =
            (Traffic::from_now(job.engine()), [1, 2, 3].map(|seed| Pages::new(0, 2 << 20, seed)));
        assert!(fitting.iter().all(|pages| pages.arrive(ctx, to)));
        assert_eq!((stats(job).evictions, traffic.total(Counter::Zcopy)), (2, 3));
        assert!(Pages::new(0, 4 << 20, 4).arrive(ctx, to));
        assert_eq!(traffic.total(Counter::Zcopy), 3);
    });
    outputs.iter().for_each(|output| output.assert_says("`ulimit -l`"));
}

#[test]
fn without_a_nic_nothing_is_registered() {
    Launch::new(1).on(&["self,posix,cma,tcp"]).run(|job, _, _| {
        ferry::report_freed(1 << 20, 4096);
        assert!(job.engine().registration_stats().is_empty());
    });
}
