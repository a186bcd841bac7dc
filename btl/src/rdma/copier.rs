//! Kernel copies to and from a process on this host. They have a worker of their own, with no
//! handlers, so that a caller who holds a lock never runs code that wants it.

use crate::context::address_of;
use crate::discover::{Lane, Role};
use crate::engine::Peer;
use crate::uct::{Address, Direction, EndpointId, InterfaceId, Worker};
use crate::{Engine, Error, Remote, Result};
use std::sync::atomic::Ordering::Relaxed;

/// A region cannot be dropped during one copy, so that is kept short.
const PIECE: usize = 4 << 20;

#[derive(Default)]
pub(crate) struct Copier {
    open: Option<(Worker<()>, InterfaceId)>,
    /// By rank.
    endpoints: Vec<Option<EndpointId>>,
    pub(crate) lane: usize,
}

impl Copier {
    fn worker(&mut self, lane: &Lane) -> Result<(&mut Worker<()>, InterfaceId)> {
        let open = match self.open.take() {
            Some(open) => Ok(open),
            None => Worker::new(())
                .and_then(|mut worker| worker.open(&lane.device).map(|id| (worker, id))),
        };
        let open = open.map_err(|cause| Error::system(format!("open {}", lane.label()), cause))?;
        let (worker, interface) = self.open.insert(open);
        Ok((worker, *interface))
    }

    pub(crate) fn address(&mut self, lane: &Lane) -> Result<Address> {
        self.worker(lane).map(|(worker, interface)| worker.address(interface).clone())
    }

    #[inline]
    pub(super) fn endpoint(&mut self, engine: &Engine, peer: &Peer) -> Option<EndpointId> {
        match self.endpoints.get(peer.rank) {
            Some(&Some(endpoint)) => Some(endpoint),
            _ if peer.refuses_copies.load(Relaxed) => None,
            _ => self.connect(engine, peer),
        }
    }

    pub(crate) fn reaches(&mut self, engine: &Engine, peer: &Peer) -> bool {
        self.endpoint(engine, peer).is_some()
    }

    #[cold]
    fn connect(&mut self, engine: &Engine, peer: &Peer) -> Option<EndpointId> {
        let endpoint = engine.descriptors.lend(|| self.try_connecting(engine, peer));
        peer.refuses_copies.fetch_or(endpoint.is_none(), Relaxed);
        self.endpoints.resize(self.endpoints.len().max(peer.rank + 1), None);
        self.endpoints[peer.rank] = endpoint;
        endpoint
    }

    fn try_connecting(&mut self, engine: &Engine, peer: &Peer) -> Option<EndpointId> {
        self.lane = engine.lanes.iter().position(|lane| lane.role == Role::Copies)?;
        let lane = &engine.lanes[self.lane];
        let theirs =
            peer.record.lanes.iter().find(|theirs| theirs.transport == lane.device.transport)?;
        let address = peer.directory(engine).map(|_| address_of(theirs))?;
        let (worker, interface) = self.worker(lane).ok()?;
        let endpoint = worker
            .reaches(interface, &address)
            .then(|| worker.connect(interface, &address))?
            .ok()?;
        is_permitted(worker, endpoint, peer).then_some(endpoint)
    }

    /// False if the kernel refuses, as it does once the peer is not dumpable. Some of the bytes may
    /// have been copied then, and the transfer has to take another way.
    ///
    /// # Safety
    /// `local` is valid for `len` bytes, and the range lies in the region.
    pub(crate) unsafe fn copy(
        &mut self,
        engine: &Engine,
        remote: &Remote,
        direction: Direction,
        local: *mut u8,
        offset: usize,
        len: usize,
    ) -> Result<bool> {
        let (peer, rank) = (&remote.peer, remote.rank());
        peer.check()?;
        let (Some(endpoint), Some((worker, _))) = (self.endpoint(engine, peer), &mut self.open)
        else {
            return Ok(false);
        };
        for start in (0..len).step_by(PIECE) {
            let (_pin, address) = (remote.pin()?, remote.key.address + (offset + start) as u64);
            // SAFETY: the caller's promise, and the pin keeps the region.
            let copied = unsafe {
                worker.copy(endpoint, direction, local.add(start), address, PIECE.min(len - start))
            };
            if let Err(status) = copied {
                engine.peers.look_after_failure(peer);
                peer.check()?;
                if !is_permitted(worker, endpoint, peer) {
                    peer.refuses_copies.store(true, Relaxed);
                    self.endpoints[rank] = None;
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

/// UCT calls a peer reachable whatever the kernel permits, so this reads a word that it knows. If
/// that fails, the endpoint is disconnected.
fn is_permitted(worker: &mut Worker<()>, endpoint: EndpointId, peer: &Peer) -> bool {
    let (known, mut id) =
        (peer.mapped_directory().map_or(0, |it| it.control.owners_address()), 0u64);
    // SAFETY: the lane copies by itself; the kernel checks the peer's address.
    let read = unsafe { worker.copy(endpoint, Direction::Get, (&raw mut id).cast(), known, 8) };
    let is_permitted = read.is_ok() && id == peer.record.engine_id;
    if !is_permitted {
        log::info!("the kernel refuses cma to rank {}, so messages carry its data", peer.rank);
        worker.disconnect(endpoint);
    }
    is_permitted
}
