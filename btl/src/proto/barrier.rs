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

/// As `place % size` for a place below twice the size, without a division.
#[inline]
fn wrap(place: usize, size: usize) -> usize {
    if place < size { place } else { place - size }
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
    (0..(usize::BITS - predecessors.leading_zeros()) as usize).map(move |index| Round {
        index,
        to: wrap(member + (1 << index), size),
        from: wrap(member + size - (1 << index), size),
    })
}

/// A barrier in fewer rounds, for notifications that are cheap. Each item has the members to notify, up
/// to `radix - 1` of them, and `member` then waits for as many notifications of that round.
#[inline]
pub fn wide_rounds(
    radix: usize,
    member: usize,
    size: usize,
) -> impl Iterator<Item = impl ExactSizeIterator<Item = usize>> {
    let strides =
        std::iter::successors(Some(1usize), move |stride| stride.checked_mul(radix.max(2)));
    strides.take_while(move |&stride| stride < size).map(move |stride| {
        (1..radix.max(2).min(size.div_ceil(stride)))
            .map(move |nth| wrap(member + nth * stride, size))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_wide_rounds_each_member_has_heard_of_all() {
        for (radix, size) in
            [2, 3, 8].into_iter().flat_map(|it| (1..100).map(move |size| (it, size)))
        {
            let mut heard = Vec::from_iter((0..size).map(|member| 1u128 << member));
            for index in 0..wide_rounds(radix, 0, size).count() {
                let (before, mut counts) = (heard.clone(), vec![0; size]);
                for (member, known) in before.into_iter().enumerate() {
                    for to in wide_rounds(radix, member, size).nth(index).unwrap() {
                        (heard[to], counts[to]) = (heard[to] | known, counts[to] + 1);
                    }
                }
                assert_eq!(
                    counts,
                    vec![wide_rounds(radix, 0, size).nth(index).unwrap().len(); size]
                );
            }
            assert_eq!(heard, vec![(1 << size) - 1; size]);
        }
        assert_eq!([8, 9, 64].map(|size| wide_rounds(8, 0, size).count()), [1, 2, 2]);
    }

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
