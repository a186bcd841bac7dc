//! A team: an ordered set of PEs with collectives of its own.

use super::Base;
use super::barrier::FlagBarrier;
use super::memory::{Heaps, Place};
use crate::{Error, Result};
use ferry_btl::{Context, Group, Rank};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::{FromBytes, IntoBytes};

/// Keeps the labels of our groups apart from those that the embedder counts up from 0.
const TEAM_LABELS: u64 = 1 << 62;
const ACTIVE_SET_LABELS: u64 = 1 << 63;

pub(crate) struct Team {
    group: Group,
    pub(super) heaps: Heaps,
    flags: Option<FlagBarrier>,
    slot: Option<usize>,
    pub(crate) base: Arc<Base>,
}

impl Team {
    pub(super) fn world(base: &Arc<Base>, everybody: &Group) -> Result<Arc<Self>> {
        let job = Self::on_messages(base, everybody.duplicate());
        job.split_all((0..job.size()).collect())
    }

    fn on_messages(base: &Arc<Base>, group: Group) -> Self {
        let heaps = base.memory.heaps_of(group.members());
        Self { group, heaps, flags: None, slot: None, base: base.clone() }
    }

    /// A team of these PEs, made with no communication. Each of them makes it with the same
    /// symmetric `key`, which tells apart those that are in use at once.
    pub(crate) fn active_set(&self, pes: &[usize], key: *const u8) -> Result<Self> {
        let label = ACTIVE_SET_LABELS | self.base.memory.name_of(key)?;
        Ok(Self::on_messages(
            &self.base,
            Group::new(&self.base.engine, &self.ranks_of(pes)?, label)?,
        ))
    }

    /// Collective. Each PE names the members of a new team, and gets it if it is one of them.
    pub(crate) fn split(&self, pes: &[usize]) -> Result<Option<Arc<Self>>> {
        static SPLITS: AtomicU64 = AtomicU64::new(0);
        let (base, ranks) = (&self.base, self.ranks_of(pes)?);
        let is_member = pes.contains(&self.pe());
        let slot = is_member.then(|| base.take_slot(&ranks)).flatten();
        let mine = [SPLITS.fetch_add(1, Relaxed), slot.unwrap_or(usize::MAX) as u64, digest(pes)];
        let all = self.allgather(mine)?;
        if !is_member {
            return Ok(None);
        }
        let group = Group::new(&base.engine, &ranks, TEAM_LABELS | all[pes[0]][0])?;
        let mut team = Self::on_messages(base, group);
        team.slot = slot;
        if let Some(pe) = pes.iter().find(|&&pe| all[pe][2] != mine[2]) {
            return Err(Error::invalid(format!(
                "PE {pe} asks for a team of other members; all pass the same arguments"
            )));
        }
        let members: Vec<_> = ranks.iter().zip(pes).map(|(&r, &pe)| (r, all[pe][1] as _)).collect();
        team.flags = FlagBarrier::new(base, &members, team.pe());
        Ok(Some(Arc::new(team)))
    }

    /// A [split](Self::split) that leaves nobody out.
    pub(crate) fn split_all(&self, pes: Vec<usize>) -> Result<Arc<Self>> {
        self.split(&pes)?.ok_or_else(|| Error::invalid("this PE is missing from its own team"))
    }

    /// The PEs `start`, `start + stride` and so on, if all are in this team and none comes twice.
    pub(crate) fn strided(&self, start: isize, stride: isize, size: usize) -> Result<Vec<usize>> {
        let pe = |index: usize| {
            let pe = start.checked_add(stride.checked_mul(index as isize)?)?;
            usize::try_from(pe).ok().filter(|&pe| pe < self.size())
        };
        let is_possible = (1..=self.size()).contains(&size) && (stride != 0 || size == 1);
        is_possible.then(|| (0..size).map(pe).collect()).flatten().ok_or_else(|| {
            Error::invalid(format!(
                "{} PEs from PE {start} with stride {stride} are not a part of {} PEs",
                size as isize,
                self.size()
            ))
        })
    }

