//! Epochs in which the target takes no part: locks.

use super::notify::Note;
use super::{Assertions, lazy, mode, stage, stalls, wrong_epoch};
use crate::control::{Control, Locker};
use crate::raw::RawWindow;
use crate::raw::target::Target;
use crate::{Error, Result, Via};
use ferry_btl::{Context, Stall};
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, SeqCst};
use std::time::{Duration, Instant};

/// A wait this long is for the ranks that are in the way, so that their loss ends it.
const SUSPICIOUS: Duration = Duration::from_millis(50);
const LOOK_EVERY: Duration = Duration::from_millis(250);

/// The kind of a lock on one rank's part of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Others may hold a shared lock at the same time.
    Shared,
    /// Nobody else holds a lock at the same time.
    Exclusive,
}

impl RawWindow {
    #[inline(always)]
    fn check_locks_are_allowed(&self, assertions: Assertions) -> Result<()> {
        self.engine().check_process()?;
        // An unchecked epoch takes no lock, so it keeps the promise.
        let is_refused = self.no_locks.load(Relaxed) && !assertions.contains(Assertions::NO_CHECK);
        if is_refused { Err(Error::NoLocks) } else { Ok(()) }
    }

    /// Opens an epoch on `rank`. The lock is taken at once if the rank shares memory with this one,
    /// and else before the epoch's first operation takes effect.
    #[inline(always)]
    pub fn lock(
        &self,
        mut via: Via<'_>,
        rank: usize,
        lock: Lock,
        assertions: Assertions,
    ) -> Result<()> {
        self.check_locks_are_allowed(assertions)?;
        let target = self.target(rank)?;
        lazy::take_pending(&mut via, self.engine())?;
        let one_more = |mode| match mode {
            mode::IDLE | mode::FENCED => Some(mode::LOCK),
            mode::LOCK.. => Some(mode + mode::LOCK),
            _ => None,
        };
        self.epoch
            .mode
            .fetch_update(AcqRel, Acquire, one_more)
            .map_err(|mode| wrong_epoch("lock", mode))?;
        let locked = self.begin_lock(via, target, lock, assertions);
        locked.inspect_err(|_| _ = self.epoch.mode.fetch_sub(mode::LOCK, AcqRel))
    }

    #[inline(always)]
    fn begin_lock(
        &self,
        mut via: Via<'_>,
        target: &Arc<Target>,
        lock: Lock,
        assertions: Assertions,
    ) -> Result<()> {
        let kind = if lock == Lock::Exclusive { stage::EXCLUSIVE } else { stage::SHARED };
        let (access, is_checked) = (&target.access, !assertions.contains(Assertions::NO_CHECK));
        if !access.change(stage::CLOSED, kind | stage::ACQUIRING) {
            return Err(Error::WrongEpoch { call: "lock", state: "that rank is locked already" });
        }
        match &target.control {
            _ if !is_checked => access.set(stage::OPEN),
            Some(control) => {
                let mut locker = Locker::new(self.rank(), kind == stage::EXCLUSIVE);
                if !control.try_lock(&mut locker, Duration::ZERO) {
                    let locked = via.with(self.engine(), |context| {
                        self.wait_for_lock(context, target, control, &mut locker)
                    });
                    control.withdraw(&locker);
                    locked.inspect_err(|_| access.set(stage::CLOSED))?;
                }
                access.set(kind | stage::OPEN);
            }
            None => {
                self.epoch.listed.lock().push(target.clone());
                access.set(kind | stage::WANTED);
                lazy::put_off(self, target);
            }
        }
        Ok(())
    }

    #[cold]
    fn wait_for_lock(
        &self,
        context: &mut Context,
        target: &Target,
        control: &Control,
        locker: &mut Locker,
    ) -> Result<()> {
        let (since, mut needed, mut is_locked) = (Instant::now(), vec![target.peer], false);
        let mut stall = Stall::default();
        loop {
            // A queue that advances starts a new wait, which does not sleep yet.
            let (begun, next) = (Instant::now(), control.next_ticket());
            let patience = if needed.len() == 1 { SUSPICIOUS } else { LOOK_EVERY };
            let waited = context.wait_for(&needed, || {
                is_locked = is_locked || control.try_lock(locker, since.elapsed());
                is_locked || control.next_ticket() != next || begun.elapsed() > patience
            });
            if is_locked {
                return Ok(());
            }
            if waited.is_ok() && begun.elapsed() < patience {
                stall = Stall::default();
                continue;
            }
            let members = self.group.members();
            stall.warn_if_due(self.engine(), || {
                stalls::lock(members, target.place, control, locker)
            });
            if let Some(rank) = control.lost_holder(locker, |place| self.is_lost(place)) {
                return Err(Error::HolderLost { rank });
            }
            match waited {
                Err(ferry_btl::Error::PeerLost { rank, .. }) if rank != target.peer => {}
                waited => waited?,
            }
            let in_the_way = control.holders(locker).into_iter().chain(control.claimant());
            needed = in_the_way.map(|place| self.peer(place)).chain([target.peer]).collect();
        }
    }

    /// Makes the target one of those that `lock_all` holds, or is about to.
    pub(super) fn want_shared(&self, target: &Arc<Target>) {
        if target.access.change(stage::CLOSED, stage::SHARED | stage::WANTED) {
            self.epoch.listed.lock().push(target.clone());
        }
    }

