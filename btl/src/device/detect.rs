//! Which addresses are a device's.
//!
//! The driver is asked once about each allocation. Its answer is kept only while something vouches
//! for it: hooks that hear of every free, or a region that has stated the memory's kind.

use super::driver::{Gpu, Outcome, Owner, gpus};
use crate::base::bytes::Span;
use crate::base::{Error, MemoryKind, Result, fork};
use crate::config::Config;
use crate::uct::{Domain, Pinned};
use ferry_rcache::FreeLog;
use parking_lot::RwLock;
use rangemap::{RangeMap, RangeSet};
use std::cell::Cell;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64, AtomicUsize};
use std::sync::{Arc, LazyLock, Once, OnceLock};

/// No device memory has been seen from this address on.
static END: AtomicUsize = AtomicUsize::new(0);

/// Changes whenever an address ceases to be known as the host's.
static VERSION: AtomicU64 = AtomicU64::new(0);

/// Addresses that may belong in `suspect`. UCX does not hook every call that allocates, and reports
/// too few bytes for some, but the driver reserves their addresses first.
static RESERVED: OnceLock<Box<FreeLog>> = OnceLock::new();

static ENABLED: Once = Once::new();

static MAP: LazyLock<RwLock<Map>> = LazyLock::new(RwLock::default);

/// How many allocations have been forgotten, and how many of those had been exported. They wrap.
static FREED: AtomicU32 = AtomicU32::new(0);
static EXPORTS_FREED: AtomicU32 = AtomicU32::new(0);

/// The least that a device maps.
const PAGE: usize = 4096;

thread_local! {
    /// The start, the end and the version of the host ranges that this thread has met last. They
    /// spare its host buffers the lock.
    static HOST: Cell<[(usize, usize, u64); 4]> = const { Cell::new([(0, 0, 0); 4]) };
}

#[derive(Default)]
struct Map {
    /// What the driver has to be asked about. Without hooks that is everything, or else nothing.
    suspect: RangeSet<usize>,
    has_hooks: bool,
    /// With the number of those who say so.
    stated: RangeMap<usize, (MemoryKind, usize)>,
    /// By their start. None overlap.
    known: BTreeMap<usize, Arc<Allocation>>,
}

/// Device memory that is allocated and freed as a whole. Whoever caches something about it keeps a
/// weak reference, which dies with the memory.
pub(crate) struct Allocation {
    pub(crate) range: Range<usize>,
    pub(crate) kind: MemoryKind,
    /// `None` if no driver knows of it, so that only a NIC can touch it.
    pub(crate) gpu: Option<&'static Gpu>,
    /// Whether NICs and other processes may be given it.
    pub(crate) is_pinned: bool,
    pub(crate) is_managed: bool,
    export: OnceLock<Option<(Vec<u8>, Owner)>>,
}

impl Allocation {
    /// Whether it is part of a stated range that has no memory yet. Nothing is kept about that.
    pub(crate) fn is_hole(&self) -> bool {
        self.gpu.is_none() && gpus().first().is_some_and(|gpu| gpu.kind == self.kind)
    }

    /// The GPU that copies it.
    pub(crate) fn copier(&self) -> Result<&'static Gpu> {
        self.gpu.ok_or_else(|| match gpus().is_empty() {
            true => self.kind.cannot(format_args!(
                "be copied, and no NIC carries it here: {}",
                super::absence()
            )),
            false => Error::Invalid(format!(
                "no GPU has {} memory at {:#x}",
                self.kind, self.range.start
            )),
        })
    }

    pub(crate) fn register(&self, nic: &Arc<Domain>, range: Range<usize>) -> Outcome<Pinned> {
        match self.gpu {
            _ if !self.is_pinned => Err("it may move".into()),
            Some(gpu) => gpu.driver.register(gpu.number, nic, range),
            None if nic.takes(self.kind) => {
                Pinned::new(nic, range, true).map_err(|it| it.to_string())
            }
            None => Err("the NIC does not take this kind".into()),
        }
    }

    /// What another process opens it by, if one can.
    pub(crate) fn key(&self) -> Option<&[u8]> {
        let export = || {
            let gpu = self.gpu.filter(|_| self.is_pinned)?;
            let key = gpu.driver.export(gpu.number, self.range.clone());
            key.inspect_err(|cause| log::info!("memory of {gpu} is not shared: {cause}")).ok()
        };
        self.export.get_or_init(export).as_ref().map(|it| it.0.as_slice())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        FREED.fetch_add(1, Release);
        EXPORTS_FREED.fetch_add(matches!(self.export.get(), Some(Some(_))).into(), Relaxed);
    }
}

pub(crate) fn freed() -> u32 {
    FREED.load(Acquire)
}

pub(crate) fn exports_freed() -> u32 {
    EXPORTS_FREED.load(Relaxed)
}

