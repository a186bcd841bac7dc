//! Wire-up. A peer's address names only its service context. So a context first greets that, learns
//! how the peer numbers it, and asks there for the address of any other context.
//!
//! An address can lead nowhere, or to the wrong engine, as when two hosts have the same one. The
//! context then tries the peer's next address.

use super::rma::nic;
use super::routes::{self, Rail, Side, address_of};
use super::{EndpointId, Endpoints, Io, Peer, Process};
use crate::base::bytes::Span;
use crate::base::error::naming_the_limit;
use crate::base::{Error, Port, Rank, Result, SERVICE, os, procfs, report};
use crate::lane::{Address, Addresses, Connection, Place, RingReader, Role};
use crate::proto::queue::{CONTROL, Item};
use crate::wire::{self, Control, Farewell, Hello, Kind, Malformed, Word};
use ferry_modex::Record;
use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

const MOST_UNANSWERED: usize = 256;
pub(crate) const ADDED_AGAIN: &str = "it has lost or removed this rank, and added it again";

#[derive(Default)]
pub(super) struct Greetings {
    /// Ours that have not been welcomed yet.
    attempts: HashMap<EndpointId, Attempts>,
    /// Those of peers that could not be answered, such as for lack of descriptors.
    unanswered: Vec<Vec<u8>>,
}

impl Greetings {
    pub(super) fn forget(&mut self, id: EndpointId) {
        self.attempts.remove(&id);
    }
}

struct Attempts {
    /// The best is last.
    untried: Vec<Rail>,
    /// A line for each that has failed.
    report: String,
}

/// What a peer asks of the engine as a whole.
pub(crate) trait Contexts {
    /// Has the context poll the lane. It opens the context if need be, but not for a client.
    fn address_for_peer(&self, peer: &Peer, context: usize, lane: usize) -> Result<Address>;
    /// `None` if the context is not open.
    fn addresses(&self, context: usize) -> Option<Arc<Addresses>>;
    /// Takes in what a peer sends to a context, unless somebody holds that. It runs no handler.
    fn drive_for_peer(&self, context: usize);
}

/// Begins to connect the endpoint to a port. After an error it is still idle.
#[cold]
pub(super) fn begin(endpoints: &mut Endpoints, port: Port) -> Result<EndpointId> {
    let process = endpoints.io.res.process.clone();
    let peer = process.peer(port.rank)?;
    peer.check()?;
    if peer.is_added_again && !endpoints.io.res.is_pulling {
        // The new connection must not share a stream with one that is about to be closed.
        super::forget_the_lost(endpoints);
    }
    let id = endpoints.table.at(&process, port)?;
    let is_itself = (port.rank, port.context) == (process.rank, endpoints.io.res.context);
    if let Some(lane) =
        process.lanes.iter().position(|lane| is_itself && lane.role == Role::Loopback)
    {
        let (endpoint, io) = endpoints.get(id);
        let connection =
            dial(io, (&peer, port.context), lane, &io.lanes.addresses.give_out(lane), true);
        let connection =
            connection.map_err(|cause| Error::system("connect a context to itself", cause))?;
        endpoint.link.begin_connecting(
            &io.res,
            Rail { lane, peers_lane: lane },
            connection.limits(),
        );
        endpoint.link.connection = Some(connection);
        endpoint.link.open(io, Word::stamp(port.rank, port.context), id);
    } else if port.is_service() {
        peer.directory(&process);
        let mut untried = routes::ranked(&endpoints.io, &peer)?;
        let preferred = routes::equals(&endpoints.io, &untried).first().copied();
        preferred.inspect(|&rail| routes::warn_of_fallback(&process, &peer, rail));
        untried.sort_by_key(|&rail| Some(rail) != preferred);
        // The kernel routes by the peer's address alone, so one try of each will do.
        let mut tried = HashSet::new();
        untried.retain(|rail| {
            !process.lanes[rail.lane].outlasts_outages() || tried.insert(rail.peers_lane)
        });
        untried.reverse();
        greet(endpoints, id, Attempts { untried, report: String::new() })?;
    } else {
        let via = endpoints.to(Port::service(port.rank))?;
        endpoints[via].link.check()?;
        let (rail, limits) = (endpoints[via].link.rail, endpoints[via].link.limits);
        let (endpoint, io) = endpoints.get(id);
        endpoint.link.begin_connecting(&io.res, rail, limits);
        send_control(endpoints, via, &Control::Find { context: port.context, for_endpoint: id });
    }
    Ok(id)
}

