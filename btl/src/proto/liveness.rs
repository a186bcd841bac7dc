//! Finding out that a peer neither dies nor answers, as behind a cut link.
//!
//! An endpoint that has been silent for a part of the time-out is pinged once. Its peer is lost if the
//! rest of the time-out passes too.

use std::time::Duration;

/// An endpoint is pinged when this part of the time-out has passed since the last answer.
const PING_AFTER: u32 = 8;
/// For what is sent again after an outage to be answered.
const ROUND_TRIP: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Ping,
    GiveUp,
}

/// What is known of the peer of one endpoint.
#[derive(Default)]
pub(crate) struct Liveness {
    silent_for: Duration,
    has_pinged: bool,
}

impl Liveness {
    pub(crate) fn handle_answer(&mut self) {
        *self = Self::default();
    }

    /// Until the endpoint `is_open`, its greeting stands for the ping. Time in which the peer
    /// `is_excused`, as a stopped process is, does not count against it.
    ///
    /// A lane with a `resend_gap` must outlast any outage that is shorter than the time-out. One may
    /// begin just before the ping, and the lane may send again only that long after its end.
    pub(crate) fn handle_time(
        &mut self,
        passed: Duration,
        timeout: Duration,
        resend_gap: Option<Duration>,
        is_open: bool,
        is_excused: impl FnOnce() -> bool,
    ) -> Option<Action> {
        self.silent_for += passed;
        if self.silent_for < timeout / PING_AFTER {
            return None;
        }
        let must_ping = is_open && !std::mem::replace(&mut self.has_pinged, true);
        if must_ping || is_excused() {
            // However late the ping is, the peer has the rest of the time to answer.
            self.silent_for = timeout / PING_AFTER;
            return must_ping.then_some(Action::Ping);
        }
        let grace =
            resend_gap.map_or(Duration::ZERO, |gap| timeout / PING_AFTER + gap + ROUND_TRIP);
        (self.silent_for >= timeout.saturating_add(grace)).then_some(Action::GiveUp)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    const TIMEOUT: u64 = 8000;
    const LONGEST_TICK: u64 = 1000;

    /// When the peer is given up, if it is. It answers each ping that comes before `cut` after `delay`.
    fn run(ticks: &[u64], delay: u64, cut: u64, is_excused: impl Fn(u64) -> bool) -> Option<u64> {
        let (mut liveness, mut now, mut answer) = (Liveness::default(), 0, None);
        ticks.iter().find_map(|&tick| {
            now += tick;
            if answer.take_if(|&mut due| due <= now).is_some() {
                liveness.handle_answer();
            }
            let [passed, timeout] = [tick, TIMEOUT].map(Duration::from_millis);
            match liveness.handle_time(passed, timeout, None, true, || is_excused(now))? {
                Action::GiveUp => return Some(now),
                Action::Ping => {
                    assert_eq!(answer.replace(if now < cut { now + delay } else { u64::MAX }), None)
                }
            }
            None
        })
    }

    proptest! {
        #![proptest_config(crate::proto::seeded())]

        #[test]
        fn a_slow_peer_is_never_lost(ticks in vec(1..LONGEST_TICK, 200), delay in 0..TIMEOUT * 7 / 8) {
            prop_assert_eq!(run(&ticks, delay, u64::MAX, |_| false), None);
        }

        #[test]
        fn a_cut_is_noticed_within_the_time_out(ticks in vec(200..LONGEST_TICK, 200), cut in 0..20_000u64) {
            let lost = run(&ticks, 0, cut, |_| false).unwrap();
            prop_assert!((cut + TIMEOUT * 7 / 8..cut + TIMEOUT + 2 * LONGEST_TICK).contains(&lost));
        }

        #[test]
        fn a_stopped_peer_has_its_time_once_it_goes_on(ticks in vec(200..LONGEST_TICK, 200), end in 2000..20_000u64) {
            let lost = run(&ticks, 0, 0, |now| now < end).unwrap();
            prop_assert!(lost + LONGEST_TICK >= end + TIMEOUT * 7 / 8);
        }
    }

    #[test]
    fn a_lane_that_resends_has_the_whole_time_out_and_its_gap_after_the_ping() {
        let (mut liveness, second) = (Liveness::default(), Duration::from_secs(1));
        let mut tick =
            || liveness.handle_time(second, 8 * second, Some(2 * second), true, || false);
        assert_eq!(tick(), Some(Action::Ping));
        assert_eq!((1..).find(|_| tick() == Some(Action::GiveUp)), Some(8 + 2 + 1));
    }

    #[test]
    fn a_greeting_that_is_not_answered_ends_without_a_ping() {
        let (mut liveness, second) = (Liveness::default(), Duration::from_secs(1));
        let actions =
            [(); 3].map(|()| liveness.handle_time(second, 3 * second, None, false, || false));
        assert_eq!(actions, [None, None, Some(Action::GiveUp)]);
    }
}
