//! ferry's engine: contexts, active messages, RDMA and atomics on UCT.

pub mod config;
