//! A burst of short puts toward a neighbour that does not poll.
//!
//! They wait in the batch as ordinary requests. When that is due, the origin carries it out itself,
//! with one kernel copy. Sending them to the owner's progress thread is quicker if that finds a core,
//! so where that is [allowed](Remote::allow_waking) each burst takes whichever has lately been quicker.

use super::backlog::Block;
use super::costs::{self, Timer, Tuners};
use super::direct;
use crate::base::bytes::Span;
use crate::base::counters::Counter;
use crate::base::{Direction, Result};
use crate::endpoint::{Remote, Resources};

/// Fewer puts do not repay waking a thread.
const WORTH_WAKING: usize = 16;
/// Longer bursts count for the same class.
const LONGEST_CLASS: usize = 128;

/// The bursts of one endpoint.
#[derive(Default)]
pub(super) struct Scatter {
    burst: Option<Burst>,
    /// The next is likely to have as many puts as the last.
    last_count: usize,
    tuners: Tuners,
    /// The puts that wait for the copy. Their local offsets are in the batch.
    blocks: Vec<Block>,
}

/// It ends with its copy, or else with a flush.
struct Burst {
    /// That of the latest put, and of all that wait for the copy.
    region: Remote,
    is_copied: bool,
    count: usize,
    timer: Option<Timer>,
}

impl Scatter {
    pub(super) fn has_burst(&self) -> bool {
        self.burst.is_some()
    }

    #[inline]
    pub(super) fn has_burst_to(&self, remote: &Remote) -> bool {
        self.burst.as_ref().is_some_and(|burst| burst.region.is_like(remote))
    }

    /// Begins a burst, or turns one that is sent toward this region. Unless it `is_alone`, its flush
    /// needs the owner anyway.
    pub(super) fn begin(&mut self, remote: &Remote, is_alone: bool) {
        if let Some(burst) = &mut self.burst {
            return burst.region = remote.clone();
        }
        let (way, timer) = match self.last_count.min(LONGEST_CLASS) {
            _ if !remote.may_wake() => (costs::ALONE, None),
            _ if !is_alone => (costs::RING, None),
            ..WORTH_WAKING => (costs::ALONE, None),
            count => self.tuners.choose(count, WORTH_WAKING, [false, true, true]),
        };
        let is_copied = way == costs::ALONE;
        self.burst = Some(Burst { region: remote.clone(), is_copied, count: 0, timer });
    }

    #[inline]
    pub(super) fn is_copied(&self) -> bool {
        self.burst.as_ref().is_some_and(|burst| burst.is_copied)
    }

    /// Adds a put to the burst. Its block is needed if that is copied.
    #[inline]
    pub(super) fn add(&mut self, block: Option<Block>) {
        self.burst.iter_mut().for_each(|burst| burst.count += 1);
        self.blocks.extend(block);
    }

    /// Returns its timer, which is still running.
    pub(super) fn end_burst(&mut self, res: &Resources) -> Option<Timer> {
        let Burst { count, timer, .. } = self.burst.take()?;
        self.last_count = count;
        self.blocks.clear();
        res.process.bursts.handle_joined(count.saturating_sub(1));
        timer.map(|timer| timer.of_size(count))
    }

    /// Whether the puts that wait for the copy are all that a batch of this length holds.
    #[inline]
    pub(super) fn fills(&self, batch_len: usize) -> bool {
        self.blocks.last().map_or(0, |last| last.local + last.len) == batch_len
    }

    /// Carries out a batch that is due, and gives the owner of its errors with the outcome. `None` if
    /// it has to go as a frame on `lane`, as when it holds other requests or the kernel refuses.
    pub(super) fn copy(
        &mut self,
        res: &Resources,
        batch: &[u8],
        lane: usize,
    ) -> Option<(u32, Result<()>)> {
        let region = &self.burst.as_ref().filter(|_| !self.blocks.is_empty())?.region;
        let (owner, copied) = match self.fills(batch.len()) {
            true => (region.owner, copy(res, region, Span::of(batch), &self.blocks)),
            false => (region.owner, Ok(false)),
        };
        if let Ok(false) = copied {
            count_as_sent(res, lane, self.blocks.len(), self.blocks.iter().map(|it| it.len).sum());
            self.end_burst(res);
            return None;
        }
        self.end_burst(res).into_iter().for_each(Timer::stop);
        Some((owner, copied.map(drop)))
    }
}

#[inline]
pub(super) fn count_as_sent(res: &Resources, lane: usize, puts: usize, bytes: usize) {
    res.counters.add(lane, Counter::Puts, puts);
    res.counters.add(lane, Counter::Emulated, puts);
    res.counters.add_bytes(lane, bytes);
}

/// False if the kernel refuses. A put that fails does not stop the others.
fn copy(res: &Resources, region: &Remote, batch: Span, blocks: &[Block]) -> Result<bool> {
    // SAFETY: each put's range was checked, and its bytes are in the batch.
    let shared = unsafe { direct::copy_vector(res, region, Direction::Put, batch, blocks)? };
    if shared > 1 {
        let lane = res.process.copy_lane.unwrap_or(0);
        res.counters.add(lane, Counter::Puts, shared - 1);
        res.counters.add(lane, Counter::Scattered, shared);
    }
    let mut outcome = Ok(true);
    for &Block { local, remote, len } in &blocks[shared..] {
        let local = Span { ptr: batch.ptr.wrapping_add(local), len };
        // SAFETY: as above.
        match unsafe { direct::transfer(res, region, Direction::Put, remote, local) } {
            Ok(false) if outcome.is_ok() => return Ok(false),
            copied => outcome = outcome.and(copied),
        }
    }
    outcome
}
