//! Closing an engine: it sends what is queued, tells its peers, and waits for none of them.

use super::Engine;
use crate::base::backoff::Backoff;
use crate::base::{Error, SERVICE, clock, fork, report};
use crate::context::{Context, ContextInfo, Core, Locked, Tenure};
use crate::endpoint::{Endpoints, connect};
use parking_lot::Mutex;
use std::collections::HashMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

/// Closing gives up on queued sends after this long without any progress.
const PATIENCE: Duration = Duration::from_secs(2);
/// A goodbye carries no data, and its receiver may be gone.
const GOODBYE_PATIENCE: Duration = Duration::from_millis(300);
/// The closing thread may itself hold the service context, further up its stack.
const SERVICE_PATIENCE: Duration = Duration::from_millis(100);
/// Frames may stay unacknowledged while nobody holds the context that should read them.
const NUDGE_EVERY: Duration = Duration::from_millis(100);

/// Keeps an engine open. Dropping it sends what is queued, for as long as that advances, and closes
/// the engine without waiting for peers; handles that remain then fail with [`Error::Closed`].
///
/// It gives up, with a warning, after two seconds without any advance. Only its holder can send for a
/// private context. So if something waits in one, the engine stays open, for its peers too, until that
/// context is dropped or makes further progress. That call then waits as this one would have.
pub struct OwnedEngine {
    pub(super) engine: Engine,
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
        let shared = &self.engine.0;
        shared.contexts.for_each_private(|info| {
            if info.counters.is_sending.load(Relaxed) {
                shared.keepers.count.fetch_add(1, SeqCst);
                info.keeps_engine_open.store(true, SeqCst);
            }
        });
        let_go(&self.engine, None);
    }
}

/// What keeps an engine open: its owner, and after that the private contexts that were still sending.
pub(super) struct Keepers {
    count: AtomicUsize,
    guard: Mutex<Option<fork::Guard>>,
}

impl Keepers {
    pub(super) fn new(guard: fork::Guard) -> Self {
        Self { count: 1.into(), guard: Some(guard).into() }
    }
}

/// One of the keepers lets go, and the last closes the engine. `held` is that keeper's context.
pub(super) fn let_go(engine: &Engine, mut held: Option<&mut Core>) {
    let shared = &engine.0;
    let has_given_up = !send_what_is_queued(engine, &mut held, PATIENCE, |_| ());
    let is_last = shared.keepers.count.fetch_sub(1, SeqCst) == 1;
    if is_last {
        shared.thread.stop(engine);
    }
    if has_given_up || is_last && !send_what_is_queued(engine, &mut held, PATIENCE, |_| ()) {
        report::warning("the engine closes with unsent messages; call `finalize` first");
    }
    if is_last {
        visit(engine, &mut held, |core| {
            core.is_drained = true;
            say_goodbye(&mut core.endpoints);
        });
        send_what_is_queued(engine, &mut held, GOODBYE_PATIENCE, disconnect_from_the_departed);
        close(engine);
    }
}

fn close(engine: &Engine) {
    let shared = &engine.0;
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
    shared.keepers.guard.lock().take();
}

fn visit(engine: &Engine, held: &mut Option<&mut Core>, mut work: impl FnMut(&mut Core)) {
    held.as_deref_mut().map(&mut work);
    engine.0.contexts.visit(|info| info.id != SERVICE, |context| work(&mut context.core));
    // Any thread that makes progress holds it now and then, and it has the most goodbyes to say.
    if let Some(core) =
        engine.0.contexts.service().and_then(|it| Locked::within(it, SERVICE_PATIENCE))
    {
        work(&mut Context::new(core, Tenure::Visit).core);
    }
}

/// How far the sends of a context have come, or with `None` those that need no context: its advances,
/// and the fewest bytes that its sockets have held since the last of those.
#[derive(Default)]
struct Marks(HashMap<Option<usize>, (u64, usize)>);

impl Marks {
    fn has_advanced(&mut self, context: Option<usize>, now: (u64, usize)) -> bool {
        let before = self.0.entry(context).or_insert(now);
        (now.0 != before.0 || now.1 < before.1).then(|| *before = now).is_some()
    }
}

/// False if nothing of this engine's own has advanced for `patience`. It serves its peers meanwhile,
/// but they cannot keep it open by that.
fn send_what_is_queued(
    engine: &Engine,
    held: &mut Option<&mut Core>,
    patience: Duration,
    each_round: fn(&mut Endpoints),
) -> bool {
    let (mut backoff, mut marks, process) =
        (Backoff::default(), Marks::default(), engine.process());
    let mut last_nudge = Some(Instant::now());
    loop {
        let (mut is_sending, mut has_advanced) = (false, false);
        let may_nudge = clock::is_due(&mut last_nudge, NUDGE_EVERY, Instant::now());
        visit(engine, held, |core| {
            _ = if core.res().is_service() { core.serve() } else { core.turn() };
            core.housekeep();
            let endpoints = &mut core.endpoints;
            each_round(endpoints);
            let now = (endpoints.advances(), endpoints.io.lanes.undelivered_bytes());
            let is_unacknowledged = now.1 > 0 || endpoints.io.lanes.awaits_acknowledgement();
            if may_nudge && is_unacknowledged {
                (0..endpoints.table.all.len()).for_each(|id| connect::nudge(endpoints, id));
            }
            has_advanced |= marks.has_advanced(Some(core.info.id), now);
            is_sending |= endpoints.note_sending() || is_unacknowledged;
        });
        // Sockets deliver for private contexts too, and neighbours read payloads by themselves.
        let undelivered = process.manager.as_ref().map_or(0, |it| it.undelivered_bytes());
        if has_advanced | marks.has_advanced(None, (process.regions.offer_reads(), undelivered)) {
            backoff.reset();
        }
        // Another thread may have had a turn on a shared context just now.
        let was_missed = |info: &ContextInfo| {
            info.counters.is_sending.load(Relaxed)
                && !info.is_held_here()
                && engine.0.contexts.engine_owned(info.id).is_some()
        };
        is_sending |= undelivered > 0 || engine.0.contexts.user_infos().any(was_missed);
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
