//! Equally spaced blocks: the unit in which data moves, and the form a layout takes on the wire.

use std::ops::Range;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::blocks::{self, Side};
use super::bounds::sweep;
use crate::reduce::{Kernel, Scalar};

/// `count` blocks of `block` bytes, the first at `offset` and each next one `stride` bytes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Stride {
    pub offset: isize,
    pub block: usize,
    pub stride: isize,
    pub count: usize,
    /// Empty unless each block is one pair with padding, or a piece of one.
    pub padding: Padding,
}

/// The bytes `start..end` of a block, which are in the packed stream but not touched in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub(crate) struct Padding {
    start: u32,
    end: u32,
}

impl Padding {
    pub(super) const NONE: Self = Self { start: 0, end: 0 };

    pub(super) fn of(scalar: Scalar) -> Self {
        Self::new(scalar.padding())
    }

    #[inline]
    fn new(range: Range<usize>) -> Self {
        if range.is_empty() {
            return Self::NONE;
        }
        Self { start: range.start as u32, end: range.end as u32 }
    }

    #[inline]
    pub(super) fn is_empty(self) -> bool {
        self == Self::NONE
    }

    #[inline]
    pub(super) fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }
}

impl Stride {
    /// Blocks without padding.
    #[inline]
    pub const fn new(offset: isize, block: usize, stride: isize, count: usize) -> Self {
        Self { offset, block, stride, count, padding: Padding::NONE }
    }

    /// The packed bytes, or `None` on overflow.
    #[inline]
    pub fn bytes(&self) -> Option<usize> {
        self.block.checked_mul(self.count).filter(|&bytes| bytes <= isize::MAX as usize)
    }

    /// The offsets from the lowest to the highest byte touched; `0..0` if none.
    ///
    /// `None` on overflow, or if the padding is not inside the block. Any bit pattern may be asked.
    #[inline]
    pub fn span(&self) -> Option<Range<isize>> {
        let padding = self.padding.range();
        if padding.start > padding.end || padding.end > self.block {
            return None;
        }
        if self.bytes()? == 0 || padding.len() == self.block {
            return Some(0..0);
        }
        let start = if padding.start == 0 { padding.end } else { 0 };
        let end = if padding.end == self.block { padding.start } else { self.block };
        let first =
            self.offset.checked_add_unsigned(start)?..self.offset.checked_add_unsigned(end)?;
        sweep(first, self.count, self.stride)
    }

    /// Whether the blocks are whole elements of `scalar`, so that its kernels stay in the span.
    #[inline]
    pub fn holds(&self, scalar: Scalar) -> bool {
        if self.padding.is_empty() {
            self.block.is_multiple_of(scalar.size())
        } else {
            self.block == scalar.size() && self.padding == Padding::of(scalar)
        }
    }

    /// Whether every byte of a block is touched.
    #[inline]
    pub fn is_whole(&self) -> bool {
        self.padding.is_empty()
    }

    /// The parts of a block that are touched. Either may be empty.
    pub fn touched(&self) -> [Range<usize>; 2] {
        let padding = self.padding.range();
        [0..padding.start, padding.end..self.block]
    }

    /// Cuts it into strides of at most `most` packed bytes, each with the packed bytes before it.
    /// Every scalar's size divides `most`.
    pub fn in_pieces(self, most: usize) -> impl Iterator<Item = (usize, Self)> {
        let together = (most / self.block.max(1)).max(1);
        (0..self.count).step_by(together).flat_map(move |first| {
            (0..self.block).step_by(most).map(move |skip| {
                let piece = self.piece(first, skip, most.min(self.block - skip));
                let count = together.min(self.count - first);
                (first * self.block + skip, Self { stride: self.stride, count, ..piece })
            })
        })
    }

    /// Each block as a stride of its own.
    pub fn blocks(self) -> impl Iterator<Item = Self> {
        (0..self.count).map(move |index| Self {
            offset: self.offset_of(index),
            stride: 0,
            count: 1,
            ..self
        })
    }

    /// Copies the blocks to `out`, back to back.
    ///
    /// # Safety
    ///
    /// [`span`](Self::span) must be `Some`, and the blocks readable from `base`. `out` must be
    /// writable for [`bytes`](Self::bytes), and not overlap them.
    #[inline]
    pub unsafe fn gather(&self, base: *const u8, out: *mut u8) {
        // SAFETY: the caller vouches for both sides.
        unsafe { blocks::copy(self.packed(out), self.side(base), self.block, self.count) }
    }

    /// Fills the blocks from the packed bytes at `from`.
    ///
    /// # Safety
    ///
    /// [`span`](Self::span) must be `Some`, and the blocks writable from `base`. `from` must be
    /// readable for [`bytes`](Self::bytes), and not overlap them.
    #[inline]
    pub unsafe fn scatter(&self, base: *mut u8, from: *const u8) {
        // SAFETY: the caller vouches for both sides.
        unsafe { blocks::copy(self.side(base), self.packed(from), self.block, self.count) }
    }

    /// Combines the packed elements at `from` into the blocks.
    ///
    /// # Safety
    ///
    /// As for [`scatter`](Self::scatter), with the blocks readable too. `kernel` and
    /// `scalar_size` must be those of a scalar that this [`holds`](Self::holds).
    #[inline]
    pub unsafe fn reduce(
        &self,
        base: *mut u8,
        from: *const u8,
        kernel: Kernel,
        scalar_size: usize,
    ) {
        // Every scalar's size is a power of two, and a division would cost more than a short block.
        let elements = self.block >> scalar_size.trailing_zeros();
        if elements == 0 || self.count == 0 {
            return;
        }
        let mut target = base.wrapping_offset(self.offset);
        if self.stride == self.block as isize {
            // SAFETY: the blocks are one array of elements, which the caller vouches for.
            return unsafe { kernel(target, from, elements * self.count) };
        }
        for i in 0..self.count {
            // SAFETY: the caller vouches for each block and for its packed bytes.
            unsafe { kernel(target, from.add(i * self.block), elements) };
            target = target.wrapping_offset(self.stride);
        }
    }

    /// The offset of a block. It wraps, so that stepping past the last block is harmless.
    #[inline]
    pub(super) fn offset_of(&self, index: usize) -> isize {
        self.offset.wrapping_add(self.stride.wrapping_mul(index as isize))
    }

    /// `length` bytes of block `index`, from `skip` bytes into it.
    #[inline]
    pub(super) fn piece(&self, index: usize, skip: usize, length: usize) -> Self {
        let clip = |at: usize| at.saturating_sub(skip).min(length);
        let padding = self.padding.range();
        Self {
            padding: Padding::new(clip(padding.start)..clip(padding.end)),
            ..Self::new(self.offset_of(index).wrapping_add_unsigned(skip), length, 0, 1)
        }
    }

    /// The blocks in memory. The base itself may be anything, as when offsets are addresses.
    #[inline]
    pub(super) fn side(&self, base: *const u8) -> Side {
        Side {
            first: base.cast_mut().wrapping_offset(self.offset),
            stride: self.stride,
            padding: self.padding,
        }
    }

    #[inline]
    fn packed(&self, first: *const u8) -> Side {
        Side { first: first.cast_mut(), stride: self.block as isize, padding: Padding::NONE }
    }
}
