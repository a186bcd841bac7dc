//! The pieces toward one peer that a GPU of this process takes part in, from their start until they
//! are done at both ends.
//!
//! They have a side endpoint without a connection, whose ledger counts each as a frame. So flushes
//! and fences treat them as they do a NIC's operations.

use crate::base::bytes::Span;
use crate::base::counters::Counter;
use crate::base::{Direction, Error, Result};
use crate::device::{self, AsyncCopy, Staging};
use crate::endpoint::rma::flush;
use crate::endpoint::rma::owner::{BACKLOG, NOBODY};
use crate::endpoint::rma::requests::report_failure;
use crate::endpoint::{Endpoint, EndpointId, Endpoints, Payload, Remote, Resources, Transfer};
use crate::memory::LongPin;
use crate::proto::completions::Hold;
use crate::proto::ledger::{Flush, Issuer};
use crate::wire::RemoteKey;
use std::collections::VecDeque;
use std::sync::{Arc, Weak};

/// The most bytes that are staged for one peer.
const MOST_STAGED: usize = 8 << 20;

#[derive(Default)]
pub(crate) struct Queue {
    /// The last is the one that the ledger counted last.
    pieces: VecDeque<Piece>,
    staged_bytes: usize,
    /// Copies with one region share a pin, of which a peer has only so many.
    pin: Option<(RemoteKey, Weak<LongPin>)>,
}

/// It is done once it has neither a copy nor a transfer.
struct Piece {
    /// That of a staged put precedes its transfer, and that of a staged get follows it.
    copy: Option<AsyncCopy>,
    transfer: Option<Staged>,
    /// With the bytes that it holds.
    staging: Option<(Arc<Staging>, usize)>,
    /// Finished once the caller's buffer is free.
    hold: Option<Hold>,
    remote: Remote,
}

/// The way between the staging buffer and the peer.
struct Staged {
    transfer: Transfer,
    /// The transfer's operation. That keeps the buffer too, for a lane that outlasts the piece.
    hold: Hold,
    /// Where a get goes in the end.
    into: Option<Span>,
}

impl Queue {
    pub(crate) fn is_empty(&self) -> bool {
        self.pieces.is_empty()
    }

    /// Whether something has not left this process yet.
    pub(crate) fn has_unsent(&self) -> bool {
        self.pieces.iter().any(|it| it.copy.is_some() || it.is_unissued())
    }

    /// Waits for the copies that are under way, and ends everything with `error`.
    pub(crate) fn handle_failure(&mut self, res: &mut Resources, error: &Error) {
        for mut piece in std::mem::take(self).pieces {
            piece.copy = None;
            piece.end_transfer(res).unwrap_or_default();
            piece
                .hold
                .into_iter()
                .for_each(|hold| res.completions.finish(hold, Err(error.clone())));
        }
    }
}

/// After an error no buffer is in use on the endpoint.
pub(super) fn has_room(endpoint: &Endpoint) -> Result<bool> {
    let has_staging = endpoint.devices.as_ref().is_some_and(|it| it.staged_bytes < MOST_STAGED);
    Ok(endpoint.requests.has_room(&endpoint.link)? && has_staging)
}

/// `None` while its owner has no pin to spare.
pub(super) fn pin(
    endpoints: &mut Endpoints,
    id: EndpointId,
    remote: &Remote,
) -> Result<Option<Arc<LongPin>>> {
    remote.peer.check().and(remote.locate(0, 0))?;
    let Some(queue) = &mut endpoints.get(id).0.devices else { return Ok(None) };
    let shared = queue.pin.as_ref().filter(|it| it.0 == remote.key).and_then(|it| it.1.upgrade());
    let pin = match shared {
        Some(shared) => Some(shared),
        None => {
            remote.mapping.pin_for_long(&remote.key).map_err(|()| remote.stale())?.map(Arc::new)
        }
    };
    queue.pin = pin.as_ref().map(|pin| (remote.key, Arc::downgrade(pin)));
    Ok(pin)
}

pub(super) fn push_copy(
    endpoints: &mut Endpoints,
    id: EndpointId,
    remote: &Remote,
    copy: AsyncCopy,
    done: Option<&Hold>,
) {
    let piece = Piece {
        copy: Some(copy),
        transfer: None,
        staging: None,
        hold: None,
        remote: remote.clone(),
    };
    push(endpoints, id, piece, done);
}

