//! Which lanes lead to a peer. This is worked out once, when a context first needs it.
//!
//! The best route carries the endpoint to the peer's service context, with all that must keep its
//! order. RDMA, and the stripes of a long transfer, go by side endpoints, which only a fence or a
//! flush orders against that one.

use super::rma::costs::Costs;
use super::{EndpointId, Endpoints, Io, Peer, Process};
use crate::base::{Port, Rank, Result, os, report};
use crate::lane::{Address, Role};
use ferry_modex::{LaneAddress, Record};
use std::fmt::Write;
use std::sync::Once;

/// A pair of lanes that face each other.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Rail {
    pub(crate) lane: usize,
    pub(crate) peers_lane: usize,
}

/// The rails to one peer that a context may use side by side.
pub(super) struct Rails {
    /// Empty if the peer cannot be reached.
    pub(super) equals: Vec<Rail>,
    /// Those that do RDMA, even if another route is better, one for each of our lanes.
    pub(super) nics: Vec<Rail>,
    pub(super) sides: Vec<(Side, EndpointId)>,
    pub(super) costs: Option<Costs>,
}

/// What a side endpoint is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Side {
    Stripe(Rail),
    Rdma(Rail),
    Devices,
}

pub(super) fn address_of(lane: &LaneAddress) -> Address {
    Address::new(&lane.device_address, &lane.iface_address)
}

/// The rails that could carry frames, best first.
pub(super) fn ranked(io: &Io, peer: &Peer) -> Result<Vec<Rail>> {
    let Process { lanes, peers, .. } = &*io.res.process;
    // To newer versions of UCX, a neighbour that has just died is out of reach.
    let mut rails =
        find(io, peer.rank, &peer.record).map_err(|error| peers.explain(peer, error))?;
    rails.sort_by_cached_key(|rail| {
        let transport = lanes.iter().position(|it| it.transport == lanes[rail.lane].transport);
        let distance =
            io.lanes.distance(rail.lane, &address_of(&peer.record.lanes[rail.peers_lane]));
        (transport, distance, lanes[rail.lane].gpus & io.res.gpu == 0)
    });
    Ok(rails)
}

/// The rails that could carry frames, in the order of the lanes.
pub(crate) fn find(io: &Io, rank: Rank, peer: &Record) -> Result<Vec<Rail>> {
    let (process, mut routes, mut report) = (&io.res.process, Vec::new(), String::new());
    let is_apart = !process.host.shares_loopback_with(&peer.host);
    for (ours, lane) in process.lanes.iter().enumerate() {
        let same = |(_, theirs): &(usize, &LaneAddress)| theirs.transport == lane.transport;
        let mut offered = Vec::from_iter(peer.lanes.iter().enumerate().filter(same));
        // Devices face each other by name, or else in the order that each side has them.
        let earlier = process.lanes[..ours].iter().filter(|it| it.transport == lane.transport);
        let place = earlier.count().checked_rem(offered.len()).unwrap_or(0);
        offered.rotate_left(place);
        offered.sort_by_key(|(_, theirs)| theirs.device != lane.device);
        let why_not = match lane.role {
            Role::Loopback => "it carries only a context's messages to itself",
            Role::Copies | Role::Attaches => "it carries no messages",
            _ if offered.is_empty() => "the peer has not selected it",
            // UCT would let sysv cross PID namespaces, where no death is noticed.
            _ if lane.maps && !process.host.shares_memory_with(&peer.host) => {
                "the peer is on another host, or in another IPC or PID namespace"
            }
            Role::Messages => {
                let mut try_each =
                    || offered.retain(|(_, theirs)| io.lanes.reaches(ours, &address_of(theirs)));
                // Newer versions of UCX open the peer's file to tell whether they reach it.
                if lane.uses_files {
                    process.descriptors.lend(try_each)
                } else {
                    try_each()
                }
                let reachable = offered.len();
                offered
                    .retain(|(_, theirs)| !is_apart || !io.lanes.is_own(ours, &address_of(theirs)));
                routes
                    .extend(offered.iter().map(|&(peers_lane, _)| Rail { lane: ours, peers_lane }));
                match reachable {
                    0 if lane.uses_files && os::check_spare_descriptors(1).is_err() => {
                        "this process has no descriptor left; raise `ulimit -n`"
                    }
                    0 => "the peer is on another host, network or namespace",
                    _ => "the peer's address is also one of this host's",
                }
            }
        };
        let _ = write!(report, "\n  {}: {why_not}", lane.label());
    }
    if routes.is_empty() { Err(process.unreachable(rank, peer, report)) } else { Ok(routes) }
}