/// The side endpoint on a rail, which is made on first use. With a `witness` it is for RDMA.
pub(super) fn side(
    endpoints: &mut Endpoints,
    peer: &Arc<Peer>,
    rail: Rail,
    witness: Option<Place>,
) -> Result<EndpointId> {
    let id = find_side(
        endpoints,
        peer,
        if witness.is_some() { Side::Rdma(rail) } else { Side::Stripe(rail) },
    )?;
    if !endpoints[id].link.is_idle() {
        return Ok(id);
    }
    peer.check()?;
    let Some(witness) = witness else {
        return greet(endpoints, id, Attempts { untried: vec![rail], report: String::new() })
            .map(|()| id);
    };
    let (endpoint, io) = endpoints.get(id);
    let connection = for_rdma(io, peer, rail)?;
    endpoint.link.begin_connecting(&io.res, rail, connection.limits());
    (endpoint.link.connection, endpoint.nic) = (Some(connection), Some(nic::Queue::new(witness)));
    // It carries no frames, so it greets nobody.
    endpoint.link.open(io, 0, 0);
    Ok(id)
}

/// The side endpoint for the copies of GPUs. It has no connection.
pub(super) fn side_for_devices(endpoints: &mut Endpoints, rank: Rank) -> Result<EndpointId> {
    let main = endpoints.to(Port::service(rank))?;
    let (peer, rail, limits) =
        (endpoints[main].link.peer.clone(), endpoints[main].link.rail, endpoints[main].link.limits);
    let id = find_side(endpoints, &peer, Side::Devices)?;
    let (endpoint, io) = endpoints.get(id);
    if endpoint.link.is_idle() {
        io.res.process.check_open().and(peer.check())?;
        endpoint.link.begin_connecting(&io.res, rail, limits);
        endpoint.devices = Some(Box::default());
        endpoint.link.open(io, 0, 0);
    }
    Ok(id)
}

/// A new one is idle.
fn find_side(endpoints: &mut Endpoints, peer: &Arc<Peer>, side: Side) -> Result<EndpointId> {
    if let Some(known) = routes::rails(endpoints, peer.rank)?.sides.iter().find(|it| it.0 == side) {
        return Ok(known.1);
    }
    let id = endpoints.table.add(peer.clone(), SERVICE);
    routes::rails(endpoints, peer.rank)?.sides.push((side, id));
    Ok(id)
}

pub(super) fn for_rdma(io: &mut Io, peer: &Peer, rail: Rail) -> Result<Connection> {
    let address = address_of(&peer.record.lanes[rail.peers_lane]);
    io.lanes.connect(rail.lane, &address, None, true).map_err(|cause| {
        let process = &io.res.process;
        let action =
            format!("connect to rank {} by {}", peer.rank, process.lanes[rail.lane].label());
        process.peers.explain(peer, Error::system(action, cause))
    })
}

/// With `is_new`, the connection is no answer to one of the peer's, and so takes a descriptor.
fn dial(
    io: &mut Io,
    (peer, context): (&Peer, usize),
    lane: usize,
    address: &Address,
    is_new: bool,
) -> Result<Connection, String> {
    let process = &io.res.process;
    process.descriptors.lend(|| {
        if is_new {
            process.lanes[lane].check_room_to_connect()?;
        }
        let directory = process.lanes[lane]
            .shared_queue
            .map(|_| peer.directory(process).ok_or_else(why_unmapped));
        let context = (peer.rank != process.rank).then_some(context);
        let receiver = directory.transpose()?.map(|it| (it.control.clone(), context));
        io.lanes.connect(lane, address, receiver, false)
    })
}