    /// Gets the target's lock, if that is wanted and not there yet.
    #[inline]
    pub(super) fn acquire(
        &self,
        mut via: Via<'_>,
        target: &Target,
        then_unlock: bool,
    ) -> Result<()> {
        if matches!(target.access.stage(), stage::CLOSED | stage::OPEN) {
            return Ok(());
        }
        via.with(self.engine(), |context| {
            let Some(control) = &target.control else {
                let (origin, errors) = (self.rank(), &self.failures.queue);
                return target.request_lock(context, origin, errors, then_unlock, |_| false);
            };
            let Some(kind) = target.claim_acquiring(context)? else { return Ok(()) };
            let (mut locker, mut locked) =
                (Locker::new(self.rank(), kind == stage::EXCLUSIVE), Ok(()));
            if !control.try_lock(&mut locker, Duration::ZERO) {
                locked = self.wait_for_lock(context, target, control, &mut locker);
                control.withdraw(&locker);
            }
            target.access.set(kind | if locked.is_ok() { stage::OPEN } else { stage::WANTED });
            locked
        })
    }

    /// Ends the access, and lets go of the lock if it is held.
    #[inline]
    pub(super) fn let_go(&self, via: &mut Via<'_>, target: &Target) -> Result<()> {
        let state = target.access.state.load(Acquire);
        target.access.set(stage::CLOSED);
        let exclusive = state & stage::EXCLUSIVE != 0;
        if state & stage::MASK != stage::OPEN || state == stage::OPEN {
            return Ok(());
        }
        self.notify(via, target, Note::Unlock { exclusive }, !via.is_bound()).map(drop)
    }

    /// Completes the operations toward `rank`, and ends its epoch, even if that fails.
    #[inline]
    pub fn unlock(&self, via: Via<'_>, rank: usize) -> Result<()> {
        self.engine().check_process()?;
        self.check_rank(rank)?;
        let target = self.opened(rank).filter(|it| it.access.stage() != stage::CLOSED);
        let Some(target) = target.filter(|_| self.mode() >= mode::LOCK) else {
            return Err(Error::WrongEpoch {
                call: "unlock",
                state: "lock has not locked that rank",
            });
        };
        let state = target.access.state.load(Acquire);
        if let Some(control) = target.control.filter(|_| self.has_nothing_to_flush(target))
            && let stage::SHARED | stage::EXCLUSIVE = state ^ stage::OPEN
        {
            target.access.set(stage::CLOSED);
            control.unlock(self.rank(), state & stage::EXCLUSIVE != 0);
            self.epoch.mode.fetch_sub(mode::LOCK, SeqCst);
            return Ok(());
        }
        self.flush_and_unlock(via, target)
    }

    #[inline(never)]
    fn flush_and_unlock(&self, mut via: Via<'_>, target: &Arc<Target>) -> Result<()> {
        let peer = Some(target.peer);
        let mut outcome = self.acquire(via.again(), target, true);
        if target.control.is_none() {
            self.epoch.listed.lock().retain(|listed| !Arc::ptr_eq(listed, target));
        }
        // On one context the unlock follows the operations, and one flush covers both.
        if via.is_bound() {
            outcome = outcome.and(self.drain(&mut via, peer, false));
        }
        outcome = outcome.and(self.let_go(&mut via, target));
        if !via.is_bound() {
            outcome = outcome.and(self.drain(&mut via, peer, false));
        }
        self.epoch.mode.fetch_sub(mode::LOCK, AcqRel);
        outcome
    }

    /// Opens an epoch with a shared lock on every rank. It takes this rank's own at once, and those
    /// of a window that is mapped throughout; each other when it is first accessed.
    pub fn lock_all(&self, mut via: Via<'_>, assertions: Assertions) -> Result<()> {
        self.check_locks_are_allowed(assertions)?;
        if assertions.contains(Assertions::NO_CHECK) {
            return self.enter("lock_all", mode::UNCHECKED_ALL);
        }
        lazy::take_pending(&mut via, self.engine())?;
        self.enter("lock_all", mode::LOCKED_ALL)?;
        let mut ranks =
            if self.is_mostly_mapped() { 0..self.size() } else { self.rank()..self.rank() + 1 };
        let locked = ranks.try_for_each(|rank| match self.target(rank)? {
            target if target.control.is_some() => {
                self.want_shared(target);
                self.acquire(via.again(), target, false)
            }
            _ => Ok(()),
        });
        // The first error is the one to tell.
        locked.inspect_err(|_| _ = self.unlock_all(via))
    }

    /// Completes all operations, and ends the epoch of `lock_all`, even if that fails.
    pub fn unlock_all(&self, mut via: Via<'_>) -> Result<()> {
        self.engine().check_process()?;
        if !matches!(self.mode(), mode::LOCKED_ALL | mode::UNCHECKED_ALL) {
            return Err(Error::WrongEpoch {
                call: "unlock_all",
                state: "lock_all is not in effect",
            });
        }
        let mut outcome =
            if via.is_bound() { self.drain_epoch(&mut via, None, false) } else { Ok(()) };
        for target in self.take_listed() {
            outcome = outcome.and(self.let_go(&mut via, &target));
        }
        if !via.is_bound() {
            outcome = outcome.and(self.drain_epoch(&mut via, None, false));
        }
        self.leave(mode::IDLE);
        outcome
    }
}
