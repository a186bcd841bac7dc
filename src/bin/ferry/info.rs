//! `ferry info`: what UCT offers here, and what a config makes of it.

use std::io::{self, Write};
use std::process::ExitCode;

use ferry::config::Setting;
use ferry::discover::{
    self, Capabilities, DeviceWay, DomainInfo, GpuInfo, Limits, Survey, TransportInfo,
};
use ferry::{Config, Spread};
use serde_json::{Value, json};

use crate::text::{self, table};
use crate::{ConfigArg, Result};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    config: ConfigArg,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

/// The same config selects differently once a job leaves its host.
struct Findings {
    one_host: Survey,
    across_hosts: Survey,
    config: Config,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let (config, out) = (args.config.read()?, &mut io::stdout().lock());
    if args.json {
        writeln!(out, "{:#}", Findings::new(config)?.to_json())?;
    } else {
        print(config, out)?;
    }
    Ok(ExitCode::SUCCESS)
}

pub fn print(config: Config, out: &mut impl Write) -> Result<()> {
    Ok(Findings::new(config)?.print(out)?)
}

impl Findings {
    fn new(config: Config) -> Result<Self> {
        Ok(Self {
            one_host: discover::survey(&config, Spread::OneHost)?,
            across_hosts: discover::survey(&config, Spread::Network)?,
            config,
        })
    }

    /// Each transport as judged for one host, and for several.
    fn transports(&self) -> impl Iterator<Item = (&TransportInfo, &TransportInfo)> {
        self.one_host.transports.iter().map(|near| {
            let same = |far: &&TransportInfo| {
                (&far.transport, &far.device) == (&near.transport, &near.device)
            };
            (near, self.across_hosts.transports.iter().find(same).unwrap_or(near))
        })
    }

    fn print(&self, out: &mut impl Write) -> io::Result<()> {
        let survey = &self.one_host;
        writeln!(out, "ferry {} on UCX {}\n", env!("CARGO_PKG_VERSION"), survey.ucx_version)?;
        let headings = ["memory domain", "component", "allocates", "registers", "notes"];
        table(out, headings, survey.domains.iter().map(domain_row))?;

        let headings = ["transport", "device", "message", "put", "get", "64-bit atomics"];
        table(out, headings, survey.transports.iter().filter_map(capability_row))?;

        let mut choices = Vec::new();
        for (near, far) in self.transports() {
            let mut add = |info: &TransportInfo, place: &str| {
                let used = format!("{}{place}", if info.selected { "yes" } else { "no" });
                choices.push([
                    info.transport.clone(),
                    info.device.clone(),
                    used,
                    info.reason.clone(),
                ]);
            };
            if near.selected == far.selected {
                add(near, "");
            } else {
                add(near, ", on one host");
                add(far, ", across hosts");
            }
        }
        table(out, ["transport", "device", "selected", "for what, or why not"], choices)?;

        // A NIC is selected only across hosts, and shared memory in either case.
        let Survey { gpus, device_ways, .. } = &self.across_hosts;
        if let (true, Some(lack)) = (gpus.is_empty(), &device_ways[0].lack) {
            writeln!(out, "No GPU: {lack}.\n")?;
        } else {
            let headings = ["gpu", "memory", "name", "pci address", "network devices"];
            table(out, headings, gpus.iter().enumerate().map(gpu_row))?;
            let way_row = |way: &DeviceWay| {
                [way.name.into(), way.purpose.into(), way.lack.clone().unwrap_or("nothing".into())]
            };
            table(out, ["way", "for what", "lacks"], device_ways.iter().map(way_row))?;
        }

        let key_row = |setting: Setting| {
            let shown = |value: String| if value.is_empty() { "\"\"".into() } else { value };
            let default = if setting.is_set { shown(setting.default) } else { String::new() };
            [setting.key.into(), shown(setting.value), default]
        };
        table(out, ["key", "value", "in place of"], self.config.settings().into_iter().map(key_row))
    }

