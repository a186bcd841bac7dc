//! The one place that chooses how an operation travels.
//!
//! A put or get takes a load or store where its region is mapped, a kernel copy on the same host, a
//! NIC, or else requests that the target's service context carries out. With a GPU's memory at one
//! end it takes a copy by a GPU, a NIC, or else one of those ways from a buffer on the host.

use super::messages::outgoing::Envelope;
use super::rma::nic::{self, Share};
use super::rma::transfer::{LONGEST_BATCHED, RoundRobin, WORTH_HELP};
use super::rma::{self, costs, direct, flush, keys};
use super::routes::Side;
use super::{Endpoint, EndpointId, Endpoints, Process, Remote, connect, routes};
use crate::base::bytes::Span;
use crate::base::{Direction, Error, Port, Result, fork};
use crate::device::{self, Allocation};
use crate::memory;
use crate::wire::{Preamble, RemoteAddress, RemoteKey};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// Below this a target that polls answers sooner than the kernel copies, even if it pauses.
const WORTH_A_COPY: usize = 8 << 10;
/// The longest operation that waits for others of its burst.
const LONGEST_IN_A_BURST: usize = 512;
/// How many frames a payload must fill before reading it directly repays the round trip.
const FRAMES_OF_A_RENDEZVOUS: usize = 24;
/// The most regions that a context keeps open for the payloads that it puts.
const MOST_DESTINATIONS: usize = 256;
/// The most that precedes the header in a frame, a batch's word included.
const LONGEST_PREAMBLE: usize =
    size_of::<u64>() + size_of::<Preamble>() + size_of::<RemoteAddress>();

/// How a context would reach a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Way {
    /// By loads and stores.
    Mapped,
    /// By a copy that is made at once, by the kernel or through xpmem, without the target's help. Only
    /// a short put may wait for others until the next flush or progress.
    Copy,
    /// By requests, which are done only after a flush.
    Requests,
    /// By a NIC, without the target's CPU. It is done only after a flush, and only a flush or a
    /// fence orders it against other operations.
    Rdma,
    /// By requests on several devices at once; done and ordered as [`Self::Rdma`].
    Striped,
    /// By the copies of a GPU, at this end or at the target's; done and ordered as [`Self::Rdma`].
    Device,
}

#[inline]
pub(crate) fn of_transfer(endpoints: &mut Endpoints, to: &Remote, len: usize) -> Way {
    if to.as_ptr().is_some() {
        return Way::Mapped;
    } else if to.key.is_device() {
        return to_device(endpoints, to);
    }
    let process = &*endpoints.io.res.process;
    let is_usable = || to.opened_by == process.id && !process.is_closed() && !fork::is_child();
    let Some(directory) = to.peer.mapped_directory().filter(|_| to.mapping.is_listed()) else {
        let may_have_rails = to.keys.is_some() || len >= process.config.stripe_threshold;
        return if may_have_rails && is_usable() {
            over_rails(endpoints, to, len)
        } else {
            Way::Requests
        };
    };
    let is_worthwhile = len >= process.config.cma_threshold.unwrap_or(WORTH_A_COPY)
        || !directory.control.is_polling();
    if is_worthwhile
        && is_usable()
        && (to.mapping.is_attached() || direct::reaches(process, &to.peer))
    {
        Way::Copy
    } else {
        Way::Requests
    }
}

/// Whether a list of blocks with this many bytes is copied many blocks at a time.
pub(super) fn takes_vectors(
    endpoints: &mut Endpoints,
    to: &Remote,
    local: Span,
    len: usize,
) -> Result<bool> {
    flush::send_scattered(endpoints, to.rank());
    Ok(!device::holds(local)
        && match of_transfer(endpoints, to, len) {
            Way::Mapped => true,
            Way::Copy => flush::has_passed_fence(endpoints, to.rank())?,
            _ => false,
        })
}

/// Whether such a transfer can be made at once. It would overtake no put that waits for a copy.
pub(super) fn is_direct(endpoints: &mut Endpoints, to: &Remote, len: usize) -> bool {
    flush::send_scattered(endpoints, to.rank());
    matches!(of_transfer(endpoints, to, len), Way::Mapped | Way::Copy)
}

