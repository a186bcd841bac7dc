//! The host's cores. This is the only module that uses hwloc.
//!
//! The topology is loaded once, on first use. If hwloc fails, each CPU counts as a core.

use std::collections::BTreeSet;
use std::sync::OnceLock;

use hwloc2::{ObjectType, Topology};
use nix::sched::{CpuSet, sched_getaffinity};
use nix::unistd::{Pid, SysconfVar, sysconf};

/// The OS numbers of the CPUs of each core, within this process's affinity mask.
///
/// Neither the list nor any core in it is empty. Cores that share a package or cache are adjacent.
pub fn cores() -> Vec<Vec<u32>> {
    match affinity() {
        Some(mask) => restrict(all_cores(), mask),
        None => all_cores().to_vec(),
    }
}

/// How many cores the host, or the cgroup's cpuset, allows, however this process is bound.
pub fn host_cores() -> usize {
    all_cores().len()
}

/// As [`host_cores`], counting each hardware thread.
pub fn host_cpus() -> usize {
    all_cores().iter().map(Vec::len).sum()
}

fn all_cores() -> &'static [Vec<u32>] {
    static CORES: OnceLock<Vec<Vec<u32>>> = OnceLock::new();
    CORES.get_or_init(|| {
        hwloc_cores().unwrap_or_else(|| {
            let online = sysconf(SysconfVar::_NPROCESSORS_ONLN).ok().flatten();
            (0..online.unwrap_or(1).max(1) as u32).map(|cpu| vec![cpu]).collect()
        })
    })
}

fn hwloc_cores() -> Option<Vec<Vec<u32>>> {
    let topology = Topology::new()?;
    // Some virtual machines show CPUs but no cores.
    let depth = (topology.depth_for_type(&ObjectType::Core))
        .or_else(|_| topology.depth_for_type(&ObjectType::PU))
        .ok()?;
    let cores: Vec<Vec<u32>> = (topology.objects_at_depth(depth).iter())
        .filter_map(|core| core.cpuset())
        .map(Vec::from_iter)
        .filter(|cpus| !cpus.is_empty())
        .collect();
    (!cores.is_empty()).then_some(cores)
}

/// The main thread's mask: the caller may be a worker that has pinned itself.
fn affinity() -> Option<BTreeSet<u32>> {
    let set = sched_getaffinity(Pid::this()).ok()?;
    let cpus = (0..CpuSet::count()).filter(|&cpu| set.is_set(cpu) == Ok(true));
    Some(cpus.map(|cpu| cpu as u32).collect())
}

fn restrict(cores: &[Vec<u32>], mut mask: BTreeSet<u32>) -> Vec<Vec<u32>> {
    let mut allowed: Vec<Vec<u32>> = (cores.iter())
        .map(|core| Vec::from_iter(core.iter().copied().filter(|cpu| mask.remove(cpu))))
        .filter(|core| !core.is_empty())
        .collect();
    // The kernel knows best: hwloc may have read another machine's topology from a file.
    allowed.extend(mask.into_iter().map(|cpu| vec![cpu]));
    allowed
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cores_are_cut_to_the_mask() {
        let cores = [vec![0, 4], vec![1, 5], vec![2, 6]];
        assert_eq!(restrict(&cores, [0, 4, 6, 9].into()), [vec![0, 4], vec![6], vec![9]]);
    }

    #[test]
    fn hwloc_knows_every_cpu_that_we_may_use() {
        let known = BTreeSet::from_iter(hwloc_cores().unwrap().concat());
        assert!(affinity().unwrap().is_subset(&known));
        assert!((1..=host_cores()).contains(&cores().len()));
    }
}
