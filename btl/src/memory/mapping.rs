//! What a process knows of a region on its own host without asking the owner.

use super::{Attacher, LongPin, Page, PeerDirectory, Pin, RegionTable, SharedMemory};
use crate::base::MemoryKind;
use crate::base::sync::AtomicU32;
use crate::wire::RemoteKey;
use std::any::Any;
use std::ptr::{null, null_mut};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// The constructors give `None` for a region that its owner has dropped.
#[derive(Clone)]
pub(crate) struct Mapping {
    /// Null unless this process can load and store the region.
    pub(crate) address: *mut u8,
    /// Null unless it can do that while it holds a [pin](Self::pin).
    pub(crate) attached: *mut u8,
    /// Points into `page`; null if there is none.
    generation: *const AtomicU32,
    /// The page of the owner's directory that lists the region.
    page: Option<Arc<Page>>,
    _memory: Option<Arc<dyn Any + Send + Sync>>,
}

// SAFETY: the pointers are to memory that the other fields keep mapped.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Mapping {
    /// For a region of which nothing is known.
    pub(crate) const NONE: Self = Self {
        address: null_mut(),
        attached: null_mut(),
        generation: null(),
        page: None,
        _memory: None,
    };

    pub(crate) fn of_own(table: &RegionTable, key: RemoteKey) -> Option<Self> {
        let memory = table.read().get(key.slot(), key.generation)?.memory.clone();
        let is_it = (memory.address as u64, memory.len as u64, memory.kind, memory.is_read_only)
            == (key.address, key.len, key.kind(), key.is_read_only());
        let listed = is_it.then(|| Self::listed(table.page(key.slot() as usize), key))?;
        if memory.kind != MemoryKind::Host || memory.is_part {
            return Some(listed);
        }
        Some(Self { address: memory.address, _memory: Some(memory), ..listed })
    }

    pub(crate) fn of_peer(
        directory: &PeerDirectory,
        attacher: Option<&Attacher>,
        key: RemoteKey,
    ) -> Option<Self> {
        let slot = key.slot() as usize;
        let Some(page) = directory.page(key.engine, slot) else { return Some(Self::NONE) };
        let pin = page.pin(slot, key.generation)?;
        let extent = Some(pin.extent()).filter(|it| {
            (it.address, it.len, it.is_read_only != 0) == (key.address, key.len, key.is_read_only())
        })?;
        let listed = Self::listed(page.clone(), key);
        if extent.is_attachable != 0 {
            let attach = |it: &Attacher| it.attach(&zerocopy::transmute!(extent.key), key.address);
            let Some(attachment) = attacher.and_then(attach).map(Arc::new) else {
                return Some(listed);
            };
            directory.first_attachment.get_or_init(|| attachment.clone());
            return Some(Self { attached: attachment.start, _memory: Some(attachment), ..listed });
        }
        let (in_chunk, offset) = (extent.in_chunk > 0, extent.in_chunk.saturating_sub(1));
        let open = || match in_chunk {
            true => directory.chunk(&extent.key),
            false => SharedMemory::open(&extent.key).map(Arc::new),
        };
        // Out of descriptors or of address space, the slower ways still reach it.
        Some(match extent.key.holds(offset.saturating_add(key.size())).then(open) {
            Some(Ok(memory)) => Self {
                address: memory.as_ptr().wrapping_add(offset),
                _memory: Some(memory),
                ..listed
            },
            _ => listed,
        })
    }

    fn listed(page: Arc<Page>, key: RemoteKey) -> Self {
        Self { generation: page.generation(key.slot() as usize), page: Some(page), ..Self::NONE }
    }

    #[inline]
    pub(crate) fn is_attached(&self) -> bool {
        !self.attached.is_null()
    }

    /// Whether [`Self::pin`] can succeed at all.
    #[inline]
    pub(crate) fn is_listed(&self) -> bool {
        self.page.is_some()
    }

    #[inline]
    pub(crate) fn is_stale(&self, key: &RemoteKey) -> bool {
        // SAFETY: `page` keeps the word mapped.
        unsafe { self.generation.as_ref() }.is_some_and(|now| now.load(Relaxed) != key.generation)
    }

    /// It fails if the region has gone, and gives `None` while its owner has no pin to spare.
    pub(crate) fn pin_for_long(&self, key: &RemoteKey) -> Result<Option<LongPin>, ()> {
        self.page.as_ref().ok_or(())?.pin_for_long(key.slot() as usize, key.generation)
    }

    pub(crate) fn pin(&self, key: &RemoteKey) -> Option<Pin<'_>> {
        self.page.as_ref()?.pin(key.slot() as usize, key.generation)
    }
}
