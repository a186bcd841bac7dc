//! How another thread gets the attention of a context's holder, without taking the context.

use super::Common;
use crate::base::os::Event;
use crate::endpoint::Callback;
use parking_lot::Mutex;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, fence};
use std::sync::{Arc, OnceLock, Weak};

pub(crate) struct Notifier {
    context: usize,
    /// Handlers may keep a waker, and they are a part of this.
    common: Weak<Common>,
    is_woken: AtomicBool,
    has_callbacks: AtomicBool,
    /// Each is counted as begun, and ends an operation of the embedder's.
    callbacks: Mutex<Vec<Callback>>,
    /// It is in the context's descriptor, once there is one.
    pub(super) event: OnceLock<Event>,
}

impl Notifier {
    pub(super) fn new(context: usize, common: &Arc<Common>) -> Arc<Self> {
        let (is_woken, has_callbacks, callbacks, event) = Default::default();
        Arc::new(Self {
            context,
            common: Arc::downgrade(common),
            is_woken,
            has_callbacks,
            callbacks,
            event,
        })
    }

    /// The context's next progress runs it.
    pub(crate) fn post(&self, callback: Callback) {
        let mut callbacks = self.callbacks.lock();
        callbacks.push(callback);
        let is_first = !self.has_callbacks.swap(true, SeqCst);
        drop(callbacks);
        if is_first {
            self.end_sleep();
        }
    }

    #[inline]
    pub(super) fn has_callbacks(&self) -> bool {
        self.has_callbacks.load(Relaxed)
    }

    pub(super) fn take_callbacks(&self) -> Vec<Callback> {
        let mut callbacks = self.callbacks.lock();
        self.has_callbacks.store(false, Relaxed);
        std::mem::take(&mut callbacks)
    }

    /// Whether it has been woken since the last call.
    pub(crate) fn take_wake(&self) -> bool {
        self.is_woken.load(Relaxed) && self.is_woken.swap(false, SeqCst)
    }

    fn end_sleep(&self) {
        // Either a sleeper that enlists now sees what the caller has stored, or it is seen here.
        fence(SeqCst);
        self.event.get().inspect(|event| event.set());
        self.common.upgrade().inspect(|common| common.sleepers.wake(self.context));
    }
}

impl std::task::Wake for Notifier {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.is_woken.store(true, SeqCst);
        self.end_sleep();
    }
}
