//! What an operation is, whoever carries it out: its buffers, its checks, its effect on the
//! target's bytes, and its form on the wire. Nothing here sends anything.

mod action;
mod device;
mod items;
mod operation;
mod update;
pub(crate) mod wire;

pub(crate) use action::Action;
pub(crate) use device::is_on_device;
pub use items::{Bytes, Items, Place};
pub(crate) use operation::{MOST_UNDER_STRIPES, Operation, Scratch};
pub(crate) use update::Update;
