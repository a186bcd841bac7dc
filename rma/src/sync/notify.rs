//! Changing a word of a target's control page, after the operations toward it if need be.

use crate::op::wire::Notification;
use crate::target::{Target, claim_for_unlock};
use crate::{Result, Via};
use ferry_btl::{Answer, Question};

/// How a notification is ordered against the operations of its context toward the same target.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Order {
    Any,
    /// It takes effect after the earlier ones.
    After,
    /// The later ones also take effect after it.
    Between,
}

/// What became of a notification.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Delivery {
    Stored,
    /// The transport has it.
    Sent,
    /// It ends an epoch whose operations the target may refuse, and leaves when that is [`settle`]d.
    Queued,
}

impl Delivery {
    /// A bound context needs no acknowledgement of its epoch, since the engine looks after it.
    pub(super) fn needs_only_its_buffers(self, via: &Via<'_>) -> bool {
        via.is_bound() && self != Self::Queued
    }
}

#[inline(always)]
pub(crate) fn notify(
    via: &mut Via<'_>,
    target: &Target,
    what: Notification,
    order: Order,
) -> Result<Delivery> {
    match &target.control {
        Some(control) if order == Order::Any || target.is_mapped() => {
            what.apply(control, target.origin.members.rank);
            Ok(Delivery::Stored)
        }
        _ => notify_by_context(via, target, what, order),
    }
}

fn notify_by_context(
    via: &mut Via<'_>,
    target: &Target,
    what: Notification,
    order: Order,
) -> Result<Delivery> {
    let is_bound = via.is_bound();
    via.with(target.origin.engine(), |context| {
        let (rank, is_flushed) = (target.origin.members.rank, context.is_flushed(target.peer));
        if let Some(control) = target.control.filter(|_| is_flushed) {
            what.apply(&control, rank);
            return Ok(Delivery::Stored);
        }
        let (code, argument, amount) = what.encode(rank);
        let question = Question::new(code, argument as u64).body(size_of::<u64>());
        let question = match order {
            Order::Any => question,
            Order::After => question.fence(),
            Order::Between => question.full_fence(),
        };
        let is_left = is_bound && matches!(what, Notification::Unlock { .. });
        let claimed = is_left.then(|| claim_for_unlock(target.segment.clone()));
        let segment = claimed.as_ref().unwrap_or(&target.segment);
        // SAFETY: the body is one word, and there is no answer.
        unsafe {
            let fill = |body: *mut u8| body.cast::<u64>().write_unaligned(amount);
            context.start_call(segment, question, fill, Answer::None, None)?;
        }
        let ends_epoch = order == Order::Between || what == Notification::Complete;
        if ends_epoch && !is_flushed && target.may_refuse() {
            return Ok(Delivery::Queued);
        }
        context.send_queued_to(target.peer)?;
        Ok(Delivery::Sent)
    })
}

/// Follows the notification that ends an epoch, and waits for as much of the epoch's operations as
/// the origin has to.
#[inline]
pub(super) fn settle(via: &mut Via<'_>, target: &Target, delivery: Delivery) -> Result<()> {
    if target.is_mapped() {
        return Ok(());
    }
    let local = delivery.needs_only_its_buffers(via);
    target.origin.drain(via, Some(target.peer), local)
}
