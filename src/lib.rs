//! ferry: a transport layer for HPC runtimes, directly on UCX's UCT.

pub use ferry_btl::*;
pub use ferry_modex as modex;
pub use ferry_rma as window;
