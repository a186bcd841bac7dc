//! Type maps and the three ways to make new ones: repeat, shift and join. All overflow is caught here.

use super::DatatypeError::{self, Overflow};
use super::Stride;
use super::bounds::Bounds;
use super::fold::Folder;
use super::plan::Part;
use super::signature::Sequence;
use super::stride::Padding;
use crate::reduce::Scalar;

/// A type map: where its bytes are, what they hold, and its bounds. Its size fits an `isize`.
#[derive(Clone, Debug)]
pub(super) struct Shape {
    pub plan: Part,
    pub sequence: Sequence,
    pub bounds: Bounds,
}

impl Shape {
    const EMPTY: Self =
        Self { plan: Part::EMPTY, sequence: Sequence::EMPTY, bounds: Bounds::EMPTY };

    pub fn scalar(scalar: Scalar) -> Self {
        let block = Stride::new(0, scalar.size(), 0, 1);
        Self {
            plan: Part::plain(Stride { padding: Padding::of(scalar), ..block }),
            sequence: Sequence::of(scalar),
            bounds: Bounds {
                data: Some(0..scalar.reach() as isize),
                marks: None,
                align: scalar.align(),
            },
        }
    }

    /// `count` copies, `stride` bytes apart.
    pub fn repeat(&self, count: usize, stride: isize) -> Result<Self, DatatypeError> {
        if count == 0 {
            return Ok(Self::EMPTY);
        }
        let bounds = self.bounds.repeat(count, stride).ok_or(Overflow)?;
        let plan = match fitting(self.plan.size().checked_mul(count))? {
            0 => Part::EMPTY,
            _ => self.plan.repeat(count, stride),
        };
        Ok(Self { plan, sequence: self.sequence.repeat(count), bounds })
    }

    pub fn shift(self, by: isize) -> Result<Self, DatatypeError> {
        let bounds = self.bounds.shift(by).ok_or(Overflow)?;
        let plan = if bounds.data.is_some() { self.plan.shift(by) } else { self.plan };
        Ok(Self { plan, bounds, ..self })
    }

    /// Replaces the bounds with ones that stick.
    pub fn resize(mut self, lower_bound: isize, extent: isize) -> Result<Self, DatatypeError> {
        self.bounds.marks = Some(lower_bound..lower_bound.checked_add(extent).ok_or(Overflow)?);
        Ok(self)
    }

    /// The shapes one after another in the packed stream, each at its own offsets.
    pub fn join(
        shapes: impl Iterator<Item = Result<Self, DatatypeError>>,
    ) -> Result<Self, DatatypeError> {
        let Self { mut sequence, mut bounds, .. } = Self::EMPTY;
        let (mut folder, mut size) = (Folder::default(), 0_usize);
        for shape in shapes {
            let shape = shape?;
            size = fitting(size.checked_add(shape.plan.size()))?;
            bounds = bounds.union(&shape.bounds).ok_or(Overflow)?;
            sequence = sequence.then(shape.sequence);
            folder.push(shape.plan);
        }
        Ok(Self { plan: folder.finish(), sequence, bounds })
    }
}

/// A size, if it was computed without overflow and fits an `isize`.
fn fitting(size: Option<usize>) -> Result<usize, DatatypeError> {
    size.filter(|&size| size <= isize::MAX as usize).ok_or(Overflow)
}
