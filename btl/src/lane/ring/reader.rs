//! The receiver's side: accepting rings, and reading them.

use super::delay::AnswerDelay;
use super::queue::{self, End};
use super::{ACCEPTED, CLOSED, DECLINED, MOST_RINGS, OFFER, OFFERED, SWITCH};
use crate::base::bytes::Span;
use crate::base::os;
use crate::lane::Receiver;
use crate::memory::{Arena, SharedKey, SharedMemory};
use crate::wire::{self, Malformed};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

const FRAMES_A_POLL: usize = 16;

/// The reading end of a ring.
pub(crate) struct Reader {
    end: End,
    memory: SharedMemory,
}

// SAFETY: the end points into the memory, which moves with it.
unsafe impl Send for Reader {}

impl Reader {
    /// `None` if it cannot be mapped. Without an answer, its writer uses the shared queue.
    pub(crate) fn open(key: &SharedKey) -> Option<Self> {
        let memory = key.holds(queue::BYTES).then(|| SharedMemory::open(key))?.ok()?;
        // SAFETY: the memory is large enough, and is kept beside the end.
        Some(Self { end: unsafe { End::new(memory.as_ptr()) }, memory })
    }

    /// The id of the writer's engine.
    pub(crate) fn writer(&self) -> u64 {
        self.end.header().writer.load(Acquire)
    }

    pub(crate) fn context(&self) -> usize {
        self.end.header().context.load(Acquire) as usize
    }

    /// Accepts it for the context with this address, or else declines. Returns it if it is to be read,
    /// which it is not if it has had an answer before, or has been withdrawn.
    pub(crate) fn answer(self, wake_address: Option<u64>) -> Option<Self> {
        let header = self.end.header();
        (header.state.load(Relaxed) == OFFERED).then_some(())?;
        header.wake_address.store(wake_address.unwrap_or(0), Relaxed);
        let answer = if wake_address.is_some() { ACCEPTED } else { DECLINED };
        header.state.compare_exchange(OFFERED, answer, Release, Relaxed).ok()?;
        wake_address.map(|_| self)
    }

    /// For a ring whose context may be asleep already.
    pub(in crate::lane) fn ask_to_be_woken(&self) -> bool {
        self.end.ask_to_be_woken()
    }

    /// Whether all is read of a ring that is closed, or whose writer's engine `is_gone`.
    pub(in crate::lane) fn has_ended(&self, is_gone: impl Fn(u64) -> bool) -> bool {
        (self.end.header().state.load(Acquire) == CLOSED || is_gone(self.writer()))
            && !self.end.has_frame()
    }
}

/// The rings that a context reads, and what those that it writes have in common.
#[derive(Default)]
pub(crate) struct Rings {
    accepted: Vec<Reader>,
    pub(in crate::lane) switched: Vec<Reader>,
    /// The place in `switched` of the ring that last lent a frame.
    lender: usize,
    /// A ring that was forgotten while a frame of it was lent.
    retired: Option<Reader>,
    delay: AnswerDelay,
    wake_address: Option<u64>,
    /// Each ring that the context writes has a clone.
    pub(super) writers: Arc<()>,
    /// The engine that its rings say they are from, and where their memory comes from.
    pub(super) source: Option<(u64, Arc<Arena>)>,
    /// The next slot of the ring that it last sent on, or 0. A frame is often answered, and mostly
    /// to where the last one went, so this is fetched while a frame is handled.
    pub(super) likely_slot: usize,
    /// Room for one frame that is to be streamed.
    pub(super) staging: Vec<u8>,
    /// It has sent on a ring since it last waited for an answer.
    pub(super) expects_answer: bool,
}

#[inline(always)]
fn prepare_answer(likely_slot: &mut usize) {
    if *likely_slot != 0 {
        os::prefetch_for_store(std::mem::take(likely_slot));
    }
}

impl Rings {
    pub(crate) fn new(source: Option<(u64, Arc<Arena>)>, wake_address: Option<u64>) -> Self {
        Self { source: source.filter(|_| wake_address.is_some()), wake_address, ..Self::default() }
    }

    #[inline(never)]
    pub(crate) fn handle_signal(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let (what, bytes) = wire::read::<u64>(bytes)?;
        let (key, _) = wire::read::<SharedKey>(bytes)?;
        match what {
            OFFER => {
                let has_room = self.accepted.len() + self.switched.len() < MOST_RINGS;
                let address = self.wake_address.filter(|_| has_room);
                self.accepted.extend(Reader::open(&key).and_then(|ring| ring.answer(address)));
            }
            // The ring is gone if its writer has been given up since.
            SWITCH => {
                self.switched.extend(self.accepted.extract_if(.., |it| it.memory.key() == key))
            }
            _ => return Err(Malformed),
        }
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn poll(&mut self, receiver: &mut impl Receiver) -> usize {
        let mut frames = 0;
        for Reader { end, .. } in &mut self.switched {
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
            if let Some(frame) = self.switched[place].end.lend(&is_wanted) {
                prepare_answer(&mut self.likely_slot);
                self.lender = place;
                return Some(frame);
            }
        }
        None
    }

    #[inline]
    pub(crate) fn take_back(&mut self) {
        match self.switched.get_mut(self.lender).filter(|ring| ring.end.is_lending()) {
            Some(ring) => ring.end.take_back(),
            None => self.retired = None,
        }
    }

    pub(crate) fn forget(&mut self, is_gone: impl Fn(&Reader) -> bool) {
        let is_gone = |ring: &mut Reader| is_gone(ring);
        self.accepted.retain_mut(|ring| !is_gone(ring));
        for ring in self.switched.extract_if(.., is_gone).filter(|ring| ring.end.is_lending()) {
            self.retired = Some(ring);
        }
        self.lender = self.switched.iter().position(|ring| ring.end.is_lending()).unwrap_or(0);
    }

    /// After a send, returns once a frame has come, or after about a microsecond.
    #[inline]
    pub(crate) fn await_answer(&mut self) {
        if std::mem::take(&mut self.expects_answer)
            && self.likely_slot != 0
            && !self.switched.is_empty()
        {
            self.delay.wait(|| self.switched.iter().any(|ring| ring.end.has_frame()));
        }
    }

    /// False if a frame has come already.
    pub(crate) fn ask_to_be_woken(&self) -> bool {
        self.switched.iter().all(|ring| ring.ask_to_be_woken())
    }
}
