//! Cuts a put or a get into what NICs take, and deals the pieces out to the rails.

use super::Queue;
use super::keys::Entrance;
use super::queue::Action;
use crate::bytes::Span;
use crate::context::{Counter, LinkId};
use crate::discover::MAX_LANES;
use crate::memory::{Registration, or_copied};
use crate::rdma::rails::Rail;
use crate::rdma::transfer::LONGEST_BATCHED;
use crate::uct::{Direction, Pinned, Place};
use crate::{Completion, Context, Error, Remote, Result};
use ferry_rcache::Access;
use std::sync::Arc;

/// One rail's part in a transfer.
pub(super) struct Share {
    pub(super) link: LinkId,
    pub(super) lane: usize,
    pub(super) entrance: Entrance,
    pub(super) held: Option<Local>,
}

/// The registration of the caller's buffer.
#[derive(Clone)]
pub(super) enum Local {
    Cached(Registration),
    Device(Arc<Pinned>),
}

impl Local {
    pub(super) fn pinned(&self) -> &Pinned {
        match self {
            Self::Cached(registration) => registration.key(),
            Self::Device(pinned) => pinned,
        }
    }
}

impl Context {
    /// False if requests must carry it after all.
    ///
    /// # Safety
    /// As for [`Self::start_put`] and [`Self::start_get`], and the range lies in the region.
    #[inline(never)]
    pub(in crate::rdma) unsafe fn transfer_by_nic(
        &mut self,
        remote: &Remote,
        direction: Direction,
        offset: usize,
        local: Span,
        done: Option<&Completion>,
    ) -> Result<bool> {
        let is_small = local.len <= LONGEST_BATCHED;
        if !is_small {
            self.wait_for_keys(remote)?;
        } else if !self.ask_for_keys(remote) {
            return Ok(false);
        }
        self.honour_fence(remote)?;
        let mut shares = [const { None }; MAX_LANES];
        let mut count = 0;
        for index in 0..self.core.rails_for(remote, local.len) {
            let rail = self.core.rail(remote, index);
            let Some(entrance) = remote.entrance(rail.peers_lane) else { continue };
            let link = self.nic_link(remote, rail, entrance)?;
            let held = self.register_local(rail.lane, local);
            shares[count] = Some(Share { link, lane: rail.lane, entrance, held });
            count += 1;
        }
        // SAFETY: the caller's promise.
        unsafe { self.deal_to_nics(&shares[..count], remote, direction, offset, local, done)? };
        Ok(count > 0)
    }

    /// Does nothing if there is no share.
    ///
    /// # Safety
    /// As for [`Self::transfer_by_nic`]. A device's buffer is long enough to go in place.
    #[inline]
    pub(super) unsafe fn deal_to_nics(
        &mut self,
        shares: &[Option<Share>],
        remote: &Remote,
        direction: Direction,
        offset: usize,
        mut local: Span,
        done: Option<&Completion>,
    ) -> Result<()> {
        let Some(Some(first)) = shares.first() else { return Ok(()) };
        let counter = if direction == Direction::Put { Counter::Puts } else { Counter::Gets };
        self.core.info.counters.note(first.lane, counter);

        let is_small = local.len <= LONGEST_BATCHED;
        let (mut address, even_share) =
            (remote.key.address + offset as u64, local.len.div_ceil(shares.len()));
        for share in shares.iter().flatten().cycle() {
            if local.len == 0 {
                break;
            }
            self.make_room(share.link)?;
            let can = &self.engine().lanes[share.lane].capabilities;
            let limits = if direction == Direction::Put { can.put } else { can.get };
            let mut in_place = even_share.min(limits.zcopy).min(local.len);
            let is_device = matches!(share.held, Some(Local::Device(_)));
            if is_device && (1..limits.min_zcopy).contains(&(local.len - in_place)) {
                // The last piece cannot be copied, so it must be long enough too.
                in_place = local.len - limits.min_zcopy;
            }
            let held = share.held.as_ref().filter(|_| is_device || in_place >= limits.min_zcopy);
            let piece = local.take(if held.is_some() { in_place } else { limits.bcopy });
            let action = match held {
                Some(held) => Action::InPlace(direction, piece, held.clone()),
                None if is_small && direction == Direction::Put => {
                    let mut copy = self.core.buffers().take();
                    // SAFETY: the caller's promise.
                    unsafe { copy.push_span(piece) };
                    Action::PutOwned(copy)
                }
                None => Action::Copied(direction, piece),
            };
            self.core.info.counters.add_bytes(share.lane, piece.len);
            let place = Place { address, key: share.entrance.key };
            // SAFETY: the caller's promise, and the piece is within the lane's limits.
            unsafe { self.core.enqueue(share.link, remote, place, action, done) };
            address += piece.len as u64;
        }
        Ok(())
    }

    /// `None` for host memory that is to be copied.
    #[inline]
    pub(super) fn register_local(&mut self, lane: usize, local: Span) -> Option<Local> {
        if local.len <= LONGEST_BATCHED {
            return None;
        }
        let core = &mut *self.core;
        core.rails.fronts.resize_with(core.engine.lanes.len(), || None);
        let front = match &mut core.rails.fronts[lane] {
            Some(front) => front,
            vacant => vacant.insert(core.engine.regions.nics.front(lane)?),
        };
        or_copied(front.lookup(local.ptr.addr(), local.len, Access::all())).map(Local::Cached)
    }

    pub(super) fn nic_link(
        &mut self,
        remote: &Remote,
        rail: Rail,
        entrance: Entrance,
    ) -> Result<LinkId> {
        let id = self.core.side_link(remote, rail, true)?;
        let queue = self.core.links[id]
            .stream
            .nic
            .get_or_insert_with(|| Box::new(Queue::new(entrance.witness)));
        if queue.knows_stale(remote) { Err(Error::Stale { rank: remote.rank() }) } else { Ok(id) }
    }
}
