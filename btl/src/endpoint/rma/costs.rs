//! What puts and gets toward one neighbour cost by each way.

use crate::base::Direction;
use crate::base::tuner::Tuner;
use crate::endpoint::{Payload, Resources};
use crate::memory::Page;
use crate::proto::ledger::Ledger;
use parking_lot::Mutex;
use std::sync::Arc;
use std::time::{Duration, Instant};

/// The ways, as a tuner numbers them: a kernel copy of which the owner makes half, one without help,
/// and requests through the ring.
pub(crate) const HELPED: usize = 0;
pub(crate) const ALONE: usize = 1;
pub(crate) const RING: usize = 2;

/// A longer transfer is bound by memory, which a ring crosses twice.
pub(crate) const LONGEST_TIMED: usize = 16 << 20;
/// For this long an owner is taken to be as the last probe has found it.
const PROBE_EVERY: Duration = Duration::from_micros(20);

/// Shorter transfers count for the first class.
const FIRST_CLASS: usize = 8 << 10;
const CLASSES: usize = (LONGEST_TIMED / FIRST_CLASS).ilog2() as usize + 1;

/// One for each power of two of a size. A reply may time its way on any thread.
#[derive(Clone, Default)]
pub(super) struct Tuners(Arc<Mutex<[Tuner<3>; CLASSES]>>);

impl Tuners {
    /// `size` is in any unit, and `first` is that of the first class.
    pub(super) fn choose(
        &self,
        size: usize,
        first: usize,
        allowed: [bool; 3],
    ) -> (usize, Option<Timer>) {
        let class = ((size / first).max(1).ilog2() as usize).min(CLASSES - 1);
        let tuners = &mut *self.0.lock();
        if tuners[class].is_new() && class > 0 {
            // Long transfers are few, so learning each length anew would take most of them.
            tuners[class] = tuners[class - 1].successor();
        }
        let (way, is_timed) = tuners[class].poll(allowed);
        let timer = || Timer { tuners: self.clone(), class, way, size, start: Instant::now() };
        (way, is_timed.then(timer))
    }
}

/// Of long transfers.
#[derive(Default)]
pub(crate) struct Costs {
    /// By direction.
    tuners: [Tuners; 2],
    /// When the owner was last probed, its count of polls then, and whether that had changed.
    probe: Option<(Instant, u32, bool)>,
}

impl Costs {
    /// Whether the owner is looking for requests now. Its page says so for milliseconds after it has left.
    pub(crate) fn is_attentive(&mut self, owner: &Page) -> bool {
        let now = Instant::now();
        let before = match self.probe {
            Some((at, _, verdict)) if now - at < PROBE_EVERY => return verdict,
            Some((at, polls, _)) if now - at < 10 * PROBE_EVERY => polls,
            _ => owner.polls(),
        };
        let is_new = |&polls: &u32| polls != before || now.elapsed() > Duration::from_micros(1);
        let polls = std::iter::repeat_with(|| owner.polls()).find(is_new).unwrap_or(before);
        self.probe.insert((now, polls, polls != before)).2
    }

    /// `len` is at most [`LONGEST_TIMED`].
    pub(crate) fn choose(
        &self,
        direction: Direction,
        len: usize,
        allowed: [bool; 3],
    ) -> (usize, Option<Timer>) {
        self.tuners[usize::from(direction == Direction::Put)].choose(len, FIRST_CLASS, allowed)
    }
}

/// Times one transfer.
pub(crate) struct Timer {
    tuners: Tuners,
    class: usize,
    way: usize,
    size: usize,
    start: Instant,
}

impl Timer {
    /// For a size that was only guessed at the start.
    pub(super) fn of_size(self, size: usize) -> Self {
        Self { size, ..self }
    }

    pub(super) fn stop(self) {
        drop(Stop(self));
    }

    /// Stops it once the target has acknowledged a frame, which it has been asked to.
    #[cold]
    pub(super) fn stop_after(self, frame: u64, ledger: &mut Ledger, res: &mut Resources) {
        if ledger.done() < frame {
            let hold = res.completions.open();
            res.completions.listeners(&hold).payload = Payload::Owned(Box::new(Stop(self)));
            ledger.mark(frame, hold, None);
        }
    }
}

/// Stops a timer when it is dropped.
struct Stop(Timer);

impl Drop for Stop {
    fn drop(&mut self) {
        let Timer { tuners, class, way, size, start } = &self.0;
        // In a forked child, a thread that no longer exists may hold the lock.
        if let Some(mut tuners) = tuners.0.try_lock() {
            tuners[*class].handle_time(*way, start.elapsed(), *size);
        }
    }
}
