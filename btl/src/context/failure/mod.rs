//! Finding out that a peer is lost, and getting over it. All of it runs off the data path, a few
//! times a second.

mod goodbye;
mod holes;
mod loss;
mod silence;
mod stall;

pub use stall::Stall;
pub(super) use stall::StalledWait;
pub(crate) use stall::Subject;

use super::{Core, SERVICE};
use crate::Port;
use crate::engine::Peer;
use std::time::{Duration, Instant};

/// How often a peer that is waited for is checked for signs of life.
pub(super) const LOOK_EVERY: Duration = Duration::from_millis(100);
/// How often the other peers on this host are.
pub(crate) const ROUNDS_EVERY: Duration = Duration::from_millis(400);
/// A longer time between two looks may have been this process's own absence.
const LONGEST_GAP: Duration = Duration::from_secs(1);

/// Else a connection that fails says nothing about its peer.
fn has_spare_descriptors() -> bool {
    crate::os::check_spare_descriptors(4).is_ok()
}

#[derive(Default)]
pub(super) struct PeerMonitor {
    last_look: Option<Instant>,
    last_rounds: Option<Instant>,
    blockage: Option<holes::Blockage>,
    /// Greetings that could not be answered, such as for lack of descriptors.
    pub(super) unanswered: Vec<Vec<u8>>,
    pub(super) refusals: Vec<super::greeting::Refusal>,
}

impl Core {
    /// Returns how many things happened.
    pub(super) fn monitor_peers(&mut self) -> usize {
        let now = Instant::now();
        let gap = self.monitor.last_look.map_or(LOOK_EVERY, |last| now - last);
        if gap < LOOK_EVERY || self.closed {
            return 0;
        }
        self.monitor.last_look = Some(now);
        let tracking = (0..self.links.len()).filter(|&id| self.links[id].outbox.awaits_report());
        let awaited = self.worker.receiver().awaited.links().chain(tracking);
        for id in self.sending.iter().chain(&self.unflushed).copied().chain(awaited) {
            self.engine.peers.look_after(&self.links[id].peer);
        }
        if self.info.id == SERVICE {
            self.monitor_for_the_engine(now);
        }
        self.send_refusals();
        self.count_silence(gap.min(LONGEST_GAP));
        self.unblock_queues()
    }

    fn monitor_for_the_engine(&mut self, now: Instant) {
        if self.monitor.last_rounds.is_none_or(|last| now - last >= ROUNDS_EVERY) {
            self.monitor.last_rounds = Some(now);
            self.engine.peers.look_for_deaths(self.engine.listeners.exist());
        }
        // A connection to a silent host blocks, and pings must be answered between two of those.
        let is_early = || now.elapsed() < LOOK_EVERY;
        while is_early()
            && let Some(peer) = self.engine.peers.next_to_watch()
        {
            self.connect_to_watch(&peer);
        }
        while is_early()
            && !self.monitor.unanswered.is_empty()
            && has_spare_descriptors()
            && let Some(hello) = self.monitor.unanswered.pop()
        {
            if let Ok(Err(error)) = self.welcome(&hello) {
                crate::report::error(format_args!("a peer's greeting goes unanswered: {error}"));
            }
        }
        self.monitor.last_look = Some(Instant::now());
    }

    /// A network reports the death of those only to whom there is a connection.
    fn connect_to_watch(&mut self, peer: &Peer) {
        if let Err(cause) = self.link(Port::service(peer.rank))
            // A peer that no lane leads to is not lost.
            && self.routes(peer.rank, &peer.record).is_ok()
            && has_spare_descriptors()
        {
            self.engine.peers.mark_lost(peer, cause);
        }
    }
}
