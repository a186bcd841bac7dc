//! The way in: a back end by name, or from the environment.

use std::fmt;
use std::time::Duration;

use crate::detect::{Process, classify, variable};
use crate::launcher::Job;
use crate::pmi1::Pmi1;
use crate::pmix::Pmix;
use crate::{Bootstrap, Result, Single, rendezvous};

/// Which back end to use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Choice {
    /// The rendezvous if it has an address, else the launcher's back end, else a job of one.
    #[default]
    Auto,
    /// A job of one, whatever started this process.
    Single,
    /// PMI-1: `ferry run`, MPICH's `mpiexec`, `srun --mpi=pmi2`.
    Pmi1,
    /// PMIx: Open MPI's `mpirun`, `srun --mpi=pmix`. Its library is loaded on first use.
    Pmix,
    /// No launcher: the ranks meet at a TCP address, as [`Options`] describes.
    Rendezvous,
}

/// The settings of a rendezvous. Other back ends ignore them.
///
/// Start from `Options::default()` and set fields.
#[derive(Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// The `host:port` where rank 0 listens and the others connect; else `FERRY_RENDEZVOUS`.
    pub address: Option<String>,
    /// This process's rank; else `FERRY_RANK`.
    pub rank: Option<u32>,
    /// The number of ranks; else `FERRY_SIZE`.
    pub size: Option<u32>,
    /// A long random text that only this job's ranks know; else `FERRY_SECRET`.
    pub secret: Option<String>,
    /// How long to wait for all ranks to arrive; else 60 s.
    pub timeout: Option<Duration>,
}

impl fmt::Debug for Options {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Options")
            .field("address", &self.address)
            .field("rank", &self.rank)
            .field("size", &self.size)
            .field("secret", &self.secret.as_ref().map(|_| "hidden"))
            .field("timeout", &self.timeout)
            .finish()
    }
}

/// Joins a job. Every rank must call it, and a rendezvous returns only when all have.
///
/// A launch that cannot be joined is an error, and never a job of one.
///
/// A process may have several jobs, in turn or side by side, if every rank opens them and calls
/// their allgathers in the same order. When it exits, a launcher hears of an orderly end only if
/// each of them was [finalized](Bootstrap::finalize).
pub fn open(choice: Choice, options: &Options) -> Result<Box<dyn Bootstrap>> {
    let process = Process::this();
    match choice {
        Choice::Auto => open(classify(options, variable, process)?, options),
        Choice::Single => Ok(Box::new(Single)),
        Choice::Pmi1 => Ok(Box::new(Job::<Pmi1>::join()?)),
        Choice::Pmix => Ok(Box::new(Job::<Pmix>::join()?)),
        Choice::Rendezvous => rendezvous::join(options),
    }
}

/// [`open()`] with everything taken from the environment.
pub fn detect() -> Result<Box<dyn Bootstrap>> {
    open(Choice::Auto, &Options::default())
}
