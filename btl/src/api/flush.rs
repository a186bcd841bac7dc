//! Completion and order of puts, gets, atomics and calls.

use crate::base::backoff::{Backoff, Step};
use crate::base::{fork, os};
use crate::context::{Caller, ContextInfo, Locked, Tenure};
use crate::endpoint::rma::flush;
use crate::endpoint::routes;
use crate::engine::bound::Binding;
use crate::proto::ledger::Flush;
use crate::{Completion, Context, Engine, Error, Port, Rank, Result};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

/// A rank that spins on flushes which need not wait still serves its peers this often.
const POLL_EVERY: u32 = 256;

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
        self.flush_some(rank, Flush { local, reports: None })
    }

    /// Starts a [flush](Self::flush) toward `rank`, or toward all, that ends through `done`.
    pub fn start_flush(&mut self, rank: Option<Rank>, done: &Completion) {
        os::full_fence();
        self.begin_flush(rank, Flush::REMOTE, done)
            .unwrap_or_else(|error| done.ticket().fail(error));
    }

    fn begin_flush(&mut self, rank: Option<Rank>, flush: Flush, done: &Completion) -> Result<()> {
        self.counted(Some(done), |context, done| {
            done.into_iter()
                .for_each(|done| flush::begin(&mut context.core.endpoints, rank, flush, done));
            Ok(())
        })
    }

    /// Whether no operation of this context toward `rank` is under way. Puts that only wait to share
    /// a kernel copy are made first, so that the answer does not depend on that rank for them.
    #[inline]
    pub fn is_flushed(&mut self, rank: Rank) -> bool {
        flush::send_scattered(&mut self.core.endpoints, rank);
        flush::toward(&self.core.endpoints, rank).all(|endpoint| endpoint.is_flushed())
    }

    /// Puts, gets, atomics and calls that this context starts toward a rank after this take effect
    /// after those that it started toward that rank before. Messages are not ordered by it.
    /// It may have to flush, and then returns the errors of earlier operations as a flush does.
    #[inline]
    pub fn fence(&mut self) -> Result<()> {
        std::sync::atomic::fence(std::sync::atomic::Ordering::AcqRel);
        let must_flush =
            !self.core.res().unflushed.is_empty() && flush::fence(&mut self.core.endpoints);
        if must_flush { self.flush_all() } else { Ok(()) }
    }

    /// Sends the requests that wait to travel together, without waiting for anything.
    #[inline]
    pub fn send_batches(&mut self) {
        if self.core.endpoints.send_pending() > 0 {
            self.core.endpoints.settle();
        }
    }

    /// Waits until all that was started here has left this process. Small operations wait to travel
    /// together, so call this on a private context that will not be progressed for a while.
    #[inline]
    pub fn send_queued(&mut self) {
        self.send_batches();
        // It fails only in a forked child, where nothing can leave.
        let _ = self.wait_for_operations(|context| !context.core.endpoints.note_sending());
    }

    /// Waits until the transport has every request toward `rank`, so that they arrive even if this
    /// context is left alone. It asks for no acknowledgement.
    pub fn send_queued_to(&mut self, rank: Rank) -> Result<()> {
        let Some(id) = self.core.endpoints.table.find(Port::service(rank)) else { return Ok(()) };
        let (endpoint, io) = self.core.endpoints.get(id);
        endpoint.send_batch(io, false);
        self.retry(|endpoints| {
            let has_unsent = flush::toward(endpoints, rank).any(|endpoint| endpoint.has_unsent());
            Ok(!has_unsent && !endpoints.io.lanes.has_pending_rdma())
        })?;
        self.core.endpoints.note_if_sent();
        self.core.endpoints[id].link.check()
    }

    #[inline(always)]
    fn flush_some(&mut self, rank: Option<Rank>, flush: Flush) -> Result<()> {
        self.core.process().bursts.handle_flush();
        self.flush_counted(rank, flush)
    }

    #[inline(always)]
    fn flush_counted(&mut self, rank: Option<Rank>, flush: Flush) -> Result<()> {
        if !self.core.res().unflushed.is_empty() {
            self.flush_requests(rank, flush)?;
        }
        let flushes = &mut self.core.pace.flushes;
        *flushes = flushes.wrapping_add(1);
        if flushes.is_multiple_of(POLL_EVERY) {
            self.poll(Caller::Leaving);
        }
        os::full_fence();
        self.core.process().peers.check_for_loss(rank)
    }

    #[inline(always)]
    fn flush_requests(&mut self, rank: Option<Rank>, flush: Flush) -> Result<()> {
        fork::check()?;
        let endpoints = &mut self.core.endpoints;
        let outcome = match rank.map(|rank| endpoints.table.find(Port::service(rank))) {
            Some(None) => Ok(()),
            // One ledger tells all, so this costs the same however many other targets there are.
            Some(Some(id))
                if routes::sides(endpoints, id).next().is_none()
                    && !endpoints[id].has_backlog() =>
            {
                let (endpoint, io) = endpoints.get(id);
                let frame = endpoint.ask_for_acknowledgement(io, flush.local);
                self.wait_for_operations(move |it| {
                    it.core.endpoints[id].requests.ledger.done() >= frame
                })?;
                self.core.endpoints.get(id).0.requests.ledger.take_error(flush)
            }
            _ => self.flush_endpoints(rank, flush),
        };
        flush::forget_flushed(&mut self.core.endpoints, false);
        outcome
    }

    #[inline(never)]
    fn flush_endpoints(&mut self, rank: Option<Rank>, flush: Flush) -> Result<()> {
        self.blocking(|context, done| {
            flush::begin(&mut context.core.endpoints, rank, flush, done);
            Ok(())
        })
    }
}

