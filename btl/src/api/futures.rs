//! Operations that own their buffers, to poll, wait for or await.

use crate::{AtomicOp, AtomicWord, Completion, Context, Error, Remote, Result};
use std::pin::Pin;
use std::task::Poll;

/// An operation under way, and a future of its result that works on any executor.
///
/// It makes no progress itself: that is up to the holder of the context it was started on, to
/// [pollers](crate::Engine::spawn_pollers), or for a shared context to the progress thread. It may be
/// dropped at any time; the operation goes on, and its buffer is freed afterwards.
#[must_use = "the operation goes on, but nobody learns how it ended"]
pub struct Pending<T: Send + 'static> {
    done: Completion,
    /// One item, in a vector so that it stays where it is. Empty once the result is taken.
    value: Vec<T>,
}

impl<T: Send + 'static> Pending<T> {
    pub(super) fn start(value: T, start: impl FnOnce(&mut T, &Completion) -> Result<()>) -> Self {
        let mut pending = Self { done: Completion::new(), value: vec![value] };
        if let Err(error) = start(&mut pending.value[0], &pending.done) {
            pending.done.ticket().fail(error);
        }
        pending
    }

    /// Whether it has finished or failed.
    pub fn is_done(&self) -> bool {
        self.done.is_done()
    }

    /// Makes progress on `context`, on which it was started, until it is done.
    pub fn wait(mut self, context: &mut Context) -> Result<T> {
        context.wait(&self.done)?;
        self.take()
    }

    fn take(&mut self) -> Result<T> {
        let value = self.value.pop();
        self.done.take_error()?;
        value.ok_or_else(|| Error::Invalid("this operation has given its result already".into()))
    }
}

/// Without the buffer, which the operation may be writing.
impl<T: Send + 'static> std::fmt::Debug for Pending<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Pending").field("is_done", &self.is_done()).finish_non_exhaustive()
    }
}

impl<T: Send + 'static> Unpin for Pending<T> {}

impl<T: Send + 'static> Future for Pending<T> {
    type Output = Result<T>;

    fn poll(mut self: Pin<&mut Self>, task: &mut std::task::Context<'_>) -> Poll<Result<T>> {
        self.done.set_waker(task.waker());
        if self.is_done() { Poll::Ready(self.take()) } else { Poll::Pending }
    }
}

impl<T: Send + 'static> Drop for Pending<T> {
    fn drop(&mut self) {
        if !self.is_done() {
            self.done.abandon(Box::new(std::mem::take(&mut self.value)));
        }
    }
}

/// Each starts its operation at once. Like its blocking twin, it first waits if too many requests
/// toward that rank are unanswered.
impl Context {
    /// A [put](Self::put) that ends, and gives `data` back, when that is at the target.
    pub fn put_async<T>(&mut self, to: &Remote, offset: usize, data: T) -> Pending<T>
    where
        T: AsRef<[u8]> + Send + 'static,
    {
        Pending::start(data, |data, done| {
            let bytes = (*data).as_ref();
            // SAFETY: `Pending` keeps the bytes until `done` is, even if it is dropped.
            unsafe { self.start_put(to, offset, bytes.as_ptr(), bytes.len(), Some(done))? };
            self.start_flush(Some(to.rank()), done);
            Ok(())
        })
    }

    /// A [get](Self::get) that fills `into` and gives it back.
    pub fn get_async<T>(&mut self, from: &Remote, offset: usize, into: T) -> Pending<T>
    where
        T: AsMut<[u8]> + Send + 'static,
    {
        self.fetching(into, |context, into, done| {
            let bytes = into.as_mut();
            // SAFETY: as for a put.
            unsafe { context.start_get(from, offset, bytes.as_mut_ptr(), bytes.len(), Some(done)) }
        })
    }

    /// A [`Self::fetch_atomic`].
    pub fn fetch_atomic_async<W>(
        &mut self,
        to: &Remote,
        offset: usize,
        op: AtomicOp,
        operand: W,
    ) -> Pending<W>
    where
        W: AtomicWord + Send + 'static,
    {
        // SAFETY: as for a put.
        self.fetching(operand, |context, old, done| unsafe {
            context.start_fetch_atomic(to, offset, op, operand, old, Some(done))
        })
    }

    /// A [`Self::compare_swap`].
    pub fn compare_swap_async<W>(
        &mut self,
        to: &Remote,
        offset: usize,
        expected: W,
        new: W,
    ) -> Pending<W>
    where
        W: AtomicWord + Send + 'static,
    {
        // SAFETY: as for a put.
        self.fetching(new, |context, old, done| unsafe {
            context.start_compare_swap(to, offset, expected, new, old, Some(done))
        })
    }

    fn fetching<T: Send + 'static>(
        &mut self,
        value: T,
        start: impl FnOnce(&mut Self, &mut T, &Completion) -> Result<()>,
    ) -> Pending<T> {
        let pending = Pending::start(value, |value, done| start(self, value, done));
        self.send_batches();
        pending
    }
}
