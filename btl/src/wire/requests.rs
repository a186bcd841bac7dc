//! The bodies of the frames that carry one-sided operations.

use super::RemoteKey;
use crate::base::atomics::AtomicOp;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// An operation that the target's service context carries out on a region.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Request {
    pub(crate) offset: u64,
    pub(crate) slot: u32,
    pub(crate) generation: u32,
    pub(crate) body_len: u32,
    pub(crate) reply_len: u32,
    /// Names the reply. If none is wanted it is 0, or has [`OWNED`] set.
    pub(crate) token: u32,
    pub(crate) verb: u16,
    /// For an atomic, the operation.
    pub(crate) detail: u16,
}

/// The operations of an atomic request. `None` is a compare-and-swap.
pub(crate) const ATOMICS: [Option<AtomicOp>; 7] = {
    use AtomicOp::*;
    [Some(Add), Some(And), Some(Or), Some(Xor), Some(Swap), Some(Load), None]
};

/// Marks a token that names the owner of a request's error, and asks for no other reply.
pub(crate) const OWNED: u32 = 1 << 31;

#[inline(always)]
pub(crate) fn names_a_reply(token: u32) -> bool {
    (1..OWNED).contains(&token)
}

pub(crate) mod verb {
    pub(crate) const PUT: u16 = 0;
    pub(crate) const GET: u16 = 1;
    /// The body is the operand and the value to compare with, each of the word's width. The detail
    /// is the operation's place in [`ATOMICS`](super::ATOMICS).
    pub(crate) const ATOMIC: u16 = 2;
    pub(crate) const CALL: u16 = 3;
    /// A call that later requests may overtake.
    pub(crate) const CALL_ASIDE: u16 = 4;
    /// The reply is a [`Piece`](super::Piece), and then `LaneKeys` for each lane of its owner.
    pub(crate) const KEYS: u16 = 5;
    /// The reply is a [`Piece`](super::Piece), and then a GPU's key, padded to its
    /// [longest](super::LONGEST_IPC_KEY).
    pub(crate) const IPC_KEY: u16 = 6;
}

/// The part of a region that keys are for, which has the offset that was asked about. In host memory
/// it is the whole region.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Piece {
    pub(crate) start: u64,
    pub(crate) end: u64,
    /// For NICs, a bit for each lane that is nearest to the memory. For a GPU, the length of the key,
    /// or 0 if there is none.
    pub(crate) detail: u64,
}

pub(crate) const LONGEST_IPC_KEY: usize = 640;

#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Reply {
    /// The request's. One that wanted no reply gets one all the same if it fails.
    pub(crate) token: u32,
    pub(crate) body_len: u32,
    pub(crate) status: u32,
}

pub(crate) mod status {
    pub(crate) const DONE: u32 = 0;
    pub(crate) const STALE: u32 = 1;
    pub(crate) const INVALID: u32 = 2;
    pub(crate) const PANICKED: u32 = 3;
    /// The next bytes of a get, which goes on.
    pub(crate) const PART: u32 = 4;
    /// The target could not copy its device memory.
    pub(crate) const DEVICE_FAILED: u32 = 5;
    pub(crate) const READ_ONLY: u32 = 6;
    /// Plus the service's code.
    pub(crate) const REFUSED: u32 = 256;
}

/// The most bytes that one request gets.
pub(crate) const LONGEST_GET: usize = 1 << 20;

/// What a frame of replies needs besides the body of one.
pub(crate) const REPLY_OVERHEAD: usize = size_of::<u64>() + size_of::<Reply>();

/// A [`Kind::Help`](super::Kind::Help) frame: asks the owner of a region to make a part of a kernel
/// copy. It has no answer, because the sender's directory shows whether the copy was made.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Help {
    pub(crate) offset: u64,
    pub(crate) slot: u32,
    pub(crate) generation: u32,
    /// Not 0 if the bytes go into the region.
    pub(crate) is_put: u64,
    /// The sender's bytes.
    pub(crate) buffer: RemoteKey,
}

/// Whether a thread of the embedder's is serving requests, as neighbours read it on the control page.
#[derive(Clone, Copy)]
pub(crate) enum Polling {
    No,
    Steadily,
    /// With pauses that have made its neighbours wait.
    Seldom,
}
