//! The chain of owners that keeps memory registered: handle, lease, region, domain.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::request::Request;
use crate::{Access, Failure, Registrar};

/// Keeps memory registered, even once it is evicted or invalidated or the cache is gone.
///
/// Dropping it takes no lock of the cache's, but may call [`Registrar::deregister`].
pub struct Registration<R: Registrar>(pub(crate) Arc<Lease<R>>);

impl<R: Registrar> Registration<R> {
    /// What the registrar returned.
    #[inline]
    pub fn key(&self) -> &R::Key {
        &self.0.region.key
    }

    /// The registered pages, which include the bytes asked for.
    #[inline]
    pub fn pages(&self) -> Range<usize> {
        self.0.extent.pages()
    }

    /// The registered access, which includes what was asked for.
    #[inline]
    pub fn access(&self) -> Access {
        self.0.extent.access
    }
}

impl<R: Registrar> Clone for Registration<R> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

impl<R: Registrar> fmt::Debug for Registration<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registration")
            .field("pages", &self.pages())
            .field("access", &self.access())
            .finish_non_exhaustive()
    }
}

/// One front's share of a region.
#[repr(C)]
pub(crate) struct Lease<R: Registrar> {
    /// The region's, so that a hit reads only the lease.
    pub extent: Request,
    /// Whether the region is in the table: a lease in use can be upgraded even if not. Relaxed is
    /// enough, as a lookup that must see it cleared is ordered after that by the log or by its caller.
    pub cached: AtomicBool,
    /// The clock at the latest lookup through this lease.
    pub used: AtomicU64,
    /// The front that it was last lent to. It changes only under the cache's mutex.
    pub front: AtomicUsize,
    pub region: Arc<Region<R>>,
    /// Keeps the next lease off its cache line. An aligned allocation is slower.
    _padding: [u64; 4],
}

impl<R: Registrar> Lease<R> {
    pub fn new(region: Arc<Region<R>>) -> Arc<Self> {
        let (cached, used, front, _padding) = Default::default();
        Arc::new(Self { extent: region.extent, cached, used, front, region, _padding })
    }
}

/// One registration.
pub(crate) struct Region<R: Registrar> {
    pub extent: Request,
    key: R::Key,
    domain: Arc<Domain<R>>,
}

impl<R: Registrar> Drop for Region<R> {
    fn drop(&mut self) {
        self.domain.registrar.deregister(&self.key);
        self.domain.bytes.fetch_sub(self.extent.bytes(), Relaxed);
    }
}

/// The registrar, apart from the cache so that regions can outlive that.
pub(crate) struct Domain<R> {
    pub registrar: R,
    /// The total length of the live regions.
    pub bytes: AtomicUsize,
}

impl<R: Registrar> Domain<R> {
    pub fn register(
        self: &Arc<Self>,
        extent: Request,
    ) -> Result<Arc<Region<R>>, Failure<R::Error>> {
        let key = self.registrar.register(extent.pages(), extent.access)?;
        self.bytes.fetch_add(extent.bytes(), Relaxed);
        Ok(Arc::new(Region { extent, key, domain: Arc::clone(self) }))
    }
}