#[cold]
fn to_device(endpoints: &mut Endpoints, to: &Remote) -> Way {
    let is_near = to.mapping.is_listed() && !device::gpus().is_empty();
    let is_usable = to.check_opener(&endpoints.io.res.process).is_ok();
    let has_nic =
        is_usable && routes::rails(endpoints, to.rank()).is_ok_and(|it| !it.nics.is_empty());
    if has_nic && !is_near { Way::Rdma } else { Way::Device }
}

#[inline(never)]
fn over_rails(endpoints: &mut Endpoints, to: &Remote, len: usize) -> Way {
    let rails = routes::rails(endpoints, to.rank()).ok();
    let (first, count) =
        rails.map_or((None, 0), |rails| (rails.equals.first().copied(), rails.equals.len()));
    let Process { lanes, config, .. } = &*endpoints.io.res.process;
    if first.is_some_and(|rail| lanes[rail.lane].does_rdma) && len >= config.rdma_threshold {
        Way::Rdma
    } else if count > 1 && len >= config.stripe_threshold {
        Way::Striped
    } else {
        Way::Requests
    }
}

/// A way with all that it needs.
pub(crate) enum Plan {
    Undecided,
    /// By the CPU or the kernel. A helper is asked to make half of a long kernel copy.
    Direct {
        helper: Option<Port>,
    },
    /// With other short puts.
    Scatter(EndpointId),
    Requests(RoundRobin<EndpointId>),
    Nic(RoundRobin<Share>),
    Device(Box<rma::device::Plan>),
}

/// What a transfer has to do with the choice among a neighbour's ways.
#[derive(Default)]
pub(super) struct Tuning {
    /// Whether the owner may take part. What is issued from the backlog must be done once that is empty.
    pub(super) may_be_helped: bool,
    pub(super) timer: Option<Box<costs::Timer>>,
}

/// It stays undecided while the way needs keys, a connection, or a fence to be passed.
#[inline]
pub(super) fn plan(
    endpoints: &mut Endpoints,
    remote: &Remote,
    direction: Direction,
    (offset, local): (usize, Span),
    tuning: &mut Tuning,
) -> Result<Plan> {
    remote.check_opener(&endpoints.io.res.process)?;
    remote.check_direction(direction)?;
    if remote.key.is_device() || device::holds(local) {
        return plan_with_device(endpoints, remote, direction, (offset, local));
    }
    match of_transfer(endpoints, remote, local.len) {
        Way::Requests | Way::Device => by_requests(endpoints, remote),
        Way::Mapped => Ok(Plan::Direct { helper: None }),
        Way::Copy if !flush::has_passed_fence(endpoints, remote.rank())? => Ok(Plan::Undecided),
        Way::Copy => plan_copy(endpoints, remote, (direction, local.len), tuning),
        Way::Rdma => plan_rdma(endpoints, remote, local),
        Way::Striped => plan_stripes(endpoints, remote),
    }
}

#[inline]
fn by_requests(endpoints: &mut Endpoints, remote: &Remote) -> Result<Plan> {
    endpoints.to(Port::service(remote.rank())).map(|id| Plan::Requests(RoundRobin::new(id)))
}

/// An owner that does nothing but poll has a core to spare. It can make half of a long kernel copy, or
/// one of the two copies through a ring. Whichever way has lately been the quickest is taken.
fn plan_copy(
    endpoints: &mut Endpoints,
    remote: &Remote,
    (direction, len): (Direction, usize),
    tuning: &mut Tuning,
) -> Result<Plan> {
    let (rank, config) = (remote.rank(), &endpoints.io.res.process.config);
    let (has_rings, is_free) = (config.rings, config.cma_threshold.is_none());
    let Some(owner) = remote.peer.mapped_directory().filter(|_| is_free) else {
        return Ok(Plan::Direct { helper: None });
    };
    if direction == Direction::Put
        && (1..=LONGEST_IN_A_BURST).contains(&len)
        && tuning.may_be_helped
        && !remote.mapping.is_attached()
        && let Some(plan) = plan_in_burst(endpoints, remote)
    {
        return Ok(plan);
    }
    flush::send_scattered(endpoints, rank);
    let costs = routes::rails(endpoints, rank)?.costs.get_or_insert_default();
    let has_spare_core =
        tuning.may_be_helped && owner.control.is_polling() && costs.is_attentive(&owner.control);
    // A helper that is stopped in the middle of its half would be waited for.
    let may_help = has_spare_core && len >= WORTH_HELP && !remote.peer.is_client;
    let (way, timer) = match len {
        _ if !has_spare_core => return Ok(Plan::Direct { helper: None }),
        ..=costs::LONGEST_TIMED => costs.choose(direction, len, [may_help, true, has_rings]),
        _ => (costs::HELPED, None),
    };
    // Requests wait for those before them.
    let is_alone = || flush::toward(endpoints, rank).all(Endpoint::is_flushed);
    tuning.timer = timer.filter(|_| way != costs::RING || is_alone()).map(Box::new);
    if way == costs::RING {
        return by_requests(endpoints, remote);
    }
    let helper = (way == costs::HELPED && may_help).then_some(Port::service(rank));
    Ok(Plan::Direct { helper })
}

