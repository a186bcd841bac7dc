//! One thread: round after round, each with a fresh context and a fresh window.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use fastrand::Rng;
use ferry::{Context, Group, Job};

use super::engine::{Exposed, Traffic};
use super::windows::Round;

/// Above those that the engine binds to threads.
pub const FIRST_CONTEXT: usize = 512;
const STEPS_A_ROUND: usize = 200;

/// Why a thread ended early.
#[derive(Debug, thiserror::Error)]
pub enum Stop {
    #[error("wrong data: {0}")]
    Mismatch(String),
    #[error(transparent)]
    Failed(#[from] ferry::window::Error),
}

impl From<ferry::Error> for Stop {
    fn from(error: ferry::Error) -> Self {
        Self::Failed(error.into())
    }
}

pub fn check(is_right: bool, what: impl FnOnce() -> String) -> Result<(), Stop> {
    if is_right { Ok(()) } else { Err(Stop::Mismatch(what())) }
}

#[derive(Clone, Copy)]
pub enum Kind {
    Message,
    Transfer,
    Atomic,
    Epoch,
    Churn,
}

impl Kind {
    pub const NAMES: [&str; 5] =
        ["messages", "puts, each read back", "atomics", "epochs", "windows and contexts"];
}

/// What the threads of a rank have in common.
pub struct Shared<'a> {
    pub job: &'a Job,
    pub threads: usize,
    pub seed: u64,
    /// If there is one, it holds about half of the data.
    pub gpu: Option<usize>,
    pub exposed: Exposed,
    /// By [`Kind`].
    pub counts: [AtomicU64; Kind::NAMES.len()],
}

impl<'a> Shared<'a> {
    pub fn new(
        job: &'a Job,
        context: &mut Context,
        threads: usize,
        seed: u64,
        gpu: Option<usize>,
    ) -> Result<Self, Stop> {
        Ok(Self {
            job,
            threads,
            seed,
            gpu,
            exposed: Exposed::new(job, context, threads, gpu)?,
            counts: Default::default(),
        })
    }

    pub fn count(&self, kind: Kind) {
        self.counts[kind as usize].fetch_add(1, Relaxed);
    }
}

/// Below `1 << bits`, each order of magnitude being as likely.
pub fn size(random: &mut Rng, bits: u32) -> usize {
    let bits = random.u32(..=bits);
    random.usize(..1 << bits)
}

/// `group` holds the thread of this number on each rank.
pub fn run(
    shared: &Shared<'_>,
    thread: usize,
    group: &Group,
    end: Option<Instant>,
) -> Result<(), Stop> {
    let number = shared.job.rank() * shared.threads + thread;
    let mut own = Rng::with_seed(shared.seed ^ (number as u64 + 1) << 48);
    let mut common = Rng::with_seed(!shared.seed ^ thread as u64);
    let mut traffic = Traffic::new(shared, number);
    loop {
        let mut context = shared.job.engine().context_at(FIRST_CONTEXT + thread)?;
        shared.gpu.map(|gpu| context.set_gpu(gpu)).transpose()?;
        let mut round = Round::begin(&mut context, group, &mut common)?;
        for _ in 0..STEPS_A_ROUND {
            let kind = match own.u8(..8) {
                0..3 => traffic.send(&mut context, &mut own).map(|()| Kind::Message),
                3..5 => traffic.transfer(&mut context, &mut own).map(|()| Kind::Transfer),
                5 => traffic.add(&mut context, &mut own).map(|()| Kind::Atomic),
                _ => round.passive(&mut context, &mut own).map(|()| Kind::Epoch),
            };
            shared.count(kind?);
            shared.exposed.check_messages()?;
        }
        round.end(&mut context, &mut common)?;
        shared.count(Kind::Churn);
        let mut is_over = [u8::from(end.is_some_and(|end| Instant::now() > end))];
        group.allreduce(&mut context, &mut is_over, u8::max)?;
        if is_over == [1] {
            return Ok(context.flush_all()?);
        }
    }
}
