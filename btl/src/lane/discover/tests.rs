//! The choice of lanes on typical hosts, as their sysfs and UCT show them.

use super::{Candidate, Found, Selection, Site};
use crate::config::Config;
use crate::lane::Spread;
use crate::uct::DeviceKind;
use std::fs;
use std::path::Path;

const MLX5: &[&str] = &["dc_mlx5", "rc_verbs", "rc_mlx5", "ud_verbs", "ud_mlx5"];
const VERBS: &[&str] = &["rc_verbs", "ud_verbs"];

struct Host {
    sysfs: tempfile::TempDir,
    found: Found,
    site: Site,
}

impl Host {
    fn new() -> Self {
        let sysfs = tempfile::tempdir().unwrap();
        let site = Site {
            sysfs: sysfs.path().into(),
            cpus: vec![0],
            gpu: Some(""),
            net_devices: None,
            ..Site::here(Spread::Network, 2, &[])
        };
        let devices = ["xpmem", "sysv"]
            .map(|transport| Candidate::recorded(transport, "memory", DeviceKind::SharedMemory));
        let found = Found { components: vec![], domains: vec![], devices: devices.into() };
        Self { sysfs, found, site }
    }

    fn write(&self, file: &str, text: &str) {
        let path = self.sysfs.path().join(file);
        fs::create_dir_all(path.parent().unwrap()).and(fs::write(path, text)).unwrap();
    }

    /// Puts a device at a place on the bus.
    fn plug(&self, link: &str, place: &str, cpus: &str) {
        self.write(&format!("devices/{place}/local_cpulist"), cpus);
        let [link, place] =
            [link, &format!("devices/{place}")].map(|path| self.sysfs.path().join(path));
        fs::create_dir_all(link.parent().unwrap_or(Path::new(""))).unwrap();
        std::os::unix::fs::symlink(place, link).unwrap();
    }

    fn nic(mut self, name: &str, link_layer: &str, rate: &str, transports: &[&str]) -> Self {
        self.write(&format!("class/infiniband/{name}/ports/1/link_layer"), link_layer);
        self.write(&format!("class/infiniband/{name}/ports/1/rate"), rate);
        let on_port =
            |it: &&str| Candidate::recorded(it, &format!("{name}:1"), DeviceKind::Network);
        self.found.devices.extend(transports.iter().map(on_port));
        self
    }

    fn interface(mut self, name: &str, megabits: &str) -> Self {
        self.write(&format!("class/net/{name}/speed"), megabits);
        self.found.devices.push(Candidate::recorded("tcp", name, DeviceKind::Network));
        self
    }

    fn lanes(&self, config: &str) -> String {
        let config = self.site.complete(&Config::parse(config).unwrap(), &self.found.devices);
        let lanes = Selection::among(&self.found, &config, &self.site).unwrap().lanes;
        let labels = Vec::from_iter(lanes.iter().map(|lane| lane.label()));
        labels.join(", ").strip_prefix("sysv, ").expect("xpmem is not opened").into()
    }
}

fn infiniband_beside_ethernet() -> Host {
    Host::new()
        .nic("mlx5_0", "Ethernet\n", "25 Gb/sec (1X EDR)\n", MLX5)
        .nic("mlx5_1", "InfiniBand\n", "200 Gb/sec (4X HDR)\n", MLX5)
        .interface("eno1", "25000\n")
        .interface("ib0", "200000\n")
}

#[test]
fn infiniband_beats_ethernet_and_tcp_stays_for_other_hosts() {
    let lanes = "rc_mlx5 on mlx5_1:1, ud_mlx5 on mlx5_1:1, tcp on ib0, tcp on eno1";
    assert_eq!(infiniband_beside_ethernet().lanes(""), lanes);
}

#[test]
fn the_link_layer_counts_more_than_the_transport_or_the_speed() {
    let host = Host::new().nic("mlx5_0", "Ethernet\n", "200 Gb/sec (4X HDR)\n", MLX5);
    let host = host.nic("hfi1_0", "InfiniBand\n", "100 Gb/sec (4X EDR)\n", VERBS);
    assert_eq!(host.lanes(""), "rc_verbs on hfi1_0:1, ud_verbs on hfi1_0:1");
}