/// For a short put toward a neighbour that does not poll. `None` if it takes a copy of its own, which
/// needs no connection, and finds a peer's loss by itself.
fn plan_in_burst(endpoints: &mut Endpoints, remote: &Remote) -> Option<Plan> {
    let port = Port::service(remote.rank());
    let has_begun = endpoints.table.find(port).is_some_and(|id| endpoints[id].requests.has_burst());
    if !has_begun && !endpoints.io.res.process.bursts.has_puts() {
        return None;
    }
    let id = endpoints.to(port).ok()?;
    let has_room = endpoints[id].requests.has_room(&endpoints[id].link).ok()?;
    (has_room || remote.may_wake()).then_some(Plan::Scatter(id))
}

/// The endpoint on which a put can join a burst at once. The first of the burst has planned for it.
#[inline(always)]
pub(crate) fn of_put_in_burst(
    endpoints: &Endpoints,
    to: &Remote,
    local: Span,
) -> Option<EndpointId> {
    let id = endpoints.table.find(Port::service(to.rank()))?;
    let Endpoint { requests, link, .. } = &endpoints[id];
    let joins = requests.has_burst_to(to)
        && (1..=LONGEST_IN_A_BURST).contains(&local.len)
        && requests.ledger.has_passed_fence()
        && matches!(requests.has_room(link), Ok(true))
        && !device::holds(local)
        && !fork::is_child();
    joins.then_some(id)
}

#[inline(never)]
fn plan_rdma(endpoints: &mut Endpoints, remote: &Remote, local: Span) -> Result<Plan> {
    match keys::ask_for_nics(endpoints, remote, 0) {
        Ok(Some(_)) => {}
        // A request is quicker than waiting for the keys, and meets the same failure.
        _ if local.len <= LONGEST_BATCHED => return by_requests(endpoints, remote),
        has_keys => return has_keys.map(|_| Plan::Undecided),
    }
    if !flush::has_passed_fence(endpoints, remote.rank())? {
        return Ok(Plan::Undecided);
    }
    let most =
        if local.len >= endpoints.io.res.process.config.stripe_threshold { usize::MAX } else { 1 };
    let mut shares: Option<RoundRobin<Share>> = None;
    for index in 0..most {
        let Some(&rail) = routes::rails(endpoints, remote.rank())?.equals.get(index) else { break };
        match (Share::new(endpoints, (remote, 0), rail, None, local)?, &mut shares) {
            (Some(share), Some(shares)) => shares.push(share),
            (share, shares @ None) => *shares = share.map(RoundRobin::new),
            (None, _) => {}
        }
    }
    shares.map_or_else(|| by_requests(endpoints, remote), |shares| Ok(Plan::Nic(shares)))
}

