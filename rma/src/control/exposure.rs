//! What a target knows of each origin's epochs of post and start.
//!
//! Each origin has its own counts, so that one that is lost, or late for an exposure that has
//! failed, does not disturb the next exposure.

use super::{Control, Member};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

/// The last exposure that listed the member has failed, or is going to.
const FAILED: u16 = 1;
/// And the target has ended it, so the member's loss fails no later one.
const ENDED: u16 = 2;
/// One epoch, above the flags. The counts wrap.
const STEP: u16 = 4;

impl Member {
    fn count_of_exposures(&self) -> u16 {
        self.exposures.load(SeqCst) & !(FAILED | ENDED)
    }

    #[inline]
    fn has_completed(&self) -> bool {
        self.completes.load(SeqCst) == self.count_of_exposures()
    }
}

impl Control {
    /// The target lists `origin` in a new exposure, before it tells any origin of that.
    #[inline]
    pub(crate) fn expose_to(&self, origin: usize) {
        let member = &self.members()[origin];
        member.exposures.store(member.count_of_exposures().wrapping_add(STEP), Release);
    }

    /// Takes that back, for an origin that could not be told.
    pub(crate) fn retract_from(&self, origin: usize) {
        self.members()[origin].exposures.fetch_sub(STEP, SeqCst);
    }

    #[inline]
    pub(crate) fn complete(&self, origin: usize) {
        self.members()[origin].completes.fetch_add(STEP, Release);
    }

    /// Whether it has completed every exposure that has listed it.
    #[inline]
    pub(crate) fn has_completed(&self, origin: usize) -> bool {
        self.members()[origin].has_completed()
    }

    /// Whether it has [skipped](Self::skip_failed_post) the open exposure.
    #[inline]
    pub(crate) fn has_skipped(&self, origin: usize) -> bool {
        self.members()[origin].exposures.load(Relaxed) & FAILED != 0
    }

    /// The target ends an exposure that has failed.
    pub(crate) fn fail_exposure(&self, origins: &[usize]) {
        // In two passes, so that an origin that no longer sees the cause sees its own flag.
        for flag in [FAILED, ENDED] {
            for &origin in origins {
                self.members()[origin].exposures.fetch_or(flag, SeqCst);
            }
        }
    }

    /// For an origin whose start has failed, and which has a post that it has not answered. If the
    /// exposure of that post fails too, both sides will repeat the epoch: so this counts it as
    /// completed, and returns true.
    pub(crate) fn skip_failed_post(&self, origin: usize, is_lost: impl Fn(usize) -> bool) -> bool {
        let is_missed = |(place, member): (usize, &Member)| {
            member.exposures.load(SeqCst) & ENDED == 0 && !member.has_completed() && is_lost(place)
        };
        let is_doomed = self.members().iter().enumerate().any(is_missed);
        let member = &self.members()[origin];
        let open = member.completes.load(SeqCst).wrapping_add(STEP);
        if is_doomed {
            // The lost rank's complete may yet arrive. If this fails, the exposure is over already.
            let _ = member.exposures.compare_exchange(open, open | FAILED, SeqCst, SeqCst);
        }
        let has_failed = member.exposures.load(SeqCst) != open;
        if has_failed {
            self.complete(origin);
        }
        has_failed
    }
}
