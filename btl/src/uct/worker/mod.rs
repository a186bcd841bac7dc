//! A UCT worker with its interfaces and endpoints.
//!
//! UCT calls back from inside progress, sends and even destructors. Callbacks touch only the
//! [`Receiver`], and both UCT calls and access to the receiver need `&mut Worker`, so the borrow
//! checker keeps the two apart and progress cannot be re-entered.

mod callbacks;
mod endpoint;
mod rdma;
mod shared_queue;
mod transfer;
mod wire_up;

pub(crate) use rdma::{Fetch, Finished, Place, Token, Work};
pub(crate) use shared_queue::Hole;
pub(crate) use transfer::{Direction, Path};

use super::domain::c_string;
use super::status::{Failure, attempt};
use super::{Capabilities, Device, DeviceKind, Domain, Status, ring};
use crate::bytes::Span;
use crate::memory::{Arena, sysv};
use crate::os::{self, Event};
use callbacks::Shared;
use endpoint::{Endpoint, RingState};
use ferry_uct_sys as sys;
use serde::{Deserialize, Serialize};
use std::os::fd::RawFd;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

/// UCT's message id for every frame; the kind of a frame is in its first word.
const MESSAGE_ID: u8 = 0;
/// Left for the connections of the interfaces that are open: tcp stops listening for good when it
/// cannot accept one.
const SPARE_DESCRIPTORS: usize = 32;
const BOTH_WAYS: u32 = sys::UCT_PROGRESS_SEND | sys::UCT_PROGRESS_RECV;

/// What runs inside UCT's callbacks: it may copy, apply and queue, and has no way to call UCT.
pub(crate) trait Receiver {
    /// Whatever must stay alive while a zero-copy send is under way.
    type Sending;
    fn frame(&mut self, bytes: &[u8]);
    fn sent(&mut self, sending: Self::Sending, outcome: Result<(), Status>);
    /// Whether the frame with this first word stays in its ring for now, with all behind it.
    fn leaves_in_ring(&self, _word: u64) -> bool {
        false
    }
}

/// For workers that carry no messages.
impl Receiver for () {
    type Sending = ();
    fn frame(&mut self, _: &[u8]) {}
    fn sent(&mut self, (): (), _: Result<(), Status>) {}
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct InterfaceId(usize);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct EndpointId(usize);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Address {
    pub(crate) device: Vec<u8>,
    pub(crate) interface: Vec<u8>,
}

impl Address {
    pub(crate) fn new(device: &[u8], interface: &[u8]) -> Self {
        Self { device: device.to_vec(), interface: interface.to_vec() }
    }
}

struct Interface {
    handle: sys::uct_iface_h,
    transport: String,
    capabilities: Capabilities,
    /// What its wire-up goes over, if it needs one.
    helper: Option<InterfaceId>,
    endpoint_address_len: usize,
    can_check: bool,
    address: Address,
    /// Whether zero-copy sends work from unregistered memory in two pieces.
    gathers: bool,
    descriptor: Option<RawFd>,
    /// The descriptor's owner, where UCT calls back in place of having one, as on ud.
    alarm: Option<Arc<Event>>,
    queue: Option<shared_queue::SharedQueue>,
    domain: Arc<Domain>,
}

impl Interface {
    fn is_nic(&self) -> bool {
        self.domain.needs_registration()
    }

    /// Its endpoints are gone.
    fn close(self) {
        // SAFETY: it is closed once, and no callback is running.
        unsafe {
            sys::uct_iface_progress_disable(self.handle, BOTH_WAYS);
            sys::uct_iface_close(self.handle);
        }
    }
}

pub(crate) struct Worker<R: Receiver> {
    handle: sys::uct_worker_h,
    events: *mut sys::ucs_async_context_t,
    interfaces: Vec<Interface>,
    endpoints: Vec<Endpoint>,
    /// How many more rings it may offer.
    rings_left: usize,
    /// The engine that its rings say they are from, and where their memory comes from.
    ring_source: Option<(u64, Arc<Arena>)>,
    /// The next slot of the ring that it last sent on, or 0.
    likely_slot: usize,
    /// It has sent on a ring since it last waited for an answer.
    has_asked: bool,
    wire_up: wire_up::WireUp,
    watched: endpoint::Watched,
    /// Events that arming has found, for the next progress to report.
    unreported: usize,
    /// From a `Box`; raw because UCT keeps a copy.
    shared: NonNull<Shared<R>>,
}

// SAFETY: the worker is in UCT's serialised mode, and every call on it takes `&mut self`.
unsafe impl<R: Receiver<Sending: Send> + Send> Send for Worker<R> {}

impl<R: Receiver> Worker<R> {
    pub(crate) fn new(receiver: R) -> Result<Self, Failure> {
        let mut worker = Self {
            handle: null_mut(),
            events: null_mut(),
            interfaces: Vec::new(),
            endpoints: Vec::new(),
            rings_left: 0,
            ring_source: None,
            likely_slot: 0,
            has_asked: false,
            wire_up: Default::default(),
            watched: Default::default(),
            unreported: 0,
            shared: NonNull::from(Box::leak(Box::new(Shared::new(receiver)))),
        };
        let (locking, threads) =
            (sys::UCS_ASYNC_MODE_THREAD_MUTEX, sys::UCS_THREAD_MODE_SERIALIZED);
        // SAFETY: both calls only fill in a handle.
        unsafe {
            attempt(|| sys::ucs_async_context_create(locking, &mut worker.events))?;
            attempt(|| sys::uct_worker_create(worker.events, threads, &mut worker.handle))?;
        }
        Ok(worker)
    }

