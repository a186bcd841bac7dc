//! The origin's side of requests. They travel together and in order, and their replies go straight
//! to where the caller wants them.

use super::backlog::Block;
use super::owner::{self, BACKLOG, NOBODY};
use super::scatter::{self, Scatter};
use crate::base::bytes::{self, Buffer, Span};
use crate::base::error::contain;
use crate::base::{Error, Rank, Result, fork, racing};
use crate::endpoint::link::Link;
use crate::endpoint::partial::{Partial, WORD};
use crate::endpoint::{Io, Remote, Resources};
use crate::proto::completions::Hold;
use crate::proto::ledger::{Issuer, Ledger};
use crate::proto::queue::{CONTROL, Item};
use crate::wire::{self, Kind, Malformed, Reply, Request, Word, status, verb};
use slab::Slab;
use std::collections::VecDeque;
use zerocopy::IntoBytes;

/// The most bytes of replies that are asked for and have not come.
const REPLY_CREDIT: usize = 3 << 20;
/// The most bytes of long pieces that the target may have to keep.
const PIECE_CREDIT: usize = 8 << 20;
/// A ring costs no system call, so the target may as well start on a batch of this size.
const RING_BATCH: usize = 1024;
/// From here on a frame of its own in a ring is cheaper than a copy into the batch.
pub(crate) const WORTH_A_FRAME: usize = 1 << 10;
/// In pieces of this size, the two copies through a ring overlap best.
const RING_PIECE: usize = 32 << 10;

/// Where the reply to a [call](crate::Context::start_call) goes.
#[non_exhaustive]
pub enum Answer {
    /// None is sent. A refusal is reported by the next flush.
    None,
    /// It is copied here.
    Into(*mut u8),
    /// It is given to this, inside a lane's progress and on any thread: only copy.
    With(Reader),
}

type Reader = Box<dyn FnOnce(&[u8]) + Send>;

// SAFETY: whoever starts the operation vouches for the pointer until it is over, on any thread.
unsafe impl Send for Answer {}

struct Expected {
    len: usize,
    answer: Answer,
    hold: Option<Hold>,
    owner: u32,
}

/// The longest body, and the longest reply, of one request.
#[inline]
pub(crate) fn body_limit(link: &Link) -> usize {
    body_in(link.limits.frame)
}

#[inline]
fn body_in(frame: usize) -> usize {
    frame.saturating_sub(size_of::<Request>().max(wire::REPLY_OVERHEAD)) & !63
}

/// The longest piece of a long put or get.
#[inline]
pub(super) fn piece_limit(link: &Link) -> usize {
    if link.is_ring() { RING_PIECE } else { body_in(link.limits.long) }
}

/// Gives the error of an operation to whoever waits for it, or else to its owner or the next flush.
#[cold]
pub(super) fn report_failure(
    ledger: &mut Ledger,
    res: &mut Resources,
    rank: Rank,
    (hold, owner): (Option<Hold>, u32),
    error: Error,
) {
    match hold {
        Some(hold) => res.completions.finish(hold, Err(error)),
        None if owner == NOBODY => ledger.handle_error(Issuer::Embedder, error),
        None if owner == BACKLOG => ledger.handle_error(Issuer::Backlog, error),
        None => owner::report(owner, res.context, rank, error),
    }
}

#[derive(Default)]
pub(crate) struct Requests {
    /// The next frame, while it fills.
    batch: Buffer,
    batch_expects_replies: bool,
    /// Up to where the batch may grow with no further thought.
    batch_limit: usize,
    scatter: Option<Box<Scatter>>,
    pub(crate) ledger: Ledger,
    /// By token, less one.
    expected: Slab<Expected>,
    reply_bytes: usize,
    /// The frame and the length of each piece that is longer than an ordinary frame.
    long_pieces: VecDeque<(u64, usize)>,
    /// Whether the endpoint is among the context's unflushed ones.
    is_listed: bool,
}

