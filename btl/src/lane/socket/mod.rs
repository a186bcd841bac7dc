//! The `tcp` lane, on the kernel's sockets.
//!
//! Two contexts share one stream for both directions, so that an answer carries TCP's own
//! acknowledgement. The engine's connection [`Manager`] listens, dials and runs every
//! [`handshake`]. It hands a context only streams whose other end has proved that it knows the secret.

mod address;
mod attempts;
mod framing;
pub(crate) mod handshake;
mod inbox;
mod interface;
mod listener;
mod manager;
mod poller;
mod stream;

pub(super) use address::Device;
pub(crate) use attempts::TIME_TO_CONNECT;
#[cfg(any(test, fuzzing))]
pub(crate) use framing::Reader;
pub(super) use interface::{Sockets, StreamId};
pub(crate) use manager::Manager;

use super::Limits;

pub(super) const TRANSPORT: &str = "tcp";

/// A call on 64 KiB fits one frame. A full socket keeps a copy of what is left of one frame.
pub(super) const LIMITS: Limits =
    Limits { frame: 65 << 10, copy: 8 << 10, long: (1 << 20) + 64, takes_turns: false };
