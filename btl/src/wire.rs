//! What travels between engines. Every frame is one UCT message that starts with a [`Word`].
//! Ranks of another [`PROTOCOL`] are refused before they exchange any.

use serde::{Deserialize, Serialize};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::{FromBytes, Immutable, IntoBytes};

pub(crate) const PROTOCOL: u16 = 2;

/// Ranks and links are numbered below this.
pub(crate) const MOST_SENDERS: usize = 1 << 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A whole message: header, then payload.
    Message,
    /// A preface, the header, and the payload's first bytes.
    First,
    /// Further bytes of the payload.
    More,
    /// [`Request`]s, each followed by its body.
    Requests,
    /// How many frames of requests are done (`u64`), then [`Reply`]s, each followed by its body.
    Replies,
    /// A [`Hello`], the only frame that a link sends before it is open.
    Hello,
    /// A [`Control`].
    Control,
    /// Short messages of one priority, each after a word of its own.
    Batch,
    /// What a receiver of messages tells their sender.
    Report,
    /// Asks the sender of an offered payload to write a part of it, or says that it has.
    Share,
    /// Asks a service context for a sign of life.
    Ping,
    Pong,
    /// A frame of the embedder's, or a fragment of one.
    Frame,
}

/// From the lowest bit: kind 4, flags 5, header length 9, tag 12, sender's context 10, sender 24.
///
/// The sender is named in the receiver's terms, which it learnt in the handshake: by rank in a
/// frame about messages, and by the receiver's link to it in every other frame.
#[derive(Clone, Copy)]
pub(crate) struct Word(pub(crate) u64);

impl Word {
    /// The lowest bit of the flags. Those of a message hold its priority.
    pub(crate) const FLAGS: u32 = 4;
    /// On [`Kind::Requests`]: reply, even if no request asks for anything.
    pub(crate) const ACKNOWLEDGE: u64 = 1 << Self::FLAGS;
    /// On [`Kind::Frame`]: it is a fragment, and with the next flag the last one. An empty one asks
    /// for a report.
    pub(crate) const FRAGMENT: u64 = 1 << Self::FLAGS;
    pub(crate) const LAST_FRAGMENT: u64 = 2 << Self::FLAGS;

    #[inline]
    pub(crate) const fn new(kind: Kind) -> Self {
        Self(kind as u64)
    }

    #[inline]
    pub(crate) const fn message(kind: Kind, tag: usize, header_len: usize) -> Self {
        Self(kind as u64 | (header_len as u64) << 9 | (tag as u64) << 18)
    }

    /// The bits that name a sender.
    pub(crate) const fn stamp(sender: usize, context: usize) -> u64 {
        (context as u64) << 30 | (sender as u64) << 40
    }

    #[inline]
    pub(crate) fn kind(self) -> Option<Kind> {
        use Kind::*;
        [
            Message, First, More, Requests, Replies, Hello, Control, Batch, Report, Share, Ping,
            Pong, Frame,
        ]
        .get(self.0 as usize & 15)
        .copied()
    }

    /// Whether the frame carries the embedder's own bytes: messages, or a frame.
    #[inline]
    pub(crate) fn carries_messages(self) -> bool {
        use Kind::*;
        matches!(self.kind(), Some(Message | First | More | Batch | Frame))
    }

    #[inline]
    pub(crate) fn is_whole_frame(self) -> bool {
        self.0 & (15 | Self::FRAGMENT) == Kind::Frame as u64
    }

    #[inline]
    pub(crate) fn has(self, flag: u64) -> bool {
        self.0 & flag != 0
    }

    #[inline]
    pub(crate) fn header_len(self) -> usize {
        (self.0 >> 9) as usize & 0x1ff
    }

    #[inline]
    pub(crate) fn tag(self) -> usize {
        (self.0 >> 18) as usize & 0xfff
    }

