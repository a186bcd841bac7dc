//! Epochs in which the target takes part: fence, and post, start, complete and wait.
//!
//! Where one context has carried a whole epoch, the word that ends it simply follows the
//! operations, and nobody waits for an acknowledgement.

use super::notify::{Note, Told};
use super::{mode, stage, wrong_epoch};
use crate::control::Counter;
use crate::raw::RawWindow;
use crate::raw::target::Target;
use crate::{Error, Result, Via};
use ferry_btl::Rank;
use smallvec::SmallVec;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

bitflags::bitflags! {
    /// What a program knows about an epoch, as in MPI. A call ignores those that are not for it.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
    pub struct Assertions: u32 {
        /// No lock conflicts with this one; or the matching posts have been called, and they and
        /// the starts all say so.
        const NO_CHECK = 1;
        /// On every rank, the fence completes no operation.
        const NO_PRECEDE = 2;
        /// Nobody puts to or accumulates into this rank's part in the epoch.
        const NO_PUT = 4;
        /// This rank has not stored to its part since the last synchronisation.
        const NO_STORE = 8;
        /// On every rank, the fence begins no epoch.
        const NO_SUCCEED = 16;
    }
}

/// The neighbours of an epoch are mostly so few that they need no allocation.
pub(super) type Few<T> = SmallVec<[T; 8]>;

#[derive(Default)]
pub(super) struct Exposure {
    /// The origins of the open epoch, as ranks of the engine.
    origins: Option<Few<Rank>>,
    /// What the counter of completes reads when that epoch is over.
    completes: u64,
}

impl RawWindow {
    pub(super) fn check_not_exposed(&self, call: &'static str) -> Result<()> {
        match self.epoch.exposure.lock().origins {
            Some(_) => {
                Err(Error::WrongEpoch { call, state: "the window is posted; call wait first" })
            }
            None => Ok(()),
        }
    }

    /// Completes the epoch since the last fence on every rank, and begins the next. Collective.
    pub fn fence(&self, via: Via<'_>, assertions: Assertions) -> Result<()> {
        let is_last = assertions.contains(Assertions::NO_SUCCEED);
        self.fence_into(via, assertions, if is_last { mode::IDLE } else { mode::FENCED })
    }

    /// A fence that is known to begin an epoch, so that no lock can come between.
    pub(crate) fn open_fence(&self, via: Via<'_>) -> Result<()> {
        self.fence_into(via, Assertions::NO_PRECEDE, mode::IN_FENCE)
    }

    fn fence_into(&self, mut via: Via<'_>, assertions: Assertions, next: usize) -> Result<()> {
        self.engine().check_process()?;
        self.check_not_exposed("fence")?;
        let enter = |mode| {
            matches!(mode, mode::IDLE | mode::FENCED | mode::IN_FENCE).then_some(mode::FENCING)
        };
        self.epoch
            .mode
            .fetch_update(AcqRel, Acquire, enter)
            .map_err(|mode| wrong_epoch("fence", mode))?;
        let is_needless = assertions.contains(Assertions::NO_PRECEDE | Assertions::NO_SUCCEED);
        let outcome = if self.size() == 2 && !is_needless && self.is_sole_user(&via) {
            self.fence_pair(&mut via)
        } else {
            let flushed = self.drain_epoch(&mut via, None, false);
            flushed.and(if is_needless { Ok(()) } else { self.barrier(&mut via) })
        };
        self.leave(if outcome.is_ok() { next } else { next.min(mode::FENCED) });
        outcome
    }

    /// With a third rank, its next operation could overtake those that are not acknowledged.
    fn fence_pair(&self, via: &mut Via<'_>) -> Result<()> {
        let (other, arrivals) = (self.target(1 - self.rank())?, Counter::round(0));
        let mut settled = Ok(());
        if other.base.is_null() {
            self.note_user(via)?;
            // A result may lie in this rank's part, which is the other's to use after the fence.
            settled = self.drain(via, Some(other.peer), true);
        }
        let count = self.epoch.fences.fetch_add(1, Relaxed) + 1;
        let told = self.notify(via, other, Note::End(arrivals), true)?;
        if other.base.is_null() {
            other.has_trailing_requests.store(told == Told::Sent && via.is_bound(), Relaxed);
            settled = settled.and(self.settle(via, other, told == Told::Batched));
        }
        let what = || self.describe_fence(count);
        settled
            .and(self.wait_for(via, &[other.peer], what, || self.control.count(arrivals) >= count))
    }

    /// Waits for as much of an ended epoch's operations as the origin has to.
    fn settle(&self, via: &mut Via<'_>, target: &Target, may_be_refused: bool) -> Result<()> {
        let local = via.is_bound() && !may_be_refused;
        self.drain(via, Some(target.peer), local)
    }

    fn barrier(&self, via: &mut Via<'_>) -> Result<()> {
        if !self.is_on_one_host && self.size() > 2 {
            return via.with(self.engine(), |context| Ok(self.group.barrier(context)?));
        }
        let (count, mut has_sent) = (self.epoch.fences.fetch_add(1, Relaxed) + 1, false);
        for round in 0..self.size().next_power_of_two().ilog2() as usize {
            let (next, arrivals) =
                ((self.rank() + (1 << round)) % self.size(), Counter::round(round));
            has_sent |=
                self.notify(via, self.target(next)?, Note::Add(arrivals, 1), false)? == Told::Sent;
            let what = || self.describe_fence(count);
            self.wait_for(via, self.group.members(), what, || {
                self.control.count(arrivals) >= count
            })?;
        }
        if has_sent && !via.is_bound() { self.drain(via, None, false) } else { Ok(()) }
    }

