//! Operations on adjacent bytes in mapped memory: a few checks, and then loads and stores.

use super::{Bytes, MOST_UNDER_STRIPES, Place, Update, copy};
use crate::control::covering;
use crate::raw::RawWindow;
use crate::raw::target::Target;
use crate::reduce::{Op, Scalar};
use ferry_btl::racing;

/// Bytes that this process may load and store right now.
struct Spot<'a> {
    target: &'a Target,
    /// In the window.
    offset: usize,
    len: usize,
}

impl Spot<'_> {
    #[inline(always)]
    fn address(&self) -> *mut u8 {
        self.target.base.wrapping_add(self.offset)
    }
}

/// Each of these does its operation only if that needs no context, no wait and no check that could
/// fail, and else returns false. They let a binding keep its error handling off the short path.
impl RawWindow {
    #[inline(always)]
    fn spot(&self, Bytes { rank, displacement, len }: Bytes) -> Option<Spot<'_>> {
        let target = self.opened(rank)?;
        let offset = displacement.checked_mul(target.unit)?;
        let fits = len.wrapping_sub(1) < target.size_at_once.checked_sub(offset)?;
        (fits && self.gives_access(target)).then_some(Spot { target, offset, len })
    }

    /// # Safety
    /// As for [`Self::put`].
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn try_put(&self, source: *const u8, bytes: Bytes) -> bool {
        // SAFETY: the caller's promise, and the spot is in the window.
        self.spot(bytes).map(|spot| unsafe { copy(source, spot.address(), spot.len) }).is_some()
    }

    /// # Safety
    /// As for [`Self::get`].
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn try_get(&self, result: *mut u8, bytes: Bytes) -> bool {
        // SAFETY: the caller's promise, and the spot is in the window.
        self.spot(bytes).map(|spot| unsafe { copy(spot.address(), result, spot.len) }).is_some()
    }

    /// As [`Self::try_put`], for a caller whose threads may race.
    #[inline(always)]
    pub(super) unsafe fn try_racing_put(&self, source: *const u8, bytes: Bytes) -> bool {
        // SAFETY: the caller's promise, and the spot is in the window.
        self.spot(bytes).map(|it| unsafe { racing::copy(source, it.address(), it.len) }).is_some()
    }

    /// As [`Self::try_get`], for a caller whose threads may race.
    #[inline(always)]
    pub(super) unsafe fn try_racing_get(&self, result: *mut u8, bytes: Bytes) -> bool {
        // SAFETY: the caller's promise, and the spot is in the window.
        self.spot(bytes).map(|it| unsafe { racing::copy(it.address(), result, it.len) }).is_some()
    }

    /// For the commonest atomics, on one element. `result` may be null.
    ///
    /// # Safety
    /// As for [`Self::accumulate`].
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn try_add(&self, source: *const u8, result: *mut u8, place: Place<'_>) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            match place.datatype.element() {
                Some(Scalar::I64 | Scalar::U64) => {
                    self.try_on_word(source, result, place, |a: u64, b| Some(a.wrapping_add(b)))
                }
                Some(Scalar::I32 | Scalar::U32) => {
                    self.try_on_word(source, result, place, |a: u32, b| Some(a.wrapping_add(b)))
                }
                Some(Scalar::F64) => {
                    self.try_on_word(source, result, place, |a: f64, b| Some(a + b))
                }
                _ => false,
            }
        }
    }

    /// # Safety
    /// As for [`Self::compare_swap`].
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn try_compare_swap(
        &self,
        expected: *const u8,
        new: *const u8,
        result: *mut u8,
        place: Place<'_>,
    ) -> bool {
        let swap = |old: u64, new| {
            // SAFETY: the caller's promise.
            (old == unsafe { expected.cast::<u64>().read_unaligned() }).then_some(new)
        };
        matches!(place.datatype.element(), Some(Scalar::I64 | Scalar::U64))
            // SAFETY: the caller's promise.
            && unsafe { self.try_on_word(new, result, place, swap) }
    }

    /// The elements of `place` have the size of `T`.
    #[inline(always)]
    unsafe fn try_on_word<T: Copy>(
        &self,
        source: *const u8,
        result: *mut u8,
        place: Place<'_>,
        combine: impl FnOnce(T, T) -> Option<T>,
    ) -> bool {
        // So aligned, it lies under one stripe.
        let is_word = |spot: &Spot<'_>| {
            spot.len == size_of::<T>() && spot.offset.is_multiple_of(size_of::<T>())
        };
        let spot = place.bytes().and_then(|bytes| self.spot(bytes));
        let Some(spot) = spot.filter(is_word).filter(|_| !self.is_lock_free) else {
            return false;
        };
        let (Some(control), at) = (&spot.target.control, spot.address().cast::<T>()) else {
            return false;
        };
        // SAFETY: the caller's promise, and the spot is in the window.
        control.stripes().try_under_one(spot.offset, self.rank(), || unsafe {
            let old = at.read_unaligned();
            if let Some(new) = combine(old, source.cast::<T>().read_unaligned()) {
                at.write_unaligned(new);
            }
            if !result.is_null() {
                result.cast::<T>().write_unaligned(old);
            }
        })
    }

    #[inline(always)]
    pub(super) unsafe fn try_accumulate(
        &self,
        op: Op,
        source: *const u8,
        result: Option<*mut u8>,
        place: Place<'_>,
    ) -> bool {
        let update =
            place.datatype.element().and_then(|scalar| Update::new(op, scalar, result.is_some()));
        // SAFETY: the caller's promise.
        update.map(|update| update.staged(self.allows_races)).is_some_and(
            #[inline(always)]
            |update| unsafe { self.try_update(update, source, result.unwrap_or_default(), place) },
        )
    }

    #[inline(always)]
    pub(super) unsafe fn try_update(
        &self,
        update: Update,
        source: *const u8,
        result: *mut u8,
        place: Place<'_>,
    ) -> bool {
        let bytes = place.bytes().filter(|bytes| bytes.len <= MOST_UNDER_STRIPES);
        let Some(spot) = bytes.and_then(|bytes| self.spot(bytes)) else { return false };
        let (at, offset, len) = (spot.address(), spot.offset, spot.len);
        if self.is_lock_free {
            let is_intrinsic = len == update.scalar.size()
                && update.is_intrinsic(at)
                && !(self.uses_nics && len == super::by_nic::WORD);
            // SAFETY: the caller's promise, and the spot is in the window.
            return is_intrinsic
                .then(|| unsafe { update.apply_atomically(at, source, result) })
                .is_some();
        }
        let Some(control) = &spot.target.control else { return false };
        let mask = covering(offset as isize..(offset + len) as isize);
        let Ok(_held) = control.stripes().try_lock(mask, self.rank()) else { return false };
        // SAFETY: as above.
        unsafe { update.apply(at, len, source, result) };
        true
    }
}
