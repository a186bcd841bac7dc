//! Datatypes: where the elements of a buffer lie, as in MPI.
//!
//! A [`Datatype`] lists scalars and their byte offsets from a base address. Item `i` of several
//! is `i` extents further on. Their bytes in that order, without the gaps, are the *packed
//! stream*, which is what travels: two layouts exchange data when their scalars come in the same
//! order, wherever they lie.
//!
//! ```
//! use ferry_rma::datatype::Datatype;
//!
//! // One column of a 100 x 10 matrix of doubles, stored by rows.
//! let column = Datatype::vector(100, 1, 10, Datatype::of::<f64>())?;
//! assert_eq!(column.size(), 800);
//! assert_eq!(column.span(1), Some(0..7928));
//!
//! // With the extent of one double, consecutive items are consecutive columns.
//! let columns = Datatype::resized(&column, 0, 8)?;
//! assert_eq!(columns.span(10), Some(0..8000));
//! # Ok::<(), ferry_rma::datatype::DatatypeError>(())
//! ```
//!
//! A value-index pair takes its whole [`Scalar::size`] in the packed stream, with zeros for its
//! padding. In memory the padding is a gap like any other: it is never read or written.

mod blocks;
mod bounds;
mod construct;
mod cursor;
mod error;
mod fold;
mod plan;
mod runs;
mod shape;
mod signature;
mod stride;
#[cfg(test)]
mod tests;
mod transfer;
mod wire;

use std::ops::Range;
use std::sync::LazyLock;

pub use construct::Order;
pub use error::DatatypeError;
#[doc(hidden)]
pub use runs::Loop;
pub(crate) use signature::Signature;
pub(crate) use stride::Stride;

use crate::reduce::{Element, Scalar};
use shape::Shape;
use signature::Pattern;

/// The layout of one item. Immutable, compiled when it is made, and cheap to clone.
#[derive(Clone, Debug)]
pub struct Datatype {
    shape: Shape,
    size: usize,
    lower_bound: isize,
    extent: isize,
    /// The most items that form one run, without overflow.
    dense_limit: usize,
    pattern: Pattern,
    element: Option<Scalar>,
    depth: u8,
}

impl Datatype {
    /// How deep constructors may nest. A scalar is at depth 0, and each constructor adds one.
    pub const MAX_DEPTH: usize = 64;

    /// The type of one scalar.
    #[inline]
    pub fn scalar(scalar: Scalar) -> &'static Self {
        static SCALARS: LazyLock<[Datatype; Scalar::ALL.len()]> = LazyLock::new(|| {
            Scalar::ALL.map(|scalar| {
                Datatype::new(Shape::scalar(scalar), Some(scalar), 0)
                    .expect("one scalar cannot overflow")
            })
        });
        &SCALARS[scalar as usize]
    }

    /// The type of one `T`.
    #[inline]
    pub fn of<T: Element>() -> &'static Self {
        Self::scalar(T::SCALAR)
    }

    /// Works out, once, everything that an operation will ask.
    fn new(shape: Shape, element: Option<Scalar>, depth: u8) -> Result<Self, DatatypeError> {
        if usize::from(depth) > Self::MAX_DEPTH {
            return Err(DatatypeError::TooDeep);
        }
        let (lower_bound, extent) = shape.bounds.lower_and_extent()?;
        let size = shape.plan.size();
        let dense_limit = if size == 0 {
            usize::MAX
        } else if !shape.plan.is_run() {
            0
        } else if extent == size as isize {
            (isize::MAX - shape.plan.blocks.offset.max(0)) as usize / size
        } else {
            1
        };
        let pattern = shape.sequence.pattern();
        Ok(Self { shape, size, lower_bound, extent, dense_limit, pattern, element, depth })
    }

    /// The bytes that one item takes in the packed stream.
    #[inline]
    pub fn size(&self) -> usize {
        self.size
    }

    /// The distance in bytes from one item to the next.
    ///
    /// If the type or any type inside it was [resized](Self::resized), only those bounds count.
    /// Otherwise this is the length of the span, rounded up to the strictest alignment inside.
    #[inline]
    pub fn extent(&self) -> isize {
        self.extent
    }

    /// The offset at which the extent starts. It moves no data: see [`span`](Self::span) for that.
    #[inline]
    pub fn lower_bound(&self) -> isize {
        self.lower_bound
    }

    /// The scalar that the type is made of, if there is only one.
    ///
    /// A member without bytes counts only if no member has any.
    #[inline]
    pub fn element(&self) -> Option<Scalar> {
        self.element
    }

    /// The offset and length of `count` items, if they are one ascending run without a gap.
    ///
    /// No bytes at all are `(0, 0)`. Pairs with padding have gaps, and so are never dense.
    #[inline]
    pub fn dense(&self, count: usize) -> Option<(isize, usize)> {
        (count <= self.dense_limit).then(|| match self.size * count {
            0 => (0, 0),
            bytes => (self.shape.plan.blocks.offset, bytes),
        })
    }

    /// The offsets from the lowest to the highest byte that `count` items touch; `0..0` if none.
    ///
    /// `None` if an offset, the span's length or `count * size()` does not fit an `isize`.
    #[inline]
    pub fn span(&self, count: usize) -> Option<Range<isize>> {
        match isize::try_from(self.size.checked_mul(count)?).ok()? {
            0 => Some(0..0),
            _ => bounds::sweep(self.shape.bounds.data.clone()?, count, self.extent),
        }
    }

    /// What `count` items hold, wherever it lies. Takes constant time.
    #[inline]
    pub(crate) fn signature(&self, count: usize) -> Signature {
        Signature::new(self.pattern, self.size.saturating_mul(count))
    }
}
