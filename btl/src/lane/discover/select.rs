//! Turns a config into lanes, and keeps the reason for every choice.

use super::candidate::{Candidate, describe};
use super::{Found, Site, container, locality, quirks};
use crate::base::MAX_LANES;
use crate::base::{Error, Result};
use crate::config::Config;
use crate::config::{ConfigError, Selector, Verdict};
use crate::device;
use crate::lane::{Lane, Spread, socket};
use crate::uct::DeviceKind;
use std::fmt::Write;

pub(super) struct Choice {
    pub(super) device: Candidate,
    pub(super) selected: bool,
    pub(super) reason: String,
}

/// A transport for shared memory that does not serve here.
#[derive(Clone, serde::Serialize, serde::Deserialize)]
pub(crate) struct Unusable {
    pub(crate) transport: String,
    pub(crate) cause: String,
}

#[derive(Default)]
pub(crate) struct Selection {
    /// Best first.
    pub(crate) lanes: Vec<Lane>,
    pub(super) choices: Vec<Choice>,
    /// A line for everything that was found and is not used.
    pub(crate) passed_over: String,
    /// What a neighbour with the same config, in other surroundings, may have taken instead.
    pub(crate) avoided: Vec<Unusable>,
}

impl Selection {
    pub(crate) fn new(config: &Config, site: &Site) -> Result<Self> {
        let found = Found::open(config, |name| {
            admits(config.memory_domains.judge(&[&name.name, &name.component]))
        })?;
        let mut selection = Self::among(&found, &site.complete(config, &found.devices), site)?;
        // Dropping these closes the domains that no lane uses.
        selection.choices.clear();
        if !selection.lanes.iter().any(Lane::carries_frames) {
            let mut report = selection.passed_over;
            for lane in &selection.lanes {
                let _ = write!(report, "\n  {}: it carries no messages", lane.label());
            }
            return Err(Error::NothingSelected { report });
        }
        Ok(selection)
    }

    pub(super) fn among(found: &Found, config: &Config, site: &Site) -> Result<Self> {
        check_names(found, config, site)?;
        let mut devices = found.devices.clone();
        devices.sort_by_cached_key(|device| {
            let transport = position(config.transports.judge(&[&device.transport]));
            let loopback = device.name == quirks::LOOPBACK_DEVICE;
            // Among networks the device counts more than the transport on it.
            let network = (device.kind == DeviceKind::Network).then(|| {
                let named = position(judge_device(config, device));
                (!device.is_nic, named, loopback, site.placement(&device.name))
            });
            let doubted = container::doubt(&device.transport).is_some();
            (transport, network, doubted, quirks::preference(&device.transport, site.ranks))
        });
        let mut selection = Self::default();
        for device in devices {
            let lane = match site.unusable.iter().find(|it| it.transport == device.transport) {
                Some(unusable) => Err(unusable.cause.clone()),
                None => check_speed(&device, found, config, site)
                    .and_then(|()| selection.lane_for(&device, config, site.spread)),
            };
            let reason = match &lane {
                Ok(lane) => lane.purpose().to_owned(),
                Err(reason) => {
                    selection.pass_over(&device.label(), reason);
                    reason.clone()
                }
            };
            let selected = lane.is_ok();
            selection.lanes.extend(lane);
            selection.choices.push(Choice { device, selected, reason });
        }
        selection.find_helpers();
        selection.assign_gpus(config, site);
        for domain in &found.domains {
            if let Some(error) = &domain.error {
                selection.pass_over(&format!("memory domain {}", domain.name), error);
            }
            // Newer versions of UCX offer no device where the folder for its files is small or full.
            let transport = domain.name.clone();
            if quirks::uses_files(&transport)
                && config.transports.judge(&[&transport]) == Verdict::Any
                && found.devices.iter().all(|device| device.transport != transport)
            {
                let cause = domain.error.clone().unwrap_or("UCX does not offer it there".into());
                selection.avoided.push(Unusable { transport, cause });
            }
        }
        for name in config.transports.names() {
            let absent = found.devices.iter().all(|device| device.transport != name);
            if absent && admits(config.transports.judge(&[name])) {
                let cure =
                    if quirks::uses_files(name) { "; it needs room in /dev/shm" } else { "" };
                selection.pass_over(
                    name,
                    &format!("no usable memory domain on this host offers it{cure}"),
                );
            }
        }
        Ok(selection)
    }

    fn pass_over(&mut self, what: &str, reason: &str) {
        let _ = write!(self.passed_over, "\n  {what}: {reason}");
    }

    /// Returns the cause.
    fn avoid(&mut self, device: &Candidate, cause: String) -> String {
        self.avoided.push(Unusable { transport: device.transport.clone(), cause: cause.clone() });
        cause
    }

