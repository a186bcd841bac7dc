//! The origin's side of requests. They travel together, in order, and within a window that keeps
//! the target's memory bounded.

use super::awaited::{Answer, Standing};
use super::nic;
use super::transfer::WORTH_A_FRAME;
use crate::bytes::{self, Buffer, Span};
use crate::context::{Core, Counter, LinkId, PendingFrame};
use crate::wire::{self, Kind, Request, Word};
use crate::{Completion, Context, Error, Port, Remote, Result, Way};
use zerocopy::IntoBytes;

/// The most frames that are sent and not known to be done.
const WINDOW: u64 = 128;
const ACKNOWLEDGE_EVERY: u64 = WINDOW / 4;
/// The most bytes of replies that are asked for and have not come.
const REPLY_CREDIT: usize = 2 << 20;

/// A ring costs no system call, so the target may as well start on a batch of this size.
const RING_BATCH: usize = 1024;
/// In pieces of this size, the two copies through a ring overlap best.
const RING_PIECE: usize = 32 << 10;

/// Every link carries a reply of this size.
const SHORT_REPLY: usize = 768;

/// Frames are numbered from 1. On a link to a NIC, each operation counts as one.
#[derive(Default)]
pub(crate) struct Stream {
    /// The frame after `sent`, while it fills.
    batch: Buffer,
    batch_expects_replies: bool,
    /// Up to where the batch may grow with no further thought.
    batch_limit: usize,
    pub(super) sent: u64,
    /// The last frame that asked for an acknowledgement.
    pub(super) asked: u64,
    /// The last frame that uses a buffer of the caller's.
    pub(super) borrowing: u64,
    /// The last frame that a fence puts before whatever follows on a side link.
    pub(crate) fenced: u64,
    pub(super) is_listed: bool,
    pub(super) is_side: bool,
    pub(super) nic: Option<Box<nic::Queue>>,
}

impl Stream {
    /// Whether operations wait for room in a NIC.
    #[inline]
    pub(crate) fn is_backed_up(&self) -> bool {
        self.nic.as_ref().is_some_and(|queue| queue.has_unstarted())
    }

    pub(crate) fn is_to_nic(&self) -> bool {
        self.nic.is_some()
    }

    /// The frame of the last request.
    #[inline]
    pub(super) fn last(&self) -> u64 {
        self.sent + u64::from(self.batch.len() > 0)
    }
}

impl Request {
    #[inline]
    pub(super) fn to(remote: &Remote, verb: u16, offset: usize) -> Self {
        let (slot, generation) = (remote.key.slot, remote.key.generation);
        Self {
            offset: offset as u64,
            slot,
            generation,
            verb,
            token: remote.owner,
            ..Self::default()
        }
    }
}

impl Context {
    /// How many bytes one put or get, or any atomic, could move now without waiting for the target
    /// to catch up. At 0, make progress.
    pub fn room(&mut self, remote: &Remote) -> Result<usize> {
        let main = self.stream_to(remote)?;
        // A long transfer by a NIC would wait for the region's keys.
        let lacks_keys = self.way(remote, usize::MAX) == Way::Rdma && !self.ask_for_keys(remote);
        let (core, mut room) = (&mut *self.core, if lacks_keys { 0 } else { usize::MAX });
        for id in core.rails.side_links(remote.rank()).chain([main]) {
            core.links[id].check()?;
            let (last, limit) = (core.links[id].stream.last(), core.body_limit(id));
            let standing = &core.worker.receiver().awaited.by_link[id];
            let frames = (WINDOW - 1).saturating_sub(last.saturating_sub(standing.done));
            room = room
                .min(frames as usize * limit)
                .min(REPLY_CREDIT.saturating_sub(standing.reply_bytes));
        }
        Ok(room)
    }

    /// The link that carries requests for `remote`.
    #[inline]
    pub(super) fn stream_to(&mut self, remote: &Remote) -> Result<LinkId> {
        self.check_opener(remote)?;
        self.core.link(Port::service(remote.rank()))
    }

    #[inline]
    pub(super) fn check_opener(&self, remote: &Remote) -> Result<()> {
        crate::fork::check()?;
        if remote.opened_by == self.engine().id {
            return Ok(());
        }
        Err(Error::Invalid("this remote region was opened by another engine".into()))
    }

    /// Waits until one more request may start. After an error no buffer is in use on the link.
    #[inline]
    pub(super) fn make_room(&mut self, id: LinkId) -> Result<()> {
        if !self.core.has_room(id) {
            self.wait_for_operations(|context| context.core.has_room(id));
        }
        self.core.links[id].check()
    }
}

impl Core {
    #[inline]
    pub(super) fn standing(&mut self, id: LinkId) -> &mut Standing {
        &mut self.worker.receiver().awaited.by_link[id]
    }

    #[inline]
    pub(super) fn has_room(&mut self, id: LinkId) -> bool {
        let (sent, standing) = (self.links[id].stream.sent, self.standing(id));
        sent.saturating_sub(standing.done) < WINDOW && standing.reply_bytes < REPLY_CREDIT
    }

