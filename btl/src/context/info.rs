//! What other threads may know of a context without holding it.

use super::counters::Counters;
use crate::bytes::Buffer;
use crate::os::this_thread;
use crate::{Engine, uct};
use crossbeam_queue::ArrayQueue;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

const NO_WORK: u8 = 0;
const FRESH_WORK: u8 = 1;
/// The progress thread has seen the work, and no holder has come since.
const ABANDONED_WORK: u8 = 2;

#[repr(align(128))]
pub(crate) struct ContextInfo {
    pub(crate) id: usize,
    /// By lane; `None` where the lane carries no messages.
    pub(super) addresses: Vec<Option<uct::Address>>,
    /// A bit for each lane that somebody sends on. Only those are polled.
    pub(super) wanted_lanes: AtomicU32,
    /// Whether the last holder left operations unfinished.
    work: AtomicU8,
    /// The thread that has a turn on it, so that asking for a second is an error and no deadlock.
    holder: AtomicUsize,
    /// The buffers of messages that the embedder kept and has dropped.
    pub(super) returned: ArrayQueue<Buffer>,
    pub(super) loans_ended: AtomicU64,
    pub(crate) counters: Counters,
}

impl ContextInfo {
    pub(crate) fn new(id: usize, addresses: Vec<Option<uct::Address>>, wanted_lanes: u32) -> Self {
        Self {
            id,
            addresses,
            wanted_lanes: AtomicU32::new(wanted_lanes),
            work: AtomicU8::new(NO_WORK),
            holder: AtomicUsize::new(0),
            returned: ArrayQueue::new(16),
            loans_ended: AtomicU64::new(0),
            counters: Counters::default(),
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
    pub(super) fn leave_work(&self, engine: &Engine, visiting: bool) {
        match self.work.load(Relaxed) {
            NO_WORK => {
                self.work.store(FRESH_WORK, SeqCst);
                engine.thread.wake();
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
