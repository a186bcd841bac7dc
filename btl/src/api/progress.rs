//! Waiting, and making progress inside the embedder's own loop.

use crate::base::backoff::StallTimer;
use crate::base::fork;
use crate::context::{self, Needs};
use crate::{Completion, Context, Engine, Rank, Result};
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

impl Context {
    /// Makes progress until `done` says so. A peer's loss ends it, unless this context has
    /// reported that loss before.
    #[inline]
    pub fn wait_until(&mut self, mut done: impl FnMut() -> bool) -> Result<()> {
        self.wait_on(Needs::Anyone(None), |_| done())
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
        self.wait_for_operations(|_| completion.is_done()).and(fork::check())?;
        completion.take_error()
    }

    /// Waits for a completion whose operations may be on any shared or bound context.
    pub fn wait_driving_shared(&mut self, completion: &Completion) -> Result<()> {
        let waited = self.wait_for_operations(|own| {
            if !completion.is_done() {
                own.engine().drive_shared();
            }
            completion.is_done()
        });
        waited.and(fork::check())?;
        completion.take_error()
    }

    /// Makes [progress](Self::progress) until nothing is left to do or `budget` is spent. No
    /// handler starts after that, except that each call makes some progress.
    pub fn progress_for(&mut self, budget: Duration) -> Result<usize> {
        let (deadline, mut events) = (Instant::now().checked_add(budget), 0);
        let outer = std::mem::replace(&mut self.core.dispatcher.deadline, deadline);
        let outcome = loop {
            match self.progress() {
                Ok(more @ 1..) if deadline.is_none_or(|deadline| Instant::now() < deadline) => {
                    events += more
                }
                last => break last.map(|more| events + more),
            }
        };
        self.core.dispatcher.deadline = outer;
        outcome
    }

    /// A descriptor that becomes readable, after [`Self::prepare_to_sleep`], when this context needs
    /// progress. Only poll it.
    pub fn descriptor(&mut self) -> Result<OwnedFd> {
        let core = &mut *self.core;
        core.alarm.descriptor(&core.notifier)
    }

    /// A waker that any thread can use on whoever sleeps for this context. It makes
    /// [`Self::wait_until`] ask its condition again, ends a [`Self::recv_from`], and makes the
    /// [descriptor](Self::descriptor) readable. If nobody sleeps, the next to do so is woken.
    pub fn waker(&self) -> std::task::Waker {
        self.core.notifier.clone().into()
    }

    /// Runs `callback` with the first error of `done`'s operations, once those are over, so start them
    /// first. It runs in this context's progress, with the rights of a handler. `done` may be dropped
    /// meanwhile. The error is taken, so a listener that is added after the end does not get it again.
    pub fn then(
        &mut self,
        done: &Completion,
        callback: impl FnOnce(&mut Self, Result<()>) + Send + 'static,
    ) {
        self.core.res().counters.begun.add(1);
        let notifier = self.core.notifier.clone();
        done.when_done(move |outcome| {
            notifier.post(context::dispatch::callback(|context, _| callback(context, outcome)))
        });
    }

    /// Returns how long the caller may sleep on the [descriptor](Self::descriptor) before it makes
    /// progress again; zero means now. Call it before each sleep, and end a turn before sleeping.
    pub fn prepare_to_sleep(&mut self) -> Result<Duration> {
        context::prepare_to_sleep(self)
    }
}

/// The clock of one wait, for a layer that waits in a loop of its own. Make a new one whenever the
/// wait advances.
#[derive(Clone, Copy, Debug, Default)]
pub struct Stall(StallTimer);

impl Stall {
    /// Logs a warning that this rank waits for `what`, once `stall_warning` has passed since the
    /// first call, and again whenever that time has doubled. With no logger it goes to standard
    /// error. It reads the clock.
    pub fn warn_if_due(&mut self, engine: &Engine, what: impl FnOnce() -> String) {
        self.0.warn_if_due(engine.rank(), engine.config().stall_warning, what);
    }
}

/// Work of the embedder's own, such as a queued task. No rank is quiescent while one lives.
#[derive(Debug)]
#[must_use = "the activity ends when it is dropped"]
pub struct Activity(Engine);

impl Engine {
    /// Begins an activity. So that no moment of false calm comes between them, begin it in the
    /// handler that brings the work, and drop it after sending what the work causes.
    pub fn activity(&self) -> Activity {
        self.0.activities[0].fetch_add(1, SeqCst);
        Activity(self.clone())
    }
}

impl Drop for Activity {
    fn drop(&mut self) {
        self.0.0.activities[1].fetch_add(1, SeqCst);
    }
}
