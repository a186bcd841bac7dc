//! The sender's side: in place where the lane is a ring, and else through one buffer.

use super::MAX_FRAME;
use crate::bytes::{Buffer, Span};
use crate::context::{Core, Counter, LinkId, PendingFrame};
use crate::message::check_tag;
use crate::proto::{credits, fragments};
use crate::uct::Status;
use crate::wire::{Kind, Word};
use crate::{Completion, Context, Error, Port, Posted, Rank, Result, Tag};

impl Context {
    /// Sends a frame of `len` bytes, at most [`MAX_FRAME`], and never waits. `write` fills it in,
    /// mostly in the lane's own memory; what it finds there means nothing.
    ///
    /// [`Posted::Busy`] means that nothing was sent, even if `write` has run. It comes while the
    /// connection is being made, and while the lane or the receiver's `send_window` is full: make
    /// progress and try again. Only a frame that is longer than its lane sends at once is
    /// [`Posted::Queued`]. It leaves as this context makes progress, and `done` counts it until then.
    #[inline(always)]
    pub fn send_frame(
        &mut self,
        to: impl Into<Port>,
        tag: Tag,
        len: usize,
        done: Option<&Completion>,
        write: impl FnOnce(&mut [u8]),
    ) -> Result<Posted> {
        let core = &mut *self.core;
        if len > MAX_FRAME {
            return Err(too_long(len));
        }
        let word = Word::message(Kind::Frame, check_tag(tag)?, 0);
        let id = core.link(to.into())?;
        let link = &mut core.links[id];
        let has_credit = link.credit.left(credits::FRAMES, core.engine.config.send_window) > 0;
        let Some(endpoint) = link.clear_endpoint().filter(|_| has_credit) else {
            return link.check().map(|()| Posted::Busy);
        };
        let posted = if core.worker.has_ring(endpoint) {
            if !core.worker.write_to_ring(endpoint, word.0 | link.stamp, len, write) {
                core.info.counters.note(link.lane, Counter::Retries);
                return Ok(Posted::Busy);
            }
            core.info.counters.note(link.lane, Counter::Ring);
            Posted::Done
        } else if !is_way_back_ready(core, id) {
            return Ok(Posted::Busy);
        } else {
            let mut bytes = core.buffers().take();
            write(bytes.push_zeros(len));
            match send_buffer(core, id, word, bytes, done)? {
                Posted::Busy => return Ok(Posted::Busy),
                posted => posted,
            }
        };
        let link = &mut core.links[id];
        link.credit.handle_sent(credits::FRAMES, credits::cost(len));
        core.info.counters.operation(link.lane, Counter::Frames, len);
        Ok(posted)
    }
}

impl Core {
    /// Whether a ring holds what this context has sent to the one with its id in `rank`.
    pub(crate) fn has_unread_frames(&mut self, rank: Rank) -> bool {
        let link = self.existing_link(Port { rank, context: self.info.id });
        let endpoint = link.and_then(|id| self.links[id].clear_endpoint());
        endpoint.is_some_and(|endpoint| self.worker.has_unread_frames(endpoint))
    }
}

/// A receiver must be able to answer its first frame at once. On a network it can connect only while
/// the sender makes progress, which may end with this frame, so the frame waits for that.
fn is_way_back_ready(core: &mut Core, id: LinkId) -> bool {
    let link = &mut core.links[id];
    let is_ready = link.has_way_back || !core.engine.lanes[link.lane].is_network();
    if !is_ready && !std::mem::replace(&mut link.has_asked_for_report, true) {
        let nothing = core.buffers().take();
        core.send_owned(id, Word(Word::new(Kind::Frame).0 | Word::FRAGMENT), nothing);
    }
    is_ready
}

/// The link is clear.
#[inline(never)]
fn send_buffer(
    core: &mut Core,
    id: LinkId,
    word: Word,
    bytes: Buffer,
    done: Option<&Completion>,
) -> Result<Posted> {
    let (copy_limit, limit) = (core.links[id].copy_limit, core.links[id].frame_limit);
    // Any other failure comes again from the queue, which deals with it.
    if bytes.len() <= copy_limit
        && let sent @ (Ok(()) | Err(Status::BUSY)) = core.try_sending(id, word, bytes.bytes(), &[])
    {
        core.buffers().give(bytes);
        return Ok(if sent.is_ok() { Posted::Done } else { Posted::Busy });
    }
    let enqueue = |core: &mut Core, word, head| {
        let frame =
            PendingFrame { word, head, tail: Span::EMPTY, ticket: done.map(Completion::ticket) };
        // SAFETY: it has no tail.
        unsafe { core.enqueue_frame(id, frame) }
    };
    if bytes.len() <= limit {
        enqueue(core, word, bytes);
    } else {
        for (fragment, is_last) in fragments::split(bytes.bytes(), limit) {
            let (mut head, end) =
                (core.buffers().take(), if is_last { Word::LAST_FRAGMENT } else { 0 });
            head.push(fragment);
            enqueue(core, Word(word.0 | Word::FRAGMENT | end), head);
        }
        core.buffers().give(bytes);
    }
    core.links[id].check().map(|()| Posted::Queued)
}

#[cold]
fn too_long(len: usize) -> Error {
    Error::Invalid(format!(
        "a frame of {len} bytes is longer than {MAX_FRAME}; send a message instead"
    ))
}
