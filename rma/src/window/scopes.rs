//! Epochs as scopes. Each ends when its closure returns or unwinds, and gives the closure's error
//! or else its own.

use super::{Epoch, Item, SharedEpoch, Window};
use crate::raw::Assertions;
use crate::{Error, Lock, Result, Via};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const NOTHING: Assertions = Assertions::empty();

/// Runs `end` after `work`, however that ends.
pub(super) fn finally<S, R>(
    mut state: S,
    work: impl FnOnce(&mut S) -> Result<R>,
    end: impl FnOnce(S) -> Result<()>,
) -> Result<R> {
    let worked = catch_unwind(AssertUnwindSafe(|| work(&mut state)));
    let ended = end(state);
    let value = worked.unwrap_or_else(|panic| resume_unwind(panic))?;
    ended.map(|()| value)
}

impl<T: Item> Window<T> {
    /// Accesses `rank` under a lock. The target takes no part, and may be computing.
    pub fn lock<'a, 'env, R>(
        &self,
        via: impl Into<Via<'a>>,
        rank: usize,
        lock: Lock,
        work: impl for<'s> FnOnce(&mut Epoch<'s, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let mut via = via.into();
        self.raw.lock(via.again(), rank, lock, NOTHING)?;
        SharedEpoch::new(self, Some(rank)).run(via.again(), work, |via| self.raw.unlock(via, rank))
    }

    /// Accesses any rank under a shared lock on each. It is not collective.
    pub fn lock_all<'a, 'env, R>(
        &self,
        via: impl Into<Via<'a>>,
        work: impl for<'s> FnOnce(&mut Epoch<'s, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let mut via = via.into();
        self.raw.lock_all(via.again(), NOTHING)?;
        SharedEpoch::new(self, None).run(via.again(), work, |via| self.raw.unlock_all(via))
    }

    /// Accesses any rank between two fences. Collective: no operation lands before its target has
    /// entered, and all have landed on a rank when it leaves.
    pub fn fence<'a, 'env, R>(
        &self,
        via: impl Into<Via<'a>>,
        work: impl for<'s> FnOnce(&mut Epoch<'s, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        if self.is_in_fence.swap(true, Acquire) {
            return Err(Error::WrongEpoch { call: "fence", state: "a fence's scope is open" });
        }
        let fenced = |via: &mut Via<'_>| {
            self.settles(self.raw.open_fence(via.again()))?;
            SharedEpoch::new(self, None).run(via.again(), work, |via| {
                let closed = self.raw.fence(via, Assertions::NO_SUCCEED);
                closed.inspect_err(|_| self.is_unsettled.store(true, Relaxed))
            })
        };
        finally(via.into(), fenced, |_| {
            self.is_in_fence.store(false, Release);
            Ok(())
        })
    }

    /// Accesses `targets`, once each has [exposed](Self::expose) its part to this rank: MPI's start
    /// and complete.
    pub fn access<'a, 'env, R>(
        &self,
        via: impl Into<Via<'a>>,
        targets: &[usize],
        work: impl for<'s> FnOnce(&mut Epoch<'s, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let mut via = via.into();
        self.raw.start(via.again(), targets, NOTHING)?;
        SharedEpoch::new(self, None).run(via.again(), work, |via| self.raw.complete(via))
    }

    /// Lets `origins` [access](Self::access) this rank's part while `work` runs, and then waits
    /// until they are done: MPI's post and wait. `work` gets the context back.
    pub fn expose<'a, R>(
        &self,
        via: impl Into<Via<'a>>,
        origins: &[usize],
        work: impl FnOnce(Via<'_>) -> Result<R>,
    ) -> Result<R> {
        let mut via = via.into();
        self.settles(self.raw.post(via.again(), origins, NOTHING))?;
        finally(
            via,
            |via| work(via.again()),
            |via| self.raw.wait(via).inspect_err(|_| self.is_unsettled.store(true, Relaxed)),
        )
    }

    /// Misuse is refused before any peer hears of it.
    fn settles(&self, outcome: Result<()>) -> Result<()> {
        let is_misuse = |error: &Error| {
            matches!(error, Error::WrongEpoch { .. } | Error::NoSuchRank { .. } | Error::Invalid(_))
        };
        outcome.inspect_err(|error| _ = self.is_unsettled.fetch_or(!is_misuse(error), Relaxed))
    }
}
