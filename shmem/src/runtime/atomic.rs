//! Atomics. The engine has a CPU of the target's host apply every one, so those on mapped memory
//! can be the CPU's own.

use super::memory::Place;
use super::{Channel, Due};
use crate::{Error, Result};
use ferry_btl::atomics::Word;
use ferry_btl::{AtomicOp, AtomicWord};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A value of 4 or 8 bytes. Only its bits matter, so floats can be fetched, set and swapped.
pub(crate) trait Bits: Copy + FromBytes + IntoBytes + Immutable {}
impl<T: Copy + FromBytes + IntoBytes + Immutable> Bits for T {}

#[derive(Clone, Copy)]
pub(crate) enum Update<T> {
    Apply(AtomicOp, T),
    CompareSwap { expected: T, new: T },
}

#[inline(always)]
fn recast<A: Bits, B: Bits>(value: A) -> B {
    B::read_from_bytes(value.as_bytes()).unwrap_or_else(|_| unreachable!("the widths are equal"))
}

impl<T: Bits> Update<T> {
    #[inline(always)]
    fn recast<W: Bits>(self) -> Update<W> {
        match self {
            Self::Apply(op, operand) => Update::Apply(op, recast(operand)),
            Self::CompareSwap { expected, new } => {
                Update::CompareSwap { expected: recast(expected), new: recast(new) }
            }
        }
    }

    /// Returns the old value, which is meaningless without `fetch`.
    ///
    /// # Safety
    /// `at` is valid and aligned.
    #[inline(always)]
    unsafe fn apply(self, at: *mut u8, fetch: bool) -> T {
        const { assert!(matches!(size_of::<T>(), 4 | 8)) };
        // SAFETY: the caller's promise, for a word of the same width.
        unsafe {
            match size_of::<T>() {
                4 => recast(self.recast::<u32>().apply_to_word(at.cast(), fetch)),
                _ => recast(self.recast::<u64>().apply_to_word(at.cast(), fetch)),
            }
        }
    }
}

impl<W: Word> Update<W> {
    /// # Safety
    /// `at` is valid and aligned.
    #[inline(always)]
    unsafe fn apply_to_word(self, at: *mut W, fetch: bool) -> W {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Apply(AtomicOp::Swap, operand) if !fetch => {
                    W::store(at, operand);
                    operand
                }
                Self::Apply(op, operand) => W::apply(at, op, operand),
                Self::CompareSwap { expected, new } => W::compare_swap(at, expected, new),
            }
        }
    }
}

/// What becomes of the old value.
enum Old<W> {
    Dropped(Due),
    Stored(*mut W, Due),
}

impl Channel {
    /// Applies the update if the word is in a mapped heap. See [`Update::apply`] for the result.
    #[inline(always)]
    pub(crate) fn try_update<T: Bits>(
        &self,
        at: *mut T,
        update: Update<T>,
        pe: usize,
        fetch: bool,
    ) -> Option<T> {
        let is_aligned = at.addr().is_multiple_of(size_of::<T>());
        let at = self.heaps.mapped(at.cast(), size_of::<T>(), pe).filter(|_| is_aligned)?;
        // SAFETY: it was just checked, and all heaps are aligned alike.
        Some(unsafe { update.apply(at, fetch) })
    }

    /// It is done after a quiet.
    #[inline(always)]
    pub(crate) fn update<T: Bits>(&self, at: *mut T, update: Update<T>, pe: usize) -> Result<()> {
        self.start_update(at, update, pe, Due::OnReturn)
    }

    /// `due` says by when it has to be sent.
    #[inline(always)]
    pub(crate) fn start_update<T: Bits>(
        &self,
        at: *mut T,
        update: Update<T>,
        pe: usize,
        due: Due,
    ) -> Result<()> {
        match self.try_update(at, update, pe, false) {
            Some(_) => Ok(()),
            // SAFETY: there is no result.
            None => unsafe { self.update_elsewhere(at, update, pe, Old::Dropped(due)) },
        }
    }

    #[inline(always)]
    pub(crate) fn fetch<T: Bits>(&self, at: *mut T, update: Update<T>, pe: usize) -> Result<T> {
        if let Some(old) = self.try_update(at, update, pe, true) {
            return Ok(old);
        }
        let mut old = T::new_zeroed();
        // SAFETY: `old` is not used after the call.
        unsafe { self.update_elsewhere(at, update, pe, Old::Stored(&mut old, Due::OnReturn))? };
        Ok(old)
    }

    /// # Safety
    /// `old` is writable until the next quiet has ended.
    #[inline(always)]
    pub(crate) unsafe fn start_fetch<T: Bits>(
        &self,
        old: *mut T,
        at: *mut T,
        update: Update<T>,
        pe: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            match self.try_update(at, update, pe, true) {
                Some(value) => old.write_unaligned(value),
                None => self.update_elsewhere(at, update, pe, Old::Stored(old, Due::AtQuiet))?,
            }
        }
        Ok(())
    }

    #[inline(always)]
    unsafe fn update_elsewhere<T: Bits>(
        &self,
        at: *mut T,
        update: Update<T>,
        pe: usize,
        old: Old<T>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, for a word of the same width.
        unsafe {
            match size_of::<T>() {
                4 => self.update_word::<u32>(at.cast(), update.recast(), pe, old.recast()),
                _ => self.update_word::<u64>(at.cast(), update.recast(), pe, old.recast()),
            }
        }
    }

    #[inline(never)]
    unsafe fn update_word<W: AtomicWord>(
        &self,
        at: *mut u8,
        update: Update<W>,
        pe: usize,
        old: Old<W>,
    ) -> Result<()> {
        let width = size_of::<W>();
        let place = self.locate(at, width, pe)?;
        if !at.addr().is_multiple_of(width) {
            return Err(Error::Misaligned { address: at.addr(), width });
        }
        // SAFETY: the word was checked, and the caller vouches for the old value's place.
        unsafe {
            let value = match (place, update, &old) {
                (Place::Mapped(at), ..) => update.apply_to_word(at.cast(), true),
                (Place::Remote(to, offset), Update::Apply(op, operand), &Old::Dropped(due)) => {
                    return self.start(due, |it| it.atomic(to, offset, op, operand));
                }
                (Place::Remote(to, offset), _, &Old::Stored(old, Due::AtQuiet)) => {
                    return self.start(Due::AtQuiet, |it| match update {
                        Update::Apply(op, operand) => {
                            it.start_fetch_atomic(to, offset, op, operand, old, None)
                        }
                        Update::CompareSwap { expected, new } => {
                            it.start_compare_swap(to, offset, expected, new, old, None)
                        }
                    });
                }
                (Place::Remote(to, offset), ..) => self.with_context(|it| match update {
                    Update::Apply(op, operand) => it.fetch_atomic(to, offset, op, operand),
                    Update::CompareSwap { expected, new } => {
                        it.compare_swap(to, offset, expected, new)
                    }
                })?,
            };
            if let Old::Stored(old, _) = old {
                old.write_unaligned(value);
            }
        }
        Ok(())
    }
}

impl<T> Old<T> {
    fn recast<W>(self) -> Old<W> {
        match self {
            Self::Dropped(due) => Old::Dropped(due),
            Self::Stored(old, due) => Old::Stored(old.cast(), due),
        }
    }
}
