//! The engine, with real processes on real UCT.

#[path = "../common/mod.rs"]
mod common;

mod harness;
