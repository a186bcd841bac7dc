//! The messages that wait for one link. They are fed to it a frame at a time, so that an urgent
//! one is never behind more than that, and only while the receiver's credit lasts.

use crate::bytes::{Buffer, Span};
use crate::context::{Core, Counter, LinkId, PendingFrame, Ticket};
use crate::message::PRIORITIES;

use crate::wire::{Kind, Word};
use crate::{Completion, Error, Priority};
use std::collections::VecDeque;

/// A call hands over no more than this, however fast the receiver is.
const FRAMES_AT_ONCE: usize = 256;
/// The length of a message in a batch has 24 bits.
const LONGEST_FRAME: usize = 1 << 23;

#[derive(Default)]
pub(crate) struct Outbox {
    pub(super) queues: [Queue; PRIORITIES],
    /// Over all queues.
    pub(super) parcels: usize,
    /// The receiver's handlers have queued too much for us.
    pub(super) is_paused: bool,
    /// Messages that wait for a receipt.
    pub(super) tracked: usize,
    /// Those of them whose payloads have not been read.
    pub(super) offers: usize,
}

#[derive(Default)]
pub(super) struct Queue {
    parcels: VecDeque<Parcel>,
    /// The credit that those will take.
    pub(super) waiting: usize,
}

/// One message, or a batch of short ones.
pub(super) struct Parcel {
    /// For the next frame. Its tail is all of the payload that is still to be sent.
    pub(super) frame: PendingFrame,
    /// The credit that it takes when its first frame leaves.
    pub(super) cost: usize,
    pub(super) messages: usize,
    /// A put that must end first, and the message's token.
    pub(super) after: Option<(Completion, u32)>,
}

impl Outbox {
    /// Whether it needs something of the receiver, other than running a handler.
    #[inline]
    pub(crate) fn is_waiting(&self) -> bool {
        self.parcels + self.offers > 0
    }

    /// Whether only a report, or the receiver's loss, would end some wait.
    pub(crate) fn awaits_report(&self) -> bool {
        self.tracked > 0 || self.is_paused
    }

    /// Whether a message waits here whose sender has been told that it is on its way.
    pub(crate) fn has_unheard(&self) -> bool {
        self.queues.iter().flat_map(|queue| &queue.parcels).any(|it| it.frame.ticket.is_none())
    }

    /// It falls as messages leave and as receipts come.
    pub(crate) fn backlog(&self) -> usize {
        let fronts = self.queues.iter().filter_map(|queue| queue.parcels.front());
        fronts.fold(self.parcels + self.tracked, |sum, parcel| sum + parcel.frame.tail.len)
    }
}

/// A message that is copied whole.
#[derive(Clone, Copy)]
pub(super) struct Short<'a> {
    pub(super) word: Word,
    pub(super) priority: Priority,
    pub(super) head: &'a [u8],
    pub(super) payload: &'a [u8],
    pub(super) cost: usize,
}

impl Short<'_> {
    #[inline]
    fn add_to(&self, batch: &mut Buffer) {
        let word = self.word.in_batch(self.head.len() + self.payload.len());
        batch.push(&word.to_ne_bytes());
        batch.push(self.head);
        batch.push(self.payload);
    }
}

impl Core {
    /// The most bytes that follow the word in a frame of a message.
    #[inline]
    pub(super) fn fragment_size(&self, id: LinkId) -> usize {
        self.links[id].frame_limit.min(self.engine.config.fragment_size).min(LONGEST_FRAME)
    }

    /// Hands a message to UCT if nothing is before it.
    #[inline(always)]
    pub(super) fn send_short(&mut self, id: LinkId, short: Short<'_>) -> bool {
        let (link, priority) = (&self.links[id], short.priority as usize);
        let sent = link.outbox.parcels == 0
            && link.credit.left(priority, self.sender.window) > 0
            && self.send_now(
                id,
                short.word.with_priority(short.priority),
                short.head,
                short.payload,
            );
        if sent {
            self.links[id].credit.handle_sent(priority, short.cost);
        }
        sent
    }

    /// Adds a message to the batch at the end of its queue, if there is one with room.
    #[inline(always)]
    pub(super) fn join_batch(&mut self, id: LinkId, short: Short<'_>) -> Option<&mut Parcel> {
        let len = size_of::<u64>() + short.head.len() + short.payload.len();
        let (room, link) = (self.fragment_size(id).checked_sub(len)?, &mut self.links[id]);
        let queue = &mut link.outbox.queues[short.priority as usize];
        let batch = queue.parcels.back_mut().filter(|Parcel { frame, .. }| {
            frame.word.is_batch() && frame.head.len() <= room && frame.ticket.is_none()
        })?;
        short.add_to(&mut batch.frame.head);
        (batch.cost, batch.messages) = (batch.cost + short.cost, batch.messages + 1);
        queue.waiting += short.cost;
        self.info.counters.note(link.lane, Counter::Batched);
        Some(batch)
    }

