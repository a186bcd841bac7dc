//! The cache, through its public API, on a device that records what is registered.

mod device;
mod eviction;
mod hook;
mod invalidation;
mod lookup;
mod model;
mod threads;
