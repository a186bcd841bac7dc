//! Rendezvous: the receiver reads an offered payload, a piece in each round of progress.

use super::assembly::Assembly;
use super::inbox::Channel;
use super::message::Elsewhere;
use super::share::Asked;
use crate::message::format::{Fate, Preface};
use crate::{Completion, Context, Remote, RemoteAddress, RemoteKey, Way};
use std::ops::Range;

/// Urgent messages get their turn between two pieces.
const PIECE: usize = 2 << 20;
/// So few requests always fit the window toward a rank that is flushed, so a get never waits.
const REQUESTS: usize = 16;

pub(super) struct Pull {
    key: RemoteKey,
    step: Step,
}

enum Step {
    Offered,
    Reading(Box<Reading>),
    /// The sender is blocked, and the receiver may make no progress once it has the message.
    Telling,
}

struct Reading {
    from: Remote,
    into: *mut u8,
    /// The region that `into` points into. It is pinned for each piece.
    region: Option<Remote>,
    started: usize,
    /// The message's token, while its sender is worth asking to share the copying.
    helper: Option<u32>,
    asked: Option<Asked>,
    done: Completion,
}

// SAFETY: `into` belongs to the message, which moves with it.
unsafe impl Send for Reading {}

impl Pull {
    pub(super) fn new(key: RemoteKey) -> Box<Self> {
        Box::new(Self { key, step: Step::Offered })
    }
}

impl Context {
    #[inline]
    pub(crate) fn pull_payloads(&mut self) -> usize {
        if self.core.inbox().pulling.is_empty() { 0 } else { self.pull_each() }
    }

    #[inline(never)]
    fn pull_each(&mut self) -> usize {
        if std::mem::replace(&mut self.core.inbox().is_pulling, true) {
            return 0;
        }
        // Should a get have to wait, no handler runs under it.
        let was_handling = std::mem::replace(&mut self.core.tags.handling, true);
        let (mut events, mut next) = (0, 0);
        while let Some(&channel) = self.core.inbox().pulling.get(next) {
            next += 1;
            let Some(mut pull) = self.offer(channel).pull.as_mut().and_then(Option::take) else {
                continue;
            };
            match self.advance(channel, &mut pull, &mut events) {
                Ok(false) => {
                    self.offer(channel).pull = Some(Some(pull));
                    continue;
                }
                Ok(true) => {}
                Err(fate) => self.offer(channel).fail(fate),
            }
            self.offer(channel).pull = None;
            let core = &mut *self.core;
            let arrivals = core.worker.receiver();
            arrivals.inbox.pulling.retain(|&other| other != channel);
            arrivals.inbox.release(channel, &core.engine, &mut arrivals.buffers);
            events += 1;
            // Its handler runs before more is read.
            break;
        }
        (self.core.inbox().is_pulling, self.core.tags.handling) = (false, was_handling);
        self.core.reject_messages();
        events
    }

    fn offer(&mut self, channel: Channel) -> &mut Assembly {
        &mut self.core.inbox().unfinished(channel)[0]
    }

    /// True once the handler may run.
    fn advance(
        &mut self,
        channel: Channel,
        pull: &mut Pull,
        events: &mut usize,
    ) -> Result<bool, Fate> {
        if let Step::Reading(reading) = &pull.step
            && reading.region.is_some()
            && !self.read_ends_at_once(&reading.from)
        {
            // The kernel has come to refuse its copies, so it starts again in a buffer.
            pull.step = Step::Offered;
        }
        if matches!(pull.step, Step::Offered) {
            pull.step = Step::Reading(Box::new(self.begin_reading(channel, pull.key)?));
        }
        if let Step::Reading(reading) = &mut pull.step {
            *events += usize::from(self.read_piece(channel, reading));
            if !reading.done.is_done() || reading.asked.is_some() {
                return Ok(false);
            }
            reading.done.take_error().map_err(|error| match reading.region.as_ref() {
                Some(region) if region.is_stale() => Fate::STALE,
                _ => unreadable(error),
            })?;
            if reading.started < reading.from.len() {
                return Ok(false);
            }
            self.core.spare_completions.push(reading.done.clone());
            if let Some((address, _)) = self.offer(channel).message.address()
                && reading.region.is_none()
            {
                self.move_to_region(channel, address);
            }
            let offer = self.offer(channel);
            let (failure, token) = (offer.failure, offer.preface.token);
            failure.map_or(Ok(()), Err)?;
            if !offer.preface.has(Preface::TRACKED) {
                // The sender forgets the token with this receipt.
                offer.preface.token = 0;
            }
            self.core.add_receipt(channel.origin, token, Fate::READ);
            self.core.send_reports();
            pull.step = Step::Telling;
        }
        Ok(!self.offer(channel).preface.has(Preface::AWAITED) || self.core.has_told(channel.origin))
    }

