//! How well a network device is placed for this process, as sysfs tells it.

use std::cmp::Reverse;
use std::path::Path;

/// Less is better. A slow port next door is worse than a fast one on the other socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Placement {
    /// 0 unless it is an RDMA port.
    gigabits: Reverse<u32>,
    /// How many of our CPUs are not local to it; more than all if it is on no bus.
    distant_cpus: usize,
}

impl Placement {
    /// `device` is a network interface, or an RDMA port such as `mlx5_0:1`.
    pub(super) fn of(device: &str, sysfs: &Path, cpus: &[u32]) -> Self {
        let (folder, port) = match device.split_once(':') {
            Some((info, port)) => (sysfs.join("class/infiniband").join(info), port),
            None => (sysfs.join("class/net").join(device), ""),
        };
        let read = |file: &str| std::fs::read_to_string(folder.join(file)).ok();
        let rate = read(&format!("ports/{port}/rate"));
        let gigabits = rate.and_then(|rate| rate.split([' ', '.']).next()?.parse().ok());
        // A virtio device lies one level below its PCI function.
        let local = read("device/local_cpulist").or_else(|| read("device/../local_cpulist"));
        let distant = |list: String| cpus.iter().filter(|&&cpu| !lists(&list, cpu)).count();
        Self {
            gigabits: Reverse(gigabits.unwrap_or(0)),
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
        ] {
            let path = sysfs.join("class").join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, text).unwrap();
        }
        let order = |mut devices: [&'static str; 3], cpus: &[u32]| {
            devices.sort_by_key(|device| Placement::of(device, &sysfs, cpus));
            devices
        };
        let [first, second, slow] = ["mlx5_0:1", "mlx5_1:1", "mlx5_2:1"];
        assert_eq!(order([slow, second, first], &[9]), [first, second, slow]);
        assert_eq!(order([slow, first, second], &[3, 4, 12]), [second, first, slow]);
        assert_eq!(order(["docker0", "eth0", "eth1"], &[5]), ["eth1", "eth0", "docker0"]);
        std::fs::remove_dir_all(sysfs).unwrap();
    }
}