fn why_unmapped() -> String {
    let cause = os::check_spare_descriptors(1).err().map(|cause| cause.to_string());
    let usual = "it has closed, or this process may not look into it, or mmap fails";
    naming_the_limit(format!(
        "the peer's memory cannot be mapped: {}",
        cause.as_deref().unwrap_or(usual)
    ))
}

/// Sends a greeting on the best rail that connects.
fn greet(endpoints: &mut Endpoints, id: EndpointId, mut attempts: Attempts) -> Result<()> {
    let (endpoint, io) = endpoints.get(id);
    let (link, process) = (&mut endpoint.link, io.res.process.clone());
    let (rail, connection) = loop {
        let Some(rail) = attempts.untried.pop() else {
            let error = process.unreachable(link.peer.rank, &link.peer.record, attempts.report);
            return Err(process.peers.explain(&link.peer, error));
        };
        match dial(
            io,
            (&link.peer, SERVICE),
            rail.lane,
            &address_of(&link.peer.record.lanes[rail.peers_lane]),
            true,
        ) {
            Ok(connection) => break (rail, connection),
            Err(cause) => {
                attempts.report += &format!("\n  {}: {cause}", process.lanes[rail.lane].label())
            }
        }
    };
    link.begin_connecting(&io.res, rail, connection.limits());
    link.connection = Some(connection);
    let address = io.lanes.addresses.give_out(rail.lane);
    let hello = wire::encode(&Hello {
        for_engine: link.peer.record.engine_id,
        record: process.address(),
        context: io.res.context,
        device: &address.device,
        interface: &address.interface,
        my_lane: rail.lane,
        your_lane: rail.peers_lane,
        my_endpoint: id,
        your_rank: link.peer.rank,
        my_rank: link.peer.our_rank.get().copied(),
        is_added_again: link.peer.is_added_again,
    });
    link.queue.push_first(Item::new(Word::new(Kind::Hello), io.res.buffers.copy_of(&hello)));
    link.mark_pending(&mut io.res.pending);
    link.drain(io);
    endpoints.greetings.attempts.insert(id, attempts);
    Ok(())
}

/// The endpoint's lane has found no way to the peer. Nothing has left on it.
pub(super) fn handle_unreached(
    endpoints: &mut Endpoints,
    id: EndpointId,
    cause: &str,
    may_pass: bool,
) {
    let is_side = endpoints.table.find(endpoints[id].link.port()) != Some(id);
    let Some(mut attempts) = endpoints.greetings.attempts.remove(&id) else {
        // Only a greeting has another address to try.
        if !may_pass {
            endpoints.lose(id, cause);
        }
        return;
    };
    let (endpoint, io) = endpoints.get(id);
    let (link, process) = (&mut endpoint.link, io.res.process.clone());
    let (lane, peer) = (&process.lanes[link.rail.lane], link.peer.clone());
    // The frames that wait are cut to fit this transport.
    attempts.untried.retain(|rail| process.lanes[rail.lane].transport == lane.transport);
    // The other rails can do a stripe's part. Anything else tries again until `peer_timeout`.
    if may_pass && !is_side {
        attempts.untried.insert(0, link.rail);
    } else {
        attempts.report += &format!("\n  {}: {cause}", lane.label());
    }
    if attempts.untried == [link.rail] {
        attempts.untried.clear();
        endpoints.greetings.attempts.insert(id, attempts);
        return;
    }
    link.connection.take().into_iter().for_each(|it| it.close(&mut io.lanes, false));
    link.queue.remove_first(CONTROL).into_iter().for_each(|hello| io.res.buffers.give(hello.head));
    if let Err(error) = greet(endpoints, id, attempts) {
        // A service context connects only to notice a loss.
        if endpoints.io.res.is_service() && os::check_spare_descriptors(4).is_ok() {
            process.peers.mark_lost(&peer, &error);
        }
        endpoints.fail(id, &error);
    }
}

