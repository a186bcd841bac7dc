//! Frames: the cheapest way to send bytes, for embedders that bring their own protocol.
//!
//! The sender writes a frame straight into the lane, and the receiver's handler reads it there. Frames
//! between two contexts keep their order. They have no priority, receipt or checksum, and are not
//! ordered against messages.

mod backlog;
mod receive;
mod send;

pub(crate) use backlog::Backlog;

use crate::{Port, Tag};

/// The longest frame, in bytes, on every lane.
pub const MAX_FRAME: usize = 65_000;

/// A frame that has arrived. It lasts until its handler returns.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    source: Port,
    tag: Tag,
    bytes: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Who sent it, and where an answer goes.
    #[inline]
    pub fn source(&self) -> Port {
        self.source
    }

    /// The tag that its sender gave it. The tags of frames and of messages are unrelated.
    #[inline]
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// Its bytes, which are aligned to 8.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}
