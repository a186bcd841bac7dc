//! A transport layer for HPC runtimes.
