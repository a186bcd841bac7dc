//! The sender's side: offering a ring, and writing to it.

use super::queue::{self, End};
use super::streaming::{self, Streaming};
use super::{ACCEPTED, CLOSED, DECLINED, MOST_RINGS, OFFER, OFFERED, SWITCH};
use crate::base::bytes::Span;
use crate::base::fork;
use crate::lane::uct::Endpoint;
use crate::lane::{Interfaces, Status};
use crate::memory::{SharedKey, SharedMemory};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use zerocopy::IntoBytes;

/// A connection is busy once it has sent this many frames. Each KiB counts as one more.
const BUSY_AFTER: u32 = 32;
/// A server that has dropped an offer this often cannot map the ring.
const MOST_POSTS: u32 = 16;
/// The most bytes that follow the word in a frame.
const LONGEST: usize = queue::LONGEST_FRAME - size_of::<u64>();

/// How far a connection has come toward a ring.
pub(crate) enum Offer {
    Never,
    /// After this many more frames.
    Later(u32),
    /// By a signal, which is in order with the frames.
    Made(Box<Writer>),
    /// Through the receiver's control page, this many times so far. No frame has been sent.
    Posted(Box<Writer>, u32),
}

impl Offer {
    /// `context` is the receiver's id, if it belongs to another engine.
    pub(crate) fn new(endpoint: &Endpoint, context: Option<usize>, lanes: &Interfaces) -> Self {
        let Endpoint { limits, receiver: Some(page), .. } = endpoint else { return Self::Never };
        if limits.short < size_of::<SharedKey>() || limits.zcopy > 0 || limits.bcopy > LONGEST {
            return Self::Never;
        }
        let context = context.filter(|_| page.ring_offers().is_open());
        let ring = context.and_then(|context| Writer::new(endpoint, context, lanes));
        ring.map_or(Self::Later(BUSY_AFTER), |ring| Self::Posted(ring, 0))
    }

    /// Before a frame is sent. It is busy until a posted ring has its answer, and returns one that is
    /// accepted.
    pub(crate) fn poll(&mut self, lanes: &Interfaces) -> Result<Option<Writer>, Status> {
        let Self::Posted(ring, posts) = self else { return Ok(None) };
        let (state, key) = (&ring.end.header().state, ring.memory.key());
        if let Some(offers) = ring.endpoint.receiver.as_deref().map(|page| page.ring_offers()) {
            // The server answers before it frees the cell.
            let is_waiting = offers.holds(key);
            if state.load(Acquire) == OFFERED && (is_waiting || *posts < MOST_POSTS) {
                if !is_waiting {
                    *posts += u32::from(offers.post(key, |address| lanes.wake(address)));
                }
                return Err(Status::BUSY);
            }
        }
        let is_accepted =
            state.compare_exchange(OFFERED, CLOSED, Relaxed, Acquire) == Err(ACCEPTED);
        Ok(self.take_ring(Self::Later(BUSY_AFTER)).filter(|_| is_accepted))
    }

    /// Returns the ring once the connection has switched to it.
    pub(crate) fn handle_sent(
        &mut self,
        endpoint: &Endpoint,
        lanes: &mut Interfaces,
        len: usize,
    ) -> Option<Writer> {
        let mut ring = None;
        match self {
            Self::Never | Self::Posted(..) => {}
            Self::Later(frames @ 1..) => *frames = frames.saturating_sub(1 + (len >> 10) as u32),
            Self::Later(_) if Arc::strong_count(&lanes.rings.writers) > MOST_RINGS => {
                *self = Self::Never
            }
            Self::Later(_) => {
                let made = Writer::new(endpoint, 0, lanes).filter(|it| it.signal(lanes, OFFER));
                // Memory or the receiver's queue may be full, and trying is not free.
                *self = made.map_or(Self::Later(128 * BUSY_AFTER), Self::Made)
            }
            Self::Made(made) => match made.end.header().state.load(Acquire) {
                DECLINED => *self = Self::Never,
                ACCEPTED if made.signal(lanes, SWITCH) => ring = self.take_ring(Self::Never),
                _ => {}
            },
        }
        ring
    }

    fn take_ring(&mut self, next: Self) -> Option<Writer> {
        match std::mem::replace(self, next) {
            Self::Made(ring) | Self::Posted(ring, _) => Some(*ring),
            Self::Never | Self::Later(_) => None,
        }
    }
}

