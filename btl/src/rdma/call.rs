//! One-sided operations of the embedder's own design: a region's [`Service`] carries them out, in
//! order with the origin's other requests, even while the target computes.

use super::Answer;
use crate::context::{Counter, LinkId};
use crate::error::contain;
use crate::wire::{Request, verb};
use crate::{Completion, Context, Error, Port, Rank, Remote, Result};

/// Answers the calls to a [`Region`](crate::Region).
pub trait Service: Send + Sync + 'static {
    /// Runs inside UCT's progress, on any thread of the target, one call at a time. It must not
    /// block or call into the engine. Dropping any of the engine's regions waits for it.
    fn serve(&self, call: &mut Call<'_>) -> Outcome;
}

/// One call, as its [`Service`] sees it. All that comes from the origin is unchecked.
#[non_exhaustive]
pub struct Call<'a> {
    /// The rank that calls.
    pub origin: Rank,
    /// The region's first byte.
    pub memory: *mut u8,
    /// The region's size.
    pub len: usize,
    /// As in the [`Question`].
    pub code: u16,
    /// As in the [`Question`].
    pub argument: u64,
    /// What the origin wrote; not aligned.
    pub body: &'a [u8],
    /// Zeroed room for the reply; not aligned.
    pub reply: &'a mut [u8],
    /// 0 at first, and kept for as long as the call is [tried again](Outcome::Again).
    pub memo: &'a mut u64,
}

/// What a [`Service`] made of a call.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It is carried out.
    Done,
    /// It cannot be yet. The origin's later requests wait with it, unless it is
    /// [aside](Question::aside).
    Again,
    /// The origin gets [`Error::Refused`] with this code.
    Refused(u8),
}

/// What an origin asks of a [`Service`].
#[derive(Clone, Copy, Debug)]
pub struct Question {
    pub(crate) code: u16,
    pub(crate) argument: u64,
    pub(crate) body_len: usize,
    pub(crate) reply_len: usize,
    pub(crate) aside: bool,
    pub(crate) follows_earlier: bool,
    pub(crate) precedes_later: bool,
}

impl Question {
    /// One with no body and an empty reply. The service gives the numbers their meaning.
    #[inline]
    pub fn new(code: u16, argument: u64) -> Self {
        Self {
            code,
            argument,
            body_len: 0,
            reply_len: 0,
            aside: false,
            follows_earlier: false,
            precedes_later: false,
        }
    }

    /// With a body of this many bytes.
    #[inline]
    pub fn body(self, body_len: usize) -> Self {
        Self { body_len, ..self }
    }

    /// With a reply of this many bytes.
    #[inline]
    pub fn reply(self, reply_len: usize) -> Self {
        Self { reply_len, ..self }
    }

    /// While it waits, later requests overtake it, and a flush does not wait for it. That holds for
    /// 1024 waiting calls of one context toward one rank; further ones wait in line.
    #[inline]
    pub fn aside(self) -> Self {
        Self { aside: true, ..self }
    }

    /// A length that no frame could hold stays too long.
    #[inline(always)]
    fn to(self, remote: &Remote) -> Request {
        let short = |len| u32::try_from(len).unwrap_or(u32::MAX);
        let verb = if self.aside { verb::CALL_ASIDE } else { verb::CALL };
        Request {
            body_len: short(self.body_len),
            reply_len: short(self.reply_len),
            detail: self.code,
            ..Request::to(remote, verb, self.argument as usize)
        }
    }
}

impl Context {
    /// The longest body, and the longest reply, of a call to this region: at least 800 bytes.
    #[inline]
    pub fn call_limit(&mut self, to: &Remote) -> Result<usize> {
        self.stream_to(to).map(|id| self.core.body_limit(id))
    }

