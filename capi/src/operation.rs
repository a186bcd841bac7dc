//! Puts, gets and atomics that never wait.

use crate::arguments::{check_buffer, give, given, growable, slice};
use crate::context::{ferry_completion_t, ferry_context_t, on};
use crate::frame::ferry_posted_t;
use crate::memory::ferry_remote_t;
use crate::rdma::atomic_of;
use crate::status::{ferry_status_t, invalid};
use ferry_btl::{Block, Operation};
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// Adjacent bytes of a transfer.
#[repr(C)]
pub struct ferry_block_t {
    /// Their offset in the local memory.
    pub local: usize,
    /// Their offset in the peer's region.
    pub remote: usize,
    /// How many they are.
    pub length: usize,
}

/// What an operation does with its blocks.
#[repr(C)]
pub enum ferry_verb_t {
    /// Writes them, in any order. It is done when they are at the target.
    FERRY_VERB_PUT = 0,
    /// Reads them, in any order.
    FERRY_VERB_GET = 1,
    /// Applies `op` to the remote word of one block of 4 or 8 bytes. The local word gets the old value.
    FERRY_VERB_ATOMIC = 2,
    /// As an atomic that stores `operand` if the remote word is `expected`.
    FERRY_VERB_COMPARE_SWAP = 3,
}

/// An operation between local memory and a peer's region. Zero it, and set `size` and what you need.
#[repr(C)]
pub struct ferry_operation_t {
    /// sizeof(ferry_operation_t).
    pub size: usize,
    /// A ferry_verb_t.
    pub verb: u32,
    /// For an atomic, a ferry_atomic_t.
    pub op: u32,
    /// The local memory, which may be a GPU's. Its blocks are in use until the operation is done.
    pub local: *mut c_void,
    /// Its length.
    pub local_length: usize,
    /// The list is free on return.
    pub blocks: *const ferry_block_t,
    /// How many there are.
    pub block_count: usize,
    /// For an atomic or a compare-and-swap.
    pub operand: u64,
    /// For a compare-and-swap.
    pub expected: u64,
}

/// Starts an operation, and never waits. `done` counts it until it is over, and gets its error; a flush
/// covers it too. One that is queued advances as this context makes progress. It is busy while
/// `max_outstanding` operations toward that rank wait for their turn. Short blocks travel together.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_post_operation(
    context: Option<&ferry_context_t>,
    remote: Option<&ferry_remote_t>,
    operation: *const ferry_operation_t,
    done: Option<&ferry_completion_t>,
    posted: Option<&mut MaybeUninit<ferry_posted_t>>,
) -> ferry_status_t {
    // SAFETY: the caller's promise, all zeros are an operation, and both kinds of block have one layout.
    on(context, |context| unsafe {
        give(posted, "posted", || {
            given((!operation.is_null()).then_some(()), "operation")?;
            let it = growable(operation, "operation")?;
            check_buffer(it.local, it.local_length, "local")?;
            let operation =
                match (it.verb, slice(it.blocks.cast::<Block>(), it.block_count, "blocks")?) {
                    (0, blocks) => Operation::Put(blocks),
                    (1, blocks) => Operation::Get(blocks),
                    (2, &[word]) => Operation::Atomic(word, atomic_of(it.op)?, it.operand),
                    (3, &[word]) => {
                        Operation::CompareSwap { word, expected: it.expected, new: it.operand }
                    }
                    (2 | 3, _) => return Err(invalid("an atomic has exactly one block")),
                    _ => return Err(invalid("`verb` is no ferry_verb_t")),
                };
            let (remote, done) = (&given(remote, "remote")?.0, &given(done, "done")?.0);
            Ok(context
                .post_operation_at(remote, it.local.cast(), it.local_length, operation, done)?
                .into())
        })
    })
}

/// Gives up the operations that `done` counts and that were posted on this context. What has not left
/// yet never does, and those operations end with FERRY_ERROR_CANCELLED. Others take their course.
///
/// As always, memory is free when `done` is done, and no sooner. That takes an answer from the target
/// if pieces are under way. To end those too, call ferry_engine_remove_peer.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_cancel(
    context: Option<&ferry_context_t>,
    done: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on(context, |context| given(done, "done").map(|done| context.cancel(&done.0)))
}
