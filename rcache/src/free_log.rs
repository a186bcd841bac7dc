//! Where a memory hook writes down what was freed.
//!
//! The slots are a set, not a ring, so a hook that is preempted half-way hides no later report
//! and makes nobody wait.

use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize};
use std::{array, fmt};

const GROUP: usize = u64::BITS as usize;

/// The frees that a [`Cache`](crate::Cache) has yet to apply. It is all that a memory hook needs.
#[repr(align(64))]
pub struct FreeLog {
    /// Raised by a hook when its report can be read, and lowered only when that has been applied.
    pending: AtomicU64,
    /// A report found no slot.
    overflowed: AtomicBool,
    groups: [Group; Self::CAPACITY / GROUP],
}

/// Slots, with a bit for each in both masks.
struct Group {
    /// Set by the hook that takes the slot, cleared by the reader when it has read it.
    claimed: AtomicU64,
    /// Set by that hook when it has written the slot.
    ready: AtomicU64,
    slots: [[AtomicUsize; 2]; GROUP],
}

impl FreeLog {
    /// How many reports may wait. One more invalidates the whole cache.
    pub const CAPACITY: usize = 1024;

    /// An empty one.
    #[expect(clippy::new_without_default, reason = "it is too large to be made by the way")]
    pub fn new() -> Self {
        Self {
            pending: AtomicU64::new(0),
            overflowed: AtomicBool::new(false),
            groups: array::from_fn(|_| Group {
                claimed: AtomicU64::new(0),
                ready: AtomicU64::new(0),
                slots: array::from_fn(|_| Default::default()),
            }),
        }
    }

    /// Reports that these bytes are about to lose their pages. No lookup that starts after this
    /// returns gets an earlier registration of any of them.
    ///
    /// It neither allocates, frees, blocks nor panics, so any thread may call it, inside malloc's
    /// locks, a signal handler or the cache itself.
    pub fn report(&self, address: usize, length: usize) {
        if length == 0 {
            return;
        }
        let end = address.saturating_add(length);
        if !self.groups.iter().any(|group| group.write(address, end)) {
            self.overflowed.store(true, Release);
        }
        self.pending.fetch_add(1, Release);
    }

    /// Whether every finished report has been applied.
    #[inline]
    pub fn is_applied(&self) -> bool {
        self.pending.load(Acquire) == 0
    }

    /// Applies every finished report, and tells whether the log had overflowed.
    ///
    /// Only one thread may drain at a time. `apply` may itself cause reports.
    pub fn drain(&self, mut apply: impl FnMut(Range<usize>)) -> bool {
        let finished = self.pending.load(Acquire);
        if finished == 0 {
            return false;
        }
        for group in &self.groups {
            group.drain(&mut apply);
        }
        let overflowed = self.overflowed.swap(false, Acquire);
        if overflowed {
            apply(0..usize::MAX);
        }
        // Last, because fronts trust their slots again as soon as this is 0.
        self.pending.fetch_sub(finished, Release);
        overflowed
    }
}

impl Group {
    fn write(&self, start: usize, end: usize) -> bool {
        // Slots freed meanwhile are not tried again, which bounds the loop.
        let mut taken = self.claimed.load(Relaxed);
        while let Some(slot) = self.slots.get(taken.trailing_ones() as usize) {
            let bit = 1 << taken.trailing_ones();
            let before = self.claimed.fetch_or(bit, Acquire);
            if before & bit == 0 {
                slot[0].store(start, Relaxed);
                slot[1].store(end, Relaxed);
                self.ready.fetch_or(bit, Release);
                return true;
            }
            taken |= before;
        }
        false
    }

    fn drain(&self, apply: &mut impl FnMut(Range<usize>)) {
        if self.ready.load(Relaxed) == 0 {
            return;
        }
        let ready = self.ready.swap(0, Acquire);
        let mut rest = ready;
        while let Some([start, end]) = self.slots.get(rest.trailing_zeros() as usize) {
            apply(start.load(Relaxed)..end.load(Relaxed));
            rest &= rest - 1;
        }
        self.claimed.fetch_and(!ready, Release);
    }
}

impl fmt::Debug for FreeLog {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FreeLog").field("pending", &self.pending).finish_non_exhaustive()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn drained(log: &FreeLog) -> Vec<(usize, usize)> {
        let mut ranges = Vec::new();
        log.drain(|range| ranges.push((range.start, range.end)));
        ranges
    }

    #[test]
    fn a_hook_stopped_half_way_hides_no_later_report() {
        let log = FreeLog::new();
        log.groups[0].claimed.store(1, Relaxed);
        log.report(10, 5);
        assert_eq!(drained(&log), [(10, 15)]);
        assert!(log.is_applied());
        assert_eq!(log.groups[0].claimed.load(Relaxed), 1);
    }

    #[test]
    fn a_report_stays_pending_until_it_has_been_applied() {
        let log = FreeLog::new();
        log.report(10, 5);
        log.drain(|_| {
            assert!(!log.is_applied());
            log.report(usize::MAX - 1, 9);
        });
        assert!(!log.is_applied());
        assert_eq!(drained(&log), [(usize::MAX - 1, usize::MAX)]);
        assert!(log.is_applied());
    }
}
