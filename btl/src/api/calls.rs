//! Calls: one-sided operations of the embedder's own design, which a region's
//! [`Service`](crate::Service) carries out.

use crate::base::bytes::Span;
use crate::base::error::contain;
use crate::base::{bytes, fork};
use crate::endpoint::rma::flush;
use crate::endpoint::rma::requests::{WORTH_A_FRAME, body_limit};
use crate::endpoint::{Endpoint, EndpointId, LONGEST_BATCHED, way};
use crate::proto::completions::Hold;
use crate::wire::{Request, verb};
use crate::{Answer, Completion, Context, Counter, Error, Port, Remote, Result};

/// What an origin asks of a [`Service`](crate::Service).
#[derive(Clone, Copy, Debug)]
pub struct Question {
    code: u16,
    argument: u64,
    body_len: usize,
    reply_len: usize,
    aside: bool,
    follows_earlier: bool,
    precedes_later: bool,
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

    /// The call takes effect after every put, get, atomic and call that its context has started
    /// toward that rank, whichever lane they took. Starting it may wait for them.
    #[inline]
    pub fn fence(self) -> Self {
        Self { follows_earlier: true, ..self }
    }

    /// As [`Self::fence`], and those that the context starts toward that rank later take effect
    /// after it, unless they are loads and stores of mapped memory. Nothing waits for the call's
    /// acknowledgement until an operation takes a lane that could overtake it.
    #[inline]
    pub fn full_fence(self) -> Self {
        Self { precedes_later: true, ..self.fence() }
    }

    /// Its lengths are within the call limit.
    #[inline(always)]
    fn request(self, to: &Remote) -> Request {
        let request = to.request(
            if self.aside { verb::CALL_ASIDE } else { verb::CALL },
            self.argument as usize,
        );
        Request {
            body_len: self.body_len as u32,
            reply_len: self.reply_len as u32,
            detail: self.code,
            ..request
        }
    }
}

impl Context {
    /// The endpoint that carries the requests for a region.
    #[inline]
    pub(super) fn endpoint_for(&mut self, remote: &Remote) -> Result<EndpointId> {
        remote.check_opener(self.core.process())?;
        let id = self.core.endpoints.to(Port::service(remote.rank()))?;
        self.core.endpoints[id].link.check().map(|()| id)
    }

    /// Waits until one more request may start.
    #[inline(always)]
    pub(super) fn make_room(&mut self, id: EndpointId) -> Result<()> {
        self.retry(|endpoints| endpoints[id].requests.has_room(&endpoints[id].link))
    }