impl Requests {
    /// Whether one more request may start. After an error no buffer is in use on the endpoint.
    #[inline]
    pub(crate) fn has_room(&self, link: &Link) -> Result<bool> {
        link.check().map(|()| self.ledger.room() > 0 && self.reply_bytes < REPLY_CREDIT)
    }

    /// How many bytes could be put or got now without waiting.
    pub(crate) fn room(&self, link: &Link) -> usize {
        let frames = self.ledger.room().saturating_sub(1 + u64::from(self.has_batch()));
        let credit = REPLY_CREDIT.saturating_sub(self.reply_bytes).min(self.piece_credit());
        // Without rounding down to whole pieces, callers would send many tiny ones.
        (frames as usize * body_limit(link)).min(credit / wire::LONGEST_GET * wire::LONGEST_GET)
    }

    pub(super) fn piece_credit(&self) -> usize {
        let undone = self.long_pieces.iter().rev().take_while(|piece| piece.0 > self.ledger.done());
        PIECE_CREDIT.saturating_sub(undone.map(|piece| piece.1).sum())
    }

    #[inline]
    pub(crate) fn has_batch(&self) -> bool {
        self.batch.len() > 0
    }

    pub(crate) fn is_owed_answers(&self) -> bool {
        !self.expected.is_empty() || !self.ledger.is_flushed()
    }

    #[inline(always)]
    pub(super) fn list(&mut self, link: &Link, res: &mut Resources) {
        if !std::mem::replace(&mut self.is_listed, true) {
            res.unflushed.push(link.id);
        }
    }

    #[inline]
    pub(super) fn unlist_if_flushed(&mut self) -> bool {
        self.is_listed = self.is_owed_answers() || self.ledger.has_error();
        !self.is_listed
    }

    /// Adds a request to the batch, and returns where its body goes. There [is room](Self::has_room).
    ///
    /// # Safety
    /// The caller writes the whole body before anything else happens on this context. An answer's
    /// memory stays writable until the request is done.
    #[inline(always)]
    pub(crate) unsafe fn append(
        &mut self,
        link: &mut Link,
        io: &mut Io,
        mut request: Request,
        answer: Answer,
        done: Option<&Hold>,
    ) -> *mut u8 {
        self.batch_limit =
            if link.is_ring() && link.is_clear() { RING_BATCH } else { link.limits.frame };
        if self.batch.len() + size_of::<Request>() + request.body_len as usize > self.batch_limit {
            self.send_batch(link, io, false);
        }
        link.mark_unsent(&mut io.res);
        self.list(link, &mut io.res);
        self.ledger.handle_added(request.token, !matches!(answer, Answer::None));
        if !matches!(answer, Answer::None) {
            self.expect(&mut request, answer, done.map(|done| io.res.completions.share(done)));
        }
        // SAFETY: the caller's promise.
        unsafe { self.push(request) }
    }

    /// A burst that has been sent may be acknowledged without a flush's asking, and is then over too.
    #[inline]
    fn with_burst(&self) -> Option<&Scatter> {
        self.scatter.as_deref().filter(|it| it.has_burst() && !self.ledger.is_flushed())
    }

    pub(crate) fn has_burst(&self) -> bool {
        self.with_burst().is_some()
    }

    #[inline]
    pub(crate) fn has_burst_to(&self, remote: &Remote) -> bool {
        self.with_burst().is_some_and(|it| it.has_burst_to(remote))
    }

    /// Whether puts wait for a kernel copy.
    pub(super) fn has_uncopied(&self) -> bool {
        self.scatter.as_ref().is_some_and(|it| it.is_copied())
    }

