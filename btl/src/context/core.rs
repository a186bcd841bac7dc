//! The state of a context, and the progress on it that runs none of the embedder's handlers.

use super::alarm::Alarm;
use super::dispatch::Dispatcher;
use super::monitor::Monitor;
use super::notifier::Notifier;
use super::pace::{Caller, HOUSEKEEP_EVERY, Pace, ROUND, SERVE_EVERY};
use super::{Common, ContextInfo, Owner, Slot, dispatch, frames};
use crate::base::backoff::Backoff;
use crate::base::{Result, SERVICE, fork, report};
use crate::endpoint::messages::pull;
use crate::endpoint::rma::flush;
use crate::endpoint::{self, Endpoints, Process, Resources, connect};
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::time::{Duration, Instant};

/// In a conversation, one call of `progress` stays for this many more requests, or idle turns.
const LINGER: usize = 32;
/// A peer that takes longer may have gone.
const TIME_TO_ACKNOWLEDGE: Duration = Duration::from_millis(300);

pub(crate) struct Core {
    pub(crate) endpoints: Endpoints,
    pub(crate) info: Arc<ContextInfo>,
    pub(crate) dispatcher: Dispatcher,
    pub(super) frames: frames::Polling,
    pub(crate) pace: Pace,
    pub(super) monitor: Monitor,
    /// `None` in the service context itself.
    pub(super) service: Option<Slot>,
    /// Room for those that a wait sleeps on.
    pub(super) descriptors: Vec<RawFd>,
    pub(crate) alarm: Alarm,
    pub(crate) notifier: Arc<Notifier>,
    /// Whether its waits also drive every context that nobody holds, as the end of a job needs.
    pub(crate) serves_all: bool,
    pub(super) is_closed: bool,
    /// Whether the engine has sent what it could of this context's queues, as it closed.
    pub(crate) is_drained: bool,
    pub(crate) common: Arc<Common>,
    pub(crate) owner: Arc<dyn Owner>,
}

impl Core {
    pub(crate) fn open(
        process: &Arc<Process>,
        info: &Arc<ContextInfo>,
        common: Arc<Common>,
        owner: Arc<dyn Owner>,
        service: Option<Slot>,
    ) -> Result<Self> {
        let endpoints = Endpoints::open(process, info.id, info.counters.clone())?;
        let (dispatcher, frames, pace, monitor, descriptors, alarm, serves_all, is_closed) =
            Default::default();
        Ok(Self {
            endpoints,
            info: info.clone(),
            dispatcher,
            frames,
            pace,
            monitor,
            service,
            descriptors,
            alarm,
            notifier: Notifier::new(info.id, &common),
            serves_all,
            is_closed,
            is_drained: false,
            common,
            owner,
        })
    }

    #[inline(always)]
    pub(crate) fn res(&mut self) -> &mut Resources {
        &mut self.endpoints.io.res
    }

    #[inline(always)]
    pub(crate) fn process(&self) -> &Process {
        &self.endpoints.io.res.process
    }

    /// Sends and receives. Returns the number of things that happened, as all that follow do.
    #[inline(always)]
    pub(crate) fn turn(&mut self) -> usize {
        if fork::is_child() {
            return 0;
        }
        let events = self.endpoints.progress();
        if self.res().control.is_empty() { events } else { events + self.answer_peers() }
    }

    #[cold]
    fn answer_peers(&mut self) -> usize {
        connect::answer(&mut self.endpoints, &*self.owner) + self.endpoints.settle()
    }

    /// A round of progress on behalf of a holder that is away.
    pub(crate) fn drive(&mut self) -> usize {
        let mut events = pull::advance(&mut self.endpoints) + self.turn();
        self.pace.handle_round(ROUND);
        if self.pace.has_passed(HOUSEKEEP_EVERY, ROUND) {
            events += self.housekeep();
        }
        if events > 0 {
            self.common.sleepers.wake(self.info.id);
        }
        events
    }

    /// The number of rounds is limited.
    pub(crate) fn drive_until_idle(&mut self) -> usize {
        std::iter::repeat_with(|| self.drive()).take(64).take_while(|&events| events > 0).count()
    }

