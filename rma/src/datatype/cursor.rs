//! Walks a range of the packed stream as strides.
//!
//! The cursor remembers only the innermost list. When that ends it descends from the root again,
//! at one division and one bisection a level, so it needs no stack and is cheap to make.

use std::ops::Range;
use std::slice;

use super::plan::Part;
use super::{Datatype, Stride};

impl Datatype {
    /// The bytes `range` of the packed stream of `count` items, as groups of blocks, in order.
    ///
    /// No stride is empty. A block that the range cuts comes as a stride of its own. The range is
    /// clipped to the stream, and nothing comes if [`span`](Self::span) overflows.
    #[inline]
    pub(crate) fn strides(
        &self,
        count: usize,
        range: Range<usize>,
    ) -> impl Iterator<Item = Stride> + Clone + '_ {
        let count = if self.span(count).is_some() && self.size > 0 { count } else { 0 };
        let plan = &self.shape.plan;
        let (root, root_parts) = match plan.repeated_blocks(count, self.extent) {
            Some(blocks) => (blocks, plan.parts()),
            None => (Stride::new(0, self.size, self.extent, count), slice::from_ref(plan)),
        };
        Cursor {
            root,
            root_parts,
            position: range.start,
            end: range.end.min(self.size * count),
            list: List::DONE,
        }
    }
}

#[derive(Clone)]
struct Cursor<'a> {
    /// All the items as one part, in two fields so that nothing is allocated.
    root: Stride,
    root_parts: &'a [Part],
    position: usize,
    end: usize,
    list: List<'a>,
}

/// A place in a repeated list of parts.
#[derive(Clone)]
struct List<'a> {
    parts: &'a [Part],
    /// The part that starts at the cursor's position.
    next: usize,
    /// The offset of this repetition, and the distance to the next.
    offset: isize,
    stride: isize,
    /// Repetitions after this one.
    repeats: usize,
}

impl List<'_> {
    const DONE: Self = Self { parts: &[], next: 0, offset: 0, stride: 0, repeats: 0 };
}

impl Iterator for Cursor<'_> {
    type Item = Stride;

    #[inline(always)]
    fn next(&mut self) -> Option<Stride> {
        if self.position >= self.end {
            return None;
        }
        let left = self.end - self.position;
        let list = &mut self.list;
        if list.next == list.parts.len() && list.repeats > 0 {
            list.next = 0;
            list.offset = list.offset.wrapping_add(list.stride);
            list.repeats -= 1;
        }
        let stride = match list.parts.get(list.next) {
            Some(part) if part.inner.is_none() && part.size() <= left => {
                list.next += 1;
                Stride { offset: list.offset.wrapping_add(part.blocks.offset), ..part.blocks }
            }
            _ => {
                let stride;
                (stride, *list) = seek(self.root, self.root_parts, self.position, left);
                stride
            }
        };
        self.position += stride.block * stride.count;
        Some(stride)
    }
}

/// The longest stride of at most `left` bytes that starts `skip` bytes in, and the place after it.
fn seek(
    mut blocks: Stride,
    mut parts: &[Part],
    mut skip: usize,
    left: usize,
) -> (Stride, List<'_>) {
    let mut list = List::DONE;
    let index = loop {
        let index = if skip < blocks.block { 0 } else { skip / blocks.block };
        skip -= index * blocks.block;
        if parts.is_empty() {
            break index;
        }
        list = List {
            parts,
            next: parts.partition_point(|part| part.start <= skip),
            offset: blocks.offset_of(index),
            stride: blocks.stride,
            repeats: blocks.count - index - 1,
        };
        let part = &parts[list.next - 1];
        skip -= part.start;
        blocks = Stride { offset: list.offset.wrapping_add(part.blocks.offset), ..part.blocks };
        parts = part.parts();
    };
    let count = blocks.count - index;
    let rest = count * blocks.block - skip;
    let stride = if skip > 0 || left < blocks.block {
        blocks.piece(index, skip, left.min(blocks.block - skip))
    } else {
        let count = if rest <= left { count } else { left / blocks.block };
        Stride { offset: blocks.offset_of(index), count, ..blocks }
    };
    let finished = stride.block * stride.count == rest;
    (stride, if finished { list } else { List::DONE })
}
