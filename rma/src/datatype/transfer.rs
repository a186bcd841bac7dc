//! Moves data between a layout and the packed stream, or between two layouts.
//!
//! Everything works on raw pointers, because a window's memory is shared with other processes.

use std::ops::Range;

use super::{Datatype, Stride, blocks};

impl Datatype {
    /// Copies the bytes `range` of the packed stream of `count` items to the start of `out`.
    ///
    /// # Safety
    ///
    /// The items' bytes in the range must be readable from `base`. `out` must be writable for the
    /// length of the range, and not overlap them.
    pub(crate) unsafe fn pack(
        &self,
        base: *const u8,
        count: usize,
        range: Range<usize>,
        mut out: *mut u8,
    ) {
        for stride in self.strides(count, range) {
            // SAFETY: the strides are the range's bytes, and add up to no more than its length.
            unsafe {
                stride.gather(base, out);
                out = out.add(stride.block * stride.count);
            }
        }
    }

    /// Fills the bytes `range` of the packed stream of `count` items from the start of `from`.
    ///
    /// # Safety
    ///
    /// The items' bytes in the range must be writable from `base`. `from` must be readable for the
    /// length of the range, and not overlap them.
    pub(crate) unsafe fn unpack(
        &self,
        base: *mut u8,
        count: usize,
        range: Range<usize>,
        mut from: *const u8,
    ) {
        for stride in self.strides(count, range) {
            // SAFETY: the strides are the range's bytes, and add up to no more than its length.
            unsafe {
                stride.scatter(base, from);
                from = from.add(stride.block * stride.count);
            }
        }
    }

    /// Copies between two layouts, each `(type, base, count)`, until the shorter stream ends.
    ///
    /// # Safety
    ///
    /// The items of `to` must be writable and those of `from` readable, and they must not overlap.
    pub(crate) unsafe fn copy(to: (&Self, *mut u8, usize), from: (&Self, *const u8, usize)) {
        let ((to, to_base, to_count), (from, from_base, from_count)) = (to, from);
        // SAFETY: the caller vouches for both sides, and a dense one is its own packed stream.
        unsafe {
            if let Some((offset, bytes)) = to.dense(to_count) {
                return from.pack(from_base, from_count, 0..bytes, to_base.wrapping_offset(offset));
            }
            if let Some((offset, bytes)) = from.dense(from_count) {
                return to.unpack(to_base, to_count, 0..bytes, from_base.wrapping_offset(offset));
            }
        }
        let mut writer = Walk::new(to.strides(to_count, 0..usize::MAX));
        let mut reader = Walk::new(from.strides(from_count, 0..usize::MAX));
        while let (Some(room), Some(data)) = (writer.rest_of_block(), reader.rest_of_block()) {
            let block = room.min(data);
            let (to, from) = (writer.blocks_of(block), reader.blocks_of(block));
            let count = to.count.min(from.count);
            // SAFETY: these are blocks of the two layouts, which the caller vouches for.
            unsafe { blocks::copy(to.side(to_base), from.side(from_base), block, count) };
            writer.advance(block, count);
            reader.advance(block, count);
        }
    }
}

/// One side of a copy, which hands out its bytes in blocks of the size that suits both sides.
struct Walk<I> {
    strides: I,
    /// The blocks of the current stride that are not used up.
    current: Stride,
    /// The bytes used of the first of them.
    used: usize,
}

impl<I: Iterator<Item = Stride>> Walk<I> {
    fn new(strides: I) -> Self {
        Self { strides, current: Stride::new(0, 0, 0, 0), used: 0 }
    }

    #[inline(always)]
    fn rest_of_block(&mut self) -> Option<usize> {
        if self.current.count == 0 {
            self.current = self.strides.next()?;
        }
        Some(self.current.block - self.used)
    }

    /// The next blocks of `block` bytes, which is at most the rest of the current block.
    #[inline(always)]
    fn blocks_of(&self, block: usize) -> Stride {
        if block == self.current.block {
            return self.current;
        }
        let mut piece = self.current.piece(0, self.used, block);
        if self.current.padding.is_empty() {
            // One long block against many short ones is still one loop.
            piece.stride = block as isize;
            piece.count = (self.current.block - self.used) / block;
        }
        piece
    }

    #[inline(always)]
    fn advance(&mut self, block: usize, mut count: usize) {
        if block != self.current.block {
            self.used += block * count;
            if self.used < self.current.block {
                return;
            }
            (self.used, count) = (0, 1);
        }
        self.current.offset = self.current.offset_of(count);
        self.current.count -= count;
    }
}
