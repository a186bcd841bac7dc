//! Runs the threads of one benchmark on both ranks, and times them.

use std::time::{Duration, Instant};

use ferry::{Context, Counter, Job, Rank};
use nix::sched::{CpuSet, sched_setaffinity};
use nix::unistd::Pid;

use crate::Result;

/// One thread's part in a benchmark.
pub trait Player: Send {
    /// Does `count` steps and finishes them. It is called several times.
    fn play(&mut self, context: &mut Context, count: u64) -> ferry::Result<()>;

    /// Whether the right data has arrived here, after `total` steps by each thread.
    fn verify(&mut self, context: &mut Context, total: u64) -> ferry::Result<bool>;

    /// How many operations a step is.
    const OPERATIONS: u64 = 1;
}

/// Rank 0 is the origin, and the last rank its target. Any others only stand by.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Origin,
    Target,
}

pub struct Stage<'a> {
    pub job: &'a Job,
    /// For collectives. The threads have others, whose ids are equal on both ranks.
    pub context: &'a mut Context,
    pub bytes: usize,
    pub threads: usize,
    /// Whether the target exposes a vector of its own, which no peer can map.
    pub own_memory: bool,
    /// The GPU that holds the data, unless the host does.
    pub gpu: Option<usize>,
    pub duration: Duration,
    /// The CPUs of each core that this rank may use.
    pub cores: &'a [Vec<u32>],
}

/// Only the origin's is meaningful, but for `verified`.
pub struct Sample {
    /// Those of all threads.
    pub operations: u64,
    pub elapsed: Duration,
    pub verified: bool,
    /// The transports that carried the data.
    pub lanes: Vec<String>,
    /// The names of those counters for a GPU's memory that have risen.
    pub device_ways: Vec<String>,
}

impl Sample {
    pub fn ns_per_op(&self) -> f64 {
        self.elapsed.as_nanos() as f64 / self.operations as f64
    }
}

impl Stage<'_> {
    pub fn target(&self) -> Rank {
        self.job.size() - 1
    }

    pub fn role(&self) -> Option<Role> {
        match self.job.rank() {
            0 => Some(Role::Origin),
            rank => (rank == self.target()).then_some(Role::Target),
        }
    }

    /// Collective. `cast` makes the player of each thread, on the origin and on the target.
    pub fn time<P: Player>(
        &mut self,
        mut cast: impl FnMut(Role, usize) -> Result<P>,
    ) -> Result<Sample> {
        let mut team = Vec::new();
        if let Some(role) = self.role() {
            for thread in 0..self.threads {
                let mut context = self.job.engine().context_at(thread + 1)?;
                self.gpu.map(|gpu| context.set_gpu(gpu)).transpose()?;
                team.push((context, cast(role, thread)?));
            }
        }
        // The first rounds connect, a NIC's only once the keys have come. Later ones grow until one
        // says how long the real one must be.
        (0..2).try_for_each(|_| self.round(&mut team, 1).map(drop))?;
        let before = self.job.engine().stats();
        let bytes_before = bytes_by_lane(&team);
        let (mut count, mut total) = (1, 2);
        let elapsed = loop {
            let elapsed = self.round(&mut team, count)?;
            total += count;
            let growth = self.duration.div_duration_f64(elapsed.max(Duration::from_nanos(1)));
            let mut next = [match growth {
                ..2.0 => 0,
                ..20.0 => (count as f64 * growth) as u64,
                _ => count * 4,
            }];
            self.job.world().broadcast(self.context, 0, &mut next)?;
            match next {
                [0] => break elapsed,
                [next] => count = next,
            }
        };
        let after = bytes_by_lane(&team).into_iter();
        let mut lanes =
            Vec::from_iter(after.filter(|now| !bytes_before.contains(now)).map(|now| now.0));
        lanes.sort();
        lanes.dedup();
        let after = self.job.engine().stats();
        let has_risen =
            |&way: &Counter| before.iter().zip(&after).any(|it| it.0.get(way) < it.1.get(way));
        let ways = [Counter::DeviceCopies, Counter::Staged].into_iter().filter(has_risen);
        let device_ways = ways.map(|way| way.name().into()).collect();

        let mut wrong = [0u64];
        for (context, player) in &mut team {
            wrong[0] += u64::from(!player.verify(context, total)?);
        }
        self.job.world().allreduce(self.context, &mut wrong, u64::wrapping_add)?;
        let operations = count * P::OPERATIONS * self.threads as u64;
        Ok(Sample { operations, elapsed, verified: wrong == [0], lanes, device_ways })
    }

    /// Returns the time from the first thread's start to the last one's end.
    fn round(&mut self, team: &mut [(Context, impl Player)], count: u64) -> Result<Duration> {
        self.job.world().barrier(self.context)?;
        let (cores, from_the_end) = (self.cores, self.role() == Some(Role::Target));
        let spans = std::thread::scope(|scope| -> Result<Vec<(Instant, Instant)>> {
            let mut running = Vec::new();
            for (thread, (context, player)) in team.iter_mut().enumerate() {
                let place = thread % cores.len();
                let core = &cores[if from_the_end { cores.len() - 1 - place } else { place }];
                let play = move || {
                    pin_to(core);
                    let start = Instant::now();
                    player.play(context, count).map(|()| (start, Instant::now()))
                };
                running.push(std::thread::Builder::new().spawn_scoped(scope, play)?);
            }
            let ended = running.into_iter().map(|thread| thread.join());
            ended
                .map(|ended| Ok(ended.map_err(|_| "a thread of the benchmark panicked")??))
                .collect()
        })?;
        let first = spans.iter().map(|span| span.0).min();
        let last = spans.iter().map(|span| span.1).max();
        Ok(first.zip(last).map_or(Duration::ZERO, |(first, last)| last - first))
    }
}

fn bytes_by_lane<P>(team: &[(Context, P)]) -> Vec<(String, usize, u64)> {
    let lanes = team.iter().flat_map(|(context, _)| context.stats()).enumerate();
    lanes.map(|(place, lane)| (lane.transport().into(), place, lane.get(Counter::Bytes))).collect()
}

/// A thread that cannot be pinned only gives noisier figures.
fn pin_to(cpus: &[u32]) {
    let mut mask = CpuSet::new();
    let filled = cpus.iter().try_for_each(|&cpu| mask.set(cpu as usize));
    let _ = filled.and_then(|()| sched_setaffinity(Pid::from_raw(0), &mask));
}
