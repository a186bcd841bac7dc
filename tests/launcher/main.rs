//! `ferry run` and the bootstrap back ends, with real processes.

mod back_ends;
mod bootstrap;
#[path = "../common/mod.rs"]
mod common;
mod harness;
mod jobs;
mod keep_going;
mod output;
mod ranks;
mod rendezvous;
mod start;
mod supervision;
