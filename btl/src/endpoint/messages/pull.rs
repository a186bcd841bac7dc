//! The receiver's side of a rendezvous: it reads an offered payload, a piece in each round. It
//! also waits for the last frames of a payload to reach a GPU.

use super::assembly::Assembly;
use super::message::Elsewhere;
use crate::base::bytes::Span;
use crate::base::report;
use crate::base::{Direction, Error, Priority, Result};
use crate::device;
use crate::endpoint::resources::Listeners;
use crate::endpoint::{EndpointId, Endpoints, Remote, Transfer, way};
use crate::proto::completions::{Completions, Hold};
use crate::wire::{Delivery, Preamble};

/// The first unfinished message of one endpoint and priority.
pub(crate) struct Pull {
    pub(crate) from: EndpointId,
    priority: Priority,
    step: Step,
}

#[derive(Default)]
enum Step {
    #[default]
    Offered,
    Reading(Box<Reading>),
    /// The sender is blocked, and the receiver may make no progress once it has the message.
    Telling,
}

struct Reading {
    payload: Remote,
    transfer: Transfer,
    /// The region that the transfer writes to. It is pinned for each piece.
    region: Option<Remote>,
    done: Hold,
}

impl Pull {
    pub(super) fn schedule(pulls: &mut Vec<Self>, from: EndpointId, priority: Priority) {
        if !pulls.iter().any(|it| (it.from, it.priority) == (from, priority)) {
            let place = pulls.partition_point(|it| it.priority as u8 <= priority as u8);
            pulls.insert(place, Self { from, priority, step: Step::Offered });
        }
    }

    /// Its endpoint has failed.
    pub(crate) fn cancel(self, completions: &mut Completions<Listeners>) {
        if let Step::Reading(reading) = self.step {
            completions.finish(reading.done, Err(Error::Closed));
        }
    }

    fn assembly<'a>(&self, endpoints: &'a mut Endpoints) -> &'a mut Assembly {
        &mut endpoints.table.all[self.from].incoming.unfinished[self.priority as usize][0]
    }

    /// True once the handler may run.
    fn advance(&mut self, endpoints: &mut Endpoints, events: &mut usize) -> Result<bool, Delivery> {
        if self.assembly(endpoints).offer.is_none() {
            return Ok(self.assembly(endpoints).poll_upload());
        }
        if matches!(self.step, Step::Offered) {
            self.step = Step::Reading(self.begin(endpoints)?);
        }
        if let Step::Reading(reading) = &mut self.step {
            *events += usize::from(reading.read_piece(endpoints));
            let is_refused = reading.region.is_some() && !reading.transfer.is_direct();
            let is_over =
                reading.transfer.is_issued() && endpoints.io.res.completions.is_last(&reading.done);
            if !is_over && !is_refused {
                return Ok(false);
            }
            if let Step::Reading(reading) = std::mem::take(&mut self.step) {
                let outcome = endpoints.io.res.completions.close(reading.done);
                if reading.region.as_ref().is_some_and(Remote::is_stale) && outcome.is_err() {
                    return Err(Delivery::STALE);
                }
                outcome.map_err(unreadable)?;
                if !is_over {
                    // The kernel has come to refuse its copies, so it starts again in a buffer.
                    return Ok(false);
                }
                self.tell_sender(endpoints, reading.region.is_some())?;
            }
        }
        let endpoint = &endpoints[self.from];
        let has_told =
            endpoint.incoming.account.unsent_receipts() == 0 && endpoint.link.queue.is_clear();
        Ok(has_told || !self.assembly(endpoints).preamble.has(Preamble::AWAITED))
    }

    fn begin(&self, endpoints: &mut Endpoints) -> Result<Box<Reading>, Delivery> {
        let key = self.assembly(endpoints).offer.ok_or(Delivery::UNREADABLE)?;
        let payload = Remote::open_any(&endpoints.io.res.process, key).map_err(unreadable)?;
        let is_direct = way::is_direct(endpoints, &payload, usize::MAX);
        let (endpoint, io) = endpoints.get(self.from);
        let assembly = &mut endpoint.incoming.unfinished[self.priority as usize][0];
        let len =
            Some(assembly.len()).filter(|&len| len == payload.len()).ok_or(Delivery::UNREADABLE)?;
        let is_direct = is_direct
            && assembly.message.address().is_none_or(|it| !it.0.key().is_device())
            && assembly
                .message
                .landing()
                .is_none_or(|(ptr, len)| !device::holds(Span { ptr, len }));
        let (into, region) = match assembly.message.elsewhere.as_deref() {
            Some(Elsewhere::Landing(landing)) => (landing.start, None),
            // A pin must not outlast the call, so only such a read goes straight into a region.
            Some(&Elsewhere::Region(address, _)) if is_direct => {
                let region =
                    Remote::open(&io.res.process, address.key()).map_err(|_| Delivery::STALE)?;
                let start = region.locate(address.offset(), len).map_err(|_| Delivery::STALE)?;
                (start.unwrap_or_default(), Some(region))
            }
            _ => {
                assembly.reserve(&mut io.res.buffers);
                assembly.failure.map_or(Ok(()), Err)?;
                // SAFETY: the message is read only if all of these bytes arrive.
                (unsafe { assembly.message.bytes.extend(len) }, None)
            }
        };
        // SAFETY: the message keeps its memory until the reading is over, and a pin keeps a region.
        let mut transfer = unsafe { Transfer::new(Direction::Get, 0, Span { ptr: into, len }) };
        if is_direct {
            let may_help = assembly.preamble.has(Preamble::IDLE)
                && region.is_none()
                && !endpoint.link.peer.is_client;
            transfer.plan = way::Plan::Direct { helper: may_help.then(|| endpoint.link.port()) };
        }
        Ok(Box::new(Reading { payload, transfer, region, done: io.res.completions.open() }))
    }

    /// The payload is here. Unless it `is_placed`, one for an address is still in a buffer.
    fn tell_sender(&mut self, endpoints: &mut Endpoints, is_placed: bool) -> Result<(), Delivery> {
        let (endpoint, io) = endpoints.get(self.from);
        let assembly = &mut endpoint.incoming.unfinished[self.priority as usize][0];
        if let Some((address, len)) = assembly.message.address().filter(|_| !is_placed) {
            let (from, mut copied) = (assembly.message.payload().as_ptr(), Ok(()));
            assembly.in_region(address, &io.res.process, |to| {
                // SAFETY: the message holds the payload, and `in_region` checks the range.
                copied = unsafe { device::copy(from, to, len) }
            });
            assembly.note(copied);
            assembly.message.bytes.truncate(assembly.message.header_len.into());
        }
        assembly.failure.map_or(Ok(()), Err)?;
        let token = assembly.preamble.token;
        if !assembly.preamble.has(Preamble::TRACKED) {
            // The sender forgets the token with this receipt.
            assembly.preamble.token = 0;
        }
        endpoint.incoming.add_receipt(&mut endpoint.link, &mut io.res, token, Delivery::READ);
        endpoints.send_pending();
        self.step = Step::Telling;
        Ok(())
    }
}

