//! The other engines. A peer that is never talked to costs only its record.

use super::Process;
use crate::base::{Error, Rank, Result, procfs};
use crate::lane::Lane;
use crate::memory::PeerDirectory;
use crate::wire;
use ferry_modex::Record;
use parking_lot::{Mutex, RwLock};
use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

/// Beyond this many peers, a wait for any of them does not connect to all.
const MOST_WATCHED_BLINDLY: usize = 64;

pub(crate) struct Peer {
    pub(crate) rank: Rank,
    pub(crate) record: CompactRecord,
    /// Whether it could share memory with us, and its pid means something here.
    pub(crate) is_neighbour: bool,
    directory: OnceLock<Option<PeerDirectory>>,
    /// Whether a kernel copy to or from it has been tried, and was not allowed.
    pub(crate) refuses_copies: AtomicBool,
    /// Whether the service context has been asked to stay connected to it.
    is_watched: AtomicBool,
    /// Whether it is lost only because this engine cannot send to it, and so must be told.
    pub(crate) is_abandoned: AtomicBool,
    /// Whether it has said that its engine closes.
    pub(crate) said_goodbye: AtomicBool,
    lost: OnceLock<String>,
}

/// A decoded record is several times as large, so the bytes are kept until the lanes are needed.
pub(crate) struct CompactRecord {
    pub(crate) engine_id: u64,
    pub(crate) pid: u32,
    bytes: Box<[u8]>,
    decoded: OnceLock<Box<Record>>,
}

impl std::ops::Deref for CompactRecord {
    type Target = Record;

    fn deref(&self) -> &Record {
        self.decoded
            .get_or_init(|| Record::decode(&self.bytes).expect("it was encoded here").into())
    }
}

impl Peer {
    /// Maps its directory on first use.
    pub(crate) fn directory(&self, process: &Process) -> Option<&PeerDirectory> {
        if let Some(known) = self.directory.get() {
            return known.as_ref();
        }
        let is_offered =
            |lane: &Lane| self.record.lanes.iter().any(|it| it.transport == lane.transport);
        let lane = self
            .is_neighbour
            .then(|| process.lanes.iter().position(|lane| lane.maps && is_offered(lane)));
        let opened = match lane.flatten() {
            // A failure is not kept: this process may have lacked a descriptor or a mapping.
            Some(lane) => {
                Some(process.descriptors.lend(|| PeerDirectory::open(lane, &self.record))?)
            }
            None => None,
        };
        self.directory.get_or_init(|| opened).as_ref()
    }

    #[inline]
    pub(crate) fn mapped_directory(&self) -> Option<&PeerDirectory> {
        self.directory.get()?.as_ref()
    }

    /// Whether anything but requests may reach its memory.
    pub(crate) fn has_direct_access(&self, process: &Process) -> bool {
        self.mapped_directory().is_some() || self.rank == process.rank
    }

    /// Whether it is known to have closed its engine.
    pub(crate) fn has_left(&self) -> bool {
        self.mapped_directory().is_some_and(|directory| directory.control.is_closed())
            || self.said_goodbye.load(Ordering::Relaxed)
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.lost.get().map_or(Ok(()), |cause| Err(Error::lost(self.rank, cause)))
    }
}

#[derive(Default)]
pub(crate) struct Peers {
    table: RwLock<Table>,
    /// The length of `table.lost`, for a look without the lock.
    losses: AtomicUsize,
    /// Whether a neighbour is in another network namespace, from where its wake-ups do not arrive.
    pub(crate) some_are_unheard: AtomicBool,
    to_watch: Mutex<Vec<Arc<Peer>>>,
}

#[derive(Default)]
struct Table {
    /// `None` for a rank of this engine's job that is no peer yet.
    by_rank: Vec<Option<Arc<Peer>>>,
    by_engine: HashMap<u64, Arc<Peer>>,
    neighbours: Vec<Arc<Peer>>,
    lost: Vec<Arc<Peer>>,
}

impl Peers {
    /// Keeps the first `ranks` numbers for the ranks of this engine's job.
    pub(crate) fn reserving(ranks: usize) -> Self {
        let table = Table { by_rank: vec![None; ranks], ..Table::default() };
        Self { table: table.into(), ..Self::default() }
    }

    /// The peer with this record, which is added if it is new. It gets `rank` if that is kept for
    /// it. `own` is this engine's record.
    pub(super) fn admit(
        &self,
        record: &Record,
        rank: Option<Rank>,
        own: &Record,
    ) -> Result<Arc<Peer>> {
        let mut table = self.table.write();
        if let Some(peer) = table.by_engine.get(&record.engine_id) {
            return Ok(peer.clone());
        }
        let reserved = rank.filter(|&rank| matches!(table.by_rank.get(rank), Some(None)));
        let rank = reserved.unwrap_or(table.by_rank.len());
        let refuse = |cause: String| Error::Incompatible { rank, cause };
        own.check_compatible(record).map_err(|cause| refuse(cause.to_string()))?;
        if rank == wire::MOST_SENDERS {
            return Err(refuse(format!("an engine has at most {rank} peers")));
        }
        let (engine_id, pid, bytes) =
            (record.engine_id, record.pid, record.encode()?.as_slice().into());
        let peer = Arc::new(Peer {
            rank,
            is_neighbour: own.host.shares_memory_with(&record.host),
            record: CompactRecord { engine_id, pid, bytes, decoded: OnceLock::new() },
            directory: OnceLock::new(),
            refuses_copies: AtomicBool::new(false),
            is_watched: AtomicBool::new(false),
            is_abandoned: AtomicBool::new(false),
            said_goodbye: AtomicBool::new(false),
            lost: OnceLock::new(),
        });
        table.by_engine.insert(engine_id, peer.clone());
        match reserved {
            Some(rank) => table.by_rank[rank] = Some(peer.clone()),
            None => table.by_rank.push(Some(peer.clone())),
        }
        if peer.is_neighbour && engine_id != own.engine_id {
            table.neighbours.push(peer.clone());
            let is_unheard = !own.host.shares_loopback_with(&record.host);
            self.some_are_unheard.fetch_or(is_unheard, Ordering::SeqCst);
        }
        Ok(peer)
    }

