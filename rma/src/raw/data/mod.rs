//! Operations. Adjacent bytes in mapped memory are dealt with here and now; [`route`] finds the way
//! for everything else.

mod action;
mod calls;
mod direct;
mod operation;
mod route;
mod work;

pub(super) use operation::Operation;
pub(super) use work::Work;

use super::RawWindow;
use super::target::Target;
use crate::control::covering;
use crate::datatype::Datatype;
use crate::reduce::{Op, Scalar};
use crate::{Result, Via};
use action::{Action, Update};
use ferry_btl::{Completion, Counter};
use operation::element_of;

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

impl<'a> Items<'a> {
    /// `count` items of `datatype` from `base`. They are written only if they are a result.
    #[inline]
    pub fn new(base: *const u8, count: usize, datatype: &'a Datatype) -> Self {
        Self { base: base.cast_mut(), count, datatype }
    }

    #[inline]
    fn none(datatype: &'a Datatype) -> Self {
        Self::new(std::ptr::null(), 0, datatype)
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

/// Adjacent bytes that this process may load and store right now.
struct Spot<'a> {
    target: &'a Target,
    /// In the window.
    offset: usize,
    /// From the base of the items.
    shift: isize,
    len: usize,
}

impl Spot<'_> {
    #[inline(always)]
    fn address(&self) -> *mut u8 {
        self.target.base.wrapping_add(self.offset)
    }

    #[inline(always)]
    fn count(&self, via: Via<'_>, counter: Counter) -> Result<()> {
        if let (Via::Context(context), Some(data)) = (via, &self.target.data) {
            context.count_access(&data.remote, counter, self.len);
        }
        Ok(())
    }
}

/// Each operation uses the caller's memory until `done` is, or until a flush, local or not, or the
/// end of its epoch. Its effect at the target is there after a flush or the end of the epoch.
///
/// Their common safety contract: the source is readable and the result writable for that long, and
/// is not used meanwhile; an accumulate's source is copied at once. Neither overlaps the target's items, nor each other.
impl RawWindow {
    #[inline(always)]
    fn spot(&self, via: &Via<'_>, place: &Place<'_>) -> Option<Spot<'_>> {
        let target = self.opened(place.rank)?;
        let (shift, len) = place.datatype.dense(place.count)?;
        let offset = place.displacement.checked_mul(target.unit)?.checked_add_signed(shift)?;
        let fits = len.wrapping_sub(1) < target.size.checked_sub(offset)?;
        let may = self.gives_access(target) && (self.skips_context || !via.is_bound());
        (fits && may && !target.base.is_null()).then_some(Spot { target, offset, shift, len })
    }

    /// Copies `source` to `place`.
    ///
    /// # Safety
    /// The common contract above.
    #[inline(always)]
    pub unsafe fn put(
        &self,
        via: Via<'_>,
        source: Items<'_>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and the spot is in the window.
        unsafe {
            match self.spot(&via, &place).filter(|_| source.is_like(&place)) {
                Some(spot) => {
                    copy(source.base.wrapping_offset(spot.shift), spot.address(), spot.len);
                    spot.count(via, Counter::Puts)
                }
                None => {
                    self.route(via, Action::Put, source, Items::none(place.datatype), place, done)
                }
            }
        }
    }

    /// Copies `place` to `result`.
    ///
    /// # Safety
    /// The common contract above.
    #[inline(always)]
    pub unsafe fn get(
        &self,
        via: Via<'_>,
        result: Items<'_>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and the spot is in the window.
        unsafe {
            match self.spot(&via, &place).filter(|_| result.is_like(&place)) {
                Some(spot) => {
                    copy(spot.address(), result.base.wrapping_offset(spot.shift), spot.len);
                    spot.count(via, Counter::Gets)
                }
                None => {
                    self.route(via, Action::Get, Items::none(place.datatype), result, place, done)
                }
            }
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
        via: Via<'_>,
        op: Op,
        source: Items<'_>,
        result: Option<Items<'_>>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let scalar = place.datatype.element().map_or_else(|| element_of(&place), Ok)?;
        let update = Update::reduce(op, scalar, result.is_some())?;
        // SAFETY: the caller's promise.
        unsafe { self.update(via, update, source, result, place, done) }
    }

    /// Stores `new` in one integer if that equals `expected`; `result` gets what was there before.
    /// `place` is one item of a [scalar type](Datatype::scalar).
    ///
    /// # Safety
    /// The common contract above, but `new` and `expected` are free on return.
    #[inline(always)]
    pub unsafe fn compare_and_swap(
        &self,
        via: Via<'_>,
        new: *const u8,
        expected: *const u8,
        result: *mut u8,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let size = place.datatype.element().map_or(0, Scalar::size);
        if place.datatype.dense(place.count) != Some((0, size)) {
            return Err(crate::Error::TypeMismatch("a compare-and-swap works on one element"));
        }
        let (update, mut both) = (Update::compare_and_swap(element_of(&place)?)?, [0u8; 16]);
        let like_place = |base| Items::new(base, place.count, place.datatype);
        // SAFETY: the caller's promise. An integer has at most 8 bytes, and the source of an
        // update is always copied before it returns.
        unsafe {
            copy(new, both.as_mut_ptr(), size);
            copy(expected, both.as_mut_ptr().add(size), size);
            self.update(
                via,
                update,
                like_place(both.as_ptr()),
                Some(like_place(result)),
                place,
                done,
            )
        }
    }

    #[inline(always)]
    unsafe fn update(
        &self,
        via: Via<'_>,
        update: Update,
        source: Items<'_>,
        result: Option<Items<'_>>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let alike = (source.is_like(&place) || !update.writes())
            && result.is_none_or(|it| it.is_like(&place));
        let result = result.unwrap_or(Items::none(place.datatype));
        if let Some(spot) =
            self.spot(&via, &place).filter(|spot| alike && spot.len <= MOST_UNDER_STRIPES)
            && let Some(control) = &spot.target.control
        {
            let (at, len) = (spot.address(), spot.len);
            let [from, into] = [source, result].map(|items| items.base.wrapping_offset(spot.shift));
            if !self.is_lock_free {
                let mask = covering(spot.offset as isize..(spot.offset + len) as isize);
                let _held = self.hold_stripes(control, mask)?;
                // SAFETY: the caller's promise, and the spot is in the window.
                unsafe { update.apply(at, len, from, into) };
                return spot.count(via, Counter::Atomics);
            }
            if len == update.scalar.size() && update.is_intrinsic(at) {
                // SAFETY: as above.
                unsafe { update.apply_atomically(at, from, into) };
                return spot.count(via, Counter::Atomics);
            }
        }
        // SAFETY: the caller's promise.
        unsafe { self.route(via, Action::Update(update), source, result, place, done) }
    }
}
