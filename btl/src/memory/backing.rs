//! Where the bytes of a region live.

use super::sparse::{self, SparseFile};
use crate::discover::Lane;
use crate::uct::{Allocation, Mapping};
use crate::{Error, Result};
use memmap2::{MmapMut, MmapRaw};
use std::any::Any;
use zerocopy::{FromBytes, Immutable, IntoBytes};

const KEY_ROOM: usize = 32;

/// What a peer on this host needs to map an allocation. All zero if it cannot be mapped.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct MapKey {
    address: u64,
    /// One more than the owner's number for the lane.
    lane: u64,
    /// One more than the owner's descriptor for a sparse file, which has no key of UCT's.
    file: u64,
    packed: [u8; KEY_ROOM],
}

/// A peer's allocation in this process.
pub(super) enum Mapped {
    Uct(Mapping),
    Sparse(MmapRaw),
}

impl Mapped {
    pub(super) fn address(&self) -> *mut u8 {
        match self {
            Self::Uct(mapping) => mapping.address(),
            Self::Sparse(memory) => memory.as_mut_ptr(),
        }
    }
}

impl MapKey {
    pub(super) fn owners_lane(&self) -> Option<usize> {
        (self.lane as usize).checked_sub(1)
    }

    pub(super) fn address(&self) -> u64 {
        self.address
    }

    /// # Safety
    /// The allocation is live, and `lane` has the same transport as the owner's.
    pub(super) unsafe fn map(&self, lane: &Lane, owner: u32) -> Result<Mapped> {
        let action = || format!("map a peer's memory by {}", lane.label());
        if let Some(descriptor) = self.file.checked_sub(1) {
            let memory = sparse::map(owner, descriptor);
            return memory.map(Mapped::Sparse).map_err(|cause| Error::system(action(), cause));
        }
        // SAFETY: the caller's promise; keys that do not fit are never handed out.
        let mapping = unsafe { Mapping::new(&lane.device.domain, &self.packed, self.address) };
        mapping.map(Mapped::Uct).map_err(|cause| Error::system(action(), cause))
    }
}

pub(super) struct Backing {
    pub(super) address: *mut u8,
    pub(super) len: usize,
    pub(super) key: MapKey,
    /// Whether it is exposed for one transfer, by a peer that will not outstay it.
    pub(super) is_brief: bool,
    _owner: Box<dyn Any + Send + Sync>,
}

// SAFETY: the pointer is to memory that the owner keeps alive, and is never made a reference.
unsafe impl Send for Backing {}
// SAFETY: as above.
unsafe impl Sync for Backing {}

impl Backing {
    /// Zeroed and page-aligned: from the first lane that lets peers map it, or else private.
    pub(super) fn allocate(lanes: &[Lane], len: usize) -> Result<Self> {
        Self::from_first_lane(lanes, len, false)
    }

    /// As [`Self::allocate`], and no page is touched.
    pub(super) fn allocate_sparse(lanes: &[Lane], len: usize) -> Result<Self> {
        Self::from_first_lane(lanes, len, true)
    }

    fn from_first_lane(lanes: &[Lane], len: usize, sparse: bool) -> Result<Self> {
        for (index, lane) in lanes.iter().enumerate() {
            let domain = &lane.device.domain;
            if !domain.maps() || domain.key_size > KEY_ROOM {
                continue;
            }
            let memory = if sparse && lane.fills_its_files() {
                let file = SparseFile::new(len).map_err(|cause| cause.to_string());
                file.map(|file| Self::in_file(file, index, len))
            } else {
                let allocation = Allocation::new(domain, len).map_err(|cause| cause.to_string());
                allocation.map(|allocation| Self::shared(allocation, index, len))
            };
            match memory {
                Ok(memory) => return Ok(memory),
                Err(cause) => log::info!("{} cannot allocate {len} bytes: {cause}", lane.label()),
            }
        }
        let private = MmapMut::map_anon(len.max(1)).map(MmapRaw::from);
        let private =
            private.map_err(|cause| Error::system(format!("allocate {len} bytes"), cause))?;
        Ok(Self::kept_by(private.as_mut_ptr(), len, private))
    }

    fn shared(allocation: Allocation, lane: usize, len: usize) -> Self {
        let mut key = MapKey {
            address: allocation.address() as u64,
            lane: lane as u64 + 1,
            ..MapKey::default()
        };
        key.packed[..allocation.key().len()].copy_from_slice(allocation.key());
        Self { key, ..Self::kept_by(allocation.address(), len, allocation) }
    }

    fn in_file(file: SparseFile, lane: usize, len: usize) -> Self {
        let key = MapKey {
            address: file.address() as u64,
            lane: lane as u64 + 1,
            file: file.descriptor() as u64 + 1,
            ..MapKey::default()
        };
        Self { key, ..Self::kept_by(file.address(), len, file) }
    }

    pub(super) fn kept_by(address: *mut u8, len: usize, owner: impl Any + Send + Sync) -> Self {
        Self { address, len, key: MapKey::default(), is_brief: false, _owner: Box::new(owner) }
    }
}
