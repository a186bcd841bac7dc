//! MPI's type constructors.

use super::DatatypeError::{self, Overflow};
use super::{Datatype, Shape};

/// How the dimensions of an array are laid out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// The last index varies fastest.
    C,
    /// The first index varies fastest.
    Fortran,
}

/// Each constructor fails if a size, offset or extent does not fit an `isize`, or if the result
/// nests deeper than [`MAX_DEPTH`](Self::MAX_DEPTH).
impl Datatype {
    /// `count` items of `inner`, one extent apart.
    pub fn contiguous(count: usize, inner: &Self) -> Result<Self, DatatypeError> {
        inner.wrap(inner.items(count)?)
    }

    /// `count` blocks of `block` items, whose starts are `stride` extents of `inner` apart.
    pub fn vector(
        count: usize,
        block: usize,
        stride: isize,
        inner: &Self,
    ) -> Result<Self, DatatypeError> {
        Self::hvector(count, block, inner.extents(stride)?, inner)
    }

    /// `count` blocks of `block` items, whose starts are `stride` bytes apart.
    pub fn hvector(
        count: usize,
        block: usize,
        stride: isize,
        inner: &Self,
    ) -> Result<Self, DatatypeError> {
        inner.wrap(inner.items(block)?.repeat(count, stride)?)
    }

    /// Blocks given as `(items, displacement)`, the displacement in extents of `inner`.
    pub fn indexed(blocks: &[(usize, isize)], inner: &Self) -> Result<Self, DatatypeError> {
        let place = |&(items, at): &_| inner.items(items)?.shift(inner.extents(at)?);
        inner.wrap(Shape::join(blocks.iter().map(place))?)
    }

    /// Blocks given as `(items, displacement)`, the displacement in bytes.
    pub fn hindexed(blocks: &[(usize, isize)], inner: &Self) -> Result<Self, DatatypeError> {
        let place = |&(items, at): &_| inner.items(items)?.shift(at);
        inner.wrap(Shape::join(blocks.iter().map(place))?)
    }

    /// Members given as `(items, displacement, type)`, the displacement in bytes.
    ///
    /// The extent is padded as C pads a struct, unless a member was [resized](Self::resized).
    pub fn structure(members: &[(usize, isize, &Self)]) -> Result<Self, DatatypeError> {
        let shape =
            Shape::join(members.iter().map(|&(items, at, member)| member.items(items)?.shift(at)))?;
        let empty = shape.plan.size() == 0;
        let mut elements = members
            .iter()
            .filter(|(items, _, member)| empty || (*items > 0 && member.size > 0))
            .map(|(_, _, member)| member.element);
        let first = elements.next().flatten();
        let element = first.filter(|_| elements.all(|element| element == first));
        let deepest = members.iter().map(|(_, _, member)| member.depth).max();
        Self::new(shape, element, deepest.unwrap_or(0) + 1)
    }

    /// The box of `subsizes` items from `starts`, in an array of `sizes` items.
    ///
    /// The lower bound is 0 and the extent is the whole array's. Both stick, as if resized.
    pub fn subarray(
        sizes: &[usize],
        subsizes: &[usize],
        starts: &[usize],
        order: Order,
        inner: &Self,
    ) -> Result<Self, DatatypeError> {
        let dimensions = sizes.len();
        if dimensions == 0 || subsizes.len() != dimensions || starts.len() != dimensions {
            return Err(DatatypeError::Dimensions {
                sizes: dimensions,
                subsizes: subsizes.len(),
                starts: starts.len(),
            });
        }
        let (mut shape, mut stride) = (inner.shape.clone(), inner.extent);
        for step in 0..dimensions {
            let dimension = match order {
                Order::C => dimensions - 1 - step,
                Order::Fortran => step,
            };
            let (size, subsize, start) = (sizes[dimension], subsizes[dimension], starts[dimension]);
            if subsize > size || start > size - subsize {
                return Err(DatatypeError::OutsideArray { dimension, size, subsize, start });
            }
            let times =
                |n| isize::try_from(n).ok().and_then(|n| n.checked_mul(stride)).ok_or(Overflow);
            shape = shape.repeat(subsize, stride)?.shift(times(start)?)?;
            stride = times(size)?;
        }
        inner.wrap(shape.resize(0, stride)?)
    }

    /// The data of `inner` with other bounds, which every type built from the result obeys.
    pub fn resized(inner: &Self, lower_bound: isize, extent: isize) -> Result<Self, DatatypeError> {
        inner.wrap(inner.shape.clone().resize(lower_bound, extent)?)
    }

    fn items(&self, count: usize) -> Result<Shape, DatatypeError> {
        self.shape.repeat(count, self.extent)
    }

    fn extents(&self, count: isize) -> Result<isize, DatatypeError> {
        self.extent.checked_mul(count).ok_or(Overflow)
    }

    /// The type of a shape made from this type alone.
    fn wrap(&self, shape: Shape) -> Result<Self, DatatypeError> {
        Self::new(shape, self.element, self.depth + 1)
    }
}
