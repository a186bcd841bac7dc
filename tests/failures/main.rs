//! The failure contract of `docs/failures.md`.

#[path = "../common/mod.rs"]
mod common;

mod addresses;
mod containers;
mod descriptors;
mod exposure;
mod fork;
mod host;
mod keys;
mod limits;
mod loss;
mod shared_memory;
mod sockets;
mod stalls;
mod surroundings;
