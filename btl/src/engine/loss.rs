//! Telling the embedder of lost peers.

use crate::{Context, Engine, Error, Rank};
use parking_lot::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Weak};

type Callback = dyn Fn(&mut Context, Rank, &Error) + Send + Sync;

#[derive(Default)]
pub(crate) struct Listeners {
    /// Each with the number of losses that it has been told.
    all: Mutex<Vec<(Weak<Callback>, usize)>>,
    is_muted: AtomicBool,
}

/// Keeps a callback of [`Engine::on_loss`]. Once it is dropped, no further call begins.
#[must_use = "the callback is removed when this is dropped"]
pub struct LossListener {
    _callback: Arc<Callback>,
}

impl std::fmt::Debug for LossListener {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("LossListener")
    }
}

impl Engine {
    /// Runs `callback` once for each peer that is lost, or was before, with the error that
    /// operations toward it end with. An engine may have several.
    ///
    /// It runs with the rights of a [handler](Self::on), on the first context that makes progress
    /// or waits after the loss. Ranks that leave through [`finalize`](crate::Job::finalize) are
    /// not lost.
    pub fn on_loss(
        &self,
        callback: impl Fn(&mut Context, Rank, &Error) + Send + Sync + 'static,
    ) -> LossListener {
        let callback: Arc<Callback> = Arc::new(callback);
        let mut all = self.listeners.all.lock();
        all.retain(|(callback, _)| callback.strong_count() > 0);
        all.push((Arc::downgrade(&callback), 0));
        LossListener { _callback: callback }
    }
}

impl Listeners {
    pub(crate) fn exist(&self) -> bool {
        self.all.lock().iter().any(|(callback, _)| callback.strong_count() > 0)
    }

    /// From now on peers leave in order.
    pub(crate) fn mute(&self) {
        self.is_muted.store(true, Ordering::Relaxed);
    }

    /// Whether a call is owed, given that this many peers are lost.
    pub(crate) fn are_behind(&self, losses: usize) -> bool {
        losses > 0
            && !self.is_muted.load(Ordering::Relaxed)
            && self.all.lock().iter().any(|(_, told)| *told < losses)
    }

    /// One of those, which the caller has to make.
    pub(crate) fn take_call(&self, losses: usize) -> Option<impl FnOnce(&mut Context) + use<>> {
        if self.is_muted.load(Ordering::Relaxed) {
            return None;
        }
        let mut all = self.all.lock();
        let (callback, told) = all.iter_mut().find(|(_, told)| *told < losses)?;
        let (callback, nth) = (callback.clone(), std::mem::replace(told, *told + 1));
        Some(move |context: &mut Context| {
            if let Some((callback, peer)) = callback.upgrade().zip(context.engine().peers.loss(nth))
            {
                peer.check().unwrap_or_else(|error| callback(context, peer.rank, &error));
            }
        })
    }
}
