//! The operations on one connection to a NIC, from their start until they are known to be done.
//!
//! The end of a put shows only that the target's NIC has it. A later read on the same connection
//! shows that it is in memory, so a flush adds one.
//!
//! A NIC answers a stale key by breaking the connection, and drops all that follows. So each
//! operation is kept until it ends: the one at fault fails, and the rest go on a new connection.
//! srd keeps no order and does not say which was at fault, so there they are repeated one by one.

use super::Local;
use crate::base::bytes::{Buffer, Span};
use crate::base::{Direction, Error, fork};
use crate::endpoint::link::Link;
use crate::endpoint::rma::owner::NOBODY;
use crate::endpoint::rma::requests::report_failure;
use crate::endpoint::{Io, Remote, Resources, connect};
use crate::lane::{Connection, Fetch, Interfaces, Place, Status, Token, Work};
use crate::proto::completions::Hold;
use crate::proto::ledger::Ledger;
use std::collections::{HashSet, VecDeque};
use std::time::Instant;

pub(super) enum Action {
    PutOwned(Buffer),
    /// Through the transport's buffers, for want of a registration or of length.
    Copied(Direction, Span),
    InPlace(Direction, Span, Local),
    /// With where its old value goes, if anywhere.
    Atomic(Fetch, Span),
    /// Reads a byte of its region, and drops it.
    ReadBack,
    Prove,
}

impl Action {
    fn is_put(&self) -> bool {
        matches!(
            self,
            Self::PutOwned(_) | Self::Copied(Direction::Put, _) | Self::InPlace(Direction::Put, ..)
        )
    }

    pub(super) fn borrows(&self) -> bool {
        !matches!(self, Self::PutOwned(_) | Self::ReadBack | Self::Atomic(_, Span { len: 0, .. }))
    }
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
    hold: Option<Hold>,
    owner: u32,
    stage: Stage,
}

impl Operation {
    fn proof(place: Place) -> Self {
        Self {
            action: Action::Prove,
            place,
            region: (0, 0),
            hold: None,
            owner: NOBODY,
            stage: Stage::Waiting,
        }
    }

    fn start(
        &mut self,
        connection: &mut Connection,
        lanes: &mut Interfaces,
        token: Token,
    ) -> Result<(), Status> {
        let (place, stage) = (self.place, &mut self.stage);
        let mut put = |bytes: Span| {
            if *stage == Stage::Waiting {
                // SAFETY: `push` was promised so.
                unsafe { connection.put_copy(lanes, place, bytes)? };
                *stage = Stage::Unmarked;
            }
            Ok(Work::Mark)
        };
        let work = match &self.action {
            Action::PutOwned(buffer) => put(Span::of(buffer.bytes()))?,
            Action::Copied(Direction::Put, from) => put(*from)?,
            Action::Copied(Direction::Get, to) => {
                Work::CopyingGet(place, to.ptr.cast_mut(), to.len)
            }
            Action::InPlace(direction, bytes, local) => {
                let pinned = match local {
                    Local::Cached(registration) => registration.key(),
                    Local::Device(pinned) => pinned,
                };
                Work::InPlace(*direction, place, bytes.ptr.cast_mut(), bytes.len, pinned)
            }
            Action::Atomic(fetch, _) => Work::Atomic(place, *fetch),
            Action::ReadBack | Action::Prove => Work::Probe(place),
        };
        // SAFETY: `push` was promised so, and the operation is kept until it ends.
        unsafe { connection.start(lanes, work, token)? };
        self.stage = Stage::Started;
        Ok(())
    }
}

pub(crate) struct Queue {
    /// A word of the peer's that stays registered.
    witness: Place,
    /// The last is the one that the ledger counted last.
    operations: VecDeque<Operation>,
    /// How many of the first are started or ended.
    started: usize,
    stale: HashSet<(u32, u32)>,
    /// Whether the NIC has ended operations without blaming one.
    is_cancelled: bool,
    /// How many of the first go one at a time.
    suspects: usize,
    /// Whether it may have read the payload of a message since the peer was last told so.
    pub(super) has_read_offer: bool,
    pub(super) last_told: Option<Instant>,
}

impl Queue {
    pub(crate) fn new(witness: Place) -> Box<Self> {
        let (operations, started, stale, is_cancelled, suspects) = Default::default();
        let (has_read_offer, last_told) = Default::default();
        Box::new(Self {
            witness,
            operations,
            started,
            stale,
            is_cancelled,
            suspects,
            has_read_offer,
            last_told,
        })
    }

    #[inline]
    pub(crate) fn has_unstarted(&self) -> bool {
        self.started < self.operations.len()
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.operations.is_empty()
    }

    /// How many bytes `owner` has under way in registered buffers.
    pub(super) fn bytes_in_place(&self, owner: u32) -> usize {
        let lengths = self.operations.iter().map(|operation| match operation.action {
            Action::InPlace(_, bytes, _) if operation.owner == owner => bytes.len,
            _ => 0,
        });
        lengths.sum()
    }

    pub(super) fn knows_stale(&self, remote: &Remote) -> bool {
        !self.stale.is_empty() && self.stale.contains(&(remote.key.slot(), remote.key.generation))
    }

    /// The number of the first operation.
    fn first(&self, ledger: &Ledger) -> u64 {
        ledger.sent() + 1 - self.operations.len() as u64
    }

