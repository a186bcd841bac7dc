//! One rank of a window, as an origin sees it.

use super::epoch::Access;
use super::memory::Recent;
use super::{Flavor, RawWindow};
use crate::control::Control;
use crate::{Error, Result};
use ferry_btl::{Rank, Remote, RemoteKey, SharedKey, SharedMemory};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Arc, OnceLock};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// What each rank tells the others when the window is made.
#[derive(Clone, Copy, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct Facts {
    /// The region with the control page, and with the data unless the caller brought that.
    pub(super) segment: RemoteKey,
    /// The file behind that region, if any.
    pub(super) file: SharedKey,
    /// The caller's memory.
    pub(super) data: RemoteKey,
    pub(super) control_offset: usize,
    pub(super) data_offset: usize,
    pub(super) size: usize,
    pub(super) unit: usize,
    /// 1 if it serves calls even while it computes.
    pub(super) has_progress_thread: usize,
}

/// Memory of a window that the engine reaches.
pub(super) struct Piece {
    pub(super) remote: Remote,
    /// The offset in the window of the region's first byte.
    pub(super) start: isize,
}

pub(super) struct Target {
    /// Null unless this process can load and store the data.
    pub(super) base: *mut u8,
    pub(super) size: usize,
    /// The size, or 0 if no access may do without a context.
    pub(super) size_at_once: usize,
    pub(super) unit: usize,
    pub(super) access: Access,
    /// `None` unless this process maps it.
    pub(super) control: Option<Control>,
    pub(super) place: usize,
    pub(super) peer: Rank,
    /// Where calls go.
    pub(super) segment: Remote,
    /// `None` in a dynamic window.
    pub(super) data: Option<Piece>,
    /// The same, for the atomics of its NIC; opened on first use.
    pub(super) by_nic: OnceLock<Remote>,
    /// In a dynamic window on this host.
    pub(super) recent: Recent,
    /// Whether any short operation may be a call: no mapping or setting says otherwise.
    pub(super) takes_calls: bool,
    /// The thread that last sent it an accumulate.
    pub(super) last_accumulator: AtomicU64,
    /// An epoch ended with requests unacknowledged, which later operations must not overtake.
    pub(super) has_trailing_requests: AtomicBool,
    /// Some transfer has taken a lane that calls could overtake.
    pub(super) has_used_rdma: AtomicBool,
    /// Whether a flush serves peers now and then, because its caller may be spinning.
    pub(super) polls_on_flush: bool,
    _file: Option<Arc<SharedMemory>>,
}

// SAFETY: the pointer is to memory that the window keeps mapped, and is never made a reference.
unsafe impl Send for Target {}
// SAFETY: as above.
unsafe impl Sync for Target {}

impl RawWindow {
    #[inline]
    pub(super) fn opened(&self, rank: usize) -> Option<&Arc<Target>> {
        self.targets.get(rank)?.get()
    }

    #[inline]
    pub(super) fn target(&self, rank: usize) -> Result<&Arc<Target>> {
        self.opened(rank).map_or_else(|| self.open(rank), Ok)
    }

    #[inline]
    pub(super) fn check_rank(&self, rank: usize) -> Result<()> {
        if rank < self.size() { Ok(()) } else { Err(Error::NoSuchRank { rank, size: self.size() }) }
    }

    #[cold]
    fn open(&self, place: usize) -> Result<&Arc<Target>> {
        self.check_rank(place)?;
        let (facts, engine, peer) = (&self.facts[place], self.engine(), self.peer(place));
        let (segment, file) = match &self.own.shared {
            Some((segment, file)) => (segment.clone(), Some(file.clone())),
            None => {
                // A file that cannot be mapped is still reached by calls.
                let is_near = facts.file.holds(facts.size) && engine.shares_host_with(peer)?;
                let file = is_near.then(|| SharedMemory::open(&facts.file).ok());
                (engine.remote(facts.segment)?, file.flatten().map(Arc::new))
            }
        };
        let segment = self.failures.claim(segment);
        let mapped = file.as_ref().map(|file| file.as_ptr()).or(segment.as_ptr());
        let inside = |offset| mapped.map_or(null_mut(), |start| start.wrapping_add(offset));
        let (data, base) = match self.flavor {
            Flavor::Dynamic => (None, null_mut()),
            Flavor::Create => {
                let remote = self.failures.claim(engine.remote(facts.data)?);
                let base = remote.as_ptr().unwrap_or(null_mut());
                (Some(Piece { remote, start: 0 }), base)
            }
            Flavor::Allocate | Flavor::Shared => {
                let piece = Piece { remote: segment.clone(), start: -(facts.data_offset as isize) };
                (Some(piece), inside(facts.data_offset))
            }
        };
        let serves_itself = self.facts[self.rank()].has_progress_thread == 0;
        let must_ask_way =
            mapped.is_some() && engine.config().get("cma_threshold").is_some_and(|it| it != "auto");
        let target = Arc::new(Target {
            base,
            size: facts.size,
            size_at_once: if base.is_null() || !self.skips_context { 0 } else { facts.size },
            unit: facts.unit,
            access: Access::default(),
            // SAFETY: the owner made a control page there, and this target keeps the mapping.
            control: unsafe { Control::at(inside(facts.control_offset), self.size()) },
            place,
            peer,
            segment,
            data,
            by_nic: OnceLock::new(),
            recent: Recent::default(),
            takes_calls: base.is_null() && place != self.rank() && !must_ask_way,
            last_accumulator: AtomicU64::new(0),
            has_trailing_requests: AtomicBool::new(false),
            has_used_rdma: AtomicBool::new(false),
            polls_on_flush: place == self.rank() || serves_itself,
            _file: file,
        });
        Ok(self.targets[place].get_or_init(|| target))
    }
}
