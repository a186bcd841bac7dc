//! Windows as MPI has them: open-ended epochs that belong to the process, and operations on raw
//! pointers. For C, and for runtimes.

mod epochs;
mod operations;

pub use crate::memory::Part;
pub use crate::op::{Bytes, Items, Place};
pub use crate::sync::Assertions;
pub use crate::{Flavor, Lock};

use crate::members::Members;
use crate::memory::{Attached, Descriptor, Exposed, LocalMemory, exchange};
use crate::service::WindowService;
use crate::sync::{Active, Epoch, Passive};
use crate::target::{Settings, Targets, agree_on_nics};
use crate::{Error, Hints, Result, Via};
use ferry_btl::report;
use ferry_btl::{Context, Engine, Group, Region};
use parking_lot::Mutex;
use std::sync::Arc;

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
    epoch: Epoch,
    passive: Passive,
    active: Active,
    /// Its accumulates may race with other accesses of the same process.
    allows_races: bool,
    hints: Mutex<Hints>,
    group: Group,
    /// It is dropped last, since the rest points into it.
    memory: LocalMemory,
}

impl RawWindow {
    /// Makes a window. Collective over `group`, which it no longer needs afterwards.
    pub fn new(mut via: Via<'_>, group: &Group, part: Part, hints: &Hints) -> Result<Self> {
        let own = group.duplicate();
        via.with(group.engine(), |context| Self::assemble(context, own, part, hints.clone()))
    }

    /// Takes the place of [`Self::new`] on a rank that cannot call it, so that it fails on the others
    /// too, with `cause` as the reason. Returns that.
    pub fn decline(mut via: Via<'_>, group: &Group, cause: Error) -> Error {
        let (group, failure) = (&group.duplicate(), Err::<Descriptor, _>(cause.clone()));
        via.with(group.engine(), |context| exchange(context, group, failure)).err().unwrap_or(cause)
    }

    fn assemble(context: &mut Context, group: Group, part: Part, hints: Hints) -> Result<Self> {
        let (memory, parts) = LocalMemory::new(context, &group, part, &hints)?;
        let (engine, flavor) = (group.engine().clone(), part.flavor);
        let members = Members { engine, rank: group.rank(), peers: group.members().into() };
        let is_lock_free = parts.iter().all(|part| part.is_lock_free != 0);
        if let Some(segment) = memory.segment.as_ref().filter(|_| flavor != Flavor::Shared) {
            segment.set_service(Arc::new(WindowService::new(
                members.clone(),
                &memory,
                is_lock_free,
            )));
            // Nobody may call before the service is there.
            group.barrier(context)?;
        }
        // The pieces of a dynamic window come too late to be agreed on.
        let may_use_nics = is_lock_free && matches!(flavor, Flavor::Allocate | Flavor::Create);
        let is_on = |key| group.engine().config().get(key).is_some_and(|it| it == "on");
        let settings = Settings {
            flavor,
            is_lock_free,
            uses_nics: may_use_nics && agree_on_nics(context, &group, &parts)?,
            is_ordered: !hints.is("accumulate_ordering", "none"),
            is_mostly_mapped: group.on_this_host().len() == group.size()
                && parts.iter().all(|part| {
                    part.is_mappable != 0 || flavor == Flavor::Create && part.size == 0
                }),
            is_crowded: parts.iter().any(|part| part.is_crowded != 0),
            counts: is_on("stats"),
            has_progress_thread: is_on("progress_thread"),
        };
        let epoch = Epoch::new(Targets::new(members, settings, &memory, parts), memory.control);
        let (passive, active) = <(Passive, _)>::default();
        passive.set_no_locks(hints.is("no_locks", "on"));
        let (hints, allows_races) = (hints.into(), false);
        Ok(Self { epoch, passive, active, allows_races, hints, group, memory })
    }

    /// This process's place in the window's group.
    #[inline]
    pub fn rank(&self) -> usize {
        self.group.rank()
    }

    /// The number of ranks in the window's group.
    #[inline]
    pub fn size(&self) -> usize {
        self.epoch.targets.len()
    }

    /// Where its memory comes from.
    pub fn flavor(&self) -> Flavor {
        self.epoch.origin().settings.flavor
    }

    /// The engine that it belongs to.
    #[inline]
    pub fn engine(&self) -> &Engine {
        self.epoch.origin().engine()
    }

    /// The hints in effect.
    pub fn hints(&self) -> Hints {
        self.hints.lock().clone()
    }

    /// Makes or takes back the promise never to lock the window. It is a local act.
    pub fn set_no_locks(&self, no_locks: bool) -> Result<()> {
        let mut hints = self.hints.lock();
        if hints.is("no_locks", "on") != no_locks {
            *hints = hints.clone().with(&format!("no_locks={no_locks}"))?;
        }
        self.passive.set_no_locks(no_locks);
        Ok(())
    }

