//! Copies that are done on return, and need nothing of the peer: by the CPU where its region is
//! mapped, and else by the kernel.
//!
//! A peer with a core to spare may be asked to make half of a kernel copy. Unlike a ring, that moves
//! no cache line between the cores. The origin lends it that half as a region, copies its own, and
//! takes the region back. Unless the peer has marked it as copied by then, the origin copies it too.

use super::backlog::Block;
use crate::base::bytes::Span;
use crate::base::counters::Counter;
use crate::base::{Direction, Error, MemoryKind, Port, Result, os, racing};
use crate::endpoint::{Endpoints, Peer, Process, Remote, Resources};
use crate::memory::Region;
use crate::wire::{self, Help, Kind, Malformed, Word};
use std::sync::atomic::Ordering::Acquire;
use zerocopy::IntoBytes;

/// A region cannot be dropped during one copy, so that is kept short.
const PIECE: usize = 4 << 20;
/// The most blocks that the kernel takes in one call.
const LONGEST_VECTOR: usize = 1024;

/// Whether the kernel copies to and from the peer. The first call tries it.
#[inline]
pub(crate) fn reaches(process: &Process, peer: &Peer) -> bool {
    peer.permits_copies.load().unwrap_or_else(|| probe(process, peer))
}

/// Only a copy shows what the kernel permits, so this reads a word whose value is known.
#[cold]
fn probe(process: &Process, peer: &Peer) -> bool {
    let is_offered = |lane: usize| {
        peer.record.lanes.iter().any(|theirs| theirs.transport == process.lanes[lane].transport)
    };
    // The pid of a lost peer may be another process's by now.
    let may_try = peer.loss().is_none() && process.copy_lane.is_some_and(is_offered);
    let is_permitted =
        may_try.then(|| peer.directory(process)).flatten().is_some_and(|directory| {
            let (mut id, known) = (0u64, directory.control.owners_address());
            let (ours, theirs) = (Span { ptr: (&raw mut id).cast(), len: 8 }, Span::at(known, 8));
            // SAFETY: the word is ours, and the kernel checks the peer's address.
            let read = unsafe {
                os::copy_with_process(peer.record.pid, Direction::Get, &[ours], &[theirs])
            };
            let read =
                read.inspect_err(|cause| log::info!("no cma with rank {}: {cause}", peer.rank));
            read.is_ok() && id == peer.record.engine_id
        });
    peer.permits_copies.store(Some(is_permitted));
    is_permitted
}

/// # Safety
/// As for [`copy`].
unsafe fn copy_by_kernel(
    process: &Process,
    remote: &Remote,
    direction: Direction,
    offset: usize,
    mut local: Span,
) -> Result<bool> {
    let (peer, len) = (&remote.peer, local.len);
    peer.check()?;
    if !reaches(process, peer) {
        return Ok(false);
    }
    for start in (offset..offset + len).step_by(PIECE) {
        let (_pin, ours) = (remote.pin()?, local.take(PIECE));
        let theirs = Span::at(remote.key.address + start as u64, ours.len);
        // SAFETY: the caller's promise, and the pin keeps the region.
        let copied =
            unsafe { os::copy_with_process(peer.record.pid, direction, &[ours], &[theirs]) };
        if let Err(cause) = copied {
            process.peers.check_after_failure(peer);
            peer.check()?;
            if !probe(process, peer) {
                return Ok(false);
            }
            let cause = format!("{cause}; the memory at one end is not mapped, or not writable");
            return Err(Error::system(format!("copy {len} bytes with rank {}", peer.rank), cause));
        }
    }
    Ok(true)
}

/// False if the kernel refuses, as it does once the peer is not dumpable. Some of the bytes may have
/// been copied then, and the transfer has to take another way.
///
/// # Safety
/// `local` is valid for the direction, and the range lies in the region.
pub(super) unsafe fn copy(
    res: &Resources,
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
            None if remote.mapping.is_attached() => {
                let _pin = remote.peer.check().and_then(|()| remote.pin())?;
                copy_mapped(remote.mapping.attached.add(offset), direction, local)
            }
            None => return copy_by_kernel(&res.process, remote, direction, offset, local),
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
    let (from, to) = ends(address, direction, local);
    // SAFETY: the caller's promise.
    unsafe { racing::copy(from, to, local.len) };
}