#[test]
fn a_large_job_takes_dc() {
    let mut host = infiniband_beside_ethernet();
    host.site.ranks = 512;
    assert_eq!(host.lanes("transports=^tcp"), "rc_mlx5 on mlx5_1:1, ud_mlx5 on mlx5_1:1");
    host.site.ranks = 513;
    assert_eq!(host.lanes("transports=^tcp"), "dc_mlx5 on mlx5_1:1");
}

#[test]
fn a_roce_bond_beats_the_management_port_and_its_own_interface() {
    let host = Host::new()
        .nic("mlx5_0", "Ethernet\n", "25 Gb/sec (1X EDR)\n", MLX5)
        .nic("mlx5_bond_0", "Ethernet\n", "100 Gb/sec (2X HDR)\n", MLX5)
        .interface("bond0", "400000\n");
    assert_eq!(host.lanes(""), "rc_mlx5 on mlx5_bond_0:1, ud_mlx5 on mlx5_bond_0:1, tcp on bond0");
}

#[test]
fn each_of_eight_gpus_gets_the_nic_under_its_switch() {
    const GPUS: [&str; 8] = ["0:18", "0:2a", "0:3a", "0:5d", "0:9a", "0:ab", "0:ba", "0:db"];
    let mut host = Host::new();
    for (number, gpu) in GPUS.into_iter().enumerate() {
        let (switch, cpus) = (format!("root{}/switch{number}", number / 4), ["0-55", "56-111"]);
        host = host.nic(&format!("mlx5_{number}"), "InfiniBand\n", "400 Gb/sec (4X NDR)\n", MLX5);
        let nic = format!("class/infiniband/mlx5_{number}/device");
        host.plug(&nic, &format!("{switch}/nic"), cpus[number / 4]);
        host.plug(&format!("bus/pci/devices/{gpu}"), &format!("{switch}/gpu"), cpus[number / 4]);
    }
    for (number, gpu) in GPUS.into_iter().enumerate() {
        host.site.gpu = Some(gpu);
        let lanes = format!("rc_mlx5 on mlx5_{number}:1, ud_mlx5 on mlx5_{number}:1");
        assert_eq!(host.lanes(""), lanes);
    }
    (host.site.gpu, host.site.cpus) = (Some(""), vec![60, 61]);
    assert_eq!(host.lanes(""), "rc_mlx5 on mlx5_4:1, ud_mlx5 on mlx5_4:1");
}

#[test]
fn efa_takes_srd() {
    let host = Host::new().interface("ens5", "-1\n");
    let host = host.nic("rdmap0s6", "Unknown\n", "100 Gb/sec (4X EDR)\n", &["ud_verbs", "srd"]);
    assert_eq!(host.lanes(""), "srd on rdmap0s6:1, tcp on ens5");
}

#[test]
fn slingshot_takes_tcp_and_not_the_management_nic() {
    let host = Host::new()
        .nic("mlx5_0", "Ethernet\n", "25 Gb/sec (1X EDR)\n", MLX5)
        .interface("bond0", "25000\n")
        .interface("hsn0", "200000\n");
    assert_eq!(host.lanes(""), "tcp on hsn0, tcp on bond0");
    assert_eq!(host.lanes("devices=mlx5_0"), "rc_mlx5 on mlx5_0:1, ud_mlx5 on mlx5_0:1");
}

#[test]
fn the_sites_devices_are_the_default() {
    let mut host = infiniband_beside_ethernet();
    let (usual, slow) = (host.lanes(""), "rc_mlx5 on mlx5_0:1, ud_mlx5 on mlx5_0:1");
    for (wish, config, lanes) in [
        ("mlx5_0:1", "", slow),
        (" mlx5_9:1, mlx5_0:1", "", slow),
        ("^mlx5_1:1,ib0,eno1", "", slow),
        ("mlx5_0:1", "devices=all", &usual),
        ("mlx5_0:1", "devices=eno1", "tcp on eno1"),
        ("mlx5_0:1", "transports=sysv,tcp", "tcp on ib0, tcp on eno1"),
        ("mlx5_0:1,mlx5_1:1,ib0,eno1", "", &usual),
        ("all", "", &usual),
        ("absent; stats=on", "", &usual),
    ] {
        host.site.net_devices = Some(wish.into());
        assert_eq!(host.lanes(config), lanes, "{wish} with {config}");
    }
}
