//! Serves peers while the embedder computes.
//!
//! While some thread polls, this one stands by and looks once a tick. When polling has stalled, or
//! a neighbour rings its doorbell, it takes over and sleeps on the service context's descriptors.

use super::Engine;
use crate::base::backoff::{Backoff, Step};
use crate::base::{Error, Result, SERVICE, os};
use crate::context::{Context, Locked, NEIGHBOURS_EVERY, Tenure};
use crate::endpoint::rma::flush;
use parking_lot::Mutex;
use std::os::fd::RawFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(1);
/// A look takes a polling thread's core for tens of microseconds. So while polling goes on, the
/// looks are a sixteenth of its age apart, up to this.
const LONGEST_TICK: Duration = Duration::from_millis(8);
/// Polling goes on if the service context is served at least this often.
const STEADY: Duration = Duration::from_micros(100);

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
    let (mut descriptors, mut polled_since) = (Vec::new(), Instant::now());
    // A rank that only waits for its turn on a CPU has not stopped polling.
    let shortest = TICK * engine.0.common.crowding;
    while !engine.0.thread.stopping.load(SeqCst) {
        let (tick, polls) =
            ((polled_since.elapsed() / 16).min(LONGEST_TICK).max(shortest), control.polls());
        let rang = control.wait_for_doorbell(tick);
        let is_slack = STEADY * control.polls().wrapping_sub(polls) < tick;
        if drive_abandoned(engine) > 0 || is_slack {
            polled_since = Instant::now();
        }
        if !thread.polled.swap(false, SeqCst) || rang {
            control.set_polling(false);
            take_over(engine, &mut descriptors);
            polled_since = Instant::now();
        }
    }
}

fn take_over(engine: &Engine, descriptors: &mut Vec<RawFd>) {
    let thread = &engine.0.common.thread;
    let relieved = || thread.polled.load(SeqCst) || engine.0.thread.stopping.load(SeqCst);
    let mut backoff = Backoff::default();
    while !relieved() {
        let Some(core) = engine.0.contexts.service().and_then(Locked::try_new) else {
            return;
        };
        let mut service = Context::new(core, Tenure::Visit);
        if service.core.serve() > 0 {
            drop(service);
            drive_abandoned(engine);
            backoff.reset();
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
