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
use crate::uct::{Direction, Place};
use crate::{Completion, Context, Error, Remote, Result};
use ferry_rcache::Access;

/// One rail's part in a transfer.
struct Share {
    link: LinkId,
    lane: usize,
    entrance: Entrance,
    registration: Option<Registration>,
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
        mut local: Span,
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
            let registration = if is_small { None } else { self.register_local(rail.lane, local) };
            shares[count] = Some(Share { link, lane: rail.lane, entrance, registration });
            count += 1;
        }
        let Some(first) = &shares[0] else { return Ok(false) };
        let counter = if direction == Direction::Put { Counter::Puts } else { Counter::Gets };
        self.core.card.counters.note(first.lane, counter);

        let (mut address, even_share) =
            (remote.key.address + offset as u64, local.len.div_ceil(count));
        for share in shares[..count].iter().flatten().cycle() {
            if local.len == 0 {
                break;
            }
            self.make_room(share.link)?;
            let can = &self.engine().lanes[share.lane].capabilities;
            let limits = if direction == Direction::Put { can.put } else { can.get };
            let in_place = even_share.min(limits.zcopy).min(local.len);
            let registration = share.registration.as_ref().filter(|_| in_place >= limits.min_zcopy);
            let piece = local.take(if registration.is_some() { in_place } else { limits.bcopy });
            let action = match registration {
                Some(registration) => Action::InPlace(direction, piece, registration.clone()),
                None if is_small && direction == Direction::Put => {
                    let mut copy = self.core.buffers().take();
                    // SAFETY: the caller's promise.
                    unsafe { copy.push_span(piece) };
                    Action::PutOwned(copy)
                }
                None => Action::Copied(direction, piece),
            };
            self.core.card.counters.add_bytes(share.lane, piece.len);
            let place = Place { address, key: share.entrance.key };
            // SAFETY: the caller's promise, and the piece is within the lane's limits.
            unsafe { self.core.enqueue(share.link, remote, place, action, done) };
            address += piece.len as u64;
        }
        Ok(true)
    }

    fn register_local(&mut self, lane: usize, local: Span) -> Option<Registration> {
        let core = &mut *self.core;
        core.rails.fronts.resize_with(core.engine.lanes.len(), || None);
        let front = match &mut core.rails.fronts[lane] {
            Some(front) => front,
            vacant => vacant.insert(core.engine.regions.nics.front(lane)?),
        };
        or_copied(front.lookup(local.ptr.addr(), local.len, Access::all()))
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
