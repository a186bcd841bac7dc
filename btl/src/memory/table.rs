//! The regions of this engine, as its service context finds them.

use super::backing::Backing;
use super::directory::{Extent, Page, SLOTS};
use super::nics::{LaneKeys, Nics, Registered};
use super::{Arena, DeviceRegion, Service};
use crate::base::backoff::{Backoff, StallTimer, Step};
use crate::base::{Rank, Result};
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

pub(crate) struct Exposed {
    generation: u32,
    /// Before the memory, so that it is dropped first.
    registered: OnceLock<Box<Registered>>,
    pub(super) memory: Arc<Backing>,
    pub(crate) service: Option<Arc<dyn Service>>,
}

impl Exposed {
    pub(crate) fn address(&self) -> *mut u8 {
        self.memory.address
    }

    pub(crate) fn len(&self) -> usize {
        self.memory.len
    }

    /// The address of the `len` bytes at `offset`, if it has those.
    #[inline]
    pub(crate) fn locate(&self, offset: usize, len: usize) -> Option<*mut u8> {
        (offset <= self.len() && len <= self.len() - offset)
            .then(|| self.address().wrapping_add(offset))
    }
}

pub(crate) struct RegionTable {
    pub(super) engine: u64,
    /// For the warning about a region that cannot be dropped.
    rank: Rank,
    stall_warning: Duration,
    pub(crate) arena: Arc<Arena>,
    pub(crate) control: Arc<Page>,
    slots: Mutex<Slots>,
    /// Read-locked while requests are carried out, so that no region goes in the middle of one.
    exposed: RwLock<Vec<Option<Exposed>>>,
    pub(crate) nics: Nics,
}

struct Slots {
    pages: Vec<Arc<Page>>,
    free: Vec<usize>,
    used: usize,
}

pub(crate) struct Regions<'a>(RwLockReadGuard<'a, Vec<Option<Exposed>>>, &'a RegionTable);

impl Regions<'_> {
    #[inline]
    pub(crate) fn get(&self, slot: u32, generation: u32) -> Option<&Exposed> {
        let exposed = self.0.get(slot as usize)?.as_ref();
        exposed.filter(|exposed| exposed.generation == generation)
    }

    /// One that [`Self::get`] does not give, because no CPU may touch it.
    pub(crate) fn device(&self, slot: u32, generation: u32) -> Option<Arc<DeviceRegion>> {
        DeviceRegion::named(self.1.engine, slot, generation)
    }

    /// By lane. The first call registers the region with the NICs.
    #[cold]
    pub(crate) fn keys<'r>(&self, region: &'r Exposed) -> &'r [LaneKeys] {
        let (start, is_brief) = (region.address().addr(), region.memory.is_brief);
        let register = || Box::new(self.1.nics.register(start..start + region.len(), is_brief));
        &region.registered.get_or_init(register).by_lane
    }
}

impl RegionTable {
    pub(crate) fn new(
        engine: u64,
        rank: Rank,
        stall_warning: Duration,
        arena: Arena,
        nics: Nics,
    ) -> Result<Self> {
        let arena = Arc::new(arena);
        let control = Arc::new(Page::new(&arena, engine)?);
        let slots = Slots { pages: vec![control.clone()], free: Vec::new(), used: 0 };
        Ok(Self {
            engine,
            arena,
            control,
            slots: Mutex::new(slots),
            exposed: RwLock::default(),
            nics,
            rank,
            stall_warning,
        })
    }

    #[inline]
    pub(crate) fn read(&self) -> Regions<'_> {
        Regions(self.exposed.read(), self)
    }

    pub(super) fn page(&self, slot: usize) -> Arc<Page> {
        self.slots.lock().pages[slot / SLOTS].clone()
    }

    /// Returns the slot and its generation.
    pub(super) fn insert(&self, memory: Arc<Backing>) -> Result<(usize, u32)> {
        let slot = self.free_slot()?;
        let extent =
            Extent { address: memory.address as u64, len: memory.len as u64, key: memory.key };
        // SAFETY: `remove` frees a slot only once it is retired and unpinned.
        let generation = unsafe { self.page(slot).publish(slot, extent, memory.is_brief) };
        let mut exposed = self.exposed.write();
        if exposed.len() <= slot {
            exposed.resize_with(slot + 1, || None);
        }
        exposed[slot] =
            Some(Exposed { generation, registered: OnceLock::new(), memory, service: None });
        Ok((slot, generation))
    }

    fn free_slot(&self) -> Result<usize> {
        let mut slots = self.slots.lock();
        if let Some(slot) = slots.free.pop() {
            return Ok(slot);
        }
        if slots.used == slots.pages.len() * SLOTS {
            let page = Page::new(&self.arena, self.engine)?;
            // SAFETY: the last page has no successor yet.
            unsafe { slots.pages[slots.pages.len() - 1].chain(&page) };
            slots.pages.push(Arc::new(page));
        }
        slots.used += 1;
        Ok(slots.used - 1)
    }

    pub(super) fn set_service(&self, slot: usize, service: Arc<dyn Service>) {
        let mut exposed = self.exposed.write();
        let old = exposed[slot].as_mut().and_then(|exposed| exposed.service.replace(service));
        // Its destructor is the embedder's, and may drop a region.
        drop(exposed);
        drop(old);
    }

    /// Returns once no access is under way and none can start.
    pub(super) fn remove(&self, slot: usize) {
        let page = self.page(slot);
        page.retire(slot);
        let exposed = self.exposed.write()[slot].take();
        drop(exposed);
        if let Some(mut holders) = page.holders(slot) {
            let (mut backoff, mut stall) = (Backoff::default(), StallTimer::default());
            while !page.are_released(&mut holders) {
                // A pin that lasts long may belong to a process that is stopped or dead.
                if matches!(backoff.pause(), Step::Sleep(_)) && !page.have_ended(&mut holders) {
                    stall.warn_if_due(self.rank, self.stall_warning, || {
                        let pids = Vec::from_iter(holders.pids());
                        format!("the processes {pids:?} to finish a copy with a region that is being dropped")
                    });
                }
            }
        }
        self.slots.lock().free.push(slot);
    }
}