    #[inline]
    fn shared(&mut self) -> &mut Shared<R> {
        // SAFETY: callbacks run only inside calls that borrow the worker too.
        unsafe { self.shared.as_mut() }
    }

    #[inline]
    pub(crate) fn receiver(&mut self) -> &mut R {
        &mut self.shared().receiver
    }

    /// Lets busy endpoints on shared memory switch to rings of their own.
    pub(crate) fn allow_rings(&mut self, engine: u64, arena: Arc<Arena>) {
        (self.rings_left, self.ring_source) = (ring::MOST_RINGS, Some((engine, arena)));
    }

    /// Makes room for other senders' rings. What is still in these is dropped.
    pub(crate) fn forget_rings_from(&mut self, engine: u64) {
        self.shared().rings.forget(|writer| writer == engine);
    }

    /// Opens an interface, which is not polled until [`Self::poll_interface`].
    pub(crate) fn open(&mut self, device: &Device) -> Result<InterfaceId, Failure> {
        if !device.opens_to_group {
            return self.open_interface(device);
        }
        // The new segments are found by comparing, so only one thread may be making any.
        static MAKING: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
        let _making = MAKING.lock();
        // A fork by another thread looks like an intruder too, but hardly several times running.
        for _ in 0..4 {
            let before = sysv::open_to_the_group();
            let id = self.open_interface(device)?;
            let mut is_private = true;
            for &segment in sysv::open_to_the_group().difference(&before) {
                is_private &= sysv::close_to_the_group(segment)?;
            }
            if is_private {
                return Ok(id);
            }
            self.interfaces.pop().into_iter().for_each(Interface::close);
        }
        Err(Failure("another process attaches to its queues as soon as they are made".into()))
    }

    fn open_interface(&mut self, device: &Device) -> Result<InterfaceId, Failure> {
        if device.kind == DeviceKind::Network {
            os::check_spare_descriptors(SPARE_DESCRIPTORS)?;
        }
        let settings = device.settings()?;
        let (transport, name) = (c_string(&device.transport), c_string(&device.name));
        let shared = self.shared.as_ptr().cast();
        let fields = sys::UCT_IFACE_PARAM_FIELD_OPEN_MODE
            | sys::UCT_IFACE_PARAM_FIELD_DEVICE
            | sys::UCT_IFACE_PARAM_FIELD_ERR_HANDLER
            | sys::UCT_IFACE_PARAM_FIELD_ERR_HANDLER_ARG
            | sys::UCT_IFACE_PARAM_FIELD_ERR_HANDLER_FLAGS;
        let mut params = sys::uct_iface_params_t {
            field_mask: fields.into(),
            open_mode: sys::UCT_IFACE_OPEN_MODE_DEVICE.into(),
            err_handler: Some(callbacks::on_error::<R>),
            err_handler_arg: shared,
            ..Default::default()
        };
        params.mode.device.tl_name = transport.as_ptr();
        params.mode.device.dev_name = name.as_ptr();
        let alarm = device.domain.needs_registration().then(Event::new).transpose();
        let alarm = alarm?.map(Arc::new);
        if let Some(alarm) = &alarm {
            let fields = sys::UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_CB
                | sys::UCT_IFACE_PARAM_FIELD_ASYNC_EVENT_ARG;
            params.field_mask |= u64::from(fields);
            params.async_event_cb = Some(callbacks::on_event);
            params.async_event_arg = Arc::as_ptr(alarm).cast_mut().cast();
        }
        let (domain, mut handle) = (device.domain.handle, null_mut());
        // SAFETY: the parameters outlive the call; `shared` and the domain outlive the interface.
        let interface = unsafe {
            let config = settings.0.cast();
            // It may start UCX's thread.
            let open = || sys::uct_iface_open(domain, self.handle, &params, config, &mut handle);
            attempt(|| os::with_signals_blocked(open))?;
            self.describe(handle, device, &alarm).inspect_err(|_| sys::uct_iface_close(handle))?
        };
        self.interfaces.push(interface);
        Ok(InterfaceId(self.interfaces.len() - 1))
    }

