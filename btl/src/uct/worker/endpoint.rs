//! Making, watching and ending the endpoints of a worker.

use super::{Address, EndpointId, InterfaceId, Padded, Status, Worker, pending};
use crate::uct::library::take_logged_error;
use crate::uct::status::{Failure, attempt};
use ferry_uct_sys as sys;
use std::ptr::null_mut;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

const CHECK_EVERY: Duration = Duration::from_secs(1);
const CHECKS_AT_ONCE: usize = 128;
/// Waiting for a cancel at the very end only spares the user a warning of UCX's.
const LAST_CANCEL: Duration = Duration::from_millis(100);

/// The most bytes that follow the word of a frame on each path, or 0 where there is no such path.
#[derive(Clone, Copy, Default)]
pub(crate) struct FrameLimits {
    pub(crate) short: usize,
    pub(crate) bcopy: usize,
    pub(crate) zcopy: usize,
    /// Its send queue is shared with other endpoints, and so goes on when it is destroyed.
    pub(crate) shares_queue: bool,
}

/// All limits are 0 once `handle` is null.
#[derive(Default)]
pub(super) struct Endpoint {
    pub(super) handle: sys::uct_ep_h,
    /// False while it waits for its wire-up.
    pub(super) is_connected: bool,
    /// Whether a frame has been sent since the peer's NIC was last known to have them all.
    pub(super) has_sent: bool,
    /// Whether an operation of it waits in UCT's pending queue.
    is_pending: bool,
    /// Whether it has carried RDMA, and so the NIC may have the caller's memory.
    pub(super) has_borrowed: bool,
    can_check: bool,
    pub(super) limits: FrameLimits,
    pub(super) put_short: usize,
}

/// An id whose endpoint is gone gives one that is disconnected.
#[derive(Default)]
pub(super) struct Endpoints {
    all: slab::Slab<(u32, Endpoint)>,
    made: u32,
    /// How many have a pending operation.
    pub(super) pending: usize,
    /// Those that are disconnected, and may be destroyed once their cancel has ended.
    pub(super) closing: Vec<sys::uct_ep_h>,
    gone: Endpoint,
}

impl Endpoints {
    pub(super) fn insert(&mut self, endpoint: Endpoint) -> EndpointId {
        self.made = self.made.wrapping_add(1);
        EndpointId(self.all.insert((self.made, endpoint)) as u32, self.made)
    }

    pub(super) fn set_pending(&mut self, id: EndpointId, is_pending: bool) {
        let was_pending = std::mem::replace(&mut self[id].is_pending, is_pending);
        self.pending = self.pending + usize::from(is_pending) - usize::from(was_pending);
    }

    fn remove(&mut self, id: EndpointId) -> Endpoint {
        self.set_pending(id, false);
        let is_there = self.all.get(id.0 as usize).is_some_and(|it| it.0 == id.1);
        if is_there { self.all.remove(id.0 as usize).1 } else { Endpoint::default() }
    }

    pub(super) fn all(&self) -> impl Iterator<Item = (EndpointId, &Endpoint)> {
        self.all
            .iter()
            .map(|(place, (number, endpoint))| (EndpointId(place as u32, *number), endpoint))
    }
}

impl std::ops::Index<EndpointId> for Endpoints {
    type Output = Endpoint;

    #[inline]
    fn index(&self, id: EndpointId) -> &Endpoint {
        self.all.get(id.0 as usize).filter(|it| it.0 == id.1).map_or(&self.gone, |it| &it.1)
    }
}

impl std::ops::IndexMut<EndpointId> for Endpoints {
    #[inline]
    fn index_mut(&mut self, id: EndpointId) -> &mut Endpoint {
        self.all
            .get_mut(id.0 as usize)
            .filter(|it| it.0 == id.1)
            .map_or(&mut self.gone, |it| &mut it.1)
    }
}

/// The endpoints on a NIC, which finds out that a peer is dead only by sending to it.
#[derive(Default)]
pub(super) struct Watched {
    pub(super) endpoints: Vec<EndpointId>,
    next: usize,
    last_check: Option<Instant>,
}

impl Endpoint {
    #[inline]
    fn usable(&self) -> Result<sys::uct_ep_h, Status> {
        match self.is_connected && !self.is_pending {
            true => Ok(self.handle),
            false if self.handle.is_null() => Err(Status::DISCONNECTED),
            false => Err(Status::BUSY),
        }
    }

    pub(super) fn has_pending_rdma(&self) -> bool {
        self.is_pending && self.has_borrowed
    }

