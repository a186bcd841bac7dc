//! Making links. A peer's record names only its service context, so a context first greets that,
//! learns how the peer numbers it, and asks there for the address of any other context.

use super::link::{Route, State};
use super::{Core, LinkId, SERVICE};
use crate::discover::Role;
use crate::engine::Peer;
use crate::rdma::Rail;
use crate::uct::{Address, EndpointId, InterfaceId};
use crate::wire::{self, Control, Hello, Kind, Malformed, Word};
use crate::{Error, Port, Rank, Result};
use ferry_modex::{LaneAddress, Record};
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Greetings that are kept, to be answered when that has become possible.
const MOST_UNANSWERED: usize = 256;

pub(crate) fn address_of(lane: &LaneAddress) -> Address {
    Address::new(&lane.device_address, &lane.iface_address)
}

fn why_unmapped() -> String {
    let cause = crate::os::check_spare_descriptors(1).err().map(|cause| cause.to_string());
    let usual = "it has closed, or this process may not look into it, or mmap fails";
    crate::error::naming_the_limit(format!(
        "the peer's memory cannot be mapped: {}",
        cause.as_deref().unwrap_or(usual)
    ))
}

impl Core {
    /// The pairs of our lane and the peer's that should carry messages, best first.
    pub(crate) fn routes(&self, rank: Rank, peer: &Record) -> Result<Vec<(usize, usize)>> {
        let (mut routes, mut report) = (Vec::new(), String::new());
        for (ours, lane) in self.engine.lanes.iter().enumerate() {
            let same =
                |(_, theirs): &(usize, &LaneAddress)| theirs.transport == lane.device.transport;
            let mut offered: Vec<_> = peer.lanes.iter().enumerate().filter(same).collect();
            // Devices face each other by name, or else in the order that each side has them.
            let earlier = self.engine.lanes[..ours]
                .iter()
                .filter(|it| it.device.transport == lane.device.transport);
            let place = earlier.count().checked_rem(offered.len()).unwrap_or(0);
            offered.rotate_left(place);
            offered.sort_by_key(|(_, theirs)| theirs.device != lane.device.name);
            let why_not = match (lane.role, self.interfaces[ours]) {
                (Role::Loopback, _) => "it carries only a context's messages to itself",
                (_, None) => "it carries no messages",
                _ if offered.is_empty() => "the peer has not selected it",
                // UCT would let sysv cross PID namespaces, where no death is noticed.
                _ if lane.device.domain.maps()
                    && !self.engine.host.shares_memory_with(&peer.host) =>
                {
                    "the peer is on another host, or in another IPC or PID namespace"
                }
                (_, Some(interface)) => {
                    offered
                        .retain(|(_, theirs)| self.worker.reaches(interface, &address_of(theirs)));
                    routes.extend(offered.iter().map(|&(theirs, _)| (ours, theirs)));
                    "the peer is on another host, network or namespace"
                }
            };
            let _ = write!(report, "\n  {}: {why_not}", lane.label());
        }
        if routes.is_empty() {
            Err(self.engine.unreachable(rank, peer, report))
        } else {
            Ok(routes)
        }
    }

    /// Attaches to the peer's queues in shared memory, and lets go. An error has the lane.
    pub(crate) fn try_shared_memory(
        &mut self,
        rank: Rank,
        peer: &Record,
    ) -> Result<(), (usize, String)> {
        let (routes, engine) = (self.routes(rank, peer).unwrap_or_default(), self.engine.clone());
        for (ours, lane) in engine.lanes.iter().enumerate().filter(|it| it.1.device.domain.maps()) {
            if let Some(&(_, theirs)) = routes.iter().find(|route| route.0 == ours) {
                let (interface, address) =
                    (self.polled_interface(ours), address_of(&peer.lanes[theirs]));
                let endpoint = interface
                    .and_then(|id| self.worker.connect(id, &address).map_err(|it| it.to_string()));
                self.worker.disconnect(endpoint.map_err(|cause| (ours, cause))?);
            } else if peer.lanes.iter().any(|theirs| theirs.transport == lane.device.transport) {
                // Newer versions of UCX try it themselves.
                return Err((ours, "UCX finds that access is denied".into()));
            }
        }
        Ok(())
    }

