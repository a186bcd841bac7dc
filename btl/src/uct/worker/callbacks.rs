//! Where UCT calls back. These are `extern "C"`, so a panic in one aborts and never crosses C.

use super::rdma::{Finished, Transfer};
use super::{EndpointId, SIGNAL_ID, Status, wire_up};
use crate::base::bytes::Span;
use crate::base::os::Event;
use ferry_uct_sys as sys;
use std::collections::VecDeque;
use std::ffi::{c_uint, c_void};
use std::ptr::NonNull;

pub(super) type Sink<'a> = dyn FnMut(bool, &[u8]) + 'a;

/// All that a callback may touch.
#[derive(Default)]
pub(super) struct Shared {
    /// Set during a call of `progress`.
    pub(super) sink: Option<NonNull<Sink<'static>>>,
    pub(super) deferred: Deferred,
    /// Whether the next progress has more to do than poll.
    pub(super) has_deferred_work: bool,
    pub(super) broken: Vec<(sys::uct_ep_h, Status)>,
    /// The endpoints whose pending operation has left.
    pub(super) resumed: Vec<EndpointId>,
    pub(super) finished: VecDeque<Finished>,
    #[expect(clippy::vec_box, reason = "UCT keeps the address of one that is in use")]
    pub(super) spare_transfers: Vec<Box<Transfer>>,
}

impl Shared {
    #[inline]
    pub(super) fn is_broken(&self, handle: sys::uct_ep_h) -> bool {
        self.broken.iter().any(|broken| broken.0 == handle)
    }
}

/// Copies of the notices of the wire-up, and of what came while there was no sink, as a context's
/// frames to itself do. Their senders' credit bounds them.
#[derive(Default)]
pub(super) struct Deferred {
    /// The message id of each, and its place in `bytes`.
    messages: Vec<(u8, std::ops::Range<usize>)>,
    bytes: Vec<u8>,
}

impl Deferred {
    pub(super) fn is_empty(&self) -> bool {
        self.messages.is_empty()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (u8, &[u8])> {
        self.messages.iter().map(|(id, place)| (*id, &self.bytes[place.clone()]))
    }

    pub(super) fn take_notices(&mut self) -> Vec<Vec<u8>> {
        let notices = self.messages.extract_if(.., |message| message.0 == wire_up::NOTICE_ID);
        notices.map(|(_, place)| self.bytes[place].to_vec()).collect()
    }

    pub(super) fn clear(&mut self) {
        self.messages.clear();
        self.bytes.clear();
    }
}

pub(super) unsafe extern "C" fn on_message<const ID: u8>(
    shared: *mut c_void,
    data: *mut c_void,
    len: usize,
    _flags: c_uint,
) -> sys::ucs_status_t {
    // SAFETY: the worker is borrowed by the call we are in, and the bytes are ours until we return.
    let (shared, bytes) =
        unsafe { (&mut *shared.cast::<Shared>(), std::slice::from_raw_parts(data.cast(), len)) };
    match shared.sink.filter(|_| ID != wire_up::NOTICE_ID) {
        // SAFETY: the call of `progress` that we are in has borrowed the sink.
        Some(mut sink) => unsafe { sink.as_mut()(ID == SIGNAL_ID, bytes) },
        None => {
            let Deferred { messages, bytes: all } = &mut shared.deferred;
            messages.push((ID, all.len()..all.len() + len));
            all.extend_from_slice(bytes);
            shared.has_deferred_work = true;
        }
    }
    sys::UCS_OK
}

/// Runs on UCX's own thread.
pub(super) unsafe extern "C" fn on_event(alarm: *mut c_void, _flags: c_uint) {
    // SAFETY: the interface keeps its alarm until it is closed.
    unsafe { (*alarm.cast::<Event>()).set() }
}

pub(super) unsafe extern "C" fn on_error(
    shared: *mut c_void,
    endpoint: sys::uct_ep_h,
    status: sys::ucs_status_t,
) -> sys::ucs_status_t {
    // SAFETY: the worker is borrowed by the call we are in.
    let shared = unsafe { &mut *shared.cast::<Shared>() };
    shared.broken.push((endpoint, Status(status)));
    // Any other answer makes UCT abort.
    sys::UCS_OK
}

#[derive(Clone, Copy)]
pub(super) struct Pieces {
    pub(super) word: u64,
    pub(super) head: Span,
    pub(super) tail: Span,
}

pub(super) unsafe extern "C" fn pack(to: *mut c_void, pieces: *mut c_void) -> usize {
    // SAFETY: `send` passes readable pieces, and has checked that they fit.
    unsafe {
        let Pieces { word, head, tail } = pieces.cast::<Pieces>().read();
        let to = to.cast::<u64>();
        to.write_unaligned(word);
        let to = to.add(1).cast::<u8>();
        head.copy_to(to);
        tail.copy_to(to.add(head.len));
        size_of::<u64>() + head.len + tail.len
    }
}