    /// The part of `rank`. A dynamic window's parts are empty.
    pub fn extent(&self, rank: usize) -> Result<Extent> {
        let target = self.epoch.targets.get(rank)?;
        Ok(Extent { base: target.base, size: target.size, unit: target.unit })
    }

    /// The first byte of this rank's part, even if that is a GPU's. A dynamic window has none.
    pub fn base(&self) -> *mut u8 {
        if let Exposed::Fixed(base, _) = self.memory.exposed { base } else { std::ptr::null_mut() }
    }

    /// The part of `rank`, or else the first that is not empty. A part that this process cannot load
    /// and store counts as empty. It is not for a dynamic window.
    pub fn shared_query(&self, rank: Option<usize>) -> Result<Extent> {
        if self.flavor() == Flavor::Dynamic {
            return Err(Error::WrongFlavor { call: "shared_query", flavor: Flavor::Dynamic });
        }
        let reachable = |rank| {
            self.extent(rank)
                .map(|it| Extent { size: if it.base.is_null() { 0 } else { it.size }, ..it })
        };
        if let Some(rank) = rank {
            return reachable(rank);
        }
        let parts = &self.epoch.targets.descriptors;
        let mut candidates = (0..self.size()).filter(|&rank| parts[rank].size > 0).map(reachable);
        let first = candidates.find(|part| !matches!(part, Ok(Extent { size: 0, .. })));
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
        work: impl FnOnce(*mut u8) -> ferry_btl::Result<()>,
    ) -> Result<()> {
        let (rank, view) = (self.rank(), self.memory.exposed.view());
        let Descriptor { size, unit, .. } = self.epoch.targets.descriptors[rank];
        let start = displacement.checked_mul(unit).and_then(|start| isize::try_from(start).ok());
        let span = start.and_then(|start| Some(start..start.checked_add_unsigned(len)?));
        let span = span.ok_or(Error::Overflow)?;
        let base = match view.base_of(span.clone()) {
            _ if len == 0 => return Ok(()),
            Some(base) => base,
            None if self.flavor() == Flavor::Dynamic => return Err(Error::NotAttached),
            None => return Err(Error::OutOfRange { rank, span, size }),
        };
        ferry_btl::full_fence();
        work(base.wrapping_offset(span.start))?;
        ferry_btl::full_fence();
        Ok(())
    }

    fn attached(&self, call: &'static str) -> Result<&Attached> {
        match &self.memory.exposed {
            Exposed::Attached(attached) => Ok(attached),
            Exposed::Fixed(..) => Err(Error::WrongFlavor { call, flavor: self.flavor() }),
        }
    }

    /// Exposes memory in a dynamic window, at the displacement that is its address. The same piece
    /// may be attached again, and then needs as many detaches; any other overlap is an error.
    ///
    /// # Safety
    /// The memory is readable and writable, and no Rust reference points into it, until it is
    /// detached or the window dropped. This process does not access it while it is being detached.
    pub unsafe fn attach(&self, base: *mut u8, size: usize) -> Result<()> {
        // SAFETY: the caller's promise.
        self.attached("attach")?
            .attach(base as usize, unsafe { self.engine().register(base, size) }?)
    }

    pub(crate) fn attach_region(&self, start: usize, region: Region) -> Result<()> {
        self.attached("attach")?.attach(start, region)
    }

    /// Undoes one [`attach`](Self::attach). On return no peer is accessing the memory, unless that is
    /// [mappable](ferry_btl::MappableMemory).
    pub fn detach(&self, base: *const u8) -> Result<()> {
        self.detach_region(base as usize, drop).map(drop)
    }

    /// If that was its last attachment, `end` gets the region, and drops it.
    pub(crate) fn detach_region<T>(
        &self,
        start: usize,
        end: impl FnOnce(Region) -> T,
    ) -> Result<Option<T>> {
        self.attached("detach")?.detach(start, &self.memory.control, end)
    }

    /// Waits until every rank has called it, after which the window is only good for dropping.
    /// While an epoch is open it fails at once, and the window stays usable.
    pub fn free(&self, mut via: Via<'_>) -> Result<()> {
        self.check_nothing_is_open("free")?;
        let drained = via.drain(self.engine(), None, false);
        via.with(self.engine(), |context| Ok(self.group.barrier(context)?))?;
        self.epoch.origin().errors.take(|_| true).and(drained)
    }
}

impl Drop for RawWindow {
    fn drop(&mut self) {
        if self.engine().check_process().is_ok()
            && let Err(mistake) = self.check_nothing_is_open("dropping a window")
        {
            report::error(mistake);
            self.passive.abandon(&self.epoch);
        }
    }
}

impl std::fmt::Debug for RawWindow {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Window({:?}, rank {} of {})", self.flavor(), self.rank(), self.size())
    }
}
