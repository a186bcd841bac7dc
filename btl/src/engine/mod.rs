//! What the contexts of one process share. Opening an engine, reading its address and adding a
//! peer are local acts, so a host may do them late and for part of a job.

mod contexts;
mod descriptors;
mod handlers;
mod loss;
mod peers;
mod pollers;
mod progress_thread;
mod sleepers;

pub(crate) use contexts::Slot;
pub(crate) use handlers::Handler;
pub use loss::LossListener;
pub(crate) use peers::Peer;
pub use pollers::Pollers;

use crate::collective::Mailbox;
use crate::context::LaneStats;
use crate::discover::{Lane, MAX_LANES, OwnAddresses, Selection, Unusable};
use crate::job::Activities;
use crate::memory::RegionTable;
use crate::{Config, Error, Rank, Result, uct, wire};
use ferry_modex::{Host, LaneAddress, Record, topology};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

/// Stands for a lane in the counters of accesses to this process's own regions.
pub(crate) const OWN_MEMORY: usize = MAX_LANES;

/// How far apart the ranks may be. It decides whether a network is opened, and on which devices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spread {
    /// All can share memory.
    OneHost,
    /// All share a loopback device, but not all can share memory.
    Loopback,
    /// Anywhere.
    #[default]
    Network,
}

type Hook = Arc<dyn Fn() -> bool + Send + Sync>;

/// How to open an engine.
#[derive(Clone)]
pub struct EngineOptions {
    pub(crate) config: Config,
    spread: Spread,
    ranks_on_host: usize,
    /// The job's id, this engine's rank in it, and its size.
    job: Option<(u64, Rank, usize)>,
    pub(crate) unusable: Vec<Unusable>,
    hook: Option<Hook>,
}

impl EngineOptions {
    /// Options for an engine whose peers may be anywhere.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            spread: Spread::default(),
            ranks_on_host: 1,
            job: None,
            unusable: Vec::new(),
            hook: None,
        }
    }

    /// Says where the peers are. A [`Job`](crate::Job) finds this out by itself.
    pub fn spread(self, spread: Spread) -> Self {
        Self { spread, ..self }
    }

    /// Says how many ranks share this host, for `contexts=auto`. A job finds this out by itself.
    pub fn ranks_on_host(self, ranks_on_host: usize) -> Self {
        Self { ranks_on_host, ..self }
    }

    /// Makes the engine `rank` of the `size` ranks of the embedder's job, so that errors and
    /// statistics name ranks as the embedder does. A peer that gives the same `job` has its own rank
    /// here too, whenever it is added. Other peers are numbered from `size` on. A
    /// [`Job`](crate::Job) ignores this, since it numbers its ranks by itself.
    pub fn rank_in_job(self, job: u64, rank: Rank, size: usize) -> Self {
        Self { job: Some((job, rank, size)), ..self }
    }

    /// Makes every blocking wait outside a handler call `hook` now and then, with no shared context
    /// locked, so that the host's own traffic moves too. It returns whether it did anything.
    pub fn progress_hook(self, hook: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { hook: Some(Arc::new(hook)), ..self }
    }
}

/// A handle to the engine of this process: cheap to clone, and usable from any thread.
#[derive(Clone)]
pub struct Engine(Arc<Shared>);

#[doc(hidden)]
pub struct Shared {
    pub(crate) id: u64,
    rank: Rank,
    /// The id that [`EngineOptions::rank_in_job`] has given.
    job: Option<u64>,
    pub(crate) config: Config,
    pub(crate) lanes: Vec<Lane>,
    passed_over: String,
    pub(crate) avoided: Vec<Unusable>,
    pub(crate) host: Host,
    pub(crate) own_addresses: OwnAddresses,
    /// Known once the service context is open.
    record: OnceLock<(Record, Vec<u8>)>,
    pub(crate) hook: Option<Hook>,
    pub(crate) regions: RegionTable,
    pub(crate) peers: peers::Peers,
    pub(crate) contexts: contexts::Contexts,
    pub(crate) descriptors: descriptors::DescriptorReserve,
    pub(crate) handlers: handlers::Handlers,
    pub(crate) listeners: loss::Listeners,
    pub(crate) mailbox: Mailbox,
    pub(crate) activities: Activities,
    pub(crate) thread: progress_thread::ProgressThread,
    pub(crate) sleepers: sleepers::Sleepers,
    /// Holds the counts of accesses that took no context.
    pub(crate) without_context: crate::context::ContextInfo,
    closed: AtomicBool,
}

#[doc(hidden)]
impl std::ops::Deref for Engine {
    type Target = Shared;

    #[inline]
    fn deref(&self) -> &Shared {
        &self.0
    }
}

/// Keeps an engine open. Dropping it sends what is queued, for as long as that advances, and closes
/// the engine without waiting for peers; handles that remain then fail with [`Error::Closed`].
pub struct OwnedEngine(Engine, crate::fork::Guard);

