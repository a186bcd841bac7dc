//! The local end: what all endpoints of one engine have in common.

use super::bursts::Bursts;
use super::messages::landing::Placers;
use super::rma::device::Imports;
use super::{Peer, Peers};
use crate::base::counters::{Counters, LaneStats, OWN_MEMORY};
use crate::base::descriptors::DescriptorReserve;
use crate::base::{Error, Rank, Result, fork};
use crate::config::Config;
use crate::device;
use crate::lane::{self, Address, Lane, Manager, Role};
use crate::memory::{Arena, Nics, RegionTable};
use crate::wire;
use ferry_modex::{Host, LaneAddress, Record};
use std::hash::BuildHasher;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

pub(crate) struct Process {
    /// Tells this engine from every other.
    pub(crate) id: u64,
    pub(crate) rank: Rank,
    /// The id of the embedder's job, whose ranks keep their numbers here.
    job: Option<u64>,
    pub(crate) config: Config,
    /// Best first.
    pub(crate) lanes: Vec<Lane>,
    /// The one that has the kernel copy between processes.
    pub(super) copy_lane: Option<usize>,
    /// A line for each transport that was found and is not used.
    passed_over: String,
    pub(super) host: Host,
    /// `None` without a lane of sockets.
    pub(crate) manager: Option<Arc<Manager>>,
    /// With its encoding. It is known once the service context is open.
    record: OnceLock<(Record, Vec<u8>)>,
    pub(crate) regions: Arc<RegionTable>,
    pub(crate) peers: Peers,
    pub(crate) descriptors: Arc<DescriptorReserve>,
    pub(crate) placers: Placers,
    pub(crate) bursts: Bursts,
    pub(crate) imports: Imports,
    /// Whether its GPUs may open the allocations of neighbours.
    pub(super) has_ipc: bool,
    is_closed: AtomicBool,
    _devices: device::Guard,
}

impl Process {
    /// `job` is its id and its size.
    pub(crate) fn new(
        mut config: Config,
        lanes: Vec<Lane>,
        passed_over: String,
        rank: Rank,
        job: Option<(u64, usize)>,
    ) -> Result<Self> {
        let id = std::hash::RandomState::new().hash_one(std::process::id());
        let nics = Nics::open(
            &Vec::from_iter(lanes.iter().map(|it| (it.rdma_domain(), it.gpus))),
            &config,
        )?;
        let attacher = lane::attacher(&lanes);
        // A copy with attached memory takes no system call, so it beats a request at any size.
        config.cma_threshold = config.cma_threshold.or(attacher.as_ref().map(|_| 0));
        let arena = Arena::new(lane::sharing(&lanes));
        let descriptors = Arc::new(DescriptorReserve::new()?);
        Ok(Self {
            id,
            rank,
            job: job.map(|(id, _)| id),
            regions: Arc::new(RegionTable::new(
                id,
                rank,
                config.stall_warning,
                arena,
                nics,
                attacher,
            )?),
            manager: Manager::open(&lanes, id, config.silence_limit(), descriptors.clone())?,
            has_ipc: device::has_ipc(&config).is_ok(),
            config,
            copy_lane: lanes.iter().position(|lane| lane.role == Role::Copies),
            lanes,
            passed_over,
            host: Host::current(),
            record: OnceLock::new(),
            peers: Peers::reserving(job.map_or(0, |(_, size)| size)),
            descriptors,
            placers: Placers::default(),
            bursts: Bursts::default(),
            imports: Imports::default(),
            is_closed: AtomicBool::new(false),
            _devices: device::Guard::new(),
        })
    }

    /// Makes the engine's address from those of its service context, one for each lane.
    pub(crate) fn publish(&self, addresses: Vec<Address>) -> Result<()> {
        let lane = |(lane, address): (&Lane, Address)| LaneAddress {
            transport: lane.transport.clone(),
            device: lane.device.clone(),
            settings: lane.settings.clone(),
            device_address: address.device,
            iface_address: address.interface,
        };
        let record = Record {
            protocol: wire::PROTOCOL,
            ucx_version: lane::UCX_VERSION,
            engine_id: self.id,
            pid: std::process::id(),
            host: self.host.clone(),
            rank_in_job: self.job.map(|job| (job, self.rank as u32)),
            control_key: self.regions.control.key().to_vec(),
            lanes: self.lanes.iter().zip(addresses).map(lane).collect(),
        };
        let address = record.encode()?;
        self.record.get_or_init(|| (record, address));
        Ok(())
    }