    fn lane_for(
        &mut self,
        device: &Candidate,
        config: &Config,
        spread: Spread,
    ) -> Result<Lane, String> {
        self.wanted(device, config, spread)?;
        let is_named = matches!(judge_device(config, device), Verdict::Named(_));
        let unasked = config.transports.judge(&[&device.transport]) == Verdict::Any;
        if unasked && device.maps {
            let is_doubted = container::doubt(&device.transport).is_some();
            let serving = self.lanes.iter().find(|lane| {
                lane.maps && (is_doubted || !container::needs_stand_in(&lane.transport))
            });
            let Some(served) = serving.map(|it| format!("{} already serves this host", it.label()))
            else {
                return describe(device, is_named).map_err(|cause| self.avoid(device, cause));
            };
            return Err(match container::doubt(&device.transport) {
                Some(doubt) => self.avoid(device, format!("{served}, since {doubt}")),
                None => served,
            });
        }
        if !device.is_nic {
            // Beside a NIC, tcp is for the hosts that have none of that kind.
            return describe(device, is_named);
        }
        // Every lane on a NIC costs each context megabytes of pinned buffers.
        let nics = self.lanes.iter().filter(|lane| lane.is_nic);
        if let Some(first) = nics.clone().next().filter(|first| {
            !is_named && !serves_a_gpu(config, &device.name) && first.device != device.name
        }) {
            return Err(format!(
                "{} is faster, nearer or on a better link layer; name both in `devices` to use both",
                first.device
            ));
        }
        let mut beside = nics.filter(|lane| unasked && lane.device == device.name);
        let served = |by: &Lane| Err(format!("{} already serves the network", by.label()));
        if let Some(complete) = beside.clone().find(|lane| !lane.capabilities.needs_wire_up) {
            return served(complete);
        }
        let lane = describe(device, is_named)?;
        beside.next().filter(|_| lane.capabilities.needs_wire_up).map_or(Ok(lane), served)
    }

    /// Gives each GPU the device that the config names for it, or else the nearest of each transport.
    fn assign_gpus(&mut self, config: &Config, site: &Site) {
        for gpu in device::gpus() {
            let named = config.gpu_devices.get(gpu.number);
            let fitness = |lane: &Lane| {
                let is_named = named.is_some_and(|name| goes_by(&lane.device, name));
                (is_named, locality::nearness(&lane.device, &site.sysfs, gpu.pci_address()))
            };
            let all = Vec::from_iter(
                self.lanes.iter().map(|lane| (lane.transport.clone(), fitness(lane))),
            );
            for (lane, own) in self.lanes.iter_mut().zip(&all).filter(|it| it.0.is_network) {
                if all.iter().all(|other| other.0 != own.0 || other.1 <= own.1) {
                    lane.gpus |= gpu.bit();
                }
            }
        }
    }

    /// Gives each lane that needs wire-up one that does not, on its own device if possible.
    fn find_helpers(&mut self) {
        let can_help = |lane: &Lane| lane.is_network && !lane.capabilities.needs_wire_up;
        if !self.lanes.iter().any(can_help) {
            let reason = "it connects over ud or tcp; select one of those too";
            for lane in
                Vec::from_iter(self.lanes.extract_if(.., |lane| lane.capabilities.needs_wire_up))
            {
                self.pass_over(&lane.label(), reason);
                for choice in self.choices.iter_mut().filter(|it| it.device.label() == lane.label())
                {
                    (choice.selected, choice.reason) = (false, reason.into());
                }
            }
        }
        for index in 0..self.lanes.len() {
            let (lane, helpers) =
                (&self.lanes[index], self.lanes.iter().enumerate().filter(|it| can_help(it.1)));
            let helper = helpers.min_by_key(|(_, helper)| helper.device != lane.device);
            self.lanes[index].helper =
                helper.filter(|_| lane.capabilities.needs_wire_up).map(|it| it.0);
        }
    }

    /// Everything that can be decided without opening the device.
    fn wanted(&self, device: &Candidate, config: &Config, spread: Spread) -> Result<(), String> {
        let transport = config.transports.judge(&[&device.transport]);
        let by_device = judge_device(config, device);
        let domain = config.memory_domains.judge(&[&device.domain[0], &device.domain[1]]);
        for (key, verdict) in
            [("memory_domains", domain), ("transports", transport), ("devices", by_device)]
        {
            match verdict {
                Verdict::Excluded => return Err(format!("`{key}` excludes it")),
                Verdict::NotListed => return Err(format!("`{key}` does not list it")),
                Verdict::Named(_) | Verdict::Any => {}
            }
        }
        if self.lanes.len() == MAX_LANES {
            return Err(format!("{MAX_LANES} lanes are the most; choose with `devices`"));
        }
        let shared_memory = self.lanes.iter().find(|lane| lane.maps);
        let unasked = transport == Verdict::Any;
        let loopback = device.name == quirks::LOOPBACK_DEVICE;
        match (device.kind, shared_memory) {
            (DeviceKind::Accelerator, _) => {
                Err("it is no lane, and only copies a GPU's memory".into())
            }
            _ if unasked && quirks::lets_strangers_in(&device.transport) => {
                Err("it lets strangers in, so it is used only if `transports` names it".into())
            }
            _ if !device.is_running && by_device == Verdict::Any => Err("it has no carrier".into()),
            _ if unasked && quirks::attaches(&device.transport) => Err(
                "a peer's death would end this process, so it is used only if `transports` names it"
                    .into(),
            ),
            (DeviceKind::Network, Some(_)) if unasked && spread == Spread::OneHost => {
                Err("a job on one host needs no network".into())
            }
            (DeviceKind::Network, _) if spread != Spread::Network && by_device == Verdict::Any => {
                if loopback || (device.is_nic && !unasked) {
                    Ok(())
                } else {
                    Err("a job on one host uses loopback only, unless `devices` names another"
                        .into())
                }
            }
            _ => Ok(()),
        }
    }
}

