//! Reads the strides that a peer sent. A [`Stride`] is written as its own bytes.

use std::ops::Range;

use zerocopy::FromBytes;

use super::Stride;
use crate::reduce::Scalar;

/// Why a stride from a peer was refused.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum StrideError {
    #[error("the message ends inside a layout; check that every rank runs the same ferry")]
    Truncated,
    #[error("the layout {0:?} is malformed; check that every rank runs the same ferry")]
    Malformed(Stride),
    #[error("the layout moves {bytes} bytes, but the message has room for {room}")]
    TooLong { bytes: usize, room: usize },
    #[error("the layout touches the bytes {span:?}, but only {within:?} are exposed")]
    OutOfRange { span: Range<isize>, within: Range<isize> },
    #[error("the layout's blocks are not whole elements of {0}")]
    PartialElement(Scalar),
}

impl Stride {
    /// The bytes of one stride on the wire.
    pub const WIRE_SIZE: usize = size_of::<Self>();

    /// Takes one stride off the front of `wire`, which need not be aligned and stays put on error.
    ///
    /// The result touches only offsets `within`, packs to at most `room` bytes, and
    /// [`holds`](Self::holds) the `scalar`, if one is given. Blocks may lie on top of each other,
    /// so it is `room`, not `within`, that bounds the work.
    #[inline]
    pub fn decode(
        wire: &mut &[u8],
        within: Range<isize>,
        room: usize,
        scalar: Option<Scalar>,
    ) -> Result<Self, StrideError> {
        let (stride, rest) = Self::read_from_prefix(wire).map_err(|_| StrideError::Truncated)?;
        let (Some(bytes @ 1..), Some(span)) = (stride.bytes(), stride.span()) else {
            return Err(StrideError::Malformed(stride));
        };
        if bytes > room {
            return Err(StrideError::TooLong { bytes, room });
        }
        // A piece that is all padding touches nothing, wherever it lies.
        if !span.is_empty() && (span.start < within.start || span.end > within.end) {
            return Err(StrideError::OutOfRange { span, within });
        }
        if let Some(scalar) = scalar.filter(|&scalar| !stride.holds(scalar)) {
            return Err(StrideError::PartialElement(scalar));
        }
        *wire = rest;
        Ok(stride)
    }
}
