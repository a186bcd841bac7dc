//! The engine, with real processes on real UCT.

#[path = "../common/mod.rs"]
mod common;

mod allocation;
mod atomics;
mod bursts;
mod calls;
mod collectives;
mod contexts;
mod examples;
mod harness;
mod mappable;
mod messages;
mod random;
mod rings;
mod shutdown;
mod start;
mod transfers;
