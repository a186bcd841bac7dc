//! The endpoints of one context: finding them, making progress on them, and ending them.

use super::departure::Waiters;
use super::link::{Link, State};
use super::messages::message::Acknowledgement;
use super::rma::{backlog, device, direct};
use super::{Endpoint, EndpointId, Io, Partial, Peer, Process, Resources, connect};
use crate::base::bytes::BufferPool;
use crate::base::counters::Counters;
use crate::base::rank_map::RankMap;
use crate::base::{Error, Port, Result, SERVICE, fork, os};
use crate::lane::{ConnectionId, Event, Interfaces, Read, Receiver, Status};
use crate::wire::{self, Delivery, Kind, Malformed, Word};
use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

/// Connections closed between two rounds of progress, so that peers' goodbyes do not pile up.
const DISCONNECTS_AT_ONCE: usize = 32;

#[derive(Default)]
pub(crate) struct Table {
    pub(crate) all: Vec<Endpoint>,
    /// By rank, then by one more than the context's id, with the service context first.
    pub(super) by_port: RankMap<Vec<Option<u32>>>,
    /// The ids that are free again.
    pub(super) vacant: Vec<EndpointId>,
}

#[inline]
fn column(context: usize) -> usize {
    if context == SERVICE { 0 } else { context.saturating_add(1) }
}

impl Table {
    #[inline(always)]
    pub(crate) fn find(&self, port: Port) -> Option<EndpointId> {
        self.by_port.get(port.rank)?.get(column(port.context))?.map(|id| id as usize)
    }

    /// The endpoint to a port. A new one is idle.
    #[inline]
    pub(crate) fn at(&mut self, process: &Process, port: Port) -> Result<EndpointId> {
        self.find(port).map_or_else(|| self.add_first(process, port), Ok)
    }

    #[cold]
    fn add_first(&mut self, process: &Process, port: Port) -> Result<EndpointId> {
        let peer = process.peer(port.rank)?;
        if port.context > SERVICE {
            return Err(Error::NoSuchContext { id: port.context });
        }
        Ok(self.add(peer, port.context))
    }

    /// If the port has an endpoint already, the new one is a side endpoint.
    pub(super) fn add(&mut self, peer: Arc<Peer>, context: usize) -> EndpointId {
        let (id, column) = (self.vacant.pop().unwrap_or(self.all.len()), column(context));
        let row = self.by_port.entry(peer.rank);
        row.resize(row.len().max(column + 1), None);
        row[column].get_or_insert(id as u32);
        let endpoint = Endpoint::new(Link::new(id, peer, context));
        match self.all.get_mut(id) {
            Some(vacant) => *vacant = endpoint,
            None => self.all.push(endpoint),
        }
        id
    }

    /// The endpoint for the first frame from a port. `None` if that is to be dropped.
    #[cold]
    fn add_for_frame(
        &mut self,
        process: &Process,
        source: Port,
    ) -> Result<Option<EndpointId>, Malformed> {
        match (!process.peers.is_removed(source.rank)).then(|| self.add_first(process, source)) {
            Some(Ok(id)) => Ok(Some(id)),
            None | Some(Err(Error::Closed)) => Ok(None),
            Some(Err(_)) => Err(Malformed),
        }
    }

    /// The endpoint that a word names by its id, unless its peer has gone since.
    #[inline(always)]
    pub(super) fn named_by(&self, word: Word) -> Option<EndpointId> {
        (self.all.get(word.sender())?.link.name == word.twin_bits()).then(|| word.sender())
    }
}

/// Sorts what arrives to its endpoint.
pub(crate) struct Arrivals<'a>(pub(crate) &'a mut Table, pub(crate) &'a mut Resources);

impl Arrivals<'_> {
    #[inline(always)]
    fn sort(&mut self, frame: &[u8]) -> Result<(), Malformed> {
        let Self(table, res) = self;
        let (word, bytes) = frame.split_first_chunk().ok_or(Malformed)?;
        let word = Word(u64::from_ne_bytes(*word));
        let id = if word.names_a_port() {
            match table.find(word.source()) {
                None => table.add_for_frame(&res.process, word.source())?,
                known => known,
            }
        } else if word.is(Kind::Hello) || word.is(Kind::Control) {
            let copy = res.buffers.copy_of(bytes);
            res.control.push_back((word, copy));
            return Ok(());
        } else if word.is(Kind::Help) {
            return direct::handle_help(res, bytes);
        } else if word.is(Kind::Farewell) {
            // It is noted at once, since the end of its connection may be the very next event.
            res.process.peers.handle_farewell(word.twins_rank(), wire::read(bytes)?.0);
            return Ok(());
        } else {
            table.named_by(word)
        };
        let Some(endpoint) = id.and_then(|id| table.all.get_mut(id)) else { return Ok(()) };
        endpoint.handle_frame(word, bytes, res)
    }
}

