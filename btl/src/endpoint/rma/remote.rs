//! A peer's side of exposed memory.

use super::keys::Keys;
use crate::base::counters::OWN_MEMORY;
use crate::base::{Direction, Error, Rank, Result, fork};
use crate::endpoint::routes::Rail;
use crate::endpoint::{Peer, Process};
use crate::memory::{Mapping, Pin};
use crate::wire::{RemoteKey, Request};
use std::sync::Arc;

/// A region of some rank, ready to be accessed. Make it once and share it between threads:
/// making it may map memory.
#[derive(Clone)]
pub struct Remote {
    pub(crate) mapping: Mapping,
    pub(crate) key: RemoteKey,
    /// The lane that counts its mapped accesses.
    pub(crate) lane: usize,
    pub(crate) peer: Arc<Peer>,
    /// The engine that `peer` belongs to.
    pub(crate) opened_by: u64,
    /// `None` for host memory in an engine that has no NIC.
    pub(crate) keys: Option<Arc<Keys>>,
    /// The NIC that applies its 64-bit atomics, in place of a CPU.
    pub(crate) atomics_on: Option<Rail>,
    /// The token of the [`ErrorOwner`](crate::endpoint::ErrorOwner) that has claimed it, or 0.
    pub(crate) owner: u32,
    allows_waking: bool,
}

impl Remote {
    /// Opens a region that the embedder has named, and so no offered payload.
    pub(crate) fn open(process: &Process, key: RemoteKey) -> Result<Self> {
        if key.is_offer() {
            return Err(Error::Invalid(
                "no region has this key; pass on its bytes unchanged".into(),
            ));
        }
        Self::open_any(process, key)
    }

    pub(crate) fn open_any(process: &Process, key: RemoteKey) -> Result<Self> {
        fork::check()?;
        let peer = process.peers.with_engine(key.engine).ok_or_else(|| {
            Error::Invalid("this key is from no known engine; add its owner as a peer first, unless that has gone".into())
        })?;
        let (lane, mapping) = if key.engine == process.id {
            (OWN_MEMORY, Mapping::of_own(&process.regions, key))
        } else if let Some(directory) = peer.directory(process) {
            let attacher = process.regions.attacher.as_ref();
            let mapping = Mapping::of_peer(directory, attacher, key);
            let used = attacher.filter(|_| mapping.as_ref().is_some_and(Mapping::is_attached));
            (used.map_or(directory.lane, |it| it.lane), mapping)
        } else {
            (OWN_MEMORY, Some(Mapping::NONE))
        };
        let mapping = mapping.ok_or(Error::Stale { rank: peer.rank })?;
        let keys = (process.regions.nics.exist() || key.is_device()).then(Arc::default);
        Ok(Self {
            mapping,
            key,
            lane,
            peer,
            opened_by: process.id,
            keys,
            atomics_on: None,
            owner: 0,
            allows_waking: false,
        })
    }

    /// The rank that owns the region.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.peer.rank
    }

    /// The key that it was opened with.
    pub fn key(&self) -> RemoteKey {
        self.key
    }

    /// Its size in bytes.
    #[inline]
    pub fn len(&self) -> usize {
        self.key.len as usize
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its first byte, if this process can load and store it. Valid while this handle lives.
    #[inline]
    pub fn as_ptr(&self) -> Option<*mut u8> {
        Some(self.mapping.address).filter(|address| !address.is_null())
    }

    /// Whether its owner is known to have dropped it. On one host that is known at once; between
    /// hosts only an operation finds out.
    #[inline]
    pub fn is_stale(&self) -> bool {
        self.mapping.is_stale(&self.key)
    }

    /// The same region, where a burst of short puts may go to a neighbour's progress thread if that is
    /// quicker than a kernel copy. Its flush then waits for an owner that is stopped.
    pub fn allow_waking(self) -> Self {
        Self { allows_waking: true, ..self }
    }

    /// Whether a put may take either handle.
    #[inline]
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let traits = |it: &Self| (it.key, it.owner, it.opened_by, it.allows_waking);
        traits(self) == traits(other)
    }

    #[inline]
    pub(crate) fn may_wake(&self) -> bool {
        self.allows_waking && self.peer.has_progress_thread()
    }

    /// Checks an access, and returns its address if the region is mapped.
    #[inline]
    pub(crate) fn locate(&self, offset: usize, len: usize) -> Result<Option<*mut u8>> {
        self.key.check_bounds(offset, len)?;
        if self.is_stale() {
            return Err(self.stale());
        }
        Ok(self.as_ptr().map(|start| start.wrapping_add(offset)))
    }

    /// The owner checks this too.
    #[inline]
    pub(crate) fn check_direction(&self, direction: Direction) -> Result<()> {
        match direction {
            Direction::Put if self.key.is_read_only() => Err(Error::ReadOnly { rank: self.rank() }),
            _ => Ok(()),
        }
    }

    /// Fails unless a context of this engine may start operations on it.
    #[inline]
    pub(crate) fn check_opener(&self, process: &Process) -> Result<()> {
        fork::check()?;
        if self.opened_by == process.id {
            return Ok(());
        }
        Err(Error::Invalid("this remote region was opened by another engine".into()))
    }

    /// A request for it, with no body and no reply.
    #[inline]
    pub(crate) fn request(&self, verb: u16, offset: usize) -> Request {
        let (offset, slot, generation) = (offset as u64, self.key.slot(), self.key.generation);
        Request { offset, slot, generation, verb, token: self.owner, ..Request::default() }
    }

    pub(crate) fn with_atomics_on(&self, rail: Rail) -> Self {
        Self { atomics_on: Some(rail), ..self.clone() }
    }

    pub(crate) fn pin(&self) -> Result<Pin<'_>> {
        self.mapping.pin(&self.key).ok_or_else(|| self.stale())
    }

    #[cold]
    pub(crate) fn stale(&self) -> Error {
        Error::Stale { rank: self.rank() }
    }
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Remote").field(&self.rank()).field(&self.key).finish()
    }
}