    /// # Safety
    /// `handle` is an interface that was just opened on this worker.
    unsafe fn describe(
        &mut self,
        handle: sys::uct_iface_h,
        device: &Device,
        alarm: &Option<Arc<Event>>,
    ) -> Result<Interface, Failure> {
        let mut attr = sys::uct_iface_attr_t::default();
        // SAFETY: the interface is open, the address buffers have the lengths that it asks for,
        // and each optional call is made only if it reports the capability.
        unsafe {
            attempt(|| sys::uct_iface_query(handle, &mut attr))?;
            let capabilities = Capabilities::from_uct(&attr);
            let mut address = Address {
                device: vec![0; attr.device_addr_len],
                interface: vec![0; attr.iface_addr_len],
            };
            let (at_device, at_interface) =
                (address.device.as_mut_ptr(), address.interface.as_mut_ptr());
            attempt(|| sys::uct_iface_get_device_address(handle, at_device.cast()))?;
            attempt(|| sys::uct_iface_get_address(handle, at_interface.cast()))?;
            let shared = self.shared.as_ptr().cast();
            let handlers: [(_, sys::uct_am_callback_t); 3] = [
                (MESSAGE_ID, Some(callbacks::on_frame::<R>)),
                (ring::NOTICE_ID, Some(callbacks::on_notice::<R>)),
                (wire_up::NOTICE_ID, Some(callbacks::on_wire_up::<R>)),
            ];
            for (id, handler) in handlers.into_iter().filter(|_| capabilities.messages.bcopy > 0) {
                attempt(|| sys::uct_iface_set_am_handler(handle, id, handler, shared, 0))?;
            }
            let alarm =
                alarm.clone().filter(|_| attr.cap.event_flags & sys::UCT_CAN_EVENT_ASYNC_CB != 0);
            let mut descriptor = alarm.as_deref().map(Event::descriptor);
            if capabilities.wakes && attr.cap.event_flags & sys::UCT_CAN_EVENT_FD != 0 {
                attempt(|| sys::uct_iface_event_fd_get(handle, descriptor.insert(-1)))?;
                descriptor.into_iter().for_each(os::close_on_exec);
            }
            Ok(Interface {
                handle,
                transport: device.transport.clone(),
                address,
                helper: None,
                endpoint_address_len: attr.ep_addr_len,
                can_check: attr.cap.flags & sys::UCT_CAN_EP_CHECK != 0,
                gathers: !device.domain.needs_registration() && attr.cap.am.max_iov >= 2,
                descriptor,
                alarm,
                capabilities,
                queue: None,
                domain: device.domain.clone(),
            })
        }
    }

    pub(crate) fn capabilities(&self, id: InterfaceId) -> &Capabilities {
        &self.interfaces[id.0].capabilities
    }

    pub(crate) fn address(&self, id: InterfaceId) -> &Address {
        &self.interfaces[id.0].address
    }

    pub(crate) fn poll_interface(&mut self, id: InterfaceId) {
        if let Some(helper) = self.interfaces[id.0].helper {
            self.poll_interface(helper);
        }
        // SAFETY: the interface is open.
        unsafe { sys::uct_iface_progress_enable(self.interfaces[id.0].handle, BOTH_WAYS) }
    }

    #[inline(always)]
    pub(crate) fn progress(&mut self) -> usize {
        // SAFETY: the worker is live, and `&mut self` rules out re-entry.
        let events = unsafe { sys::ferry_uct_worker_progress(self.handle) as usize };
        // SAFETY: UCT has returned, so no callback is running.
        let Shared { receiver, rings, has_chores, .. } = unsafe { self.shared.as_mut() };
        let events = events
            + rings.poll(&mut self.likely_slot, |word, frame| {
                (!receiver.leaves_in_ring(word)).then(|| receiver.frame(frame)).is_some()
            });
        if *has_chores { events + self.do_chores() } else { events }
    }

