//! Completion and order. Stores and kernel copies are done when they return, and requests when the
//! target says so, and a NIC's puts when a read has followed them: UCT's own flush proves nothing about the target.

use super::awaited::Mark;
use crate::context::{Core, LinkId};
use crate::{Completion, Context, Engine, Port, Rank, Result, os};

/// A rank that spins on flushes of mapped memory still serves its peers this often.
const POLL_EVERY: u32 = 256;

/// What a flush waits for, and what it says.
#[derive(Clone, Copy)]
pub(crate) struct Flush {
    /// It ends once the caller's buffers are free.
    pub(crate) local: bool,
    /// It takes the errors of the operations that have neither a completion nor an owner.
    pub(crate) reports: bool,
}

impl Flush {
    pub(crate) const REMOTE: Self = Self { local: false, reports: true };
    pub(crate) const LOCAL: Self = Self { local: true, reports: true };
}

impl Engine {
    /// Fails if one of `ranks` is known to be lost. It connects to none of them.
    pub fn check_for_loss_among(&self, ranks: &[Rank]) -> Result<()> {
        self.peers.first_loss_among(ranks).map_or(Ok(()), Err)
    }
}

impl Context {
    /// Waits until every put, get, atomic and call that this context has started toward `rank` is
    /// done at both ends. Returns the first error of those that had no [`Completion`].
    #[inline]
    pub fn flush(&mut self, rank: Rank) -> Result<()> {
        self.flush_some(Some(rank), Flush::REMOTE)
    }

    /// [Flushes](Self::flush) toward every rank.
    #[inline]
    pub fn flush_all(&mut self) -> Result<()> {
        self.flush_some(None, Flush::REMOTE)
    }

    /// Waits until the operations toward `rank`, or toward all, no longer use the caller's buffers.
    #[inline]
    pub fn flush_local(&mut self, rank: Option<Rank>) -> Result<()> {
        self.flush_some(rank, Flush::LOCAL)
    }

    /// Waits as a flush does, local or not, for an [`ErrorOwner`](crate::ErrorOwner). It leaves the
    /// errors of other operations to the next flush.
    #[inline]
    pub fn drain(&mut self, rank: Option<Rank>, local: bool) -> Result<()> {
        crate::shims::end_burst();
        self.flush_some(rank, Flush { local, reports: false })
    }

    /// Waits until all that was started here has left this process. Small operations wait to travel
    /// together, so call this on a private context that will not be progressed for a while.
    #[inline]
    pub fn send_queued(&mut self) {
        self.core.send_all();
        self.wait_for_operations(|context| !context.core.is_sending());
    }

    /// Starts a [flush](Self::flush) toward `rank`, or toward all, that ends through `done`.
    pub fn start_flush(&mut self, rank: Option<Rank>, done: &Completion) {
        os::full_fence();
        self.core.mark_flush(rank, Flush::REMOTE, done);
    }

    /// Whether no operation of this context toward `rank` is under way.
    #[inline]
    pub fn is_flushed(&mut self, rank: Rank) -> bool {
        let core = &mut *self.core;
        let (main, sides) = (core.existing_link(Port::service(rank)), core.rails.side_links(rank));
        let standings = &core.worker.receiver().awaited.by_link;
        main.into_iter().chain(sides).all(|id| standings[id].done >= core.links[id].stream.last())
    }

    /// Puts, gets, atomics and calls that this context starts toward a rank after this take effect
    /// after those that it started toward that rank before. Messages are not ordered by it.
    #[inline]
    pub fn fence(&mut self) -> Result<()> {
        std::sync::atomic::fence(std::sync::atomic::Ordering::AcqRel);
        if self.core.unflushed.is_empty() {
            return Ok(());
        }
        // Requests keep their order, so only where another way could overtake them is there a wait.
        let (core, mut must_wait) = (&mut *self.core, false);
        for &id in &core.unflushed {
            let link = &mut core.links[id];
            link.stream.fenced = link.stream.last();
            must_wait |= link.stream.is_side || link.peer.has_direct_access(&core.engine);
        }
        if must_wait { self.flush_all() } else { Ok(()) }
    }

