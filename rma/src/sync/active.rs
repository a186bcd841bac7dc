//! Post, start, complete and wait.
//!
//! Where one context has carried a whole epoch, the notification that ends it simply follows the
//! operations, and nobody waits for an acknowledgement.
//!
//! After a loss the survivors repeat their epoch without the lost rank. A start that fails takes
//! no post, and the next start passes over one whose exposure has failed too.

use super::mode::{Event, Mode};
use super::notify::{Delivery, Order, notify, settle};
use super::{Assertions, Epoch};
use crate::op::wire::{Notification, code};
use crate::target::{Stage, Target};
use crate::{Error, Result, Via};
use ferry_btl::Error::{PeerLost, Stale, Unreachable};
use ferry_btl::{Question, Rank};
use parking_lot::Mutex;
use smallvec::SmallVec;

/// The neighbours of an epoch are mostly so few that they need no allocation.
type Few<T> = SmallVec<[T; 8]>;

#[derive(Default)]
pub(crate) struct Active {
    /// The ranks that `start` has named.
    started: Mutex<Few<usize>>,
    /// By rank, once there has been a start. The thread that is in `start` takes them out.
    posts: Mutex<Vec<Posts>>,
    /// The ranks that `post` has named, while the exposure is open.
    exposure: Mutex<Option<Few<usize>>>,
}

/// What an origin knows of one target's posts.
#[derive(Clone, Copy, Default)]
struct Posts {
    /// How many a start has answered. It wraps, as does the count in the control page.
    taken: u8,
    /// The starts that have listed the target and failed, since the last that did not.
    failed_starts: u8,
    /// The rank that the last of those has lost.
    missed: u32,
}

/// The ranks in order, if each exists and is listed once.
fn checked(epoch: &Epoch, ranks: &[usize]) -> Result<Few<usize>> {
    epoch.engine().check_process()?;
    ranks.iter().try_for_each(|&rank| epoch.targets.check_rank(rank))?;
    let mut ranks = Few::from_slice(ranks);
    ranks.sort_unstable();
    match ranks.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(Error::Invalid(format!("rank {} is listed twice", pair[0]))),
        None => Ok(ranks),
    }
}

impl Active {
    pub(crate) fn check_not_exposed(&self, call: &'static str) -> Result<()> {
        let state = "the window is posted; call wait first";
        if self.exposure.lock().is_some() { Err(Error::WrongEpoch { call, state }) } else { Ok(()) }
    }

    pub(crate) fn post(
        &self,
        epoch: &Epoch,
        mut via: Via<'_>,
        origins: &[usize],
        assertions: Assertions,
    ) -> Result<()> {
        let origins = checked(epoch, origins)?;
        if let mode @ (Mode::IN_FENCE | Mode::FENCING) = epoch.mode.get() {
            return Err(mode.refuses("post"));
        }
        let mut exposure = self.exposure.lock();
        if exposure.is_some() {
            return Err(Error::WrongEpoch { call: "post", state: "the window is posted already" });
        }
        origins.iter().for_each(|&origin| epoch.control.expose_to(origin));
        *exposure = Some(origins.clone());
        drop(exposure);
        let (mut outcome, mut unreached) = (Ok(()), Few::new());
        for &origin in origins.iter().filter(|_| !assertions.contains(Assertions::NO_CHECK)) {
            let target = epoch.targets.get(origin);
            let posted = target.and_then(|it| notify(&mut via, it, Notification::Post, Order::Any));
            unreached.extend(posted.is_err().then_some(origin));
            outcome = outcome.and(posted.map(drop));
        }
        if outcome.is_err() {
            epoch.control.fail_exposure(&origins);
            unreached.into_iter().for_each(|origin| epoch.control.retract_from(origin));
            *self.exposure.lock() = None;
        }
        outcome
    }

    pub(crate) fn start(
        &self,
        epoch: &Epoch,
        mut via: Via<'_>,
        targets: &[usize],
        assertions: Assertions,
    ) -> Result<()> {
        let (ranks, is_checked) =
            (checked(epoch, targets)?, !assertions.contains(Assertions::NO_CHECK));
        epoch.mode.apply("start", Event::Start)?;
        let mut posts = std::mem::take(&mut *self.posts.lock());
        posts.resize(epoch.targets.len(), Posts::default());
        // A target may stop posting because another is lost, so each wait depends on them all.
        let peers = Few::from_iter(ranks.iter().map(|&rank| epoch.peer(rank)));
        let failure = ranks.iter().find_map(|&rank| {
            let posted = epoch.targets.get(rank).and_then(|target| match is_checked {
                true => posts[rank].wait(epoch, &mut via, target, &peers),
                false => Ok(()),
            });
            let error = posted.err()?;
            let is_named = |&&it: &&usize| matches!(error, Error::Engine(PeerLost { rank, .. }) if rank == epoch.peer(it));
            Some((*ranks.iter().find(is_named).unwrap_or(&rank) as u32, error))
        });
        for &rank in &ranks {
            let Posts { taken, failed_starts, .. } = posts[rank];
            match failure {
                None => {
                    posts[rank] =
                        Posts { taken: taken.wrapping_add(is_checked.into()), ..Posts::default() };
                    epoch.targets.opened(rank).inspect(|it| it.access.store(Stage::Open));
                }
                Some((
                    missed,
                    Error::Engine(PeerLost { .. } | Stale { .. } | Unreachable { .. }),
                )) => {
                    posts[rank] =
                        Posts { taken, failed_starts: failed_starts.saturating_add(1), missed };
                }
                Some(_) => {}
            }
        }
        *self.posts.lock() = posts;
        if let Some((_, error)) = failure {
            return epoch.mode.apply("start", Event::Complete).and(Err(error));
        }
        *self.started.lock() = ranks;
        Ok(())
    }

