//! The cached regions, by address and by age.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use crate::registration::{Lease, Region};
use crate::request::Request;
use crate::{Counters, Registrar, Registration};

/// A cached region. Dropping it deregisters the region, unless that is in use.
pub(crate) struct Entry<R: Registrar> {
    region: Arc<Region<R>>,
    /// No more than the most fronts that ever knew the region at once, and one.
    leases: SmallVec<[Arc<Lease<R>>; 1]>,
    /// Its stamp in the queue.
    queued: u64,
}

impl<R: Registrar> Entry<R> {
    pub fn extent(&self) -> Request {
        self.region.extent
    }

    /// A front may start a use just after this says no; the region then lives until that ends.
    fn in_use(&self) -> bool {
        self.leases.iter().any(|lease| Arc::strong_count(lease) > 1)
    }

    fn last_use(&self) -> u64 {
        let stamps = self.leases.iter().map(|lease| lease.used.load(Relaxed));
        stamps.fold(self.queued, u64::max)
    }

    /// A handle on a lease that no other front points at.
    fn lend(&mut self, front: usize, now: u64) -> Registration<R> {
        let own = self.leases.iter().find(|lease| lease.front.load(Relaxed) == front);
        let spare = own.or_else(|| self.leases.iter().find(|lease| Arc::weak_count(lease) == 0));
        let lease = spare.cloned().unwrap_or_else(|| {
            let lease = Lease::new(Arc::clone(&self.region));
            self.leases.push(Arc::clone(&lease));
            lease
        });
        lease.used.store(now, Relaxed);
        lease.front.store(front, Relaxed);
        Registration(lease)
    }
}

pub(crate) enum Found<R: Registrar> {
    Entry(Registration<R>),
    /// Some overlap the request, but none serves it.
    Neighbours,
    Nothing,
}

pub(crate) struct Table<R: Registrar> {
    /// By start. None contains another, so the ends ascend too.
    entries: BTreeMap<usize, Entry<R>>,
    /// Each entry's `queued` and start.
    queue: BTreeSet<(u64, usize)>,
    /// The entries' total length.
    bytes: usize,
    /// The events seen under the mutex. The sizes are filled in when a snapshot is taken.
    pub counters: Counters,
}

impl<R: Registrar> Table<R> {
    pub fn new() -> Self {
        Self {
            entries: BTreeMap::new(),
            queue: BTreeSet::new(),
            bytes: 0,
            counters: Counters::default(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn find(&mut self, request: &Request, front: usize, now: u64) -> Found<R> {
        let below = self.entries.range_mut(..request.end).rev().map(|(_, entry)| entry);
        let mut found = Found::Nothing;
        for entry in below.take_while(|entry| entry.extent().end > request.start) {
            if entry.extent().serves(request) {
                return Found::Entry(entry.lend(front, now));
            }
            found = Found::Neighbours;
            if entry.extent().end < request.end {
                break;
            }
        }
        found
    }

    /// The entries that share a byte with `range`, which is not empty.
    pub fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = Request> {
        let below = self.entries.range(..range.end).rev();
        below.map(|(_, entry)| entry.extent()).take_while(move |extent| extent.end > range.start)
    }

    /// The region must neither contain an entry nor lie inside one.
    pub fn insert(&mut self, region: Arc<Region<R>>, front: usize, now: u64) -> Registration<R> {
        let extent = region.extent;
        debug_assert!(
            self.overlapping(extent.pages())
                .all(|other| !other.spans(&extent) && !extent.spans(&other))
        );
        region.cached.store(true, Relaxed);
        let mut entry = Entry { region, leases: SmallVec::new(), queued: now };
        let registration = entry.lend(front, now);
        self.entries.insert(extent.start, entry);
        self.queue.insert((now, extent.start));
        self.bytes += extent.bytes();
        registration
    }

    /// Removes those of the entries that overlap `range` that `chosen` picks.
    pub fn remove_where(
        &mut self,
        range: Range<usize>,
        chosen: impl Fn(&Request) -> bool,
    ) -> Vec<Entry<R>> {
        let extents: Vec<_> = self.overlapping(range).filter(chosen).collect();
        extents.iter().filter_map(|extent| self.remove(extent.start)).collect()
    }

    /// Removes the least recently used idle entry, unless `patience` entries in use come first.
    pub fn evict_idle(&mut self, patience: usize, now: u64) -> Option<Entry<R>> {
        let (mut passed, mut victim) = (Vec::new(), None);
        while victim.is_none()
            && passed.len() < patience
            && let Some((_, start)) = self.queue.pop_first()
            && let Some(entry) = self.entries.get_mut(&start)
        {
            let last_use = entry.last_use();
            if last_use > entry.queued {
                // The clock stands still, and no stamp exceeds it, so this ends.
                entry.queued = last_use;
                self.queue.insert((last_use, start));
            } else if entry.in_use() {
                entry.queued = now;
                passed.push((now, start));
            } else {
                victim = Some(start);
            }
        }
        self.queue.extend(passed);
        self.evict(victim?)
    }

    /// Removes the entry at the head of the queue, in use or not.
    pub fn evict_any(&mut self) -> Option<Entry<R>> {
        self.evict(self.queue.first()?.1)
    }

    fn evict(&mut self, start: usize) -> Option<Entry<R>> {
        self.counters.evictions += 1;
        self.remove(start)
    }

    fn remove(&mut self, start: usize) -> Option<Entry<R>> {
        let entry = self.entries.remove(&start)?;
        entry.region.cached.store(false, Relaxed);
        self.queue.remove(&(entry.queued, start));
        self.bytes -= entry.extent().bytes();
        Some(entry)
    }
}
