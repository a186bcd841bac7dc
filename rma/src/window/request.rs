//! Operations that complete one by one. The epoch owns their buffers until then, so a request may
//! be dropped or forgotten.

use super::epoch::{Brand, Operation};
use super::{Buffer, Epoch, Item, Layout};
use crate::reduce::Element;
use crate::{Datatype, Op, Result};
use ferry_btl::Completion;

/// An operation of the [`Epoch`] with the scope `'s`. Waiting for it flushes nothing else.
#[derive(Debug)]
pub struct Request<'s>(usize, Brand<'s>);

pub(super) struct Requests<T> {
    slots: Vec<(Completion, Vec<T>)>,
    free: Vec<usize>,
}

impl<T> Default for Requests<T> {
    fn default() -> Self {
        Self { slots: Vec::new(), free: Vec::new() }
    }
}

impl<'s, T: Item> Epoch<'s, '_, T> {
    /// # Safety
    /// The operation uses only `items` once it has started.
    unsafe fn request(
        &mut self,
        rank: usize,
        at: Layout<'_>,
        operation: Operation<'_>,
        items: Vec<T>,
    ) -> Result<Request<'s>> {
        let Requests { slots, free } = &mut self.requests;
        let slot = free.pop().unwrap_or_else(|| {
            slots.push(Default::default());
            slots.len() - 1
        });
        slots[slot].1 = items;
        let (done, request) = (slots[slot].0.clone(), Request(slot, Brand::default()));
        // SAFETY: the slot keeps the items until the completion has been waited for.
        match unsafe { self.start(rank, at, operation, &done) } {
            Ok(()) => Ok(request),
            Err(error) => self.wait(request).map_or(Err(error.clone()), |_| Err(error)),
        }
    }

    /// Starts a [put](Self::put). Its completion says only that the vector is free.
    pub fn rput<'a>(
        &mut self,
        rank: usize,
        at: impl Into<Layout<'a>>,
        items: impl Into<Buffer<'a, Vec<T>>>,
    ) -> Result<Request<'s>> {
        let Buffer { items, layout } = items.into();
        let source = layout.within(items.as_ptr(), items.len(), self.plain())?;
        // SAFETY: the source lies in the vector.
        unsafe { self.request(rank, at.into(), Operation::Put(source), items) }
    }

    /// Starts a [get](Self::get) into a vector.
    pub fn rget<'a>(
        &mut self,
        rank: usize,
        at: impl Into<Layout<'a>>,
        into: impl Into<Buffer<'a, Vec<T>>>,
    ) -> Result<Request<'s>> {
        let Buffer { mut items, layout } = into.into();
        let result = layout.within(items.as_mut_ptr(), items.len(), self.plain())?;
        // SAFETY: the result lies in the vector.
        unsafe { self.request(rank, at.into(), Operation::Get(result), items) }
    }

    /// Waits for the operation, and returns its vector.
    pub fn wait(&mut self, request: Request<'s>) -> Result<Vec<T>> {
        let finished = self.finish(&self.requests.slots[request.0].0.clone());
        self.requests.free.push(request.0);
        let items = std::mem::take(&mut self.requests.slots[request.0].1);
        finished.map(|()| items)
    }

    /// Waits for each, and returns their vectors or the first error.
    pub fn wait_all(
        &mut self,
        requests: impl IntoIterator<Item = Request<'s>>,
    ) -> Result<Vec<Vec<T>>> {
        let outcomes: Vec<_> = requests.into_iter().map(|request| self.wait(request)).collect();
        outcomes.into_iter().collect()
    }

    /// Waits until one of them is complete, and returns its index; `None` if there is none.
    pub fn wait_any(&mut self, requests: &[Request<'s>]) -> Result<Option<usize>> {
        let (engine, is_bound, slots) =
            (self.raw().engine(), self.via.is_bound(), &self.requests.slots);
        let first = || requests.iter().position(|request| slots[request.0].0.is_done());
        while first().is_none() && !requests.is_empty() {
            // A lost peer fails its own requests.
            self.via.with(engine, |context| {
                Ok(context.wait_for(&[], || {
                    _ = is_bound && engine.drive_shared() > 0;
                    first().is_some()
                })?)
            })?;
        }
        Ok(first())
    }

    /// Makes progress, and tells whether [`Self::wait`] would return at once.
    pub fn test(&mut self, request: &Request<'s>) -> Result<bool> {
        self.test_all(std::slice::from_ref(request))
    }

    /// Makes progress, and tells whether all are complete.
    pub fn test_all(&mut self, requests: &[Request<'s>]) -> Result<bool> {
        self.raw().progress(self.via.again())?;
        Ok(requests.iter().all(|request| self.requests.slots[request.0].0.is_done()))
    }

    /// Makes progress, and returns the index of one that is complete.
    pub fn test_any(&mut self, requests: &[Request<'s>]) -> Result<Option<usize>> {
        self.raw().progress(self.via.again())?;
        Ok(requests.iter().position(|request| self.requests.slots[request.0].0.is_done()))
    }

    pub(super) fn finish_requests(&mut self) -> Result<()> {
        let slots = std::mem::take(&mut self.requests.slots);
        slots.iter().map(|(done, _)| self.finish(done)).fold(Ok(()), Result::and)
    }
}

impl<'s, T: Element> Epoch<'s, '_, T> {
    /// Starts an [accumulate](Self::accumulate). Its completion says only that the vector is free.
    pub fn raccumulate<'a>(
        &mut self,
        rank: usize,
        at: impl Into<Layout<'a>>,
        items: impl Into<Buffer<'a, Vec<T>>>,
        op: Op,
    ) -> Result<Request<'s>> {
        let Buffer { items, layout } = items.into();
        let source = layout.within(items.as_ptr(), items.len(), Datatype::of::<T>())?;
        // SAFETY: the source lies in the vector.
        unsafe { self.request(rank, at.into(), Operation::Accumulate(op, source, None), items) }
    }

    /// Starts a [get_accumulate](Self::get_accumulate), whose result is the request's vector.
    pub fn rget_accumulate<'a>(
        &mut self,
        rank: usize,
        at: impl Into<Layout<'a>>,
        items: impl Into<Buffer<'a, &'a [T]>>,
        before: impl Into<Buffer<'a, Vec<T>>>,
        op: Op,
    ) -> Result<Request<'s>> {
        let (items, mut before, plain) = (items.into(), before.into(), Datatype::of::<T>());
        let result = before.layout.within(before.items.as_mut_ptr(), before.items.len(), plain)?;
        let source = match op {
            Op::NoOp => result,
            _ => items.layout.within(items.items.as_ptr(), items.items.len(), plain)?,
        };
        // SAFETY: the result lies in the vector, and an accumulate copies its source at once.
        unsafe {
            self.request(
                rank,
                at.into(),
                Operation::Accumulate(op, source, Some(result)),
                before.items,
            )
        }
    }
}
