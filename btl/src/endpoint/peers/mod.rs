//! The other engines, from their admission to their departure.
//!
//! A rank is given once and never again, so nothing that names a former peer can reach a new one. A
//! peer that is never talked to costs only its record. Of a client that has gone two bits remain, and
//! of any other peer the cause of its loss, until some time after its removal.

mod peer;

pub(crate) use peer::Peer;

use crate::base::rank_map::RankMap;
use crate::base::{Error, Rank, Result, procfs};
use crate::wire::{self, Farewell};
use ferry_modex::Record;
use parking_lot::{Mutex, RwLock};
use peer::Loss;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::time::Instant;

/// Beyond this many peers, a wait for any of them does not connect to all.
const MOST_WATCHED_BLINDLY: usize = 64;

/// Of a peer that was removed before this many others, no more is kept than of a client.
const MOST_REMEMBERED: usize = 256;

const HAS_CLOSED: &str = "it shut down while it was needed; call `finalize` on every rank";

/// The departures that one listener has not been told yet.
pub(crate) type Departures = Mutex<VecDeque<(Rank, Error)>>;

#[derive(Default)]
pub(crate) struct Peers {
    table: RwLock<Table>,
    /// How many ranks have been given. It and the next three change only under the table's lock.
    ranks: AtomicUsize,
    departures: AtomicUsize,
    /// Whether a departure has made some rank's flush an error.
    has_losses: AtomicBool,
    /// The length of `table.reports`.
    reports: AtomicUsize,
    /// Whether a neighbour is in another network namespace, from where its wake-ups do not arrive.
    pub(crate) some_are_unheard: AtomicBool,
    /// Whether the engine has listened for clients, so that waiting for anyone is its normal state.
    pub(crate) is_server: AtomicBool,
    to_watch: Mutex<Vec<Weak<Peer>>>,
}

#[derive(Default)]
struct Table {
    /// `None` for a client that has gone, and for a rank of this engine's job that is no peer yet.
    by_rank: RankMap<Option<Arc<Peer>>>,
    /// The ranks below this are kept for the job.
    reserved: usize,
    /// The latest rank of each engine.
    by_engine: HashMap<u64, Rank>,
    /// Those that are not lost.
    neighbours: Vec<Arc<Peer>>,
    /// The losses that each context's progress reports once.
    reports: Vec<Rank>,
    /// Neighbours that have closed, and that nobody has needed since. They are in no report yet.
    unneeded: BTreeSet<Rank>,
    left_in_order: Bits,
    removed: Bits,
    /// The removed peers that are neither clients nor ranks of the job, the oldest first.
    remembered: VecDeque<Rank>,
    listeners: Vec<Weak<Departures>>,
}

/// A set of ranks.
#[derive(Default)]
struct Bits(Vec<u64>);

impl Bits {
    fn insert(&mut self, rank: Rank) {
        self.0.resize(self.0.len().max(rank / 64 + 1), 0);
        self.0[rank / 64] |= 1 << (rank % 64);
    }

    fn contains(&self, rank: Rank) -> bool {
        self.0.get(rank / 64).is_some_and(|word| word >> (rank % 64) & 1 != 0)
    }
}

impl Table {
    fn get(&self, rank: Rank) -> Option<&Arc<Peer>> {
        self.by_rank.get(rank)?.as_ref()
    }

    fn with_engine(&self, id: u64) -> Option<&Arc<Peer>> {
        self.get(*self.by_engine.get(&id)?)
    }

    fn forget(&mut self, rank: Rank) {
        let engine = self.by_rank.remove(rank).map(|peer| peer.record.engine_id);
        if let Some(engine) = engine.filter(|engine| self.by_engine.get(engine) == Some(&rank)) {
            self.by_engine.remove(&engine);
        }
    }
}

impl Peers {
    /// Keeps the first `ranks` numbers for the ranks of this engine's job.
    pub(crate) fn reserving(ranks: usize) -> Self {
        let table = Table { reserved: ranks, ..Table::default() };
        Self { table: table.into(), ranks: ranks.into(), ..Self::default() }
    }