pub(crate) fn send_control(endpoints: &mut Endpoints, id: EndpointId, control: &Control<'_>) {
    let (endpoint, io) = endpoints.get(id);
    let frame = io.res.buffers.copy_of(&wire::encode(control));
    endpoint.link.send(io, Word::new(Kind::Control), frame);
}

/// Asks the peer's engine to drive the context at the other end, which may have no holder.
pub(crate) fn nudge(endpoints: &mut Endpoints, id: EndpointId) {
    let (link, port) = (&endpoints[id].link, endpoints[id].link.port());
    let via = endpoints
        .table
        .find(Port::service(port.rank))
        .filter(|_| link.is_open() && !port.is_service());
    if let Some(via) = via.filter(|&via| endpoints[via].link.is_clear()) {
        send_control(endpoints, via, &Control::Nudge { context: port.context });
    }
}

pub(crate) fn say_goodbye(endpoints: &mut Endpoints, id: EndpointId) {
    let (endpoint, io) = endpoints.get(id);
    let frame = io.res.buffers.copy_of(Farewell::CLOSED.as_bytes());
    endpoint.link.send(io, Word::new(Kind::Farewell), frame);
}

/// Answers the greetings and control frames that have come, and returns their number.
#[cold]
pub(crate) fn answer(endpoints: &mut Endpoints, contexts: &dyn Contexts) -> usize {
    let mut count = 0;
    while let Some((word, frame)) = endpoints.io.res.control.pop_front() {
        let outcome = match word.is(Kind::Hello) {
            true => handle_hello(endpoints, frame.bytes(), true),
            false => (endpoints.table.named_by(word))
                .map_or(Ok(()), |via| handle_control(endpoints, via, frame.bytes(), contexts)),
        };
        outcome.unwrap_or_else(Malformed::report);
        endpoints.io.res.buffers.give(frame);
        count += 1;
    }
    count
}

/// Answers the offers in the engine's control page, and returns their number. Any peer but a client
/// has to use the shared queue at first.
#[cold]
pub(crate) fn answer_ring_offers(process: &Process, contexts: &dyn Contexts) -> usize {
    process.regions.control.ring_offers().take(|key| {
        let Some(ring) = process.descriptors.lend(|| RingReader::open(&key)) else { return };
        let is_clients = process.peers.with_engine(ring.writer()).is_some_and(|it| it.is_client);
        match contexts.addresses(ring.context()).filter(|_| is_clients) {
            Some(addresses) => addresses.accept(ring),
            None => drop(ring.answer(None)),
        }
    })
}

fn handle_control(
    endpoints: &mut Endpoints,
    via: EndpointId,
    bytes: &[u8],
    contexts: &dyn Contexts,
) -> Result<(), Malformed> {
    let (control, process) = (wire::decode(bytes)?, endpoints.io.res.process.clone());
    if let Control::Welcome { for_engine, .. } = control
        && for_engine != process.id
    {
        // An answer can go astray as a greeting can.
        return Ok(());
    }
    let link = &endpoints[via].link;
    let (peer, rail) = (link.peer.clone(), link.rail);
    match control {
        Control::Welcome { my_endpoint, your_rank, .. } => {
            finish_greeting(endpoints, via, my_endpoint, your_rank)?
        }
        Control::Find { context, for_endpoint } => {
            let found = contexts.address_for_peer(&peer, context, rail.lane);
            let found = found.map_err(|it| String::from_iter(it.to_string().chars().take(200)));
            let answer = match &found {
                Ok(Address { device, interface }) => {
                    Control::Found { for_endpoint, device, interface }
                }
                Err(cause) => Control::NotFound { for_endpoint, cause },
            };
            send_control(endpoints, via, &answer);
        }
        Control::Found { for_endpoint, device, interface } => {
            handle_found(endpoints, via, for_endpoint, Ok(Address::new(device, interface)))?
        }
        Control::NotFound { for_endpoint, cause } => {
            handle_found(endpoints, via, for_endpoint, Err(cause.to_owned()))?
        }
        Control::Nudge { context } => contexts.drive_for_peer(context),
        Control::Reading => endpoints.io.res.advances += 1,
    }
    Ok(())
}

