//! A context: one thread's endpoints and completion table, progress on them, and the one wait loop.
//!
//! Progress has two tiers. The [`Core`] moves bytes and ends operations, and any thread may drive it.
//! The holder of a [`Context`] also runs the embedder's handlers and callbacks, after the lanes'
//! progress has returned, so those may send and wait.

mod alarm;
mod common;
mod core;
pub(crate) mod dispatch;
pub(crate) mod frames;
pub(crate) mod handlers;
mod info;
mod lock;
mod monitor;
mod notifier;
mod pace;
mod sleepers;
mod stall;
mod unexpected;
pub(crate) mod wait;

pub(crate) use self::core::Core;
pub(crate) use alarm::prepare_to_sleep;
pub(crate) use common::{Common, Hook, Owner, ThreadSignal};
pub use frames::Frame;
pub(crate) use info::ContextInfo;
pub(crate) use lock::Locked;
pub(crate) use monitor::NEIGHBOURS_EVERY;
pub(crate) use pace::Caller;
pub(crate) use stall::Subject;
pub(crate) use wait::Needs;

use crate::base::completion::Completion;
use crate::base::{Error, Result, fork};
use crate::endpoint::Endpoints;
use crate::endpoint::messages::pull;
use crate::proto::completions::Hold;
use pace::{ROUND, SERVE_EVERY};
use std::sync::Arc;

/// Whoever uses a context holds this lock; a private context holds it for good.
pub(crate) type Slot = Arc<parking_lot::Mutex<Core>>;

/// The exclusive use of one context. It can move between threads, and `&mut` is its only lock.
///
/// Messages sent to a context are handled, and what was started on it advances, while its holder
/// calls [`progress`](Self::progress) or anything that waits.
pub struct Context {
    pub(crate) core: Locked,
    tenure: Tenure,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tenure {
    /// Until it is dropped; then the context returns to the pool.
    Private,
    /// A turn on a shared context, which is handed over while it waits.
    Turn,
    /// The engine drives a context that it owns.
    Visit,
}

/// Callbacks' panics are caught, but the embedder's destructors run in progress too.
struct AbortOnUnwind;

impl Drop for AbortOnUnwind {
    fn drop(&mut self) {
        eprintln!("ferry: a panic would free a buffer that a transfer still uses");
        std::process::abort();
    }
}

impl Context {
    #[inline(always)]
    pub(crate) fn new(core: Locked, tenure: Tenure) -> Self {
        if tenure != Tenure::Private {
            core.info.set_held_here(true);
        }
        Self { core, tenure }
    }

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
    #[inline(always)]
    pub(crate) fn progress_after_turn(&mut self, mut events: usize) -> Result<usize> {
        if self.core.has_unseen_departures() {
            events += self.core.housekeep();
        }
        let events = self.finish_round(events, ROUND, Caller::Embedder);
        self.take_fault()?;
        if self.has_unreported_loss() {
            self.report_loss()?;
        }
        Ok(events)
    }

    /// A round of progress that leaves its errors to a later call.
    #[inline(never)]
    pub(crate) fn poll(&mut self, caller: Caller) -> usize {
        let events = self.core.turn();
        self.finish_round(events, ROUND, caller)
    }

    #[inline(always)]
    fn finish_round(&mut self, mut events: usize, weight: u32, caller: Caller) -> usize {
        if fork::is_child() {
            return 0;
        }
        if self.core.has_work_for_handlers() {
            events += dispatch::run_handlers(self);
        }
        let core = &mut *self.core;
        // After the handlers, so that an urgent one does not wait for a piece of bulk.
        events += pull::advance(&mut core.endpoints);
        core.pace.handle_round(weight);
        if events > 0 && self.tenure != Tenure::Private {
            core.common.sleepers.wake(core.info.id);
        }
        // What a wait has just got may end it, and on a network a poll costs a system call.
        let is_eager = core.pace.is_eager()
            && (events == 0
                || caller == Caller::Embedder
                || !core.process().config.progress_thread);
        if is_eager || core.pace.has_passed(SERVE_EVERY, weight) {
            events += core.serve_and_housekeep(weight, caller);
        }
        events
    }

