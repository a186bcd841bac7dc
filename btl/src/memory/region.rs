//! The owner's side of exposed memory.

use super::backing::Backing;
use super::{LaneKeys, RegionTable, Service};
use crate::base::bytes::Span;
use crate::base::{Error, MemoryKind, Result, fork};
use crate::device::{self, Stated};
use crate::wire::{RemoteAddress, RemoteKey};
use parking_lot::Mutex;
use std::any::Any;
use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use zerocopy::{FromBytes, IntoBytes};

/// What a key to a [part](Region::share) of a region allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Access {
    /// Only gets.
    ReadOnly,
    /// Puts, gets and atomics.
    ReadWrite,
}

/// Memory that every rank which has its [key](Self::key) may read and write.
///
/// Peers write it at any time, so it is reached by copies, never by references. Dropping it waits
/// for accesses that are under way, even those of a process that is stopped; later ones fail with
/// [`Error::Stale`](crate::Error::Stale).
pub struct Region {
    table: Arc<RegionTable>,
    /// Those that have keys of their own. They end with it, since its memory may.
    parts: Mutex<HashMap<RemoteKey, Self>>,
    /// Before the memory, so that it ends before those addresses can be used again.
    _stated: Option<Stated>,
    memory: Arc<Backing>,
    key: RemoteKey,
}

impl Region {
    pub(crate) fn new(table: &Arc<RegionTable>, memory: Backing) -> Result<Self> {
        let (start, kind) = (memory.address.expose_provenance(), memory.kind);
        let is_stated = kind != MemoryKind::Host && !memory.is_brief && !memory.is_part;
        let stated = is_stated.then(|| Stated::new(start..start + memory.len, kind));
        let memory = Arc::new(memory);
        let (slot, generation) = table.insert(memory.clone())?;
        let (address, len) = (memory.address as u64, memory.len as u64);
        let access = if memory.is_read_only { RemoteKey::READ_ONLY } else { 0 };
        let place = (kind as u32) << RemoteKey::KIND_SHIFT | access | slot as u32;
        let key = RemoteKey { engine: table.engine, address, len, place, generation };
        Ok(Self { table: table.clone(), memory, key, _stated: stated, parts: Mutex::default() })
    }

    /// Exposes memory of any kind that the caller keeps.
    ///
    /// # Safety
    /// The bytes stay valid, for whatever those who get the key may do, until the region is dropped.
    pub(crate) unsafe fn borrow(
        table: &Arc<RegionTable>,
        bytes: Span,
        kind: MemoryKind,
        is_cached: bool,
    ) -> Result<Self> {
        let has_driver = || device::gpus().first().is_some_and(|gpu| gpu.kind == kind);
        if kind != MemoryKind::Host && !has_driver() && !table.nics.take(kind) {
            return Err(kind.cannot("be registered, since neither a GPU nor a NIC of this engine takes it; `ferry doctor` says what is missing"));
        }
        if kind != MemoryKind::Host && bytes.ptr.addr().checked_add(bytes.len).is_none() {
            return Err(kind.cannot("end beyond the address space"));
        }
        Self::new(table, Backing { is_cached, ..Backing::borrowed(bytes, kind) })
    }

    /// Exposes a payload to its receivers, who only read it. If a NIC's registration of it
    /// `is_cached`, a peer that came late would still get in.
    ///
    /// # Safety
    /// The payload stays readable until the region is dropped.
    pub(crate) unsafe fn offer(
        table: &Arc<RegionTable>,
        payload: Span,
        is_cached: bool,
    ) -> Result<Self> {
        let mut memory = Backing::borrowed(payload, device::kind_of(payload.ptr));
        (memory.is_brief, memory.is_cached, memory.is_read_only) = (true, is_cached, true);
        Self::new(table, memory)
    }

    /// Lets no neighbour begin another copy, and returns whether dropping it would wait for none.
    pub(crate) fn withdraw(&self) -> bool {
        fork::is_child() || self.table.withdraw(self.key.slot() as usize)
    }

    /// Keeps the memory for an operation, if that is the engine's to keep.
    pub(crate) fn keeper(&self) -> Box<dyn Send> {
        Box::new(self.memory.clone())
    }

    /// Makes a key to these bytes alone, in which offsets count from the first of them. It works
    /// until it is [revoked](Self::revoke) or the region is dropped.
    ///
    /// This rank refuses any access that the key does not allow. So nobody maps such a part, and no
    /// NIC serves one that is read-only.
    pub fn share(&self, bytes: Range<usize>, access: Access) -> Result<RemoteKey> {
        fork::check()?;
        self.key.check_bounds(bytes.start, bytes.end.wrapping_sub(bytes.start))?;
        let memory =
            Backing::part_of(&self.memory, bytes.start, bytes.len(), access == Access::ReadOnly);
        let part = Self::new(&self.table, memory)?;
        Ok(self.parts.lock().entry(part.key).or_insert(part).key)
    }

