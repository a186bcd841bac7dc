//! The cache that all threads share.

use std::fmt;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::counters::Tallies;
use crate::miss::Miss;
use crate::registration::Domain;
use crate::request::Request;
use crate::table::{Found, Table};
use crate::{Access, Config, Counters, Error, FreeLog, Front, Registrar, Registration, system};

/// The registrations of one memory domain.
///
/// Every release of memory must be reported to its [`free_log`](Self::free_log), unless it is
/// [`uncached`](Config::uncached). What it holds is deregistered when it and its fronts are gone.
pub struct Cache<R: Registrar>(Arc<Shared<R>>);

pub(crate) struct Shared<R: Registrar> {
    /// The stamp of a hit. A miss takes the next number and leaves the one after.
    pub clock: Line<AtomicU64>,
    pub log: Arc<FreeLog>,
    pub page_mask: usize,
    config: Config,
    domain: Arc<Domain<R>>,
    table: Mutex<Table<R>>,
    tallies: Mutex<Tallies>,
}

/// After a hit, with the number of entries.
type Answer<R> = (Registration<R>, Option<usize>);

/// Keeps what hits read away from what the mutex's holders write.
#[repr(align(64))]
pub(crate) struct Line<T>(pub T);

impl<R: Registrar> Cache<R> {
    /// An empty cache.
    pub fn new(registrar: R, config: Config) -> Self {
        let bytes = AtomicUsize::new(0);
        Self(Arc::new(Shared {
            clock: Line(AtomicU64::new(0)),
            log: Arc::new(FreeLog::new()),
            page_mask: system::page_size() - 1,
            config,
            domain: Arc::new(Domain { registrar, bytes }),
            table: Mutex::new(Table::new()),
            tallies: Mutex::default(),
        }))
    }

    /// The registrar that the cache was made with.
    pub fn registrar(&self) -> &R {
        &self.0.domain.registrar
    }

    /// Where the memory hook reports. Holding it keeps nothing registered.
    pub fn free_log(&self) -> Arc<FreeLog> {
        Arc::clone(&self.0.log)
    }

    /// A new way in for one thread at a time, whose hits take no lock.
    pub fn front(&self) -> Front<R> {
        Front::new(Arc::clone(&self.0), lock(&self.0.tallies).open())
    }

    /// Like [`Front::lookup`], for a caller without a front. It always takes the mutex.
    pub fn lookup(
        &self,
        address: usize,
        length: usize,
        access: Access,
    ) -> Result<Registration<R>, Error<R::Error>> {
        Ok(self.0.lookup(Request::new(address, length, access, self.0.page_mask)?, 0)?.0)
    }

    /// Removes every entry that holds any of these bytes. Idle ones are deregistered on return.
    pub fn invalidate(&self, address: usize, length: usize) {
        if length > 0 {
            let range = address..address.saturating_add(length);
            let mut table = lock(&self.0.table);
            let stale = table.remove_where(range, |_| true);
            table.counters.invalidations += stale.len() as u64;
        }
    }

    /// Removes every entry, as before a fork.
    pub fn invalidate_all(&self) {
        self.invalidate(0, usize::MAX);
    }

    /// Applies the reported frees now instead of at the next lookup; one load if there are none.
    ///
    /// Call it now and then, so that freed pages do not stay pinned and the log does not overflow.
    #[inline]
    pub fn reap(&self) {
        if !self.0.log.is_applied() {
            self.0.reap();
        }
    }

    /// What the cache has done so far. Reported frees count once they are applied.
    pub fn counters(&self) -> Counters {
        let front_hits = lock(&self.0.tallies).total();
        let table = lock(&self.0.table);
        Counters {
            hits: table.counters.hits + front_hits,
            entries: table.len(),
            cached_bytes: table.bytes(),
            registered_bytes: self.0.domain.bytes.load(Relaxed),
            ..table.counters
        }
    }
}

impl<R: Registrar> Shared<R> {
    #[cold]
    pub fn reap(&self) {
        self.apply_frees(&mut lock(&self.table));
    }

    /// `front` tells the caller's front from the others.
    pub fn lookup(&self, request: Request, front: usize) -> Result<Answer<R>, Error<R::Error>> {
        let table = &mut *lock(&self.table);
        if !self.log.is_applied() {
            self.apply_frees(table);
        }
        let clock = self.clock.0.load(Relaxed);
        let is_alone = match table.find(&request, front, clock) {
            Found::Entry(registration) => {
                table.counters.hits += 1;
                return Ok((registration, Some(table.len())));
            }
            Found::Neighbours => false,
            Found::Nothing => true,
        };
        table.counters.misses += 1;
        let (domain, config) = (&self.domain, &self.config);
        let result = Miss { table, domain, config, front, now: clock + 1 }.serve(request, is_alone);
        self.clock.0.store(clock + 2, Relaxed);
        result.map(|registration| (registration, None))
    }

    fn apply_frees(&self, table: &mut Table<R>) {
        // Deregistered after the drain, so that fronts can go on and a panic loses no report.
        let mut stale = Vec::new();
        let overflowed = self.log.drain(|range| stale.extend(table.remove_where(range, |_| true)));
        table.counters.overflows += u64::from(overflowed);
        table.counters.invalidations += stale.len() as u64;
    }
}

/// Only the registrar can panic under a mutex, and the table is whole whenever that is called.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<R: Registrar> fmt::Debug for Cache<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cache").field("config", &self.0.config).finish_non_exhaustive()
    }
}
