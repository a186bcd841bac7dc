//! One context's end of every lane: the receiving half of the lane contract.

use super::relay::Relay;
use super::ring::{Offer, Reader, Rings};
use super::socket::{self, Sockets};
use super::{Address, Connection, ConnectionId, Driver, Lane, Manager, Status, Token, uct};
use crate::base::bytes::Span;
use crate::base::{Error, Result, SERVICE};
use crate::memory::{Arena, Page};
use crate::uct::{Finished, InterfaceId, Worker};
use parking_lot::Mutex;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Instant;

/// Takes frames as they arrive. It has no way to send, and a panic in it may abort the process.
pub(crate) trait Receiver {
    /// The bytes start with the word.
    fn handle_frame(&mut self, bytes: &[u8]);
    /// Whether the frame with this word stays in its ring for now, with all behind it.
    fn leaves_in_ring(&self, word: u64) -> bool;
    /// Offers to read the `missing` bytes of a frame straight to where they belong. `start` has
    /// those that have come. `None` declines.
    ///
    /// To accept, it puts what `start` has of the payload in its place, and may call `read` with where
    /// the rest goes. That returns how many bytes came. It then makes the beginning of `start` the
    /// head of a frame for what is still missing, and returns that head's length.
    fn place_payload(&mut self, start: &mut [u8], missing: usize, read: Read<'_>) -> Option<usize>;
}

pub(crate) type Read<'a> = &'a mut dyn FnMut(*mut u8) -> usize;

pub(crate) enum Event {
    /// With the old value of an atomic.
    Ended(ConnectionId, Token, Result<u64, Status>),
    Broken(ConnectionId, Status),
    /// A stream has ended for this cause, after its last frame.
    Closed(ConnectionId, String),
    /// Connecting has failed, and nothing was sent. If the cause may pass, the lane tries again
    /// unless the connection is closed.
    Unreached {
        connection: ConnectionId,
        cause: String,
        may_pass: bool,
    },
}

/// Where peers reach one context. Other threads read this.
pub(crate) struct Addresses {
    /// `None` where the lane carries no frames.
    by_lane: Vec<Option<Address>>,
    /// A bit for each lane that somebody sends on. Only those are polled, since each poll of a
    /// network may be a system call. The upper half counts the offers of rings, so that a poll
    /// looks at one word for both.
    wanted: AtomicU64,
    /// `None` without a lane on shared memory.
    pub(crate) wake_address: Option<u64>,
    /// The rings that the service context has accepted for this one, until its next poll.
    accepted: Mutex<Vec<Reader>>,
}

impl Addresses {
    pub(crate) fn get(&self, lane: usize) -> Option<&Address> {
        self.by_lane.get(lane)?.as_ref()
    }

    /// For somebody who will send there, so the context polls the lane from now on.
    pub(crate) fn give_out(&self, lane: usize) -> Address {
        self.wanted.fetch_or(1 << lane, Release);
        self.get(lane).cloned().unwrap_or_default()
    }

