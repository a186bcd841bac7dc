//! `--kill`: the last rank dies, and the others must notice, say who it was, and go on.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ferry::window::Error::{Engine, HolderLost};
use ferry::{AtomicOp, Context, Group, Job, Rank};
use nix::sys::signal::{Signal, raise};

use super::worker::{Shared, Stop};
use crate::Result;

const VICTIM: &str = "FERRY_STRESS_VICTIM";
const NOTICED_WITHIN: Duration = Duration::from_secs(2);

/// The last rank does its work in a child, so that the launcher sees only deaths that were not meant.
pub fn is_victims_parent() -> bool {
    let number = |name| std::env::var(name).ok()?.parse::<u64>().ok();
    let is_last = number("PMI_RANK").is_some_and(|rank| number("PMI_SIZE") == Some(rank + 1));
    is_last && std::env::var_os(VICTIM).is_none()
}

pub fn run_victim() -> Result<ExitCode> {
    let command = crate::own_command()?;
    let status = Command::new(&command[0]).args(&command[1..]).env(VICTIM, "1").status()?;
    Ok(if status.signal() == Some(Signal::SIGKILL as i32) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

pub struct Death {
    victim: Rank,
    at: SystemTime,
}

impl Death {
    /// Collective.
    pub fn plan(job: &Job, context: &mut Context, seed: u64, within: Duration) -> Result<Self> {
        let (victim, delay) =
            (job.size() - 1, within.mul_f64(fastrand::Rng::with_seed(seed).f64()));
        let mut at = [(SystemTime::now().duration_since(UNIX_EPOCH)? + delay).as_nanos() as u64];
        job.world().broadcast(context, victim, &mut at)?;
        job.world().barrier(context)?;
        let death = Self { victim, at: UNIX_EPOCH + Duration::from_nanos(at[0]) };
        if job.rank() == victim {
            std::thread::spawn(move || {
                std::thread::sleep(death.at.duration_since(SystemTime::now()).unwrap_or_default());
                raise(Signal::SIGKILL)
            });
        }
        Ok(death)
    }

    pub fn is_overdue(&self) -> bool {
        self.at.elapsed().is_ok_and(|since| since > NOTICED_WITHIN)
    }

    /// `stops` says how each thread ended. Collective among the survivors.
    pub fn check(
        &self,
        shared: &Shared<'_>,
        context: &mut Context,
        stops: Vec<Result<(), Stop>>,
    ) -> Result<()> {
        let noticed =
            self.at.elapsed().map_err(|_| format!("threads ended before the death: {stops:?}"))?;
        for stop in stops {
            match stop {
                Err(Stop::Failed(
                    HolderLost { rank } | Engine(ferry::Error::PeerLost { rank, .. }),
                )) if rank == self.victim => {}
                // Another survivor has given up its window already.
                Err(Stop::Failed(Engine(ferry::Error::Stale { .. }))) => {}
                other => {
                    return Err(format!(
                        "a thread ended with {other:?}, which does not name the death"
                    )
                    .into());
                }
            }
        }
        let (remotes, engine) = (&shared.exposed.remotes, shared.job.engine());
        let mut add = |remote| {
            context
                .fetch_atomic(remote, 0, AtomicOp::Add, 1u64)
                .and_then(|_| context.flush(ferry::Remote::rank(remote)))
        };
        let (living, dead) = remotes.split_at(2 * self.victim);
        living.iter().try_for_each(&mut add)?;
        if let Some(remote) = dead
            .iter()
            .rev()
            .find(|&remote| !matches!(add(remote), Err(ferry::Error::PeerLost { .. })))
        {
            return Err(format!("an atomic on {remote:?} of the dead rank did not fail").into());
        }
        let (survivors, mut slowest) =
            (Group::new(engine, &Vec::from_iter(0..self.victim), 0)?, [noticed.as_secs_f64()]);
        survivors.allreduce(context, &mut slowest, f64::max)?;
        if survivors.rank() == 0 {
            let (victim, seed, time) =
                (self.victim, shared.seed, crate::text::time(slowest[0] * 1e9));
            println!(
                "rank {victim} was killed, seed {seed}: every thread knew within {time}, and the survivors went on"
            );
        }
        // Nothing is needed of anybody now, so one that has left is no failure.
        let _ = survivors.barrier(context);
        Ok(())
    }
}
