//! Letting go of all that a context holds for a peer which is lost.
//!
//! It takes two steps. First the peer's endpoints fail, which frees their connections and ends their
//! operations. Their ids are given out again only when nothing is left that could use one.

use super::link::{Link, State};
use super::{Endpoint, EndpointId, Endpoints, Io, Peer};
use crate::base::error::contain;
use crate::base::{Error, Rank};
use std::collections::BTreeMap;
use std::sync::Arc;

/// The most endpoints that are kept only because no flush has taken their error. One of those is
/// enough to fail a flush toward all ranks, and a flush toward a lost rank fails anyway.
const MOST_WITH_ERRORS: usize = 64;
/// The peer of an id that is free.
const NOBODY: Rank = Rank::MAX;

/// The blocking calls under way on a context. They may have the ids of endpoints on their stacks.
#[derive(Default)]
pub(crate) struct Waiters {
    /// How many endpoints have been forgotten.
    forgotten: u64,
    /// How many calls have begun since the last of those, and not ended.
    recent: usize,
    /// The calls that began before it, the oldest first.
    earlier: Vec<Earlier>,
}

/// How many endpoints had been forgotten when it began.
pub(crate) struct Waiter(u64);

struct Earlier {
    /// As for each of its waiters.
    forgotten: u64,
    /// No fewer ranks than there were when they began.
    ranks: usize,
    count: usize,
}

impl Waiters {
    #[inline]
    pub(crate) fn enter(&mut self) -> Waiter {
        self.recent += 1;
        Waiter(self.forgotten)
    }

    #[inline]
    pub(crate) fn leave(&mut self, waiter: Waiter) {
        if waiter.0 == self.forgotten { self.recent -= 1 } else { self.leave_late(waiter) }
    }

    #[cold]
    fn leave_late(&mut self, waiter: Waiter) {
        self.earlier.retain_mut(|it| {
            it.count -= usize::from(it.forgotten == waiter.0);
            it.count > 0
        });
    }

    /// Counts an endpoint that is forgotten, and returns its number.
    fn handle_forgotten(&mut self, ranks: usize) -> u64 {
        if let count @ 1.. = std::mem::take(&mut self.recent) {
            self.earlier.push(Earlier { forgotten: self.forgotten, ranks, count });
        }
        self.forgotten += 1;
        self.forgotten
    }

    /// A call that begins later finds the endpoint failed, and does not wait.
    fn may_use(&self, rank: Rank, forgotten: u64) -> bool {
        self.earlier.iter().any(|it| it.forgotten < forgotten && rank < it.ranks)
    }
}

fn is_news(endpoint: &Endpoint) -> bool {
    endpoint.forgotten.is_none() && endpoint.link.peer.loss().is_some()
}

/// Ends all that concerns the peers which are lost. What they sent before they went still counts.
#[cold]
pub(crate) fn forget_the_lost(endpoints: &mut Endpoints) {
    let (process, mut peers) = (endpoints.io.res.process.clone(), BTreeMap::new());
    // Only what was known before the lanes were read is sure to have no frame left in them.
    endpoints.io.res.departures_forgotten = process.peers.departures();
    let known = std::time::Instant::now();
    endpoints.take_in_arrivals();
    for id in 0..endpoints.table.all.len() {
        let peer = &endpoints[id].link.peer;
        let is_due = is_news(&endpoints[id]) && peer.loss().is_some_and(|loss| loss.since <= known);
        let Some(error) = is_due.then(|| peer.check().err()).flatten() else { continue };
        let peer = peers.entry(peer.rank).or_insert_with(|| peer.clone()).clone();
        if endpoints[id].needs_its_peer() {
            process.peers.check_alive(&peer);
        }
        endpoints.fail(id, &error);
        let number = endpoints.waiters.handle_forgotten(process.peers.len());
        let endpoint = &mut endpoints.table.all[id];
        endpoint.incoming.drop_unfinished();
        (endpoint.frames, endpoint.forgotten) = (Default::default(), Some(number));
        // This one has no mappings.
        endpoint.link.peer = process.peers.get(peer.rank).unwrap_or(peer);
    }
    for peer in peers.values() {
        // Lanes know engines and not ranks, so what they have may be that of the engine's new rank.
        let engine = peer.record.engine_id;
        let is_back = process.peers.with_engine(engine).is_some_and(|it| it.loss().is_none());
        peer.loss()
            .filter(|_| !is_back)
            .inspect(|loss| endpoints.io.lanes.forget(engine, loss.since));
    }
    forget_ended_rings(&mut endpoints.io);
    endpoints.io.res.destinations.retain(|_, region| region.peer.loss().is_none());
}

