//! The receiver's side: accepting rings, and reading them.

use super::delay::AnswerDelay;
use super::queue::{self, End};
use super::{ACCEPTED, DECLINED, MOST_RINGS, OFFER, SWITCH, WAKE};
use crate::base::bytes::Span;
use crate::base::os;
use crate::lane::Receiver;
use crate::memory::{Arena, SharedKey, SharedMemory};
use crate::wire::{self, Malformed};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

const FRAMES_A_POLL: usize = 16;

/// The rings that a context reads, and what those that it writes have in common.
#[derive(Default)]
pub(crate) struct Rings {
    accepted: Vec<(End, SharedMemory)>,
    switched: Vec<(End, SharedMemory)>,
    /// The place in `switched` of the ring that last lent a frame.
    lender: usize,
    /// A ring that was forgotten while a frame of it was lent.
    retired: Option<(End, SharedMemory)>,
    delay: AnswerDelay,
    /// How many more rings the context may offer.
    pub(in crate::lane) left: usize,
    /// The engine that its rings say they are from, and where their memory comes from.
    pub(super) source: Option<(u64, Arc<Arena>)>,
    /// The next slot of the ring that it last sent on, or 0. A frame is often answered, and mostly
    /// to where the last one went, so this is fetched while a frame is handled.
    pub(super) likely_slot: usize,
    /// It has sent on a ring since it last waited for an answer.
    pub(super) expects_answer: bool,
}

// SAFETY: each end points into the memory beside it.
unsafe impl Send for Rings {}

#[inline(always)]
fn prepare_answer(likely_slot: &mut usize) {
    if *likely_slot != 0 {
        os::prefetch_for_store(std::mem::take(likely_slot));
    }
}

impl Rings {
    pub(crate) fn new(source: Option<(u64, Arc<Arena>)>) -> Self {
        Self { left: if source.is_some() { MOST_RINGS } else { 0 }, source, ..Self::default() }
    }

    #[inline(never)]
    pub(crate) fn handle_signal(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let (what, bytes) = wire::read::<u64>(bytes)?;
        if what == WAKE {
            return Ok(());
        }
        let (name, bytes) = wire::read::<u64>(bytes)?;
        let is_it = |end: &End| end.header().name.load(Acquire) == name;
        if what == SWITCH {
            // The ring is gone if its writer has been given up since.
            let place = self.accepted.iter().position(|ring| is_it(&ring.0));
            self.switched.extend(place.map(|place| self.accepted.swap_remove(place)));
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

    #[inline(always)]
    pub(crate) fn poll(&mut self, receiver: &mut impl Receiver) -> usize {
        let mut frames = 0;
        for (end, _) in &mut self.switched {
            if end.has_frame() {
                prepare_answer(&mut self.likely_slot);
                frames += end.pop(FRAMES_A_POLL, |word, frame| {
                    (!receiver.leaves_in_ring(word)).then(|| receiver.handle_frame(frame)).is_some()
                });
            }
        }
        frames
    }

    /// It starts after the ring that last lent a frame, so that each is read in turn.
    #[inline(always)]
    pub(crate) fn lend(&mut self, is_wanted: impl Fn(u64) -> bool) -> Option<(u64, Span)> {
        let mut place = self.lender;
        for _ in 0..self.switched.len() {
            place = if place + 1 < self.switched.len() { place + 1 } else { 0 };
            if let Some(frame) = self.switched[place].0.lend(&is_wanted) {
                prepare_answer(&mut self.likely_slot);
                self.lender = place;
                return Some(frame);
            }
        }
        None
    }

    #[inline]
    pub(crate) fn take_back(&mut self) {
        match self.switched.get_mut(self.lender).filter(|ring| ring.0.is_lending()) {
            Some(ring) => ring.0.take_back(),
            None => self.retired = None,
        }
    }

    /// Drops the rings whose writer's engine `is_gone`.
    pub(crate) fn forget(&mut self, is_gone: impl Fn(u64) -> bool) {
        let is_gone = |ring: &mut (End, _)| is_gone(ring.0.header().writer.load(Acquire));
        self.accepted.retain_mut(|ring| !is_gone(ring));
        for ring in self.switched.extract_if(.., is_gone).filter(|ring| ring.0.is_lending()) {
            self.retired = Some(ring);
        }
        self.lender = self.switched.iter().position(|ring| ring.0.is_lending()).unwrap_or(0);
    }

    /// After a send, returns once a frame has come, or after about a microsecond.
    #[inline]
    pub(crate) fn await_answer(&mut self) {
        if std::mem::take(&mut self.expects_answer)
            && self.likely_slot != 0
            && !self.switched.is_empty()
        {
            self.delay.wait(|| self.switched.iter().any(|ring| ring.0.has_frame()));
        }
    }

    /// False if a frame has come already.
    pub(crate) fn ask_to_be_woken(&self) -> bool {
        self.switched.iter().all(|ring| ring.0.ask_to_be_woken())
    }
}
