//! The piece of a dynamic window that was used last, readable without a lock.

use crossbeam_utils::atomic::AtomicCell;
use std::ops::Range;

#[derive(Clone, Copy, Default)]
struct Seen {
    start: usize,
    end: usize,
    /// What its offsets count from in the owner's process, with the provenance exposed.
    base: usize,
    /// The owner's count of detaches, read before the piece was looked up.
    detaches: u64,
}

#[derive(Default)]
pub(crate) struct Recent(AtomicCell<Seen>);

impl Recent {
    pub(crate) fn set(&self, piece: Range<usize>, base: usize, detaches: u64) {
        self.0.store(Seen { start: piece.start, end: piece.end, base, detaches });
    }

    /// Its base, if it has these bytes and nothing has been detached since.
    #[inline(always)]
    pub(crate) fn holds(&self, bytes: &Range<usize>, detaches: u64) -> Option<usize> {
        let seen = self.0.load();
        (seen.detaches == detaches && seen.start <= bytes.start && bytes.end <= seen.end)
            .then_some(seen.base)
    }
}
