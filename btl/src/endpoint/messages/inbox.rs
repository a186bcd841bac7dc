//! The messages that have arrived whole at a context, and wait for its holder.

use crate::base::PRIORITIES;
use crate::base::Rank;
use crate::base::bytes::BufferPool;
use crate::endpoint::Message;
use std::collections::VecDeque;

/// The largest buffer that a spare box keeps.
const SPARE_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct Inbox {
    /// By priority. Boxed, because moving a message costs as much as filling it.
    pub(crate) ready: [VecDeque<Box<Message>>; PRIORITIES.len()],
    /// Boxes to fill again, each with a small buffer or none.
    #[expect(clippy::vec_box, reason = "the boxes are what is reused")]
    spare: Vec<Box<Message>>,
    most_spare: usize,
}

impl Inbox {
    /// One that keeps at most `spare_bytes` for small messages.
    pub(crate) fn new(spare_bytes: usize) -> Self {
        Self { most_spare: spare_bytes / (size_of::<Message>() + SPARE_BYTES), ..Self::default() }
    }

    pub(crate) fn spare_bytes(&self) -> usize {
        self.spare.iter().map(|message| message.footprint()).sum()
    }

    #[inline]
    pub(crate) fn has_ready(&self) -> bool {
        self.ready.iter().any(|queue| !queue.is_empty())
    }

    pub(crate) fn has_any_from(&self, rank: Rank) -> bool {
        self.ready.iter().flatten().any(|message| message.source().rank == rank)
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<Box<Message>> {
        self.ready.iter_mut().find(|queue| !queue.is_empty())?.pop_front()
    }

    #[inline]
    pub(super) fn take_box(&mut self) -> Box<Message> {
        self.spare.pop().unwrap_or_default()
    }

    #[inline]
    pub(crate) fn unbox(&mut self, mut boxed: Box<Message>) -> Message {
        let message = std::mem::take(&mut *boxed);
        self.keep(boxed);
        message
    }

    /// For a message that has been handled.
    #[inline]
    pub(crate) fn recycle(&mut self, mut boxed: Box<Message>, buffers: &mut BufferPool) {
        if boxed.bytes.capacity() > SPARE_BYTES || boxed.elsewhere.is_some() || boxed.loan.is_some()
        {
            buffers.give(std::mem::take(&mut *boxed).into_buffer());
        }
        self.keep(boxed);
    }

    #[inline]
    fn keep(&mut self, boxed: Box<Message>) {
        if self.spare.len() < self.most_spare {
            self.spare.push(boxed);
        }
    }
}
