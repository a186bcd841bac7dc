//! Threads that progress a set of shared contexts, and run their handlers.
//!
//! A poller that has found nothing for a while parks, unless it is the last one that is not inside a
//! handler: that one sleeps on the contexts' descriptors. So somebody always watches the wire.

use crate::base::backoff::{Backoff, Step};
use crate::base::os::{self, Event, EventSet};
use crate::{Engine, Error, Result, SharedContext};
use parking_lot::{Condvar, Mutex};
use std::os::fd::{AsRawFd, OwnedFd};
use std::sync::Arc;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

/// Nothing announces the end of another thread's turn on a context that could not be armed.
const WHILE_TAKEN: Duration = Duration::from_micros(500);

/// Running poller threads. Dropping this stops them.
pub struct Pollers {
    team: Arc<Team>,
    threads: Vec<JoinHandle<()>>,
}

struct Team {
    contexts: Vec<SharedContext>,
    _descriptors: Vec<OwnedFd>,
    /// Those that are neither parked nor inside a handler.
    watching: AtomicUsize,
    parked: Mutex<usize>,
    unpark: Condvar,
    /// The contexts' descriptors, and `alarm`.
    set: EventSet,
    alarm: Event,
    stopping: AtomicBool,
    error: Mutex<Option<Error>>,
}

impl Engine {
    /// Starts `threads` threads that take turns on the [shared contexts](Self::shared_context) with
    /// these ids. They spin briefly when idle, and then sleep.
    pub fn spawn_pollers(&self, threads: usize, contexts: &[usize]) -> Result<Pollers> {
        crate::base::fork::check()?;
        if threads == 0 || contexts.is_empty() {
            return Err(Error::Invalid("pollers need at least one thread and one context".into()));
        }
        let failed = |cause| Error::system("start a poller", cause);
        let (set, alarm) = (EventSet::new().map_err(failed)?, Event::new().map_err(failed)?);
        set.add(alarm.descriptor()).map_err(failed)?;
        let share = |id| {
            let context = self.shared_context(id)?;
            let descriptor = context.lock()?.descriptor()?;
            set.add(descriptor.as_raw_fd()).map_err(failed)?;
            Ok((context, descriptor))
        };
        let ids = std::collections::BTreeSet::from_iter(contexts.iter().copied());
        let (contexts, descriptors) = ids.into_iter().map(share).collect::<Result<_>>()?;
        let team = Arc::new(Team {
            contexts,
            _descriptors: descriptors,
            watching: AtomicUsize::new(0),
            parked: Mutex::new(0),
            unpark: Condvar::new(),
            set,
            alarm,
            stopping: AtomicBool::new(false),
            error: Mutex::new(None),
        });
        let mut pollers = Pollers { team, threads: Vec::new() };
        for _ in 0..threads {
            let (team, thread) = (pollers.team.clone(), std::thread::Builder::new());
            let spawn = || thread.name("ferry-poller".into()).spawn(move || team.run());
            pollers.threads.push(os::with_signals_blocked(spawn).map_err(failed)?);
        }
        Ok(pollers)
    }
}

impl Pollers {
    /// Takes the first error that progress has returned since the last call. They go on after one.
    pub fn take_error(&self) -> Result<()> {
        self.team.error.lock().take().map_or(Ok(()), Err)
    }

    /// Waits for the handlers that are running, and returns what [`Self::take_error`] would. The
    /// caller holds no turn that a handler needs.
    pub fn stop(mut self) -> Result<()> {
        self.join();
        self.take_error()
    }

    fn join(&mut self) {
        if crate::base::fork::is_child() {
            return self.threads.drain(..).for_each(std::mem::forget);
        }
        self.team.stop();
        let own = std::thread::current().id();
        for thread in self.threads.drain(..).filter(|thread| thread.thread().id() != own) {
            // A panic has printed its own message.
            let _ = thread.join();
        }
    }
}

impl Drop for Pollers {
    fn drop(&mut self) {
        self.join();
        match self.take_error() {
            Ok(()) | Err(Error::Closed) => {}
            Err(error) => crate::base::report::error(error),
        }
    }
}

impl std::fmt::Debug for Pollers {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Pollers({} on {:?})", self.threads.len(), self.team.contexts)
    }
}

impl Team {
    fn stop(&self) {
        let _parked = self.parked.lock();
        self.stopping.store(true, SeqCst);
        self.unpark.notify_all();
        self.alarm.set();
    }

    fn run(&self) {
        self.watching.fetch_add(1, SeqCst);
        let mut backoff = Backoff::default();
        while !self.stopping.load(SeqCst) {
            let events: usize = self.contexts.iter().map(|context| self.visit(context)).sum();
            match backoff.step(Instant::now(), 1) {
                _ if events > 0 => backoff.reset(),
                Step::Spin => {}
                Step::Yield => std::thread::yield_now(),
                Step::Sleep(_) => self.rest(),
            }
        }
    }

    fn visit(&self, context: &SharedContext) -> usize {
        let Some(mut turn) = context.try_lock() else { return 0 };
        let events = turn.core.turn();
        // A handler may take long, and the other contexts should not wait for it.
        let hands_over = self.contexts.len() > 1 && turn.core.has_work_for_handlers();
        if hands_over && self.watching.fetch_sub(1, SeqCst) == 1 && *self.parked.lock() > 0 {
            self.unpark.notify_one();
        }
        let outcome = turn.progress_after_turn(events);
        if hands_over {
            self.watching.fetch_add(1, SeqCst);
        }
        self.note(outcome)
    }

    fn note<T: Default>(&self, outcome: Result<T>) -> T {
        outcome.unwrap_or_else(|error| {
            if matches!(error, Error::Closed) {
                self.stop();
            }
            match &mut *self.error.lock() {
                Some(_) if matches!(error, Error::Closed) => {}
                Some(_) => crate::base::report::error(error),
                first => *first = Some(error),
            }
            T::default()
        })
    }

    fn rest(&self) {
        let mut parked = self.parked.lock();
        let leave = |watching: usize| (watching > 1).then(|| watching - 1);
        if !self.stopping.load(SeqCst) && self.watching.fetch_update(SeqCst, SeqCst, leave).is_ok()
        {
            *parked += 1;
            self.unpark.wait(&mut parked);
            *parked -= 1;
            self.watching.fetch_add(1, SeqCst);
            return;
        }
        drop(parked);
        let prepare = |context: &SharedContext| {
            context.try_lock().map_or(WHILE_TAKEN, |mut turn| self.note(turn.prepare_to_sleep()))
        };
        match self.contexts.iter().map(prepare).min().filter(|time| !time.is_zero()) {
            Some(time) => os::sleep_on(&[self.set.descriptor()], Some(time)),
            None => std::thread::yield_now(),
        }
    }
}
