//! The safe Rust API. Peers write symmetric memory at any time, so it is reached by copies and
//! atomics, never by references.

mod context;
mod lock;
mod nonblocking;
mod shmem;
mod symmetric;
mod team;

pub use context::{Context, Signal};
pub use lock::Lock;
pub use nonblocking::Nonblocking;
pub use shmem::Shmem;
pub use symmetric::{Plain, Symmetric};
pub use team::Team;