    pub(crate) fn accept(&self, ring: Reader) {
        // Once the writer has its answer it may wake the context, which must then find the ring.
        let mut accepted = self.accepted.lock();
        self.wanted.fetch_add(1 << 32, Release);
        ring.ask_to_be_woken();
        accepted.extend(ring.answer(self.wake_address));
    }
}

enum Interface {
    /// The lane carries no frames, or is closed.
    None,
    Uct(InterfaceId),
    Socket(socket::Device),
    #[cfg(test)]
    Test(super::test::Interface),
}

pub(crate) struct Interfaces {
    pub(super) worker: Worker,
    pub(super) rings: Rings,
    pub(super) sockets: Option<Sockets>,
    relay: Relay,
    by_lane: Vec<Interface>,
    pub(crate) addresses: Arc<Addresses>,
    /// What `addresses` wanted at the last poll.
    polled: u64,
    /// A bit for each lane.
    networks: u64,
    repair: uct::QueueRepair,
}

impl Interfaces {
    /// With `rings`, the engine's memory, busy connections on this host turn into rings.
    pub(crate) fn open(
        lanes: &[Lane],
        (engine, context): (u64, usize),
        rings: Option<Arc<Arena>>,
        manager: Option<&Arc<Manager>>,
    ) -> Result<Self> {
        let name = if context == SERVICE {
            "the service context".into()
        } else {
            format!("context {context}")
        };
        let mut worker =
            Worker::new().map_err(|cause| Error::system(format!("open {name}"), cause))?;
        let of_uct = uct::open(&mut worker, lanes, &name)?;
        let is_fallback = lanes.iter().any(|lane| lane.is_nic);
        let sockets = manager.map(|it| Sockets::open(it, context, is_fallback)).transpose();
        let sockets =
            sockets.map_err(|cause| Error::system(format!("open tcp for {name}"), cause))?;
        let open = |(lane, of_uct): (&Lane, Option<InterfaceId>)| match &lane.driver {
            Driver::Uct(_) => of_uct.map_or(Interface::None, Interface::Uct),
            Driver::Socket(device) => Interface::Socket(device.clone()),
            #[cfg(test)]
            Driver::Test(host) => Interface::Test(host.open()),
        };
        let by_lane = Vec::from_iter(lanes.iter().zip(of_uct.clone()).map(open));
        let address = |worker: &Worker, lane: usize| match &by_lane[lane] {
            Interface::None => None,
            Interface::Uct(id) => Some(worker.address(*id).clone()),
            Interface::Socket(device) => sockets.as_ref().map(|it| it.address(lane, device)),
            #[cfg(test)]
            Interface::Test(interface) => Some(interface.address()),
        };
        let mut relay = Relay::default();
        for (id, helper) in lanes.iter().zip(&of_uct).filter_map(|(lane, id)| id.zip(lane.helper)) {
            let address = address(&worker, helper).unwrap_or_default();
            worker.wire_up_over(id, of_uct[helper], &lanes[helper].transport, address, engine);
            relay
                .helpers
                .extend(lanes[helper].socket_device().map(|it| (id, (helper, it.clone()))));
        }
        let addresses = (0..lanes.len()).map(|lane| address(&worker, lane));
        let wanted = AtomicU64::new(if context == SERVICE { u32::MAX.into() } else { 0 });
        let (wake_address, accepted) =
            (worker.wake_socket().map(|it| it.address), Mutex::default());
        let mut interfaces = Self {
            addresses: Arc::new(Addresses {
                by_lane: addresses.collect(),
                wanted,
                wake_address,
                accepted,
            }),
            networks: lanes
                .iter()
                .rev()
                .fold(0, |bits, lane| bits << 1 | u64::from(lane.is_network)),
            worker,
            rings: Rings::new(rings.map(|arena| (engine, arena)), wake_address),
            sockets,
            relay,
            by_lane,
            polled: 0,
            repair: uct::QueueRepair::default(),
        };
        interfaces.poll_wanted_lanes();
        Ok(interfaces)
    }

    #[inline]
    pub(super) fn sockets(&mut self) -> Result<&mut Sockets, Status> {
        self.sockets.as_mut().ok_or(Status::DISCONNECTED)
    }

    pub(crate) fn reaches(&self, lane: usize, address: &Address) -> bool {
        match &self.by_lane[lane] {
            Interface::None => false,
            Interface::Uct(id) => {
                self.worker.reaches(*id, address) && self.relay.reaches(*id, address)
            }
            Interface::Socket(device) => device.reaches(address),
            #[cfg(test)]
            Interface::Test(_) => true,
        }
    }

    /// Whether a connection to that address would stay on this host, wherever its owner is.
    pub(crate) fn is_own(&self, lane: usize, address: &Address) -> bool {
        matches!(self.by_lane[lane], Interface::Socket(_))
            && self.sockets.as_ref().is_some_and(|it| it.is_own(address))
    }

    /// Orders the ways of one transport by the kernel's routes. Less is better.
    pub(crate) fn distance(&self, lane: usize, address: &Address) -> u8 {
        if let Interface::Socket(device) = &self.by_lane[lane] {
            device.distance(address)
        } else {
            0
        }
    }

