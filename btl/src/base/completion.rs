//! The embedder's counter of unfinished operations, which any thread may read.

use super::error::contain;
use super::{Error, Result};
use parking_lot::Mutex;
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;

/// Counts the operations that were started with it and still use their buffers, and keeps the
/// first error. Any thread may look at it; it is reusable, and clones count together.
#[derive(Clone, Debug, Default)]
pub struct Completion(Arc<State>);

#[derive(Debug, Default)]
struct State {
    pending: AtomicUsize,
    failed: AtomicBool,
    error: Mutex<Option<Error>>,
    has_waker: AtomicBool,
    waker: Mutex<Option<Waker>>,
    /// A buffer that operations still use. Each of them holds this state.
    abandoned: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Completion {
    /// One with nothing to wait for.
    pub fn new() -> Self {
        Self::default()
    }

    /// Whether every operation has finished or failed. This does not make progress.
    #[inline]
    pub fn is_done(&self) -> bool {
        self.pending() == 0
    }

    /// How much is unfinished: one for each message, and at least one for another operation.
    #[inline]
    pub fn pending(&self) -> usize {
        self.0.pending.load(SeqCst)
    }

    /// It is woken whenever the last operation ends.
    pub(crate) fn set_waker(&self, waker: &Waker) {
        let earlier = self.0.waker.lock().replace(waker.clone());
        self.0.has_waker.store(true, SeqCst);
        drop(earlier);
    }

    pub(crate) fn abandon(&self, buffer: Box<dyn Any + Send>) {
        let waker = self.0.waker.lock().take();
        *self.0.abandoned.lock() = Some(buffer);
        drop(waker);
    }

    #[inline(never)]
    fn wake(&self) {
        let waker = self.0.waker.lock().clone();
        if let Err(error) = contain(|| waker.map(Waker::wake)) {
            crate::base::report::error(format_args!("a task could not be woken: {error}"));
        }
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

impl Drop for Ticket {
    #[inline]
    fn drop(&mut self) {
        let state = &self.0.0;
        if state.pending.fetch_sub(1, SeqCst) == 1 && state.has_waker.load(SeqCst) {
            self.0.wake();
        }
    }
}
