//! Sending: straight to UCT where possible, else in fragments through the link's queue.

use super::{MAX_HEADER, Port, Tag, check_tag};
use crate::bytes::Span;
use crate::context::{Core, Counter, Frame, LinkId};
use crate::wire::{Kind, Word};
use crate::{Completion, Context, Error, Result};

/// What became of a message that was [posted](Context::post).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a busy answer means that nothing was sent"]
pub enum Posted {
    /// The transport has it.
    Done,
    /// A copy waits in this context's queue, and leaves as the context makes progress.
    Queued,
    /// Nothing was sent, because the queue holds `send_queue` bytes. Make progress and try again.
    Busy,
}

#[derive(Clone, Copy)]
struct Letter<'a> {
    tag: usize,
    header: &'a [u8],
    payload: &'a [u8],
}

impl<'a> Letter<'a> {
    #[inline]
    fn new(tag: Tag, header: &'a [u8], payload: &'a [u8]) -> Result<Self> {
        if header.len() > MAX_HEADER {
            return Err(Error::HeaderTooLong { len: header.len() });
        }
        Ok(Self { tag: check_tag(tag)?, header, payload })
    }

    #[inline]
    fn word(&self, kind: Kind) -> Word {
        Word::message(kind, self.tag, self.header.len())
    }

    #[inline]
    fn len(&self) -> usize {
        self.header.len() + self.payload.len()
    }
}

impl Context {
    /// Sends a message, and waits until the transport has all of it. Inside a handler it does not
    /// wait, but queues a copy of what cannot leave at once.
    #[inline]
    pub fn send(
        &mut self,
        to: impl Into<Port>,
        tag: Tag,
        header: &[u8],
        payload: &[u8],
    ) -> Result<()> {
        let letter = Letter::new(tag, header, payload)?;
        let id = self.core.link(to.into())?;
        if self.core.send_at_once(id, letter) { Ok(()) } else { self.send_slowly(id, letter) }
    }

    /// Sends a message without waiting. The buffers are free when it returns.
    #[inline]
    pub fn post(
        &mut self,
        to: impl Into<Port>,
        tag: Tag,
        header: &[u8],
        payload: &[u8],
    ) -> Result<Posted> {
        let letter = Letter::new(tag, header, payload)?;
        let id = self.core.link(to.into())?;
        if self.core.send_at_once(id, letter) {
            return Ok(Posted::Done);
        }
        if self.core.links[id].queued_bytes >= self.engine().config.send_queue {
            return Ok(Posted::Busy);
        }
        self.core.queue_copy(id, letter)?;
        Ok(if self.core.links[id].is_backed_up() { Posted::Queued } else { Posted::Done })
    }

    #[inline(never)]
    fn send_slowly(&mut self, id: LinkId, letter: Letter<'_>) -> Result<()> {
        if self.core.tags.is_handling() && !self.core.links[id].is_to_service() {
            return self.core.queue_copy(id, letter);
        }
        // SAFETY: `blocking` waits for the completion.
        self.blocking(|context, done| unsafe { context.core.queue_borrowed(id, letter, done) })
    }
}

impl Core {
    #[inline]
    fn send_at_once(&mut self, id: LinkId, letter: Letter<'_>) -> bool {
        let sent = self.send_now(id, letter.word(Kind::Message), letter.header, letter.payload);
        if sent {
            self.count_message(id, letter);
        }
        sent
    }

    #[inline]
    fn count_message(&self, id: LinkId, letter: Letter<'_>) {
        let (link, counters) = (&self.links[id], &self.card.counters);
        counters.operation(link.lane, Counter::Messages, letter.len());
        counters.sent.add(usize::from(!link.is_to_service()));
    }

    /// The first frame without any payload, and how much of that fits it.
    fn first_frame(&mut self, id: LinkId, letter: Letter<'_>) -> Result<(Frame, usize)> {
        self.links[id].check()?;
        self.count_message(id, letter);
        let (limit, mut head) = (self.links[id].frame_limit, self.buffers().take());
        let kind = if letter.len() <= limit { Kind::Message } else { Kind::First };
        if kind == Kind::First {
            head.push(&(letter.payload.len() as u64).to_ne_bytes());
        }
        head.push(letter.header);
        let fits = letter.payload.len().min(limit - head.len());
        Ok((Frame::owned(letter.word(kind), head), fits))
    }

    fn queue_copy(&mut self, id: LinkId, letter: Letter<'_>) -> Result<()> {
        let (Frame { word, mut head, .. }, fits) = self.first_frame(id, letter)?;
        let (first, rest) = letter.payload.split_at(fits);
        head.push(first);
        self.send_owned(id, word, head);
        for fragment in rest.chunks(self.links[id].frame_limit) {
            let mut head = self.buffers().take();
            head.push(fragment);
            self.send_owned(id, Word::new(Kind::More), head);
        }
        self.links[id].check()
    }

    /// # Safety
    /// The payload stays readable until `done` is.
    unsafe fn queue_borrowed(
        &mut self,
        id: LinkId,
        letter: Letter<'_>,
        done: &Completion,
    ) -> Result<()> {
        let (first, fits) = self.first_frame(id, letter)?;
        let mut rest = Span::of(letter.payload);
        let first = Frame { tail: rest.take(fits), ticket: Some(done.ticket()), ..first };
        // SAFETY: the caller's promise.
        unsafe { self.send_frame(id, first) };
        if rest.len > 0 {
            let (word, head) = (Word::new(Kind::More), Default::default());
            // SAFETY: as above.
            unsafe {
                self.send_frame(id, Frame { word, head, tail: rest, ticket: Some(done.ticket()) })
            };
        }
        Ok(())
    }
}
