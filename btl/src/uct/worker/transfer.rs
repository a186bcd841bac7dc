//! The data path of a worker. UCT checks lengths only in some builds, so they are checked here.

use super::callbacks::{self, InFlight, Pieces};
use super::{EndpointId, MESSAGE_ID, Receiver, RingState, Status, Worker, ring};
use crate::bytes::Span;
use crate::memory::Page;
use ferry_uct_sys as sys;
use std::mem::MaybeUninit;
use std::ptr::null_mut;

/// Two pieces up to this size are joined on the stack to go by the short path.
const JOINED: usize = 128;
/// From here on a copy costs more than a completion.
const IN_PLACE_FROM: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Path {
    Short,
    Bcopy,
    Zcopy,
    Ring,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Put,
    Get,
}

impl<R: Receiver> Worker<R> {
    /// The most bytes that follow the word in one frame.
    pub(crate) fn frame_limit(&self, id: EndpointId) -> usize {
        let endpoint = &self.endpoints[id.0];
        endpoint.bcopy.max(endpoint.zcopy)
    }

    /// The most bytes that should go by [`Self::send`] and not by [`Self::send_in_place`].
    pub(crate) fn copy_limit(&self, id: EndpointId) -> usize {
        let endpoint = &self.endpoints[id.0];
        if endpoint.zcopy > 0 { endpoint.bcopy.min(IN_PLACE_FROM) } else { endpoint.bcopy }
    }

    /// Whether [`Self::send`] goes by a ring, as it then will for good. That takes longer frames.
    #[inline]
    pub(crate) fn has_ring(&self, id: EndpointId) -> bool {
        matches!(self.endpoints[id.0].ring, RingState::InUse(_))
    }

    /// Sends a copy of the word and both pieces as one frame.
    ///
    /// # Safety
    /// Both pieces are readable.
    #[inline(always)]
    pub(crate) unsafe fn send(
        &mut self,
        id: EndpointId,
        word: u64,
        head: Span,
        tail: Span,
    ) -> Result<Path, Status> {
        let (endpoint, len) = (&mut self.endpoints[id.0], head.len + tail.len);
        // SAFETY: the caller's promise, and the length is checked.
        unsafe {
            match &mut endpoint.ring {
                RingState::InUse(ring) if len <= ring::LONGEST => {
                    ring.send(endpoint.handle, word, head, tail)?;
                    (self.likely_slot, self.has_asked) = (ring.next_slot_address(), true);
                    Ok(Path::Ring)
                }
                RingState::Never => self.send_by_uct(id, word, head, tail),
                _ => self.send_by_uct(id, word, head, tail).inspect(|_| self.work_toward_ring(id)),
            }
        }
    }

    /// Has `write` fill in a frame in the endpoint's ring. False if there is no ring, or no room in it.
    #[inline(always)]
    pub(crate) fn write_to_ring(
        &mut self,
        id: EndpointId,
        word: u64,
        len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        let endpoint = &mut self.endpoints[id.0];
        let RingState::InUse(ring) = &mut endpoint.ring else { return false };
        // SAFETY: the endpoint has switched to it.
        let is_sent = unsafe { ring.write(endpoint.handle, word, len, write) };
        self.likely_slot = ring.next_slot_address();
        is_sent
    }

    pub(crate) fn has_unread_frames(&mut self, id: EndpointId) -> bool {
        match &mut self.endpoints[id.0].ring {
            RingState::InUse(ring) => ring.has_unread_frames(),
            _ => false,
        }
    }

    #[inline(never)]
    fn work_toward_ring(&mut self, id: EndpointId) {
        let endpoint = &mut self.endpoints[id.0];
        endpoint.ring = match std::mem::take(&mut endpoint.ring) {
            RingState::Later(frames @ 1..) => RingState::Later(frames - 1),
            RingState::Later(_) if self.rings_left == 0 => RingState::Never,
            RingState::Later(_) => {
                let ends = self.ring_source.as_ref().zip(endpoint.receiver.clone());
                // SAFETY: only a live endpoint that suits a ring has this state.
                let offered = ends.and_then(|((engine, arena), receiver)| unsafe {
                    ring::Outgoing::offer(endpoint.handle, receiver, arena, *engine)
                });
                match offered {
                    Some(ring) => {
                        self.rings_left -= 1;
                        RingState::Offered(ring)
                    }
                    // Memory or the receiver's queue is full; trying is not free.
                    None => RingState::Later(128 * ring::BUSY_AFTER),
                }
            }
            // SAFETY: this endpoint made the offer.
            RingState::Offered(ring) => match unsafe { ring.try_switching(endpoint.handle) } {
                ring::Reply::Switched => RingState::InUse(ring),
                ring::Reply::NotYet => RingState::Offered(ring),
                ring::Reply::Declined => {
                    self.rings_left += 1;
                    RingState::Never
                }
            },
            settled => settled,
        };
    }

