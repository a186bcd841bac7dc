//! The receiver's side: the backlog first, since it is older, and then the front of each ring.

use super::Frame;

use crate::bytes::Buffer;
use crate::context::Core;
use crate::wire::Word;
use crate::{Context, Error, Result, Tag};
use std::time::Instant;

/// The most frames that one call handles, so that a fast sender lets it end.
const BATCH: usize = 32;

impl Context {
    /// Makes [progress](Self::progress), and gives `handler` the frames that have come, in their
    /// order. Returns how many things happened; it never blocks.
    ///
    /// The handler may send and make progress, but no other frame of this context is handled until
    /// it returns. It should not wait for the frame's sender, who may need the frame's room. A panic
    /// in it comes out of this or the next call as an error.
    #[inline(always)]
    pub fn poll_frames(&mut self, mut handler: impl FnMut(&mut Self, Frame<'_>)) -> Result<usize> {
        crate::fork::check()?;
        if self.core.frames().is_handling {
            return self.progress();
        }
        // A frame is mostly awaited, so the caller hears of it at once, and the next call does the rest.
        if !std::mem::take(&mut self.core.frames().has_skipped_progress) {
            let handled = self.handle_frames(&mut handler);
            if handled > 0 {
                self.core.frames().has_skipped_progress = true;
                return Ok(handled);
            }
        }
        let frames = self.core.frames();
        // Only progress fills the backlog, so this starves nothing.
        let has_work = !frames.is_empty() && !frames.is_held_up();
        let events = if has_work { 0 } else { self.progress_around_frames()? };
        Ok(events + self.handle_frames(&mut handler))
    }

    /// Progress that leaves frames in their rings, for the handler that is about to run.
    #[inline(never)]
    fn progress_around_frames(&mut self) -> Result<usize> {
        self.core.frames().is_polled = !self.core.frames().is_held_up();
        let events = self.core.turn();
        self.core.frames().is_polled = false;
        match self.progress_after_turn(events) {
            // A peer's last frames come before the news of its loss.
            Err(loss @ Error::PeerLost { .. }) if !self.core.frames().is_empty() => {
                self.core.raise(loss);
                Ok(events)
            }
            outcome => outcome,
        }
    }

    /// After a lull it handles one frame. To look for the next would wait for a cache line that the
    /// sender has just taken.
    #[inline(always)]
    fn handle_frames(&mut self, handler: &mut impl FnMut(&mut Self, Frame<'_>)) -> usize {
        let (most, mut handled) = (if self.core.frames().is_stream { BATCH } else { 1 }, 0);
        while handled < most {
            if !self.core.frames().is_empty() {
                if !self.handle_backlog(handler) {
                    break;
                }
            } else if let Some((word, bytes)) =
                self.core.worker.borrow_from_ring(|word| Word(word).is_whole_frame())
            {
                // SAFETY: the bytes stay until they are given back, and the handler cannot unwind.
                let bytes = unsafe { std::slice::from_raw_parts(bytes.ptr, bytes.len) };
                self.handle_frame(Word(word), bytes, handler);
                self.core.worker.give_back_to_ring();
            } else {
                break;
            }
            handled += 1;
        }
        self.core.frames().is_stream = handled > 0;
        if handled > 0 {
            self.core.send_reports();
        }
        handled
    }

    /// False if none of it can be handled yet.
    #[inline(never)]
    fn handle_backlog(&mut self, handler: &mut impl FnMut(&mut Self, Frame<'_>)) -> bool {
        let Some((word, copy)) = take_answerable(&mut self.core) else { return false };
        self.handle_frame(word, copy.bytes(), handler);
        self.core.buffers().give(copy);
        true
    }

    #[inline(always)]
    fn handle_frame(
        &mut self,
        word: Word,
        bytes: &[u8],
        handler: &mut impl FnMut(&mut Self, Frame<'_>),
    ) {
        let frame = Frame { source: word.source(), tag: word.tag() as Tag, bytes };
        self.core.frames().is_handling = true;
        self.run(|context| handler(context, frame));
        self.core.frames().is_handling = false;
        self.core.consume_frame(frame.source, bytes.len());
    }
}

/// The oldest frame in the backlog whose source is connected to, or never will be. The caller may make
/// no more progress after handling it, so an answer that had to wait for a connection might never leave.
fn take_answerable(core: &mut Core) -> Option<(Word, Buffer)> {
    let mut place = 0;
    while let Some(source) = core.frames().source_at(place) {
        if !core.link(source).is_ok_and(|id| core.links[id].is_connecting()) {
            return core.frames().take(place);
        }
        place += 1;
    }
    core.frames().is_overdue(Instant::now()).then(|| core.frames().take(0))?
}
