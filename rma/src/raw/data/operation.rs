//! An operation whose types, ranks and bounds have been checked.

use super::{Action, Items, Place};
use crate::datatype::Datatype;
use crate::raw::target::Target;
use crate::reduce::Scalar;
use crate::{Error, Result};
use ferry_btl::{Completion, Counter};
use std::ops::Range;

pub(crate) struct Operation<'a> {
    pub(super) action: Action,
    /// Empty if the action has none.
    pub(super) source: Items<'a>,
    pub(super) result: Items<'a>,
    pub(super) place: Place<'a>,
    pub(super) done: Option<&'a Completion>,
    /// The packed bytes that it moves at the target.
    pub(super) len: usize,
    /// The offset in the window that the target's type counts from.
    pub(super) start: isize,
    pub(super) span: Range<isize>,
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

/// The scalar that an accumulate works on.
pub(super) fn element_of(place: &Place<'_>) -> Result<Scalar> {
    let empty = (place.datatype.size() == 0 || place.count == 0).then_some(Scalar::U8);
    match place.datatype.element().or(empty) {
        Some(scalar) => Ok(scalar),
        None => Err(Error::TypeMismatch("the target of an accumulate holds one kind of element")),
    }
}

impl<'a> Operation<'a> {
    #[inline(always)]
    pub(super) fn new(
        action: Action,
        source: Items<'a>,
        result: Items<'a>,
        place: Place<'a>,
        done: Option<&'a Completion>,
    ) -> Result<Self> {
        let target = (place.datatype, place.count);
        let fetched = action.fetches().then(|| check_match(target, result.shape())).transpose()?;
        let sent = (action.source_len(1) > 0).then(|| check_match(source.shape(), target));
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

    /// Finds its bytes in the target's window. Those of a dynamic window are checked later.
    #[inline(always)]
    pub(super) fn locate(&mut self, target: &Target) -> Result<()> {
        let place = &self.place;
        let located = || {
            let start = isize::try_from(place.displacement.checked_mul(target.unit)?).ok()?;
            let span = match place.datatype.dense(place.count) {
                Some((offset, len)) => offset..offset + len as isize,
                None => place.datatype.span(place.count)?,
            };
            Some((start, start.checked_add(span.start)?..start.checked_add(span.end)?))
        };
        let Some(located) = located() else { return Err(Error::Overflow) };
        (self.start, self.span) = located;
        match &target.data {
            None if self.span.start < 0 => Err(Error::NotAttached),
            Some(_) if self.span.start < 0 || self.span.end as usize > target.size => {
                let (rank, span, size) = (target.place, self.span.clone(), target.size);
                Err(Error::OutOfRange { rank, span, size })
            }
            _ => Ok(()),
        }
    }

    /// The offset of its bytes in the window, if they are adjacent.
    #[inline]
    pub(super) fn run(&self) -> Option<isize> {
        self.place.datatype.dense(self.place.count).map(|(offset, _)| self.start + offset)
    }

    pub(super) fn counter(&self) -> Counter {
        match self.action {
            Action::Put => Counter::Puts,
            Action::Get => Counter::Gets,
            Action::Update(_) => Counter::Atomics,
        }
    }

    /// Writes the source that goes with these bytes of the packed stream.
    ///
    /// # Safety
    /// The source is readable, and `to` has room.
    #[inline]
    pub(super) unsafe fn pack(&self, range: Range<usize>, to: *mut u8) {
        let (source, len) = (&self.source, self.action.source_len(range.len()));
        // SAFETY: the caller's promise.
        unsafe {
            match source.run() {
                _ if len == 0 => {}
                Some(from) => super::copy(from.add(range.start), to, len),
                None => source.datatype.pack(source.base, source.count, range, to),
            }
        }
    }
}
