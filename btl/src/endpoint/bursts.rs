//! Tells bursts of short operations toward neighbours that do not poll. An operation on its own is
//! copied at once, and one of a burst waits for the others.

use crate::base::Rank;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// It is only a hint, so threads may lose counts.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Bursts {
    /// Toward one rank. Waking its progress thread costs about as much as this many kernel copies.
    calls: Burst<16>,
    /// Toward any. Fewer are not worth a connection.
    puts: Burst<4>,
}

impl Bursts {
    /// Counts a call, and returns whether it is one of a burst.
    pub(super) fn has_calls(&self, rank: Rank) -> bool {
        self.calls.add(rank as u32, 1)
    }

    /// The same, for a put.
    pub(super) fn has_puts(&self) -> bool {
        self.puts.add(0, 1)
    }

    /// Counts the puts that have joined another without asking.
    pub(super) fn handle_joined(&self, count: usize) {
        self.puts.add(0, count as u32);
    }

    /// Even a flush that finds no work counts, since kernel copies leave none.
    #[inline(always)]
    pub(crate) fn handle_flush(&self) {
        self.calls.handle_flush();
        self.puts.handle_flush();
    }
}

/// A key, above a count of the latest operations with it. A burst has at least `FEWEST` to a flush.
/// Each flush takes that many off, so that one burst after another is known for one from its start.
#[derive(Default)]
struct Burst<const FEWEST: u32>(AtomicU32);

impl<const FEWEST: u32> Burst<FEWEST> {
    fn add(&self, key: u32, more: u32) -> bool {
        let word = self.0.load(Relaxed);
        let count = if word >> 8 == key { word & 0xff } else { 0 };
        if count < 4 * FEWEST {
            self.0.store(key << 8 | (count + more).min(4 * FEWEST), Relaxed);
        }
        count >= FEWEST
    }

    #[inline(always)]
    fn handle_flush(&self) {
        let word = self.0.load(Relaxed);
        if word & 0xff != 0 {
            self.0.store(word - FEWEST.min(word & 0xff), Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many puts of each round are taken for those of a burst.
    fn rounds(bursts: &Bursts, sizes: &[usize]) -> Vec<usize> {
        let round = |&size| {
            let count = (0..size).filter(|_| bursts.has_puts()).count();
            bursts.handle_flush();
            count
        };
        sizes.iter().map(round).collect()
    }

    #[test]
    fn a_burst_is_known_from_its_start_after_another_and_is_soon_forgotten() {
        let bursts = Bursts::default();
        assert_eq!(rounds(&bursts, &[4; 20]), [0; 20]);
        assert_eq!(rounds(&bursts, &[64, 64, 1, 1, 1, 1, 1]), [60, 64, 1, 1, 1, 0, 0]);
    }

    #[test]
    fn calls_toward_several_ranks_are_no_burst() {
        let bursts = Bursts::default();
        assert!(!(0..100).any(|nth| bursts.has_calls(nth % 2)));
        assert_eq!((0..100).filter(|_| bursts.has_calls(2)).count(), 84);
    }
}
