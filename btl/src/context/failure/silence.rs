//! Peers that neither die nor answer: a cut link, a host that is down, a greeting that is dropped.
//!
//! Each link to a service context is pinged now and then. The answer comes from any thread of the
//! peer that is in the library, or from its progress thread, however long it computes.

use crate::bytes::Span;
use crate::context::link::State;
use crate::context::{Core, LinkId};
use crate::proto::liveness::Action;
use crate::wire::{Kind, Malformed, Word};
use crate::{Config, procfs};
use std::cell::LazyCell;
use std::time::Duration;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

impl Config {
    /// What `peer_timeout` comes to, unless that is never.
    pub(crate) fn silence_limit(&self) -> Option<Duration> {
        // Without that thread, a rank that computes is silent.
        let usual = self.progress_thread.then_some(DEFAULT_TIMEOUT);
        self.peer_timeout.or(usual).filter(|&timeout| timeout != Duration::MAX)
    }
}

impl Core {
    pub(super) fn count_silence(&mut self, passed: Duration) {
        let Some(timeout) = self.engine.config.silence_limit() else { return };
        // Any of them may be in the middle of a write to the queue that a ping or its answer is in.
        let engine = self.engine.clone();
        let is_one_stopped =
            LazyCell::new(|| engine.peers.neighbours().any(|it| procfs::is_stopped(it.record.pid)));
        for id in 0..self.links.len() {
            let link = &mut self.links[id];
            let can_answer = link.is_to_service() && link.is_alive() && !link.is_for_rdma;
            if !can_answer || link.peer.rank == self.engine.rank() {
                continue;
            }
            let (is_open, is_excused) =
                (link.is_open(), || link.peer.is_neighbour && *is_one_stopped);
            match link.liveness.handle_time(passed, timeout, is_open, is_excused) {
                Some(Action::Ping) => self.send_sign(id, Kind::Ping),
                Some(Action::GiveUp) => self.give_up_on(id, timeout),
                None => {}
            }
        }
    }

    fn give_up_on(&self, id: LinkId, timeout: Duration) {
        let link = &self.links[id];
        let (what, suspect) = match link.state {
            State::Connecting => ("a greeting ", "see its log for a limit such as `ulimit -n`"),
            _ => ("", "check the link and its host"),
        };
        let lane = self.engine.lanes[link.lane].label();
        let cause = format!(
            "it has not answered {what}over {lane} for {timeout:?}; {suspect}, or raise peer_timeout"
        );
        self.engine.peers.look_after(&link.peer);
        self.engine.peers.mark_lost(&link.peer, cause);
    }

    /// Where it can leave at once, it is not counted as traffic.
    fn send_sign(&mut self, id: LinkId, kind: Kind) {
        let link = &self.links[id];
        let word = Word::new(kind).0 | Word::stamp(link.twin, 0);
        let is_sent = link.endpoint.filter(|_| link.is_clear()).is_some_and(|endpoint| {
            // SAFETY: empty pieces are readable.
            unsafe { self.worker.send(endpoint, word, Span::EMPTY, Span::EMPTY) }.is_ok()
        });
        if !is_sent {
            let nothing = self.buffers().take();
            self.send_owned(id, Word::new(kind), nothing);
        }
    }

    pub(in crate::context) fn read_sign(&mut self, word: Word) -> Result<(), Malformed> {
        self.links.get_mut(word.sender()).ok_or(Malformed)?.liveness.handle_answer();
        if word.kind() == Some(Kind::Ping) {
            self.send_sign(word.sender(), Kind::Pong);
        }
        Ok(())
    }
}