    /// A round of the service context, whose only messages are those of collectives.
    pub(crate) fn serve(&mut self) -> usize {
        let mut events = self.drive();
        if self.process().regions.control.ring_offers().has_news() && !fork::is_child() {
            events += connect::answer_ring_offers(self.process(), &*self.owner);
        }
        while let Some(message) = self.res().inbox.pop() {
            let res = &mut self.endpoints.io.res;
            res.buffers.give(self.owner.deliver(res.inbox.unbox(message)));
            self.common.sleepers.wake(SERVICE);
            events += 1;
        }
        events
    }

    /// Serves on while requests come in quick succession. The way through the embedder's loop and
    /// back takes as long as a request's trip.
    #[inline(never)]
    fn linger(&mut self) -> usize {
        let (mut events, mut idle) = (0, 0);
        while events < LINGER && idle < LINGER {
            self.process().regions.control.count_poll();
            self.endpoints.io.lanes.await_answer();
            let more = self.turn();
            (events, idle) = (events + more, if more > 0 { 0 } else { idle + 1 });
        }
        if events > 0 {
            self.common.sleepers.wake(SERVICE);
            events += self.serve();
        }
        events
    }

    /// Serves peers unless another thread is at it, and now and then keeps house.
    #[inline(never)]
    pub(super) fn serve_and_housekeep(&mut self, weight: u32, caller: Caller) -> usize {
        let (process, mut events) = (&self.endpoints.io.res.process, 0);
        if caller != Caller::Leaving {
            self.common.thread.note_polling(process);
        }
        if let Some(mut service) = self.service.as_ref().and_then(|slot| slot.try_lock()) {
            if caller != Caller::Leaving {
                process.regions.control.count_poll();
            }
            events = service.serve();
            let is_conversation = events > 0 && self.pace.is_in_conversation();
            if is_conversation
                && caller == Caller::Embedder
                && !service.endpoints.io.lanes.polls_network()
            {
                events += service.linger();
            }
        }
        self.pace.handle_served(events);
        if !process.config.progress_thread {
            // Nobody else would, however seldom the embedder calls.
            self.pace.serve_eagerly();
        }
        if self.pace.has_passed(HOUSEKEEP_EVERY, weight) {
            events += self.housekeep();
            self.queue_loss_callbacks();
        }
        events
    }

    /// What the next rounds of a wait count for.
    #[inline]
    pub(super) fn weight(&self) -> u32 {
        match () {
            // Whoever it waits for may need this core.
            () if self.pace.is_crowded => SERVE_EVERY,
            () if self.endpoints.io.lanes.polls_network() || self.pace.is_eager() => ROUND,
            () => 1,
        }
    }

    /// Notices shutdown and lost peers.
    #[cold]
    pub(crate) fn housekeep(&mut self) -> usize {
        if fork::is_child() {
            return 0;
        }
        self.let_go_of_engine();
        if self.process().is_closed() {
            self.close();
        }
        flush::forget_flushed(&mut self.endpoints, true);
        // A mapping would keep the memory of a dropped region.
        self.res().destinations.retain(|_, region| !region.is_stale());
        self.process().reap();
        self.endpoints.note_if_sent();
        self.res().retry_pinned_offers();
        let checked = (!self.is_closed)
            .then(|| self.monitor.check(&mut self.endpoints, &self.common))
            .flatten();
        if checked.is_some() && self.process().peers.departures() > 0 {
            self.dispatcher.drop_orphans(&mut self.endpoints);
            endpoint::reuse_ids(&mut self.endpoints);
            if self.res().is_service() {
                self.owner.tidy_free_contexts();
            }
        }
        if checked.is_some() {
            self.dispatcher.unexpected.wake_stale_tasks();
        }
        checked.unwrap_or(0) + self.forget_the_lost() + self.endpoints.settle()
    }

    /// Returns whether it has kept the engine open until now.
    pub(super) fn let_go_of_engine(&mut self) -> bool {
        let keeps = &self.info.keeps_engine_open;
        let is_keeper = keeps.load(SeqCst) && keeps.swap(false, SeqCst) && !fork::is_child();
        is_keeper.then(|| self.owner.clone().let_go(self)).is_some()
    }

