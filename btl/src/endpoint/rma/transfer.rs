//! The bulk engine. It moves bytes between a local buffer and a peer's region, piece by piece, for
//! puts, gets and the payloads of messages alike.

use super::direct;
use super::requests::{Answer, WORTH_A_FRAME};
use crate::base::bytes::Span;
use crate::base::counters::Counter;
use crate::base::{Direction, Port, Result};
use crate::endpoint::way::{self, Plan, Tuning};
use crate::endpoint::{EndpointId, Endpoints, Remote};
use crate::proto::completions::Hold;
use crate::wire::{LONGEST_GET, Request, verb};

/// Up to here a copy into the batch is cheaper than a frame of its own. So the buffer of such a put
/// is free once the put is issued.
pub(crate) const LONGEST_BATCHED: usize = 16 << 10;
/// Below this, asking for help with a kernel copy costs more than it saves.
pub(crate) const WORTH_HELP: usize = 128 << 10;
/// Neither a helper nor a receiver serves anybody else during one piece of a direct copy.
const DIRECT_PIECE: usize = 1 << 20;

/// Those that take the pieces of one transfer in turn. Mostly there is one, which needs no vector.
pub(crate) struct RoundRobin<T> {
    first: T,
    others: Vec<T>,
    next: usize,
}

impl<T> RoundRobin<T> {
    #[inline]
    pub(crate) fn new(first: T) -> Self {
        Self { first, others: Vec::new(), next: 0 }
    }

    pub(crate) fn push(&mut self, other: T) {
        self.others.push(other);
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.others.len() + 1
    }

    #[inline]
    fn current(&self) -> &T {
        self.others.get(self.next.wrapping_sub(1)).unwrap_or(&self.first)
    }

    #[inline]
    fn rotate(&mut self) {
        self.next = if self.next < self.others.len() { self.next + 1 } else { 0 };
    }
}

pub(crate) struct Transfer {
    direction: Direction,
    /// In the region, of what is left.
    offset: usize,
    /// What is left of the local buffer.
    local: Span,
    total: usize,
    tuning: Tuning,
    pub(crate) plan: Plan,
}

impl Transfer {
    /// # Safety
    /// The range lies in the region that is given to each step. `local` is valid for the direction
    /// until the operation that is given there has ended, or else until a flush has.
    #[inline]
    pub(crate) unsafe fn new(direction: Direction, offset: usize, local: Span) -> Self {
        Self {
            direction,
            offset,
            local,
            total: local.len,
            tuning: Tuning { may_be_helped: true, timer: None },
            plan: Plan::Undecided,
        }
    }

    /// For a caller that must not wait for the peer, as it would for a helper that is stopped.
    pub(crate) fn without_help(self) -> Self {
        Self { tuning: Tuning::default(), ..self }
    }

    /// How many bytes are not issued yet.
    pub(crate) fn left(&self) -> usize {
        self.local.len
    }

    /// Whether every piece is done or under way.
    #[inline]
    pub(crate) fn is_issued(&self) -> bool {
        self.local.len == 0
    }

    pub(crate) fn is_direct(&self) -> bool {
        matches!(self.plan, Plan::Direct { .. })
    }

    /// No further piece is issued.
    pub(crate) fn abandon(&mut self) {
        self.local.len = 0;
    }

    /// Issues pieces for as long as there is room. True once all are.
    #[inline]
    pub(crate) fn advance(
        &mut self,
        endpoints: &mut Endpoints,
        remote: &Remote,
        done: Option<&Hold>,
    ) -> Result<bool> {
        while self.step(endpoints, remote, done)? && !self.is_issued() {}
        Ok(self.is_issued())
    }

    /// Issues one piece. False if it has to wait for progress.
    #[inline]
    pub(crate) fn step(
        &mut self,
        endpoints: &mut Endpoints,
        remote: &Remote,
        done: Option<&Hold>,
    ) -> Result<bool> {
        if matches!(self.plan, Plan::Undecided) {
            self.plan = way::plan(
                endpoints,
                remote,
                self.direction,
                (self.offset, self.local),
                &mut self.tuning,
            )?;
            self.count(endpoints);
        }
        let len = match &mut self.plan {
            Plan::Undecided => None,
            _ if self.local.len == 0 => None,
            &mut Plan::Direct { helper } => self.copy_piece(endpoints, remote, helper)?.or(Some(0)),
            &mut Plan::Scatter(id) => {
                let (endpoint, io) = endpoints.get(id);
                let (requests, link) = (&mut endpoint.requests, &mut endpoint.link);
                requests.has_room(link)?.then(|| {
                    // SAFETY: `new` was promised so.
                    unsafe {
                        requests.append_in_burst(link, io, (remote, self.offset), self.local)
                    };
                    self.local.len
                })
            }
            Plan::Requests(stripes) => {
                let (id, stripes) = (*stripes.current(), stripes.len());
                self.request_piece(endpoints, remote, id, stripes, done)?
            }
            // SAFETY: `new` was promised so.
            Plan::Device(plan) => unsafe {
                plan.start(
                    endpoints,
                    remote,
                    self.direction,
                    (self.offset, self.local),
                    self.total,
                    done,
                )?
            },
            Plan::Nic(shares) => {
                let (piece, is_small) = ((self.offset, self.local), self.total <= LONGEST_BATCHED);
                let most = self.total.div_ceil(shares.len());
                // SAFETY: `new` was promised so.
                unsafe {
                    shares.current().start(
                        endpoints,
                        remote,
                        self.direction,
                        piece,
                        (most, is_small),
                        done,
                    )?
                }
            }
        };
        let Some(len) = len else { return Ok(false) };
        self.offset += self.local.take(len).len;
        match &mut self.plan {
            Plan::Requests(stripes) => stripes.rotate(),
            Plan::Nic(shares) => shares.rotate(),
            Plan::Device(plan) if plan.end <= self.offset => self.plan = Plan::Undecided,
            _ => {}
        }
        if let Some(timer) = self.tuning.timer.take_if(|_| self.local.len == 0) {
            match &self.plan {
                Plan::Requests(ids) => {
                    let (endpoint, io) = endpoints.get(ids.first);
                    let frame = endpoint.ask_for_acknowledgement(io, false);
                    timer.stop_after(frame, &mut endpoint.requests.ledger, &mut io.res)
                }
                _ => timer.stop(),
            }
        }
        Ok(true)
    }

