//! Taking and releasing the lock on one target.
//!
//! Where the target's control page is mapped, the origin takes the lock itself. Elsewhere it asks as
//! late as it may, and small operations travel with the request, so a short epoch is one round trip.

use super::notify::{Order, notify};
use crate::control::{Control, Locker};
use crate::op::Operation;
use crate::op::wire::{LockReply, LockRequest, Notification, code};
use crate::target::{Lock, Stage, Target};
use crate::{Error, Result, Via};
use ferry_btl::{Context, Engine, Question, Stall};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};
use zerocopy::FromBytes;

/// After this long a wait names the ranks that are in its way, so that their loss ends it.
const FIRST_CHECK: Duration = Duration::from_millis(50);
/// How often it then finds out anew who they are.
const CHECK_EVERY: Duration = Duration::from_millis(250);

/// Takes the lock in a mapped control page.
#[inline(always)]
fn take(via: &mut Via<'_>, target: &Target, control: &Control, lock: Lock) -> Result<()> {
    let mut locker = Locker::new(target.origin.members.rank, lock == Lock::Exclusive);
    if control.try_lock(&mut locker, Duration::ZERO) {
        return Ok(());
    }
    let locked = via.with(target.origin.engine(), |it| wait(it, target, control, &mut locker));
    control.withdraw(&locker);
    locked
}

/// As [`take`], and it ends the stage `Acquiring`.
#[inline(always)]
pub(super) fn take_or_close(
    via: &mut Via<'_>,
    target: &Target,
    control: &Control,
    lock: Lock,
) -> Result<()> {
    let taken = take(via, target, control, lock);
    target.access.store(if taken.is_ok() { Stage::holding(lock) } else { Stage::Closed });
    taken
}

#[cold]
fn wait(
    context: &mut Context,
    target: &Target,
    control: &Control,
    locker: &mut Locker,
) -> Result<()> {
    let (since, mut needed, mut is_locked) = (Instant::now(), vec![target.peer], false);
    let (members, mut stall) = (&target.origin.members, Stall::default());
    loop {
        // A queue that advances starts a new wait, which does not sleep yet.
        let (begun, next) = (Instant::now(), control.next_ticket());
        let patience = if needed.len() == 1 { FIRST_CHECK } else { CHECK_EVERY };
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
        stall.warn_if_due(&members.engine, || members.describe_lock(target.rank, control, locker));
        if let Some(rank) = control.lost_holder(locker, |rank| members.is_lost(rank)) {
            return Err(Error::HolderLost { rank });
        }
        match waited {
            Err(ferry_btl::Error::PeerLost { rank, .. }) if rank != target.peer => {}
            waited => waited?,
        }
        let in_the_way = control.holders(locker).into_iter().chain(control.claimant());
        needed = in_the_way.map(|rank| members.peers[rank]).chain([target.peer]).collect();
    }
}

/// What a request for a lock does besides.
#[derive(Clone, Copy)]
pub(super) enum Also<'a> {
    Nothing,
    /// It releases the lock again, which leaves the access open with no lock.
    Unlock,
    /// It carries this operation if that fits. Whoever makes this vouches for the operation.
    Carry(&'a Operation<'a>),
}

/// Gets the target's lock, if that is wanted and not there yet. Returns whether an operation has
/// travelled with the request. That one is over on return, and its refusal is the error.
#[inline]
pub(super) fn acquire(via: &mut Via<'_>, target: &Target, also: Also<'_>) -> Result<bool> {
    match target.access.load() {
        stage if stage == Stage::Closed || stage.is_open() => Ok(false),
        _ => via.with(target.origin.engine(), |context| acquire_wanted(context, target, also)),
    }
}

fn acquire_wanted(context: &mut Context, target: &Target, also: Also<'_>) -> Result<bool> {
    let access = &target.access;
    let lock = loop {
        let stage = access.load();
        match stage.wanted() {
            Some(lock) if access.compare_exchange(stage, Stage::Acquiring).is_ok() => break lock,
            None if stage != Stage::Acquiring => return Ok(false),
            _ => context.wait_for(&[target.peer], || access.load() != Stage::Acquiring)?,
        }
    };
    let Some(control) = &target.control else { return request(context, target, lock, also) };
    let taken = take(&mut context.into(), target, control, lock);
    access.store(if taken.is_ok() { Stage::holding(lock) } else { Stage::wanting(lock) });
    taken.map(|()| false)
}

