//! Operations that end later, and report that by a token: RDMA, and sends without a copy.

use super::callbacks::{Pieces, Shared};
use super::transfer::{completion, iov, post_frame};
use super::{EndpointId, Status, Worker};
use crate::base::Direction;
use crate::base::bytes::{Buffer, Span};
use crate::uct::{NicKey, OpenKey, Pinned};
use ferry_uct_sys as sys;
use std::ffi::c_void;

/// `UCT_INVALID_RKEY`.
const NO_KEY: sys::uct_rkey_t = !0;

/// The caller's name for an operation.
#[derive(Clone, Copy)]
pub(crate) struct Token {
    pub(crate) owner: usize,
    pub(crate) number: u64,
}

pub(crate) struct Finished {
    pub(crate) endpoint: EndpointId,
    pub(crate) token: Token,
    /// With the old value of an atomic.
    pub(crate) outcome: Result<u64, Status>,
}

#[derive(Clone, Copy)]
pub(crate) struct Place {
    pub(crate) address: u64,
    pub(crate) key: NicKey,
}

/// A fetching atomic on 64 bits.
#[derive(Clone, Copy)]
pub(crate) enum Fetch {
    Add(u64),
    And(u64),
    Or(u64),
    Xor(u64),
    Swap(u64),
    CompareSwap { expected: u64, new: u64 },
}

/// Every length is within the interface's limit for that path.
#[derive(Clone, Copy)]
pub(crate) enum Work<'a> {
    /// Ends when all before it has. UCT's copying puts report no end of their own.
    Mark,
    InPlace(Direction, Place, *mut u8, usize, &'a Pinned),
    CopyingGet(Place, *mut u8, usize),
    /// A GPU's copy with this address, which is in this process unless there is a key.
    DeviceCopy(Direction, u64, Option<&'a OpenKey>, *mut u8, usize),
    /// Reads a byte and drops it.
    Probe(Place),
    Atomic(Place, Fetch),
    /// Sends a frame from where its two pieces lie, after this word.
    Send(u64, [Span; 2]),
    /// The same through the transport's buffers, as soon as it is the endpoint's turn.
    SendInTurn(u64, [Span; 2]),
}

#[repr(C)]
pub(super) struct Transfer {
    /// First, so that UCT's pointer to it is a pointer to the whole.
    completion: sys::uct_completion_t,
    shared: *mut Shared,
    endpoint: EndpointId,
    token: Token,
    old: u64,
}

impl Fetch {
    /// As in [`Capabilities::atomics64`](crate::discover::Capabilities::atomics64).
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Add(_) => "add",
            Self::And(_) => "and",
            Self::Or(_) => "or",
            Self::Xor(_) => "xor",
            Self::Swap(_) => "swap",
            Self::CompareSwap { .. } => "compare_swap",
        }
    }
}

unsafe extern "C" fn on_finished(completion: *mut sys::uct_completion_t) {
    // SAFETY: `start` leaked this box for one completion, and the worker is borrowed by the call
    // we are in.
    let (transfer, shared) = unsafe {
        let transfer = Box::from_raw(completion.cast::<Transfer>());
        let shared = &mut *transfer.shared;
        (transfer, shared)
    };
    let outcome = Status::check(transfer.completion.status).map(|()| transfer.old);
    shared.finished.push_back(Finished {
        endpoint: transfer.endpoint,
        token: transfer.token,
        outcome,
    });
    shared.spare_transfers.push(transfer);
}

unsafe extern "C" fn pack(to: *mut c_void, from: *mut c_void) -> usize {
    // SAFETY: `put_copy` passes a readable span that fits.
    unsafe {
        let from = from.cast::<Span>().read();
        from.copy_to(to.cast());
        from.len
    }
}

unsafe extern "C" fn unpack(to: *mut c_void, from: *const c_void, len: usize) {
    // SAFETY: whoever started the get vouched for this many bytes.
    unsafe { crate::base::racing::copy(from.cast(), to.cast(), len) }
}

/// # Safety
/// As for [`Worker::put_copy`]. `short` is the endpoint's limit for that path.
unsafe fn post_put(
    handle: sys::uct_ep_h,
    Place { address, key }: Place,
    mut from: Span,
    short: usize,
) -> sys::ucs_status_t {
    // SAFETY: the caller's promise; UCT copies before it returns.
    unsafe {
        if from.len <= short {
            return sys::uct_ep_put_short(handle, from.ptr.cast(), from.len as u32, address, key.0);
        }
        sys::uct_ep_put_bcopy(handle, Some(pack), (&raw mut from).cast(), address, key.0).min(0)
            as i8
    }
}

