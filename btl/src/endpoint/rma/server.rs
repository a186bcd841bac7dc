//! The target's side of requests: it carries out those of one origin in their order, and replies.
//!
//! A request that cannot be finished at once parks the server, and those behind it wait. So does a
//! long get, which leaves part by part, straight from its region.

use super::device::target::{self, Target};
use super::requests::piece_limit;
use crate::base::atomics::{self, Word as Integer};
use crate::base::bytes::{Buffer, BufferPool, Span};
use crate::base::error::contain;
use crate::base::{Result, clock, racing};
use crate::device::Download;
use crate::endpoint::link::Link;
use crate::endpoint::partial::{Partial, WORD};
use crate::endpoint::{EndpointId, Io, Resources};
use crate::lane::Status;
use crate::memory::{Call, Exposed, Outcome, Regions, Service};
use crate::wire::{self, Kind, Malformed, RemoteKey, Reply, Request, Word, status, verb};
use std::collections::VecDeque;
use std::time::{Duration, Instant};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The most calls of one origin that wait aside. A further one holds up the requests behind it.
const MOST_ASIDES: usize = 1024;
/// From here on a get costs less to park than to copy once more, on its way into a ring.
const WORTH_A_PART: usize = 2 << 10;
/// An origin that takes no part for this long gets the rest queued, so that its requests go on.
const PATIENCE: Duration = Duration::from_millis(20);
const RING_PATIENCE: Duration = Duration::from_micros(200);

#[derive(Default)]
pub(crate) struct Server {
    /// The frames that it has carried out.
    done: u64,
    /// The frame of replies that is being filled, with room for `done` at its start.
    replies: Buffer,
    owes_acknowledgement: bool,
    /// Frames that wait, each with whether it wants an acknowledgement. The origin's window bounds
    /// them.
    backlog: VecDeque<(Buffer, bool)>,
    /// Frames were dropped from the backlog, so no later one may take effect.
    has_gap: bool,
    /// How much of the first is done.
    position: usize,
    /// What the service has noted on the waiting request; for a get, the bytes that have gone.
    memo: u64,
    /// The waiting request, if that is a get of more than a frame.
    long_get: Option<Request>,
    /// Since when the lane has had no room for its next part.
    stuck_since: Option<Instant>,
    /// Calls that wait while later requests go on, each with its body and its memo.
    asides: VecDeque<(Request, Buffer, u64)>,
    /// `None` unless a copy of device memory is under way.
    device: Option<Box<Target>>,
    /// How many pieces of our messages' payloads it has sent.
    pub(crate) offer_reads: u64,
}

/// The origin's fence relies on the order of its requests, which another core must see too.
#[inline(always)]
fn order_after_earlier_puts() {
    std::sync::atomic::fence(std::sync::atomic::Ordering::Release);
}

/// Whether this much of a get leaves straight from its region, and is not copied among the replies.
#[inline]
fn leaves_in_parts(link: &Link, len: usize) -> bool {
    len + wire::REPLY_OVERHEAD > link.limits.frame || len >= WORTH_A_PART && link.is_ring()
}

impl Server {
    #[inline]
    pub(crate) fn is_parked(&self) -> bool {
        !self.backlog.is_empty() || !self.asides.is_empty() || self.device.is_some()
    }

    #[inline]
    pub(crate) fn has_replies(&self) -> bool {
        self.owes_acknowledgement || self.replies.len() > size_of::<u64>()
    }

    /// A lane takes nothing while it delivers, so this follows its progress.
    #[inline]
    pub(crate) fn send_replies(&mut self, link: &mut Link, io: &mut Io) -> usize {
        let has_replies = self.has_replies();
        if has_replies && let Some(replies) = self.take_replies() {
            link.send(io, Word::new(Kind::Replies), replies);
        }
        has_replies.into()
    }

