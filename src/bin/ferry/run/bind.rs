//! Which CPUs each rank may run on.

use ferry_modex::topology;
use nix::sched::CpuSet;

/// Where each rank may run.
#[derive(clap::ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Bind {
    /// On a core of its own, wrapping round when there are more ranks than cores
    Core,
    /// Wherever the launcher may run
    #[default]
    None,
}

/// The affinity masks to deal out to the ranks.
pub struct Placement(Vec<CpuSet>);

impl Placement {
    pub fn new(bind: Bind) -> Result<Placement, String> {
        let cores = match bind {
            Bind::Core => topology::cores(),
            Bind::None => Vec::new(),
        };
        cores.into_iter().map(mask).collect::<Result<_, _>>().map(Placement)
    }

    /// `None` leaves the rank with the launcher's own mask.
    pub fn of(&self, rank: usize) -> Option<CpuSet> {
        rank.checked_rem(self.0.len()).map(|core| self.0[core])
    }
}

fn mask(cpus: Vec<u32>) -> Result<CpuSet, String> {
    let mut mask = CpuSet::new();
    for cpu in cpus {
        mask.set(cpu as usize).map_err(|_| {
            format!("cannot bind to CPU {cpu}, whose number is too high; use `--bind none`")
        })?;
    }
    Ok(mask)
}
