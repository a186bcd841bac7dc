//! Progress, the embedder's way.

use crate::arguments::{boxed, give, given, slice};
use crate::context::{ferry_context_t, on};
use crate::engine::{engine_of, ferry_engine_t};
use crate::status::{ferry_status_t, guard};
use ferry_btl::Pollers;
use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::IntoRawFd;
use std::time::Duration;

/// Makes progress until nothing is left to do or the time is spent. No handler starts after that,
/// except that each call makes some progress. `events` may be NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_progress_for(
    context: Option<&ferry_context_t>,
    nanoseconds: u64,
    events: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    on(context, |context| {
        let count = context.progress_for(Duration::from_nanos(nanoseconds))?;
        events.map(|events| events.write(count));
        Ok(())
    })
}

/// Gives a descriptor that becomes readable, after ferry_prepare_to_sleep, when the context needs
/// progress. Only poll it, and close it.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_context_descriptor(
    context: Option<&ferry_context_t>,
    descriptor: Option<&mut MaybeUninit<c_int>>,
) -> ferry_status_t {
    on(context, |context| {
        give(descriptor, "descriptor", || Ok(context.descriptor()?.into_raw_fd()))
    })
}

/// Gives how long the caller may sleep on the descriptor before it makes progress again; 0 means now.
/// Call it before each sleep.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_prepare_to_sleep(
    context: Option<&ferry_context_t>,
    nanoseconds: Option<&mut MaybeUninit<u64>>,
) -> ferry_status_t {
    on(context, |context| {
        give(nanoseconds, "nanoseconds", || Ok(context.prepare_to_sleep()?.as_nanos() as u64))
    })
}

/// Threads that make progress, and run handlers, on some shared contexts.
pub struct ferry_pollers_t(Pollers);

/// Starts `threads` threads that poll the shared contexts with these `count` ids. They
/// spin briefly when idle, and then sleep.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_pollers_start(
    engine: Option<&ferry_engine_t>,
    threads: usize,
    ids: *const u32,
    count: usize,
    pollers: Option<&mut MaybeUninit<*mut ferry_pollers_t>>,
) -> ferry_status_t {
    guard(|| {
        give(pollers, "pollers", || {
            // SAFETY: the caller's promise.
            let ids = unsafe { slice(ids, count, "ids")? };
            let ids = Vec::from_iter(ids.iter().map(|&id| id as usize));
            boxed(ferry_pollers_t(engine_of(engine)?.spawn_pollers(threads, &ids)?))
        })
    })
}

/// Fails with the first error that their progress has met since the last call. They go on.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_pollers_check(pollers: Option<&ferry_pollers_t>) -> ferry_status_t {
    guard(|| Ok(given(pollers, "pollers")?.0.take_error()?))
}

/// Waits for the handlers that are running, frees the handle, and fails as ferry_pollers_check.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_pollers_stop(pollers: Option<Box<ferry_pollers_t>>) -> ferry_status_t {
    guard(|| Ok(given(pollers, "pollers")?.0.stop()?))
}