    /// `None` if they have to wait for the puts before them.
    #[inline(always)]
    fn take_replies(&mut self) -> Option<Buffer> {
        self.owes_acknowledgement = false;
        self.replies.bytes_mut()[..size_of::<u64>()].copy_from_slice(self.done.as_bytes());
        let replies = std::mem::take(&mut self.replies);
        if let Some(device) = &mut self.device { device.hold(replies) } else { Some(replies) }
    }

    #[inline(never)]
    pub(crate) fn handle_requests(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        word: Word,
        mut bytes: &[u8],
    ) -> Result<(), Malformed> {
        if link.is_idle() {
            return Err(Malformed);
        } else if self.has_gap {
            return Ok(());
        }
        let acknowledge = word.has(Word::ACKNOWLEDGE);
        link.mark_pending(&mut res.pending);
        if self.backlog.is_empty() {
            let regions = res.process.regions.read();
            let (buffers, pending) = (&mut res.buffers, &mut res.pending);
            bytes = Visit { server: self, link, regions: &regions, buffers, pending }
                .frame(bytes, acknowledge);
            if bytes.is_empty() {
                return Ok(());
            }
        }
        self.backlog.push_back((res.buffers.copy_of(bytes), acknowledge));
        Ok(())
    }

    /// For a frame that is one put, which need not wait. Its rest is carried out as any other.
    pub(crate) fn place_put(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        mut frame: Partial<'_>,
    ) -> Option<usize> {
        let (put, len) = frame.head::<Request>(WORD)?;
        let may_go_on = !link.is_idle() && !self.has_gap && self.backlog.is_empty();
        (may_go_on && put.verb == verb::PUT && put.body_len as usize == len).then_some(())?;
        let regions = res.process.regions.read();
        let region = regions.get(put.slot, put.generation).filter(|it| !it.is_read_only())?;
        let to = region.locate_any(put.offset as usize, len)?;
        // SAFETY: the range was just checked, and the region stays while the table is locked.
        let moved = unsafe {
            let mut move_payload = |to| frame.move_payload(WORD + size_of::<Request>(), to);
            if region.is_device() {
                link.mark_pending(&mut res.pending);
                self.device
                    .get_or_insert_default()
                    .put(&regions, &put, (to, len), move_payload)
                    .ok()?
            } else {
                order_after_earlier_puts();
                self.device.is_none().then(|| move_payload(to))?
            }
        };
        let (offset, body_len) = (put.offset + moved as u64, (len - moved) as u32);
        Some(frame.set_head(WORD, Request { offset, body_len, ..put }))
    }

    /// Tries what has had to wait again, and returns the number of things that happened. Earlier
    /// replies are sent, since a part of a get acknowledges the frames before it.
    #[inline(never)]
    pub(crate) fn resume(&mut self, link: &mut Link, io: &mut Io) -> usize {
        let copied = if self.device.is_some() { self.poll_device(link, io) } else { 0 };
        let parts = copied + std::iter::from_fn(|| self.send_part(link, io)).count();
        let Resources { process, buffers, pending, .. } = &mut io.res;
        let regions = process.regions.read();
        let finished = Visit { server: self, link, regions: &regions, buffers, pending }.retry();
        drop(regions);
        parts + finished + link.drain(io) + self.send_replies(link, io)
    }

    /// Returns how many frames of replies that lets go.
    #[cold]
    fn poll_device(&mut self, link: &mut Link, io: &mut Io) -> usize {
        let Some(device) = &mut self.device else { return 0 };
        let failed = device.poll(&io.res.process.regions.read());
        let refusal = |(token, status)| {
            let mut replies = io.res.buffers.copy_of(0u64.as_bytes());
            replies.push(Reply { token, body_len: 0, status }.as_bytes());
            replies
        };
        let refusals = Vec::from_iter(failed.into_iter().map(refusal));
        let due = refusals.into_iter().chain(std::iter::from_fn(|| device.poll_replies()));
        let sent = due.map(|replies| link.send(io, Word::new(Kind::Replies), replies)).count();
        self.device.take_if(|device| device.is_idle());
        sent
    }

