//! One thread's way to the memory of other PEs.

use super::{Plain, Shmem, Symmetric};
use crate::Result;
use crate::runtime::{self, Channel, Due, Strides, Update, Users};
use ferry_btl::report;
use ferry_btl::{AtomicOp, AtomicWord};
use std::marker::PhantomData;
use std::sync::Arc;

/// A stream of operations that is ordered and completed on its own. `&mut` is its only lock, so
/// give each thread one. PEs go by their numbers in the team that made it.
///
/// A put or an atomic is on its way when the call returns, and done after a
/// [`quiet`](Self::quiet). Dropping the context completes them too, but only logs an error.
pub struct Context<'a> {
    pub(super) channel: Channel,
    _shmem: PhantomData<&'a Shmem>,
}

/// What [`Context::put_signal`] does to a word on the target, once the data is there.
#[derive(Clone, Copy, Debug)]
pub struct Signal<'a> {
    array: &'a Symmetric<'a, u64>,
    index: usize,
    op: AtomicOp,
    operand: u64,
}

impl<'a> Signal<'a> {
    /// Sets `array[index]` to `value`.
    pub fn set(array: &'a Symmetric<'a, u64>, index: usize, value: u64) -> Self {
        Self { array, index, op: AtomicOp::Swap, operand: value }
    }

    /// Adds `value` to `array[index]`.
    pub fn add(array: &'a Symmetric<'a, u64>, index: usize, value: u64) -> Self {
        Self { op: AtomicOp::Add, ..Self::set(array, index, value) }
    }
}

/// The address of `count` elements that lie `stride` apart, and how a slice is matched with them.
fn every<T: Plain>(
    array: &Symmetric<T>,
    (index, stride): (usize, usize),
    count: usize,
) -> Result<(*mut u8, Strides)> {
    let span = count.checked_sub(1).map_or(0, |gaps| gaps.saturating_mul(stride).saturating_add(1));
    let strides = Strides { to: stride as isize, from: 1, count, width: size_of::<T>() };
    Ok((array.at(index, span)?.cast(), strides))
}

impl Context<'_> {
    pub(super) fn new(team: &Arc<runtime::Team>) -> Result<Self> {
        // SAFETY: every call takes `&mut self`.
        Ok(Self { channel: unsafe { Channel::new(team, Users::One)? }, _shmem: PhantomData })
    }

    /// Writes `data` into the array of `pe`, from `index` on.
    #[inline]
    pub fn put<T: Plain>(
        &mut self,
        to: &Symmetric<T>,
        index: usize,
        data: &[T],
        pe: usize,
    ) -> Result<()> {
        let (to, from) = (to.at(index, data.len())?.cast(), data.as_ptr().cast());
        // SAFETY: the slice is borrowed for the call.
        unsafe { self.channel.put(to, from, size_of_val(data), pe, Due::OnReturn) }
    }

    /// Reads the array of `pe`, from `index` on.
    #[inline]
    pub fn get<T: Plain>(
        &mut self,
        from: &Symmetric<T>,
        index: usize,
        into: &mut [T],
        pe: usize,
    ) -> Result<()> {
        let (from, len) = (from.at(index, into.len())?.cast(), size_of_val(into));
        // SAFETY: the slice is borrowed for the call.
        unsafe { self.channel.get(into.as_mut_ptr().cast(), from, len, pe, Due::OnReturn) }
    }

    /// A [put](Self::put) to the elements `index`, `index + stride` and so on.
    pub fn put_strided<T: Plain>(
        &mut self,
        to: &Symmetric<T>,
        index: usize,
        stride: usize,
        data: &[T],
        pe: usize,
    ) -> Result<()> {
        let (to, strides) = every(to, (index, stride), data.len())?;
        // SAFETY: the slice is borrowed for the call.
        unsafe { self.channel.put_strided(to, data.as_ptr().cast(), strides, pe) }
    }

    /// A [get](Self::get) of the elements `index`, `index + stride` and so on.
    pub fn get_strided<T: Plain>(
        &mut self,
        from: &Symmetric<T>,
        index: usize,
        stride: usize,
        into: &mut [T],
        pe: usize,
    ) -> Result<()> {
        let (from, strides) = every(from, (index, stride), into.len())?;
        let strides = Strides { to: 1, from: strides.to, ..strides };
        // SAFETY: the slice is borrowed for the call.
        unsafe { self.channel.get_strided(into.as_mut_ptr().cast(), from, strides, pe) }
    }

    /// A [put](Self::put), and then `signal`: whoever sees the signal sees the data.
    pub fn put_signal<T: Plain>(
        &mut self,
        to: &Symmetric<T>,
        index: usize,
        data: &[T],
        signal: Signal,
        pe: usize,
    ) -> Result<()> {
        let put = (to.at(index, data.len())?.cast(), data.as_ptr().cast(), size_of_val(data));
        let signal = (signal.array.at(signal.index, 1)?, Update::Apply(signal.op, signal.operand));
        // SAFETY: the slice is borrowed for the call.
        unsafe { self.channel.put_signal(put, signal, pe, Due::OnReturn) }
    }

    /// Applies `op` to one element on `pe`.
    #[inline]
    pub fn atomic<W: AtomicWord + Plain>(
        &mut self,
        to: &Symmetric<W>,
        index: usize,
        op: AtomicOp,
        operand: W,
        pe: usize,
    ) -> Result<()> {
        self.channel.update(to.at(index, 1)?, Update::Apply(op, operand), pe)
    }

    /// Applies `op` to one element on `pe`, and waits for its old value.
    #[inline]
    pub fn fetch_atomic<W: AtomicWord + Plain>(
        &mut self,
        to: &Symmetric<W>,
        index: usize,
        op: AtomicOp,
        operand: W,
        pe: usize,
    ) -> Result<W> {
        self.channel.fetch(to.at(index, 1)?, Update::Apply(op, operand), pe)
    }

    /// Stores `new` if the element on `pe` is `expected`, and waits for its old value.
    #[inline]
    pub fn compare_swap<W: AtomicWord + Plain>(
        &mut self,
        to: &Symmetric<W>,
        index: usize,
        expected: W,
        new: W,
        pe: usize,
    ) -> Result<W> {
        self.channel.fetch(to.at(index, 1)?, Update::CompareSwap { expected, new }, pe)
    }

    /// What is started toward a PE after this takes effect after what was started before.
    #[inline]
    pub fn fence(&mut self) -> Result<()> {
        self.channel.fence()
    }

    /// Waits until all that was started on this context is done at its target.
    #[inline]
    pub fn quiet(&mut self) -> Result<()> {
        self.channel.quiet()
    }

    /// A [quiet](Self::quiet), then a [sync](super::Team::sync) of the context's team.
    #[inline]
    pub fn barrier(&mut self) -> Result<()> {
        self.channel.quiet()?;
        self.channel.team.sync()
    }
}

impl Drop for Context<'_> {
    fn drop(&mut self) {
        if let Err(error) = self.channel.quiet() {
            report::error(format_args!(
                "an operation of a context that was dropped has failed: {error}"
            ));
        }
    }
}

impl std::fmt::Debug for Context<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Context").finish_non_exhaustive()
    }
}
