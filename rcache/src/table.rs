//! The cached regions, by address and by age.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use slab::Slab;
use smallvec::SmallVec;

use crate::page_table::PageTable;
use crate::registration::{Lease, Region};
use crate::request::Request;
use crate::{Counters, Registrar, Registration};

/// A cached region. Dropping it deregisters the region, unless that is in use.
pub(crate) struct Entry<R: Registrar> {
    /// The region's, so that a search reads only the table.
    extent: Request,
    /// At least one, and no more than the most fronts that ever knew the region at once, and one.
    leases: SmallVec<[Arc<Lease<R>>; 1]>,
    /// Its stamp in the queue.
    queued: u64,
}

impl<R: Registrar> Entry<R> {
    pub fn extent(&self) -> Request {
        self.extent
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
            let lease = Lease::new(Arc::clone(&self.leases[0].region));
            self.leases.push(Arc::clone(&lease));
            lease
        });
        lease.cached.store(true, Relaxed);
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
    /// A new one takes the place of the last that has gone, which is still in the CPU's cache.
    entries: Slab<Entry<R>>,
    /// Each entry's place, by its start. None contains another, so the ends ascend too.
    order: PageTable,
    /// Each entry's place, by its `queued` and its start. The newest come first, where the map's search begins.
    queue: BTreeMap<Reverse<(u64, usize)>, usize>,
    /// The entries' total length.
    bytes: usize,
    /// The events seen under the mutex. The sizes are filled in when a snapshot is taken.
    pub counters: Counters,
}

impl<R: Registrar> Table<R> {
    pub fn new() -> Self {
        Self {
            entries: Slab::new(),
            order: PageTable::new(),
            queue: BTreeMap::new(),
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
        let (mut found, mut serving) = (Found::Nothing, None);
        for (place, extent) in self.places(request.pages()) {
            serving = extent.serves(request).then_some(place);
            found = Found::Neighbours;
            if serving.is_some() || extent.end < request.end {
                break;
            }
        }
        serving.map_or(found, |place| Found::Entry(self.entries[place].lend(front, now)))
    }

    /// The entries that share a byte with `range`, which is not empty.
    pub fn overlapping(&self, range: Range<usize>) -> impl Iterator<Item = Request> {
        self.places(range).map(|(_, extent)| extent)
    }

    /// The highest comes first.
    fn places(&self, mut range: Range<usize>) -> impl Iterator<Item = (usize, Request)> {
        std::iter::from_fn(move || {
            let place = self.order.floor(range.end.checked_sub(1)?)? as usize;
            let extent = self.entries[place].extent;
            range.end = extent.start;
            (extent.end > range.start).then_some((place, extent))
        })
    }

    /// The region must neither contain an entry nor lie inside one.
    pub fn insert(&mut self, region: Arc<Region<R>>, front: usize, now: u64) -> Registration<R> {
        let extent = region.extent;
        debug_assert!(
            self.overlapping(extent.pages())
                .all(|other| !other.spans(&extent) && !extent.spans(&other))
        );
        let mut entry = Entry { extent, leases: [Lease::new(region)].into(), queued: now };
        let registration = entry.lend(front, now);
        let place = self.entries.insert(entry);
        self.order.insert(extent.start, place as u32);
        self.queue.insert(Reverse((now, extent.start)), place);
        self.bytes += extent.bytes();
        registration
    }

    /// Removes those of the entries that overlap `range` that `chosen` picks.
    pub fn remove_where(
        &mut self,
        range: Range<usize>,
        chosen: impl Fn(&Request) -> bool,
    ) -> Vec<Entry<R>> {
        let places = Vec::from_iter(self.places(range).filter(|(_, extent)| chosen(extent)));
        places.into_iter().map(|(place, _)| self.remove(place)).collect()
    }

    /// Removes the least recently used idle entry, unless `patience` entries in use come first.
    pub fn evict_idle(&mut self, patience: usize, now: u64) -> Option<Entry<R>> {
        let (mut passed, mut victim) = (Vec::new(), None);
        while victim.is_none()
            && passed.len() < patience
            && let Some((Reverse((_, start)), place)) = self.queue.pop_last()
        {
            let entry = &mut self.entries[place];
            let last_use = entry.last_use();
            if last_use > entry.queued {
                // The clock stands still, and no stamp exceeds it, so this ends.
                entry.queued = last_use;
                self.queue.insert(Reverse((last_use, start)), place);
            } else if entry.in_use() {
                entry.queued = now;
                passed.push((Reverse((now, start)), place));
            } else {
                victim = Some(self.entries.remove(place));
            }
        }
        self.queue.extend(passed);
        self.counters.evictions += u64::from(victim.is_some());
        victim.map(|entry| self.handle_removed(entry))
    }

    /// Removes the entry at the head of the queue, in use or not.
    pub fn evict_any(&mut self) -> Option<Entry<R>> {
        let place = *self.queue.last_key_value()?.1;
        self.counters.evictions += 1;
        Some(self.remove(place))
    }

    fn remove(&mut self, place: usize) -> Entry<R> {
        let entry = self.entries.remove(place);
        self.queue.remove(&Reverse((entry.queued, entry.extent.start)));
        self.handle_removed(entry)
    }

    fn handle_removed(&mut self, entry: Entry<R>) -> Entry<R> {
        entry.leases.iter().for_each(|lease| lease.cached.store(false, Relaxed));
        self.order.remove(entry.extent.start);
        self.bytes -= entry.extent().bytes();
        entry
    }
}
