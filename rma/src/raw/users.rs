//! Which threads use a window by their bound contexts. Two contexts keep no order between them, so
//! what must stay in order is flushed when the thread changes.

use super::RawWindow;
use super::target::Target;
use crate::{Result, Via};
use std::cell::Cell;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};

const NOBODY: u64 = 0;
const SEVERAL: u64 = u64::MAX;

/// The only thread that has sent anything, until there is a second.
#[derive(Default)]
pub(super) struct Users(AtomicU64);

/// Never reused, unlike the address of a thread-local.
#[inline(always)]
fn this_thread() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    thread_local!(static NUMBER: Cell<u64> = const { Cell::new(NOBODY) });
    if NUMBER.get() == NOBODY {
        NUMBER.set(NEXT.fetch_add(1, Relaxed));
    }
    NUMBER.get()
}

impl RawWindow {
    /// Called before anything is sent. A sole user may have left an epoch's end unacknowledged.
    #[inline]
    pub(super) fn note_user(&self, via: &Via<'_>) -> Result<()> {
        let (known, users) = (self.users.0.load(Acquire), &self.users.0);
        if known == SEVERAL {
            return Ok(());
        }
        let me = if via.is_bound() { this_thread() } else { SEVERAL };
        if known != me && users.compare_exchange(NOBODY, me, Release, Relaxed).is_err() {
            self.engine().drain_shared(None, false)?;
            users.store(SEVERAL, Release);
        }
        Ok(())
    }

    /// Whether all that a flush would cover is on the caller's own context.
    #[inline]
    pub(super) fn is_sole_user(&self, via: &Via<'_>) -> bool {
        !via.is_bound() || [NOBODY, this_thread()].contains(&self.users.0.load(Acquire))
    }

    /// Runs `start`, which starts an accumulate, after those of other threads have taken effect.
    #[inline]
    pub(super) fn after_other_threads(
        &self,
        target: &Target,
        start: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let (me, last) = (this_thread(), &target.last_accumulator);
        if !target.has_last_accumulate_of(me) && last.swap(me, SeqCst) != NOBODY {
            self.engine().drain_shared(Some(target.peer), false)?;
        }
        start().inspect(|()| target.note_accumulate(me))
    }

    /// The calling thread, if [`Self::note_user`] has nothing to do for it.
    #[inline(always)]
    pub(super) fn known_user(&self, via: &Via<'_>) -> Option<u64> {
        let me = if via.is_bound() { this_thread() } else { SEVERAL };
        let known = self.users.0.load(Acquire);
        (known == me || known == SEVERAL).then_some(me)
    }
}

impl Target {
    /// Whether an accumulate of this thread needs no flush before it.
    #[inline(always)]
    pub(super) fn has_last_accumulate_of(&self, thread: u64) -> bool {
        self.last_accumulator.load(SeqCst) == thread
    }

    /// A thread that took over meanwhile may have flushed too early to cover it, and so must again.
    #[inline(always)]
    pub(super) fn note_accumulate(&self, thread: u64) {
        if !self.has_last_accumulate_of(thread) {
            self.last_accumulator.store(SEVERAL, SeqCst);
        }
    }
}
