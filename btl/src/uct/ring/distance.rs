//! Whether the reader of a ring shares a cache with its writer.
//!
//! Between cores that do not, a line crosses more slowly than it goes to memory and comes back, so
//! long frames are written past the caches. Threads move, and virtual cores too: it is measured,
//! as the time that it takes to read a word which the reader has written.

use crate::os::{NEAR, stop_speculation};
use std::time::Instant;

const MEASURE_EVERY: u8 = 16;
/// Noise only lengthens a time, so one short one counts, and only this many long ones in a row.
const CONVINCING: u8 = 3;

#[derive(Clone, Copy, Default)]
pub(super) struct Gauge {
    until_next: u8,
    long_times: u8,
}

impl Gauge {
    /// Now and then it calls `fetch`, which reads the word and says whether that has changed.
    #[inline]
    pub(super) fn is_far(&mut self, fetch: impl FnOnce() -> bool) -> bool {
        self.until_next = self.until_next.checked_sub(1).unwrap_or_else(|| {
            let start = Instant::now();
            let has_crossed = fetch();
            stop_speculation();
            if has_crossed {
                self.note(start.elapsed() >= NEAR);
            }
            MEASURE_EVERY
        });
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
        let (mut gauge, mut fetches) = (Gauge::default(), 0);
        while !gauge.is_far(|| {
            std::thread::sleep(NEAR);
            fetches += 1;
            fetches > 2
        }) {}
        assert_eq!(fetches, 2 + CONVINCING, "a word that had not changed tells nothing");
        gauge.note(false);
        assert!(!gauge.is_far(|| false));
    }
}
