//! Memory that is freed or invalidated.

use ferry_rcache::{Config, FreeLog};

use crate::device::*;

#[test]
fn freeing_one_byte_invalidates_its_entry_and_no_neighbour() {
    for address in [bytes(2), bytes(4) + 7, bytes(6) - 1] {
        let (device, cache, mut front) = open(Config::default());
        let ranges = [0..2, 2..6, 6..8];
        assert_eq!(ranges.clone().map(|pages| touch(&mut front, pages)), [1, 2, 3]);
        cache.free_log().report(address, 1);
        assert_eq!(ranges.map(|pages| touch(&mut front, pages)), [1, 4, 3]);
        assert_eq!((device.live().len(), cache.counters().invalidations), (3, 1));
    }
}

#[test]
fn no_bytes_invalidate_nothing() {
    let (_device, cache, mut front) = open(Config::default());
    let key = touch(&mut front, 0..2);
    cache.free_log().report(9, 0);
    cache.invalidate(9, 0);
    assert_eq!(touch(&mut front, 0..2), key);
}

#[test]
fn a_stale_entry_in_use_is_not_found_and_goes_with_its_last_user() {
    let (device, cache, mut front) = open(Config::default());
    let first = get(&mut front, 0..4, READ);
    let second = get(&mut cache.front(), 1..2, READ);
    cache.free_log().report(bytes(3), bytes(1));
    assert_ne!(touch(&mut front, 0..1), *first.key());
    drop(first);
    assert_eq!(device.live(), [(0, 1), (0, 4)]);
    drop(second);
    assert_eq!(device.live(), [(0, 1)]);
}

#[test]
fn an_idle_front_keeps_nothing_registered() {
    let (device, cache, mut idle) = open(limits(3, 100));
    for page in [0, 1, 2, 0, 1, 2] {
        touch(&mut idle, page..page + 1);
    }
    cache.lookup(bytes(9), 1, READ).unwrap();
    cache.invalidate(bytes(1), 1);
    cache.free_log().report(bytes(2), 1);
    cache.reap();
    assert_eq!(device.live(), [(9, 10)]);
    cache.invalidate_all();
    assert_eq!(device.live(), []);
}

#[test]
fn a_full_log_is_exact_and_one_more_report_invalidates_all() {
    let (_device, cache, mut front) = open(Config::default());
    let key = touch(&mut front, 0..1);
    let report = |count| (0..count).for_each(|_| cache.free_log().report(bytes(5), 1));
    for _ in 0..2 {
        report(FreeLog::CAPACITY);
        assert_eq!(touch(&mut front, 0..1), key);
    }
    report(FreeLog::CAPACITY + 1);
    assert_eq!(touch(&mut front, 0..1), key + 1);
    report(1);
    assert_eq!(touch(&mut front, 0..1), key + 1);
    assert_eq!(cache.counters().overflows, 1);
}