    /// The ticket is finished when the transport has the message.
    pub(super) fn queue_short(&mut self, id: LinkId, short: Short<'_>, ticket: Option<Ticket>) {
        if let Some(batch) = self.join_batch(id, short) {
            batch.frame.ticket = ticket;
            return;
        }
        // What is before it is full, and need not wait for what follows.
        self.feed(id);
        let mut head = self.buffers().take();
        short.add_to(&mut head);
        self.info.counters.note(self.links[id].lane, Counter::Batched);
        let frame = PendingFrame { word: Word::new(Kind::Batch), head, tail: Span::EMPTY, ticket };
        let parcel = Parcel { frame, cost: short.cost, messages: 1, after: None };
        // SAFETY: it has no tail.
        unsafe { self.queue(id, short.priority, parcel) }
    }

    /// # Safety
    /// The tail stays readable until the ticket is finished.
    pub(super) unsafe fn queue(&mut self, id: LinkId, priority: Priority, parcel: Parcel) {
        let outbox = &mut self.links[id].outbox;
        let queue = &mut outbox.queues[priority as usize];
        queue.waiting += parcel.cost;
        queue.parcels.push_back(parcel);
        outbox.parcels += 1;
        self.mark_sending(id);
        if let Err(error) = self.links[id].check() {
            self.fail_outbox(id, &error);
        }
    }

    /// Returns the number of frames.
    #[inline]
    pub(crate) fn feed(&mut self, id: LinkId) -> usize {
        let mut frames = 0;
        while self.links[id].outbox.parcels > 0
            && self.links[id].is_clear()
            && frames < FRAMES_AT_ONCE
            && Priority::ALL.into_iter().any(|priority| self.feed_from(id, priority))
        {
            frames += 1;
        }
        frames
    }

    /// False if this queue has nothing that may leave.
    fn feed_from(&mut self, id: LinkId, priority: Priority) -> bool {
        let limit = self.fragment_size(id);
        let link = &mut self.links[id];
        let (outbox, credit) = (&mut link.outbox, &link.credit);
        let queue = &mut outbox.queues[priority as usize];
        let Some(parcel) = queue.parcels.front_mut() else { return false };
        let lacks_credit =
            parcel.cost > 0 && credit.left(priority as usize, self.sender.window) == 0;
        if lacks_credit || parcel.after.as_ref().is_some_and(|(put, _)| !put.is_done()) {
            return false;
        }
        let cost = std::mem::take(&mut parcel.cost);
        queue.waiting -= cost;
        let rest = &mut parcel.frame;
        let word = std::mem::replace(&mut rest.word, Word::new(Kind::More)).with_priority(priority);
        let head = std::mem::take(&mut rest.head);
        let tail = rest.tail.take(limit.saturating_sub(head.len()));
        let (is_last, after) = (rest.tail.len == 0, parcel.after.take());
        let ticket = if is_last { rest.ticket.take() } else { rest.ticket.clone() };
        if is_last {
            queue.parcels.pop_front();
            outbox.parcels -= 1;
        }
        if let Some((Err(error), token)) = after.map(|(put, token)| (put.take_error(), token)) {
            self.advance_leg(id, token, true, Some(&error));
            self.info.counters.delivered.add(1);
            return true;
        }
        link.credit.handle_sent(priority as usize, cost);
        // SAFETY: whoever queued the parcel vouched for the tail.
        unsafe { self.enqueue_frame(id, PendingFrame { word, head, tail, ticket }) };
        true
    }

    #[cold]
    pub(crate) fn fail_outbox(&mut self, id: LinkId, error: &Error) {
        let counts = !self.links[id].is_to_service();
        let outbox = &mut self.links[id].outbox;
        for parcel in std::mem::take(&mut outbox.queues).into_iter().flat_map(|it| it.parcels) {
            parcel.frame.ticket.into_iter().for_each(|ticket| ticket.fail(error.clone()));
            self.info.counters.delivered.add(if counts { parcel.messages } else { 0 });
        }
        (outbox.parcels, outbox.is_paused) = (0, false);
        self.fail_legs(id, error);
    }
}
