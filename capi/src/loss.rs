//! Lost peers.

use crate::arguments::{Data, boxed, give, given};
use crate::context::ferry_context_t;
use crate::engine::{engine_of, ferry_engine_t};
use crate::status::{c_string, ferry_status_t, guard};
use ferry_btl::LossListener;
use std::ffi::{c_char, c_void};
use std::mem::MaybeUninit;

/// Keeps a callback of ferry_on_loss.
pub struct ferry_loss_listener_t {
    _listener: LossListener,
}

/// It may do what a message handler may. `context` and `cause` end with the call.
pub type ferry_loss_callback_t = Option<
    unsafe extern "C" fn(
        data: *mut c_void,
        context: *const ferry_context_t,
        rank: usize,
        cause: *const c_char,
    ),
>;

/// Runs `callback` once for each peer that dies, closes, is cut off or is removed, on the first context
/// that makes progress or waits after that. It starts with the peers that were lost before, other than
/// clients. An engine may have several. Ranks that leave through
/// ferry_job_finalize are not lost.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_on_loss(
    engine: Option<&ferry_engine_t>,
    callback: ferry_loss_callback_t,
    data: *mut c_void,
    listener: Option<&mut MaybeUninit<*mut ferry_loss_listener_t>>,
) -> ferry_status_t {
    guard(|| {
        give(listener, "listener", || {
            let (callback, data) = (given(callback, "callback")?, Data(data));
            let listener = engine_of(engine)?.on_loss(move |context, rank, error| {
                let cause = c_string(error);
                // SAFETY: the embedder gave the callback and its data together.
                ferry_context_t::lend(context, |context| unsafe {
                    callback(data.get(), context, rank, cause.as_ptr())
                });
            });
            boxed(ferry_loss_listener_t { _listener: listener })
        })
    })
}

/// Removes the callback. A call that another thread has begun is not waited for, so keep its `data`
/// until the other threads have left the ferry calls that they are in.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_loss_listener_free(listener: Option<Box<ferry_loss_listener_t>>) {
    drop(listener);
}

/// Gives whether `rank` is known to have closed its engine or removed this one, as opposed to having
/// died or been cut off.
/// It is known only of a rank that this engine was in contact with. Over a network it can
/// become known a moment after the loss does, so make progress for a while before relying on false.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_peer_left_in_order(
    engine: Option<&ferry_engine_t>,
    rank: usize,
    left: Option<&mut MaybeUninit<bool>>,
) -> ferry_status_t {
    guard(|| give(left, "left", || Ok(engine_of(engine)?.left_in_order(rank)?)))
}

/// Fails with FERRY_ERROR_PEER_LOST if `rank` is lost. A rank on another host is watched from then
/// on, even if nothing is sent to it.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_check_peer(engine: Option<&ferry_engine_t>, rank: usize) -> ferry_status_t {
    guard(|| Ok(engine_of(engine)?.check_peer(rank)?))
}
