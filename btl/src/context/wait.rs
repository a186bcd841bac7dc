//! Blocking: spin, then yield, then sleep, and end with an error if a peer that is needed is lost.

use super::failure::{LOOK_EVERY, ROUNDS_EVERY, StalledWait, Subject};
use super::progress::ROUND;
use super::{Completion, Context, Hold};
use crate::error::contain;
use crate::{Rank, Result, os};
use std::time::{Duration, Instant};

/// The weight of the rounds between two looks at the clock.
const BURST: u32 = 16 * ROUND;
const SPIN: Duration = Duration::from_micros(40);
/// A yield that takes this long gave the core to somebody.
const TAKEN: Duration = Duration::from_micros(15);
const RING_AFTER: Duration = Duration::from_micros(50);
const SLEEP_AFTER: Duration = Duration::from_micros(500);
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// For what no descriptor announces: room in a peer's queue, or the host's own traffic.
const LONGEST_BLIND_SLEEP: Duration = Duration::from_millis(1);
/// A wait this long may be for something behind messages that nobody has received yet.
const FORGIVE_AFTER: Duration = Duration::from_millis(1);
/// What a peer sent just before it went may still be on its way.
const GRACE: Duration = Duration::from_millis(20);

/// Whose loss ends a wait.
#[derive(Clone, Copy)]
pub(crate) enum Needs<'a> {
    /// Nobody's: the wait is for operations, which fail by themselves. It never ends early, so it
    /// may cover a borrowed buffer.
    Operations,
    /// Any peer's, unless this context has reported it before.
    Anyone,
    /// That of one of `all`. The next step is up to `next`.
    Ranks { all: &'a [Rank], next: &'a [Rank], subject: Option<&'a dyn Subject> },
}

#[derive(Default)]
struct Clock {
    idle_since: Option<Instant>,
    started: Option<Instant>,
    last_look: Option<Instant>,
    loss_seen: Option<Instant>,
    stalled: StalledWait,
    has_rung: bool,
    is_dozing: bool,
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
    /// Makes progress until `done` says so. A peer's loss ends it, unless this context has
    /// reported that loss before.
    #[inline]
    pub fn wait_until(&mut self, mut done: impl FnMut() -> bool) -> Result<()> {
        self.wait_on(Needs::Anyone, |_| done())
    }

    /// Makes progress until `done` says so, or one of `ranks`, on which that depends, is lost.
    #[inline]
    pub fn wait_for(&mut self, ranks: &[Rank], mut done: impl FnMut() -> bool) -> Result<()> {
        self.core.pace.serve_eagerly();
        self.wait_on(Needs::Ranks { all: ranks, next: ranks, subject: None }, |_| done())
    }

    /// As [`Self::wait_for`]. If it outlasts `stall_warning`, the log says that it waits for `what`.
    #[inline]
    pub fn wait_for_named(
        &mut self,
        ranks: &[Rank],
        what: impl Fn() -> String,
        mut done: impl FnMut() -> bool,
    ) -> Result<()> {
        self.core.pace.serve_eagerly();
        self.wait_on(Needs::Ranks { all: ranks, next: ranks, subject: Some(&what) }, |_| done())
    }

    /// Makes progress until the operations of `completion` are over, and returns their first error.
    /// They were started on this context, or on one that is progressed meanwhile.
    #[inline]
    pub fn wait(&mut self, completion: &Completion) -> Result<()> {
        self.wait_for_operations(|_| completion.is_done());
        crate::fork::check()?;
        completion.take_error()
    }

    #[inline]
    pub(crate) fn wait_for_operations(&mut self, done: impl FnMut(&mut Self) -> bool) {
        let guard = AbortOnUnwind;
        let outcome = self.wait_on(Needs::Operations, done);
        std::mem::forget(guard);
        debug_assert!(outcome.is_ok() || crate::fork::is_child());
    }

    /// Runs `start`, then waits for what it started with the completion.
    pub(crate) fn blocking(
        &mut self,
        start: impl FnOnce(&mut Self, &Completion) -> Result<()>,
    ) -> Result<()> {
        let completion = self.core.spare_completions.pop().unwrap_or_default();
        let started = start(self, &completion);
        let finished = self.wait(&completion);
        self.core.spare_completions.push(completion);
        started.and(finished)
    }

    #[inline]
    pub(crate) fn wait_on(
        &mut self,
        needs: Needs<'_>,
        mut done: impl FnMut(&mut Self) -> bool,
    ) -> Result<()> {
        if done(self) {
            return Ok(());
        }
        if self.core.pace.weight() == 1 {
            if !self.core.sending.is_empty() && self.core.send_all() > 0 && done(self) {
                return Ok(());
            }
            self.core.worker.await_answer();
        }
        let mut clock = Clock::default();
        loop {
            let (mut events, weight) = (0, self.core.pace.weight());
            for _ in 0..BURST / weight {
                events += self.poll_weighing(weight, !clock.is_dozing);
                if done(self) {
                    return Ok(());
                }
            }
            if let Some(time) = self.pause(needs, &mut clock, events)? {
                self.sleep(time, &mut done);
            }
        }
    }