impl Engine {
    /// [Flushes](Context::flush) what any thread has started on a shared or bound context, toward
    /// one rank or all. What they start meanwhile does not prolong it. The caller holds no turn.
    #[inline]
    pub fn flush_shared(&self, rank: Option<Rank>) -> Result<()> {
        self.flush_contexts(rank, Flush::REMOTE)
    }

    /// As [`Self::flush_shared`], for [`Context::flush_local`].
    #[inline]
    pub fn flush_shared_local(&self, rank: Option<Rank>) -> Result<()> {
        self.flush_contexts(rank, Flush::LOCAL)
    }

    /// As [`Self::flush_shared`], for [`Context::drain`].
    #[inline]
    pub fn drain_shared(&self, rank: Option<Rank>, local: bool) -> Result<()> {
        self.flush_contexts(rank, Flush { local, reports: None })
    }

    #[inline(always)]
    fn flush_contexts(&self, rank: Option<Rank>, flush: Flush) -> Result<()> {
        self.process().bursts.handle_flush();
        let mut busy = self.0.contexts.user_infos().filter(|info| info.has_work());
        match busy.next() {
            None if flush.local => Ok(()),
            None => {
                os::full_fence();
                self.process().peers.check_for_loss(rank)
            }
            Some(only) if busy.next().is_none() => self.flush_one(only.id, rank, flush),
            Some(_) => self.flush_several(rank, flush),
        }
    }

    #[inline(never)]
    fn flush_one(&self, id: usize, rank: Option<Rank>, flush: Flush) -> Result<()> {
        match Binding::last(self).filter(|binding| binding.id() == id) {
            Some(own) => own.run(
                #[inline(always)]
                |own| own.flush_counted(rank, flush),
            )?,
            None => self.flush_several(rank, flush),
        }
    }

    #[inline(never)]
    fn flush_several(&self, rank: Option<Rank>, flush: Flush) -> Result<()> {
        fork::check()?;
        let completion = Completion::new();
        let number = self.0.contexts.flushes.fetch_add(1, SeqCst) + 1;
        // Threads that flush together each see to their own context, and then find the others done.
        let own = Binding::last(self).map(|binding| binding.id());
        for is_own in [true, false] {
            for info in self.0.contexts.user_infos().filter(|it| is_own == (Some(it.id) == own)) {
                let Some(mut context) = self.visit_unless_flushed(info, number)? else { continue };
                context.begin_flush(rank, flush, &completion)?;
                flush::forget_flushed(&mut context.core.endpoints, false);
                if context.core.res().unflushed.is_empty() {
                    info.flushed_at.store(self.0.contexts.flushes.load(SeqCst), SeqCst);
                }
            }
        }
        self.with_bound(|own| own.wait_driving_shared(&completion))??;
        os::full_fence();
        self.process().peers.check_for_loss(rank)
    }

    /// `None` if the context has needed no flush at some time since the flush with this number began.
    fn visit_unless_flushed(&self, info: &ContextInfo, number: u64) -> Result<Option<Context>> {
        let (mut backoff, mut step) = (Backoff::default(), Step::Spin);
        // It may be passing into private hands, which flush it first.
        while info.has_work() && info.flushed_at.load(SeqCst) < number {
            // Its holder may be flushing it, which takes less time than parking.
            let lock = |slot| match step {
                Step::Spin => Locked::try_new(slot),
                _ => Locked::within(slot, Duration::from_millis(1)),
            };
            if let Some(core) = self.0.contexts.engine_owned(info.id).and_then(lock) {
                return Ok(Some(Context::new(core, Tenure::Visit)));
            }
            if info.is_held_here() {
                return Err(Error::ContextInUse { id: info.id });
            }
            self.process().check_open()?;
            step = backoff.pause();
        }
        Ok(None)
    }
}
