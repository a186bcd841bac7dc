//! Finding the quickest of a few ways to move the same bytes, by timing them.
//!
//! That depends on the CPU, on how the C library copies, on whether the two cores share a cache, and on
//! which of them has written the data. Threads move, and so do virtual cores, so no constant will do.

use std::time::Duration;

/// The quickest way is timed once in this many uses.
const TIME_EVERY: u32 = 16;
/// A trial has this many uses in a row, since the first finds the caches as another way has left them.
const TRIAL: u8 = 3;
/// The fewest and the most uses between two trials of a way.
const SOONEST: u32 = 32;
const LATEST: u32 = 4096;
/// Trials add about one part in this many to the time, for each way.
const SHARE: u64 = 48;

#[derive(Clone, Copy, Default)]
struct Way {
    /// Nanoseconds for a KiB, or 0 until that is known.
    cost: u32,
    /// Its trial has begun, and no time has come in yet.
    is_outdated: bool,
}

/// For transfers of about one length. Until it knows better, it takes the first way that is allowed.
#[derive(Clone, Copy)]
pub(crate) struct Tuner<const WAYS: usize> {
    ways: [Way; WAYS],
    uses: u32,
    /// The way on trial, and how many more uses it gets.
    trial: (usize, u8),
}

impl<const WAYS: usize> Default for Tuner<WAYS> {
    fn default() -> Self {
        Self { ways: [Way::default(); WAYS], uses: 0, trial: (0, 0) }
    }
}

impl<const WAYS: usize> Tuner<WAYS> {
    pub(crate) fn is_new(&self) -> bool {
        self.uses == 0
    }

    /// A new tuner that starts with what this one knows.
    pub(crate) fn successor(&self) -> Self {
        Self { ways: self.ways, ..Self::default() }
    }

    /// The way to take now, and whether to [time](Self::handle_time) it.
    #[inline]
    pub(crate) fn poll(&mut self, allowed: [bool; WAYS]) -> (usize, bool) {
        self.uses = self.uses.wrapping_add(1);
        let ways = || (0..WAYS).filter(|&way| allowed[way]);
        // A cost that is not known counts as the highest.
        let best = ways().min_by_key(|&way| self.ways[way].cost.wrapping_sub(1)).unwrap_or(0);
        if self.trial.1 == 0 || !allowed[self.trial.0] {
            self.trial =
                ways().find(|&way| self.is_due(way, best)).map_or((0, 0), |way| (way, TRIAL));
            self.ways[self.trial.0].is_outdated |= self.trial.1 > 0;
        }
        let (way, is_timed) = match self.trial {
            (_, 0) => (best, self.uses.is_multiple_of(TIME_EVERY)),
            (way, _) => (way, true),
        };
        self.trial.1 = self.trial.1.saturating_sub(1);
        (way, is_timed)
    }

    /// Periods are powers of two, so two ranks that exchange data try a way at the same time. A ring may
    /// be quick only then. They start short, since a way's first uses set it up.
    #[inline]
    fn is_due(&self, way: usize, best: usize) -> bool {
        let phase = self.uses.wrapping_sub(way as u32 * u32::from(TRIAL));
        phase.is_multiple_of(SOONEST) && phase > 0 && way != best && {
            let (cost, least) = (self.ways[way].cost, self.ways[best].cost.max(1));
            let repaid =
                u64::from(cost.saturating_sub(least)) * SHARE * u64::from(TRIAL) / u64::from(least);
            let period = (repaid.min(LATEST.into()) as u32).next_power_of_two();
            phase.is_power_of_two() || phase.is_multiple_of(period)
        }
    }

    /// Noise only lengthens a time, so a short one counts at once, and a long one in part.
    pub(crate) fn handle_time(&mut self, way: usize, time: Duration, len: usize) {
        let cost = (time.as_nanos() * 1024 / len.max(1) as u128).clamp(1, 1 << 30) as u32;
        let Way { cost: known, is_outdated, .. } = &mut self.ways[way];
        let is_first = std::mem::take(is_outdated) || *known == 0;
        *known = if is_first { cost } else { cost.min(*known + known.div_ceil(4)) };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each use moves a KiB, in the nanoseconds that `cost` gives for its way. Returns their sum.
    fn run(
        tuner: &mut Tuner<3>,
        allowed: [bool; 3],
        uses: usize,
        mut cost: impl FnMut(usize) -> u64,
    ) -> u64 {
        let take = |_| {
            let (way, is_timed) = tuner.poll(allowed);
            assert!(allowed[way]);
            let nanos = cost(way);
            if is_timed {
                tuner.handle_time(way, Duration::from_nanos(nanos), 1024);
            }
            nanos
        };
        (0..uses).map(take).sum()
    }

    #[test]
    fn it_stays_within_a_few_percent_of_the_quickest_way_as_the_costs_change() {
        let mut tuner = Tuner::default();
        for costs in [[30, 57, 60], [130, 57, 60], [35, 57, 24], [130, 57, 150], [50, 50, 50]] {
            run(&mut tuner, [true; 3], 1100, |way| costs[way]);
            let (sum, least) =
                (run(&mut tuner, [true; 3], 4000, |way| costs[way]), costs.iter().min().unwrap());
            assert!(sum <= least * 4000 * 104 / 100, "{sum} ns with {costs:?}");
        }
    }

    #[test]
    fn the_first_uses_take_the_first_way_that_is_allowed() {
        let mut tuner = Tuner::default();
        assert_eq!(run(&mut tuner, [false, true, true], 31, |way| way as u64), 31);
    }

    #[test]
    fn a_successor_starts_with_the_quickest_way_and_still_learns() {
        let mut tuner = Tuner::default();
        run(&mut tuner, [true; 3], 100, |way| [50, 60, 20][way]);
        let mut next = tuner.successor();
        assert!(next.is_new() && !tuner.is_new());
        assert_eq!(run(&mut next, [true; 3], 20, |way| [50, 60, 20][way]), 20 * 20);
        run(&mut next, [true; 3], 100, |way| [50, 60, 90][way]);
        assert_eq!(next.poll([true; 3]).0, 0);
    }

    #[test]
    fn a_way_that_is_quick_only_once_the_caches_are_warm_is_found() {
        let (mut tuner, mut last) = (Tuner::default(), 0);
        let mut cost = |way| match (std::mem::replace(&mut last, way), way) {
            (1, 1) => 30,
            (_, 1) => 130,
            _ => 60,
        };
        run(&mut tuner, [true, true, false], 100, &mut cost);
        assert!(run(&mut tuner, [true, true, false], 4000, &mut cost) < 4000 * 33);
    }

    #[test]
    fn an_interrupted_use_changes_nothing() {
        let (mut tuner, mut nth, mut slower) = (Tuner::default(), 0, 0);
        run(&mut tuner, [true, true, false], 4000, |way| {
            (nth, slower) = (nth + 1, slower + way);
            if nth % 64 == 0 { 300_000 } else { [20, 50][way] }
        });
        assert!(slower < 70, "{slower}");
    }

    #[test]
    fn a_way_that_has_to_wait_for_a_core_is_seldom_tried() {
        let (mut tuner, mut tries) = (Tuner::default(), 0);
        run(&mut tuner, [true, true, false], 10_000, |way| {
            tries += way;
            [50, 400_000][way]
        });
        assert_eq!(tries, 3 * 9);
    }
}
