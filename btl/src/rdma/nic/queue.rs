//! The operations on one link to a NIC, from their start until they are known to be done.
//!
//! The end of a put shows only that the target's NIC has it. A later read on the same connection
//! shows that it is in memory, so a flush adds one.
//!
//! A NIC answers a stale key by breaking the connection, and drops all that follows. So each
//! operation is kept until it ends: the one at fault fails, and the rest go on a new connection.

use super::transfer::Local;
use crate::bytes::{Buffer, Span};
use crate::context::{Core, Counter, LinkId, Ticket, address_of};
use crate::rdma::owner::NOBODY;
use crate::uct::{
    Direction, EndpointId, Fetch, Finished, Place, Receiver, Status, Token, Work, Worker,
};
use crate::{Completion, Error, Remote};
use std::collections::{HashSet, VecDeque};

/// Puts in a row after which a read is added, so that the link's window keeps moving.
const PROVE_EVERY: u64 = 32;

pub(super) enum Action {
    PutOwned(Buffer),
    /// Through the transport's buffers, for want of a registration or of length.
    Copied(Direction, Span),
    InPlace(Direction, Span, Local),
    /// With where its old value goes, if anywhere.
    Atomic(Fetch, Span),
    Prove,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Waiting,
    /// The transport has the bytes of a put, and has not been asked to report its end.
    Unmarked,
    Started,
    Ended,
}

struct Operation {
    action: Action,
    place: Place,
    /// The slot and generation of its region.
    region: (u32, u32),
    ticket: Option<Ticket>,
    owner: u32,
    stage: Stage,
}

pub(crate) struct Queue {
    witness: Place,
    /// The last is the one that the stream counted last.
    operations: VecDeque<Operation>,
    /// How many of the first are started or ended.
    started: usize,
    stale: HashSet<(u32, u32)>,
}

impl Action {
    fn is_put(&self) -> bool {
        matches!(
            self,
            Self::PutOwned(_) | Self::Copied(Direction::Put, _) | Self::InPlace(Direction::Put, ..)
        )
    }
}

impl Queue {
    pub(super) fn new(witness: Place) -> Self {
        Self { witness, operations: VecDeque::new(), started: 0, stale: HashSet::new() }
    }

    #[inline]
    pub(crate) fn has_unstarted(&self) -> bool {
        self.started < self.operations.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    pub(super) fn knows_stale(&self, remote: &Remote) -> bool {
        !self.stale.is_empty() && self.stale.contains(&(remote.key.slot, remote.key.generation))
    }

    pub(crate) fn fail_all(&mut self, error: &Error) {
        self.started = 0;
        let tickets = self.operations.drain(..).filter_map(|operation| operation.ticket);
        tickets.for_each(|ticket| ticket.fail(error.clone()));
    }

    fn proof(&self) -> Operation {
        let (action, place, stage) = (Action::Prove, self.witness, Stage::Waiting);
        Operation { action, place, region: (0, 0), ticket: None, owner: NOBODY, stage }
    }
}

impl Core {
    /// # Safety
    /// The link is one to a NIC that can do this. The memory that the action borrows stays until
    /// `done` is, or until the link is flushed.
    pub(super) unsafe fn enqueue(
        &mut self,
        id: LinkId,
        to: &Remote,
        place: Place,
        action: Action,
        done: Option<&Completion>,
    ) {
        self.note_owner(id, to.owner);
        self.list_as_unflushed(id);
        self.info.counters.note(self.links[id].lane, Counter::Rdma);
        if matches!(action, Action::InPlace(..)) {
            self.info.counters.note(self.links[id].lane, Counter::Zcopy);
        }
        let stream = &mut self.links[id].stream;
        let Some(queue) = &mut stream.nic else { return };
        stream.sent += 1;
        if !action.is_put() {
            stream.asked = stream.sent;
        }
        let borrows =
            !matches!(action, Action::PutOwned(_) | Action::Atomic(_, Span { len: 0, .. }));
        if borrows {
            stream.borrowing = stream.sent;
        }
        let (region, ticket) =
            ((to.key.slot, to.key.generation), done.filter(|_| borrows).map(Completion::ticket));
        queue.operations.push_back(Operation {
            action,
            place,
            region,
            ticket,
            owner: to.owner,
            stage: Stage::Waiting,
        });
        let prove = stream.sent - stream.asked >= PROVE_EVERY;
        self.feed_nic(id, prove);
    }

    /// Gives the NIC what it has room for, after adding a proof of all so far. Returns whether it
    /// took any.
    #[inline(never)]
    pub(in crate::rdma) fn feed_nic(&mut self, id: LinkId, prove: bool) -> bool {
        let link = &mut self.links[id];
        let (Some(endpoint), Some(queue)) = (link.endpoint, &mut link.stream.nic) else {
            return false;
        };
        if prove {
            queue.operations.push_back(queue.proof());
            link.stream.sent += 1;
            link.stream.asked = link.stream.sent;
        }
        let (first, before) = (link.stream.sent + 1 - queue.operations.len() as u64, queue.started);
        let mut outcome = Ok(());
        // On a broken connection a mark would end at once, as if all had gone well.
        while queue.has_unstarted() && outcome.is_ok() && !self.worker.has_broken() {
            let token =
                Token { endpoint: Some(endpoint), owner: id, number: first + queue.started as u64 };
            outcome =
                start(&mut self.worker, endpoint, &mut queue.operations[queue.started], token);
            queue.started += usize::from(outcome.is_ok());
        }
        let (advanced, is_backed_up) = (queue.started > before, queue.has_unstarted());
        match outcome {
            Ok(()) | Err(Status::BUSY) if is_backed_up => self.mark_sending(id),
            Ok(()) => {}
            Err(status) => self.lose_link(id, status),
        }
        advanced
    }

