//! A link: the ordered way from this context to one other, with its queue.

use super::greeting::Attempts;
use super::receiver::Sending;
use super::{Core, Counter, SERVICE, Ticket};
use crate::bytes::{Buffer, Span};
use crate::engine::Peer;
use crate::message::Outbox;
use crate::proto::credits::Spent;
use crate::proto::liveness::Liveness;
use crate::rdma::Stream;
use crate::uct::{EndpointId, Path, Status};
use crate::wire::{Kind, Word};
use crate::{Error, Port, Result};
use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) type LinkId = usize;

/// What a queued frame is charged besides its bytes, so that empty ones fill a queue too.
const FRAME_COST: usize = 256;
/// A frame of a full 64 KiB is two packets for the kernel, the second nearly empty.
const LONGEST_PACKET: usize = 65_000;

pub(crate) struct Link {
    /// `Some` while a frame may go straight to UCT: the link is open and its queue is empty.
    direct: Option<EndpointId>,
    /// Who we are to the receiver of a message.
    pub(crate) stamp: u64,
    pub(crate) lane: usize,
    pub(crate) frame_limit: usize,
    pub(crate) copy_limit: usize,
    pub(crate) peer: Arc<Peer>,
    pub(super) context: usize,
    pub(crate) peers_lane: usize,
    /// The receiver's link to us. Only links to or from a service context have one.
    pub(super) twin: LinkId,
    pub(crate) endpoint: Option<EndpointId>,
    pub(super) state: State,
    /// Set until its greeting is welcomed.
    pub(super) attempts: Option<Box<Attempts>>,
    queue: VecDeque<PendingFrame>,
    pub(crate) queued_bytes: usize,
    in_sending: bool,
    /// No queued frame has left since the last look.
    pub(super) is_stuck: bool,
    /// It carries no frames, and never opens.
    pub(super) is_for_rdma: bool,
    pub(super) liveness: Liveness,
    pub(crate) credit: Spent,
    /// The receiver is connected to this context: it has sent a report, or asked for one.
    pub(crate) has_way_back: bool,
    pub(crate) has_asked_for_report: bool,
    pub(crate) stream: Stream,
    pub(crate) outbox: Outbox,
}

pub(super) enum State {
    /// Waiting for the handshake to tell who we are, or where the receiver is.
    Connecting,
    Open,
    Failed(Error),
}

/// The pieces follow the word. Together they fit a frame.
pub(crate) struct PendingFrame {
    pub(crate) word: Word,
    pub(crate) head: Buffer,
    /// Readable until the ticket is finished, or else until the frame is known to have arrived.
    pub(crate) tail: Span,
    pub(crate) ticket: Option<Ticket>,
}

impl PendingFrame {
    pub(crate) fn owned(word: Word, head: Buffer) -> Self {
        Self { word, head, tail: Span::EMPTY, ticket: None }
    }

    fn cost(&self) -> usize {
        self.head.len() + self.tail.len + FRAME_COST
    }
}

/// Where a link leads, and how.
pub(super) struct Route {
    pub(super) peer: Arc<Peer>,
    pub(super) context: usize,
    pub(super) lane: usize,
    pub(super) peers_lane: usize,
}

impl Link {
    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        match &self.state {
            State::Failed(error) => Err(error.clone()),
            _ => Ok(()),
        }
    }

    pub(crate) fn is_alive(&self) -> bool {
        !matches!(self.state, State::Failed(_))
    }

    /// Whether a frame would go straight to UCT.
    #[inline]
    pub(crate) fn is_clear(&self) -> bool {
        self.direct.is_some()
    }

    /// Its endpoint, while it is clear.
    #[inline]
    pub(crate) fn clear_endpoint(&self) -> Option<EndpointId> {
        self.direct
    }

    pub(crate) fn port(&self) -> Port {
        Port { rank: self.peer.rank, context: self.context }
    }

    pub(crate) fn is_connecting(&self) -> bool {
        matches!(self.state, State::Connecting)
    }

    #[inline]
    pub(super) fn is_open(&self) -> bool {
        matches!(self.state, State::Open)
    }

    #[inline]
    pub(crate) fn is_to_service(&self) -> bool {
        self.context == SERVICE
    }

    /// The bits that name us in a frame of this kind.
    #[inline]
    fn stamp_for(&self, word: Word) -> u64 {
        match word.kind() {
            Some(Kind::Hello) => 0,
            Some(Kind::Report | Kind::Share) => self.stamp,
            _ if word.carries_messages() => self.stamp,
            _ => Word::stamp(self.twin, 0),
        }
    }

    pub(crate) fn is_backed_up(&self) -> bool {
        !self.queue.is_empty() || self.stream.is_backed_up()
    }
}