/// A client's ring may come after its loss, and no endpoint may know of it.
fn forget_ended_rings(Io { lanes, res }: &mut Io) {
    let peers = &res.process.peers;
    lanes.forget_ended_rings(|engine| {
        peers.with_engine(engine).is_none_or(|it| it.loss().is_some())
    });
}

/// Frees the ids of the endpoints that were forgotten before this call, as far as that is safe.
#[cold]
pub(crate) fn reuse_ids(endpoints: &mut Endpoints) {
    forget_ended_rings(&mut endpoints.io);
    let mut by_rank = BTreeMap::<Rank, Vec<EndpointId>>::new();
    for link in endpoints.table.all.iter().map(|it| &it.link) {
        if link.peer.rank != NOBODY && link.peer.loss().is_some() {
            by_rank.entry(link.peer.rank).or_default().push(link.id);
        }
    }
    // An event or a control frame names its endpoint by the id.
    if endpoints.io.lanes.has_events() || !endpoints.io.res.control.is_empty() {
        return;
    }
    let mut with_errors = 0;
    for (&rank, ids) in by_rank.iter().rev() {
        let is_unused = |&id: &EndpointId| {
            let Endpoint { link, forgotten, .. } = &endpoints[id];
            forgotten.is_some_and(|forgotten| !endpoints.waiters.may_use(rank, forgotten))
                && !link.is_pending
                && link.has_nothing_in_flight()
                && !endpoints.io.res.pulls.iter().any(|pull| pull.from == id)
        };
        let has_error = ids.iter().any(|&id| endpoints[id].requests.ledger.has_error());
        with_errors += usize::from(has_error);
        if ids.iter().all(is_unused) && (!has_error || with_errors > MOST_WITH_ERRORS) {
            endpoints.table.by_port.remove(rank);
            ids.iter().for_each(|&id| vacate(endpoints, id));
        }
    }
    // A late frame may have made an endpoint for a peer that was forgotten already.
    if endpoints.table.all.iter().any(is_news) {
        forget_the_lost(endpoints);
    }
}

fn vacate(endpoints: &mut Endpoints, id: EndpointId) {
    let mut vacant = Endpoint::new(Link::new(id, Arc::new(Peer::gone(NOBODY)), 0));
    (vacant.link.state, vacant.link.name, vacant.forgotten) =
        (State::Failed(Error::Closed), 1, Some(0));
    let old = std::mem::replace(&mut endpoints.table.all[id], vacant);
    endpoints.table.vacant.push(id);
    endpoints.greetings.forget(id);
    endpoints.io.res.unflushed.retain(|&listed| listed != id);
    // The destructor of a landing is the embedder's.
    contain(|| drop(old)).unwrap_or_else(|panic| endpoints.io.res.raise(panic));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_call_keeps_only_the_endpoints_that_it_may_have_found_alive() {
        let mut waiters = Waiters::default();
        let (old, twin) = (waiters.enter(), waiters.enter());
        let first = waiters.handle_forgotten(2);
        let young = waiters.enter();
        let second = waiters.handle_forgotten(4);
        waiters.leave(twin);
        assert!(waiters.may_use(1, first) && waiters.may_use(3, second));
        waiters.leave(young);
        assert!(waiters.may_use(1, second) && !waiters.may_use(3, second));
        let late = waiters.enter();
        waiters.leave(old);
        assert!(!waiters.may_use(1, first) && !waiters.may_use(1, second));
        waiters.leave(late);
        assert!(waiters.recent == 0 && waiters.earlier.is_empty());
    }
}