    #[cold]
    pub(super) fn connect(&mut self, port: Port) -> Result<LinkId> {
        let peer = self.engine.peer(port.rank)?;
        peer.check()?;
        if port.context > SERVICE {
            return Err(Error::NoSuchContext { id: port.context });
        }
        let loopback = self.engine.lanes.iter().position(|lane| lane.role == Role::Loopback);
        let to_itself = (port.rank, port.context) == (self.engine.rank(), self.card.id);
        match loopback.filter(|_| to_itself) {
            Some(lane) => self.connect_to_itself(peer, lane),
            None if port.context == SERVICE => self.greet(peer),
            None => self.find(port),
        }
    }

    fn polled_interface(&mut self, lane: usize) -> Result<InterfaceId, String> {
        let interface = self.interfaces.get(lane).copied().flatten().ok_or("it is closed")?;
        self.card.wanted_lanes.fetch_or(1 << lane, Release);
        self.poll_wanted_lanes();
        Ok(interface)
    }

    /// UCX aborts when it has no descriptor to call with. An answer reuses the caller's socket.
    fn check_room_to_call(&self, lane: usize) -> Result<(), String> {
        let lane = &self.engine.lanes[lane];
        let takes_socket = lane.is_network() && !lane.device.domain.needs_registration();
        let room = if takes_socket { crate::os::check_spare_descriptors(2) } else { Ok(()) };
        room.map_err(|cause| crate::error::naming_the_limit(cause.to_string()))
    }

    /// With `calls`, the connection is a new one, and no answer to the peer's.
    fn endpoint(
        &mut self,
        peer: &Peer,
        lane: usize,
        address: &Address,
        calls: bool,
    ) -> Result<EndpointId, String> {
        let (engine, interface) = (self.engine.clone(), self.polled_interface(lane)?);
        engine.descriptors.lend(|| {
            if calls {
                self.check_room_to_call(lane)?;
            }
            let connected = match engine.lanes[lane].shared_queue().map(|_| peer.directory(&engine))
            {
                None => self.worker.connect(interface, address),
                Some(Some(directory)) => self.worker.connect_to_shared_queue(
                    interface,
                    address,
                    directory.control.clone(),
                ),
                Some(None) => return Err(why_unmapped()),
            };
            connected.map_err(|cause| cause.to_string())
        })
    }

    pub(crate) fn rdma_endpoint(
        &mut self,
        lane: usize,
        address: &Address,
    ) -> Result<EndpointId, String> {
        let interface = self.polled_interface(lane)?;
        self.worker.connect_apart(interface, address).map_err(|cause| cause.to_string())
    }

    fn add_connected(
        &mut self,
        route: Route,
        address: &Address,
        calls: bool,
    ) -> Result<LinkId, String> {
        let endpoint = self.endpoint(&route.peer, route.lane, address, calls)?;
        Ok(self.add_link_over(route, endpoint))
    }

    fn add_link_over(&mut self, route: Route, endpoint: EndpointId) -> LinkId {
        let id = self.add_link(route, endpoint);
        self.links[id].endpoint = Some(endpoint);
        id
    }

    fn own_address(&self, lane: usize) -> Address {
        self.card.addresses[lane].clone().unwrap_or_default()
    }

    fn connect_to_itself(&mut self, peer: Arc<Peer>, lane: usize) -> Result<LinkId> {
        let (rank, context) = (peer.rank, self.card.id);
        let route = Route { peer, context, lane, peers_lane: lane };
        let id = self.add_connected(route, &self.own_address(lane), true);
        let id = id.map_err(|cause| Error::system("connect a context to itself", cause))?;
        self.links[id].twin = id;
        self.open_link(id, Word::stamp(rank, context));
        Ok(id)
    }

    fn greet(&mut self, peer: Arc<Peer>) -> Result<LinkId> {
        peer.directory(&self.engine);
        let (mut routes, mut report) = (self.routes(peer.rank, &peer.record)?, String::new());
        let preferred = self.rails_among(&routes).first().map(|rail| (rail.lane, rail.peers_lane));
        routes.sort_by_key(|&route| Some(route) != preferred);
        for (lane, peers_lane) in routes {
            match self.greet_on(peer.clone(), Rail { lane, peers_lane }) {
                Ok(id) => return Ok(id),
                Err(cause) => {
                    report += &format!("\n  {}: {cause}", self.engine.lanes[lane].label())
                }
            }
        }
        Err(self
            .engine
            .peers
            .explain(&peer, self.engine.unreachable(peer.rank, &peer.record, report)))
    }

