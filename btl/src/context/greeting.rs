//! The greeting that opens a link to a service context.
//!
//! An address can lead to the wrong engine, as when two hosts have the same one. So a greeting names
//! the engine that it is for. Any other refuses it, and the origin tries the peer's next address.

use super::connect::address_of;
use super::link::{Route, State};
use super::{Core, LinkId, SERVICE};
use crate::bytes::Span;
use crate::engine::Peer;
use crate::rdma::Rail;
use crate::uct::{Address, EndpointId, Status};
use crate::wire::{self, Control, Hello, Kind, Malformed, Word};
use crate::{Error, Result, report};
use ferry_modex::Record;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// Greetings that are kept, to be answered when that has become possible.
const MOST_UNANSWERED: usize = 256;
const MOST_REFUSALS: usize = 64;
/// How long the connection of a refusal is kept, for that to arrive.
const REFUSAL_LIFETIME: Duration = Duration::from_secs(10);

/// What is left to try for a link whose greeting has not been welcomed yet.
#[derive(Default)]
pub(super) struct Attempts {
    /// The best is last.
    untried: Vec<Rail>,
    /// A line for each that has failed.
    report: String,
}

/// The answer to a greeting for another engine. Its origin does not become a peer.
pub(super) struct Refusal {
    endpoint: EndpointId,
    /// `None` once it has left.
    frame: Option<(u64, Vec<u8>)>,
    since: Instant,
}

impl Core {
    pub(super) fn greet(&mut self, peer: Arc<Peer>) -> Result<LinkId> {
        peer.directory(&self.engine);
        let mut routes = self.routes(peer.rank, &peer.record)?;
        let preferred = self.rails_among(&routes).first().map(|rail| (rail.lane, rail.peers_lane));
        routes.sort_by_key(|&route| Some(route) != preferred);
        let untried = routes.iter().rev().map(|&(lane, peers_lane)| Rail { lane, peers_lane });
        self.greet_on(peer, untried.collect())
    }

    /// On the last of `rails` that connects.
    pub(super) fn greet_on(&mut self, peer: Arc<Peer>, rails: Vec<Rail>) -> Result<LinkId> {
        let mut attempts = Attempts { untried: rails, report: String::new() };
        let (Rail { lane, peers_lane }, endpoint) = self.connect_next(&peer, &mut attempts)?;
        let id = self.add_link_over(Route { peer, context: SERVICE, lane, peers_lane }, endpoint);
        self.links[id].attempts = Some(Box::new(attempts));
        self.send_hello(id);
        Ok(id)
    }

    fn connect_next(&mut self, peer: &Peer, attempts: &mut Attempts) -> Result<(Rail, EndpointId)> {
        while let Some(rail) = attempts.untried.pop() {
            let address = address_of(&peer.record.lanes[rail.peers_lane]);
            match self.endpoint(peer, rail.lane, &address, true) {
                Ok(endpoint) => return Ok((rail, endpoint)),
                Err(cause) => {
                    attempts.report +=
                        &format!("\n  {}: {cause}", self.engine.lanes[rail.lane].label());
                }
            }
        }
        let report = std::mem::take(&mut attempts.report);
        Err(self
            .engine
            .peers
            .explain(peer, self.engine.unreachable(peer.rank, &peer.record, report)))
    }

    fn send_hello(&mut self, id: LinkId) {
        let link = &self.links[id];
        let address = self.own_address(link.lane);
        let hello = wire::encode(&Hello {
            for_engine: link.peer.record.engine_id,
            record: self.engine.address(),
            context: self.info.id,
            device: &address.device,
            interface: &address.interface,
            my_lane: link.lane,
            your_lane: link.peers_lane,
            my_link: id,
            your_rank: link.peer.rank,
        });
        let mut head = self.buffers().take();
        head.push(&hello);
        self.send_first(id, Word::new(Kind::Hello), head);
    }

    /// The link's greeting has reached another engine.
    pub(super) fn greet_elsewhere(&mut self, id: LinkId) {
        let (link, lanes) = (&mut self.links[id], &self.engine.lanes);
        let Some(mut attempts) = link.attempts.take().filter(|_| link.is_alive()) else { return };
        let (peer, lane) = (link.peer.clone(), &lanes[link.lane]);
        let device = &peer.record.lanes[link.peers_lane].device;
        attempts.report +=
            &format!("\n  {}: another engine has the address of its {device}", lane.label());
        // The frames that wait are cut to fit this transport.
        attempts.untried.retain(|rail| lanes[rail.lane].device.transport == lane.device.transport);
        link.endpoint.take().into_iter().for_each(|wrong| self.worker.disconnect(wrong));
        match self.connect_next(&peer, &mut attempts) {
            Ok((rail, endpoint)) => {
                let link = &mut self.links[id];
                (link.lane, link.peers_lane) = (rail.lane, rail.peers_lane);
                (link.endpoint, link.attempts) = (Some(endpoint), Some(attempts));
                self.send_hello(id);
            }
            Err(error) => self.fail_link(id, error),
        }
    }

