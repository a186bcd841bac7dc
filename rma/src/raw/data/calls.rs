//! Operations that the target applies: cut into calls, each with as many blocks as fit.

use super::Operation;
use super::work::STRIDED;
use crate::datatype::Stride;
use crate::raw::epoch::Deferred;
use crate::raw::service::code;
use crate::raw::target::Target;
use crate::{Error, Result};
use ferry_btl::{Answer, Context, Question};
use std::ops::Range;
use zerocopy::IntoBytes;

/// Every scalar's size divides this, so no cut splits an element.
const CUT: usize = 64;

fn limit_of(context: &mut Context, target: &Target) -> Result<usize> {
    Ok(context.call_limit(&target.segment)? / CUT * CUT)
}

impl Operation<'_> {
    /// A target refuses or carries out such an operation as a whole.
    pub(super) fn is_one_call(&self, context: &mut Context, target: &Target) -> Result<bool> {
        let limit = limit_of(context, target)?;
        Ok(match self.run() {
            Some(_) => self.len <= limit,
            None => self.next_strides(0, limit, &mut Vec::new()) == self.len,
        })
    }

    /// Asks the target of a dynamic window whether all that it touches is attached.
    pub(super) fn check_attached(&self, context: &mut Context, target: &Target) -> Result<()> {
        let most = limit_of(context, target)? / Stride::WIRE_SIZE;
        let mut check = |strides: &[Stride]| {
            let question = Question::new(code::CHECK, 0);
            Ok(context.call(&target.segment, question, strides.as_bytes(), &mut [])?)
        };
        // Mostly the gaps are attached too, and then one trip does for any number of blocks.
        match check(&[Stride::new(self.span.start, self.span.len(), 0, 1)]) {
            Err(Error::NotAttached) => {}
            checked => return checked,
        }
        let strides = self.place.datatype.strides(self.place.count, 0..self.len);
        let mut strides =
            strides.map(|it| Stride { offset: it.offset.wrapping_add(self.start), ..it });
        loop {
            match Vec::from_iter(strides.by_ref().take(most)) {
                none if none.is_empty() => return Ok(()),
                some => check(&some)?,
            }
        }
    }

    /// Sends the packed stream from `start` on.
    ///
    /// # Safety
    /// The contract of the operations.
    pub(super) unsafe fn send_calls(
        &self,
        context: &mut Context,
        target: &Target,
        mut start: usize,
    ) -> Result<()> {
        let limit = limit_of(context, target)?;
        let (run, mut strides) = (self.run(), Vec::new());
        while start < self.len {
            let (question, end) = match run {
                Some(run) => {
                    let question = Question::new(self.action.encode(), run as u64 + start as u64);
                    (question, self.len.min(start + limit))
                }
                None => {
                    let end = self.next_strides(start, limit, &mut strides);
                    (Question::new(self.action.encode() | STRIDED, strides.len() as u64), end)
                }
            };
            let (wire, len) = (strides.as_bytes(), end - start);
            let question = question.body(wire.len() + self.action.source_len(len));
            let question = question.reply(if self.action.fetches() { len } else { 0 });
            // SAFETY: the caller's promise, and `fill` writes the whole body.
            unsafe {
                let fill = |body: *mut u8| {
                    if !wire.is_empty() {
                        body.copy_from_nonoverlapping(wire.as_ptr(), wire.len());
                    }
                    self.pack(start..end, body.add(wire.len()));
                };
                context.start_call(
                    &target.segment,
                    question,
                    fill,
                    self.answer(start..end),
                    self.done,
                )?;
            }
            start = end;
        }
        Ok(())
    }

    /// The strides from `start` on that fit a call with their data. Returns where they end.
    fn next_strides(&self, start: usize, limit: usize, strides: &mut Vec<Stride>) -> usize {
        let (range, mut end) = (start..self.len.min(start + limit - CUT), start);
        strides.clear();
        for stride in self.place.datatype.strides(self.place.count, range) {
            let next = end + stride.block * stride.count;
            if (strides.len() + 1) * Stride::WIRE_SIZE + self.action.source_len(next - start)
                > limit
            {
                break;
            }
            strides.push(Stride { offset: stride.offset.wrapping_add(self.start), ..stride });
            end = next;
        }
        end
    }

    /// # Safety
    /// The result stays writable until the answer has come.
    #[inline]
    unsafe fn answer(&self, range: Range<usize>) -> Answer {
        match self.result.run() {
            _ if !self.action.fetches() => Answer::None,
            Some(run) => Answer::Into(run.wrapping_add(range.start)),
            None => {
                let (datatype, count) = (self.result.datatype.clone(), self.result.count);
                let base = self.result.base.expose_provenance();
                // SAFETY: the caller's promise, and the engine checks the reply's length.
                Answer::With(Box::new(move |bytes| unsafe {
                    let base = std::ptr::with_exposed_provenance_mut(base);
                    datatype.unpack(base, count, range, bytes.as_ptr());
                }))
            }
        }
    }

    /// Has it travel with the request for its lock. False if it does not fit that.
    ///
    /// # Safety
    /// The contract of the operations.
    pub(crate) unsafe fn defer(&self, deferred: &mut Deferred) -> bool {
        let (Some(run), Some(result)) = (self.run(), self.result.run()) else {
            return false;
        };
        let reply_len = if self.action.fetches() { self.len } else { 0 };
        let body = deferred.add(
            self.action.encode(),
            run,
            self.action.source_len(self.len),
            result,
            reply_len,
        );
        // SAFETY: the caller's promise, and the body has the source's length.
        body.map(|body| unsafe { self.pack(0..self.len, body.as_mut_ptr()) }).is_some()
    }

    /// Whether somebody is going to wait for it without a flush.
    pub(crate) fn is_awaited(&self) -> bool {
        self.done.is_some() && self.action.fetches()
    }
}
