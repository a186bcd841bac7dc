//! Random programs against a cache that is one plain list.

use std::collections::BTreeSet;
use std::ops::Range;

use ferry_rcache::{Access, Counters, Error, Registration};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::device::*;

#[derive(Clone, Debug)]
enum Step {
    /// Through a front, or through the cache if there is no such front.
    Lookup {
        front: usize,
        pages: Range<usize>,
        access: Access,
        hold: bool,
    },
    Release(Index),
    Free(Range<usize>),
    Invalidate(Range<usize>),
    NewFront(usize),
}

fn steps() -> impl Strategy<Value = Step> {
    let pages = || {
        (0..24_usize, prop_oneof![4 => 1..3_usize, 1 => 1..14_usize]).prop_map(|(at, n)| at..at + n)
    };
    let access = prop_oneof![4 => Just(READ), 1 => Just(WRITE)];
    prop_oneof![
        12 => (0..3_usize, pages(), access, prop::bool::weighted(0.2))
            .prop_map(|(front, pages, access, hold)| Step::Lookup { front, pages, access, hold }),
        3 => any::<Index>().prop_map(Step::Release),
        1 => pages().prop_map(Step::Free),
        1 => pages().prop_map(Step::Invalidate),
        1 => (0..2_usize).prop_map(Step::NewFront),
    ]
}

#[derive(Clone)]
struct Entry {
    key: u64,
    pages: Range<usize>,
    access: Access,
    used: u64,
}

fn spans(outer: &Range<usize>, inner: &Range<usize>) -> bool {
    outer.start <= inner.start && inner.end <= outer.end
}

fn overlap(a: &Range<usize>, b: &Range<usize>) -> bool {
    a.start < b.end && b.start < a.end
}

#[derive(Default)]
struct Model {
    max_entries: usize,
    max_pages: usize,
    quota: usize,
    entries: Vec<Entry>,
    held: Vec<Entry>,
    freed: Vec<Range<usize>>,
    made: u64,
    clock: u64,
    counters: Counters,
}

impl Model {
    fn live(&self) -> BTreeSet<(u64, usize)> {
        let all = self.entries.iter().chain(&self.held);
        all.map(|entry| (entry.key, entry.pages.len())).collect()
    }

    fn locked(&self) -> usize {
        self.live().iter().map(|(_, pages)| pages).sum()
    }

    fn cached(&self) -> usize {
        self.entries.iter().map(|entry| entry.pages.len()).sum()
    }

    fn invalidate(&mut self, pages: &Range<usize>) {
        let stale = self.entries.extract_if(.., |entry| overlap(&entry.pages, pages));
        self.counters.invalidations += stale.count() as u64;
    }

    /// Of several entries that would do, the cache may have `chosen` any.
    fn lookup(
        &mut self,
        pages: Range<usize>,
        access: Access,
        chosen: Option<u64>,
    ) -> Option<Entry> {
        for freed in std::mem::take(&mut self.freed) {
            self.invalidate(&freed);
        }
        let serving = self
            .entries
            .iter_mut()
            .filter(|e| spans(&e.pages, &pages) && e.access.contains(access));
        if let Some(entry) = serving.max_by_key(|entry| Some(entry.key) == chosen) {
            self.counters.hits += 1;
            entry.used = self.clock;
            return Some(entry.clone());
        }
        self.counters.misses += 1;
        self.clock += 1;
        let entry = self.miss(pages, access);
        self.clock += 1;
        entry
    }

    fn miss(&mut self, pages: Range<usize>, access: Access) -> Option<Entry> {
        if self.max_entries == 0 || pages.len() > self.max_pages {
            return self.register(pages, access);
        }
        let (mut hull, mut rights) = (pages.clone(), access);
        for Entry { pages: other, .. } in &self.entries {
            if spans(other, &pages) || (overlap(other, &pages) && other.len() <= 4 * pages.len()) {
                hull = hull.start.min(other.start)..hull.end.max(other.end);
            }
        }
        for entry in self.entries.extract_if(.., |entry| spans(&hull, &entry.pages)) {
            self.counters.merges += 1;
            rights |= entry.access;
        }
        let wider = (&hull, rights) != (&pages, access) && hull.len() <= self.max_pages;
        let merged = wider.then(|| self.cache(hull, rights)).flatten();
        merged.or_else(|| self.cache(pages, access))
    }

