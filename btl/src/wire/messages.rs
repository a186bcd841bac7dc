//! The bodies of the frames that carry messages.

use crate::base::{Error, Rank};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Starts a [`Kind::First`](super::Kind::First) frame. Then come what its flags announce, in their order, the header,
/// and the payload's first bytes.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Preamble {
    pub(crate) len: u64,
    /// Names the message in receipts; 0 if none is wanted.
    pub(crate) token: u32,
    pub(crate) checksum: u32,
    pub(crate) flags: u64,
}

impl Preamble {
    /// A `RemoteAddress` says where the payload lands.
    pub(crate) const ADDRESSED: u64 = 1;
    /// A `RemoteKey` says where to read the payload.
    pub(crate) const OFFERED: u64 = 1 << 1;
    /// The payload is at its address already.
    pub(crate) const PUT: u64 = 1 << 2;
    pub(crate) const CHECKED: u64 = 1 << 3;
    /// A receipt is wanted once it is handled.
    pub(crate) const TRACKED: u64 = 1 << 4;
    /// The sender is blocked until the payload is read.
    pub(crate) const AWAITED: u64 = 1 << 5;
    /// It waits for no other receiver, and may be asked to [help](super::Help) with the copy.
    pub(crate) const IDLE: u64 = 1 << 6;
    /// The offered payload stays with its sender until the message is released, and takes no credit.
    pub(crate) const LEFT: u64 = 1 << 7;

    pub(crate) fn has(&self, flags: u64) -> bool {
        self.flags & flags != 0
    }
}

/// Starts a [`Kind::Report`](super::Kind::Report) frame. [`Receipt`]s follow.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Report {
    /// By channel.
    pub(crate) credit: [u64; 4],
    /// Not 0 while the receiver's handlers have queued too much for the sender.
    pub(crate) pause: u64,
}

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Receipt {
    /// 0 reports the failure of a message that wanted no receipt.
    pub(crate) token: u32,
    pub(crate) delivery: Delivery,
}

/// What became of a message.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(crate) struct Delivery(u32);

impl Delivery {
    pub(crate) const READ: Self = Self(0);
    pub(crate) const HANDLED: Self = Self(1);
    pub(crate) const PANICKED: Self = Self(2);
    pub(crate) const STALE: Self = Self(3);
    pub(crate) const CORRUPT: Self = Self(4);
    pub(crate) const NO_ROOM: Self = Self(5);
    pub(crate) const UNREADABLE: Self = Self(6);
    pub(crate) const DEVICE_FAILED: Self = Self(7);

    /// What both ends call a failure.
    #[cold]
    pub(crate) fn error(self, from: Rank, to: Rank) -> Error {
        let deliver = || format!("deliver a message from rank {from} to rank {to}");
        match self {
            Self::PANICKED => Error::Panicked { message: format!("in a handler of rank {to}") },
            Self::STALE => Error::Stale { rank: to },
            Self::CORRUPT => Error::Corrupt { from, to },
            Self::NO_ROOM => Error::system(
                deliver(),
                "the receiver has no room for the payload; check its receive_queue, or what its placer gives",
            ),
            Self::DEVICE_FAILED => Error::system(
                deliver(),
                "the receiver could not copy it into its GPU; its log says why",
            ),
            _ => Error::system(deliver(), "the receiver could not read the payload"),
        }
    }
}
