//! What the choice of lanes depends on, besides the config.

use super::candidate::Candidate;
use super::locality::Placement;
use super::select::{Unusable, admits, device_names};
use crate::base::report;
use crate::config::Config;
use crate::device;
use crate::lane::Spread;
use crate::uct::DeviceKind;
use std::path::PathBuf;
use std::sync::Once;

pub(crate) struct Site {
    pub(super) spread: Spread,
    /// The size of the job.
    pub(super) ranks: usize,
    pub(super) unusable: Vec<Unusable>,
    pub(super) sysfs: PathBuf,
    pub(super) cpus: Vec<u32>,
    /// The PCI address of the process's own GPU, once the GPUs are open.
    pub(super) gpu: Option<&'static str>,
    /// The value of `UCX_NET_DEVICES`.
    pub(super) net_devices: Option<String>,
}

impl Site {
    pub(crate) fn here(spread: Spread, ranks: usize, unusable: &[Unusable]) -> Self {
        Self {
            spread,
            ranks,
            unusable: unusable.to_vec(),
            sysfs: "/sys".into(),
            cpus: ferry_modex::topology::cores().concat(),
            gpu: None,
            net_devices: std::env::var("UCX_NET_DEVICES").ok().filter(|it| !it.trim().is_empty()),
        }
    }

    pub(super) fn placement(&self, device: &str) -> Placement {
        let own_gpu = || device::current_gpu().map_or("", |gpu| device::gpus()[gpu].pci_address());
        Placement::of(device, &self.sysfs, &self.cpus, self.gpu.unwrap_or_else(own_gpu))
    }

    /// The config, limited to `UCX_NET_DEVICES` unless it has `devices`. A site sets that for all its
    /// hosts and programs, so what does not fit this one is no error.
    pub(super) fn complete(&self, config: &Config, found: &[Candidate]) -> Config {
        let is_set = config.settings().iter().any(|it| it.key == "devices" && it.is_set);
        let wish = self.net_devices.as_deref().map(str::trim);
        let Some(wish) = wish.filter(|_| !is_set && self.spread == Spread::Network) else {
            return config.clone();
        };
        let usable = Vec::from_iter(found.iter().filter(|it| {
            it.kind == DeviceKind::Network && admits(config.transports.judge(&[&it.transport]))
        }));
        // In UCX, one `^` negates the whole list.
        let (is_negated, list) = wish.strip_prefix('^').map_or((false, wish), |list| (true, list));
        let is_listed = |device: &Candidate| {
            list.split(',').any(|name| device_names(&device.name).contains(&name.trim()))
        };
        let mut completed = config.clone();
        if usable.iter().any(|device| is_listed(device) != is_negated) {
            // Naming the devices would open them all, and rank them by the list and not by distance.
            let others = usable.iter().filter(|device| is_listed(device) == is_negated);
            completed.devices.exclude(others.map(|device| &*device.name));
        } else if wish != "all" && !usable.is_empty() {
            static TOLD: Once = Once::new();
            let text = "is ignored, since it names no device that the config could use here";
            TOLD.call_once(|| report::warning(format_args!("UCX_NET_DEVICES={wish} {text}")));
        }
        completed
    }
}
