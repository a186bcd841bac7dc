//! Every PE's key to one segment, with nothing stored twice.
//!
//! No two keys are equal as a whole, since each names its owner. But a word of them is often the
//! same on every PE (the length, the slot, an address that is not randomised), or the same for all
//! segments of a PE (the owner).

use ferry_btl::{Rank, RemoteKey};
use std::sync::Arc;

const WORDS: usize = size_of::<RemoteKey>() / size_of::<u64>();

#[derive(Default)]
pub(super) struct Keys {
    count: usize,
    /// Each word by rank, or only once if every rank has the same.
    words: [Arc<[u64]>; WORDS],
}

/// The lists of words so far, for later segments to share.
#[derive(Default)]
pub(super) struct Store(Vec<Arc<[u64]>>);

impl Store {
    /// `keys` are by rank.
    pub(super) fn add(&mut self, keys: &[RemoteKey]) -> Keys {
        let words = std::array::from_fn(|index| {
            let split = |&key: &RemoteKey| -> [u64; WORDS] { zerocopy::transmute!(key) };
            let mut list = Vec::from_iter(keys.iter().map(|key| split(key)[index]));
            if list.iter().all(|&word| word == list[0]) {
                list.truncate(1);
            }
            self.0.iter().find(|known| known[..] == list[..]).cloned().unwrap_or_else(|| {
                let list = Arc::<[u64]>::from(list);
                self.0.push(list.clone());
                list
            })
        });
        Keys { count: keys.len(), words }
    }
}

impl Keys {
    pub(super) fn get(&self, rank: Rank) -> Option<RemoteKey> {
        let word = |list: &Arc<[u64]>| list[rank.min(list.len() - 1)];
        (rank < self.count).then(|| zerocopy::transmute!(self.words.each_ref().map(word)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_is_equal_is_stored_once_and_every_key_comes_back() {
        const RANKS: usize = 100_000;
        let segment = |address: fn(u64) -> u64, len: u64, slot: u64| {
            let key = |rank| zerocopy::transmute!([7 * rank + 1, address(rank), len, slot]);
            Vec::<RemoteKey>::from_iter((0..RANKS as u64).map(key))
        };
        // Owners and randomised addresses; a fixed address; one rank that differs from the rest.
        let segments = [
            (segment(|rank| rank << 24, 1 << 30, 1), 2 * RANKS + 2),
            (segment(|_| 0x40_0000, 9000, 2), 3),
            (segment(|rank| (rank == 77).into(), 9000, 3), RANKS + 1),
        ];
        let (mut store, mut expected) = (Store::default(), 0);
        for (given, more_words) in segments {
            let keys = store.add(&given);
            assert!(given.iter().enumerate().all(|(rank, &key)| keys.get(rank) == Some(key)));
            assert_eq!(keys.get(RANKS), None);
            expected += more_words;
            assert_eq!(store.0.iter().map(|list| list.len()).sum::<usize>(), expected);
            let is_shared = |list| store.0.iter().any(|known| Arc::ptr_eq(known, list));
            assert!(keys.words.iter().all(is_shared));
        }
        assert_eq!(store.add(&[]).get(0), None);
    }
}
