//! Where UCT calls back. These are `extern "C"`, so a panic in one aborts and never crosses C.

use super::rdma::{Finished, Transfer};
use super::{Receiver, Status};
use crate::bytes::Span;
use crate::os::Event;
use crate::uct::ring;
use ferry_uct_sys as sys;
use std::collections::VecDeque;
use std::ffi::{c_uint, c_void};

/// All that a callback may touch.
pub(super) struct Shared<R: Receiver> {
    pub(super) receiver: R,
    pub(super) rings: ring::Incoming,
    pub(super) broken: Vec<(sys::uct_ep_h, Status)>,
    /// Boxed, because UCT keeps the address of one that is in use.
    pub(super) spare: Vec<Box<InFlight<R>>>,
    #[expect(clippy::vec_box, reason = "UCT keeps the address of one that is in use")]
    pub(super) spare_transfers: Vec<Box<Transfer<R>>>,
    pub(super) finished: VecDeque<Finished>,
    /// Of the wire-up.
    pub(super) notices: VecDeque<Vec<u8>>,
    /// Whether the next progress has more to do than poll.
    pub(super) has_chores: bool,
}

impl<R: Receiver> Shared<R> {
    pub(super) fn new(receiver: R) -> Self {
        Self {
            receiver,
            rings: ring::Incoming::default(),
            broken: Vec::new(),
            spare: Vec::new(),
            spare_transfers: Vec::new(),
            finished: VecDeque::new(),
            notices: VecDeque::new(),
            has_chores: false,
        }
    }
}

#[repr(C)]
pub(super) struct InFlight<R: Receiver> {
    /// First, so that UCT's pointer to it is a pointer to the whole.
    pub(super) completion: sys::uct_completion_t,
    pub(super) shared: *mut Shared<R>,
    pub(super) sending: Option<R::Sending>,
}

pub(super) unsafe extern "C" fn on_frame<R: Receiver>(
    shared: *mut c_void,
    data: *mut c_void,
    len: usize,
    _flags: c_uint,
) -> sys::ucs_status_t {
    // SAFETY: the worker is borrowed by the call we are in, and the frame is ours until we return.
    unsafe {
        let frame = std::slice::from_raw_parts(data.cast(), len);
        (*shared.cast::<Shared<R>>()).receiver.frame(frame);
    }
    sys::UCS_OK
}

pub(super) unsafe extern "C" fn on_wire_up<R: Receiver>(
    shared: *mut c_void,
    data: *mut c_void,
    len: usize,
    _flags: c_uint,
) -> sys::ucs_status_t {
    // SAFETY: as for `on_frame`.
    let (shared, notice) =
        unsafe { (&mut *shared.cast::<Shared<R>>(), std::slice::from_raw_parts(data.cast(), len)) };
    shared.notices.push_back(notice.to_vec());
    shared.has_chores = true;
    sys::UCS_OK
}

/// Runs on UCX's own thread.
pub(super) unsafe extern "C" fn on_event(alarm: *mut c_void, _flags: c_uint) {
    // SAFETY: the interface keeps its alarm until it is closed.
    unsafe { (*alarm.cast::<Event>()).set() }
}

pub(super) unsafe extern "C" fn on_notice<R: Receiver>(
    shared: *mut c_void,
    data: *mut c_void,
    len: usize,
    _flags: c_uint,
) -> sys::ucs_status_t {
    // SAFETY: as for `on_frame`.
    let noted = unsafe {
        (*shared.cast::<Shared<R>>()).rings.notice(std::slice::from_raw_parts(data.cast(), len))
    };
    noted.unwrap_or_else(|frame| frame.report());
    sys::UCS_OK
}

pub(super) unsafe extern "C" fn on_error<R: Receiver>(
    shared: *mut c_void,
    endpoint: sys::uct_ep_h,
    status: sys::ucs_status_t,
) -> sys::ucs_status_t {
    // SAFETY: the worker is borrowed by the call we are in.
    let shared = unsafe { &mut *shared.cast::<Shared<R>>() };
    shared.broken.push((endpoint, Status(status)));
    // Any other answer makes UCT abort.
    sys::UCS_OK
}

pub(super) unsafe extern "C" fn on_sent<R: Receiver>(completion: *mut sys::uct_completion_t) {
    // SAFETY: `send_in_place` leaked this box for one completion, and the worker is borrowed by
    // the call we are in.
    let (mut flight, shared) = unsafe {
        let flight = Box::from_raw(completion.cast::<InFlight<R>>());
        let shared = &mut *flight.shared;
        (flight, shared)
    };
    if let Some(sending) = flight.sending.take() {
        let outcome = Status::check(flight.completion.status);
        shared.receiver.sent(sending, outcome);
    }
    shared.spare.push(flight);
}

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

/// For completions that are polled.
pub(super) extern "C" fn ignore(_: *mut sys::uct_completion_t) {}
