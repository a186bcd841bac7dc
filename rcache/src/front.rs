//! One thread's view of the cache: the path of a hit.

use std::fmt;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;

use crate::cache::Shared;
use crate::counters::Tally;
use crate::registration::Lease;
use crate::request::Request;
use crate::{Access, Error, Registrar, Registration};

/// A front remembers this many pages, and two more for each entry of the cache.
const SPARE_PAGES: usize = 1024;

/// Remembers the regions of a [`Cache`](crate::Cache) that it has been asked for twice, and finds
/// them again without a lock.
///
/// It keeps none of them registered.
pub struct Front<R: Registrar> {
    shared: Arc<Shared<R>>,
    hits: Arc<Tally>,
    /// By the first page of a request, what last served it.
    by_page: FxHashMap<usize, Weak<Lease<R>>>,
    /// For a walk through one large buffer. Its extent spares other requests an upgrade.
    latest: Option<(Request, Weak<Lease<R>>)>,
}

impl<R: Registrar> Front<R> {
    pub(crate) fn new(shared: Arc<Shared<R>>, hits: Arc<Tally>) -> Self {
        Self { shared, hits, by_page: FxHashMap::default(), latest: None }
    }

    /// A registration that covers `length` bytes from `address` and allows `access`.
    ///
    /// The bytes must stay mapped during the call; the cache itself never touches them.
    #[inline]
    pub fn lookup(
        &mut self,
        address: usize,
        length: usize,
        access: Access,
    ) -> Result<Registration<R>, Error<R::Error>> {
        let request = Request::new(address, length, access, self.shared.page_mask)?;
        if self.shared.log.is_applied()
            && let Some(lease) = self.by_page.get(&request.start)
            && let Some(registration) = self.hit(lease, &request)
        {
            return Ok(registration);
        }
        self.search(request)
    }

    /// The frees reported before the lookup began must have been applied.
    #[inline]
    fn hit(&self, lease: &Weak<Lease<R>>, request: &Request) -> Option<Registration<R>> {
        let lease = lease.upgrade()?;
        if !lease.extent.serves(request) || !lease.cached.load(Relaxed) {
            return None;
        }
        lease.used.store(self.shared.clock.0.load(Relaxed), Relaxed);
        self.hits.count();
        Some(Registration(lease))
    }

    #[inline(never)]
    fn search(&mut self, request: Request) -> Result<Registration<R>, Error<R::Error>> {
        if let Some((extent, lease)) = &self.latest
            && extent.serves(&request)
            && self.shared.log.is_applied()
            && let Some(registration) = self.hit(lease, &request)
        {
            return Ok(registration);
        }
        let (registration, entries) =
            self.shared.lookup(request, Arc::as_ptr(&self.hits).addr())?;
        self.latest = Some((registration.0.extent, Arc::downgrade(&registration.0)));
        if let Some(entries) = entries {
            if self.by_page.len() > SPARE_PAGES + 2 * entries {
                self.by_page = FxHashMap::default();
            }
            self.by_page.insert(request.start, Arc::downgrade(&registration.0));
        }
        Ok(registration)
    }
}

impl<R: Registrar> fmt::Debug for Front<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Front").finish_non_exhaustive()
    }
}
