//! The calls that open and close epochs, complete operations, and signal.

use super::{Assertions, Lock, RawWindow};
use crate::control::{Counter, SIGNALS};
use crate::op::wire::Notification;
use crate::sync::{Mode, Order, fence, notify};
use crate::{Error, Result, Via};

impl RawWindow {
    /// Fails, in the name of `call`, while an epoch is open. Ask before ending a job with a window
    /// that is not freed: a peer that waits for its lock would wait for ever.
    pub fn check_nothing_is_open(&self, call: &'static str) -> Result<()> {
        self.active.check_not_exposed(call).and(self.epoch.check_is_closed(call))
    }

    /// Completes the epoch since the last fence on every rank, and begins the next. Collective.
    pub fn fence(&self, via: Via<'_>, assertions: Assertions) -> Result<()> {
        let is_last = assertions.contains(Assertions::NO_SUCCEED);
        self.fence_into(via, assertions, if is_last { Mode::IDLE } else { Mode::FENCED })
    }

    /// A fence that is known to begin an epoch, so that no lock can come between.
    pub(crate) fn open_fence(&self, via: Via<'_>) -> Result<()> {
        self.fence_into(via, Assertions::NO_PRECEDE, Mode::IN_FENCE)
    }

    fn fence_into(&self, via: Via<'_>, assertions: Assertions, next: Mode) -> Result<()> {
        self.engine().check_process()?;
        self.active.check_not_exposed("fence")?;
        fence(&self.epoch, via, assertions, next)
    }

    /// Exposes this rank's part to `origins`, each of which calls [`Self::start`]. If one cannot be
    /// told, the others still are, and the exposure ends as if [`Self::wait`] had failed.
    pub fn post(&self, via: Via<'_>, origins: &[usize], assertions: Assertions) -> Result<()> {
        self.active.post(&self.epoch, via, origins, assertions)
    }

    /// Opens an epoch on `targets`, once each has [posted](Self::post).
    pub fn start(&self, via: Via<'_>, targets: &[usize], assertions: Assertions) -> Result<()> {
        self.active.start(&self.epoch, via, targets, assertions)
    }

    /// Ends the epoch of [`Self::start`], even if that fails. Its operations no longer use the
    /// caller's memory, and are done at a target when that returns from [`Self::wait`].
    pub fn complete(&self, via: Via<'_>) -> Result<()> {
        self.active.complete(&self.epoch, via)
    }

    /// Waits until every origin has [completed](Self::complete), and ends the exposure, even if
    /// that fails.
    pub fn wait(&self, via: Via<'_>) -> Result<()> {
        self.active.wait(&self.epoch, via)
    }

    /// As [`Self::wait`] if that would not block. Returns whether it did.
    pub fn test(&self, via: Via<'_>) -> Result<bool> {
        self.active.test(&self.epoch, via)
    }

    /// Opens an epoch on `rank`. The lock is taken at once if the rank shares memory with this one,
    /// and else before the epoch's first operation takes effect.
    #[inline(always)]
    pub fn lock(
        &self,
        via: Via<'_>,
        rank: usize,
        lock: Lock,
        assertions: Assertions,
    ) -> Result<()> {
        self.passive.lock(&self.epoch, via, rank, lock, assertions)
    }

    /// Completes the operations toward `rank`, and ends its epoch, even if that fails.
    #[inline]
    pub fn unlock(&self, via: Via<'_>, rank: usize) -> Result<()> {
        self.passive.unlock(&self.epoch, via, rank)
    }

    /// Opens an epoch with a shared lock on every rank. It takes this rank's own at once, and those
    /// of a window that is mapped throughout; each other when it is first accessed.
    pub fn lock_all(&self, via: Via<'_>, assertions: Assertions) -> Result<()> {
        self.passive.lock_all(&self.epoch, via, assertions)
    }

    /// Completes all operations, and ends the epoch of `lock_all`, even if that fails.
    pub fn unlock_all(&self, via: Via<'_>) -> Result<()> {
        self.passive.unlock_all(&self.epoch, via)
    }