    #[inline]
    pub(crate) fn context(self) -> usize {
        (self.0 >> 30) as usize & 0x3ff
    }

    #[inline]
    pub(crate) fn sender(self) -> usize {
        (self.0 >> 40) as usize
    }
}

/// A frame that no faithful peer sends.
#[derive(Debug)]
pub(crate) struct Malformed;

impl Malformed {
    #[cold]
    pub(crate) fn report(self) {
        // Whoever sends one may send millions.
        static COUNT: AtomicU64 = AtomicU64::new(0);
        let count = COUNT.fetch_add(1, Relaxed) + 1;
        if count.is_power_of_two() {
            crate::report::error(format_args!(
                "a malformed frame was dropped ({count} so far); something other than ferry writes to this rank"
            ));
        }
    }
}

#[inline]
pub(crate) fn read<T: FromBytes>(bytes: &[u8]) -> Result<(T, &[u8]), Malformed> {
    T::read_from_prefix(bytes).map_err(|_| Malformed)
}

#[inline]
pub(crate) fn split(bytes: &[u8], len: usize) -> Result<(&[u8], &[u8]), Malformed> {
    bytes.split_at_checked(len).ok_or(Malformed)
}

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

/// Marks a token that names the owner of a request's error, and asks for no other reply.
pub(crate) const OWNED: u32 = 1 << 31;

#[inline(always)]
pub(crate) fn names_a_reply(token: u32) -> bool {
    (1..OWNED).contains(&token)
}

pub(crate) mod verb {
    pub(crate) const PUT: u16 = 0;
    pub(crate) const GET: u16 = 1;
    /// The body is the operand and the value to compare with, each of the word's width.
    pub(crate) const ATOMIC: u16 = 2;
    pub(crate) const CALL: u16 = 3;
    /// A call that later requests may overtake.
    pub(crate) const CALL_ASIDE: u16 = 4;
    /// The reply has the region's `LaneKeys` for each lane of its owner.
    pub(crate) const KEYS: u16 = 5;
    /// The body is the key of the origin's bytes, which the target copies by the kernel.
    pub(crate) const HELP_PUT: u16 = 6;
    pub(crate) const HELP_GET: u16 = 7;
}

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
    /// Plus the service's code.
    pub(crate) const REFUSED: u32 = 256;
}

/// The most bytes that one request gets.
pub(crate) const LONGEST_GET: usize = 1 << 20;

/// What a frame of replies needs besides the body of one.
pub(crate) const REPLY_OVERHEAD: usize = size_of::<u64>() + size_of::<Reply>();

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
    pub(crate) my_link: usize,
    pub(crate) your_rank: usize,
}

#[derive(Serialize, Deserialize)]
pub(crate) enum Control<'a> {
    /// Answers a [`Hello`].
    Welcome {
        for_engine: u64,
        my_link: usize,
        your_rank: usize,
    },
    /// Answers a [`Hello`] that was for another engine.
    Refused {
        for_engine: u64,
    },
    /// Asks a service context for the address of one of its engine's contexts.
    Find {
        context: usize,
        for_link: usize,
    },
    Found {
        for_link: usize,
        device: &'a [u8],
        interface: &'a [u8],
    },
    NotFound {
        for_link: usize,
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

/// Each part after its length.
pub(crate) fn encode_parts(parts: &[Vec<u8>]) -> Vec<u8> {
    let mut bytes = Vec::new();
    for part in parts {
        bytes.extend_from_slice((part.len() as u64).as_bytes());
        bytes.extend_from_slice(part);
    }
    bytes
}

pub(crate) fn decode_parts(mut bytes: &[u8], parts: &mut Vec<Vec<u8>>) -> Result<(), Malformed> {
    while !bytes.is_empty() {
        let (len, rest) = read::<u64>(bytes)?;
        let (part, rest) = split(rest, len as usize)?;
        parts.push(part.to_vec());
        bytes = rest;
    }
    Ok(())
}
