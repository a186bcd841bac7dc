//! Lookups against concurrent frees and misses.

use std::ops::Range;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};
use std::sync::{Barrier, mpsc};
use std::thread;
use std::time::Duration;

use ferry_rcache::{Access, Cache, Config, Failure, Registrar};

use crate::device::*;
use crate::hook::hooked;

#[test]
fn one_thread_registers_fresh_buffers_while_two_free() {
    let (device, cache, mut front) = open(limits(8, 1 << 20));
    thread::scope(|scope| {
        let registering = scope.spawn(|| {
            hooked(cache.free_log(), || {
                let mut last = 0;
                for round in 0..2000 {
                    let buffer = Vec::<u8>::with_capacity(4096 << (round % 11));
                    let found = front.lookup(buffer.as_ptr().addr(), buffer.capacity(), READ);
                    let key = *found.unwrap().key();
                    assert!(key > last, "a fresh buffer got an old key");
                    last = key;
                }
            });
        });
        let churn = || {
            hooked(cache.free_log(), || {
                for round in (0..11).cycle().take_while(|_| !registering.is_finished()) {
                    std::hint::black_box(Vec::<u8>::with_capacity(4096 << round));
                }
            });
        };
        thread::scope(|scope| drop([scope.spawn(churn), scope.spawn(churn)]));
    });
    cache.reap();
    assert_eq!(device.live(), []);
}

#[test]
fn no_lookup_finds_what_was_registered_before_a_finished_report() {
    const PAGES: usize = 4;
    let (device, cache, _) = open(limits(3, 100));
    // For each page, the latest key that a finished report has made stale.
    let stale = [const { AtomicU64::new(0) }; PAGES];
    let start = Barrier::new(4);
    thread::scope(|scope| {
        for first in 0..4 {
            let (device, cache, stale, start) = (&device, &cache, &stale, &start);
            scope.spawn(move || {
                let (mut front, log, mut held) = (cache.front(), cache.free_log(), None);
                start.wait();
                for round in 0..50_000 {
                    let page = (first + round / 5) % PAGES;
                    if round % 7 == first {
                        let made = device.books().made;
                        log.report(bytes(page), 1);
                        stale[page].fetch_max(made, SeqCst);
                    }
                    let floor = stale[page].load(SeqCst);
                    // Holding the previous one keeps a stale lease within the front's reach.
                    let found = held.insert(get(&mut front, page..page + 1 + round % 2, READ));
                    assert!(*found.key() > floor, "a stale registration");
                    assert!(device.books().live.contains_key(found.key()));
                }
            });
        }
    });
    let counters = cache.counters();
    assert_eq!(counters.hits + counters.misses, 200_000);
    assert_eq!(device.live().len(), counters.entries);
}

/// Stops inside the registration of anything but page 0, between two waits.
struct Slow(Barrier);

impl Registrar for Slow {
    type Key = ();
    type Error = ();

    fn register(&self, pages: Range<usize>, _: Access) -> Result<(), Failure<()>> {
        if pages.start > 0 {
            self.0.wait();
            self.0.wait();
        }
        Ok(())
    }

    fn deregister(&self, (): &()) {}
}

#[test]
fn hits_and_reports_go_on_during_a_miss_and_the_report_reaches_its_entry() {
    let cache = Cache::new(Slow(Barrier::new(2)), Config::default());
    let (mut front, log, (done, finished)) = (cache.front(), cache.free_log(), mpsc::channel());
    front.lookup(0, 1, READ).unwrap();
    thread::scope(|scope| {
        scope.spawn(|| cache.lookup(bytes(5), 1, READ).unwrap());
        cache.registrar().0.wait();
        scope.spawn(|| {
            front.lookup(0, 1, READ).unwrap();
            log.report(bytes(5), 1);
            done.send(())
        });
        // The time-out only turns a deadlock into a failure.
        let result = finished.recv_timeout(Duration::from_secs(60));
        cache.registrar().0.wait();
        assert_eq!(result, Ok(()));
    });
    cache.reap();
    assert_eq!((cache.counters().invalidations, cache.counters().entries), (1, 1));
}