    fn greet_on(
        &mut self,
        peer: Arc<Peer>,
        Rail { lane, peers_lane }: Rail,
    ) -> Result<LinkId, String> {
        let (your_rank, theirs) = (peer.rank, address_of(&peer.record.lanes[peers_lane]));
        let id =
            self.add_connected(Route { peer, context: SERVICE, lane, peers_lane }, &theirs, true)?;
        let address = self.own_address(lane);
        let hello = wire::encode(&Hello {
            record: self.engine.address(),
            context: self.card.id,
            device: &address.device,
            interface: &address.interface,
            my_lane: lane,
            your_lane: peers_lane,
            my_link: id,
            your_rank,
        });
        self.send_encoded(id, Kind::Hello, &hello);
        Ok(id)
    }

    /// A further link to a service context that has one already. One for RDMA carries no frames,
    /// so it greets nobody and never opens.
    #[cold]
    pub(crate) fn connect_side(
        &mut self,
        peer: Arc<Peer>,
        rail: Rail,
        for_rdma: bool,
    ) -> Result<LinkId> {
        peer.check()?;
        let Rail { lane, peers_lane } = rail;
        let action =
            format!("connect to rank {} by {}", peer.rank, self.engine.lanes[lane].label());
        let other = peer.clone();
        let linked = if for_rdma {
            let endpoint = self.rdma_endpoint(lane, &address_of(&peer.record.lanes[peers_lane]));
            endpoint.map(|endpoint| {
                let route = Route { peer, context: SERVICE, lane, peers_lane };
                let id = self.add_link_over(route, endpoint);
                self.links[id].is_for_rdma = true;
                id
            })
        } else {
            self.greet_on(peer, rail)
        };
        linked.map_err(|cause| self.engine.peers.explain(&other, Error::system(action, cause)))
    }

    fn find(&mut self, port: Port) -> Result<LinkId> {
        let via = self.link(Port::service(port.rank))?;
        let service = &self.links[via];
        service.check()?;
        let (like, peer) = (service.endpoint.ok_or(Error::Closed)?, service.peer.clone());
        let (context, lane, peers_lane) = (port.context, service.lane, service.peers_lane);
        let for_link = self.add_link(Route { peer, context, lane, peers_lane }, like);
        self.send_control(via, &Control::Find { context, for_link });
        Ok(for_link)
    }

    /// Opens the context if need be, and has it poll the lane.
    fn address_for_peer(&self, context: usize, lane: usize) -> Result<Address> {
        let card = self.engine.card_of(context)?;
        card.wanted_lanes.fetch_or(1 << lane, Release);
        Ok(card.addresses[lane].clone().unwrap_or_default())
    }

    pub(super) fn send_control(&mut self, id: LinkId, control: &Control<'_>) {
        self.send_encoded(id, Kind::Control, &wire::encode(control));
    }

    fn send_encoded(&mut self, id: LinkId, kind: Kind, bytes: &[u8]) {
        let mut head = self.buffers().take();
        head.push(bytes);
        self.send_owned(id, Word::new(kind), head);
    }

    /// Polling a lane that nobody sends on would cost tcp a system call each time.
    #[inline]
    pub(super) fn poll_wanted_lanes(&mut self) {
        let new = self.card.wanted_lanes.load(Acquire) & !self.polled_lanes;
        if new != 0 {
            self.start_polling(new);
        }
    }

    #[cold]
    fn start_polling(&mut self, lanes: u32) {
        self.polled_lanes |= lanes;
        for (lane, interface) in self.interfaces.iter().enumerate() {
            if let Some(interface) = interface.filter(|_| lanes & 1 << lane != 0) {
                self.worker.poll_interface(interface);
                self.pace.polls_network |= self.engine.lanes[lane].is_network();
            }
        }
    }

