//! Why a datatype could not be made.

use super::Datatype;
use crate::reduce::Scalar;

/// Why a [`Datatype`] could not be made.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum DatatypeError {
    /// A size, offset or extent does not fit an `isize`.
    #[error("a size, offset or extent of the datatype overflows; check its counts and strides")]
    Overflow,
    /// Constructors nest deeper than [`Datatype::MAX_DEPTH`].
    #[error(
        "the datatype nests more than {} constructors; flatten it with `from_runs`",
        Datatype::MAX_DEPTH
    )]
    TooDeep,
    /// A subarray has no dimension, or its three lists differ in length.
    #[error(
        "a subarray needs a size, a subsize and a start for each of one or more dimensions, \
         but has {sizes}, {subsizes} and {starts}"
    )]
    Dimensions {
        /// How many sizes were given.
        sizes: usize,
        /// How many subsizes were given.
        subsizes: usize,
        /// How many starts were given.
        starts: usize,
    },
    /// A subarray does not lie inside its array.
    #[error("{subsize} elements from {start} do not fit the {size} of dimension {dimension}")]
    OutsideArray {
        /// The index of the dimension, as given.
        dimension: usize,
        /// The array's length in it.
        size: usize,
        /// The subarray's length in it.
        subsize: usize,
        /// Where the subarray starts in it.
        start: usize,
    },
    /// Byte runs do not divide into whole elements of their scalar.
    #[error("the run at offset {offset} does not hold a whole {scalar}")]
    PartialElement {
        /// Where the broken element starts.
        offset: isize,
        /// The scalar that the runs were said to hold.
        scalar: Scalar,
    },
}
