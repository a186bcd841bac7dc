//! Dissemination barrier, binomial broadcast and gather, Bruck's allgather, and recursive doubling.

use super::{Group, Steps};
use crate::proto::barrier;
use crate::{Context, Error, Result, wire};
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// In a broadcast or a gather, a sender waits for nobody. Once it may be this many bytes ahead, a
/// barrier follows, which bounds what waits at a slow member.
const LONGEST_LEAD: usize = 4 << 20;
/// The least that one call counts for. The members of a gather do not know each other's lengths, so
/// one that sends more waits for its parent to take it.
const LEAD_OF_A_CALL: usize = 64 << 10;

pub(super) fn powers_of_two_below(limit: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..limit.next_power_of_two().ilog2()).map(|step| 1 << step)
}

/// This rank in a binomial tree.
struct Tree {
    parent: Option<usize>,
    /// Nearest first.
    children: Vec<usize>,
}

impl Group {
    fn tree(&self, root: usize) -> Result<Tree> {
        let size = self.size();
        if root >= size {
            return Err(Error::NoSuchRank { rank: root, size });
        }
        let (node, place) = ((self.place + size - root) % size, |node| (node + root) % size);
        let span = if node == 0 { size } else { 1 << node.trailing_zeros() };
        Ok(Tree {
            parent: (node > 0).then(|| place(node - span)),
            children: powers_of_two_below(span.min(size - node))
                .map(|distance| place(node + distance))
                .collect(),
        })
    }

    /// Returns when every member has called it. It flushes nothing.
    pub fn barrier(&self, context: &mut Context) -> Result<()> {
        self.run(context, "barrier", |steps| {
            barrier::rounds(2, self.place, self.size()).try_for_each(|round| {
                round.to().try_for_each(|to| steps.send(to, &[]))?;
                round.from().try_for_each(|from| steps.receive_into(from, &mut []))
            })
        })
    }

    fn limit_lead(&self, context: &mut Context, len: usize) -> Result<()> {
        let lead = self.lead.load(Relaxed).saturating_add(len.max(LEAD_OF_A_CALL));
        self.lead.store(if lead < LONGEST_LEAD { lead } else { 0 }, Relaxed);
        if lead < LONGEST_LEAD { Ok(()) } else { self.barrier(context) }
    }

    /// Gives every member the root's `data`. All pass the same length.
    pub fn broadcast<T>(&self, context: &mut Context, root: usize, data: &mut [T]) -> Result<()>
    where
        T: FromBytes + IntoBytes,
    {
        let (tree, bytes) = (self.tree(root)?, data.as_mut_bytes());
        self.run(context, "broadcast", |steps| {
            if let Some(parent) = tree.parent {
                steps.receive_into(parent, bytes)?;
            }
            tree.children.iter().rev().try_for_each(|&child| steps.send(child, bytes))
        })?;
        self.limit_lead(context, bytes.len())
    }

    /// Gives the root every member's bytes, by place, and the others `None`. Lengths may differ.
    pub fn gather(
        &self,
        context: &mut Context,
        root: usize,
        mine: &[u8],
    ) -> Result<Option<Vec<Vec<u8>>>> {
        let tree = self.tree(root)?;
        let parts = self.run(context, "gather", |steps| {
            let mut parts = vec![mine.to_vec()];
            for &child in &tree.children {
                if steps.receive_parts(child, &mut parts)? > LEAD_OF_A_CALL {
                    steps.send(child, &[])?;
                }
            }
            let Some(parent) = tree.parent else { return steps.by_place(parts, root).map(Some) };
            let bytes = wire::encode_parts(&parts);
            steps.send(parent, &bytes)?;
            if bytes.len() > LEAD_OF_A_CALL {
                steps.receive_into(parent, &mut [])?;
            }
            Ok(None)
        })?;
        self.limit_lead(context, 0).map(|()| parts)
    }

    /// Gives every member every member's bytes, by place. Lengths may differ.
    pub fn allgather(&self, context: &mut Context, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let size = self.size();
        self.run(context, "allgather", |steps| {
            let mut parts = vec![mine.to_vec()];
            for distance in powers_of_two_below(size) {
                let needed = &parts[..parts.len().min(size - distance)];
                steps.send((self.place + size - distance) % size, &wire::encode_parts(needed))?;
                steps.receive_parts((self.place + distance) % size, &mut parts)?;
            }
            steps.by_place(parts, self.place)
        })
    }

    /// Combines the members' `data` element by element. `combine` is associative and commutative;
    /// every member gets the very same bits, of floating-point sums too.
    pub fn allreduce<T>(
        &self,
        context: &mut Context,
        data: &mut [T],
        combine: impl Fn(T, T) -> T,
    ) -> Result<()>
    where
        T: FromBytes + IntoBytes + Immutable + Copy,
    {
        self.allreduce_with(context, data, |low, high| {
            low.iter_mut().zip(high).for_each(|(low, &high)| *low = combine(*low, high));
        })
    }

    /// As [`Self::allreduce`], with a function that combines a whole array into another.
    pub fn allreduce_with<T>(
        &self,
        context: &mut Context,
        data: &mut [T],
        combine: impl Fn(&mut [T], &[T]),
    ) -> Result<()>
    where
        T: FromBytes + IntoBytes + Immutable + Copy,
    {
        let (me, core) = (self.place, 1 << self.size().ilog2());
        self.run(context, "allreduce", |steps| {
            if me >= core {
                steps.send(me - core, data.as_bytes())?;
                return steps.receive_into(me - core, data.as_mut_bytes());
            }
            let (mut theirs, extra) =
                (data.to_vec(), Some(me + core).filter(|&extra| extra < self.size()));
            if let Some(extra) = extra {
                steps.receive_into(extra, theirs.as_mut_bytes())?;
                combine(data, &theirs);
            }
            for partner in powers_of_two_below(core).map(|distance| me ^ distance) {
                steps.send(partner, data.as_bytes())?;
                steps.receive_into(partner, theirs.as_mut_bytes())?;
                if partner < me {
                    data.swap_with_slice(&mut theirs);
                }
                combine(data, &theirs);
            }
            extra.map_or(Ok(()), |extra| steps.send(extra, data.as_bytes()))
        })
    }
}

impl Steps<'_> {
    /// Returns the length of their message.
    fn receive_parts(&mut self, place: usize, parts: &mut Vec<Vec<u8>>) -> Result<usize> {
        let message = self.receive(place)?;
        wire::decode_parts(message.payload(), parts)
            .map_err(|_| self.disagreement(place, "it wrongly"))?;
        Ok(message.payload().len())
    }

    /// `parts` start with that of `first`.
    fn by_place(&self, mut parts: Vec<Vec<u8>>, first: usize) -> Result<Vec<Vec<u8>>> {
        if parts.len() != self.group.size() {
            return Err(Error::Invalid(format!(
                "the members disagree on the root of {}",
                self.name
            )));
        }
        parts.rotate_right(first);
        Ok(parts)
    }
}
