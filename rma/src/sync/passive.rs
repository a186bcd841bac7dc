//! Epochs in which the target takes no part: locks, and the flushes inside them.

use super::lock::{self, Also};
use super::mode::{Event, Mode};
use super::{Assertions, Epoch};
use crate::op::Operation;
use crate::target::{Lock, Stage, Target};
use crate::{Error, Result, Via};
use ferry_btl::report;
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(crate) struct Passive {
    no_locks: AtomicBool,
    /// The targets that operations have come to under `lock_all`, or those whose own locks were put off.
    listed: Mutex<Vec<Arc<Target>>>,
}

impl Passive {
    pub(crate) fn set_no_locks(&self, no_locks: bool) {
        self.no_locks.store(no_locks, Relaxed);
    }

    /// Returns whether the epoch takes locks. One that takes none keeps the promise of `no_locks`.
    #[inline(always)]
    fn takes_locks(&self, epoch: &Epoch, assertions: Assertions) -> Result<bool> {
        epoch.engine().check_process()?;
        let takes_locks = !assertions.contains(Assertions::NO_CHECK);
        if takes_locks && self.no_locks.load(Relaxed) {
            Err(Error::NoLocks)
        } else {
            Ok(takes_locks)
        }
    }

    #[inline(always)]
    pub(crate) fn lock(
        &self,
        epoch: &Epoch,
        mut via: Via<'_>,
        rank: usize,
        lock: Lock,
        assertions: Assertions,
    ) -> Result<()> {
        let (takes_lock, target) = (self.takes_locks(epoch, assertions)?, epoch.targets.get(rank)?);
        lock::acquire_deferred(&mut via, epoch.engine())?;
        epoch.mode.apply("lock", Event::Lock)?;
        let undo = |error| epoch.mode.apply("lock", Event::Unlock).and(Err(error));
        if target.access.compare_exchange(Stage::Closed, Stage::Acquiring).is_err() {
            return undo(Error::WrongEpoch { call: "lock", state: "that rank is locked already" });
        }
        match &target.control {
            _ if !takes_lock => target.access.store(Stage::Open),
            Some(control) => {
                return lock::take_or_close(&mut via, target, control, lock).or_else(undo);
            }
            None => {
                self.listed.lock().push(target.clone());
                lock::defer(target, lock);
            }
        }
        Ok(())
    }

    #[inline]
    pub(crate) fn unlock(&self, epoch: &Epoch, mut via: Via<'_>, rank: usize) -> Result<()> {
        epoch.engine().check_process()?;
        epoch.targets.check_rank(rank)?;
        let target = epoch.targets.opened(rank).filter(|it| it.access.load() != Stage::Closed);
        let Some(target) = target.filter(|_| epoch.mode.get().has_locks()) else {
            return Err(Error::WrongEpoch {
                call: "unlock",
                state: "lock has not locked that rank",
            });
        };
        // What reaches mapped memory is done at once, and can fail only by a loss.
        let is_mapped = target.is_mapped() && target.control.is_some();
        if is_mapped && !epoch.engine().has_lost_peers() && target.access.load().is_open() {
            lock::release(&mut via, target)?;
            return epoch.mode.apply("unlock", Event::Unlock).map(drop);
        }
        self.flush_and_unlock(epoch, via, target)
    }

    #[inline(never)]
    fn flush_and_unlock(
        &self,
        epoch: &Epoch,
        mut via: Via<'_>,
        target: &Arc<Target>,
    ) -> Result<()> {
        let acquired = lock::acquire(&mut via, target, Also::Unlock);
        if target.control.is_none() {
            self.listed.lock().retain(|listed| !Arc::ptr_eq(listed, target));
        }
        let released = release_all(epoch, via, Some(target.rank), [target].into_iter());
        acquired.and(released).and(epoch.mode.apply("unlock", Event::Unlock).map(drop))
    }

    pub(crate) fn lock_all(
        &self,
        epoch: &Epoch,
        mut via: Via<'_>,
        assertions: Assertions,
    ) -> Result<()> {
        let takes_locks = self.takes_locks(epoch, assertions)?;
        if takes_locks {
            lock::acquire_deferred(&mut via, epoch.engine())?;
        }
        epoch.mode.apply("lock_all", Event::LockAll { takes_locks })?;
        if !takes_locks {
            return Ok(());
        }
        let locked = locked_at_once(epoch).try_for_each(|rank| {
            let target = epoch.targets.get(rank)?;
            let claim = || target.access.compare_exchange(Stage::Closed, Stage::Acquiring).is_ok();
            let control = target.control.as_ref().filter(|_| claim());
            control.map_or(Ok(()), |it| lock::take_or_close(&mut via, target, it, Lock::Shared))
        });
        if locked.is_ok() { locked } else { locked.and(self.unlock_all(epoch, via)) }
    }

