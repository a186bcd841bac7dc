//! Making links. A peer's record names only its service context, so a context first greets that,
//! learns how the peer numbers it, and asks there for the address of any other context.

use super::link::{Route, State};
use super::{Core, LinkId, SERVICE};
use crate::discover::Role;
use crate::engine::Peer;
use crate::rdma::Rail;
use crate::uct::{Address, EndpointId, InterfaceId};
use crate::wire::{self, Control, Kind, Malformed, Word};
use crate::{Error, Port, Rank, Result, report};
use ferry_modex::{LaneAddress, Record};
use std::fmt::Write;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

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
        let is_apart = !self.engine.host.shares_loopback_with(&peer.host);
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
                    let reachable = offered.len();
                    offered
                        .retain(|(_, theirs)| !is_apart || !self.engine.own_addresses.has(theirs));
                    routes.extend(offered.iter().map(|&(theirs, _)| (ours, theirs)));
                    match reachable {
                        0 => "the peer is on another host, network or namespace",
                        _ => "the peer's address is also one of this host's",
                    }
                }
            };
            let _ = write!(report, "\n  {}: {why_not}", lane.label());
        }
        // The peer could not tell our end of such a route from its own.
        let is_ambiguous = |&(ours, _): &(usize, usize)| {
            let own = self.info.addresses[ours].as_ref().map(|address| &address.device);
            is_apart
                && self.engine.lanes[ours].is_network()
                && peer.lanes.iter().any(|theirs| Some(&theirs.device_address) == own)
        };
        routes.sort_by_key(is_ambiguous);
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
        let to_itself = (port.rank, port.context) == (self.engine.rank(), self.info.id);
        match loopback.filter(|_| to_itself) {
            Some(lane) => self.connect_to_itself(peer, lane),
            None if port.context == SERVICE => self.greet(peer),
            None => self.find(port),
        }
    }

    fn polled_interface(&mut self, lane: usize) -> Result<InterfaceId, String> {
        let interface = self.interfaces.get(lane).copied().flatten().ok_or("it is closed")?;
        self.info.wanted_lanes.fetch_or(1 << lane, Release);
        self.poll_wanted_lanes();
        Ok(interface)
    }

    /// UCX aborts when it has no descriptor to call with. An answer reuses the caller's socket.
    pub(super) fn check_room_to_call(&self, lane: usize) -> Result<(), String> {
        let lane = &self.engine.lanes[lane];
        let takes_socket = lane.is_network() && !lane.device.domain.needs_registration();
        let room = if takes_socket { crate::os::check_spare_descriptors(2) } else { Ok(()) };
        room.map_err(|cause| crate::error::naming_the_limit(cause.to_string()))
    }

    /// With `calls`, the connection is a new one, and no answer to the peer's.
    pub(super) fn endpoint(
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

    pub(super) fn add_link_over(&mut self, route: Route, endpoint: EndpointId) -> LinkId {
        let id = self.add_link(route, endpoint);
        self.links[id].endpoint = Some(endpoint);
        id
    }

    pub(super) fn own_address(&self, lane: usize) -> Address {
        self.info.addresses[lane].clone().unwrap_or_default()
    }

    fn connect_to_itself(&mut self, peer: Arc<Peer>, lane: usize) -> Result<LinkId> {
        let (rank, context) = (peer.rank, self.info.id);
        let endpoint = self.endpoint(&peer, lane, &self.own_address(lane), true);
        let endpoint =
            endpoint.map_err(|cause| Error::system("connect a context to itself", cause))?;
        let id = self.add_link_over(Route { peer, context, lane, peers_lane: lane }, endpoint);
        self.links[id].twin = id;
        self.open_link(id, Word::stamp(rank, context));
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
        if !for_rdma {
            return self.greet_on(peer, vec![rail]);
        }
        let Rail { lane, peers_lane } = rail;
        let endpoint = self.rdma_endpoint(lane, &address_of(&peer.record.lanes[peers_lane]));
        let endpoint = endpoint.map_err(|cause| {
            let action =
                format!("connect to rank {} by {}", peer.rank, self.engine.lanes[lane].label());
            self.engine.peers.explain(&peer, Error::system(action, cause))
        })?;
        let id = self.add_link_over(Route { peer, context: SERVICE, lane, peers_lane }, endpoint);
        self.links[id].is_for_rdma = true;
        Ok(id)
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
        let info = self.engine.info_of(context)?;
        info.wanted_lanes.fetch_or(1 << lane, Release);
        Ok(info.addresses[lane].clone().unwrap_or_default())
    }

    pub(super) fn send_control(&mut self, id: LinkId, control: &Control<'_>) {
        let mut head = self.buffers().take();
        head.push(&wire::encode(control));
        self.send_owned(id, Word::new(Kind::Control), head);
    }

    /// Polling a lane that nobody sends on would cost tcp a system call each time.
    #[inline]
    pub(super) fn poll_wanted_lanes(&mut self) {
        let new = self.info.wanted_lanes.load(Acquire) & !self.polled_lanes;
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
                report::error(format_args!(
                    "a peer's greeting cannot be answered for now: {error}"
                ));
                self.monitor.unanswered.push(bytes.into());
            }
            return Ok(());
        }
        let (via, control) = (word.sender(), wire::decode(bytes)?);
        if let Control::Welcome { for_engine, .. } | Control::Refused { for_engine } = control
            && for_engine != self.engine.id
        {
            // An answer can go astray as a greeting can.
            return Ok(());
        }
        let link = self.links.get(via).ok_or(Malformed)?;
        let (rank, lane, stamp) = (link.peer.rank, link.lane, link.stamp);
        let awaited = |core: &Self, id: LinkId| {
            let link = core.links.get(id).filter(|link| link.peer.rank == rank).ok_or(Malformed)?;
            Ok(matches!(link.state, State::Connecting) && link.endpoint.is_none())
        };
        match control {
            Control::Welcome { my_link, your_rank, .. } => {
                self.finish_greeting(via, my_link, your_rank)?
            }
            Control::Refused { .. } => self.greet_elsewhere(via),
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
                // The greeting may have found another way than the one that was tried first.
                let peers_lane = link.peers_lane;
                (self.links[for_link].lane, self.links[for_link].peers_lane) = (lane, peers_lane);
                let address = Address::new(device, interface);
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
            Control::Abandoned => {
                let cause = "it cannot send its answers to this rank; its standard error says why";
                self.engine.peers.mark_lost(&link.peer, cause);
            }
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
}