impl Receiver for Arrivals<'_> {
    #[inline(always)]
    fn handle_frame(&mut self, bytes: &[u8]) {
        self.sort(bytes).unwrap_or_else(Malformed::report);
    }

    #[inline(always)]
    fn leaves_in_ring(&self, word: u64) -> bool {
        self.1.frames.is_polled && Word(word).is_whole_frame()
    }

    fn place_payload(&mut self, start: &mut [u8], missing: usize, read: Read<'_>) -> Option<usize> {
        let (Self(table, res), word) = (self, Word(wire::read(start).ok()?.0));
        let id =
            if word.names_a_port() { table.find(word.source()) } else { table.named_by(word) }?;
        table.all.get_mut(id)?.place_payload(res, word, Partial { start, missing, read })
    }
}

pub(crate) struct Endpoints {
    pub(crate) table: Table,
    pub(super) greetings: connect::Greetings,
    pub(crate) waiters: Waiters,
    pub(crate) io: Io,
}

impl std::ops::Index<EndpointId> for Endpoints {
    type Output = Endpoint;

    #[inline]
    fn index(&self, id: EndpointId) -> &Endpoint {
        &self.table.all[id]
    }
}

impl Endpoints {
    pub(crate) fn open(
        process: &Arc<Process>,
        context: usize,
        counters: Arc<Counters>,
    ) -> Result<Self> {
        let rings = process.config.rings.then(|| process.regions.arena.clone());
        let lanes = Interfaces::open(
            &process.lanes,
            (process.id, context),
            rings,
            process.manager.as_ref(),
        )?;
        let io = Io { lanes, res: Resources::new(process.clone(), context, counters) };
        Ok(Self {
            table: Table::default(),
            greetings: Default::default(),
            waiters: Waiters::default(),
            io,
        })
    }

    #[inline]
    pub(crate) fn get(&mut self, id: EndpointId) -> (&mut Endpoint, &mut Io) {
        (&mut self.table.all[id], &mut self.io)
    }

    /// The endpoint to a port, which has begun to connect. It may have failed since.
    #[inline]
    pub(crate) fn to(&mut self, port: Port) -> Result<EndpointId> {
        fork::check()?;
        match self.table.find(port).filter(|&id| !self[id].link.is_idle()) {
            Some(id) => Ok(id),
            None => connect::begin(self, port),
        }
    }

    /// Sends and receives, and returns the number of things that happened.
    #[inline(always)]
    pub(crate) fn progress(&mut self) -> usize {
        let events = self.send_pending();
        match self.receive() {
            0 => events + self.settle(),
            arrived => events + arrived + self.send_pending() + self.settle(),
        }
    }

    #[inline(always)]
    fn receive(&mut self) -> usize {
        self.io.lanes.progress(&mut Arrivals(&mut self.table, &mut self.io.res))
    }

    /// Sends what the endpoints have batched or queued.
    #[inline(always)]
    pub(crate) fn send_pending(&mut self) -> usize {
        if self.io.res.pending.is_empty() || fork::is_child() { 0 } else { self.advance_pending() }
    }

    #[inline(never)]
    fn advance_pending(&mut self) -> usize {
        let (mut events, mut next) = (0, 0);
        while let Some(&id) = self.io.res.pending.get(next) {
            let (endpoint, io) = self.get(id);
            events += endpoint.advance(io);
            if endpoint.is_busy() {
                events += self.advance_busy(id);
                if self[id].is_busy() {
                    next += 1;
                    continue;
                }
            }
            self.table.all[id].link.is_pending = false;
            self.io.res.pending.swap_remove(next);
        }
        self.note_if_sent();
        events
    }

    /// Does for an endpoint what takes others too.
    #[inline(never)]
    fn advance_busy(&mut self, id: EndpointId) -> usize {
        if let Some(status) = self.table.all[id].link.failure.take() {
            self.lose(id, status);
            return 1;
        }
        if self[id].incoming.account.is_open() && !self[id].link.is_alive() {
            self.send_reports_to(id);
        }
        let events = backlog::advance(self, id) + device::queue::advance(self, id);
        let (endpoint, io) = self.get(id);
        // With its queues empty the endpoint is not advanced again.
        events + usize::from(endpoint.send_batch(io, false)) + endpoint.announce_puts(io)
    }