/// Says once that a peer is reached by tcp, though this rank would rather use a NIC.
pub(super) fn warn_of_fallback(process: &Process, peer: &Peer, best: Rail) {
    static TOLD: Once = Once::new();
    let (lane, mut better) = (&process.lanes[best.lane], process.lanes[..best.lane].iter());
    if let Some(nic) = better.find(|it| it.is_nic && lane.is_network && !lane.is_nic) {
        TOLD.call_once(|| {
            report::warning(format_args!(
                "rank {} is reached by {}, since it lacks {} or is on another fabric; if both hosts \
                 have NICs, select in `transports` and `devices` what they share",
                peer.rank,
                lane.label(),
                nic.transport
            ))
        });
    }
}

/// The best route, and its equals on the other devices that the config names. Each context starts
/// at another, which spreads them over the devices, unless it belongs to a GPU.
pub(super) fn equals(io: &Io, routes: &[Rail]) -> Vec<Rail> {
    let (lanes, mut rails) = (&io.res.process.lanes, Vec::<Rail>::new());
    for &route in routes {
        let is_equal =
            rails.first().is_none_or(|best| lanes[best.lane].stripes_with(&lanes[route.lane]));
        if is_equal
            && rails.iter().all(|it| it.lane != route.lane && it.peers_lane != route.peers_lane)
        {
            rails.push(route);
        }
    }
    let first = io.res.context.checked_rem(rails.len()).unwrap_or(0);
    rails.rotate_left(if io.res.gpu == 0 { first } else { 0 });
    rails
}

/// Every rail that does RDMA toward a peer, even if another route is better.
pub(crate) fn by_nic(io: &Io, peer: &Peer) -> impl Iterator<Item = Rail> {
    let routes = find(io, peer.rank, &peer.record).unwrap_or_default();
    routes.into_iter().filter(|rail| io.res.process.lanes[rail.lane].does_rdma)
}

pub(super) fn rails(endpoints: &mut Endpoints, rank: Rank) -> Result<&mut Rails> {
    let id = endpoints.table.at(&endpoints.io.res.process, Port::service(rank))?;
    let (endpoint, io) = endpoints.get(id);
    Ok(endpoint.rails.get_or_insert_with(|| {
        let routes = ranked(io, &endpoint.link.peer).unwrap_or_default();
        let mut nics = Vec::from_iter(
            routes.iter().copied().filter(|it| io.res.process.lanes[it.lane].does_rdma),
        );
        let mut seen = std::collections::HashSet::new();
        nics.retain(|rail| seen.insert(rail.lane));
        Box::new(Rails { equals: equals(io, &routes), nics, sides: Vec::new(), costs: None })
    }))
}

/// The side endpoints of the endpoint to a service context.
#[inline]
pub(crate) fn sides(endpoints: &Endpoints, id: EndpointId) -> impl Iterator<Item = EndpointId> {
    endpoints[id].rails.as_ref().map_or(&[][..], |rails| &rails.sides).iter().map(|side| side.1)
}

/// Attaches to a neighbour's queues in shared memory, and lets go. An error has the lane.
pub(crate) fn try_shared_memory(
    io: &mut Io,
    rank: Rank,
    peer: &Record,
) -> Result<(), (usize, String)> {
    let (routes, process) = (find(io, rank, peer).unwrap_or_default(), io.res.process.clone());
    for (ours, lane) in process.lanes.iter().enumerate().filter(|it| it.1.maps) {
        if let Some(rail) = routes.iter().find(|rail| rail.lane == ours) {
            let connection =
                io.lanes.connect(ours, &address_of(&peer.lanes[rail.peers_lane]), None, false);
            connection.map_err(|cause| (ours, cause))?.close(&mut io.lanes, false);
        } else if peer.lanes.iter().any(|theirs| theirs.transport == lane.transport) {
            // Newer versions of UCX try it themselves.
            return Err((ours, "UCX finds that access is denied".into()));
        }
    }
    Ok(())
}
