//! One-sided operations whose callers do not wait for room. They queue on the endpoint to the
//! target's service context, and each round of progress issues a little of the first.

use super::requests::Answer;
use super::transfer::Transfer;
use super::{direct, flush, owner};
use crate::base::bytes::Span;
use crate::base::completion::Completion;
use crate::base::{Direction, Error, Result};
use crate::endpoint::{Endpoint, EndpointId, Endpoints, Remote, way};
use crate::proto::completions::Hold;
use crate::proto::ledger::{Flush, Issuer};
use crate::wire::Request;
use std::collections::VecDeque;

/// A round issues about this many bytes toward one rank, so that the others are served meanwhile.
const BYTES_A_ROUND: usize = 1 << 20;
/// A longer transfer begins with the next progress, so that the call which posts it returns at once.
const LONGEST_AT_ONCE: usize = 64 << 10;
/// What an item or a block counts for besides its bytes.
const OVERHEAD: usize = 256;

/// Adjacent bytes of a transfer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(C)]
pub struct Block {
    /// Their offset in the local memory.
    pub local: usize,
    /// Their offset in the peer's region.
    pub remote: usize,
    /// How many they are.
    pub len: usize,
}

pub(crate) struct Item {
    work: Work,
    pub(crate) hold: Hold,
}

#[expect(clippy::large_enum_variant, reason = "the common one would need an allocation")]
pub(crate) enum Work {
    Blocks(Blocks),
    /// With its body, and where its reply goes.
    Atomic(Request, [u8; 16], Answer),
    /// It covers all that was before it.
    Flush(Flush),
}

/// A put or a get. A put ends when its bytes are at the target.
pub(crate) struct Blocks {
    direction: Direction,
    remote: Remote,
    local: Span,
    left: VecDeque<Block>,
    total: usize,
    current: Option<Transfer>,
    /// Whether something was issued that is not done at once.
    needs_flush: bool,
}

impl Blocks {
    /// # Safety
    /// Each block lies in both memories. `local` is valid for the direction until the operation has ended.
    pub(crate) unsafe fn new(
        direction: Direction,
        remote: &Remote,
        local: Span,
        blocks: &[Block],
    ) -> Self {
        let mut left = Vec::from_iter(blocks.iter().copied().filter(|block| block.len > 0));
        // In this order, blocks that are adjacent at the peer are reached as one.
        left.sort_unstable_by_key(|block| block.remote);
        left.dedup_by(|block, last| {
            let follows =
                (last.local + last.len, last.remote + last.len) == (block.local, block.remote);
            last.len += if follows { block.len } else { 0 };
            follows
        });
        let (mut remote, total) =
            (remote.clone(), left.iter().fold(0, |sum, it| it.len.saturating_add(sum)));
        remote.owner = owner::BACKLOG;
        Self {
            direction,
            remote,
            local,
            left: left.into(),
            total,
            current: None,
            needs_flush: false,
        }
    }

    /// Issues pieces until the budget or the room is used up. True once all are.
    fn advance(
        &mut self,
        endpoints: &mut Endpoints,
        hold: &Hold,
        budget: &mut usize,
    ) -> Result<bool> {
        while *budget > 0 {
            let Some(transfer) = &mut self.current else {
                let copied = self.copy_vector(endpoints)?;
                if copied == 0 {
                    let Some(Block { local, remote, len }) = self.left.pop_front() else { break };
                    let local = Span { ptr: self.local.ptr.wrapping_add(local), len };
                    // SAFETY: `new` was promised so.
                    self.current = Some(
                        unsafe { Transfer::new(self.direction, remote, local) }.without_help(),
                    );
                }
                *budget = budget.saturating_sub(copied);
                continue;
            };
            let before = transfer.left();
            if !transfer.step(endpoints, &self.remote, Some(hold))? {
                break;
            }
            self.needs_flush |= !transfer.is_direct();
            *budget = budget.saturating_sub(before - transfer.left() + OVERHEAD);
            self.current.take_if(|transfer| transfer.is_issued());
        }
        Ok(self.current.is_none() && self.left.is_empty())
    }

    /// Copies several short blocks at once, if that is their way. Returns how many bytes.
    fn copy_vector(&mut self, endpoints: &mut Endpoints) -> Result<usize> {
        // A block that went by another way must not be overtaken.
        if self.left.len() < 2
            || self.needs_flush
            || !way::takes_vectors(endpoints, &self.remote, self.local, self.total)?
        {
            return Ok(0);
        }
        // SAFETY: `new` was promised so.
        let count = unsafe {
            let blocks = self.left.as_slices().0;
            direct::copy_vector(
                &endpoints.io.res,
                &self.remote,
                self.direction,
                self.local,
                blocks,
            )?
        };
        Ok(self.left.drain(..count).map(|block| block.len).sum())
    }

