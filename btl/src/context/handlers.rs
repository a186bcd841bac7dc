//! What the embedder has registered with the engine, for its contexts to run.

use super::Context;
use crate::base::{Error, Rank};
use crate::endpoint::Message;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Weak};

pub(crate) type Handler = Arc<dyn Fn(&mut Context, &mut Message) + Send + Sync>;

/// Contexts keep copies, and refresh them when the version moves.
#[derive(Default)]
pub(crate) struct Handlers {
    registered: Mutex<BTreeMap<usize, Handler>>,
    version: AtomicU64,
}

impl Handlers {
    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub(crate) fn by_tag(&self) -> Vec<Option<Handler>> {
        let registered = self.registered.lock();
        let tags = registered.last_key_value().map_or(0, |(tag, _)| tag + 1);
        (0..tags).map(|tag| registered.get(&tag).cloned()).collect()
    }

    /// False if the tag is taken.
    pub(crate) fn insert(&self, tag: usize, handler: Handler) -> bool {
        let mut handlers = self.registered.lock();
        let free = !handlers.contains_key(&tag);
        if free {
            handlers.insert(tag, handler);
            self.version.fetch_add(1, Ordering::Release);
        }
        free
    }

    pub(crate) fn remove(&self, tag: usize) {
        let _handler = self.registered.lock().remove(&tag);
        self.version.fetch_add(1, Ordering::Release);
    }

    /// Handlers often hold the engine, which would otherwise never be freed.
    pub(crate) fn clear(&self) {
        let _handlers = std::mem::take(&mut *self.registered.lock());
    }
}

pub(crate) type LossCallback = dyn Fn(&mut Context, Rank, &Error) + Send + Sync;

#[derive(Default)]
pub(crate) struct LossListeners {
    /// Each with the number of losses that it has been told.
    all: Mutex<Vec<(Weak<LossCallback>, usize)>>,
    is_muted: AtomicBool,
}

impl LossListeners {
    /// It is called for as long as it lives.
    pub(crate) fn add(&self, callback: &Arc<LossCallback>) {
        let mut all = self.all.lock();
        all.retain(|(callback, _)| callback.strong_count() > 0);
        all.push((Arc::downgrade(callback), 0));
    }

    pub(super) fn exist(&self) -> bool {
        self.all.lock().iter().any(|(callback, _)| callback.strong_count() > 0)
    }

    /// From now on peers leave in order.
    pub(crate) fn mute(&self) {
        self.is_muted.store(true, Ordering::Relaxed);
    }

    /// Whether a call is owed, given that this many peers are lost.
    pub(super) fn are_behind(&self, losses: usize) -> bool {
        losses > 0
            && !self.is_muted.load(Ordering::Relaxed)
            && self.all.lock().iter().any(|(_, told)| *told < losses)
    }

    /// One of those calls, with the number of its loss. The caller has to make it.
    pub(super) fn take_call(&self, losses: usize) -> Option<(Weak<LossCallback>, usize)> {
        let mut all = self.all.lock();
        let owed = all.iter_mut().find(|(_, told)| *told < losses);
        let (callback, told) = owed.filter(|_| !self.is_muted.load(Ordering::Relaxed))?;
        Some((callback.clone(), std::mem::replace(told, *told + 1)))
    }
}
