//! Epochs: which ranks this process may access, and when its operations are complete.
//!
//! [`Epoch`] is what the three kinds of synchronisation share. [`fence()`], [`Active`] and [`Passive`]
//! each keep the state of one kind, and are given the epoch with every call.

mod active;
mod fence;
mod lock;
mod mode;
mod notify;
mod passive;

pub(crate) use active::Active;
pub(crate) use fence::fence;
pub(crate) use mode::Mode;
pub(crate) use notify::{Order, notify};
pub(crate) use passive::Passive;

use crate::control::Control;
use crate::target::{Origin, Stage, Target, Targets};
use crate::{Error, Result, Via};
use ferry_btl::{Engine, Rank};
use mode::{Event, SharedMode};
use std::cell::Cell;
use std::sync::atomic::AtomicBool;

/// How often a wait reads its word before it makes progress, if only a store can end it.
const SPINS: usize = 32;

/// A rank that spins on flushes still serves its peers once in this many.
const POLL_EVERY: u32 = 32;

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

/// The access epoch of a window, with the targets that it may cover.
pub(crate) struct Epoch {
    pub(crate) targets: Targets,
    mode: SharedMode,
    /// This rank's own control page, which the other ranks notify.
    control: Control,
    /// Only the thread that is in a fence uses it.
    fence_has_failed: AtomicBool,
}

impl Epoch {
    pub(crate) fn new(targets: Targets, control: Control) -> Self {
        Self { targets, mode: SharedMode::default(), control, fence_has_failed: false.into() }
    }

    #[inline(always)]
    pub(crate) fn origin(&self) -> &Origin {
        &self.targets.origin
    }

    #[inline(always)]
    fn engine(&self) -> &Engine {
        self.origin().engine()
    }

    fn peer(&self, rank: usize) -> Rank {
        self.origin().members.peers[rank]
    }

    /// The target, if an operation toward it may start with no further step.
    #[inline(always)]
    pub(crate) fn accessible(&self, rank: usize) -> Option<&Target> {
        let target = self.targets.opened(rank)?;
        (target.access.load().is_open() || self.mode.get().opens_all()).then_some(target)
    }

    /// Whether `lock` or `start` has named the rank, or `lock_all` has come to it.
    fn lists(&self, rank: usize) -> bool {
        self.targets.opened(rank).is_some_and(|target| target.access.load() != Stage::Closed)
    }

    /// Fails unless an epoch covers the rank, even if its lock is not there yet.
    pub(crate) fn check_access(&self, rank: usize) -> Result<()> {
        let mode = match self.mode.get() {
            Mode::FENCED => self.mode.apply("an operation", Event::Access)?,
            mode => mode,
        };
        let is_covered = mode.opens_all() || mode == Mode::LOCKED_ALL || self.lists(rank);
        if is_covered { Ok(()) } else { Err(Error::NoEpoch { rank }) }
    }

    pub(crate) fn check_is_closed(&self, call: &'static str) -> Result<()> {
        let mode = self.mode.get();
        if mode.is_closed() { Ok(()) } else { Err(mode.refuses(call)) }
    }

    /// The target, if a flush toward it has no lock to get first.
    #[inline(always)]
    pub(crate) fn flushable(&self, rank: usize) -> Option<&Target> {
        self.accessible(rank).filter(|_| self.mode.get().is_passive())
    }

    /// Fails in the name of `call` unless a passive epoch covers one rank, or any.
    pub(crate) fn check_passive(&self, call: &'static str, rank: Option<usize>) -> Result<()> {
        rank.map_or(Ok(()), |rank| self.targets.check_rank(rank))?;
        match (self.mode.get(), rank) {
            (mode, Some(rank)) if mode.is_closed() || mode.has_locks() && !self.lists(rank) => {
                Err(Error::NoEpoch { rank })
            }
            (mode, _) if !mode.is_passive() => Err(mode.refuses(call)),
            _ => Ok(()),
        }
    }

    /// Waits for the operations toward one rank, or all. Stores leave no trace, so toward all
    /// ranks any loss that the epoch covers is an error.
    #[inline]
    fn drain(&self, via: &mut Via<'_>, rank: Option<usize>, local: bool) -> Result<()> {
        let drained = self.origin().drain(via, rank.map(|rank| self.peer(rank)), local);
        if rank.is_none() { drained.and(self.check_for_loss()) } else { drained }
    }

    #[inline]
    fn check_for_loss(&self) -> Result<()> {
        if !self.engine().has_lost_peers() {
            return Ok(());
        }
        let mode = self.mode.get();
        let covers_all = mode != Mode::STARTED && !mode.has_locks();
        let covered = (0..self.targets.len()).filter(|&rank| covers_all || self.lists(rank));
        Ok(self.engine().check_for_loss_among(&Vec::from_iter(covered.map(|it| self.peer(it))))?)
    }

    /// Makes progress until `done`, which depends on `peers`. `what` names the wait in the log.
    pub(crate) fn wait_for(
        &self,
        via: &mut Via<'_>,
        peers: &[Rank],
        what: impl Fn() -> String,
        mut done: impl FnMut() -> bool,
    ) -> Result<()> {
        let settings = &self.origin().settings;
        for _ in 0..if settings.is_mostly_mapped && !settings.is_crowded { SPINS } else { 1 } {
            if done() {
                return Ok(());
            }
            std::hint::spin_loop();
        }
        lock::acquire_deferred(via, self.engine())?;
        via.with(self.engine(), |context| Ok(context.wait_for_named(peers, what, done)?))
    }

    pub(crate) fn poll_now_and_then(&self, via: &mut Via<'_>) -> Result<()> {
        thread_local!(static CALLS: Cell<u32> = const { Cell::new(0) });
        let is_due = CALLS.replace(CALLS.get().wrapping_add(1)).is_multiple_of(POLL_EVERY);
        if is_due { self.progress(via) } else { Ok(()) }
    }

    /// Makes one round of progress. A loss is left to the calls that need the lost rank.
    pub(crate) fn progress(&self, via: &mut Via<'_>) -> Result<()> {
        if via.is_bound() {
            self.engine().drive_shared();
        }
        via.with(self.engine(), |context| match context.progress() {
            Ok(_) | Err(ferry_btl::Error::PeerLost { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        })
    }
}