    pub(crate) fn address(&self) -> &[u8] {
        self.record.get().map_or(&[], |(_, address)| address)
    }

    /// The peer with this record, which is added if it is new.
    pub(crate) fn admit(&self, record: &Record) -> Result<Arc<Peer>> {
        self.check_open()?;
        let of_our_job = record.rank_in_job.filter(|&(job, _)| Some(job) == self.job);
        let (own, _) = self.record.get().ok_or(Error::Closed)?;
        self.peers.admit(record, of_our_job.map(|(_, rank)| rank as Rank), own)
    }

    /// Makes the engine with this record a client, if `accept` says yes to its rank.
    pub(crate) fn admit_client(
        &self,
        record: &Record,
        accept: impl FnOnce(Rank) -> Result<()>,
    ) -> Result<Arc<Peer>> {
        self.check_open()?;
        let (own, _) = self.record.get().ok_or(Error::Closed)?;
        let client = self.peers.number_client(record, own)?;
        // It tells a death from a shutdown, and cannot be mapped after either.
        client.directory(self);
        accept(client.rank)?;
        let client = self.peers.admit_client(client, record, own);
        self.peers.watch(&client);
        // Whoever has heard of its rank from `accept` may have removed it already.
        if self.peers.is_removed(client.rank) {
            self.remove(&client);
        }
        client.check().map(|()| client)
    }

    pub(crate) fn remove(&self, peer: &Peer) {
        self.peers.remove(peer);
        self.regions.control.note_removal(peer.rank);
    }

    pub(crate) fn peer(&self, rank: Rank) -> Result<Arc<Peer>> {
        self.check_open()?;
        self.peers.get(rank)
    }

    /// `report` has a line for each lane that was tried.
    pub(super) fn unreachable(&self, rank: Rank, peer: &Record, mut report: String) -> Error {
        let theirs = peer.lanes.iter().map(|lane| format!("{} ({})", lane.transport, lane.device));
        report += &self.passed_over;
        report += &format!("\n  rank {rank} offers: {}", Vec::from_iter(theirs).join(", "));
        Error::Unreachable { rank, report }
    }

    /// Accesses to the engine's own regions count for `self`, whether that is selected or not.
    pub(crate) fn sum_counters<'a>(
        &self,
        all: impl Iterator<Item = &'a Counters>,
    ) -> Vec<LaneStats> {
        let mut stats = Vec::from_iter(
            self.lanes.iter().map(|lane| LaneStats::new(&lane.transport, &lane.device)),
        );
        let own =
            self.lanes.iter().position(|lane| lane.role == Role::Loopback).unwrap_or_else(|| {
                stats.push(LaneStats::new("self", "memory"));
                self.lanes.len()
            });
        for counters in all {
            (0..self.lanes.len()).for_each(|lane| stats[lane].add(counters, lane));
            stats[own].add(counters, OWN_MEMORY);
        }
        stats
    }

    /// Lets go of memory that has been freed, and of the pins of copies that have ended.
    pub(crate) fn reap(&self) {
        self.regions.nics.reap();
        if !device::gpus().is_empty() {
            device::poll();
            self.imports.check(&self.regions.control);
        }
    }

    pub(crate) fn close(&self) {
        self.is_closed.store(true, Ordering::SeqCst);
        self.regions.control.close();
    }

    #[inline]
    pub(crate) fn is_closed(&self) -> bool {
        self.is_closed.load(Ordering::Relaxed)
    }

    pub(crate) fn check_open(&self) -> Result<()> {
        fork::check()?;
        if self.is_closed() { Err(Error::Closed) } else { Ok(()) }
    }
}
