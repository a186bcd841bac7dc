//! Telling peers why this engine's links end, so that they need not guess.

use crate::Error;
use crate::context::{Core, LinkId, SERVICE};
use crate::wire::Control;
use std::sync::atomic::Ordering::Relaxed;

impl Core {
    /// Only a link to or from a service context can name its sender in a control frame.
    fn takes_control_frames(&self, id: LinkId) -> bool {
        let link = &self.links[id];
        link.is_open() && (link.is_to_service() || self.card.id == SERVICE)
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
