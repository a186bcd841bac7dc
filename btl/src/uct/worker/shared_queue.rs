//! Mending the one queue that all senders to a shared-memory interface write to.
//!
//! A sender claims a slot, fills it, and then flips the slot's lap bit. If it dies in between, UCT
//! waits at that hole for ever, and has no call to skip it. So the receiver publishes an empty
//! message there itself, and loses nothing of what lies behind.
//!
//! That takes the queue's layout, which no header gives, but which all versions of UCX must share
//! to talk to each other. It is checked on a message to itself when the interface opens.

use super::{InterfaceId, Worker};
use crate::base::os::WakeSocket;
use crate::uct::status::{Failure, attempt};
use ferry_uct_sys as sys;
use std::ffi::{c_uint, c_void};
use std::ptr::{NonNull, null, null_mut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU64};

/// UCT's message id for the first message, and for what fills a hole.
const FILLER_ID: u8 = 3;
/// The count of claimed slots starts the page that the first slot is in.
const PAGE: usize = 4096;
/// Set in that count while the receiver sleeps.
const ARMED: u64 = 1 << 63;
const ODD_LAP: u8 = 1;
const INLINE: u8 = 2;

/// What a slot starts with.
#[repr(C)]
struct Slot {
    flags: AtomicU8,
    message_id: AtomicU8,
    len: AtomicU16,
}

/// Valid while its interface is open.
pub(super) struct SharedQueue {
    claimed: NonNull<AtomicU64>,
    first: NonNull<Slot>,
    slots: u64,
    slot_size: usize,
}

/// A slot that was claimed and is not published.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Hole {
    interface: usize,
    number: u64,
}

impl SharedQueue {
    fn claimed(&self) -> u64 {
        // SAFETY: the word is in the interface's queue, and aligned to a page.
        unsafe { self.claimed.as_ref() }.load(Acquire) & !ARMED
    }

    fn slot(&self, number: u64) -> &Slot {
        // SAFETY: the queue has this many slots of this even size.
        unsafe { self.first.byte_add((number % self.slots) as usize * self.slot_size).as_ref() }
    }

    fn lap(&self, number: u64) -> u8 {
        (number / self.slots) as u8 & ODD_LAP
    }

    fn is_hole(&self, number: u64) -> bool {
        // A slot that has been read may be on its next lap already.
        self.slot(number).flags.load(Acquire) & ODD_LAP != self.lap(number)
            && self.claimed() <= number + self.slots
    }

    fn holes(&self) -> impl Iterator<Item = u64> {
        let claimed = self.claimed();
        (claimed.saturating_sub(self.slots)..claimed).filter(|&number| self.is_hole(number))
    }

    fn fill(&self, number: u64) {
        let slot = self.slot(number);
        slot.message_id.store(FILLER_ID, Relaxed);
        slot.len.store(0, Relaxed);
        slot.flags.store(INLINE | self.lap(number), Release);
    }

    /// Whether it holds just the message that [`Worker::find_shared_queue`] sends.
    fn looks_right(&self) -> bool {
        let (first, flags) = (self.slot(0), |number| self.slot(number).flags.load(Relaxed));
        self.claimed() == 1
            && (flags(0), first.message_id.load(Relaxed)) == (INLINE, FILLER_ID)
            && usize::from(first.len.load(Relaxed)) == size_of::<u64>()
            && (1..self.slots).all(|number| flags(number) == ODD_LAP)
    }
}

unsafe extern "C" fn on_filler(
    place: *mut c_void,
    data: *mut c_void,
    _: usize,
    _: c_uint,
) -> sys::ucs_status_t {
    // SAFETY: it is null, or the variable of a `first_message` that is waiting for this.
    if let Some(place) = unsafe { place.cast::<*mut u8>().as_mut() } {
        *place = data.cast();
    }
    sys::UCS_OK
}

impl Worker {
    /// For an interface that has such a queue, and whose address nobody knows yet. False if the
    /// queue is not laid out as expected.
    pub(crate) fn find_shared_queue(
        &mut self,
        id: InterfaceId,
        slots: usize,
        slot_size: usize,
    ) -> Result<bool, Failure> {
        let (data, interface) = (self.first_message(id)?, &mut self.interfaces[id.0]);
        // SAFETY: the worker forgets it before the interface closes.
        let socket = interface.descriptor.and_then(|it| unsafe { WakeSocket::borrow(it) });
        self.wake_socket = self.wake_socket.take().or(socket);
        let preface = slot_size.wrapping_sub(interface.capabilities.messages.short);
        let (page, first) = (data.wrapping_sub(data.addr() % PAGE), data.wrapping_sub(preface));
        let is_plausible = (size_of::<Slot>()..data.addr() % PAGE).contains(&preface)
            && (first.addr() | slot_size).is_multiple_of(align_of::<Slot>());
        let places = NonNull::new(page.cast()).zip(NonNull::new(first.cast()));
        interface.queue = places
            .filter(|_| is_plausible)
            .map(|(claimed, first)| SharedQueue { claimed, first, slots: slots as u64, slot_size })
            .filter(SharedQueue::looks_right);
        Ok(interface.queue.is_some())
    }

    /// Sends the interface a short message, and returns where that arrived.
    fn first_message(&mut self, id: InterfaceId) -> Result<*mut u8, Failure> {
        let endpoint = self.create_endpoint(id, Some(&self.address(id).clone()))?;
        let (interface, handle) = (self.interfaces[id.0].handle, self.endpoints[endpoint].handle);
        let mut data: *mut u8 = null_mut();
        // SAFETY: both handles are live, and the handler forgets `data` before that goes.
        let outcome = unsafe {
            let listen = |place: *mut *mut u8| {
                sys::uct_iface_set_am_handler(
                    interface,
                    FILLER_ID,
                    Some(on_filler),
                    place.cast(),
                    0,
                )
            };
            let sent = attempt(|| listen(&raw mut data))
                .and_then(|()| attempt(|| sys::uct_ep_am_short(handle, FILLER_ID, 0, null(), 0)));
            sys::uct_iface_progress(interface);
            sent.and(attempt(|| listen(null_mut())))
        };
        self.disconnect(endpoint);
        outcome.map(|()| data)
    }

    /// The oldest of each queue comes first. Most are being written right now.
    pub(crate) fn holes(&self) -> impl Iterator<Item = Hole> {
        let queues = self.interfaces.iter().enumerate();
        let queues = queues.filter_map(|(interface, it)| Some((interface, it.queue.as_ref()?)));
        queues.flat_map(|(interface, it)| it.holes().map(move |number| Hole { interface, number }))
    }

    /// Returns whether it was still a hole.
    ///
    /// # Safety
    /// Whoever claimed the slot will not write it any more.
    pub(crate) unsafe fn fill_hole(&mut self, Hole { interface, number }: Hole) -> bool {
        let queue = self.interfaces.get(interface).and_then(|it| it.queue.as_ref());
        queue.filter(|queue| queue.is_hole(number)).map(|queue| queue.fill(number)).is_some()
    }
}
