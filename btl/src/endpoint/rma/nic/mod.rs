//! Put, get and atomics that NICs carry out without the target's CPU.
//!
//! They have side endpoints of their own, one for each rail, whose ledger counts each operation as
//! a frame of requests. So flushes treat both alike.

mod queue;

pub(crate) use queue::Queue;

use super::transfer::LONGEST_BATCHED;
use super::{flush, keys, owner};
use crate::base::bytes::Span;
use crate::base::counters::Counter;
use crate::base::{Direction, Port, Result, clock};
use crate::endpoint::routes::Rail;
use crate::endpoint::{Endpoint, EndpointId, Endpoints, Remote, connect};
use crate::lane::discover::Limits;
use crate::lane::{Fetch, Lane, NicKey, Pinned, Place};
use crate::memory::{Registration, or_copied};
use crate::proto::completions::Hold;
use crate::wire::Control;
use ferry_rcache::Access;
use queue::Action;
use std::sync::Arc;
use std::time::Duration;

/// A NIC gives nothing back, so it gets a long transfer that can be cancelled in pieces of this length.
const BACKLOG_PIECE: usize = 1 << 20;
/// How many bytes of such transfers may be under way. A link of 400 Gb/s takes 170 us for them.
const BACKLOG_CREDIT: usize = 8 * BACKLOG_PIECE;

pub(crate) fn limits(lane: &Lane, direction: Direction) -> Limits {
    if direction == Direction::Put { lane.capabilities.put } else { lane.capabilities.get }
}

/// The registration of the caller's buffer.
#[derive(Clone)]
enum Local {
    Cached(Registration),
    Device(Arc<Pinned>),
}

/// One rail's part in a transfer.
pub(crate) struct Share {
    endpoint: EndpointId,
    pub(super) lane: usize,
    key: NicKey,
    /// `None` for host memory that is copied.
    local: Option<Local>,
}

impl Share {
    /// `None` if the region's owner has not registered the piece at `offset` there. A `device`'s
    /// buffer is registered already.
    pub(crate) fn new(
        endpoints: &mut Endpoints,
        (remote, offset): (&Remote, usize),
        rail: Rail,
        device: Option<Arc<Pinned>>,
        local: Span,
    ) -> Result<Option<Self>> {
        let Some((key, witness)) = keys::for_nic(remote, offset, rail.peers_lane) else {
            return Ok(None);
        };
        let endpoint = connect::side(endpoints, &remote.peer, rail, Some(witness))?;
        if endpoints[endpoint].nic.as_ref().is_some_and(|queue| queue.knows_stale(remote)) {
            return Err(remote.stale());
        }
        let res = &mut endpoints.io.res;
        let local = device.map(Local::Device).or_else(|| {
            let front = match (local.len > LONGEST_BATCHED).then_some(&mut res.fronts[rail.lane])? {
                Some(front) => front,
                vacant => vacant.insert(res.process.regions.nics.front(rail.lane)?),
            };
            or_copied(front.lookup(local.ptr.addr(), local.len, Access::all())).map(Local::Cached)
        });
        Ok(Some(Self { endpoint, lane: rail.lane, key, local }))
    }

    /// Starts the next piece, of at most `most` bytes, and returns its length. `None` if there is
    /// no room. The buffer of a small put is free on return.
    ///
    /// # Safety
    /// As for a [`Transfer`](crate::endpoint::Transfer). A device's buffer is long enough to go in place.
    pub(super) unsafe fn start(
        &self,
        endpoints: &mut Endpoints,
        remote: &Remote,
        direction: Direction,
        (offset, mut left): (usize, Span),
        (mut most, is_small): (usize, bool),
        done: Option<&Hold>,
    ) -> Result<Option<usize>> {
        let (endpoint, io) = endpoints.get(self.endpoint);
        if !endpoint.requests.has_room(&endpoint.link)? {
            return Ok(None);
        }
        if remote.owner == owner::BACKLOG && left.len > BACKLOG_PIECE {
            let queue = endpoint.nic.as_ref();
            if queue.is_some_and(|it| it.bytes_in_place(owner::BACKLOG) >= BACKLOG_CREDIT) {
                return Ok(None);
            }
            most = most.min(BACKLOG_PIECE);
        }
        let limits = limits(&io.res.process.lanes[self.lane], direction);
        let mut in_place = most.min(limits.zcopy).min(left.len);
        let is_device = matches!(self.local, Some(Local::Device(_)));
        if is_device && (1..limits.min_zcopy).contains(&(left.len - in_place)) {
            // The last piece cannot be copied, so it must be long enough too.
            in_place = left.len - limits.min_zcopy;
        }
        let local = self.local.as_ref().filter(|_| is_device || in_place >= limits.min_zcopy);
        let piece = left.take(if local.is_some() { in_place } else { limits.bcopy });
        let action = match local {
            Some(local) => Action::InPlace(direction, piece, local.clone()),
            None if is_small && direction == Direction::Put => {
                let mut copy = io.res.buffers.take();
                // SAFETY: the caller's promise.
                unsafe { copy.push_span(piece) };
                Action::PutOwned(copy)
            }
            None => Action::Copied(direction, piece),
        };
        io.res.counters.add_bytes(self.lane, piece.len);
        // SAFETY: the caller's promise, and the piece is within the lane's limits.
        unsafe { self.enqueue(endpoints, remote, offset, action, done) };
        Ok(Some(piece.len))
    }

