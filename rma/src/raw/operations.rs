//! The calls that move data. Each first tries the short path, for adjacent bytes of the same type on
//! both sides, and else checks the operation in full.

use super::{Bytes, Items, Place, RawWindow};
use crate::op::{Action, Operation, Update, is_on_device};
use crate::reduce::{Op, Scalar};
use crate::target::Mapped;
use crate::{Error, Result, Via};
use ferry_btl::{Completion, device};
use std::ptr::{null, null_mut};

/// Each operation uses the caller's memory until `done` is, or until a flush, local or not, or the
/// end of its epoch. Its effect at the target is there after a flush or the end of the epoch.
///
/// Their common safety contract: the source is readable and the result writable for that long, and
/// is not used meanwhile; an accumulate's source is copied at once. Neither overlaps the target's
/// items, nor each other. Either may be a GPU's, but not in part.
impl RawWindow {
    /// Copies `source` to `place`.
    ///
    /// # Safety
    /// The common contract above.
    #[inline]
    pub unsafe fn put(
        &self,
        via: Via<'_>,
        source: Items<'_>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.operate(via, Action::Put, (Some(source), None), place, done) }
    }

    /// Copies `place` to `result`.
    ///
    /// # Safety
    /// The common contract above.
    #[inline]
    pub unsafe fn get(
        &self,
        via: Via<'_>,
        result: Items<'_>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.operate(via, Action::Get, (None, Some(result)), place, done) }
    }

    /// Combines `source` into `place`, atomically for each element. With a `result`, that gets what
    /// was there before. [`Op::NoOp`] ignores the source.
    ///
    /// # Safety
    /// The common contract above.
    #[inline(always)]
    pub unsafe fn accumulate(
        &self,
        via: Via<'_>,
        op: Op,
        source: Items<'_>,
        result: Option<Items<'_>>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let update = Update::reduce(op, place.element()?, result.is_some())?;
        let action = Action::Update(update.staged(self.allows_races));
        // SAFETY: the caller's promise.
        unsafe { self.operate(via, action, (Some(source), result), place, done) }
    }

    /// Stores `new` in one integer if that equals `expected`; `result` gets what was there before.
    /// `place` is one item of a [scalar type](crate::Datatype::scalar).
    ///
    /// # Safety
    /// The common contract above, but `new` and `expected` are free on return.
    #[inline(always)]
    pub unsafe fn compare_swap(
        &self,
        via: Via<'_>,
        expected: *const u8,
        new: *const u8,
        result: *mut u8,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let is_one = |scalar: &Scalar| place.bytes().is_some_and(|it| it.len == scalar.size());
        let Some(scalar) = place.datatype.element().filter(is_one) else {
            return Err(Error::TypeMismatch("a compare-and-swap works on one element"));
        };
        let action = Action::Update(Update::compare_swap(scalar)?.staged(self.allows_races));
        let (mut both, items) =
            ([0u8; 16], |base| Some(Items::new(base, place.count, place.datatype)));
        // SAFETY: the caller's promise. An integer has at most 8 bytes, and the source of an
        // update is always copied before it returns.
        unsafe {
            device::copy(new, both.as_mut_ptr(), scalar.size())?;
            device::copy(expected, both.as_mut_ptr().add(scalar.size()), scalar.size())?;
            self.operate(via, action, (items(both.as_ptr()), items(result)), place, done)
        }
    }

