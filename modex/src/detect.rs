//! Which launcher, if any, started this process.

use crate::{Choice, Error, Options, Result};

const USE_ANOTHER: &str = "start the job with `ferry run`, `mpirun`, `mpiexec`, `srun --mpi=pmix` \
                           or `srun --mpi=pmi2`, or set FERRY_RENDEZVOUS";

/// Slurm numbers its batch, extern and interactive steps from here up. They run one shell.
const FIRST_SPECIAL_SLURM_STEP: u64 = 0xffff_fff0;

/// Whether some launcher started this process as part of a job.
///
/// When it is false, [`detect`](crate::detect()) gives a job of one: for a shell in a Slurm
/// allocation, say, or the only task of `mpirun` or `srun`. Reads only the environment.
pub fn launched() -> bool {
    classify(&Options::default(), variable) != Ok(Choice::Single)
}

/// An empty variable counts as unset, so that `PMI_FD= program` works.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = std::env::var_os(name).filter(|value| !value.is_empty())?;
    Some(value.to_string_lossy().into_owned())
}

/// What [`Choice::Auto`] stands for.
///
/// A launch that cannot be joined is an error. Going on as many jobs of one rank would give
/// wrong answers in silence.
pub(crate) fn classify(options: &Options, var: impl Fn(&str) -> Option<String>) -> Result<Choice> {
    // No launcher sets this by itself, so it is the user's wish.
    if options.address.is_some() || var("FERRY_RENDEZVOUS").is_some() {
        return Ok(Choice::Rendezvous);
    }
    let choice = launcher(&var)?;
    let size = options.size.map(|size| size.to_string()).or_else(|| var("FERRY_SIZE"));
    let has_peers = match size {
        Some(size) => size.trim() != "1",
        None => options.rank.is_some() || var("FERRY_RANK").is_some(),
    };
    // The rendezvous will name what it lacks.
    Ok(if choice == Choice::Single && has_peers { Choice::Rendezvous } else { choice })
}

/// Launchers nest (`mpirun` starts its daemons with `srun`), so the likely innermost goes first.
fn launcher(var: impl Fn(&str) -> Option<String>) -> Result<Choice> {
    let pmix_or_nothing = |who: &str, sign: String| match var("PMIX_NAMESPACE") {
        Some(_) => Ok(Choice::Pmix),
        None => Err(Error::Launcher {
            cause: format!("{who} started it ({sign}) with neither PMI_FD nor PMIX_NAMESPACE"),
            cure: USE_ANOTHER,
        }),
    };
    let unless_alone = |who: &str, name: &str| {
        var(name).map(|size| match size.trim() {
            "1" => Ok(Choice::Single),
            _ => pmix_or_nothing(who, format!("{name}={size}")),
        })
    };

    if var("PMI_FD").is_some() {
        return Ok(Choice::Pmi1);
    }
    if var("PMI_PORT").is_some() {
        return Err(Error::Launcher {
            cause: "the launcher offers PMI on a port (PMI_PORT) and ferry needs a descriptor \
                    (PMI_FD)"
                .into(),
            cure: "run `mpiexec` without `-pmi-port`, or use `ferry run`",
        });
    }
    if let Some(choice) = unless_alone("Open MPI's mpirun", "OMPI_COMM_WORLD_SIZE")
        .or_else(|| unless_alone("a PMI launcher", "PMI_SIZE"))
    {
        return choice;
    }
    if let Some(choice) = unless_alone("Slurm's srun", "SLURM_STEP_NUM_TASKS") {
        return if is_slurm_shell(&var) { Ok(Choice::Single) } else { choice };
    }
    match ["PMIX_NAMESPACE", "PMIX_RANK", "PMI_RANK"].into_iter().find(|name| var(name).is_some()) {
        Some(name) => pmix_or_nothing("a launcher", format!("{name} is set")),
        None => Ok(Choice::Single),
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
        match classify(&Options::default(), var) {
            Ok(choice) => format!("{choice:?}"),
            Err(error) => error.to_string(),
        }
    }

    #[test]
    fn shells_and_lone_tasks_are_alone() {
        for environment in [
            "",
            "FERRY_RANK=0 FERRY_SIZE=1 FERRY_SECRET=s",
            "SLURM_JOB_ID=7 SLURM_NTASKS=8 SLURM_PROCID=0",
            "SLURM_STEP_ID=4294967290 SLURM_STEP_NUM_TASKS=8",
            "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=9 SLURM_PROCID=0",
            "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=1 PMIX_RANK=0",
            "OMPI_COMM_WORLD_SIZE=1 PMIX_RANK=0 SLURM_STEP_NUM_TASKS=4",
        ] {
            assert_eq!(verdict(environment), "Single", "{environment}");
        }
    }

    #[test]
    fn a_descriptor_wins_over_outer_launchers() {
        assert_eq!(verdict("PMI_FD=5 OMPI_COMM_WORLD_SIZE=4 SLURM_STEP_NUM_TASKS=4"), "Pmi1");
    }

    #[test]
    fn pmix_and_the_rendezvous_are_recognised() {
        for (environment, expected) in [
            ("PMIX_NAMESPACE=job", "Pmix"),
            ("PMIX_NAMESPACE=job OMPI_COMM_WORLD_SIZE=2", "Pmix"),
            ("PMIX_NAMESPACE=job SLURM_STEP_NUM_TASKS=2 FERRY_SIZE=2", "Pmix"),
            ("FERRY_RENDEZVOUS=a:1 PMI_FD=5", "Rendezvous"),
            ("FERRY_RENDEZVOUS=a:1 SLURM_STEP_NUM_TASKS=2", "Rendezvous"),
            ("FERRY_RANK=0", "Rendezvous"),
            ("FERRY_SIZE=2", "Rendezvous"),
        ] {
            assert_eq!(verdict(environment), expected, "{environment}");
        }
    }

    #[test]
    fn other_launches_are_refused_by_name() {
        for (environment, named) in [
            ("PMI_PORT=localhost:1 PMI_ID=0", "PMI_PORT"),
            ("PMI_RANK=0 PMI_SIZE=2", "PMI_SIZE=2"),
            ("OMPI_COMM_WORLD_SIZE=2 SLURM_STEP_NUM_TASKS=1", "Open MPI"),
            ("PMIX_RANK=0", "PMIX_RANK is set"),
            ("SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=2", "srun"),
            ("SLURM_STEP_NUM_TASKS=2 SLURM_PTY_PORT=9 SLURM_PROCID=1", "srun"),
        ] {
            assert!(verdict(environment).contains(named), "{environment}");
        }
    }
}