    /// Follows the puts to a GPU with a read from that GPU. One from the host could pass them on the bus.
    pub(super) fn read_back(&self, endpoints: &mut Endpoints, remote: &Remote, offset: usize) {
        // SAFETY: it borrows nothing.
        unsafe { self.enqueue(endpoints, remote, offset, Action::ReadBack, None) }
    }

    /// # Safety
    /// As for [`Queue::push`].
    unsafe fn enqueue(
        &self,
        endpoints: &mut Endpoints,
        remote: &Remote,
        offset: usize,
        action: Action,
        done: Option<&Hold>,
    ) {
        let (Endpoint { nic, link, requests, .. }, io) = endpoints.get(self.endpoint);
        let Some(queue) = nic else { return };
        requests.list(link, &mut io.res);
        io.res.counters.note(self.lane, Counter::Rdma);
        if matches!(action, Action::InPlace(..)) {
            io.res.counters.note(self.lane, Counter::Zcopy);
        }
        let place = Place { address: remote.key.address + offset as u64, key: self.key };
        // A NIC fails all of a region's operations at once, which one flush could not sort out.
        let is_awaited = action.borrows() || remote.owner == owner::BACKLOG;
        let hold = done.filter(|_| is_awaited).map(|done| io.res.completions.share(done));
        // SAFETY: the caller's promise.
        unsafe { queue.push(&mut requests.ledger, remote, place, action, hold) };
        let prove = requests.ledger.is_acknowledgement_due();
        queue.feed(link, &mut requests.ledger, io, prove);
        if remote.key.is_offer() {
            queue.has_read_offer = true;
            tell_of_reads(endpoints, self.endpoint);
        }
    }
}

/// Now and then tells a peer whose payload the endpoint reads. Its engine may be closing, and waits
/// only for as long as it sees its sends advance.
pub(crate) fn tell_of_reads(endpoints: &mut Endpoints, id: EndpointId) {
    const PERIOD: Duration = Duration::from_millis(200);
    let Endpoint { nic: Some(queue), link, .. } = &mut endpoints.table.all[id] else { return };
    if queue.has_read_offer && clock::is_due(&mut queue.last_told, PERIOD, clock::now()) {
        queue.has_read_offer = !queue.is_empty();
        let service = Port::service(link.peer.rank);
        if let Some(main) = endpoints.table.find(service) {
            connect::send_control(endpoints, main, &Control::Reading);
        }
    }
}

/// Has the NIC of `rail` apply an atomic to the word at `offset`. False if it has to wait first.
///
/// # Safety
/// The word is aligned and in the region, and the NIC has this atomic. `old` is empty, or a word that
/// stays writable until `done` has ended, or else until a flush has.
pub(crate) unsafe fn start_atomic(
    endpoints: &mut Endpoints,
    (to, rail): (&Remote, Rail),
    offset: usize,
    fetch: Fetch,
    old: Span,
    done: Option<&Hold>,
) -> Result<bool> {
    if keys::ask_for_nics(endpoints, to, offset)?.is_none()
        || !flush::has_passed_fence(endpoints, to.rank())?
    {
        return Ok(false);
    }
    let share =
        Share::new(endpoints, (to, offset), rail, None, Span::EMPTY)?.ok_or_else(|| to.stale())?;
    let endpoint = &endpoints[share.endpoint];
    let has_room = endpoint.requests.has_room(&endpoint.link)?;
    if has_room {
        // SAFETY: the caller's promise.
        unsafe { share.enqueue(endpoints, to, offset, Action::Atomic(fetch, old), done) };
    }
    Ok(has_room)
}
