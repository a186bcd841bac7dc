//! The sending half of an endpoint: its connection, and its queue in front of that.
//!
//! A frame goes straight to the lane only while nothing of its class waits. Else it joins the queue.
//! A failure of the lane is only noted here. The next progress ends the endpoint for it.

use super::routes::Rail;
use super::{EndpointId, Io, Peer, Resources};
use crate::base::bytes::{Buffer, Span};
use crate::base::counters::Counter;
use crate::base::{Error, PRIORITIES, Port, Result, fork};
use crate::lane::{Connection, ConnectionId, Limits, Status, Token, Work};
use crate::proto::completions::Hold;
use crate::proto::queue::{CONTROL, Fragment, Item, SendQueue};
use crate::wire::{Kind, Word};
use slab::Slab;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A call hands over no more than this, however fast the receiver is.
const FRAMES_AT_ONCE: usize = 256;
/// The length of a message in a batch has 24 bits.
const LONGEST_FRAGMENT: usize = 1 << 23;

pub(crate) enum State {
    /// Frames may have come from the peer, but nothing had to be sent yet.
    Idle,
    /// Waiting to be told who we are, or where the receiver is.
    Connecting,
    Open,
    Failed(Error),
}

pub(crate) struct Link {
    pub(crate) id: EndpointId,
    pub(crate) peer: Arc<Peer>,
    /// How a frame names this endpoint. One that was meant for an earlier holder of the id differs.
    pub(crate) name: u64,
    context: usize,
    pub(crate) rail: Rail,
    pub(crate) state: State,
    pub(super) connection: Option<Connection>,
    /// They are known from the start of connecting.
    pub(crate) limits: Limits,
    /// The most bytes that follow the word in a batch, or in a message that needs no preamble.
    pub(super) fragment_size: usize,
    /// Who we are to the receiver, as a port.
    pub(super) stamp: u64,
    /// The same, as its endpoint to us. Only those to or from a service context know that.
    pub(super) twin: u64,
    pub(crate) queue: SendQueue,
    /// What the lane still reads of the frames that it did not copy.
    in_flight: Slab<(Buffer, Option<Hold>)>,
    /// Why the lane has refused a queued frame.
    pub(super) failure: Option<Status>,
    /// Whether it is among the context's pending endpoints.
    pub(super) is_pending: bool,
    /// No queued frame has left since the last check.
    pub(crate) is_stuck: bool,
}

impl Link {
    pub(super) fn new(id: EndpointId, peer: Arc<Peer>, context: usize) -> Self {
        Self {
            id,
            name: Word::twin(id, peer.rank),
            peer,
            context,
            rail: Rail::default(),
            state: State::Idle,
            connection: None,
            limits: Limits::default(),
            fragment_size: 0,
            stamp: 0,
            twin: 0,
            queue: SendQueue::default(),
            in_flight: Slab::new(),
            failure: None,
            is_pending: false,
            is_stuck: false,
        }
    }

    /// From now on it takes items, which wait until it [opens](Self::open).
    pub(super) fn begin_connecting(&mut self, res: &Resources, rail: Rail, limits: Limits) {
        self.fragment_size =
            limits.frame.min(res.process.config.fragment_size).min(LONGEST_FRAGMENT);
        (self.rail, self.limits, self.state) = (rail, limits, State::Connecting);
    }

    pub(super) fn open(&mut self, io: &mut Io, stamp: u64, twin: EndpointId) {
        let twin = Word::twin(twin, Word(stamp).sender());
        (self.state, self.stamp, self.twin) = (State::Open, stamp, twin);
        // The service context mostly connects because a peer has come.
        io.res.advances += u64::from(!io.res.is_service());
        self.drain(io);
    }

    #[inline]
    pub(crate) fn port(&self) -> Port {
        Port { rank: self.peer.rank, context: self.context }
    }

