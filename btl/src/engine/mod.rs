//! What one process has: its peers, its contexts and the progress thread. Opening an engine, reading
//! its address and adding a peer are local acts, so a host may do them late and for part of a job.

pub(crate) mod bound;
mod close;
mod contexts;
mod listener;
pub(crate) mod mailbox;
mod options;
mod progress_thread;
mod shared;

pub use close::OwnedEngine;
pub use listener::Listener;
pub use options::EngineOptions;
pub use shared::{SharedContext, Turn};

use crate::base::bytes::Buffer;
use crate::base::counters::{Counters, LaneStats};
use crate::base::{Error, Rank, Result, SERVICE, fork};
use crate::context::{Common, ContextInfo, Core, Owner};
use crate::endpoint::{Message, Peer, Process, connect, routes};
use crate::lane::discover::{Selection, Site, Unusable};
use crate::lane::{Address, Addresses};
use crate::wire;
use ferry_modex::{Record, topology};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A handle to the engine of this process: cheap to clone, and usable from any thread.
#[derive(Clone)]
pub struct Engine(pub(crate) Arc<Shared>);

pub(crate) struct Shared {
    pub(crate) process: Arc<Process>,
    pub(crate) common: Arc<Common>,
    pub(crate) contexts: contexts::Contexts,
    pub(crate) mailbox: mailbox::Mailbox,
    /// The transports that a neighbour with the same config, in other surroundings, may have taken.
    pub(crate) avoided: Vec<Unusable>,
    /// How many of the embedder's activities have begun, and how many have ended.
    pub(crate) activities: [AtomicU64; 2],
    /// Of the accesses that took no context.
    pub(crate) counters: Counters,
    thread: progress_thread::ProgressThread,
    keepers: close::Keepers,
}

impl Engine {
    /// Opens an engine whose only peer is itself, as rank 0 unless the options give another.
    pub fn open(options: EngineOptions) -> Result<OwnedEngine> {
        let (rank, size) = options.job.map_or((0, 1), |(_, rank, size)| (rank, size));
        if rank >= size || size > wire::MOST_SENDERS {
            return Err(Error::Invalid(format!(
                "there is no rank {rank} in a job of {size}; a job has at most {} ranks",
                wire::MOST_SENDERS
            )));
        }
        let engine = Self::open_as(options, rank)?;
        engine.add_peer(engine.process().address())?;
        engine.start()?;
        Ok(engine)
    }

    /// Serves nobody until [`Self::start`], so that the caller can number the peers.
    pub(crate) fn open_unstarted(options: EngineOptions, rank: Rank) -> Result<OwnedEngine> {
        Self::open_as(EngineOptions { job: None, ..options }, rank)
    }

    fn open_as(options: EngineOptions, rank: Rank) -> Result<OwnedEngine> {
        let guard = fork::Guard::new()?;
        let site = Site::here(options.spread, options.ranks, &options.unusable);
        let selection = Selection::new(&options.config, &site)?;
        Self::open_on(selection, options, rank, guard)
    }

    pub(crate) fn open_on(
        selection: Selection,
        options: EngineOptions,
        rank: Rank,
        guard: fork::Guard,
    ) -> Result<OwnedEngine> {
        let EngineOptions { config, ranks_on_host, job, hook, .. } = options;
        let usual = || (topology::host_cores() / ranks_on_host.max(1)).max(2);
        let contexts =
            contexts::Contexts::new(config.contexts.map_or_else(usual, |count| count as usize));
        let job = job.map(|(id, _, size)| (id, size));
        let process =
            Arc::new(Process::new(config, selection.lanes, selection.passed_over, rank, job)?);
        let crowding = (ranks_on_host / topology::host_cpus().max(1)).clamp(1, 32) as u32;
        let (common, avoided) = (Arc::new(Common::new(hook, crowding)?), selection.avoided);
        let (mailbox, activities, counters, thread) = Default::default();
        let keepers = close::Keepers::new(guard);
        let shared = Shared {
            process,
            common,
            contexts,
            mailbox,
            avoided,
            activities,
            counters,
            thread,
            keepers,
        };
        let engine = OwnedEngine { engine: Self(Arc::new(shared)) };
        let (addresses, process) = (engine.0.contexts.open_service(&engine)?, engine.process());
        let lanes = 0..process.lanes.len();
        process.publish(
            lanes.map(|lane| addresses.get(lane).cloned().unwrap_or_default()).collect(),
        )?;
        Ok(engine)
    }

