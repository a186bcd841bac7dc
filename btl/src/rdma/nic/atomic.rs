//! Atomics that the owner's NIC applies. Most NICs are not atomic against the CPU, so it is either
//! that one NIC for every rank, or the CPU for every rank.

use super::queue::Action;
use crate::bytes::Span;
use crate::context::Counter;
use crate::engine::Peer;
use crate::rdma::rails::Rail;
use crate::uct::{Fetch, Place};
use crate::{AtomicOp, Completion, Context, Error, Rank, Remote, Result};

impl Context {
    /// A handle to the same region whose 64-bit atomics are all applied by one NIC of its owner,
    /// without the owner's CPU, even if the region is mapped or this rank's own. `None` if this
    /// rank cannot reach that NIC. What the NIC lacks is a loop of its compare-and-swaps, which is
    /// waited for; 32-bit atomics stay with the CPU.
    ///
    /// They are **not** atomic against those of a plain handle. So the ranks that update a word
    /// must agree: all use such a handle, or, if one of them got `None`, none does.
    pub fn with_nic_atomics(&mut self, remote: &Remote) -> Result<Option<Remote>> {
        self.check_opener(remote)?;
        self.wait_for_keys(remote)?;
        let registered = |&lane: &usize| remote.entrance(lane).is_some();
        let chosen = (0..remote.peer.record.lanes.len()).find(registered);
        let rail = self.atomic_rails(&remote.peer).find(|rail| Some(rail.peers_lane) == chosen);
        Ok(rail.map(|rail| remote.with_atomics_on(rail)))
    }

    /// The NICs of `rank` by which this context could apply atomics, a bit each. This is a local
    /// act, and connects nothing.
    ///
    /// If the owner of a region gets a handle from [`Self::with_nic_atomics`], so does every rank
    /// that finds here all the bits that the owner finds for itself.
    pub fn atomic_nics(&self, rank: Rank) -> Result<u64> {
        let peer = self.engine().peer(rank)?;
        let bits = self.atomic_rails(&peer).flat_map(|it| 1u64.checked_shl(it.peers_lane as u32));
        Ok(bits.fold(0, |all, bit| all | bit))
    }

    fn atomic_rails(&self, peer: &Peer) -> impl Iterator<Item = Rail> {
        self.core.nic_rails(peer).into_iter().filter(|rail| {
            let atomics = &self.engine().lanes[rail.lane].capabilities.atomics64;
            ["add", "compare_swap"].iter().all(|name| atomics.contains(name))
        })
    }

    /// `op` is `None` for a compare-and-swap.
    ///
    /// # Safety
    /// As for [`Self::start_fetch_atomic`], and the word is aligned and in the region.
    #[inline(never)]
    pub(in crate::rdma) unsafe fn atomic_by_nic(
        &mut self,
        (to, rail): (&Remote, Rail),
        offset: usize,
        op: Option<AtomicOp>,
        [operand, expected]: [u64; 2],
        old: Option<*mut u64>,
        done: Option<&Completion>,
    ) -> Result<()> {
        self.check_opener(to)?;
        self.honour_fence(to)?;
        let entrance = to.entrance(rail.peers_lane).ok_or(Error::Stale { rank: to.rank() })?;
        let id = self.nic_link(to, rail, entrance)?;
        self.core.info.counters.operation(rail.lane, Counter::Atomics, size_of::<u64>());
        let place = Place { address: to.key.address + offset as u64, key: entrance.key };
        let start =
            |context: &mut Self, fetch, old: Option<*mut u64>, done: Option<&Completion>| {
                let result =
                    old.map_or(Span::EMPTY, |old| Span { ptr: old.cast(), len: size_of::<u64>() });
                context.make_room(id)?;
                // SAFETY: the caller vouches for its result, and the loop below waits for its own.
                unsafe { context.core.enqueue(id, to, place, Action::Atomic(fetch, result), done) };
                Ok(())
            };
        let fetch = match op {
            Some(AtomicOp::Add) => Fetch::Add(operand),
            Some(AtomicOp::And) => Fetch::And(operand),
            Some(AtomicOp::Or) => Fetch::Or(operand),
            Some(AtomicOp::Xor) => Fetch::Xor(operand),
            Some(AtomicOp::Swap) => Fetch::Swap(operand),
            Some(AtomicOp::Load) => Fetch::Add(0),
            None => Fetch::CompareSwap { expected, new: operand },
        };
        if self.engine().lanes[rail.lane].capabilities.atomics64.contains(&fetch.name()) {
            return start(self, fetch, old, done);
        }
        let mut seen = 0;
        loop {
            let (expected, result) = (seen, Some(&raw mut seen));
            let new = match fetch {
                Fetch::And(_) => expected & operand,
                Fetch::Or(_) => expected | operand,
                Fetch::Xor(_) => expected ^ operand,
                _ => operand,
            };
            self.blocking(|context, done| {
                start(context, Fetch::CompareSwap { expected, new }, result, Some(done))
            })?;
            if seen == expected {
                // SAFETY: the caller's promise.
                old.inspect(|old| unsafe { old.write_unaligned(seen) });
                return Ok(());
            }
        }
    }
}
