//! Completion and order of one-sided operations.
//!
//! Stores and kernel copies are done when they return. Requests are done when the target says so,
//! and a NIC's puts when a read has followed them. A lane's own flush proves nothing about the target.

use super::backlog;
use crate::base::{Port, Rank, Result};
use crate::endpoint::{Endpoint, EndpointId, Endpoints, routes};
use crate::proto::completions::Hold;
use crate::proto::ledger::Flush;

/// Every endpoint that carries one-sided operations toward `rank`, the main one first.
#[inline]
pub(crate) fn toward(endpoints: &Endpoints, rank: Rank) -> impl Iterator<Item = &Endpoint> {
    let main = endpoints.table.find(Port::service(rank)).into_iter();
    main.flat_map(|id| [id].into_iter().chain(routes::sides(endpoints, id)))
        .map(|id| &endpoints[id])
}

/// Begins a flush toward one rank or all, as a part of the operation that `done` is a hold on.
pub(crate) fn begin(endpoints: &mut Endpoints, rank: Option<Rank>, flush: Flush, done: &Hold) {
    for index in 0..endpoints.io.res.unflushed.len() {
        let id = endpoints.io.res.unflushed[index];
        if endpoints[id].has_backlog()
            && rank.is_none_or(|rank| rank == endpoints[id].link.peer.rank)
        {
            backlog::push(endpoints, id, backlog::Work::Flush(flush), done);
        }
    }
    begin_at_once(endpoints, rank, flush, done);
}

/// As [`begin`], for what has been issued, and so not for the backlog.
pub(super) fn begin_at_once(
    endpoints: &mut Endpoints,
    rank: Option<Rank>,
    flush: Flush,
    done: &Hold,
) {
    begin_on(endpoints, |it| rank.is_none_or(|rank| rank == it.link.peer.rank), flush, done);
}

/// As [`begin`], for a staged piece, which must not wait for the queue that it is in.
pub(super) fn begin_for_staged(endpoints: &mut Endpoints, rank: Rank, flush: Flush, done: &Hold) {
    begin_on(endpoints, |it| rank == it.link.peer.rank && it.devices.is_none(), flush, done);
}

fn begin_on(
    endpoints: &mut Endpoints,
    is_covered: impl Fn(&Endpoint) -> bool,
    flush: Flush,
    done: &Hold,
) {
    for index in 0..endpoints.io.res.unflushed.len() {
        let (endpoint, io) = endpoints.get(endpoints.io.res.unflushed[index]);
        if !is_covered(endpoint) {
            continue;
        }
        let (frame, ledger) =
            (endpoint.ask_for_acknowledgement(io, flush.local), &mut endpoint.requests.ledger);
        if ledger.done() < frame {
            ledger.mark(frame, io.res.completions.share(done), flush.reports);
        } else if let Err(error) = ledger.take_error(flush) {
            io.res.completions.fail(done, error);
        }
    }
}

/// For a context that nobody is going to flush soon.
pub(crate) fn ask_for_acknowledgements(endpoints: &mut Endpoints) {
    for index in 0..endpoints.io.res.unflushed.len() {
        let (endpoint, io) = endpoints.get(endpoints.io.res.unflushed[index]);
        endpoint.ask_for_acknowledgement(io, false);
    }
}

/// Takes the endpoints that need no flush off their list. Unless it is `thorough`, it stops at the
/// first that does, and so costs no more than the operations did.
#[inline]
pub(crate) fn forget_flushed(endpoints: &mut Endpoints, thorough: bool) {
    let (all, unflushed) = (&mut endpoints.table.all, &mut endpoints.io.res.unflushed);
    let mut unlist =
        |id: EndpointId| !all[id].has_backlog() && all[id].requests.unlist_if_flushed();
    while unflushed.pop_if(|&mut id| unlist(id)).is_some() {}
    if thorough {
        unflushed.retain(|&id| !unlist(id));
    }
}

/// Puts all that was started so far before all that follows toward the same rank. Requests keep
/// their order, and other ways wait when they come to be used. Returns whether only a flush will
/// do, because loads and stores, side endpoints or a backlog are involved.
pub(crate) fn fence(endpoints: &mut Endpoints) -> bool {
    let mut must_flush = false;
    for index in 0..endpoints.io.res.unflushed.len() {
        let id: EndpointId = endpoints.io.res.unflushed[index];
        let is_side = endpoints.table.find(endpoints[id].link.port()) != Some(id);
        let (endpoint, io) = endpoints.get(id);
        endpoint.requests.ledger.handle_fence();
        must_flush |= is_side
            || endpoint.has_backlog()
            || endpoint.link.peer.has_direct_access(&io.res.process);
    }
    must_flush
}

/// Makes the puts that wait to share a kernel copy, which another copy would overtake.
#[inline]
pub(crate) fn send_scattered(endpoints: &mut Endpoints, rank: Rank) {
    let id = endpoints.table.find(Port::service(rank));
    if let Some(id) = id.filter(|&id| endpoints[id].requests.has_uncopied()) {
        let (endpoint, io) = endpoints.get(id);
        endpoint.send_batch(io, false);
    }
}

/// Whether a way that could overtake the requests toward `rank` may be taken now.
pub(crate) fn has_passed_fence(endpoints: &mut Endpoints, rank: Rank) -> Result<bool> {
    let Some(id) = endpoints.table.find(Port::service(rank)) else { return Ok(true) };
    let (endpoint, io) = endpoints.get(id);
    endpoint.link.check()?;
    let has_passed = endpoint.requests.ledger.has_passed_fence();
    if !has_passed {
        endpoint.ask_for_acknowledgement(io, false);
    }
    Ok(has_passed)
}