    /// Waits until the operations toward `rank`, or with `None` toward all, are done at both ends,
    /// and returns the first error of those that had no completion. [`Via`] says whose operations.
    #[inline(always)]
    pub fn flush(&self, mut via: Via<'_>, rank: Option<usize>) -> Result<()> {
        let (origin, target) = (self.epoch.origin(), rank.and_then(|it| self.epoch.flushable(it)));
        // A caller that spins on flushes must serve its peers if it waits for them or nobody else does.
        match target.filter(|it| it.rank != self.rank() && origin.settings.has_progress_thread) {
            Some(target) => origin.drain(&mut via, Some(target.peer), false),
            None => {
                self.epoch.check_passive("flush", rank)?;
                self.complete_operations(via, rank)
            }
        }
    }

    /// Does a flush, local or not, if that needs no context. False if it has done nothing.
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_flush(&self, rank: usize) -> bool {
        // What reaches mapped memory is done at once, and can fail only by a loss.
        let is_done = self.epoch.flushable(rank).is_some_and(|target| target.flushes_at_once)
            && !self.engine().has_lost_peers();
        if is_done {
            ferry_btl::full_fence();
        }
        is_done
    }

    /// Waits until the operations toward `rank`, or all, no longer use the caller's memory.
    pub fn flush_local(&self, via: Via<'_>, rank: Option<usize>) -> Result<()> {
        self.epoch.check_passive("flush_local", rank)?;
        self.passive.flush(&self.epoch, via, rank, true)
    }

    /// As [`Self::flush`], for the operations of the calling thread's context alone.
    pub fn flush_own(&self, mut via: Via<'_>, rank: Option<usize>) -> Result<()> {
        self.epoch.check_passive("flush", rank)?;
        via.with(self.engine(), |context| self.complete_operations(context.into(), rank))
    }

    /// A flush in any kind of epoch.
    pub(crate) fn complete_operations(&self, via: Via<'_>, rank: Option<usize>) -> Result<()> {
        self.passive.flush(&self.epoch, via, rank, false)
    }

    /// Orders this process's loads and stores of its own part against the operations of others.
    pub fn sync(&self, mut via: Via<'_>) -> Result<()> {
        ferry_btl::full_fence();
        self.epoch.poll_now_and_then(&mut via)
    }

    pub(crate) fn progress(&self, mut via: Via<'_>) -> Result<()> {
        self.epoch.progress(&mut via)
    }

    /// Adds to one of the [`SIGNALS`] counters of `rank`, inside an epoch. Whoever sees the sum
    /// also sees what this thread's context has started toward that rank before.
    pub fn signal(&self, mut via: Via<'_>, rank: usize, signal: usize, amount: u64) -> Result<()> {
        let (target, counter) = (self.epoch.targets.get(rank)?, counter_of(signal)?);
        target.prepare(&via)?;
        if self.epoch.accessible(rank).is_none() {
            // SAFETY: there is no operation.
            unsafe { self.passive.open_access(&self.epoch, &mut via, target, None)? };
        }
        notify(&mut via, target, Notification::Add(counter, amount), Order::After).map(drop)
    }

    /// The sum of what has been added to a signal of this rank. It needs no epoch.
    pub fn read_signal(&self, signal: usize) -> Result<u64> {
        Ok(self.memory.control.count(counter_of(signal)?))
    }

    /// Waits until a signal of this rank is at least `value`, and returns it.
    pub fn wait_signal(&self, mut via: Via<'_>, signal: usize, value: u64) -> Result<u64> {
        let (control, counter) = (&self.memory.control, counter_of(signal)?);
        let what = || format!("signal {signal} of a window to reach {value}");
        let is_reached = || control.count(counter) >= value;
        self.epoch.wait_for(&mut via, self.group.members(), what, is_reached)?;
        Ok(control.count(counter))
    }
}

fn counter_of(signal: usize) -> Result<Counter> {
    if signal < SIGNALS {
        return Ok(Counter::signal(signal));
    }
    Err(Error::Invalid(format!("there is no signal {signal}; a window has {SIGNALS} on each rank")))
}