    pub(crate) fn start(&self) -> Result<()> {
        self.0.thread.start(self)
    }

    /// Makes the engine with this [address](Self::address) a peer, and returns its rank here.
    /// Nothing is connected before first use. Adding a peer again returns the same rank; one that
    /// contacts us first is added then. One that was lost or removed gets a new rank.
    pub fn add_peer(&self, address: &[u8]) -> Result<Rank> {
        fork::check()?;
        // Each new window adds its members again.
        let known =
            Record::engine_id_in(address).and_then(|it| self.process().peers.with_engine(it));
        if let Some(peer) = known.filter(|it| it.has_route.load(Relaxed) && it.record.is(address)) {
            return self.process().check_open().map(|()| peer.rank);
        }
        let record = Record::decode(address)?;
        let peer = self.process().admit(&record)?;
        if peer.rank != self.process().rank && !peer.has_route.load(Relaxed) {
            self.check_route(peer.rank, &record)?;
            peer.has_route.store(true, Relaxed);
        }
        Ok(peer.rank)
    }

    fn check_route(&self, rank: Rank, record: &Record) -> Result<()> {
        // It may be a neighbour whose wake-ups do not arrive.
        self.0.common.thread.wake();
        let service = self.0.contexts.service().ok_or(Error::Closed)?;
        routes::find(&service.lock().endpoints.io, rank, record).map(drop)
    }

    /// Gives up a peer as if it were lost, and tells it so. Operations toward it fail, what has not
    /// been sent is dropped, and so are its messages that nobody receives.
    /// [Listeners](Self::on_loss) are told, but no progress reports it. It waits for nothing.
    ///
    /// A private context lets go of its part at its next progress. Until then it may still handle the
    /// peer's messages. A neighbour keeps any region that it has mapped.
    pub fn remove_peer(&self, rank: Rank) -> Result<()> {
        let peer = self.process().peer(rank)?;
        if rank == self.process().rank {
            return Err(Error::Invalid("an engine cannot remove itself; close it instead".into()));
        }
        self.process().remove(&peer);
        self.0.contexts.visit(|_| true, |context| _ = context.core.forget_the_lost());
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn process(&self) -> &Process {
        &self.0.process
    }

    /// What each lane has carried, over all contexts.
    pub fn stats(&self) -> Vec<LaneStats> {
        let counters = self.0.contexts.infos().map(|info| &*info.counters);
        self.process().sum_counters(counters.chain([&self.0.counters]))
    }

    pub(crate) fn open_context(&self, info: &Arc<ContextInfo>) -> Result<Core> {
        let Shared { process, common, contexts, .. } = &*self.0;
        process.descriptors.lend(|| {
            Core::open(process, info, common.clone(), Arc::new(self.clone()), contexts.service())
        })
    }
}

impl connect::Contexts for Engine {
    fn address_for_peer(&self, peer: &Peer, context: usize, lane: usize) -> Result<Address> {
        self.0.contexts.open_for(self, peer, context).map(|it| it.give_out(lane))
    }

    fn addresses(&self, context: usize) -> Option<Arc<Addresses>> {
        self.0.contexts.addresses(context)
    }

    fn drive_for_peer(&self, context: usize) {
        self.0.contexts.visit(
            |info| info.id == context && context != SERVICE,
            |it| _ = it.core.drive_until_idle(),
        );
    }
}

impl Owner for Engine {
    fn release(&self, context: usize) {
        self.0.contexts.release(context, false);
    }

    fn deliver(&self, message: Message) -> Buffer {
        self.0.mailbox.deliver(self.process(), message)
    }

    fn drive_idle_contexts(&self) -> usize {
        self.0.contexts.drive_idle()
    }

    fn tidy_free_contexts(&self) {
        self.0.contexts.drop_orphans();
        self.0.contexts.close_unwanted(&self.process().peers);
    }

    fn let_go(&self, held: &mut Core) {
        close::let_go(self, Some(held));
    }
}

/// Handles to the same engine are equal.
impl PartialEq for Engine {
    #[inline]
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("rank", &self.process().rank).finish_non_exhaustive()
    }
}
