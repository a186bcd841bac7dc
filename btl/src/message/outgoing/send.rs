//! The two plain ways to send, and the path of a small message, which goes straight to UCT.

use super::outbox::Short;
use super::submit::{Envelope, Lease, Submission};
use crate::bytes::Span;
use crate::context::Core;
use crate::memory::DeviceRegion;
use crate::wire::Kind;
use crate::{Context, Port, Priority, Result, Tag};

/// What became of a message that was [posted](Context::post).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a busy answer means that nothing was sent"]
pub enum Posted {
    /// The transport has it.
    Done,
    /// A copy waits in this context's queue, and leaves as the context makes progress.
    Queued,
    /// Nothing was sent, because the way is [congested](crate::MessageBuilder::is_congested). Make
    /// progress and try again.
    Busy,
}

impl Context {
    /// Sends a message, and waits until the transport or the receiver has all of it. Inside a
    /// handler it does not wait, but queues a copy of what cannot leave at once.
    #[inline]
    pub fn send(
        &mut self,
        to: impl Into<Port>,
        tag: Tag,
        header: &[u8],
        payload: &[u8],
    ) -> Result<()> {
        let to = to.into();
        if self.core.send_quickly(to, &Envelope::new(tag, header), payload) {
            return Ok(());
        }
        self.send_slowly(to, tag, header, payload)
    }

    #[inline(never)]
    fn send_slowly(&mut self, to: Port, tag: Tag, header: &[u8], payload: &[u8]) -> Result<()> {
        // SAFETY: the payload outlives the call.
        unsafe {
            self.submit(&[to], Submission::new(Envelope::new(tag, header), payload, Lease::Call))
        }
    }

    /// Sends a message without waiting. The buffers are free when it returns.
    #[inline]
    pub fn post(
        &mut self,
        to: impl Into<Port>,
        tag: Tag,
        header: &[u8],
        payload: &[u8],
    ) -> Result<Posted> {
        let to = to.into();
        if self.core.send_quickly(to, &Envelope::new(tag, header), payload) {
            return Ok(Posted::Done);
        }
        self.post_slowly(to, tag, header, payload)
    }

    #[inline(never)]
    fn post_slowly(&mut self, to: Port, tag: Tag, header: &[u8], payload: &[u8]) -> Result<Posted> {
        let envelope = Envelope::new(tag, header);
        envelope.check()?;
        let id = self.core.link(to)?;
        if self.core.is_congested(&[to], self.core.priority_of(&envelope, payload.len())) {
            return Ok(Posted::Busy);
        }
        // SAFETY: the payload outlives the call.
        unsafe { self.submit(&[to], Submission::new(envelope, payload, Lease::Copy))? };
        let link = &self.core.links[id];
        link.check()?;
        Ok(if link.is_backed_up() || link.outbox.is_waiting() {
            Posted::Queued
        } else {
            Posted::Done
        })
    }
}

impl Core {
    pub(super) fn priority_of(&self, envelope: &Envelope<'_>, len: usize) -> Priority {
        let is_bulk = len >= self.engine.config.bulk_threshold;
        envelope.priority.unwrap_or(if is_bulk { Priority::Bulk } else { Priority::Normal })
    }

    /// Hands a valid, small message with no address to UCT or to an open batch. False if that
    /// takes more than a copy.
    #[inline(always)]
    pub(super) fn send_quickly(
        &mut self,
        to: Port,
        envelope: &Envelope<'_>,
        payload: &[u8],
    ) -> bool {
        let len = envelope.header.len() + payload.len();
        let is_plain = len < self.sender.plain_below
            && envelope.tag <= crate::MAX_TAG
            && envelope.header.len() <= crate::MAX_HEADER
            && !DeviceRegion::is_under(Span::of(payload));
        let Some(id) = self.existing_link(to).filter(|_| is_plain) else {
            return false;
        };
        let short = Short {
            word: envelope.word(Kind::Message),
            priority: envelope.priority.unwrap_or_default(),
            head: envelope.header,
            payload,
            cost: self.cost_on(id, len),
        };
        let sent = if envelope.more {
            !crate::fork::is_child()
                && len <= self.links[id].copy_limit
                && self.join_batch(id, short).is_some()
        } else {
            !self.links[id].outbox.is_paused && self.send_short(id, short)
        };
        if sent {
            self.count_message(id, len);
        }
        sent
    }
}
