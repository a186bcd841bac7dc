//! Copies that are done on return, and need nothing of the peer: by the CPU where its region is
//! mapped, and else by the kernel.
//!
//! A peer with a core to spare may be asked to make half of a kernel copy. Unlike a ring, that moves
//! no cache line between the cores. The origin lends it that half as a region, copies its own, and
//! takes the region back. Unless the peer has marked it as copied by then, the origin copies it too.

use super::backlog::Block;
use crate::base::bytes::Span;
use crate::base::counters::Counter;
use crate::base::{Direction, Error, MemoryKind, Port, Rank, Result, os, racing};
use crate::endpoint::routes::address_of;
use crate::endpoint::{Endpoints, Peer, Process, Remote, Resources};
use crate::lane::{Address, KernelCopy, Neighbour, Role};
use crate::memory::Region;
use crate::wire::{self, Help, Kind, Malformed, Word};
use std::collections::BTreeMap;
use std::sync::atomic::Ordering::{Acquire, Relaxed};
use std::sync::{Arc, Weak};
use zerocopy::IntoBytes;

/// A region cannot be dropped during one copy, so that is kept short.
const PIECE: usize = 4 << 20;
/// The most blocks that the kernel takes in one call.
const LONGEST_VECTOR: usize = 1024;

/// One context's use of the lane that copies. It is opened on first use.
#[derive(Default)]
pub(crate) struct Copier {
    open: Option<KernelCopy>,
    lane: usize,
    by_rank: BTreeMap<Rank, (Neighbour, Weak<Peer>)>,
}

impl Copier {
    fn open(&mut self, process: &Process, lane: usize) -> Result<&mut KernelCopy> {
        let open = self.open.take().map_or_else(|| KernelCopy::open(&process.lanes[lane]), Ok)?;
        self.lane = lane;
        Ok(self.open.insert(open))
    }

    pub(crate) fn address(&mut self, process: &Process, lane: usize) -> Result<Address> {
        self.open(process, lane).map(|open| open.address())
    }

    #[inline]
    pub(crate) fn reaches(&mut self, process: &Process, peer: &Arc<Peer>) -> bool {
        !peer.refuses_copies.load(Relaxed)
            && (self.by_rank.contains_key(&peer.rank) || self.connect(process, peer))
    }

    pub(crate) fn forget_the_lost(&mut self) {
        self.by_rank.retain(|_, (neighbour, peer)| {
            let is_there = peer.upgrade().is_some_and(|peer| peer.loss().is_none());
            self.open.iter_mut().filter(|_| !is_there).for_each(|open| open.disconnect(*neighbour));
            is_there
        });
    }

    #[cold]
    fn connect(&mut self, process: &Process, peer: &Arc<Peer>) -> bool {
        // Its pid may be another process's by now.
        if peer.loss().is_some() {
            return false;
        }
        let neighbour = process.descriptors.lend(|| {
            let lane = process.lanes.iter().position(|lane| lane.role == Role::Copies)?;
            let theirs = peer
                .record
                .lanes
                .iter()
                .find(|it| it.transport == process.lanes[lane].transport)?;
            peer.directory(process)?;
            let open = self.open(process, lane).ok()?;
            let neighbour = open.connect(&address_of(theirs))?;
            is_permitted(open, neighbour, peer).then_some(neighbour).or_else(|| {
                open.disconnect(neighbour);
                None
            })
        });
        peer.refuses_copies.fetch_or(neighbour.is_none(), Relaxed);
        self.by_rank.extend(neighbour.map(|it| (peer.rank, (it, Arc::downgrade(peer)))));
        neighbour.is_some()
    }

