//! The keys that peers have been given to one region.
//!
//! Host memory is registered as a whole. A device's is registered piece by piece as peers ask, since
//! a GPU shows NICs only so much of itself, and the rest of the region may not be mapped yet.

use super::backing::Backing;
use super::nics::{LaneKeys, Nics, Registered, piece_of};
use crate::base::MemoryKind;
use crate::device::{self, Allocation};
use crate::wire::{LONGEST_IPC_KEY, Piece};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

#[derive(Default)]
pub(super) struct GivenKeys {
    /// By the address at which each starts, as is the next.
    registered: BTreeMap<usize, Registered>,
    exported: BTreeMap<usize, Arc<Allocation>>,
}

/// The part of the region that lies in `addresses`.
fn part(memory: &Backing, addresses: &Range<usize>, detail: u64) -> Piece {
    let offset =
        |address: usize| address.saturating_sub(memory.address.addr()).min(memory.len) as u64;
    Piece { start: offset(addresses.start), end: offset(addresses.end), detail }
}

fn allocation_at(memory: &Backing, offset: usize) -> Option<Arc<Allocation>> {
    let found = (offset < memory.len).then(|| device::find(memory.address.wrapping_add(offset)))?;
    found.filter(|it| !it.is_hole())
}

impl GivenKeys {
    /// Registers the piece that has `offset`, unless that is done. The keys are by lane.
    pub(super) fn for_nics(
        &mut self,
        nics: &Nics,
        memory: &Backing,
        offset: usize,
    ) -> Option<(Piece, &[LaneKeys])> {
        let all = memory.address.addr()..memory.address.addr() + memory.len;
        if memory.is_part && memory.is_read_only {
            // UCX lets a NIC write wherever it may read, so the owner's CPU serves these.
            let none =
                self.registered.entry(all.start).or_insert_with(|| nics.register(0..0, false));
            return Some((part(memory, &all, 0), &none.by_lane));
        }
        if memory.kind == MemoryKind::Host {
            let register = || nics.register(all.clone(), memory.is_cached);
            return Some((
                part(memory, &all, 0),
                &self.registered.entry(all.start).or_insert_with(register).by_lane,
            ));
        }
        let allocation = allocation_at(memory, offset)?;
        let piece = piece_of(&allocation, all.start + offset);
        let piece = piece.start.max(all.start)..piece.end.min(all.end);
        let register = || nics.register_device(&allocation, piece.clone(), memory.is_cached);
        let keys = &self.registered.entry(piece.start).or_insert_with(register).by_lane;
        Some((part(memory, &piece, nics.nearest_to(&allocation)), keys))
    }

    /// The key with which another GPU opens the allocation that has `offset`. It may be empty.
    pub(super) fn for_gpus(&mut self, memory: &Backing, offset: usize) -> Option<(Piece, &[u8])> {
        let allocation = allocation_at(memory, offset)?;
        // A key lasts as long as its allocation is known.
        let allocation = self.exported.entry(allocation.range.start).or_insert(allocation);
        // It opens the whole allocation.
        let key = allocation
            .key()
            .filter(|_| !memory.is_part)
            .filter(|key| key.len() <= LONGEST_IPC_KEY)
            .unwrap_or_default();
        Some((part(memory, &allocation.range, key.len() as u64), key))
    }
}
