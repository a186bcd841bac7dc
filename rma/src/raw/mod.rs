//! Windows as MPI has them: open-ended epochs that belong to the process, and operations on raw
//! pointers. For C, and for runtimes.

mod create;
pub(crate) mod data;
mod epoch;
mod failures;
mod memory;
pub(crate) mod service;
mod target;
mod users;

pub use create::Part;
pub use data::{Bytes, Items, Place};
pub use epoch::{Assertions, Lock};
pub(crate) use memory::page_size;

use crate::control::Control;
use crate::{Error, Hints, Result, Via};
use ferry_btl::{Engine, Group};
use parking_lot::Mutex;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use target::{Facts, Target};

/// Where the memory of a window comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flavor {
    /// The engine allocates each rank's part.
    Allocate,
    /// Each rank brings its own.
    Create,
    /// The engine allocates one piece, which every rank can load and store.
    Shared,
    /// Each rank attaches and detaches pieces as it goes.
    Dynamic,
}

/// One rank's part of a window, as this process sees it.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Extent {
    /// Its first byte; null if this process cannot load and store it.
    pub base: *mut u8,
    /// Its size in bytes.
    pub size: usize,
    /// The bytes in one unit of displacement.
    pub unit: usize,
}

/// A window. Any number of threads may use it at once.
///
/// End it with [`free`](Self::free). Merely dropping it waits for nobody: peers that still use it
/// get errors.
pub struct RawWindow {
    /// By place, each opened on first use.
    targets: Box<[OnceLock<Arc<Target>>]>,
    epoch: epoch::State,
    /// False if every access must be counted, which takes a context.
    skips_context: bool,
    /// Single elements are updated by the CPU's atomics, and not under stripes.
    is_lock_free: bool,
    /// Those that fill an aligned word are updated by NICs instead.
    uses_nics: bool,
    /// Its accumulates may race with other accesses of the same process.
    allows_races: bool,
    is_ordered: bool,
    is_on_one_host: bool,
    no_locks: AtomicBool,
    flavor: Flavor,
    users: users::Users,
    failures: failures::Failures,
    control: Control,
    facts: Box<[Facts]>,
    found: memory::Found,
    hints: Mutex<Hints>,
    group: Group,
    own: create::Own,
}

impl RawWindow {
    /// This process's place in the window's group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.group.rank()
    }

    /// The number of ranks in the window's group.
    #[inline]
    pub fn size(&self) -> usize {
        self.targets.len()
    }

    /// Where its memory comes from.
    pub fn flavor(&self) -> Flavor {
        self.flavor
    }

    /// The engine that it belongs to.
    #[inline]
    pub fn engine(&self) -> &Engine {
        self.group.engine()
    }

    /// The hints in effect.
    pub fn hints(&self) -> Hints {
        self.hints.lock().clone()
    }

    /// Makes or takes back the promise never to lock the window. It is a local act.
    pub fn set_no_locks(&self, no_locks: bool) -> Result<()> {
        let mut hints = self.hints.lock();
        *hints = hints.clone().with(&format!("no_locks={no_locks}"))?;
        self.no_locks.store(no_locks, Relaxed);
        Ok(())
    }

    /// The part of `rank`. A dynamic window's parts are empty.
    pub fn extent(&self, rank: usize) -> Result<Extent> {
        let target = self.target(rank)?;
        Ok(Extent { base: target.base, size: target.size, unit: target.unit })
    }

    /// The part of `rank`, or else the first that is not empty. A part that this process cannot load
    /// and store counts as empty. It is not for a dynamic window.
    pub fn shared_query(&self, rank: Option<usize>) -> Result<Extent> {
        if self.flavor == Flavor::Dynamic {
            return Err(Error::WrongFlavor { call: "shared_query", flavor: self.flavor });
        }
        let reachable = |rank| {
            self.extent(rank)
                .map(|it| Extent { size: if it.base.is_null() { 0 } else { it.size }, ..it })
        };
        if let Some(rank) = rank {
            return reachable(rank);
        }
        let candidates = (0..self.size()).filter(|&rank| self.facts[rank].size > 0);
        let first =
            candidates.map(reachable).find(|part| !matches!(part, Ok(Extent { size: 0, .. })));
        first.unwrap_or_else(|| reachable(0))
    }

    /// For the safe API, whose callers cannot promise to keep their threads apart.
    pub(crate) fn allowing_races(mut self) -> Self {
        self.allows_races = true;
        self
    }

    /// Lends the address of `len` bytes of this rank's part, from `displacement` on.
    pub(crate) fn with_own(
        &self,
        displacement: usize,
        len: usize,
        work: impl FnOnce(*mut u8),
    ) -> Result<()> {
        let (own, pieces) = (self.extent(self.rank())?, self.own.attached.read());
        let start =
            displacement.checked_mul(own.unit).and_then(|start| isize::try_from(start).ok());
        let span = start.and_then(|start| Some(start..start.checked_add_unsigned(len)?));
        let span = span.ok_or(Error::Overflow)?;
        let base = match self.flavor {
            _ if len == 0 => return Ok(()),
            Flavor::Dynamic => pieces.base_of(span.clone()).ok_or(Error::NotAttached)?,
            _ if span.end as usize <= own.size => own.base,
            _ => return Err(Error::OutOfRange { rank: self.rank(), span, size: own.size }),
        };
        ferry_btl::full_fence();
        work(base.wrapping_offset(span.start));
        ferry_btl::full_fence();
        Ok(())
    }

    fn require(&self, flavor: Flavor, call: &'static str) -> Result<()> {
        if self.flavor == flavor {
            Ok(())
        } else {
            Err(Error::WrongFlavor { call, flavor: self.flavor })
        }
    }

    /// Waits until every rank has called it, after which the window is only good for dropping.
    /// While an epoch is open it fails at once, and the window stays usable.
    pub fn free(&self, mut via: Via<'_>) -> Result<()> {
        self.check_nothing_is_open("free")?;
        let drained = via.drain(self.engine(), None, false);
        via.with(self.engine(), |context| Ok(self.group.barrier(context)?))?;
        self.failures.take_any().and(drained)
    }

    #[inline]
    fn peer(&self, place: usize) -> ferry_btl::Rank {
        self.group.members()[place]
    }

    /// Whether every part is mapped, as far as the transports allow.
    #[inline]
    fn is_mostly_mapped(&self) -> bool {
        self.is_on_one_host && matches!(self.flavor, Flavor::Allocate | Flavor::Shared)
    }

    fn is_lost(&self, place: usize) -> bool {
        is_lost(self.engine(), self.group.members(), place)
    }
}

fn is_lost(engine: &Engine, members: &[ferry_btl::Rank], place: usize) -> bool {
    let verdict = members.get(place).map(|&rank| engine.check_peer(rank));
    matches!(verdict, Some(Err(ferry_btl::Error::PeerLost { .. })))
}

impl Drop for RawWindow {
    fn drop(&mut self) {
        self.abandon_epochs();
    }
}

impl std::fmt::Debug for RawWindow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Window({:?}, rank {} of {})", self.flavor, self.rank(), self.size())
    }
}