/// The peer has answered, over `via`, where the endpoint `id` has to connect to.
fn handle_found(
    endpoints: &mut Endpoints,
    via: EndpointId,
    id: EndpointId,
    found: Result<Address, String>,
) -> Result<(), Malformed> {
    let (link, process) = (&endpoints[via].link, endpoints.io.res.process.clone());
    let (peer, rail, stamp) = (link.peer.clone(), link.rail, link.stamp);
    let link = &mut endpoints
        .table
        .all
        .get_mut(id)
        .filter(|it| it.link.peer.rank == peer.rank)
        .ok_or(Malformed)?
        .link;
    if link.is_connecting() && link.connection.is_none() {
        let to = (&*peer, link.port().context);
        match found.and_then(|address| dial(&mut endpoints.io, to, rail.lane, &address, true)) {
            Ok(connection) => {
                // The greeting may have found another way than the one that was tried first.
                (link.rail, link.connection) = (rail, Some(connection));
                link.open(&mut endpoints.io, stamp, 0);
            }
            Err(cause) => {
                let action =
                    format!("connect to context {} of rank {}", link.port().context, peer.rank);
                endpoints.fail(id, &process.peers.explain(&peer, Error::system(action, cause)));
            }
        }
    }
    Ok(())
}

fn finish_greeting(
    endpoints: &mut Endpoints,
    id: EndpointId,
    twin: EndpointId,
    our_rank: usize,
) -> Result<(), Malformed> {
    if twin.max(our_rank) >= wire::MOST_SENDERS {
        return Err(Malformed);
    }
    endpoints.greetings.attempts.remove(&id);
    let (endpoint, io) = endpoints.get(id);
    if *endpoint.link.peer.our_rank.get_or_init(|| our_rank) != our_rank {
        io.res.process.peers.mark_lost(&endpoint.link.peer, ADDED_AGAIN);
    } else if endpoint.link.is_connecting() && endpoint.link.connection.is_some() {
        endpoint.link.open(io, Word::stamp(our_rank, io.res.context), twin);
    }
    Ok(())
}

/// The peer that a greeting is from, which is added if it is new. One that is lost comes back only if
/// it knows that, and has added this engine again.
fn greeter(process: &Process, record: &Record, hello: &Hello<'_>) -> Result<Arc<Peer>> {
    hello.my_rank.map_or(Ok(()), |rank| process.peer(rank)?.check())?;
    let stale = || Error::lost(hello.my_rank.unwrap_or_default(), "its greeting is out of date");
    match process.peers.with_engine(record.engine_id) {
        None if process.host.shares_memory_with(&record.host) && procfs::is_gone(record.pid) => {
            return Err(stale());
        }
        // Only a client is forgotten altogether, or a peer that was removed long ago.
        None if hello.is_added_again && process.peers.is_server.load(Relaxed) => {
            return process.admit_client(record, |_| Ok(()));
        }
        Some(known) if known.our_rank.get().is_some_and(|&ours| ours > hello.your_rank) => {
            return Err(stale());
        }
        Some(known) if known.our_rank.get().is_some_and(|&ours| ours < hello.your_rank) => {
            process.peers.mark_lost(&known, ADDED_AGAIN)
        }
        Some(known) if !hello.is_added_again && !process.peers.is_removed(known.rank) => {
            known.check()?
        }
        _ => {}
    }
    process.admit(record)
}