    /// Each piece counts its own bytes. A direct copy is counted once it cannot be refused any more.
    #[inline]
    fn count(&self, endpoints: &Endpoints) {
        let counters = &endpoints.io.res.counters;
        match &self.plan {
            Plan::Requests(stripes) => {
                let lane = endpoints[stripes.first].link.rail.lane;
                counters.note(lane, self.direction.into());
                counters.note(lane, Counter::Emulated);
            }
            Plan::Nic(shares) => counters.note(shares.first.lane, self.direction.into()),
            Plan::Undecided | Plan::Direct { .. } | Plan::Scatter(_) | Plan::Device(_) => {}
        }
    }

    /// `None` if the kernel refuses, after which the rest takes another way.
    #[inline(never)]
    fn copy_piece(
        &mut self,
        endpoints: &mut Endpoints,
        remote: &Remote,
        helper: Option<Port>,
    ) -> Result<Option<usize>> {
        let piece = { self.local }.take(if remote.as_ptr().is_some() || helper.is_some() {
            DIRECT_PIECE
        } else {
            2 * DIRECT_PIECE
        });
        let helper = helper.filter(|_| piece.len >= WORTH_HELP && remote.as_ptr().is_none());
        // SAFETY: `new` was promised so.
        let is_copied = unsafe {
            match helper {
                Some(helper) => direct::copy_with_help(
                    endpoints,
                    helper,
                    remote,
                    self.direction,
                    self.offset,
                    piece,
                )?,
                None => {
                    direct::copy(&endpoints.io.res, remote, self.direction, self.offset, piece)?
                }
            }
        };
        if !is_copied {
            self.plan = Plan::Undecided;
        } else if piece.len == self.local.len {
            direct::count(&endpoints.io.res, remote, self.direction, self.total);
        }
        Ok(is_copied.then_some(piece.len))
    }

    #[inline]
    fn request_piece(
        &self,
        endpoints: &mut Endpoints,
        remote: &Remote,
        id: EndpointId,
        stripes: usize,
        done: Option<&Hold>,
    ) -> Result<Option<usize>> {
        let (endpoint, io) = endpoints.get(id);
        let (requests, link) = (&mut endpoint.requests, &mut endpoint.link);
        if !requests.has_room(link)?
            || self.total > link.limits.frame && requests.piece_credit() == 0
        {
            return Ok(None);
        }
        let is_batched = self.total <= LONGEST_BATCHED;
        let piece = { self.local }.take(match self.direction {
            Direction::Get if stripes == 1 => LONGEST_GET,
            _ if is_batched => super::requests::body_limit(link),
            _ => super::requests::piece_limit(link).min(self.total.div_ceil(stripes)),
        });
        let (len, is_last) = (piece.len as u32, piece.len == self.local.len);
        io.res.counters.add_bytes(link.rail.lane, piece.len);
        // SAFETY: `new` was promised so, and a body that is appended is written whole.
        unsafe {
            if self.direction == Direction::Get {
                let request = Request { reply_len: len, ..remote.request(verb::GET, self.offset) };
                requests.append(link, io, request, Answer::Into(piece.ptr.cast_mut()), done);
                if piece.len < self.total || !is_batched {
                    // The target can start on it meanwhile.
                    requests.send_batch(link, io, false);
                }
                return Ok(Some(piece.len));
            }
            let request = Request { body_len: len, ..remote.request(verb::PUT, self.offset) };
            if piece.len >= WORTH_A_FRAME
                && link.is_ring()
                && requests.try_send(link, io, request, piece, is_last)
            {
                // The buffer is free already.
            } else if is_batched {
                piece.copy_to(requests.append(link, io, request, Answer::None, None));
            } else {
                requests.send_borrowing(link, io, request, piece, is_last, done);
            }
        }
        Ok(Some(piece.len))
    }
}
