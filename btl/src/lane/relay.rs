//! The wire-up of a NIC over sockets, for a config that has tcp and no ud transport.
//! `uct/worker/wire_up.rs` explains its helpers and notices.

use super::socket::{Device, Sockets, StreamId};
use super::{Address, ConnectionId, Status};
use crate::base::report;
use crate::uct::{InterfaceId, Worker};
use std::collections::HashMap;

#[derive(Default)]
pub(super) struct Relay {
    /// For each interface that needs it, the lane of sockets and that one's device.
    pub(super) helpers: HashMap<InterfaceId, (usize, Device)>,
    /// By the peer's address.
    streams: HashMap<Address, StreamId>,
}

impl Relay {
    pub(super) fn reaches(&self, interface: InterfaceId, peer: &Address) -> bool {
        let reaches =
            |device: &Device| Worker::helper_in(peer).is_some_and(|it| device.reaches(&it));
        self.helpers.get(&interface).is_none_or(|helper| reaches(&helper.1))
    }

    /// Passes notices on in both directions, and returns how many have left.
    pub(super) fn progress(&mut self, worker: &mut Worker, sockets: &mut Sockets) -> usize {
        for notice in sockets.notices.drain(..) {
            worker.handle_notice(&notice).unwrap_or_else(|notice| notice.report());
        }
        worker.relay_notices(|interface, peer, notice| {
            if !self.streams.contains_key(peer) {
                let (lane, device) = self.helpers.get(&interface).ok_or(Status::UNREACHABLE)?;
                let stream = sockets.connect(*lane, device, peer).map_err(|cause| {
                    report::error(format_args!("a NIC's wire-up finds no way over tcp: {cause}"));
                    Status::UNREACHABLE
                })?;
                self.streams.insert(peer.clone(), stream);
            }
            sockets.send_notice(self.streams[peer], notice)
        })
    }

    /// The calls that wait for an answer over that connection fail.
    pub(super) fn handle_end(
        &mut self,
        worker: &mut Worker,
        sockets: &mut Sockets,
        connection: ConnectionId,
        cause: &str,
    ) {
        for (peer, stream) in
            self.streams.extract_if(|_, it| ConnectionId::Socket(*it) == connection)
        {
            if worker.forget_relay(&peer) {
                report::error(format_args!("a NIC's wire-up over tcp fails: {cause}"));
            }
            sockets.close(stream);
        }
    }
}
