//! Which threads have sent through their bound contexts. Two contexts keep no order between them,
//! so what must stay in order is flushed when the thread changes.

use crate::{Result, Via};
use ferry_btl::Engine;
use std::cell::Cell;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU64};

const NOBODY: u64 = 0;
const SEVERAL: u64 = u64::MAX;

/// A number for the calling thread that is never reused. A caller with a context of its own counts
/// as several threads.
#[inline(always)]
pub(super) fn sender(via: &Via<'_>) -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(NOBODY) });
    if !via.is_bound() {
        return SEVERAL;
    }
    if NUMBER.get() == NOBODY {
        NUMBER.set(NEXT.fetch_add(1, Relaxed));
    }
    NUMBER.get()
}

/// Where a window may have operations under way when a fence begins.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Outstanding {
    Nowhere,
    /// On the caller's context, toward the next rank.
    TowardNext,
    Anywhere,
}

#[derive(Default)]
pub(crate) struct Senders {
    /// The only thread that has sent anything, until there is a second.
    sole: AtomicU64,
    /// Since the last fence, something was sent to a rank other than the next.
    went_beyond_next: AtomicBool,
}

impl Senders {
    #[inline(always)]
    pub(super) fn knows(&self, sender: u64) -> bool {
        let sole = self.sole.load(Acquire);
        sole == sender || sole == SEVERAL
    }

    /// A sole sender may have left the end of an epoch unacknowledged, so a second waits for that.
    #[inline]
    pub(super) fn add(&self, engine: &Engine, sender: u64) -> Result<()> {
        if !self.knows(sender)
            && self.sole.compare_exchange(NOBODY, sender, Release, Relaxed).is_err()
        {
            engine.drain_shared(None, false)?;
            self.sole.store(SEVERAL, Release);
        }
        Ok(())
    }

    #[inline(always)]
    pub(super) fn note_beyond_next(&self) {
        if !self.went_beyond_next.load(Relaxed) {
            self.went_beyond_next.store(true, Relaxed);
        }
    }

    /// Whether all that a flush by `via` would cover is on the caller's own context.
    #[inline]
    pub(crate) fn is_sole(&self, via: &Via<'_>) -> bool {
        let sole = self.sole.load(Acquire);
        !via.is_bound() || sole == NOBODY || sole == sender(via)
    }

    /// Says what a fence has to complete, and starts the record of the next epoch.
    #[inline]
    pub(crate) fn take_outstanding(&self, via: &Via<'_>) -> Outstanding {
        if self.sole.load(Acquire) == NOBODY {
            return Outstanding::Nowhere;
        }
        let is_anywhere = self.went_beyond_next.load(Relaxed) || !self.is_sole(via);
        self.went_beyond_next.store(false, Relaxed);
        if is_anywhere { Outstanding::Anywhere } else { Outstanding::TowardNext }
    }
}

/// The thread that last sent an accumulate to one target.
#[derive(Default)]
pub(super) struct LastAccumulator(AtomicU64);

impl LastAccumulator {
    #[inline(always)]
    pub(super) fn is(&self, sender: u64) -> bool {
        self.0.load(SeqCst) == sender
    }

    /// Returns whether the accumulates of another thread must be flushed first.
    pub(super) fn take_over(&self, sender: u64) -> bool {
        !self.is(sender) && self.0.swap(sender, SeqCst) != NOBODY
    }

    /// Follows the start of an accumulate. A thread that took over meanwhile may have flushed too
    /// early to cover it, and so must flush again.
    #[inline(always)]
    pub(super) fn confirm(&self, sender: u64) {
        if !self.is(sender) {
            self.0.store(SEVERAL, SeqCst);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fence_flushes_unless_its_own_thread_sent_only_to_the_next_rank() {
        let (senders, via) = (Senders::default(), Via::Bound);
        assert_eq!(senders.take_outstanding(&via), Outstanding::Nowhere);
        senders.sole.store(sender(&via), Release);
        senders.note_beyond_next();
        assert_eq!(senders.take_outstanding(&via), Outstanding::Anywhere);
        assert_eq!(senders.take_outstanding(&via), Outstanding::TowardNext);
        let elsewhere = std::thread::scope(|scope| {
            scope.spawn(|| senders.take_outstanding(&Via::Bound)).join().unwrap()
        });
        assert_eq!(elsewhere, Outstanding::Anywhere);
    }

    #[test]
    fn a_thread_that_took_over_during_an_accumulate_flushes_again() {
        let last = LastAccumulator::default();
        assert!(!last.take_over(1) && !last.take_over(1));
        assert!(last.take_over(2));
        last.confirm(1);
        assert!(last.take_over(2) && !last.take_over(2));
    }
}
