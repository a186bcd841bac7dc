//! Epochs: which ranks this process may access, and when its operations are complete.

mod active;
mod flush;
mod lazy;
mod notify;
mod passive;
pub(super) mod stalls;

pub use active::Assertions;
pub(super) use lazy::{Carried, Deferred, Verdict};
pub use passive::Lock;

use super::RawWindow;
use super::data::Operation;
use super::target::Target;
use crate::{Error, Result, Via};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64, AtomicUsize};

/// The access epoch of a window.
mod mode {
    pub(super) const IDLE: usize = 0;
    /// After a fence. Whether that began an epoch shows only with the next call.
    pub(super) const FENCED: usize = 1;
    pub(super) const LOCKED_ALL: usize = 2;
    pub(super) const STARTED: usize = 3;
    /// Inside the call.
    pub(super) const FENCING: usize = 4;
    /// Set in the modes that give access to every rank with no further ado.
    pub(super) const OPEN: usize = 8;
    pub(super) const IN_FENCE: usize = OPEN;
    pub(super) const UNCHECKED_ALL: usize = OPEN + 1;
    /// Times the number of ranks that are locked one by one.
    pub(super) const LOCK: usize = 16;
}

/// The access to one rank: a stage, and which lock it holds or wants, if any.
mod stage {
    pub(super) const CLOSED: u8 = 0;
    pub(super) const WANTED: u8 = 1;
    pub(super) const ACQUIRING: u8 = 2;
    pub(super) const OPEN: u8 = 3;
    pub(super) const MASK: u8 = 3;
    pub(super) const SHARED: u8 = 4;
    pub(super) const EXCLUSIVE: u8 = 8;
}

#[derive(Default)]
pub(super) struct State {
    mode: AtomicUsize,
    /// The targets that `lock_all` has come to, or those with lazy locks.
    listed: Mutex<Vec<Arc<Target>>>,
    /// The places that `start` has named.
    started: Mutex<active::Few<usize>>,
    /// The places that `post` has named, while the exposure is open.
    exposure: Mutex<Option<active::Few<usize>>>,
    fences: AtomicU64,
}

#[derive(Default)]
pub(super) struct Access {
    state: AtomicU8,
    /// Its posts that a start has answered. Kept apart from their count, which the target writes.
    posts_taken: AtomicU8,
    /// The starts that have listed it and failed, since the last that did not.
    failed_starts: AtomicU8,
    /// The place of the rank that the last of those has lost.
    missed: AtomicU32,
    deferred: Mutex<Deferred>,
}

impl Access {
    #[inline]
    fn stage(&self) -> u8 {
        self.state.load(Acquire) & stage::MASK
    }

    #[inline]
    fn set(&self, state: u8) {
        self.state.store(state, Release);
    }

    #[inline]
    fn change(&self, from: u8, to: u8) -> bool {
        self.state.compare_exchange(from, to, AcqRel, Acquire).is_ok()
    }
}

#[cold]
fn wrong_epoch(call: &'static str, mode: usize) -> Error {
    let state = match mode {
        mode::IDLE | mode::FENCED => "no such epoch is open",
        mode::LOCKED_ALL | mode::UNCHECKED_ALL => "all ranks are locked; call unlock_all first",
        mode::STARTED => "an access epoch is open; call complete first",
        mode::FENCING => "another thread is in a fence",
        mode::IN_FENCE => "operations wait for a fence; call fence first",
        _ => "a rank is locked; call unlock first",
    };
    Error::WrongEpoch { call, state }
}

impl RawWindow {
    #[inline]
    fn mode(&self) -> usize {
        self.epoch.mode.load(Acquire)
    }

    /// Opens an epoch that excludes all others.
    fn enter(&self, call: &'static str, new: usize) -> Result<()> {
        let enter = |mode| (mode <= mode::FENCED).then_some(new);
        let entered = self.epoch.mode.fetch_update(AcqRel, Acquire, enter);
        entered.map(drop).map_err(|mode| wrong_epoch(call, mode))
    }

    fn leave(&self, mode: usize) {
        self.epoch.mode.store(mode, Release);
    }

    fn take_listed(&self) -> Vec<Arc<Target>> {
        std::mem::take(&mut self.epoch.listed.lock())
    }

    #[inline(always)]
    pub(super) fn gives_access(&self, target: &Target) -> bool {
        target.access.stage() == stage::OPEN || self.mode() & mode::OPEN != 0
    }

    /// Whether an epoch covers the target, even if its lock is not there yet.
    pub(super) fn check_access(&self, target: &Target) -> Result<()> {
        self.begin_fence_epoch();
        let covers_all = self.mode() & mode::OPEN != 0 || self.mode() == mode::LOCKED_ALL;
        if covers_all || target.access.stage() != stage::CLOSED {
            return Ok(());
        }
        Err(Error::NoEpoch { rank: target.place })
    }

    /// Settles that the last fence began an epoch.
    fn begin_fence_epoch(&self) {
        if self.mode() == mode::FENCED {
            let _ = self.epoch.mode.compare_exchange(mode::FENCED, mode::IN_FENCE, AcqRel, Acquire);
        }
    }

    /// Gets the lock that the epoch has put off. True if the operation travels with that.
    ///
    /// # Safety
    /// The contract of the operations.
    #[cold]
    pub(super) unsafe fn open_access(
        &self,
        mut via: Via<'_>,
        target: &Arc<Target>,
        operation: Option<&Operation<'_>>,
    ) -> Result<bool> {
        self.check_access(target)?;
        let is_all = self.mode() == mode::LOCKED_ALL;
        if is_all {
            self.want_shared(target);
        }
        let Some(operation) = operation.filter(|_| target.control.is_none()) else {
            return self.acquire(via, target, false).map(|()| false);
        };
        // Programs keep a lock_all for long, and some count on operations to leave by themselves.
        if !is_all && !operation.is_awaited() {
            let mut deferred = target.access.deferred.lock();
            // SAFETY: the caller's promise.
            if target.access.stage() == stage::WANTED && unsafe { operation.defer(&mut deferred) } {
                return Ok(true);
            }
        }
        let mut has_travelled = false;
        let add = |deferred: &mut Deferred| {
            // SAFETY: the caller's promise.
            has_travelled = unsafe { operation.defer(deferred) };
            has_travelled
        };
        let (origin, errors) = (self.rank(), &self.failures.queue);
        via.with(self.engine(), |context| {
            target.request_lock(context, origin, errors, false, add)
        })?;
        Ok(has_travelled)
    }

    /// Fails, in the name of `call`, while an epoch is open. Ask before ending a job with a window
    /// that is not freed: a peer that waits for its lock would wait for ever.
    pub fn check_nothing_is_open(&self, call: &'static str) -> Result<()> {
        self.check_not_exposed(call)?;
        if self.mode() <= mode::FENCED { Ok(()) } else { Err(wrong_epoch(call, self.mode())) }
    }

    /// Lets go of the locks of a window that is dropped, so that no peer waits for ever.
    pub(super) fn abandon_epochs(&self) {
        if self.engine().check_process().is_err() {
            return;
        }
        let Err(mistake) = self.check_nothing_is_open("dropping a window") else { return };
        log::error!("{mistake}");
        for target in self.targets.iter().filter_map(|target| target.get()) {
            if let Err(error) = self.let_go(&mut Via::Bound, target) {
                log::error!("the lock on rank {} could not be freed: {error}", target.peer);
            }
        }
    }
}
