//! Finding out that a peer is lost, or needs waking. All of it runs off the data path.
//!
//! Each endpoint to a service context is pinged now and then. The answer comes from any thread of
//! the peer that is in the library, or from its progress thread, however long it computes.

use super::Common;
use crate::base::clock::is_due;
use crate::base::{Port, Rank, Result, clock, os, procfs};
use crate::endpoint::rma::nic;
use crate::endpoint::{Endpoint, Endpoints, Peer, Process, connect, routes};
use crate::lane::TIME_TO_CONNECT;
use crate::proto::liveness::Action;
use crate::wire::{Kind, Word};
use std::cell::LazyCell;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

/// How often a peer that is waited for is checked for signs of life.
pub(super) const CHECK_EVERY: Duration = Duration::from_millis(100);
/// How often the other peers on this host are.
pub(crate) const NEIGHBOURS_EVERY: Duration = Duration::from_millis(400);
/// A longer time between two checks may have been this process's own absence.
const LONGEST_GAP: Duration = Duration::from_secs(1);
const NUDGE_EVERY: Duration = Duration::from_millis(1);

/// Times a condition by a context's checks, so that the time in which nobody makes any does not count.
#[derive(Default)]
pub(super) struct Seconds(u8);

impl Seconds {
    /// Returns whether the condition has now held for another second.
    pub(super) fn handle_check(&mut self, holds: bool) -> bool {
        const CHECKS: u8 = (1000 / CHECK_EVERY.as_millis()) as u8;
        self.0 = if holds { self.0 % CHECKS + 1 } else { 0 };
        self.0 == CHECKS
    }
}

#[derive(Default)]
pub(super) struct Monitor {
    last_check: Option<Instant>,
    last_neighbours: Option<Instant>,
    last_nudge: Option<Instant>,
    /// How many of the engine's reports the context has made.
    pub(super) losses_reported: usize,
}

impl Monitor {
    /// Returns how many things happened, or `None` if it is not time for a check yet.
    pub(super) fn check(&mut self, endpoints: &mut Endpoints, common: &Common) -> Option<usize> {
        let now = clock::now();
        if !endpoints.io.res.pending.is_empty() && is_due(&mut self.last_nudge, NUDGE_EVERY, now) {
            nudge_receivers(endpoints);
        }
        let gap = self.last_check.map_or(CHECK_EVERY, |last| now - last);
        if !is_due(&mut self.last_check, CHECK_EVERY, now) {
            return None;
        }
        let process = endpoints.io.res.process.clone();
        let needed = endpoints.table.all.iter().filter(|it| it.needs_its_peer());
        needed.for_each(|it| process.peers.check_alive_cheaply(&it.link.peer));
        // A NIC reports no end of a connection. A goodbye follows the acknowledgement of all else.
        let links = endpoints.table.all.iter().map(|it| &it.link).filter(|it| it.is_alive());
        links
            .filter(|it| it.peer.said_goodbye.load(Relaxed) && process.lanes[it.rail.lane].is_nic)
            .for_each(|it| process.peers.handle_closed(&it.peer));
        (0..endpoints.table.all.len()).for_each(|id| nic::tell_of_reads(endpoints, id));
        if endpoints.io.res.is_service() {
            if is_due(&mut self.last_neighbours, NEIGHBOURS_EVERY, now) {
                process.peers.check_for_departures(common.loss_listeners.exist());
                process.regions.arena.trim();
            }
            // On uct_tcp a connection to a silent host blocks, and pings must be answered between two of those.
            let is_early = || clock::now() - now < CHECK_EVERY;
            while is_early()
                && let Some(peer) = process.peers.next_to_watch()
            {
                connect_to_watch(endpoints, &peer);
            }
            while is_early() && connect::answer_a_kept_greeting(endpoints) {}
            self.last_check = Some(clock::now());
        }
        if let Some(timeout) = process.config.silence_limit() {
            count_silence(endpoints, &process, gap.min(LONGEST_GAP), timeout);
        }
        Some(endpoints.io.lanes.check_peers(&process.regions.control))
    }

    pub(super) fn are_neighbours_due(&mut self) -> bool {
        is_due(&mut self.last_neighbours, CHECK_EVERY, clock::now())
    }
}

