//! One other engine.

use crate::base::{Error, Rank, Result, clock, os, procfs};
use crate::endpoint::Process;
use crate::lane::Lane;
use crate::memory::PeerDirectory;
use crossbeam_utils::atomic::AtomicCell;
use ferry_modex::{Host, Record};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

/// Checks that are further apart cannot leave a death to the next, and still notice it within 2 s.
const LONGEST_GAP: Duration = Duration::from_millis(700);

#[derive(Default)]
pub(crate) struct Peer {
    pub(crate) rank: Rank,
    pub(crate) record: CompactRecord,
    /// Whether it could share memory with us, and its pid means something here.
    pub(crate) is_neighbour: bool,
    /// Whether a listener has accepted it. Nothing that it does fails a call that is not about it.
    pub(crate) is_client: bool,
    /// Whether its engine was a peer before, under another rank.
    pub(crate) is_added_again: bool,
    /// This engine's rank there, once that is known.
    pub(crate) our_rank: OnceLock<Rank>,
    directory: OnceLock<Option<PeerDirectory>>,
    /// Whether some lane has been found to lead to it.
    pub(crate) has_route: AtomicBool,
    /// Whether the kernel copies to and from it, once that has been tried.
    pub(crate) permits_copies: AtomicCell<Option<bool>>,
    /// Whether the service context has been asked to stay connected to it.
    pub(super) is_watched: AtomicBool,
    /// Whether it has said that its engine closes.
    pub(crate) said_goodbye: AtomicBool,
    /// When it was last checked for signs of life, and its count of polls then.
    last_check: AtomicCell<Option<(Instant, u32)>>,
    pub(super) loss: OnceLock<Loss>,
}

#[derive(Clone)]
pub(crate) struct Loss {
    pub(super) cause: String,
    pub(crate) since: Instant,
    /// What the peer has to be told, since it lives on.
    pub(crate) farewell: Option<crate::wire::Farewell>,
}

/// A decoded record is several times as large, so the bytes are kept until the lanes are needed.
#[derive(Default)]
pub(crate) struct CompactRecord {
    pub(crate) engine_id: u64,
    pub(crate) pid: u32,
    /// Empty once the peer has gone.
    bytes: Box<[u8]>,
    decoded: OnceLock<Box<Record>>,
}

static NO_LANES: LazyLock<Record> = LazyLock::new(|| Record {
    protocol: 0,
    ucx_version: (0, 0),
    engine_id: 0,
    pid: 0,
    host: Host::current(),
    rank_in_job: None,
    control_key: Vec::new(),
    lanes: Vec::new(),
});

impl std::ops::Deref for CompactRecord {
    type Target = Record;

    fn deref(&self) -> &Record {
        if self.bytes.is_empty() {
            return &NO_LANES;
        }
        self.decoded
            .get_or_init(|| Record::decode(&self.bytes).expect("it was encoded here").into())
    }
}

impl CompactRecord {
    pub(crate) fn is(&self, address: &[u8]) -> bool {
        *self.bytes == *address
    }
}

impl Peer {
    pub(super) fn new(rank: Rank, record: &Record, own: &Record) -> Result<Self> {
        let (engine_id, pid, bytes) =
            (record.engine_id, record.pid, record.encode()?.as_slice().into());
        Ok(Self {
            rank,
            is_neighbour: own.host.shares_memory_with(&record.host),
            record: CompactRecord { engine_id, pid, bytes, decoded: OnceLock::new() },
            ..Self::default()
        })
    }

    /// Stands for a client that has gone, of which nothing is kept.
    pub(crate) fn gone(rank: Rank) -> Self {
        let loss = Loss { cause: "it has gone".into(), since: Instant::now(), farewell: None };
        Self { rank, is_client: true, loss: loss.into(), ..Self::default() }
    }

    /// The same peer once it is lost, without its address and its mappings.
    pub(super) fn without_resources(&self) -> Self {
        Self {
            rank: self.rank,
            record: CompactRecord { engine_id: self.record.engine_id, ..Default::default() },
            is_neighbour: self.is_neighbour,
            our_rank: self.our_rank.clone(),
            loss: self.loss.clone(),
            ..Self::default()
        }
    }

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

    /// False unless it is a neighbour whose directory is mapped.
    pub(crate) fn has_progress_thread(&self) -> bool {
        self.mapped_directory().is_some_and(|it| it.control.has_progress_thread())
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

    /// For the checks that are repeated on every neighbour. Only `/proc` tells a zombie, and reading that
    /// is slow. So one that has polled since the last check is left to the next.
    pub(super) fn is_seen_dead(&self) -> bool {
        let polls = self.mapped_directory().map(|directory| directory.control.polls());
        let has_polled = polls.is_some_and(|polls| self.has_polled_lately(clock::now(), polls));
        if has_polled {
            !os::process_exists(self.record.pid)
        } else {
            procfs::is_gone(self.record.pid)
        }
    }

    fn has_polled_lately(&self, now: Instant, polls: u32) -> bool {
        let before = self.last_check.swap(Some((now, polls)));
        before.is_some_and(|(at, seen)| seen != polls && now - at < LONGEST_GAP)
    }

    /// Whether a neighbour's control page says that it has removed this rank.
    pub(super) fn has_removed_us(&self) -> bool {
        let known = self.mapped_directory().zip(self.our_rank.get());
        known.is_some_and(|(directory, &rank)| directory.control.has_removed(rank))
    }

    pub(crate) fn loss(&self) -> Option<&Loss> {
        self.loss.get()
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.loss().map_or(Ok(()), |loss| Err(Error::lost(self.rank, &loss.cause)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_poll_since_a_recent_check_is_a_sign_of_life() {
        let (peer, start) = (Peer::default(), Instant::now());
        let check =
            |(millis, polls)| peer.has_polled_lately(start + Duration::from_millis(millis), polls);
        let checks = [(0, 5), (400, 6), (800, 6), (1600, 7), (2000, 8)];
        assert_eq!(checks.map(check), [false, true, false, false, true]);
    }
}
