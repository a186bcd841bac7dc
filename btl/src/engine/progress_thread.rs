//! Serves peers while the embedder computes.
//!
//! While some thread polls, this one stands by and looks once a tick. When polling has stalled, or
//! a neighbour rings its doorbell, it takes over and sleeps on the service context's descriptors.

use super::Engine;
use crate::base::backoff::{Backoff, Step};
use crate::base::{Error, Result, SERVICE, os};
use crate::context::{Context, Locked, NEIGHBOURS_EVERY, Tenure};
use crate::endpoint::rma::flush;
use crate::wire::Polling;
use parking_lot::Mutex;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(1);
/// A look takes a polling thread's core for tens of microseconds. So while polling goes on, the
/// looks are a sixteenth of its age apart, up to this.
const LONGEST_TICK: Duration = Duration::from_millis(8);
/// Polling goes on if the service context is served at least this often.
const STEADY: Duration = Duration::from_micros(100);
/// Once the doorbell has rung this often with no such polling between, neighbours are told not to count
/// on it. A single ring may be due to this thread's own look.
const IDLE_RINGS: u32 = 3;

#[derive(Default)]
pub(super) struct ProgressThread {
    stopping: AtomicBool,
    handle: Mutex<Option<JoinHandle<()>>>,
}

impl ProgressThread {
    pub(super) fn start(&self, engine: &Engine) -> Result<()> {
        if !engine.process().config.progress_thread {
            return Ok(());
        }
        let (its_own, thread) =
            (engine.clone(), std::thread::Builder::new().name("ferry-progress".into()));
        let handle =
            os::with_signals_blocked(|| thread.spawn(move || run(&its_own))).map_err(|cause| {
                let cause = format!("{cause}; raise `ulimit -u`, or set progress_thread=off");
                Error::system("start the progress thread", cause)
            })?;
        *self.handle.lock() = Some(handle);
        engine.process().regions.control.set_has_progress_thread();
        Ok(())
    }

    pub(super) fn stop(&self, engine: &Engine) {
        let Some(handle) = self.handle.lock().take() else { return };
        self.stopping.store(true, SeqCst);
        engine.0.common.thread.alarm.set();
        engine.process().regions.control.ring_doorbell();
        if handle.thread().id() != std::thread::current().id() {
            // A panic has printed its own message.
            let _ = handle.join();
        }
    }
}

fn run(engine: &Engine) {
    let (thread, control) = (&engine.0.common.thread, &engine.process().regions.control);
    let (mut descriptors, mut polled_since, mut idle_rings) = (Vec::new(), Instant::now(), 0);
    // A rank that only waits for its turn on a CPU has not stopped polling.
    let shortest = TICK * engine.0.common.crowding;
    while !engine.0.thread.stopping.load(SeqCst) {
        let (tick, polls) =
            ((polled_since.elapsed() / 16).min(LONGEST_TICK).max(shortest), control.polls());
        let (since, rang) = (Instant::now(), control.wait_for_doorbell(tick));
        let is_slack = STEADY * control.polls().wrapping_sub(polls) < tick.max(since.elapsed());
        idle_rings = if is_slack { (idle_rings + u32::from(rang)).min(IDLE_RINGS) } else { 0 };
        thread.is_seldom_polled.store(idle_rings == IDLE_RINGS, Relaxed);
        if drive_abandoned(engine) > 0 || is_slack {
            polled_since = Instant::now();
        }
        if !thread.polled.swap(false, SeqCst) || rang {
            control.set_polling(Polling::No);
            take_over(engine, &mut descriptors);
            polled_since = Instant::now();
        }
    }
}

/// Polling a little longer after a request spares the next one a wake-up. That is in vain while its
/// origin needs this thread's core, so each miss makes it half as frequent.
#[derive(Default)]
struct Linger {
    until: Option<Instant>,
    misses: u32,
    idle_spells: u32,
    has_worked: bool,
}

impl Linger {
    /// About as long as a wake-up takes.
    const TIME: Duration = Duration::from_micros(8);
    const MOST_MISSES: u32 = 7;

    fn handle_work(&mut self) {
        self.has_worked = true;
        if self.until.take().is_some() {
            self.misses = 0;
        }
    }