    /// Adds a put of a [burst](scatter). There [is room](Self::has_room).
    ///
    /// # Safety
    /// The body is readable, and its place lies in the region, which the kernel can copy to.
    #[inline(always)]
    pub(crate) unsafe fn append_in_burst(
        &mut self,
        link: &mut Link,
        io: &mut Io,
        (remote, offset): (&Remote, usize),
        body: Span,
    ) {
        let (filled, len) = (self.batch.len(), body.len);
        let fits = filled + size_of::<Request>() + len <= link.limits.frame;
        let goes_on =
            |it: &Scatter| it.has_burst_to(remote) && (!it.is_copied() || fits && it.fills(filled));
        if !self.with_burst().is_some_and(goes_on) {
            self.begin_burst(link, io, remote);
        }
        let request = Request { body_len: len as u32, ..remote.request(verb::PUT, offset) };
        let is_copied = self.has_uncopied();
        // SAFETY: the caller's promise, and the whole body is written.
        unsafe {
            body.copy_to(if is_copied {
                self.ledger.handle_added(remote.owner, false);
                self.push(request)
            } else {
                scatter::count_as_sent(&io.res, link.rail.lane, 1, len);
                self.append(link, io, request, Answer::None, None)
            })
        };
        let block = is_copied.then(|| Block { local: self.batch.len() - len, remote: offset, len });
        self.scatter.iter_mut().for_each(|it| it.add(block));
    }

    /// A burst that is to be copied starts with an empty batch.
    #[inline(never)]
    fn begin_burst(&mut self, link: &mut Link, io: &mut Io, remote: &Remote) {
        if self.has_uncopied() || !remote.may_wake() {
            self.send_batch(link, io, false);
        }
        let (scatter, is_alone) = (self.scatter.get_or_insert_default(), self.ledger.is_flushed());
        if is_alone || !remote.may_wake() {
            scatter.end_burst(&io.res);
        }
        scatter.begin(remote, is_alone);
        link.mark_unsent(&mut io.res);
        self.list(link, &mut io.res);
    }

    /// Precedes the sending of a batch. Returns whether that is no longer needed.
    #[inline(never)]
    fn copy_scattered(&mut self, link: &Link, res: &mut Resources, acknowledge: bool) -> bool {
        let Self { scatter: Some(scatter), batch, ledger, .. } = self else { return false };
        let Some((owner, outcome)) = scatter.copy(res, batch.bytes(), link.rail.lane) else {
            if let Some(timer) = acknowledge.then(|| scatter.end_burst(res)).flatten() {
                timer.stop_after(ledger.sent() + 1, ledger, res);
            }
            return false;
        };
        batch.truncate(0);
        ledger.handle_withdrawn();
        if let Err(error) = outcome {
            report_failure(ledger, res, link.peer.rank, (None, owner), error);
        }
        !acknowledge || ledger.is_flushed()
    }

    /// Gives the request a token that names its reply, in place of its owner's.
    #[inline(always)]
    fn expect(&mut self, request: &mut Request, answer: Answer, hold: Option<Hold>) {
        let (owner, len) = (request.token, request.reply_len as usize);
        (self.batch_expects_replies, self.reply_bytes) = (true, self.reply_bytes + len);
        request.token = self.expected.insert(Expected { len, answer, hold, owner }) as u32 + 1;
    }

    /// # Safety
    /// As for [`Self::append`].
    #[inline(always)]
    unsafe fn push(&mut self, request: Request) -> *mut u8 {
        // SAFETY: the request is written here, and the body by the caller.
        unsafe {
            let to = self.batch.extend(size_of::<Request>() + request.body_len as usize);
            to.cast::<Request>().write_unaligned(request);
            to.add(size_of::<Request>())
        }
    }

