//! Which launcher, if any, started this process.

use crate::{Bootstrap, Error, Pmi1, Result, Single};

const USE_PMI1: &str = "start the job with `ferry run`, MPICH's `mpiexec` or `srun --mpi=pmi2`, \
                        or give ferry an allgather callback";

/// Slurm numbers its batch, extern and interactive steps from here up. They run one shell.
const FIRST_SPECIAL_SLURM_STEP: u64 = 0xffff_fff0;

/// The back end for this process: [`Pmi1`] if its variables are set, else [`Single`].
///
/// A launch that cannot be joined is an error. Going on as many jobs of one rank would give
/// wrong answers in silence.
pub fn detect() -> Result<Box<dyn Bootstrap>> {
    match classify(variable) {
        Launch::Alone => Ok(Box::new(Single)),
        Launch::Pmi1 => Ok(Box::new(Pmi1::connect()?)),
        Launch::Unusable { cause, cure } => Err(Error::Launcher { cause, cure }),
    }
}

/// Whether some launcher started this process as part of a job.
///
/// False exactly when [`detect`] gives [`Single`]: for a shell in a Slurm allocation, say, or
/// the only task of a launcher that does not speak PMI-1. Reads only the environment.
pub fn launched() -> bool {
    !matches!(classify(variable), Launch::Alone)
}

/// An empty variable counts as unset, so that `PMI_FD= program` works.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

enum Launch {
    Alone,
    Pmi1,
    Unusable { cause: String, cure: &'static str },
}

/// Launchers nest (`mpirun` starts its daemons with `srun`), so the likely innermost goes first.
fn classify(var: impl Fn(&str) -> Option<String>) -> Launch {
    let unusable = |cause, cure| Launch::Unusable { cause, cure };
    let unless_alone = |launcher: &str, name: &str| {
        var(name).map(|size| match size.trim() {
            "1" => Launch::Alone,
            _ => {
                unusable(format!("{launcher} started it ({name}={size}) with no PMI_FD"), USE_PMI1)
            }
        })
    };

    if var("PMI_FD").is_some() {
        return Launch::Pmi1;
    }
    if var("PMI_PORT").is_some() {
        return unusable(
            "the launcher offers PMI on a port (PMI_PORT) and ferry needs a descriptor (PMI_FD)"
                .into(),
            "run `mpiexec` without `-pmi-port`, or use `ferry run`",
        );
    }
    if let Some(launch) = unless_alone("Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE")
        .or_else(|| unless_alone("a PMI launcher", "PMI_SIZE"))
    {
        return launch;
    }
    if let Some(launch) = unless_alone("Slurm's srun", "SLURM_STEP_NUM_TASKS") {
        return if is_slurm_shell(&var) { Launch::Alone } else { launch };
    }
    match ["PMIX_NAMESPACE", "PMIX_RANK", "PMI_RANK"].into_iter().find(|name| var(name).is_some()) {
        Some(name) => {
            unusable(format!("a launcher started it ({name} is set) with no PMI_FD"), USE_PMI1)
        }
        None => Launch::Alone,
    }
}

/// `salloc`'s shell, or the one task of `srun --pty` that has the terminal.
fn is_slurm_shell(var: impl Fn(&str) -> Option<String>) -> bool {
    let number = |name| var(name)?.parse::<u64>().ok();
    number("SLURM_STEP_ID").is_some_and(|step| step >= FIRST_SPECIAL_SLURM_STEP)
        || (var("SLURM_PTY_PORT").is_some() && number("SLURM_PROCID") == Some(0))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(environment: &str) -> String {
        let var = |name: &str| {
            let mut pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        };
        match classify(var) {
            Launch::Alone => "alone".into(),
            Launch::Pmi1 => "pmi1".into(),
            Launch::Unusable { cause, .. } => cause,
        }
    }

    #[test]
    fn shells_and_lone_tasks_are_alone() {
        for environment in [
            "",
            "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_PROCID=0",
            "SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=8",
            "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=9 SLURM_PROCID=0",
            "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0",
            "OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0 SLURM_STEP_NUM_TASKS=4",
        ] {
            assert_eq!(verdict(environment), "alone", "{environment}");
        }
    }

    #[test]
    fn a_descriptor_wins_over_outer_launchers() {
        assert_eq!(verdict("PMI_FD=5 OMPI_COMM_WORLD_SIZE=4 SLURM_STEP_NUM_TASKS=4"), "pmi1");
    }

    #[test]
    fn other_launches_are_refused_by_name() {
        for (environment, named) in [
            ("PMI_PORT=localhost:1 PMI_ID=0", "PMI_PORT"),
            ("PMI_RANK=0 PMI_SIZE=2", "PMI_SIZE=2"),
            ("OMPI_COMM_WORLD_SIZE=2 SLURM_STEP_NUM_TASKS=1", "Open MPI"),
            ("PMIX_NAMESPACE=job PMIX_RANK=0", "PMIX_NAMESPACE"),
            ("SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2", "srun"),
            ("SLURM_STEP_NUM_TASKS=2 SLURM_PTY_PORT=9 SLURM_PROCID=1", "srun"),
        ] {
            assert!(verdict(environment).contains(named), "{environment}");
        }
    }
}
