//! A UCT worker with its interfaces and endpoints.
//!
//! UCT calls back from inside progress, sends and even destructors. Callbacks touch only
//! [`Shared`], and every UCT call needs `&mut Worker`, so progress cannot be re-entered.

mod callbacks;
mod endpoint;
mod pending;
mod rdma;
mod shared_queue;
mod transfer;
mod wire_up;

pub(crate) use endpoint::FrameLimits;
pub(crate) use rdma::{Fetch, Finished, Place, Token, Work};
pub(crate) use shared_queue::Hole;

use super::domain::c_string;
use super::status::{Failure, attempt};
use super::{Capabilities, Device, DeviceKind, Domain, Status};
use crate::base::descriptors::SPARE_FOR_CONNECTIONS;
use crate::base::os::{self, Event, WakeSocket};
use crate::base::sysv;
use crate::wire::Malformed;
use callbacks::{Shared, Sink};
use ferry_uct_sys as sys;
use serde::{Deserialize, Serialize};
use std::os::fd::RawFd;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

/// UCT's message id for every frame; the kind of a frame is in its first word.
const FRAME_ID: u8 = 0;
/// UCT's message id for what the lanes at the two ends of an endpoint tell each other.
const SIGNAL_ID: u8 = 1;
const BOTH_WAYS: u32 = sys::UCT_PROGRESS_SEND | sys::UCT_PROGRESS_RECV;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct InterfaceId(usize);

/// A place that is reused, and a number that is not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct EndpointId(u32, u32);

/// It has no `Debug`, since it may hold a secret.
#[derive(Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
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
    capabilities: Capabilities,
    /// What its wire-up goes over, if it needs one and that is UCT's.
    helper: Option<InterfaceId>,
    helper_transport: String,
    endpoint_address_len: usize,
    can_check: bool,
    paths: u32,
    next_path: Arc<AtomicU32>,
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

pub(crate) struct Worker {
    handle: sys::uct_worker_h,
    events: *mut sys::ucs_async_context_t,
    interfaces: Vec<Interface>,
    endpoints: endpoint::Endpoints,
    wire_up: wire_up::WireUp,
    watched: endpoint::Watched,
    /// The descriptor of an interface on shared memory, through which UCT wakes its sleeper too.
    wake_socket: Option<WakeSocket>,
    /// From a `Box`; raw because UCT keeps a copy.
    shared: NonNull<Shared>,
}

// SAFETY: the worker is in UCT's serialised mode, and every call on it takes `&mut self`.
unsafe impl Send for Worker {}

impl Worker {
    pub(crate) fn new() -> Result<Self, Failure> {
        let mut worker = Self {
            handle: null_mut(),
            events: null_mut(),
            interfaces: Vec::new(),
            endpoints: Default::default(),
            wire_up: Default::default(),
            watched: Default::default(),
            wake_socket: None,
            shared: NonNull::from(Box::leak(Box::default())),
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
    fn shared(&mut self) -> &mut Shared {
        // SAFETY: callbacks run only inside calls that borrow the worker too.
        unsafe { self.shared.as_mut() }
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
            os::check_spare_descriptors(SPARE_FOR_CONNECTIONS)?;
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
            err_handler: Some(callbacks::on_error),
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
                (FRAME_ID, Some(callbacks::on_message::<FRAME_ID>)),
                (SIGNAL_ID, Some(callbacks::on_message::<SIGNAL_ID>)),
                (wire_up::NOTICE_ID, Some(callbacks::on_message::<{ wire_up::NOTICE_ID }>)),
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
                paths: attr.dev_num_paths.max(1),
                next_path: device.next_path.clone(),
                handle,
                address,
                helper: None,
                helper_transport: String::new(),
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

    /// Wakes other workers of this host, and has the address that wakes this one.
    pub(crate) fn wake_socket(&self) -> Option<&WakeSocket> {
        self.wake_socket.as_ref()
    }

    pub(crate) fn poll_interface(&mut self, id: InterfaceId) {
        if let Some(helper) = self.interfaces[id.0].helper {
            self.poll_interface(helper);
        }
        // SAFETY: the interface is open.
        unsafe { sys::uct_iface_progress_enable(self.interfaces[id.0].handle, BOTH_WAYS) }
    }

    /// Gives `sink` what has arrived, each with whether it is a [signal](Self::signal) and no frame.
    /// It runs inside UCT's callback, where a panic aborts.
    #[inline(always)]
    pub(crate) fn progress(&mut self, sink: &mut Sink<'_>) -> usize {
        let events = if self.shared().has_deferred_work { self.do_deferred_work(sink) } else { 0 };
        // SAFETY: only the lifetime changes, and the sink is forgotten before that ends.
        self.shared().sink = Some(unsafe {
            std::mem::transmute::<NonNull<Sink<'_>>, NonNull<Sink<'static>>>(sink.into())
        });
        let events = events + self.poll();
        self.shared().sink = None;
        events
    }

    /// Without a sink, what arrives is kept for the next [`Self::progress`].
    #[inline(always)]
    fn poll(&mut self) -> usize {
        // SAFETY: the worker is live, and `&mut self` rules out re-entry.
        unsafe { sys::ferry_uct_worker_progress(self.handle) as usize }
    }

    #[inline(never)]
    fn do_deferred_work(&mut self, sink: &mut Sink<'_>) -> usize {
        self.destroy_cancelled();
        let mut events = self.resume();
        let mut deferred = std::mem::take(&mut self.shared().deferred);
        for (id, bytes) in deferred.iter() {
            match id {
                wire_up::NOTICE_ID => self.handle_notice(bytes).unwrap_or_else(Malformed::report),
                _ => sink(id == SIGNAL_ID, bytes),
            }
            events += 1;
        }
        events += self.relay_notices(|_, _, _| Err(Status::BUSY));
        let has_more = self.wire_up.has_unsent() || !self.endpoints.closing.is_empty();
        let shared = self.shared();
        shared.has_deferred_work =
            has_more || !shared.deferred.is_empty() || !shared.resumed.is_empty();
        if shared.deferred.is_empty() {
            deferred.clear();
            shared.deferred = deferred;
        }
        events
    }

    #[inline]
    pub(crate) fn has_broken(&mut self) -> bool {
        !self.shared().broken.is_empty()
    }

    /// Whether an endpoint has broken or an operation has ended.
    #[inline]
    pub(crate) fn has_news(&mut self) -> bool {
        self.has_broken() || !self.shared().finished.is_empty()
    }

    /// Whether it needs progress that no descriptor announces.
    pub(crate) fn is_stalled(&self) -> bool {
        self.wire_up.has_unsent()
            || self.endpoints.pending > 0
            || !self.endpoints.closing.is_empty()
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
        (!has_nic || self.poll() == 0) && self.shared().deferred.is_empty() && !self.has_news()
    }

    /// Destroys every endpoint and interface; the worker stays, with nothing to do.
    pub(crate) fn close(&mut self) {
        Vec::from_iter(self.endpoints.all().map(|it| it.0))
            .into_iter()
            .for_each(|id| self.disconnect(id));
        self.destroy_closing();
        (self.wire_up, self.wake_socket) = Default::default();
        self.interfaces.drain(..).for_each(Interface::close);
    }
}

impl Drop for Worker {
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
