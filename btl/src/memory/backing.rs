//! Where the bytes of a region live.

use super::shared::{Arena, SharedKey, SharedMemory, heap};
use crate::base::bytes::Span;
use crate::base::{Error, MemoryKind, Result};
use memmap2::{MmapMut, MmapRaw};
use std::any::Any;
use std::sync::Arc;

pub(crate) struct Backing {
    pub(super) address: *mut u8,
    pub(super) len: usize,
    pub(super) kind: MemoryKind,
    /// What a peer on this host maps it by, if it can.
    pub(super) key: SharedKey,
    /// Where it starts in that, if that is a chunk of the heap.
    pub(super) in_chunk: Option<usize>,
    /// Whether it is exposed for one transfer, by a peer that will not outstay it.
    pub(super) is_brief: bool,
    /// Whether a NIC's registration of it comes from the cache, and so outlasts it.
    pub(super) is_cached: bool,
    pub(super) is_read_only: bool,
    /// Whether it is a part of another region, whose rest its peers must not reach.
    pub(super) is_part: bool,
    pub(super) owner: Box<dyn Any + Send + Sync>,
}

// SAFETY: the pointer is to memory that the owner keeps alive, and is never made a reference.
unsafe impl Send for Backing {}
// SAFETY: as above.
unsafe impl Sync for Backing {}

impl Backing {
    /// Zeroed and page-aligned: shared if a lane lets peers map it and there is room, or else private.
    pub(crate) fn allocate(arena: &Arena, len: usize) -> Result<Self> {
        Self::allocate_reserving(arena, len, len)
    }

    /// As [`Self::allocate`], and no page is touched.
    pub(crate) fn allocate_sparse(arena: &Arena, len: usize) -> Result<Self> {
        Self::allocate_reserving(arena, len, 0)
    }

    fn allocate_reserving(arena: &Arena, len: usize, reserved: usize) -> Result<Self> {
        if arena.has_lane {
            match arena.allocate(len).and_then(|it| it.reserve(0..reserved).map(|()| it)) {
                Ok(memory) => return Ok(Self::shared(memory, len)),
                Err(error) => log::info!("private memory stands in: {error}"),
            }
        }
        let private = MmapMut::map_anon(len.max(1)).map(MmapRaw::from);
        let private =
            private.map_err(|cause| Error::system(format!("allocate {len} bytes"), cause))?;
        Ok(Self::kept_by(private.as_mut_ptr(), len, private))
    }

    pub(crate) fn shared(memory: SharedMemory, len: usize) -> Self {
        Self { key: memory.key(), ..Self::kept_by(memory.as_ptr(), len, memory) }
    }

    pub(crate) fn kept_by(address: *mut u8, len: usize, owner: impl Any + Send + Sync) -> Self {
        let (kind, key) = Default::default();
        Self {
            address,
            len,
            kind,
            key,
            in_chunk: None,
            is_brief: false,
            is_cached: false,
            is_read_only: false,
            is_part: false,
            owner: Box::new(owner),
        }
    }

    /// Nobody maps it, since a mapping would open more than that.
    pub(super) fn part_of(
        whole: &Arc<Self>,
        offset: usize,
        len: usize,
        is_read_only: bool,
    ) -> Self {
        let part = Self::kept_by(whole.address.wrapping_add(offset), len, whole.clone());
        Self { kind: whole.kind, is_read_only, is_part: true, ..part }
    }

    /// Memory that the caller keeps.
    pub(super) fn borrowed(bytes: Span, kind: MemoryKind) -> Self {
        let address = bytes.ptr.cast_mut();
        match heap::find(bytes).filter(|_| kind == MemoryKind::Host) {
            Some((chunk, key, offset)) => {
                Self { key, in_chunk: Some(offset), ..Self::kept_by(address, bytes.len, chunk) }
            }
            None => Self { kind, ..Self::kept_by(address, bytes.len, ()) },
        }
    }

    pub(crate) fn on_gpu(gpu: usize, len: usize) -> Result<Self> {
        let (kind, memory) = (crate::device::gpu(gpu)?.kind, crate::device::Memory::new(gpu, len)?);
        Ok(Self { kind, ..Self::kept_by(memory.as_ptr(), len, memory) })
    }
}
