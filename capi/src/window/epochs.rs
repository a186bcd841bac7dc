//! Synchronisation on windows.

use super::{ferry_window_t, on_window, with_via};
use crate::arguments::{give, given, slice};
use crate::context::ferry_context_t;
use crate::rdma::one_or_all;
use crate::status::ferry_status_t::FERRY_OK;
use crate::status::{Outcome, ferry_status_t, guard, invalid};
use ferry_rma::Lock;
use ferry_rma::raw::Assertions;
use std::mem::MaybeUninit;

/// What a program knows about an epoch, as in MPI. A call takes 0 or several, joined by `|`.
#[repr(C)]
pub enum ferry_assertion_t {
    /// No lock conflicts with this one; or the matching posts have been called.
    FERRY_NO_CHECK = 1,
    /// On every rank, the fence completes no operation.
    FERRY_NO_PRECEDE = 2,
    /// Nobody puts to or accumulates into this rank's part in the epoch.
    FERRY_NO_PUT = 4,
    /// This rank has not stored to its part since the last synchronisation.
    FERRY_NO_STORE = 8,
    /// On every rank, the fence begins no epoch.
    FERRY_NO_SUCCEED = 16,
}

/// The kind of a lock on one rank's part.
#[repr(C)]
pub enum ferry_lock_t {
    /// Others may hold a shared lock at the same time.
    FERRY_LOCK_SHARED = 0,
    /// Nobody else holds a lock at the same time.
    FERRY_LOCK_EXCLUSIVE = 1,
}

#[inline]
fn asserted(bits: u32) -> Outcome<Assertions> {
    Assertions::from_bits(bits)
        .ok_or_else(|| invalid("`assertions` has a bit that is no ferry_assertion_t"))
}

/// Completes the epoch since the last fence on every rank, and begins the next. Collective.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_fence(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    assertions: u32,
) -> ferry_status_t {
    on_window(window, context, |window, via| Ok(window.fence(via, asserted(assertions)?)?))
}

/// Exposes this rank's part to `count` origins, each of which calls ferry_window_start.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_post(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    origins: *const usize,
    count: usize,
    assertions: u32,
) -> ferry_status_t {
    on_window(window, context, |window, via| {
        // SAFETY: the caller's promise.
        Ok(window.post(via, unsafe { slice(origins, count, "origins")? }, asserted(assertions)?)?)
    })
}

/// Opens an epoch for operations toward `count` targets. It waits until each has called
/// ferry_window_post.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_window_start(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    targets: *const usize,
    count: usize,
    assertions: u32,
) -> ferry_status_t {
    on_window(window, context, |window, via| {
        Ok(window.start(
            via,
            // SAFETY: the caller's promise.
            unsafe { slice(targets, count, "targets")? },
            asserted(assertions)?,
        )?)
    })
}

/// Ends the epoch of ferry_window_start, and tells its targets. Its operations no longer use the
/// caller's buffers.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_complete(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
) -> ferry_status_t {
    on_window(window, context, |window, via| Ok(window.complete(via)?))
}

/// Waits until every origin has completed, and ends the exposure.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_wait(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
) -> ferry_status_t {
    on_window(window, context, |window, via| Ok(window.wait(via)?))
}

/// Ends the exposure of ferry_window_post if every origin has completed, and never waits. `ended`
/// tells whether it did.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_test(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    ended: Option<&mut MaybeUninit<bool>>,
) -> ferry_status_t {
    guard(|| {
        give(ended, "ended", || {
            with_via(context, |via| Ok(given(window, "window")?.0.test(via)?))
        })
    })
}

/// Opens an epoch on `rank` with a ferry_lock_t. The lock is taken at once if the rank shares memory
/// with this one, and else before the epoch's first operation takes effect.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_lock(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    rank: usize,
    lock: u32,
    assertions: u32,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| {
            let lock = *[Lock::Shared, Lock::Exclusive]
                .get(lock as usize)
                .ok_or_else(|| invalid("`lock` is no ferry_lock_t"))?;
            Ok(window.lock(via, rank, lock, asserted(assertions)?)?)
        },
    )
}

/// Completes the operations toward `rank`, and ends its epoch.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_unlock(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    rank: usize,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| Ok(window.unlock(via, rank)?),
    )
}

/// Opens an epoch with a shared lock on every rank.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_lock_all(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    assertions: u32,
) -> ferry_status_t {
    on_window(window, context, |window, via| Ok(window.lock_all(via, asserted(assertions)?)?))
}

/// Completes all operations, and ends the epoch of ferry_window_lock_all.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_unlock_all(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
) -> ferry_status_t {
    on_window(window, context, |window, via| Ok(window.unlock_all(via)?))
}

/// Under a lock, waits until the operations toward `rank`, or FERRY_ALL_RANKS, are done at both
/// ends, and fails with the first error of those that had no completion.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_flush(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    rank: i64,
) -> ferry_status_t {
    if window.is_some_and(|window| window.0.try_flush(rank as usize)) {
        FERRY_OK
    } else {
        flush(window, context, rank)
    }
}

#[inline(never)]
extern "C" fn flush(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    rank: i64,
) -> ferry_status_t {
    on_window(
        window,
        context,
        #[inline(always)]
        move |window, via| Ok(window.flush(via, one_or_all(rank))?),
    )
}

/// As ferry_window_flush, but only until the operations no longer use the caller's buffers.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_flush_local(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    rank: i64,
) -> ferry_status_t {
    if window.is_some_and(|window| window.0.try_flush(rank as usize)) {
        FERRY_OK
    } else {
        flush_local(window, context, rank)
    }
}

#[inline(never)]
extern "C" fn flush_local(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    rank: i64,
) -> ferry_status_t {
    on_window(window, context, |window, via| Ok(window.flush_local(via, one_or_all(rank))?))
}

/// As ferry_window_flush, for the operations of the calling thread's context alone.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_flush_own(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    rank: i64,
) -> ferry_status_t {
    on_window(window, context, |window, via| Ok(window.flush_own(via, one_or_all(rank))?))
}

/// Orders this process's loads and stores of its own part against the operations of others.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_sync(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
) -> ferry_status_t {
    on_window(window, context, |window, via| Ok(window.sync(via)?))
}

/// Waits until a signal of this rank is at least `value`, which may be 0, and gives it.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_window_wait_signal(
    window: Option<&ferry_window_t>,
    context: Option<&ferry_context_t>,
    signal: usize,
    value: u64,
    seen: Option<&mut MaybeUninit<u64>>,
) -> ferry_status_t {
    guard(|| {
        give(seen, "seen", || {
            with_via(context, |via| {
                Ok(given(window, "window")?.0.wait_signal(via, signal, value)?)
            })
        })
    })
}
