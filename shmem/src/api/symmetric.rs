//! An array of which every PE has a copy.

use crate::runtime::{Fill, Runtime, load};
use crate::{Error, Result};
use ferry_btl::racing;
use ferry_btl::report;
use std::sync::atomic::{Ordering, fence};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A type that accepts any bits and has no padding. Derive `zerocopy`'s traits for your own.
pub trait Plain: FromBytes + IntoBytes + Immutable + Copy + Send + Sync {}
impl<T: FromBytes + IntoBytes + Immutable + Copy + Send + Sync> Plain for T {}

/// An array in the symmetric heap. Its own methods reach this PE's copy, and a
/// [`Context`](super::Context) reaches any PE's.
///
/// Dropping it is a local act, which every PE does before the same later allocation. Peers may go
/// on using this PE's copy until then. That allocation completes no context's operations, so
/// [quiet](super::Context::quiet) those that wrote to the array, or they may land in the next one.
pub struct Symmetric<'a, T> {
    pub(super) runtime: &'a Runtime,
    start: *mut T,
    len: usize,
}

// SAFETY: the memory is never made a reference, and any bits are a `T`.
unsafe impl<T: Plain> Send for Symmetric<'_, T> {}
// SAFETY: as above.
unsafe impl<T: Plain> Sync for Symmetric<'_, T> {}

impl<'a, T: Plain> Symmetric<'a, T> {
    pub(super) fn new(runtime: &'a Runtime, len: usize) -> Result<Self> {
        let start =
            runtime.allocate(len.saturating_mul(size_of::<T>()), align_of::<T>(), Fill::Zeros)?;
        Ok(Self { runtime, start: start.cast(), len })
    }

    /// The number of elements on each PE.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no elements.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The first element on a PE of the world, if loads and stores reach it.
    pub fn as_ptr(&self, pe: usize) -> Option<*mut T> {
        Some(self.runtime.world.pointer(self.start.cast(), pe).ok()??.cast())
    }

    /// The address of `count` elements.
    #[inline]
    pub(super) fn at(&self, index: usize, count: usize) -> Result<*mut T> {
        if index > self.len || count > self.len - index {
            return Err(Error::OutOfBounds { index, count, len: self.len });
        }
        Ok(self.start.wrapping_add(index))
    }

    /// Copies elements out, from `index` on.
    #[inline]
    pub fn read(&self, index: usize, into: &mut [T]) -> Result<()> {
        let from = self.at(index, into.len())?;
        fence(Ordering::Acquire);
        // SAFETY: the range was just checked.
        unsafe { racing::copy(from.cast(), into.as_mut_ptr().cast(), size_of_val(into)) };
        Ok(())
    }

    /// Copies elements in, from `index` on.
    #[inline]
    pub fn write(&self, index: usize, from: &[T]) -> Result<()> {
        let to = self.at(index, from.len())?;
        // SAFETY: the range was just checked.
        unsafe { racing::copy(from.as_ptr().cast(), to.cast(), size_of_val(from)) };
        Ok(())
    }

    /// One element. A word is read in one piece.
    #[inline]
    pub fn load(&self, index: usize) -> Result<T> {
        // SAFETY: `at` checks the range.
        Ok(unsafe { load(self.at(index, 1)?) })
    }

    /// Waits until the element at `index` meets `condition`, and returns the value that did.
    pub fn wait_until(&self, index: usize, mut condition: impl FnMut(T) -> bool) -> Result<T> {
        let (at, mut value) = (self.at(index, 1)?, T::new_zeroed());
        self.runtime.base.wait(at.cast(), || {
            // SAFETY: `at` checked the range.
            value = unsafe { load(at) };
            condition(value)
        })?;
        Ok(value)
    }
}

impl<T> Drop for Symmetric<'_, T> {
    fn drop(&mut self) {
        if let Err(error) = self.runtime.release(self.start.cast()) {
            report::error(format_args!("a symmetric array could not be freed: {error}"));
        }
    }
}

impl<T> std::fmt::Debug for Symmetric<'_, T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Symmetric").field("len", &self.len).finish_non_exhaustive()
    }
}
