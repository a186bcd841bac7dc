//! ferry: a transport layer for HPC runtimes, directly on UCX's UCT.
//!
//! A [`Job`] starts an [`Engine`] on every rank, and each thread then works through a [`Context`] of
//! its own. It sends [`Message`]s, and reaches the [`Region`]s of other ranks through [`Remote`]
//! handles. A [`Group`] has collectives, and [`window`] has MPI's one-sided semantics. A server needs
//! no job, and starts with [`Engine::listen`].

pub use ferry_btl::*;
pub use ferry_rma as window;

/// How the ranks of a job find each other, for [`Job::with_bootstrap`].
pub mod modex {
    pub use ferry_modex::{
        Bootstrap, Callback, Choice, Error, MAX_CONTRIBUTION, Options, Result, Single, launched,
        open,
    };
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
