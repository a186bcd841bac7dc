//! How processes, contexts and messages are named, and the limits on those names.

use super::{Error, Result};

/// A process, by its place among an engine's peers. In a [`Job`](crate::Job) it is the launcher's
/// rank.
pub type Rank = usize;

/// Chooses the handler of a message.
pub type Tag = u16;

/// The most contexts that an engine opens.
pub const MAX_CONTEXTS: usize = 1023;
/// The largest tag.
pub const MAX_TAG: Tag = 4095;
/// In place of a tag, it gives a [handler](crate::Engine::on) every message whose tag has no other.
pub const ANY_TAG: Tag = Tag::MAX;
/// The longest header, in bytes.
pub const MAX_HEADER: usize = 256;
/// The longest frame, in bytes, on every lane.
pub const MAX_FRAME: usize = 66_000;

/// The id of the service context.
pub(crate) const SERVICE: usize = MAX_CONTEXTS;
/// The most lanes that an engine uses.
pub(crate) const MAX_LANES: usize = 16;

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

    #[inline]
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

pub(crate) const PRIORITIES: [Priority; 3] = [Priority::Urgent, Priority::Normal, Priority::Bulk];

/// Which way bytes move between a local buffer and a peer's memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Put,
    Get,
}
