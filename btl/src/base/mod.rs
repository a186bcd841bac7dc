//! What every layer uses: errors, names, buffers, the clock and the few system calls.

pub mod allocator;
pub mod atomics;
pub(crate) mod backoff;
pub(crate) mod bytes;
pub(crate) mod clock;
pub(crate) mod completion;
pub(crate) mod counters;
pub(crate) mod descriptors;
pub(crate) mod error;
pub(crate) mod fork;
mod kind;
mod names;
pub(crate) mod os;
pub(crate) mod procfs;
pub mod racing;
pub(crate) mod rank_map;
pub mod report;
pub(crate) mod sync;
pub(crate) mod sysv;
pub(crate) mod tuner;

pub use error::{Error, Result};
pub use kind::MemoryKind;
pub use names::*;
