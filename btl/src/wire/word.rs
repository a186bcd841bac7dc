//! The first eight bytes of every frame.

use super::Malformed;
use crate::base::{PRIORITIES, Port, Priority};

/// Ranks and endpoints are numbered below this.
pub(crate) const MOST_SENDERS: usize = 1 << 24;

/// What follows the word. Those up to `Report` name their sender by its port.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
pub(crate) enum Kind {
    /// A whole message: header, then payload.
    Message,
    /// A preamble, the header, and the payload's first bytes.
    First,
    /// Further bytes of the payload.
    More,
    /// Short messages of one priority, each after a word of its own.
    Batch,
    /// A frame of the embedder's, or a fragment of one.
    Frame,
    /// What a receiver of messages tells their sender.
    Report,
    /// [`Request`](super::Request)s, each followed by its body.
    Requests,
    /// How many frames of requests are done (`u64`), then replies, each followed by its body.
    Replies,
    /// A [`Hello`](super::Hello), the only frame that an endpoint sends before it is open.
    Hello,
    /// A [`Control`](super::Control).
    Control,
    /// A [`Help`](super::Help).
    Help,
    /// Asks a service context for a sign of life.
    Ping,
    Pong,
    /// A [`Farewell`](super::Farewell).
    Farewell,
}

/// From the lowest bit: kind 4, flags 5, header length 9, tag 12, sender's context 10, sender 24.
///
/// The sender is named in the receiver's terms, which it learnt when it connected: by its port, or
/// by the number of the receiver's endpoint to it. Such numbers are reused and ranks are not, so in the
/// second case the rank takes the 24 bits below the number.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Word(pub(crate) u64);

impl Word {
    /// The lowest bit of the flags. Those of a message hold its priority.
    const FLAGS: u32 = 4;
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

    /// The bits that name a sender by the receiver's endpoint to it.
    pub(crate) const fn twin(endpoint: usize, rank: usize) -> u64 {
        (rank as u64) << 16 | (endpoint as u64) << 40
    }

    /// Those bits of a word that has them.
    #[inline]
    pub(crate) fn twin_bits(self) -> u64 {
        self.0 & !0xffff
    }

    pub(crate) fn twins_rank(self) -> usize {
        (self.0 >> 16) as usize % MOST_SENDERS
    }

    #[inline]
    pub(crate) fn with(self, bits: u64) -> Self {
        Self(self.0 | bits)
    }

    #[inline]
    pub(crate) fn with_priority(self, priority: Priority) -> Self {
        self.with((priority as u64) << Self::FLAGS)
    }

    /// The word for one fragment of what this word begins.
    #[inline]
    pub(crate) fn for_fragment(self, is_first: bool, is_last: bool) -> Self {
        match self.is(Kind::Frame) {
            _ if is_first && is_last => self,
            true => self.with(Self::FRAGMENT | if is_last { Self::LAST_FRAGMENT } else { 0 }),
            false if is_first => self,
            false => Self::new(Kind::More).with(self.0 & 3 << Self::FLAGS),
        }
    }

    /// The word for the rest of a message's frame that has arrived in part.
    pub(crate) fn for_rest(self) -> Self {
        let source = self.source();
        self.for_fragment(false, false).with(Self::stamp(source.rank, source.context))
    }

    #[inline]
    pub(crate) fn kind(self) -> Result<Kind, Malformed> {
        use Kind::*;
        const ALL: [Kind; 14] = [
            Message, First, More, Batch, Frame, Report, Requests, Replies, Hello, Control, Help,
            Ping, Pong, Farewell,
        ];
        ALL.get(self.0 as usize & 15).copied().ok_or(Malformed)
    }

    #[inline]
    pub(crate) fn is(self, kind: Kind) -> bool {
        self.0 & 15 == kind as u64
    }

    /// Whether the frame carries the embedder's own bytes: messages, or a frame.
    #[inline]
    pub(crate) fn carries_data(self) -> bool {
        self.0 & 15 <= Kind::Frame as u64
    }

    #[inline]
    pub(crate) fn names_a_port(self) -> bool {
        self.0 & 15 <= Kind::Report as u64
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
    pub(crate) fn priority(self) -> Result<Priority, Malformed> {
        PRIORITIES.get((self.0 >> Self::FLAGS) as usize & 3).copied().ok_or(Malformed)
    }

    #[inline]
    pub(crate) fn header_len(self) -> usize {
        (self.0 >> 9) as usize & 0x1ff
    }

    #[inline]
    pub(crate) fn tag(self) -> usize {
        (self.0 >> 18) as usize & 0xfff
    }

    /// Inside a batch, this is the length of what follows the word.
    #[inline]
    pub(crate) fn sender(self) -> usize {
        (self.0 >> 40) as usize
    }

    #[inline]
    pub(crate) fn source(self) -> Port {
        Port { rank: self.sender(), context: (self.0 >> 30) as usize & 0x3ff }
    }
}