    /// The connection may answer busy until the peer has made progress. On a lane with a shared
    /// queue, `receiver` is the peer's control page, and the id of its context unless that is one of
    /// this engine's. A connection that is `apart` may break without
    /// harm to any other, which RDMA needs.
    pub(crate) fn connect(
        &mut self,
        lane: usize,
        address: &Address,
        receiver: Option<(Arc<Page>, Option<usize>)>,
        apart: bool,
    ) -> Result<Connection, String> {
        self.addresses.wanted.fetch_or(1 << lane, Release);
        self.poll_wanted_lanes();
        match &self.by_lane[lane] {
            Interface::None => Err("it is closed".into()),
            Interface::Socket(device) => {
                let sockets = self.sockets.as_mut().ok_or("it is closed")?;
                sockets.connect(lane, device, address).map(Connection::Socket)
            }
            &Interface::Uct(id) => {
                let connect = if apart { Worker::connect_apart } else { Worker::connect };
                let id =
                    connect(&mut self.worker, id, address).map_err(|cause| cause.to_string())?;
                let (page, context) = receiver.unzip();
                let endpoint = uct::Endpoint::new(&self.worker, id, page);
                let offer = Offer::new(&endpoint, context.flatten(), self);
                Ok(Connection::Uct(endpoint, offer))
            }
            #[cfg(test)]
            Interface::Test(interface) => interface.connect(address).map(Connection::Test),
        }
    }

    /// Returns the number of things that happened.
    #[inline(always)]
    pub(crate) fn progress(&mut self, receiver: &mut impl Receiver) -> usize {
        if self.addresses.wanted.load(Acquire) != self.polled {
            self.poll_wanted_lanes();
        }
        let rings = &mut self.rings;
        let events = self.worker.progress(&mut |is_signal, bytes| match is_signal {
            true => rings.handle_signal(bytes).unwrap_or_else(|frame| frame.report()),
            false => receiver.handle_frame(bytes),
        });
        #[cfg(test)]
        let events = events + self.tests().map(|it| it.progress(receiver)).sum::<usize>();
        let events = events + self.rings.poll(receiver);
        if self.sockets.is_some() { events + self.progress_sockets(receiver) } else { events }
    }

    #[inline(never)]
    fn progress_sockets(&mut self, receiver: &mut impl Receiver) -> usize {
        let Self { sockets: Some(sockets), worker, relay, .. } = self else { return 0 };
        let events = sockets.progress(receiver);
        let is_idle = relay.helpers.is_empty() && sockets.notices.is_empty();
        if is_idle { events } else { events + relay.progress(worker, sockets) }
    }

    #[cold]
    fn poll_wanted_lanes(&mut self) {
        let wanted = self.addresses.wanted.load(Acquire);
        let new = wanted & !std::mem::replace(&mut self.polled, wanted);
        for (lane, interface) in self.by_lane.iter().enumerate() {
            if let (Interface::Uct(id), 1) = (interface, new >> lane & 1) {
                self.worker.poll_interface(*id);
            }
        }
        self.rings.switched.append(&mut self.addresses.accepted.lock());
    }

    /// Wakes a context of this host that sleeps on its descriptors.
    pub(super) fn wake(&self, address: u64) {
        self.worker.wake_socket().inspect(|socket| socket.wake(address));
    }

    #[cfg(test)]
    fn tests(&self) -> impl Iterator<Item = &super::test::Interface> {
        self.by_lane
            .iter()
            .filter_map(|it| if let Interface::Test(it) = it { Some(it) } else { None })
    }

    /// Whether every poll may be a system call.
    #[inline]
    pub(crate) fn polls_network(&self) -> bool {
        self.polled & self.networks != 0
    }

    #[inline]
    pub(crate) fn has_events(&mut self) -> bool {
        #[cfg(test)]
        if self.tests().any(|it| it.has_events()) {
            return true;
        }
        self.worker.has_news() || self.sockets.as_ref().is_some_and(Sockets::has_events)
    }

