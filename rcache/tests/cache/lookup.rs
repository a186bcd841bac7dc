//! Hits, misses and merges.

use ferry_rcache::{Config, Error};

use crate::device::*;

#[test]
fn ranges_grow_to_whole_pages_and_anything_inside_hits() {
    let (device, cache, mut front) = open(Config::default());
    let first = front.lookup(bytes(3) - 1, 2, READ | WRITE).unwrap();
    assert_eq!(first.pages(), bytes(2)..bytes(4));
    assert_eq!(touch(&mut front, 3..4), *first.key());
    assert_eq!(touch(&mut cache.front(), 2..4), *first.key());
    assert_eq!(cache.lookup(bytes(2), 1, WRITE).unwrap().key(), first.key());
    assert_eq!(device.live(), [(2, 4)]);
    assert_eq!((cache.counters().hits, cache.counters().misses), (3, 1));
}

#[test]
fn empty_and_wrapping_ranges_are_errors() {
    let (device, _cache, mut front) = open(Config::default());
    for (address, length) in
        [(bytes(1), 0), (5, 0), (usize::MAX, 1), (2, usize::MAX), (usize::MAX - 9, 1)]
    {
        let result = front.lookup(address, length, READ);
        assert!(matches!(result, Err(Error::InvalidRange { .. })), "{result:?}");
    }
    assert_eq!(device.books().made, 0);
}

#[test]
fn overlaps_merge_and_an_entry_in_use_outlives_the_merge() {
    let (device, cache, mut front) = open(Config::default());
    let held = get(&mut front, 0..2, WRITE);
    touch(&mut front, 3..5);
    touch(&mut front, 5..6);
    let merged = get(&mut front, 1..4, READ);
    assert_eq!(merged.access(), READ | WRITE);
    assert_eq!(get(&mut front, 0..2, WRITE).key(), merged.key());
    assert_eq!(device.live(), [(0, 2), (0, 5), (5, 6)]);
    drop(held);
    assert_eq!(device.live(), [(0, 5), (5, 6)]);
    assert_eq!(cache.counters().merges, 2);
}

#[test]
fn more_access_to_one_page_upgrades_the_whole_entry() {
    let (device, _cache, mut front) = open(Config::default());
    touch(&mut front, 0..100);
    assert_eq!(get(&mut front, 7..8, WRITE).access(), READ | WRITE);
    assert_eq!(device.live(), [(0, 100)]);
}

#[test]
fn a_read_only_neighbour_does_not_fail_a_request() {
    let (device, _cache, mut front) = open(Config::default());
    device.books().read_only = Some(0);
    touch(&mut front, 0..2);
    assert_eq!(get(&mut front, 1..3, WRITE).pages(), bytes(1)..bytes(3));

    let error = front.lookup(0, 1, WRITE).unwrap_err();
    assert!(matches!(error, Error::Failed { .. }), "{error}");
    assert_eq!(device.live(), [(1, 3)]);
}

#[test]
fn a_walk_along_a_buffer_registers_each_page_a_few_times_and_then_hits() {
    let (device, cache, mut front) = open(Config::default());
    let mut walk = || Vec::from_iter((0..1000).map(|page| get(&mut front, page..page + 2, READ)));
    let _held = walk();
    assert!(device.books().pages_ever < 10 * 1000);
    let misses = cache.counters().misses;
    walk();
    assert_eq!(cache.counters().misses, misses);
}

#[test]
fn without_hooks_nothing_is_reused_even_while_in_use() {
    let (device, cache, mut front) = open(Config::uncached());
    let held = get(&mut front, 0..2, READ);
    assert_ne!(touch(&mut front, 0..2), *held.key());
    drop(held);
    assert_eq!(device.live(), []);
    assert_eq!((cache.counters().hits, cache.counters().misses), (0, 2));
}

#[test]
fn a_registration_outlives_its_cache_on_another_thread() {
    let (device, cache, mut front) = open(Config::default());
    let (held, _log) = (get(&mut front, 0..1, READ), cache.free_log());
    touch(&mut front, 4..5);
    drop((cache, front));
    assert_eq!(device.live(), [(0, 1)]);
    std::thread::spawn(move || drop(held)).join().unwrap();
    assert_eq!(device.live(), []);
}
