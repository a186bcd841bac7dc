//! The fence. A rank may leave one when every operation of the epoch has taken effect, or is sure to
//! do so before any that this rank starts later.
//!
//! Each rank first notifies the next one, behind its operations toward that, and flushes any others.
//! Once it is notified in turn, it has all that was meant for it. A dissemination barrier then
//! spreads that news. Nobody needs it of the next rank, toward which the engine keeps the order.
//!
//! Where notifications are stores, several ranks add to one counter, which saves rounds. An addition of
//! the next fence may then stand in for a late one. That is safe only because such a barrier covers the
//! next rank too, so whoever has left it knows that all have arrived.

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

/// Each round costs a turn on a core when there are more ranks than cores.
const RADIX_OF_STORES: usize = 8;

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
        // Gets are waited for in any case: a result may lie in this rank's part, which is the
        // others' to use after the fence. An operation's error does not keep the others waiting.
        let drained = match epoch.origin().senders.take_outstanding(via) {
            Outstanding::Nowhere => epoch.check_for_loss(),
            outstanding => epoch.drain(via, None, outstanding == Outstanding::TowardNext),
        };
        drained.and(exchange_arrivals(epoch, via, &self.count))
    }
}

fn arrival(round: usize) -> Notification {
    Notification::Add(Counter::round(round), 1)
}

fn exchange_arrivals(epoch: &Epoch, via: &mut Via<'_>, fences: &AtomicU64) -> Result<()> {
    let next = epoch.targets.get((epoch.origin().members.rank + 1) % epoch.targets.len())?;
    next.prepare(via)?;
    let delivery = notify(via, next, arrival(0), Order::Between)?;
    // A fence that has failed before this point may be repeated.
    let count = fences.load(Relaxed) + 1;
    fences.store(count, Relaxed);
    // The operations no longer use their buffers, which is all that a bound context must wait for.
    let is_settled = delivery.needs_only_its_buffers(via);
    let settled = if is_settled { Ok(()) } else { settle(via, next, delivery) };
    settled.and(disseminate(epoch, via, count))
}

/// Waits for the previous rank, and then until all ranks but the next have done so too.
fn disseminate(epoch: &Epoch, via: &mut Via<'_>, count: u64) -> Result<()> {
    let (members, size, mut has_sent) = (&epoch.origin().members, epoch.targets.len(), false);
    let mut run_round = |index, targets: &mut dyn Iterator<Item = usize>, senders: usize| {
        for target in targets {
            let delivery = notify(via, epoch.targets.get(target)?, arrival(index), Order::Any)?;
            has_sent |= delivery == Delivery::Sent;
        }
        let has_arrived = || epoch.control.count(Counter::round(index)) >= count * senders as u64;
        epoch.wait_for(via, &members.peers, || describe(epoch, count), has_arrived)
    };
    run_round(0, &mut std::iter::empty(), 1)?;
    // A window of three ranks or fewer would save no round.
    if size > 3 && epoch.origin().settings.is_mostly_mapped {
        for (mut targets, index) in
            barrier::wide_rounds(RADIX_OF_STORES, members.rank, size).zip(1..)
        {
            let senders = targets.len();
            run_round(index, &mut targets, senders)?;
        }
    } else {
        for round in barrier::rounds_over(size.saturating_sub(2), members.rank, size) {
            run_round(round.index + 1, &mut std::iter::once(round.to), 1)?;
        }
    }
    // Nothing would finish the notifications that are left on a context of the caller's own.
    if has_sent && !via.is_bound() { epoch.origin().drain(via, None, false) } else { Ok(()) }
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