    /// [Appends](Self::append) a request, or copies a long one into a ring, if that takes no wait.
    ///
    /// # Safety
    /// The body is readable, and the reply stays writable until the request is done.
    #[inline(always)]
    pub(crate) unsafe fn try_append(
        &mut self,
        link: &mut Link,
        io: &mut Io,
        mut request: Request,
        body: *const u8,
        reply: *mut u8,
    ) -> bool {
        let (body_len, reply_len) = (request.body_len as usize, request.reply_len as usize);
        if body_len >= WORTH_A_FRAME {
            let fits = reply_len == 0 && body_len <= RING_PIECE && self.ledger.room() > 0;
            // SAFETY: the caller's promise.
            return fits
                && link.is_ring()
                && unsafe {
                    self.try_send(link, io, request, Span { ptr: body, len: body_len }, true)
                };
        }
        let len = size_of::<Request>() + body_len;
        if self.batch.len() + len > self.batch_limit && !self.make_room(link, io, len) {
            return false;
        }
        // A batch that has begun has passed these checks, and its endpoint is on both lists.
        let filled = self.batch.len();
        if reply_len > 0 && (reply_len > body_limit(link) || self.reply_bytes >= REPLY_CREDIT)
            || filled == 0 && (!link.is_clear() || self.ledger.room() == 0)
        {
            return false;
        }
        let was_flushed = filled == 0 && self.ledger.is_flushed();
        self.ledger.handle_added(request.token, reply_len > 0);
        if reply_len > 0 {
            self.expect(&mut request, Answer::Into(reply), None);
        }
        // SAFETY: the caller's promise, and the whole body is written.
        unsafe { bytes::copy(body, self.push(request), body_len) };
        if filled == 0 {
            self.list(link, &mut io.res);
            if was_flushed && link.is_ring() {
                // Another flush is likely, and this is on its way while the caller gets there.
                self.send_batch(link, io, true);
            } else {
                link.mark_unsent(&mut io.res);
            }
        }
        true
    }

    /// Sends a batch that is full. Returns whether the next takes `len` bytes.
    #[inline(never)]
    fn make_room(&mut self, link: &mut Link, io: &mut Io, len: usize) -> bool {
        self.send_batch(link, io, false) && len <= self.batch_limit
    }

    #[inline]
    fn next_word(&self, acknowledge: bool) -> Word {
        let asks =
            acknowledge || self.batch_expects_replies || self.ledger.is_acknowledgement_due();
        Word::new(Kind::Requests).with(if asks { Word::ACKNOWLEDGE } else { 0 })
    }

    /// Notes a request that has a frame of its own.
    #[inline]
    fn handle_sent_alone(
        &mut self,
        link: &Link,
        res: &mut Resources,
        word: Word,
        request: &Request,
        borrows: bool,
    ) {
        self.ledger.handle_added(request.token, borrows);
        self.ledger.handle_sent(word.has(Word::ACKNOWLEDGE));
        self.list(link, res);
    }

    /// Sends a request that wants no answer in a frame of its own, if the lane takes that at once.
    ///
    /// # Safety
    /// The body is readable.
    pub(crate) unsafe fn try_send(
        &mut self,
        link: &mut Link,
        io: &mut Io,
        request: Request,
        body: Span,
        acknowledge: bool,
    ) -> bool {
        self.send_batch(link, io, false);
        let word = self.next_word(acknowledge);
        // SAFETY: the caller's promise.
        let sent = unsafe { link.try_send(io, word, Span::of(request.as_bytes()), body) };
        sent.map(|()| self.handle_sent_alone(link, &mut io.res, word, &request, false)).is_ok()
    }

    /// As [`Self::try_send`], into a ring, with a body that `fill` writes unless this fails.
    pub(crate) fn try_write(
        &mut self,
        link: &mut Link,
        io: &mut Io,
        request: Request,
        fill: impl FnOnce(*mut u8),
    ) -> bool {
        if !link.is_ring() {
            return false;
        }
        self.send_batch(link, io, false);
        let (word, len) = (self.next_word(false), size_of::<Request>() + request.body_len as usize);
        let is_sent = link.try_write(io, word, len, |frame| {
            let (head, body) = frame.split_at_mut(size_of::<Request>());
            head.copy_from_slice(request.as_bytes());
            fill(body.as_mut_ptr());
        });
        is_sent.then(|| self.handle_sent_alone(link, &mut io.res, word, &request, false)).is_some()
    }

