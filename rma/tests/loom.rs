//! The window's lock and the stripes, under every interleaving that loom finds.

#![allow(dead_code, reason = "the models use part of each lock")]

#[path = "../src/control/lock.rs"]
mod lock;
#[path = "../src/control/stripes.rs"]
mod stripes;

use lock::{Locker, Readers, WindowLock};
use loom::cell::UnsafeCell;
use loom::sync::Arc;
use loom::sync::atomic::{AtomicU32, AtomicU64, Ordering::SeqCst, fence};
use stripes::{Stripes, covering};

/// A lock with its marks, in groups of two places.
#[derive(Default)]
struct Lock {
    word: WindowLock,
    marks: [AtomicU32; 4],
}

/// loom knows sequential consistency only of fences.
impl Readers for Lock {
    fn group_of(&self, place: usize) -> u32 {
        1 << (place / 2)
    }

    fn mark(&self, place: usize) {
        self.marks[place].fetch_add(1, SeqCst);
        fence(SeqCst);
    }

    fn unmark(&self, place: usize) {
        self.marks[place].fetch_sub(1, SeqCst);
    }

    fn has_any_in(&self, groups: u32) -> bool {
        fence(SeqCst);
        (0..4).any(|it| groups & self.group_of(it) != 0 && self.marks[it].load(SeqCst) != 0)
    }
}

impl Lock {
    fn try_lock(&self, locker: &mut Locker, overtake: bool) -> bool {
        self.word.try_lock(self, locker, overtake)
    }

    fn unlock(&self, locker: &Locker) {
        self.word.unlock(self, locker.place, locker.exclusive);
    }
}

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
        let shared = in_parallel::<Lock>(3, |lock, cell, place| {
            let mut locker = Locker::new(place, place < 2);
            // The reader's second try overtakes.
            if !(0..2).any(|attempt| lock.try_lock(&mut locker, place == 2 && attempt == 1)) {
                return lock.word.withdraw(&locker);
            }
            if locker.exclusive {
                increment(cell)
            } else {
                assert!(read(cell) <= 2)
            }
            lock.unlock(&locker);
        });
        assert!(
            shared.0.word.claimant().is_none()
                && shared.0.try_lock(&mut Locker::new(0, true), false)
        );
    });
}

#[test]
fn a_reader_that_leaves_the_word_as_it_is_excludes_a_writer() {
    check(|| {
        in_parallel::<Lock>(2, |lock, cell, place| {
            // The first round lists the reader's group.
            for _ in 0..2 {
                let mut locker = Locker::new(place, place == 1);
                if lock.try_lock(&mut locker, false) {
                    if locker.exclusive {
                        increment(cell)
                    } else {
                        assert!(read(cell) <= 2)
                    }
                    lock.unlock(&locker);
                }
                lock.word.withdraw(&locker);
            }
        });
    });
}

#[test]
fn a_writer_that_waits_gets_the_lock() {
    check(|| {
        let shared = in_parallel::<Lock>(2, |lock, cell, place| {
            let mut locker = Locker::new(place, true);
            while !lock.try_lock(&mut locker, false) {
                loom::thread::yield_now();
            }
            increment(cell);
            lock.unlock(&locker);
        });
        assert_eq!(read(&shared.1), 2);
    });
}

#[test]
fn nobody_younger_passes_the_oldest_waiter() {
    check(|| {
        let (lock, mut writer, mut reader) =
            (Lock::default(), Locker::new(1, true), Locker::new(0, false));
        assert!(lock.try_lock(&mut Locker::new(2, false), false));
        assert!(!lock.try_lock(&mut writer, false) && !lock.try_lock(&mut reader, false));
        lock.unlock(&Locker::new(2, false));
        assert!(!lock.try_lock(&mut reader, false) && lock.try_lock(&mut writer, false));
        assert!(lock.word.writer() == Some(1) && !lock.try_lock(&mut reader, true));
        lock.unlock(&writer);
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