/// Asks the target's service for the lock, and ends the stage `Acquiring`.
fn request(context: &mut Context, target: &Target, lock: Lock, also: Also<'_>) -> Result<bool> {
    let mut request = std::mem::take(&mut *target.deferred.lock());
    let (earlier, unlocks) = (request.count(), matches!(also, Also::Unlock));
    // SAFETY: promised for `Also::Carry`.
    let carries = matches!(also, Also::Carry(operation) if unsafe { request.add(operation) });
    let exclusive = if lock == Lock::Exclusive { code::EXCLUSIVE } else { 0 };
    let code = code::LOCK | exclusive | if unlocks { code::THEN_UNLOCK } else { 0 };
    let question = Question::new(code, target.origin.members.rank as u64).aside();
    let bytes = &mut [0; LockRequest::ROOM][..request.reply_len()];
    let called = context.call(&target.segment, question, &request.body, bytes);
    let (reply, results) = LockReply::read_from_prefix(bytes).unwrap_or_default();
    let holder = (reply.lost_holder as usize).checked_sub(1).map(|rank| Error::HolderLost { rank });
    if let Some(error) = called.err().map(Error::from).or(holder) {
        target.access.store(Stage::wanting(lock));
        return Err(error);
    }
    request.deliver(results, reply.refused);
    let refusal =
        || ferry_btl::Error::Refused { rank: target.peer, code: reply.refusal as u8 }.into();
    // This precedes the opening of the access, for which another thread's flush may be waiting.
    if reply.refused & ((1 << earlier) - 1) != 0 {
        target.origin.errors.push(target.peer, refusal());
    }
    target.access.store(if unlocks { Stage::Open } else { Stage::holding(lock) });
    if carries && reply.refused >> earlier & 1 != 0 { Err(refusal()) } else { Ok(carries) }
}

/// Ends the access, and releases the lock if it is held. On a context of the caller's own the
/// release follows the operations. Bound contexts must have been flushed.
#[inline(always)]
pub(super) fn release(via: &mut Via<'_>, target: &Target) -> Result<()> {
    let stage = target.access.load();
    target.access.store(Stage::Closed);
    if stage.holds_lock() {
        let unlock = Notification::Unlock { exclusive: stage == Stage::HoldsExclusive };
        notify(via, target, unlock, if via.is_bound() { Order::Any } else { Order::After })?;
    } else if stage.wanted().is_some() {
        // After a failure, the next epoch must not carry out what waited for this lock.
        *target.deferred.lock() = LockRequest::default();
    }
    Ok(())
}

thread_local! {
    /// The target whose lock this thread has put off.
    static DEFERRED: Cell<Option<Weak<Target>>> = const { Cell::new(None) };
}

/// Spares a job on one host the thread-local, which costs a call in a shared library.
static ANY_DEFERRED: AtomicBool = AtomicBool::new(false);

/// Puts the lock off until an operation, a flush or [`acquire_deferred`] needs it.
pub(super) fn defer(target: &Arc<Target>, lock: Lock) {
    target.access.store(Stage::wanting(lock));
    ANY_DEFERRED.store(true, Relaxed);
    // A thread that is exiting takes no further lock that this one would have to precede.
    let _ = DEFERRED.try_with(|slot| slot.set(Some(Arc::downgrade(target))));
}

/// Programs avoid deadlock by the order of their locks and waits, on any window, so each of those
/// first gets the lock that this thread has put off. `via` belongs to `engine`.
#[inline]
pub(super) fn acquire_deferred(via: &mut Via<'_>, engine: &Engine) -> Result<()> {
    if !ANY_DEFERRED.load(Relaxed) {
        return Ok(());
    }
    let target = DEFERRED.try_with(Cell::take).ok().flatten().and_then(|it| it.upgrade());
    let Some(target) = target.filter(|it| it.access.load().wanted().is_some()) else {
        return Ok(());
    };
    let mut via = if engine == target.origin.engine() { via.again() } else { Via::Bound };
    via.with(target.origin.engine(), |context| {
        // The caller is at work on something else, which this failure is no part of.
        if let Err(error) = acquire_wanted(context, &target, Also::Nothing) {
            target.origin.errors.push(target.peer, error);
        }
        Ok(())
    })
}
