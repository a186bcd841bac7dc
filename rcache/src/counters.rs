//! What a cache has done, and what it holds.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

/// What a registration cache has done so far for all threads, and what it holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Lookups that found a registration.
    pub hits: u64,
    /// Lookups that went to the registrar, with success or without.
    pub misses: u64,
    /// Entries removed for a limit, or because the kernel refused.
    pub evictions: u64,
    /// Entries removed because their memory was freed or invalidated.
    pub invalidations: u64,
    /// Entries removed for a request that overlapped them.
    pub merges: u64,
    /// Times that the kernel refused a registration.
    pub refusals: u64,
    /// Times that the log of freed memory was found overflowed.
    pub overflows: u64,
    /// Entries now cached.
    pub entries: usize,
    /// Their total length.
    pub cached_bytes: usize,
    /// The total length now registered: cached, in use, or both.
    pub registered_bytes: usize,
}

/// The hits of one front, on a cache line of their own.
#[derive(Default)]
#[repr(align(64))]
pub(crate) struct Tally(AtomicU64);

impl Tally {
    /// Only the front writes, so no read-modify-write is needed.
    #[inline]
    pub fn count(&self) {
        self.0.store(self.0.load(Relaxed) + 1, Relaxed);
    }
}

/// The hits of all fronts, past and present.
#[derive(Default)]
pub(crate) struct Tallies {
    open: Vec<Arc<Tally>>,
    closed: u64,
}

impl Tallies {
    /// Also folds in the tallies whose fronts are gone, so that they do not pile up.
    pub fn open(&mut self) -> Arc<Tally> {
        self.open.retain_mut(|tally| {
            let last = Arc::get_mut(tally).map(|tally| *tally.0.get_mut());
            self.closed += last.unwrap_or(0);
            last.is_none()
        });
        let tally = Arc::default();
        self.open.push(Arc::clone(&tally));
        tally
    }

    pub fn total(&self) -> u64 {
        let open = self.open.iter().map(|tally| tally.0.load(Relaxed));
        self.closed + open.sum::<u64>()
    }
}
