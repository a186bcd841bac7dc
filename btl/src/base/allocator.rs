//! Best fit over offsets. Its books are private, so no stray put can spoil them. They depend only on
//! which blocks are in use, so ranks that free in different orders still agree.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// Two blocks never share a cache line.
const GRAIN: usize = 64;

/// So many gaps that may not fit once they are aligned are tried before a longer one.
const MOST_TRIES: usize = 8;

/// Which parts of some ranges are in use.
#[derive(Default)]
pub struct Allocator {
    /// Offset and length. No two are adjacent.
    free: BTreeMap<usize, usize>,
    /// The same, as length and offset.
    by_len: BTreeSet<(usize, usize)>,
    used: BTreeMap<usize, usize>,
    /// Nothing from here on has ever been in use.
    untouched: usize,
}

/// What [`Allocator::allocate`] has found.
pub struct Block {
    /// A multiple of 64.
    pub offset: usize,
    /// How many of its first bytes may have been in use before.
    pub dirty: usize,
}

fn rounded(len: usize) -> Option<usize> {
    len.max(1).checked_next_multiple_of(GRAIN)
}

impl Allocator {
    /// One for the offsets below `len`.
    pub fn new(len: usize) -> Self {
        let mut allocator = Self::default();
        allocator.add(0..len);
        allocator
    }

    /// The range is aligned to the grain, and touches no gap.
    pub(crate) fn add(&mut self, gap: Range<usize>) {
        if !gap.is_empty() {
            self.free.insert(gap.start, gap.len());
            self.by_len.insert((gap.len(), gap.start));
        }
    }

    /// Takes a range out, if it is a whole gap.
    pub(crate) fn remove(&mut self, gap: Range<usize>) -> bool {
        self.free.get(&gap.start) == Some(&gap.len()) && self.take_gap(gap.start) > 0
    }

    /// Returns its length, or 0 if no gap starts there.
    fn take_gap(&mut self, start: usize) -> usize {
        let len = self.free.remove(&start).unwrap_or(0);
        self.by_len.remove(&(len, start));
        len
    }

    /// `None` if no gap has room. The alignment is a power of two.
    pub fn allocate(&mut self, len: usize, alignment: usize) -> Option<Block> {
        let (len, from) = (rounded(len)?, |len| self.by_len.range((len, 0)..));
        let sure = from(len.saturating_add(alignment.saturating_sub(GRAIN)));
        let mut gaps = from(len).take(MOST_TRIES).chain(sure).chain(from(len));
        let (gap, offset) = gaps.find_map(|&(room, gap)| {
            let offset = gap.checked_next_multiple_of(alignment)?;
            (offset.checked_add(len)? <= gap + room).then_some((gap, offset))
        })?;
        let dirty = self.untouched.saturating_sub(offset).min(len);
        self.take(gap, offset, len);
        Some(Block { offset, dirty })
    }

    fn take(&mut self, gap: usize, offset: usize, len: usize) {
        let (end, gap_end) = (offset + len, gap + self.take_gap(gap));
        self.add(gap..offset);
        self.add(end..gap_end);
        self.used.insert(offset, len);
        self.untouched = self.untouched.max(end);
    }

    /// The length of the block at `offset`, rounded up.
    pub fn len_of(&self, offset: usize) -> Option<usize> {
        self.used.get(&offset).copied()
    }

    /// Returns the start and the end of the gap that the block has become part of, or `None` if
    /// there is no such block.
    pub fn release(&mut self, offset: usize) -> Option<(usize, usize)> {
        let end = offset + self.used.remove(&offset)?;
        let end = end + self.take_gap(end);
        let before = self.free.range(..offset).next_back();
        let start = before.filter(|&(gap, room)| gap + room == offset).map_or(offset, |gap| *gap.0);
        self.take_gap(start);
        self.add(start..end);
        Some((start, end))
    }

    /// Changes a block's length where it lies, if there is room.
    pub fn resize(&mut self, offset: usize, len: usize) -> bool {
        let (Some(old), Some((gap, end))) = (self.len_of(offset), self.release(offset)) else {
            return false;
        };
        let len = rounded(len).filter(|&len| len <= end - offset);
        self.take(gap, offset, len.unwrap_or(old));
        len.is_some()
    }
}

#[cfg(test)]
mod tests {
    use super::Allocator;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    const LEN: usize = 1 << 14;

    /// Each leaves a gap that is long enough for the next, and that does not fit it.
    #[test]
    fn the_last_aligned_place_is_found_among_gaps_that_do_not_fit() {
        let mut heap = Allocator::new(100 * 256);
        let offsets = Vec::from_iter((0..100).map(|_| heap.allocate(64, 256).unwrap().offset));
        assert!(heap.allocate(64, 256).is_none());
        heap.release(offsets[99]);
        assert_eq!(heap.allocate(200, 256).unwrap().offset, offsets[99]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn blocks_never_overlap_and_all_room_comes_back(
            steps in prop::collection::vec((0..4, 0..3000usize, 0..12u32), 0..80),
        ) {
            let (mut heap, mut live) = (Allocator::new(LEN), Vec::<(usize, usize)>::new());
            let mut touched = vec![false; LEN];
            for (action, len, power) in steps {
                let victim = len.checked_rem(live.len());
                match (action, victim) {
                    (0, Some(victim)) => assert!(heap.release(live.remove(victim).0).is_some()),
                    (1, Some(victim)) if heap.resize(live[victim].0, len) => live[victim].1 = len,
                    _ => if let Some(block) = heap.allocate(len, 1 << power) {
                        assert_eq!(block.offset % (1 << power), 0);
                        assert!(!touched[block.offset..][..len].iter().skip(block.dirty).any(|&x| x));
                        live.push((block.offset, len));
                    },
                }
                live.sort_unstable();
                assert!(live.windows(2).all(|pair| pair[0].0 + pair[0].1.max(1) <= pair[1].0));
                live.iter().for_each(|&(offset, len)| touched[offset..][..len].fill(true));
            }
            for (offset, _) in live {
                assert!(heap.release(offset).is_some() && heap.release(offset).is_none());
            }
            assert!(heap.allocate(usize::MAX, 1).is_none() && heap.allocate(LEN, 1).is_some());
        }
    }
}
