//! The wait loop: spin, then yield, then sleep, and end with an error if a peer that is needed is lost.

use super::Context;
use super::monitor::{self, CHECK_EVERY, NEIGHBOURS_EVERY};
use super::pace::{Caller, ROUND};
use super::stall::{StalledWait, Subject};
use crate::base::backoff::{Backoff, LONGEST_BLIND_SLEEP, Step};
use crate::base::error::contain;
use crate::base::{Rank, Result, Tag, fork, os};
use std::time::{Duration, Instant};

/// The weight of the rounds between two readings of the clock.
const BURST: u32 = 16 * ROUND;
/// A yield that takes this long gave the core to somebody.
const TAKEN: Duration = Duration::from_micros(4);
const DOORBELL_AFTER: Duration = Duration::from_micros(50);
const LONGEST_SLEEP: Duration = Duration::from_millis(50);
/// A wait this long may be for something behind messages that nobody has received yet.
const RETURN_CREDIT_AFTER: Duration = Duration::from_millis(1);
/// What a peer sent just before it went may still be on its way.
const GRACE: Duration = Duration::from_millis(20);

/// Whose loss ends a wait.
#[derive(Clone, Copy)]
pub(crate) enum Needs<'a> {
    /// Nobody's: the wait is for operations, which fail by themselves.
    Operations,
    /// Any peer's, unless this context has reported it before. A receive gives its tag, for the warning.
    Anyone(Option<Tag>),
    /// That of one of `all`. The next step is up to `next`.
    Ranks { all: &'a [Rank], next: &'a [Rank], subject: Option<&'a dyn Subject> },
}

/// `done` has just said no. It is not asked again after a yes, and no sleep goes beyond `deadline`.
#[inline]
pub(crate) fn until(
    context: &mut Context,
    needs: Needs<'_>,
    deadline: Option<Instant>,
    mut done: impl FnMut(&mut Context) -> bool,
) -> Result<()> {
    if context.core.weight() == 1 {
        if context.core.endpoints.send_pending() > 0 && done(context) {
            return Ok(());
        }
        context.core.endpoints.io.lanes.await_answer();
    }
    // Most waits end in their first burst.
    let (mut wait, mut caller) = (None::<Wait>, Caller::Wait);
    loop {
        let (mut events, weight) = (0, context.core.weight());
        for _ in 0..BURST / weight {
            let turned = context.core.turn();
            events += context.finish_round(turned, weight, caller);
            if done(context) {
                return Ok(());
            }
        }
        let wait = wait.get_or_insert_default();
        if let Some(time) = wait.pause(context, needs, events)?
            && sleep(context, deadline.map_or(time, |it| time.min(it - Instant::now())), &mut done)
        {
            return Ok(());
        }
        caller = if wait.is_sleepy { Caller::Leaving } else { Caller::Wait };
    }
}

#[derive(Default)]
struct Wait {
    backoff: Backoff,
    started: Option<Instant>,
    last_check: Option<Instant>,
    loss_seen: Option<Instant>,
    stalled: StalledWait,
    slow_hooks: u8,
    has_rung: bool,
    is_sleepy: bool,
}

impl Wait {
    /// Everything between two bursts of polling. Returns how long to sleep, if it is time to.
    #[inline(never)]
    fn pause(
        &mut self,
        context: &mut Context,
        needs: Needs<'_>,
        mut events: usize,
    ) -> Result<Option<Duration>> {
        fork::check()?;
        let before_hook = Instant::now();
        events += usize::from(call_hook(context));
        let (core, now) = (&mut *context.core, Instant::now());
        // A host that is crowded yields in its own progress, and a poll is due after that. Its progress
        // may also just be slow, so this is not believed every time.
        self.slow_hooks = if now - before_hook > TAKEN { (self.slow_hooks + 1) % 4 } else { 0 };
        if core.serves_all {
            core.dispatcher.drop_excess(&mut core.endpoints);
            events += core.owner.drive_idle_contexts();
        }
        self.check(context, needs, now)?;
        let core = &mut *context.core;
        if now - *self.started.get_or_insert(now) > RETURN_CREDIT_AFTER {
            core.dispatcher.return_credit(&mut core.endpoints);
        }
        if events > 0 {
            self.backoff.reset();
            (self.has_rung, self.is_sleepy) = (false, false);
            return Ok(None);
        }
        if self.backoff.idle(now) > DOORBELL_AFTER && !std::mem::replace(&mut self.has_rung, true) {
            monitor::ring_doorbells(&core.endpoints);
        }
        match self.backoff.step(now, core.common.crowding) {
            Step::Sleep(time) => {
                self.is_sleepy = true;
                let is_blind =
                    core.common.hook.is_some() || core.serves_all || core.endpoints.is_stalled();
                return Ok(Some(time.min(if is_blind {
                    LONGEST_BLIND_SLEEP
                } else {
                    LONGEST_SLEEP
                })));
            }
            _ if self.slow_hooks > 0 => core.pace.is_crowded = true,
            Step::Spin if !core.pace.is_crowded => {}
            _ => {
                let before = Instant::now();
                context.stepping_aside(std::thread::yield_now);
                context.core.pace.is_crowded = before.elapsed() > TAKEN;
            }
        }
        Ok(None)
    }

