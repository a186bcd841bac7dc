//! The processes of a window. In this crate a *rank* counts within the window's group, and a *peer*
//! is the same process as the engine numbers it.

use crate::control::{Control, Locker};
use ferry_btl::{Engine, Rank};
use std::sync::Arc;

#[derive(Clone)]
pub(crate) struct Members {
    pub(crate) engine: Engine,
    /// This process's rank.
    pub(crate) rank: usize,
    pub(crate) peers: Arc<[Rank]>,
}

impl Members {
    pub(crate) fn is_lost(&self, rank: usize) -> bool {
        let state = self.peers.get(rank).map(|&peer| self.engine.check_peer(peer));
        matches!(state, Some(Err(ferry_btl::Error::PeerLost { .. })))
    }

    /// Names the lock on the part of `rank` for the log, and who is in the way of `locker`.
    pub(crate) fn describe_lock(&self, rank: usize, control: &Control, locker: &Locker) -> String {
        let peer = |rank: usize| self.peers[rank];
        let holders = Vec::from_iter(control.holders(locker).into_iter().map(peer));
        let kind = if locker.exclusive { "an exclusive" } else { "a shared" };
        let in_the_way = match control.claimant() {
            Some(next) if holders.is_empty() => format!("which rank {} is to get next", peer(next)),
            _ => format!("held by ranks {holders:?}"),
        };
        format!("{kind} lock on the window of rank {}, {in_the_way}", peer(rank))
    }
}
