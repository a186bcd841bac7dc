//! A few adjacent bytes toward a target that serves them soon: a few checks, and then one call in
//! the batch. A call is always a right way, so these checks only tell whether it is the best.

use super::{Action, Bytes};
use crate::Via;
use crate::raw::RawWindow;
use crate::raw::target::Target;
use ferry_btl::Question;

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
        if keeps_order && !target.has_last_accumulate_of(me) {
            return false;
        }
        let question = Question::new(action.encode(), offset as u64).body(action.source_len(len));
        let question = question.reply(if action.fetches() { len } else { 0 });
        let (to, engine) = (&target.segment, self.engine());
        // SAFETY: the caller's promise.
        let is_started = unsafe {
            match via {
                Via::Context(context) => context.try_call(to, question, source, result),
                Via::Bound => {
                    engine.try_with_bound(|it| it.try_call(to, question, source, result))
                        == Some(true)
                }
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
        let fits = len > 0 && target.exposes(offset..offset.checked_add(len)?);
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