/// Whether these bytes start in a device's memory.
#[inline(always)]
pub(crate) fn holds(bytes: Span) -> bool {
    #[cold]
    #[inline(never)]
    fn ask(bytes: Span) -> bool {
        // A forked child can ask no driver, and must get an error in place of a crash.
        let may_hold = |map: &Map, at| {
            map.suspect.contains(&at) || map.stated.contains_key(&at) || map.known_at(at).is_some()
        };
        bytes.len > 0
            && match fork::is_child() {
                true => MAP.try_read().is_none_or(|map| may_hold(&map, bytes.ptr.addr())),
                false => look_up(bytes.ptr.addr()).is_some(),
            }
    }
    bytes.ptr.addr() < END.load(Relaxed) && ask(bytes)
}

/// `None` for host memory.
#[inline(always)]
pub(crate) fn find(address: *const u8) -> Option<Arc<Allocation>> {
    if address.addr() < END.load(Relaxed) { look_up(address.addr()) } else { None }
}

#[cold]
fn look_up(address: usize) -> Option<Arc<Allocation>> {
    if let Some(reserved) = RESERVED.get().filter(|it| !it.is_applied() && !fork::is_child()) {
        let mut map = MAP.write();
        reserved.drain(|range| {
            note(&range);
            map.suspect.insert(range);
        });
    }
    let (version, hosts) = (VERSION.load(Acquire), HOST.get());
    let is_host = hosts.iter().any(|it| it.2 == version && (it.0..it.1).contains(&address));
    // In a forked child, a thread that no longer exists may hold the lock.
    if is_host || fork::is_child() {
        return None;
    }
    let map = MAP.read();
    if let Some(known) = map.known_at(address) {
        return Some(known.clone());
    }
    if !map.suspect.contains(&address) && !map.stated.contains_key(&address) {
        let host = map.host_around(address);
        HOST.set([(host.start, host.end, version), hosts[0], hosts[1], hosts[2]]);
        return None;
    }
    // The driver may allocate, which the hooks would report.
    drop(map);
    ask_driver(address)
}

fn ask_driver(address: usize) -> Option<Arc<Allocation>> {
    let found = gpus().first().and_then(|gpu| gpu.driver.query(address));
    let found = found.and_then(|found| Some((gpus().get(found.gpu)?, found)));
    let map = MAP.read();
    let stated = map.stated.get_key_value(&address).map(|(range, it)| (range.end, it.0));
    if found.is_none() && stated.is_none() && !map.has_hooks {
        return None;
    }
    drop(map);
    let (range, kind, gpu, is_pinned, is_managed) = match (found, stated) {
        (Some((gpu, it)), _) => (it.range, gpu.kind, Some(gpu), it.is_pinned, it.is_managed),
        (None, Some((end, kind))) => (address..end, kind, None, true, false),
        (None, None) => {
            let page = address / PAGE * PAGE;
            MAP.write().suspect.remove(page..page.saturating_add(PAGE));
            return None;
        }
    };
    let export = OnceLock::new();
    let new = Arc::new(Allocation { range, kind, gpu, is_pinned, is_managed, export });
    let mut map = MAP.write();
    if let Some(known) = map.known_at(address) {
        return Some(known.clone());
    }
    if !new.is_hole() && (map.has_hooks && gpu.is_some() || map.stated.contains_key(&address)) {
        let replaced = map.forget(&new.range);
        map.known.insert(new.range.start, new.clone());
        note(&new.range);
        drop((map, replaced));
    }
    Some(new)
}

impl Map {
    fn known_at(&self, address: usize) -> Option<&Arc<Allocation>> {
        self.known.range(..=address).next_back().map(|it| it.1).filter(|it| address < it.range.end)
    }

    /// The address is in none of the three sets.
    fn host_around(&self, address: usize) -> Range<usize> {
        let (below, above) = (0..address, address..usize::MAX);
        let starts = [
            self.suspect.overlapping(&below).next_back().map(|it| it.end),
            self.stated.overlapping(&below).next_back().map(|it| it.0.end),
            self.known.range(below.clone()).next_back().map(|it| it.1.range.end),
        ];
        let ends = [
            self.suspect.overlapping(&above).next().map(|it| it.start),
            self.stated.overlapping(&above).next().map(|it| it.0.start),
            self.known.range(above.clone()).next().map(|it| *it.0),
        ];
        let (starts, ends) = (starts.into_iter().flatten(), ends.into_iter().flatten());
        starts.max().unwrap_or(0)..ends.min().unwrap_or(usize::MAX)
    }

    /// Removes the allocations that overlap a range. They are to be dropped after the lock.
    fn forget(&mut self, range: &Range<usize>) -> Vec<Arc<Allocation>> {
        let before = self.known.range(..range.end).rev();
        let starts =
            Vec::from_iter(before.take_while(|it| it.1.range.end > range.start).map(|it| *it.0));
        starts.iter().flat_map(|start| self.known.remove(start)).collect()
    }