    fn targets_of(&self, ranks: &[usize]) -> Result<Few<&Target>> {
        let mut targets = Few::<&Target>::new();
        for &rank in ranks {
            targets.push(self.target(rank)?);
        }
        targets.sort_unstable_by_key(|target| target.place);
        match targets.windows(2).find(|pair| pair[0].place == pair[1].place) {
            Some(pair) => Err(Error::Invalid(format!("rank {} is listed twice", pair[0].place))),
            None => Ok(targets),
        }
    }

    /// Exposes this rank's part to `origins`, each of which calls [`Self::start`].
    pub fn post(&self, mut via: Via<'_>, origins: &[usize], assertions: Assertions) -> Result<()> {
        self.engine().check_process()?;
        let origins = self.targets_of(origins)?;
        if let mode @ (mode::IN_FENCE | mode::FENCING) = self.mode() {
            return Err(wrong_epoch("post", mode));
        }
        let mut exposure = self.epoch.exposure.lock();
        if exposure.origins.is_some() {
            return Err(Error::WrongEpoch { call: "post", state: "the window is posted already" });
        }
        exposure.origins = Some(origins.iter().map(|origin| origin.peer).collect());
        exposure.completes += origins.len() as u64;
        drop(exposure);
        let unaware = origins.iter().filter(|_| !assertions.contains(Assertions::NO_CHECK));
        let told = unaware.map(|origin| self.notify(&mut via, origin, Note::Post, false).map(drop));
        told.fold(Ok(()), Result::and).inspect_err(|_| self.epoch.exposure.lock().origins = None)
    }

    /// Opens an epoch on `targets`, once each has [posted](Self::post).
    pub fn start(&self, mut via: Via<'_>, targets: &[usize], assertions: Assertions) -> Result<()> {
        self.engine().check_process()?;
        let targets = self.targets_of(targets)?;
        self.enter("start", mode::STARTED)?;
        for target in targets.iter().filter(|_| !assertions.contains(Assertions::NO_CHECK)) {
            let taken = target.access.posts_taken.load(Relaxed);
            let has_posted = || self.control.posts(target.place) != taken;
            let what = || "the post that start needs".into();
            let waited = self.wait_for(&mut via, &[target.peer], what, has_posted);
            waited.inspect_err(|_| self.leave(mode::IDLE))?;
            target.access.posts_taken.store(taken.wrapping_add(1), Relaxed);
        }
        targets.iter().for_each(|target| target.access.set(stage::OPEN));
        *self.epoch.started.lock() = targets.iter().map(|target| target.place).collect();
        Ok(())
    }

    /// Ends the epoch of [`Self::start`], even if that fails. Its operations no longer use the
    /// caller's memory, and are done at a target when that returns from [`Self::wait`].
    pub fn complete(&self, mut via: Via<'_>) -> Result<()> {
        self.engine().check_process()?;
        if self.mode() != mode::STARTED {
            return Err(Error::WrongEpoch { call: "complete", state: "start is not in effect" });
        }
        let (places, follows) =
            (std::mem::take(&mut *self.epoch.started.lock()), self.is_sole_user(&via));
        let targets = || places.iter().filter_map(|&place| self.opened(place));
        let mut outcome = if follows { Ok(()) } else { self.drain(&mut via, None, false) };
        if self.engine().has_lost_peers() {
            let peers = Few::from_iter(targets().map(|target| target.peer));
            outcome = outcome.and(self.engine().check_for_loss_among(&peers).map_err(Error::from));
        }
        let mut unsure = Few::new();
        for target in targets() {
            target.access.set(stage::CLOSED);
            let told = self.notify(&mut via, target, Note::End(Counter::COMPLETES), follows);
            unsure.push(matches!(told, Ok(Told::Batched)));
            outcome = outcome.and(told.map(drop));
        }
        for (target, is_unsure) in targets().zip(unsure).filter(|it| it.0.base.is_null()) {
            outcome = outcome.and(self.settle(&mut via, target, is_unsure));
        }
        self.leave(mode::IDLE);
        outcome
    }

    fn exposure(&self, call: &'static str) -> Result<(Few<Rank>, u64)> {
        let exposure = self.epoch.exposure.lock();
        let origins = exposure.origins.clone().map(|origins| (origins, exposure.completes));
        origins.ok_or(Error::WrongEpoch { call, state: "the window is not posted" })
    }

    /// Waits until every origin has [completed](Self::complete), and ends the exposure, even if
    /// that fails.
    pub fn wait(&self, mut via: Via<'_>) -> Result<()> {
        let (origins, completes) = self.exposure("wait")?;
        let is_over = || self.control.count(Counter::COMPLETES) >= completes;
        let what = || "the origins of a posted window to complete".into();
        let waited = self.wait_for(&mut via, &origins, what, is_over);
        self.epoch.exposure.lock().origins = None;
        waited
    }

    /// As [`Self::wait`] if that would not block. Returns whether it did.
    pub fn test(&self, mut via: Via<'_>) -> Result<bool> {
        let (origins, completes) = self.exposure("test")?;
        let is_over = || self.control.count(Counter::COMPLETES) >= completes;
        if !is_over() {
            via.with(self.engine(), |context| match context.progress() {
                Err(ferry_btl::Error::PeerLost { .. }) => Ok(0),
                progressed => Ok(progressed?),
            })?;
        }
        let is_lost = |&origin: &Rank| self.engine().check_peer(origin).is_err();
        let is_hopeless = || self.engine().has_lost_peers() && origins.iter().any(is_lost);
        if is_over() || is_hopeless() { self.wait(via).map(|()| true) } else { Ok(false) }
    }
}
