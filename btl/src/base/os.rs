//! The few system calls that the standard library lacks.

use std::ffi::CString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

/// A line crosses in less than this between cores that share a cache, and in more between others.
pub(crate) const NEAR: Duration = Duration::from_nanos(110);

/// Orders this thread's earlier loads and stores before its later ones, in shared memory too.
#[inline(always)]
pub fn full_fence() {
    // Three times as fast as the `mfence` that some compilers choose.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: it changes no bit, and without `nostack` the word below the stack is ours.
    unsafe {
        std::arch::asm!("lock or dword ptr [rsp - 8], 0");
    }
    #[cfg(not(target_arch = "x86_64"))]
    std::sync::atomic::fence(std::sync::atomic::Ordering::SeqCst);
}

/// Keeps the CPU from starting later loads ahead of time.
#[inline(always)]
pub(crate) fn stop_speculation() {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 has it.
    unsafe {
        std::arch::x86_64::_mm_lfence();
    }
}

/// Starts fetching a cache line. Any address will do.
#[inline(always)]
pub(crate) fn prefetch(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prefetcht0 [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// Starts taking a cache line from other cores, for a store that will follow. Any address will do.
#[inline(always)]
pub(crate) fn prefetch_for_store(address: usize) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults.
    unsafe {
        std::arch::asm!("prefetchw [{}]", in(reg) address, options(nostack, readonly, preserves_flags));
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = address;
}

/// A number that no other living thread has.
#[inline(always)]
pub(crate) fn this_thread() -> usize {
    // In a shared library the address of a thread-local costs a call.
    #[cfg(target_arch = "x86_64")]
    // SAFETY: by the ABI, the first word of a thread's control block is that block's address.
    unsafe {
        let block;
        std::arch::asm!("mov {}, fs:[0]", out(reg) block, options(nostack, readonly, preserves_flags));
        block
    }
    #[cfg(not(target_arch = "x86_64"))]
    {
        thread_local!(static PLACE: u8 = const { 0 });
        PLACE.with(|place| std::ptr::from_ref(place) as usize)
    }
}

fn timespec(time: Duration) -> libc::timespec {
    libc::timespec { tv_sec: time.as_secs() as _, tv_nsec: time.subsec_nanos().into() }
}

/// Sleeps while `word` holds `value`, for at most `time`. The word may be shared with a peer.
pub(crate) fn futex_wait(word: &AtomicU32, value: u32, time: Duration) {
    // SAFETY: the kernel only reads the word and the time.
    unsafe {
        libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAIT, value, &timespec(time))
    };
}

pub(crate) fn futex_wake(word: &AtomicU32) {
    // SAFETY: the kernel uses only the word's address.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), libc::FUTEX_WAKE, i32::MAX) };
}

/// Sleeps until a descriptor is readable, or for at most `time`.
pub(crate) fn sleep_on(descriptors: &[RawFd], time: Option<Duration>) {
    let mut set = [libc::pollfd { fd: -1, events: libc::POLLIN, revents: 0 }; 64];
    set.iter_mut().zip(descriptors).for_each(|(entry, &fd)| entry.fd = fd);
    let (count, time) = (descriptors.len().min(set.len()), time.map(timespec));
    let time = time.as_ref().map_or(null(), std::ptr::from_ref);
    // SAFETY: the set has `count` entries. An error is only an early wake-up.
    unsafe { libc::ppoll(set.as_mut_ptr(), count as _, time, null()) };
}

/// A descriptor that one thread makes readable to wake another.
pub(crate) struct Event(File);

impl Event {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: a descriptor that was just made has no other owner.
        unsafe {
            match libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Self(File::from_raw_fd(fd))),
            }
        }
    }

    pub(crate) fn set(&self) {
        // Fails only when it is set already.
        let _ = (&self.0).write(&1u64.to_ne_bytes());
    }

    pub(crate) fn clear(&self) {
        // Fails only when it is clear already.
        let _ = (&self.0).read(&mut [0; 8]);
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// A descriptor that is readable while one of those in it is.
pub(crate) struct EventSet(File);

impl EventSet {
    pub(crate) fn new() -> io::Result<Self> {
        // SAFETY: a descriptor that was just made has no other owner.
        unsafe {
            match libc::epoll_create1(libc::EPOLL_CLOEXEC) {
                -1 => Err(io::Error::last_os_error()),
                fd => Ok(Self(File::from_raw_fd(fd))),
            }
        }
    }

    pub(crate) fn duplicate(&self) -> io::Result<OwnedFd> {
        self.0.try_clone().map(OwnedFd::from)
    }

    pub(crate) fn add(&self, descriptor: RawFd) -> io::Result<()> {
        let mut event = libc::epoll_event { events: libc::EPOLLIN as u32, u64: 0 };
        // SAFETY: the kernel only reads the event.
        let status = unsafe {
            libc::epoll_ctl(self.descriptor(), libc::EPOLL_CTL_ADD, descriptor, &mut event)
        };
        if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// Touching fresh memory page by page takes longer than filling it.
pub(crate) fn prefer_huge_pages(start: *mut u8, len: usize) {
    const HUGE: usize = 2 << 20;
    let skipped = start.addr().wrapping_neg() % HUGE;
    let whole = len.saturating_sub(skipped) / HUGE * HUGE;
    if whole > 0 {
        // SAFETY: this advice changes no byte, and a refusal does no harm.
        unsafe { libc::madvise(start.wrapping_add(skipped).cast(), whole, libc::MADV_HUGEPAGE) };
    }
}

pub(crate) fn page_size() -> usize {
    // SAFETY: it only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// Lets that process and its descendants trace this one, in place of whoever might before. Without
/// Yama the call fails, and nothing needs it.
pub(crate) fn allow_tracing_by(pid: u32) {
    // SAFETY: it touches no memory.
    unsafe { libc::prctl(libc::PR_SET_PTRACER, libc::c_ulong::from(pid), 0, 0, 0) };
}
pub(crate) fn process_exists(pid: u32) -> bool {
    // SAFETY: signal 0 is never delivered.
    let failed = unsafe { libc::kill(pid as libc::pid_t, 0) } != 0;
    !failed || io::Error::last_os_error().raw_os_error() != Some(libc::ESRCH)
}

/// Fails unless `count` more descriptors can be opened. It opens none, since others may need them.
pub(crate) fn check_spare_descriptors(count: usize) -> io::Result<()> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: it only fills in the limit.
    unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) };
    // The highest numbers are the last to be taken.
    let (mut numbers, mut spare) = ((0..limit.rlim_cur.min(i32::MAX as _) as RawFd).rev(), 0);
    while spare < count {
        let some = numbers.by_ref().take(64).map(|fd| libc::pollfd { fd, events: 0, revents: 0 });
        let mut some = Vec::from_iter(some);
        if some.is_empty() {
            return Err(io::Error::from_raw_os_error(libc::EMFILE));
        }
        // SAFETY: the set has that many entries.
        if unsafe { libc::poll(some.as_mut_ptr(), some.len() as _, 0) } < 0 {
            return Ok(());
        }
        spare += some.iter().filter(|it| it.revents & libc::POLLNVAL != 0).count();
    }
    Ok(())
}

pub(crate) fn check_spare_thread() -> io::Result<()> {
    with_signals_blocked(|| std::thread::Builder::new().spawn(|| ()))
        .map(|thread| drop(thread.join()))
}

pub(crate) fn close_on_exec(descriptor: RawFd) {
    // SAFETY: it changes only what a later exec does.
    unsafe { libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC) };
}