    /// As [`Self::send`].
    #[inline(never)]
    unsafe fn send_by_uct(
        &mut self,
        id: EndpointId,
        word: u64,
        head: Span,
        tail: Span,
    ) -> Result<Path, Status> {
        let endpoint = &mut self.endpoints[id.0];
        let (handle, len) = (endpoint.usable()?, head.len + tail.len);
        endpoint.has_sent = true;
        let whole = head.len == 0 || tail.len == 0;
        if len <= endpoint.short && endpoint.short > 0 && (whole || len <= JOINED) {
            let _pin = endpoint.receiver.as_deref().map(Page::pin_queues);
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
                sys::uct_ep_am_short(handle, MESSAGE_ID, word, from.cast(), len as u32)
            };
            return Status::check(status).map(|()| Path::Short);
        }
        // SAFETY: the caller's promise.
        unsafe { self.send_buffered(id, MESSAGE_ID, word, head, tail) }.map(|()| Path::Bcopy)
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
        let endpoint = &self.endpoints[id.0];
        let handle = endpoint.usable()?;
        if head.len + tail.len > endpoint.bcopy {
            return Err(Status::TOO_LONG);
        }
        let _pin = endpoint.receiver.as_deref().map(Page::pin_queues);
        let mut pieces = Pieces { word, head, tail };
        let pieces = (&raw mut pieces).cast();
        // SAFETY: the caller's promise, and they fit; UCT packs before it returns.
        let sent =
            unsafe { sys::uct_ep_am_bcopy(handle, message_id, Some(callbacks::pack), pieces, 0) };
        Status::check(sent.min(0) as i8)
    }

    /// Sends a frame from where its pieces lie. On success `sending` goes to [`Receiver::sent`],
    /// now or later; on failure it comes back.
    ///
    /// # Safety
    /// Both pieces stay readable for as long as `sending` lives.
    pub(crate) unsafe fn send_in_place(
        &mut self,
        id: EndpointId,
        word: u64,
        pieces: [Span; 2],
        sending: R::Sending,
    ) -> Result<(), (Status, R::Sending)> {
        let endpoint = &self.endpoints[id.0];
        let handle = match endpoint.usable() {
            Ok(handle) => handle,
            Err(status) => return Err((status, sending)),
        };
        if endpoint.zcopy == 0 || pieces[0].len + pieces[1].len > endpoint.zcopy {
            return Err((Status::TOO_LONG, sending));
        }
        let shared = self.shared.as_ptr();
        let flight = InFlight {
            completion: completion(Some(callbacks::on_sent::<R>)),
            shared,
            sending: None,
        };
        let flight = Box::into_raw(super::reuse(&mut self.shared().spare, flight));
        let (iov, header) = (pieces.map(|piece| iov(piece.ptr, piece.len)), &raw const word);
        // SAFETY: the caller vouches for the pieces; UCT copies the header and the iov. It keeps
        // the box only if it answers "in progress", and cannot complete before the next call.
        unsafe {
            let (iov, done) = (iov.as_ptr(), flight.cast());
            let status =
                sys::uct_ep_am_zcopy(handle, MESSAGE_ID, header.cast(), 8, iov, 2, 0, done);
            if status == sys::UCS_INPROGRESS {
                (*flight).sending = Some(sending);
                return Ok(());
            }
            self.shared().spare.push(Box::from_raw(flight));
            if let Err(status) = Status::check(status) {
                return Err((status, sending));
            }
        }
        self.receiver().sent(sending, Ok(()));
        Ok(())
    }
}

impl Worker<()> {
    /// Copies between this process and another, and returns when that is done.
    ///
    /// # Safety
    /// The endpoint's transport copies by itself and needs no keys. Both ranges are valid.
    pub(crate) unsafe fn copy(
        &mut self,
        id: EndpointId,
        direction: Direction,
        local: *mut u8,
        remote: u64,
        len: usize,
    ) -> Result<(), Status> {
        let handle = self.endpoints[id.0].usable()?;
        let (iov, mut done) = (iov(local, len), completion(Some(callbacks::ignore)));
        let done = &raw mut done;
        // SAFETY: the caller vouches for the ranges, and `done` outlives the operation.
        unsafe {
            let status = match direction {
                Direction::Put => sys::uct_ep_put_zcopy(handle, &iov, 1, remote, 0, done),
                Direction::Get => sys::uct_ep_get_zcopy(handle, &iov, 1, remote, 0, done),
            };
            if status != sys::UCS_INPROGRESS {
                return Status::check(status);
            }
            while done.read().count > 0 {
                self.progress();
            }
            // A failed copy is reported both ways, and leaves the endpoint usable.
            self.shared().broken.clear();
            Status::check((*done).status)
        }
    }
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