    fn is_acknowledged(&mut self) -> bool {
        // SAFETY: an endpoint that has sent is live; without a completion this only asks.
        self.has_sent = self.has_sent
            && (self.is_pending
                || unsafe { sys::uct_ep_flush(self.handle, 0, null_mut()) } != sys::UCS_OK);
        !self.has_sent
    }
}

/// Begins to cancel what is under way, unless that has begun. Returns whether nothing is left.
///
/// # Safety
/// The endpoint is connected.
unsafe fn cancel(handle: sys::uct_ep_h) -> bool {
    // SAFETY: the caller's promise.
    let status = unsafe { sys::uct_ep_flush(handle, sys::UCT_FLUSH_FLAG_CANCEL, null_mut()) };
    // With a full send queue it has not even begun.
    !matches!(status, sys::UCS_INPROGRESS | sys::UCS_ERR_NO_RESOURCE)
}

impl Worker {
    /// mlx5 aborts on a send to a queue that has failed, so that waits for the failure to be taken.
    #[inline]
    pub(super) fn usable(&mut self, id: EndpointId) -> Result<sys::uct_ep_h, Status> {
        let handle = self.endpoints[id].usable()?;
        if self.shared().is_broken(handle) { Err(Status::BUSY) } else { Ok(handle) }
    }

    pub(crate) fn reaches(&self, id: InterfaceId, peer: &Address) -> bool {
        match self.capabilities(id).needs_wire_up {
            true => self.reaches_over_helper(id, peer),
            false => self.reaches_directly(id, peer),
        }
    }

    pub(super) fn reaches_directly(&self, id: InterfaceId, peer: &Address) -> bool {
        let (handle, peer) = (self.interfaces[id.0].handle, Padded::new(peer));
        // SAFETY: the interface is open, and the padding covers whatever it reads.
        unsafe { sys::uct_iface_is_reachable(handle, peer.device(), peer.interface()) != 0 }
    }

    /// The endpoint may answer busy until the peer has made progress.
    pub(crate) fn connect(
        &mut self,
        id: InterfaceId,
        peer: &Address,
    ) -> Result<EndpointId, Failure> {
        let endpoint = self.connect_as(id, peer, true)?;
        self.watched.endpoints.extend(self.interfaces[id.0].is_nic().then_some(endpoint));
        Ok(endpoint)
    }

    /// For RDMA, where one bad key breaks all that shares the connection.
    pub(crate) fn connect_apart(
        &mut self,
        id: InterfaceId,
        peer: &Address,
    ) -> Result<EndpointId, Failure> {
        self.connect_as(id, peer, false)
    }

    fn connect_as(
        &mut self,
        id: InterfaceId,
        peer: &Address,
        is_shared: bool,
    ) -> Result<EndpointId, Failure> {
        match self.capabilities(id).needs_wire_up {
            true => self.call(id, peer, is_shared),
            false => self.create_endpoint(id, Some(peer)),
        }
    }

    pub(super) fn create_endpoint(
        &mut self,
        id: InterfaceId,
        peer: Option<&Address>,
    ) -> Result<EndpointId, Failure> {
        let address_len = peer.map_or(0, |peer| peer.interface.len());
        let (interface, peer) = (&self.interfaces[id.0], peer.map(Padded::new));
        let mut params = sys::uct_ep_params_t {
            field_mask: (sys::UCT_EP_PARAM_FIELD_IFACE | sys::UCT_EP_PARAM_FIELD_PATH_INDEX).into(),
            iface: interface.handle,
            path_index: interface.next_path.fetch_add(1, Relaxed) % interface.paths,
            ..Default::default()
        };
        if let Some(peer) = &peer {
            params.field_mask |=
                u64::from(sys::UCT_EP_PARAM_FIELD_DEV_ADDR | sys::UCT_EP_PARAM_FIELD_IFACE_ADDR);
            (params.dev_addr, params.iface_addr) = (peer.device(), peer.interface());
            // SAFETY: it only fills in the parameters.
            unsafe { sys::ferry_uct_set_address_length(&mut params, address_len) };
        }
        let mut handle = null_mut();
        // SAFETY: the interface is open, and the padding covers whatever it reads.
        attempt(|| unsafe { sys::uct_ep_create(&params, &mut handle) })?;
        // If the peer resets the connection at once and refuses the next, tcp only logs that, and
        // returns an endpoint that it will free behind our back.
        if let Some(cause) = take_logged_error() {
            self.destroy(handle);
            return Err(Failure(cause));
        }
        let interface = &self.interfaces[id.0];
        let limits = interface.capabilities.messages;
        let after_word = |bytes: usize| bytes.saturating_sub(size_of::<u64>());
        let limits = FrameLimits {
            short: after_word(limits.short),
            bcopy: after_word(limits.bcopy),
            zcopy: if interface.gathers { after_word(limits.zcopy) } else { 0 },
            shares_queue: peer.is_some()
                && interface.is_nic()
                && interface.capabilities.put.zcopy > 0,
        };
        Ok(self.endpoints.insert(Endpoint {
            handle,
            is_connected: peer.is_some(),
            has_sent: false,
            is_pending: false,
            has_borrowed: false,
            can_check: interface.can_check,
            limits,
            put_short: interface.capabilities.put.short,
        }))
    }