impl Reading {
    /// Returns whether anything has happened. A failure goes to the operation.
    fn read_piece(&mut self, endpoints: &mut Endpoints) -> bool {
        if self.transfer.is_issued() {
            return false;
        }
        // A sender in this process may give up on its message, and then waits only for a pin.
        let mapped = Some(&self.payload).filter(|payload| payload.as_ptr().is_some());
        let [from, to] = [mapped, self.region.as_ref()].map(|it| it.map(Remote::pin).transpose());
        from.and_then(|from| Ok((from, to?)))
            .and_then(|_pins| self.transfer.step(endpoints, &self.payload, Some(&self.done)))
            .unwrap_or_else(|error| {
                endpoints.io.res.completions.fail(&self.done, error);
                self.transfer.abandon();
                true
            })
    }
}

/// Reads a piece of each payload, and returns the number of things that happened.
#[inline]
pub(crate) fn advance(endpoints: &mut Endpoints) -> usize {
    if endpoints.io.res.pulls.is_empty() { 0 } else { advance_each(endpoints) }
}

#[inline(never)]
fn advance_each(endpoints: &mut Endpoints) -> usize {
    // Connecting to a peer that was added again would forget the lost, which adds and removes pulls.
    // So that is done first.
    if endpoints.io.res.departures_forgotten != endpoints.io.res.process.peers.departures() {
        crate::endpoint::forget_the_lost(endpoints);
    }
    endpoints.io.res.is_pulling = true;
    let (mut pulls, mut events) = (std::mem::take(&mut endpoints.io.res.pulls), 0);
    let over = pulls.iter_mut().enumerate().find_map(|(place, pull)| {
        match pull.advance(endpoints, &mut events) {
            Ok(false) => None,
            outcome => Some((place, outcome.err())),
        }
    });
    let over = over.map(|(place, failure)| (pulls.remove(place), failure));
    (endpoints.io.res.pulls, endpoints.io.res.is_pulling) = (pulls, false);
    // Its handler runs before more is read.
    let Some((pull, failure)) = over else { return events };
    let assembly = pull.assembly(endpoints);
    (assembly.offer, assembly.failure) = (None, assembly.failure.or(failure));
    let (endpoint, io) = endpoints.get(pull.from);
    endpoint.incoming.release(&mut endpoint.link, &mut io.res, pull.priority);
    events + 1
}

#[cold]
fn unreadable(error: Error) -> Delivery {
    // A loss is reported by itself.
    if !matches!(error, Error::PeerLost { .. }) {
        report::warning(format_args!("an offered payload cannot be read: {error}"));
    }
    Delivery::UNREADABLE
}
