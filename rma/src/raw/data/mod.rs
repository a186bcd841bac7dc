//! Operations. Adjacent bytes in mapped memory are dealt with [`at_once`], and a few elsewhere
//! are [`short`]; [`route`] finds the way for everything else.

mod action;
mod at_once;
mod by_nic;
mod calls;
mod direct;
mod operation;
mod route;
mod short;
mod work;

pub(super) use operation::Operation;
pub(super) use work::Run;
pub(crate) use work::Work;

use super::RawWindow;
use crate::datatype::Datatype;
use crate::reduce::{Op, Scalar};
use crate::{Result, Via};
use action::{Action, Update};
use ferry_btl::{Completion, Counter};
use operation::element_of;
use std::ptr::{null, null_mut};

/// The most bytes that are updated under one hold of the stripes.
const MOST_UNDER_STRIPES: usize = 64 << 10;

/// Items in the caller's memory.
#[derive(Clone, Copy, Debug)]
pub struct Items<'a> {
    base: *mut u8,
    count: usize,
    datatype: &'a Datatype,
}

/// Items in a rank's part of a window.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    rank: usize,
    displacement: usize,
    count: usize,
    datatype: &'a Datatype,
}

/// Adjacent bytes in a rank's part of a window.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Bytes {
    pub rank: usize,
    pub displacement: usize,
    pub len: usize,
}

impl<'a> Items<'a> {
    /// `count` items of `datatype` from `base`. They are written only if they are a result.
    #[inline]
    pub fn new(base: *const u8, count: usize, datatype: &'a Datatype) -> Self {
        Self { base: base.cast_mut(), count, datatype }
    }

    #[inline]
    fn none(datatype: &'a Datatype) -> Self {
        Self::new(null(), 0, datatype)
    }

    pub(crate) fn datatype(&self) -> &'a Datatype {
        self.datatype
    }

    fn shape(&self) -> (&Datatype, usize) {
        (self.datatype, self.count)
    }

    /// Their first byte, if they are adjacent.
    #[inline]
    fn run(&self) -> Option<*mut u8> {
        self.datatype.dense(self.count).map(|(offset, _)| self.base.wrapping_offset(offset))
    }

    #[inline]
    fn is_like(&self, place: &Place<'_>) -> bool {
        std::ptr::eq(self.datatype, place.datatype) && self.count == place.count
    }
}

impl<'a> Place<'a> {
    /// `count` items of `datatype`, from `displacement` of that rank's units.
    #[inline]
    pub fn new(rank: usize, displacement: usize, count: usize, datatype: &'a Datatype) -> Self {
        Self { rank, displacement, count, datatype }
    }

    /// Its bytes, if they are adjacent and start at the displacement.
    #[inline(always)]
    fn bytes(&self) -> Option<Bytes> {
        let (0, len) = self.datatype.dense(self.count)? else { return None };
        Some(Bytes { rank: self.rank, displacement: self.displacement, len })
    }
}

impl Bytes {
    /// As items, and those of the same length at `base`.
    #[inline]
    fn with(self, base: *const u8) -> (Items<'static>, Place<'static>) {
        let byte = Datatype::of::<u8>();
        (Items::new(base, self.len, byte), Place::new(self.rank, self.displacement, self.len, byte))
    }
}

/// `ptr::copy`, without the call for a word.
///
/// # Safety
/// As for `ptr::copy`.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
            _ => std::ptr::copy(from, to, len),
        }
    }
}

