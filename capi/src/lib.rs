//! libferry: the engine and its windows for C. `include/ferry.h` is generated from this crate, so
//! names and comments are written for C.

#![allow(non_camel_case_types, reason = "these are the names in C")]
#![allow(clippy::missing_safety_doc, reason = "each comment says what its pointers point to")]
#![allow(clippy::too_many_arguments, reason = "C has no cheap way to group them")]

pub mod status;

pub mod log;

pub mod options;

pub mod engine;

pub mod context;

pub mod notice;

pub mod frame;

pub mod group;

pub mod job;

pub mod message;

pub mod loss;

pub mod server;

pub mod memory;

pub mod device;

pub mod rdma;

pub mod operation;

pub mod service;

pub mod messaging;

pub mod datatype;

pub mod window;

mod arguments;
