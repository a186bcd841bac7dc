//! Completing operations inside a passive epoch.

use super::{mode, stage, wrong_epoch};
use crate::raw::RawWindow;
use crate::raw::target::Target;
use crate::{Error, Result, Via};
use std::cell::Cell;

/// A rank that spins on flushes still serves its peers this often.
const POLL_EVERY: u32 = 32;

/// Each takes one rank, or `None` for all.
impl RawWindow {
    /// Waits until the operations toward `rank` are done at both ends, and returns the first error
    /// of those that had no completion. [`Via`] says whose operations.
    #[inline]
    pub fn flush(&self, mut via: Via<'_>, rank: Option<usize>) -> Result<()> {
        match rank.and_then(|rank| self.flushable(rank)) {
            Some(target) if !target.base.is_null() => {
                via.drain(self.engine(), Some(target.peer), false)
            }
            Some(target) => self.drain(&mut via, Some(target.peer), false),
            None => {
                self.check_passive("flush", rank).and_then(|()| self.complete_operations(via, rank))
            }
        }
    }

    /// Does a flush, local or not, if that needs no context. False if it has done nothing.
    #[doc(hidden)]
    #[inline(always)]
    pub fn try_flush(&self, rank: usize) -> bool {
        let is_done = self.flushable(rank).is_some_and(|target| self.has_nothing_to_flush(target));
        if is_done {
            ferry_btl::full_fence();
        }
        is_done
    }

    #[inline(always)]
    fn flushable(&self, rank: usize) -> Option<&Target> {
        let target = self.opened(rank)?;
        (self.gives_access(target) && self.is_passive() && !target.polls_on_flush).then_some(target)
    }

    /// What reaches mapped memory is done at once, and can fail only by a loss.
    #[inline(always)]
    pub(super) fn has_nothing_to_flush(&self, target: &Target) -> bool {
        !target.base.is_null() && !self.engine().has_lost_peers()
    }

    /// Waits until the operations toward `rank` no longer use the caller's memory.
    pub fn flush_local(&self, mut via: Via<'_>, rank: Option<usize>) -> Result<()> {
        self.check_passive("flush_local", rank)?;
        let sent = self.send_deferred(&mut via, rank);
        sent.and(self.drain_epoch(&mut via, rank, true))
    }

    /// As [`Self::flush`], for the operations of the calling thread's context alone.
    pub fn flush_own(&self, mut via: Via<'_>, rank: Option<usize>) -> Result<()> {
        self.check_passive("flush", rank)?;
        via.with(self.engine(), |context| self.complete_operations(context.into(), rank))
    }

    /// Orders this process's loads and stores of its own part against the operations of others.
    pub fn sync(&self, mut via: Via<'_>) -> Result<()> {
        ferry_btl::full_fence();
        self.poll_now_and_then(&mut via)
    }

    #[inline]
    pub(in crate::raw) fn is_passive(&self) -> bool {
        matches!(self.mode(), mode::LOCKED_ALL | mode::UNCHECKED_ALL | mode::LOCK..)
    }

    fn check_passive(&self, call: &'static str, rank: Option<usize>) -> Result<()> {
        rank.map_or(Ok(()), |rank| self.check_rank(rank))?;
        let is_locked =
            |rank| self.opened(rank).is_some_and(|it| it.access.stage() != stage::CLOSED);
        match (self.mode(), rank) {
            (mode::LOCK.., Some(rank)) if !is_locked(rank) => Err(Error::NoEpoch { rank }),
            (mode::IDLE | mode::FENCED, Some(rank)) => Err(Error::NoEpoch { rank }),
            (mode, _) if !self.is_passive() => Err(wrong_epoch(call, mode)),
            _ => Ok(()),
        }
    }

    /// A flush in any kind of epoch.
    pub(crate) fn complete_operations(&self, mut via: Via<'_>, rank: Option<usize>) -> Result<()> {
        rank.map_or(Ok(()), |rank| self.check_rank(rank))?;
        let sent = self.send_deferred(&mut via, rank);
        let flushed = self.drain_epoch(&mut via, rank, false);
        sent.and(flushed).and_then(|()| self.poll_now_and_then(&mut via))
    }

    /// Stores leave no trace, so toward all ranks any loss that the epoch covers is an error.
    #[inline]
    pub(super) fn drain_epoch(
        &self,
        via: &mut Via<'_>,
        rank: Option<usize>,
        local: bool,
    ) -> Result<()> {
        let drained = self.drain(via, rank.map(|rank| self.peer(rank)), local);
        if rank.is_none() && self.engine().has_lost_peers() {
            return drained.and(self.check_for_loss_in_epoch());
        }
        drained
    }

    #[cold]
    fn check_for_loss_in_epoch(&self) -> Result<()> {
        let covers_all = !matches!(self.mode(), mode::STARTED | mode::LOCK..);
        let is_covered = |&rank: &usize| {
            covers_all || self.opened(rank).is_some_and(|it| it.access.stage() != stage::CLOSED)
        };
        let peers = Vec::from_iter((0..self.size()).filter(is_covered).map(|rank| self.peer(rank)));
        Ok(self.engine().check_for_loss_among(&peers)?)
    }

    fn send_deferred(&self, via: &mut Via<'_>, rank: Option<usize>) -> Result<()> {
        if let Some(rank) = rank {
            return self
                .opened(rank)
                .map_or(Ok(()), |target| self.acquire(via.again(), target, false));
        }
        if self.mode() < mode::LOCK {
            return Ok(());
        }
        let listed = self.epoch.listed.lock().clone();
        // One that fails must not keep the operations toward the others from completing.
        listed
            .iter()
            .map(|target| self.acquire(via.again(), target, false))
            .fold(Ok(()), Result::and)
    }

    fn poll_now_and_then(&self, via: &mut Via<'_>) -> Result<()> {
        thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
        if !CALLS.replace(CALLS.get().wrapping_add(1)).is_multiple_of(POLL_EVERY) {
            return Ok(());
        }
        self.progress(via.again())
    }

    pub(crate) fn progress(&self, mut via: Via<'_>) -> Result<()> {
        if via.is_bound() {
            self.engine().drive_shared();
        }
        via.with(self.engine(), |context| match context.progress() {
            // The calls that need the rank report that.
            Ok(_) | Err(ferry_btl::Error::PeerLost { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        })
    }
}