    fn to_json(&self) -> Value {
        let transport = |(near, far): (&TransportInfo, &TransportInfo)| {
            json!({
                "transport": near.transport,
                "device": near.device,
                "domain": near.domain,
                "selected": near.selected,
                "reason": near.reason,
                "across_hosts": { "selected": far.selected, "reason": far.reason },
                "capabilities": near.capabilities.as_ref().map(capabilities_json),
            })
        };
        let key = |setting: Setting| {
            let Setting { key, value, default, syntax, help, is_set, .. } = setting;
            json!({
                "key": key, "value": value, "default": default, "is_set": is_set,
                "syntax": syntax, "help": help,
            })
        };
        let gpu = |GpuInfo { gpu, devices, .. }: &GpuInfo| {
            json!({
                "memory": gpu.kind().to_string(), "name": gpu.name(),
                "pci_address": gpu.pci_address(), "devices": devices,
            })
        };
        let way = |way: &DeviceWay| json!({ "name": way.name, "lacks": way.lack });
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "ucx_version": self.one_host.ucx_version,
            "components": self.one_host.components,
            "domains": Vec::from_iter(self.one_host.domains.iter().map(domain_json)),
            "transports": Vec::from_iter(self.transports().map(transport)),
            "gpus": Vec::from_iter(self.across_hosts.gpus.iter().map(gpu)),
            "device_ways": Vec::from_iter(self.across_hosts.device_ways.iter().map(way)),
            "config": Vec::from_iter(self.config.settings().into_iter().map(key)),
        })
    }
}

fn limit(bytes: usize) -> String {
    if bytes == 0 { "-".into() } else { text::size(bytes) }
}

fn domain_row(domain: &DomainInfo) -> [String; 5] {
    let notes = match &domain.error {
        Some(error) => format!("unusable: {error}"),
        None if domain.maps => "peers can map what it allocates".into(),
        None if domain.needs_registration => "zero-copy transfers need registration".into(),
        None => String::new(),
    };
    let (allocates, registers) = (limit(domain.max_allocation), limit(domain.max_registration));
    [domain.name.clone(), domain.component.clone(), allocates, registers, notes]
}

fn gpu_row((number, GpuInfo { gpu, devices, .. }): (usize, &GpuInfo)) -> [String; 5] {
    let (name, address) = (gpu.name().into(), gpu.pci_address().into());
    [number.to_string(), gpu.kind().to_string(), name, address, devices.join(",")]
}

fn capability_row(info: &TransportInfo) -> Option<[String; 6]> {
    let can = info.capabilities.as_ref()?;
    let longest = |limits: Limits| limit(limits.short.max(limits.bcopy).max(limits.zcopy));
    let atomics = if can.atomics64.is_empty() { "-".into() } else { can.atomics64.join(" ") };
    let (transport, device) = (info.transport.clone(), info.device.clone());
    Some([transport, device, longest(can.messages), longest(can.put), longest(can.get), atomics])
}

fn domain_json(domain: &DomainInfo) -> Value {
    json!({
        "name": domain.name,
        "component": domain.component,
        "error": domain.error,
        "max_allocation": domain.max_allocation,
        "max_registration": domain.max_registration,
        "key_size": domain.key_size,
        "maps": domain.maps,
        "needs_registration": domain.needs_registration,
    })
}

fn capabilities_json(can: &Capabilities) -> Value {
    let limits = |of: Limits| json!({ "short": of.short, "bcopy": of.bcopy, "zcopy": of.zcopy });
    json!({
        "messages": limits(can.messages),
        "put": limits(can.put),
        "get": limits(can.get),
        "atomics32": can.atomics32,
        "atomics64": can.atomics64,
        "atomics_with_cpu": can.atomics_with_cpu,
        "needs_wire_up": can.needs_wire_up,
        "wakes": can.wakes,
        "latency": can.latency,
        "bandwidth": can.bandwidth,
    })
}