    /// The PEs in this one's row and column, with all laid out in rows of `width`.
    pub(crate) fn row_and_column(&self, width: usize) -> Result<[Vec<usize>; 2]> {
        if width == 0 {
            return Err(Error::invalid("a row has at least one PE"));
        }
        let (size, width) = (self.size(), width.min(self.size()));
        let (x, row) = (self.pe() % width, self.pe() - self.pe() % width);
        Ok([(row..size.min(row + width)).collect(), (x..size).step_by(width).collect()])
    }

    /// Collective. The PEs that map just the heaps that this one maps, or else this one alone.
    pub(super) fn those_sharing_memory(&self) -> Result<Arc<Self>> {
        let maps = |&pe: &usize| self.base.memory.heap_of(self.group.members()[pe]).is_some();
        let mapped: Vec<_> = (0..self.size()).filter(maps).collect();
        let digests = self.allgather(digest(&mapped))?;
        let is_mutual = mapped.iter().all(|&pe| digests[pe] == digests[self.pe()]);
        self.split_all(if is_mutual { mapped } else { vec![self.pe()] })
    }

    #[inline]
    pub(crate) fn pe(&self) -> usize {
        self.group.rank()
    }

    #[inline]
    pub(crate) fn size(&self) -> usize {
        self.group.size()
    }

    #[inline]
    pub(crate) fn rank_of(&self, pe: usize) -> Result<Rank> {
        let rank = self.group.members().get(pe).copied();
        rank.ok_or_else(|| Error::NoSuchPe { pe, size: self.size() })
    }

    fn ranks_of(&self, pes: &[usize]) -> Result<Vec<Rank>> {
        pes.iter().map(|&pe| self.rank_of(pe)).collect()
    }

    /// The number that our `pe` has in `other`.
    pub(crate) fn translate(&self, pe: usize, other: &Self) -> Option<usize> {
        let (rank, ranks) = (*self.group.members().get(pe)?, other.group.members());
        // In the world, and in many other teams, a PE's number is its rank.
        let is_its_own = ranks.get(rank) == Some(&rank);
        if is_its_own { Some(rank) } else { ranks.iter().position(|&it| it == rank) }
    }

    /// Where loads and stores reach `address` of a PE, if they do.
    pub(crate) fn pointer(&self, address: *const u8, pe: usize) -> Result<Option<*mut u8>> {
        Ok(match self.base.memory.locate(address, 1, self.rank_of(pe)?)? {
            Place::Mapped(address) => Some(address),
            Place::Remote(..) => None,
        })
    }

    /// Whether every member maps every other's heap. All give the same answer.
    pub(super) fn is_mapped(&self) -> bool {
        self.flags.is_some()
    }

    /// Waits for every member. It completes nothing but stores.
    #[inline]
    pub(crate) fn sync(&self) -> Result<()> {
        match &self.flags {
            Some(flags) => flags.wait(&self.base),
            None => self.with_group(Group::barrier),
        }
    }

    pub(super) fn with_group<T>(
        &self,
        collective: impl FnOnce(&Group, &mut Context) -> ferry_btl::Result<T>,
    ) -> Result<T> {
        self.base.with_waiting_context(|context| collective(&self.group, context))
    }

    pub(super) fn allgather<T>(&self, mine: T) -> Result<Vec<T>>
    where
        T: FromBytes + IntoBytes + zerocopy::Immutable,
    {
        let all = self.with_group(|group, context| group.allgather(context, mine.as_bytes()))?;
        let all = all.iter().map(|bytes| T::read_from_bytes(bytes).ok()).collect::<Option<_>>();
        all.ok_or_else(|| Error::invalid("the PEs are in different collectives"))
    }
}

impl Drop for Team {
    fn drop(&mut self) {
        self.slot.inspect(|&slot| self.base.return_slot(slot));
    }
}

/// FNV-1a, by words.
fn digest(pes: &[usize]) -> u64 {
    let mix = |hash: u64, &pe: &usize| (hash ^ pe as u64).wrapping_mul(0x100_0000_01b3);
    pes.iter().fold(0xcbf2_9ce4_8422_2325, mix)
}
