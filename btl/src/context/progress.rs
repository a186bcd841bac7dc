//! One round of progress.

use super::{Context, Core, Hold, SERVICE};
use crate::wire::{Control, Kind};
use crate::{Error, Port, Result};
use std::time::{Duration, Instant};

/// What a round counts for. One that only spins on shared memory is so short that it counts 1.
pub(super) const ROUND: u32 = 16;
/// An idle service context is polled this seldom: each poll costs tcp a system call.
const SERVE_EVERY: u32 = 8 * ROUND;
/// After a request, this many rounds all poll it.
const EAGER_ROUNDS: u32 = 1 << 12;
/// Requests that come within this many rounds of each other are a conversation.
const CONVERSATION_GAP: u32 = 64;
/// In a conversation, one call of `progress` stays for this many more requests, or idle turns.
const LINGER: usize = 32;
const HOUSEKEEP_EVERY: u32 = 64 * ROUND;
const NUDGE_EVERY: Duration = Duration::from_millis(1);

/// Who makes a round of progress.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Caller {
    /// By a call that may be all that its loop does.
    Embedder,
    /// Which may be over after any request.
    Wait,
    /// It is about to sleep or leave, so the progress thread is still needed.
    Dozing,
}

impl Caller {
    #[inline(always)]
    fn waiting(claim: bool) -> Self {
        if claim { Self::Wait } else { Self::Dozing }
    }
}

#[derive(Default)]
pub(crate) struct Pace {
    rounds: u32,
    eager_rounds: u32,
    /// Rounds left in which a request would continue a conversation.
    conversation_rounds: u32,
    pub(crate) idle_flushes: u32,
    last_nudge: Option<Instant>,
    /// The last time that this context gave up its core, another thread took it.
    pub(super) crowded: bool,
    /// Whether every poll may be a system call.
    pub(super) polls_network: bool,
}

impl Pace {
    pub(crate) fn serve_eagerly(&mut self) {
        self.eager_rounds = EAGER_ROUNDS;
    }

    /// What the next rounds of a wait count for.
    #[inline]
    pub(super) fn weight(&self) -> u32 {
        if self.polls_network || self.crowded || self.eager_rounds > 0 { ROUND } else { 1 }
    }

    /// Whether the last round, of this weight, has completed a period.
    #[inline]
    fn has_passed(&self, period: u32, weight: u32) -> bool {
        self.rounds % period < weight
    }
}

impl Core {
    /// Sends and receives, but runs none of the embedder's code. Returns the number of events.
    #[inline(always)]
    pub(crate) fn turn(&mut self) -> usize {
        if crate::fork::is_child() {
            return 0;
        }
        self.poll_wanted_lanes();
        let mut events = if self.sending.is_empty() { 0 } else { self.send_all() };
        events += self.worker.progress();
        if self.worker.receiver().needs_attention || self.worker.has_news() {
            events += self.attend();
        }
        self.send_reports();
        events + self.settle_watches()
    }

    /// In a conversation over a network, most rounds of a wait poll only the service context.
    #[inline(always)]
    fn may_skip_turn(&self) -> bool {
        self.pace.polls_network
            && self.pace.conversation_rounds > 0
            && !self.pace.has_passed(4 * ROUND, ROUND)
            && self.sending.is_empty()
            && self.unflushed.is_empty()
    }

