//! Deciding that the sender who has left a hole in a shared queue will never fill it.
//!
//! A slot does not name its sender, but every sender holds a pin while it writes. So a hole is
//! abandoned if it outlasts all the pins that were held just after it was seen.

use crate::context::Core;
use crate::memory::Holders;
use crate::uct::Hole;

pub(super) struct Blockage {
    holes: Vec<Hole>,
    writers: Holders,
}

impl Core {
    /// Returns how many holes it has filled.
    pub(super) fn unblock_queues(&mut self) -> usize {
        let (worker, control) = (&mut self.worker, &self.engine.regions.control);
        let earlier = self.monitor.blockage.take();
        let earlier = earlier.filter(|it| worker.holes().any(|hole| hole == it.holes[0]));
        let Some(mut blockage) = earlier.or_else(|| {
            let holes = Vec::from_iter(worker.holes());
            (!holes.is_empty()).then(|| Blockage { holes, writers: control.queue_writers() })
        }) else {
            return 0;
        };
        if !control.have_ended(&mut blockage.writers) {
            self.monitor.blockage = Some(blockage);
            return 0;
        }
        // SAFETY: each was claimed under one of the pins that have ended.
        let filled = blockage.holes.into_iter().filter(|&hole| unsafe { worker.fill_hole(hole) });
        let context = self.info.id;
        filled.inspect(|_| log::info!("context {context} skips a half-written frame")).count()
    }
}