    /// Whether to poll again, when a poll has found nothing.
    fn goes_on(&mut self, now: Instant) -> bool {
        if std::mem::take(&mut self.has_worked) {
            self.idle_spells = self.idle_spells.wrapping_add(1);
            self.until =
                (self.idle_spells.trailing_zeros() >= self.misses).then(|| now + Self::TIME);
        } else if self.until.take_if(|until| *until < now).is_some() {
            self.misses = (self.misses + 1).min(Self::MOST_MISSES);
        }
        self.until.is_some()
    }
}

fn take_over(engine: &Engine, descriptors: &mut Vec<RawFd>) {
    let thread = &engine.0.common.thread;
    let relieved = || thread.polled.load(SeqCst) || engine.0.thread.stopping.load(SeqCst);
    let (mut backoff, mut linger) = (Backoff::default(), Linger::default());
    while !relieved() {
        let Some(core) = engine.0.contexts.service().and_then(Locked::try_new) else {
            return;
        };
        let mut service = Context::new(core, Tenure::Visit);
        if service.core.serve() > 0 {
            drop(service);
            drive_abandoned(engine);
            backoff.reset();
            linger.handle_work();
            continue;
        }
        if linger.goes_on(Instant::now()) {
            continue;
        }
        descriptors.clear();
        descriptors.push(thread.alarm.descriptor());
        service.core.housekeep();
        let armed = service.core.endpoints.io.lanes.arm(descriptors);
        let stalled = service.core.endpoints.is_stalled();
        drop(service);
        if drive_abandoned(engine) > 0 || !armed {
            // A thread that computes would keep the core for milliseconds, with requests waiting.
            if backoff.step(Instant::now(), 1) != Step::Spin {
                std::thread::yield_now();
            }
            continue;
        }
        thread.asleep.store(true, SeqCst);
        // Room in a peer's queue, a parked request's turn and a neighbour's death come with no
        // event, and a sender that dies may take the next frame's signal with it. srd has no events.
        let time = if stalled {
            (backoff.idle(Instant::now()) / 8).clamp(TICK / 20, TICK)
        } else if engine.process().peers.some_are_unheard.load(SeqCst)
            || engine.0.contexts.infos().any(|info| info.has_work())
        {
            TICK
        } else {
            NEIGHBOURS_EVERY
        };
        if !relieved() {
            os::sleep_on(descriptors, Some(time));
        }
        if !thread.asleep.swap(false, SeqCst) {
            // The waker may not have set it yet, and one that stayed set would end every sleep.
            os::sleep_on(&[thread.alarm.descriptor()], None);
            thread.alarm.clear();
        }
    }
}

/// Drives the engine-owned contexts that were left with work and not touched since the last look, or
/// that hold something for a peer which has gone. It runs no handler of theirs.
fn drive_abandoned(engine: &Engine) -> usize {
    let (mut events, departures) = (0, engine.process().peers.departures());
    engine.0.contexts.visit(
        |info| {
            info.id != SERVICE
                && (info.look_for_abandoned_work()
                    || info.departures_seen.load(SeqCst) != departures)
        },
        |context| {
            flush::ask_for_acknowledgements(&mut context.core.endpoints);
            events += context.core.housekeep();
            events += context.core.drive_until_idle();
        },
    );
    events
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How often it lingers after each of 1000 requests, whose successors come this much later.
    fn spells(linger: &mut Linger, gap: Duration) -> usize {
        let now = Instant::now();
        let mut lingers = || {
            linger.handle_work();
            let has_begun = linger.goes_on(now);
            assert_eq!(linger.goes_on(now + gap), has_begun && gap <= Linger::TIME);
            has_begun
        };
        (0..1000).filter(|_| lingers()).count()
    }

    #[test]
    fn it_lingers_only_while_that_catches_requests() {
        let (mut linger, soon, late) = (Linger::default(), Linger::TIME / 2, Linger::TIME * 2);
        assert_eq!(spells(&mut linger, soon), 1000);
        assert!(spells(&mut linger, late) < 20);
        assert!(spells(&mut linger, soon) > 1000 - 128);
    }
}
