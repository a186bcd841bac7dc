//! A ring of its own for a busy endpoint on shared memory.
//!
//! UCT's one queue for all senders costs each frame a contended compare-and-swap. So a sender that
//! has been busy allocates a ring and offers it. Once the receiver has mapped it, the sender says
//! that it switches, behind all its earlier frames, and from then on UCT only wakes a sleeper.

mod distance;
mod echo;
mod queue;

use super::Status;
use crate::bytes::Span;
use crate::memory::{Arena, Page, SharedKey, SharedMemory};
use crate::wire::{self, Malformed};
use ferry_uct_sys as sys;
use queue::End;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};
use zerocopy::IntoBytes;

/// UCT's message id for what is said about rings. The header is one of the three words below.
pub(super) const NOTICE_ID: u8 = 1;
/// With the ring's name and its key.
const OFFER: u64 = 0;
/// With the ring's name.
const SWITCH: u64 = 1;
const WAKE: u64 = 2;

const ACCEPTED: u32 = 1;
const DECLINED: u32 = 2;

/// An endpoint is busy once it has sent this many frames.
pub(super) const BUSY_AFTER: u32 = 32;
/// In each direction, for one worker: every ring that it reads slows all its polls.
pub(super) const MOST_RINGS: usize = 16;
/// The most bytes that follow the word in a frame.
pub(super) const LONGEST: usize = queue::LONGEST_FRAME - size_of::<u64>();
const FRAMES_A_POLL: usize = 16;

pub(super) struct Outgoing {
    end: End,
    /// UCT had no room for a wake-up, and may go on saying so when the receiver sleeps again.
    is_blocked: bool,
    /// Where a frame for a distant reader is written, before it goes past the caches.
    scratch: Vec<u8>,
    /// The receiver's control page.
    receiver: Arc<Page>,
    _memory: SharedMemory,
}

pub(super) enum Reply {
    Switched,
    NotYet,
    Declined,
}

impl Outgoing {
    /// Whether an endpoint with these limits, which count the bytes after the word, can have one.
    pub(super) fn suits(short: usize, longest: usize) -> bool {
        short >= size_of::<u64>() + size_of::<SharedKey>() && longest <= LONGEST
    }

    /// # Safety
    /// The endpoint is live, leads to `receiver`, and [suits](Self::suits).
    pub(super) unsafe fn offer(
        endpoint: sys::uct_ep_h,
        receiver: Arc<Page>,
        arena: &Arena,
        engine: u64,
    ) -> Option<Self> {
        let memory = arena.allocate(queue::BYTES).ok()?;
        memory.reserve(0..queue::BYTES).ok()?;
        let name = std::hash::RandomState::new().hash_one(std::process::id());
        let offer = [name.as_bytes(), memory.key().as_bytes()].concat();
        // SAFETY: the memory is fresh and kept beside the end; the rest is the caller's promise.
        unsafe {
            let end = End::new(memory.as_ptr());
            end.header().writer.store(engine, Release);
            end.header().name.store(name, Release);
            let ring =
                Self { end, is_blocked: false, scratch: Vec::new(), receiver, _memory: memory };
            ring.notify(endpoint, OFFER, &offer).then_some(ring)
        }
    }

    /// # Safety
    /// The endpoint is the ring's, and its short path has room.
    unsafe fn notify(&self, endpoint: sys::uct_ep_h, what: u64, bytes: &[u8]) -> bool {
        let (from, len) = (bytes.as_ptr().cast(), bytes.len() as u32);
        let _pin = self.receiver.pin_queues();
        // SAFETY: the caller's promise.
        unsafe { sys::uct_ep_am_short(endpoint, NOTICE_ID, what, from, len) == sys::UCS_OK }
    }

    /// # Safety
    /// The endpoint is the one that made the offer.
    pub(super) unsafe fn try_switching(&self, endpoint: sys::uct_ep_h) -> Reply {
        let header = self.end.header();
        let name = header.name.load(Acquire).to_ne_bytes();
        match header.answer.load(Acquire) {
            // SAFETY: the caller's promise.
            ACCEPTED if unsafe { self.notify(endpoint, SWITCH, &name) } => Reply::Switched,
            DECLINED => Reply::Declined,
            _ => Reply::NotYet,
        }
    }

    /// # Safety
    /// The endpoint has switched to this ring. The pieces are readable and within its limit.
    #[inline]
    pub(super) unsafe fn send(
        &mut self,
        endpoint: sys::uct_ep_h,
        word: u64,
        head: Span,
        tail: Span,
    ) -> Result<(), Status> {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_blocked && !self.wake(endpoint) || !self.end.push(word, head, tail) {
                return Err(Status::BUSY);
            }
            if self.end.take_wish_to_be_woken() {
                // A receiver whose queue is full does not sleep.
                self.wake(endpoint);
            }
        }
        Ok(())
    }

    /// As [`Self::send`], for a frame that `write` fills in. It takes no locked instruction.
    ///
    /// # Safety
    /// The endpoint has switched to this ring.
    #[inline(always)]
    pub(super) unsafe fn write(
        &mut self,
        endpoint: sys::uct_ep_h,
        word: u64,
        len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_blocked && !self.wake(endpoint)
                || !self.end.push_with(word, len, &mut self.scratch, write)
            {
                return false;
            }
            if self.end.take_wish_without_fence() {
                self.wake(endpoint);
            }
        }
        true
    }

    #[inline]
    pub(super) fn next_slot_address(&self) -> usize {
        self.end.slot_address(0)
    }

    pub(super) fn has_unread_frames(&mut self) -> bool {
        self.end.has_unread_frames()
    }

    #[cold]
    unsafe fn wake(&mut self, endpoint: sys::uct_ep_h) -> bool {
        // SAFETY: as for `send`.
        self.is_blocked = !unsafe { self.notify(endpoint, WAKE, &[]) };
        !self.is_blocked
    }
}