    /// The longest body, and the longest reply, of a call to this region: at least 800 bytes.
    #[inline]
    pub fn call_limit(&mut self, to: &Remote) -> Result<usize> {
        self.endpoint_for(to).map(|id| body_limit(&self.core.endpoints[id].link))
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
            context.issue_call(to, question, fill, answer, Some(done))
        })
    }

    /// Starts a call. `fill` writes the body into the outgoing frame. `done` counts the call only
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
        let done = done.filter(|_| !matches!(answer, Answer::None));
        // SAFETY: the caller's promise.
        self.counted(done, |context, done| unsafe {
            context.issue_call(to, question, fill, answer, done)
        })
    }

    /// Starts a call that has no answer, and whose body lies ready. A long one leaves from there if
    /// the lane can take it so.
    ///
    /// # Safety
    /// `body` is readable for the question's length, and may be reused on return.
    pub unsafe fn send_call(
        &mut self,
        to: &Remote,
        question: Question,
        body: *const u8,
    ) -> Result<()> {
        let body = Span { ptr: body, len: question.body_len };
        if body.len <= LONGEST_BATCHED || question.precedes_later {
            // SAFETY: the caller's promise, and the whole body is written.
            return unsafe {
                self.issue_call(to, question, |room| body.copy_to(room), Answer::None, None)
            };
        }
        let (id, request) = (self.prepare_call(to, question)?, question.request(to));
        let (Endpoint { requests, link, .. }, io) = self.core.endpoints.get(id);
        // On a network, a later flush would take a packet of its own to ask.
        let acknowledge = !link.is_ring();
        // SAFETY: as above.
        unsafe {
            if !requests.try_send(link, io, request, body, acknowledge) {
                body.copy_to(requests.append(link, io, request, Answer::None, None));
            }
        }
        Ok(())
    }

    /// # Safety
    /// As for [`Self::start_call`].
    #[inline(always)]
    unsafe fn issue_call(
        &mut self,
        to: &Remote,
        question: Question,
        fill: impl FnOnce(*mut u8),
        answer: Answer,
        done: Option<&Hold>,
    ) -> Result<()> {
        let id = self.prepare_call(to, question)?;
        let (Endpoint { requests, link, .. }, io) = self.core.endpoints.get(id);
        let (request, mut fill) = (question.request(to), Some(fill));
        let mut fill = |room| {
            if contain(|| fill.take().map(|fill| fill(room))).is_err() {
                // The frame holds a request whose body is not written.
                std::process::abort();
            }
        };
        let is_worth_a_frame = question.body_len >= WORTH_A_FRAME && matches!(answer, Answer::None);
        if !is_worth_a_frame || !requests.try_write(link, io, request, &mut fill) {
            // SAFETY: the caller's promise.
            fill(unsafe { requests.append(link, io, request, answer, done) });
        }
        if question.precedes_later {
            requests.ledger.handle_fence();
        }
        Ok(())
    }

    /// On return the endpoint has room for the request.
    #[inline(always)]
    fn prepare_call(&mut self, to: &Remote, question: Question) -> Result<EndpointId> {
        let mut id = self.endpoint_for(to)?;
        let (longer, limit) =
            (question.body_len.max(question.reply_len), body_limit(&self.core.endpoints[id].link));
        if longer > limit {
            return Err(too_long(longer, limit));
        }
        to.locate(0, 0)?;
        // Requests keep their order, so only the backlog and the side endpoints could be overtaken.
        let endpoints = &self.core.endpoints;
        if question.follows_earlier
            && (endpoints[id].has_backlog()
                || !flush::toward(endpoints, to.rank()).skip(1).all(Endpoint::is_flushed))
        {
            self.drain(Some(to.rank()), false)?;
            id = self.endpoint_for(to)?;
        }
        self.make_room(id)?;
        let lane = self.core.endpoints[id].link.rail.lane;
        self.core.res().counters.operation(
            lane,
            Counter::Calls,
            question.body_len + question.reply_len,
        );
        Ok(id)
    }

    /// Starts a short call, if a request is now the best way to a few bytes of `to`'s owner that
    /// this process does not map. False if it has done nothing, and the caller takes another way.
    /// Whether `to` itself is mapped does not matter. A reply, if there is one, goes to `reply`.
    ///
    /// A request is best toward another host, unless a NIC reaches that. On this host it is best
    /// while the owner polls, but never with a `cma_threshold` in the config. It never is toward this
    /// rank, nor for a fenced question.
    ///
    /// # Safety
    /// `body` is readable for the question's length, and free on return. `reply` is as the answer
    /// of [`Self::start_call`].
    #[inline(always)]
    pub unsafe fn try_call(
        &mut self,
        to: &Remote,
        question: Question,
        body: *const u8,
        reply: *mut u8,
    ) -> bool {
        let (endpoints, Question { body_len, reply_len, .. }) =
            (&mut self.core.endpoints, question);
        let process = &endpoints.io.res.process;
        let is_plain = !question.aside && !question.follows_earlier;
        if !is_plain || to.opened_by != process.id || to.is_stale() || fork::is_child() {
            return false;
        }
        let is_best = way::takes_short_call(process, to, body_len.max(reply_len));
        let Some(id) = endpoints.table.find(Port::service(to.rank())).filter(|_| is_best) else {
            return false;
        };
        let (Endpoint { requests, link, .. }, io) = endpoints.get(id);
        // SAFETY: the caller's promise.
        let is_started =
            unsafe { requests.try_append(link, io, question.request(to), body, reply) };
        if is_started {
            io.res.counters.operation(link.rail.lane, Counter::Calls, body_len + reply_len);
        }
        is_started
    }

    /// For a short call that [`Self::try_call`] has declined. It starts it if it is one of many toward a
    /// neighbour that does not poll but has a progress thread, and may wait for room. After a failure
    /// it returns false, and the caller's other way finds the same error.
    ///
    /// # Safety
    /// As for that.
    #[inline(never)]
    pub unsafe fn try_call_in_burst(
        &mut self,
        to: &Remote,
        question: Question,
        body: *const u8,
        reply: *mut u8,
    ) -> bool {
        let len = question.body_len.max(question.reply_len);
        if !way::takes_call_in_burst(self.core.process(), to, len) {
            return false;
        }
        let answer = if question.reply_len > 0 { Answer::Into(reply) } else { Answer::None };
        // SAFETY: the caller's promise, and the whole body is written.
        unsafe {
            self.issue_call(
                to,
                question,
                |room| bytes::copy(body, room, question.body_len),
                answer,
                None,
            )
            .is_ok()
        }
    }
}

#[cold]
fn too_long(len: usize, limit: usize) -> Error {
    Error::Invalid(format!("a call of {len} bytes is too long; split it into pieces of {limit}"))
}
