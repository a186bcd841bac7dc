//! Active messages: a tag, a header and a payload, in order between each pair of contexts.

mod dispatch;
mod inbox;
mod send;

pub(crate) use dispatch::Tags;
pub(crate) use inbox::Inbox;
pub use send::Posted;

use crate::bytes::Buffer;
use crate::context::{Card, SERVICE};
use crate::{Error, Rank, Result};
use std::sync::Arc;

/// Chooses the handler of a message.
pub type Tag = u16;

/// The largest tag.
pub const MAX_TAG: Tag = 4095;

/// The longest header, in bytes.
pub const MAX_HEADER: usize = 256;

#[inline]
pub(crate) fn check_tag(tag: Tag) -> Result<usize> {
    if tag <= MAX_TAG { Ok(tag.into()) } else { Err(Error::NoSuchTag { tag }) }
}

/// A context of some rank. A rank alone converts to its context 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Port {
    pub(crate) rank: Rank,
    pub(crate) context: usize,
}

impl Port {
    /// The context need not be in use yet: its messages wait for it.
    #[inline]
    pub fn new(rank: Rank, context: usize) -> Self {
        // The service context's number is not the embedder's to use.
        let context = if context == SERVICE { usize::MAX } else { context };
        Self { rank, context }
    }

    #[inline]
    pub(crate) fn service(rank: Rank) -> Self {
        Self { rank, context: SERVICE }
    }

    /// The rank.
    #[inline]
    pub fn rank(self) -> Rank {
        self.rank
    }

    /// The context's id.
    #[inline]
    pub fn context(self) -> usize {
        self.context
    }
}

impl From<Rank> for Port {
    #[inline]
    fn from(rank: Rank) -> Self {
        Self::new(rank, 0)
    }
}

/// A message that has arrived.
#[derive(Default)]
pub struct Message {
    source: Port,
    tag: Tag,
    header_len: u16,
    /// The header, then the payload.
    bytes: Buffer,
    /// Where the buffer goes back to, once the embedder owns the message.
    home: Option<Arc<Card>>,
}

impl Message {
    /// Who sent it, and where a reply goes.
    #[inline]
    pub fn source(&self) -> Port {
        self.source
    }

    /// Its tag.
    #[inline]
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// Its header.
    #[inline]
    pub fn header(&self) -> &[u8] {
        &self.bytes.bytes()[..self.header_len.into()]
    }

    /// Its payload, aligned to 64 bytes.
    #[inline]
    pub fn payload(&self) -> &[u8] {
        &self.bytes.bytes()[self.header_len.into()..]
    }

    #[inline]
    pub(crate) fn into_buffer(mut self) -> Buffer {
        std::mem::take(&mut self.bytes)
    }
}

impl Drop for Message {
    #[inline]
    fn drop(&mut self) {
        if let Some(home) = &self.home {
            home.give_back(std::mem::take(&mut self.bytes));
        }
    }
}

impl std::fmt::Debug for Message {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (source, tag, len) = (self.source, self.tag, self.payload().len());
        write!(f, "Message({len} bytes with tag {tag} from {source:?})")
    }
}
