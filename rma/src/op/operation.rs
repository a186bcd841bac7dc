//! An operation whose types, ranks and bounds have been checked.

use super::{Action, Items, Place};
use crate::datatype::{Datatype, Stride};
use crate::{Error, Result};
use ferry_btl::{Completion, racing};
use smallvec::SmallVec;
use std::ops::Range;

/// The most bytes that are updated under one hold of the stripes.
pub(crate) const MOST_UNDER_STRIPES: usize = 64 << 10;

pub(crate) struct Operation<'a> {
    pub(crate) action: Action,
    /// Empty if the action has none, as is the result.
    pub(crate) source: Items<'a>,
    pub(crate) result: Items<'a>,
    pub(crate) place: Place<'a>,
    pub(crate) done: Option<&'a Completion>,
    /// The packed bytes that it moves at the target.
    pub(crate) len: usize,
    /// The offset in the window that the target's type counts from.
    pub(crate) start: isize,
    /// The offsets in the window from its lowest to its highest byte.
    pub(crate) span: Range<isize>,
}

/// Room for packed bytes. A small operation allocates nothing.
#[derive(Default)]
pub(crate) struct Scratch(SmallVec<[u8; 64]>);

impl Scratch {
    pub(crate) fn room(&mut self, len: usize) -> *mut u8 {
        self.0.reserve(len);
        self.0.as_mut_ptr()
    }
}

/// As in a message, the receiving side may have room for more.
#[inline]
fn check_match(from: (&Datatype, usize), to: (&Datatype, usize)) -> Result<usize> {
    match from.0.dense(from.1).filter(|_| std::ptr::eq(from.0, to.0) && from.1 == to.1) {
        Some((_, len)) => Ok(len),
        None => check_unlike(from, to),
    }
}

fn check_unlike(from: (&Datatype, usize), to: (&Datatype, usize)) -> Result<usize> {
    let len = |(datatype, count): (&Datatype, usize)| {
        datatype.span(count).map(|_| datatype.size() * count).ok_or(Error::Overflow)
    };
    let (sent, room) = (len(from)?, len(to)?);
    let agree = match (from.0.element(), to.0.element()) {
        _ if sent == room => from.0.signature(from.1).matches(&to.0.signature(to.1)),
        (Some(from), Some(to)) => from == to || sent == 0,
        _ => true,
    };
    match () {
        () if sent > room => Err(Error::TypeMismatch("the data is longer than the room for it")),
        () if !agree => Err(Error::TypeMismatch("the two sides hold different elements")),
        () => Ok(sent),
    }
}

impl<'a> Operation<'a> {
    #[inline(always)]
    pub(crate) fn new(
        action: Action,
        source: Items<'a>,
        result: Items<'a>,
        place: Place<'a>,
        done: Option<&'a Completion>,
    ) -> Result<Self> {
        let target = (place.datatype, place.count);
        let fetched = action
            .fetches()
            .then(|| check_match(target, (result.datatype, result.count)))
            .transpose()?;
        let sent = (action.source_len(1) > 0)
            .then(|| check_match((source.datatype, source.count), target));
        let len = match (sent.transpose()?, fetched) {
            (Some(sent), Some(fetched)) if sent != fetched => {
                return Err(Error::TypeMismatch("the source and the target differ in length"));
            }
            (sent, fetched) => sent.or(fetched).unwrap_or(0),
        };
        if let Action::Update(update) = action {
            let differs = |items: &Items<'_>| {
                items.count > 0 && items.datatype.element() != Some(update.scalar)
            };
            if len > 0 && (update.writes() && differs(&source) || differs(&result)) {
                return Err(Error::TypeMismatch(
                    "an accumulate has one kind of element throughout",
                ));
            }
        }
        Ok(Self { action, source, result, place, done, len, start: 0, span: 0..0 })
    }

    /// Finds its bytes in a part of `size` bytes. A dynamic part has no size, and is checked later.
    #[inline(always)]
    pub(crate) fn locate(&mut self, unit: usize, size: Option<usize>) -> Result<()> {
        let place = &self.place;
        let located = || {
            let start = isize::try_from(place.displacement.checked_mul(unit)?).ok()?;
            let span = match place.datatype.dense(place.count) {
                Some((offset, len)) => offset..offset + len as isize,
                None => place.datatype.span(place.count)?,
            };
            Some((start, start.checked_add(span.start)?..start.checked_add(span.end)?))
        };
        let Some(located) = located() else { return Err(Error::Overflow) };
        (self.start, self.span) = located;
        match size {
            None if self.span.start < 0 => Err(Error::NotAttached),
            Some(size) if self.span.start < 0 || self.span.end as usize > size => {
                Err(Error::OutOfRange { rank: place.rank, span: self.span.clone(), size })
            }
            _ => Ok(()),
        }
    }

    /// The offset of its bytes in the window, if they are adjacent.
    #[inline]
    pub(crate) fn run(&self) -> Option<isize> {
        self.place.datatype.dense(self.place.count).map(|(offset, _)| self.start + offset)
    }

    /// The blocks that hold these bytes of the packed stream, at their offsets in the window.
    pub(crate) fn strides(&self, range: Range<usize>) -> impl Iterator<Item = Stride> {
        let strides = self.place.datatype.strides(self.place.count, range);
        strides.map(|it| Stride { offset: it.offset.wrapping_add(self.start), ..it })
    }

    /// Writes the source that goes with these bytes of the packed stream.
    ///
    /// # Safety
    /// The source is readable, and `to` has room.
    #[inline]
    pub(crate) unsafe fn pack(&self, range: Range<usize>, to: *mut u8) {
        let (source, len) = (&self.source, self.action.source_len(range.len()));
        // SAFETY: the caller's promise.
        unsafe {
            match source.run() {
                _ if len == 0 => {}
                Some(from) => racing::copy(from.add(range.start), to, len),
                None => source.datatype.pack(source.base, source.count, range, to),
            }
        }
    }

    /// Calls `apply` for each piece of the packed stream, with its source and its result packed.
    /// It stops at a piece that `apply` declines, and returns how many bytes precede that.
    ///
    /// # Safety
    /// The contract of the operations.
    pub(crate) unsafe fn in_pieces(
        &self,
        mut apply: impl FnMut(Range<usize>, *const u8, *mut u8) -> Result<bool>,
    ) -> Result<usize> {
        let (source, result) = (self.source.run(), self.result.run());
        let (mut sources, mut results) = (Scratch::default(), Scratch::default());
        for start in (0..self.len).step_by(MOST_UNDER_STRIPES) {
            let range = start..self.len.min(start + MOST_UNDER_STRIPES);
            let from =
                source.map_or_else(|| sources.room(range.len()), |it| it.wrapping_add(start));
            let into =
                result.map_or_else(|| results.room(range.len()), |it| it.wrapping_add(start));
            // SAFETY: the caller's promise, and the scratch has room.
            unsafe {
                if source.is_none() {
                    self.pack(range.clone(), from);
                }
                if !apply(range.clone(), from, into)? {
                    return Ok(start);
                }
                if result.is_none() {
                    self.result.datatype.unpack(self.result.base, self.result.count, range, into);
                }
            }
        }
        Ok(self.len)
    }
}
