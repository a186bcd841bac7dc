//! The time that protocols go by. A test can stop it for its own thread, and move it by hand.

use std::time::Instant;

#[cfg(test)]
thread_local!(static STOPPED_AT: std::cell::Cell<Option<Instant>> = const { std::cell::Cell::new(None) });

#[inline]
pub(crate) fn now() -> Instant {
    #[cfg(test)]
    if let Some(time) = STOPPED_AT.get() {
        return time;
    }
    Instant::now()
}

/// From the first call on, this thread's time passes only by these calls.
#[cfg(test)]
pub(crate) fn advance(time: std::time::Duration) {
    STOPPED_AT.set(Some(now() + time));
}