    /// Takes note of the operations that NICs have ended, and returns how many.
    pub(crate) fn collect_from_nics(&mut self) -> usize {
        let mut events = 0;
        while let Some(Finished { token, outcome }) = self.worker.take_finished() {
            events += 1;
            // Those of a connection that has broken were dealt with then.
            if self.links[token.owner].endpoint == token.endpoint {
                match outcome {
                    Ok(old) => self.end_operation(token.owner, token.number, old),
                    Err(status) => self.recover_or_lose(token.owner, status),
                }
            }
        }
        events
    }

    fn end_operation(&mut self, id: LinkId, number: u64, old: u64) {
        let stream = &mut self.links[id].stream;
        let Some(queue) = &mut stream.nic else { return };
        let mut first = stream.sent + 1 - queue.operations.len() as u64;
        let ended = &mut queue.operations[(number - first) as usize];
        ended.stage = Stage::Ended;
        if let Action::Atomic(_, result @ Span { len: 1.., .. }) = ended.action {
            // SAFETY: whoever started it vouched for this word.
            unsafe { result.ptr.cast_mut().cast::<u64>().write_unaligned(old) };
        }
        let arrivals = self.worker.receiver();
        while queue.operations.front().is_some_and(|front| front.stage == Stage::Ended)
            && let Some(Operation { action, ticket, .. }) = queue.operations.pop_front()
        {
            let is_proof = !action.is_put();
            match action {
                Action::PutOwned(buffer) => arrivals.buffers.give(buffer),
                other => drop(other),
            }
            drop(ticket);
            if is_proof {
                arrivals.awaited.by_link[id].advance(first);
            }
            (first, queue.started) = (first + 1, queue.started - 1);
        }
    }

    /// The transport has given up on the link's connection.
    #[cold]
    pub(crate) fn recover_or_lose(&mut self, id: LinkId, status: Status) {
        let rank = self.links[id].peer.rank;
        let error = match status {
            Status::ACCESS_DENIED => Error::Stale { rank },
            Status::IO_ERROR => Error::system(format!("use a NIC toward rank {rank}"), status),
            _ => return self.lose_link(id, status),
        };
        let link = &mut self.links[id];
        let front = link.stream.nic.as_ref().and_then(|queue| queue.operations.front());
        let at_fault =
            front.filter(|it| it.stage != Stage::Waiting && !matches!(it.action, Action::Prove));
        let (Some(region), Some(broken)) = (at_fault.map(|it| it.region), link.endpoint) else {
            return self.lose_link(id, status);
        };
        let (lane, address) = (link.lane, address_of(&link.peer.record.lanes[link.peers_lane]));
        self.worker.disconnect_both_ends(broken);
        let Ok(endpoint) = self.rdma_endpoint(lane, &address) else {
            return self.lose_link(id, status);
        };
        self.links[id].endpoint = Some(endpoint);
        let Some(queue) = &mut self.links[id].stream.nic else { return };
        queue.stale.extend((status == Status::ACCESS_DENIED).then_some(region));
        for place in 0..queue.operations.len() {
            let it = &queue.operations[place];
            // After a local fault the target may have gone on, and an atomic must not run twice.
            let may_be_applied = status == Status::IO_ERROR
                && it.stage != Stage::Waiting
                && matches!(it.action, Action::Atomic(..));
            if place == 0 || may_be_applied || queue.stale.contains(&it.region) {
                // A flush may be counting on a read here.
                let proof = queue.proof();
                let failed = std::mem::replace(&mut queue.operations[place], proof);
                let standing = &mut self.worker.receiver().awaited.by_link[id];
                standing.fail(failed.ticket, failed.owner, error.clone());
            }
            queue.operations[place].stage = Stage::Waiting;
        }
        queue.started = 0;
        self.mark_sending(id);
    }
}

fn start(
    worker: &mut Worker<impl Receiver>,
    endpoint: EndpointId,
    operation: &mut Operation,
    token: Token,
) -> Result<(), Status> {
    let place = operation.place;
    let mut put = |bytes: Span| {
        if operation.stage == Stage::Waiting {
            // SAFETY: `enqueue` was promised so.
            unsafe { worker.put_copy(endpoint, place, bytes)? };
            operation.stage = Stage::Unmarked;
        }
        Ok(Work::Mark)
    };
    let work = match &operation.action {
        Action::PutOwned(buffer) => put(Span::of(buffer.bytes()))?,
        Action::Copied(Direction::Put, from) => put(*from)?,
        Action::Copied(Direction::Get, to) => Work::CopyingGet(place, to.ptr.cast_mut(), to.len),
        Action::InPlace(direction, local, held) => {
            Work::InPlace(*direction, place, local.ptr.cast_mut(), local.len, held.pinned())
        }
        Action::Atomic(fetch, _) => Work::Atomic(place, *fetch),
        Action::Prove => Work::Probe(place),
    };
    // SAFETY: `enqueue` was promised so, and the operation is kept until it ends.
    unsafe { worker.start(endpoint, work, token)? };
    operation.stage = Stage::Started;
    Ok(())
}
