//! The owner's side of exposed memory.

use super::backing::Backing;
use super::{DeviceRegion, RemoteKey, SharedKey, check_bounds};
use crate::bytes::Span;
use crate::{Engine, Result, Service, Stall, racing};
use std::path::Path;
use std::sync::Arc;
use zerocopy::{FromBytes, IntoBytes};

const BY_CPU: &str = "be read by the CPU; use a get, or its device's runtime";

/// Memory that every rank which has its [key](Self::key) may read and write.
///
/// Peers write it at any time, so it is reached by copies, never by references. Dropping it waits
/// for accesses that are under way, even those of a process that is stopped; later ones fail with
/// [`Error::Stale`](crate::Error::Stale).
pub struct Region {
    engine: Engine,
    memory: Arc<Backing>,
    key: RemoteKey,
}

impl Engine {
    /// Allocates and exposes `len` zeroed bytes, aligned to a page. Ranks on this host map them
    /// if a selected transport can.
    pub fn allocate(&self, len: usize) -> Result<Region> {
        self.region(Backing::allocate(&self.regions.arena, len)?)
    }

    /// As [`Self::allocate`], for a large region of which little may be used: a page takes neither
    /// time nor memory until it is touched. So a lack of memory shows only then, as for `malloc`.
    pub fn allocate_sparse(&self, len: usize) -> Result<Region> {
        self.region(Backing::allocate_sparse(&self.regions.arena, len)?)
    }

    /// As [`Self::allocate_sparse`], in memory that each process on this host can open by the key,
    /// whatever the transports are. With a `folder`, it lies in a file there.
    pub fn allocate_shared(
        &self,
        len: usize,
        folder: Option<&Path>,
    ) -> Result<(Region, SharedKey)> {
        self.check_open()?;
        let memory = self.regions.arena.allocate_for_host(len, folder)?;
        let key = memory.key();
        Ok((self.region(Backing::shared(memory, len))?, key))
    }

    /// Exposes the caller's vector where it lies, and frees it with the region.
    pub fn expose<T>(&self, mut items: Vec<T>) -> Result<Region>
    where
        T: FromBytes + IntoBytes + Send + Sync + 'static,
    {
        let len = size_of_val(items.as_slice());
        self.region(Backing::kept_by(items.as_mut_ptr().cast(), len, items))
    }

    /// Exposes `len` bytes of the caller's memory.
    ///
    /// # Safety
    /// The memory is readable and writable, and no Rust reference points into it, until the region
    /// is dropped. No thread of this process accesses it through a [`Remote`](crate::Remote) while
    /// the region is being dropped.
    pub unsafe fn register(&self, address: *mut u8, len: usize) -> Result<Region> {
        self.region(Backing::kept_by(address, len, ()))
    }

    /// As [`Self::register`], for a payload. A NIC's registration of it comes from the cache, and so
    /// a peer that came late would still get in.
    pub(crate) unsafe fn register_briefly(&self, address: *mut u8, len: usize) -> Result<Region> {
        let mut memory = Backing::kept_by(address, len, ());
        memory.is_brief = true;
        self.region(memory)
    }

    /// Exposes a buffer to the kernel copies of one peer on this host.
    ///
    /// # Safety
    /// The buffer stays valid for what that peer is asked to do, and only that peer gets the key.
    pub(crate) unsafe fn lend(&self, buffer: Span) -> Result<Region> {
        self.region(Backing::kept_by(buffer.ptr.cast_mut(), buffer.len, ()))
    }

    fn region(&self, memory: Backing) -> Result<Region> {
        self.check_open()?;
        let bytes = Span { ptr: memory.address, len: memory.len };
        DeviceRegion::allow_cpu(bytes, "be exposed as host memory; use its own region")?;
        let memory = Arc::new(memory);
        let (slot, generation) = self.regions.insert(memory.clone())?;
        let key = RemoteKey {
            engine: self.id,
            address: memory.address as u64,
            len: memory.len as u64,
            slot: slot as u32,
            generation,
        };
        Ok(Region::new(self, memory, key))
    }
}

impl Region {
    pub(super) fn new(engine: &Engine, memory: Arc<Backing>, key: RemoteKey) -> Self {
        Self { engine: engine.clone(), memory, key }
    }

    /// What another rank gives to [`Engine::remote`].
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
        check_bounds(offset, into.len(), self.len())?;
        std::sync::atomic::fence(std::sync::atomic::Ordering::Acquire);
        // SAFETY: the range was just checked.
        unsafe { racing::copy(self.as_ptr().wrapping_add(offset), into.as_mut_ptr(), into.len()) };
        Ok(())
    }

    /// Drops it, and then copies its first bytes out, with all that peers were told is there.
    pub fn read_last(self, into: &mut [u8]) -> Result<()> {
        self.key.kind().allow_cpu(BY_CPU)?;
        check_bounds(0, into.len(), self.len())?;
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
        check_bounds(offset, from.len(), self.len())?;
        // SAFETY: the range was just checked.
        unsafe { racing::copy(from.as_ptr(), self.as_ptr().wrapping_add(offset), from.len()) };
        Ok(())
    }

    /// Makes `service` answer the [calls](crate::Context::call) to this region. Calls to a
    /// device's memory fail all the same.
    pub fn set_service(&self, service: Arc<dyn Service>) {
        if !self.key.is_device() {
            self.engine.regions.set_service(self.key.slot as usize, service);
        }
    }
}

impl Drop for Region {
    fn drop(&mut self) {
        if crate::fork::is_child() {
            return;
        }
        if self.key.is_device() {
            return DeviceRegion::remove(self.key);
        }
        let mut stall = Stall::default();
        self.engine.regions.remove(self.key.slot as usize, |holders| {
            stall.warn_if_due(&self.engine, || {
                let pids = Vec::from_iter(holders.pids());
                format!(
                    "the processes {pids:?} to finish a copy with a region that is being dropped"
                )
            });
        });
    }
}

impl std::fmt::Debug for Region {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Region").field(&self.key).finish()
    }
}
