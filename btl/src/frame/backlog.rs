//! Frames that cannot be read where they lie: UCT lends them only inside its own progress, or other
//! traffic waits behind them in a ring. Their senders' credit bounds them.

use super::MAX_FRAME;
use crate::bytes::{Buffer, BufferPool};
use crate::proto::fragments::Reassembly;
use crate::wire::{Malformed, Word};
use crate::{Port, Rank};
use std::collections::{HashMap, VecDeque};
use std::time::{Duration, Instant};

/// A source that takes longer to connect to may be stopped, and its frames are handled regardless.
const LONGEST_HOLD_UP: Duration = Duration::from_secs(2);

#[derive(Default)]
pub(crate) struct Backlog {
    whole: VecDeque<(Word, Buffer)>,
    partial: HashMap<Port, Reassembly>,
    held_up_since: Option<Instant>,
    /// Whether a frame at the front of a ring may stay there, because its handler is about to run.
    pub(super) is_polled: bool,
    /// Whether a handler is running. No other starts meanwhile, which keeps the order.
    pub(super) is_handling: bool,
    /// Whether the last poll found frames at once, and made no other progress.
    pub(super) has_skipped_progress: bool,
    /// Whether the last poll found frames.
    pub(super) is_stream: bool,
}

impl Backlog {
    /// Whether what starts with this word is left in its ring for now.
    #[inline]
    pub(crate) fn leaves(&self, word: Word) -> bool {
        self.is_polled && word.is_whole_frame()
    }

    pub(crate) fn accept(
        &mut self,
        word: Word,
        bytes: &[u8],
        buffers: &mut BufferPool,
    ) -> Result<(), Malformed> {
        let frame = if word.is_whole_frame() {
            let mut copy = buffers.take();
            copy.push(bytes);
            Some(copy)
        } else {
            let (partial, is_last) =
                (self.partial.entry(word.source()).or_default(), word.has(Word::LAST_FRAGMENT));
            partial.handle_fragment(bytes, is_last, MAX_FRAME, || buffers.take())?
        };
        self.whole.extend(frame.map(|frame| (word, frame)));
        Ok(())
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.whole.is_empty()
    }

    /// Whether frames wait here for a connection.
    #[inline]
    pub(super) fn is_held_up(&self) -> bool {
        self.held_up_since.is_some()
    }

    pub(super) fn source_at(&self, place: usize) -> Option<Port> {
        self.whole.get(place).map(|frame| frame.0.source())
    }

    /// Whether no frame could be taken for so long that the first must be.
    pub(super) fn is_overdue(&mut self, now: Instant) -> bool {
        now - *self.held_up_since.get_or_insert(now) >= LONGEST_HOLD_UP
    }

    pub(super) fn take(&mut self, place: usize) -> Option<(Word, Buffer)> {
        let frame = self.whole.remove(place);
        self.held_up_since.take_if(|_| self.whole.is_empty());
        frame
    }

    /// Drops the fragments of what a lost rank will never finish.
    pub(crate) fn forget(&mut self, rank: Rank) {
        self.partial.retain(|source, _| source.rank != rank);
    }
}