#[inline(always)]
fn prepare_answer(likely_next: &mut usize) {
    if *likely_next != 0 {
        crate::os::prefetch_for_store(std::mem::take(likely_next));
    }
}

/// The rings that a worker reads.
#[derive(Default)]
pub(super) struct Incoming {
    accepted: Vec<(End, SharedMemory)>,
    switched: Vec<(End, SharedMemory)>,
    /// The place in `switched` of the ring that last lent a frame.
    lender: usize,
    /// A ring that was forgotten while a frame of it was lent.
    retired: Option<(End, SharedMemory)>,
    echo: echo::Echo,
}

impl Incoming {
    pub(super) fn notice(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let (what, bytes) = wire::read::<u64>(bytes)?;
        if what == WAKE {
            return Ok(());
        }
        let (name, bytes) = wire::read::<u64>(bytes)?;
        let is_it = |end: &End| end.header().name.load(Acquire) == name;
        if what == SWITCH {
            let place = self.accepted.iter().position(|ring| is_it(&ring.0)).ok_or(Malformed)?;
            self.switched.push(self.accepted.swap_remove(place));
            return Ok(());
        }
        let (key, _) = wire::read::<SharedKey>(bytes)?;
        if what != OFFER || !key.holds(queue::BYTES) {
            return Err(Malformed);
        }
        // Without an answer, the sender goes on using the shared queue.
        let Ok(mapping) = SharedMemory::open(&key) else { return Ok(()) };
        // SAFETY: the memory is large enough, and is kept beside the end.
        let end = unsafe { End::new(mapping.as_ptr()) };
        if is_it(&end) {
            let has_room = self.accepted.len() + self.switched.len() < MOST_RINGS;
            end.header().answer.store(if has_room { ACCEPTED } else { DECLINED }, Release);
            self.accepted.extend(has_room.then_some((end, mapping)));
        }
        Ok(())
    }

    /// A frame is often answered, and mostly to where the last one went: `likely_next` is that
    /// ring's slot, which is fetched while the frame is handled.
    #[inline(always)]
    pub(super) fn poll(
        &mut self,
        likely_next: &mut usize,
        mut read: impl FnMut(u64, &[u8]) -> bool,
    ) -> usize {
        let mut frames = 0;
        for (end, _) in &mut self.switched {
            if end.has_frame() {
                prepare_answer(likely_next);
                frames += end.pop(FRAMES_A_POLL, &mut read);
            }
        }
        frames
    }

    /// Each ring has its turn after the one that last lent a frame.
    #[inline(always)]
    pub(super) fn lend(
        &mut self,
        likely_next: &mut usize,

        is_wanted: impl Fn(u64) -> bool,
    ) -> Option<(u64, Span)> {
        let mut place = self.lender;
        for _ in 0..self.switched.len() {
            place = if place + 1 < self.switched.len() { place + 1 } else { 0 };
            if let Some(frame) = self.switched[place].0.lend(&is_wanted) {
                prepare_answer(likely_next);
                self.lender = place;
                return Some(frame);
            }
        }
        None
    }

    #[inline]
    pub(super) fn take_back(&mut self) {
        match self.switched.get_mut(self.lender).filter(|ring| ring.0.is_lending()) {
            Some(ring) => ring.0.take_back(),
            None => self.retired = None,
        }
    }

    /// Drops the rings whose writer's engine `is_gone`.
    pub(super) fn forget(&mut self, is_gone: impl Fn(u64) -> bool) {
        let is_gone = |ring: &mut (End, _)| is_gone(ring.0.header().writer.load(Acquire));
        self.accepted.retain_mut(|ring| !is_gone(ring));
        for ring in self.switched.extract_if(.., is_gone).filter(|ring| ring.0.is_lending()) {
            self.retired = Some(ring);
        }
        self.lender = self.switched.iter().position(|ring| ring.0.is_lending()).unwrap_or(0);
    }

    /// Returns once a frame has come, or after about a microsecond.
    pub(super) fn await_answer(&mut self) {
        if !self.switched.is_empty() {
            self.echo.wait(|| self.switched.iter().any(|ring| ring.0.has_frame()));
        }
    }

    /// False if a frame has come already.
    pub(super) fn ask_to_be_woken(&self) -> bool {
        self.switched.iter().all(|ring| ring.0.ask_to_be_woken())
    }
}