    #[inline(never)]
    fn send_reports_to(&mut self, id: EndpointId) {
        let link = &self[id].link;
        let outcome = if link.is_idle() { self.to(link.port()).map(drop) } else { link.check() };
        let (endpoint, io) = self.get(id);
        let Err(error) = outcome else { return endpoint.send_reports(io) };
        // Without credit and receipts, the sender would wait for ever.
        if !io.res.process.is_closed() && !endpoint.link.peer.has_left() {
            io.res.process.peers.abandon(&endpoint.link.peer, &error);
        }
        io.res
            .counters
            .delivered
            .add(std::mem::take(&mut endpoint.incoming.account).unsent_receipts());
    }

    /// Takes in what the lanes have finished or given up, and tells the listeners of operations.
    #[inline(always)]
    pub(crate) fn settle(&mut self) -> usize {
        let events = if self.io.lanes.has_events() { self.handle_events() } else { 0 };
        events + self.io.res.settle()
    }

    #[inline(never)]
    fn handle_events(&mut self) -> usize {
        let mut events = 0;
        while let Some(event) = self.io.lanes.poll_event() {
            events += 1;
            match event {
                Event::Ended(connection, token, outcome) => {
                    let (endpoint, io) = self.get(token.owner);
                    let is_current = endpoint.link.uses(connection);
                    match (&mut endpoint.nic, outcome) {
                        (None, _) => endpoint.link.handle_sent(&mut io.res, token, outcome),
                        // Those of a connection that has broken were dealt with then.
                        (Some(_), _) if !is_current => {}
                        (Some(nic), Ok(old)) => {
                            nic.handle_ended(&mut endpoint.requests.ledger, &mut io.res, token, old)
                        }
                        // The event with the cause follows.
                        (Some(nic), Err(Status::CANCELED)) if io.lanes.has_broken() => {
                            nic.handle_cancelled()
                        }
                        (Some(_), Err(status)) => self.recover_or_lose(token.owner, status),
                    }
                }
                Event::Broken(connection, status) => self
                    .users_of(connection)
                    .into_iter()
                    .for_each(|id| self.recover_or_lose(id, status)),
                Event::Closed(connection, cause) => {
                    self.users_of(connection).into_iter().for_each(|id| self.lose(id, &cause))
                }
                Event::Unreached { connection, cause, may_pass } => {
                    for id in self.users_of(connection) {
                        connect::handle_unreached(self, id, &cause, may_pass);
                    }
                }
            }
        }
        events
    }

    #[cold]
    fn users_of(&self, connection: ConnectionId) -> Vec<EndpointId> {
        self.table.all.iter().filter(|it| it.link.uses(connection)).map(|it| it.link.id).collect()
    }

    #[cold]
    fn recover_or_lose(&mut self, id: EndpointId, status: Status) {
        let (Endpoint { nic, link, requests, .. }, io) = self.get(id);
        if !nic.as_mut().is_some_and(|nic| nic.recover(link, &mut requests.ledger, io, status)) {
            self.lose(id, status);
        }
    }

    /// Sends the credit and receipts that are due, and leaves batches to fill.
    #[inline]
    pub(crate) fn send_reports(&mut self) {
        for index in 0..self.io.res.pending.len() {
            let id = self.io.res.pending[index];
            if self[id].incoming.account.is_open() && !fork::is_child() {
                self.send_reports_to(id);
            }
        }
    }

    /// The embedder is done with a message. Its sender hears that with the next reports.
    #[inline]
    pub(crate) fn consume(&mut self, acknowledgement: Acknowledgement, delivery: Delivery) {
        let origin = Word(acknowledgement.origin);
        if let Some(endpoint) =
            self.table.all.get_mut(origin.sender()).filter(|it| it.link.name == origin.0)
        {
            endpoint.incoming.consume(
                &mut endpoint.link,
                &mut self.io.res,
                acknowledgement,
                delivery,
            );
        }
    }

    /// The embedder is done with a frame.
    #[inline(always)]
    pub(crate) fn consume_frame(&mut self, source: Port, len: usize) {
        if let Ok(id) = self.table.at(&self.io.res.process, source) {
            let (endpoint, io) = self.get(id);
            endpoint.incoming.consume_frame(&mut endpoint.link, &mut io.res, len);
        }
    }

    /// Returns whether closing now would lose something, and lets other threads know.
    #[inline(never)]
    pub(crate) fn note_sending(&mut self) -> bool {
        let has_unsent = |&id: &EndpointId| self[id].has_unsent() || self[id].requests.has_batch();
        let is_sending = self.io.res.pending.iter().any(has_unsent) || self.io.lanes.is_sending();
        self.io.res.counters.is_sending.store(is_sending, Relaxed);
        is_sending
    }

