//! The interface that every back end offers, and the job of one.

use crate::{Error, Result, exit};

/// The most bytes that one rank may give to one [`Bootstrap::allgather`]: 16 MiB.
pub const MAX_CONTRIBUTION: usize = 16 << 20;

/// A slow, out-of-band way for the ranks of a job to find each other.
pub trait Bootstrap: Send {
    /// This process's rank, below [`size`](Self::size).
    fn rank(&self) -> u32;

    /// The number of ranks in the job.
    fn size(&self) -> u32;

    /// Every rank's bytes, by rank. Lengths may differ, from 0 to [`MAX_CONTRIBUTION`].
    ///
    /// Collective, and may be called many times.
    fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>>;

    /// Says that the job ended in order. Without it, a launcher may take the exit for a crash.
    fn finalize(&mut self) -> Result<()> {
        Ok(())
    }

    /// Ends every rank of the job, and has the launcher exit with `status`, which may be 0.
    ///
    /// Not collective. This process's standard streams are flushed, and its exit handlers do
    /// not run, for they might wait for peers. A back end with no way to reach the other ranks,
    /// such as [`Callback`](crate::Callback), ends only this process.
    fn abort(&self, status: i32) -> ! {
        exit::flush_output();
        exit::now(status)
    }
}

/// A job of one rank.
#[derive(Clone, Copy, Debug, Default)]
pub struct Single;

impl Bootstrap for Single {
    fn rank(&self) -> u32 {
        0
    }

    fn size(&self) -> u32 {
        1
    }

    fn allgather(&mut self, mine: &[u8]) -> Result<Vec<Vec<u8>>> {
        check_contribution(mine.len())?;
        Ok(vec![mine.to_vec()])
    }
}

pub(crate) fn check_contribution(size: usize) -> Result<()> {
    if size <= MAX_CONTRIBUTION {
        return Ok(());
    }
    Err(Error::TooLarge {
        what: "one rank's part of a bootstrap allgather",
        size,
        limit: MAX_CONTRIBUTION,
        cure: "send bulk data through the engine",
    })
}

pub(crate) fn check_rank(rank: u32, size: u32) -> Result<()> {
    if rank < size { Ok(()) } else { Err(Error::BadRank { rank, size }) }
}