    /// Does what the first tier of handlers had to leave.
    #[inline(never)]
    pub(super) fn attend(&mut self) -> usize {
        self.worker.receiver().needs_attention = false;
        self.send_replies();
        let mut events = 0;
        if self.worker.receiver().server.has_parked() {
            events += self.send_long_replies() + self.worker.receiver().retry_parked();
            self.send_replies();
            self.worker.receiver().needs_attention |= self.worker.receiver().server.has_parked();
        }
        while let Some((word, bytes)) = self.worker.receiver().handshakes.pop_front() {
            let outcome = match word.kind() {
                Some(Kind::Report) => self.read_report(word, bytes.bytes()),
                Some(Kind::Share) => self.read_share(word, bytes.bytes()),
                Some(Kind::Ping | Kind::Pong) => self.read_sign(word),
                _ => self.handle_handshake(word, bytes.bytes()),
            };
            outcome.unwrap_or_else(|frame| frame.report());
            self.buffers().give(bytes);
            events += 1;
        }
        events += self.collect_from_nics();
        while let Some((endpoint, status)) = self.worker.take_broken() {
            match self.links.iter().position(|link| link.endpoint == Some(endpoint)) {
                Some(id) if self.links[id].stream.is_to_nic() => self.recover_or_lose(id, status),
                Some(id) => self.lose_link(id, status),
                None => {}
            }
            events += 1;
        }
        events + self.reject_messages()
    }

    /// A turn of the service context, whose only messages are those of collectives.
    pub(crate) fn serve(&mut self) -> usize {
        let mut events = self.drive();
        while let Some(message) = self.worker.receiver().inbox.pop() {
            let spent = self.engine.mailbox.deliver(&self.engine, message);
            self.buffers().give(spent);
            self.engine.sleepers.wake(SERVICE);
            events += 1;
        }
        events
    }

    /// A turn on behalf of a holder that is away.
    pub(crate) fn drive(&mut self) -> usize {
        let mut events = self.turn();
        self.pace.rounds = self.pace.rounds.wrapping_add(ROUND);
        if self.pace.has_passed(HOUSEKEEP_EVERY, ROUND) {
            events += self.housekeep();
        }
        if events > 0 {
            self.engine.sleepers.wake(self.info.id);
        }
        events
    }

    /// Serves peers unless another thread is at it.
    #[inline]
    fn try_serving(&mut self, caller: Caller) -> usize {
        let mut events = 0;
        if let Some(mut service) = self.service.as_ref().and_then(|slot| slot.try_lock()) {
            if caller != Caller::Dozing {
                self.engine.regions.control.beat();
            }
            events = service.serve();
            let is_conversation = events > 0 && self.pace.conversation_rounds > 0;
            if is_conversation && caller == Caller::Embedder && !service.pace.polls_network {
                events += service.linger();
            }
        }
        let pace = &mut self.pace;
        (pace.eager_rounds, pace.conversation_rounds) = match events {
            0 => (pace.eager_rounds.saturating_sub(1), pace.conversation_rounds.saturating_sub(1)),
            _ => (EAGER_ROUNDS, CONVERSATION_GAP),
        };
        events
    }

    /// The way through the embedder's loop and back takes as long as a request's trip.
    #[inline(never)]
    fn linger(&mut self) -> usize {
        let (mut events, mut idle) = (0, 0);
        while events < LINGER && idle < LINGER {
            self.engine.regions.control.beat();
            self.worker.await_answer();
            let more = self.turn();
            (events, idle) = (events + more, if more > 0 { 0 } else { idle + 1 });
        }
        if events > 0 {
            self.engine.sleepers.wake(SERVICE);
            events += self.serve();
        }
        events
    }

    /// Notices shutdown and lost peers.
    #[cold]
    pub(crate) fn housekeep(&mut self) -> usize {
        if crate::fork::is_child() {
            return 0;
        }
        if self.engine.is_closed() {
            self.close();
        }
        self.forget_flushed();
        self.sender.forget_stale_regions();
        self.worker.check_on_peers();
        self.engine.regions.nics.reap();
        let events = self.monitor_peers();
        if !self.sending.is_empty() {
            self.nudge_receivers();
        }
        events + self.fail_links_to_the_lost()
    }

    /// A context that nobody holds takes no frame, and on tcp not even a connection, until its
    /// engine is asked to turn it.
    fn nudge_receivers(&mut self) {
        if self.pace.last_nudge.is_some_and(|last| last.elapsed() < NUDGE_EVERY) {
            return;
        }
        self.pace.last_nudge = Some(Instant::now());
        for index in 0..self.sending.len() {
            let link = &mut self.links[self.sending[index]];
            let (rank, context) = (link.peer.rank, link.context);
            let is_stuck = std::mem::replace(&mut link.is_stuck, true) && link.is_open();
            let via = self.existing_link(Port::service(rank));
            if let Some(via) = via.filter(|&via| is_stuck && !self.links[via].is_backed_up()) {
                self.send_control(via, &Control::Nudge { context });
            }
        }
    }
}