/// For peers that neither die nor answer: a cut link, a host that is down, a greeting that is dropped.
fn count_silence(
    endpoints: &mut Endpoints,
    process: &Process,
    passed: Duration,
    timeout: Duration,
) {
    // Any of them may be in the middle of a write to the queue that a ping or its answer is in.
    let is_one_stopped =
        LazyCell::new(|| process.peers.neighbours().any(|it| procfs::is_stopped(it.record.pid)));
    for id in 0..endpoints.table.all.len() {
        let (endpoint, io) = endpoints.get(id);
        let can_answer = endpoint.link.is_to_service() && endpoint.carries_frames();
        let Endpoint { link, liveness, .. } = endpoint;
        if !can_answer || !link.is_alive() || link.peer.rank == process.rank {
            continue;
        }
        let lane = &process.lanes[link.rail.lane];
        // After an outage, a greeting may first have to try each other address of the peer.
        let addresses =
            || link.peer.record.lanes.iter().filter(|it| it.transport == lane.transport).count();
        let others = if link.is_connecting() { addresses().saturating_sub(1) as u32 } else { 0 };
        let manager = process.manager.as_ref().filter(|_| lane.outlasts_outages());
        let resend_gap = manager.map(|it| it.resend_gap + others * TIME_TO_CONNECT);
        match liveness.handle_time(passed, timeout, resend_gap, link.is_open(), || {
            link.peer.is_neighbour && *is_one_stopped
        }) {
            None => {}
            Some(Action::Ping) => {
                link.queue_control(&mut io.res.pending, Word::new(Kind::Ping), Default::default());
                link.drain(io);
            }
            Some(Action::GiveUp) => {
                let (what, suspect) = match link.is_connecting() {
                    true => (
                        "a greeting ",
                        "check the link, and its log for a limit such as `ulimit -n`",
                    ),
                    false => ("", "check the link and its host"),
                };
                let lane = lane.label();
                let cause = format!(
                    "it has not answered {what}over {lane} for {timeout:?}; {suspect}, or raise peer_timeout"
                );
                process.peers.check_alive(&link.peer);
                process.peers.mark_lost(&link.peer, cause);
            }
        }
    }
}

/// A context that nobody holds takes no frame, and on a network not even a connection, until its
/// engine is asked to drive it.
fn nudge_receivers(endpoints: &mut Endpoints) {
    for index in 0..endpoints.io.res.pending.len() {
        let (endpoint, _) = endpoints.get(endpoints.io.res.pending[index]);
        let was_stuck = std::mem::replace(&mut endpoint.link.is_stuck, true);
        if was_stuck && endpoint.has_unsent() {
            connect::nudge(endpoints, endpoints.io.res.pending[index]);
        }
    }
}

/// Wakes the progress threads of neighbours that say they poll, but do not answer.
pub(super) fn ring_doorbells(endpoints: &Endpoints) {
    let res = &endpoints.io.res;
    let directories = res
        .pending
        .iter()
        .chain(&res.unflushed)
        .filter_map(|&id| endpoints[id].link.peer.mapped_directory());
    directories
        .map(|it| &it.control)
        .filter(|page| page.is_standing_by())
        .for_each(|page| page.ring_doorbell());
}

/// Makes sure that the loss of `rank` would be noticed.
pub(super) fn watch(endpoints: &mut Endpoints, rank: Rank) -> Result<()> {
    let peer = endpoints.io.res.process.peer(rank)?;
    endpoints.io.res.process.peers.check_alive_cheaply(&peer);
    if !peer.is_neighbour && peer.check().is_ok() {
        connect_to_watch(endpoints, &peer);
    }
    Ok(())
}

/// A network reports the death of those only to whom there is a connection.
fn connect_to_watch(endpoints: &mut Endpoints, peer: &Peer) {
    if let Err(cause) = endpoints.to(Port::service(peer.rank)).and_then(|id| endpoints[id].link.check())
        // A peer that no lane leads to is not lost, nor is one that we lack a descriptor for.
        && routes::find(&endpoints.io, peer.rank, &peer.record).is_ok()
        && os::check_spare_descriptors(4).is_ok()
    {
        endpoints.io.res.process.peers.mark_lost(peer, cause);
    }
}
