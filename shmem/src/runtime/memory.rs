//! Symmetric memory, and where an address of ours lies on another PE.

use super::{Program, barrier};
use crate::{Error, Result};
use ferry_btl::{Context, Group, Rank, Region, Remote, RemoteKey};
use std::ops::Range;
use std::sync::Arc;
use zerocopy::{FromBytes, IntoBytes};

/// Every PE's heap starts at a multiple of this, so that equal offsets are equally aligned.
pub(super) const HEAP_ALIGNMENT: usize = 16 << 20;
const PAGE: usize = 4096;

pub(crate) struct Memory {
    /// The heap, then the executable's variables. The flags of barriers lie behind the heap.
    segments: Vec<Segment>,
    constants: Vec<Range<usize>>,
    is_all_mapped: bool,
}

struct Segment {
    addresses: Range<usize>,
    /// It starts at the first multiple of this in each PE's region.
    alignment: usize,
    /// By rank. Opened once, for all contexts.
    remotes: Vec<Remote>,
    region: Region,
}

/// Some bytes of some PE.
pub(super) enum Place<'a> {
    Mapped(*mut u8),
    Remote(&'a Remote, usize),
}

/// All that the fast path reads: where the heaps of a team's PEs are in this process.
#[derive(Clone)]
pub(super) struct Heaps {
    start: usize,
    len: usize,
    /// 0 for one that is not mapped.
    by_pe: Arc<[usize]>,
}

impl Heaps {
    #[inline(always)]
    pub(super) fn mapped(&self, address: *const u8, len: usize, pe: usize) -> Option<*mut u8> {
        let (offset, heap) = ((address as usize).wrapping_sub(self.start), *self.by_pe.get(pe)?);
        let is_inside = offset < self.len && len <= self.len - offset;
        (is_inside && heap != 0).then(|| (heap + offset) as *mut u8)
    }
}

fn covers(range: &Range<usize>, address: usize, len: usize) -> bool {
    range.contains(&address) && len <= range.end - address
}

impl Segment {
    fn new(region: Region, len: usize, alignment: usize) -> Self {
        let start = (region.as_ptr() as usize).next_multiple_of(alignment);
        Self { addresses: start..start + len, alignment, remotes: Vec::new(), region }
    }

    fn place(&self, rank: Rank, offset: usize) -> Option<Place<'_>> {
        let remote = self.remotes.get(rank).filter(|remote| remote.len() == self.region.len())?;
        let offset = offset + (remote.key().address().wrapping_neg() & (self.alignment - 1));
        Some(match remote.as_ptr() {
            Some(start) => Place::Mapped(start.wrapping_add(offset)),
            None => Place::Remote(remote, offset),
        })
    }
}

impl Memory {
    /// Collective: allocates the heap, exposes the variables, and opens everybody's.
    pub(super) fn exchange(
        world: &Group,
        context: &mut Context,
        heap_size: usize,
        program: Program,
    ) -> Result<Self> {
        let engine = world.engine();
        let heap_len = heap_size.min(isize::MAX as usize).next_multiple_of(PAGE);
        let heap = engine.allocate_sparse(HEAP_ALIGNMENT + heap_len + barrier::ROOM);
        let heap = heap.map_err(|cause| {
            Error::invalid(format!("no symmetric heap: {cause}; lower SHMEM_SYMMETRIC_SIZE"))
        })?;
        let mut segments = vec![Segment::new(heap, heap_len, HEAP_ALIGNMENT)];
        for range in program.variables {
            // SAFETY: they stay loaded, and whoever made `program` vouched for peers' access.
            let region = unsafe { engine.register(range.start as *mut u8, range.len())? };
            segments.push(Segment::new(region, range.len(), 1));
        }

        let keys: Vec<_> = segments.iter().map(|segment| segment.region.key()).collect();
        for (rank, theirs) in world.allgather(context, keys.as_bytes())?.iter().enumerate() {
            let theirs = theirs.chunks(size_of::<RemoteKey>()).flat_map(RemoteKey::read_from_bytes);
            for (segment, key) in segments.iter_mut().zip(theirs) {
                // After a PE that lacks this segment, nobody's is symmetric.
                if segment.remotes.len() == rank {
                    segment.remotes.push(engine.remote(key)?);
                }
            }
            if segments[0].place(rank, 0).is_none() {
                return Err(Error::invalid(format!(
                    "the heap of PE {rank} differs in size from this one's; give every PE the same SHMEM_SYMMETRIC_SIZE"
                )));
            }
        }
        let is_all_mapped = segments[0].remotes.iter().all(|heap| heap.as_ptr().is_some());
        Ok(Self { segments, constants: program.constants, is_all_mapped })
    }

    pub(super) fn heap(&self) -> *mut u8 {
        self.segments[0].addresses.start as *mut u8
    }

    pub(crate) fn heap_len(&self) -> usize {
        self.segments[0].addresses.len()
    }

    #[inline]
    pub(super) fn is_in_heap(&self, address: *const u8) -> bool {
        self.segments[0].addresses.contains(&(address as usize))
    }

    /// Whether this PE maps every heap.
    #[inline]
    pub(super) fn is_all_mapped(&self) -> bool {
        self.is_all_mapped
    }

    /// The start of a rank's heap, if it is mapped.
    pub(super) fn heap_of(&self, rank: Rank) -> Option<usize> {
        match self.segments[0].place(rank, 0)? {
            Place::Mapped(start) => Some(start as usize),
            Place::Remote(..) => None,
        }
    }

    pub(super) fn heaps_of(&self, ranks: &[Rank]) -> Heaps {
        let by_pe = ranks.iter().map(|&rank| self.heap_of(rank).unwrap_or(0)).collect();
        Heaps { start: self.heap() as usize, len: self.heap_len(), by_pe }
    }

    #[inline]
    fn segment(&self, address: usize, len: usize) -> Result<&Segment> {
        let segment = self.segments.iter().find(|segment| covers(&segment.addresses, address, len));
        segment.ok_or(Error::NotSymmetric { address, len })
    }

    /// No bytes are symmetric anywhere.
    #[inline]
    pub(crate) fn check(&self, address: *const u8, len: usize) -> Result<()> {
        if len == 0 { Ok(()) } else { self.segment(address as usize, len).map(drop) }
    }

    /// A number below 2^60 that is the same for this symmetric address on every PE.
    pub(super) fn name_of(&self, address: *const u8) -> Result<u64> {
        let start = self.segment(address as usize, 1)?.addresses.start;
        let index = self.segments.iter().take_while(|it| it.addresses.start != start).count();
        Ok((index << 52 | (address as usize - start)) as u64)
    }

    /// Whether the bytes are constants of the executable, which every PE has a copy of.
    pub(super) fn is_constant(&self, address: *const u8, len: usize) -> bool {
        self.constants.iter().any(|range| covers(range, address as usize, len))
    }

    #[inline]
    pub(super) fn locate(&self, address: *const u8, len: usize, rank: Rank) -> Result<Place<'_>> {
        let segment = self.segment(address as usize, len)?;
        segment.place(rank, address as usize - segment.addresses.start).ok_or_else(|| {
            Error::invalid(format!(
                "the PEs run different programs, so the variables of PE {rank} are not symmetric; use the heap"
            ))
        })
    }
}
