//! One thread's part in an epoch, and its operations.

use super::layout::Checked;
use super::request::Requests;
use super::scopes::finally;
use super::{Buffer, Item, Layout, Window};
use crate::raw::{Place, RawWindow};
use crate::reduce::Element;
use crate::{Datatype, Error, Op, Result, Via};
use ferry_btl::Completion;
use std::marker::PhantomData;

/// Ties a value to exactly one scope.
pub(super) type Brand<'s> = PhantomData<fn(&'s ()) -> &'s ()>;

/// An open epoch, for other threads to [join](Self::join). It cannot leave the epoch's scope.
pub struct SharedEpoch<'s, T> {
    window: &'s Window<T>,
    /// Other threads may hold locks on other ranks, which are not this scope's to use.
    only: Option<usize>,
}

impl<T> Clone for SharedEpoch<'_, T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for SharedEpoch<'_, T> {}

/// One thread's access to a window during the scope `'s`. `'env` is what lies outside the scope.
///
/// Ranks are places in the window's group, and indices count items. What an operation does at the
/// target is there after a [flush](Self::flush) or the end of the scope. Accumulates of one epoch
/// to one item keep their order; puts and gets keep none.
pub struct Epoch<'s, 'env, T: Item> {
    shared: SharedEpoch<'s, T>,
    pub(super) via: Via<'s>,
    /// For the call that is waiting right now.
    blocking: Option<Completion>,
    /// For what is borrowed until the scope ends.
    borrowed: Option<Completion>,
    pub(super) requests: Requests<T>,
    _brands: (Brand<'s>, Brand<'env>),
}

impl<'s, T: Item> SharedEpoch<'s, T> {
    pub(super) fn new(window: &'s Window<T>, only: Option<usize>) -> Self {
        Self { window, only }
    }

    /// Takes part in the epoch through another context. What `work` starts is done on return.
    pub fn join<'a, 'env, R>(
        self,
        via: impl Into<Via<'a>>,
        work: impl for<'j> FnOnce(&mut Epoch<'j, 'env, T>) -> Result<R>,
    ) -> Result<R> {
        let (raw, only) = (&self.window.raw, self.only);
        let flush = |mut via: Via<'_>| {
            via.with(raw.engine(), |own| raw.complete_operations(own.into(), only))
        };
        self.run(via.into().again(), work, flush)
    }

    pub(super) fn run<'env, R>(
        self,
        via: Via<'s>,
        work: impl FnOnce(&mut Epoch<'s, 'env, T>) -> Result<R>,
        end: impl FnOnce(Via<'_>) -> Result<()>,
    ) -> Result<R> {
        let (blocking, borrowed, requests) = (None, None, Requests::default());
        let epoch =
            Epoch { shared: self, via, blocking, borrowed, requests, _brands: Default::default() };
        finally(epoch, work, |mut epoch| {
            let ended = end(epoch.via.again());
            let borrowed = epoch.borrowed.take().map_or(Ok(()), |done| epoch.finish(&done));
            borrowed.and(epoch.finish_requests()).and(ended)
        })
    }
}

