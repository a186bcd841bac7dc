//! Which launcher, if any, started this process.

use std::fs::File;
use std::sync::OnceLock;

use nix::unistd::{Pid, getpgid, getpgrp};

use crate::pmi1::inherit;
use crate::{Choice, Error, Options, Result};

const USE_ANOTHER: &str = "start the job with `ferry run`, `mpirun`, `mpiexec`, `srun --mpi=pmix` \
                           or `srun --mpi=pmi2`, or set FERRY_RENDEZVOUS";

/// Slurm numbers its batch, extern and interactive steps from here up. They run one shell.
const FIRST_SPECIAL_SLURM_STEP: u64 = 0xffff_fff0;

/// Whether some launcher started this process as part of a job.
///
/// When it is false, [`detect`](crate::detect()) gives a job of one: for a shell in a Slurm
/// allocation, say, or the only task of `mpirun` or `srun`. It contacts no launcher.
pub fn launched() -> bool {
    classify(&Options::default(), variable, Process::this()) != Ok(Choice::Single)
}

/// What tells a variable that is meant for this process from one that it has only inherited.
#[derive(Clone, Copy)]
pub(crate) struct Process {
    descriptor: Descriptor,
    /// Whether it has a terminal, and was started from a shell that is a task of Slurm's.
    is_interactive: bool,
}

/// What `PMI_FD` leads to.
#[derive(Clone, Copy, PartialEq)]
enum Descriptor {
    Nothing,
    Slurm,
    Launcher,
}

impl Process {
    /// As it was at the first call, since joining a job takes the descriptor over.
    pub(crate) fn this() -> Self {
        static THIS: OnceLock<Process> = OnceLock::new();
        *THIS.get_or_init(|| {
            let task = variable("SLURM_TASK_PID").and_then(|pid| pid.parse().ok());
            let descriptor = match inherit::maker_of_socket() {
                None => Descriptor::Nothing,
                maker if maker == task.and_then(parent_of) => Descriptor::Slurm,
                Some(_) => Descriptor::Launcher,
            };
            // A shell gives each command a process group, and a wrapper such as `time` does not.
            let is_command =
                task.is_some_and(|it| getpgid(Some(Pid::from_raw(it))) != Ok(getpgrp()));
            Self { descriptor, is_interactive: is_command && File::open("/dev/tty").is_ok() }
        })
    }
}

fn parent_of(pid: i32) -> Option<i32> {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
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
pub(crate) fn classify(
    options: &Options,
    var: impl Fn(&str) -> Option<String>,
    process: Process,
) -> Result<Choice> {
    // No launcher sets this by itself, so it is the user's wish.
    if options.address.is_some() || var("FERRY_RENDEZVOUS").is_some() {
        return Ok(Choice::Rendezvous);
    }
    let choice = launcher(&var, process)?;
    let size = options.size.map(|size| size.to_string()).or_else(|| var("FERRY_SIZE"));
    let has_peers = match size {
        Some(size) => size.trim() != "1",
        None => options.rank.is_some() || var("FERRY_RANK").is_some(),
    };
    // The rendezvous will name what it lacks.
    Ok(if choice == Choice::Single && has_peers { Choice::Rendezvous } else { choice })
}

/// Launchers nest (`mpirun` starts its daemons with `srun`), so the likely innermost goes first.
fn launcher(var: impl Fn(&str) -> Option<String>, process: Process) -> Result<Choice> {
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

    // With `--mpi=pmi2` Slurm gives even a shell a descriptor, and all that it starts inherits that.
    let in_shell = is_slurm_shell(&var, process);
    let is_inherited = var("PMI_FD").is_some()
        && match process.descriptor {
            Descriptor::Launcher => false,
            Descriptor::Slurm => in_shell,
            Descriptor::Nothing => {
                let is_shells = var("PMI_SIZE") == var("SLURM_STEP_NUM_TASKS")
                    && var("PMI_RANK").as_deref() == Some("0");
                var("PMIX_NAMESPACE").is_some() || (in_shell && is_shells)
            }
        };
    if var("PMI_FD").is_some() && !is_inherited {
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
        .or_else(|| unless_alone("a PMI launcher", "PMI_SIZE").filter(|_| !is_inherited))
    {
        return choice;
    }
    if let Some(choice) = unless_alone("Slurm's srun", "SLURM_STEP_NUM_TASKS") {
        return if in_shell { Ok(Choice::Single) } else { choice };
    }
    match ["PMIX_NAMESPACE", "PMIX_RANK", "PMI_RANK"].into_iter().find(|name| var(name).is_some()) {
        Some(name) => pmix_or_nothing("a launcher", format!("{name} is set")),
        None => Ok(Choice::Single),
    }
}

/// Whether it was started from `salloc`'s shell, or from that of `srun --pty`.
fn is_slurm_shell(var: impl Fn(&str) -> Option<String>, process: Process) -> bool {
    let number = |name| var(name)?.parse::<u64>().ok();
    number("SLURM_STEP_ID").is_some_and(|step| step >= FIRST_SPECIAL_SLURM_STEP)
        || (var("SLURM_PTY_PORT").is_some() && process.is_interactive)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn verdict(environment: &str) -> String {
        let var = |name: &str| {
            let mut pairs = environment.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        };
        let descriptor = match var("socket").as_deref() {
            Some("closed") => Descriptor::Nothing,
            Some("slurm") => Descriptor::Slurm,
            _ => Descriptor::Launcher,
        };
        let process = Process { descriptor, is_interactive: var("terminal").is_some() };
        match classify(&Options::default(), var, process) {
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
            "SLURM_STEP_ID=0 SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=9 terminal=yes",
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
    fn an_inherited_descriptor_loses() {
        let shell = "PMI_FD=5 PMI_RANK=0 PMI_SIZE=8 SLURM_STEP_NUM_TASKS=8 SLURM_PTY_PORT=9";
        for (more, expected) in [
            ("terminal=yes socket=slurm", "Single"),
            ("terminal=yes socket=closed", "Single"),
            ("terminal=yes socket=closed OMPI_COMM_WORLD_SIZE=2 PMIX_NAMESPACE=job", "Pmix"),
            ("terminal=yes socket=another", "Pmi1"),
            ("socket=slurm", "Pmi1"),
            ("socket=closed PMI_SIZE=1 PMIX_NAMESPACE=job", "Pmix"),
            ("terminal=yes socket=closed PMI_SIZE=2", "Pmi1"),
        ] {
            assert_eq!(verdict(&format!("{more} {shell}")), expected, "{more}");
        }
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
