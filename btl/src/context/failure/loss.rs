//! What a context does once a peer is known to be lost.

use crate::context::{Context, Core};
use crate::{Rank, Result};

impl Core {
    /// Returns the number of losses that were news to it.
    pub(in crate::context) fn fail_links_to_the_lost(&mut self) -> usize {
        let before = self.losses_seen;
        while self.losses_seen < self.engine.peers.losses() {
            self.fail_links_to_next_loss();
        }
        self.losses_seen - before
    }

    fn fail_links_to_next_loss(&mut self) {
        let peer = self.engine.peers.loss(self.losses_seen);
        self.losses_seen += 1;
        let Some((Err(error), peer)) = peer.map(|peer| (peer.check(), peer)) else { return };
        // What it sent before it went still counts.
        for _ in 0..1024 {
            if self.worker.progress() == 0 {
                break;
            }
        }
        self.attend();
        for id in 0..self.links.len() {
            if self.links[id].peer.rank == peer.rank {
                self.fail_link(id, error.clone());
            }
        }
        self.inbox().forget(peer.rank);
        self.frames().forget(peer.rank);
        self.worker.forget_rings_from(peer.record.engine_id);
    }

    /// Several contexts may do this for one loss, since any of them may never be progressed again.
    pub(in crate::context) fn queue_loss_callbacks(&mut self) {
        if self.engine.listeners.are_behind(self.losses_seen) {
            self.sender.watches.due.push_back((Box::new(|it, _| it.tell_listeners()), Ok(())));
            self.info.counters.sent.add(1);
        }
    }
}

impl Context {
    fn tell_listeners(&mut self) {
        while let Some(call) = self.engine().listeners.take_call(self.core.losses_seen) {
            call(self);
        }
    }

    /// Ends what is under way toward lost peers, and tells the embedder's listeners.
    #[cold]
    pub(in crate::context) fn face_losses(&mut self) {
        self.core.fail_links_to_the_lost();
        self.core.settle_watches();
        self.core.queue_loss_callbacks();
        if self.core.sender.watches.has_due() && !self.core.tags.is_handling() {
            self.run_callbacks();
        }
    }

    /// The error of the next loss that this context has not reported.
    #[cold]
    pub(in crate::context) fn report_loss(&mut self) -> Result<()> {
        let peer = self.engine().peers.loss(self.core.losses_reported);
        self.core.losses_reported += 1;
        self.face_losses();
        peer.map_or(Ok(()), |peer| peer.check())
    }

    pub(in crate::context) fn watch(&mut self, ranks: &[Rank]) -> Result<()> {
        for &rank in ranks {
            let peer = self.engine().peer(rank)?;
            self.engine().peers.look_after(&peer);
            if !peer.is_neighbour && peer.check().is_ok() {
                self.core.connect_to_watch(&peer);
            }
        }
        Ok(())
    }
}
