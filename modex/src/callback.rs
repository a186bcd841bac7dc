//! Bootstrap over the embedder's own allgather.

use std::fmt;

use crate::bootstrap::{check_contribution, check_rank};
use crate::{Bootstrap, Error, Result};

type Allgather = dyn FnMut(&[u8], &mut [u8]) -> std::result::Result<(), String> + Send;

/// A job whose ranks already have an allgather, such as `MPI_Allgather` on a communicator.
pub struct Callback {
    rank: u32,
    size: u32,
    allgather: Box<Allgather>,
}

impl Callback {
    /// Joins as `rank` of `size`.
    ///
    /// `allgather(mine, all)` must fill `all` with every rank's `mine`, in rank order. All ranks
    /// pass the same length, which is never 0, and `all` is `size` times as long.
    pub fn new<F>(rank: u32, size: u32, allgather: F) -> Result<Callback>
    where
        F: FnMut(&[u8], &mut [u8]) -> std::result::Result<(), String> + Send + 'static,
    {
        check_rank(rank, size)?;
        Ok(Callback { rank, size, allgather: Box::new(allgather) })
    }

    fn gather_equal(&mut self, mine: &[u8]) -> Result<Vec<u8>> {
        let total = mine.len().saturating_mul(self.size as usize);
        let mut all = Vec::new();
        all.try_reserve_exact(total)
            .map_err(|_| Error::Callback(format!("no memory for its {total} bytes of output")))?;
        all.resize(total, 0);
        (self.allgather)(mine, &mut all).map_err(Error::Callback)?;
        if !all[self.rank as usize * mine.len()..].starts_with(mine) {
            return Err(Error::Callback(format!(
                "slot {} of its output does not hold this rank's input; \
                 check the rank and size, and that it fills the output in rank order",
                self.rank
            )));
        }
        Ok(all)
    }
}

impl Bootstrap for Callback {
    fn rank(&self) -> u32 {
        self.rank
    }

    fn size(&self) -> u32 {
        self.size
    }

    fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        let lengths = self.gather_equal(&(mine.len() as u64).to_le_bytes())?;
        let lengths: Vec<usize> = (lengths.as_chunks().0.iter())
            .map(|&bytes| usize::try_from(u64::from_le_bytes(bytes)).unwrap_or(usize::MAX))
            .collect();
        // Checked after the exchange, so that all ranks refuse together and none is left waiting.
        let longest = lengths.iter().copied().max().unwrap_or(0);
        check_contribution(longest)?;
        if longest == 0 {
            return Ok(vec![Vec::new(); lengths.len()]);
        }

        let mut padded = mine.to_vec();
        padded.resize(longest, 0);
        let all = self.gather_equal(&padded)?;
        let slots = all.chunks_exact(longest).zip(lengths);
        Ok(slots.map(|(slot, len)| slot[..len].to_vec()).collect())
    }
}

impl fmt::Debug for Callback {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Callback")
            .field("rank", &self.rank)
            .field("size", &self.size)
            .finish_non_exhaustive()
    }
}
