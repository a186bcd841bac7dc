//! Operations that the origin applies itself, by loads and stores.

use super::Target;
use super::nic::WORD;
use crate::control::{Control, Held, Mask, covering};
use crate::datatype::{Datatype, Stride};
use crate::op::{Action, Bytes, MOST_UNDER_STRIPES, Operation, Update, is_on_device};
use crate::{Error, Result, Via};
use ferry_btl::{Counter, Stall, racing};
use std::time::Duration;

/// Adjacent bytes of a target that this process may load and store. Its methods do an operation
/// only if that needs no context, no wait and no check that could fail, and else return false.
#[derive(Clone, Copy)]
pub(crate) struct Mapped<'a> {
    target: &'a Target,
    /// Where this process would have the window's first byte.
    base: *mut u8,
    /// In the window.
    offset: usize,
    len: usize,
}

impl Mapped<'_> {
    #[inline(always)]
    fn address(&self) -> *mut u8 {
        self.base.wrapping_add(self.offset)
    }

    /// # Safety
    /// The contract of the operations.
    #[inline(always)]
    pub(crate) unsafe fn try_apply(
        &self,
        via: Via<'_>,
        action: Action,
        (source, result): (*const u8, *mut u8),
    ) -> bool {
        // SAFETY: the caller's promise, and the bytes are in the window.
        unsafe {
            let (from, to) = match action {
                Action::Put => (source, self.address()),
                Action::Get => (self.address().cast_const(), result),
                Action::Update(update) => {
                    let is_done = self.try_update(update, source, result);
                    if is_done {
                        self.target.count(via, Counter::Atomics, self.len);
                    }
                    return is_done;
                }
            };
            match via {
                Via::Bound if !self.target.origin.settings.counts => {
                    racing::copy(from, to, self.len)
                }
                Via::Bound => self.target.copy_and_count(from, to, self.len, action.counter()),
                Via::Context(context) => {
                    racing::copy(from, to, self.len);
                    context.count_access(&self.target.segment, action.counter(), self.len);
                }
            }
        }
        true
    }

    #[inline(always)]
    unsafe fn try_update(&self, update: Update, source: *const u8, result: *mut u8) -> bool {
        let (Self { target, offset, len, .. }, at) = (*self, self.address());
        let (settings, rank) = (&target.origin.settings, target.origin.members.rank);
        if settings.is_lock_free {
            let is_intrinsic = len == update.scalar.size()
                && update.is_intrinsic(at)
                && !(settings.uses_nics && len == WORD);
            // SAFETY: the caller's promise, and the bytes are in the window.
            return is_intrinsic
                .then(|| unsafe { update.apply_atomically(at, source, result) })
                .is_some();
        }
        let Some(control) = target.control.as_ref().filter(|_| len <= MOST_UNDER_STRIPES) else {
            return false;
        };
        let mask = covering(offset as isize..(offset + len) as isize);
        let Ok(_held) = control.stripes().try_lock(mask, rank) else { return false };
        // SAFETY: as above.
        unsafe { update.apply(&Stride::new(0, len, 0, 1), at, source, result) };
        true
    }

    /// Updates one element with `combine`, which gets the old value and the source's, and returns
    /// the value to store, if any. `result` may be null.
    ///
    /// # Safety
    /// The contract of the operations, and the elements have the size of `T`.
    #[inline(always)]
    pub(crate) unsafe fn try_on_word<T: Copy>(
        &self,
        source: *const u8,
        result: *mut u8,
        combine: impl FnOnce(T, T) -> Option<T>,
    ) -> bool {
        let (Self { target, offset, len, .. }, at) = (*self, self.address().cast::<T>());
        // So aligned, it lies under one stripe.
        let is_word = len == size_of::<T>() && offset.is_multiple_of(size_of::<T>());
        let is_striped = is_word && !target.origin.settings.is_lock_free;
        let Some(control) = target.control.as_ref().filter(|_| is_striped) else { return false };
        // SAFETY: the caller's promise, and the bytes are in the window.
        let is_done =
            control.stripes().try_under_one(offset, target.origin.members.rank, || unsafe {
                let old = at.read_unaligned();
                if let Some(new) = combine(old, source.cast::<T>().read_unaligned()) {
                    at.write_unaligned(new);
                }
                if !result.is_null() {
                    result.cast::<T>().write_unaligned(old);
                }
            });
        if is_done {
            target.count(Via::Bound, Counter::Atomics, len);
        }
        is_done
    }
}

