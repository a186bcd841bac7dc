//! An engine's peers, and their loss.

use crate::context::handlers::LossCallback;
use crate::{Context, Engine, Error, Rank, Result};
use std::sync::Arc;

/// Keeps a callback of [`Engine::on_loss`]. Once it is dropped, no further call begins.
#[must_use = "the callback is removed when this is dropped"]
pub struct LossListener {
    _callback: Arc<LossCallback>,
}

impl std::fmt::Debug for LossListener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("LossListener")
    }
}

impl Engine {
    /// What another engine gives to [`Self::add_peer`].
    pub fn address(&self) -> &[u8] {
        self.process().address()
    }

    /// This engine's own place among its peers.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.process().rank
    }

    /// How many peers there are or have been, this engine included. Every rank of its
    /// [job](crate::EngineOptions::rank_in_job) counts, even before it is added.
    pub fn size(&self) -> usize {
        self.process().peers.len()
    }

    /// Whether `rank` is on this host, and not walled off from our memory by a namespace.
    pub fn shares_host_with(&self, rank: Rank) -> Result<bool> {
        self.process().peer(rank).map(|peer| peer.is_neighbour)
    }

    /// How many ranks of this host take turns on each of its CPUs, from 1 to 32. Above 1, a rank that is
    /// waited for is seldom running, so fewer and wider steps pay.
    pub fn ranks_per_cpu(&self) -> usize {
        self.0.common.crowding as usize
    }

    /// Fails if `rank` is lost. On this host it asks the kernel, which takes microseconds; of another
    /// rank it knows what connections have reported, and it has one made so that later calls know.
    /// A [`Service`](crate::Service) may call it.
    pub fn check_peer(&self, rank: Rank) -> Result<()> {
        let (peer, peers) = (self.process().peer(rank)?, &self.process().peers);
        peers.check_alive(&peer);
        peers.watch(&peer);
        peer.check()
    }

    /// Whether any peer is known to be lost. It reads one word.
    #[inline]
    pub fn has_lost_peers(&self) -> bool {
        self.process().peers.has_losses()
    }

    /// Fails if one of `ranks` is known to be lost. It connects to none of them.
    pub fn check_for_loss_among(&self, ranks: &[Rank]) -> Result<()> {
        self.process().peers.first_loss_among(ranks).map_or(Ok(()), Err)
    }

    /// Whether `rank` is known to have closed its engine or removed this one, which tells an orderly end from a death
    /// or a cut link. Over a network this can become known a moment after the loss does.
    pub fn left_in_order(&self, rank: Rank) -> Result<bool> {
        self.process().peer(rank).map(|peer| self.process().peers.has_left(&peer))
    }

    /// Runs `callback` once for each peer that dies, closes, is cut off or is removed, with the error that
    /// operations toward it end with. [`Self::left_in_order`] tells which. It starts with the peers that were lost
    /// before, other than clients. An engine may have several.
    ///
    /// It runs with the rights of a [handler](Self::on), on the first context that makes progress
    /// or waits after the loss. Ranks that leave through [`finalize`](crate::Job::finalize) are
    /// not lost.
    pub fn on_loss(
        &self,
        callback: impl Fn(&mut Context, Rank, &Error) + Send + Sync + 'static,
    ) -> LossListener {
        let callback = Arc::new(LossCallback {
            departures: self.process().peers.listen(),
            call: Box::new(callback),
        });
        self.0.common.loss_listeners.add(&callback);
        LossListener { _callback: callback }
    }
}