/// What an operation does, with the caller's side of it.
#[derive(Clone, Copy)]
pub(super) enum Operation<'a> {
    Put(Checked<'a>),
    Get(Checked<'a>),
    Accumulate(Op, Checked<'a>, Option<Checked<'a>>),
}

impl<'s, 'env, T: Item> Epoch<'s, 'env, T> {
    /// A handle for other threads.
    pub fn share(&self) -> SharedEpoch<'s, T> {
        self.shared
    }

    pub(super) fn raw(&self) -> &'s RawWindow {
        &self.shared.window.raw
    }

    pub(super) fn plain(&self) -> &'s Datatype {
        &self.shared.window.plain
    }

    #[inline]
    fn check_covers(&self, rank: usize) -> Result<()> {
        match self.shared.only {
            Some(only) if only != rank && rank < self.raw().size() => Err(Error::NoEpoch { rank }),
            _ => Ok(()),
        }
    }

    /// # Safety
    /// The operation's buffers stay as they are until `done` is.
    #[inline]
    pub(super) unsafe fn start(
        &mut self,
        rank: usize,
        at: Layout<'_>,
        operation: Operation<'_>,
        done: &Completion,
    ) -> Result<()> {
        self.check_covers(rank)?;
        let (Operation::Put(local) | Operation::Get(local) | Operation::Accumulate(_, local, _)) =
            operation;
        let plain = match operation {
            Operation::Accumulate(..) => {
                local.items.datatype.element().map_or(self.plain(), |it| Datatype::scalar(it))
            }
            _ => self.plain(),
        };
        let (count, datatype) = at.shape.unwrap_or((local.len / plain.size(), plain));
        let len = count.checked_mul(datatype.size()).ok_or(Error::Overflow)?;
        if len != local.len
            || matches!(operation, Operation::Accumulate(_, _, Some(result)) if result.len != len)
        {
            return Err(Error::TypeMismatch("the two sides differ in length"));
        }
        let (raw, via, place) =
            (self.raw(), self.via.again(), Place::new(rank, at.at, count, datatype));
        // SAFETY: the caller's promise; the buffers are apart, since the window lends none of its
        // own memory during an epoch.
        unsafe {
            match operation {
                Operation::Put(source) => raw.put(via, source.items, place, Some(done)),
                Operation::Get(result) => raw.get(via, result.items, place, Some(done)),
                Operation::Accumulate(op, source, result) => raw.accumulate(
                    via,
                    op,
                    source.items,
                    result.map(|it| it.items),
                    place,
                    Some(done),
                ),
            }
        }
    }

    /// Returns only when no buffer is in use, whatever else goes wrong.
    #[inline]
    pub(super) fn finish(&mut self, done: &Completion) -> Result<()> {
        if !done.is_done() {
            let (engine, is_bound) = (self.raw().engine(), self.via.is_bound());
            let waited = self.via.with(engine, |context| match is_bound {
                true => Ok(context.wait_driving_shared(done)?),
                false => Ok(context.wait(done)?),
            });
            engine.check_process()?;
            if let (false, Err(error)) = (done.is_done(), &waited) {
                eprintln!("ferry: an operation on a borrowed buffer cannot be waited for: {error}");
                std::process::abort();
            }
            waited?;
        }
        Ok(done.take_error()?)
    }

    #[inline]
    fn blocking(&mut self, start: impl FnOnce(&mut Self, &Completion) -> Result<()>) -> Result<()> {
        let done = self.blocking.take().unwrap_or_default();
        let outcome = start(self, &done).and(self.finish(&done));
        self.blocking = Some(done);
        outcome
    }

    #[inline]
    fn carry_out(&mut self, rank: usize, at: Layout<'_>, operation: Operation<'_>) -> Result<()> {
        // SAFETY: it is waited for.
        self.blocking(|epoch, done| unsafe { epoch.start(rank, at, operation, done) })
    }

    /// Writes `items` to `rank`. The buffer is free on return.
    #[inline]
    pub fn put<'a>(
        &mut self,
        rank: usize,
        at: impl Into<Layout<'a>>,
        items: impl Into<Buffer<'a, &'a [T]>>,
    ) -> Result<()> {
        let Buffer { items, layout } = items.into();
        let source = layout.within(items.as_ptr(), items.len(), self.plain())?;
        self.carry_out(rank, at.into(), Operation::Put(source))
    }

    /// As [`Self::put`], and then adds 1 to one of the target's [`SIGNALS`](crate::SIGNALS). The
    /// target never [sees](Window::wait_signal) that before the items, and needs no flush for it.
    pub fn put_signal<'a>(
        &mut self,
        rank: usize,
        at: impl Into<Layout<'a>>,
        items: impl Into<Buffer<'a, &'a [T]>>,
        signal: usize,
    ) -> Result<()> {
        self.raw().read_signal(signal)?;
        self.put(rank, at, items)?;
        self.raw().signal(self.via.again(), rank, signal, 1)
    }

    /// Reads items of `rank`, and waits for them.
    #[inline]
    pub fn get<'a>(
        &mut self,
        rank: usize,
        at: impl Into<Layout<'a>>,
        into: impl Into<Buffer<'a, &'a mut [T]>>,
    ) -> Result<()> {
        let Buffer { items, layout } = into.into();
        let result = layout.within(items.as_mut_ptr(), items.len(), self.plain())?;
        self.carry_out(rank, at.into(), Operation::Get(result))
    }

    /// Starts to read items of `rank` into a buffer that is borrowed until the scope has ended.
    pub fn start_get<'a>(
        &mut self,
        rank: usize,
        at: impl Into<Layout<'a>>,
        into: impl Into<Buffer<'a, &'env mut [T]>>,
    ) -> Result<()> {
        let Buffer { items, layout } = into.into();
        let result = layout.within(items.as_mut_ptr(), items.len(), self.plain())?;
        let done = self.borrowed.get_or_insert_default().clone();
        // SAFETY: the buffer outlives the scope, whose end waits for this.
        unsafe { self.start(rank, at.into(), Operation::Get(result), &done) }
    }

    /// Waits until the operations toward `rank` are done at the target. With [`Via::Bound`] that
    /// covers every thread that uses it.
    pub fn flush(&mut self, rank: usize) -> Result<()> {
        self.check_covers(rank)?;
        self.raw().complete_operations(self.via.again(), Some(rank))
    }

    /// [Flushes](Self::flush) toward every rank.
    pub fn flush_all(&mut self) -> Result<()> {
        self.raw().complete_operations(self.via.again(), self.shared.only)
    }

    /// [Flushes](Self::flush_all), and lends the context for messages and collectives.
    pub fn with_context<R>(
        &mut self,
        work: impl FnOnce(&mut ferry_btl::Context) -> ferry_btl::Result<R>,
    ) -> Result<R> {
        self.flush_all()?;
        let borrowed = self.borrowed.clone();
        // With nothing under way, it does no harm if `work` puts another context in its place.
        borrowed.map_or(Ok(()), |done| self.finish(&done))?;
        let engine = self.raw().engine();
        self.via.with(engine, |context| Ok(work(context)?))
    }
}

