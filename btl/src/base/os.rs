//! The few system calls that the standard library lacks.

use super::bytes::Span;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use nix::sys::eventfd::{EfdFlags, EventFd};
use std::io;
use std::mem::ManuallyDrop;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};
use std::path::Path;
use std::ptr::{null, null_mut};
use std::sync::atomic::AtomicU32;
use std::time::Duration;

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

#[inline]
pub(crate) fn poll_now(set: &mut [libc::pollfd]) -> io::Result<()> {
    // SAFETY: the set has that many entries.
    let status = unsafe { libc::poll(set.as_mut_ptr(), set.len() as _, 0) };
    if status < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// A descriptor that one thread makes readable to wake another.
pub(crate) struct Event(EventFd);

impl Event {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(EventFd::from_flags(EfdFlags::EFD_CLOEXEC | EfdFlags::EFD_NONBLOCK)?))
    }

    pub(crate) fn set(&self) {
        // Fails only when it is set already.
        let _ = self.0.write(1);
    }

    pub(crate) fn clear(&self) {
        // Fails only when it is clear already.
        let _ = self.0.read();
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// A datagram socket that somebody else keeps open, with a name that the kernel has chosen. A process
/// that knows the name can make it readable.
pub(crate) struct WakeSocket {
    socket: ManuallyDrop<UnixDatagram>,
    pub(crate) address: u64,
}

impl WakeSocket {
    const NAME_LEN: usize = 5;

    /// `None` if the descriptor is no such socket.
    ///
    /// # Safety
    /// The descriptor stays open for as long as the result is used.
    pub(crate) unsafe fn borrow(descriptor: RawFd) -> Option<Self> {
        // SAFETY: the caller's promise, and it is never closed here.
        let socket = ManuallyDrop::new(unsafe { UnixDatagram::from_raw_fd(descriptor) });
        let (name, mut bytes) = (socket.local_addr().ok()?, [0; 8]);
        let name = name.as_abstract_name().filter(|name| name.len() == Self::NAME_LEN)?;
        bytes[..Self::NAME_LEN].copy_from_slice(name);
        // A wake-up for a stopped process takes room here until it is read, and the usual size has
        // room for 278. The kernel cuts this down to `net.core.wmem_max`.
        let enlarged = socket2::SockRef::from(&*socket).set_send_buffer_size(1 << 30);
        enlarged.unwrap_or_else(|cause| log::info!("wake-ups keep their usual room: {cause}"));
        Some(Self { socket, address: u64::from_ne_bytes(bytes) })
    }

    /// It fails if the other socket is readable already, is closed, or is in another network
    /// namespace, and if this one has no room. No sleep is long, so that only delays the other.
    pub(crate) fn wake(&self, address: u64) {
        let to = SocketAddr::from_abstract_name(&address.to_ne_bytes()[..Self::NAME_LEN]);
        let _ = to.and_then(|to| self.socket.send_to_addr(&[0], &to));
    }
}

/// A descriptor that is readable while one of those in it is.
pub(crate) struct EventSet(Epoll);

impl EventSet {
    pub(crate) fn new() -> io::Result<Self> {
        Ok(Self(Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?))
    }

    pub(crate) fn duplicate(&self) -> io::Result<OwnedFd> {
        self.0.0.try_clone()
    }

    pub(crate) fn add(&self, descriptor: RawFd) -> io::Result<()> {
        // SAFETY: it is borrowed only for the call, in which the kernel checks it.
        let descriptor = unsafe { BorrowedFd::borrow_raw(descriptor) };
        Ok(self.0.add(descriptor, EpollEvent::new(EpollFlags::EPOLLIN, 0))?)
    }

    pub(crate) fn descriptor(&self) -> RawFd {
        self.0.0.as_raw_fd()
    }
}

/// A message header over `pieces`, for a call that gathers or scatters.
fn message_of(pieces: &mut [libc::iovec]) -> libc::msghdr {
    // SAFETY: it is plain data, and zeros stand for no name and no control data.
    let mut message: libc::msghdr = unsafe { std::mem::zeroed() };
    (message.msg_iov, message.msg_iovlen) = (pieces.as_mut_ptr(), pieces.len() as _);
    message
}

fn iovec(piece: Span) -> libc::iovec {
    libc::iovec { iov_base: piece.ptr.cast_mut().cast(), iov_len: piece.len }
}

/// Writes up to three pieces, and raises no SIGPIPE. They are no slices, since peers may write them.
/// The C library's calls would each take two locked instructions, to be points of cancellation.
///
/// # Safety
/// The pieces are readable.
#[inline]
pub(crate) unsafe fn send(socket: &impl AsFd, pieces: &[Span]) -> io::Result<usize> {
    let (socket, flags) = (socket.as_fd().as_raw_fd(), libc::MSG_NOSIGNAL);
    // SAFETY: the caller's promise.
    let sent = unsafe {
        if let [only] | [only, Span { len: 0, .. }] = pieces {
            libc::syscall(libc::SYS_sendto, socket, only.ptr, only.len, flags, 0usize, 0usize)
        } else {
            let mut all =
                [0, 1, 2].map(|nth| iovec(pieces.get(nth).copied().unwrap_or(Span::EMPTY)));
            libc::syscall(libc::SYS_sendmsg, socket, &message_of(&mut all), flags)
        }
    };
    usize::try_from(sent).map_err(|_| io::Error::last_os_error())
}

/// # Safety
/// Both ranges are writable.
#[inline]
pub(crate) unsafe fn receive(socket: &impl AsFd, ranges: [Span; 2]) -> io::Result<usize> {
    // SAFETY: the caller's promise.
    let got = unsafe {
        match ranges {
            [only, Span { len: 0, .. }] => return receive_with(socket, only, 0),
            _ => libc::syscall(
                libc::SYS_recvmsg,
                socket.as_fd().as_raw_fd(),
                &mut message_of(&mut ranges.map(iovec)),
                0,
            ),
        }
    };
    usize::try_from(got).map_err(|_| io::Error::last_os_error())
}

/// Reads bytes that stay in the socket.
///
/// # Safety
/// The range is writable.
#[inline]
pub(crate) unsafe fn peek(socket: &impl AsFd, range: Span) -> io::Result<usize> {
    // SAFETY: the caller's promise.
    unsafe { receive_with(socket, range, libc::MSG_PEEK) }
}

/// Drops as many bytes of a TCP socket as fit the range, without copying them.
///
/// # Safety
/// The range is writable.
pub(crate) unsafe fn discard(socket: &impl AsFd, range: Span) -> io::Result<usize> {
    // SAFETY: the caller's promise.
    unsafe { receive_with(socket, range, libc::MSG_TRUNC) }
}

#[inline]
unsafe fn receive_with(socket: &impl AsFd, to: Span, flags: i32) -> io::Result<usize> {
    let socket = socket.as_fd().as_raw_fd();
    // SAFETY: the caller's promise.
    let got =
        unsafe { libc::syscall(libc::SYS_recvfrom, socket, to.ptr, to.len, flags, 0usize, 0usize) };
    usize::try_from(got).map_err(|_| io::Error::last_os_error())
}

pub(crate) fn set_tcp_option(socket: &impl AsFd, option: i32, value: i32) -> io::Result<()> {
    let (value, len) = ((&raw const value).cast(), size_of_val(&value) as _);
    // SAFETY: the kernel only reads the value.
    let status = unsafe {
        libc::setsockopt(socket.as_fd().as_raw_fd(), libc::IPPROTO_TCP, option, value, len)
    };
    if status == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}

/// About how many bytes the socket would take now.
pub(crate) fn room_in(socket: &impl AsFd) -> Option<usize> {
    let mut facts = [0u32; libc::SK_MEMINFO_WMEM_QUEUED as usize + 1];
    let (to, mut len) = (facts.as_mut_ptr().cast(), size_of_val(&facts) as libc::socklen_t);
    // SAFETY: the kernel writes no more than `len` bytes.
    let status = unsafe {
        libc::getsockopt(
            socket.as_fd().as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_MEMINFO,
            to,
            &mut len,
        )
    };
    let [size, used] =
        [libc::SK_MEMINFO_SNDBUF, libc::SK_MEMINFO_WMEM_QUEUED].map(|it| facts[it as usize]);
    (status == 0).then(|| size.saturating_sub(used) as usize)
}

pub(crate) fn unacknowledged_bytes(socket: &impl AsFd) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the kernel only fills in the number.
    unsafe { libc::ioctl(socket.as_fd().as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
    bytes.max(0) as usize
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

/// Copies between ranges of this process and as many bytes of another.
///
/// # Safety
/// The local ranges are valid for the direction, and the process has lent the remote ones.
pub(crate) unsafe fn copy_with_process(
    pid: u32,
    direction: super::Direction,
    ours: &[Span],
    theirs: &[Span],
) -> io::Result<()> {
    let call = match direction {
        super::Direction::Put => libc::process_vm_writev,
        super::Direction::Get => libc::process_vm_readv,
    };
    let [local, remote] = [ours, theirs].map(|it| (it.as_ptr().cast(), it.len() as libc::c_ulong));
    // SAFETY: the caller's promise, and a span is laid out as an `iovec`.
    match usize::try_from(unsafe { call(pid as i32, local.0, local.1, remote.0, remote.1, 0) }) {
        Ok(copied) if copied == ours.iter().map(|it| it.len).sum() => Ok(()),
        // It stops at the first page that it cannot reach.
        Ok(_) => Err(io::Error::from_raw_os_error(libc::EFAULT)),
        Err(_) => Err(io::Error::last_os_error()),
    }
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
        if poll_now(&mut some).is_err() {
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
    let facts = nix::sys::statvfs::statvfs(path).ok()?;
    Some(facts.blocks().saturating_mul(facts.fragment_size()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unread_wake_ups_leave_room_for_more() {
        let open = || {
            let socket =
                socket2::Socket::new(socket2::Domain::UNIX, socket2::Type::DGRAM, None).unwrap();
            socket
                .bind(&socket2::SockAddr::unix("").unwrap())
                .and(socket.set_nonblocking(true))
                .unwrap();
            // SAFETY: the two are kept together.
            (unsafe { WakeSocket::borrow(socket.as_raw_fd()) }.unwrap(), UnixDatagram::from(socket))
        };
        let (waker, sleepers) = (open(), Vec::from_iter((0..400).map(|_| open())));
        sleepers.iter().for_each(|sleeper| waker.0.wake(sleeper.0.address));
        assert!(sleepers.iter().all(|sleeper| sleeper.1.recv(&mut [0]).is_ok()));
    }
}