    /// The longest body, and the longest reply, of one request.
    #[inline]
    pub(super) fn body_limit(&self, id: LinkId) -> usize {
        (self.links[id].frame_limit - size_of::<Request>().max(wire::REPLY_OVERHEAD)) & !63
    }

    /// The longest piece of a put or get.
    #[inline]
    pub(super) fn bulk_limit(&self, id: LinkId) -> usize {
        if self.has_ring(id) { RING_PIECE } else { self.body_limit(id) }
    }

    #[inline(always)]
    pub(super) fn list_as_unflushed(&mut self, id: LinkId) {
        if !std::mem::replace(&mut self.links[id].stream.is_listed, true) {
            self.unflushed.push(id);
        }
    }

    /// Called before each request is added, so that a failure of the link reaches its owner.
    #[inline(always)]
    pub(super) fn note_owner(&mut self, id: LinkId, owner: u32) {
        let standing = &mut self.worker.receiver().awaited.by_link[id];
        if standing.owner != owner {
            standing.change_owner(owner, self.info.id, self.links[id].stream.last());
        }
    }

    /// Adds a request to the batch, and returns where its body goes.
    ///
    /// # Safety
    /// The caller writes the whole body before anything else happens on this context. An answer's
    /// memory stays writable until the request is done.
    #[inline(always)]
    pub(super) unsafe fn append(
        &mut self,
        id: LinkId,
        mut request: Request,
        answer: Answer,
        done: Option<&Completion>,
    ) -> Result<*mut u8> {
        let (link, len) = (&self.links[id], size_of::<Request>() + request.body_len as usize);
        let filled = link.stream.batch.len();
        let limit = if self.has_clear_ring(id) { RING_BATCH } else { link.frame_limit };
        if filled + len > limit {
            self.send_batch(id, false);
            self.links[id].check()?;
        }
        self.links[id].stream.batch_limit = limit;
        self.note_owner(id, request.token);
        self.mark_sending(id);
        self.list_as_unflushed(id);
        let stream = &mut self.links[id].stream;
        if !matches!(answer, Answer::None) {
            (stream.batch_expects_replies, stream.borrowing) = (true, stream.sent + 1);
            let (awaited, ticket) =
                (&mut self.worker.receiver().awaited, done.map(Completion::ticket));
            request.token = awaited.expect(id, request.reply_len as usize, answer, ticket);
        }
        // SAFETY: the request is written here, and the body by the caller.
        unsafe {
            let to = stream.batch.extend(len);
            to.cast::<Request>().write_unaligned(request);
            Ok(to.add(size_of::<Request>()))
        }
    }

    /// [Appends](Self::append) a call, or copies a long one into a ring, if that takes no wait.
    ///
    /// # Safety
    /// The body is readable, and the reply stays writable until the request is done.
    #[inline(always)]
    pub(super) unsafe fn try_appending(
        &mut self,
        id: LinkId,
        mut request: Request,
        body: *const u8,
        reply: *mut u8,
        is_flush_likely: bool,
    ) -> bool {
        let (link, awaited) = (&mut self.links[id], &mut self.worker.receiver().awaited);
        let (body_len, reply_len) = (request.body_len as usize, request.reply_len as usize);
        let (filled, len) = (link.stream.batch.len(), size_of::<Request>() + body_len);
        let standing = &awaited.by_link[id];
        let has_room = || link.stream.sent.saturating_sub(standing.done) < WINDOW;
        if body_len >= WORTH_A_FRAME {
            let (lane, fits) = (link.lane, reply_len == 0 && body_len <= RING_PIECE && has_room());
            // SAFETY: the caller's promise.
            let is_sent = fits
                && unsafe {
                    self.send_at_once(id, request, Span { ptr: body, len: body_len }, true)
                };
            if is_sent {
                self.info.counters.operation(lane, Counter::Calls, body_len);
            }
            return is_sent;
        }
        if !link.is_clear()
            || filled + len > link.stream.batch_limit
            || reply_len > 0 && (reply_len > SHORT_REPLY || standing.reply_bytes >= REPLY_CREDIT)
            || filled == 0 && !has_room()
        {
            return false;
        }
        if standing.owner != request.token {
            awaited.by_link[id].change_owner(request.token, self.info.id, link.stream.last());
        }
        if reply_len > 0 {
            (link.stream.batch_expects_replies, link.stream.borrowing) =
                (true, link.stream.sent + 1);
            request.token = awaited.expect(id, reply_len, Answer::Into(reply), None);
        }
        // SAFETY: the caller's promise; the request and its body are written.
        unsafe {
            let to = link.stream.batch.extend(len);
            to.cast::<Request>().write_unaligned(request);
            bytes::copy(body, to.add(size_of::<Request>()), body_len);
        }
        self.info.counters.operation(link.lane, Counter::Calls, body_len + reply_len);
        // A batch that has begun is on both lists.
        if filled == 0 {
            let is_idle = awaited.by_link[id].done >= link.stream.sent;
            if is_flush_likely && is_idle && self.has_ring(id) {
                // It is on its way while the caller gets to the flush.
                self.send_batch(id, true);
            } else {
                self.mark_sending(id);
            }
            self.list_as_unflushed(id);
        }
        true
    }

