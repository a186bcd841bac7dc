//! A forked child shares its parent's queues, sockets and lock words, but has none of its threads.
//! So it touches none of them: its calls fail, and its destructors leak.

use super::{Error, Result};
use std::sync::Once;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};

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

/// While one lives, a child may not use UCX, not even for an engine of its own: it would share
/// the event set of UCX's thread.
pub(crate) struct Guard(());

impl Guard {
    pub(crate) fn new() -> Result<Self> {
        extern "C" fn in_child() {
            IS_CHILD.0.fetch_or(OPEN_ENGINES.load(SeqCst) > 0, SeqCst);
        }
        static WATCH: Once = Once::new();
        check()?;
        // SAFETY: the handler touches only atomics, and the C library forgets it on unloading.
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
