//! Messaging for task runtimes.

pub mod address;

pub mod envelope;

pub mod send;

pub mod receive;

pub mod progress;

pub mod quiescence;
