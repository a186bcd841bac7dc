//! Counting unfinished operations.

use crate::{Error, Result};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::sync::atomic::{AtomicBool, AtomicUsize};

/// Counts the operations that were started with it and still use their buffers, and keeps the
/// first error. Any thread may look at it; it is reusable, and clones count together.
#[derive(Clone, Debug, Default)]
pub struct Completion(Arc<State>);

#[derive(Debug, Default)]
struct State {
    pending: AtomicUsize,
    failed: AtomicBool,
    error: Mutex<Option<Error>>,
}

impl Completion {
    /// One with nothing to wait for.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether every operation has finished or failed. This does not make progress.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.0.pending.load(Acquire) == 0
    }

    /// Takes the first error since the last call.
    #[inline]
    pub fn take_error(&self) -> Result<()> {
        if !self.0.failed.load(Acquire) {
            return Ok(());
        }
        let mut error = self.0.error.lock();
        self.0.failed.store(false, Relaxed);
        error.take().map_or(Ok(()), Err)
    }

    #[inline]
    pub(crate) fn ticket(&self) -> Ticket {
        self.0.pending.fetch_add(1, Relaxed);
        Ticket(self.clone())
    }
}

/// One unfinished piece of work. Dropping it finishes it.
pub(crate) struct Ticket(Completion);

impl Ticket {
    pub(crate) fn fail(self, error: Error) {
        let state = &self.0.0;
        let mut first = state.error.lock();
        first.get_or_insert(error);
        state.failed.store(true, Relaxed);
    }
}

impl Clone for Ticket {
    fn clone(&self) -> Self {
        self.0.ticket()
    }
}

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        self.0.0.pending.fetch_sub(1, AcqRel);
    }
}