    /// # Safety
    /// As for [`copy`].
    unsafe fn copy(
        &mut self,
        process: &Process,
        remote: &Remote,
        direction: Direction,
        offset: usize,
        mut local: Span,
    ) -> Result<bool> {
        let (peer, rank, len) = (&remote.peer, remote.rank(), local.len);
        peer.check()?;
        let neighbour = self.reaches(process, peer).then(|| self.by_rank[&rank].0);
        let Some((neighbour, open)) = neighbour.zip(self.open.as_mut()) else { return Ok(false) };
        for start in (offset..offset + len).step_by(PIECE) {
            let _pin = remote.pin()?;
            // SAFETY: the caller's promise, and the pin keeps the region.
            if let Err(status) = unsafe {
                open.copy(
                    neighbour,
                    direction,
                    local.take(PIECE),
                    remote.key.address + start as u64,
                )
            } {
                process.peers.check_after_failure(peer);
                peer.check()?;
                if !is_permitted(open, neighbour, peer) {
                    peer.refuses_copies.store(true, Relaxed);
                    return Ok(false);
                }
                let cause =
                    format!("{status}; the memory at one end is not mapped, or not writable");
                return Err(Error::system(format!("copy {len} bytes with rank {rank}"), cause));
            }
        }
        Ok(true)
    }
}

/// A lane calls a peer reachable whatever the kernel permits, so this reads a word that it knows.
fn is_permitted(open: &mut KernelCopy, neighbour: Neighbour, peer: &Peer) -> bool {
    let (known, mut id) =
        (peer.mapped_directory().map_or(0, |it| it.control.owners_address()), 0u64);
    // SAFETY: the word is ours, and the kernel checks the peer's address.
    let read = unsafe {
        open.copy(neighbour, Direction::Get, Span { ptr: (&raw mut id).cast(), len: 8 }, known)
    };
    let is_permitted = read.is_ok() && id == peer.record.engine_id;
    if !is_permitted {
        log::info!("the kernel refuses cma to rank {}, so messages carry its data", peer.rank);
    }
    is_permitted
}

/// False if the kernel refuses, as it does once the peer is not dumpable. Some of the bytes may have
/// been copied then, and the transfer has to take another way.
///
/// # Safety
/// `local` is valid for the direction, and the range lies in the region.
pub(super) unsafe fn copy(
    res: &mut Resources,
    remote: &Remote,
    direction: Direction,
    offset: usize,
    local: Span,
) -> Result<bool> {
    // SAFETY: the caller's promise.
    unsafe {
        match remote.locate(offset, local.len)? {
            Some(address) => {
                // The sender of a payload may take it back at any time, and write to it.
                let _pin = remote.key.is_offer().then(|| remote.pin()).transpose()?;
                copy_mapped(address, direction, local)
            }
            None => return res.copier.copy(&res.process, remote, direction, offset, local),
        }
    }
    Ok(true)
}

/// # Safety
/// Both sides are valid for the length of `local` and for the direction.
#[inline(always)]
pub(crate) unsafe fn copy_mapped(address: *mut u8, direction: Direction, local: Span) {
    if direction == Direction::Get {
        std::sync::atomic::fence(Acquire);
    }
    let (from, to) = if direction == Direction::Put {
        (local.ptr, address)
    } else {
        (address.cast_const(), local.ptr.cast_mut())
    };
    // SAFETY: the caller's promise.
    unsafe { racing::copy(from, to, local.len) };
}

/// Has the kernel copy the first of these blocks in one call, and returns how many. After any failure
/// that is none, and a [`copy`] of the first finds the cause.
///
/// # Safety
/// The blocks lie in the region and in `local`, which is valid for the direction.
pub(super) unsafe fn copy_vector(
    res: &Resources,
    remote: &Remote,
    direction: Direction,
    local: Span,
    blocks: &[Block],
) -> Result<usize> {
    let (mut len, first) = (0, remote.key.address());
    let short = blocks.iter().take(LONGEST_VECTOR).take_while(|it| {
        let fits = it.len <= PIECE - len;
        len += if fits { it.len } else { 0 };
        fits
    });
    let ranges = Vec::from_iter(
        short.map(|it| (local.ptr.wrapping_add(it.local), first + it.remote, it.len)),
    );
    let _pin = remote.peer.check().and_then(|()| remote.pin())?;
    // SAFETY: the caller's promise, and the pin keeps the region.
    let copy = || unsafe { os::copy_with_process(remote.peer.record.pid, direction, &ranges) };
    if len == 0 || copy() != Some(len) {
        return Ok(0);
    }
    count(res, remote, direction, len);
    Ok(ranges.len())
}

