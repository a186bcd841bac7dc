//! The ranks of a window as an origin sees them, and how an operation reaches one.
//!
//! Mapped memory is loaded and stored. Anything else becomes the engine's puts, gets, atomics and
//! calls, as its datatype and its atomicity require. The engine chooses the lane for each.

mod access;
mod calls;
mod device;
mod dynamic;
mod errors;
mod mapped;
mod nic;
mod senders;
mod start;

pub use access::Lock;
pub(crate) use access::{Access, Stage};
pub(crate) use errors::claim_for_unlock;
pub(crate) use mapped::Mapped;
pub(crate) use nic::agree_on_nics;
pub(crate) use senders::Outstanding;

use crate::control::Control;
use crate::members::Members;
use crate::memory::{Descriptor, Exposed, LocalMemory};
use crate::op::wire::LockRequest;
use crate::{Error, Flavor, Result, Via};
use ferry_btl::{Engine, Rank, Remote, SharedMemory};
use parking_lot::Mutex;
use std::ptr::null_mut;
use std::sync::{Arc, OnceLock};

/// What is fixed when a window is made.
#[derive(Clone, Copy)]
pub(crate) struct Settings {
    pub(crate) flavor: Flavor,
    /// Single elements are updated by the CPU's atomics, and not under stripes.
    pub(crate) is_lock_free: bool,
    /// Elements that fill an aligned word are updated by NICs instead.
    pub(crate) uses_nics: bool,
    /// The accumulates of different threads keep their order.
    pub(crate) is_ordered: bool,
    /// Every part is mapped, as far as the transports allow.
    pub(crate) is_mostly_mapped: bool,
    /// Some member shares its CPU with other ranks.
    pub(crate) is_crowded: bool,
    /// Accesses that take no context are counted in the engine's statistics.
    pub(crate) counts: bool,
    pub(crate) has_progress_thread: bool,
}

/// This process as the origin of a window's operations. Every target has a copy.
#[derive(Clone)]
pub(crate) struct Origin {
    pub(crate) members: Members,
    pub(crate) settings: Settings,
    pub(crate) errors: errors::Errors,
    pub(crate) senders: Arc<senders::Senders>,
}

impl Origin {
    #[inline(always)]
    pub(crate) fn engine(&self) -> &Engine {
        &self.members.engine
    }

    /// Waits for the operations toward one peer, or all, and returns the first error of those that
    /// are this window's. With `local`, it waits only until they no longer use their buffers.
    #[inline]
    pub(crate) fn drain(&self, via: &mut Via<'_>, peer: Option<Rank>, local: bool) -> Result<()> {
        let drained = via.drain(self.engine(), peer, local);
        match self.errors.is_empty() {
            true => drained,
            false => self.errors.take_covered(self.engine(), via, peer).and(drained),
        }
    }
}

/// Memory of a window that the engine reaches.
struct Piece {
    remote: Remote,
    /// The offset in the window of the region's first byte.
    start: isize,
}

pub(crate) struct Target {
    /// Null unless this process can load and store the data.
    pub(crate) base: *mut u8,
    pub(crate) size: usize,
    /// The size if the data is mapped, and else 0.
    mapped_size: usize,
    /// The same, but 0 in a process with a GPU, whose buffers must be looked at first.
    unchecked_size: usize,
    pub(crate) unit: usize,
    /// That of the part's end, rounded down.
    last_displacement: usize,
    pub(crate) access: Access,
    /// The data is mapped, and a flush need not serve peers for a caller that spins on it.
    pub(crate) flushes_at_once: bool,
    pub(crate) rank: usize,
    pub(crate) peer: Rank,
    /// `None` unless this process maps it.
    pub(crate) control: Option<Control>,
    /// Where calls go.
    pub(crate) segment: Remote,
    /// The operations that wait for their lock to be asked for.
    pub(crate) deferred: Mutex<LockRequest>,
    pub(crate) origin: Origin,
    /// `None` in a dynamic window.
    data: Option<Piece>,
    /// The data as the atomics of its NIC reach it; opened on first use.
    nic_data: OnceLock<Remote>,
    pieces: dynamic::PieceCache,
    /// `Some` if the target is this process.
    own: Option<Exposed>,
    /// It is neither this process nor the next rank, which a fence notifies first.
    is_beyond_next: bool,
    last_accumulator: senders::LastAccumulator,
    _file: Option<Arc<SharedMemory>>,
}

// SAFETY: the pointer is to memory that the window keeps mapped, and is never made a reference.
unsafe impl Send for Target {}
// SAFETY: as above.
unsafe impl Sync for Target {}

