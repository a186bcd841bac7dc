//! The cache's limits, and the kernel's.

use ferry_rcache::{Config, Error};

use crate::device::*;

#[test]
fn a_hit_in_a_front_saves_an_entry_from_eviction() {
    for config in [limits(3, 100), limits(100, 3)] {
        let (device, cache, mut front) = open(config);
        for page in [0, 1, 2, 0, 3] {
            touch(&mut front, page..page + 1);
        }
        assert_eq!(device.live(), [(0, 1), (2, 3), (3, 4)]);
        assert_eq!(cache.counters().evictions, 1);
    }
}

#[test]
fn idle_entries_go_before_older_ones_in_use() {
    let (device, _cache, mut front) = open(limits(2, 100));
    let held = get(&mut front, 0..1, READ);
    touch(&mut front, 1..2);
    touch(&mut front, 2..3);
    drop(held);
    assert_eq!(device.live(), [(0, 1), (2, 3)]);
}

#[test]
fn the_limits_hold_when_everything_is_in_use() {
    let (device, cache, mut front) = open(limits(50, 1000));
    let held: Vec<_> = (0..200).map(|page| get(&mut front, page..page + 1, READ)).collect();
    assert_eq!((cache.counters().entries, device.live().len()), (50, 200));
    drop(held);
    assert_eq!(device.live().len(), 50);
}

#[test]
fn a_request_over_the_limit_is_served_and_evicts_nothing() {
    let (device, _cache, mut front) = open(limits(10, 4));
    touch(&mut front, 0..2);
    assert_eq!(get(&mut front, 0..9, READ).pages(), 0..bytes(9));
    assert_eq!(device.live(), [(0, 2)]);
}

#[test]
fn a_refusal_evicts_the_oldest_and_retries() {
    let (device, cache, mut front) = open(Config::default());
    device.books().quota = Some(4);
    for pages in [0..1, 1..2, 2..3, 3..4, 10..12] {
        touch(&mut front, pages);
    }
    assert_eq!(device.live(), [(2, 3), (3, 4), (10, 12)]);
    assert_eq!((cache.counters().refusals, cache.counters().evictions), (1, 2));
}

#[test]
fn the_last_refusal_names_the_limit() {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: the pointers are to a live `rlimit`. No other test depends on this limit.
    unsafe {
        assert_eq!(libc::getrlimit(libc::RLIMIT_MEMLOCK, &mut limit), 0);
        limit.rlim_cur = limit.rlim_max.min(48 << 10);
        assert_eq!(libc::setrlimit(libc::RLIMIT_MEMLOCK, &limit), 0);
    }
    let (device, _cache, mut front) = open(Config::default());
    device.books().quota = Some(4);
    let held = get(&mut front, 0..3, READ);
    touch(&mut front, 3..4);

    let error = front.lookup(bytes(10), bytes(2), READ).unwrap_err();
    let advice = format!("`ulimit -l` is {} KiB; raise it", limit.rlim_cur / 1024);
    assert!(error.to_string().contains(&advice), "{error}");
    let Error::Refused { bytes: asked, in_use, limit: named, .. } = error else {
        panic!("{error}")
    };
    assert_eq!((asked, in_use, named.bytes()), (bytes(2), bytes(3), Some(limit.rlim_cur)));

    drop(held);
    touch(&mut front, 10..12);
    assert_eq!(device.live(), [(10, 12)]);
}