#[inline]
fn column(context: usize) -> usize {
    if context == SERVICE { 0 } else { context.saturating_add(1) }
}

impl Core {
    #[inline]
    pub(crate) fn existing_link(&self, port: Port) -> Option<LinkId> {
        *self.links_by_port.get(port.rank)?.get(column(port.context))?
    }

    #[inline]
    pub(crate) fn link(&mut self, port: Port) -> Result<LinkId> {
        crate::fork::check()?;
        match self.existing_link(port) {
            Some(id) => Ok(id),
            None => self.connect(port),
        }
    }

    /// Adds a link that is not open yet, with the limits of `like`.
    pub(super) fn add_link(&mut self, route: Route, like: EndpointId) -> LinkId {
        let (id, rank, column) = (self.links.len(), route.peer.rank, column(route.context));
        if self.links_by_port.len() <= rank {
            self.links_by_port.resize_with(rank + 1, Vec::new);
        }
        let row = &mut self.links_by_port[rank];
        row.resize(row.len().max(column + 1), None);
        // Later ones are side links.
        row[column].get_or_insert(id);
        let frame_limit = match self.worker.frame_limit(like) {
            limit if (LONGEST_PACKET..=64 << 10).contains(&limit) => LONGEST_PACKET,
            limit => limit,
        };
        self.worker.receiver().add_link(rank, frame_limit);
        self.links.push(Link {
            direct: None,
            stamp: 0,
            lane: route.lane,
            frame_limit,
            copy_limit: self.worker.copy_limit(like),
            peer: route.peer,
            context: route.context,
            peers_lane: route.peers_lane,
            twin: 0,
            endpoint: None,
            state: State::Connecting,
            attempts: None,
            queue: VecDeque::new(),
            queued_bytes: 0,
            in_sending: false,
            is_stuck: false,
            is_for_rdma: false,
            liveness: Liveness::default(),
            credit: Spent::default(),
            has_way_back: false,
            has_asked_for_report: false,
            stream: Stream::default(),
            outbox: Outbox::default(),
        });
        id
    }

    pub(super) fn open_link(&mut self, id: LinkId, stamp: u64) {
        let link = &mut self.links[id];
        if matches!(link.state, State::Connecting) {
            (link.state, link.stamp) = (State::Open, stamp);
            self.send_queued(id);
        }
    }

    /// Hands a frame to UCT if nothing is before it and it can be copied. False: queue it.
    #[inline(always)]
    pub(crate) fn send_now(
        &mut self,
        id: LinkId,
        word: Word,
        header: &[u8],
        payload: &[u8],
    ) -> bool {
        // An error comes again when the queue is sent.
        !crate::fork::is_child() && self.try_sending(id, word, header, payload).is_ok()
    }

    /// As [`Self::send_now`], with the reason.
    #[inline(always)]
    pub(crate) fn try_sending(
        &mut self,
        id: LinkId,
        word: Word,
        header: &[u8],
        payload: &[u8],
    ) -> Result<(), Status> {
        let link = &self.links[id];
        let endpoint = link.direct.filter(|_| header.len() + payload.len() <= link.copy_limit);
        let (endpoint, lane, word) =
            (endpoint.ok_or(Status::BUSY)?, link.lane, word.0 | link.stamp_for(word));
        // SAFETY: slices are readable.
        let sent = unsafe { self.worker.send(endpoint, word, Span::of(header), Span::of(payload)) };
        sent.map(|path| self.count_frame(lane, path))
    }

    #[inline]
    pub(crate) fn has_ring(&self, id: LinkId) -> bool {
        self.links[id].endpoint.is_some_and(|endpoint| self.worker.has_ring(endpoint))
    }

