//! Knowing that nothing is under way, by Mattern's four counters: if two waves in a row count the
//! same, and as many things ended as begun, then none was left at the moment between them.

use super::Job;
use crate::endpoint::rma::flush;
use crate::{Context, Result, Stall};

use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

/// What waiting ranks leave between two waves, at first and at most.
const PAUSES: [Duration; 2] = [Duration::from_micros(50), Duration::from_millis(5)];

/// Sums over the job.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Wave {
    /// Messages, receipts and callbacks.
    pub(super) sent: u64,
    pub(super) delivered: u64,
    /// Completions, messages that wait for `recv`, and activities.
    begun: u64,
    ended: u64,
    /// The ranks that raised their flag.
    pub(super) flags: u64,
}

impl Wave {
    fn describe(&self) -> String {
        format!(
            "quiescence; the job has {} messages that no handler has seen, {} activities, \
             completions or messages that wait for `recv`, and {} ranks with unflushed operations",
            self.sent.saturating_sub(self.delivered),
            self.begun.saturating_sub(self.ended),
            self.flags
        )
    }
}

impl Job {
    /// Collective. Whether no message, completion, callback or [`Activity`](crate::Activity) is left on any rank,
    /// nor anything that a handler sent. All ranks get the same answer.
    ///
    /// It flushes `context` and the shared ones, and runs the handlers of `context`. Other contexts
    /// are up to their holders; a message that waits for `recv` is still there.
    pub fn is_quiescent(&self, context: &mut Context) -> Result<bool> {
        Ok(self.unrest(context)?.is_none())
    }

    /// A wave that shows what is under way, if anything is.
    fn unrest(&self, context: &mut Context) -> Result<Option<Wave>> {
        let first = self.flushed_wave(context)?;
        let is_even = (first.sent, first.begun, first.flags) == (first.delivered, first.ended, 0);
        Ok((!is_even || self.flushed_wave(context)? != first).then_some(first))
    }

    /// Collective. Makes progress until the job [is quiescent](Self::is_quiescent).
    pub fn quiesce(&self, context: &mut Context) -> Result<()> {
        let (mut pause, mut last, mut stall) = (PAUSES[0], None, Stall::default());
        while let Some(wave) = self.unrest(context)? {
            if last.replace(wave) != Some(wave) {
                stall = Stall::default();
            }
            stall.warn_if_due(&self.engine, || wave.describe());
            let end = Instant::now() + pause;
            context.wait_until(|| Instant::now() >= end)?;
            pause = PAUSES[1].min(2 * pause);
        }
        Ok(())
    }

    fn flushed_wave(&self, context: &mut Context) -> Result<Wave> {
        context.progress()?;
        context.flush_all()?;
        self.engine.0.contexts.visit(
            |info| info.has_work(),
            |other| {
                flush::ask_for_acknowledgements(&mut other.core.endpoints);
                other.core.drive();
            },
        );
        self.wave(context, !self.engine.0.contexts.idle_are_flushed())
    }

    pub(super) fn wave(&self, context: &mut Context, flag: bool) -> Result<Wave> {
        let [begun, ended] = self.engine.0.activities.each_ref().map(|count| count.load(SeqCst));
        let mut sums = [0, 0, begun, ended, flag.into()];
        for counters in self.engine.0.contexts.user_infos().map(|info| &info.counters) {
            let own = [&counters.sent, &counters.delivered, &counters.begun, &counters.ended];
            sums.iter_mut().zip(own).for_each(|(sum, tally)| *sum += tally.get());
        }
        self.world.allreduce(context, &mut sums, u64::wrapping_add)?;
        let [sent, delivered, begun, ended, flags] = sums;
        Ok(Wave { sent, delivered, begun, ended, flags })
    }
}