    /// As [`Self::put`], with no datatype to look at.
    ///
    /// # Safety
    /// The common contract above.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn put_bytes(&self, mut via: Via<'_>, from: *const u8, bytes: Bytes) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.try_short(via.again(), Action::Put, (from, null_mut()), bytes, None) {
                return Ok(());
            }
            let (source, place) = bytes.with(from);
            self.check_and_start(
                via,
                Action::Put,
                (source, Items::none(place.datatype)),
                place,
                None,
            )
        }
    }

    /// As [`Self::get`], with no datatype to look at.
    ///
    /// # Safety
    /// The common contract above.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn get_bytes(&self, mut via: Via<'_>, into: *mut u8, bytes: Bytes) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.try_short(via.again(), Action::Get, (null(), into), bytes, None) {
                return Ok(());
            }
            let (result, place) = bytes.with(into);
            self.check_and_start(
                via,
                Action::Get,
                (Items::none(place.datatype), result),
                place,
                None,
            )
        }
    }

    #[inline(always)]
    unsafe fn operate(
        &self,
        mut via: Via<'_>,
        action: Action,
        (source, result): (Option<Items<'_>>, Option<Items<'_>>),
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let is_like = |items: Option<Items<'_>>| items.is_none_or(|it| it.is_like(&place));
        let (is_alike, none) = (is_like(source) && is_like(result), Items::none(place.datatype));
        let (source, result) = (source.unwrap_or(none), result.unwrap_or(none));
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(bytes) = place.bytes().filter(|_| is_alike)
                && self.try_short(via.again(), action, (source.base, result.base), bytes, done)
            {
                return Ok(());
            }
            self.check_and_start(via, action, (source, result), place, done)
        }
    }

    /// False if it has done nothing. It never counts in `done`, so no call that fetches may have one.
    #[inline(always)]
    unsafe fn try_short(
        &self,
        via: Via<'_>,
        action: Action,
        buffers: (*const u8, *mut u8),
        bytes: Bytes,
        done: Option<&Completion>,
    ) -> bool {
        let Some(target) = self.epoch.accessible(bytes.rank) else { return false };
        if action.source_len(1) > 0 && is_on_device(buffers.0)
            || action.fetches() && is_on_device(buffers.1)
        {
            return false;
        }
        // SAFETY: the caller's promise.
        unsafe {
            if target.is_mapped() {
                let Some(mapped) = target.mapped(bytes) else { return false };
                return mapped.try_apply(via, action, buffers);
            }
            if let Some(mapped) = target.mapped_piece(bytes) {
                return mapped.try_apply(via, action, buffers);
            }
            !(done.is_some() && action.fetches()) && target.try_call(via, action, buffers, bytes)
        }
    }

    #[inline(never)]
    unsafe fn check_and_start(
        &self,
        mut via: Via<'_>,
        action: Action,
        (source, result): (Items<'_>, Items<'_>),
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let target = self.epoch.targets.get(place.rank)?;
        let mut operation = Operation::new(action, source, result, place, done)?;
        if operation.len == 0 {
            return self.epoch.check_access(place.rank);
        }
        target.locate(&mut operation)?;
        target.prepare(&via)?;
        let has_device =
            action.source_len(1) > 0 && source.are_on_device() || result.are_on_device();
        // SAFETY: the caller's promise.
        unsafe {
            if self.epoch.accessible(place.rank).is_none() {
                // A CPU applies what travels with a lock request.
                let for_cpu = Some(&operation)
                    .filter(|it| !has_device && target.update_for_nic(it).is_none());
                if self.passive.open_access(&self.epoch, &mut via, target, for_cpu)? {
                    return Ok(());
                }
                // Now that the target is open, the first operation of an epoch is like the others.
                let is_alike = (action.source_len(1) == 0 || source.is_like(&place))
                    && (!action.fetches() || result.is_like(&place));
                if let Some(bytes) = place.bytes().filter(|_| is_alike)
                    && self.try_short(via.again(), action, (source.base, result.base), bytes, done)
                {
                    return Ok(());
                }
            }
            if has_device {
                target.start_with_device(via, &operation)
            } else {
                target.start(via, &operation)
            }
        }
    }
}

/// Each of these does its operation only if that needs no context, no wait and no check that could
/// fail, and else returns false. They let a binding keep its error handling off the short path.
#[doc(hidden)]
impl RawWindow {
    #[inline(always)]
    fn mapped(&self, bytes: Bytes) -> Option<Mapped<'_>> {
        self.epoch.accessible(bytes.rank)?.mapped_for_any_buffer(bytes)
    }

    /// # Safety
    /// As for [`Self::put`].
    #[inline(always)]
    pub unsafe fn try_put(&self, source: *const u8, bytes: Bytes) -> bool {
        let Some(mapped) = self.mapped(bytes) else { return false };
        // SAFETY: the caller's promise.
        unsafe { mapped.try_apply(Via::Bound, Action::Put, (source, null_mut())) }
    }

    /// # Safety
    /// As for [`Self::get`].
    #[inline(always)]
    pub unsafe fn try_get(&self, result: *mut u8, bytes: Bytes) -> bool {
        let Some(mapped) = self.mapped(bytes) else { return false };
        // SAFETY: the caller's promise.
        unsafe { mapped.try_apply(Via::Bound, Action::Get, (null(), result)) }
    }

    /// For the commonest atomics, on one element. `result` may be null.
    ///
    /// # Safety
    /// As for [`Self::accumulate`].
    #[inline(always)]
    pub unsafe fn try_add(&self, source: *const u8, result: *mut u8, place: Place<'_>) -> bool {
        let Some(mapped) = place.bytes().and_then(|it| self.mapped(it)) else { return false };
        // SAFETY: the caller's promise.
        unsafe {
            match place.datatype.element() {
                Some(Scalar::I64 | Scalar::U64) => {
                    mapped.try_on_word(source, result, |a: u64, b| Some(a.wrapping_add(b)))
                }
                Some(Scalar::I32 | Scalar::U32) => {
                    mapped.try_on_word(source, result, |a: u32, b| Some(a.wrapping_add(b)))
                }
                Some(Scalar::F64) => mapped.try_on_word(source, result, |a: f64, b| Some(a + b)),
                _ => false,
            }
        }
    }

    /// # Safety
    /// As for [`Self::compare_swap`].
    #[inline(always)]
    pub unsafe fn try_compare_swap(
        &self,
        expected: *const u8,
        new: *const u8,
        result: *mut u8,
        place: Place<'_>,
    ) -> bool {
        let Some(mapped) = place.bytes().and_then(|it| self.mapped(it)) else { return false };
        // SAFETY: the caller's promise.
        unsafe {
            let swap =
                |old: u64, new| (old == expected.cast::<u64>().read_unaligned()).then_some(new);
            matches!(place.datatype.element(), Some(Scalar::I64 | Scalar::U64))
                && mapped.try_on_word(new, result, swap)
        }
    }
}
