//! Back-pressure, as the sender sees it.

use super::MessageBuilder;
use crate::context::{Core, LinkId};
use crate::{Port, Priority, Result};

/// Where the bytes of a payload come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum PayloadKind {
    /// They lie in one piece, and stay there until they are sent.
    InPlace,
    /// They are copied together first: a buffer, pieces or lines.
    Packed,
}

impl Core {
    /// Whether a message has to wait before it may even join the queue.
    pub(super) fn is_congested(&self, to: &[Port], priority: Priority) -> bool {
        let (config, is_urgent) = (&self.engine.config, priority == Priority::Urgent);
        let links =
            to.iter().filter_map(|&port| self.existing_link(port)).map(|id| &self.links[id]);
        links.filter(|link| !link.is_to_service() && link.is_alive()).any(|link| {
            let outbox = &link.outbox;
            outbox.queues[priority as usize].waiting >= config.send_queue
                || !is_urgent && outbox.is_paused
                || !is_urgent && outbox.tracked >= config.max_outstanding as usize
        })
    }

    /// Whether more waits for the link than senders that respect congestion would have queued.
    pub(in crate::message) fn is_crowded(&self, id: LinkId) -> bool {
        let waiting: usize = self.links[id].outbox.queues.iter().map(|queue| queue.waiting).sum();
        waiting > self.sender.window.saturating_add(self.engine.config.send_queue)
    }
}

impl MessageBuilder<'_> {
    /// Whether sending it would first wait for room: `send_queue` bytes of its priority wait for a
    /// receiver, `max_outstanding` messages wait for its receipts, or it has asked for a pause.
    pub fn is_congested(&self) -> bool {
        let core = &*self.context.core;
        core.is_congested(self.to.ports(), self.envelope.priority.unwrap_or_default())
    }

    /// The longest payload that is worth sending as this one message, for callers that split their
    /// data: a frame if it is copied anyway, and half the window if it goes from where it lies by
    /// RDMA. With `mind_congestion` it is no more than could leave now, which may be 0.
    pub fn recommended_payload(
        &mut self,
        kind: PayloadKind,
        mind_congestion: bool,
    ) -> Result<usize> {
        self.envelope.check()?;
        let mut least = if mind_congestion && self.is_congested() { 0 } else { usize::MAX };
        let core = &mut *self.context.core;
        for &port in self.to.ports() {
            let (id, window) = (core.link(port)?, core.sender.window);
            core.links[id].check()?;
            let is_direct =
                self.envelope.address.is_some() || core.rendezvous_from(id) <= window / 2;
            least = least.min(match kind {
                PayloadKind::InPlace if is_direct => window / 2,
                _ => core.frame_payload(id, &self.envelope),
            });
            if mind_congestion {
                let (link, priority) =
                    (&core.links[id], self.envelope.priority.unwrap_or_default() as usize);
                let left = link.credit.left(priority, window);
                least = least.min(left.saturating_sub(link.outbox.queues[priority].waiting));
            }
        }
        Ok(least)
    }
}
