//! Regions in a device's memory, which only NICs may touch.
//!
//! They are in neither the table nor the directory of regions, so nothing that maps, copies or
//! serves requests can find one. A key carries its kind in the top bits of its slot.

use super::nics::{LaneKeys, Nics, Registered};
use crate::base::bytes::Span;
use crate::base::{MemoryKind, Result};
use crate::uct::Pinned;
use crate::wire::RemoteKey;
use parking_lot::RwLock;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};

/// Of every engine, since an address is a device's whoever is given it.
static REGIONS: RwLock<Vec<Arc<DeviceRegion>>> = RwLock::new(Vec::new());
/// Whether there is one, which is all that a process without any has to read.
static ANY: AtomicBool = AtomicBool::new(false);

pub(crate) struct DeviceRegion {
    pub(crate) key: RemoteKey,
    registered: Registered,
}

impl DeviceRegion {
    /// Whether some of these bytes lie in one.
    #[inline(always)]
    pub(crate) fn is_under(bytes: Span) -> bool {
        ANY.load(Relaxed) && Self::kind_of(bytes) != MemoryKind::Host
    }

    #[cold]
    pub(crate) fn kind_of(bytes: Span) -> MemoryKind {
        Self::search(bytes, None).map_or(MemoryKind::Host, |it| it.key.kind())
    }

    /// One that some of these bytes lie in: if possible all of them, and then one of `engine`.
    #[cold]
    pub(crate) fn search(bytes: Span, engine: Option<u64>) -> Option<Arc<Self>> {
        let (start, regions) = (bytes.ptr.addr(), REGIONS.read());
        let end = start.saturating_add(bytes.len);
        let overlaps =
            |it: &&Arc<Self>| start.max(it.key.addresses().start) < end.min(it.key.addresses().end);
        let fitness = |it: &&Arc<Self>| (it.holds(bytes), Some(it.key.engine) == engine);
        regions.iter().filter(overlaps).max_by_key(fitness).cloned()
    }

    /// Fails if some of these bytes are a device's. See [`MemoryKind::cannot`].
    #[inline(always)]
    pub(crate) fn allow_cpu(bytes: Span, what: &str) -> Result<()> {
        if ANY.load(Relaxed) { Self::kind_of(bytes).allow_cpu(what) } else { Ok(()) }
    }

    #[cold]
    pub(crate) fn named(engine: u64, slot: u32, generation: u32) -> Option<Arc<Self>> {
        let name = |key: &RemoteKey| (key.engine, key.slot, key.generation);
        REGIONS.read().iter().find(|it| name(&it.key) == (engine, slot, generation)).cloned()
    }

    pub(crate) fn holds(&self, bytes: Span) -> bool {
        let (own, start) = (self.key.addresses(), bytes.ptr.addr());
        own.contains(&start) && bytes.len <= own.end - start
    }

    /// By lane.
    pub(crate) fn keys(&self) -> &[LaneKeys] {
        &self.registered.by_lane
    }

    /// Its registration with the NIC of a lane of its engine, if that NIC took it.
    pub(crate) fn pinned(&self, lane: usize) -> Option<Arc<Pinned>> {
        self.registered.pinned(lane)
    }

    /// Registers the bytes with the NICs that take their kind, and returns their key.
    pub(super) fn insert(
        nics: &Nics,
        engine: u64,
        bytes: Span,
        kind: MemoryKind,
    ) -> Result<RemoteKey> {
        static GENERATIONS: AtomicU32 = AtomicU32::new(0);
        let start = bytes.ptr.addr();
        let end = start.checked_add(bytes.len);
        let end = end.ok_or_else(|| kind.cannot("end beyond the address space"))?;
        let registered = nics.register_device(start..end, kind)?;
        let key = RemoteKey {
            engine,
            address: start as u64,
            len: bytes.len as u64,
            slot: (kind as u32) << RemoteKey::KIND_SHIFT,
            generation: GENERATIONS.fetch_add(1, Relaxed),
        };
        let mut regions = REGIONS.write();
        regions.push(Arc::new(Self { key, registered }));
        ANY.store(true, Relaxed);
        Ok(key)
    }

    pub(super) fn remove(key: RemoteKey) {
        let mut regions = REGIONS.write();
        let removed = Vec::from_iter(regions.extract_if(.., |it| it.key == key));
        ANY.store(!regions.is_empty(), Relaxed);
        // Unpinning is slow.
        drop(regions);
        drop(removed);
    }
}