impl Context {
    /// Sends what is queued, runs the handlers of messages that have come, and serves peers.
    /// Returns how many things happened; it never blocks.
    ///
    /// A callback's panic, and the loss of a peer, are each reported once.
    #[inline]
    pub fn progress(&mut self) -> Result<usize> {
        let events = self.core.turn();
        self.progress_after_turn(events)
    }

    /// The rest of [`Self::progress`]. It handles only the messages that have come already.
    #[inline]
    pub(crate) fn progress_after_turn(&mut self, events: usize) -> Result<usize> {
        let events = self.finish_round(events, ROUND, Caller::Embedder);
        self.take_fault()?;
        if self.core.losses_reported < self.engine().peers.losses() {
            self.report_loss()?;
        }
        Ok(events)
    }

    /// [`Core::drive`], and the reading of offered payloads.
    pub(crate) fn drive(&mut self) -> usize {
        let pulled = self.pull_payloads();
        if pulled > 0 {
            self.engine().sleepers.wake(self.id());
        }
        pulled + self.core.drive()
    }

    /// Returns the number of turns in which something happened, which is limited.
    pub(crate) fn drive_until_idle(&mut self) -> usize {
        std::iter::repeat_with(|| self.drive()).take(64).take_while(|&events| events > 0).count()
    }

    /// With `claim`, the progress thread is told that it is not needed.
    #[inline]
    pub(crate) fn poll(&mut self, claim: bool) -> usize {
        let events = self.core.turn();
        self.finish_round(events, ROUND, Caller::waiting(claim))
    }

    /// A round of a wait, which others follow.
    #[inline(always)]
    pub(super) fn poll_weighing(&mut self, weight: u32, claim: bool) -> usize {
        let events = if self.core.may_skip_turn() { 0 } else { self.core.turn() };
        self.finish_round(events, weight, Caller::waiting(claim))
    }

    #[inline(always)]
    fn finish_round(&mut self, mut events: usize, weight: u32, caller: Caller) -> usize {
        if crate::fork::is_child() {
            return 0;
        }
        if self.core.has_messages_to_handle() {
            events += self.handle_messages();
        }
        // After the handlers, so that an urgent one does not wait for a piece of bulk.
        events += self.pull_payloads();
        let core = &mut *self.core;
        core.pace.rounds = core.pace.rounds.wrapping_add(weight);
        if events > 0 && self.hold != Hold::Private {
            core.engine.sleepers.wake(core.info.id);
        }
        // What a wait has just got may end it, and on a network a look costs a system call.
        let is_eager = core.pace.eager_rounds > 0
            && (events == 0 || caller == Caller::Embedder || !core.engine.config.progress_thread);
        if is_eager || core.pace.has_passed(SERVE_EVERY, weight) {
            events += core.serve_and_tidy(weight, caller);
        }
        events
    }

    #[inline]
    pub(crate) fn take_fault(&mut self) -> Result<()> {
        crate::fork::check()?;
        if self.core.fault.is_some() || self.core.closed {
            return Err(self.core.fault.take().unwrap_or(Error::Closed));
        }
        Ok(())
    }
}

impl Core {
    #[inline(never)]
    fn serve_and_tidy(&mut self, weight: u32, caller: Caller) -> usize {
        if caller != Caller::Dozing {
            self.engine.note_polling();
        }
        let mut events = self.try_serving(caller);
        if !self.engine.config.progress_thread {
            // Nobody else would, however seldom the embedder calls.
            self.pace.eager_rounds = EAGER_ROUNDS;
        }
        if self.pace.has_passed(HOUSEKEEP_EVERY, weight) {
            events += self.housekeep();
            self.queue_loss_callbacks();
        }
        events
    }
}
