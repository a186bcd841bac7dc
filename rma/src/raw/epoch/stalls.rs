//! What the log says of a synchronisation that does not end. Ranks are those of the engine.

use crate::control::{Control, Counter, Locker};
use crate::raw::RawWindow;
use ferry_btl::Rank;

/// The lock on the part of the member at `target`, and who is in the way of `locker`.
pub(crate) fn lock(members: &[Rank], target: usize, control: &Control, locker: &Locker) -> String {
    let holders = Vec::from_iter(control.holders(locker).into_iter().map(|place| members[place]));
    let kind = if locker.exclusive { "an exclusive" } else { "a shared" };
    let in_the_way = match control.claimant() {
        Some(next) if holders.is_empty() => format!("which rank {} is to get next", members[next]),
        _ => format!("held by ranks {holders:?}"),
    };
    format!("{kind} lock on the window of rank {}, {in_the_way}", members[target])
}

impl RawWindow {
    /// A rank enters a fence by counting at the next one, whose page may be mapped here.
    pub(super) fn describe_fence(&self, count: u64) -> String {
        let is_missing = |place: &usize| {
            let next = self.target((place + 1) % self.size()).ok().and_then(|it| it.control);
            next.is_some_and(|next| next.count(Counter::round(0)) < count)
        };
        match Vec::from_iter((0..self.size()).filter(is_missing).map(|place| self.peer(place))) {
            missing if missing.is_empty() => "a fence".into(),
            missing => format!("a fence, from which ranks {missing:?} are missing"),
        }
    }
}