impl<T: Element> Epoch<'_, '_, T> {
    /// Combines `items` into those of `rank`, atomically for each. The buffer is free on return.
    #[inline]
    pub fn accumulate<'a>(
        &mut self,
        rank: usize,
        at: impl Into<Layout<'a>>,
        items: impl Into<Buffer<'a, &'a [T]>>,
        op: Op,
    ) -> Result<()> {
        let Buffer { items, layout } = items.into();
        let source = layout.within(items.as_ptr(), items.len(), Datatype::of::<T>())?;
        self.carry_out(rank, at.into(), Operation::Accumulate(op, source, None))
    }

    /// As [`Self::accumulate`], and waits for what was there before.
    #[inline]
    pub fn get_accumulate<'a>(
        &mut self,
        rank: usize,
        at: impl Into<Layout<'a>>,
        items: impl Into<Buffer<'a, &'a [T]>>,
        before: impl Into<Buffer<'a, &'a mut [T]>>,
        op: Op,
    ) -> Result<()> {
        let (items, before, plain) = (items.into(), before.into(), Datatype::of::<T>());
        let result = before.layout.within(before.items.as_mut_ptr(), before.items.len(), plain)?;
        let source = match op {
            Op::NoOp => result,
            _ => items.layout.within(items.items.as_ptr(), items.items.len(), plain)?,
        };
        self.carry_out(rank, at.into(), Operation::Accumulate(op, source, Some(result)))
    }

    /// Combines `value` into one item atomically, and waits for what was there before.
    #[inline]
    pub fn fetch_and_op(&mut self, rank: usize, at: usize, value: T, op: Op) -> Result<T> {
        let mut before = [value];
        self.get_accumulate(rank, at, &[value], &mut before, op).map(|()| before[0])
    }

    /// Stores `new` in one integer if that equals `expected`, and waits for what was there before.
    pub fn compare_swap(&mut self, rank: usize, at: usize, expected: T, new: T) -> Result<T> {
        self.check_covers(rank)?;
        let (place, mut before) = (Place::new(rank, at, 1, Datatype::of::<T>()), new);
        let [new, expected] = [&new, &expected].map(|item| item.as_bytes().as_ptr());
        // SAFETY: all three are one item, and it is waited for.
        self.blocking(|epoch, done| unsafe {
            let result = (&raw mut before).cast();
            epoch.raw().compare_swap(epoch.via.again(), expected, new, result, place, Some(done))
        })?;
        Ok(before)
    }
}