    /// Lets other threads know if all that was queued has left.
    #[inline]
    pub(crate) fn note_if_sent(&mut self) {
        if self.io.res.counters.is_sending.load(Relaxed) {
            self.note_sending();
        }
    }

    /// A number that changes when something that was started here advances. Serving peers leaves it as
    /// it is, unless they read our payloads.
    pub(crate) fn advances(&self) -> u64 {
        self.table.all.iter().filter(|it| it.link.is_alive()).fold(
            self.io.res.advances,
            |sum, it| {
                let done = if it.is_flushed() { 0 } else { it.requests.ledger.done() };
                sum.wrapping_add(done).wrapping_add(it.server.offer_reads)
            },
        )
    }

    /// Whether something that was started here needs more progress, or a flush.
    #[inline(always)]
    pub(crate) fn has_work(&self) -> bool {
        let res = &self.io.res;
        !(res.pending.is_empty()
            && res.unflushed.is_empty()
            && res.pulls.is_empty()
            && res.completions.is_empty())
    }

    /// Whether it waits for something that no descriptor announces.
    pub(crate) fn is_stalled(&self) -> bool {
        let waits_for_nic =
            |&id: &EndpointId| self[id].nic.as_ref().is_some_and(|nic| !nic.is_empty());
        let res = &self.io.res;
        !res.pending.is_empty()
            || !res.pulls.is_empty()
            || self.io.lanes.is_stalled()
            || res.unflushed.iter().any(waits_for_nic)
    }

    /// The lane has given up on the endpoint, so its peer is lost to every context.
    #[cold]
    pub(super) fn lose(&mut self, id: EndpointId, cause: impl Display) {
        let (link, process) = (&self[id].link, &self.io.res.process);
        let (peer, lane) = (&link.peer, &process.lanes[link.rail.lane]);
        process.peers.check_alive(peer);
        if lane.uses_files
            && peer.check().is_ok()
            && let Err(cause) = os::check_spare_descriptors(1)
        {
            let error = Error::system(format!("send to rank {}", peer.rank), cause);
            if self.io.res.is_service() {
                // This context sends only answers, which the peer would wait for in vain.
                process.peers.abandon(peer, &error);
            }
            return self.fail(id, &error);
        }
        let cause = format!("{} reports: {cause}", lane.label());
        process.peers.mark_lost(peer, &cause);
        self.fail(id, &peer.check().err().unwrap_or(Error::lost(peer.rank, cause)));
    }

    /// Ends an endpoint, and those that have asked over it for the address of their context.
    #[cold]
    pub(crate) fn fail(&mut self, id: EndpointId, error: &Error) {
        let (endpoint, io) = self.get(id);
        if matches!(endpoint.link.state, State::Failed(_)) {
            return;
        }
        let peer = endpoint.link.peer.clone();
        if peer.is_client && !matches!(error, Error::Closed | Error::PeerLost { .. }) {
            // Any other error would come out of the server's progress.
            io.res.process.peers.mark_lost(&peer, error);
        }
        let error = &peer.check().err().filter(|_| peer.is_client).unwrap_or_else(|| error.clone());
        if let Some(farewell) =
            peer.loss().and_then(|loss| loss.farewell).filter(|_| endpoint.carries_frames())
        {
            // If even this cannot be sent, the peer's `peer_timeout` ends its waits.
            endpoint.link.send_ahead(io, Word::new(Kind::Farewell), farewell.as_bytes());
        }
        endpoint.fail(io, error);
        let rank = endpoint.link.peer.rank;
        if self.table.find(Port::service(rank)) == Some(id) {
            for other in
                self.table.by_port.entry(rank).clone().into_iter().flatten().map(|id| id as usize)
            {
                if self[other].link.is_connecting() && self[other].link.connection.is_none() {
                    self.fail(other, error);
                }
            }
        }
    }

    /// Reads what the lanes have now. The number of rounds is limited, since other peers may go on.
    #[cold]
    pub(crate) fn take_in_arrivals(&mut self) {
        std::iter::repeat_with(|| self.receive()).take(1024).find(|&arrived| arrived == 0);
        self.handle_events();
    }

    #[cold]
    pub(crate) fn close(&mut self) {
        for id in 0..self.table.all.len() {
            self.fail(id, &Error::Closed);
            if (id + 1) % DISCONNECTS_AT_ONCE == 0 {
                self.receive();
            }
        }
        self.greetings = Default::default();
        self.io.lanes.close();
        let res = &mut self.io.res;
        res.pulls.drain(..).for_each(|pull| pull.cancel(&mut res.completions));
        res.retry_pinned_offers();
        self.settle();
        let res = &mut self.io.res;
        res.buffers = BufferPool::default();
        res.pending.clear();
        res.destinations.clear();
    }
}