    fn check(&mut self, context: &mut Context, needs: Needs<'_>, now: Instant) -> Result<()> {
        if now - *self.last_check.get_or_insert(now) > CHECK_EVERY {
            self.last_check = Some(now);
            self.check_peers(context, needs)?;
        }
        let mut is_grace_over = || now - *self.loss_seen.get_or_insert(now) > GRACE;
        match needs {
            Needs::Operations => return Ok(()),
            Needs::Anyone(_) if context.has_unreported_loss() && is_grace_over() => {
                context.report_loss()?
            }
            Needs::Anyone(_) => {}
            Needs::Ranks { all, .. } => {
                if let Some(error) =
                    context.core.process().peers.first_loss_among(all).filter(|_| is_grace_over())
                {
                    context.core.forget_the_lost();
                    context.tell_of_losses();
                    return Err(error);
                }
            }
        }
        context.take_fault()
    }

    #[cold]
    fn check_peers(&mut self, context: &mut Context, needs: Needs<'_>) -> Result<()> {
        let core = &mut *context.core;
        match needs {
            Needs::Operations => {}
            Needs::Anyone(_) => {
                core.process().peers.check_neighbours();
                if self.started.is_some_and(|started| started.elapsed() > NEIGHBOURS_EVERY) {
                    core.process().peers.watch_all_if_few();
                }
            }
            Needs::Ranks { next, .. } => {
                next.iter().try_for_each(|&rank| monitor::watch(&mut core.endpoints, rank))?
            }
        }
        if let Some(mut service) = core.service.as_ref().and_then(|slot| slot.try_lock()) {
            service.housekeep();
        }
        core.housekeep();
        core.queue_loss_callbacks();
        self.stalled.check(context, needs);
        Ok(())
    }
}

/// Also lets other threads have their turn on a shared context.
fn call_hook(context: &mut Context) -> bool {
    let hook =
        context.core.common.hook.as_ref().filter(|_| !context.core.dispatcher.is_handling).cloned();
    context.stepping_aside(|| contain(|| hook.is_some_and(|hook| hook()))).unwrap_or_else(|fault| {
        context.core.res().raise(fault);
        false
    })
}

/// Returns whether `done` has said yes, in which case it has not slept.
fn sleep(
    context: &mut Context,
    time: Duration,
    done: &mut dyn FnMut(&mut Context) -> bool,
) -> bool {
    let core = &mut *context.core;
    let (common, mut descriptors) = (core.common.clone(), std::mem::take(&mut core.descriptors));
    descriptors.clear();
    let sleeper = common.sleepers.enlist(core.info.id, &mut descriptors);
    let mut time = Some(time).filter(|_| core.endpoints.io.lanes.arm(&mut descriptors));
    // Whoever holds the service context is awake, and wakes us if it does anything.
    let is_calm =
        core.service.as_ref().and_then(|slot| slot.try_lock()).is_some_and(|mut service| {
            service.serve() == 0
                && service.endpoints.io.lanes.arm(&mut descriptors)
                && !service.endpoints.is_stalled()
        });
    if !is_calm {
        // Arming halfway may have taken the signal that the progress thread sleeps for.
        common.thread.wake();
    }
    if !is_calm || sleeper.is_none() {
        time = time.map(|time| time.min(LONGEST_BLIND_SLEEP / 10));
    }
    let is_done = done(context);
    match time.filter(|_| !context.core.has_work_for_handlers()) {
        _ if is_done => {}
        Some(time) => context.stepping_aside(|| os::sleep_on(&descriptors, Some(time))),
        None => context.stepping_aside(std::thread::yield_now),
    }
    context.core.descriptors = descriptors;
    is_done
}
