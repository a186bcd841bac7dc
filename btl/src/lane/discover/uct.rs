//! What a transport of UCT is good for, on one device.

use super::{probe, quirks};
use crate::lane::{Driver, Lane, Role};
use crate::uct::{Device, DeviceKind, PackedKey};

/// Below this a greeting or a message header would not fit a frame.
const SHORTEST_FRAME: usize = 900;

/// Opens the device for a moment. An error says why it is no lane.
pub(super) fn describe(device: &Device, is_named: bool) -> Result<Lane, String> {
    let failed = |cause| format!("it does not open: {cause}");
    let (capabilities, domain) = (probe(device).map_err(failed)?, &device.domain);
    let (frame, transport) = (capabilities.messages.bcopy, device.transport.as_str());
    let role = if quirks::copies_between_processes(transport) {
        Role::Copies
    } else if frame == 0 {
        return Err("it carries no messages".into());
    } else if !(SHORTEST_FRAME..=quirks::longest_frame(transport)).contains(&frame) {
        return Err(format!("its segments of {frame} bytes are unusable; unset UCX's SEG_SIZE"));
    } else if device.kind == DeviceKind::Loopback {
        Role::Loopback
    } else {
        Role::Messages
    };
    let settings = device.describe_settings(quirks::shared_settings(transport)).map_err(failed)?;
    let is_network = device.kind == DeviceKind::Network;
    let is_nic = is_network && domain.needs_registration();
    Ok(Lane {
        transport: transport.into(),
        device: device.name.clone(),
        role,
        is_network,
        is_nic,
        does_rdma: is_nic
            && domain.key_size <= size_of::<PackedKey>()
            && [capabilities.put, capabilities.get].iter().all(|it| it.bcopy > 0 && it.zcopy > 0),
        maps: domain.maps(),
        uses_files: quirks::uses_files(transport),
        shared_queue: shared_queue(transport, &settings),
        is_named,
        helper: None,
        settings,
        capabilities,
        driver: Driver::Uct(device.clone()),
    })
}

fn shared_queue(transport: &str, settings: &str) -> Option<(usize, usize)> {
    let [slots, size] = quirks::shared_queue(transport)?.map(|key| {
        let mut settings = settings.split(' ').filter_map(|word| word.split_once('='));
        settings.find(|it| it.0.as_bytes() == key.to_bytes())?.1.parse().ok()
    });
    slots.zip(size)
}

pub(super) fn label(device: &Device) -> String {
    crate::lane::label(&device.transport, &device.name, device.kind == DeviceKind::Network)
}
