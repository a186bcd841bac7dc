//! Mutual exclusion among all PEs and their threads.

use super::{Context, Symmetric};
use crate::Result;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

/// A lock that PEs get in the order in which they ask. It is not re-entrant.
#[derive(Debug)]
pub struct Lock<'a>(Symmetric<'a, u64>);

impl<'a> Lock<'a> {
    pub(super) fn new(word: Symmetric<'a, u64>) -> Self {
        Self(word)
    }

    /// Runs `work` under the lock. What it started on `context` is done before the next holder
    /// gets the lock, even if it fails or panics.
    pub fn with<'c, R>(
        &self,
        context: &mut Context<'c>,
        work: impl FnOnce(&mut Context<'c>) -> Result<R>,
    ) -> Result<R> {
        self.0.runtime.set_lock(self.0.at(0, 1)?)?;
        self.holding(context, work)
    }

    /// As [`Self::with`], or `None` at once if somebody holds the lock.
    pub fn try_with<'c, R>(
        &self,
        context: &mut Context<'c>,
        work: impl FnOnce(&mut Context<'c>) -> Result<R>,
    ) -> Result<Option<R>> {
        let is_ours = self.0.runtime.try_lock(self.0.at(0, 1)?)?;
        is_ours.then(|| self.holding(context, work)).transpose()
    }

    fn holding<'c, R>(
        &self,
        context: &mut Context<'c>,
        work: impl FnOnce(&mut Context<'c>) -> Result<R>,
    ) -> Result<R> {
        let outcome = catch_unwind(AssertUnwindSafe(|| work(context)));
        let released = context.quiet().and(self.0.runtime.clear_lock(self.0.at(0, 1)?));
        let value = outcome.unwrap_or_else(|panic| resume_unwind(panic))?;
        released.map(|()| value)
    }
}
