//! What UCX offers on this host, and what a config selects of it.

mod candidate;
mod container;
mod locality;
mod quirks;
mod select;
mod site;
#[cfg(test)]
mod tests;
mod tracing;

pub use crate::uct::{Capabilities, Limits};
pub(crate) use select::{Selection, Unusable};
pub(crate) use site::Site;

use crate::base::report;
use crate::base::{Error, Result};
use crate::config::Config;
use crate::config::Verdict;
use crate::device;
use crate::lane::{Lane, Spread, socket};
use crate::uct::{Device, DomainName, VERSION_TEXT, prepare};
use candidate::Candidate;

/// Everything that UCT and the kernel offer here.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Survey {
    /// The version of UCX that ferry was built for and runs on.
    pub ucx_version: &'static str,
    /// Every component, even those without a memory domain.
    pub components: Vec<String>,
    /// Every memory domain, even those that did not open.
    pub domains: Vec<DomainInfo>,
    /// Every transport on every device: the selected ones first, best first.
    pub transports: Vec<TransportInfo>,
    /// The GPUs of this process, by number.
    pub gpus: Vec<GpuInfo>,
    /// The ways that a GPU's memory can take.
    pub device_ways: Vec<DeviceWay>,
}

/// One GPU.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct GpuInfo {
    /// Its kind, its name and its place on the bus.
    pub gpu: &'static device::Gpu,
    /// The selected network devices that it uses.
    pub devices: Vec<String>,
}

/// One way that a GPU's memory can take.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct DeviceWay {
    /// `staged`, `between_gpus`, `nic` or `detection`.
    pub name: &'static str,
    /// What it is for.
    pub purpose: &'static str,
    /// What it lacks here, unless it is usable.
    pub lack: Option<String>,
}

/// One memory domain.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct DomainInfo {
    /// Its name, as `memory_domains` takes it.
    pub name: String,
    /// The component that it belongs to, which `memory_domains` takes too.
    pub component: String,
    /// Why it cannot be used.
    pub error: Option<String>,
    /// The largest allocation in bytes; 0 if it allocates nothing.
    pub max_allocation: usize,
    /// The largest registration in bytes; 0 if it registers nothing.
    pub max_registration: usize,
    /// The size of its remote keys.
    pub key_size: usize,
    /// Whether peers can map what it allocates.
    pub maps: bool,
    /// Whether memory must be registered for zero-copy transfers.
    pub needs_registration: bool,
}

/// One transport on one device.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct TransportInfo {
    /// Its name, as `transports` takes it.
    pub transport: String,
    /// The device's name, as `devices` takes it.
    pub device: String,
    /// Its memory domain.
    pub domain: String,
    /// Whether the config selects it.
    pub selected: bool,
    /// What it is used for, or why it is passed over.
    pub reason: String,
    /// `None` if it does not open, if `devices` rules it out, and for `uct_tcp` unless that is selected.
    pub capabilities: Option<Capabilities>,
}

/// Lists what UCT offers, and what `config` selects for a small job that is spread as given.
pub fn survey(config: &Config, spread: Spread) -> Result<Survey> {
    let found = Found::open(config, |_| true)?;
    let site = Site::here(spread, 1, &[]);
    let config = &site.complete(config, &found.devices);
    let selection = Selection::among(&found, config, &site)?;
    let mut transports = Vec::new();
    for choice in &selection.choices {
        let device = &choice.device;
        let allowed =
            !matches!(select::judge_device(config, device), Verdict::Excluded | Verdict::NotListed)
                && (choice.selected || !quirks::lets_strangers_in(&device.transport));
        transports.push(TransportInfo {
            transport: device.transport.clone(),
            device: device.name.clone(),
            domain: device.domain[0].clone(),
            selected: choice.selected,
            reason: choice.reason.clone(),
            capabilities: allowed.then(|| device.capabilities().ok()).flatten(),
        });
    }
    transports.sort_by_key(|transport| !transport.selected);
    let describe = |gpu: &'static device::Gpu| {
        let lanes = selection.lanes.iter().filter(|lane| lane.gpus & gpu.bit() != 0);
        let devices = std::collections::BTreeSet::from_iter(lanes.map(|lane| lane.device.clone()));
        GpuInfo { gpu, devices: devices.into_iter().collect() }
    };
    Ok(Survey {
        gpus: device::gpus().iter().map(describe).collect(),
        device_ways: device_ways(config, &selection.lanes),
        ucx_version: VERSION_TEXT,
        components: found.components,
        domains: found.domains,
        transports,
    })
}