    #[inline]
    fn note_served(&mut self, get: &Request) {
        self.offer_reads += u64::from(RemoteKey::names_an_offer(get.generation));
    }

    fn end_get(&mut self) {
        (self.long_get, self.stuck_since) = (None, None);
        self.device.iter_mut().for_each(|device| device.end_get());
    }

    /// Its endpoint has failed. What the origin sent before it went may still arrive, and counts.
    pub(crate) fn handle_failure(&mut self) {
        let has_puts = self.device.as_ref().is_some_and(|device| device.has_puts());
        *self = Self { has_gap: has_puts || !self.backlog.is_empty(), ..Self::default() };
    }

    /// A short rest of a get is not sent here, but as any other reply.
    fn send_part(&mut self, link: &mut Link, io: &mut Io) -> Option<()> {
        let (request, process) = (self.long_get?, io.res.process.clone());
        let left = request.reply_len as usize - self.memo as usize;
        if !leaves_in_parts(link, left) {
            return None;
        }
        let room = link.connection.as_ref().and_then(|it| it.room(&io.lanes));
        let most = piece_limit(link).min(room.unwrap_or(usize::MAX).max(link.limits.frame));
        let most = if self.device.is_some() { most.min(Download::PIECE) } else { most };
        // If the get ends its frame, the last part acknowledges that too, which saves a packet.
        let is_last =
            left <= most && self.position + size_of::<Request>() == self.backlog.front()?.0.len();
        let (len, status) =
            if is_last { (left, status::DONE) } else { (most.min(left - 1), status::PART) };
        let done = self.done + u64::from(is_last);
        let word = Word::new(Kind::Replies);
        let regions = process.regions.read();
        let region = regions.get(request.slot, request.generation)?;
        let ptr = match self.device.as_mut().and_then(|device| device.got(self.memo as usize, len))
        {
            Some(got) => got.ok()??.ptr,
            None => region.locate((request.offset + self.memo) as usize, len)?,
        };
        let mut head = io.res.buffers.copy_of(done.as_bytes());
        head.push(Reply { token: request.token, body_len: len as u32, status }.as_bytes());
        // SAFETY: the range was just checked, and the region stays while the table is locked.
        let sent = unsafe { link.try_send(io, word, Span::of(head.bytes()), Span { ptr, len }) };
        let (is_sent, has_room) = (sent.is_ok(), sent != Err(Status::BUSY));
        self.stuck_since = (!has_room).then(|| self.stuck_since.unwrap_or_else(clock::now));
        let patience = if link.is_ring() { RING_PATIENCE } else { PATIENCE };
        let is_queued =
            !is_sent && self.stuck_since.is_none_or(|since| clock::now() - since > patience);
        if is_queued {
            // SAFETY: as above.
            unsafe { head.push_span(Span { ptr, len }) };
            drop(regions);
            link.send(io, word, head);
        } else {
            io.res.buffers.give(head);
        }
        (is_sent || is_queued).then_some(())?;
        self.memo += len as u64;
        self.note_served(&request);
        if is_last {
            self.backlog.pop_front().into_iter().for_each(|frame| io.res.buffers.give(frame.0));
            (self.done, self.position, self.memo) = (done, 0, 0);
            self.end_get();
        }
        Some(())
    }
}

/// The server at work, while the table of regions is locked.
struct Visit<'a> {
    server: &'a mut Server,
    link: &'a mut Link,
    regions: &'a Regions<'a>,
    buffers: &'a mut BufferPool,
    pending: &'a mut Vec<EndpointId>,
}

