//! Closing an engine: it sends what is queued, tells its peers, and waits for none of them.

use super::Engine;
use crate::base::backoff::Backoff;
use crate::base::{Error, fork, report};
use crate::endpoint::{Endpoints, connect};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// Closing gives up on queued sends after this long without any progress.
const PATIENCE: Duration = Duration::from_secs(2);
/// A goodbye carries no data, and its receiver may be gone.
const GOODBYE_PATIENCE: Duration = Duration::from_millis(300);

/// Keeps an engine open. Dropping it sends what is queued, for as long as that advances, and closes
/// the engine without waiting for peers; handles that remain then fail with [`Error::Closed`].
///
/// It gives up, with a warning, after two seconds without any advance. It cannot see a receiver read a
/// long payload by itself, through shared memory or a NIC, so wait for such sends first. Nor can it
/// send for a private context that is still held, so drop those first.
pub struct OwnedEngine {
    pub(super) engine: Engine,
    pub(super) _guard: fork::Guard,
}

impl std::ops::Deref for OwnedEngine {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.engine
    }
}

impl Drop for OwnedEngine {
    fn drop(&mut self) {
        if fork::is_child() {
            return;
        }
        let (engine, shared) = (&self.engine, &self.engine.0);
        shared.thread.stop(engine);
        if !send_what_is_queued(engine, PATIENCE, |_| ()) {
            report::warning("the engine closes with unsent messages; call `finalize` first");
        }
        shared.contexts.visit(|_| true, |context| say_goodbye(&mut context.core.endpoints));
        send_what_is_queued(engine, GOODBYE_PATIENCE, disconnect_from_the_departed);
        if shared.process.config.stats {
            let lanes = engine.stats().into_iter().map(|lane| lane.to_string());
            let caches = shared.process.regions.nics.stats().into_iter().map(|(nic, cache)| {
                format!("cache of {nic}: hits={} misses={}", cache.hits, cache.misses)
            });
            // In one write, which the other ranks' lines cannot split.
            let line = |text| format!("ferry: rank {}: {text}\n", shared.process.rank);
            eprint!("{}", lanes.chain(caches).map(line).collect::<String>());
        }
        shared.process.close();
        shared.contexts.close();
        shared.process.imports.close();
        shared.common.handlers.clear();
        shared.process.placers.clear();
        shared.contexts.check_leaks().unwrap_or_else(report::warning);
        shared.process.peers.clear();
    }
}

/// False if nothing of this engine's own has advanced for `patience`. It serves its peers meanwhile,
/// but they cannot keep it open by that.
fn send_what_is_queued(
    engine: &Engine,
    patience: Duration,
    each_round: fn(&mut Endpoints),
) -> bool {
    // By context: its advances, and the fewest bytes that its sockets have held since the last.
    let (mut backoff, mut seen) = (Backoff::default(), HashMap::new());
    loop {
        let mut is_sending = false;
        engine.0.contexts.visit(
            |_| true,
            |context| {
                let core = &mut *context.core;
                _ = if core.res().is_service() { core.serve() } else { core.turn() };
                core.housekeep();
                core.is_drained = true;
                let endpoints = &mut core.endpoints;
                each_round(endpoints);
                let now = (endpoints.advances(), endpoints.io.lanes.undelivered_bytes());
                let before = seen.entry(core.info.id).or_insert(now);
                if now.0 != before.0 || now.1 < before.1 {
                    *before = now;
                    backoff.reset();
                }
                is_sending |= endpoints.is_sending() || endpoints.io.lanes.awaits_acknowledgement();
            },
        );
        if !is_sending || backoff.idle(Instant::now()) > patience {
            return !is_sending;
        }
        backoff.pause();
    }
}

/// A peer on this host sees the end on the engine's control page. Others must be told.
fn say_goodbye(endpoints: &mut Endpoints) {
    for id in 0..endpoints.table.all.len() {
        let (endpoint, res) = (&endpoints[id], &endpoints.io.res);
        let (link, peer) = (&endpoint.link, &endpoint.link.peer);
        let is_apart = link.is_open() && res.process.lanes[link.rail.lane].is_network;
        if is_apart
            && endpoint.carries_frames()
            && peer.check().is_ok()
            && !peer.said_goodbye.load(Relaxed)
        {
            connect::say_goodbye(endpoints, id);
        }
    }
}

/// A peer that has closed acknowledges nothing, so closing must not wait for it.
fn disconnect_from_the_departed(endpoints: &mut Endpoints) {
    for id in 0..endpoints.table.all.len() {
        if endpoints[id].link.peer.said_goodbye.load(Relaxed) && endpoints[id].link.queue.is_clear()
        {
            endpoints.fail(id, &Error::Closed);
        }
    }
}
