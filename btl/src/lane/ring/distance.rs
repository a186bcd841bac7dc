//! Whether the reader of a ring shares a cache with its writer.
//!
//! Between cores that do not, a line crosses more slowly than it goes to memory and comes back, so
//! long frames are written past the caches. Threads move, and virtual cores too: it is measured,
//! as the time that it takes to read a word which the reader has written.

use crate::base::os::{NEAR, stop_speculation};
use std::time::Instant;

const MEASURE_EVERY: u8 = 16;
/// Noise mostly lengthens a time, so one short one counts, and only this many long ones in a row.
const CONVINCING: u8 = 3;

#[derive(Clone, Copy, Default)]
pub(super) struct Gauge {
    calls: u8,
    long_times: u8,
}

impl Gauge {
    #[cfg(test)]
    pub(super) const FAR: Self = Self { calls: 0, long_times: CONVINCING };

    /// Now and then it calls `fetch`, which reads the word and says whether that has changed.
    #[inline]
    pub(super) fn is_far(&mut self, fetch: impl FnOnce() -> bool) -> bool {
        self.calls = self.calls.wrapping_add(1);
        if self.calls.is_multiple_of(MEASURE_EVERY) {
            let start = Instant::now();
            if fetch() {
                stop_speculation();
                let end = Instant::now();
                // Some clocks take longer than any line.
                self.note(end - start >= end.elapsed() + NEAR);
            }
        }
        self.long_times == CONVINCING
    }

    fn note(&mut self, is_long: bool) {
        self.long_times = if is_long { CONVINCING.min(self.long_times + 1) } else { 0 };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn long_times_convince_slowly_and_a_short_one_at_once() {
        let mut gauge = Gauge::default();
        let verdicts = [true, true, false, true, true, true, true, false].map(|is_long| {
            gauge.note(is_long);
            gauge.is_far(|| false)
        });
        assert_eq!(verdicts, [false, false, false, false, false, true, true, false]);
    }

    #[test]
    fn a_slow_word_means_a_far_reader() {
        let slow = || {
            std::thread::sleep(NEAR * 10_000);
            true
        };
        let mut gauge = Gauge::default();
        assert!((0..10_000).any(|_| gauge.is_far(slow)));
    }

    #[test]
    fn a_word_that_has_not_changed_tells_nothing() {
        let mut gauge = Gauge::FAR;
        assert!((0..1000).all(|_| gauge.is_far(|| false)));
    }
}
