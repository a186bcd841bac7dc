//! A peer's side of exposed memory.

use super::directory::{self, Page, Pin};
use super::{SharedMemory, check_bounds};
use crate::engine::{OWN_MEMORY, Peer};
use crate::rdma::{Rail, RemoteKeys};
use crate::{Engine, Error, Rank, Result};
use std::any::Any;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Names a [`Region`](crate::Region) to any rank. It is plain bytes: send it any way you like. Their
/// number may differ between releases.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct RemoteKey {
    pub(crate) engine: u64,
    pub(crate) address: u64,
    pub(crate) len: u64,
    pub(crate) slot: u32,
    pub(crate) generation: u32,
}

impl RemoteKey {
    /// The size of the region in bytes.
    pub fn size(&self) -> usize {
        self.len as usize
    }

    /// Where the region starts in its owner's address space.
    pub fn address(&self) -> usize {
        self.address as usize
    }

    /// Whether it names a payload that is offered to its receivers, who may only read it.
    pub(crate) fn is_offer(&self) -> bool {
        !self.is_device() && self.generation & directory::OFFER != 0
    }
}

/// A region of some rank, ready to be accessed. Make it once and share it between threads:
/// making it may map memory.
#[derive(Clone)]
pub struct Remote {
    /// Null unless this process can load and store the region.
    mapped: *mut u8,
    /// Points into `page`; null if there is none.
    generation: *const AtomicU32,
    pub(crate) key: RemoteKey,
    /// The lane that mapped it.
    pub(crate) lane: usize,
    pub(crate) peer: Arc<Peer>,
    /// The engine that `peer` belongs to.
    pub(crate) opened_by: u64,
    /// `None` in an engine that has no NIC.
    pub(crate) nic_keys: Option<Arc<RemoteKeys>>,
    /// The NIC that applies its 64-bit atomics, in place of a CPU.
    pub(crate) atomics_on: Option<Rail>,
    /// The token of the [`ErrorOwner`](crate::ErrorOwner) that has claimed it, or 0.
    pub(crate) owner: u32,
    page: Option<Arc<Page>>,
    _memory: Option<Arc<dyn Any + Send + Sync>>,
}

// SAFETY: both pointers are to memory that other fields keep mapped.
unsafe impl Send for Remote {}
// SAFETY: as above.
unsafe impl Sync for Remote {}

impl Engine {
    /// Opens the region that `key` names. This is a local act.
    pub fn remote(&self, key: RemoteKey) -> Result<Remote> {
        if key.is_offer() {
            return Err(Error::Invalid(
                "no region has this key; pass on its bytes unchanged".into(),
            ));
        }
        self.remote_or_offer(key)
    }

    pub(crate) fn remote_or_offer(&self, key: RemoteKey) -> Result<Remote> {
        crate::fork::check()?;
        let peer = self.peers.with_engine(key.engine).ok_or_else(|| {
            Error::Invalid("this key is from no known engine; add its owner as a peer first".into())
        })?;
        let (slot, stale) = (key.slot as usize, Error::Stale { rank: peer.rank });
        let mut remote = Remote {
            mapped: null_mut(),
            generation: null(),
            key,
            lane: OWN_MEMORY,
            peer: peer.clone(),
            opened_by: self.id,
            nic_keys: self.regions.nics.exist().then(Arc::default),
            atomics_on: None,
            owner: 0,
            page: None,
            _memory: None,
        };
        if key.is_device() {
            return Ok(remote);
        }
        let describes = |address, len| (address, len) == (key.address, key.len);
        if key.engine == self.id {
            let regions = self.regions.read();
            let memory = regions.get(key.slot, key.generation).map(|found| found.memory.clone());
            drop(regions);
            let memory =
                memory.filter(|memory| describes(memory.address as u64, memory.len as u64));
            let memory = memory.ok_or(stale)?;
            remote.page = Some(self.regions.page(slot));
            remote.mapped = memory.address;
            remote._memory = Some(memory);
        } else if let Some(directory) = peer.directory(self)
            && let Some(page) = directory.page(key.engine, slot)
        {
            let pin = page.pin(slot, key.generation);
            let facts = pin.as_ref().map(Pin::facts);
            let facts = facts.filter(|facts| describes(facts.address, facts.len)).ok_or(stale)?;
            // Out of descriptors or of address space, the slower ways still reach it.
            if facts.key.holds(key.size())
                && let Ok(memory) = SharedMemory::open(&facts.key)
            {
                (remote.lane, remote.mapped) = (directory.lane, memory.as_ptr());
                remote._memory = Some(Arc::new(memory));
            }
            drop(pin);
            remote.page = Some(page);
        }
        if let Some(page) = &remote.page {
            remote.generation = page.generation(slot);
        }
        Ok(remote)
    }
}

impl Remote {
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
        (!self.mapped.is_null()).then_some(self.mapped)
    }

    /// Whether its owner is known to have dropped it. On one host that is known at once; between
    /// hosts, and of a device's memory, only an operation finds out.
    #[inline]
    pub fn is_stale(&self) -> bool {
        // SAFETY: `page` keeps the word mapped.
        unsafe { self.generation.as_ref() }
            .is_some_and(|now| now.load(Relaxed) != self.key.generation)
    }

    /// Checks an access, and returns its address if the region is mapped.
    #[inline]
    pub(crate) fn locate(&self, offset: usize, len: usize) -> Result<Option<*mut u8>> {
        check_bounds(offset, len, self.len())?;
        if self.is_stale() {
            return Err(self.stale());
        }
        Ok(self.as_ptr().map(|start| start.wrapping_add(offset)))
    }

    pub(crate) fn with_atomics_on(&self, rail: Rail) -> Self {
        Self { atomics_on: Some(rail), ..self.clone() }
    }

    /// Whether [`Self::pin`] can succeed at all.
    pub(crate) fn is_listed(&self) -> bool {
        self.page.is_some()
    }

    pub(crate) fn pin(&self) -> Result<Pin<'_>> {
        let page = self.page.as_ref();
        let pin = page.and_then(|page| page.pin(self.key.slot as usize, self.key.generation));
        pin.ok_or_else(|| self.stale())
    }

    #[cold]
    fn stale(&self) -> Error {
        Error::Stale { rank: self.rank() }
    }
}

impl std::fmt::Debug for Remote {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Remote").field(&self.rank()).field(&self.key).finish()
    }
}
