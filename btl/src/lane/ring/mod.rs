//! A ring of its own for a busy connection on shared memory.
//!
//! UCT's one queue for all senders costs each frame a contended compare-and-swap. So a sender that
//! has been busy allocates a ring and offers it. Once the receiver has mapped it, the sender says
//! that it switches, behind all its earlier frames, and from then on UCT only wakes a sleeper.

mod delay;
mod queue;
mod reader;
mod writer;

pub(super) use reader::Rings;
pub(super) use writer::{Offer, Writer};

/// The word of a signal, which the ring's name and its key follow.
const OFFER: u64 = 0;
/// The word of a signal, which the ring's name follows.
const SWITCH: u64 = 1;
/// The word of a signal that only wakes the reader.
const WAKE: u64 = 2;

/// The reader's answers to an offer, in the ring's header.
const ACCEPTED: u32 = 1;
const DECLINED: u32 = 2;

/// In each direction, for one context: every ring that it reads slows all its polls.
const MOST_RINGS: usize = 16;