/// Each operation uses the caller's memory until `done` is, or until a flush, local or not, or the
/// end of its epoch. Its effect at the target is there after a flush or the end of the epoch.
///
/// Their common safety contract: the source is readable and the result writable for that long, and
/// is not used meanwhile; an accumulate's source is copied at once. Neither overlaps the target's
/// items, nor each other.
impl RawWindow {
    /// Copies `source` to `place`.
    ///
    /// # Safety
    /// The common contract above.
    #[inline]
    pub unsafe fn put(
        &self,
        mut via: Via<'_>,
        source: Items<'_>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(bytes) = place.bytes().filter(|_| source.is_like(&place)) {
                if self.try_racing_put(source.base, bytes) {
                    return self.count(via, Counter::Puts, &place);
                }
                if self.try_short(via.again(), Action::Put, (source.base, null_mut()), bytes) {
                    return Ok(());
                }
            }
            self.route(via, Action::Put, source, Items::none(place.datatype), place, done)
        }
    }

    /// Copies `place` to `result`.
    ///
    /// # Safety
    /// The common contract above.
    #[inline]
    pub unsafe fn get(
        &self,
        mut via: Via<'_>,
        result: Items<'_>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(bytes) = place.bytes().filter(|_| result.is_like(&place)) {
                if self.try_racing_get(result.base, bytes) {
                    return self.count(via, Counter::Gets, &place);
                }
                let buffers = (null(), result.base);
                if done.is_none() && self.try_short(via.again(), Action::Get, buffers, bytes) {
                    return Ok(());
                }
            }
            self.route(via, Action::Get, Items::none(place.datatype), result, place, done)
        }
    }

    /// As [`Self::put`], with no datatype to look at.
    ///
    /// # Safety
    /// The common contract above.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn put_bytes(
        &self,
        mut via: Via<'_>,
        source: *const u8,
        bytes: Bytes,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.try_put(source, bytes) {
                return self.count(via, Counter::Puts, &bytes.with(source).1);
            }
            if self.try_short(via.again(), Action::Put, (source, null_mut()), bytes) {
                return Ok(());
            }
            let (items, place) = bytes.with(source);
            self.route(via, Action::Put, items, Items::none(place.datatype), place, None)
        }
    }

    /// As [`Self::get`], with no datatype to look at.
    ///
    /// # Safety
    /// The common contract above.
    #[doc(hidden)]
    #[inline(always)]
    pub unsafe fn get_bytes(&self, mut via: Via<'_>, result: *mut u8, bytes: Bytes) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.try_get(result, bytes) {
                return self.count(via, Counter::Gets, &bytes.with(result).1);
            }
            if self.try_short(via.again(), Action::Get, (null(), result), bytes) {
                return Ok(());
            }
            let (items, place) = bytes.with(result);
            self.route(via, Action::Get, Items::none(place.datatype), items, place, None)
        }
    }

    /// Combines `source` into `place`, atomically for each element. With a `result`, that gets what
    /// was there before. [`Op::NoOp`] ignores the source.
    ///
    /// # Safety
    /// The common contract above.
    #[inline(always)]
    pub unsafe fn accumulate(
        &self,
        mut via: Via<'_>,
        op: Op,
        source: Items<'_>,
        result: Option<Items<'_>>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let alike = source.is_like(&place) && result.is_none_or(|it| it.is_like(&place));
        // SAFETY: the caller's promise.
        unsafe {
            if alike && self.try_accumulate(op, source.base, result.map(|it| it.base), place) {
                return self.count(via, Counter::Atomics, &place);
            }
            let update = Update::reduce(op, element_of(&place)?, result.is_some())?
                .staged(self.allows_races);
            let result = result.unwrap_or(Items::none(place.datatype));
            let (action, buffers) =
                (Action::Update(update), (source.base.cast_const(), result.base));
            let is_awaited = done.is_some() && action.fetches();
            if let Some(bytes) = place.bytes().filter(|_| alike && !is_awaited)
                && self.try_short(via.again(), action, buffers, bytes)
            {
                return Ok(());
            }
            self.route(via, action, source, result, place, done)
        }
    }

    /// Stores `new` in one integer if that equals `expected`; `result` gets what was there before.
    /// `place` is one item of a [scalar type](Datatype::scalar).
    ///
    /// # Safety
    /// The common contract above, but `new` and `expected` are free on return.
    #[inline(always)]
    pub unsafe fn compare_swap(
        &self,
        mut via: Via<'_>,
        expected: *const u8,
        new: *const u8,
        result: *mut u8,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let is_one =
            |scalar: &Scalar| place.datatype.dense(place.count) == Some((0, scalar.size()));
        let Some(scalar) = place.datatype.element().filter(is_one) else {
            return Err(crate::Error::TypeMismatch("a compare-and-swap works on one element"));
        };
        let (update, mut both) =
            (Update::compare_swap(scalar)?.staged(self.allows_races), [0u8; 16]);
        let like_place = |base| Items::new(base, place.count, place.datatype);
        // SAFETY: the caller's promise. An integer has at most 8 bytes, and the source of an
        // update is always copied before it returns.
        unsafe {
            copy(new, both.as_mut_ptr(), scalar.size());
            copy(expected, both.as_mut_ptr().add(scalar.size()), scalar.size());
            if self.try_update(update, both.as_ptr(), result, place) {
                return self.count(via, Counter::Atomics, &place);
            }
            let (action, buffers) = (Action::Update(update), (both.as_ptr(), result));
            if let Some(bytes) = place.bytes().filter(|_| done.is_none())
                && self.try_short(via.again(), action, buffers, bytes)
            {
                return Ok(());
            }
            self.route(via, action, like_place(both.as_ptr()), like_place(result), place, done)
        }
    }

    #[inline(always)]
    fn count(&self, via: Via<'_>, counter: Counter, place: &Place<'_>) -> Result<()> {
        if let Via::Context(context) = via
            && let Some(data) = self.opened(place.rank).and_then(|target| target.data.as_ref())
        {
            context.count_access(&data.remote, counter, place.count * place.datatype.size());
        }
        Ok(())
    }
}
