//! The window's lock and the stripes, under every interleaving that loom finds.

#![allow(dead_code, reason = "the models use part of each lock")]

#[path = "../src/control/lock.rs"]
mod lock;
#[path = "../src/control/stripes.rs"]
mod stripes;

use lock::{Locker, WindowLock};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicU32, AtomicU64};
use stripes::{Stripes, covering};

fn check(model: fn()) {
    let mut checker = loom::model::Builder::new();
    checker.preemption_bound = Some(3);
    checker.check(model);
}

/// Runs `work` with each place at once. loom fails the model if two accesses to the cell race.
fn in_parallel<L: Default + 'static>(
    places: usize,
    work: fn(&L, &UnsafeCell<usize>, usize),
) -> Arc<(L, UnsafeCell<usize>)> {
    let shared = Arc::new((L::default(), UnsafeCell::new(0)));
    let spawn = |place| {
        let shared = shared.clone();
        loom::thread::spawn(move || work(&shared.0, &shared.1, place))
    };
    let threads: Vec<_> = (1..places).map(spawn).collect();
    work(&shared.0, &shared.1, 0);
    threads.into_iter().for_each(|thread| thread.join().unwrap());
    shared
}

fn increment(cell: &UnsafeCell<usize>) {
    // SAFETY: loom checks it.
    cell.with_mut(|count| unsafe { *count += 1 });
}

fn read(cell: &UnsafeCell<usize>) -> usize {
    // SAFETY: loom checks it.
    cell.with(|count| unsafe { *count })
}

#[test]
fn writers_exclude_everybody_and_nobody_leaves_a_trace() {
    check(|| {
        let shared = in_parallel::<WindowLock>(3, |lock, cell, place| {
            let mut locker = Locker::new(place, place < 2);
            // The reader's second try overtakes.
            if !(0..2).any(|attempt| lock.try_lock(&mut locker, place == 2 && attempt == 1)) {
                return lock.withdraw(&locker);
            }
            if locker.exclusive {
                increment(cell)
            } else {
                assert!(read(cell) <= 2)
            }
            lock.unlock(locker.exclusive);
        });
        assert!(
            shared.0.claimant().is_none() && shared.0.try_lock(&mut Locker::new(0, true), false)
        );
    });
}

#[test]
fn a_writer_that_waits_gets_the_lock() {
    check(|| {
        let shared = in_parallel::<WindowLock>(2, |lock, cell, place| {
            let mut locker = Locker::new(place, true);
            while !lock.try_lock(&mut locker, false) {
                loom::thread::yield_now();
            }
            increment(cell);
            lock.unlock(true);
        });
        assert_eq!(read(&shared.1), 2);
    });
}

#[test]
fn nobody_younger_passes_the_oldest_waiter() {
    check(|| {
        let (lock, mut writer, mut reader) =
            (WindowLock::default(), Locker::new(1, true), Locker::new(0, false));
        assert!(lock.try_lock(&mut Locker::new(2, false), false));
        assert!(!lock.try_lock(&mut writer, false) && !lock.try_lock(&mut reader, false));
        lock.unlock(false);
        assert!(!lock.try_lock(&mut reader, false) && lock.try_lock(&mut writer, false));
        assert!(lock.writer() == Some(1) && !lock.try_lock(&mut reader, true));
        lock.unlock(true);
        assert!(
            !lock.try_lock(&mut Locker::new(3, true), false) && lock.try_lock(&mut reader, false)
        );
    });
}

#[test]
fn spans_that_overlap_exclude_each_other_and_never_deadlock() {
    check(|| {
        let shared = in_parallel::<Stripes>(2, |stripes, cell, place| {
            // The second wraps round, so the two meet their stripes in opposite orders.
            let mask = [covering(0..1 << 20), covering((1 << 19) - 1..(1 << 19) + 1)][place]
                & (1 << 31 | 1);
            assert_eq!(mask.count_ones(), 2);
            let _held = stripes.lock(mask, place, |_| {
                loom::thread::yield_now();
                Ok::<_, ()>(())
            });
            increment(cell);
        });
        assert!(read(&shared.1) == 2 && shared.0.try_lock(1 << 31 | 1, 0).is_ok());
    });
}
