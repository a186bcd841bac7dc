//! Hearing of the end of operations without looking at each, and waking a context.

use crate::arguments::{Data, boxed, give, given};
use crate::context::{ferry_completion_t, ferry_context_t, on};
use crate::status::{ferry_status_t, guard};
use ferry_btl::{CompletionQueue, Context};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::task::Waker;

/// Collects the ends of many operations. Any thread may use it.
pub struct ferry_queue_t(CompletionQueue);

/// Makes an empty completion queue, which collects the ends of many operations; see
/// ferry_queue_watch.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_queue_new(
    queue: Option<&mut MaybeUninit<*mut ferry_queue_t>>,
) -> ferry_status_t {
    guard(|| give(queue, "queue", || boxed(ferry_queue_t(CompletionQueue::new()))))
}

/// Frees a queue, whose operations go on. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_queue_free(queue: Option<Box<ferry_queue_t>>) {
    drop(queue);
}

/// Adds one entry as soon as `done` is done, which may be now, so start its operations first. The
/// entry has `value`, and takes the first error of those. `done` may be freed meanwhile.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_queue_watch(
    queue: Option<&ferry_queue_t>,
    done: Option<&ferry_completion_t>,
    value: u64,
) -> ferry_status_t {
    guard(|| {
        let (queue, done) = (given(queue, "queue")?, given(done, "done")?);
        queue.0.watch(&done.0, value);
        Ok(())
    })
}

/// Takes the oldest entry, without making progress. It sets `found`, and with an entry `value`, and
/// then fails with that entry's error.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_queue_pop(
    queue: Option<&ferry_queue_t>,
    found: Option<&mut MaybeUninit<bool>>,
    value: Option<&mut MaybeUninit<u64>>,
) -> ferry_status_t {
    guard(|| {
        let found = given(found, "found")?.write(false);
        let (place, queue) = (given(value, "value")?, given(queue, "queue")?);
        let Some((value, outcome)) = queue.0.pop() else { return Ok(()) };
        (*found, _) = (true, place.write(value));
        Ok(outcome?)
    })
}

/// It may do what a message handler may. After a failure, ferry_last_error has the cause.
pub type ferry_callback_t = Option<
    unsafe extern "C" fn(
        data: *mut c_void,
        context: *const ferry_context_t,
        status: ferry_status_t,
    ),
>;

/// # Safety
/// The callback takes this data.
pub(crate) unsafe fn to_closure(
    callback: ferry_callback_t,
    data: *mut c_void,
) -> Option<impl FnOnce(&mut Context, ferry_btl::Result<()>) + Send> {
    let (callback, data) = (callback?, Data(data));
    Some(move |context: &mut Context, outcome: ferry_btl::Result<()>| {
        let status = guard(|| Ok(outcome?));
        // SAFETY: the caller's promise.
        ferry_context_t::lend(context, |context| unsafe { callback(data.get(), context, status) });
    })
}

/// Runs `callback` once, in this context's progress, with the first error of the operations of `done`
/// when those are over. So start them first. `done` may be freed meanwhile.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_then(
    context: Option<&ferry_context_t>,
    done: Option<&ferry_completion_t>,
    callback: ferry_callback_t,
    data: *mut c_void,
) -> ferry_status_t {
    on(context, |context| {
        // SAFETY: the embedder gave the callback and its data together.
        context.then(
            &given(done, "done")?.0,
            given(unsafe { to_closure(callback, data) }, "callback")?,
        );
        Ok(())
    })
}

/// Wakes whoever sleeps for one context. Any thread may use it, even after the context is freed.
pub struct ferry_waker_t(Waker);

/// Makes a waker for this context.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_waker_new(
    context: Option<&ferry_context_t>,
    waker: Option<&mut MaybeUninit<*mut ferry_waker_t>>,
) -> ferry_status_t {
    on(context, |context| give(waker, "waker", || boxed(ferry_waker_t(context.waker()))))
}

/// Ends a ferry_recv_from on the context, and makes its descriptor readable. If nobody sleeps, the
/// next to do so is woken. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_wake(waker: Option<&ferry_waker_t>) {
    waker.inspect(|waker| waker.0.wake_by_ref());
}

/// Frees a waker. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_waker_free(waker: Option<Box<ferry_waker_t>>) {
    drop(waker);
}
