//! A value for each rank.

use super::Rank;
use std::collections::BTreeMap;

/// A rank further than this beyond all earlier ones is not one of a job.
const LONGEST_GAP: usize = 1 << 20;

/// It is an array for the ranks of a job. Ranks are never reused, so once one has been removed, the
/// array stops growing and later ranks go into a tree.
#[derive(Default)]
pub(crate) struct RankMap<T> {
    dense: Vec<T>,
    sparse: Option<BTreeMap<Rank, T>>,
}

impl<T: Default> RankMap<T> {
    /// A rank that was never added may give the default in place of `None`.
    #[inline(always)]
    pub(crate) fn get(&self, rank: Rank) -> Option<&T> {
        self.dense.get(rank).or_else(|| self.get_sparse(rank))
    }

    #[cold]
    #[inline(never)]
    fn get_sparse(&self, rank: Rank) -> Option<&T> {
        self.sparse.as_ref()?.get(&rank)
    }

    pub(crate) fn entry(&mut self, rank: Rank) -> &mut T {
        if self.sparse.is_none()
            && rank.checked_sub(self.dense.len()).is_some_and(|gap| gap < LONGEST_GAP)
        {
            self.dense.resize_with(rank + 1, T::default);
        }
        match self.dense.get_mut(rank) {
            Some(value) => value,
            None => self.sparse.get_or_insert_default().entry(rank).or_default(),
        }
    }

    pub(crate) fn remove(&mut self, rank: Rank) -> T {
        let sparse = self.sparse.get_or_insert_default();
        self.dense
            .get_mut(rank)
            .map(std::mem::take)
            .or_else(|| sparse.remove(&rank))
            .unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn ranks_that_come_and_go_take_no_room() {
        let mut map = super::RankMap::<usize>::default();
        *map.entry(3) = 3;
        for rank in 4..10_000 {
            *map.entry(rank) = rank;
            assert_eq!((map.get(rank).copied(), map.remove(rank)), (Some(rank), rank));
        }
        assert_eq!([3, 4, 5].map(|rank| map.get(rank).copied()), [Some(3), Some(0), None]);
        assert_eq!((map.dense.len(), map.sparse.unwrap().len()), (5, 0));
    }
}
