//! The lock of one rank's window: readers or one writer, taken without blocking, by ranks on the
//! host and by the target's service for the others.
//!
//! A locker that has to wait draws a ticket, and the oldest ticket is kept as the *claim*. While
//! there is one, nobody younger enters, so nobody starves. Unlike a place in a ticket lock, a claim
//! can be given up, or taken from a rank that has died.

use super::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// A claim is a ticket above a place.
pub(crate) const PLACE_BITS: u32 = 24;
const WRITER_SHIFT: u32 = 32;

#[derive(Default)]
#[repr(C, align(64))]
pub(crate) struct WindowLock {
    /// One more than the writer's place in the high half, or the number of readers in the low.
    holders: AtomicU64,
    /// The lowest [`Locker::claim`] that a waiter has asserted; 0 if none.
    claim: AtomicU64,
    tickets: AtomicU64,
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
    pub(crate) fn try_lock(&self, locker: &mut Locker, overtake: bool) -> bool {
        let claim = self.claim.load(Relaxed);
        let is_first = claim == 0 || locker.ticket != 0 && locker.claim() <= claim;
        if (is_first || overtake) && self.enter(locker) {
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

    #[inline]
    fn enter(&self, locker: &Locker) -> bool {
        let entered = |holders: u64| match locker.exclusive {
            true => (holders == 0).then_some((locker.place as u64 + 1) << WRITER_SHIFT),
            false => (holders >> WRITER_SHIFT == 0).then_some(holders + 1),
        };
        self.holders.fetch_update(Acquire, Relaxed, entered).is_ok()
    }

    #[inline]
    pub(crate) fn withdraw(&self, locker: &Locker) {
        if locker.ticket != 0 {
            let _ = self.claim.compare_exchange(locker.claim(), 0, Relaxed, Relaxed);
        }
    }

    #[inline]
    pub(crate) fn unlock(&self, exclusive: bool) {
        if exclusive {
            self.holders.store(0, Release);
        } else {
            self.holders.fetch_sub(1, Release);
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