    #[inline]
    pub(crate) fn take_fault(&mut self) -> Result<()> {
        fork::check()?;
        if self.core.res().fault.is_some() || self.core.is_closed {
            return Err(self.core.res().fault.take().unwrap_or(Error::Closed));
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn has_unreported_loss(&self) -> bool {
        self.core.monitor.losses_reported < self.core.process().peers.reports()
    }

    /// The error of the next loss that this context has not reported, once the handlers have had
    /// that peer's last messages.
    #[cold]
    pub(crate) fn report_loss(&mut self) -> Result<()> {
        let peer = self.core.process().peers.report(self.core.monitor.losses_reported);
        self.core.forget_the_lost();
        let inbox = &self.core.endpoints.io.res.inbox;
        if !self.core.dispatcher.is_handling
            && peer.as_ref().is_some_and(|it| inbox.has_any_from(it.rank))
        {
            return Ok(());
        }
        self.core.monitor.losses_reported += 1;
        self.tell_of_losses();
        peer.map_or(Ok(()), |peer| peer.check())
    }

    /// Tells the embedder's listeners of the losses that the context has acted on.
    #[cold]
    fn tell_of_losses(&mut self) {
        self.core.queue_loss_callbacks();
        if !self.core.dispatcher.is_handling {
            dispatch::run_callbacks(self);
        }
    }

    /// Makes progress until `done` says so, or until a peer that it `needs` is lost.
    #[inline]
    pub(crate) fn wait_on(
        &mut self,
        needs: Needs<'_>,
        mut done: impl FnMut(&mut Self) -> bool,
    ) -> Result<()> {
        if done(self) { Ok(()) } else { wait::until(self, needs, None, done) }
    }

    /// A wait that never ends early, and so may cover a borrowed buffer.
    #[inline(always)]
    pub(crate) fn wait_for_operations(
        &mut self,
        mut done: impl FnMut(&mut Self) -> bool,
    ) -> Result<()> {
        let (guard, mut outcome) = (AbortOnUnwind, Ok(()));
        if !done(self) {
            let waiter = self.core.endpoints.waiters.enter();
            outcome = wait::until(self, Needs::Operations, None, done);
            self.core.endpoints.waiters.leave(waiter);
        }
        std::mem::forget(guard);
        outcome
    }

    /// Repeats `attempt`, with progress in between, until it says that it is done or fails.
    #[inline(always)]
    pub(crate) fn retry(
        &mut self,
        mut attempt: impl FnMut(&mut Endpoints) -> Result<bool>,
    ) -> Result<()> {
        if attempt(&mut self.core.endpoints)? { Ok(()) } else { self.keep_trying(&mut attempt) }
    }

    #[inline(never)]
    fn keep_trying(
        &mut self,
        attempt: &mut dyn FnMut(&mut Endpoints) -> Result<bool>,
    ) -> Result<()> {
        let mut outcome = Ok(false);
        self.wait_for_operations(|context| {
            outcome = attempt(&mut context.core.endpoints);
            !matches!(outcome, Ok(false))
        })?;
        outcome.map(drop)
    }

    /// Waits until `hold` is the last of its operation.
    #[inline]
    pub(crate) fn wait_for_others(&mut self, hold: &Hold) -> Result<()> {
        self.wait_for_operations(|context| context.core.res().completions.is_last(hold))
    }

    /// Runs `start` with a new operation, and waits for that to end.
    #[inline]
    pub(crate) fn blocking(
        &mut self,
        start: impl FnOnce(&mut Self, &Hold) -> Result<()>,
    ) -> Result<()> {
        fork::check()?;
        let hold = self.core.res().completions.open();
        let started = start(self, &hold);
        self.core.endpoints.settle();
        let waited = self.wait_for_others(&hold);
        self.core.endpoints.note_if_sent();
        started.and(waited).and(self.core.res().completions.close(hold))
    }

    /// Runs `start` with a new operation that `done` counts, or with none.
    #[inline]
    pub(crate) fn counted(
        &mut self,
        done: Option<&Completion>,
        start: impl FnOnce(&mut Self, Option<&Hold>) -> Result<()>,
    ) -> Result<()> {
        fork::check()?;
        let completions = &mut self.core.res().completions;
        let hold = done.map(|done| {
            let hold = completions.open();
            completions.listeners(&hold).counters.push(done.ticket());
            hold
        });
        let started = start(self, hold.as_ref());
        if let Some(hold) = hold {
            self.core.res().completions.finish(hold, Ok(()));
            self.core.endpoints.settle();
        }
        started
    }

    /// Runs `elsewhere`, and meanwhile lets other calls have their turn on a shared or bound
    /// context. Inside a message's handler or a callback it keeps the turn.
    pub fn stepping_aside<T>(&mut self, elsewhere: impl FnOnce() -> T) -> T {
        if self.tenure != Tenure::Turn || self.core.dispatcher.is_handling {
            return elsewhere();
        }
        self.leave();
        let result = self.core.unlocked(elsewhere);
        self.core.info.set_held_here(true);
        result
    }

    /// As dropping it.
    #[inline(always)]
    pub(crate) fn into_slot(mut self) -> Option<Slot> {
        if self.tenure == Tenure::Private {
            return None;
        }
        self.leave();
        let this = std::mem::ManuallyDrop::new(self);
        // SAFETY: the field is moved out of a value that is never dropped.
        Some(unsafe { std::ptr::read(&this.core) }.unlock())
    }

    /// What must precede letting go of the lock.
    #[inline(always)]
    fn leave(&mut self) {
        if fork::is_child() {
            return;
        }
        if self.core.process().is_closed() {
            self.close();
        }
        let core = &mut *self.core;
        core.alarm.end_turn();
        core.info.set_held_here(false);
        if core.endpoints.has_work() {
            core.info.leave_work(&core.common.thread, self.tenure == Tenure::Visit);
        } else {
            core.info.leave_nothing();
        }
    }

    #[cold]
    fn release(&mut self) {
        self.core.owner.release(self.core.info.id);
        // Once it is free, it is no longer made to keep the engine open.
        if self.core.let_go_of_engine() {
            self.leave();
        }
    }

    #[cold]
    fn close(&mut self) {
        self.core.close();
        while dispatch::run_callbacks(self) > 0 {}
    }
}

impl Drop for Context {
    #[inline]
    fn drop(&mut self) {
        self.leave();
        if self.tenure == Tenure::Private {
            self.release();
        }
    }
}
