//! Windows, with real processes on real UCT.

#[path = "../common/mod.rs"]
mod common;

mod atomics;
mod dynamic;
mod examples;
mod fences;
mod fixture;
mod flavors;
mod layouts;
mod locks;
mod misuse;
mod model;
mod progress;
mod races;
mod refusals;
mod resources;
mod statistics;
mod synchronisation;