/// Takes the transfer unless it fails.
///
/// # Safety
/// As for [`Worker::start`]. The transfer is from a `Box`.
unsafe fn post(
    handle: sys::uct_ep_h,
    work: Work<'_>,
    transfer: *mut Transfer,
) -> sys::ucs_status_t {
    // SAFETY: the caller's promise. UCT keeps the box only if it answers "in progress".
    unsafe {
        let (done, old) = (transfer.cast(), &raw mut (*transfer).old);
        let in_place = |direction| match direction {
            Direction::Put => sys::uct_ep_put_zcopy,
            Direction::Get => sys::uct_ep_get_zcopy,
        };
        let status = match work {
            Work::Mark => sys::uct_ep_flush(handle, 0, done),
            Work::Send(word, pieces) => {
                // UCT copies the word and the iov.
                let (word, iov) = ((&raw const word).cast(), pieces.map(|it| iov(it.ptr, it.len)));
                sys::uct_ep_am_zcopy(handle, super::FRAME_ID, word, 8, iov.as_ptr(), 2, 0, done)
            }
            Work::SendInTurn(word, [head, tail]) => {
                post_frame(handle, super::FRAME_ID, Pieces { word, head, tail })
            }
            Work::InPlace(direction, Place { address, key }, local, len, pinned) => {
                let iov = sys::uct_iov_t { memh: pinned.handle, ..iov(local, len) };
                in_place(direction)(handle, &iov, 1, address, key.0, done)
            }
            Work::DeviceCopy(direction, address, key, local, len) => {
                let key = key.map_or(NO_KEY, |key| key.0.rkey);
                in_place(direction)(handle, &iov(local, len), 1, address, key, done)
            }
            Work::CopyingGet(Place { address, key }, to, len) => {
                sys::uct_ep_get_bcopy(handle, Some(unpack), to.cast(), len, address, key.0, done)
            }
            Work::Probe(Place { address, key }) => {
                sys::uct_ep_get_bcopy(handle, Some(unpack), old.cast(), 1, address, key.0, done)
            }
            Work::Atomic(Place { address, key }, fetch) => {
                let apply = |op, value| {
                    sys::uct_ep_atomic64_fetch(handle, op, value, old, address, key.0, done)
                };
                match fetch {
                    Fetch::Add(value) => apply(sys::UCT_ATOMIC_OP_ADD, value),
                    Fetch::And(value) => apply(sys::UCT_ATOMIC_OP_AND, value),
                    Fetch::Or(value) => apply(sys::UCT_ATOMIC_OP_OR, value),
                    Fetch::Xor(value) => apply(sys::UCT_ATOMIC_OP_XOR, value),
                    Fetch::Swap(value) => apply(sys::UCT_ATOMIC_OP_SWAP, value),
                    Fetch::CompareSwap { expected, new } => {
                        sys::uct_ep_atomic_cswap64(handle, expected, new, address, key.0, old, done)
                    }
                }
            }
        };
        if status == sys::UCS_OK {
            on_finished(done);
        }
        status
    }
}

impl Worker {
    /// # Safety
    /// The endpoint's interface can put this many bytes through a buffer, and they are readable.
    pub(crate) unsafe fn put_copy(
        &mut self,
        id: EndpointId,
        to: Place,
        from: Span,
    ) -> Result<(), Status> {
        let (handle, short) = (self.usable(id)?, self.endpoints[id].put_short);
        self.endpoints[id].has_borrowed = true;
        // SAFETY: the caller's promise, which holds for a copy too.
        unsafe {
            match Status::check(post_put(handle, to, from, short)) {
                Err(Status::BUSY) => self.leave_pending(id, || {
                    let mut copy = Buffer::default();
                    copy.push_span(from);
                    move |handle: Option<_>| {
                        let post = |handle| post_put(handle, to, Span::of(copy.bytes()), short);
                        handle.map_or(sys::UCS_OK, post)
                    }
                }),
                outcome => outcome,
            }
        }
    }

    /// On success, [`Self::take_finished`] gives the token back sooner or later.
    ///
    /// # Safety
    /// The endpoint's interface can do the work. All that the work names stays until it has
    /// finished, or until the endpoint is disconnected.
    pub(crate) unsafe fn start(
        &mut self,
        id: EndpointId,
        work: Work<'_>,
        token: Token,
    ) -> Result<(), Status> {
        let handle = self.usable(id)?;
        match work {
            Work::SendInTurn(..) => self.endpoints[id].has_sent = true,
            _ => self.endpoints[id].has_borrowed = true,
        }
        let (completion, shared) = (completion(Some(on_finished)), self.shared.as_ptr());
        let transfer = Transfer { completion, shared, endpoint: id, token, old: 0 };
        let transfer = Box::into_raw(match self.shared().spare_transfers.pop() {
            Some(mut spare) => {
                *spare = transfer;
                spare
            }
            None => Box::new(transfer),
        });
        // SAFETY: the caller's promise, which outlasts a pending operation. One of the three ways
        // takes the box.
        unsafe {
            let mut outcome = Status::check(post(handle, work, transfer));
            if outcome == Err(Status::BUSY) {
                let work = std::mem::transmute::<Work<'_>, Work<'static>>(work);
                let retry = move |handle: Option<_>| {
                    let Some(handle) = handle else {
                        (*transfer).completion.status = sys::UCS_ERR_CANCELED;
                        on_finished(transfer.cast());
                        return sys::UCS_OK;
                    };
                    post(handle, work, transfer)
                };
                outcome = self.leave_pending(id, || retry);
            }
            outcome.inspect_err(|_| self.shared().spare_transfers.push(Box::from_raw(transfer)))
        }
    }

    pub(crate) fn take_finished(&mut self) -> Option<Finished> {
        self.shared().finished.pop_front()
    }
}
