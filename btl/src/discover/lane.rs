//! A transport on a device, and what the engine uses it for.

use super::{probe, quirks};
use crate::uct::{Capabilities, Device, DeviceKind, PackedKey};

pub(crate) const MAX_LANES: usize = 16;
/// Below this a handshake or a message header would not fit a frame.
const SHORTEST_FRAME: usize = 900;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    /// Carries a context's messages to itself.
    Loopback,
    Messages,
    /// Copies to and from any address of a process on this host.
    Copies,
}

/// A transport on a device that the engine uses.
pub(crate) struct Lane {
    pub(crate) device: Device,
    pub(crate) role: Role,
    /// What must be equal on both ends.
    pub(crate) settings: String,
    pub(crate) capabilities: Capabilities,
    /// The lane that its wire-up goes over, if it needs one.
    pub(crate) helper: Option<usize>,
    /// Whether `devices` names its device.
    pub(super) is_named: bool,
}

impl Lane {
    /// Whether its queues are files that peers open through `/proc`.
    pub(crate) fn uses_files(&self) -> bool {
        quirks::uses_files(&self.device.transport)
    }

    /// The number and the size of the slots, if all senders write to one queue.
    pub(crate) fn shared_queue(&self) -> Option<(usize, usize)> {
        let [slots, size] = quirks::shared_queue(&self.device.transport)?.map(|key| {
            let mut settings = self.settings.split(' ').filter_map(|word| word.split_once('='));
            settings.find(|it| it.0.as_bytes() == key.to_bytes())?.1.parse().ok()
        });
        slots.zip(size)
    }

    pub(super) fn new(device: &Device, is_named: bool) -> Result<Self, String> {
        let failed = |cause| format!("it does not open: {cause}");
        let capabilities = probe(device).map_err(failed)?;
        let frame = capabilities.messages.bcopy;
        let role = if quirks::copies_between_processes(&device.transport) {
            Role::Copies
        } else if frame == 0 {
            return Err("it carries no messages".into());
        } else if !(SHORTEST_FRAME..=quirks::longest_frame(&device.transport)).contains(&frame) {
            return Err(format!(
                "its segments of {frame} bytes are unusable; unset UCX's SEG_SIZE"
            ));
        } else if device.kind == DeviceKind::Loopback {
            Role::Loopback
        } else {
            Role::Messages
        };
        let keys = quirks::shared_settings(&device.transport);
        Ok(Self {
            device: device.clone(),
            role,
            settings: device.describe_settings(keys).map_err(failed)?,
            capabilities,
            helper: None,
            is_named,
        })
    }

    pub(crate) fn label(&self) -> String {
        label(&self.device)
    }

    pub(crate) fn is_network(&self) -> bool {
        self.device.kind == DeviceKind::Network
    }

    /// Whether a NIC carries out its puts and gets.
    pub(crate) fn does_rdma(&self) -> bool {
        let (domain, can) = (&self.device.domain, &self.capabilities);
        self.is_network()
            && domain.needs_registration()
            && domain.key_size <= size_of::<PackedKey>()
            && [can.put, can.get].iter().all(|limits| limits.bcopy > 0 && limits.zcopy > 0)
    }

    /// Nothing tells whether two devices lead to the same hosts, so the config must name both.
    pub(crate) fn stripes_with(&self, other: &Self) -> bool {
        self.is_named && other.is_named && self.device.transport == other.device.transport
    }

    pub(super) fn purpose(&self) -> &'static str {
        match self.role {
            Role::Loopback => "a context's messages to itself",
            Role::Copies => "put and get on the caller's memory, on this host",
            Role::Messages if self.device.domain.maps() => {
                "messages and mapped memory, on this host"
            }
            Role::Messages if self.does_rdma() => "messages, and put and get by the NIC",
            Role::Messages => "messages, and put, get and atomics by message",
        }
    }
}

pub(super) fn label(device: &Device) -> String {
    match device.kind {
        DeviceKind::Network => format!("{} on {}", device.transport, device.name),
        _ => device.transport.clone(),
    }
}
