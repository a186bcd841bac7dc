//! How every wait spends its time: it spins, then yields, then sleeps, and at last says so.

use super::{Rank, clock, report};
use std::time::{Duration, Instant};

const SPIN: Duration = Duration::from_micros(40);
const SLEEP_AFTER: Duration = Duration::from_micros(500);
/// The longest sleep of a wait for something that no descriptor announces.
pub(crate) const LONGEST_BLIND_SLEEP: Duration = Duration::from_millis(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Step {
    Spin,
    Yield,
    /// For at most this long, which grows with the time that nothing has happened.
    Sleep(Duration),
}

#[derive(Default)]
pub(crate) struct Backoff {
    idle_since: Option<Instant>,
}

impl Backoff {
    /// Something has happened, so more may follow soon.
    pub(crate) fn reset(&mut self) {
        self.idle_since = None;
    }

    /// The time since the first call after a reset.
    pub(crate) fn idle(&mut self, now: Instant) -> Duration {
        now - *self.idle_since.get_or_insert(now)
    }

    /// `crowding` is the number of ranks that share a CPU.
    pub(crate) fn step(&mut self, now: Instant, crowding: u32) -> Step {
        match self.idle(now) {
            idle if idle > SLEEP_AFTER * crowding => Step::Sleep(idle / 8),
            idle if idle > SPIN => Step::Yield,
            _ => Step::Spin,
        }
    }

    /// Takes the next step of a wait that has no descriptor to sleep on, and returns it.
    pub(crate) fn pause(&mut self) -> Step {
        let step = self.step(Instant::now(), 1);
        match step {
            Step::Spin => std::hint::spin_loop(),
            Step::Yield => std::thread::yield_now(),
            Step::Sleep(time) => std::thread::sleep(time.min(LONGEST_BLIND_SLEEP)),
        }
        step
    }
}

/// Warns of a wait that has lasted for `stall_warning`, and again whenever that time has doubled.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct StallTimer {
    since: Option<Instant>,
    warnings: u32,
}

impl StallTimer {
    pub(crate) fn warn_if_due(
        &mut self,
        rank: Rank,
        after: Duration,
        what: impl FnOnce() -> String,
    ) {
        let waited = self.waited();
        if waited > after.saturating_mul(1 << self.warnings.min(31)) {
            self.warnings += 1;
            let seconds = waited.as_secs_f64();
            report::warning(format_args!("rank {rank} has waited {seconds:.1} s for {}", what()));
        }
    }

    pub(crate) fn waited(&mut self) -> Duration {
        let now = clock::now();
        now - *self.since.get_or_insert(now)
    }
}
