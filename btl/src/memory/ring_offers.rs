//! Where a server's clients offer it their rings, in its control page.
//!
//! Nobody owns a cell, so a client that is stopped in the middle of a write holds up no other. An
//! offer may be overwritten or torn instead, and its client then makes it again.

use super::SharedKey;
use crate::base::sync::{AtomicU32, AtomicU64};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use zerocopy::transmute;

const CELLS: usize = 32;
const WORDS: usize = size_of::<SharedKey>() / size_of::<u64>();

#[repr(C, align(64))]
struct Cell {
    key: [AtomicU64; WORDS],
    /// The key's checksum, which is stored last. Zero if the cell is free.
    checksum: AtomicU64,
}

/// All zero at first.
#[repr(C)]
pub(crate) struct RingOffers {
    /// Wakes the service context. It is zero until the engine listens for clients.
    wake_address: AtomicU64,
    has_news: AtomicU32,
    cells: [Cell; CELLS],
}

fn checksum(words: [u64; WORDS]) -> u64 {
    let mix =
        |sum: u64, word: u64| (sum.rotate_left(29) ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    words.into_iter().fold(0, mix) | 1
}

impl RingOffers {
    pub(crate) fn open(&self, wake_address: u64) {
        self.wake_address.store(wake_address, Release);
    }

    pub(crate) fn is_open(&self) -> bool {
        self.wake_address.load(Acquire) != 0
    }

    pub(crate) fn holds(&self, key: SharedKey) -> bool {
        let sum = checksum(transmute!(key));
        self.cells.iter().any(|cell| cell.checksum.load(Acquire) == sum)
    }

    /// Has `wake` wake the server if there is anything new. False if no cell is free.
    pub(crate) fn post(&self, key: SharedKey, wake: impl FnOnce(u64)) -> bool {
        let words: [u64; WORDS] = transmute!(key);
        let sum = checksum(words);
        let cells = self.cells.iter().cycle().skip((sum >> 32) as usize % CELLS);
        let free = cells.take(CELLS).find(|cell| cell.checksum.load(Acquire) == 0);
        if let Some(cell) = free {
            cell.key.iter().zip(words).for_each(|(place, word)| place.store(word, Relaxed));
            cell.checksum.store(sum, Release);
        }
        // The cells may be full of offers whose clients died before they came to this.
        if self.has_news.swap(1, Release) == 0 || free.is_some() {
            wake(self.wake_address.load(Relaxed));
        }
        free.is_some()
    }

    #[inline]
    pub(crate) fn has_news(&self) -> bool {
        self.has_news.load(Relaxed) != 0
    }

    /// Frees each cell once `answer` has had its offer, and returns their number.
    pub(crate) fn take(&self, mut answer: impl FnMut(SharedKey)) -> usize {
        self.has_news.swap(0, Acquire);
        let mut count = 0;
        for cell in &self.cells {
            let sum @ 1.. = cell.checksum.load(Acquire) else { continue };
            let words = cell.key.each_ref().map(|word| word.load(Relaxed));
            if checksum(words) == sum {
                answer(transmute!(words));
                count += 1;
            }
            cell.checksum.store(0, Release);
        }
        count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u64) -> SharedKey {
        transmute!([number; WORDS])
    }

    #[test]
    fn a_torn_offer_is_dropped_and_a_full_table_takes_offers_again() {
        let cell = |_| Cell { key: [0; WORDS].map(AtomicU64::new), checksum: AtomicU64::new(0) };
        let offers = RingOffers {
            wake_address: AtomicU64::new(0),
            has_news: AtomicU32::new(0),
            cells: std::array::from_fn(cell),
        };
        assert!(
            (1..=CELLS as u64).all(|number| offers.post(key(number), drop))
                && !offers.post(key(99), |_| panic!("it is woken already"))
        );
        // A client that was stopped goes on with its write.
        let torn = key(offers.cells[3].key[2].swap(77, Relaxed));
        let mut taken = Vec::new();
        assert!(offers.has_news() && offers.holds(torn));
        assert_eq!(offers.take(|key| taken.push(key)), CELLS - 1);
        assert!((1..=CELLS as u64).map(key).all(|key| taken.contains(&key) == (key != torn)));
        assert!(!offers.has_news() && !offers.holds(torn) && offers.post(torn, drop));
    }
}
