//! The state of a context, and its opening and closing.

use super::event_loop::Alarm;
use super::failure::PeerMonitor;
use super::link::{Link, LinkId};
use super::receiver::Arrivals;
use super::{Completion, ContextInfo, SERVICE};
use crate::bytes::BufferPool;
use crate::discover::{Lane, Role};
use crate::engine::Slot;
use crate::frame::Backlog;
use crate::message::{Sender, Tags};
use crate::rdma::{Copier, Rails};
use crate::uct::{self, InterfaceId, Worker};
use crate::{Engine, Error, Result};
use std::sync::Arc;

/// Endpoints closed between two rounds of progress, so that peers' goodbyes do not pile up.
const DISCONNECTS_AT_ONCE: usize = 32;

pub(crate) struct Core {
    pub(crate) info: Arc<ContextInfo>,
    pub(crate) worker: Worker<Arrivals>,
    /// By lane.
    pub(super) interfaces: Vec<Option<InterfaceId>>,
    pub(super) polled_lanes: u32,
    pub(crate) links: Vec<Link>,
    /// By rank, then by one more than the context's id, with the service context first.
    pub(super) links_by_port: Vec<Vec<Option<LinkId>>>,
    /// Links that have something to send.
    pub(super) sending: Vec<LinkId>,
    /// Links that may have requests which are not known to be done.
    pub(crate) unflushed: Vec<LinkId>,
    pub(crate) tags: Tags,
    pub(crate) sender: Sender,
    pub(crate) copier: Copier,
    pub(crate) rails: Rails,
    /// For blocking calls; several can be waiting at once on a shared context.
    pub(crate) spare_completions: Vec<Completion>,
    /// `None` in the service context itself.
    pub(super) service: Option<Slot>,
    pub(crate) pace: super::progress::Pace,
    /// Room for those that a wait sleeps on.
    pub(super) descriptors: Vec<std::os::fd::RawFd>,
    pub(super) alarm: Option<Box<Alarm>>,
    /// A failure that has no listener, until a call can report it.
    pub(crate) fault: Option<Error>,
    pub(super) monitor: PeerMonitor,
    pub(super) losses_seen: usize,
    pub(super) losses_reported: usize,
    /// Whether serving covers every engine-owned context, as shutdown needs.
    pub(crate) serves_all: bool,
    pub(crate) closed: bool,
    pub(crate) engine: Engine,
}

impl Core {
    pub(crate) fn open(engine: &Engine, id: usize) -> Result<Self> {
        let name =
            if id == SERVICE { "the service context".into() } else { format!("context {id}") };
        let worker = Worker::new(Arrivals::new(engine.clone()));
        let mut worker = worker.map_err(|cause| Error::system(format!("open {name}"), cause))?;
        if engine.config.rings {
            worker.allow_rings(engine.id, engine.regions.arena.clone());
        }
        let open = |lane: &Lane| {
            let opened = (lane.role != Role::Copies).then(|| worker.open(&lane.device)).transpose();
            opened
                .map_err(|cause| Error::system(format!("open {} for {name}", lane.label()), cause))
        };
        let interfaces = engine.lanes.iter().map(open).collect::<Result<Vec<_>>>()?;
        for (lane, &interface) in engine.lanes.iter().zip(&interfaces) {
            if let Some((interface, helper)) =
                interface.zip(lane.helper.and_then(|lane| interfaces[lane]))
            {
                worker.wire_up_over(interface, helper);
            }
            if let Some((interface, (slots, size))) = interface.zip(lane.shared_queue()) {
                match worker.find_shared_queue(interface, slots, size) {
                    Ok(true) => {}
                    Ok(false) => {
                        log::warn!("a sender's death could block {} in this UCX", lane.label())
                    }
                    Err(cause) if crate::os::check_spare_descriptors(2).is_err() => {
                        return Err(Error::system(
                            format!("open {} for {name}", lane.label()),
                            cause,
                        ));
                    }
                    // As with another namespace's /proc, where no peer can attach to it either.
                    Err(cause) => log::info!("{} does not reach itself: {cause}", lane.label()),
                }
            }
        }
        let addresses = interfaces.iter().map(|id| id.map(|id| worker.address(id).clone()));
        let wanted_lanes = if id == SERVICE { u32::MAX } else { 0 };
        let mut core = Self {
            info: Arc::new(ContextInfo::new(id, addresses.collect(), wanted_lanes)),
            worker,
            interfaces,
            polled_lanes: 0,
            links: Vec::new(),
            links_by_port: Vec::new(),
            sending: Vec::new(),
            unflushed: Vec::new(),
            tags: Tags::default(),
            sender: Sender::new(&engine.config),
            copier: Copier::default(),
            rails: Rails::default(),
            spare_completions: Vec::new(),
            service: engine.contexts.service(),
            pace: Default::default(),
            descriptors: Vec::new(),
            alarm: None,
            fault: None,
            monitor: PeerMonitor::default(),
            losses_seen: 0,
            losses_reported: 0,
            serves_all: false,
            closed: false,
            engine: engine.clone(),
        };
        core.poll_wanted_lanes();
        Ok(core)
    }