    #[inline]
    pub(crate) fn is_to_service(&self) -> bool {
        self.context == crate::base::SERVICE
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if let State::Failed(error) = &self.state { Err(error.clone()) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn is_idle(&self) -> bool {
        matches!(self.state, State::Idle)
    }

    pub(crate) fn is_connecting(&self) -> bool {
        matches!(self.state, State::Connecting)
    }

    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    pub(crate) fn is_alive(&self) -> bool {
        self.is_connecting() || self.is_open()
    }

    /// Whether a frame that is no message would go straight to the lane.
    #[inline]
    pub(crate) fn is_clear(&self) -> bool {
        self.is_open() && self.queue.is_clear()
    }

    #[inline]
    pub(crate) fn is_ring(&self) -> bool {
        self.connection.as_ref().is_some_and(Connection::is_ring)
    }

    /// Whether the lane has given back every frame.
    pub(super) fn has_nothing_in_flight(&self) -> bool {
        self.in_flight.is_empty()
    }

    /// Whether a frame needs more progress to leave.
    #[inline]
    pub(super) fn is_holding_frames(&self) -> bool {
        self.queue.len() > 0 || (self.limits.takes_turns && !self.in_flight.is_empty())
    }

    pub(super) fn uses(&self, connection: ConnectionId) -> bool {
        self.connection.as_ref().map(Connection::id) == Some(connection)
    }

    /// Whether more messages wait than senders that respect congestion would have queued.
    pub(super) fn is_crowded(&self, res: &Resources) -> bool {
        let waiting: usize = (0..PRIORITIES.len()).map(|class| self.queue.waiting(class)).sum();
        waiting > res.window.saturating_add(res.process.config.send_queue)
    }

    #[inline(always)]
    pub(super) fn mark_pending(&mut self, pending: &mut Vec<EndpointId>) {
        if !std::mem::replace(&mut self.is_pending, true) {
            pending.push(self.id);
        }
    }

    /// As [`Self::mark_pending`], for what the embedder has started.
    #[inline(always)]
    pub(super) fn mark_unsent(&mut self, res: &mut Resources) {
        res.counters.is_sending.store(true, Relaxed);
        self.mark_pending(&mut res.pending);
    }

    #[inline(always)]
    fn stamped(&self, word: Word) -> u64 {
        word.0 | if word.names_a_port() { self.stamp } else { self.twin }
    }

    /// Hands the lane a copy of a frame, unless something waits before it. After an error nothing
    /// was sent, and any error but that of being busy comes again from the queue.
    ///
    /// # Safety
    /// Both pieces are readable.
    #[inline(always)]
    pub(super) unsafe fn try_send(
        &mut self,
        io: &mut Io,
        word: Word,
        head: Span,
        tail: Span,
    ) -> Result<(), Status> {
        let (word, may_send) = (self.stamped(word), self.is_clear() && !fork::is_child());
        let Some(connection) = self.connection.as_mut().filter(|_| may_send) else {
            return Err(Status::BUSY);
        };
        // SAFETY: the caller's promise.
        let path = unsafe { connection.send(&mut io.lanes, word, head, tail)? };
        io.res.counters.note(self.rail.lane, path);
        Ok(())
    }

    /// As [`Self::try_send`], for bytes that are borrowed.
    #[inline(always)]
    pub(super) fn try_send_bytes(
        &mut self,
        io: &mut Io,
        word: Word,
        head: &[u8],
        tail: &[u8],
    ) -> Result<(), Status> {
        // SAFETY: slices are readable.
        unsafe { self.try_send(io, word, Span::of(head), Span::of(tail)) }
    }

    /// Has `write` fill in a frame where the receiver will read it, if the link is a ring that has
    /// room and nothing waits.
    #[inline(always)]
    pub(super) fn try_write(
        &mut self,
        io: &mut Io,
        word: Word,
        len: usize,
        write: impl FnOnce(&mut [u8]),
    ) -> bool {
        let word = self.stamped(word);
        let Some(connection) = self.connection.as_mut().filter(|_| self.queue.is_clear()) else {
            return false;
        };
        let is_sent = connection.write(&mut io.lanes, word, len, write);
        io.res
            .counters
            .note(self.rail.lane, if is_sent { Counter::Ring } else { Counter::Retries });
        is_sent
    }

    /// Sends a frame that is no message: now if possible, and else after those before it.
    #[inline]
    pub(crate) fn send(&mut self, io: &mut Io, word: Word, frame: Buffer) {
        if self.try_send_bytes(io, word, frame.bytes(), &[]).is_ok() {
            return io.res.buffers.give(frame);
        }
        self.queue_control(&mut io.res.pending, word, frame);
        self.drain(io);
    }

    /// Leaves such a frame to the next progress. A link that is not alive drops it.
    #[inline]
    pub(crate) fn queue_control(
        &mut self,
        pending: &mut Vec<EndpointId>,
        word: Word,
        frame: Buffer,
    ) {
        if self.is_alive() {
            self.queue.push(CONTROL, Item::new(word, frame));
            self.mark_pending(pending);
        }
    }

    /// Leaves an item to the next [`Self::drain`]. A link that has failed fails it.
    ///
    /// # Safety
    /// The item's tail stays readable as that field says.
    pub(super) unsafe fn enqueue(&mut self, res: &mut Resources, class: usize, item: Item) {
        if let State::Failed(error) = &self.state {
            return res.discard(item, error);
        }
        self.queue.push(class, item);
        self.mark_unsent(res);
    }

    /// Sends a frame ahead of all that waits, if the lane has room, without counting it.
    pub(super) fn send_ahead(&mut self, io: &mut Io, word: Word, bytes: &[u8]) {
        let (word, is_open) = (self.stamped(word), self.is_open());
        if let Some(connection) = self.connection.as_mut().filter(|_| is_open) {
            // SAFETY: a slice is readable.
            let _ = unsafe { connection.send(&mut io.lanes, word, Span::of(bytes), Span::EMPTY) };
        }
    }

    /// Hands the lane what it has room for, and returns the number of frames.
    #[inline(always)]
    pub(crate) fn drain(&mut self, io: &mut Io) -> usize {
        if self.queue.len() == 0 { 0 } else { self.drain_queue(io) }
    }

    #[inline(never)]
    fn drain_queue(&mut self, io: &mut Io) -> usize {
        let mut frames = 0;
        while self.queue.len() > 0
            && frames < FRAMES_AT_ONCE
            && !fork::is_child()
            && (self.is_open()
                || self.queue.first(CONTROL).is_some_and(|it| it.word.is(Kind::Hello)))
            && let Some(class) = self.queue.poll_class(io.res.window)
        {
            match self.send_fragment(io, class).or_else(|status| self.retry(io, class, status)) {
                Ok(()) => frames += 1,
                Err(Status::BUSY) => {
                    io.res.counters.note(self.rail.lane, Counter::Retries);
                    break;
                }
                Err(status) => {
                    self.failure = Some(status);
                    break;
                }
            }
        }
        frames
    }

    /// A lane of files opens the receiver's buffers only when a frame needs them.
    #[cold]
    fn retry(&mut self, io: &mut Io, class: usize, status: Status) -> Result<(), Status> {
        if status == Status::BUSY || !io.res.process.lanes[self.rail.lane].uses_files {
            return Err(status);
        }
        io.res.process.clone().descriptors.lend(|| self.send_fragment(io, class))
    }

    #[inline(always)]
    fn send_fragment(&mut self, io: &mut Io, class: usize) -> Result<(), Status> {
        let limit = match class {
            CONTROL => self.limits.frame,
            _ => self.limits.long.min(io.res.process.config.fragment_size).min(LONGEST_FRAGMENT),
        };
        let Fragment { word, item, tail } =
            self.queue.poll_fragment(class, limit).ok_or(Status::BUSY)?;
        let connection = self.connection.as_mut().ok_or(Status::BUSY)?;
        let stamped = word.0 | if word.names_a_port() { self.stamp } else { self.twin };
        let head = Span::of(item.head.bytes());
        // SAFETY: the head is ours, and whoever queued the item vouched for the tail. A frame that
        // is not copied keeps both until the lane says that it has ended.
        let path = unsafe {
            let Limits { copy, takes_turns, .. } = self.limits;
            if connection.is_ring() || (head.len + tail.len <= copy && !takes_turns) {
                connection.send(&mut io.lanes, stamped, head, tail)?
            } else {
                let token = Token { owner: self.id, number: self.in_flight.vacant_key() as u64 };
                let work = if takes_turns { Work::SendInTurn } else { Work::Send };
                connection.start(&mut io.lanes, work(stamped, [head, tail]), token)?;
                let hold = item.hold.as_ref().map(|hold| io.res.completions.share(hold));
                self.in_flight.insert((std::mem::take(&mut item.head), hold));
                if takes_turns { Counter::Bcopy } else { Counter::Zcopy }
            }
        };
        // Signs of life are not the embedder's traffic.
        if !word.is(Kind::Ping) && !word.is(Kind::Pong) {
            io.res.counters.note(self.rail.lane, path);
        }
        io.res.advances += u64::from(word.carries_data() || word.is(Kind::Requests));
        (self.is_stuck, self.failure) = (false, None);
        if let Some(Item { head, hold, .. }) = self.queue.handle_sent(class, tail.len) {
            io.res.buffers.give(head);
            hold.into_iter().for_each(|hold| io.res.completions.finish(hold, Ok(())));
        }
        Ok(())
    }

    /// The lane is done with a frame that it did not copy.
    pub(super) fn handle_sent(
        &mut self,
        res: &mut Resources,
        token: Token,
        outcome: Result<u64, Status>,
    ) {
        let Some((head, hold)) = self.in_flight.try_remove(token.number as usize) else { return };
        res.buffers.give(head);
        let lost = |status| Error::lost(self.peer.rank, format!("a send ended with: {status}"));
        hold.into_iter()
            .for_each(|hold| res.completions.finish(hold, outcome.map(drop).map_err(lost)));
    }

    pub(super) fn fail(&mut self, io: &mut Io, error: &Error) {
        self.state = State::Failed(error.clone());
        self.connection.take().into_iter().for_each(|it| it.close(&mut io.lanes, false));
        self.queue.handle_failure().for_each(|item| io.res.discard(item, error));
    }
}