    /// Whether one of the events is a broken connection.
    pub(crate) fn has_broken(&mut self) -> bool {
        self.worker.has_broken()
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        #[cfg(test)]
        if let Some(event) = self.tests().find_map(|it| it.poll_event()) {
            return Some(event);
        }
        if let Some(sockets) = &mut self.sockets
            && let Some(event) = sockets.poll_event()
        {
            if let Event::Closed(connection, cause)
            | Event::Unreached { connection, cause, may_pass: false } = &event
            {
                self.relay.handle_end(&mut self.worker, sockets, *connection, cause);
            }
            return Some(event);
        }
        match self.worker.take_finished() {
            Some(Finished { endpoint, token, outcome }) => {
                Some(Event::Ended(ConnectionId::Uct(endpoint), token, outcome))
            }
            None => self
                .worker
                .take_broken()
                .map(|(id, status)| Event::Broken(ConnectionId::Uct(id), status)),
        }
    }

    /// The word of a frame at the front of a ring, if it `is_wanted`, and the bytes after that. They
    /// stay until [`Self::give_frame_back`], whatever else is called.
    #[inline(always)]
    pub(crate) fn borrow_frame(&mut self, is_wanted: impl Fn(u64) -> bool) -> Option<(u64, Span)> {
        self.rings.lend(is_wanted)
    }

    #[inline]
    pub(crate) fn give_frame_back(&mut self) {
        self.rings.take_back();
    }

    /// If the last that it did on a ring was to send, gives the answer a moment to come.
    #[inline]
    pub(crate) fn await_answer(&mut self) {
        self.rings.await_answer();
    }

    /// Adds the descriptors that the next arrival makes readable. False: make progress first.
    pub(crate) fn arm(&mut self, descriptors: &mut Vec<RawFd>) -> bool {
        self.sockets.as_mut().is_none_or(|it| it.arm(descriptors))
            && self.worker.arm(descriptors)
            && self.rings.ask_to_be_woken()
            && self.addresses.wanted.load(Acquire) == self.polled
    }

    /// Whether it needs progress that no descriptor announces.
    pub(crate) fn is_stalled(&self) -> bool {
        self.worker.is_stalled() || self.sockets.as_ref().is_some_and(Sockets::is_dialing)
    }

    /// Whether a lane still holds bytes that need progress to leave.
    pub(crate) fn is_sending(&mut self) -> bool {
        self.worker.is_sending()
            || self.has_pending_rdma()
            || self.sockets.as_ref().is_some_and(Sockets::is_sending)
    }

    /// Whether a NIC's operation that was started still waits for its turn.
    pub(crate) fn has_pending_rdma(&self) -> bool {
        self.worker.has_pending_rdma()
    }

    /// Whether closing now could lose a frame that a transport of UCT has taken.
    pub(crate) fn awaits_acknowledgement(&mut self) -> bool {
        self.worker.awaits_acknowledgement()
    }

    /// What its sockets have taken, and their peers have not acknowledged.
    pub(crate) fn undelivered_bytes(&self) -> usize {
        self.sockets.as_ref().map_or(0, Sockets::undelivered_bytes)
    }

    /// Looks, a few times a second, for peers that have died in ways that no lane reports by itself.
    /// Returns the number of things that happened.
    pub(crate) fn check_peers(&mut self, own_control_page: &Page) -> usize {
        self.worker.check_on_peers();
        self.sockets.iter_mut().for_each(Sockets::tick);
        self.repair.run(&mut self.worker, own_control_page)
    }

    /// Drops what is still to come from an engine that is lost. A stream that was made after the
    /// `loss` stays, since the engine may be about to greet again.
    pub(crate) fn forget(&mut self, engine: u64, loss: Instant) {
        self.rings.forget(|ring| ring.writer() == engine);
        self.worker.forget(engine);
        self.sockets.iter_mut().for_each(|it| it.forget(|peer| peer == engine, loss));
    }

    /// Drops the rings that have nothing more to bring. Some may never have brought a frame.
    pub(crate) fn forget_ended_rings(&mut self, is_gone: impl Fn(u64) -> bool) {
        self.rings.forget(|ring| ring.has_ended(&is_gone));
    }

    /// Its connections are closed already.
    pub(crate) fn close(&mut self) {
        self.addresses.accepted.lock().clear();
        self.rings.forget(|_| true);
        self.worker.close();
        self.sockets.iter_mut().for_each(Sockets::shut_down);
        self.by_lane.fill_with(|| Interface::None);
    }
}
