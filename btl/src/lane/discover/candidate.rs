//! What a transport is good for, on one device.

use super::{Capabilities, Limits, locality, quirks};
use crate::lane::{Driver, Lane, Role, socket};
use crate::uct::{Device, DeviceKind, Failure, PackedKey, Worker};

/// Below this a greeting or a message header would not fit a frame.
const SHORTEST_FRAME: usize = 900;

/// One transport on one device, which may become a lane.
#[derive(Clone)]
pub(super) struct Candidate {
    pub(super) transport: String,
    pub(super) name: String,
    pub(super) kind: DeviceKind,
    /// Its memory domain, and that one's component.
    pub(super) domain: [String; 2],
    pub(super) maps: bool,
    pub(super) is_nic: bool,
    /// False for a device without a carrier.
    pub(super) is_running: bool,
    driver: Driver,
}

impl From<Device> for Candidate {
    fn from(device: Device) -> Self {
        let domain = &device.domain;
        Self {
            transport: quirks::name_in_configs(&device.transport).into(),
            name: device.name.clone(),
            kind: device.kind,
            domain: [domain.id.name.clone(), domain.id.component.clone()],
            maps: domain.maps(),
            is_nic: device.kind == DeviceKind::Network && domain.needs_registration(),
            is_running: true,
            driver: Driver::Uct(device),
        }
    }
}

impl From<socket::Device> for Candidate {
    fn from(device: socket::Device) -> Self {
        Self {
            transport: socket::TRANSPORT.into(),
            name: device.name.clone(),
            kind: DeviceKind::Network,
            domain: [socket::TRANSPORT.into(), socket::TRANSPORT.into()],
            maps: false,
            is_nic: false,
            is_running: device.is_running,
            driver: Driver::Socket(device),
        }
    }
}

impl Candidate {
    /// A device of a recorded host. Its lane cannot be used.
    #[cfg(test)]
    pub(super) fn recorded(transport: &str, name: &str, kind: DeviceKind) -> Self {
        Self {
            transport: transport.into(),
            name: name.into(),
            kind,
            domain: [name.into(), name.into()],
            maps: transport == "sysv",
            is_nic: name.contains(':'),
            is_running: true,
            driver: Driver::Test(Default::default()),
        }
    }

    pub(super) fn label(&self) -> String {
        crate::lane::label(&self.transport, &self.name, self.kind == DeviceKind::Network)
    }

    /// Only an open interface of UCT tells these.
    pub(super) fn capabilities(&self) -> Result<Capabilities, Failure> {
        let Driver::Uct(device) = &self.driver else {
            let crate::lane::Limits { copy, long, .. } = socket::LIMITS;
            return Ok(Capabilities {
                messages: Limits { short: copy, bcopy: copy, zcopy: long, min_zcopy: 0 },
                wakes: true,
                survives_failures: true,
                #[cfg(test)]
                needs_wire_up: self.transport.starts_with("rc_"),
                bandwidth: f64::from(locality::megabits(&self.name, "/sys".as_ref())) * 1e6 / 8.0,
                ..Capabilities::default()
            });
        };
        if quirks::attaches(&self.transport) {
            // Only its memory domain is used.
            return Ok(Capabilities::default());
        } else if device.kind == DeviceKind::Network {
            // UCX aborts when it cannot start its own.
            crate::base::os::check_spare_thread()?;
        }
        let mut worker = Worker::new()?;
        let interface = worker.open(device)?;
        Ok(worker.capabilities(interface).clone())
    }
}

/// Opens the device for a moment. An error says why it is no lane.
pub(super) fn describe(device: &Candidate, is_named: bool) -> Result<Lane, String> {
    let failed = |cause| format!("it does not open: {cause}");
    let capabilities = device.capabilities().map_err(failed)?;
    let (frame, transport) = (capabilities.messages.bcopy, device.transport.as_str());
    let role = if quirks::copies_between_processes(transport) {
        Role::Copies
    } else if quirks::attaches(transport) {
        Role::Attaches
    } else if frame == 0 {
        return Err("it carries no messages".into());
    } else if !(SHORTEST_FRAME..=quirks::longest_frame(transport)).contains(&frame) {
        return Err(format!("its segments of {frame} bytes are unusable; unset UCX's SEG_SIZE"));
    } else if let Some(cure) =
        quirks::cure_for_aborts(transport).filter(|_| !capabilities.survives_failures)
    {
        return Err(format!("it would abort when a peer fails; {cure}"));
    } else if device.kind == DeviceKind::Loopback {
        Role::Loopback
    } else {
        Role::Messages
    };
    let (settings, key_size) = match &device.driver {
        Driver::Uct(it) => (
            it.describe_settings(quirks::shared_settings(transport)).map_err(failed)?,
            it.domain.key_size,
        ),
        _ => Default::default(),
    };
    let (is_network, is_nic) = (device.kind == DeviceKind::Network, device.is_nic);
    Ok(Lane {
        transport: transport.into(),
        device: device.name.clone(),
        role,
        is_network,
        is_nic,
        does_rdma: is_nic
            && key_size <= size_of::<PackedKey>()
            && [capabilities.put, capabilities.get].iter().all(|it| it.bcopy > 0 && it.zcopy > 0),
        maps: device.maps,
        uses_files: quirks::uses_files(transport),
        shared_queue: shared_queue(transport, &settings),
        is_named,
        gpus: 0,
        helper: None,
        settings,
        capabilities,
        driver: device.driver.clone(),
    })
}

fn shared_queue(transport: &str, settings: &str) -> Option<(usize, usize)> {
    let [slots, size] = quirks::shared_queue(transport)?.map(|key| {
        let mut settings = settings.split(' ').filter_map(|word| word.split_once('='));
        settings.find(|it| it.0.as_bytes() == key.to_bytes())?.1.parse().ok()
    });
    slots.zip(size)
}
