//! MPI's rules for the lower bound, upper bound and extent of a type map.

use std::ops::Range;

use super::DatatypeError;

/// All that the bounds of a type map depend on.
#[derive(Clone, Debug)]
pub(super) struct Bounds {
    /// The bytes touched, if any. The length fits an `isize`, so any two offsets can be subtracted.
    pub data: Option<Range<isize>>,
    /// The lowest lower and the highest upper bound set by resizing. They may be reversed.
    pub marks: Option<Range<isize>>,
    /// The strictest alignment of the scalars.
    pub align: usize,
}

impl Bounds {
    pub const EMPTY: Self = Self { data: None, marks: None, align: 1 };

    /// The bounds of `count` copies, which must be at least one, `stride` bytes apart.
    pub fn repeat(&self, count: usize, stride: isize) -> Option<Self> {
        self.map(|range| sweep(range, count, stride))
    }

    pub fn shift(&self, by: isize) -> Option<Self> {
        self.map(|range| measurable(range.start.checked_add(by)?..range.end.checked_add(by)?))
    }

    fn map(&self, change: impl Fn(Range<isize>) -> Option<Range<isize>>) -> Option<Self> {
        let change = |range: &Option<Range<isize>>| match range {
            Some(range) => change(range.clone()).map(Some),
            None => Some(None),
        };
        Some(Self { data: change(&self.data)?, marks: change(&self.marks)?, align: self.align })
    }

    pub fn union(&self, other: &Self) -> Option<Self> {
        let hull = |a: &Option<Range<isize>>, b: &Option<Range<isize>>| match (a, b) {
            (Some(a), Some(b)) => Some(a.start.min(b.start)..a.end.max(b.end)),
            _ => a.clone().or(b.clone()),
        };
        let union = Self {
            data: hull(&self.data, &other.data),
            marks: hull(&self.marks, &other.marks),
            align: self.align.max(other.align),
        };
        union.map(measurable)
    }

    pub fn lower_and_extent(&self) -> Result<(isize, isize), DatatypeError> {
        let (range, align) = match (&self.marks, &self.data) {
            (Some(marks), _) => return Ok((marks.start, marks.end - marks.start)),
            (None, Some(data)) => (data, self.align),
            (None, None) => return Ok((0, 0)),
        };
        let extent = isize::try_from(range.len().next_multiple_of(align));
        Ok((range.start, extent.map_err(|_| DatatypeError::Overflow)?))
    }
}

/// The range that `count` copies of `range` cover, `stride` bytes apart; `None` for no copies.
#[inline]
pub(super) fn sweep(range: Range<isize>, count: usize, stride: isize) -> Option<Range<isize>> {
    let last = isize::try_from(count.checked_sub(1)?).ok()?.checked_mul(stride)?;
    measurable(range.start.checked_add(last.min(0))?..range.end.checked_add(last.max(0))?)
}

#[inline]
fn measurable(range: Range<isize>) -> Option<Range<isize>> {
    range.end.checked_sub(range.start).map(|_| range)
}
