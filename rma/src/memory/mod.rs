//! This rank's memory in a window: making it, telling the other ranks of it, and finding the bytes
//! that an offset names.

mod attached;
mod local;

pub(crate) use attached::Attached;
pub use local::Part;
pub(crate) use local::{Descriptor, LocalMemory, exchange};

use crate::datatype::Stride;
use attached::Pieces;
use parking_lot::RwLockReadGuard;
use std::ops::Range;
use std::sync::Arc;

/// The memory that this rank exposes. Whoever keeps this is dropped before that memory.
#[derive(Clone)]
pub(crate) enum Exposed {
    Fixed(*mut u8, usize),
    Attached(Arc<Attached>),
}

// SAFETY: the pointer is to memory that outlives this, and is never made a reference.
unsafe impl Send for Exposed {}
// SAFETY: as above.
unsafe impl Sync for Exposed {}

impl Exposed {
    #[inline(always)]
    pub(crate) fn view(&self) -> View<'_> {
        match self {
            Self::Fixed(base, len) => View::Fixed(*base, *len),
            Self::Attached(attached) => View::Attached(attached.read()),
        }
    }
}

/// The exposed memory, of which nothing is detached while this lives.
pub(crate) enum View<'a> {
    Fixed(*mut u8, usize),
    Attached(RwLockReadGuard<'a, Pieces>),
}

impl View<'_> {
    /// What the offsets in `span` count from, if all of it is exposed.
    #[inline]
    pub(crate) fn base_of(&self, span: Range<isize>) -> Option<*mut u8> {
        match self {
            Self::Fixed(base, len) => {
                (span.start >= 0 && span.end as usize <= *len).then_some(*base)
            }
            Self::Attached(pieces) => pieces.base_of(span),
        }
    }

    /// Visits the blocks with what their offsets count from. `None` at one that is not exposed.
    #[inline(always)]
    pub(crate) fn visit(
        &self,
        stride: &Stride,
        mut visit: impl FnMut(&Stride, *mut u8),
    ) -> Option<()> {
        let mut whole = |stride: &Stride| {
            let span = stride.span()?;
            // A piece of a pair that is all padding touches nothing.
            let base =
                if span.is_empty() { Some(std::ptr::null_mut()) } else { self.base_of(span) };
            base.map(|base| visit(stride, base))
        };
        // The blocks may lie in different pieces of a dynamic window.
        whole(stride).or_else(|| stride.blocks().try_for_each(|block| whole(&block)))
    }
}
