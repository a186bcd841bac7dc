//! The locks that make accumulates atomic against each other, whoever applies them. Each covers
//! every 32nd granule of the target's addresses.

use super::AtomicU32;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const GRANULE_BITS: u32 = 14;

/// A bit for each stripe.
pub(crate) type Mask = u32;

#[derive(Default)]
#[repr(C, align(64))]
struct Stripe {
    /// One more than the holder's place; 0 if it is free.
    holder: AtomicU32,
}

#[derive(Default)]
#[repr(C)]
pub(crate) struct Stripes([Stripe; Mask::BITS as usize]);

/// Frees its stripes when it is dropped.
pub(crate) struct Held<'a>(&'a Stripes, Mask);

/// The stripes of a span that is not empty.
#[inline(always)]
pub(crate) fn covering(span: Range<isize>) -> Mask {
    let (first, last) = (span.start >> GRANULE_BITS, (span.end - 1) >> GRANULE_BITS);
    let further = (last - first).clamp(0, Mask::BITS as isize - 1) as u32;
    (Mask::MAX >> (Mask::BITS - 1 - further)).rotate_left(first as u32)
}

impl Stripes {
    /// Takes all of them, or none and names the holder that is in the way.
    #[inline(always)]
    pub(crate) fn try_lock(&self, mask: Mask, place: usize) -> Result<Held<'_>, usize> {
        let mut held = Held(self, 0);
        held.try_adding(mask, place).map(|()| held)
    }

    /// Runs `work` under the stripe of this offset, if that is free.
    #[inline(always)]
    pub(crate) fn try_under_one(&self, offset: usize, place: usize, work: impl FnOnce()) -> bool {
        let holder = &self.0[(offset >> GRANULE_BITS) % self.0.len()].holder;
        let is_taken = holder.compare_exchange(0, place as u32 + 1, Acquire, Relaxed).is_ok();
        if is_taken {
            work();
            holder.store(0, Release);
        }
        is_taken
    }

    /// Takes them in ascending order, and keeps those it has while it waits.
    pub(crate) fn lock<E>(
        &self,
        mask: Mask,
        place: usize,
        mut pause: impl FnMut(usize) -> Result<(), E>,
    ) -> Result<Held<'_>, E> {
        let mut held = Held(self, 0);
        while let Err(holder) = held.try_adding(mask, place) {
            pause(holder)?;
        }
        Ok(held)
    }
}

impl Held<'_> {
    #[inline(always)]
    fn try_adding(&mut self, mask: Mask, place: usize) -> Result<(), usize> {
        while let missing @ 1.. = mask & !self.1 {
            let index = missing.trailing_zeros();
            let holder = &self.0.0[index as usize].holder;
            let taken = holder.compare_exchange(0, place as u32 + 1, Acquire, Relaxed);
            taken.map_err(|holder| holder as usize - 1)?;
            self.1 |= 1 << index;
        }
        Ok(())
    }
}

impl Drop for Held<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        while self.1 != 0 {
            self.0.0[self.1.trailing_zeros() as usize].holder.store(0, Release);
            self.1 &= self.1 - 1;
        }
    }
}
