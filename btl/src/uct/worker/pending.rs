//! Waiting for a turn on a send queue that endpoints share, as on dc and srd.
//!
//! dc has only a few send queues. It lends one to whoever tries to send, even without credit, and
//! shares them out fairly only among pending requests. So an endpoint that is refused leaves that one
//! operation with UCT, and is busy until UCT has called for it.

use super::callbacks::Shared;
use super::{EndpointId, Status, Worker};
use ferry_uct_sys as sys;
use std::ffi::c_void;

/// Tries the operation on the endpoint. Without one, it gives the operation up.
pub(super) trait Post: FnMut(Option<sys::uct_ep_h>) -> sys::ucs_status_t {}

impl<F: FnMut(Option<sys::uct_ep_h>) -> sys::ucs_status_t> Post for F {}

#[repr(C)]
struct Pending {
    /// First, so that UCT's pointer to it is a pointer to the whole.
    request: sys::uct_pending_req_t,
    shared: *mut Shared,
    id: EndpointId,
    handle: sys::uct_ep_h,
    post: Box<dyn Post>,
}

unsafe extern "C" fn on_turn(request: *mut sys::uct_pending_req_t) -> sys::ucs_status_t {
    let pending = request.cast::<Pending>();
    // SAFETY: `leave_pending` leaked this box until UCT hears of success, and the worker is borrowed
    // by the call we are in.
    unsafe {
        // UCT goes on with the pending requests of an endpoint whose failure it has just reported.
        let (handle, shared) = ((*pending).handle, (*pending).shared);
        let outcome = match (*shared).is_broken(handle) {
            true => Err(Status::CANCELED),
            false => Status::check(((*pending).post)(Some(handle))),
        };
        if outcome == Err(Status::BUSY) {
            return sys::UCS_ERR_NO_RESOURCE;
        }
        let mut pending = Box::from_raw(pending);
        if let Err(status) = outcome {
            if !(*shared).is_broken(handle) {
                (*shared).broken.push((handle, status));
            }
            (pending.post)(None);
        }
        (*shared).resumed.push(pending.id);
        (*shared).has_deferred_work = true;
    }
    sys::UCS_OK
}

unsafe extern "C" fn on_purged(request: *mut sys::uct_pending_req_t, _: *mut c_void) {
    // SAFETY: `leave_pending` leaked this box, and UCT has let go of it.
    (unsafe { Box::from_raw(request.cast::<Pending>()) }.post)(None);
}

/// Gives up the endpoint's pending operation, and returns a send queue that it holds idle.
///
/// # Safety
/// The endpoint is live, and no callback is running.
pub(super) unsafe fn purge(handle: sys::uct_ep_h) {
    // SAFETY: the caller's promise.
    unsafe { sys::uct_ep_pending_purge(handle, Some(on_purged), std::ptr::null_mut()) }
}

impl Worker {
    /// The connected endpoint has just refused an operation. On success, what `prepare` returns is
    /// called until it has been posted or given up. Else the caller tries again later.
    #[cold]
    pub(super) fn leave_pending<P: Post + 'static>(
        &mut self,
        id: EndpointId,
        prepare: impl FnOnce() -> P,
    ) -> Result<(), Status> {
        let (shared, endpoint) = (self.shared.as_ptr(), &mut self.endpoints[id]);
        if !endpoint.limits.shares_queue {
            return Err(Status::BUSY);
        }
        let (handle, post) = (endpoint.handle, Box::new(prepare()));
        let request = sys::uct_pending_req_t { func: Some(on_turn), ..Default::default() };
        let pending = Box::into_raw(Box::new(Pending { request, shared, id, handle, post }));
        // SAFETY: the endpoint is connected, and UCT keeps the box only on success.
        unsafe {
            purge(handle);
            if sys::uct_ep_pending_add(handle, pending.cast(), 0) != sys::UCS_OK {
                drop(Box::from_raw(pending));
                return Err(Status::BUSY);
            }
        }
        self.endpoints.set_pending(id, true);
        Ok(())
    }

    /// Whether a put, get or atomic needs more progress to leave.
    pub(crate) fn has_pending_rdma(&self) -> bool {
        self.endpoints.pending > 0 && self.endpoints.all().any(|it| it.1.has_pending_rdma())
    }

    /// Lets the endpoints whose operation has left send again. Returns their number.
    pub(super) fn resume(&mut self) -> usize {
        let resumed = std::mem::take(&mut self.shared().resumed);
        resumed.iter().for_each(|&id| self.endpoints.set_pending(id, false));
        resumed.len()
    }
}
