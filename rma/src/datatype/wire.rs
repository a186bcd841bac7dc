//! Reads the strides that a peer sent. A [`Stride`] is written as its own bytes.

use zerocopy::FromBytes;

use super::Stride;

impl Stride {
    /// The bytes of one stride on the wire.
    pub const WIRE_SIZE: usize = size_of::<Self>();

    /// Takes one stride off the front of `wire`, which need not be aligned and stays put on error.
    ///
    /// The result has a [`span`](Self::span), and packs to between one and `room` bytes. Blocks may
    /// lie on top of each other, so it is `room`, not the span, that bounds the work.
    #[inline]
    pub fn decode(wire: &mut &[u8], room: usize) -> Option<Self> {
        let (stride, rest) = Self::read_from_prefix(wire).ok()?;
        stride.span().and(stride.bytes()).filter(|bytes| (1..=room).contains(bytes))?;
        *wire = rest;
        Some(stride)
    }
}