    /// The word of a frame at the front of a ring, if it `is_wanted`, and the bytes after that. They
    /// stay until [`Self::give_back_to_ring`], whatever else is called.
    #[inline(always)]
    pub(crate) fn borrow_from_ring(
        &mut self,

        is_wanted: impl Fn(u64) -> bool,
    ) -> Option<(u64, Span)> {
        // SAFETY: callbacks run only inside calls that borrow the worker too.
        unsafe { self.shared.as_mut() }.rings.lend(&mut self.likely_slot, is_wanted)
    }

    #[inline]
    pub(crate) fn give_back_to_ring(&mut self) {
        self.shared().rings.take_back();
    }

    /// If the last that it did on a ring was to send, gives the answer a moment to come.
    #[inline]
    pub(crate) fn await_answer(&mut self) {
        if std::mem::take(&mut self.has_asked) && self.likely_slot != 0 {
            self.shared().rings.await_answer();
        }
    }

    #[cold]
    fn do_chores(&mut self) -> usize {
        let events = self.advance_wire_up() + std::mem::take(&mut self.unreported);
        self.shared().has_chores = self.wire_up.has_unsent();
        events
    }

    #[inline]
    pub(crate) fn has_broken(&mut self) -> bool {
        !self.shared().broken.is_empty()
    }

    /// Whether an endpoint has broken or a NIC has finished something.
    #[inline]
    pub(crate) fn has_news(&mut self) -> bool {
        self.has_broken() || !self.shared().finished.is_empty()
    }

    /// Whether it needs progress that no descriptor announces.
    pub(crate) fn is_stalled(&self) -> bool {
        self.wire_up.has_unsent()
            || self.interfaces.iter().any(|it| it.is_nic() && it.descriptor.is_none())
    }

    /// Whether the transports still hold bytes that need progress to leave.
    pub(crate) fn is_sending(&mut self) -> bool {
        self.interfaces.iter().filter(|interface| !interface.is_nic()).any(|interface| {
            // SAFETY: the interface is open; without a completion this only asks.
            unsafe { sys::uct_iface_flush(interface.handle, 0, null_mut()) == sys::UCS_INPROGRESS }
        })
    }

    /// Adds the descriptors that the next arrival makes readable. False: progress first.
    pub(crate) fn arm(&mut self, descriptors: &mut Vec<RawFd>) -> bool {
        let mut has_nic = false;
        for interface in &self.interfaces {
            let Some(descriptor) = interface.descriptor else { continue };
            descriptors.push(descriptor);
            interface.alarm.as_deref().inspect(|alarm| alarm.clear());
            has_nic |= interface.is_nic();
            // SAFETY: the interface is open and has receive events.
            if unsafe { sys::uct_iface_event_arm(interface.handle, sys::UCT_EVENT_RECV) }
                != sys::UCS_OK
            {
                return false;
            }
        }
        // A NIC need not announce what arrived just before it was armed.
        if has_nic && let events @ 1.. = self.progress() {
            (self.unreported, self.shared().has_chores) = (events, true);
            return false;
        }
        self.shared().rings.ask_to_be_woken()
    }

    /// Destroys every endpoint and interface; the worker stays, with nothing to do.
    pub(crate) fn close(&mut self) {
        (0..self.endpoints.len()).for_each(|index| self.disconnect(EndpointId(index)));
        self.shared().rings.forget(|_| true);
        self.wire_up = Default::default();
        self.interfaces.drain(..).for_each(Interface::close);
    }
}

impl<R: Receiver> Drop for Worker<R> {
    fn drop(&mut self) {
        self.close();
        // SAFETY: each goes after everything that refers to it.
        unsafe {
            if !self.handle.is_null() {
                sys::uct_worker_destroy(self.handle);
            }
            if !self.events.is_null() {
                sys::ucs_async_context_destroy(self.events);
            }
            drop(Box::from_raw(self.shared.as_ptr()));
        }
    }
}

/// Boxes `value`, without allocating if there is a spare box.
fn reuse<T>(spare: &mut Vec<Box<T>>, value: T) -> Box<T> {
    match spare.pop() {
        Some(mut used) => {
            *used = value;
            used
        }
        None => Box::new(value),
    }
}

/// UCT takes addresses without lengths, so a short one from a peer must not end the buffer.
struct Padded(Vec<u8>, Vec<u8>);

impl Padded {
    fn new(address: &Address) -> Self {
        let pad = |bytes: &[u8]| [bytes, &[0; 256]].concat();
        Self(pad(&address.device), pad(&address.interface))
    }

    fn device(&self) -> *const sys::uct_device_addr_t {
        self.0.as_ptr().cast()
    }

    fn interface(&self) -> *const sys::uct_iface_addr_t {
        self.1.as_ptr().cast()
    }
}