    /// Ends a key that [`Self::share`] has made, in the way that dropping a region does.
    pub fn revoke(&self, key: RemoteKey) -> Result<()> {
        fork::check()?;
        let part = self.parts.lock().remove(&key);
        part.map(drop).ok_or_else(|| {
            Error::Invalid("this key is to no part of this region, or is revoked already".into())
        })
    }

    /// Drops it, and returns its items, with all that peers were told is there. The vector that was
    /// [exposed](crate::Engine::expose) comes back without a copy, unless a handle or an operation of
    /// this process still has it.
    pub fn into_vec<T: FromBytes + IntoBytes + 'static>(mut self) -> Result<Vec<T>> {
        let count = self.len().checked_div(size_of::<T>()).unwrap_or(0);
        if count * size_of::<T>() != self.len() {
            return Err(Error::Invalid(format!(
                "{} bytes are no whole number of these items",
                self.len()
            )));
        }
        let (mut memory, _stated) = (self.memory.clone(), self._stated.take());
        drop(self);
        let owner = Arc::get_mut(&mut memory).map(|it| &mut *it.owner as &mut dyn Any);
        if let Some(items) = owner.and_then(|owner| owner.downcast_mut()) {
            return Ok(std::mem::take(items));
        }
        let mut items = T::new_vec_zeroed(count)
            .map_err(|_| Error::system("copy a region", "out of memory"))?;
        // SAFETY: the backing keeps the memory, and the items are as many bytes.
        unsafe { device::copy(memory.address, items.as_mut_bytes().as_mut_ptr(), memory.len)? };
        Ok(items)
    }

    /// Drops it, and returns whether a peer has marked it as copied. In doubt it says no.
    pub(crate) fn take_back(self) -> bool {
        let (slot, generation) = (self.key.slot() as usize, self.key.generation);
        let page = self.table.page(slot);
        drop(self);
        page.is_marked(slot, generation)
    }

    /// The address of the byte at `offset`, for messages that land there.
    pub fn address(&self, offset: usize) -> RemoteAddress {
        RemoteAddress::from(self.key).advance(offset)
    }

    /// What another rank gives to [`Engine::remote`](crate::Engine::remote).
    pub fn key(&self) -> RemoteKey {
        self.key
    }

    /// Registers it with the NICs, unless that is done, and returns the keys of each lane. A GPU's
    /// memory has none for the whole.
    pub(crate) fn nic_keys(&self) -> Vec<LaneKeys> {
        let regions = self.table.read();
        let region = regions.get(self.key.slot(), self.key.generation).filter(|it| !it.is_device());
        let bytes = region.and_then(|it| regions.keys(it, 0, true)).map_or(Vec::new(), |it| it.1);
        bytes.chunks(size_of::<LaneKeys>()).flat_map(LaneKeys::read_from_bytes).collect()
    }

    /// Its size in bytes.
    pub fn len(&self) -> usize {
        self.memory.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its first byte, which the CPU cannot load or store if the memory is a GPU's.
    pub fn as_ptr(&self) -> *mut u8 {
        self.memory.address
    }

    /// Whether the other processes of the host can map it.
    pub fn is_mappable(&self) -> bool {
        self.memory.key.holds(self.len())
    }

    /// Copies bytes out.
    #[inline]
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.key.check_bounds(offset, into.len())?;
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        // SAFETY: the range was just checked.
        unsafe { device::copy(self.as_ptr().wrapping_add(offset), into.as_mut_ptr(), into.len()) }
    }

    /// Drops it, and then copies its first bytes out, with all that peers were told is there.
    pub fn read_last(mut self, into: &mut [u8]) -> Result<()> {
        self.key.check_bounds(0, into.len())?;
        let memory = self.memory.clone();
        let _stated = self._stated.take();
        drop(self);
        // SAFETY: the range was checked, and the backing keeps the memory.
        unsafe { device::copy(memory.address, into.as_mut_ptr(), into.len()) }
    }

    /// Copies bytes in.
    #[inline]
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        self.key.check_bounds(offset, from.len())?;
        // SAFETY: the range was just checked.
        unsafe { device::copy(from.as_ptr(), self.as_ptr().wrapping_add(offset), from.len()) }
    }

    /// Makes `service` answer the [calls](crate::Context::call) to this region.
    pub fn set_service(&self, service: Arc<dyn Service>) {
        self.table.set_service(self.key.slot() as usize, service);
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if fork::is_child() {
            return;
        }
        self.table.remove(self.key.slot() as usize);
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Region").field(&self.key).finish()
    }
}
