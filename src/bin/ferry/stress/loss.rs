//! `--kill`: one rank dies, and the others must notice, say who it was, and go on.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use ferry::window::Error::{Engine, HolderLost};
use ferry::{AtomicOp, Context, Group, Job, LossListener, Rank, Tag};
use nix::sys::signal::{Signal, raise};

use super::worker::{Shared, Stop};
use crate::Result;

const CHILD: &str = "FERRY_STRESS_CHILD";
const NOTICED_WITHIN: Duration = Duration::from_secs(2);
const STILL_HERE: Tag = 1;

/// Each rank does its work in a child, so that the launcher sees only deaths that were not meant.
pub fn is_parent() -> bool {
    std::env::var_os("PMI_RANK").is_some() && std::env::var_os(CHILD).is_none()
}

pub fn run_child() -> Result<ExitCode> {
    let command = crate::own_command()?;
    let status = Command::new(&command[0]).args(&command[1..]).env(CHILD, "1").status()?;
    Ok(if status.success() || status.signal() == Some(Signal::SIGKILL as i32) {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}

pub struct Death {
    victim: Rank,
    at: SystemTime,
    /// A NIC finds out only when it has given up resending.
    limit: Duration,
    told: Arc<Mutex<Vec<Rank>>>,
    _listener: LossListener,
}

impl Death {
    /// Collective.
    pub fn plan(job: &Job, context: &mut Context, seed: u64, within: Duration) -> Result<Self> {
        let mut random = fastrand::Rng::with_seed(seed);
        let (victim, delay) = (random.usize(..job.size()), within.mul_f64(random.f64()));
        let told = Arc::<Mutex<Vec<Rank>>>::default();
        let list = told.clone();
        let listener =
            job.engine().on_loss(move |_, rank, _| _ = list.lock().map(|mut it| it.push(rank)));
        let mut at = [(SystemTime::now().duration_since(UNIX_EPOCH)? + delay).as_nanos() as u64];
        job.world().broadcast(context, victim, &mut at)?;
        // Once all have told the victim that they are ready, they need nothing more of it.
        job.world().gather(context, victim, &[])?;
        let at = UNIX_EPOCH + Duration::from_nanos(at[0]);
        if job.rank() == victim {
            std::thread::spawn(move || {
                std::thread::sleep(at.duration_since(SystemTime::now()).unwrap_or_default());
                raise(Signal::SIGKILL)
            });
        }
        let has_nic = !job.engine().registration_stats().is_empty();
        let limit = if has_nic { super::STUCK_AFTER } else { NOTICED_WITHIN };
        Ok(Self { victim, at, limit, told, _listener: listener })
    }

    pub fn is_overdue(&self) -> bool {
        self.at.elapsed().is_ok_and(|since| since > self.limit)
    }

    /// Whether a thread was right to stop for this reason.
    pub fn explains(&self, stop: &Stop) -> bool {
        let is_right = match stop {
            Stop::Failed(HolderLost { rank } | Engine(ferry::Error::PeerLost { rank, .. })) => {
                *rank == self.victim
            }
            // Another survivor has given up its window already.
            Stop::Failed(Engine(ferry::Error::Stale { .. })) => true,
            _ => false,
        };
        is_right && self.at.elapsed().is_ok()
    }

    /// For when every thread has stopped. Returns the survivors, among whom it is collective.
    pub fn check(&self, shared: &Shared<'_>, context: &mut Context) -> Result<Group> {
        let (job, victim, mut slowest) =
            (shared.job, self.victim, [self.at.elapsed()?.as_secs_f64()]);
        let must_fail = |what: &str, outcome: ferry::Result<()>| match outcome {
            Err(ferry::Error::PeerLost { rank, .. }) if rank == victim => Ok(()),
            other => Err(format!("after the death of rank {victim}, {what} ended with {other:?}")),
        };
        must_fail("a barrier of all", job.world().barrier(context))?;
        must_fail("a message to it", context.send(victim, STILL_HERE, &[], &[]))?;
        for remote in &shared.exposed.remotes {
            let added = context.fetch_atomic(remote, 0, AtomicOp::Add, 1u64);
            match added.and_then(|_| context.flush(remote.rank())) {
                outcome if remote.rank() == victim => must_fail("an atomic on it", outcome)?,
                outcome => outcome?,
            }
        }
        // It reports the loss too, unless a wait has.
        context.progress().map(drop).or_else(|error| must_fail("progress", Err(error)))?;
        let told = self.told.lock().map_err(|_| "the loss callback panicked")?.clone();
        if told != [victim] {
            return Err(format!("the loss callback was told of {told:?}, not of {victim}").into());
        }
        let living = Vec::from_iter((0..job.size()).filter(|&rank| rank != victim));
        let survivors = Group::new(job.engine(), &living, 0)?;
        survivors.allreduce(context, &mut slowest, f64::max)?;
        if survivors.rank() == 0 {
            let (seed, time) = (shared.seed, crate::text::time(slowest[0] * 1e9));
            println!(
                "rank {victim} was killed, seed {seed}: every thread knew within {time}, and the survivors went on"
            );
        }
        Ok(survivors)
    }
}