    /// As [`Self::send_now`], for any frame that a ring takes. False too if there is no ring.
    ///
    /// # Safety
    /// Both pieces are readable.
    #[inline(always)]
    pub(crate) unsafe fn send_by_ring(
        &mut self,
        id: LinkId,
        word: Word,
        head: Span,
        tail: Span,
    ) -> bool {
        let link = &self.links[id];
        let Some(endpoint) = link
            .direct
            .filter(|&endpoint| self.worker.has_ring(endpoint) && !crate::fork::is_child())
        else {
            return false;
        };
        let (lane, word) = (link.lane, word.0 | link.stamp_for(word));
        // SAFETY: the caller's promise.
        let sent = unsafe { self.worker.send(endpoint, word, head, tail) };
        sent.map(|path| self.count_frame(lane, path)).is_ok()
    }

    #[inline]
    fn count_frame(&self, lane: usize, path: Path) {
        let counter = match path {
            Path::Short => Counter::Short,
            Path::Bcopy => Counter::Bcopy,
            Path::Zcopy => Counter::Zcopy,
            Path::Ring => Counter::Ring,
        };
        self.info.counters.note(lane, counter);
    }

    /// Sends a frame after those before it, now if possible. A failed link fails its ticket.
    ///
    /// # Safety
    /// The frame's tail stays readable as that field says.
    pub(crate) unsafe fn enqueue_frame(&mut self, id: LinkId, frame: PendingFrame) {
        let link = &mut self.links[id];
        if let Err(error) = link.check() {
            return frame.ticket.map_or((), |ticket| ticket.fail(error));
        }
        link.queued_bytes += frame.cost();
        link.queue.push_back(frame);
        link.direct = None;
        if link.queue.len() == 1 {
            self.send_queued(id);
        }
        if self.links[id].is_backed_up() {
            self.mark_sending(id);
        }
    }

    /// Sends a greeting, which the frames that wait for the link to open must follow.
    pub(super) fn send_first(&mut self, id: LinkId, word: Word, head: Buffer) {
        let (link, frame) = (&mut self.links[id], PendingFrame::owned(word, head));
        link.queued_bytes += frame.cost();
        link.queue.push_front(frame);
        self.send_queued(id);
        self.mark_sending(id);
    }

    #[inline]
    pub(crate) fn send_owned(&mut self, id: LinkId, word: Word, head: Buffer) {
        if self.send_now(id, word, head.bytes(), &[]) {
            return self.buffers().give(head);
        }
        // SAFETY: it has no tail.
        unsafe { self.enqueue_frame(id, PendingFrame::owned(word, head)) }
    }

    #[inline(always)]
    pub(crate) fn mark_sending(&mut self, id: LinkId) {
        if !std::mem::replace(&mut self.links[id].in_sending, true) {
            self.sending.push(id);
        }
    }

    /// Sends what every link has batched or queued, and returns the number of frames.
    pub(crate) fn send_all(&mut self) -> usize {
        if crate::fork::is_child() {
            return 0;
        }
        let (mut frames, mut next) = (0, 0);
        while let Some(&id) = self.sending.get(next) {
            frames += self.send_queued(id);
            frames += usize::from(self.send_batch(id, false));
            frames += self.feed(id);
            if self.links[id].is_backed_up() || self.links[id].outbox.is_waiting() {
                next += 1;
            } else {
                self.links[id].in_sending = false;
                self.sending.swap_remove(next);
            }
        }
        frames
    }

    fn send_queued(&mut self, id: LinkId) -> usize {
        let mut frames = 0;
        loop {
            let link = &mut self.links[id];
            let Some(endpoint) = link.endpoint else {
                return frames;
            };
            let Some(frame) = link.queue.front() else {
                link.direct = link.is_open().then_some(endpoint);
                return frames;
            };
            if !link.is_open() && frame.word.kind() != Some(Kind::Hello) {
                return frames;
            }
            let (lane, stamp) = (link.lane, link.stamp_for(frame.word));
            let mut sent = self.send_front(id, endpoint, stamp);
            if sent.is_err_and(|status| status != Status::BUSY)
                && self.engine.lanes[lane].uses_files()
            {
                // It opens the receiver's buffers only when a frame needs them.
                sent =
                    self.engine.clone().descriptors.lend(|| self.send_front(id, endpoint, stamp));
            }
            match sent {
                Ok(path) => self.count_frame(lane, path),
                Err(Status::BUSY) => {
                    self.info.counters.note(lane, Counter::Retries);
                    return frames;
                }
                Err(status) => {
                    self.lose_link(id, status);
                    return frames + 1;
                }
            }
            frames += 1;
        }
    }

