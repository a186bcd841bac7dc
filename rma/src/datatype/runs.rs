//! Datatypes from a host that only tells where the bytes are.

use std::iter::{self, Peekable};

use super::DatatypeError::{self, Overflow, PartialElement};
use super::signature::Sequence;
use super::{Datatype, Shape};
use crate::reduce::Scalar;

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
        let mut runs = Runs { rest: runs.into_iter().fuse().peekable(), offset: 0, length: 0 };
        let unit = scalar.unwrap_or(Scalar::U8);
        // Hashing once at the end is much cheaper than hashing each run.
        let one = Shape { sequence: Sequence::Untyped, ..Shape::scalar(unit) };
        let mut shape =
            Shape::join(iter::from_fn(|| runs.elements(unit).transpose()).map(|found| {
                let (offset, count) = found?;
                one.repeat(count, unit.size() as isize)?.shift(offset)
            }))?;
        if let Some(scalar) = scalar {
            shape.sequence = Sequence::of(scalar).repeat(shape.plan.size() / scalar.size());
        }
        Self::new(shape.resize(lower_bound, extent)?, scalar, 1)
    }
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
