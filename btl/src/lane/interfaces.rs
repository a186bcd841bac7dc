//! One context's end of every lane: the receiving half of the lane contract.

use super::ring::{Offer, Rings};
use super::{Address, Connection, ConnectionId, Lane, Status, Token, uct};
use crate::base::bytes::Span;
use crate::base::{Error, Result, SERVICE};
use crate::memory::{Arena, Page};
use crate::uct::{Finished, InterfaceId, Worker};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{Acquire, Release};

/// Takes frames as they arrive. It has no way to send, and a panic in it may abort the process.
pub(crate) trait Receiver {
    /// The bytes start with the word.
    fn handle_frame(&mut self, bytes: &[u8]);
    /// Whether the frame with this word stays in its ring for now, with all behind it.
    fn leaves_in_ring(&self, word: u64) -> bool;
}

pub(crate) enum Event {
    /// With the old value of an atomic.
    Ended(ConnectionId, Token, Result<u64, Status>),
    Broken(ConnectionId, Status),
}

/// Where peers reach one context. Other threads read this.
pub(crate) struct Addresses {
    /// `None` where the lane carries no frames.
    by_lane: Vec<Option<Address>>,
    /// A bit for each lane that somebody sends on. Only those are polled, since each poll of a
    /// network may be a system call.
    wanted: AtomicU32,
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
}

enum Interface {
    /// The lane carries no frames, or is closed.
    None,
    Uct(InterfaceId),
    #[cfg(test)]
    Test(super::test::Interface),
}

pub(crate) struct Interfaces {
    pub(super) worker: Worker,
    pub(super) rings: Rings,
    by_lane: Vec<Interface>,
    pub(crate) addresses: Arc<Addresses>,
    /// A bit for each lane, as in `addresses`.
    polled: u32,
    networks: u32,
    repair: uct::QueueRepair,
}

impl Interfaces {
    /// With `rings`, the engine's id and memory, busy connections on this host turn into rings.
    pub(crate) fn open(
        lanes: &[Lane],
        context: usize,
        rings: Option<(u64, Arc<Arena>)>,
    ) -> Result<Self> {
        let name = if context == SERVICE {
            "the service context".into()
        } else {
            format!("context {context}")
        };
        let mut worker =
            Worker::new().map_err(|cause| Error::system(format!("open {name}"), cause))?;
        let of_uct = uct::open(&mut worker, lanes, &name)?;
        let open = |(lane, of_uct): (&Lane, Option<InterfaceId>)| match &lane.driver {
            super::Driver::Uct(_) => of_uct.map_or(Interface::None, Interface::Uct),
            #[cfg(test)]
            super::Driver::Test(host) => Interface::Test(host.open()),
        };
        let by_lane = Vec::from_iter(lanes.iter().zip(of_uct).map(open));
        let addresses = by_lane.iter().map(|interface| match interface {
            Interface::None => None,
            Interface::Uct(id) => Some(worker.address(*id).clone()),
            #[cfg(test)]
            Interface::Test(interface) => Some(interface.address()),
        });
        let wanted = AtomicU32::new(if context == SERVICE { u32::MAX } else { 0 });
        let mut interfaces = Self {
            addresses: Arc::new(Addresses { by_lane: addresses.collect(), wanted }),
            networks: lanes
                .iter()
                .rev()
                .fold(0, |bits, lane| bits << 1 | u32::from(lane.is_network)),
            worker,
            rings: Rings::new(rings),
            by_lane,
            polled: 0,
            repair: uct::QueueRepair::default(),
        };
        interfaces.poll_wanted_lanes();
        Ok(interfaces)
    }

    pub(crate) fn reaches(&self, lane: usize, address: &Address) -> bool {
        match &self.by_lane[lane] {
            Interface::None => false,
            Interface::Uct(id) => self.worker.reaches(*id, address),
            #[cfg(test)]
            Interface::Test(_) => true,
        }
    }

    /// The connection may answer busy until the peer has made progress. On a lane with a shared
    /// queue, `receiver` is the peer's control page. A connection that is `apart` may break without
    /// harm to any other, which RDMA needs.
    pub(crate) fn connect(
        &mut self,
        lane: usize,
        address: &Address,
        receiver: Option<Arc<Page>>,
        apart: bool,
    ) -> Result<Connection, String> {
        self.addresses.wanted.fetch_or(1 << lane, Release);
        self.poll_wanted_lanes();
        match &self.by_lane[lane] {
            Interface::None => Err("it is closed".into()),
            &Interface::Uct(id) => {
                let connect = if apart { Worker::connect_apart } else { Worker::connect };
                let id =
                    connect(&mut self.worker, id, address).map_err(|cause| cause.to_string())?;
                let endpoint = uct::Endpoint::new(&self.worker, id, receiver);
                Ok(Connection::Uct(endpoint.clone(), Offer::for_endpoint(&endpoint)))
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
        events + self.rings.poll(receiver)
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
        self.worker.has_news()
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
        self.worker.arm(descriptors) && self.rings.ask_to_be_woken()
    }

    /// Whether it needs progress that no descriptor announces.
    pub(crate) fn is_stalled(&self) -> bool {
        self.worker.is_stalled()
    }

    /// Whether a lane still holds bytes that need progress to leave.
    pub(crate) fn is_sending(&mut self) -> bool {
        self.worker.is_sending()
    }

    /// Whether closing now could lose a frame that has left.
    pub(crate) fn awaits_acknowledgement(&mut self) -> bool {
        self.worker.awaits_acknowledgement()
    }

    /// Looks, a few times a second, for peers that have died in ways that no lane reports by itself.
    /// Returns the number of things that happened.
    pub(crate) fn check_peers(&mut self, own_control_page: &Page) -> usize {
        self.worker.check_on_peers();
        self.repair.run(&mut self.worker, own_control_page)
    }

    /// Drops what is still to come from an engine that is lost.
    pub(crate) fn forget(&mut self, engine: u64) {
        self.rings.forget(|writer| writer == engine);
    }

    /// Its connections are closed already.
    pub(crate) fn close(&mut self) {
        self.rings.forget(|_| true);
        self.worker.close();
        self.by_lane.fill_with(|| Interface::None);
    }
}
