//! The compiled form of a layout: a tree of regular repetitions.

use std::sync::Arc;

use super::Stride;

/// Equally spaced blocks, each of which is either plain bytes or a list of further parts.
///
/// Sizes and offsets are not checked here: `Shape` does that before it builds a part.
#[derive(Clone, Debug)]
pub(super) struct Part {
    /// The packed bytes before this part in its list, so that a seek can bisect. 0 for a root.
    pub start: usize,
    /// `block` counts packed bytes. A single block has a stride of 0, and plain blocks that touch
    /// are a single block, so that equal layouts compare equal.
    pub blocks: Stride,
    /// What each block consists of, with offsets from the block's own. No such part is empty.
    pub inner: Option<Arc<[Part]>>,
}

impl Part {
    pub const EMPTY: Self = Self::plain(Stride::new(0, 0, 0, 0));

    pub const fn plain(blocks: Stride) -> Self {
        Self { start: 0, blocks, inner: None }
    }

    /// One block that consists of `parts`, of which there is at least one.
    pub fn list(mut parts: Vec<Self>) -> Self {
        let origin = parts[0].blocks.offset;
        let mut size = 0;
        for part in &mut parts {
            part.start = size;
            part.blocks.offset -= origin;
            size += part.size();
        }
        Self { start: 0, blocks: Stride::new(origin, size, 0, 1), inner: Some(parts.into()) }
    }

    #[inline]
    pub fn size(&self) -> usize {
        self.blocks.block * self.blocks.count
    }

    /// What a block consists of; nothing if it is plain bytes.
    #[inline]
    pub fn parts(&self) -> &[Self] {
        self.inner.as_deref().unwrap_or_default()
    }

    #[inline]
    fn is_solid(&self) -> bool {
        self.inner.is_none() && self.blocks.padding.is_empty()
    }

    /// Whether this is one run of bytes without a gap.
    pub fn is_run(&self) -> bool {
        self.is_solid() && self.blocks.count == 1
    }

    pub fn shift(mut self, by: isize) -> Self {
        self.blocks.offset += by;
        self
    }

    /// `count` copies, `stride` bytes apart. Neither `count` nor the part may be empty.
    pub fn repeat(&self, count: usize, stride: isize) -> Self {
        match self.repeated_blocks(count, stride) {
            Some(blocks) => Self { start: 0, blocks, inner: self.inner.clone() },
            None => Self::list(vec![self.clone()]).repeat(count, stride),
        }
    }

    /// The blocks of `count` copies, `stride` bytes apart, if they are still equally spaced.
    #[inline]
    pub fn repeated_blocks(&self, count: usize, stride: isize) -> Option<Stride> {
        let mut blocks = self.blocks;
        if count == 1 {
            return Some(blocks);
        }
        if blocks.count == 1 {
            blocks.stride = stride;
        } else if blocks.stride.checked_mul(blocks.count as isize) != Some(stride) {
            return None;
        }
        blocks.count *= count;
        if self.is_solid() && blocks.stride == blocks.block as isize {
            blocks = Stride::new(blocks.offset, blocks.block * blocks.count, 0, 1);
        }
        Some(blocks)
    }
}
