//! The embedder's counter of unfinished operations, which any thread may read.

use super::error::contain;
use super::{Error, Result};
use crossbeam_queue::SegQueue;
use parking_lot::Mutex;
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::task::Waker;

/// Counts the operations that were started with it and still use their buffers, and keeps the
/// first error. Any thread may look at it; it is reusable, and clones count together.
#[derive(Clone, Default)]
pub struct Completion(Arc<State>);

type Listener = Box<dyn FnOnce(Result<()>) + Send>;

#[derive(Default)]
struct State {
    pending: AtomicUsize,
    failed: AtomicBool,
    error: Mutex<Option<Error>>,
    /// Whether it has had a waker or a listener.
    has_waker: AtomicBool,
    waker: Mutex<Option<Waker>>,
    listeners: Mutex<Vec<Listener>>,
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

    /// Gives `listener` the first error as soon as it is done, which may be now. It runs on any thread.
    pub(crate) fn when_done(&self, listener: impl FnOnce(Result<()>) + Send + 'static) {
        self.0.listeners.lock().push(Box::new(listener));
        self.0.has_waker.store(true, SeqCst);
        self.tell_listeners();
    }

    fn tell_listeners(&self) {
        let mut listeners = self.0.listeners.lock();
        // The caller may have seen the end of earlier operations than those that they wait for.
        if !listeners.is_empty() && self.is_done() {
            let (due, outcome) = (std::mem::take(&mut *listeners), self.take_error());
            drop(listeners);
            due.into_iter().for_each(|listener| listener(outcome.clone()));
        }
    }

    pub(crate) fn abandon(&self, buffer: Box<dyn Any + Send>) {
        let waker = self.0.waker.lock().take();
        *self.0.abandoned.lock() = Some(buffer);
        drop(waker);
    }

    #[inline(never)]
    fn wake(&self) {
        self.tell_listeners();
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

impl std::fmt::Debug for Completion {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Completion({} pending)", self.pending())
    }
}

/// Collects the ends of many operations, so that nobody has to look at each [`Completion`]. Any
/// thread may use it, and clones are the same queue.
#[derive(Clone, Debug, Default)]
pub struct CompletionQueue(Arc<SegQueue<(u64, Result<()>)>>);

impl CompletionQueue {
    /// An empty one.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds one entry as soon as `done` is done, which may be now, so start its operations first. The
    /// entry has `value`, and takes the first error of those. `done` may be dropped meanwhile.
    pub fn watch(&self, done: &Completion, value: u64) {
        let entries = self.0.clone();
        done.when_done(move |outcome| entries.push((value, outcome)));
    }

    /// The oldest entry. This does not make progress.
    pub fn pop(&self) -> Option<(u64, Result<()>)> {
        self.0.pop()
    }
}

/// One unfinished piece of work. Dropping it finishes it.
pub(crate) struct Ticket(Completion);

impl Ticket {
    pub(crate) fn is_of(&self, completion: &Completion) -> bool {
        Arc::ptr_eq(&self.0.0, &completion.0)
    }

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
