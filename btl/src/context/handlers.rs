//! What the embedder has registered with the engine, for its contexts to run.

use super::Context;
use crate::base::{ANY_TAG, Error, MAX_TAG, Rank};
use crate::endpoint::{Departures, Message};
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
        let tags = registered.last_key_value().map_or(0, |(&tag, _)| tag.min(MAX_TAG.into()) + 1);
        (0..tags)
            .map(|tag| registered.get(&tag).or(registered.get(&ANY_TAG.into())).cloned())
            .collect()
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

pub(crate) struct LossCallback {
    pub(crate) departures: Arc<Departures>,
    #[expect(clippy::type_complexity, reason = "it is named only here")]
    pub(crate) call: Box<dyn Fn(&mut Context, Rank, &Error) + Send + Sync>,
}

#[derive(Default)]
pub(crate) struct LossListeners {
    all: Mutex<Vec<(Weak<LossCallback>, Weak<Departures>)>>,
    is_muted: AtomicBool,
}

impl LossListeners {
    /// It is called for as long as it lives.
    pub(crate) fn add(&self, callback: &Arc<LossCallback>) {
        let mut all = self.all.lock();
        all.retain(|it| it.0.strong_count() > 0);
        all.push((Arc::downgrade(callback), Arc::downgrade(&callback.departures)));
    }

    pub(super) fn exist(&self) -> bool {
        self.all.lock().iter().any(|it| it.0.strong_count() > 0)
    }

    /// From now on peers leave in order.
    pub(crate) fn mute(&self) {
        self.is_muted.store(true, Ordering::Relaxed);
    }

    /// Whether a call is owed.
    pub(super) fn are_behind(&self) -> bool {
        let is_behind = |departures: &Weak<Departures>| {
            departures.upgrade().is_some_and(|it| !it.lock().is_empty())
        };
        !self.is_muted.load(Ordering::Relaxed) && self.all.lock().iter().any(|it| is_behind(&it.1))
    }

    /// One of those calls for a rank that `is_due`, with its arguments. The caller has to make it.
    pub(super) fn take_call(
        &self,
        is_due: impl Fn(Rank) -> bool,
    ) -> Option<(Weak<LossCallback>, (Rank, Error))> {
        let all = (!self.is_muted.load(Ordering::Relaxed)).then(|| self.all.lock())?;
        all.iter().find_map(|(callback, departures)| {
            let departures = departures.upgrade()?;
            let mut departures = departures.lock();
            departures.front().filter(|it| is_due(it.0))?;
            Some((callback.clone(), departures.pop_front()?))
        })
    }
}