pub(super) fn count(res: &Resources, remote: &Remote, direction: Direction, len: usize) {
    let lane = if remote.as_ptr().is_some() { remote.lane } else { res.copier.lane };
    res.counters.operation(lane, direction.into(), len);
}

/// A whole put or get by [`copy`].
///
/// # Safety
/// As for that.
pub(crate) unsafe fn transfer(
    res: &mut Resources,
    remote: &Remote,
    direction: Direction,
    offset: usize,
    local: Span,
) -> Result<bool> {
    remote.check_direction(direction)?;
    // SAFETY: the caller's promise.
    Ok(unsafe { copy(res, remote, direction, offset, local)? }
        .then(|| count(res, remote, direction, local.len))
        .is_some())
}

/// As [`copy`], by the kernel. `helper` is a context of the region's owner.
///
/// # Safety
/// As for that.
pub(super) unsafe fn copy_with_help(
    endpoints: &mut Endpoints,
    helper: Port,
    remote: &Remote,
    direction: Direction,
    offset: usize,
    mut theirs: Span,
) -> Result<bool> {
    let ours = theirs.take(theirs.len / 2);
    let lent =
        endpoints.to(helper).ok().filter(|&id| endpoints[id].link.is_clear()).and_then(|id| {
            let (endpoint, io) = endpoints.get(id);
            // SAFETY: the caller's promise, and the region is dropped on every way out.
            let lent =
                unsafe { Region::borrow(&io.res.process.regions, theirs, MemoryKind::Host, false) }
                    .ok()?;
            let (slot, generation, is_put) =
                (remote.key.slot(), remote.key.generation, direction == Direction::Put);
            let help = Help {
                offset: (offset + ours.len) as u64,
                slot,
                generation,
                is_put: is_put.into(),
                buffer: lent.key(),
            };
            endpoint
                .link
                .try_send_bytes(io, Word::new(Kind::Help), help.as_bytes(), &[])
                .ok()
                .map(|()| lent)
        });
    let res = &mut endpoints.io.res;
    // SAFETY: the caller's promise.
    unsafe {
        if !copy(res, remote, direction, offset, ours)? {
            return Ok(false);
        }
        // This waits for a copy that is under way, and refuses a later one.
        if lent.is_some_and(Region::take_back) {
            res.counters.note(res.copier.lane, Counter::Helped);
            return Ok(true);
        }
        copy(res, remote, direction, offset + ours.len, theirs)
    }
}

/// Makes the copy that a peer asks for. The peer makes it itself after any failure, and so meets
/// that failure too.
#[inline(never)]
pub(crate) fn handle_help(res: &mut Resources, bytes: &[u8]) -> Result<(), Malformed> {
    let (Help { offset, slot, generation, is_put, buffer }, _) = wire::read(bytes)?;
    let process = &res.process;
    if buffer.engine == process.id {
        return Err(Malformed);
    }
    let Ok(lent) = Remote::open(process, buffer) else { return Ok(()) };
    let regions = process.regions.read();
    let start = regions
        .get(slot, generation)
        .filter(|it| is_put == 0 || !it.is_read_only())
        .and_then(|region| region.locate(offset as usize, lent.len()));
    let direction = if is_put != 0 { Direction::Get } else { Direction::Put };
    if let (Some(ptr), Ok(pin)) = (start, lent.pin())
        // SAFETY: the range was just checked, and the region stays while the table is locked.
        && let Ok(true) = unsafe { res.copier.copy(process, &lent, direction, 0, Span { ptr, len: lent.len() }) }
    {
        pin.mark(buffer.generation);
    }
    Ok(())
}
