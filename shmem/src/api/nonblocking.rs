//! Operations that keep their buffers until a scope ends.

use super::{Context, Plain, Symmetric};
use crate::Result;
use crate::runtime::{Channel, Due, Update};
use ferry_btl::report;
use ferry_btl::{AtomicOp, AtomicWord};
use std::marker::PhantomData;

/// Starts operations without waiting, so that small ones travel together. Their buffers stay
/// borrowed until [`Context::nonblocking`] returns.
///
/// ```compile_fail,E0597
/// # fn early(context: &mut ferry_shmem::Context, array: &ferry_shmem::Symmetric<u8>) {
/// context.nonblocking(|operations| {
///     let mut gone_too_soon = [0];
///     operations.get(array, 0, &mut gone_too_soon, 1)
/// });
/// # }
/// ```
pub struct Nonblocking<'scope, 'buffers> {
    channel: &'scope Channel,
    _buffers: PhantomData<*mut &'buffers ()>,
}

/// Ends the use of the buffers even if the scope unwinds.
struct Drain<'a>(&'a Channel);

impl Drop for Drain<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.0.quiet() {
            report::error(format_args!(
                "an operation of a scope that panicked has failed: {error}"
            ));
        }
    }
}

impl Context<'_> {
    /// Runs `scope`, then a [quiet](Self::quiet).
    pub fn nonblocking<'buffers, R>(
        &mut self,
        scope: impl FnOnce(&mut Nonblocking<'_, 'buffers>) -> Result<R>,
    ) -> Result<R> {
        let drain = Drain(&self.channel);
        let outcome = scope(&mut Nonblocking { channel: drain.0, _buffers: PhantomData });
        std::mem::forget(drain);
        let drained = self.channel.quiet();
        outcome.and_then(|value| drained.map(|()| value))
    }
}

impl<'buffers> Nonblocking<'_, 'buffers> {
    /// Starts a [`Context::put`].
    #[inline]
    pub fn put<T: Plain>(
        &mut self,
        to: &Symmetric<T>,
        index: usize,
        data: &'buffers [T],
        pe: usize,
    ) -> Result<()> {
        let (to, from) = (to.at(index, data.len())?.cast(), data.as_ptr().cast());
        // SAFETY: the slice outlives the scope, which ends with a quiet.
        unsafe { self.channel.put(to, from, size_of_val(data), pe, Due::AtQuiet) }
    }

    /// Starts a [`Context::get`].
    #[inline]
    pub fn get<T: Plain>(
        &mut self,
        from: &Symmetric<T>,
        index: usize,
        into: &'buffers mut [T],
        pe: usize,
    ) -> Result<()> {
        let (from, len) = (from.at(index, into.len())?.cast(), size_of_val(into));
        // SAFETY: as for `put`.
        unsafe { self.channel.get(into.as_mut_ptr().cast(), from, len, pe, Due::AtQuiet) }
    }

    /// Starts a [`Context::atomic`].
    #[inline]
    pub fn atomic<W: AtomicWord + Plain>(
        &mut self,
        to: &Symmetric<W>,
        index: usize,
        op: AtomicOp,
        operand: W,
        pe: usize,
    ) -> Result<()> {
        self.channel.start_update(to.at(index, 1)?, Update::Apply(op, operand), pe, Due::AtQuiet)
    }

    /// Starts a [`Context::fetch_atomic`], whose result goes to `old`.
    #[inline]
    pub fn fetch_atomic<W: AtomicWord + Plain>(
        &mut self,
        to: &Symmetric<W>,
        index: usize,
        op: AtomicOp,
        operand: W,
        old: &'buffers mut W,
        pe: usize,
    ) -> Result<()> {
        // SAFETY: as for `put`.
        unsafe { self.channel.start_fetch(old, to.at(index, 1)?, Update::Apply(op, operand), pe) }
    }

    /// As [`Context::fence`].
    #[inline]
    pub fn fence(&mut self) -> Result<()> {
        self.channel.fence()
    }
}
