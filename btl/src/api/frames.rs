//! Frames: the cheapest way to send bytes, for embedders that bring their own protocol.
//!
//! The sender writes a frame straight into the lane, and the receiver's handler reads it there. Frames
//! between two contexts keep their order. They have no priority, receipt or checksum, and are not
//! ordered against messages.

use crate::base::check_tag;
use crate::context::frames;
use crate::wire::{Kind, Word};
use crate::{Completion, Context, Error, Frame, MAX_FRAME, Port, Posted, Result, Tag};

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
        if len > MAX_FRAME {
            return Err(too_long(len));
        }
        let (word, endpoints) =
            (Word::message(Kind::Frame, check_tag(tag)?, 0), &mut self.core.endpoints);
        let id = endpoints.to(to.into())?;
        let (endpoint, io) = endpoints.get(id);
        let posted = endpoint.frames.send(&mut endpoint.link, io, word, len, done, write)?;
        if posted == Posted::Queued {
            endpoints.settle();
            endpoints.note_if_sent();
        }
        Ok(posted)
    }

    /// Makes [progress](Self::progress), and gives `handler` the frames that have come, in their
    /// order. Returns how many things happened; it never blocks. While frames are there at once, only
    /// every ninth call makes other progress.
    ///
    /// The handler may send and make progress, but no other frame of this context is handled until
    /// it returns. It should not wait for the frame's sender, who may need the frame's room. A panic
    /// in it comes out of this or the next call as an error.
    #[inline(always)]
    pub fn poll_frames(&mut self, handler: impl FnMut(&mut Self, Frame<'_>)) -> Result<usize> {
        frames::poll(self, handler)
    }
}

#[cold]
fn too_long(len: usize) -> Error {
    Error::Invalid(format!(
        "a frame of {len} bytes is longer than {MAX_FRAME}; send a message instead"
    ))
}