fn device_ways(config: &Config, lanes: &[Lane]) -> Vec<DeviceWay> {
    let kind = device::gpus().first().map(|gpu| gpu.kind).ok_or_else(device::absence);
    let nics = Vec::from_iter(lanes.iter().flat_map(Lane::rdma_domain));
    let by_nic = |kind| match nics.iter().any(|nic| nic.takes(kind) || nic.takes_dmabuf) {
        _ if nics.is_empty() => Err("no selected lane is an RDMA NIC".into()),
        true => Ok(()),
        false => {
            Err("no selected NIC takes a dmabuf, and the GPUDirect driver is not loaded".into())
        }
    };
    let shares_memory = || match lanes.iter().any(|lane| lane.maps) {
        true => Ok(()),
        false => Err("no lane for shared memory is selected".into()),
    };
    let ways = [
        ("staged", "through pinned host buffers, on any lane", kind.clone().map(drop)),
        (
            "between_gpus",
            "straight between the GPUs of one host",
            device::has_ipc(config).and_then(|()| shares_memory()),
        ),
        ("nic", "straight between a GPU and a NIC", kind.clone().and_then(by_nic)),
        (
            "detection",
            "knowing a buffer's kind without asking the driver each time",
            kind.and_then(|_| device::has_hooks(config)),
        ),
    ];
    ways.map(|(name, purpose, usable)| DeviceWay { name, purpose, lack: usable.err() }).into()
}

struct Found {
    components: Vec<String>,
    domains: Vec<DomainInfo>,
    devices: Vec<Candidate>,
}

impl Found {
    /// Opens the domains that are `wanted`. One that fails is noted, and hides no other.
    fn open(config: &Config, wanted: impl Fn(&DomainName) -> bool) -> Result<Self> {
        crate::base::fork::check()?;
        // Without any, UCX would only find fewer modules and devices.
        crate::base::os::check_spare_descriptors(4)
            .map_err(|cause| Error::system("use UCX", cause))?;
        prepare().map_err(|cause| Error::system("use UCX", cause))?;
        let all =
            DomainName::all().map_err(|cause| Error::system("list UCT's components", cause))?;
        let listed = all.iter().flat_map(|it| &it.1).flatten().cloned();
        device::open(config, &Vec::from_iter(listed));
        let mut found = Self { components: Vec::new(), domains: Vec::new(), devices: Vec::new() };
        for (component, names) in all {
            match names {
                Ok(names) => names.iter().for_each(|name| found.add(name, wanted(name), config)),
                Err(cause) => found.domains.push(DomainInfo {
                    name: component.clone(),
                    component: component.clone(),
                    error: Some(cause.to_string()),
                    ..DomainInfo::default()
                }),
            }
            found.components.push(component);
        }
        match socket::Device::all() {
            Ok(devices) => found.devices.extend(devices.into_iter().map(Candidate::from)),
            Err(cause) => report::warning(format_args!(
                "tcp is not offered, since no device can be listed: {cause}"
            )),
        }
        tracing::admit_only_the_launchers_processes();
        Ok(found)
    }

    fn add(&mut self, name: &DomainName, wanted: bool, config: &Config) {
        let mut info = DomainInfo {
            name: name.name.clone(),
            component: name.component.clone(),
            ..DomainInfo::default()
        };
        let opened = wanted.then(|| name.open().and_then(|domain| Ok((domain.devices()?, domain))));
        match opened {
            None => info.error = Some("`memory_domains` rules it out".into()),
            Some(Err(cause)) => info.error = Some(cause.to_string()),
            Some(Ok((devices, domain))) => {
                info.max_allocation = domain.max_allocation;
                info.max_registration = domain.max_registration;
                info.key_size = domain.key_size;
                info.maps = domain.maps();
                info.needs_registration = domain.needs_registration();
                let tuned = |device: Device| Device {
                    tuning: quirks::tuning(&device.transport, config),
                    opens_to_group: quirks::uses_system_v(&device.transport),
                    ..device
                };
                self.devices.extend(devices.into_iter().map(tuned).map(Candidate::from));
            }
        }
        self.domains.push(info);
    }
}