impl Visit<'_> {
    /// Returns how many calls and frames are done now.
    fn retry(&mut self) -> usize {
        let (mut asides, waiting) =
            (std::mem::take(&mut self.server.asides), self.server.backlog.len());
        let before = asides.len();
        asides.retain_mut(|(request, body, memo)| {
            let is_over = self.request(request, body.bytes(), memo);
            if is_over {
                self.buffers.give(std::mem::take(body));
            }
            !is_over
        });
        let answered = before - asides.len();
        self.server.asides = asides;
        while let Some((frame, acknowledge)) = self.server.backlog.pop_front() {
            let position = std::mem::take(&mut self.server.position);
            let left = self.frame(&frame.bytes()[position..], acknowledge).len();
            if left > 0 {
                self.server.position = frame.len() - left;
                self.server.backlog.push_front((frame, acknowledge));
                break;
            }
            self.buffers.give(frame);
        }
        answered + waiting - self.server.backlog.len()
    }

    /// Returns the requests that have to wait.
    #[inline(always)]
    fn frame<'b>(&mut self, mut bytes: &'b [u8], acknowledge: bool) -> &'b [u8] {
        // A refusal must not reach the origin together with the acknowledgement of another frame,
        // whose flush would take it.
        if self.server.has_replies() {
            self.queue_replies();
        }
        while !bytes.is_empty() {
            match self.next_request(bytes) {
                Ok(Some(rest)) => bytes = rest,
                Ok(None) => return bytes,
                Err(frame) => {
                    frame.report();
                    self.refuse(0, status::INVALID);
                    break;
                }
            }
        }
        self.server.done += 1;
        if acknowledge {
            self.room_for(0);
            self.server.owes_acknowledgement = true;
        }
        &[]
    }

    /// Returns what follows it, unless it has to wait.
    #[inline(always)]
    fn next_request<'b>(&mut self, bytes: &'b [u8]) -> Result<Option<&'b [u8]>, Malformed> {
        let (request, rest) = wire::read::<Request>(bytes)?;
        let (body, rest) = wire::split(rest, request.body_len as usize)?;
        let mut memo = std::mem::take(&mut self.server.memo);
        if self.request(&request, body, &mut memo) {
            if request.verb == verb::GET {
                self.server.end_get();
            }
        } else if request.verb == verb::CALL_ASIDE && self.server.asides.len() < MOST_ASIDES {
            self.server.asides.push_back((request, self.buffers.copy_of(body), memo));
        } else {
            self.server.memo = memo;
            return Ok(None);
        }
        Ok(Some(rest))
    }

    /// False if it has to be tried again.
    #[inline(always)]
    fn request(&mut self, request: &Request, body: &[u8], memo: &mut u64) -> bool {
        let Some(region) = self.regions.get(request.slot, request.generation) else {
            // An empty get only asks when the requests before it are done.
            let is_empty_get = request.verb == verb::GET && request.reply_len == 0;
            self.refuse(request.token, if is_empty_get { status::DONE } else { status::STALE });
            return true;
        };
        if region.is_read_only() && matches!(request.verb, verb::PUT | verb::ATOMIC) {
            self.refuse(request.token, status::READ_ONLY);
            return true;
        }
        if (region.is_device() || self.server.device.is_some())
            && let Some(is_over) = self.with_device(region, request, body, *memo as usize)
        {
            return is_over;
        }
        let (offset, reply_len, token) =
            (request.offset as usize, request.reply_len as usize, request.token);
        let fits = |len: usize| len + wire::REPLY_OVERHEAD <= self.link.limits.frame;
        // SAFETY: each range is checked, and the region stays while the table is locked.
        let served = unsafe {
            match (request.verb, &region.service) {
                (verb::CALL | verb::CALL_ASIDE, Some(service)) if fits(reply_len) => {
                    return self.call(&**service, region, request, body, memo);
                }
                (verb::PUT, _) => region.locate(offset, body.len()).map(|to| {
                    order_after_earlier_puts();
                    racing::copy(body.as_ptr(), to, body.len())
                }),
                (verb::GET, _) => match region
                    .locate(offset, reply_len)
                    .filter(|_| reply_len <= wire::LONGEST_GET)
                {
                    Some(_) if leaves_in_parts(self.link, reply_len - *memo as usize) => {
                        self.server.long_get = Some(*request);
                        return false;
                    }
                    start => start.map(|start| {
                        let rest = Span {
                            ptr: start.add(*memo as usize),
                            len: reply_len - *memo as usize,
                        };
                        self.begin_reply(token, status::DONE, rest.len).push_span(rest);
                        self.server.note_served(request);
                    }),
                },
                (verb::ATOMIC, _) => region.locate(offset, body.len() / 2).and_then(|at| {
                    self.atomic::<u64>(at, request, body)
                        .or_else(|| self.atomic::<u32>(at, request, body))
                }),
                (verb::KEYS | verb::IPC_KEY, _) if fits(reply_len) => self.keys(region, request),
                _ => None,
            }
        };
        served.unwrap_or_else(|| self.refuse(token, status::INVALID));
        true
    }

    /// `None` if the request is no valid one on such a word.
    ///
    /// # Safety
    /// `at` is valid for half the body's length.
    #[inline(always)]
    unsafe fn atomic<W: Integer + FromBytes + IntoBytes + Immutable>(
        &mut self,
        at: *mut u8,
        request: &Request,
        body: &[u8],
    ) -> Option<()> {
        let [operand, expected] = <[W; 2]>::read_from_bytes(body).ok()?;
        let op = *wire::ATOMICS
            .get(usize::from(request.detail))
            .filter(|_| at.addr().is_multiple_of(size_of::<W>()))?;
        // SAFETY: the caller's promise, and the alignment was just checked.
        let old = unsafe { atomics::apply_any(at.cast(), op, operand, expected) };
        if wire::names_a_reply(request.token) {
            self.begin_reply(request.token, status::DONE, size_of::<W>()).push(old.as_bytes());
        }
        Some(())
    }

    #[inline(always)]
    fn call(
        &mut self,
        service: &dyn Service,
        region: &Exposed,
        request: &Request,
        body: &[u8],
        memo: &mut u64,
    ) -> bool {
        let (origin, memory, len, token) =
            (self.link.peer.rank, region.address(), region.len(), request.token);
        let mut serve = |reply: &mut [u8]| {
            let (argument, code) = (request.offset, request.detail);
            contain(|| {
                service.serve(&mut Call { origin, memory, len, argument, code, body, reply, memo })
            })
        };
        let outcome = if !wire::names_a_reply(token) {
            serve(&mut [])
        } else {
            let replies = self.begin_reply(token, status::DONE, request.reply_len as usize);
            let start = replies.len();
            let outcome = serve(replies.push_zeros(request.reply_len as usize));
            if !matches!(outcome, Ok(Outcome::Done)) {
                replies.truncate(start - size_of::<Reply>());
            }
            outcome
        };
        match outcome {
            Ok(Outcome::Done) => {}
            Ok(Outcome::Again) => return false,
            Ok(Outcome::Refused(code)) => self.refuse(token, status::REFUSED + u32::from(code)),
            Err(_) => self.refuse(token, status::PANICKED),
        }
        true
    }

    #[cold]
    fn keys(&mut self, region: &Exposed, request: &Request) -> Option<()> {
        let (piece, keys) =
            self.regions.keys(region, request.offset as usize, request.verb == verb::KEYS)?;
        let padding = (request.reply_len as usize).checked_sub(size_of_val(&piece) + keys.len())?;
        let replies = self.begin_reply(request.token, status::DONE, request.reply_len as usize);
        replies.push(piece.as_bytes());
        replies.push(&keys);
        replies.push_zeros(padding);
        Some(())
    }

    /// As [`Self::request`], where device memory has a say. `None` leaves the request to that.
    #[cold]
    fn with_device(
        &mut self,
        region: &Exposed,
        request: &Request,
        body: &[u8],
        sent: usize,
    ) -> Option<bool> {
        let is_put = region.is_device() && request.verb == verb::PUT;
        if !is_put && self.server.device.as_mut().is_some_and(|it| !it.is_settled(self.regions)) {
            return Some(false);
        }
        let len = match request.verb {
            _ if !region.is_device() => return None,
            verb::PUT => body.len(),
            verb::GET if request.reply_len as usize <= wire::LONGEST_GET => {
                request.reply_len as usize
            }
            verb::ATOMIC if matches!(body.len(), 8 | 16) => body.len() / 2,
            _ => return None,
        };
        let at = region.locate_any(request.offset as usize, len)?;
        // SAFETY: the range was just checked, and the region stays while the table is locked.
        let outcome = unsafe { self.on_device(Span { ptr: at, len }, request, body, sent) };
        Some(outcome.unwrap_or_else(|status| {
            self.refuse(request.token, status);
            true
        }))
    }

    /// False if it has to be tried again. An error is the status to reply with.
    ///
    /// # Safety
    /// `bytes` are those of the request, in its region.
    unsafe fn on_device(
        &mut self,
        bytes: Span,
        request: &Request,
        body: &[u8],
        sent: usize,
    ) -> Result<bool, u32> {
        let (at, len) = (bytes.ptr.cast_mut(), bytes.len);
        // SAFETY: the caller's promise, and each copy has room.
        unsafe {
            if request.verb == verb::ATOMIC {
                // A reply must not leave before the word is written back.
                let unanswered = Request { token: 0, ..*request };
                let apply = |word: *mut u8| {
                    let old = word.cast::<u64>().read();
                    let applied = self.atomic::<u64>(word, &unanswered, body);
                    applied.or_else(|| self.atomic::<u32>(word, &unanswered, body)).map(|()| old)
                };
                let old = target::update(at, len, apply)
                    .map_err(target::failure)?
                    .ok_or(status::INVALID)?;
                if wire::names_a_reply(request.token) {
                    self.begin_reply(request.token, status::DONE, len).push(&old.as_bytes()[..len]);
                }
                return Ok(true);
            }
            let device = self.server.device.get_or_insert_default();
            if request.verb == verb::PUT {
                let fill = |to| {
                    Span::of(body).copy_to(to);
                    len
                };
                return device
                    .put(self.regions, request, (at, len), fill)
                    .map(|_| true)
                    .map_err(target::failure);
            }
            device.begin_get(bytes);
            match device.got(sent, len - sent).ok_or(status::INVALID)?.map_err(target::failure)? {
                _ if leaves_in_parts(self.link, len - sent) => {
                    self.server.long_get = Some(*request)
                }
                Some(rest) => {
                    self.begin_reply(request.token, status::DONE, rest.len).push_span(rest);
                    return Ok(true);
                }
                None => {}
            }
            Ok(false)
        }
    }

    #[cold]
    fn refuse(&mut self, token: u32, status: u32) {
        self.begin_reply(token, status, 0);
    }

    /// The caller adds the body.
    #[inline(always)]
    fn begin_reply(&mut self, token: u32, status: u32, body_len: usize) -> &mut Buffer {
        let replies = self.room_for(size_of::<Reply>() + body_len);
        replies.push(Reply { token, body_len: body_len as u32, status }.as_bytes());
        replies
    }

    #[inline(always)]
    fn room_for(&mut self, len: usize) -> &mut Buffer {
        if self.server.replies.len() + len > self.link.limits.frame && self.server.has_replies() {
            self.queue_replies();
        }
        if self.server.replies.len() == 0 {
            self.server.replies = self.buffers.copy_of(0u64.as_bytes());
        }
        &mut self.server.replies
    }

    #[inline(never)]
    fn queue_replies(&mut self) {
        if let Some(replies) = self.server.take_replies() {
            self.link.queue_control(self.pending, Word::new(Kind::Replies), replies);
        }
    }
}
