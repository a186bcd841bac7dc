//! Telling peers why this engine's links end, so that they need not guess.

use crate::Error;
use crate::bytes::Span;
use crate::context::{Core, LinkId, SERVICE};
use crate::wire::{self, Control, Kind, Word};
use std::sync::atomic::Ordering::{Acquire, Relaxed};

impl Core {
    /// Only a link to or from a service context can name its sender in a control frame.
    fn takes_control_frames(&self, id: LinkId) -> bool {
        let link = &self.links[id];
        link.is_open() && (link.is_to_service() || self.info.id == SERVICE)
    }

    /// A peer that maps this engine's control page sees the end there.
    pub(crate) fn say_goodbye(&mut self) {
        for id in 0..self.links.len() {
            let link = &self.links[id];
            let is_apart = self.engine.lanes[link.lane].is_network() && link.peer.check().is_ok();
            if is_apart && self.takes_control_frames(id) && !link.peer.said_goodbye.load(Relaxed) {
                self.send_control(id, &Control::Goodbye);
            }
        }
    }

    /// Called just before the link fails. The frame is short, and passes all that cannot be sent. If
    /// it cannot be sent either, the peer's `peer_timeout` ends its waits.
    pub(in crate::context) fn tell_if_abandoned(&mut self, id: LinkId) {
        let link = &self.links[id];
        if let Some(endpoint) = link.endpoint
            && link.peer.is_abandoned.load(Acquire)
            && self.takes_control_frames(id)
        {
            let word = Word::new(Kind::Control).0 | Word::stamp(link.twin, 0);
            let bytes = wire::encode(&Control::Abandoned);
            // SAFETY: a slice is readable.
            let _ = unsafe { self.worker.send(endpoint, word, Span::of(&bytes), Span::EMPTY) };
        }
    }

    /// A peer that has closed acknowledges nothing, so closing must not wait for it.
    pub(crate) fn close_links_to_the_departed(&mut self) {
        for id in 0..self.links.len() {
            let link = &self.links[id];
            if link.peer.said_goodbye.load(Relaxed) && !link.is_backed_up() {
                self.fail_link(id, Error::Closed);
            }
        }
    }
}
