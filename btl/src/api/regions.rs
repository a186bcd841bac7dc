//! Exposing memory, and opening that of a peer.

use crate::base::bytes::Span;
use crate::device;
use crate::memory::{Backing, RegionTable};
use crate::{
    Counter, Engine, LongKey, MemoryKind, Rank, Region, RegistrationStats, Remote, RemoteKey,
    Result, SharedKey,
};
use std::path::Path;
use std::sync::Arc;
use zerocopy::{FromBytes, IntoBytes};

impl Engine {
    fn regions(&self) -> Result<&Arc<RegionTable>> {
        self.process().check_open().map(|()| &self.process().regions)
    }

    /// Allocates and exposes `len` zeroed bytes, aligned to a page. Ranks on this host map them
    /// if a selected transport can.
    pub fn allocate(&self, len: usize) -> Result<Region> {
        let regions = self.regions()?;
        Region::new(regions, Backing::allocate(&regions.arena, len)?)
    }

    /// As [`Self::allocate`], for a large region of which little may be used: a page takes neither
    /// time nor memory until it is touched. So a lack of memory shows only then, as for `malloc`.
    pub fn allocate_sparse(&self, len: usize) -> Result<Region> {
        let regions = self.regions()?;
        Region::new(regions, Backing::allocate_sparse(&regions.arena, len)?)
    }

    /// As [`Self::allocate_sparse`], in memory that each process on this host can open by the key,
    /// whatever the transports are. With a `folder`, it lies in a file there.
    pub fn allocate_shared(
        &self,
        len: usize,
        folder: Option<&Path>,
    ) -> Result<(Region, SharedKey)> {
        let regions = self.regions()?;
        let memory = regions.arena.allocate_for_host(len, folder)?;
        let key = memory.key();
        Ok((Region::new(regions, Backing::shared(memory, len))?, key))
    }

    /// Allocates and exposes `len` zeroed bytes on the [GPU](crate::device::gpus) with this number,
    /// aligned to 256.
    pub fn allocate_on_gpu(&self, gpu: usize, len: usize) -> Result<Region> {
        Region::new(self.regions()?, Backing::on_gpu(gpu, len)?)
    }

    /// Exposes the caller's vector where it lies, and frees it with the region, unless
    /// [`Region::into_vec`] takes it back.
    pub fn expose<T>(&self, mut items: Vec<T>) -> Result<Region>
    where
        T: FromBytes + IntoBytes + Send + Sync + 'static,
    {
        let len = size_of_val(items.as_slice());
        Region::new(self.regions()?, Backing::kept_by(items.as_mut_ptr().cast(), len, items))
    }

    /// Exposes `len` bytes of the caller's memory, which may be a GPU's.
    ///
    /// # Safety
    /// The memory is readable and writable, and no Rust reference points into it, until the region
    /// is dropped and each [operation](crate::Context::post_operation) that was given it has ended. No thread of this process accesses it through a [`Remote`] while the region is
    /// being dropped.
    pub unsafe fn register(&self, address: *mut u8, len: usize) -> Result<Region> {
        // SAFETY: the caller's promise.
        unsafe { self.register_kind(address, len, device::kind_of(address)) }
    }

    /// As [`Self::register`], for memory whose kind the caller states. While the region lives,
    /// buffers in it are taken for that kind, even with `detect_memory=off`.
    ///
    /// A GPU's memory is registered piece by piece, as peers reach it. So the range may be large, and
    /// have memory mapped into it later. An access to a part that has none fails.
    ///
    /// # Safety
    /// As for [`Self::register`], but of a GPU's memory only that what is mapped in the range stays
    /// until the region is dropped.
    pub unsafe fn register_kind(
        &self,
        address: *mut u8,
        len: usize,
        kind: MemoryKind,
    ) -> Result<Region> {
        // SAFETY: the caller's promise.
        unsafe { Region::borrow(self.regions()?, Span { ptr: address, len }, kind, false) }
    }

    /// As [`Self::register`], for a buffer that is exposed again and again, such as a send buffer. A
    /// NIC's registration of it comes from the cache, so it serves no atomics.
    ///
    /// # Safety
    /// As for [`Self::register`]. Also, no peer uses the key after the region is dropped: a NIC would
    /// still let it reach those pages.
    pub unsafe fn register_cached(&self, address: *mut u8, len: usize) -> Result<Region> {
        let (bytes, kind) = (Span { ptr: address, len }, device::kind_of(address));
        // SAFETY: the caller's promise.
        unsafe { Region::borrow(self.regions()?, bytes, kind, true) }
    }

    /// The region's key for a rank that will use it once or twice. If that rank may come by a NIC,
    /// this registers the region now, and spares the rank a round trip.
    pub fn long_key(&self, region: &Region, for_rank: Rank) -> Result<LongKey> {
        let process = self.process();
        let is_for_nics =
            self.regions()?.nics.exist() && process.peer(for_rank)?.directory(process).is_none();
        Ok(LongKey::new(region.key(), &if is_for_nics { region.nic_keys() } else { Vec::new() }))
    }

    /// As [`Self::remote`], for a key from [`Self::long_key`].
    pub fn remote_long(&self, key: &LongKey) -> Result<Remote> {
        key.open(self.process())
    }

    /// Opens the region that `key` names. This is a local act.
    pub fn remote(&self, key: RemoteKey) -> Result<Remote> {
        Remote::open(self.process(), key)
    }

    /// As [`Context::count_access`](crate::Context::count_access), from any thread and without a
    /// context. It shows in [`Self::stats`], and in no context's.
    pub fn count_access(&self, to: &Remote, counter: Counter, len: usize) {
        self.0.counters.shared_operation(to.lane, counter, len);
    }

    /// What the registration cache of each NIC has done, by the name of its memory domain. It is
    /// empty where no lane does RDMA; no memory hook is installed then.
    pub fn registration_stats(&self) -> Vec<(String, RegistrationStats)> {
        self.process().regions.nics.stats()
    }
}