    pub(super) fn finish_greeting(
        &mut self,
        id: LinkId,
        twin: LinkId,
        our_rank: usize,
    ) -> Result<(), Malformed> {
        if twin.max(our_rank) >= wire::MOST_SENDERS {
            return Err(Malformed);
        }
        if matches!(self.links[id].state, State::Connecting) {
            (self.links[id].twin, self.links[id].attempts) = (twin, None);
            self.open_link(id, Word::stamp(our_rank, self.info.id));
        }
        Ok(())
    }

    /// The inner error says that it is worth trying again.
    pub(super) fn welcome(&mut self, hello: &[u8]) -> Result<Result<()>, Malformed> {
        let hello: Hello<'_> = wire::decode(hello)?;
        let record = Record::decode(hello.record).map_err(|_| Malformed)?;
        if hello.for_engine != self.engine.id {
            return self.refuse(&hello, &record).map(Ok);
        }
        let lane_exists = self.interfaces.get(hello.your_lane).is_some_and(Option::is_some);
        if self.info.id != SERVICE
            || hello.context > SERVICE
            || !lane_exists
            || hello.my_lane >= record.lanes.len()
        {
            return Err(Malformed);
        }
        let linked = self.engine.admit(&record).and_then(|peer| {
            // It tells a death from a shutdown.
            peer.directory(&self.engine);
            self.engine.peers.look_after(&peer);
            peer.check()?;
            let address = Address::new(hello.device, hello.interface);
            let endpoint =
                self.endpoint(&peer, hello.your_lane, &address, false).map_err(|cause| {
                    self.engine.peers.explain(
                        &peer,
                        Error::system(format!("connect to rank {}", peer.rank), cause),
                    )
                })?;
            let route = Route {
                peer,
                context: hello.context,
                lane: hello.your_lane,
                peers_lane: hello.my_lane,
            };
            Ok(self.add_link_over(route, endpoint))
        });
        match linked {
            Ok(id) => {
                let (for_engine, your_rank) = (record.engine_id, self.links[id].peer.rank);
                self.finish_greeting(id, hello.my_link, hello.your_rank)?;
                self.send_control(id, &Control::Welcome { for_engine, my_link: id, your_rank });
            }
            Err(error @ Error::System { .. })
                if self.monitor.unanswered.len() < MOST_UNANSWERED =>
            {
                return Ok(Err(error));
            }
            // Nobody is left to wait for the answer, or to give it.
            Err(Error::PeerLost { .. } | Error::Closed) => {}
            Err(error) => report::error(format_args!("a peer's greeting goes unanswered: {error}")),
        }
        Ok(Ok(()))
    }

    /// If the refusal cannot be sent, the origin's `peer_timeout` ends its wait.
    fn refuse(&mut self, hello: &Hello<'_>, origin: &Record) -> Result<(), Malformed> {
        let transport = &origin.lanes.get(hello.my_lane).ok_or(Malformed)?.transport;
        let address = Address::new(hello.device, hello.interface);
        let lane = self.engine.lanes.iter().zip(&self.interfaces).position(|(lane, interface)| {
            lane.is_network()
                && lane.device.transport == *transport
                && interface.is_some_and(|interface| self.worker.reaches(interface, &address))
        });
        let lane = lane.filter(|_| self.monitor.refusals.len() < MOST_REFUSALS);
        match lane.ok_or_else(|| "there is no way back".into()).and_then(|lane| {
            self.check_room_to_call(lane)?;
            self.rdma_endpoint(lane, &address)
        }) {
            Ok(endpoint) => {
                let word = Word::new(Kind::Control).0 | Word::stamp(hello.my_link, 0);
                let frame =
                    Some((word, wire::encode(&Control::Refused { for_engine: origin.engine_id })));
                self.monitor.refusals.push(Refusal { endpoint, frame, since: Instant::now() });
                self.send_refusals();
            }
            Err(cause) => report::error(format_args!(
                "a greeting for another engine goes unanswered: {cause}"
            )),
        }
        Ok(())
    }

    pub(super) fn send_refusals(&mut self) {
        let worker = &mut self.worker;
        self.monitor.refusals.retain_mut(|refusal| {
            refusal.frame.take_if(|(word, bytes)| {
                // SAFETY: a slice is readable.
                let sent =
                    unsafe { worker.send(refusal.endpoint, *word, Span::of(bytes), Span::EMPTY) };
                sent != Err(Status::BUSY)
            });
            let is_over = refusal.since.elapsed() > REFUSAL_LIFETIME;
            if is_over {
                worker.disconnect(refusal.endpoint);
            }
            !is_over
        });
    }
}
