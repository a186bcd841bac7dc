//! ferry: a transport layer for HPC runtimes, directly on UCX's UCT.

pub use ferry_btl::*;
pub use ferry_modex as modex;
pub use ferry_rma as window;

/// Runs the examples of the manual.
#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/embedding.md")]
#[doc = include_str!("../docs/messaging.md")]
#[doc = include_str!("../docs/windows.md")]
struct Manual;
