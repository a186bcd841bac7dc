//! `ferry run` and the PMI-1 client, with real processes.

mod bootstrap;
mod harness;
mod keep_going;
mod output;
mod start;
mod supervision;
