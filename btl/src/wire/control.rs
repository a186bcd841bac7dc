//! The bodies of the frames that open and end connections.

use super::Malformed;
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A context introduces itself to a service context, which need not know its engine yet.
#[derive(Serialize, Deserialize)]
pub(crate) struct Hello<'a> {
    pub(crate) for_engine: u64,
    pub(crate) record: &'a [u8],
    pub(crate) context: usize,
    pub(crate) device: &'a [u8],
    pub(crate) interface: &'a [u8],
    pub(crate) my_lane: usize,
    pub(crate) your_lane: usize,
    pub(crate) my_endpoint: usize,
    pub(crate) your_rank: usize,
    /// The rank that the sender knows itself to have at the receiver.
    pub(crate) my_rank: Option<usize>,
    /// Whether the sender has lost or removed the receiver before.
    pub(crate) is_added_again: bool,
}

/// The body of a [`Kind::Farewell`](super::Kind::Farewell) frame.
#[derive(Clone, Copy, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(transparent)]
pub(crate) struct Farewell(u8);

impl Farewell {
    /// The sender's engine closes in order.
    pub(crate) const CLOSED: Self = Self(0);
    /// The sender's embedder has removed the receiver from its peers.
    pub(crate) const REMOVED: Self = Self(1);
    /// The sender cannot send the answers that it owes, and has given the receiver up.
    pub(crate) const ABANDONED: Self = Self(2);
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Control<'a> {
    /// Answers a [`Hello`].
    Welcome {
        for_engine: u64,
        my_endpoint: usize,
        your_rank: usize,
    },
    /// Asks a service context for the address of one of its engine's contexts.
    Find {
        context: usize,
        for_endpoint: usize,
    },
    Found {
        for_endpoint: usize,
        device: &'a [u8],
        interface: &'a [u8],
    },
    NotFound {
        for_endpoint: usize,
        cause: &'a str,
    },
    /// Tells a service context that frames for this context of its engine cannot leave.
    Nudge {
        context: usize,
    },
    /// Tells a service context that the sender's NIC is reading a payload of its engine.
    Reading,
}

pub(crate) fn encode<T: Serialize>(value: &T) -> Vec<u8> {
    postcard::to_allocvec(value).expect("these types always serialise")
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Malformed> {
    postcard::from_bytes(bytes).map_err(|_| Malformed)
}