    /// One for each lane.
    pub(crate) fn addresses(&mut self) -> Result<Vec<uct::Address>> {
        let lanes = self.engine.lanes.iter().zip(&self.info.addresses);
        let address = |(lane, address): (&Lane, &Option<uct::Address>)| match address {
            Some(address) => Ok(address.clone()),
            None => self.copier.address(lane),
        };
        lanes.map(address).collect()
    }

    #[inline]
    pub(crate) fn buffers(&mut self) -> &mut BufferPool {
        &mut self.worker.receiver().buffers
    }

    #[inline]
    pub(crate) fn frames(&mut self) -> &mut Backlog {
        &mut self.worker.receiver().frames
    }

    /// Whether something started here needs more progress, or a flush.
    #[inline(always)]
    pub(crate) fn has_work(&mut self) -> bool {
        !self.sending.is_empty()
            || !self.unflushed.is_empty()
            || !self.worker.receiver().awaited.is_empty()
            || self.inbox().has_work()
            || self.sender.has_work()
    }

    /// Leaves `error` to the next call that makes progress, unless that has one to report already.
    #[cold]
    pub(crate) fn raise(&mut self, error: Error) {
        match self.fault {
            // No call makes progress on the service context in its own name.
            None if self.info.id != SERVICE => self.fault = Some(error),
            _ => crate::report::error(error),
        }
    }

    /// Whether it waits for something that no descriptor announces.
    pub(crate) fn is_stalled(&mut self) -> bool {
        !self.sending.is_empty()
            || self.worker.receiver().server.has_parked()
            || self.inbox().has_work()
            || self.worker.is_stalled()
            || self.waits_for_nic()
    }

    /// Wakes the progress threads of neighbours that say they poll, but do not answer.
    pub(super) fn ring_peers(&self) {
        let peers = self.sending.iter().chain(&self.unflushed).map(|&id| &self.links[id].peer);
        let pages =
            peers.filter_map(|peer| peer.mapped_directory()).map(|directory| &directory.control);
        pages.filter(|page| page.is_polling()).for_each(|page| page.ring());
    }

    /// Whether closing now would lose something.
    pub(crate) fn is_sending(&mut self) -> bool {
        !self.sending.is_empty() || self.worker.is_sending()
    }

    #[cold]
    pub(crate) fn close(&mut self) {
        if std::mem::replace(&mut self.closed, true) {
            return;
        }
        for id in 0..self.links.len() {
            self.fail_link(id, Error::Closed);
            if (id + 1) % DISCONNECTS_AT_ONCE == 0 {
                self.worker.progress();
            }
        }
        self.worker.close();
        self.settle_watches();
        self.interfaces.fill(None);
        *self.buffers() = BufferPool::default();
        self.sending.clear();
        self.copier = Copier::default();
        self.service = None;
        self.tags.close(self.info.id);
    }
}

/// Its last holder may have let go just as the engine closed. What is unfinished must still fail.
impl Drop for Core {
    fn drop(&mut self) {
        self.close();
        self.fault.take().into_iter().for_each(crate::report::error);
    }
}
