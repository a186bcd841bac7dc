//! The inner loops that copy equally spaced blocks.

use ferry_btl::racing;

use super::stride::Padding;

/// Where the blocks of one side of a copy are.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub first: *mut u8,
    pub stride: isize,
    pub padding: Padding,
}

/// Copies `count` blocks of `block` bytes. Padding is not written, and reads as zeros.
///
/// # Safety
///
/// The blocks, but for their padding, must be writable at `to` and readable at `from`. Each
/// padding must lie inside the block.
#[inline(always)]
pub(super) unsafe fn copy(to: Side, from: Side, block: usize, count: usize) {
    // SAFETY: the caller's promise; each arm is a copy of the same blocks.
    unsafe {
        if !(to.padding.is_empty() && from.padding.is_empty()) {
            copy_padded(to, from, block, count);
        } else if count == 1 {
            // The members of a struct come singly, and a call and a loop would double their cost.
            copy_plain(to.first, 0, from.first, 0, block, 1);
        } else {
            copy_many(to.first, to.stride, from.first, from.stride, block, count);
        }
    }
}

#[inline(never)]
unsafe fn copy_many(
    to: *mut u8,
    to_stride: isize,
    from: *const u8,
    from_stride: isize,
    block: usize,
    count: usize,
) {
    // SAFETY: the caller's promise. Blocks that touch on both sides are one block.
    unsafe {
        if to_stride == block as isize && from_stride == to_stride {
            copy_plain(to, 0, from, 0, block * count, 1);
        } else {
            copy_plain(to, to_stride, from, from_stride, block, count);
        }
    }
}

#[inline(always)]
unsafe fn copy_plain(
    to: *mut u8,
    to_stride: isize,
    from: *const u8,
    from_stride: isize,
    block: usize,
    count: usize,
) {
    // A copy of constant length is a load and a store, where any other is a call. Short blocks
    // of odd lengths are two such copies, which overlap in the middle.
    macro_rules! each_block {
        ($($length:expr, at $skip:expr);+) => {{
            let (mut to, mut from) = (to, from);
            let mut next = || {
                // SAFETY: `skip + length` is at most `block`, and the caller vouches for the blocks.
                unsafe { $(racing::copy_block(from.add($skip), to.add($skip), $length);)+ }
                to = to.wrapping_offset(to_stride);
                from = from.wrapping_offset(from_stride);
            };
            // The compiler unrolls no loop around assembly.
            (0..count / 4).for_each(|_| (0..4).for_each(|_| next()));
            (0..count % 4).for_each(|_| next());
        }};
    }
    match block {
        0 => {}
        1 => each_block!(1, at 0),
        2 => each_block!(2, at 0),
        3 => each_block!(2, at 0; 1, at 2),
        4 => each_block!(4, at 0),
        5..8 => each_block!(4, at 0; 4, at block - 4),
        8 => each_block!(8, at 0),
        9..16 => each_block!(8, at 0; 8, at block - 8),
        16 => each_block!(16, at 0),
        17..=32 => each_block!(16, at 0; 16, at block - 16),
        33..=64 => each_block!(32, at 0; 32, at block - 32),
        _ => each_block!(block, at 0),
    }
}

/// Cuts the block wherever a padding starts or ends, and treats each slice of all blocks at once.
#[inline(never)]
unsafe fn copy_padded(to: Side, from: Side, block: usize, count: usize) {
    let (skipped, zeroed) = (to.padding.range(), from.padding.range());
    let mut start = 0;
    while start < block {
        let cuts = [skipped.start, skipped.end, zeroed.start, zeroed.end];
        let end = cuts.into_iter().filter(|&cut| cut > start).fold(block, usize::min);
        let (target, source) = (to.first.wrapping_add(start), from.first.wrapping_add(start));
        match (skipped.contains(&start), zeroed.contains(&start)) {
            (true, _) => {}
            (false, true) => {
                for i in 0..count as isize {
                    // SAFETY: this slice of each block is not padding at `to`, so it is writable.
                    unsafe { target.wrapping_offset(i * to.stride).write_bytes(0, end - start) };
                }
            }
            // SAFETY: this slice of each block is padding on neither side.
            (false, false) => unsafe {
                copy_many(target, to.stride, source, from.stride, end - start, count);
            },
        }
        start = end;
    }
}
