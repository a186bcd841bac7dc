//! An OpenSHMEM context: a stream of operations that is ordered and completed on its own.
//!
//! Operations on mapped memory are loads and stores, and never touch the engine's context.

use super::Team;
use super::memory::{Heaps, Place};
use crate::Result;
use ferry_btl::{Context, Engine, SharedContext, full_fence};
use std::cell::UnsafeCell;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU64, fence};

pub(crate) struct Channel {
    pub(super) heaps: Heaps,
    /// How many times the engine's context was given work. Written by whoever holds that.
    started: AtomicU64,
    /// What `started` was before a flush that has ended.
    completed: AtomicU64,
    /// What `started` was before a fence or a flush that has ended.
    ordered: AtomicU64,
    carrier: Carrier,
    /// Whether the progress thread sends what is left on it.
    is_looked_after: bool,
    pub(crate) team: Arc<Team>,
}

enum Carrier {
    Private(UnsafeCell<Context>),
    Shared(SharedContext),
}

// SAFETY: whoever makes a channel for `Users::One` keeps its calls apart.
unsafe impl Sync for Channel {}

/// How many threads may be in a channel's calls at once.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Users {
    One,
    Many,
}

/// When an operation is finished with the caller's buffer.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Due {
    OnReturn,
    AtQuiet,
}

pub(super) fn new_shared_context(engine: &Engine) -> Result<SharedContext> {
    loop {
        let free = engine.context()?.id();
        match engine.shared_context(free) {
            // Another thread took it first.
            Err(ferry_btl::Error::ContextInUse { .. }) => {}
            outcome => return Ok(outcome?),
        }
    }
}

impl Channel {
    /// It takes a context from the engine's pool, and gives it back when dropped.
    ///
    /// # Safety
    /// With [`Users::One`], no two calls on it overlap.
    pub(crate) unsafe fn new(team: &Arc<Team>, users: Users) -> Result<Self> {
        let engine = &team.base.engine;
        Ok(match users {
            Users::One => Self::carried_by(team, Carrier::Private(engine.context()?.into())),
            Users::Many => Self::on(team, new_shared_context(engine)?),
        })
    }

    pub(super) fn on(team: &Arc<Team>, context: SharedContext) -> Self {
        Self::carried_by(team, Carrier::Shared(context))
    }

    fn carried_by(team: &Arc<Team>, carrier: Carrier) -> Self {
        let (started, completed, ordered) = Default::default();
        let has_thread =
            team.base.engine.config().get("progress_thread").is_some_and(|it| it == "on");
        let is_looked_after = has_thread && matches!(carrier, Carrier::Shared(_));
        let (heaps, team) = (team.heaps.clone(), team.clone());
        Self { heaps, started, completed, ordered, carrier, is_looked_after, team }
    }

    #[inline]
    pub(super) fn locate(&self, address: *const u8, len: usize, pe: usize) -> Result<Place<'_>> {
        self.team.base.memory.locate(address, len, self.team.rank_of(pe)?)
    }

    #[inline]
    pub(super) fn with_context<T>(
        &self,
        work: impl FnOnce(&mut Context) -> ferry_btl::Result<T>,
    ) -> Result<T> {
        let mut turn;
        let context = match &self.carrier {
            // SAFETY: its calls do not overlap, and none of them gets here twice.
            Carrier::Private(context) => unsafe { &mut *context.get() },
            Carrier::Shared(context) => {
                turn = context.lock()?;
                &mut *turn
            }
        };
        Ok(work(context)?)
    }

    /// Starts what a later [quiet](Self::quiet) completes. Where nobody else would send it, a
    /// blocking call does before it returns.
    #[inline]
    pub(super) fn start(
        &self,
        due: Due,
        work: impl FnOnce(&mut Context) -> ferry_btl::Result<()>,
    ) -> Result<()> {
        self.with_context(|context| {
            let outcome = work(context);
            self.started.store(self.started.load(Relaxed) + 1, Relaxed);
            if due == Due::OnReturn && !self.is_looked_after {
                context.send_queued();
            }
            outcome
        })
    }

    #[inline(always)]
    pub(super) fn is_quiet(&self) -> bool {
        self.completed.load(Acquire) == self.started.load(Relaxed)
    }

    /// Waits until all that was started here is done at both ends.
    #[inline(always)]
    pub(crate) fn quiet(&self) -> Result<()> {
        if self.try_quiet() { Ok(()) } else { self.flush() }
    }

    /// A [quiet](Self::quiet), if that has nothing to wait for.
    #[inline(always)]
    pub(crate) fn try_quiet(&self) -> bool {
        let is_quiet = self.is_quiet();
        if is_quiet {
            full_fence();
        }
        is_quiet
    }

    #[inline(never)]
    fn flush(&self) -> Result<()> {
        self.with_context(|context| {
            let started = self.started.load(Relaxed);
            context.flush_all()?;
            self.ordered.fetch_max(started, Release);
            self.completed.fetch_max(started, Release);
            Ok(())
        })
    }

    /// What is started toward a PE after this takes effect after what was started before.
    #[inline(always)]
    pub(crate) fn fence(&self) -> Result<()> {
        if self.try_fence() { Ok(()) } else { self.fence_requests() }
    }

    /// A [fence](Self::fence), if only loads and stores need one. It leaves the engine's context
    /// alone, since the progress thread does not send for one that is in use.
    #[inline(always)]
    pub(crate) fn try_fence(&self) -> bool {
        fence(AcqRel);
        self.ordered.load(Acquire) == self.started.load(Relaxed)
    }

    #[inline(never)]
    fn fence_requests(&self) -> Result<()> {
        self.with_context(|context| {
            let started = self.started.load(Relaxed);
            context.fence()?;
            self.ordered.fetch_max(started, Release);
            Ok(())
        })
    }

    /// Sends what waits for company, because a peer is about to wait for it.
    #[inline]
    pub(super) fn hurry(&self) -> Result<()> {
        if self.is_quiet() {
            return Ok(());
        }
        self.with_context(|context| {
            context.send_queued();
            Ok(())
        })
    }
}