/// The plan holds to the end of the local allocation, and of the piece that the keys are for.
#[cold]
fn plan_with_device(
    endpoints: &mut Endpoints,
    remote: &Remote,
    direction: Direction,
    (offset, mut local): (usize, Span),
) -> Result<Plan> {
    use rma::device::Way;
    if local.len == 0 || !flush::has_passed_fence(endpoints, remote.rank())? {
        return Ok(Plan::Undecided);
    }
    let (allocation, process) = (device::find(local.ptr), &endpoints.io.res.process);
    let local =
        local.take(allocation.as_ref().map_or(usize::MAX, |it| it.range.end - local.ptr.addr()));
    let until = |way, end: usize| {
        Ok(Plan::Device(Box::new(rma::device::Plan { way, end: end.min(offset + local.len) })))
    };
    let is_here = remote.as_ptr().is_some() || remote.key.engine == process.id;
    if is_here && !device::gpus().is_empty() {
        return until(Way::Copy, usize::MAX);
    }
    let may_open = process.has_ipc && remote.mapping.is_listed();
    let opener =
        allocation.as_ref().filter(|it| may_open && it.is_pinned && it.kind == remote.key.kind());
    if let Some(gpu) = opener.and_then(|it| it.gpu) {
        match keys::ask_for_gpus(endpoints, remote, offset)? {
            None => return Ok(Plan::Undecided),
            Some((_, key))
                if key.bytes.is_empty() || key.refused.load(Relaxed) & gpu.bit() != 0 => {}
            Some((piece, key)) => return until(Way::Ipc(gpu, key), piece.end as usize),
        }
    }
    if !routes::rails(endpoints, remote.rank())?.nics.is_empty() {
        let Some(piece) = keys::ask_for_nics(endpoints, remote, offset)? else {
            return Ok(Plan::Undecided);
        };
        let registered = allocation
            .as_ref()
            .map(|it| memory::piece_of(it, local.ptr.addr()).end - local.ptr.addr());
        let local =
            { local }.take(registered.unwrap_or(usize::MAX).min(piece.end as usize - offset));
        let buffer = (local, allocation.as_ref());
        if let Some(share) =
            nearest_nic(endpoints, (remote, offset), piece.detail, direction, buffer)?
        {
            return until(Way::Nic(share), offset + local.len);
        }
    }
    match allocation {
        Some(allocation) => allocation.copier().and_then(|_| until(Way::Staged, usize::MAX)),
        None => by_requests(endpoints, remote),
    }
}

/// Of the rails that have both ends registered, the one nearest to the local GPU, or else to the
/// peer's. `theirs` has a bit for each lane of the peer that is near.
fn nearest_nic(
    endpoints: &mut Endpoints,
    to @ (remote, offset): (&Remote, usize),
    theirs: u64,
    direction: Direction,
    (local, allocation): (Span, Option<&Arc<Allocation>>),
) -> Result<Option<Share>> {
    let (process, ours) = (endpoints.io.res.process.clone(), allocation.and_then(|it| it.gpu));
    let mut rails = routes::rails(endpoints, remote.rank())?.nics.clone();
    rails.sort_by_key(|rail| {
        let is_near = ours.is_some_and(|gpu| process.lanes[rail.lane].gpus & gpu.bit() != 0);
        (!is_near, theirs.checked_shr(rail.peers_lane as u32).unwrap_or(0) & 1 == 0)
    });
    for rail in
        rails.into_iter().filter(|rail| keys::for_nic(remote, offset, rail.peers_lane).is_some())
    {
        // A NIC leaves the shortest transfers to the CPU.
        let is_long = local.len >= nic::limits(&process.lanes[rail.lane], direction).min_zcopy;
        let register = |it| process.regions.nics.local_device(rail.lane, it, local.ptr.addr());
        match allocation.map(|it| is_long.then(|| register(it))?) {
            Some(None) => {}
            pinned => return Share::new(endpoints, to, rail, pinned.flatten(), local),
        }
    }
    Ok(None)
}