impl Target {
    /// `None` unless the bytes are mapped, in the window, and at least one.
    #[inline(always)]
    pub(crate) fn mapped(&self, bytes: Bytes) -> Option<Mapped<'_>> {
        self.within(self.mapped_size, bytes)
    }

    /// As [`Self::mapped`], for a caller that has not looked whether its buffers are a GPU's.
    #[inline(always)]
    pub(crate) fn mapped_for_any_buffer(&self, bytes: Bytes) -> Option<Mapped<'_>> {
        self.within(self.unchecked_size, bytes)
    }

    #[inline(always)]
    fn within(&self, size: usize, Bytes { displacement, len, .. }: Bytes) -> Option<Mapped<'_>> {
        // A multiplication that checks for overflow would take two more registers.
        let offset = (displacement <= self.last_displacement).then(|| displacement * self.unit)?;
        let fits = len.wrapping_sub(1) < size.checked_sub(offset)?;
        fits.then_some(Mapped { target: self, base: self.base, offset, len })
    }

    /// As [`Self::mapped`], for bytes in the attached piece that was used last.
    #[inline(always)]
    pub(crate) fn mapped_piece(
        &self,
        Bytes { displacement, len, .. }: Bytes,
    ) -> Option<Mapped<'_>> {
        let offset = displacement.checked_mul(self.unit)?;
        let base =
            self.last_piece(offset..offset.checked_add(len)?).flatten().filter(|_| len > 0)?;
        Some(Mapped { target: self, base, offset, len })
    }

    /// Counts an access that the engine has not seen. It takes no context to do so.
    #[inline(always)]
    pub(super) fn count(&self, via: Via<'_>, counter: Counter, len: usize) {
        match via {
            Via::Context(context) => context.count_access(&self.segment, counter, len),
            Via::Bound if self.origin.settings.counts => self.count_in_engine(counter, len),
            Via::Bound => {}
        }
    }

    #[cold]
    #[inline(never)]
    fn count_in_engine(&self, counter: Counter, len: usize) {
        self.origin.engine().count_access(&self.segment, counter, len);
    }

    /// It is apart so that a copy which is not counted saves no registers.
    ///
    /// # Safety
    /// As for [`racing::copy`].
    #[cold]
    #[inline(never)]
    unsafe fn copy_and_count(&self, from: *const u8, to: *mut u8, len: usize, counter: Counter) {
        // SAFETY: the caller's promise.
        unsafe { racing::copy(from, to, len) };
        self.count_in_engine(counter, len);
    }

    /// Applies an operation of any shape. False if its bytes are not in this process's reach.
    ///
    /// # Safety
    /// The contract of the operations, and the operation is located.
    pub(super) unsafe fn apply_in_memory(&self, operation: &Operation<'_>) -> Result<bool> {
        let span = &operation.span;
        // This process's own part has no base if it is dynamic, a GPU's, or created at address zero.
        let view = self.own.as_ref().filter(|_| !self.is_mapped()).map(|own| own.view());
        let own = view.as_ref().and_then(|view| view.base_of(span.clone()));
        let own = own.filter(|base| !is_on_device(base.wrapping_offset(span.start)));
        let Some(base) = own.or(self.is_mapped().then_some(self.base)) else { return Ok(false) };
        // SAFETY: the caller's promise, and the operation's span is in the window.
        unsafe { self.apply_at(base, operation) }.map(|()| true)
    }

    /// # Safety
    /// As for [`Self::apply_in_memory`], and this process has the operation's span at its offsets from `base`.
    pub(super) unsafe fn apply_at(&self, base: *mut u8, operation: &Operation<'_>) -> Result<()> {
        let Operation { action, source, result, place, start, ref span, .. } = *operation;
        let theirs = (place.datatype, base.wrapping_offset(start), place.count);
        // SAFETY: the caller's promise.
        unsafe {
            match action {
                Action::Put => Datatype::copy(theirs, (source.datatype, source.base, source.count)),
                Action::Get => Datatype::copy(
                    (result.datatype, result.base, result.count),
                    (place.datatype, theirs.1, place.count),
                ),
                Action::Update(_) => {
                    let control = self.control.as_ref().ok_or(ferry_btl::Error::Closed)?;
                    operation.in_pieces(|range, mut from, mut into| {
                        let span = match operation.run() {
                            Some(run) => run + range.start as isize..run + range.end as isize,
                            None => span.clone(),
                        };
                        let _held = self.hold_stripes(control, covering(span))?;
                        for stride in operation.strides(range) {
                            action.apply(
                                &stride,
                                base,
                                from,
                                into,
                                self.origin.settings.is_lock_free,
                            );
                            let len = stride.block * stride.count;
                            (from, into) = (from.wrapping_add(len), into.wrapping_add(len));
                        }
                        Ok(true)
                    })?;
                }
            }
        }
        Ok(())
    }

    /// While it waits it makes no progress, which would run code that wants the stripes it has.
    pub(super) fn hold_stripes<'a>(&self, control: &'a Control, mask: Mask) -> Result<Held<'a>> {
        let (members, mut tries, mut stall) = (&self.origin.members, 0u32, Stall::default());
        control.stripes().lock(mask, members.rank, |holder| {
            tries = tries.saturating_add(1);
            match tries {
                // Each try takes the cache line from the holder, so leave it alone for a while.
                ..64 => (0..8 << tries.min(3)).for_each(|_| std::hint::spin_loop()),
                64..256 => std::thread::yield_now(),
                _ if members.is_lost(holder) => return Err(Error::HolderLost { rank: holder }),
                _ => {
                    let what = || format!("rank {} to finish an accumulate", members.peers[holder]);
                    stall.warn_if_due(&members.engine, what);
                    std::thread::sleep(Duration::from_micros(tries.min(4000).into()) / 4)
                }
            }
            Ok(())
        })
    }
}
