//! Serves peers while the embedder computes.
//!
//! While some thread polls, this one stands by and looks once a tick. When polling has stalled, or
//! a neighbour rings, it takes over and sleeps on the service context's descriptors.

use crate::context::{Context, Hold, Locked, ROUNDS_EVERY, SERVICE};
use crate::{Engine, Error, Result, os};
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

pub(crate) struct ProgressThread {
    /// Some other thread has served since the last look.
    polled: AtomicBool,
    /// Set before the last look at `polled` and at the contexts, so that no wake-up is lost.
    asleep: AtomicBool,
    stopping: AtomicBool,
    alarm: os::Event,
    handle: Mutex<Option<(Engine, JoinHandle<()>)>>,
}

impl ProgressThread {
    pub(super) fn new() -> Result<Self> {
        Ok(Self {
            polled: AtomicBool::new(false),
            asleep: AtomicBool::new(false),
            stopping: AtomicBool::new(false),
            alarm: os::Event::new()
                .map_err(|cause| Error::system("make an event descriptor", cause))?,
            handle: Mutex::new(None),
        })
    }

    /// Called after storing, sequentially consistent, what the thread should notice.
    pub(crate) fn wake(&self) {
        if self.asleep.load(SeqCst) && self.asleep.swap(false, SeqCst) {
            self.alarm.set();
        }
    }

    pub(super) fn stop(&self) {
        let Some((engine, handle)) = self.handle.lock().take() else {
            return;
        };
        self.stopping.store(true, SeqCst);
        self.alarm.set();
        engine.regions.control.ring();
        if handle.thread().id() != std::thread::current().id() {
            // A panic has printed its own message.
            let _ = handle.join();
        }
    }
}

impl Engine {
    pub(crate) fn start(&self) -> Result<()> {
        if !self.config.progress_thread {
            return Ok(());
        }
        let (engine, thread) =
            (self.clone(), std::thread::Builder::new().name("ferry-progress".into()));
        let handle =
            os::with_signals_blocked(|| thread.spawn(move || run(&engine))).map_err(|cause| {
                let cause = format!("{cause}; raise `ulimit -u`, or set progress_thread=off");
                Error::system("start the progress thread", cause)
            })?;
        *self.thread.handle.lock() = Some((self.clone(), handle));
        self.regions.control.set_has_progress_thread();
        Ok(())
    }

    /// Notes that a thread of the embedder is serving.
    #[inline]
    pub(crate) fn note_polling(&self) {
        if !self.thread.polled.load(Relaxed) {
            self.thread.polled.store(true, SeqCst);
            // Without the thread nobody would take the claim back.
            self.regions.control.set_polling(self.config.progress_thread);
            self.thread.wake();
        }
    }
}

fn run(engine: &Engine) {
    let (thread, control) = (&engine.thread, &engine.regions.control);
    let (mut descriptors, mut polled_since) = (Vec::new(), Instant::now());
    while !thread.stopping.load(SeqCst) {
        let (tick, pulse) =
            ((polled_since.elapsed() / 16).clamp(TICK, LONGEST_TICK), control.pulse());
        let rang = control.wait_for_ring(tick);
        let is_slack = STEADY * control.pulse().wrapping_sub(pulse) < tick;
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
    let thread = &engine.thread;
    let relieved = || thread.polled.load(SeqCst) || thread.stopping.load(SeqCst);
    while !relieved() {
        let Some(core) = engine.contexts.service().and_then(Locked::try_new) else {
            return;
        };
        let mut service = Context::new(core, Hold::Visiting);
        if service.core.serve() > 0 {
            drop(service);
            drive_abandoned(engine);
            continue;
        }
        descriptors.clear();
        descriptors.push(thread.alarm.descriptor());
        service.core.housekeep();
        let armed = service.core.worker.arm(descriptors);
        let stalled = service.core.is_stalled();
        drop(service);
        if drive_abandoned(engine) > 0 || !armed {
            std::thread::yield_now();
            continue;
        }
        thread.asleep.store(true, SeqCst);
        // Room in a peer's queue, a parked request's turn and a neighbour's death come with no
        // event, and a sender that dies may take the next frame's signal with it.
        let time = if stalled {
            TICK / 20
        } else if engine.peers.some_are_unheard.load(SeqCst)
            || engine.contexts.infos().any(|info| info.has_work())
        {
            TICK
        } else {
            ROUNDS_EVERY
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

/// Drives the engine-owned contexts that were left with work and not touched since the last look.
/// It runs no handler of theirs.
fn drive_abandoned(engine: &Engine) -> usize {
    let mut events = 0;
    engine.visit_contexts(
        |info| info.id != SERVICE && info.look_for_abandoned_work(),
        |context| {
            context.core.ask_for_acknowledgements();
            events += context.core.housekeep();
            events += context.drive_until_idle();
        },
    );
    events
}
