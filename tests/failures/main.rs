//! The failure contract of `docs/failures.md`.

#[path = "../common/mod.rs"]
mod common;

mod containers;
mod exposure;
mod fork;
mod host;
mod keys;
mod limits;
mod loss;
mod stalls;
mod surroundings;