    fn finish(&self, endpoints: &mut Endpoints, hold: &Hold) {
        if self.needs_flush && self.direction == Direction::Put {
            let flush = Flush { local: false, reports: Some(Issuer::Backlog) };
            flush::begin_at_once(endpoints, Some(self.remote.rank()), flush, hold);
        }
    }
}

/// Adds a part of the operation that `done` is a hold on.
pub(crate) fn push(endpoints: &mut Endpoints, id: EndpointId, work: Work, done: &Hold) {
    let (Endpoint { backlog, requests, link, .. }, io) = endpoints.get(id);
    backlog.push_back(Item { work, hold: io.res.completions.share(done) });
    requests.list(link, &mut io.res);
    link.mark_unsent(&mut io.res);
}

/// As [`push`], and what is short leaves at once if nothing is before it.
pub(crate) fn post(endpoints: &mut Endpoints, id: EndpointId, work: Work, done: &Hold) {
    let is_long = matches!(&work, Work::Blocks(blocks) if blocks.total > LONGEST_AT_ONCE);
    push(endpoints, id, work, done);
    if !is_long && endpoints[id].backlog.len() == 1 {
        advance(endpoints, id);
        let (endpoint, io) = endpoints.get(id);
        endpoint.send_batch(io, false);
        endpoints.note_if_sent();
    }
}

/// Whether the endpoint has as many items as a caller that can be refused may queue.
pub(crate) fn is_full(endpoints: &Endpoints, id: EndpointId) -> bool {
    endpoints[id].backlog.len() >= endpoints.io.res.process.config.max_outstanding as usize
}

/// Returns 1 if anything has happened.
pub(crate) fn advance(endpoints: &mut Endpoints, id: EndpointId) -> usize {
    let (mut budget, rank) = (BYTES_A_ROUND, endpoints[id].link.peer.rank);
    while budget > 0
        && let Some(Item { mut work, hold }) = endpoints.table.all[id].backlog.pop_front()
    {
        let issued = match &mut work {
            Work::Blocks(blocks) => blocks.advance(endpoints, &hold, &mut budget),
            Work::Atomic(..) => endpoints[id].requests.has_room(&endpoints[id].link),
            Work::Flush(_) => Ok(true),
        };
        match (work, &issued) {
            (work, Ok(false)) => {
                endpoints.table.all[id].backlog.push_front(Item { work, hold });
                break;
            }
            (Work::Blocks(blocks), _) => blocks.finish(endpoints, &hold),
            (Work::Flush(flush), _) => flush::begin_at_once(endpoints, Some(rank), flush, &hold),
            (Work::Atomic(request, body, answer), Ok(_)) => {
                let (Endpoint { requests, link, .. }, io) = endpoints.get(id);
                // SAFETY: whoever queued it vouched for the answer, and the whole body is written.
                unsafe {
                    Span::of(&body[..request.body_len as usize]).copy_to(requests.append(
                        link,
                        io,
                        request,
                        answer,
                        Some(&hold),
                    ))
                };
            }
            (Work::Atomic(..), Err(_)) => {}
        }
        endpoints.io.res.completions.finish(hold, issued.map(drop));
        budget = budget.saturating_sub(OVERHEAD);
    }
    endpoints.io.res.advances += u64::from(budget < BYTES_A_ROUND);
    usize::from(budget < BYTES_A_ROUND)
}

/// Drops what is not issued yet of the operations that `done` counts, and fails those.
pub(crate) fn cancel(endpoints: &mut Endpoints, done: &Completion) {
    // A transfer or an atomic is one item, so the search can end once it has found as many.
    let (mut left, mut index) = (done.pending(), 0);
    while let Some(&id) = endpoints.io.res.pending.get(index) {
        let mut place = 0;
        while left > 0
            && let Some(item) = endpoints.table.all[id].backlog.get(place)
        {
            let counters = &endpoints.io.res.completions.listeners(&item.hold).counters;
            let is_it = counters.iter().any(|ticket| ticket.is_of(done));
            let Some(item) = is_it.then(|| endpoints.table.all[id].backlog.remove(place)).flatten()
            else {
                place += 1;
                continue;
            };
            left -= usize::from(!matches!(item.work, Work::Flush(_)));
            if let Work::Blocks(blocks) = &item.work {
                blocks.finish(endpoints, &item.hold);
            }
            endpoints.io.res.completions.finish(item.hold, Err(Error::Cancelled));
        }
        index += 1;
    }
}
