//! Threads that sleep in a wait. Another thread may take what they wait for off the wire, and
//! must then wake them.

use crate::base::SERVICE;
use crate::base::os::Event;
use parking_lot::Mutex;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

#[derive(Default)]
pub(crate) struct Sleepers {
    /// Each with the context that it waits on.
    asleep: Mutex<Vec<(usize, Arc<Event>)>>,
    count: AtomicUsize,
}

pub(crate) struct Sleeper<'a>(&'a Sleepers, Arc<Event>);

impl Sleepers {
    /// Adds the descriptor that wakes this thread. `None` if descriptors have run out.
    pub(crate) fn enlist(
        &self,
        context: usize,
        descriptors: &mut Vec<RawFd>,
    ) -> Option<Sleeper<'_>> {
        thread_local!(static ALARM: Option<Arc<Event>> = Event::new().ok().map(Arc::new));
        let alarm = ALARM.try_with(Clone::clone).ok()??;
        descriptors.push(alarm.descriptor());
        let mut asleep = self.asleep.lock();
        asleep.push((context, alarm.clone()));
        self.count.store(asleep.len(), Ordering::Relaxed);
        // It pairs with the fence of a notifier.
        std::sync::atomic::fence(Ordering::SeqCst);
        Some(Sleeper(self, alarm))
    }

    /// Called by the holder of a context on which something happened. A sleeper that enlists just
    /// now takes that context, or finds it taken and sleeps only briefly.
    #[inline]
    pub(crate) fn wake(&self, context: usize) {
        if self.count.load(Ordering::Relaxed) > 0 {
            self.wake_those_on(context);
        }
    }

    #[cfg(test)]
    pub(crate) fn any(&self) -> bool {
        !self.asleep.lock().is_empty()
    }

    #[cold]
    fn wake_those_on(&self, context: usize) {
        let mut asleep = self.asleep.lock();
        let concerned =
            asleep.extract_if(.., |(waits_on, _)| context == SERVICE || *waits_on == context);
        concerned.for_each(|(_, alarm)| alarm.set());
        self.count.store(asleep.len(), Ordering::Relaxed);
    }
}

impl Drop for Sleeper<'_> {
    fn drop(&mut self) {
        let mut asleep = self.0.asleep.lock();
        match asleep.iter().position(|(_, alarm)| Arc::ptr_eq(alarm, &self.1)) {
            Some(place) => drop(asleep.swap_remove(place)),
            None => self.1.clear(),
        }
        self.0.count.store(asleep.len(), Ordering::Relaxed);
    }
}
