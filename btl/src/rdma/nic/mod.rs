//! Put, get and atomics that NICs carry out without the target's CPU.
//!
//! They have links of their own, one for each [rail](super::rails), whose operations are numbered
//! like frames of requests; so flushes treat both alike.

mod atomic;
mod device;
mod keys;
mod queue;
mod transfer;

pub(crate) use keys::RemoteKeys;
pub(super) use queue::Queue;
