//! How well a network device is placed for this process, as sysfs tells it.

use std::cmp::Reverse;
use std::path::{Path, PathBuf};

/// Less is better. A slow port next door is worse than a fast one on the other socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Placement {
    /// Beside a fabric such as InfiniBand, Ethernet usually serves management or storage.
    pub(super) is_ethernet: bool,
    pub(super) megabits: Reverse<u32>,
    near_gpu: Reverse<Nearness>,
    /// How many of our CPUs are not local to it; more than all if it is on no bus.
    distant_cpus: usize,
}

/// The bridges that two devices share, and whether they are on one NUMA node. More is better.
pub(super) type Nearness = (usize, bool);

/// `gpu` is an address on the PCI bus.
pub(super) fn nearness(device: &str, sysfs: &Path, gpu: &str) -> Nearness {
    let paths = [folder(device, sysfs).join("device"), sysfs.join("bus/pci/devices").join(gpu)];
    let ([Ok(device), Ok(gpu)], false) = (paths.map(std::fs::canonicalize), gpu.is_empty()) else {
        return (0, false);
    };
    let node = |path: &Path| std::fs::read_to_string(path.join("numa_node")).ok();
    (
        device.iter().zip(&gpu).take_while(|(one, other)| one == other).count(),
        node(&device) == node(&gpu),
    )
}

/// `device` is a network interface, or an RDMA port such as `mlx5_0:1`.
fn folder(device: &str, sysfs: &Path) -> PathBuf {
    match device.split_once(':') {
        Some((nic, _)) => sysfs.join("class/infiniband").join(nic),
        None => sysfs.join("class/net").join(device),
    }
}

fn read(device: &str, sysfs: &Path, file: &str) -> Option<String> {
    std::fs::read_to_string(folder(device, sysfs).join(file)).ok()
}

/// The device's speed, or 0 if that is not known.
pub(super) fn megabits(device: &str, sysfs: &Path) -> u32 {
    let (file, unit) = match device.split_once(':') {
        Some((_, port)) => (format!("ports/{port}/rate"), 1000.0),
        None => ("speed".into(), 1.0),
    };
    let number = |text: String| text.split_whitespace().next()?.parse::<f64>().ok();
    // A bridge claims the speed of its virtual ports.
    let is_bridge = read(device, sysfs, "bridge/bridge_id").is_some();
    read(device, sysfs, &file)
        .filter(|_| !is_bridge)
        .and_then(number)
        .map_or(0, |number| (number * unit) as u32)
}

impl Placement {
    /// `gpu` is the PCI address of the process's own, or empty.
    pub(super) fn of(device: &str, sysfs: &Path, cpus: &[u32], gpu: &str) -> Self {
        let read = |file| read(device, sysfs, file);
        // A virtio device lies one level below its PCI function.
        let local = read("device/local_cpulist").or_else(|| read("device/../local_cpulist"));
        let distant = |list: String| cpus.iter().filter(|&&cpu| !lists(&list, cpu)).count();
        let port = device.split_once(':').map(|(_, port)| format!("ports/{port}/link_layer"));
        let link_layer = port.and_then(|file| self::read(device, sysfs, &file));
        Self {
            is_ethernet: link_layer.is_none_or(|name| name.trim() == "Ethernet"),
            megabits: Reverse(megabits(device, sysfs)),
            near_gpu: Reverse(nearness(device, sysfs, gpu)),
            distant_cpus: local.map_or(usize::MAX, distant),
        }
    }
}

/// Whether a list such as `0-3,8` has `cpu`.
fn lists(list: &str, cpu: u32) -> bool {
    list.trim().split(',').any(|range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        matches!((first.parse(), last.parse()), (Ok(first), Ok(last)) if (first..=last).contains(&cpu))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_of_the_fastest_comes_first() {
        let sysfs = std::env::temp_dir().join(format!("ferry-sysfs-{}", std::process::id()));
        for (file, text) in [
            ("infiniband/mlx5_0/device/local_cpulist", "0-3,8-11\n"),
            ("infiniband/mlx5_0/ports/1/rate", "200 Gb/sec (4X HDR)\n"),
            ("infiniband/mlx5_1/device/local_cpulist", "4-7,12\n"),
            ("infiniband/mlx5_1/ports/1/rate", "200 Gb/sec (4X HDR)\n"),
            ("infiniband/mlx5_2/device/local_cpulist", "0-12\n"),
            ("infiniband/mlx5_2/ports/1/rate", "2.5 Gb/sec (1X SDR)\n"),
            ("net/eth0/device/local_cpulist", "0-3\n"),
            ("net/eth1/device/local_cpulist", "4-7\n"),
            ("net/eth2/speed", "25000\n"),
            ("net/eth3/speed", "1000\n"),
            ("net/eth4/speed", "-1\n"),
            ("net/docker0/speed", "10000\n"),
            ("net/docker0/bridge/bridge_id", "8000.0\n"),
        ] {
            let path = sysfs.join("class").join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let order = |mut devices: [&'static str; 3], cpus: &[u32]| {
            devices.sort_by_key(|device| Placement::of(device, &sysfs, cpus, ""));
            devices
        };
        let [first, second, slow] = ["mlx5_0:1", "mlx5_1:1", "mlx5_2:1"];
        assert_eq!(order([slow, second, first], &[9]), [first, second, slow]);
        assert_eq!(order([slow, first, second], &[3, 4, 12]), [second, first, slow]);
        assert_eq!(order(["docker0", "eth0", "eth1"], &[5]), ["eth1", "eth0", "docker0"]);
        assert_eq!(order(["eth4", "eth3", "eth2"], &[5]), ["eth2", "eth3", "eth4"]);
        std::fs::remove_dir_all(sysfs).unwrap();
    }

    #[test]
    fn a_gpu_is_nearest_to_the_nic_under_its_switch_and_else_on_its_node() {
        let sysfs = tempfile::tempdir().unwrap();
        for (name, place, node) in [
            ("bus/pci/devices/0000:03:00.0", "root0/switch0/gpu", "0"),
            ("bus/pci/devices/0000:c1:00.0", "root3/gpu", "1"),
            ("class/infiniband/mlx5_0/device", "root0/switch1/nic", "0"),
            ("class/infiniband/mlx5_1/device", "root0/switch0/nic", "0"),
            ("class/infiniband/mlx5_2/device", "root2/nic", "1"),
        ] {
            let (link, place) = (sysfs.path().join(name), sysfs.path().join("devices").join(place));
            std::fs::create_dir_all(link.parent().unwrap())
                .and(std::fs::create_dir_all(&place))
                .unwrap();
            std::fs::write(place.join("numa_node"), node)
                .and(std::os::unix::fs::symlink(place, link))
                .unwrap();
        }
        let best = |gpu| {
            let nics = ["mlx5_0:1", "mlx5_1:1", "mlx5_2:1"].into_iter();
            nics.min_by_key(|nic| Placement::of(nic, sysfs.path(), &[], gpu)).unwrap()
        };
        assert_eq!(
            ["0000:03:00.0", "0000:c1:00.0", ""].map(best),
            ["mlx5_1:1", "mlx5_2:1", "mlx5_0:1"]
        );
    }
}
