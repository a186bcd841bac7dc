//! The regions of this engine, as its service context finds them.

use super::backing::Backing;
use super::directory::{Extent, Page, SLOTS};
use super::keys::GivenKeys;
use super::{Arena, Attacher, Nics, Service};
use crate::base::backoff::{Backoff, StallTimer, Step};
use crate::base::{MemoryKind, Rank, Result};
use crate::device;
use crate::uct::Pinned;
use crate::wire::Piece;
use parking_lot::{Mutex, RwLock, RwLockReadGuard};
use std::sync::Arc;
use std::time::Duration;
use zerocopy::IntoBytes;

pub(crate) struct Exposed {
    generation: u32,
    /// These two come before the memory, so that they are dropped first.
    keys: Mutex<Option<Box<GivenKeys>>>,
    _attachable: Option<Pinned>,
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

    #[inline]
    pub(crate) fn is_device(&self) -> bool {
        self.memory.kind != MemoryKind::Host
    }

    #[inline]
    pub(crate) fn is_read_only(&self) -> bool {
        self.memory.is_read_only
    }

    /// The address of the `len` bytes at `offset`, if it has those and the CPU may touch them.
    #[inline]
    pub(crate) fn locate(&self, offset: usize, len: usize) -> Option<*mut u8> {
        self.locate_any(offset, len).filter(|_| !self.is_device())
    }

    #[inline]
    pub(crate) fn locate_any(&self, offset: usize, len: usize) -> Option<*mut u8> {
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
    pub(crate) attacher: Option<Attacher>,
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

    /// The keys to the piece of a region that has `offset`: those of each lane, or else a GPU's. The
    /// first call for a piece makes them.
    #[cold]
    pub(crate) fn keys(
        &self,
        region: &Exposed,
        offset: usize,
        for_nics: bool,
    ) -> Option<(Piece, Vec<u8>)> {
        let mut given = region.keys.lock();
        let (given, memory) = (given.get_or_insert_default(), &region.memory);
        match for_nics {
            true => given
                .for_nics(&self.1.nics, memory, offset)
                .map(|it| (it.0, it.1.as_bytes().to_vec())),
            false => given.for_gpus(memory, offset).map(|it| (it.0, it.1.to_vec())),
        }
    }
}

impl RegionTable {
    pub(crate) fn new(
        engine: u64,
        rank: Rank,
        stall_warning: Duration,
        arena: Arena,
        nics: Nics,
        attacher: Option<Attacher>,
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
            attacher,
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

    /// A number that changes when a neighbour reads a piece of one of our payloads.
    pub(crate) fn offer_reads(&self) -> u64 {
        let slots = self.slots.lock();
        (0..slots.used).map(|slot| slots.pages[slot / SLOTS].offer_reads(slot)).sum()
    }

    /// Returns the slot and its generation.
    pub(super) fn insert(&self, memory: Arc<Backing>) -> Result<(usize, u32)> {
        let slot = self.free_slot()?;
        let (_attachable, attach_key) =
            self.attacher.as_ref().and_then(|it| it.offer(&memory)).unzip();
        let extent = Extent {
            address: memory.address as u64,
            len: memory.len as u64,
            key: attach_key.map_or(memory.key, |key| zerocopy::transmute!(key)),
            in_chunk: memory.in_chunk.map_or(0, |offset| offset + 1),
            is_read_only: memory.is_read_only.into(),
            is_attachable: attach_key.is_some().into(),
        };
        // SAFETY: `remove` frees a slot only once it is retired and unpinned.
        let generation = unsafe { self.page(slot).publish(slot, extent, memory.is_brief) };
        let mut exposed = self.exposed.write();
        if exposed.len() <= slot {
            exposed.resize_with(slot + 1, || None);
        }
        exposed[slot] = Some(Exposed {
            generation,
            keys: Mutex::default(),
            _attachable,
            memory,
            service: None,
        });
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

    /// Lets no further pin be taken, and returns whether [`Self::remove`] would wait for none.
    pub(super) fn withdraw(&self, slot: usize) -> bool {
        let page = self.page(slot);
        page.retire(slot);
        page.holders(slot).is_none_or(|mut holders| page.have_ended(&mut holders))
    }

    /// Returns once no access is under way and none can start.
    pub(super) fn remove(&self, slot: usize) {
        let page = self.page(slot);
        page.retire(slot);
        let exposed = self.exposed.write()[slot].take();
        // A GPU's key must outlast the copies that open it.
        let device = exposed.filter(Exposed::is_device);
        if let Some(region) = &device {
            device::wait_for_copies(
                region.address().addr()..region.address().addr() + region.len(),
            );
        }
        self.wait_for_pins(&page, slot);
        self.slots.lock().free.push(slot);
    }

    fn wait_for_pins(&self, page: &Page, slot: usize) {
        if let Some(mut holders) = page.holders(slot) {
            let (mut backoff, mut stall) = (Backoff::default(), StallTimer::default());
            while !page.are_released(&mut holders) {
                // Our own copies hold pins too, which their owners may be waiting for.
                device::poll();
                // A pin that lasts long may belong to a process that is stopped or dead.
                if matches!(backoff.pause(), Step::Sleep(_)) && !page.have_ended(&mut holders) {
                    stall.warn_if_due(self.rank, self.stall_warning, || {
                        let pids = Vec::from_iter(holders.pids());
                        format!("the processes {pids:?} to finish a copy with a region that is being dropped")
                    });
                }
            }
        }
    }
}
