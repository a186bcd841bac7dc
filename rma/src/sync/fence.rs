//! The fence. A rank may leave one when every operation of the epoch has taken effect, or is sure to
//! do so before any that this rank starts later.
//!
//! On a mapped window the operations are done at once, so a fence is one barrier. Several ranks add to
//! one counter there, which saves rounds. An addition of the next fence may then stand in for a late
//! one. That is safe, because whoever has left the barrier knows that all have arrived.
//!
//! On any other window each rank first notifies the next one, behind its operations toward that, and
//! flushes any others. Once it is notified in turn, it has all that was meant for it. A dissemination
//! barrier then spreads that news. Nobody needs it of the next rank, toward which the engine keeps the
//! order.

use super::mode::{Event, Mode};
use super::notify::{Delivery, Order, notify, settle};
use super::{Assertions, Epoch};
use crate::control::Counter;
use crate::op::wire::Notification;
use crate::target::Outstanding;
use crate::{Result, Via};
use ferry_btl::barrier::{self, Round};
use std::sync::atomic::Ordering::Relaxed;

const RADIX_OF_STORES: usize = 8;
/// Each round costs a turn on a core when there are more ranks than cores.
const RADIX_IF_CROWDED: usize = 64;

/// Ends the epoch since the last fence, and leaves the window in the mode `next`.
pub(crate) fn fence(
    epoch: &Epoch,
    mut via: Via<'_>,
    assertions: Assertions,
    next: Mode,
) -> Result<()> {
    epoch.mode.apply("fence", Event::EnterFence)?;
    let outcome = match assertions.contains(Assertions::NO_PRECEDE | Assertions::NO_SUCCEED) {
        true => epoch.drain(&mut via, None, false),
        false => synchronise(epoch, &mut via),
    };
    let next = if outcome.is_err() && next == Mode::IN_FENCE { Mode::FENCED } else { next };
    outcome.and(epoch.mode.apply("fence", Event::LeaveFence(next)).map(drop))
}

fn synchronise(epoch: &Epoch, via: &mut Via<'_>) -> Result<()> {
    let is_mapped = epoch.origin().settings.is_mostly_mapped;
    // Gets are waited for in any case: a result may lie in this rank's part, which is the
    // others' to use after the fence. An operation's error does not keep the others waiting.
    let drained = match epoch.origin().senders.take_outstanding(via) {
        Outstanding::Nowhere => epoch.check_for_loss(),
        outstanding => epoch.drain(via, None, outstanding == Outstanding::TowardNext && !is_mapped),
    };
    drained.and(exchange_arrivals(epoch, via, is_mapped))
}

fn arrival(round: usize) -> Notification {
    Notification::Add(Counter::round(round), 1)
}

fn exchange_arrivals(epoch: &Epoch, via: &mut Via<'_>, is_mapped: bool) -> Result<()> {
    let (rank, size) = (epoch.origin().members.rank, epoch.targets.len());
    let count = epoch.control.fences() + 1;
    if is_mapped {
        let is_crowded = epoch.origin().settings.is_crowded;
        let radix = if is_crowded { RADIX_IF_CROWDED } else { RADIX_OF_STORES };
        let rounds = || barrier::rounds(radix, rank, size);
        // After a fence that has failed, this rank's additions must not stand in for missing ones.
        if epoch.fence_has_failed.load(Relaxed) {
            rounds().try_for_each(|it| {
                wait_for_round(epoch, via, it.index, count - 1, it.from().len())
            })?;
        }
        let outcome = run_rounds(epoch, via, count, 0, rounds());
        epoch.fence_has_failed.store(outcome.is_err(), Relaxed);
        return outcome;
    }
    let next = epoch.targets.get((rank + 1) % size)?;
    next.prepare(via)?;
    let delivery = notify(via, next, arrival(0), Order::Between)?;
    epoch.control.enter_fence(count);
    // The operations no longer use their buffers, which is all that a bound context must wait for.
    let is_settled = delivery.needs_only_its_buffers(via);
    let settled = if is_settled { Ok(()) } else { settle(via, next, delivery) };
    let rounds = barrier::rounds_over(size.saturating_sub(2), 2, rank, size);
    settled.and(
        wait_for_round(epoch, via, 0, count, 1)
            .and_then(|()| run_rounds(epoch, via, count, 1, rounds)),
    )
}

/// The rounds use the counters from `first` on.
fn run_rounds(
    epoch: &Epoch,
    via: &mut Via<'_>,
    count: u64,
    first: usize,
    rounds: impl Iterator<Item = Round>,
) -> Result<()> {
    let mut has_sent = false;
    for round in rounds {
        let index = first + round.index;
        for target in round.to() {
            let delivery = notify(via, epoch.targets.get(target)?, arrival(index), Order::Any)?;
            epoch.control.enter_fence(count);
            has_sent |= delivery == Delivery::Sent;
        }
        wait_for_round(epoch, via, index, count, round.from().len())?;
    }
    // Nothing would finish the notifications that are left on a context of the caller's own.
    if has_sent && !via.is_bound() { epoch.origin().drain(via, None, false) } else { Ok(()) }
}

fn wait_for_round(
    epoch: &Epoch,
    via: &mut Via<'_>,
    index: usize,
    count: u64,
    senders: usize,
) -> Result<()> {
    let has_arrived = || epoch.control.count(Counter::round(index)) >= count * senders as u64;
    epoch.wait_for(via, &epoch.origin().members.peers, || describe(epoch, count), has_arrived)
}

/// Names a fence for the log, with the ranks on this host that have not entered it.
#[cold]
fn describe(epoch: &Epoch, count: u64) -> String {
    let is_missing = |&rank: &usize| {
        epoch.targets.get(rank).ok().and_then(|it| it.control).is_some_and(|it| it.fences() < count)
    };
    match Vec::from_iter((0..epoch.targets.len()).filter(is_missing).map(|rank| epoch.peer(rank))) {
        missing if missing.is_empty() => "a fence".into(),
        missing => format!("a fence, from which ranks {missing:?} are missing"),
    }
}
