//! Operations that the target applies: cut into calls, each with as many blocks as fit.

use super::Target;
use crate::Result;
use crate::datatype::Stride;
use crate::op::Operation;
use crate::op::wire::code;
use ferry_btl::{Answer, Context, Question};
use std::ops::Range;
use zerocopy::IntoBytes;

/// Every scalar's size divides this, so no cut splits an element.
const CUT: usize = 64;

impl Target {
    pub(super) fn call_limit(&self, context: &mut Context) -> Result<usize> {
        Ok(context.call_limit(&self.segment)? / CUT * CUT)
    }

    /// Sends the packed stream from `start` on.
    ///
    /// # Safety
    /// The contract of the operations.
    pub(super) unsafe fn send_calls(
        &self,
        context: &mut Context,
        operation: &Operation<'_>,
        mut start: usize,
    ) -> Result<()> {
        let (action, mut strides) = (operation.action, Vec::new());
        while start < operation.len {
            let end = next_call(operation, start, self.call_limit(context)?, &mut strides);
            let question = match operation.run() {
                Some(run) => Question::new(action.encode(), run as u64 + start as u64),
                None => Question::new(action.encode() | code::STRIDED, strides.len() as u64),
            };
            let (wire, len) = (strides.as_bytes(), end - start);
            let question = question.body(wire.len() + action.source_len(len));
            let question = question.reply(action.result_len(len));
            // SAFETY: the caller's promise, and `fill` writes the whole body.
            unsafe {
                let fill = |body: *mut u8| {
                    ferry_btl::racing::copy(wire.as_ptr(), body, wire.len());
                    operation.pack(start..end, body.add(wire.len()));
                };
                match (operation.source.run(), answer(operation, start..end)) {
                    (Some(source), Answer::None) if wire.is_empty() => {
                        context.send_call(&self.segment, question, source.wrapping_add(start))?
                    }
                    (_, answer) => {
                        context.start_call(&self.segment, question, fill, answer, operation.done)?
                    }
                }
            }
            start = end;
        }
        Ok(())
    }
}

/// Returns where the call ends that carries the packed stream from `start` on in `limit` bytes.
/// Unless the bytes are adjacent, it leaves their strides in `strides`.
pub(super) fn next_call(
    operation: &Operation<'_>,
    start: usize,
    limit: usize,
    strides: &mut Vec<Stride>,
) -> usize {
    if operation.run().is_some() {
        return operation.len.min(start + limit);
    }
    let mut end = start;
    strides.clear();
    for stride in operation.strides(start..operation.len.min(start + limit - CUT)) {
        let next = end + stride.block * stride.count;
        let source_len = operation.action.source_len(next - start);
        if (strides.len() + 1) * Stride::WIRE_SIZE + source_len > limit {
            break;
        }
        strides.push(stride);
        end = next;
    }
    end
}

/// # Safety
/// The result stays writable until the answer has come.
#[inline]
unsafe fn answer(operation: &Operation<'_>, range: Range<usize>) -> Answer {
    let result = &operation.result;
    match result.run() {
        _ if !operation.action.fetches() => Answer::None,
        Some(run) => Answer::Into(run.wrapping_add(range.start)),
        None => {
            let (datatype, count) = (result.datatype.clone(), result.count);
            let base = result.base.expose_provenance();
            // SAFETY: the caller's promise, and the engine checks the reply's length.
            Answer::With(Box::new(move |bytes| unsafe {
                let base = std::ptr::with_exposed_provenance_mut(base);
                datatype.unpack(base, count, range, bytes.as_ptr());
            }))
        }
    }
}
