//! Datatypes from a host that only tells where the bytes are.

use std::cell::Cell;
use std::iter::{self, Peekable};
use std::ops::Range;

use super::DatatypeError::{self, Overflow, PartialElement, TooDeep};
use super::signature::Sequence;
use super::{Datatype, Shape};
use crate::reduce::Scalar;

/// An entry of a host's description of a layout: `count` copies, `stride` bytes apart.
#[derive(Clone, Copy, Debug, Default)]
pub struct Loop {
    /// How many copies there are.
    pub count: usize,
    /// The bytes from one copy to the next.
    pub stride: isize,
    /// If not 0, it repeats this many of the entries that follow, and not `run`.
    pub nested: usize,
    /// The offset and length of the bytes that it repeats.
    pub run: (isize, usize),
}

impl Datatype {
    /// The type whose data is these `(offset, length)` byte runs, in this order.
    ///
    /// Regular strides, nested ones too, are found again as the runs go by, so a regular type
    /// takes little memory however many runs it has. The bounds stick, as if resized.
    ///
    /// With a `scalar`, the runs must divide into whole elements, though they may be split or
    /// merged anywhere. They leave out the padding of a pair, as MPI's type map does:
    /// `MPI_DOUBLE_INT` is `(0, 12)`, and `MPI_SHORT_INT` is `(0, 2), (4, 4)`. Without a scalar
    /// the type is just these bytes: it matches any type of its size, and cannot be reduced.
    pub fn from_runs(
        runs: impl IntoIterator<Item = (isize, usize)>,
        scalar: Option<Scalar>,
        lower_bound: isize,
        extent: isize,
    ) -> Result<Self, DatatypeError> {
        let shape = Shape::join(elements(runs.into_iter(), scalar.unwrap_or(Scalar::U8)))?;
        Self::from_untyped(shape, scalar, lower_bound, extent)
    }

    /// As [`from_runs`](Self::from_runs), for a host whose description has `count` entries. It takes
    /// no time for each copy that an entry stands for. What is repeated must be whole elements.
    #[doc(hidden)]
    pub fn from_loops(
        entry: impl Fn(usize) -> Loop,
        count: usize,
        scalar: Option<Scalar>,
        lower_bound: isize,
        extent: isize,
    ) -> Result<Self, DatatypeError> {
        let shape = join_loops(&entry, 0..count, scalar.unwrap_or(Scalar::U8), 0)?;
        Self::from_untyped(shape, scalar, lower_bound, extent)
    }

    fn from_untyped(
        mut shape: Shape,
        scalar: Option<Scalar>,
        lower_bound: isize,
        extent: isize,
    ) -> Result<Self, DatatypeError> {
        if let Some(scalar) = scalar {
            shape.sequence = Sequence::of(scalar).repeat(shape.plan.size() / scalar.size());
        }
        Self::new(shape.resize(lower_bound, extent)?, scalar, 1)
    }
}

/// The shapes of the adjacent elements in `runs`. They are untyped, because hashing once at the end
/// is much cheaper than hashing each run.
fn elements(
    runs: impl Iterator<Item = (isize, usize)>,
    unit: Scalar,
) -> impl Iterator<Item = Result<Shape, DatatypeError>> {
    let mut runs = Runs { rest: runs.fuse().peekable(), offset: 0, length: 0 };
    let one = Shape { sequence: Sequence::Untyped, ..Shape::scalar(unit) };
    iter::from_fn(move || runs.elements(unit).transpose()).map(move |found| {
        let (offset, count) = found?;
        one.repeat(count, unit.size() as isize)?.shift(offset)
    })
}

fn join_loops(
    entry: &impl Fn(usize) -> Loop,
    indices: Range<usize>,
    unit: Scalar,
    depth: usize,
) -> Result<Shape, DatatypeError> {
    if depth > Datatype::MAX_DEPTH {
        return Err(TooDeep);
    }
    let next = Cell::new(indices.start);
    let peek = || (next.get() < indices.end).then(|| entry(next.get()));
    // Runs that are not repeated are read together, since a pair may lie in two of them.
    let take_single = || {
        let single = peek().filter(|it| it.count == 1 && it.nested == 0)?;
        next.set(next.get() + 1);
        Some(single.run)
    };
    let mut singles = elements(iter::from_fn(take_single), unit);
    Shape::join(iter::from_fn(|| {
        singles.next().or_else(|| {
            let (repeated, first) = (peek()?, next.get() + 1);
            next.set(first.saturating_add(repeated.nested).min(indices.end));
            let body = match repeated.nested {
                0 => Shape::join(elements(iter::once(repeated.run), unit)),
                _ => join_loops(entry, first..next.get(), unit, depth + 1),
            };
            singles = elements(iter::from_fn(take_single), unit);
            Some(body.and_then(|body| body.repeat(repeated.count, repeated.stride)))
        })
    }))
}

/// Cuts byte runs into elements.
struct Runs<I: Iterator> {
    rest: Peekable<I>,
    /// What is left of the current run. Its end and its length fit an `isize`.
    offset: isize,
    length: usize,
}

impl<I: Iterator<Item = (isize, usize)>> Runs<I> {
    /// The offset and number of the next adjacent elements. Pairs with padding come singly.
    fn elements(&mut self, scalar: Scalar) -> Result<Option<(isize, usize)>, DatatypeError> {
        self.refill()?;
        if self.length == 0 {
            return Ok(None);
        }
        let (offset, size, padding) = (self.offset, scalar.size(), scalar.padding());
        let count = if padding.is_empty() { (self.length / size).max(1) } else { 1 };
        for member in [0..padding.start, padding.end..count * size] {
            if member.is_empty() {
                continue;
            }
            self.refill()?;
            let in_place = offset.checked_add_unsigned(member.start) == Some(self.offset);
            if !in_place || self.length < member.len() {
                return Err(PartialElement { offset, scalar });
            }
            self.offset += member.len() as isize;
            self.length -= member.len();
        }
        Ok(Some((offset, count)))
    }

    /// Makes the current run as long as it can be. It stays empty only at the end.
    fn refill(&mut self) -> Result<(), DatatypeError> {
        while let Some((offset, length)) = self.rest.next_if(|&(offset, length)| {
            length == 0 || self.length == 0 || offset == self.offset + self.length as isize
        }) {
            if self.length == 0 {
                self.offset = offset;
            }
            self.length = self.length.saturating_add(length);
            let length = isize::try_from(self.length).map_err(|_| Overflow)?;
            self.offset.checked_add(length).ok_or(Overflow)?;
        }
        Ok(())
    }
}
