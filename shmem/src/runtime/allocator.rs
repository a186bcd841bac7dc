//! First fit over offsets. Its books are private, so no stray put can spoil them, and they depend
//! only on which blocks are in use, so PEs that free in different orders still agree.

use std::collections::BTreeMap;

/// Two blocks never share a cache line.
const GRAIN: usize = 64;

pub(super) struct Allocator {
    /// Offset and length. No two are adjacent.
    free: BTreeMap<usize, usize>,
    used: BTreeMap<usize, usize>,
    /// Nothing from here on has ever been in use.
    untouched: usize,
}

pub(super) struct Block {
    pub(super) offset: usize,
    /// How many of its first bytes may have been in use before.
    pub(super) dirty: usize,
}

fn rounded(len: usize) -> Option<usize> {
    len.max(1).checked_next_multiple_of(GRAIN)
}

impl Allocator {
    pub(super) fn new(len: usize) -> Self {
        Self { free: [(0, len)].into(), used: BTreeMap::new(), untouched: 0 }
    }

    pub(super) fn allocate(&mut self, len: usize, alignment: usize) -> Option<Block> {
        let len = rounded(len)?;
        let (gap, offset) = self.free.iter().find_map(|(&gap, &room)| {
            let offset = gap.checked_next_multiple_of(alignment)?;
            (offset.checked_add(len)? <= gap + room).then_some((gap, offset))
        })?;
        let dirty = self.untouched.saturating_sub(offset).min(len);
        self.take(gap, offset, len);
        Some(Block { offset, dirty })
    }

    fn take(&mut self, gap: usize, offset: usize, len: usize) {
        let (end, gap_end) = (offset + len, gap + self.free.remove(&gap).unwrap_or(0));
        self.free
            .extend([(gap, offset - gap), (end, gap_end - end)].into_iter().filter(|x| x.1 > 0));
        self.used.insert(offset, len);
        self.untouched = self.untouched.max(end);
    }

    pub(super) fn len_of(&self, offset: usize) -> Option<usize> {
        self.used.get(&offset).copied()
    }

    /// Returns the gap that the block has become part of, or `None` if there is no such block.
    pub(super) fn release(&mut self, offset: usize) -> Option<(usize, usize)> {
        let end = offset + self.used.remove(&offset)?;
        let end = end + self.free.remove(&end).unwrap_or(0);
        let before = self.free.range(..offset).next_back();
        let start = before.filter(|&(gap, room)| gap + room == offset).map_or(offset, |gap| *gap.0);
        self.free.insert(start, end - start);
        Some((start, end))
    }

    /// Changes a block's length where it lies, if there is room.
    pub(super) fn resize(&mut self, offset: usize, len: usize) -> bool {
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