    fn send_front(&mut self, id: LinkId, endpoint: EndpointId, stamp: u64) -> Result<Path, Status> {
        let link = &mut self.links[id];
        let frame = &mut link.queue[0];
        let (word, head, tail) = (frame.word.0 | stamp, Span::of(frame.head.bytes()), frame.tail);
        let path = if head.len + tail.len <= link.copy_limit || self.worker.has_ring(endpoint) {
            // SAFETY: the head is ours, and whoever queued the frame vouched for the tail.
            unsafe { self.worker.send(endpoint, word, head, tail)? }
        } else {
            let sending = Sending {
                rank: link.peer.rank,
                head: std::mem::take(&mut frame.head),
                ticket: frame.ticket.clone(),
            };
            // SAFETY: as above; `sending` keeps the head and holds the ticket open.
            let sent = unsafe { self.worker.send_in_place(endpoint, word, [head, tail], sending) };
            if let Err((status, sending)) = sent {
                frame.head = sending.head;
                return Err(status);
            }
            Path::Zcopy
        };
        link.queued_bytes -= head.len + tail.len + FRAME_COST;
        link.is_stuck = false;
        if let Some(frame) = link.queue.pop_front() {
            self.buffers().give(frame.head);
        }
        Ok(path)
    }

    /// The transport has given up on the link, so its peer is lost to every context.
    #[cold]
    pub(crate) fn lose_link(&mut self, id: LinkId, status: Status) {
        let link = &self.links[id];
        let cause = format!("{} reports: {status}", self.engine.lanes[link.lane].label());
        self.engine.peers.look_after(&link.peer);
        if self.engine.lanes[link.lane].uses_files()
            && link.peer.check().is_ok()
            && let Err(cause) = crate::os::check_spare_descriptors(1)
        {
            let error = Error::system(format!("send to rank {}", link.peer.rank), cause);
            if self.info.id == SERVICE {
                // This context sends only answers, which the peer would wait for in vain.
                self.engine.peers.abandon(&link.peer, &error);
            }
            return self.fail_link(id, error);
        }
        self.engine.peers.mark_lost(&link.peer, &cause);
        let error = link.peer.check().err();
        self.fail_link(id, error.unwrap_or(Error::lost(link.peer.rank, cause)));
    }

    /// Those that have asked over this link for the address of their context.
    fn fail_links_that_wait_for(&mut self, via: LinkId, error: &Error) {
        let row = self.links_by_port[self.links[via].peer.rank].clone();
        for id in row.into_iter().flatten() {
            if self.links[id].endpoint.is_none() {
                self.fail_link(id, error.clone());
            }
        }
    }

    /// Ends everything on the link with `error`. No buffer is touched afterwards.
    #[cold]
    pub(super) fn fail_link(&mut self, id: LinkId, error: Error) {
        if !self.links[id].is_alive() {
            return;
        }
        self.tell_if_abandoned(id);
        let link = &mut self.links[id];
        // Progress reports a loss by itself, and a closing engine its unsent messages.
        let is_reported = matches!(error, Error::PeerLost { .. } | Error::Closed);
        let is_unheard =
            |frame: &PendingFrame| frame.ticket.is_none() && frame.word.carries_messages();
        let must_raise =
            !is_reported && (link.queue.iter().any(is_unheard) || link.outbox.has_unheard());
        (link.state, link.direct, link.queued_bytes) = (State::Failed(error.clone()), None, 0);
        if let Some(endpoint) = link.endpoint.take() {
            self.worker.disconnect(endpoint);
        }
        let tickets = link.queue.drain(..).filter_map(|frame| frame.ticket);
        tickets.for_each(|ticket| ticket.fail(error.clone()));
        self.fail_stream(id, &error);
        self.fail_outbox(id, &error);
        self.worker.receiver().server.forget(id);
        if self.existing_link(Port::service(self.links[id].peer.rank)) == Some(id) {
            self.fail_links_that_wait_for(id, &error);
        }
        if must_raise {
            self.raise(error);
        }
    }
}
