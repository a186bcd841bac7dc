//! One thread's view of the cache: the path of a hit.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};
use std::{array, fmt};

use crate::cache::Shared;
use crate::counters::Tally;
use crate::registration::Lease;
use crate::request::Request;
use crate::{Access, Error, Registrar, Registration};

const SLOTS: usize = 64;
const HINT_BITS: u32 = 10;

/// Remembers up to 64 regions of a [`Cache`](crate::Cache), and finds them again without a lock.
///
/// It keeps none of them registered.
pub struct Front<R: Registrar> {
    shared: Arc<Shared<R>>,
    hits: Arc<Tally>,
    slots: Box<[Slot<R>; SLOTS]>,
    /// By a hash of a request's first page, the slot that last served it. It only saves a scan.
    hints: Box<[u8; 1 << HINT_BITS]>,
    /// The slot to replace next, in rotation.
    next: usize,
}

struct Slot<R: Registrar> {
    /// The lease's region's, so that a scan follows no pointer.
    extent: Request,
    lease: Weak<Lease<R>>,
}

impl<R: Registrar> Slot<R> {
    const EMPTY: Self = Self {
        extent: Request { start: usize::MAX, end: usize::MAX, access: Access::empty() },
        lease: Weak::new(),
    };
}

impl<R: Registrar> Front<R> {
    pub(crate) fn new(shared: Arc<Shared<R>>, hits: Arc<Tally>) -> Self {
        Self {
            shared,
            hits,
            slots: Box::new(array::from_fn(|_| Slot::EMPTY)),
            hints: Box::new([0; 1 << HINT_BITS]),
            next: 0,
        }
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
            && let Some(registration) =
                self.hit(usize::from(self.hints[hash(&request)]) % SLOTS, &request)
        {
            return Ok(registration);
        }
        self.search(request)
    }

    /// The frees reported before the lookup began must have been applied.
    #[inline]
    fn hit(&self, index: usize, request: &Request) -> Option<Registration<R>> {
        let slot = &self.slots[index];
        if !slot.extent.serves(request) {
            return None;
        }
        let lease = slot.lease.upgrade()?;
        if !lease.region.cached.load(Relaxed) {
            return None;
        }
        lease.used.store(self.shared.clock.0.load(Relaxed), Relaxed);
        self.hits.count();
        Some(Registration(lease))
    }

    #[inline(never)]
    fn search(&mut self, request: Request) -> Result<Registration<R>, Error<R::Error>> {
        if !self.shared.log.is_applied() {
            self.shared.reap();
        }
        let mut dead = None;
        for index in 0..SLOTS {
            if !self.slots[index].extent.serves(&request) {
                continue;
            }
            if let Some(registration) = self.hit(index, &request) {
                self.hints[hash(&request)] = index as u8;
                return Ok(registration);
            }
            self.slots[index] = Slot::EMPTY;
            dead = Some(index);
        }
        let registration = self.shared.lookup(request)?;
        if !registration.0.region.cached.load(Relaxed) {
            return Ok(registration);
        }
        // A buffer that is freed and made again and again must not push the others out.
        let index = dead.unwrap_or_else(|| {
            self.next = (self.next + 1) % SLOTS;
            self.next
        });
        self.slots[index] =
            Slot { extent: registration.0.region.extent, lease: Arc::downgrade(&registration.0) };
        self.hints[hash(&request)] = index as u8;
        Ok(registration)
    }
}

/// Fibonacci hashing of the page number, which spreads buffers that are equally far apart.
#[inline]
fn hash(request: &Request) -> usize {
    let page = request.start as u64 >> 12;
    (page.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - HINT_BITS)) as usize
}

impl<R: Registrar> fmt::Debug for Front<R> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Front").finish_non_exhaustive()
    }
}