/// # Safety
/// As for a [`Transfer`].
pub(super) unsafe fn push_staged(
    endpoints: &mut Endpoints,
    id: EndpointId,
    remote: &Remote,
    direction: Direction,
    (offset, local): (usize, Span),
    done: Option<&Hold>,
) -> Result<()> {
    let (staging, is_put) =
        (Arc::new(Staging::new(local.ptr, local.len)?), direction == Direction::Put);
    let (endpoint, io) = endpoints.get(id);
    io.res.counters.note(endpoint.link.rail.lane, Counter::Staged);
    let hold = io.res.completions.open();
    io.res.completions.listeners(&hold).payload = Payload::Owned(Box::new(staging.clone()));
    // SAFETY: the caller's promise, and the buffer is kept for both.
    let (copy, transfer) = unsafe {
        let copy = is_put.then(|| AsyncCopy::start(local, staging.as_ptr(), None));
        (copy, Transfer::new(direction, offset, Span { ptr: staging.as_ptr(), ..local }))
    };
    let transfer = Some(Staged { transfer, hold, into: (!is_put).then_some(local) });
    let piece = Piece {
        copy,
        transfer,
        staging: Some((staging, local.len)),
        hold: None,
        remote: remote.clone(),
    };
    push(endpoints, id, piece, done);
    advance(endpoints, id);
    Ok(())
}

fn push(endpoints: &mut Endpoints, id: EndpointId, mut piece: Piece, done: Option<&Hold>) {
    let (Endpoint { devices: Some(queue), link, requests, .. }, io) = endpoints.get(id) else {
        return;
    };
    piece.hold = done.map(|done| io.res.completions.share(done));
    requests.list(link, &mut io.res);
    requests.ledger.handle_added(piece.remote.owner, true);
    requests.ledger.handle_sent(true);
    link.mark_unsent(&mut io.res);
    queue.staged_bytes += piece.staging.as_ref().map_or(0, |it| it.1);
    queue.pieces.push_back(piece);
}

/// Takes each piece as far as it can go now, and returns the number of things that happened.
pub(crate) fn advance(endpoints: &mut Endpoints, id: EndpointId) -> usize {
    let Some(queue) = &mut endpoints.get(id).0.devices else { return 0 };
    // Their transfers use other endpoints, and add nothing to this one.
    let (mut pieces, mut events, mut may_issue) = (std::mem::take(&mut queue.pieces), 0, true);
    device::poll();
    for piece in &mut pieces {
        events += piece.advance(endpoints, may_issue).unwrap_or_else(|error| {
            let (Endpoint { requests, .. }, io) = endpoints.get(id);
            piece.end_transfer(&mut io.res).unwrap_or_default();
            let waiter = (piece.hold.take(), piece.remote.owner);
            report_failure(&mut requests.ledger, &mut io.res, piece.remote.rank(), waiter, error);
            1
        });
        may_issue &= !piece.is_unissued();
    }
    let (Endpoint { devices: Some(queue), requests, .. }, io) = endpoints.get(id) else {
        return events;
    };
    while pieces.front().is_some_and(|it| it.copy.is_none() && it.transfer.is_none()) {
        queue.staged_bytes -= pieces.pop_front().and_then(|it| it.staging).map_or(0, |it| it.1);
        let done = requests.ledger.sent() - pieces.len() as u64;
        requests.ledger.handle_done(done, |hold, outcome| io.res.completions.finish(hold, outcome));
    }
    queue.pieces = pieces;
    events
}

impl Piece {
    fn is_unissued(&self) -> bool {
        self.transfer.as_ref().is_some_and(|it| !it.transfer.is_issued())
    }

    /// Returns the number of things that happened.
    fn advance(&mut self, endpoints: &mut Endpoints, may_issue: bool) -> Result<usize> {
        let mut events = 0;
        if let Some(copy) = &self.copy {
            let Some(outcome) = copy.outcome() else { return Ok(0) };
            (self.copy, events) = (None, 1);
            outcome?;
            self.hold
                .take()
                .into_iter()
                .for_each(|it| endpoints.io.res.completions.finish(it, Ok(())));
        }
        let Some(Staged { transfer, hold, into }) = &mut self.transfer else { return Ok(events) };
        if !transfer.is_issued() {
            if !may_issue || !transfer.advance(endpoints, &self.remote, Some(hold))? {
                return Ok(events);
            }
            if into.is_none() {
                // Its errors would be too late for the flush that waits for this piece.
                let issuers = [(NOBODY, Issuer::Embedder), (BACKLOG, Issuer::Backlog)];
                let reports = issuers.iter().find(|it| it.0 == self.remote.owner).map(|it| it.1);
                flush::begin_for_staged(
                    endpoints,
                    self.remote.rank(),
                    Flush { local: false, reports },
                    hold,
                );
            }
            events += 1;
        }
        if !endpoints.io.res.completions.is_last(hold) {
            return Ok(events);
        }
        let into = *into;
        self.end_transfer(&mut endpoints.io.res)?;
        if let Some((into, (staging, _))) = into.zip(self.staging.as_ref()) {
            let from = Span { ptr: staging.as_ptr(), ..into };
            // SAFETY: `push_staged` was promised so, and the piece keeps the buffer.
            self.copy = Some(unsafe { AsyncCopy::start(from, into.ptr.cast_mut(), None) });
        }
        Ok(events + 1)
    }

    /// Returns its error so far.
    fn end_transfer(&mut self, res: &mut Resources) -> Result<()> {
        let Some(Staged { hold, .. }) = self.transfer.take() else { return Ok(()) };
        let outcome = res.completions.take_error(&hold);
        res.completions.finish(hold, Ok(()));
        outcome
    }
}
