//! The bodies of the frames that open and end connections.

use super::Malformed;
use serde::{Deserialize, Serialize};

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
    /// The sender's engine closes in order.
    Goodbye,
    /// The sender cannot send the answers that it owes, and has given the receiver up.
    Abandoned,
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("these types always serialise")
}

pub(crate) fn decode<'a, T: Deserialize<'a>>(bytes: &'a [u8]) -> Result<T, Malformed> {
    postcard::from_bytes(bytes).map_err(|_| Malformed)
}