impl Target {
    #[inline(always)]
    pub(crate) fn is_mapped(&self) -> bool {
        !self.base.is_null()
    }

    /// Whether only the target can tell that an operation's bytes are attached.
    pub(crate) fn may_refuse(&self) -> bool {
        self.data.is_none() && self.control.is_none()
    }
}

/// The targets of a window by rank, each opened on first use.
pub(crate) struct Targets {
    opened: Box<[OnceLock<Arc<Target>>]>,
    pub(crate) origin: Origin,
    pub(crate) descriptors: Vec<Descriptor>,
    exposed: Exposed,
    shared: Option<(Remote, Arc<SharedMemory>)>,
}

impl Targets {
    /// The result must be dropped before `memory`.
    pub(crate) fn new(
        members: Members,
        settings: Settings,
        memory: &LocalMemory,
        descriptors: Vec<Descriptor>,
    ) -> Self {
        Self {
            opened: descriptors.iter().map(|_| OnceLock::new()).collect(),
            origin: Origin {
                members,
                settings,
                errors: Default::default(),
                senders: Arc::default(),
            },
            descriptors,
            exposed: memory.exposed.clone(),
            shared: memory.shared.clone(),
        }
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.opened.len()
    }

    #[inline(always)]
    pub(crate) fn opened(&self, rank: usize) -> Option<&Arc<Target>> {
        self.opened.get(rank)?.get()
    }

    #[inline]
    pub(crate) fn get(&self, rank: usize) -> Result<&Arc<Target>> {
        self.opened(rank).map_or_else(|| self.open(rank), Ok)
    }

    #[inline]
    pub(crate) fn check_rank(&self, rank: usize) -> Result<()> {
        if rank < self.len() { Ok(()) } else { Err(Error::NoSuchRank { rank, size: self.len() }) }
    }

    #[cold]
    fn open(&self, rank: usize) -> Result<&Arc<Target>> {
        self.check_rank(rank)?;
        let (part, Origin { members, settings, errors, .. }) =
            (&self.descriptors[rank], &self.origin);
        let (engine, peer, is_own) = (&members.engine, members.peers[rank], rank == members.rank);
        let (segment, file) = match &self.shared {
            Some((segment, file)) => (segment.clone(), Some(file.clone())),
            None => {
                // A file that cannot be mapped is still reached by calls.
                let is_near = part.file.holds(part.size) && engine.shares_host_with(peer)?;
                let file = is_near.then(|| SharedMemory::open(&part.file).ok());
                (engine.remote(part.segment)?, file.flatten().map(Arc::new))
            }
        };
        let segment = errors.claim(segment);
        let mapped = file.as_ref().map(|file| file.as_ptr()).or(segment.as_ptr());
        let inside = |offset| mapped.map_or(null_mut(), |start| start.wrapping_add(offset));
        let (base, data) = match settings.flavor {
            Flavor::Dynamic => (null_mut(), None),
            flavor if flavor == Flavor::Create || part.is_on_device() => {
                let remote = errors.claim(engine.remote(part.data)?);
                // An accumulate needs the stripes too.
                (mapped.and(remote.as_ptr()).unwrap_or_default(), Some(remote))
            }
            _ => (inside(part.data_offset), Some(segment.clone())),
        };
        let target = Arc::new(Target {
            base,
            size: part.size,
            mapped_size: if base.is_null() { 0 } else { part.size },
            unchecked_size: if base.is_null() || !ferry_btl::device::gpus().is_empty() {
                0
            } else {
                part.size
            },
            unit: part.unit,
            last_displacement: part.size.checked_div(part.unit).unwrap_or(0),
            access: Access::default(),
            flushes_at_once: !base.is_null()
                && (!is_own || settings.is_mostly_mapped)
                && settings.has_progress_thread,
            rank,
            peer,
            // SAFETY: the owner made a control page there, and this target keeps the mapping.
            control: unsafe { Control::at(inside(part.control_offset), self.len()) },
            segment,
            deferred: Mutex::default(),
            origin: self.origin.clone(),
            data: data
                .map(|it| Piece { remote: it.allow_waking(), start: -(part.data_offset as isize) }),
            nic_data: OnceLock::new(),
            pieces: Default::default(),
            own: is_own.then(|| self.exposed.clone()),
            is_beyond_next: !is_own && rank != (members.rank + 1) % self.len(),
            last_accumulator: Default::default(),
            _file: file,
        });
        Ok(self.opened[rank].get_or_init(|| target))
    }
}
