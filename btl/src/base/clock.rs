//! The time that protocols go by. A test can stop it for its own thread, and move it by hand.

use std::time::{Duration, Instant};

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

/// Whether it is time again, in which case the next period begins.
pub(crate) fn is_due(last: &mut Option<Instant>, period: Duration, now: Instant) -> bool {
    last.is_none_or(|last| now - last >= period).then(|| *last = Some(now)).is_some()
}

/// From the first call on, this thread's time passes only by these calls.
#[cfg(test)]
pub(crate) fn advance(time: Duration) {
    STOPPED_AT.set(Some(now() + time));
}
