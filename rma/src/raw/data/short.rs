//! A few adjacent bytes toward a target that serves them soon: a few checks, and then one call in
//! the batch. A call is always a right way, so these checks only tell whether it is the best.

use super::{Action, Bytes};
use crate::Via;
use crate::raw::RawWindow;
use crate::raw::target::Target;
use ferry_btl::Question;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// From here on the kernel may copy faster.
const LONGEST: usize = 4 << 10;
/// Of an operation in a burst.
const TINY: usize = 512;
/// From this many operations to a flush on, waking the target costs less than a copy for each.
const BURST: u32 = 16;

/// So that one burst after another is taken for one from its start.
const MOST_COUNTED: u32 = 4 * BURST;

/// The place of the last target that was not polling, above a count of the short operations toward
/// it, from which each flush takes a burst's worth. It is a hint: threads may lose counts.
#[derive(Default)]
pub(crate) struct Burst(AtomicU32);

impl Burst {
    fn count(&self, target: &Target) -> u32 {
        let word = self.0.load(Relaxed);
        if word >> 8 == target.place as u32 { word & 0xff } else { 0 }
    }

    fn goes_on(&self, target: &Target) -> bool {
        let count = self.count(target);
        if count < MOST_COUNTED && target.can_be_woken {
            self.0.store((target.place as u32) << 8 | (count + 1), Relaxed);
        }
        count >= BURST
    }

    /// Whether an operation of this length belongs to a burst that has turned to calls.
    pub(super) fn takes(&self, target: &Target, len: usize) -> bool {
        len <= TINY && self.count(target) >= BURST
    }

    #[inline(always)]
    pub(crate) fn end(&self) {
        let word = self.0.load(Relaxed);
        if word & 0xff != 0 {
            self.0.store(word - BURST.min(word & 0xff), Relaxed);
        }
    }
}

impl RawWindow {
    /// False if it has done nothing.
    ///
    /// # Safety
    /// The contract of the operations.
    #[inline(always)]
    pub(super) unsafe fn try_short(
        &self,
        via: Via<'_>,
        action: Action,
        (source, result): (*const u8, *mut u8),
        bytes @ Bytes { len, .. }: Bytes,
    ) -> bool {
        let Some((target, offset)) = self.short_spot(bytes) else { return false };
        let Some(me) = self.known_user(&via) else { return false };
        let keeps_order = matches!(action, Action::Update(_)) && self.is_ordered && via.is_bound();
        if keeps_order && !target.has_last_accumulate_of(me)
            || !(target.segment.favours_requests() || len <= TINY && self.burst.goes_on(target))
        {
            return false;
        }
        let question = Question::new(action.encode(), offset as u64).body(action.source_len(len));
        let question = question.reply(if action.fetches() { len } else { 0 });
        let question = question.before_flush(self.is_passive());
        let (to, engine) = (&target.segment, self.engine());
        // SAFETY: the caller's promise.
        let is_started = unsafe {
            match via {
                Via::Context(context) => context.try_call(to, question, source, result),
                Via::Bound => engine.try_call(to, question, source, result),
            }
        };
        if is_started && keeps_order {
            target.note_accumulate(me);
        }
        is_started
    }

    #[inline(always)]
    fn short_spot(&self, Bytes { rank, displacement, len }: Bytes) -> Option<(&Target, usize)> {
        let target = self.opened(rank).filter(|target| target.takes_calls && !self.uses_nics)?;
        let offset = displacement.checked_mul(target.unit)?;
        let fits = (1..=LONGEST).contains(&len) && target.exposes(offset..offset.checked_add(len)?);
        (fits && self.gives_access(target)).then_some((target, offset))
    }
}

impl Target {
    /// Whether these bytes are known to be in the window, or only the target can tell.
    #[inline(always)]
    fn exposes(&self, bytes: std::ops::Range<usize>) -> bool {
        match (&self.data, &self.control) {
            (Some(_), _) => bytes.end <= self.size,
            (None, Some(control)) => self.recent.holds(&bytes, control.detaches()).is_some(),
            (None, None) => isize::try_from(bytes.end).is_ok(),
        }
    }
}