    /// A rank for a peer with this record, if that can be one. The caller holds the table's lock.
    fn number(&self, reserved: Option<Rank>, record: &Record, own: &Record) -> Result<Rank> {
        let rank = reserved.unwrap_or(self.len());
        let refuse = |cause: String| Error::Incompatible { rank, cause };
        own.check_compatible(record).map_err(|cause| refuse(cause.to_string()))?;
        if rank == wire::MOST_SENDERS {
            return Err(refuse(format!(
                "an engine has at most {rank} peers in its life; open another"
            )));
        }
        self.ranks.fetch_max(rank + 1, Relaxed);
        Ok(rank)
    }

    /// The peer with this record, which is added if it is new or was lost. It gets `rank` if that is
    /// kept for it. `own` is this engine's record.
    pub(super) fn admit(
        &self,
        record: &Record,
        rank: Option<Rank>,
        own: &Record,
    ) -> Result<Arc<Peer>> {
        let table = &mut *self.table.write();
        let known = table.with_engine(record.engine_id);
        if let Some(peer) = known.filter(|peer| peer.loss().is_none()) {
            return Ok(peer.clone());
        }
        let reserved = rank.filter(|&rank| rank < table.reserved && table.get(rank).is_none());
        let mut peer = Peer::new(self.number(reserved, record, own)?, record, own)?;
        peer.is_added_again = known.is_some();
        // Else a client would keep something of each time that it has removed its server.
        let former = known
            .map(|it| it.rank)
            .filter(|&it| it >= table.reserved && table.removed.contains(it));
        former.inspect(|&rank| table.forget(rank));
        Ok(self.insert(table, peer, record, own))
    }

    /// A client that is no peer until it is [admitted](Self::admit_client).
    pub(super) fn number_client(&self, record: &Record, own: &Record) -> Result<Peer> {
        let _table = self.table.write();
        let mut peer = Peer::new(self.number(None, record, own)?, record, own)?;
        peer.is_client = true;
        Ok(peer)
    }

    pub(super) fn admit_client(&self, peer: Peer, record: &Record, own: &Record) -> Arc<Peer> {
        self.insert(&mut self.table.write(), peer, record, own)
    }

    fn insert(&self, table: &mut Table, peer: Peer, record: &Record, own: &Record) -> Arc<Peer> {
        let peer = Arc::new(peer);
        table.by_engine.insert(record.engine_id, peer.rank);
        *table.by_rank.entry(peer.rank) = Some(peer.clone());
        if peer.is_neighbour && record.engine_id != own.engine_id {
            table.neighbours.push(peer.clone());
            self.some_are_unheard.fetch_or(!own.host.shares_loopback_with(&record.host), SeqCst);
        }
        peer
    }

    /// For a rank that has departed it gives a peer that is lost, and has no lanes.
    pub(super) fn get(&self, rank: Rank) -> Result<Arc<Peer>> {
        let (table, size) = (self.table.read(), self.len());
        match table.get(rank) {
            Some(peer) => Ok(peer.clone()),
            None if rank < table.reserved => {
                Err(Error::Invalid(format!("rank {rank} is no peer yet; add its address")))
            }
            None if rank < size => Ok(Arc::new(Peer::gone(rank))),
            None => Err(Error::NoSuchRank { rank, size }),
        }
    }

