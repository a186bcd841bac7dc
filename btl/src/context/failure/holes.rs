//! Deciding that the sender who has left a hole in a shared queue will never fill it. A slot does
//! not name its sender, so that is known only once every living thread on the host has moved on.

use crate::context::Core;
use crate::procfs::Stragglers;
use crate::uct::Hole;
use std::time::{Duration, Instant};

/// With no death to explain it: its sender was no peer yet, or could not map the slot's buffer.
const PATIENCE: Duration = Duration::from_secs(5);

pub(super) struct Blockage {
    holes: Vec<Hole>,
    since: Instant,
    stragglers: Option<Stragglers>,
}

impl Core {
    /// Returns how many holes it has filled.
    pub(super) fn unblock_queues(&mut self) -> usize {
        let (worker, peers) = (&mut self.worker, &self.engine.peers);
        let earlier = self.lookout.blockage.take();
        let Some(mut blockage) =
            earlier.filter(|it| worker.holes().any(|hole| hole == it.holes[0]))
        else {
            let holes = Vec::from_iter(worker.holes());
            let blockage = Blockage { holes, since: Instant::now(), stragglers: None };
            self.lookout.blockage = Some(blockage).filter(|it| !it.holes.is_empty());
            return 0;
        };
        if blockage.stragglers.is_none()
            && (self.engine.any_neighbour_is_gone() || blockage.since.elapsed() > PATIENCE)
        {
            let pids = peers.neighbours().map(|peer| peer.record.pid).chain([std::process::id()]);
            blockage.holes = worker.holes().collect();
            blockage.stragglers = Stragglers::among(pids);
        }
        if !blockage.stragglers.as_mut().is_some_and(Stragglers::have_moved_on) {
            self.lookout.blockage = Some(blockage).filter(|it| !it.holes.is_empty());
            return 0;
        }
        // SAFETY: each was claimed before the stragglers were listed, and none of those is left.
        // That takes it that no thread sleeps inside a send, as it might in a signal handler.
        let filled = blockage.holes.into_iter().filter(|&hole| unsafe { worker.fill_hole(hole) });
        let context = self.card.id;
        filled.inspect(|_| log::info!("context {context} skips a half-written frame")).count()
    }
}