    fn count_stated(&mut self, range: Range<usize>, kind: MemoryKind, change: isize) {
        let clip = |it: &Range<usize>| it.start.max(range.start)..it.end.min(range.end);
        let mut parts =
            Vec::from_iter(self.stated.overlapping(&range).map(|it| (clip(it.0), *it.1)));
        parts.extend(self.stated.gaps(&range).map(|gap| (gap, (kind, 0))));
        for (part, (kind, count)) in parts {
            match count.saturating_add_signed(change) {
                0 => self.stated.remove(part),
                count => self.stated.insert(part, (kind, count)),
            }
        }
    }
}

/// These addresses may now be a device's. The caller holds the lock, and has changed the map.
fn note(range: &Range<usize>) {
    END.fetch_max(range.end, Relaxed);
    VERSION.fetch_add(1, Release);
}

/// From now on the driver is asked about pointers: about all of them, unless `watch` sets up hooks.
pub(super) fn enable(watch: impl FnOnce() -> bool) {
    RESERVED.get_or_init(|| Box::new(FreeLog::new()));
    ENABLED.call_once(|| match watch() {
        true => MAP.write().has_hooks = true,
        false => handle_change(0..usize::MAX, true),
    });
}

/// Whether the memory that a program allocates on a GPU is recognized as such.
pub fn is_detecting() -> bool {
    ENABLED.is_completed()
}

/// Whether answers are kept, or why not.
pub(crate) fn has_hooks(config: &Config) -> Outcome<()> {
    Err(match () {
        () if !config.detect_memory => "`detect_memory` is off".into(),
        () if MAP.read().has_hooks => return Ok(()),
        () if config.memory_hooks == "none" => "`memory_hooks` is none".into(),
        () => "UCX cannot hook the GPU's allocations; put its runtime library, such as libcudart, on LD_LIBRARY_PATH, and leave UCX_MEM_EVENTS on".into(),
    })
}

/// Device memory has been allocated, or is about to be freed. A free may give only its first byte.
pub(super) fn handle_change(range: Range<usize>, is_allocated: bool) {
    if range.is_empty() || fork::is_child() {
        return;
    }
    let mut map = MAP.write();
    let forgotten = map.forget(&range);
    if is_allocated {
        map.suspect.insert(range.clone());
        note(&range);
    } else if map.has_hooks {
        // The rest of a pool may still be in use, and the next allocation there may go unreported.
        forgotten.iter().for_each(|it| map.suspect.insert(it.range.clone()));
    }
    drop((map, forgotten));
}

/// It neither allocates nor blocks.
pub(super) fn handle_reserved(range: Range<usize>) {
    RESERVED.get().inspect(|log| log.report(range.start, range.len()));
    END.fetch_max(range.end, Relaxed);
}

/// While this lives, these addresses are of that kind, and what is mapped there stays.
pub(crate) struct Stated(Range<usize>, MemoryKind);

impl Stated {
    pub(crate) fn new(range: Range<usize>, kind: MemoryKind) -> Self {
        if !range.is_empty() {
            let mut map = MAP.write();
            map.count_stated(range.clone(), kind, 1);
            note(&range);
        }
        Self(range, kind)
    }
}

impl Drop for Stated {
    fn drop(&mut self) {
        if self.0.is_empty() || fork::is_child() {
            return;
        }
        let mut map = MAP.write();
        map.count_stated(self.0.clone(), self.1, -1);
        let forgotten = map.forget(&self.0);
        for allocation in &forgotten {
            let is_stated = map.stated.overlaps(&allocation.range);
            if allocation.gpu.is_some() && (map.has_hooks || is_stated) {
                map.known.insert(allocation.range.start, allocation.clone());
            }
        }
        drop((map, forgotten));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;

    proptest! {
        #[test]
        fn an_address_is_stated_while_any_range_has_it(
            ranges in prop::collection::vec((0..40usize, 1..20usize, any::<bool>()), 1..12),
        ) {
            let (mut map, mut live) = (Map::default(), Vec::new());
            for (start, len, ends_oldest) in ranges {
                map.count_stated(start..start + len, MemoryKind::Cuda, 1);
                live.push(start..start + len);
                if ends_oldest {
                    map.count_stated(live.remove(0), MemoryKind::Cuda, -1);
                }
                let is_live = |address| live.iter().any(|range| range.contains(&address));
                for address in 0..64 {
                    prop_assert_eq!(map.stated.contains_key(&address), is_live(address));
                    if !is_live(address) {
                        let host = map.host_around(address);
                        prop_assert!(host.contains(&address) && !host.take(64).any(is_live));
                    }
                }
            }
        }
    }
}
