//! Symmetric memory, and where an address of ours lies on another PE.

use super::keys::{Keys, Store};
use super::{Program, barrier};
use crate::{Error, Result};
use ferry_btl::{Context, Engine, Group, Rank, Region, Remote, RemoteKey};
use std::ops::Range;
use std::sync::{Arc, OnceLock};
use zerocopy::{FromBytes, IntoBytes};

/// Every PE's heap starts at a multiple of this, so that equal offsets are equally aligned.
pub(super) const HEAP_ALIGNMENT: usize = 16 << 20;
const PAGE: usize = 4096;

pub(crate) struct Memory {
    engine: Engine,
    /// The heap, then the executable's variables. The flags of barriers lie behind the heap.
    segments: Vec<Segment>,
    constants: Vec<Range<usize>>,
    is_all_mapped: bool,
}

struct Segment {
    addresses: Range<usize>,
    /// It starts at the first multiple of this in each PE's region.
    alignment: usize,
    keys: Keys,
    /// By rank. Each is opened once, on first use, for all contexts.
    remotes: Box<[OnceLock<Box<Remote>>]>,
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
        let (keys, remotes) = Default::default();
        Self { addresses: start..start + len, alignment, keys, remotes, region }
    }

    #[inline]
    fn place<'a>(&self, remote: &'a Remote, offset: usize) -> Place<'a> {
        let offset = offset + (remote.key().address().wrapping_neg() & (self.alignment - 1));
        match remote.as_ptr() {
            Some(start) => Place::Mapped(start.wrapping_add(offset)),
            None => Place::Remote(remote, offset),
        }
    }

    #[inline]
    fn opened(&self, rank: Rank) -> Option<&Remote> {
        self.remotes.get(rank)?.get().map(|remote| &**remote)
    }

    #[cold]
    fn open(&self, engine: &Engine, rank: Rank) -> Result<&Remote> {
        let key = self.keys.get(rank).filter(|key| key.size() == self.region.len());
        let key = key.ok_or_else(|| {
            Error::invalid(format!(
                "the PEs run different programs, so the variables of PE {rank} are not symmetric; use the heap"
            ))
        })?;
        let remote = Box::new(engine.remote(key)?);
        Ok(self.remotes[rank].get_or_init(|| remote))
    }
}

impl Memory {
    /// Collective: allocates the heap, exposes the variables, and learns everybody's keys.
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
        let (all, mut store) = (world.allgather(context, keys.as_bytes())?, Store::default());
        for (index, segment) in segments.iter_mut().enumerate() {
            // After a PE that lacks this segment, nobody's is symmetric.
            let keys = Vec::from_iter(all.iter().map_while(|theirs| {
                RemoteKey::read_from_bytes(theirs.chunks(size_of::<RemoteKey>()).nth(index)?).ok()
            }));
            segment.remotes = keys.iter().map(|_| OnceLock::new()).collect();
            segment.keys = store.add(&keys);
        }
        let (heap, mut is_all_mapped) = (&segments[0], true);
        for rank in 0..world.size() {
            if heap.keys.get(rank).is_none_or(|key| key.size() != heap.region.len()) {
                return Err(Error::invalid(format!(
                    "the heap of PE {rank} differs in size from this one's; give every PE the same SHMEM_SYMMETRIC_SIZE"
                )));
            }
            // Teams and barriers go by which heaps are mapped, so those cannot wait for their use.
            let is_near = rank == world.rank() || engine.shares_host_with(rank)?;
            is_all_mapped &= is_near && heap.open(engine, rank)?.as_ptr().is_some();
        }
        let (engine, constants) = (engine.clone(), program.constants);
        Ok(Self { engine, segments, constants, is_all_mapped })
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
        let heap = &self.segments[0];
        match heap.place(heap.opened(rank)?, 0) {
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
        let remote = segment.opened(rank).map_or_else(|| segment.open(&self.engine, rank), Ok)?;
        Ok(segment.place(remote, address as usize - segment.addresses.start))
    }
}