    /// A pin must not outlast the call, so only such a read goes straight into a region.
    fn read_ends_at_once(&mut self, from: &Remote) -> bool {
        matches!(self.way(from, usize::MAX), Way::Mapped | Way::Copy)
    }

    fn begin_reading(&mut self, channel: Channel, key: RemoteKey) -> Result<Reading, Fate> {
        let from = self.engine().remote_or_offer(key).map_err(unreadable)?;
        if from.len() != self.offer(channel).len() {
            return Err(Fate::UNREADABLE);
        }
        let ends_at_once = self.read_ends_at_once(&from);
        let (into, region) = match self.offer(channel).message.elsewhere.as_deref() {
            Some(Elsewhere::Landing(landing)) => (landing.start, None),
            Some(&Elsewhere::Region(address, len)) if ends_at_once => {
                let region = self.engine().remote(address.key()).map_err(|_| Fate::STALE)?;
                let start = region.locate(address.offset(), len).ok().flatten();
                (start.unwrap_or_default(), Some(region))
            }
            _ => {
                let arrivals = self.core.worker.receiver();
                let offer = &mut arrivals.inbox.unfinished(channel)[0];
                offer.reserve(&mut arrivals.buffers);
                offer.failure.map_or(Ok(()), Err)?;
                // SAFETY: the message is read only if all of these bytes arrive.
                (unsafe { offer.message.bytes.extend(from.len()) }, None)
            }
        };
        let done = self.core.spare_completions.pop().unwrap_or_default();
        let preface = self.offer(channel).preface;
        let helper = (preface.has(Preface::IDLE) && region.is_none()).then_some(preface.token);
        Ok(Reading { from, into, region, started: 0, helper, asked: None, done })
    }

    /// Returns whether to come back at once. A failure goes to the completion.
    fn read_piece(&mut self, channel: Channel, reading: &mut Reading) -> bool {
        if let Some(asked) = &mut reading.asked {
            let Some(is_written) = asked.outcome(self.offer(channel).written) else { return true };
            let bytes = asked.bytes.clone();
            reading.asked = None;
            if !is_written {
                reading.helper = None;
                self.read(reading, Way::Copy, bytes);
            }
            return true;
        }
        let (from, start) = (&reading.from, reading.started);
        let way = self.way(from, usize::MAX);
        let is_ready = match way {
            Way::Requests | Way::Striped => {
                // A put that nobody flushes would else stay in the way for ever.
                self.core.ask_for_acknowledgements();
                self.is_flushed(from.rank())
            }
            Way::Rdma => self.ask_for_keys(from),
            _ => true,
        };
        if start == from.len() || !is_ready {
            return false;
        }
        let longest = match way {
            Way::Requests | Way::Striped => {
                self.call_limit(from).map_or(PIECE, |limit| REQUESTS * limit)
            }
            // The NIC keeps no other message waiting, and one registration serves the whole.
            Way::Rdma => from.len(),
            _ => PIECE,
        };
        let mut piece = start..from.len().min(start + longest);
        reading.started = piece.end;
        if let Some(token) = reading.helper.filter(|_| way == Way::Copy) {
            // SAFETY: the message keeps its memory for longer than the reading.
            reading.asked =
                unsafe { self.ask_to_share(channel, token, reading.into, piece.clone()) };
            piece.end = reading.asked.as_ref().map_or(piece.end, |asked| asked.bytes.start);
        }
        self.read(reading, way, piece);
        true
    }

    fn read(&mut self, reading: &mut Reading, way: Way, piece: Range<usize>) {
        let Reading { from, into, region, done, .. } = reading;
        let (offset, len) = (piece.start, piece.len());
        // SAFETY: the pin keeps a region, and the message keeps other memory until `done` is.
        let outcome = region.as_ref().map(Remote::pin).transpose().and_then(|_pin| unsafe {
            match way {
                Way::Copy => self.copy_from(from, offset, into.add(offset), len),
                _ => self.start_get(from, offset, into.add(offset), len, Some(done)).map(|()| true),
            }
        });
        match outcome {
            Ok(true) => {}
            // The next round reads it by another way.
            Ok(false) => (reading.started, reading.asked) = (offset, None),
            Err(error) => {
                done.ticket().fail(error);
                reading.started = reading.from.len();
            }
        }
    }

    fn move_to_region(&mut self, channel: Channel, address: RemoteAddress) {
        let engine = self.engine().clone();
        let offer = self.offer(channel);
        let (from, len) = (offer.message.payload().as_ptr(), offer.len());
        // SAFETY: the message holds the payload, and `in_region` checks the range.
        offer.in_region(address, &engine, |to| unsafe { crate::racing::copy(from, to, len) });
        offer.message.bytes.truncate(offer.message.header_len.into());
    }
}

#[cold]
fn unreadable(error: crate::Error) -> Fate {
    log::warn!("an offered payload cannot be read: {error}");
    Fate::UNREADABLE
}