    /// How many ranks have been given or kept.
    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.ranks.load(Relaxed)
    }

    pub(crate) fn with_engine(&self, id: u64) -> Option<Arc<Peer>> {
        self.table.read().with_engine(id).cloned()
    }

    #[inline]
    pub(crate) fn departures(&self) -> usize {
        self.departures.load(Acquire)
    }

    #[inline]
    pub(crate) fn has_losses(&self) -> bool {
        self.has_losses.load(Acquire)
    }

    #[inline]
    pub(crate) fn reports(&self) -> usize {
        self.reports.load(Acquire)
    }

    /// The peer of the `nth` report, unless it has been removed since.
    pub(crate) fn report(&self, nth: usize) -> Option<Arc<Peer>> {
        let table = self.table.read();
        table.get(*table.reports.get(nth).filter(|&&rank| !table.removed.contains(rank))?).cloned()
    }

    /// It gets each later departure while it lives, and starts with the earlier losses.
    pub(crate) fn listen(&self) -> Arc<Departures> {
        let table = &mut *self.table.write();
        let earlier = table.reports.iter().chain(&table.unneeded);
        let earlier = earlier.filter_map(|&rank| Some((rank, table.get(rank)?.check().err()?)));
        let departures = Arc::new(Mutex::new(earlier.collect()));
        table.listeners.retain(|listener| listener.strong_count() > 0);
        table.listeners.push(Arc::downgrade(&departures));
        departures
    }

    /// Returns whether that is news. A peer that is no client is then among the unneeded.
    fn depart(
        &self,
        table: &mut Table,
        peer: &Peer,
        cause: String,
        farewell: Option<Farewell>,
    ) -> bool {
        let (rank, error) = (peer.rank, Error::lost(peer.rank, &cause));
        if peer.loss.set(Loss { cause, since: Instant::now(), farewell }).is_err() {
            return false;
        }
        if peer.has_left() {
            table.left_in_order.insert(rank);
        }
        table.neighbours.retain(|it| it.rank != rank);
        if peer.is_client {
            table.forget(rank);
            self.has_losses.store(true, Release);
        } else {
            *table.by_rank.entry(rank) = Some(Arc::new(peer.without_resources()));
            table.unneeded.insert(rank);
        }
        for listener in table.listeners.iter().filter_map(Weak::upgrade) {
            listener.lock().push_back((rank, error.clone()));
        }
        self.departures.fetch_add(1, Release);
        true
    }

    fn add_report(&self, table: &mut Table, rank: Rank) {
        if table.unneeded.remove(&rank) {
            table.reports.push(rank);
            self.reports.store(table.reports.len(), Release);
            self.has_losses.store(true, Release);
        }
    }

    fn lose(&self, peer: &Peer, cause: String, farewell: Option<Farewell>) -> bool {
        let table = &mut *self.table.write();
        let is_news = self.depart(table, peer, cause, farewell);
        self.add_report(table, peer.rank);
        is_news
    }

    pub(crate) fn mark_lost(&self, peer: &Peer, cause: impl ToString) {
        self.lose(peer, cause.to_string(), None);
    }

    /// On the embedder's request, so no progress reports it. The peer may be lost already.
    pub(crate) fn remove(&self, peer: &Peer) {
        let table = &mut *self.table.write();
        self.depart(table, peer, "it was removed".into(), Some(Farewell::REMOVED));
        table.unneeded.remove(&peer.rank);
        if !peer.is_client && peer.rank >= table.reserved && !table.removed.contains(peer.rank) {
            table.remembered.push_back(peer.rank);
        }
        if table.remembered.len() > MOST_REMEMBERED
            && let Some(oldest) = table.remembered.pop_front()
        {
            table.forget(oldest);
        }
        table.removed.insert(peer.rank);
        self.has_losses.store(true, Release);
    }

    pub(crate) fn is_removed(&self, rank: Rank) -> bool {
        self.table.read().removed.contains(rank)
    }

    pub(crate) fn has_departed(&self, rank: Rank) -> bool {
        self.table.read().get(rank).is_none_or(|peer| peer.loss().is_some())
    }

    /// Whether the messages of `rank` are no longer kept for a receive that may come some day.
    pub(crate) fn is_disowned(&self, rank: Rank) -> bool {
        let table = self.table.read();
        table.removed.contains(rank) || table.get(rank).is_none()
    }

    /// It may come after the connection's end has been noticed.
    #[cold]
    pub(super) fn handle_farewell(&self, rank: Rank, farewell: Farewell) {
        let Ok(peer) = self.get(rank) else { return };
        if farewell != Farewell::ABANDONED {
            peer.said_goodbye.store(true, Release);
            self.table.write().left_in_order.insert(rank);
        }
        match farewell {
            // Its other connections may still bring data, so their end is awaited.
            Farewell::CLOSED => {}
            Farewell::REMOVED => self.mark_lost(&peer, "it has removed this rank from its peers"),
            _ => self.mark_lost(
                &peer,
                "it cannot send its answers to this rank; its standard error says why",
            ),
        }
    }

    pub(crate) fn has_left(&self, peer: &Peer) -> bool {
        peer.has_left() || self.table.read().left_in_order.contains(peer.rank)
    }

    /// Gives up a living peer that is owed answers which cannot be sent.
    #[cold]
    pub(crate) fn abandon(&self, peer: &Peer, why: &Error) {
        self.check_after_failure(peer);
        if self.lose(peer, why.to_string(), Some(Farewell::ABANDONED)) {
            crate::base::report::error(format_args!(
                "rank {} cannot be answered: {why}",
                peer.rank
            ));
        }
    }

    /// For a peer that is needed. Shared memory reports no death by itself.
    pub(crate) fn check_alive(&self, peer: &Peer) {
        self.check(peer, |peer| procfs::is_gone(peer.record.pid));
    }

    /// As [`Self::check_alive`], for a wait that will do so again. It may miss a death once.
    pub(crate) fn check_alive_cheaply(&self, peer: &Peer) {
        self.check(peer, Peer::is_seen_dead);
    }

    fn check(&self, peer: &Peer, is_dead: fn(&Peer) -> bool) {
        if peer.loss().is_some() {
            self.add_report(&mut self.table.write(), peer.rank);
        } else if peer.mapped_directory().is_some_and(|directory| directory.control.is_closed()) {
            self.mark_lost(peer, HAS_CLOSED);
        } else if peer.has_removed_us() {
            self.handle_farewell(peer.rank, Farewell::REMOVED);
        } else if peer.is_neighbour && is_dead(peer) {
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

    /// Those that are not lost. It goes backwards, so that one which departs meanwhile hides no other.
    pub(crate) fn neighbours(&self) -> impl Iterator<Item = Arc<Peer>> {
        let count = self.table.read().neighbours.len();
        (0..count).rev().filter_map(|nth| self.table.read().neighbours.get(nth).cloned())
    }

    /// For a wait that any peer but a client may end.
    pub(crate) fn check_neighbours(&self) {
        self.neighbours()
            .filter(|peer| !peer.is_client)
            .for_each(|it| self.check_alive_cheaply(&it));
        let table = &mut *self.table.write();
        while let Some(&rank) = table.unneeded.first() {
            self.add_report(table, rank);
        }
    }

    /// All that it has sent has come. Only a call that needs it will fail.
    pub(crate) fn handle_closed(&self, peer: &Peer) {
        let cause = if peer.is_client { "it has closed its engine" } else { HAS_CLOSED };
        self.depart(&mut self.table.write(), peer, cause.into(), None);
    }

    /// For neighbours that nobody waits for. Whether one has closed is known only if this engine has
    /// been in touch with it.
    pub(crate) fn check_for_departures(&self, of_strangers_too: bool) {
        for peer in self.neighbours() {
            let is_gone = (of_strangers_too || peer.is_client || peer.mapped_directory().is_some())
                && peer.is_seen_dead();
            if peer.mapped_directory().is_some_and(|it| it.control.is_closed()) {
                self.handle_closed(&peer);
            } else if is_gone || peer.has_removed_us() {
                self.check_alive(&peer);
            }
        }
    }

    /// A network reports the loss of those only to whom there is a connection. A client on this
    /// host may share no memory, and its process may outlive its engine.
    pub(crate) fn watch(&self, peer: &Arc<Peer>) {
        let is_hidden = !peer.is_neighbour || peer.is_client && peer.mapped_directory().is_none();
        if is_hidden && peer.loss().is_none() && !peer.is_watched.swap(true, Relaxed) {
            self.to_watch.lock().push(Arc::downgrade(peer));
        }
    }

    pub(crate) fn watch_all_if_few(&self) {
        let table = self.table.read();
        if table.by_engine.len().max(table.reserved) <= MOST_WATCHED_BLINDLY {
            table
                .by_engine
                .values()
                .filter_map(|&rank| table.get(rank))
                .for_each(|peer| self.watch(peer));
        }
    }

    pub(crate) fn next_to_watch(&self) -> Option<Arc<Peer>> {
        std::iter::from_fn(|| self.to_watch.lock().pop()).find_map(|peer| peer.upgrade())
    }

    pub(crate) fn first_loss_among(&self, ranks: &[Rank]) -> Option<Error> {
        let table = self.has_losses().then(|| self.table.read())?;
        let lost = ranks.iter().filter_map(|&rank| match table.get(rank) {
            Some(peer) => {
                peer.loss().filter(|_| !table.unneeded.contains(&rank)).map(|_| peer.clone())
            }
            None => (table.reserved..self.len()).contains(&rank).then(|| Peer::gone(rank).into()),
        });
        lost.min_by_key(|peer| peer.loss().map(|loss| loss.since))?.check().err()
    }

    #[inline]
    pub(crate) fn check_for_loss(&self, rank: Option<Rank>) -> Result<()> {
        match rank {
            Some(rank) if self.has_losses() => self.first_loss_among(&[rank]).map_or(Ok(()), Err),
            _ => Ok(()),
        }
    }

    pub(crate) fn clear(&self) {
        *self.table.write() = Table::default();
        self.to_watch.lock().clear();
    }
}
