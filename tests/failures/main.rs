//! The failure contract of `docs/failures.md`.

#[path = "../common/mod.rs"]
mod common;