#[inline(never)]
fn plan_stripes(endpoints: &mut Endpoints, remote: &Remote) -> Result<Plan> {
    let mut stripes = RoundRobin::new(endpoints.to(Port::service(remote.rank()))?);
    let mut is_ready = flush::has_passed_fence(endpoints, remote.rank())?;
    while let Some(&rail) = routes::rails(endpoints, remote.rank())?.equals.get(stripes.len()) {
        match connect::side(endpoints, &remote.peer, rail, None)
            .and_then(|id| endpoints[id].link.check().map(|()| id))
        {
            Ok(id) => {
                is_ready &= endpoints[id].link.is_open();
                stripes.push(id);
            }
            // Its address leads nowhere, or to another engine. The other rails do its part.
            Err(Error::Unreachable { .. }) => {
                let rails = routes::rails(endpoints, remote.rank())?;
                rails.equals.retain(|&it| it != rail);
                rails.sides.retain(|side| side.0 != Side::Stripe(rail));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(if is_ready { Plan::Requests(stripes) } else { Plan::Undecided })
}

/// How the payload of a message travels.
pub(super) enum Route {
    /// Copied at once, into one frame.
    Short,
    /// In frames, from where it lies.
    Frames,
    /// Read by the receiver.
    Offer,
    /// Put at its address, and then announced.
    Put(Remote),
}

pub(super) fn of_message(
    endpoints: &mut Endpoints,
    id: EndpointId,
    envelope: &Envelope<'_>,
    payload: Span,
) -> Result<Route> {
    let (config, len, is_device) =
        (&endpoints.io.res.process.config, payload.len, device::holds(payload));
    let copied = endpoints[id].link.limits.copy.saturating_sub(envelope.header.len());
    let is_short = len <= copied.min(payload_of_a_frame(endpoints, id, envelope));
    let (protocol, checks) = (config.address_protocol, config.checksum);
    if envelope.leaves_payload && len > 0 {
        return Ok(Route::Offer);
    }
    let may_be_offered = !is_short || config.rendezvous_threshold.is_some();
    if let Some(key) = envelope.address.filter(|_| len > 0).map(|address| address.key()) {
        if protocol == "put" || (key.is_device() || is_device) && !checks {
            return destination(endpoints, key).map(Route::Put);
        }
        if protocol == "rendezvous" {
            return Ok(Route::Offer);
        }
        // A later put to the same bytes would spoil the checksum of this one.
        if !is_short && !checks {
            let region = destination(endpoints, key)?;
            if of_transfer(endpoints, &region, len) != Way::Requests {
                return Ok(Route::Put(region));
            }
        }
    }
    Ok(match () {
        () if is_device => Route::Offer,
        () if may_be_offered && len >= shortest_offer(endpoints, id) => Route::Offer,
        () if is_short => Route::Short,
        () => Route::Frames,
    })
}

fn destination(endpoints: &mut Endpoints, key: RemoteKey) -> Result<Remote> {
    let res = &mut endpoints.io.res;
    if let Some(region) = res.destinations.get(&key).filter(|it| it.peer.loss().is_none()) {
        return if region.is_stale() { Err(region.stale()) } else { Ok(region.clone()) };
    }
    if res.destinations.len() == MOST_DESTINATIONS {
        res.destinations.clear();
    }
    let region = Remote::open(&res.process, key)?;
    res.destinations.insert(key, region.clone());
    Ok(region)
}

/// The longest payload that one frame takes, whatever its preamble.
pub(crate) fn payload_of_a_frame(
    endpoints: &Endpoints,
    id: EndpointId,
    envelope: &Envelope<'_>,
) -> usize {
    endpoints[id].link.fragment_size.saturating_sub(LONGEST_PREAMBLE + envelope.header.len())
}

/// The shortest payload that the receiver reads.
pub(crate) fn shortest_offer(endpoints: &mut Endpoints, id: EndpointId) -> usize {
    let (endpoint, io) = endpoints.get(id);
    let (link, process) = (&endpoint.link, &io.res.process);
    match process.config.rendezvous_threshold {
        _ if link.is_to_service() => usize::MAX,
        Some(threshold) => threshold,
        None if process.lanes[link.rail.lane].does_rdma || direct::reaches(process, &link.peer) => {
            FRAMES_OF_A_RENDEZVOUS * link.limits.frame
        }
        None => usize::MAX,
    }
}

/// Whether a call is the best way to a few bytes of a peer's memory, unless it would have to wait.
#[inline(always)]
pub(crate) fn takes_short_call(process: &Process, to: &Remote, len: usize) -> bool {
    /// From this length on the kernel may copy faster.
    const LONGEST: usize = 4 << 10;
    match to.peer.mapped_directory() {
        _ if len > LONGEST || to.key.engine == process.id => false,
        None => to.keys.is_none(),
        Some(owner) => process.config.cma_threshold.is_none() && owner.control.is_polling(),
    }
}

/// Whether it is so because of a burst toward a neighbour that does not poll, but has a progress thread.
pub(crate) fn takes_call_in_burst(process: &Process, to: &Remote, len: usize) -> bool {
    len <= LONGEST_IN_A_BURST
        && to.key.engine != process.id
        && process.config.cma_threshold.is_none()
        && to.peer.has_progress_thread()
        && to.peer.mapped_directory().is_some_and(|owner| !owner.control.is_polling())
        && process.bursts.has_calls(to.rank())
}