    pub(crate) fn unlock_all(&self, epoch: &Epoch, via: Via<'_>) -> Result<()> {
        epoch.engine().check_process()?;
        if !epoch.mode.get().locks_all() {
            return Err(Error::WrongEpoch {
                call: "unlock_all",
                state: "lock_all is not in effect",
            });
        }
        let listed = std::mem::take(&mut *self.listed.lock());
        let at_once = locked_at_once(epoch).filter_map(|rank| epoch.targets.opened(rank));
        release_all(epoch, via, None, at_once.chain(&listed))
            .and(epoch.mode.apply("unlock_all", Event::UnlockAll).map(drop))
    }

    /// Checks that an epoch covers the target, and gets the lock that it has put off. Returns
    /// whether the operation travels with the request for that, and so needs no start of its own.
    ///
    /// # Safety
    /// The contract of the operations.
    #[cold]
    pub(crate) unsafe fn open_access(
        &self,
        epoch: &Epoch,
        via: &mut Via<'_>,
        target: &Arc<Target>,
        operation: Option<&Operation<'_>>,
    ) -> Result<bool> {
        epoch.check_access(target.rank)?;
        if epoch.mode.get() == Mode::LOCKED_ALL {
            // Programs keep a lock_all for long, and some count on operations to leave by themselves.
            if target.access.compare_exchange(Stage::Closed, Stage::WantsShared).is_ok() {
                self.listed.lock().push(target.clone());
            }
        } else if let Some(operation) =
            operation.filter(|it| it.done.is_none() || !it.action.fetches())
            && target.control.is_none()
        {
            // Nobody waits for this operation without a flush, so it can wait for the lock.
            let mut deferred = target.deferred.lock();
            // SAFETY: the caller's promise.
            if target.access.load().wanted().is_some() && unsafe { deferred.add(operation) } {
                return Ok(true);
            }
        }
        lock::acquire(via, target, operation.map_or(Also::Nothing, Also::Carry))
    }

    /// Releases the locks of a window that is dropped, so that no peer waits for ever.
    pub(crate) fn abandon(&self, epoch: &Epoch) {
        for target in (0..epoch.targets.len()).filter_map(|rank| epoch.targets.opened(rank)) {
            if let Err(error) = lock::release(&mut Via::Bound, target) {
                report::error(format_args!(
                    "the lock on rank {} could not be freed: {error}",
                    target.peer
                ));
            }
        }
    }

    /// Sends what waits for a lock, and completes the operations toward one rank, or all. It works
    /// in any kind of epoch.
    pub(crate) fn flush(
        &self,
        epoch: &Epoch,
        mut via: Via<'_>,
        rank: Option<usize>,
        local: bool,
    ) -> Result<()> {
        rank.map_or(Ok(()), |rank| epoch.targets.check_rank(rank))?;
        let mut acquire =
            |target: &Arc<Target>| lock::acquire(&mut via, target, Also::Nothing).map(drop);
        let sent = match rank {
            Some(rank) => epoch.targets.opened(rank).map_or(Ok(()), acquire),
            None if epoch.mode.get().has_locks() => {
                let listed = self.listed.lock().clone();
                // One that fails must not keep the operations toward the others from completing.
                listed.iter().map(&mut acquire).fold(Ok(()), Result::and)
            }
            None => Ok(()),
        };
        sent.and(epoch.drain(&mut via, rank, local))?;
        if local { Ok(()) } else { epoch.poll_now_and_then(&mut via) }
    }
}

/// The ranks whose locks `lock_all` takes itself, where their control pages are mapped.
fn locked_at_once(epoch: &Epoch) -> std::ops::Range<usize> {
    let own = epoch.origin().members.rank;
    if epoch.origin().settings.is_mostly_mapped { 0..epoch.targets.len() } else { own..own + 1 }
}

/// Completes the operations toward one rank, or all, and releases these targets. On one context the
/// releases follow the operations, and one flush after them covers both.
fn release_all<'a>(
    epoch: &Epoch,
    mut via: Via<'_>,
    rank: Option<usize>,
    targets: impl Iterator<Item = &'a Arc<Target>>,
) -> Result<()> {
    let before = if via.is_bound() { epoch.drain(&mut via, rank, false) } else { Ok(()) };
    let released = targets.map(|it| lock::release(&mut via, it)).fold(before, Result::and);
    if via.is_bound() { released } else { released.and(epoch.drain(&mut via, rank, false)) }
}
