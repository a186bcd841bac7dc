//! The embedder's frames to and from one peer.

use super::link::Link;
use super::{Io, Payload, Resources};
use crate::base::bytes::{Buffer, Span};
use crate::base::completion::Completion;
use crate::base::counters::Counter;
use crate::base::{MAX_FRAME, Result};
use crate::lane::Status;
use crate::proto::credits;
use crate::proto::fragments::Reassembly;
use crate::proto::queue::{CONTROL, Item};
use crate::proto::receipts::Account;
use crate::wire::{Kind, Malformed, Word};
use std::collections::VecDeque;

/// What became of a [message](crate::Context::post), a [frame](crate::Context::send_frame) or an
/// [operation](crate::Context::post_operation) whose call never waits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use = "a busy answer means that nothing was sent"]
pub enum Posted {
    /// The transport has the message, or the operation is over.
    Done,
    /// The operation, or a copy of the message, goes on as the context makes progress.
    Queued,
    /// Nothing was sent, because the way is [congested](crate::MessageBuilder::is_congested). Make
    /// progress and try again.
    Busy,
}

/// Frames that cannot be read where they lie: their lane lends them only inside its own progress,
/// or other traffic waits behind them in a ring. Their senders' credit bounds them.
#[derive(Default)]
pub(crate) struct Backlog {
    pub(crate) whole: VecDeque<(Word, Buffer)>,
    /// Whether a frame at the front of a ring may stay there, because its handler is about to run.
    pub(crate) is_polled: bool,
}

#[derive(Default)]
pub(crate) struct Frames {
    partial: Reassembly,
    /// The peer is connected to this context: it has sent a report, or asked for one.
    pub(super) has_way_back: bool,
    has_asked_for_report: bool,
}

impl Frames {
    #[inline(never)]
    pub(super) fn handle_frame(
        &mut self,
        link: &mut Link,
        account: &mut Account,
        res: &mut Resources,
        word: Word,
        bytes: &[u8],
    ) -> Result<(), Malformed> {
        let frame = if word.is_whole_frame() {
            Some(res.buffers.copy_of(bytes))
        } else if bytes.is_empty() {
            self.has_way_back = true;
            account.handle_asked();
            link.mark_pending(&mut res.pending);
            None
        } else {
            self.partial.handle_fragment(bytes, word.has(Word::LAST_FRAGMENT), MAX_FRAME, || {
                res.buffers.take()
            })?
        };
        res.frames.whole.extend(frame.map(|frame| (word, frame)));
        Ok(())
    }

    /// Writes a frame in place where the lane is a ring, and else through one buffer.
    #[inline(always)]
    pub(crate) fn send(
        &mut self,
        link: &mut Link,
        io: &mut Io,
        word: Word,
        len: usize,
        done: Option<&Completion>,
        write: impl FnOnce(&mut [u8]),
    ) -> Result<Posted> {
        if !link.is_clear() || link.queue.credit.left(credits::FRAMES, io.res.window) == 0 {
            return link.check().map(|()| Posted::Busy);
        }
        let posted = if link.is_ring() {
            if link.try_write(io, word, len, write) { Posted::Done } else { Posted::Busy }
        } else if self.is_way_back_ready(link, io) {
            let mut frame = io.res.buffers.take();
            write(frame.push_zeros(len));
            send_buffer(link, io, word, frame, done)
        } else {
            Posted::Busy
        };
        if posted != Posted::Busy {
            link.queue.credit.handle_sent(credits::FRAMES, credits::cost(len));
            io.res.counters.operation(link.rail.lane, Counter::Frames, len);
        }
        Ok(posted)
    }

    /// A receiver must be able to answer its first frame at once. On a network it can connect only
    /// while the sender makes progress, which may end with this frame, so the frame waits for that.
    fn is_way_back_ready(&mut self, link: &mut Link, io: &mut Io) -> bool {
        let is_ready = self.has_way_back || !io.res.process.lanes[link.rail.lane].is_network;
        if !is_ready && !std::mem::replace(&mut self.has_asked_for_report, true) {
            link.send(io, Word::new(Kind::Frame).with(Word::FRAGMENT), Buffer::default());
        }
        is_ready
    }
}

#[inline(never)]
fn send_buffer(
    link: &mut Link,
    io: &mut Io,
    word: Word,
    frame: Buffer,
    done: Option<&Completion>,
) -> Posted {
    if let sent @ (Ok(()) | Err(Status::BUSY)) = link.try_send_bytes(io, word, frame.bytes(), &[]) {
        io.res.buffers.give(frame);
        return if sent.is_ok() { Posted::Done } else { Posted::Busy };
    }
    let (hold, tail) = (io.res.completions.open(), Span::of(frame.bytes()));
    let listeners = io.res.completions.listeners(&hold);
    listeners.payload = Payload::Buffer(frame);
    listeners.counters.extend(done.map(Completion::ticket));
    // SAFETY: the operation keeps the buffer.
    unsafe {
        link.enqueue(
            &mut io.res,
            CONTROL,
            Item { tail, hold: Some(hold), ..Item::new(word, Buffer::default()) },
        )
    };
    link.drain(io);
    Posted::Queued
}