    /// Calls the service of a region, and waits for its reply. The buffers give the lengths.
    pub fn call(
        &mut self,
        to: &Remote,
        question: Question,
        body: &[u8],
        reply: &mut [u8],
    ) -> Result<()> {
        let (question, answer) =
            (question.body(body.len()).reply(reply.len()), Answer::Into(reply.as_mut_ptr()));
        // SAFETY: the body has the question's length, and the reply is waited for.
        self.blocking(|context, done| unsafe {
            let fill = |room: *mut u8| room.copy_from_nonoverlapping(body.as_ptr(), body.len());
            context.start_call(to, question, fill, answer, Some(done))
        })
    }

    /// Starts a call. `fill` writes the body into the outgoing batch. `done` counts the call only
    /// if it has an answer.
    ///
    /// # Safety
    /// `fill` writes the whole body. What the answer writes to is as the buffer of
    /// [`Self::start_get`], but for a call that is aside only `done` tells when it is free.
    #[inline(always)]
    pub unsafe fn start_call(
        &mut self,
        to: &Remote,
        question: Question,
        fill: impl FnOnce(*mut u8),
        answer: Answer,
        done: Option<&Completion>,
    ) -> Result<()> {
        let (id, request) = self.prepare_call(to, question)?;
        // SAFETY: the caller's promise.
        let room = unsafe { self.core.append(id, request, answer, done)? };
        if contain(|| fill(room)).is_err() {
            // The batch holds a request whose body is not written.
            std::process::abort();
        }
        if question.precedes_later {
            let stream = &mut self.core.links[id].stream;
            stream.fenced = stream.last();
        }
        Ok(())
    }

    /// Starts a call whose body lies ready, if that takes no wait. False if it has done nothing.
    /// A reply, if the question has one, goes to `reply`.
    ///
    /// # Safety
    /// `body` is readable for the question's length, and `reply` as for [`Self::start_call`].
    #[inline(always)]
    pub(crate) unsafe fn try_queue_call(
        &mut self,
        to: &Remote,
        question: Question,
        body: *const u8,
        reply: *mut u8,
    ) -> bool {
        let (core, request) = (&mut *self.core, question.to(to));
        let Some(id) = core.existing_link(Port::service(to.rank())) else { return false };
        let is_usable = !question.aside
            && !to.key.is_device()
            && to.opened_by == core.engine.id
            && !to.is_stale()
            && !crate::fork::is_child();
        // SAFETY: the caller's promise.
        is_usable && unsafe { core.try_appending(id, request, body, reply, true) }
    }

    /// On return the link has room for the request.
    #[inline(always)]
    fn prepare_call(&mut self, to: &Remote, question: Question) -> Result<(LinkId, Request)> {
        let id = self.stream_to(to)?;
        let (longer, limit) = (question.body_len.max(question.reply_len), self.core.body_limit(id));
        if longer > limit {
            return Err(too_long(longer, limit));
        }
        to.locate(0, 0)?;
        to.key.kind().allow_cpu("have a service; call a region in host memory")?;
        if question.follows_earlier && self.uses_side_links(to.rank()) {
            self.drain(Some(to.rank()), false)?;
        }
        self.make_room(id)?;
        let (lane, bytes) = (self.core.links[id].lane, question.body_len + question.reply_len);
        self.core.info.counters.operation(lane, Counter::Calls, bytes);
        Ok((id, question.to(to)))
    }

    /// Sends the requests that wait to travel together, without waiting for anything.
    #[inline]
    pub fn send_batches(&mut self) {
        self.core.send_all();
    }

    /// Waits until the transport has every request toward `rank`, so that they arrive even if this
    /// context is left alone.
    pub(crate) fn send_requests(&mut self, rank: Rank) -> Result<()> {
        let Some(id) = self.core.existing_link(Port::service(rank)) else {
            return Ok(());
        };
        self.core.send_batch(id, false);
        self.wait_for_operations(|context| {
            let mut links = context.core.rails.side_links(rank).chain([id]);
            !links.any(|id| context.core.links[id].is_backed_up())
        });
        self.core.links[id].check()
    }
}

#[cold]
fn too_long(len: usize, limit: usize) -> Error {
    Error::Invalid(format!("a call of {len} bytes is too long; split it into pieces of {limit}"))
}
