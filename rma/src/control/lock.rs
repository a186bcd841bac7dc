//! The lock of one rank's window: readers or one writer, taken without blocking, by ranks on the
//! host and by the target's service for the others.
//!
//! A locker that has to wait draws a ticket, and the oldest ticket is kept as the *claim*. While
//! there is one, nobody younger enters, so nobody starves. Unlike a place in a ticket lock, a claim
//! can be given up, or taken from a rank that has died.
//!
//! It is a big-reader lock: a reader marks its own place and then only reads the lock's word, so ranks
//! that all take every lock do not pass its cache line around. A writer takes the word and then looks
//! at the marks. Each does its store before its load, so at least one of the two sees the other.

use super::AtomicU64;
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

/// A claim is a ticket above a place.
pub(crate) const PLACE_BITS: u32 = 24;
const WRITER_SHIFT: u32 = 32;

#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct WindowLock {
    /// One more than the writer's place in the high half. Or else, in the low half, the groups of places
    /// that have had a reader since the last writer, which spares the next a look at the others.
    holders: AtomicU64,
    /// The lowest [`Locker::claim`] that a waiter has asserted; 0 if none.
    claim: AtomicU64,
    tickets: AtomicU64,
}

/// The marks of the places that hold a lock shared, or are about to. All accesses are sequentially
/// consistent.
pub(crate) trait Readers {
    /// The bit of its group.
    fn group_of(&self, place: usize) -> u32;
    fn mark(&self, place: usize);
    fn unmark(&self, place: usize);
    fn has_any_in(&self, groups: u32) -> bool;
}

#[derive(Clone, Copy)]
pub(crate) struct Locker {
    pub(crate) place: usize,
    pub(crate) exclusive: bool,
    /// 0 until it has had to wait.
    pub(crate) ticket: u64,
}

impl Locker {
    #[inline]
    pub(crate) fn new(place: usize, exclusive: bool) -> Self {
        Self { place, exclusive, ticket: 0 }
    }

    #[inline]
    fn claim(&self) -> u64 {
        self.ticket << PLACE_BITS | self.place as u64
    }
}

impl WindowLock {
    /// With `overtake`, claims are ignored. After a failure, try again or [`Self::withdraw`].
    #[inline(always)]
    pub(crate) fn try_lock(
        &self,
        readers: &impl Readers,
        locker: &mut Locker,
        overtake: bool,
    ) -> bool {
        let claim = self.claim.load(Relaxed);
        let is_first = claim == 0 || locker.ticket != 0 && locker.claim() <= claim;
        if (is_first || overtake) && self.enter(readers, locker) {
            self.withdraw(locker);
            return true;
        }
        if locker.ticket == 0 {
            let most = u64::MAX >> PLACE_BITS;
            locker.ticket = self.tickets.fetch_add(1, Relaxed) % most + 1;
        }
        if claim == 0 || locker.claim() < claim {
            // If this fails, the next try sees why.
            let _ = self.claim.compare_exchange(claim, locker.claim(), Relaxed, Relaxed);
        }
        false
    }

    #[inline(always)]
    fn enter(&self, readers: &impl Readers, &Locker { place, exclusive, .. }: &Locker) -> bool {
        let Ok(groups) = u32::try_from(self.holders.load(Relaxed)) else { return false };
        if !exclusive {
            return self.enter_as_reader(readers, place);
        }
        let has_readers = || groups != 0 && readers.has_any_in(groups);
        let writer = (place as u64 + 1) << WRITER_SHIFT;
        // The first look keeps a writer that waits out of the way of readers that may pass it.
        if has_readers()
            || self.holders.compare_exchange(groups.into(), writer, SeqCst, Relaxed).is_err()
        {
            return false;
        }
        let is_late = has_readers();
        if is_late {
            self.holders.store(groups.into(), Release);
        }
        !is_late
    }

    #[inline(always)]
    fn enter_as_reader(&self, readers: &impl Readers, place: usize) -> bool {
        let group = u64::from(readers.group_of(place));
        readers.mark(place);
        let listed = |it: u64| (it >> WRITER_SHIFT == 0 && it & group == 0).then_some(it | group);
        let (Ok(holders) | Err(holders)) = self.holders.fetch_update(SeqCst, SeqCst, listed);
        let has_writer = holders >> WRITER_SHIFT != 0;
        if has_writer {
            readers.unmark(place);
        }
        !has_writer
    }

    #[inline]
    pub(crate) fn withdraw(&self, locker: &Locker) {
        if locker.ticket != 0 {
            let _ = self.claim.compare_exchange(locker.claim(), 0, Relaxed, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn unlock(&self, readers: &impl Readers, place: usize, exclusive: bool) {
        if exclusive {
            self.holders.store(0, Release);
        } else {
            readers.unmark(place);
        }
    }

    pub(crate) fn last_ticket(&self) -> u64 {
        self.tickets.load(Relaxed)
    }

    pub(crate) fn writer(&self) -> Option<usize> {
        ((self.holders.load(Relaxed) >> WRITER_SHIFT) as usize).checked_sub(1)
    }

    /// The waiter that is next, as far as [`Self::withdraw`] needs it.
    pub(crate) fn claimant(&self) -> Option<Locker> {
        let claim = self.claim.load(Relaxed);
        let place = (claim & ((1 << PLACE_BITS) - 1)) as usize;
        (claim != 0).then_some(Locker { place, exclusive: false, ticket: claim >> PLACE_BITS })
    }
}
