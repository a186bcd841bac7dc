//! What other threads may know of a context without holding it.

use super::ThreadSignal;
use crate::base::bytes::Loans;
use crate::base::counters::Counters;
use crate::base::os::this_thread;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize};

const NO_WORK: u8 = 0;
const FRESH_WORK: u8 = 1;
/// The progress thread has seen the work, and no holder has come since.
const ABANDONED_WORK: u8 = 2;

#[repr(align(128))]
pub(crate) struct ContextInfo {
    pub(crate) id: usize,
    /// Whether the engine's owner has gone, and has left the closing to this private context.
    pub(crate) keeps_engine_open: AtomicBool,
    /// Whether the last holder left operations unfinished.
    work: AtomicU8,
    /// How many flushes of several contexts had begun when it was last seen to need none.
    pub(crate) flushed_at: AtomicU64,
    /// The thread that has a turn on it, so that asking for a second is an error and no deadlock.
    holder: AtomicUsize,
    /// How many of the engine's departures it has let go of.
    pub(crate) departures_seen: AtomicUsize,
    pub(crate) loans: Arc<Loans>,
    pub(crate) counters: Arc<Counters>,
}

impl ContextInfo {
    pub(crate) fn new(id: usize) -> Self {
        Self {
            id,
            keeps_engine_open: AtomicBool::new(false),
            work: AtomicU8::new(NO_WORK),
            flushed_at: AtomicU64::new(0),
            holder: AtomicUsize::new(0),
            departures_seen: AtomicUsize::new(0),
            loans: Arc::default(),
            counters: Arc::default(),
        }
    }

    #[inline]
    pub(super) fn set_held_here(&self, held: bool) {
        self.holder.store(if held { this_thread() } else { 0 }, Relaxed);
    }

    #[inline]
    pub(crate) fn is_held_here(&self) -> bool {
        self.holder.load(Relaxed) == this_thread()
    }

    #[inline]
    pub(crate) fn has_work(&self) -> bool {
        self.work.load(SeqCst) != NO_WORK
    }

    /// Only holders go from or to `NO_WORK`, so they need no read-modify-write.
    #[inline]
    pub(super) fn leave_work(&self, thread: &ThreadSignal, visiting: bool) {
        match self.work.load(Relaxed) {
            NO_WORK => {
                self.work.store(FRESH_WORK, SeqCst);
                thread.wake();
            }
            ABANDONED_WORK if !visiting => self.work.store(FRESH_WORK, Release),
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn leave_nothing(&self) {
        self.work.store(NO_WORK, Release);
    }

    pub(crate) fn look_for_abandoned_work(&self) -> bool {
        let seen = self.work.load(Acquire);
        if seen == FRESH_WORK {
            let _ = self.work.compare_exchange(seen, ABANDONED_WORK, Relaxed, Relaxed);
        }
        seen == ABANDONED_WORK
    }
}
