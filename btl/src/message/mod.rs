//! Active messages: a tag, a header and a payload, in order between each pair of contexts.
//!
//! A message that fits a frame travels in one, alone or in a batch. A longer one travels in
//! fragments, or its receiver reads it where it lies. The receiver reports back what it has
//! consumed, which is the sender's credit, and a receipt for each message that asks for one.

mod address;
mod format;
mod incoming;
mod outgoing;

pub use address::RemoteAddress;
pub use incoming::{Announcement, Landing, Message};
pub(crate) use incoming::{Inbox, Placer, Tags};
pub use outgoing::{Lines, MessageBuilder, PayloadKind, Posted, SendBuffer, Stage};
pub(crate) use outgoing::{Outbox, Sender};

use crate::context::SERVICE;
use crate::{Error, Rank, Result};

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

    pub(crate) fn is_service(self) -> bool {
        self.context == SERVICE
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

/// Which messages leave, and are handled, first. Order holds within a priority, and each has its
/// own queue and credit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Priority {
    /// Overtakes the others.
    Urgent,
    /// That of [`Context::send`](crate::Context::send).
    #[default]
    Normal,
    /// Gives way to the others, even between its fragments.
    Bulk,
}

const PRIORITIES: usize = 3;

impl Priority {
    const ALL: [Self; PRIORITIES] = [Self::Urgent, Self::Normal, Self::Bulk];
}
