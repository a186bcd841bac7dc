//! Puts and gets that have a GPU's memory at one end or both.
//!
//! A GPU copies between the two ends if it reaches both. Else a NIC carries the bytes if it has both
//! registered. Else each end that is a GPU's is staged in host memory: by the [`queue`] at the origin,
//! and by the [`target`] there.

mod imports;
pub(crate) mod queue;
pub(super) mod target;

pub(crate) use imports::Imports;
pub(crate) use queue::Queue;

use super::keys::IpcKey;
use super::nic::Share;
use super::transfer::LONGEST_BATCHED;
use crate::base::bytes::Span;
use crate::base::counters::Counter;
use crate::base::{Direction, Result};
use crate::device::{self, AsyncCopy, Gpu, PeerMemory};
use crate::endpoint::{Endpoints, Remote, connect};
use crate::proto::completions::Hold;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

/// A region cannot be dropped during a copy, so even a GPU's are kept short.
const BETWEEN_GPUS: usize = 64 << 20;

/// A copy with host memory that is not pinned takes the caller's CPU.
const WITH_THE_HOST: usize = 1 << 20;

/// The bounds on the pieces of a staged transfer. An eighth of it fills the pipeline soon.
const STAGED: (usize, usize) = (128 << 10, 1 << 20);

pub(crate) enum Way {
    /// The region is in this process's address space.
    Copy,
    /// The local GPU opens a neighbour's allocation.
    Ipc(&'static Gpu, Arc<IpcKey>),
    Nic(Share),
    /// The local buffer goes through host memory.
    Staged,
}

/// How a transfer goes on, up to an offset in the region where an allocation or a key ends.
pub(crate) struct Plan {
    pub(crate) way: Way,
    pub(crate) end: usize,
}

impl Plan {
    /// Starts the next piece of a transfer of `total` bytes, and returns its length. `None` if there
    /// is no room.
    ///
    /// # Safety
    /// As for a [`Transfer`](crate::endpoint::Transfer).
    #[inline(never)]
    pub(super) unsafe fn start(
        &mut self,
        endpoints: &mut Endpoints,
        remote: &Remote,
        direction: Direction,
        (offset, mut left): (usize, Span),
        total: usize,
        done: Option<&Hold>,
    ) -> Result<Option<usize>> {
        let (is_first, mut left) = (left.len == total, left.take(self.end - offset));
        if let Way::Nic(share) = &self.way {
            let (piece, limits) = ((offset, left), (left.len, total <= LONGEST_BATCHED));
            // SAFETY: the caller's promise.
            let len = unsafe { share.start(endpoints, remote, direction, piece, limits, done)? };
            if len.is_some() && is_first {
                endpoints.io.res.counters.note(share.lane, direction.into());
            }
            if len == Some(left.len) && direction == Direction::Put && remote.key.is_device() {
                share.read_back(endpoints, remote, offset + left.len - 1);
            }
            return Ok(len);
        }
        let id = connect::side_for_devices(endpoints, remote.rank())?;
        let piece = left.take(match self.way {
            Way::Staged => (total / 8).next_power_of_two().clamp(STAGED.0, STAGED.1),
            _ if remote.key.is_device() && device::holds(left) => BETWEEN_GPUS,
            _ => WITH_THE_HOST,
        });
        if !queue::has_room(&endpoints[id])? {
            return Ok(None);
        }
        if let Way::Staged = self.way {
            // SAFETY: the caller's promise.
            unsafe { queue::push_staged(endpoints, id, remote, direction, (offset, piece), done)? };
            return Ok(Some(piece.len));
        }
        let Some(pin) = queue::pin(endpoints, id, remote)? else { return Ok(None) };
        // SAFETY: the caller's promise, and the pin keeps the region.
        let Some(copy) = (unsafe { self.copy(endpoints, remote, direction, (offset, piece), pin) })
        else {
            self.end = offset;
            return Ok(Some(0));
        };
        queue::push_copy(endpoints, id, remote, copy, done);
        let counters = &endpoints.io.res.counters;
        counters.operation(remote.lane, Counter::DeviceCopies, piece.len);
        if is_first {
            counters.note(remote.lane, direction.into());
        }
        Ok(Some(piece.len))
    }

    /// `None` if the local GPU turns out not to reach the peer's, which no later plan will try.
    unsafe fn copy(
        &self,
        endpoints: &Endpoints,
        remote: &Remote,
        direction: Direction,
        (offset, local): (usize, Span),
        pin: Arc<crate::memory::LongPin>,
    ) -> Option<AsyncCopy> {
        let Way::Ipc(gpu, key) = &self.way else {
            let own = || std::ptr::with_exposed_provenance_mut(remote.key.address());
            let there = remote.as_ptr().unwrap_or_else(own).wrapping_add(offset);
            let (from, to) = match direction {
                Direction::Put => (local, there),
                Direction::Get => (Span { ptr: there, ..local }, local.ptr.cast_mut()),
            };
            // SAFETY: the caller's promise.
            return Some(unsafe { AsyncCopy::start(from, to, Some(pin)) });
        };
        endpoints.io.res.process.imports.add(&remote.peer);
        let (process, address) = (remote.peer.record.pid, remote.key.address() + offset);
        let peer = PeerMemory { process, key: &key.bytes, address };
        // SAFETY: the caller's promise, and the plan ends with both allocations.
        let copy = unsafe { AsyncCopy::start_with_peer(gpu, direction, local, peer, Some(pin)) };
        let refuse = |cause: &String| {
            log::info!("{gpu} does not open the memory of rank {}: {cause}", remote.rank());
            key.refused.fetch_or(gpu.bit(), Relaxed);
        };
        copy.inspect_err(refuse).ok()
    }
}