    fn has_clear_ring(&self, id: LinkId) -> bool {
        self.links[id].is_clear() && self.has_ring(id)
    }

    /// Copies a request that wants no answer straight into a ring, if there is one with room.
    ///
    /// # Safety
    /// The body is readable.
    pub(super) unsafe fn send_at_once(
        &mut self,
        id: LinkId,
        request: Request,
        body: Span,
        acknowledge: bool,
    ) -> bool {
        if !self.has_clear_ring(id) {
            return false;
        }
        self.send_batch(id, false);
        let (word, head) = (self.next_word(id, acknowledge), Span::of(request.as_bytes()));
        // SAFETY: the caller's promise.
        let is_sent = unsafe { self.send_by_ring(id, word, head, body) };
        if is_sent {
            self.note_owner(id, request.token);
            self.count_as_sent(id, word);
            self.list_as_unflushed(id);
        }
        is_sent
    }

    /// Sends a request in a frame of its own, with the body where it lies.
    ///
    /// # Safety
    /// The body stays readable until `done` is, or until the request is.
    pub(super) unsafe fn send_borrowing(
        &mut self,
        id: LinkId,
        request: Request,
        body: Span,
        acknowledge: bool,
        done: Option<&Completion>,
    ) {
        self.send_batch(id, false);
        self.note_owner(id, request.token);
        self.list_as_unflushed(id);
        let (word, mut head) = (self.next_frame(id, acknowledge), self.buffers().take());
        head.push(request.as_bytes());
        let stream = &mut self.links[id].stream;
        stream.borrowing = stream.sent;
        // SAFETY: the caller's promise.
        unsafe {
            self.enqueue_frame(
                id,
                PendingFrame { word, head, tail: body, ticket: done.map(Completion::ticket) },
            )
        }
    }

    #[inline]
    fn next_word(&self, id: LinkId, acknowledge: bool) -> Word {
        let (stream, word) = (&self.links[id].stream, Word::new(Kind::Requests));
        let is_due =
            stream.batch_expects_replies || stream.sent + 1 - stream.asked >= ACKNOWLEDGE_EVERY;
        if acknowledge || is_due { Word(word.0 | Word::ACKNOWLEDGE) } else { word }
    }

    #[inline]
    fn count_as_sent(&mut self, id: LinkId, word: Word) {
        let stream = &mut self.links[id].stream;
        (stream.sent, stream.batch_expects_replies) = (stream.sent + 1, false);
        if word.has(Word::ACKNOWLEDGE) {
            stream.asked = stream.sent;
        }
    }

    #[inline]
    fn next_frame(&mut self, id: LinkId, acknowledge: bool) -> Word {
        let word = self.next_word(id, acknowledge);
        self.count_as_sent(id, word);
        word
    }

    /// Sends the batch; with `acknowledge`, even an empty one. Returns whether it did.
    #[inline(always)]
    pub(crate) fn send_batch(&mut self, id: LinkId, acknowledge: bool) -> bool {
        if crate::fork::is_child() {
            return false;
        }
        if self.links[id].stream.is_to_nic() {
            return self.feed_nic(id, acknowledge);
        }
        if self.links[id].stream.batch.len() == 0 && !acknowledge {
            return false;
        }
        let (word, bytes) =
            (self.next_frame(id, acknowledge), Span::of(self.links[id].stream.batch.bytes()));
        // SAFETY: the batch stays as it is during the call.
        if unsafe { self.send_by_ring(id, word, bytes, Span::EMPTY) } {
            self.links[id].stream.batch.truncate(0);
            return true;
        }
        self.send_batch_by_uct(id, word);
        true
    }

    #[inline(never)]
    fn send_batch_by_uct(&mut self, id: LinkId, word: Word) {
        let (fresh, stream) = (self.buffers().take(), &mut self.links[id].stream);
        // There may be a ring by the next request.
        stream.batch_limit = 0;
        let batch = std::mem::replace(&mut stream.batch, fresh);
        self.send_owned(id, word, batch);
    }

    /// No descriptor announces that a NIC has finished.
    pub(crate) fn waits_for_nic(&self) -> bool {
        let mut queues = self.unflushed.iter().filter_map(|&id| self.links[id].stream.nic.as_ref());
        queues.any(|queue| !queue.is_empty())
    }

    pub(crate) fn fail_stream(&mut self, id: LinkId, error: &Error) {
        let last = self.links[id].stream.last();
        self.links[id].stream.batch.truncate(0);
        if let Some(queue) = &mut self.links[id].stream.nic {
            queue.fail_all(error);
        }
        self.worker.receiver().awaited.fail_link(id, error, last);
    }
}