    /// # Safety
    /// The NIC can do this. The memory that the action borrows stays until the hold is finished, or
    /// else until the endpoint is flushed.
    pub(super) unsafe fn push(
        &mut self,
        ledger: &mut Ledger,
        to: &Remote,
        place: Place,
        action: Action,
        hold: Option<Hold>,
    ) {
        ledger.handle_added(to.owner, action.borrows());
        ledger.handle_sent(!action.is_put());
        let (region, owner) = ((to.key.slot(), to.key.generation), to.owner);
        self.operations.push_back(Operation {
            action,
            place,
            region,
            hold,
            owner,
            stage: Stage::Waiting,
        });
    }

    /// Gives the NIC what it has room for, after adding a proof of all so far if told to. Returns
    /// whether it took any.
    #[inline(never)]
    pub(crate) fn feed(
        &mut self,
        link: &mut Link,
        ledger: &mut Ledger,
        io: &mut Io,
        prove: bool,
    ) -> bool {
        let Some(connection) = link.connection.as_mut().filter(|_| !fork::is_child()) else {
            return false;
        };
        if prove {
            self.operations.push_back(Operation::proof(self.witness));
            ledger.handle_sent(true);
        }
        let (first, before, mut outcome) = (self.first(ledger), self.started, Ok(()));
        // On a broken connection a mark would end at once, as if all had gone well.
        while self.has_unstarted()
            && outcome.is_ok()
            && !io.lanes.has_broken()
            && (self.suspects == 0 || self.started == 0)
        {
            let token = Token { owner: link.id, number: first + self.started as u64 };
            outcome = self.operations[self.started].start(connection, &mut io.lanes, token);
            self.started += usize::from(outcome.is_ok());
        }
        link.failure = outcome.err().filter(|&status| status != Status::BUSY);
        if self.has_unstarted() {
            link.mark_unsent(&mut io.res);
        }
        self.started > before
    }

    pub(crate) fn handle_ended(
        &mut self,
        ledger: &mut Ledger,
        res: &mut Resources,
        token: Token,
        old: u64,
    ) {
        let mut number = self.first(ledger);
        let ended = &mut self.operations[(token.number - number) as usize];
        ended.stage = Stage::Ended;
        if let Action::Atomic(_, result @ Span { len: 1.., .. }) = ended.action {
            // SAFETY: whoever started it vouched for this word.
            unsafe { result.ptr.cast_mut().cast::<u64>().write_unaligned(old) };
        }
        while self.operations.front().is_some_and(|front| front.stage == Stage::Ended)
            && let Some(Operation { action, hold, .. }) = self.operations.pop_front()
        {
            hold.into_iter().for_each(|hold| res.completions.finish(hold, Ok(())));
            match action {
                Action::PutOwned(buffer) => res.buffers.give(buffer),
                put if put.is_put() => {}
                _ => ledger
                    .handle_done(number, |hold, outcome| res.completions.finish(hold, outcome)),
            }
            (number, self.started) = (number + 1, self.started - 1);
            self.suspects = self.suspects.saturating_sub(1);
        }
    }

    pub(crate) fn handle_cancelled(&mut self) {
        self.is_cancelled = true;
    }

    /// The connection has broken. False if no single operation is to blame, and so the peer is.
    #[cold]
    pub(crate) fn recover(
        &mut self,
        link: &mut Link,
        ledger: &mut Ledger,
        io: &mut Io,
        status: Status,
    ) -> bool {
        let rank = link.peer.rank;
        let error = match status {
            Status::ACCESS_DENIED => Error::Stale { rank },
            Status::IO_ERROR => Error::system(format!("use a NIC toward rank {rank}"), status),
            _ => return false,
        };
        let posted = self.operations.iter().take_while(|it| it.stage != Stage::Waiting).count();
        let is_certain = !std::mem::take(&mut self.is_cancelled) || posted == 1;
        let at_fault = self
            .operations
            .front()
            .filter(|it| posted > 0 && !(is_certain && matches!(it.action, Action::Prove)));
        let Some(region) = at_fault.map(|it| it.region) else { return false };
        link.connection.take().into_iter().for_each(|broken| broken.close(&mut io.lanes, true));
        link.connection = connect::for_rdma(io, &link.peer, link.rail).ok();
        if link.connection.is_none() {
            return false;
        }
        self.suspects = self.suspects.max(if is_certain { 0 } else { posted });
        self.stale.extend((is_certain && status == Status::ACCESS_DENIED).then_some(region));
        for (place, operation) in self.operations.iter_mut().enumerate() {
            // After a local fault the target may have gone on, and an atomic must not run twice.
            let may_be_applied = status == Status::IO_ERROR
                && operation.stage != Stage::Waiting
                && matches!(operation.action, Action::Atomic(..));
            if (is_certain && place == 0)
                || may_be_applied
                || self.stale.contains(&operation.region)
            {
                // A flush may be counting on a read here.
                let failed = std::mem::replace(operation, Operation::proof(self.witness));
                report_failure(
                    ledger,
                    &mut io.res,
                    rank,
                    (failed.hold, failed.owner),
                    error.clone(),
                );
            }
            operation.stage = Stage::Waiting;
        }
        (self.started, link.failure) = (0, None);
        link.mark_unsent(&mut io.res);
        true
    }

    /// The connection is closed. Returns the holds of what was under way.
    pub(crate) fn handle_failure(&mut self) -> impl Iterator<Item = Hold> {
        (self.started, self.suspects) = (0, 0);
        self.operations.drain(..).filter_map(|operation| operation.hold)
    }
}
