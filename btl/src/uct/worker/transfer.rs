//! The data path of a worker. UCT checks lengths only in some builds, so they are checked here.

use super::callbacks::{self, Pieces};
use super::{EndpointId, FRAME_ID, FrameLimits, SIGNAL_ID, Status, Worker};
use crate::base::bytes::Span;
use crate::base::counters::Counter;
use crate::uct::library::keeping_errors;
use ferry_uct_sys as sys;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// Two pieces up to this size are joined on the stack to go by the short path.
const JOINED: usize = 128;

impl Worker {
    pub(crate) fn limits(&self, id: EndpointId) -> FrameLimits {
        self.endpoints[id].limits
    }

    /// Sends a word and a few bytes that are no frame, in order with the frames. False if there is
    /// no room.
    pub(crate) fn signal(&mut self, id: EndpointId, word: u64, bytes: &[u8]) -> bool {
        let len = bytes.len();
        // SAFETY: the endpoint is connected, and the bytes fit.
        let send = |handle| unsafe {
            sys::uct_ep_am_short(handle, SIGNAL_ID, word, bytes.as_ptr().cast(), len as u32)
        };
        len <= self.limits(id).short && self.usable(id).is_ok_and(|it| send(it) == sys::UCS_OK)
    }

    /// Sends a copy of the word and both pieces as one frame.
    ///
    /// # Safety
    /// Both pieces are readable.
    #[inline(never)]
    pub(crate) unsafe fn send(
        &mut self,
        id: EndpointId,
        word: u64,
        head: Span,
        tail: Span,
    ) -> Result<Counter, Status> {
        let (handle, len) = (self.usable(id)?, head.len + tail.len);
        let endpoint = &mut self.endpoints[id];
        endpoint.has_sent = true;
        let whole = head.len == 0 || tail.len == 0;
        if len <= endpoint.limits.short && endpoint.limits.short > 0 && (whole || len <= JOINED) {
            let mut joined = MaybeUninit::<[u8; JOINED]>::uninit();
            // SAFETY: the caller vouches for the pieces, and the lengths were just checked.
            let status = unsafe {
                let from = if head.len == 0 {
                    tail.ptr
                } else if tail.len == 0 {
                    head.ptr
                } else {
                    let to = joined.as_mut_ptr().cast::<u8>();
                    head.copy_to(to);
                    tail.copy_to(to.add(head.len));
                    to
                };
                sys::uct_ep_am_short(handle, FRAME_ID, word, from.cast(), len as u32)
            };
            return self.check_sent(id, status).map(|()| Counter::Short);
        }
        // SAFETY: the caller's promise.
        unsafe { self.send_buffered(id, FRAME_ID, word, head, tail) }.map(|()| Counter::Bcopy)
    }

    /// # Safety
    /// Both pieces are readable.
    pub(super) unsafe fn send_buffered(
        &mut self,
        id: EndpointId,
        message_id: u8,
        word: u64,
        head: Span,
        tail: Span,
    ) -> Result<(), Status> {
        let handle = self.usable(id)?;
        if head.len + tail.len > self.limits(id).bcopy {
            return Err(Status::TOO_LONG);
        }
        // SAFETY: the caller's promise, and they fit.
        let post = || unsafe { post_frame(handle, message_id, Pieces { word, head, tail }) };
        // UCX logs that it cannot map the buffers of a peer that has died, which is told as a loss.
        let status = keeping_errors(post);
        self.check_sent(id, status)
    }

    /// A frame that is refused stays with its sender, who may not make progress after a success.
    /// Only its place in the [pending queue](Self::leave_pending) is taken.
    #[inline]
    fn check_sent(&mut self, id: EndpointId, status: sys::ucs_status_t) -> Result<(), Status> {
        match Status::check(status) {
            Err(Status::BUSY) => self.leave_pending(id, || |_| sys::UCS_OK).and(Err(Status::BUSY)),
            outcome => outcome,
        }
    }
}

/// # Safety
/// The endpoint is connected. The pieces are readable, and fit its buffers.
#[inline]
pub(super) unsafe fn post_frame(
    handle: sys::uct_ep_h,
    id: u8,
    mut pieces: Pieces,
) -> sys::ucs_status_t {
    let pieces = (&raw mut pieces).cast();
    // SAFETY: the caller's promise; UCT packs before it returns.
    unsafe { sys::uct_ep_am_bcopy(handle, id, Some(callbacks::pack), pieces, 0) }.min(0) as i8
}

pub(super) fn completion(func: sys::uct_completion_callback_t) -> sys::uct_completion_t {
    sys::uct_completion_t { func, count: 1, status: sys::UCS_OK }
}

pub(super) fn iov(buffer: *const u8, length: usize) -> sys::uct_iov_t {
    sys::uct_iov_t {
        buffer: buffer.cast_mut().cast(),
        length,
        memh: null_mut(),
        stride: 0,
        count: 1,
    }
}
