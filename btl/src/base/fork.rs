//! A forked child shares its parent's queues, sockets and lock words, but has none of its threads.
//! So it touches none of them: its calls fail, and its destructors leak.

use super::{Error, Result};
use std::os::fd::RawFd;
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};

static OPEN_ENGINES: AtomicUsize = AtomicUsize::new(0);

/// Alone in its cache line, because the small path reads it.
#[repr(align(128))]
struct Flag(AtomicBool);

static IS_CHILD: Flag = Flag(AtomicBool::new(false));

/// Whether this process was forked from one with an open engine.
#[inline(always)]
pub(crate) fn is_child() -> bool {
    IS_CHILD.0.load(Relaxed)
}

#[inline(always)]
pub(crate) fn check() -> Result<()> {
    if is_child() { Err(Error::Forked) } else { Ok(()) }
}

/// A bit for each descriptor that is [`NotInherited`], up to the kernel's usual limit.
static SOCKETS: [AtomicU64; 1 << 14] = [const { AtomicU64::new(0) }; 1 << 14];

/// While this lives, a child does not keep that socket open. It would hide its parent's death.
pub(crate) struct NotInherited(usize);

impl NotInherited {
    /// Drop this before closing the socket.
    pub(crate) fn new(socket: RawFd) -> Self {
        let number = socket as usize;
        SOCKETS.get(number / 64).map(|bits| bits.fetch_or(1 << (number % 64), SeqCst));
        Self(number)
    }
}

impl Drop for NotInherited {
    fn drop(&mut self) {
        SOCKETS.get(self.0 / 64).map(|bits| bits.fetch_and(!(1 << (self.0 % 64)), SeqCst));
    }
}

/// Their numbers stay taken, since their owners may yet close them.
fn let_go_of_sockets() {
    let mut stand_in = None;
    for (bits, first) in SOCKETS.iter().zip((0..).step_by(64)).filter(|it| it.0.load(Relaxed) != 0)
    {
        // The child may reuse a number, and then fork again.
        let bits = bits.swap(0, Relaxed);
        for socket in (0..64).filter(|bit| bits >> bit & 1 != 0).map(|bit| first + bit) {
            // SAFETY: a forked child may make these calls, and uses none of the sockets.
            unsafe {
                // Closing comes first, so that there is a descriptor for the stand-in.
                libc::close(socket);
                let stand_in = *stand_in.get_or_insert_with(|| libc::eventfd(0, libc::EFD_CLOEXEC));
                libc::dup3(stand_in, socket, libc::O_CLOEXEC);
            }
        }
    }
}

/// Has `prepare` called before each fork from now on.
pub(crate) fn before_each(prepare: extern "C" fn()) {
    // SAFETY: the function is safe, and the C library forgets it on unloading.
    unsafe { libc::pthread_atfork(Some(prepare), None, None) };
}

/// While one lives, a child may not use UCX, not even for an engine of its own: it would share
/// the event set of UCX's thread.
pub(crate) struct Guard(());

impl Guard {
    pub(crate) fn new() -> Result<Self> {
        extern "C" fn in_child() {
            IS_CHILD.0.fetch_or(OPEN_ENGINES.load(SeqCst) > 0, SeqCst);
            if is_child() {
                let_go_of_sockets();
            }
        }
        static WATCH: Once = Once::new();
        check()?;
        // SAFETY: the handler makes only calls that a child may, and the C library forgets it on unloading.
        WATCH.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(in_child)) });
        OPEN_ENGINES.fetch_add(1, SeqCst);
        Ok(Self(()))
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        OPEN_ENGINES.fetch_sub(1, SeqCst);
    }
}