    /// Sends a request in a frame of its own, with the body where it lies.
    ///
    /// # Safety
    /// The body stays readable until `done` has ended, or until the request is done.
    pub(super) unsafe fn send_borrowing(
        &mut self,
        link: &mut Link,
        io: &mut Io,
        request: Request,
        body: Span,
        acknowledge: bool,
        done: Option<&Hold>,
    ) {
        self.send_batch(link, io, false);
        let is_long = body.len > link.limits.frame;
        let word = self.next_word(acknowledge || is_long);
        self.handle_sent_alone(link, &mut io.res, word, &request, true);
        if is_long {
            self.long_pieces.retain(|piece| piece.0 > self.ledger.done());
            self.long_pieces.push_back((self.ledger.sent(), body.len));
        }
        let (head, hold) = (
            io.res.buffers.copy_of(request.as_bytes()),
            done.map(|done| io.res.completions.share(done)),
        );
        // SAFETY: the caller's promise.
        unsafe {
            link.enqueue(&mut io.res, CONTROL, Item { tail: body, hold, ..Item::new(word, head) })
        };
        link.drain(io);
    }

    /// Sends the batch; with `acknowledge`, even an empty one. Returns whether it did.
    #[inline(always)]
    pub(crate) fn send_batch(&mut self, link: &mut Link, io: &mut Io, acknowledge: bool) -> bool {
        if !self.has_batch() && !acknowledge || fork::is_child() {
            return false;
        }
        if self.scatter.is_some() && self.copy_scattered(link, &mut io.res, acknowledge) {
            return true;
        }
        let word = self.next_word(acknowledge);
        self.ledger.handle_sent(word.has(Word::ACKNOWLEDGE));
        self.batch_expects_replies = false;
        if link.is_ring() && link.try_send_bytes(io, word, self.batch.bytes(), &[]).is_ok() {
            self.batch.truncate(0);
        } else {
            self.hand_over_batch(link, io, word);
        }
        true
    }

    #[inline(never)]
    fn hand_over_batch(&mut self, link: &mut Link, io: &mut Io, word: Word) {
        // There may be a ring by the next request.
        self.batch_limit = 0;
        let batch = std::mem::replace(&mut self.batch, io.res.buffers.take());
        link.send(io, word, batch);
    }

    #[inline(always)]
    pub(crate) fn handle_replies(
        &mut self,
        link: &Link,
        res: &mut Resources,
        bytes: &[u8],
    ) -> Result<(), Malformed> {
        if !link.is_alive() {
            return Ok(());
        }
        let (done, rest) = wire::read::<u64>(bytes)?;
        if !rest.is_empty() {
            self.handle_each_reply(link.peer.rank, res, rest)?;
            if self.ledger.has_error() {
                // A call that was aside may be refused after every flush has passed it.
                self.list(link, res);
            }
        }
        self.ledger.handle_done(done.min(self.ledger.sent()), |hold, outcome| {
            res.completions.finish(hold, outcome)
        });
        Ok(())
    }

    #[inline(never)]
    fn handle_each_reply(
        &mut self,
        rank: Rank,
        res: &mut Resources,
        mut rest: &[u8],
    ) -> Result<(), Malformed> {
        while !rest.is_empty() {
            let (Reply { token, body_len, status }, after) = wire::read(rest)?;
            let body;
            (body, rest) = wire::split(after, body_len as usize)?;
            if status == status::PART {
                let write = |to| {
                    // SAFETY: there is room for this many bytes.
                    unsafe { racing::copy(body.as_ptr(), to, body.len()) };
                    body.len()
                };
                self.handle_part(token, body.len(), write).ok_or(Malformed)?;
                continue;
            }
            let Expected { len, answer, hold, owner } = match wire::names_a_reply(token) {
                true => self.expected.try_remove(token as usize - 1).ok_or(Malformed)?,
                false => Expected { len: 0, answer: Answer::None, hold: None, owner: token },
            };
            self.reply_bytes -= len;
            let outcome = match answer {
                _ if status != status::DONE || body.len() != len => Err(failure(rank, status)),
                Answer::None => Ok(()),
                Answer::Into(to) => {
                    // SAFETY: whoever started the operation vouched for this many bytes.
                    unsafe {
                        match self.destination_of(rest) {
                            Some(next) => racing::copy_and_prefetch(
                                (body.as_ptr(), to),
                                len,
                                (rest.as_ptr(), next),
                            ),
                            None => racing::copy(body.as_ptr(), to, len),
                        }
                    }
                    Ok(())
                }
                Answer::With(reader) => contain(|| reader(body)),
            };
            match outcome {
                Ok(()) => hold.into_iter().for_each(|hold| res.completions.finish(hold, Ok(()))),
                Err(error) => report_failure(&mut self.ledger, res, rank, (hold, owner), error),
            }
        }
        Ok(())
    }