    /// Does for departed peers what its holder's progress would, at each of the engine's checks.
    pub(crate) fn drop_orphans_unheld(&mut self) {
        self.forget_the_lost();
        self.dispatcher.keep_orphans(&mut self.endpoints.io.res);
        self.dispatcher.drop_orphans(&mut self.endpoints);
        self.frames.drop_orphans(&mut self.endpoints.io.res);
        endpoint::reuse_ids(&mut self.endpoints);
    }

    /// Whether it holds something that has come for the embedder.
    pub(crate) fn has_arrivals(&self) -> bool {
        let res = &self.endpoints.io.res;
        res.inbox.has_ready() || !res.frames.whole.is_empty() || self.dispatcher.may_have_messages()
    }

    /// For waits that are each too short to look at the neighbours by themselves.
    pub(crate) fn check_neighbours_now_and_then(&mut self) {
        if self.monitor.are_neighbours_due() {
            self.process().peers.check_neighbours();
        }
    }

    #[inline]
    pub(crate) fn has_unseen_departures(&self) -> bool {
        self.info.departures_seen.load(Relaxed) != self.process().peers.departures()
    }

    /// Ends what is under way toward lost peers. Returns 1 if any of those was news.
    pub(crate) fn forget_the_lost(&mut self) -> usize {
        if !self.has_unseen_departures() {
            return 0;
        }
        self.info.departures_seen.store(self.process().peers.departures(), Relaxed);
        endpoint::forget_the_lost(&mut self.endpoints);
        self.dispatcher.unexpected.wake_all_tasks();
        1 + self.answer_peers()
    }

    /// Several contexts may do this for one loss, since any of them may never be progressed again.
    pub(super) fn queue_loss_callbacks(&mut self) {
        let has_seen_any = self.info.departures_seen.load(Relaxed) > 0;
        if has_seen_any
            && !self.dispatcher.tells_of_losses
            && self.common.loss_listeners.are_behind()
        {
            self.dispatcher.tells_of_losses = true;
            let tell = dispatch::callback(|context, _| dispatch::tell_loss_listeners(context));
            self.res().callbacks.push_back((tell, Ok(())));
            self.res().counters.sent.add(1);
        }
    }

    /// Whether a handler or a callback could run.
    #[inline]
    pub(crate) fn has_work_for_handlers(&self) -> bool {
        self.dispatcher.has_work(&self.endpoints.io.res, &self.common.handlers, &self.notifier)
    }

    /// For the end of a job, which drops the messages that wait for `recv`.
    pub(crate) fn let_senders_finish(&mut self) {
        self.dispatcher.drop_excess(&mut self.endpoints);
        self.dispatcher.return_credit(&mut self.endpoints);
    }

    /// A NIC drops what its peer has not acknowledged when an endpoint goes, so this waits a little for that.
    fn has_sent_everything(&mut self) -> bool {
        let (endpoints, mut backoff) = (&mut self.endpoints, Backoff::default());
        while endpoints.io.lanes.awaits_acknowledgement() {
            if backoff.idle(Instant::now()) > TIME_TO_ACKNOWLEDGE {
                return false;
            }
            endpoints.take_in_arrivals();
            backoff.pause();
        }
        !endpoints.note_sending()
    }

    #[cold]
    pub(crate) fn close(&mut self) {
        if !std::mem::replace(&mut self.is_closed, true) {
            if !self.is_drained && !fork::is_child() && !self.has_sent_everything() {
                report::warning(format_args!(
                    "context {} closes with unsent messages; free it before its engine closes",
                    self.info.id
                ));
            }
            self.endpoints.close();
            self.service = None;
            self.dispatcher.close(self.info.id);
        }
    }
}

/// Its last holder may have let go just as the engine closed. What is unfinished must still fail.
impl Drop for Core {
    fn drop(&mut self) {
        self.close();
        self.res().fault.take().into_iter().for_each(report::error);
    }
}
