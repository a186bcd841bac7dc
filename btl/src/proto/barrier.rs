//! The schedule of a dissemination barrier (Hensgen, Finkel and Manber).
//!
//! In round `k` each member notifies the member `2^k` places after it, and then waits for the one
//! `2^k` places before it. After that round it has heard, directly or not, from its
//! `2^(k+1) - 1` predecessors. How a member is notified is up to the caller.

/// What one member does in one round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Round {
    /// The round's number, from 0.
    pub index: usize,
    /// The member to notify.
    pub to: usize,
    /// The member to wait for afterwards.
    pub from: usize,
}

/// The rounds after which `member` knows that all of the `size` members have arrived.
#[inline]
pub fn rounds(member: usize, size: usize) -> impl Iterator<Item = Round> {
    rounds_over(size.saturating_sub(1), member, size)
}

/// The rounds after which `member` knows that at least its nearest `predecessors` have arrived.
/// There are fewer of those than members.
#[inline]
pub fn rounds_over(predecessors: usize, member: usize, size: usize) -> impl Iterator<Item = Round> {
    let wrap = move |place: usize| if place < size { place } else { place - size };
    (0..(usize::BITS - predecessors.leading_zeros()) as usize).map(move |index| Round {
        index,
        to: wrap(member + (1 << index)),
        from: wrap(member + size - (1 << index)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_member_hears_of_its_predecessors_in_the_fewest_rounds() {
        for (size, predecessors) in (1..40).flat_map(|size| (0..size).map(move |it| (size, it))) {
            let all = Vec::from_iter(
                (0..size).map(|member| Vec::from_iter(rounds_over(predecessors, member, size))),
            );
            assert_eq!(all[0].len(), (predecessors + 1).next_power_of_two().ilog2() as usize);
            let mut heard = Vec::from_iter((0..size).map(|member| 1u64 << member));
            for index in 0..all[0].len() {
                let before = heard.clone();
                for (member, rounds) in all.iter().enumerate() {
                    assert_eq!(all[rounds[index].from][index].to, member);
                    heard[member] |= before[rounds[index].from];
                }
            }
            for (member, heard) in heard.into_iter().enumerate() {
                assert!(
                    (0..=predecessors).all(|it| heard >> ((member + size - it) % size) & 1 > 0)
                );
            }
        }
    }

    #[test]
    fn a_whole_barrier_covers_every_other_member() {
        assert_eq!([1, 2, 3, 4, 5].map(|size| rounds(0, size).count()), [0, 1, 2, 2, 3]);
    }
}