    pub(super) fn get(&self, rank: Rank) -> Result<Arc<Peer>> {
        let table = self.table.read();
        match table.by_rank.get(rank) {
            Some(Some(peer)) => Ok(peer.clone()),
            Some(None) => {
                Err(Error::Invalid(format!("rank {rank} is no peer yet; add its address")))
            }
            None => Err(Error::NoSuchRank { rank, size: table.by_rank.len() }),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.table.read().by_rank.len()
    }

    pub(crate) fn with_engine(&self, id: u64) -> Option<Arc<Peer>> {
        self.table.read().by_engine.get(&id).cloned()
    }

    #[inline]
    pub(crate) fn losses(&self) -> usize {
        self.losses.load(Ordering::Acquire)
    }

    /// The peer that was lost `nth`.
    pub(crate) fn loss(&self, nth: usize) -> Option<Arc<Peer>> {
        self.table.read().lost.get(nth).cloned()
    }

    pub(crate) fn mark_lost(&self, peer: &Peer, cause: impl ToString) {
        if peer.lost.set(cause.to_string()).is_ok() {
            let mut table = self.table.write();
            if let Some(Some(peer)) = table.by_rank.get(peer.rank).cloned() {
                table.lost.push(peer);
                self.losses.store(table.lost.len(), Ordering::Release);
            }
        }
    }

    /// Gives up a living peer that is owed answers which cannot be sent.
    #[cold]
    pub(crate) fn abandon(&self, peer: &Peer, why: &Error) {
        self.check_after_failure(peer);
        if peer.check().is_ok() && !peer.is_abandoned.swap(true, Ordering::Release) {
            crate::base::report::error(format_args!(
                "rank {} cannot be answered: {why}",
                peer.rank
            ));
            self.mark_lost(peer, why);
        }
    }

    /// Shared memory reports no death by itself.
    pub(crate) fn check_alive(&self, peer: &Peer) {
        if peer.mapped_directory().is_some_and(|directory| directory.control.is_closed()) {
            self.mark_lost(peer, "it shut down while it was needed; call `finalize` on every rank");
        } else if peer.is_neighbour && procfs::is_gone(peer.record.pid) {
            self.mark_lost(peer, "its process has ended");
        }
    }

    /// A process that is being killed loses its memory and descriptors a while before it ends.
    pub(crate) fn check_after_failure(&self, peer: &Peer) {
        let is_exiting = peer.is_neighbour && procfs::is_exiting(peer.record.pid);
        self.check_alive(peer);
        if is_exiting {
            self.mark_lost(peer, "its process has ended");
        }
    }

    /// The peer's loss if that is why something failed, and else `error`.
    pub(crate) fn explain(&self, peer: &Peer, error: Error) -> Error {
        self.check_after_failure(peer);
        peer.check().err().unwrap_or(error)
    }

    pub(crate) fn neighbours(&self) -> impl Iterator<Item = Arc<Peer>> {
        (0..).map_while(|nth| self.table.read().neighbours.get(nth).cloned())
    }

    pub(crate) fn check_neighbours(&self) {
        let living = self.neighbours().filter(|peer| peer.check().is_ok());
        living.for_each(|peer| self.check_alive(&peer));
    }

    /// For neighbours that nobody waits for, so one that has shut down is no loss. Whether it has
    /// is known only of those that this engine has been in touch with.
    pub(crate) fn check_for_deaths(&self, of_strangers_too: bool) {
        for peer in self.neighbours().filter(|peer| peer.check().is_ok()) {
            let counts =
                || peer.mapped_directory().map_or(of_strangers_too, |it| !it.control.is_closed());
            if counts() && procfs::is_gone(peer.record.pid) && counts() {
                self.check_alive(&peer);
            }
        }
    }

    /// A network reports the loss of those only to whom there is a connection.
    pub(crate) fn watch(&self, peer: &Arc<Peer>) {
        if !peer.is_neighbour && !peer.is_watched.swap(true, Ordering::Relaxed) {
            self.to_watch.lock().push(peer.clone());
        }
    }

    pub(crate) fn watch_all_if_few(&self) {
        let table = self.table.read();
        if table.by_rank.len() <= MOST_WATCHED_BLINDLY {
            table.by_rank.iter().flatten().for_each(|peer| self.watch(peer));
        }
    }

    pub(crate) fn next_to_watch(&self) -> Option<Arc<Peer>> {
        self.to_watch.lock().pop()
    }

    pub(crate) fn first_loss_among(&self, ranks: &[Rank]) -> Option<Error> {
        let mut lost = (0..self.losses()).filter_map(|nth| self.loss(nth));
        lost.find(|peer| ranks.contains(&peer.rank))?.check().err()
    }

    #[inline]
    pub(crate) fn check_for_loss(&self, rank: Option<Rank>) -> Result<()> {
        match rank {
            Some(rank) if self.losses() > 0 => self.first_loss_among(&[rank]).map_or(Ok(()), Err),
            _ => Ok(()),
        }
    }

    pub(crate) fn clear(&self) {
        *self.table.write() = Table::default();
        self.to_watch.lock().clear();
    }
}