    /// Everything between two bursts of polling. Returns how long to sleep, if it is time to.
    #[inline(never)]
    fn pause(
        &mut self,
        needs: Needs<'_>,
        clock: &mut Clock,
        mut events: usize,
    ) -> Result<Option<Duration>> {
        crate::fork::check()?;
        events += usize::from(self.call_hook());
        if self.core.serves_all {
            self.core.drop_excess_held();
            events += self.engine().drive_idle_contexts();
        }
        let now = Instant::now();
        self.check(needs, clock, now)?;
        if now - *clock.started.get_or_insert(now) > FORGIVE_AFTER {
            self.core.forgive_held();
        }
        if events > 0 {
            (clock.idle_since, clock.has_rung, clock.is_dozing) = (None, false, false);
            return Ok(None);
        }
        let idle = now - *clock.idle_since.get_or_insert(now);
        if idle > RING_AFTER && !std::mem::replace(&mut clock.has_rung, true) {
            self.core.ring_peers();
        }
        if idle > SLEEP_AFTER {
            clock.is_dozing = true;
            let blind =
                self.engine().hook.is_some() || self.core.serves_all || self.core.is_stalled();
            return Ok(Some((idle / 8).min(if blind {
                LONGEST_BLIND_SLEEP
            } else {
                LONGEST_SLEEP
            })));
        }
        if idle > SPIN || self.core.pace.crowded {
            self.stepping_aside(std::thread::yield_now);
            self.core.pace.crowded = now.elapsed() > TAKEN;
        }
        Ok(None)
    }

    fn check(&mut self, needs: Needs<'_>, clock: &mut Clock, now: Instant) -> Result<()> {
        if now - *clock.last_look.get_or_insert(now) > LOOK_EVERY {
            clock.last_look = Some(now);
            self.look_around(needs, clock)?;
        }
        let mut graced = || now - *clock.loss_seen.get_or_insert(now) > GRACE;
        match needs {
            Needs::Operations => return Ok(()),
            Needs::Anyone => {
                if self.core.losses_reported < self.engine().peers.losses() && graced() {
                    self.report_loss()?;
                }
            }
            Needs::Ranks { all, .. } => {
                if let Some(error) = self.engine().peers.first_loss_among(all).filter(|_| graced())
                {
                    self.face_losses();
                    return Err(error);
                }
            }
        }
        self.take_fault()
    }

    #[cold]
    fn look_around(&mut self, needs: Needs<'_>, clock: &mut Clock) -> Result<()> {
        match needs {
            Needs::Operations => {}
            Needs::Anyone => {
                self.engine().peers.look_after_neighbours();
                if clock.started.is_some_and(|started| started.elapsed() > ROUNDS_EVERY) {
                    self.engine().peers.watch_all_if_few();
                }
            }
            Needs::Ranks { next, .. } => self.watch(next)?,
        }
        if let Some(mut service) = self.core.service.as_ref().and_then(|slot| slot.try_lock()) {
            service.housekeep();
        }
        self.core.housekeep();
        self.core.queue_loss_callbacks();
        clock.stalled.look(self, needs);
        Ok(())
    }

    /// Also lets other threads have their turn on a shared context.
    fn call_hook(&mut self) -> bool {
        if self.engine().hook.is_none() || self.core.tags.is_handling() {
            self.stepping_aside(|| ());
            return false;
        }
        let hook = self.engine().hook.clone();
        let outcome = self.stepping_aside(|| contain(|| hook.is_some_and(|hook| hook())));
        outcome.unwrap_or_else(|fault| {
            self.core.raise(fault);
            false
        })
    }

    fn sleep(&mut self, time: Duration, done: &mut dyn FnMut(&mut Self) -> bool) {
        let engine = self.engine().clone();
        let mut descriptors = std::mem::take(&mut self.core.descriptors);
        descriptors.clear();
        let sleeper = engine.sleepers.enlist(self.id(), &mut descriptors);
        let mut time = Some(time).filter(|_| self.core.worker.arm(&mut descriptors));
        // Whoever holds the service context is awake, and wakes us if it does anything.
        let service = self.core.service.as_ref().and_then(|slot| slot.try_lock());
        let is_calm = service.is_some_and(|mut service| {
            service.serve() == 0 && service.worker.arm(&mut descriptors) && !service.is_stalled()
        });
        if !is_calm {
            // Arming halfway may have taken the signal that the progress thread sleeps for.
            engine.thread.wake();
        }
        if !is_calm || sleeper.is_none() {
            time = time.map(|time| time.min(LONGEST_BLIND_SLEEP / 10));
        }
        match time.filter(|_| !done(self) && !self.core.has_messages_to_handle()) {
            Some(time) => self.stepping_aside(|| os::sleep_on(&descriptors, Some(time))),
            None => self.stepping_aside(std::thread::yield_now),
        }
        self.core.descriptors = descriptors;
    }

    /// Runs `elsewhere`, and meanwhile lets other calls have their turn on a shared or bound
    /// context. Inside a message's handler or a callback it keeps the turn.
    pub fn stepping_aside<T>(&mut self, elsewhere: impl FnOnce() -> T) -> T {
        if self.hold != Hold::Turn || self.core.tags.is_handling() {
            return elsewhere();
        }
        self.leave();
        let result = self.core.unlocked(elsewhere);
        self.core.info.set_held_here(true);
        result
    }
}