    fn cache(&mut self, pages: Range<usize>, access: Access) -> Option<Entry> {
        while self.entries.len() == self.max_entries || self.cached() + pages.len() > self.max_pages
        {
            if self.evict_idle().is_none() {
                // All were passed over, and so are equally recent.
                self.entries.sort_by_key(|entry| entry.pages.start);
                self.entries.remove(0);
                self.counters.evictions += 1;
            }
        }
        let entry = self.register(pages, access)?;
        self.entries.push(entry.clone());
        Some(entry)
    }

    fn register(&mut self, pages: Range<usize>, access: Access) -> Option<Entry> {
        while self.locked() + pages.len() > self.quota {
            self.counters.refusals += 1;
            let mut released = self.evict_idle()?;
            while released < pages.len()
                && let Some(more) = self.evict_idle()
            {
                released += more;
            }
        }
        self.made += 1;
        Some(Entry { key: self.made, pages, access, used: self.clock })
    }

    fn evict_idle(&mut self) -> Option<usize> {
        self.entries.sort_by_key(|entry| (entry.used, entry.pages.start));
        for (index, entry) in self.entries.iter_mut().enumerate() {
            if self.held.iter().all(|held| held.key != entry.key) {
                self.counters.evictions += 1;
                return Some(self.entries.remove(index).pages.len());
            }
            entry.used = self.clock;
        }
        None
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn the_cache_follows_the_model(
        limits in [0..12_usize, 4..50, 8..80],
        program in vec(steps(), 0..150),
    ) {
        run(limits, program);
    }
}

fn run([max_entries, max_pages, quota]: [usize; 3], program: Vec<Step>) {
    let (device, cache, front) = open(limits(max_entries, max_pages));
    device.books().quota = Some(quota);
    let mut model = Model { max_entries, max_pages, quota, ..Model::default() };
    let (mut fronts, mut held) = ([front, cache.front()], Vec::<Registration<Device>>::new());
    for step in program {
        match step {
            Step::Lookup { front, pages, access, hold } => {
                let (address, length) = (bytes(pages.start) + 1, bytes(pages.len()) - 2);
                let found = match fronts.get_mut(front) {
                    Some(front) => front.lookup(address, length, access),
                    None => cache.lookup(address, length, access),
                };
                let chosen = found.as_ref().ok().map(|found| *found.key());
                let Some(entry) = model.lookup(pages, access, chosen) else {
                    assert!(matches!(found, Err(Error::Refused { .. })), "{found:?}");
                    continue;
                };
                let found = found.unwrap();
                assert_eq!((*found.key(), found.access()), (entry.key, entry.access));
                assert_eq!(found.pages(), bytes(entry.pages.start)..bytes(entry.pages.end));
                if hold {
                    held.push(found);
                    model.held.push(entry);
                }
            }
            Step::Release(_) if held.is_empty() => {}
            Step::Release(which) => {
                let index = which.index(held.len());
                held.remove(index);
                model.held.remove(index);
            }
            Step::Free(pages) => {
                cache.free_log().report(bytes(pages.start), bytes(pages.len()));
                model.freed.push(pages);
            }
            Step::Invalidate(pages) => {
                cache.invalidate(bytes(pages.start), bytes(pages.len()));
                model.invalidate(&pages);
            }
            Step::NewFront(front) => fronts[front] = cache.front(),
        }
        let mut expected = model.counters;
        expected.entries = model.entries.len();
        expected.cached_bytes = bytes(model.cached());
        expected.registered_bytes = bytes(model.locked());
        assert_eq!(cache.counters(), expected);
        assert!(device.books().live.keys().eq(model.live().iter().map(|(key, _)| key)));
    }
    drop((cache, fronts, held));
    assert_eq!(device.live(), []);
}
