//! The bodies of the frames that carry messages.

use super::{Port, Priority};
use crate::proto::credits::Returned;
use crate::wire::{Kind, Malformed, Word};
use crate::{Error, MemoryKind, Rank, RemoteKey};
use zerocopy::{FromBytes, Immutable, IntoBytes};

impl Word {
    #[inline]
    pub(super) fn with_priority(self, priority: Priority) -> Self {
        Self(self.0 | (priority as u64) << Self::FLAGS)
    }

    #[inline]
    pub(super) fn priority(self) -> Result<Priority, Malformed> {
        Priority::ALL.get((self.0 >> Self::FLAGS) as usize & 3).copied().ok_or(Malformed)
    }

    #[inline]
    pub(crate) fn source(self) -> Port {
        Port { rank: self.sender(), context: self.context() }
    }

    #[inline]
    pub(super) fn is_batch(self) -> bool {
        self.kind() == Some(Kind::Batch)
    }

    /// Inside a batch, a word has the length of what follows in place of the sender.
    #[inline]
    pub(super) fn in_batch(self, len: usize) -> u64 {
        self.0 | Self::stamp(len, 0)
    }
}

/// Starts a [`Kind::First`] frame. Then come what its flags announce, in their order, the header,
/// and the payload's first bytes.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Preface {
    pub(super) len: u64,
    /// Names the message in receipts; 0 if none is wanted.
    pub(super) token: u32,
    pub(super) checksum: u32,
    pub(super) flags: u64,
}

impl Preface {
    /// A `RemoteAddress` says where the payload lands.
    pub(super) const ADDRESSED: u64 = 1;
    /// A `RemoteKey` says where to read the payload.
    pub(super) const OFFERED: u64 = 1 << 1;
    /// The payload is at its address already.
    pub(super) const PUT: u64 = 1 << 2;
    pub(super) const CHECKED: u64 = 1 << 3;
    /// A receipt is wanted once it is handled.
    pub(super) const TRACKED: u64 = 1 << 4;
    /// The sender is blocked until the payload is read.
    pub(super) const AWAITED: u64 = 1 << 5;
    /// It waits for no other receiver, and may be asked to [`Share`] the copying.
    pub(super) const IDLE: u64 = 1 << 6;

    pub(super) fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }
}

/// Starts a [`Kind::Report`] frame. [`Receipt`]s follow.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Report {
    pub(super) credit: Returned,
    /// Not 0 while the receiver's handlers have queued too much for the sender.
    pub(super) pause: u64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Receipt {
    /// 0 reports the failure of a message that wanted no receipt.
    pub(super) token: u32,
    pub(super) fate: Fate,
}

/// A [`Kind::Share`] frame.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Share {
    /// The message's; 0 in the answer.
    pub(super) token: u64,
    /// Where in the payload the part starts.
    pub(super) offset: u64,
    /// Where it goes.
    pub(super) key: RemoteKey,
}

/// What became of a message.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(super) struct Fate(u32);

impl Fate {
    pub(super) const READ: Self = Self(0);
    pub(super) const HANDLED: Self = Self(1);
    pub(super) const PANICKED: Self = Self(2);
    pub(super) const STALE: Self = Self(3);
    pub(super) const CORRUPT: Self = Self(4);
    pub(super) const NO_ROOM: Self = Self(5);
    pub(super) const UNREADABLE: Self = Self(6);
    const LANDS_IN: u32 = 16;

    /// The placer chose memory that no CPU may write.
    pub(super) fn lands_in(kind: MemoryKind) -> Self {
        Self(Self::LANDS_IN + kind as u32)
    }

    /// What both ends call a failure.
    #[cold]
    pub(super) fn error(self, from: Rank, to: Rank) -> Error {
        let deliver = || format!("deliver a message from rank {from} to rank {to}");
        if let Some(kind) = self.0.checked_sub(Self::LANDS_IN).and_then(MemoryKind::from_code) {
            return kind.cannot(format_args!("be rank {to}'s landing; send to its address"));
        }
        match self {
            Self::PANICKED => Error::Panicked { message: format!("in a handler of rank {to}") },
            Self::STALE => Error::Stale { rank: to },
            Self::CORRUPT => Error::Corrupt { from, to },
            Self::NO_ROOM => Error::system(deliver(), "the receiver has no room for the payload"),
            _ => Error::system(deliver(), "the receiver could not read the payload"),
        }
    }
}
