//! Epochs in which the target takes part: fence, and post, start, complete and wait.
//!
//! Where one context has carried a whole epoch, the word that ends it simply follows the
//! operations, and nobody waits for an acknowledgement.
//!
//! After a loss the survivors repeat their epoch without the lost rank. A start that fails takes
//! no post, and the next start passes over one whose exposure has failed too.

use super::notify::{Note, Told};
use super::{mode, stage, wrong_epoch};
use crate::control::Counter;
use crate::raw::RawWindow;
use crate::raw::service::code;
use crate::raw::target::Target;
use crate::{Error, Result, Via};
use ferry_btl::{Question, Rank};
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

impl RawWindow {
    pub(super) fn check_not_exposed(&self, call: &'static str) -> Result<()> {
        match *self.epoch.exposure.lock() {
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

    /// In order.
    fn places_of(&self, ranks: &[usize]) -> Result<Few<usize>> {
        ranks.iter().try_for_each(|&rank| self.check_rank(rank))?;
        let mut places = Few::from_slice(ranks);
        places.sort_unstable();
        match places.windows(2).find(|pair| pair[0] == pair[1]) {
            Some(pair) => Err(Error::Invalid(format!("rank {} is listed twice", pair[0]))),
            None => Ok(places),
        }
    }

    /// Exposes this rank's part to `origins`, each of which calls [`Self::start`]. If one cannot be
    /// told, the others still are, and the exposure ends as if [`Self::wait`] had failed.
    pub fn post(&self, mut via: Via<'_>, origins: &[usize], assertions: Assertions) -> Result<()> {
        self.engine().check_process()?;
        let origins = self.places_of(origins)?;
        if let mode @ (mode::IN_FENCE | mode::FENCING) = self.mode() {
            return Err(wrong_epoch("post", mode));
        }
        let mut exposure = self.epoch.exposure.lock();
        if exposure.is_some() {
            return Err(Error::WrongEpoch { call: "post", state: "the window is posted already" });
        }
        origins.iter().for_each(|&origin| self.control.expose_to(origin));
        *exposure = Some(origins.clone());
        drop(exposure);
        let (mut outcome, mut untold) = (Ok(()), Few::new());
        for &origin in origins.iter().filter(|_| !assertions.contains(Assertions::NO_CHECK)) {
            let target = self.target(origin);
            if let Err(error) = target.and_then(|it| self.notify(&mut via, it, Note::Post, false)) {
                outcome = outcome.and(Err(error));
                untold.push(origin);
            }
        }
        let ended = self.end_exposure_on_error(&origins, outcome);
        untold.into_iter().for_each(|origin| self.control.retract_from(origin));
        ended
    }

    fn end_exposure_on_error(&self, origins: &[usize], outcome: Result<()>) -> Result<()> {
        outcome.inspect_err(|_| {
            self.control.fail_exposure(origins);
            *self.epoch.exposure.lock() = None;
        })
    }

    /// Opens an epoch on `targets`, once each has [posted](Self::post).
    pub fn start(&self, mut via: Via<'_>, targets: &[usize], assertions: Assertions) -> Result<()> {
        self.engine().check_process()?;
        let (places, is_checked) =
            (self.places_of(targets)?, !assertions.contains(Assertions::NO_CHECK));
        self.enter("start", mode::STARTED)?;
        for &place in &places {
            let posted = self.target(place).and_then(|target| match is_checked {
                true => self.wait_for_post(&mut via, target),
                false => Ok(()),
            });
            if let Err(error) = posted {
                self.fail_start(&places, place, &error);
                return Err(error);
            }
        }
        for Target { access, .. } in places.iter().filter_map(|&it| Some(&**self.opened(it)?)) {
            let taken = access.posts_taken.load(Relaxed);
            access.posts_taken.store(taken.wrapping_add(is_checked.into()), Relaxed);
            access.failed_starts.store(0, Relaxed);
            access.set(stage::OPEN);
        }
        *self.epoch.started.lock() = places;
        Ok(())
    }

    #[cold]
    fn fail_start(&self, places: &[usize], missed: usize, error: &Error) {
        use ferry_btl::Error::{PeerLost, Stale, Unreachable};
        if let Error::Engine(PeerLost { .. } | Stale { .. } | Unreachable { .. }) = error {
            // A target that cannot be opened fails the next start that lists it too.
            for target in places.iter().filter_map(|&place| self.target(place).ok()) {
                let failed = target.access.failed_starts.load(Relaxed);
                target.access.failed_starts.store(failed.saturating_add(1), Relaxed);
                target.access.missed.store(missed as u32, Relaxed);
            }
        }
        self.leave(mode::IDLE);
    }

    /// Waits for the post that a start is to answer, and leaves it untaken.
    fn wait_for_post(&self, via: &mut Via<'_>, target: &Target) -> Result<()> {
        let access = &target.access;
        loop {
            let taken = access.posts_taken.load(Relaxed);
            let has_posted = || self.control.posts(target.place) != taken;
            self.wait_for(via, &[target.peer], || "the post that start needs".into(), has_posted)?;
            if access.failed_starts.load(Relaxed) == 0 || !self.skip_failed_post(via, target)? {
                return Ok(());
            }
            access.posts_taken.store(taken.wrapping_add(1), Relaxed);
            access.failed_starts.fetch_sub(1, Relaxed);
        }
    }

    #[cold]
    fn skip_failed_post(&self, via: &mut Via<'_>, target: &Target) -> Result<bool> {
        // The target must have counted the earlier completes.
        via.drain(self.engine(), Some(target.peer), false)?;
        let missed = target.access.missed.load(Relaxed);
        if let Some(control) = &target.control {
            let is_lost = |place| place == missed as usize || self.is_lost(place);
            return Ok(control.skip_failed_post(self.rank(), is_lost));
        }
        let question = Question::new(code::SKIP_FAILED_POST, self.rank() as u64);
        let (body, mut reply) = (u64::from(missed).to_ne_bytes(), [0]);
        via.with(self.engine(), |it| Ok(it.call(&target.segment, question, &body, &mut reply)?))?;
        Ok(reply != [0])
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
            let told = self.notify(&mut via, target, Note::Complete, follows);
            unsure.push(matches!(told, Ok(Told::Batched)));
            outcome = outcome.and(told.map(drop));
        }
        for (target, is_unsure) in targets().zip(unsure).filter(|it| it.0.base.is_null()) {
            outcome = outcome.and(self.settle(&mut via, target, is_unsure));
        }
        self.leave(mode::IDLE);
        outcome
    }

    fn origins(&self, call: &'static str) -> Result<Few<usize>> {
        let origins = self.epoch.exposure.lock().clone();
        origins.ok_or(Error::WrongEpoch { call, state: "the window is not posted" })
    }

    /// Those that have yet to complete, as ranks of the engine.
    fn awaited(&self, origins: &[usize]) -> Few<Rank> {
        let awaited = origins.iter().filter(|&&origin| !self.control.has_completed(origin));
        awaited.map(|&origin| self.peer(origin)).collect()
    }

    /// Waits until every origin has [completed](Self::complete), and ends the exposure, even if
    /// that fails.
    pub fn wait(&self, mut via: Via<'_>) -> Result<()> {
        let origins = self.origins("wait")?;
        self.end_exposure_on_error(&origins, self.wait_for_completes(&mut via, &origins))?;
        *self.epoch.exposure.lock() = None;
        Ok(())
    }

    fn wait_for_completes(&self, via: &mut Via<'_>, origins: &[usize]) -> Result<()> {
        let what = || "the origins of a posted window to complete".into();
        let mut left = origins;
        while let awaited = self.awaited(left)
            && !awaited.is_empty()
        {
            let is_over = || {
                left =
                    &left[left.iter().take_while(|&&it| self.control.has_completed(it)).count()..];
                left.is_empty()
            };
            match self.wait_for(via, &awaited, what, is_over) {
                // An origin that has completed is no longer needed.
                Err(Error::Engine(ferry_btl::Error::PeerLost { rank, .. }))
                    if awaited.contains(&rank) && !self.awaited(left).contains(&rank) => {}
                waited => waited?,
            }
        }
        let Some(&origin) = origins.iter().find(|&&it| self.control.has_skipped(it)) else {
            return Ok(());
        };
        let peers = Few::from_iter(origins.iter().map(|&origin| self.peer(origin)));
        self.engine().check_for_loss_among(&peers)?;
        let cause = "it has lost another origin of the epoch, and gave the epoch up".into();
        Err(ferry_btl::Error::PeerLost { rank: self.peer(origin), cause }.into())
    }

    /// As [`Self::wait`] if that would not block. Returns whether it did.
    pub fn test(&self, mut via: Via<'_>) -> Result<bool> {
        let origins = self.origins("test")?;
        if !self.awaited(&origins).is_empty() {
            via.with(self.engine(), |context| match context.progress() {
                Err(ferry_btl::Error::PeerLost { .. }) => Ok(0),
                progressed => Ok(progressed?),
            })?;
        }
        let awaited = self.awaited(&origins);
        let is_lost = |&origin: &Rank| self.engine().check_peer(origin).is_err();
        let is_hopeless = || self.engine().has_lost_peers() && awaited.iter().any(is_lost);
        if awaited.is_empty() || is_hopeless() { self.wait(via).map(|()| true) } else { Ok(false) }
    }
}
