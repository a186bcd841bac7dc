//! A dissemination barrier on flags in mapped memory: in each round a PE stores to one partner
//! and waits for another. A flag holds the number of the last barrier, so it is never reset.

use super::Base;
use crate::Result;
use ferry_btl::barrier;
use parking_lot::Mutex;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Teams beyond this many use messages.
const SLOTS: usize = 1024;
const MOST_ROUNDS: usize = 16;
/// Cache lines are fetched in pairs.
const FLAG_SPACING: usize = 128;
/// What the flags take behind the heap. Only the pages of slots that are used cost memory.
pub(super) const ROOM: usize = SLOTS * MOST_ROUNDS * FLAG_SPACING;

/// Which sets of flags this PE has free. Each member of a team chooses its own.
pub(super) struct Slots(Mutex<Vec<usize>>);

impl Default for Slots {
    fn default() -> Self {
        Self(Mutex::new((0..SLOTS).rev().collect()))
    }
}

impl Base {
    fn flag(&self, heap: usize, slot: usize, round: usize) -> usize {
        heap + self.memory.heap_len() + (slot * MOST_ROUNDS + round) * FLAG_SPACING
    }

    /// A slot with its flags cleared, if this PE can do its part in a barrier among `ranks`.
    pub(super) fn take_slot(&self, ranks: &[usize]) -> Option<usize> {
        let maps_all = ranks.iter().all(|&rank| self.memory.heap_of(rank).is_some());
        let slot =
            (maps_all && ranks.len() <= 1 << MOST_ROUNDS).then(|| self.slots.0.lock().pop())??;
        for round in 0..MOST_ROUNDS {
            word(self.flag(self.memory.heap() as usize, slot, round)).store(0, Release);
        }
        Some(slot)
    }

    /// Every store to the slot has arrived, since this PE has waited for each.
    pub(super) fn return_slot(&self, slot: usize) {
        self.slots.0.lock().push(slot);
    }
}

fn word<'a>(flag: usize) -> &'a AtomicU64 {
    // SAFETY: flags are aligned, and stay mapped as long as the `Base` that every caller holds.
    unsafe { AtomicU64::from_ptr(flag as *mut u64) }
}

pub(super) struct FlagBarrier {
    /// The partner's flag and ours.
    rounds: Vec<(usize, usize)>,
    passed: AtomicU64,
}

impl FlagBarrier {
    /// From each member's rank and slot. `None` unless all have one.
    pub(super) fn new(base: &Base, members: &[(usize, usize)], place: usize) -> Option<Self> {
        members.iter().all(|&(_, slot)| slot < SLOTS).then_some(())?;
        let flag = |place: usize, round| {
            let (rank, slot) = members[place];
            Some(base.flag(base.memory.heap_of(rank)?, slot, round))
        };
        let rounds = barrier::rounds(2, place, members.len())
            .map(|round| Some((flag(round.to().next()?, round.index)?, flag(place, round.index)?)));
        Some(Self { rounds: rounds.collect::<Option<_>>()?, passed: AtomicU64::new(0) })
    }

    #[inline]
    pub(super) fn wait(&self, base: &Base) -> Result<()> {
        let number = self.passed.load(Relaxed) + 1;
        self.passed.store(number, Relaxed);
        self.rounds.iter().try_for_each(|&(theirs, ours)| {
            word(theirs).store(number, Release);
            base.wait_for(true, || word(ours).load(Acquire) >= number)
        })
    }
}
