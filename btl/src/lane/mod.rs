//! Lanes: the ways that bytes can take to a peer. Nothing above this folder names a transport.
//!
//! The contract has three parts, each an enum with a variant for each kind of lane:
//!
//! - A [`Lane`] says what it can do, and its [`Driver`] how to open it. [`discover`] chooses them.
//! - [`Interfaces`] holds one context's end of every lane. It connects, delivers frames, reports
//!   completions and failures as [`Event`]s, and is armed for sleep.
//! - A [`Connection`] takes frames for one peer, keeps their order, and may do RDMA. It never waits:
//!   without room it answers [`Status::BUSY`].
//!
//! A lane that only copies between processes, or maps their memory, has no interface and no connection.

mod connection;
pub mod discover;
mod interfaces;
mod relay;
mod ring;
pub(crate) mod socket;
#[cfg(test)]
pub(crate) mod test;
mod uct;

pub(crate) use crate::uct::{
    Address, Fetch, NicKey, PackedKey, Pinned, Place, Status, Token, VERSION as UCX_VERSION, Work,
};
pub(crate) use connection::{Connection, ConnectionId, Limits};
pub(crate) use interfaces::{Addresses, Event, Interfaces, Read, Receiver};
pub(crate) use ring::Reader as RingReader;
pub(crate) use socket::{Manager, TIME_TO_CONNECT};

use crate::base::error::naming_the_limit;
use crate::base::os;
use crate::memory::{Attacher, Sharing};
use crate::uct::{Capabilities, Device, Domain};
use std::sync::Arc;

/// How far apart the ranks may be. It decides whether a network is opened, and on which devices.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Spread {
    /// All can share memory.
    OneHost,
    /// All share a loopback device, but not all can share memory.
    Loopback,
    /// Anywhere.
    #[default]
    Network,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Carries a context's messages to itself.
    Loopback,
    Messages,
    /// Copies to and from any address of a process on this host.
    Copies,
    /// Maps any memory of a process on this host.
    Attaches,
}

#[derive(Clone)]
enum Driver {
    Uct(Device),
    Socket(socket::Device),
    #[cfg(test)]
    Test(test::Host),
}

/// A transport on a device that the engine uses.
pub(crate) struct Lane {
    pub(crate) transport: String,
    pub(crate) device: String,
    pub(crate) role: Role,
    pub(crate) is_network: bool,
    /// Whether it is a network that needs memory registered.
    pub(crate) is_nic: bool,
    /// Whether a NIC carries out its puts and gets.
    pub(crate) does_rdma: bool,
    /// Whether its peers can map the engine's shared memory.
    pub(crate) maps: bool,
    /// Whether its queues are files that peers open through `/proc`.
    pub(crate) uses_files: bool,
    /// The number and the size of the slots, if all senders write to one queue.
    pub(crate) shared_queue: Option<(usize, usize)>,
    /// Whether `devices` names its device.
    is_named: bool,
    /// A bit for each GPU whose network device it is on.
    pub(crate) gpus: u64,
    /// The lane that its wire-up goes over, if it needs one.
    helper: Option<usize>,
    /// What must be equal on both ends.
    pub(crate) settings: String,
    pub(crate) capabilities: Capabilities,
    driver: Driver,
}

impl Lane {
    pub(crate) fn label(&self) -> String {
        label(&self.transport, &self.device, self.is_network)
    }

    /// Nothing tells whether two devices lead to the same hosts, so the config must name both.
    pub(crate) fn stripes_with(&self, other: &Self) -> bool {
        self.is_named && other.is_named && self.transport == other.transport
    }

    pub(crate) fn carries_frames(&self) -> bool {
        matches!(self.role, Role::Loopback | Role::Messages)
    }

    fn uct_device(&self) -> Option<&Device> {
        if let Driver::Uct(device) = &self.driver { Some(device) } else { None }
    }

    fn socket_device(&self) -> Option<&socket::Device> {
        if let Driver::Socket(device) = &self.driver { Some(device) } else { None }
    }

    /// Whether the kernel resends for it, so that its connections outlast a link that is down.
    pub(crate) fn outlasts_outages(&self) -> bool {
        self.socket_device().is_some()
    }

    /// The memory domain that registers memory for it, if it does RDMA.
    pub(crate) fn rdma_domain(&self) -> Option<Arc<Domain>> {
        self.uct_device().filter(|_| self.does_rdma).map(|device| device.domain.clone())
    }

    /// Keys of one transport unpack alike on any of its devices.
    pub(crate) fn unpack_key(&self, key: PackedKey) -> Option<NicKey> {
        NicKey::unpack(&self.uct_device()?.domain, key)
    }

    /// UCX aborts when it has no descriptor to connect with.
    pub(crate) fn check_room_to_connect(&self) -> Result<(), String> {
        let takes_socket = self.uct_device().is_some() && self.is_network && !self.is_nic;
        let room = if takes_socket { os::check_spare_descriptors(2) } else { Ok(()) };
        room.map_err(|cause| naming_the_limit(cause.to_string()))
    }

    fn purpose(&self) -> &'static str {
        match self.role {
            Role::Loopback => "a context's messages to itself",
            Role::Copies => "put and get on the caller's memory, on this host",
            Role::Attaches => "put and get on the caller's memory, which it maps",
            Role::Messages if self.maps => "messages and mapped memory, on this host",
            Role::Messages if self.does_rdma => "messages, and put and get by the NIC",
            Role::Messages => "messages, and put, get and atomics by message",
        }
    }
}

pub(crate) fn sharing(lanes: &[Lane]) -> Sharing {
    match lanes.iter().filter(|lane| lane.maps).map(|lane| lane.uses_files).min() {
        None => Sharing::None,
        Some(true) => Sharing::Files,
        Some(false) => Sharing::Segments,
    }
}

pub(crate) fn attacher(lanes: &[Lane]) -> Option<Attacher> {
    let lane = lanes.iter().position(|lane| lane.role == Role::Attaches)?;
    Some(Attacher { lane, domain: lanes[lane].uct_device()?.domain.clone() })
}

fn label(transport: &str, device: &str, is_network: bool) -> String {
    if is_network { format!("{transport} on {device}") } else { transport.into() }
}