    pub(super) fn handle_handshake(&mut self, word: Word, bytes: &[u8]) -> Result<(), Malformed> {
        if word.kind() == Some(Kind::Hello) {
            if let Err(error) = self.welcome(bytes)? {
                log::error!("a peer's greeting cannot be answered for now: {error}");
                self.lookout.unanswered.push(bytes.into());
            }
            return Ok(());
        }
        let via = word.sender();
        let link = self.links.get(via).ok_or(Malformed)?;
        let (rank, lane, stamp) = (link.peer.rank, link.lane, link.stamp);
        let awaited = |core: &Self, id: LinkId| {
            let link = core.links.get(id).filter(|link| link.peer.rank == rank).ok_or(Malformed)?;
            Ok(matches!(link.state, State::Connecting) && link.endpoint.is_none())
        };
        match wire::decode(bytes)? {
            Control::Welcome { my_link, your_rank } => {
                self.finish_greeting(via, my_link, your_rank)?
            }
            Control::Find { context, for_link } => match self.address_for_peer(context, lane) {
                Ok(Address { device, interface }) => {
                    self.send_control(
                        via,
                        &Control::Found { for_link, device: &device, interface: &interface },
                    );
                }
                Err(error) => {
                    let cause: String = error.to_string().chars().take(200).collect();
                    self.send_control(via, &Control::NotFound { for_link, cause: &cause });
                }
            },
            Control::Found { for_link, device, interface } if awaited(self, for_link)? => {
                let (lane, address) = (self.links[for_link].lane, Address::new(device, interface));
                match self.endpoint(&self.links[for_link].peer.clone(), lane, &address, true) {
                    Ok(endpoint) => {
                        self.links[for_link].endpoint = Some(endpoint);
                        self.open_link(for_link, stamp);
                    }
                    Err(cause) => self.give_up(for_link, &cause),
                }
            }
            Control::NotFound { for_link, cause } if awaited(self, for_link)? => {
                self.give_up(for_link, cause)
            }
            Control::Goodbye => link.peer.said_goodbye.store(true, Release),
            Control::Nudge { context } => self.engine.drive_for_peer(context),
            Control::Found { .. } | Control::NotFound { .. } => {}
        }
        Ok(())
    }

    fn give_up(&mut self, id: LinkId, cause: &str) {
        let link = &self.links[id];
        let action = format!("connect to context {} of rank {}", link.context, link.peer.rank);
        let error = self.engine.peers.explain(&link.peer, Error::system(action, cause));
        self.fail_link(id, error);
    }

    fn finish_greeting(
        &mut self,
        id: LinkId,
        twin: LinkId,
        our_rank: usize,
    ) -> Result<(), Malformed> {
        if twin.max(our_rank) >= wire::MOST_SENDERS {
            return Err(Malformed);
        }
        self.links[id].twin = twin;
        self.open_link(id, Word::stamp(our_rank, self.card.id));
        Ok(())
    }

    /// The inner error says that it is worth trying again.
    pub(super) fn welcome(&mut self, hello: &[u8]) -> Result<Result<()>, Malformed> {
        let hello: Hello<'_> = wire::decode(hello)?;
        let record = Record::decode(hello.record).map_err(|_| Malformed)?;
        let lane_exists = self.interfaces.get(hello.your_lane).is_some_and(Option::is_some);
        if self.card.id != SERVICE || hello.context > SERVICE || !lane_exists {
            return Err(Malformed);
        }
        let linked = self.engine.admit(&record).and_then(|peer| {
            self.engine.peers.look_after(&peer);
            peer.check()?;
            let (rank, context) = (peer.rank, hello.context);
            let route = Route { peer, context, lane: hello.your_lane, peers_lane: hello.my_lane };
            let id = self.add_connected(route, &Address::new(hello.device, hello.interface), false);
            id.map_err(|cause| Error::system(format!("connect to rank {rank}"), cause))
        });
        match linked {
            Ok(id) => {
                let your_rank = self.links[id].peer.rank;
                // It tells a death from a shutdown.
                self.links[id].peer.directory(&self.engine);
                self.finish_greeting(id, hello.my_link, hello.your_rank)?;
                self.send_control(id, &Control::Welcome { my_link: id, your_rank });
            }
            Err(error @ Error::System { .. })
                if self.lookout.unanswered.len() < MOST_UNANSWERED =>
            {
                return Ok(Err(error));
            }
            Err(Error::PeerLost { .. } | Error::Closed) => {}
            Err(error) => log::error!("a peer's greeting goes unanswered: {error}"),
        }
        Ok(Ok(()))
    }
}
