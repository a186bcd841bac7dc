//! The owner's side of exposed memory.

use super::backing::Backing;
use super::{DeviceRegion, RegionTable, Service};
use crate::base::bytes::Span;
use crate::base::{MemoryKind, Result, fork, racing};
use crate::wire::{RemoteAddress, RemoteKey};

use std::sync::Arc;

const BY_CPU: &str = "be read by the CPU; use a get, or its device's runtime";

/// Memory that every rank which has its [key](Self::key) may read and write.
///
/// Peers write it at any time, so it is reached by copies, never by references. Dropping it waits
/// for accesses that are under way, even those of a process that is stopped; later ones fail with
/// [`Error::Stale`](crate::Error::Stale).
pub struct Region {
    table: Arc<RegionTable>,
    memory: Arc<Backing>,
    key: RemoteKey,
}

impl Region {
    pub(crate) fn new(table: &Arc<RegionTable>, memory: Backing) -> Result<Self> {
        let bytes = Span { ptr: memory.address, len: memory.len };
        DeviceRegion::allow_cpu(bytes, "be exposed as host memory; use its own region")?;
        let memory = Arc::new(memory);
        let (slot, generation) = table.insert(memory.clone())?;
        let (address, len) = (memory.address as u64, memory.len as u64);
        let key = RemoteKey { engine: table.engine, address, len, slot: slot as u32, generation };
        Ok(Self { table: table.clone(), memory, key })
    }

    /// Exposes memory of any kind that the caller keeps.
    ///
    /// # Safety
    /// The bytes stay valid, for whatever those who get the key may do, until the region is dropped.
    pub(crate) unsafe fn borrow(
        table: &Arc<RegionTable>,
        bytes: Span,
        kind: MemoryKind,
    ) -> Result<Self> {
        let memory = Backing::kept_by(bytes.ptr.cast_mut(), bytes.len, ());
        if kind == MemoryKind::Host {
            return Self::new(table, memory);
        }
        let key = DeviceRegion::insert(&table.nics, table.engine, bytes, kind)?;
        Ok(Self { table: table.clone(), memory: Arc::new(memory), key })
    }

    /// Exposes a payload to its receivers, who only read it. A NIC's registration of it comes from
    /// the cache, and so a peer that came late would still get in.
    ///
    /// # Safety
    /// The payload stays readable until the region is dropped.
    pub(crate) unsafe fn offer(table: &Arc<RegionTable>, payload: Span) -> Result<Self> {
        let mut memory = Backing::kept_by(payload.ptr.cast_mut(), payload.len, ());
        memory.is_brief = true;
        Self::new(table, memory)
    }

    /// Drops it, and returns whether a peer has marked it as copied. In doubt it says no.
    pub(crate) fn take_back(self) -> bool {
        let (slot, generation) = (self.key.slot as usize, self.key.generation);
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

    /// Its size in bytes.
    pub fn len(&self) -> usize {
        self.memory.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Its first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        self.memory.address
    }

    /// Copies bytes out.
    #[inline]
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        self.key.kind().allow_cpu(BY_CPU)?;
        self.key.check_bounds(offset, into.len())?;
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        // SAFETY: the range was just checked.
        unsafe { racing::copy(self.as_ptr().wrapping_add(offset), into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    /// Drops it, and then copies its first bytes out, with all that peers were told is there.
    pub fn read_last(self, into: &mut [u8]) -> Result<()> {
        self.key.kind().allow_cpu(BY_CPU)?;
        self.key.check_bounds(0, into.len())?;
        let memory = self.memory.clone();
        drop(self);
        // SAFETY: the range was checked, and the backing keeps the memory.
        unsafe { racing::copy(memory.address, into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    /// Copies bytes in.
    #[inline]
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        self.key.kind().allow_cpu("be written by the CPU; use a put, or its device's runtime")?;
        self.key.check_bounds(offset, from.len())?;
        // SAFETY: the range was just checked.
        unsafe { racing::copy(from.as_ptr(), self.as_ptr().wrapping_add(offset), from.len()) };
        Ok(())
    }

    /// Makes `service` answer the [calls](crate::Context::call) to this region. Calls to a
    /// device's memory fail all the same.
    pub fn set_service(&self, service: Arc<dyn Service>) {
        if !self.key.is_device() {
            self.table.set_service(self.key.slot as usize, service);
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if fork::is_child() {
            return;
        }
        if self.key.is_device() {
            return DeviceRegion::remove(self.key);
        }
        self.table.remove(self.key.slot as usize);
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Region").field(&self.key).finish()
    }
}
