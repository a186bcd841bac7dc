//! Operations that own their buffers, to poll, wait for or await.

use crate::base::bytes::Span;
use crate::endpoint::Payload;
use crate::{AtomicOp, AtomicWord, Block, Completion, Context, Error, Operation, Remote, Result};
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

    /// [Cancels](Context::cancel) it on `context`, on which it was started. It still has to end.
    pub fn cancel(&self, context: &mut Context) {
        context.cancel(&self.done);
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

/// Each returns at once, as [`Context::post_operation`] does, but is never busy.
impl Context {
    /// A [put](Self::put) that ends, and gives `data` back, when that is at the target.
    pub fn put_async<T>(&mut self, to: &Remote, offset: usize, data: T) -> Pending<T>
    where
        T: AsRef<[u8]> + Send + 'static,
    {
        Pending::start(data, |data, done| {
            let bytes = Span::of((*data).as_ref());
            self.post_own(to, offset, bytes, done, |blocks| Operation::Put(blocks))
        })
    }

    /// A [get](Self::get) that fills `into` and gives it back.
    pub fn get_async<T>(&mut self, from: &Remote, offset: usize, into: T) -> Pending<T>
    where
        T: AsMut<[u8]> + Send + 'static,
    {
        Pending::start(into, |into, done| {
            let bytes = into.as_mut();
            let bytes = Span { ptr: bytes.as_mut_ptr(), len: bytes.len() };
            self.post_own(from, offset, bytes, done, |blocks| Operation::Get(blocks))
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
        Pending::start(operand, |old, done| {
            self.post_own(to, offset, bytes_of(old), done, |[word]| {
                Operation::Atomic(*word, op, widen(operand))
            })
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
        Pending::start(new, |old, done| {
            let (expected, new) = (widen(expected), widen(new));
            self.post_own(to, offset, bytes_of(old), done, |&[word]| Operation::CompareSwap {
                word,
                expected,
                new,
            })
        })
    }

    /// `local` is the buffer of the [`Pending`] that has `done`.
    fn post_own(
        &mut self,
        remote: &Remote,
        offset: usize,
        local: Span,
        done: &Completion,
        operation: impl FnOnce(&[Block; 1]) -> Operation<'_>,
    ) -> Result<()> {
        let blocks = [Block { local: 0, remote: offset, len: local.len }];
        // SAFETY: `Pending` keeps the bytes until `done` is, even if it is dropped.
        unsafe {
            self.post_keeping(remote, (local, Payload::Borrowed), operation(&blocks), done, false)
        }
        .map(drop)
    }
}

fn bytes_of<W>(word: &mut W) -> Span {
    Span { ptr: std::ptr::from_mut(word).cast(), len: size_of::<W>() }
}

fn widen<W: AtomicWord>(word: W) -> u64 {
    let bytes = word.as_bytes();
    bytes.try_into().map_or_else(
        |_| u32::from_ne_bytes(bytes.try_into().unwrap_or_default()).into(),
        u64::from_ne_bytes,
    )
}
