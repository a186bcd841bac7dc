//! Puts, gets and atomics that never wait.

use crate::base::Direction;
use crate::base::bytes::Span;
use crate::endpoint::Payload;
use crate::endpoint::rma::backlog::{self, Blocks, Work};
use crate::{AtomicOp, Block, Completion, Context, Error, Port, Posted, Region, Remote, Result};

/// What [`Context::post_operation`] does between local memory and a peer's region.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Operation<'a> {
    /// Writes these blocks, in any order. It is done when they are at the target.
    Put(&'a [Block]),
    /// Reads these blocks, in any order.
    Get(&'a [Block]),
    /// Applies the operation, with the operand, to the remote word of a block of 4 or 8 bytes. The
    /// local word gets the old value.
    Atomic(Block, AtomicOp, u64),
    /// As an atomic that stores `new` if the remote word is `expected`.
    #[allow(missing_docs, reason = "the variant explains them")]
    CompareSwap { word: Block, expected: u64, new: u64 },
}

impl Context {
    /// Starts an operation between two regions, and never waits. `done` counts it until it is over, and
    /// gets its error; a flush covers it too. The engine keeps `local`'s memory meanwhile.
    ///
    /// After [`Posted::Queued`] it advances as this context makes progress. It is [`Posted::Busy`] while
    /// `max_outstanding` operations toward that rank wait for their turn. Short blocks travel together.
    pub fn post_operation(
        &mut self,
        remote: &Remote,
        local: &Region,
        operation: Operation<'_>,
        done: &Completion,
    ) -> Result<Posted> {
        let (bytes, keeper) =
            (Span { ptr: local.as_ptr(), len: local.len() }, Payload::Owned(local.keeper()));
        // SAFETY: the operation keeps the memory, unless whoever registered it has vouched for that.
        unsafe { self.post_keeping(remote, (bytes, keeper), operation, done, true) }
    }

    /// As [`Self::post_operation`], with `len` bytes of the caller's memory, which may be a GPU's. An
    /// atomic waits if its old value goes to a GPU, or if a [NIC](Self::with_nic_atomics) applies it.
    ///
    /// # Safety
    /// The blocks stay readable for a put, and else writable and unused, until `done` is.
    pub unsafe fn post_operation_at(
        &mut self,
        remote: &Remote,
        local: *mut u8,
        len: usize,
        operation: Operation<'_>,
        done: &Completion,
    ) -> Result<Posted> {
        // SAFETY: the caller's promise.
        unsafe {
            self.post_keeping(
                remote,
                (Span { ptr: local, len }, Payload::Borrowed),
                operation,
                done,
                true,
            )
        }
    }

    /// # Safety
    /// As for [`Self::post_operation_at`].
    pub(super) unsafe fn post_keeping(
        &mut self,
        remote: &Remote,
        (local, keeper): (Span, Payload),
        operation: Operation<'_>,
        done: &Completion,
        may_be_busy: bool,
    ) -> Result<Posted> {
        let (direction, blocks) = match &operation {
            Operation::Put(blocks) => (Direction::Put, *blocks),
            Operation::Get(blocks) => (Direction::Get, *blocks),
            Operation::Atomic(word, ..) | Operation::CompareSwap { word, .. } => {
                (Direction::Put, std::slice::from_ref(word))
            }
        };
        let process = self.core.endpoints.io.res.process.clone();
        process.check_open().and(remote.check_opener(&process)).and(remote.peer.check())?;
        remote.check_direction(direction)?;
        for &Block { local: offset, remote: theirs, len } in blocks {
            remote.locate(theirs, len)?;
            if offset.checked_add(len).is_none_or(|end| end > local.len) {
                return Err(Error::OutOfBounds { offset, len, size: local.len });
            }
        }
        let id = self.core.endpoints.table.at(&process, Port::service(remote.rank()))?;
        if may_be_busy && backlog::is_full(&self.core.endpoints, id) {
            return Ok(Posted::Busy);
        }
        let mut is_done = false;
        self.counted(Some(done), |context, hold| {
            let Some(hold) = hold else { return Ok(()) };
            context.core.res().completions.listeners(hold).payload = keeper;
            // SAFETY: the caller's promise, and the blocks were just checked.
            unsafe {
                match operation {
                    Operation::Atomic(word, op, operand) => {
                        context.post_atomic(remote, (local, word), Some(op), [operand; 2], hold)?
                    }
                    Operation::CompareSwap { word, expected, new } => {
                        context.post_atomic(remote, (local, word), None, [new, expected], hold)?
                    }
                    _ => backlog::post(
                        &mut context.core.endpoints,
                        id,
                        Work::Blocks(Blocks::new(direction, remote, local, blocks)),
                        hold,
                    ),
                }
            }
            let completions = &context.core.res().completions;
            is_done = completions.is_last(hold) && completions.error(hold).is_none();
            Ok(())
        })?;
        Ok(if is_done { Posted::Done } else { Posted::Queued })
    }

    /// Gives up the puts, gets and atomics that `done` counts and that were posted on this context, or
    /// are its futures. What has not left yet never does, and those operations end with
    /// [`Error::Cancelled`]. Others, and messages, take their course.
    ///
    /// As always, a buffer is free when `done` is done, and no sooner. That takes an answer from the
    /// target if pieces are under way. To end those too, [remove the peer](crate::Engine::remove_peer).
    pub fn cancel(&mut self, done: &Completion) {
        if crate::base::fork::check().is_ok() {
            backlog::cancel(&mut self.core.endpoints, done);
            self.core.endpoints.settle();
        }
    }
}
