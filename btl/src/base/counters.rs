//! What each lane has carried.

use super::{Direction, MAX_LANES};
use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

macro_rules! counters {
    ($($(#[$doc:meta])* $variant:ident = $name:literal,)*) => {
        /// Something that is counted for each context and lane, on the side that starts it.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        #[non_exhaustive]
        pub enum Counter { $($(#[$doc])* $variant,)* }

        impl Counter {
            /// Every counter.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// Its name in reports.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }
        }
    };
}

counters! {
    /// Messages sent, those of collectives included.
    Messages = "messages",
    /// Puts.
    Puts = "puts",
    /// Gets.
    Gets = "gets",
    /// Atomic operations.
    Atomics = "atomics",
    /// Calls to the service of a region.
    Calls = "calls",
    /// The bytes that all of those moved.
    Bytes = "bytes",
    /// Puts, gets and atomics that the target's CPU carried out because no lane could.
    Emulated = "emulated",
    /// Pieces of puts, gets and atomics that a NIC carried out.
    Rdma = "rdma",
    /// Frames sent on UCT's short path.
    Short = "short",
    /// Frames sent on UCT's buffered path.
    Bcopy = "bcopy",
    /// Frames, and pieces of RDMA, on UCT's zero-copy path.
    Zcopy = "zcopy",
    /// Frames sent through the ring that a busy pair on one host has to itself.
    Ring = "ring",
    /// Messages that travelled in a batch.
    Batched = "batched",
    /// Messages that took several frames.
    Fragmented = "fragmented",
    /// Messages whose payload was left for the receiver to read, which counts its gets.
    Rendezvous = "rendezvous",
    /// Times that the transport had no room.
    Retries = "retries",
    /// Halves of long kernel copies that their target made.
    Helped = "helped",
    /// Frames of the embedder's own.
    Frames = "frames",
    /// Pieces of puts and gets that a GPU copied straight between their two ends.
    DeviceCopies = "device_copies",
    /// Pieces that went through a host buffer on their way out of or into the caller's GPU. Each also
    /// counts as a put or a get of its own.
    Staged = "staged",
    /// Round trips for the keys with which a NIC or a GPU reaches a peer's region.
    KeyRequests = "key_requests",
    /// Short puts that shared a kernel copy with others.
    Scattered = "scattered",
}

const COUNTERS: usize = Counter::ALL.len();
/// Stands for a lane in the counters of accesses to this process's own regions.
pub(crate) const OWN_MEMORY: usize = MAX_LANES;

impl From<Direction> for Counter {
    #[inline]
    fn from(direction: Direction) -> Self {
        if direction == Direction::Put { Self::Puts } else { Self::Gets }
    }
}

/// Written by the context's holder alone, so a load and a store will do.
#[derive(Default)]
pub(crate) struct Tally(AtomicU64);

impl Tally {
    #[inline]
    pub(crate) fn add(&self, amount: usize) {
        self.0.store(self.0.load(Relaxed).wrapping_add(amount as u64), Release);
    }

    #[inline]
    pub(crate) fn get(&self) -> u64 {
        self.0.load(Acquire)
    }
}

#[derive(Default)]
#[repr(align(128))]
pub(crate) struct Counters {
    lanes: [[Tally; COUNTERS]; MAX_LANES + 1],
    /// The embedder's messages, their receipts and their callbacks. Over a whole job the two are
    /// equal when none is under way.
    pub(crate) sent: Tally,
    pub(crate) delivered: Tally,
    /// Likewise for completions, and for messages that wait for `recv`.
    pub(crate) begun: Tally,
    pub(crate) ended: Tally,
    /// Set when something is queued, and cleared by a round of progress that leaves nothing unsent.
    pub(crate) is_sending: AtomicBool,
}

impl Counters {
    #[inline]
    pub(crate) fn note(&self, lane: usize, counter: Counter) {
        self.add(lane, counter, 1);
    }

    #[inline]
    pub(crate) fn add(&self, lane: usize, counter: Counter, count: usize) {
        self.lanes[lane][counter as usize].add(count);
    }

    #[inline]
    pub(crate) fn add_bytes(&self, lane: usize, bytes: usize) {
        self.lanes[lane][Counter::Bytes as usize].add(bytes);
    }

    /// As [`Self::operation`], for counters that several threads write.
    pub(crate) fn shared_operation(&self, lane: usize, counter: Counter, bytes: usize) {
        self.lanes[lane][counter as usize].0.fetch_add(1, Relaxed);
        self.lanes[lane][Counter::Bytes as usize].0.fetch_add(bytes as u64, Relaxed);
    }

    #[inline]
    pub(crate) fn operation(&self, lane: usize, counter: Counter, bytes: usize) {
        let lane = &self.lanes[lane];
        lane[counter as usize].add(1);
        lane[Counter::Bytes as usize].add(bytes);
    }
}

/// The counters of one lane. Accesses to a process's own regions count for `self`.
#[derive(Clone, Debug)]
pub struct LaneStats {
    transport: String,
    device: String,
    counts: [u64; COUNTERS],
}

impl LaneStats {
    /// The lane's transport.
    pub fn transport(&self) -> &str {
        &self.transport
    }

    /// The lane's device.
    pub fn device(&self) -> &str {
        &self.device
    }

    /// One counter.
    pub fn get(&self, counter: Counter) -> u64 {
        self.counts[counter as usize]
    }

    pub(crate) fn new(transport: &str, device: &str) -> Self {
        Self { transport: transport.into(), device: device.into(), counts: [0; COUNTERS] }
    }

    pub(crate) fn add(&mut self, counters: &Counters, lane: usize) {
        let counts = self.counts.iter_mut().zip(&counters.lanes[lane]);
        counts.for_each(|(sum, tally)| *sum = sum.wrapping_add(tally.get()));
    }
}

/// The lane and those of its counters that are not zero.
impl fmt::Display for LaneStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}:", self.transport, self.device)?;
        let mut used = Counter::ALL.iter().filter(|&&counter| self.get(counter) > 0).peekable();
        if used.peek().is_none() {
            return f.write_str(" unused");
        }
        used.try_for_each(|&counter| write!(f, " {}={}", counter.name(), self.get(counter)))
    }
}
