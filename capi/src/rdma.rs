//! Put, get and atomics on regions.

use crate::arguments::{check_buffer, give, given};
use crate::context::{completion_of, ferry_completion_t, ferry_context_t, on};
use crate::memory::ferry_remote_t;
use crate::status::{Outcome, ferry_status_t, guard, invalid};
use ferry_btl::{AtomicOp, AtomicWord, Completion, Context, Remote};
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// In place of a rank, this means all of them.
pub const FERRY_ALL_RANKS: i64 = -1;

#[inline]
pub(crate) fn one_or_all(rank: i64) -> Option<usize> {
    (rank != FERRY_ALL_RANKS).then_some(rank as usize)
}

/// What an atomic does to its word.
#[repr(C)]
pub enum ferry_atomic_t {
    /// Wrapping addition.
    FERRY_ATOMIC_ADD = 0,
    /// Bitwise and.
    FERRY_ATOMIC_AND = 1,
    /// Bitwise or.
    FERRY_ATOMIC_OR = 2,
    /// Bitwise exclusive or.
    FERRY_ATOMIC_XOR = 3,
    /// Stores the operand.
    FERRY_ATOMIC_SWAP = 4,
    /// Changes nothing.
    FERRY_ATOMIC_LOAD = 5,
}

pub(crate) fn atomic_of(op: u32) -> Outcome<AtomicOp> {
    use AtomicOp::*;
    [Add, And, Or, Xor, Swap, Load]
        .get(op as usize)
        .copied()
        .ok_or_else(|| invalid("`op` is no ferry_atomic_t"))
}

/// Starts to write `length` bytes at `offset`. They are in use until `done`, which may be NULL, or
/// until a flush, local or not. They are there after a flush.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_put(
    context: Option<&ferry_context_t>,
    remote: Option<&ferry_remote_t>,
    offset: usize,
    source: *const c_void,
    length: usize,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on(context, |context| {
        check_buffer(source, length, "source")?;
        // SAFETY: the caller's promise.
        Ok(unsafe {
            context.start_put(
                &given(remote, "remote")?.0,
                offset,
                source.cast(),
                length,
                completion_of(done),
            )
        }?)
    })
}

/// Starts to read `length` bytes at `offset`. They are in `result` when `done`, which may be NULL,
/// or after a flush, local or not.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_get(
    context: Option<&ferry_context_t>,
    remote: Option<&ferry_remote_t>,
    offset: usize,
    result: *mut c_void,
    length: usize,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on(context, |context| {
        check_buffer(result, length, "result")?;
        // SAFETY: the caller's promise.
        Ok(unsafe {
            context.start_get(
                &given(remote, "remote")?.0,
                offset,
                result.cast(),
                length,
                completion_of(done),
            )
        }?)
    })
}

/// Gives how many bytes one put or get, or any atomic, could move now. Beyond that, the call waits
/// for the target to catch up.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_room(
    context: Option<&ferry_context_t>,
    remote: Option<&ferry_remote_t>,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    on(context, |context| give(bytes, "bytes", || Ok(context.room(&given(remote, "remote")?.0)?)))
}

struct Atomic<'a> {
    remote: &'a Remote,
    offset: usize,
    /// `None` for a compare-and-swap.
    op: Option<AtomicOp>,
    old: *mut c_void,
    done: Option<&'a Completion>,
}

impl Atomic<'_> {
    /// # Safety
    /// `old` is null or has `width` bytes.
    unsafe fn start(
        &self,
        context: &mut Context,
        width: usize,
        operand: u64,
        expected: u64,
    ) -> Outcome {
        // SAFETY: the caller's promise.
        unsafe {
            match width {
                4 => self.start_on(context, operand as u32, expected as u32),
                8 => self.start_on(context, operand, expected),
                _ => Err(invalid(format_args!("an atomic has 4 or 8 bytes, not {width}"))),
            }
        }
    }

    unsafe fn start_on<W: AtomicWord>(
        &self,
        context: &mut Context,
        operand: W,
        expected: W,
    ) -> Outcome {
        let Self { remote, offset, op, old, done } = *self;
        // SAFETY: as for `start`.
        Ok(unsafe {
            match op {
                Some(op) if old.is_null() => context.atomic(remote, offset, op, operand),
                Some(op) => {
                    context.start_fetch_atomic(remote, offset, op, operand, old.cast(), done)
                }
                None => {
                    context.start_compare_swap(remote, offset, expected, operand, old.cast(), done)
                }
            }
        }?)
    }
}

/// Starts a ferry_atomic_t on the aligned word of `width` bytes, 4 or 8, at `offset`. Unless `old`
/// is NULL, it gets the word's old value as the result of ferry_get does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_atomic(
    context: Option<&ferry_context_t>,
    remote: Option<&ferry_remote_t>,
    offset: usize,
    width: usize,
    op: u32,
    operand: u64,
    old: *mut c_void,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on(context, |context| {
        let op = atomic_of(op)?;
        let atomic = Atomic {
            remote: &given(remote, "remote")?.0,
            offset,
            op: Some(op),
            old,
            done: completion_of(done),
        };
        // SAFETY: the caller's promise.
        unsafe { atomic.start(context, width, operand, 0) }
    })
}

/// Works like ferry_atomic: stores `value` if the word is `expected`. `old` is needed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_compare_swap(
    context: Option<&ferry_context_t>,
    remote: Option<&ferry_remote_t>,
    offset: usize,
    width: usize,
    expected: u64,
    value: u64,
    old: *mut c_void,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on(context, |context| {
        check_buffer(old, 1, "old")?;
        let atomic = Atomic {
            remote: &given(remote, "remote")?.0,
            offset,
            op: None,
            old,
            done: completion_of(done),
        };
        // SAFETY: the caller's promise.
        unsafe { atomic.start(context, width, value, expected) }
    })
}

/// Waits until the puts, gets and atomics of this context toward `rank`, or FERRY_ALL_RANKS, are
/// done at both ends, and fails with the first error of those that had no completion. With the bound
/// handle it covers every bound and shared context.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_flush(context: Option<&ferry_context_t>, rank: i64) -> ferry_status_t {
    match (context.filter(|context| context.is_bound()), one_or_all(rank)) {
        (Some(bound), rank) => guard(|| Ok(bound.engine.flush_shared(rank)?)),
        (None, Some(rank)) => on(context, |context| Ok(context.flush(rank)?)),
        (None, None) => on(context, |context| Ok(context.flush_all()?)),
    }
}

/// Works like ferry_flush, but only until the operations no longer use the caller's buffers.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_flush_local(
    context: Option<&ferry_context_t>,
    rank: i64,
) -> ferry_status_t {
    match context.filter(|context| context.is_bound()) {
        Some(bound) => guard(|| Ok(bound.engine.flush_shared_local(one_or_all(rank))?)),
        None => on(context, |context| Ok(context.flush_local(one_or_all(rank))?)),
    }
}

/// Starts to flush what this context has started toward `rank`, or toward FERRY_ALL_RANKS, and does
/// not wait. `done` ends when those operations have taken effect.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_start_flush(
    context: Option<&ferry_context_t>,
    rank: i64,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on(context, |context| {
        given(done, "done").map(|done| context.start_flush(one_or_all(rank), &done.0))
    })
}

/// Puts, gets and atomics that this context starts toward a rank after this take effect after
/// those that it started toward that rank before.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_fence(context: Option<&ferry_context_t>) -> ferry_status_t {
    on(context, |context| Ok(context.fence()?))
}