pub(crate) struct Writer {
    end: End,
    pub(in crate::lane) endpoint: Endpoint,
    memory: SharedMemory,
    /// For the frames that are copied, and for those that are written in place.
    streaming: Box<[Streaming; 2]>,
    _counted: Arc<()>,
}

// SAFETY: the end points into the memory, which moves with it.
unsafe impl Send for Writer {}

impl Drop for Writer {
    fn drop(&mut self) {
        if !fork::is_child() {
            self.end.header().state.store(CLOSED, Release);
        }
    }
}

impl Writer {
    fn new(endpoint: &Endpoint, context: usize, lanes: &Interfaces) -> Option<Box<Self>> {
        let (engine, arena) = lanes.rings.source.as_ref()?;
        let memory = arena.allocate(queue::BYTES).ok()?;
        memory.reserve(0..queue::BYTES).ok()?;
        // SAFETY: the memory is fresh, and is kept beside the end.
        let end = unsafe { End::new(memory.as_ptr()) };
        end.header().writer.store(*engine, Release);
        end.header().context.store(context as u32, Release);
        let (endpoint, _counted) = (endpoint.clone(), lanes.rings.writers.clone());
        Some(Box::new(Self { end, endpoint, memory, streaming: Default::default(), _counted }))
    }

    fn signal(&self, lanes: &mut Interfaces, word: u64) -> bool {
        self.endpoint.signal(&mut lanes.worker, word, self.memory.key().as_bytes())
    }

    /// # Safety
    /// The pieces are readable.
    #[inline(always)]
    pub(crate) unsafe fn send(
        &mut self,
        lanes: &mut Interfaces,
        word: u64,
        head: Span,
        tail: Span,
    ) -> Result<(), Status> {
        // SAFETY: the caller's promise, and the length is checked.
        let is_pushed = unsafe {
            match head.len + tail.len {
                len if len < streaming::SHORTEST.min(LONGEST) => {
                    self.end.push(word, [head, tail], false)
                }
                ..=LONGEST => self.push_long(word, [head, tail]),
                _ => return Err(Status::TOO_LONG),
            }
        };
        if !is_pushed {
            return Err(Status::BUSY);
        }
        if self.end.take_wish_to_be_woken() {
            self.wake(lanes);
        }
        (lanes.rings.likely_slot, lanes.rings.expects_answer) = (self.end.slot_address(0), true);
        Ok(())
    }

    /// As [`Self::send`], for a frame that `write` fills in. It takes no locked instruction.
    #[inline(always)]
    pub(crate) fn write(
        &mut self,
        lanes: &mut Interfaces,
        word: u64,
        len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        let is_pushed = match len < streaming::SHORTEST {
            true => self.end.push_with(word, len, write),
            false => self.write_long(&mut lanes.rings.staging, word, len, write),
        };
        if !is_pushed {
            return false;
        }
        if self.end.take_wish_without_fence() {
            self.wake(lanes);
        }
        lanes.rings.likely_slot = self.end.slot_address(0);
        true
    }

    /// # Safety
    /// As for [`End::push`].
    #[inline(never)]
    unsafe fn push_long(&mut self, word: u64, pieces @ [head, tail]: [Span; 2]) -> bool {
        let (len, Self { end, streaming, .. }) = (head.len + tail.len, self);
        // SAFETY: the caller's promise.
        end.has_room_for(len)
            && streaming[0].write(len, |streams| unsafe { end.push(word, pieces, streams) })
    }

    /// `write` stores through the caches, so a frame that is streamed is written to `staging` first.
    #[inline(never)]
    fn write_long(
        &mut self,
        staging: &mut Vec<u8>,
        word: u64,
        len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        self.end.has_room_for(len)
            && self.streaming[1].write(len, |streams| {
                if !streams {
                    return self.end.push_with(word, len, write);
                }
                staging.resize(staging.len().max(len), 0);
                write(&mut staging[..len]);
                // SAFETY: a slice is readable, and there is room for this one.
                unsafe { self.end.push(word, [Span::EMPTY, Span::of(&staging[..len])], true) }
            })
    }

    #[cold]
    fn wake(&self, lanes: &Interfaces) {
        lanes.wake(self.end.header().wake_address.load(Relaxed));
    }
}