    /// Where the first of these replies goes, if it is long enough to be worth fetching that early.
    #[inline(always)]
    fn destination_of(&self, replies: &[u8]) -> Option<*mut u8> {
        let (reply, _) = wire::read::<Reply>(replies).ok().filter(|it| it.0.body_len >= 256)?;
        let expected = self.expected.get((reply.token as usize).checked_sub(1)?)?;
        if let Answer::Into(to) = expected.answer { Some(to) } else { None }
    }

    /// Has `write` put up to `most` further bytes of a reply where they belong, and returns how many
    /// that says it has.
    fn handle_part(
        &mut self,
        token: u32,
        most: usize,
        write: impl FnOnce(*mut u8) -> usize,
    ) -> Option<usize> {
        let expected =
            self.expected.get_mut((token as usize).checked_sub(1)?).filter(|it| it.len >= most)?;
        let Answer::Into(to) = &mut expected.answer else { return None };
        let len = write(*to);
        (*to, expected.len) = (to.wrapping_add(len), expected.len - len);
        self.reply_bytes -= len;
        Some(len)
    }

    /// For a frame that is one reply, or a part of one.
    pub(crate) fn place_reply(&mut self, mut frame: Partial<'_>) -> Option<usize> {
        const AT: usize = WORD + size_of::<u64>();
        let (reply, len) = frame.head::<Reply>(AT)?;
        (matches!(reply.status, status::DONE | status::PART) && reply.body_len as usize == len)
            .then_some(())?;
        // SAFETY: there is room for this many bytes.
        let moved = self.handle_part(reply.token, len, |to| unsafe {
            frame.move_payload(AT + size_of::<Reply>(), to)
        })?;
        Some(frame.set_head(AT, Reply { body_len: (len - moved) as u32, ..reply }))
    }

    /// Whoever has a request that is not done gets the error.
    pub(crate) fn fail(&mut self, link: &Link, res: &mut Resources, error: &Error) {
        (self.batch, self.batch_limit, self.scatter, self.reply_bytes) = Default::default();
        let unanswered = self.expected.drain().map(|expected| (expected.hold, expected.owner));
        let unfinished =
            self.ledger.take_unfinished_owners().into_iter().map(|owner| (None, owner));
        for operation in unanswered.chain(unfinished) {
            report_failure(&mut self.ledger, res, link.peer.rank, operation, error.clone());
        }
        self.ledger.handle_done(u64::MAX, |hold, outcome| res.completions.finish(hold, outcome));
    }
}

#[cold]
fn failure(rank: Rank, status: u32) -> Error {
    match status {
        status::STALE => Error::Stale { rank },
        status::READ_ONLY => Error::ReadOnly { rank },
        status::PANICKED => Error::Panicked { message: format!("in a service of rank {rank}") },
        status::DEVICE_FAILED => Error::system(
            format!("reach the device memory of rank {rank}"),
            "it could not copy that; its log says why",
        ),
        status::REFUSED.. => Error::Refused { rank, code: (status - status::REFUSED) as u8 },
        _ => Error::Invalid(format!(
            "rank {rank} found a request invalid: it does not fit the region, or that has no service"
        )),
    }
}