    #[inline(always)]
    pub(crate) fn flush_some(&mut self, rank: Option<Rank>, flush: Flush) -> Result<()> {
        if !self.core.unflushed.is_empty() {
            self.flush_requests(rank, flush)?;
        } else {
            let flushes = &mut self.core.pace.idle_flushes;
            *flushes = flushes.wrapping_add(1);
            if flushes.is_multiple_of(POLL_EVERY) {
                self.poll_out_of_line();
            }
        }
        os::full_fence();
        self.engine().peers.check_for_loss(rank)
    }

    #[inline(never)]
    fn poll_out_of_line(&mut self) {
        self.poll(false);
    }

    fn flush_requests(&mut self, rank: Option<Rank>, flush: Flush) -> Result<()> {
        crate::fork::check()?;
        let with_one_link = rank.filter(|&rank| self.core.rails.side_links(rank).next().is_none());
        let outcome = match with_one_link.map(|rank| self.core.existing_link(Port::service(rank))) {
            Some(None) => Ok(()),
            Some(Some(id)) => {
                let frame = self.core.ask_for_acknowledgement(id, flush.local);
                self.wait_for_operations(|context| context.core.standing(id).done >= frame);
                self.core.standing(id).error.take_if(|_| flush.reports).map_or(Ok(()), Err)
            }
            None => self.blocking(|context, done| {
                context.core.mark_flush(rank, flush, done);
                Ok(())
            }),
        };
        while let Some(&id) = self.core.unflushed.last() {
            if !self.core.unlist_if_flushed(id) {
                break;
            }
            self.core.unflushed.pop();
        }
        outcome
    }
}

impl Core {
    /// Returns the frame that ends the flush.
    #[inline]
    pub(super) fn ask_for_acknowledgement(&mut self, id: LinkId, local: bool) -> u64 {
        let stream = &self.links[id].stream;
        let (frame, asked) = (if local { stream.borrowing } else { stream.last() }, stream.asked);
        if frame > asked && frame > self.standing(id).done {
            self.send_batch(id, true);
        }
        frame
    }

    pub(crate) fn mark_flush(&mut self, rank: Option<Rank>, flush: Flush, done: &Completion) {
        for index in 0..self.unflushed.len() {
            let id = self.unflushed[index];
            if rank.is_some_and(|rank| rank != self.links[id].peer.rank) {
                continue;
            }
            let frame = self.ask_for_acknowledgement(id, flush.local);
            let standing = self.standing(id);
            if standing.done < frame {
                let place = standing.marks.partition_point(|mark| mark.frame <= frame);
                standing
                    .marks
                    .insert(place, Mark { frame, ticket: done.ticket(), reports: flush.reports });
            } else if let Some(error) = standing.error.take_if(|_| flush.reports) {
                done.ticket().fail(error);
            }
        }
    }

    /// For a context that nobody is going to flush soon.
    pub(crate) fn ask_for_acknowledgements(&mut self) {
        for index in 0..self.unflushed.len() {
            self.ask_for_acknowledgement(self.unflushed[index], false);
        }
    }

    pub(crate) fn requests_are_done(&mut self) -> bool {
        (0..self.links.len()).all(|id| self.standing(id).done >= self.links[id].stream.last())
    }

    pub(crate) fn frames_done(&mut self, id: LinkId) -> u64 {
        self.standing(id).done
    }

    pub(crate) fn is_owed_answers(&mut self, id: LinkId) -> bool {
        self.standing(id).reply_bytes > 0 || self.frames_done(id) < self.links[id].stream.last()
    }

    fn unlist_if_flushed(&mut self, id: LinkId) -> bool {
        let (last, standing) = (self.links[id].stream.last(), self.standing(id));
        let flushed = standing.done >= last && standing.error.is_none();
        self.links[id].stream.is_listed = !flushed;
        flushed
    }

    pub(crate) fn forget_flushed(&mut self) {
        let mut unflushed = std::mem::take(&mut self.unflushed);
        unflushed.retain(|&id| !self.unlist_if_flushed(id));
        self.unflushed = unflushed;
    }
}