/// Where a copy reads, and where it writes.
#[inline(always)]
fn ends(address: *mut u8, direction: Direction, local: Span) -> (*const u8, *mut u8) {
    match direction {
        Direction::Put => (local.ptr, address),
        Direction::Get => (address.cast_const(), local.ptr.cast_mut()),
    }
}

/// Where the region lies in this process, at least while it is pinned.
fn address_here(remote: &Remote) -> Option<*mut u8> {
    remote.as_ptr().or(remote.mapping.is_attached().then_some(remote.mapping.attached))
}

/// Copies the first of these blocks, in one system call at most, and returns how many.
/// After any failure that is none, and a [`copy`] of the first finds the cause.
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
    let mut len = 0;
    let short = blocks.iter().take(LONGEST_VECTOR).take_while(|it| {
        let fits = it.len <= PIECE - len;
        len += if fits { it.len } else { 0 };
        fits
    });
    let blocks = &blocks[..short.count()];
    let ours = |block: &Block| Span { ptr: local.ptr.wrapping_add(block.local), len: block.len };
    // A mapping keeps its memory, and a pin would let this process hold up the owner.
    let needs_pin = remote.locate(0, 0)?.is_none() || remote.key.is_offer();
    let _pin = remote.peer.check().and_then(|()| needs_pin.then(|| remote.pin()).transpose())?;
    if let Some(base) = address_here(remote) {
        let ends_of = |block: &Block| ends(base.wrapping_add(block.remote), direction, ours(block));
        std::sync::atomic::fence(Acquire);
        for (index, block) in blocks.iter().enumerate() {
            let next = blocks.get(index + 1).unwrap_or(block);
            // SAFETY: the caller's promise, and the pin or the mapping keeps the region.
            unsafe { racing::copy_and_prefetch(ends_of(block), block.len, ends_of(next)) };
        }
    } else {
        let (ours, mut theirs) = (Vec::from_iter(blocks.iter().map(ours)), Vec::<Span>::new());
        // The kernel pins the pages of each remote range apart, which takes longer than copying one.
        for block in blocks.iter().map(|it| Span::at(remote.key.address + it.remote as u64, it.len))
        {
            match theirs.last_mut().filter(|last| last.ptr.wrapping_add(last.len) == block.ptr) {
                Some(last) => last.len += block.len,
                None => theirs.push(block),
            }
        }
        // SAFETY: as above.
        if unsafe { os::copy_with_process(remote.peer.record.pid, direction, &ours, &theirs) }
            .is_err()
        {
            return Ok(0);
        }
    }
    if len > 0 {
        count(res, remote, direction, len);
    }
    Ok(blocks.len())
}

pub(super) fn count(res: &Resources, remote: &Remote, direction: Direction, len: usize) {
    let lane = if address_here(remote).is_some() {
        remote.lane
    } else {
        res.process.copy_lane.unwrap_or(0)
    };
    res.counters.operation(lane, direction.into(), len);
}

/// A whole put or get by [`copy`].
///
/// # Safety
/// As for that.
pub(crate) unsafe fn transfer(
    res: &Resources,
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
    let res = &endpoints.io.res;
    // SAFETY: the caller's promise.
    unsafe {
        if !copy(res, remote, direction, offset, ours)? {
            return Ok(false);
        }
        // This waits for a copy that is under way, and refuses a later one.
        if lent.is_some_and(Region::take_back) {
            res.counters.note(res.process.copy_lane.unwrap_or(0), Counter::Helped);
            return Ok(true);
        }
        copy(res, remote, direction, offset + ours.len, theirs)
    }
}

/// Makes the copy that a peer asks for. The peer makes it itself after any failure, and so meets
/// that failure too.
#[inline(never)]
pub(crate) fn handle_help(res: &Resources, bytes: &[u8]) -> Result<(), Malformed> {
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
        && let Ok(true) = unsafe { copy_by_kernel(process, &lent, direction, 0, Span { ptr, len: lent.len() }) }
    {
        pin.mark(buffer.generation);
    }
    Ok(())
}
