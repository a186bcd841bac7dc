//! The hook inside the allocator, where it sees the cache's own frees.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;

use ferry_rcache::{Config, FreeLog};

use crate::device::*;

thread_local! {
    static LOG: Cell<Option<&'static FreeLog>> = const { Cell::new(None) };
    static CALLS: Cell<usize> = const { Cell::new(0) };
}

/// Counts this thread's calls, and reports its frees to its `LOG`.
struct Hooked;

#[global_allocator]
static ALLOCATOR: Hooked = Hooked;

// SAFETY: every call goes on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Hooked {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        CALLS.set(CALLS.get() + 1);
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        CALLS.set(CALLS.get() + 1);
        if let Some(log) = LOG.get() {
            log.report(block.addr(), layout.size());
        }
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// Runs `work` with every free of this thread reported.
pub fn hooked(log: Arc<FreeLog>, work: impl FnOnce()) {
    LOG.set(Some(Box::leak(Box::new(log))));
    work();
    LOG.set(None);
}

#[test]
fn neither_a_hit_nor_the_hook_calls_the_allocator() {
    let (_device, cache, mut front) = open(Config::default());
    touch(&mut front, 0..100);
    let (log, before) = (cache.free_log(), CALLS.get());
    for page in 0..100 {
        touch(&mut front, page..page + 1);
    }
    for page in 0..2 * FreeLog::CAPACITY {
        log.report(bytes(page), 1);
    }
    assert_eq!(CALLS.get(), before);
}

#[test]
fn the_hook_may_fire_inside_the_cache() {
    let (_device, cache, mut front) = open(limits(16, 1000));
    hooked(cache.free_log(), || {
        for round in 1..=500 {
            let buffer = vec![0_u8; 5000];
            let registration = front.lookup(buffer.as_ptr().addr(), 5000, READ).unwrap();
            assert_eq!(*registration.key(), round);
        }
    });
    assert_eq!(cache.counters().invalidations, 499);
}