    /// Ends what is under way on the endpoint with an error, and frees the memory that it was lent.
    /// Later sends fail.
    pub(crate) fn disconnect(&mut self, id: EndpointId) {
        let Endpoint { handle, limits, has_borrowed, .. } = self.endpoints.remove(id);
        self.watched.endpoints.retain(|&watched| watched != id);
        if limits.shares_queue {
            // SAFETY: it is connected, and no callback is running.
            unsafe { pending::purge(handle) };
            // RDMA needs nothing of the peer's CPU, so it ends within the NIC's own time-out.
            // SAFETY: as above.
            while has_borrowed && !unsafe { cancel(handle) } {
                self.poll();
                std::thread::yield_now();
            }
            // A message may wait for a stopped receiver, but has left the caller's memory.
            self.endpoints.closing.push(handle);
            self.destroy_cancelled();
        } else if !handle.is_null() {
            self.destroy(handle);
        }
        self.hang_up(id);
    }

    /// Destroying one earlier would lose its send queue for good.
    pub(super) fn destroy_cancelled(&mut self) {
        // SAFETY: each is connected until it leaves the list.
        let cancelled = self.endpoints.closing.extract_if(.., |it| unsafe { cancel(*it) });
        Vec::from_iter(cancelled).into_iter().for_each(|handle| self.destroy(handle));
        self.shared().has_deferred_work |= !self.endpoints.closing.is_empty();
    }

    /// Before the interfaces close, which takes their send queues with them.
    pub(super) fn destroy_closing(&mut self) {
        let start = Instant::now();
        while !self.endpoints.closing.is_empty() && start.elapsed() < LAST_CANCEL {
            self.poll();
            self.destroy_cancelled();
        }
        std::mem::take(&mut self.endpoints.closing).into_iter().for_each(|it| self.destroy(it));
    }

    fn destroy(&mut self, handle: sys::uct_ep_h) {
        // SAFETY: nothing else has the handle, no callback is running, and nothing of it is pending.
        unsafe { sys::uct_ep_destroy(handle) };
        self.shared().broken.retain(|broken| broken.0 != handle);
    }

    /// Now and then, sends something to the peers on NICs. A dead one's endpoint breaks later.
    pub(crate) fn check_on_peers(&mut self) {
        if self.has_broken() {
            return;
        }
        let Watched { endpoints, next, last_check } = &mut self.watched;
        if endpoints.is_empty()
            || last_check.get_or_insert_with(Instant::now).elapsed() < CHECK_EVERY
        {
            return;
        }
        *last_check = None;
        for _ in 0..CHECKS_AT_ONCE.min(endpoints.len()) {
            *next = (*next + 1) % endpoints.len();
            let endpoint = &mut self.endpoints[endpoints[*next]];
            if endpoint.is_connected && endpoint.is_acknowledged() && endpoint.can_check {
                // SAFETY: the endpoint is connected, and its interface has this call.
                unsafe { sys::uct_ep_check(endpoint.handle, 0, null_mut()) };
            }
        }
    }

    /// Whether closing now could lose a frame on a NIC. A check that a peer who has left does not
    /// answer is no such frame.
    pub(crate) fn awaits_acknowledgement(&mut self) -> bool {
        // A flush may send too, so the failure is taken first.
        let (has_broken, mut endpoints) = (self.has_broken(), self.watched.endpoints.iter());
        match has_broken {
            true => endpoints.any(|&id| self.endpoints[id].has_sent),
            false => endpoints.filter(|&&id| !self.endpoints[id].is_acknowledged()).count() > 0,
        }
    }

    /// An endpoint that UCT has declared dead since the last call.
    pub(crate) fn take_broken(&mut self) -> Option<(EndpointId, Status)> {
        while let Some((handle, status)) = self.shared().broken.pop() {
            let id = self
                .endpoints
                .all()
                .find(|it| it.1.handle == handle && !handle.is_null())
                .map(|it| it.0);
            if let Some(id) = id.filter(|&id| !self.forget_if_wiring(id, status)) {
                return Some((id, status));
            }
        }
        None
    }
}
