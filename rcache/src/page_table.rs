//! An ordered map from pages to small numbers. It is a radix tree, as a CPU's page table is, so a search
//! takes the same few steps however many entries there are, and nearby pages share its memory.

use slab::Slab;

/// No system has smaller pages.
const PAGE_BITS: u32 = 12;
const LEVEL_BITS: u32 = 6;
const WIDTH: usize = 1 << LEVEL_BITS;

#[repr(C)]
struct Node {
    /// A bit for each slot that is in use. Only the root may have none.
    present: u64,
    /// Values at level 0, and above that the nodes of the level below.
    slots: [u32; WIDTH],
}

impl Node {
    fn with(slot: usize, content: u32) -> Self {
        Self { present: 1 << slot, slots: [content; WIDTH] }
    }

    fn get(&self, slot: usize) -> Option<u32> {
        (self.present >> slot & 1 != 0).then(|| self.slots[slot])
    }

    fn highest_among(&self, slots: u64) -> Option<u32> {
        (self.present & slots).checked_ilog2().map(|slot| self.slots[slot as usize])
    }
}

fn slot_of(page: usize, level: u32) -> usize {
    (page >> (level * LEVEL_BITS)) % WIDTH
}

pub(crate) struct PageTable {
    nodes: Slab<Node>,
    root: u32,
    /// The root's level, which grows with the highest address.
    top: u32,
}

impl PageTable {
    pub fn new() -> Self {
        let mut nodes = Slab::new();
        let root = nodes.insert(Node { present: 0, slots: [0; WIDTH] }) as u32;
        Self { nodes, root, top: 0 }
    }

    fn highest_page(&self) -> usize {
        1_usize.unbounded_shl((self.top + 1) * LEVEL_BITS).wrapping_sub(1)
    }

    /// The value of the highest page that starts at or below `address`.
    pub fn floor(&self, address: usize) -> Option<u32> {
        let (page, mut content) = ((address >> PAGE_BITS).min(self.highest_page()), self.root);
        // The last node on the way that also has something below the page.
        let mut fork = None;
        for level in (0..=self.top).rev() {
            let (node, slot) = (&self.nodes[content as usize], slot_of(page, level));
            let lower = (1 << slot) - 1;
            if node.present & lower != 0 {
                fork = Some((node, lower, level));
            }
            let Some(next) = node.get(slot) else {
                let (node, lower, level) = fork?;
                let descend = |node: u32, _| self.nodes[node as usize].highest_among(u64::MAX);
                return (0..level).try_fold(node.highest_among(lower)?, descend);
            };
            content = next;
        }
        Some(content)
    }

    pub fn insert(&mut self, address: usize, value: u32) {
        let page = address >> PAGE_BITS;
        while page > self.highest_page() {
            if self.nodes[self.root as usize].present != 0 {
                self.root = self.nodes.insert(Node::with(0, self.root)) as u32;
            }
            self.top += 1;
        }
        let (mut node, mut level) = (self.root as usize, self.top);
        while let Some(next) = self.nodes[node].get(slot_of(page, level)).filter(|_| level > 0) {
            (node, level) = (next as usize, level - 1);
        }
        let above =
            |content, level| self.nodes.insert(Node::with(slot_of(page, level), content)) as u32;
        let (content, slot) = ((0..level).fold(value, above), slot_of(page, level));
        let node = &mut self.nodes[node];
        (node.slots[slot], node.present) = (content, node.present | 1 << slot);
    }

    /// The page is in the table.
    pub fn remove(&mut self, address: usize) {
        let (page, mut node) = (address >> PAGE_BITS, self.root as usize);
        // The last node on the way that stays. Those after it lead only to this page.
        let mut fork = (node, self.top);
        for level in (0..=self.top).rev() {
            let Node { present, slots } = &self.nodes[node];
            if present & (present - 1) != 0 {
                fork = (node, level);
            }
            node = slots[slot_of(page, level)] as usize;
        }
        let (node, slot) = (&mut self.nodes[fork.0], slot_of(page, fork.1));
        node.present &= !(1 << slot);
        (0..fork.1).rev().fold(node.slots[slot], |node, level| {
            self.nodes.remove(node as usize).slots[slot_of(page, level)]
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use std::collections::BTreeMap;

    /// Of every magnitude, and often the same or near each other.
    fn addresses() -> impl Strategy<Value = usize> {
        (0..8_usize, 0..usize::BITS - PAGE_BITS, 0..4_usize)
            .prop_map(|(high, shift, near)| (high << shift).wrapping_sub(near) << PAGE_BITS)
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn it_agrees_with_a_sorted_map_and_keeps_no_empty_node(
            steps in prop::collection::vec((addresses(), addresses()), 0..200),
        ) {
            let (mut table, mut model) = (PageTable::new(), BTreeMap::new());
            for ((address, other), value) in steps.into_iter().zip(0..) {
                if model.remove(&address).is_some() {
                    table.remove(address);
                } else {
                    table.insert(address, value);
                    model.insert(address, value);
                }
                for probe in [address, address.wrapping_sub(1), other, other + 4095, usize::MAX] {
                    let expected = model.range(..=probe).next_back().map(|it| *it.1);
                    prop_assert_eq!(table.floor(probe), expected);
                }
            }
            model.into_keys().for_each(|address| table.remove(address));
            prop_assert_eq!((table.nodes.len(), table.floor(usize::MAX)), (1, None));
        }
    }
}