pub(crate) fn file_system_size(path: &Path) -> Option<u64> {
    let path = CString::new(path.as_os_str().as_bytes()).ok()?;
    // SAFETY: the path is terminated, and `statvfs` is plain data.
    unsafe {
        let mut facts: libc::statvfs = std::mem::zeroed();
        (libc::statvfs(path.as_ptr(), &mut facts) == 0)
            .then(|| (facts.f_blocks as u64).saturating_mul(facts.f_frsize as u64))
    }
}

/// Whether other processes of its user may look into this one.
pub(crate) fn is_dumpable() -> bool {
    // SAFETY: it only asks.
    unsafe { libc::prctl(libc::PR_GET_DUMPABLE) == 1 }
}

/// Threads started inside inherit a mask that leaves every signal to the host's own threads.
pub(crate) fn with_signals_blocked<T>(start: impl FnOnce() -> T) -> T {
    // SAFETY: signal sets are plain data, and the old mask is put back.
    unsafe {
        let (mut all, mut old) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        for fault in [libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE] {
            libc::sigdelset(&mut all, fault);
        }
        libc::pthread_sigmask(libc::SIG_BLOCK, &all, &mut old);
        let result = start();
        libc::pthread_sigmask(libc::SIG_SETMASK, &old, null_mut());
        result
    }
}
