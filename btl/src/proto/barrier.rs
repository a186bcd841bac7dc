//! The schedule of a dissemination barrier (Hensgen, Finkel and Manber), with any radix.
//!
//! In round `k` each member notifies those `1..radix` times `radix^k` places after it, and then waits
//! for those as far before it. After that round it has heard, directly or not, from its
//! `radix^(k+1) - 1` predecessors. How a member is notified is up to the caller.

/// What one member does in one round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Round {
    /// The round's number, from 0.
    pub index: usize,
    member: usize,
    size: usize,
    stride: usize,
    partners: usize,
}

impl Round {
    /// The members to notify.
    #[inline]
    pub fn to(self) -> impl ExactSizeIterator<Item = usize> {
        (1..self.partners + 1).map(move |nth| self.after(nth * self.stride))
    }

    /// The members to wait for afterwards, which are as many.
    #[inline]
    pub fn from(self) -> impl ExactSizeIterator<Item = usize> {
        (1..self.partners + 1).map(move |nth| self.after(self.size - nth * self.stride))
    }

    #[inline]
    fn after(self, distance: usize) -> usize {
        let place = self.member + distance;
        if place < self.size { place } else { place - self.size }
    }
}

/// The rounds after which `member` knows that all of the `size` members have arrived. A radix above 2
/// takes fewer rounds and more notifications.
#[inline]
pub fn rounds(radix: usize, member: usize, size: usize) -> impl Iterator<Item = Round> {
    rounds_over(size.saturating_sub(1), radix, member, size)
}

/// The rounds after which `member` knows that at least its nearest `predecessors` have arrived.
/// There are fewer of those than members.
#[inline]
pub fn rounds_over(
    predecessors: usize,
    radix: usize,
    member: usize,
    size: usize,
) -> impl Iterator<Item = Round> {
    let radix = radix.max(2);
    let strides = std::iter::successors(Some(1usize), move |stride| stride.checked_mul(radix));
    strides.take_while(move |&stride| stride <= predecessors).enumerate().map(
        move |(index, stride)| {
            let partners = (radix - 1).min(predecessors / stride);
            Round { index, member, size, stride, partners }
        },
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(predecessors: usize, radix: usize, size: usize) {
        let of = |member| Vec::from_iter(rounds_over(predecessors, radix, member, size));
        let all = Vec::from_iter((0..size).map(of));
        assert_eq!(Some(all[0].len() as u32), (0..).find(|&it| radix.pow(it) > predecessors));
        let mut heard = Vec::from_iter((0..size).map(|member| 1u128 << member));
        for index in 0..all[0].len() {
            let before = heard.clone();
            for (member, rounds) in all.iter().enumerate() {
                assert_eq!(rounds[index].to().len(), rounds[index].from().len());
                for (nth, from) in rounds[index].from().enumerate() {
                    assert_eq!(all[from][index].to().nth(nth), Some(member));
                    heard[member] |= before[from];
                }
            }
        }
        for (member, heard) in heard.into_iter().enumerate() {
            assert!((0..=predecessors).all(|it| heard >> ((member + size - it) % size) & 1 > 0));
        }
    }

    #[test]
    fn each_member_hears_of_its_predecessors_in_the_fewest_rounds() {
        for (size, predecessors) in (1..70).flat_map(|size| (0..size).map(move |it| (size, it))) {
            [2, 3, 8].into_iter().for_each(|radix| check(predecessors, radix, size));
        }
    }

    #[test]
    fn a_whole_barrier_covers_every_other_member() {
        assert_eq!([1, 2, 3, 4, 5].map(|size| rounds(2, 0, size).count()), [0, 1, 2, 2, 3]);
        assert_eq!([8, 9, 64].map(|size| rounds(8, 0, size).count()), [1, 2, 2]);
    }
}
