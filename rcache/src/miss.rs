//! What a lookup does when nothing cached serves it: merge, make room, register.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::registration::{Domain, Lease, Region};
use crate::request::Request;
use crate::table::Table;
use crate::{Config, Error, Failure, LockLimit, Registrar, Registration, system};

/// A neighbour is merged if it is at most this many times as long as the request.
const MERGE_RATIO: usize = 4;

/// How many entries in use an eviction for a limit passes over, so that a miss stays cheap when
/// nearly all are.
const PATIENCE: usize = 32;

/// One miss, with the table locked.
pub(crate) struct Miss<'a, R: Registrar> {
    pub table: &'a mut Table<R>,
    pub domain: &'a Arc<Domain<R>>,
    pub config: &'a Config,
    pub front: usize,
    /// Later than every stamp from before the miss.
    pub now: u64,
}

impl<R: Registrar> Miss<'_, R> {
    /// It `is_alone` if no entry overlaps the request.
    pub fn serve(
        mut self,
        request: Request,
        is_alone: bool,
    ) -> Result<Registration<R>, Error<R::Error>> {
        if !self.config.admits(1, request.bytes()) {
            return Ok(Registration(Lease::new(self.register(request)?)));
        }
        let union = if is_alone { request } else { self.merge(request) };
        let wider = !request.serves(&union) && self.config.admits(1, union.bytes());
        // The neighbours may be read-only, or freed a moment ago: that must not fail the request.
        match wider.then(|| self.cache(union)) {
            Some(Ok(registration)) => Ok(registration),
            _ => self.cache(request),
        }
    }

    /// Removes the entries that the request absorbs, and returns its union with them. None that is
    /// left contains the request or lies inside the union, so either of the two may be inserted.
    fn merge(&mut self, request: Request) -> Request {
        let longest = request.bytes().saturating_mul(MERGE_RATIO);
        let hull = self
            .table
            .overlapping(request.pages())
            .filter(|entry| entry.bytes() <= longest || entry.spans(&request))
            .fold(request, Request::union);
        let absorbed = self.table.remove_where(hull.pages(), |entry| hull.spans(entry));
        self.table.counters.merges += absorbed.len() as u64;
        absorbed.iter().map(|entry| entry.extent()).fold(hull, Request::union)
    }

    fn cache(&mut self, extent: Request) -> Result<Registration<R>, Error<R::Error>> {
        let (table, config) = (&mut *self.table, self.config);
        while !config.admits(table.len() + 1, table.bytes().saturating_add(extent.bytes()))
            && let Some(victim) = table.evict_idle(PATIENCE, self.now).or_else(|| table.evict_any())
        {
            drop(victim);
        }
        let region = self.register(extent)?;
        Ok(self.table.insert(region, self.front, self.now))
    }

    fn register(&mut self, extent: Request) -> Result<Arc<Region<R>>, Error<R::Error>> {
        loop {
            let source = match self.domain.register(extent) {
                Ok(region) => return Ok(region),
                Err(Failure::Refused(source)) => source,
                Err(Failure::Other(source)) => {
                    let pages = extent.pages();
                    return Err(Error::Failed { pages, source });
                }
            };
            self.table.counters.refusals += 1;
            if self.release(extent.bytes()) == 0 {
                return Err(Error::Refused {
                    bytes: extent.bytes(),
                    in_use: self.domain.bytes.load(Relaxed),
                    limit: LockLimit(system::lock_limit()),
                    source,
                });
            }
        }
    }

    /// Deregisters idle entries until `bytes` are released or none is left, and returns how many were.
    fn release(&mut self, bytes: usize) -> usize {
        let mut released = 0;
        while released < bytes
            && let Some(victim) = self.table.evict_idle(usize::MAX, self.now)
        {
            released += victim.extent().bytes();
        }
        released
    }
}