/// Passes over the RDMA port of a management network, beside a fabric that only tcp can use.
fn check_speed(nic: &Candidate, found: &Found, config: &Config, site: &Site) -> Result<(), String> {
    let is_unasked = |device: &Candidate| {
        [config.transports.judge(&[&device.transport]), judge_device(config, device)]
            == [Verdict::Any; 2]
    };
    let Some(own) = (nic.is_nic && is_unasked(nic)).then(|| site.placement(&nic.name)) else {
        return Ok(());
    };
    // A bond of four ports may report the speed of one.
    let is_far_faster = |it: &&Candidate| {
        let is_usable = it.transport == socket::TRANSPORT && it.is_running && is_unasked(it);
        is_usable && site.placement(&it.name).megabits.0 / 4 > own.megabits.0
    };
    match found.devices.iter().find(is_far_faster) {
        Some(faster) if own.is_ethernet && own.megabits.0 > 0 => {
            Err(format!("{} is more than four times as fast", faster.name))
        }
        _ => Ok(()),
    }
}

pub(super) fn admits(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Named(_) | Verdict::Any)
}

fn position(verdict: Verdict) -> usize {
    match verdict {
        Verdict::Named(position) => position,
        _ => usize::MAX,
    }
}

pub(super) fn judge_device(config: &Config, device: &Candidate) -> Verdict {
    match device.kind {
        DeviceKind::Network => config.devices.judge(&device_names(&device.name)),
        _ => Verdict::Any,
    }
}

/// `mlx5_0:1` also goes by `mlx5_0`.
pub(super) fn device_names(device: &str) -> [&str; 2] {
    [device, device.split_once(':').map_or(device, |(nic, _)| nic)]
}

fn goes_by(device: &str, name: &str) -> bool {
    device_names(device).iter().any(|own| own.eq_ignore_ascii_case(name))
}

fn serves_a_gpu(config: &Config, device: &str) -> bool {
    config.gpu_devices.iter().take(device::gpus().len()).any(|name| goes_by(device, name))
}

fn check_names(found: &Found, config: &Config, site: &Site) -> Result<(), ConfigError> {
    let domains = found.domains.iter().map(|domain| domain.name.as_str());
    let components = found.components.iter().map(String::as_str);
    let valid = domains.chain(components).chain(quirks::COMPONENTS.iter().copied());
    check("memory_domains", config.memory_domains.names(), valid.collect(), "all")?;

    let transports = found.devices.iter().map(|device| device.transport.as_str());
    let valid = transports.chain(quirks::known_transports().map(|name| name as &str));
    check("transports", config.transports.names(), valid.collect(), "any")?;

    // A device may belong to a domain that was not opened, and excluding an absent one is harmless.
    let network = found.devices.iter().filter(|device| device.kind == DeviceKind::Network);
    let in_kernel = kernel_devices(site);
    let valid =
        network.flat_map(|it| device_names(&it.name)).chain(in_kernel.iter().map(String::as_str));
    check(
        "gpu_devices",
        config.gpu_devices.iter().map(String::as_str),
        valid.clone().collect(),
        "auto",
    )?;
    check("devices", listed(&config.devices), valid.collect(), "all")
}

fn listed(selector: &Selector) -> impl Iterator<Item = &str> {
    selector.names().filter(|&name| admits(selector.judge(&[name])))
}

fn kernel_devices(site: &Site) -> Vec<String> {
    let folders = ["class/net", "class/infiniband"].map(|it| site.sysfs.join(it).read_dir());
    let entries = folders.into_iter().flatten().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().into_string().ok()).collect()
}

fn check<'a>(
    key: &str,
    mut names: impl Iterator<Item = &'a str>,
    mut valid: Vec<&str>,
    everything: &'static str,
) -> Result<(), ConfigError> {
    valid.extend([everything, "none"]);
    match names.find(|name| !valid.iter().any(|valid| valid.eq_ignore_ascii_case(name))) {
        Some(unknown) => Err(ConfigError::unknown_value(key, unknown, valid)),
        None => Ok(()),
    }
}
