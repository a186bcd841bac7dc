//! ferry: a transport layer for HPC runtimes, directly on UCX's UCT.

pub use ferry_btl::*;
pub use ferry_rma as window;

/// How the ranks of a job find each other, for [`Job::with_bootstrap`].
pub mod modex {
    pub use ferry_modex::{Bootstrap, Callback, Error, MAX_CONTRIBUTION, Result, Single, launched};
}

/// Runs the examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/failures.md")]
#[doc = include_str!("../docs/gpus.md")]
#[doc = include_str!("../docs/messaging.md")]
#[doc = include_str!("../docs/openshmem.md")]
#[doc = include_str!("../docs/services.md")]
#[doc = include_str!("../docs/windows.md")]
struct Manual;