    pub(crate) fn complete(&self, epoch: &Epoch, mut via: Via<'_>) -> Result<()> {
        epoch.engine().check_process()?;
        if epoch.mode.get() != Mode::STARTED {
            return Err(Error::WrongEpoch { call: "complete", state: "start is not in effect" });
        }
        let ranks = std::mem::take(&mut *self.started.lock());
        let (mut outcome, order) = match epoch.origin().senders.is_sole(&via) {
            true => (epoch.check_for_loss(), Order::After),
            false => (epoch.drain(&mut via, None, false), Order::Any),
        };
        let mut notified = Few::new();
        for target in ranks.iter().filter_map(|&rank| epoch.targets.opened(rank)) {
            target.access.store(Stage::Closed);
            let delivery = notify(&mut via, target, Notification::Complete, order);
            notified.push((target, *delivery.as_ref().unwrap_or(&Delivery::Sent)));
            outcome = outcome.and(delivery.map(drop));
        }
        for (target, delivery) in notified {
            outcome = outcome.and(settle(&mut via, target, delivery));
        }
        outcome.and(epoch.mode.apply("complete", Event::Complete).map(drop))
    }

    fn origins(&self, call: &'static str) -> Result<Few<usize>> {
        let origins = self.exposure.lock().clone();
        origins.ok_or(Error::WrongEpoch { call, state: "the window is not posted" })
    }

    pub(crate) fn wait(&self, epoch: &Epoch, mut via: Via<'_>) -> Result<()> {
        let origins = self.origins("wait")?;
        let waited = wait_for_completes(epoch, &mut via, &origins);
        if waited.is_err() {
            epoch.control.fail_exposure(&origins);
        }
        *self.exposure.lock() = None;
        waited
    }

    pub(crate) fn test(&self, epoch: &Epoch, mut via: Via<'_>) -> Result<bool> {
        let (origins, engine) = (self.origins("test")?, epoch.engine());
        if !awaited(epoch, &origins).is_empty() {
            epoch.progress(&mut via)?;
        }
        let awaited = awaited(epoch, &origins);
        let is_lost = |&peer: &Rank| engine.check_peer(peer).is_err();
        let is_over = awaited.is_empty() || engine.has_lost_peers() && awaited.iter().any(is_lost);
        if is_over { self.wait(epoch, via).map(|()| true) } else { Ok(false) }
    }
}

impl Posts {
    /// Waits for the post that a start is to answer, and leaves it untaken.
    fn wait(
        &mut self,
        epoch: &Epoch,
        via: &mut Via<'_>,
        target: &Target,
        peers: &[Rank],
    ) -> Result<()> {
        loop {
            let has_posted = || epoch.control.posts(target.rank) != self.taken;
            epoch.wait_for(via, peers, || "the post that start needs".into(), has_posted)?;
            if self.failed_starts == 0 || !skip_failed_post(via, target, self.missed)? {
                return Ok(());
            }
            (self.taken, self.failed_starts) = (self.taken.wrapping_add(1), self.failed_starts - 1);
        }
    }
}

/// Has the target count its open exposure as completed if that fails too, and returns whether it did.
#[cold]
fn skip_failed_post(via: &mut Via<'_>, target: &Target, missed: u32) -> Result<bool> {
    let members = &target.origin.members;
    // The target must have counted the earlier completes.
    via.drain(&members.engine, Some(target.peer), false)?;
    if let Some(control) = &target.control {
        let is_lost = |rank| rank == missed as usize || members.is_lost(rank);
        return Ok(control.skip_failed_post(members.rank, is_lost));
    }
    let question = Question::new(code::SKIP_FAILED_POST, members.rank as u64);
    let (body, mut reply) = (u64::from(missed).to_ne_bytes(), [0]);
    via.with(&members.engine, |it| Ok(it.call(&target.segment, question, &body, &mut reply)?))?;
    Ok(reply != [0])
}

/// The origins that have yet to complete.
fn awaited(epoch: &Epoch, origins: &[usize]) -> Few<Rank> {
    let awaited = origins.iter().filter(|&&origin| !epoch.control.has_completed(origin));
    awaited.map(|&origin| epoch.peer(origin)).collect()
}

fn wait_for_completes(epoch: &Epoch, via: &mut Via<'_>, origins: &[usize]) -> Result<()> {
    let what = || "the origins of a posted window to complete".into();
    let (control, mut left) = (&epoch.control, origins);
    while let peers = awaited(epoch, left)
        && !peers.is_empty()
    {
        let is_over = || {
            left = &left[left.iter().take_while(|&&it| control.has_completed(it)).count()..];
            left.is_empty()
        };
        match epoch.wait_for(via, &peers, what, is_over) {
            // An origin that has completed is no longer needed.
            Err(Error::Engine(PeerLost { rank, .. }))
                if peers.contains(&rank) && !awaited(epoch, left).contains(&rank) => {}
            waited => waited?,
        }
    }
    let Some(&origin) = origins.iter().find(|&&it| control.has_skipped(it)) else { return Ok(()) };
    let peers = Few::from_iter(origins.iter().map(|&origin| epoch.peer(origin)));
    epoch.engine().check_for_loss_among(&peers)?;
    let cause = "it has lost another origin of the epoch, and gave the epoch up".into();
    Err(PeerLost { rank: epoch.peer(origin), cause }.into())
}
