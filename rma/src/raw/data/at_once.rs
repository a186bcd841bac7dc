//! Operations on adjacent bytes in mapped memory: a few checks, and then loads and stores.

use super::{MOST_UNDER_STRIPES, Place, Update, copy};
use crate::Op;
use crate::control::covering;
use crate::raw::RawWindow;
use crate::raw::target::Target;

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
/// fail, and else returns false. The caller's side has the count and the type of `place`. They let a
/// binding keep its error handling off the short path.
impl RawWindow {
    #[inline(always)]
    fn spot(&self, place: &Place<'_>) -> Option<Spot<'_>> {
        let (target, (0, len)) = (self.opened(place.rank)?, place.datatype.dense(place.count)?)
        else {
            return None;
        };
        let offset = place.displacement.checked_mul(target.unit)?;
        let fits = len.wrapping_sub(1) < target.size_at_once.checked_sub(offset)?;
        (fits && self.gives_access(target)).then_some(Spot { target, offset, len })
    }

    /// # Safety
    /// As for [`Self::put`].
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn try_put(&self, source: *const u8, place: Place<'_>) -> bool {
        // SAFETY: the caller's promise, and the spot is in the window.
        self.spot(&place).map(|spot| unsafe { copy(source, spot.address(), spot.len) }).is_some()
    }

    /// # Safety
    /// As for [`Self::get`].
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn try_get(&self, result: *mut u8, place: Place<'_>) -> bool {
        // SAFETY: the caller's promise, and the spot is in the window.
        self.spot(&place).map(|spot| unsafe { copy(spot.address(), result, spot.len) }).is_some()
    }

    /// # Safety
    /// As for [`Self::accumulate`].
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn try_accumulate(
        &self,
        op: Op,
        source: *const u8,
        result: Option<*mut u8>,
        place: Place<'_>,
    ) -> bool {
        let update =
            place.datatype.element().and_then(|scalar| Update::new(op, scalar, result.is_some()));
        // SAFETY: the caller's promise.
        update.is_some_and(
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
        let Some(spot) = self.spot(&place).filter(|spot| spot.len <= MOST_UNDER_STRIPES) else {
            return false;
        };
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
