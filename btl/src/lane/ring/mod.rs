//! A ring of its own for a connection on shared memory.
//!
//! UCT's one queue for all senders costs each frame a contended compare-and-swap. So a sender that
//! has been busy allocates a ring and offers it. Once the receiver has mapped it, the sender says
//! that it switches, behind all its earlier frames.
//!
//! A sender that is stopped in the middle of a write also blocks that queue. So a client never writes
//! to its server's: it offers a ring before its first frame, through the server's control page.

mod delay;
mod queue;
mod reader;
mod streaming;
mod writer;

pub(crate) use reader::Reader;
pub(super) use reader::Rings;
pub(super) use writer::{Offer, Writer};

/// The words of the two signals, which the ring's key follows.
const OFFER: u64 = 0;
const SWITCH: u64 = 1;

/// The states of a ring, in its header.
const OFFERED: u32 = 0;
const ACCEPTED: u32 = 1;
const DECLINED: u32 = 2;
const CLOSED: u32 = 3;

/// In each direction, for one context: every ring that it reads slows all its polls. A client gets its
/// ring even beyond this.
const MOST_RINGS: usize = 16;