impl std::ops::Deref for OwnedEngine {
    type Target = Engine;

    fn deref(&self) -> &Engine {
        &self.0
    }
}

impl Drop for OwnedEngine {
    fn drop(&mut self) {
        if crate::fork::is_child() {
            return;
        }
        self.thread.stop();
        self.send_what_is_queued();
        self.say_goodbye();
        if self.config.stats {
            // In one write, which the other ranks' lines cannot split.
            let line = |lane| format!("ferry: rank {}: {lane}\n", self.rank);
            eprint!("{}", self.stats().iter().map(line).collect::<String>());
        }
        self.closed.store(true, Ordering::SeqCst);
        self.regions.control.close();
        self.close_contexts();
        self.handlers.clear();
        self.check_leaks().unwrap_or_else(|leaks| log::warn!("{leaks}"));
        self.peers.clear();
    }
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
        engine.add_peer(engine.address())?;
        engine.start()?;
        Ok(engine)
    }

    /// Serves nobody until [`Self::start`], so that the caller can number the peers.
    pub(crate) fn open_unstarted(options: EngineOptions, rank: Rank) -> Result<OwnedEngine> {
        Self::open_as(EngineOptions { job: None, ..options }, rank)
    }

    fn open_as(options: EngineOptions, rank: Rank) -> Result<OwnedEngine> {
        let guard = crate::fork::Guard::new()?;
        let EngineOptions { config, spread, ranks_on_host, job, unusable, hook } = options;
        let Selection { lanes, passed_over, avoided, .. } =
            Selection::new(&config, spread, &unusable)?;
        let id = std::hash::RandomState::new().hash_one(std::process::id());
        let bound = match config.contexts {
            Some(count) => count as usize,
            None => (topology::host_cores() / ranks_on_host.max(1)).max(2),
        };
        let engine = OwnedEngine(
            Self(Arc::new(Shared {
                id,
                rank,
                job: job.map(|(id, ..)| id),
                regions: RegionTable::new(&lanes, id, &config)?,
                own_addresses: OwnAddresses::of(&lanes),
                config,
                lanes,
                passed_over,
                avoided,
                host: Host::current(),
                record: OnceLock::new(),
                hook,
                peers: peers::Peers::reserving(job.map_or(0, |(.., size)| size)),
                contexts: contexts::Contexts::new(bound),
                descriptors: descriptors::DescriptorReserve::new()?,
                handlers: handlers::Handlers::default(),
                listeners: loss::Listeners::default(),
                mailbox: Mailbox::default(),
                activities: Activities::default(),
                thread: progress_thread::ProgressThread::new()?,
                without_context: crate::context::ContextInfo::new(0, Vec::new(), 0),
                sleepers: sleepers::Sleepers::default(),
                closed: AtomicBool::new(false),
            })),
            guard,
        );
        let record = engine.describe(engine.open_service()?);
        let address = record.encode()?;
        engine.record.get_or_init(|| (record, address));
        Ok(engine)
    }

    fn describe(&self, addresses: Vec<uct::Address>) -> Record {
        let lane = |(lane, address): (&Lane, uct::Address)| LaneAddress {
            transport: lane.device.transport.clone(),
            device: lane.device.name.clone(),
            settings: lane.settings.clone(),
            device_address: address.device,
            iface_address: address.interface,
        };
        Record {
            protocol: wire::PROTOCOL,
            ucx_version: uct::VERSION,
            engine_id: self.id,
            pid: std::process::id(),
            host: self.host.clone(),
            rank_in_job: self.job.map(|job| (job, self.rank as u32)),
            control_key: self.regions.control.key().to_vec(),
            lanes: self.lanes.iter().zip(addresses).map(lane).collect(),
        }
    }

    /// What another engine gives to [`Self::add_peer`].
    pub fn address(&self) -> &[u8] {
        self.record.get().map_or(&[], |(_, address)| address)
    }

    /// This engine's own place among its peers.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.rank
    }

    /// Whether any peer is known to be lost. It reads one word.
    #[inline]
    pub fn has_lost_peers(&self) -> bool {
        self.peers.losses() > 0
    }

    /// The config that it was opened with.
    pub fn config(&self) -> &Config {
        &self.config
    }

    /// What each lane has carried, over all contexts.
    pub fn stats(&self) -> Vec<LaneStats> {
        LaneStats::sum(&self.lanes, self.contexts.infos().chain([&self.without_context]))
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Ordering::Relaxed)
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        crate::fork::check()?;
        if self.is_closed() { Err(Error::Closed) } else { Ok(()) }
    }
}

/// Handles to the same engine are equal.
impl PartialEq for Engine {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl std::fmt::Debug for Engine {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Engine").field("rank", &self.rank).finish_non_exhaustive()
    }
}
