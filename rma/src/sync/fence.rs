//! The fence. A rank may leave one when every operation of the epoch has taken effect, or is sure to
//! do so before any that this rank starts later.
//!
//! Each rank first notifies the next one, behind its operations toward that, and flushes any others.
//! A rank that has been notified so has all that was meant for it. A dissemination barrier then
//! spreads that news. Nobody needs it of the next rank, toward which the engine keeps the order.

use super::mode::{Event, Mode};
use super::notify::{Delivery, Order, notify, settle};
use super::{Assertions, Epoch};
use crate::control::Counter;
use crate::op::wire::Notification;
use crate::target::Outstanding;
use crate::{Result, Via};
use ferry_btl::barrier;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

#[derive(Default)]
pub(crate) struct Fence {
    /// How many fences have synchronised. Only the thread that is in a fence uses it.
    count: AtomicU64,
}

impl Fence {
    /// Ends the epoch since the last fence, and leaves the window in the mode `next`.
    pub(crate) fn run(
        &self,
        epoch: &Epoch,
        mut via: Via<'_>,
        assertions: Assertions,
        next: Mode,
    ) -> Result<()> {
        epoch.mode.apply("fence", Event::EnterFence)?;
        let outcome = match assertions.contains(Assertions::NO_PRECEDE | Assertions::NO_SUCCEED) {
            true => epoch.drain(&mut via, None, false),
            false => self.synchronise(epoch, &mut via),
        };
        let next = if outcome.is_err() && next == Mode::IN_FENCE { Mode::FENCED } else { next };
        outcome.and(epoch.mode.apply("fence", Event::LeaveFence(next)).map(drop))
    }

    fn synchronise(&self, epoch: &Epoch, via: &mut Via<'_>) -> Result<()> {
        let (origin, size, count) =
            (epoch.origin(), epoch.targets.len(), self.count.load(Relaxed) + 1);
        self.count.store(count, Relaxed);
        // Gets are waited for in any case: a result may lie in this rank's part, which is the
        // others' to use after the fence. An operation's error does not keep them waiting.
        let mut outcome = match origin.senders.take_outstanding(via) {
            Outstanding::Nowhere => epoch.check_for_loss(),
            outstanding => epoch.drain(via, None, outstanding == Outstanding::TowardNext),
        };
        let wait = |via: &mut Via<'_>, round| {
            let has_arrived = || epoch.control.count(Counter::round(round)) >= count;
            epoch.wait_for(via, &origin.members.peers, || describe(epoch, count), has_arrived)
        };
        let arrival = |round| Notification::Add(Counter::round(round), 1);
        let mut rounds = || {
            let next = epoch.targets.get((origin.members.rank + 1) % size)?;
            next.prepare(via)?;
            let delivery = notify(via, next, arrival(0), Order::Between)?;
            outcome = std::mem::replace(&mut outcome, Ok(())).and(settle(via, next, delivery));
            wait(via, 0)?;
            let mut has_sent = false;
            for round in barrier::rounds_over(size.saturating_sub(2), origin.members.rank, size) {
                let (target, index) = (epoch.targets.get(round.to)?, round.index + 1);
                has_sent |= notify(via, target, arrival(index), Order::Any)? == Delivery::Sent;
                wait(via, index)?;
            }
            if has_sent && !via.is_bound() { origin.drain(via, None, false) } else { Ok(()) }
        };
        let passed = rounds();
        outcome.and(passed)
    }
}

/// Names a fence for the log. A rank enters by notifying the next, whose page may be mapped here.
#[cold]
fn describe(epoch: &Epoch, count: u64) -> String {
    let size = epoch.targets.len();
    let is_missing = |rank: &usize| {
        let next = epoch.targets.get((rank + 1) % size).ok().and_then(|it| it.control);
        next.is_some_and(|next| next.count(Counter::round(0)) < count)
    };
    match Vec::from_iter((0..size).filter(is_missing).map(|rank| epoch.peer(rank))) {
        missing if missing.is_empty() => "a fence".into(),
        missing => format!("a fence, from which ranks {missing:?} are missing"),
    }
}
