//! The sender's side: offering a ring, and writing to it.

use super::queue::{self, End};
use super::{ACCEPTED, DECLINED, OFFER, SWITCH, WAKE};
use crate::base::bytes::Span;
use crate::lane::uct::Endpoint;
use crate::lane::{Interfaces, Status};
use crate::memory::{SharedKey, SharedMemory};
use std::hash::BuildHasher;
use std::sync::atomic::Ordering::{Acquire, Release};
use zerocopy::IntoBytes;

/// A connection is busy once it has sent this many frames.
const BUSY_AFTER: u32 = 32;
/// The most bytes that follow the word in a frame.
const LONGEST: usize = queue::LONGEST_FRAME - size_of::<u64>();

/// How far a connection has come toward a ring.
pub(crate) enum Offer {
    Never,
    /// After this many more frames.
    Later(u32),
    Made(Box<Writer>),
}

impl Offer {
    pub(crate) fn for_endpoint(Endpoint { limits, receiver, .. }: &Endpoint) -> Self {
        let takes_offer = limits.short >= size_of::<u64>() + size_of::<SharedKey>();
        let suits =
            receiver.is_some() && takes_offer && limits.zcopy == 0 && limits.bcopy <= LONGEST;
        if suits { Self::Later(BUSY_AFTER) } else { Self::Never }
    }

    /// Returns the ring once the connection has switched to it.
    pub(crate) fn handle_sent(
        &mut self,
        endpoint: &Endpoint,
        lanes: &mut Interfaces,
    ) -> Option<Writer> {
        match self {
            Self::Never => {}
            Self::Later(frames @ 1..) => *frames -= 1,
            Self::Later(_) if lanes.rings.left == 0 => *self = Self::Never,
            // Memory or the receiver's queue may be full, and trying is not free.
            Self::Later(_) => {
                *self =
                    Writer::offer(endpoint, lanes).map_or(Self::Later(128 * BUSY_AFTER), Self::Made)
            }
            Self::Made(ring) => {
                let header = ring.end.header();
                let (answer, name) = (header.answer.load(Acquire), header.name.load(Acquire));
                if answer == DECLINED {
                    (*self, lanes.rings.left) = (Self::Never, lanes.rings.left + 1);
                } else if answer == ACCEPTED
                    && endpoint.signal(&mut lanes.worker, SWITCH, name.as_bytes())
                    && let Self::Made(ring) = std::mem::replace(self, Self::Never)
                {
                    return Some(*ring);
                }
            }
        }
        None
    }
}

pub(crate) struct Writer {
    end: End,
    /// UCT had no room for a wake-up, and may go on saying so when the receiver sleeps again.
    is_blocked: bool,
    pub(in crate::lane) endpoint: Endpoint,
    _memory: SharedMemory,
}

// SAFETY: the end points into the memory, which moves with it.
unsafe impl Send for Writer {}

impl Writer {
    fn offer(endpoint: &Endpoint, lanes: &mut Interfaces) -> Option<Box<Self>> {
        let (engine, arena) = lanes.rings.source.as_ref()?;
        let memory = arena.allocate(queue::BYTES).ok()?;
        memory.reserve(0..queue::BYTES).ok()?;
        let name = std::hash::RandomState::new().hash_one(std::process::id());
        // SAFETY: the memory is fresh, and is kept beside the end.
        let end = unsafe { End::new(memory.as_ptr()) };
        end.header().writer.store(*engine, Release);
        end.header().name.store(name, Release);
        let offer = [name.as_bytes(), memory.key().as_bytes()].concat();
        endpoint.signal(&mut lanes.worker, OFFER, &offer).then_some(())?;
        lanes.rings.left -= 1;
        Some(Box::new(Self { end, is_blocked: false, endpoint: endpoint.clone(), _memory: memory }))
    }

    /// # Safety
    /// The pieces are readable.
    #[inline]
    pub(crate) unsafe fn send(
        &mut self,
        lanes: &mut Interfaces,
        word: u64,
        head: Span,
        tail: Span,
    ) -> Result<(), Status> {
        if head.len + tail.len > LONGEST {
            return Err(Status::TOO_LONG);
        }
        // SAFETY: the caller's promise, and the length was just checked.
        if self.is_blocked && !self.wake(lanes) || !unsafe { self.end.push(word, head, tail) } {
            return Err(Status::BUSY);
        }
        if self.end.take_wish_to_be_woken() {
            // A receiver whose queue is full does not sleep.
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
        if self.is_blocked && !self.wake(lanes) || !self.end.push_with(word, len, write) {
            return false;
        }
        if self.end.take_wish_without_fence() {
            self.wake(lanes);
        }
        lanes.rings.likely_slot = self.end.slot_address(0);
        true
    }

    pub(crate) fn has_unread_frames(&mut self) -> bool {
        self.end.has_unread_frames()
    }

    #[cold]
    fn wake(&mut self, lanes: &mut Interfaces) -> bool {
        self.is_blocked = !self.endpoint.signal(&mut lanes.worker, WAKE, &[]);
        !self.is_blocked
    }
}