/// With `may_retry`, a greeting that cannot be answered now is kept for later.
fn handle_hello(endpoints: &mut Endpoints, bytes: &[u8], may_retry: bool) -> Result<(), Malformed> {
    let (hello, process) = (wire::decode::<Hello<'_>>(bytes)?, endpoints.io.res.process.clone());
    let record = Record::decode(hello.record).map_err(|_| Malformed)?;
    if hello.for_engine != process.id {
        report::error("a greeting for another engine is dropped; name the device in `devices`");
        return Ok(());
    }
    let (rail, io) = (Rail { lane: hello.your_lane, peers_lane: hello.my_lane }, &mut endpoints.io);
    let has_lanes =
        io.lanes.addresses.get(rail.lane).is_some() && rail.peers_lane < record.lanes.len();
    if !io.res.is_service() || hello.context > SERVICE || !has_lanes {
        return Err(Malformed);
    }
    let connected = greeter(&process, &record, &hello).and_then(|peer| {
        // It tells a death from a shutdown.
        peer.directory(&process);
        process.peers.check_alive(&peer);
        peer.check()?;
        let failed = |cause| {
            process
                .peers
                .explain(&peer, Error::system(format!("connect to rank {}", peer.rank), cause))
        };
        let connection = dial(
            io,
            (&peer, hello.context),
            rail.lane,
            &Address::new(hello.device, hello.interface),
            false,
        )
        .map_err(failed)?;
        Ok((peer, connection))
    });
    match connected {
        Ok((peer, connection)) => {
            let (your_rank, id) = (peer.rank, endpoints.table.add(peer, hello.context));
            let (endpoint, io) = endpoints.get(id);
            endpoint.link.begin_connecting(&io.res, rail, connection.limits());
            endpoint.link.connection = Some(connection);
            finish_greeting(endpoints, id, hello.my_endpoint, hello.your_rank)?;
            send_control(
                endpoints,
                id,
                &Control::Welcome { for_engine: record.engine_id, my_endpoint: id, your_rank },
            );
        }
        Err(error @ Error::System { .. })
            if may_retry && endpoints.greetings.unanswered.len() < MOST_UNANSWERED =>
        {
            report::error(format_args!("a peer's greeting cannot be answered for now: {error}"));
            endpoints.greetings.unanswered.push(bytes.into());
        }
        Err(_) if hello.my_rank.is_some_and(|rank| process.peers.is_removed(rank)) => {
            tell_of_removal(&mut endpoints.io, rail.lane, &hello)
        }
        // Nobody is left to wait for the answer, or to give it.
        Err(Error::PeerLost { .. } | Error::Closed) => {}
        Err(error) => report::error(format_args!("a peer's greeting goes unanswered: {error}")),
    }
    Ok(())
}

/// Answers the greeting of a peer that was removed before it had a connection. A neighbour reads that
/// in the control page instead. If this fails too, its `peer_timeout` ends its wait.
fn tell_of_removal(io: &mut Io, lane: usize, hello: &Hello<'_>) {
    let address = Address::new(hello.device, hello.interface);
    if io.res.process.lanes[lane].is_network
        && let Ok(mut connection) = io.lanes.connect(lane, &address, None, false)
    {
        let word = Word::new(Kind::Farewell).0 | Word::twin(hello.my_endpoint, hello.your_rank);
        let body = Span::of(Farewell::REMOVED.as_bytes());
        // SAFETY: a constant is readable.
        let _ = unsafe { connection.send(&mut io.lanes, word, body, Span::EMPTY) };
        connection.close(&mut io.lanes, false);
    }
}

/// Tries once more to answer one of the greetings that were kept. False if there is none.
pub(crate) fn answer_a_kept_greeting(endpoints: &mut Endpoints) -> bool {
    let may_succeed =
        !endpoints.greetings.unanswered.is_empty() && os::check_spare_descriptors(4).is_ok();
    let hello = may_succeed.then(|| endpoints.greetings.unanswered.pop()).flatten();
    hello
        .map(|hello| handle_hello(endpoints, &hello, false).unwrap_or_else(Malformed::report))
        .is_some()
}
