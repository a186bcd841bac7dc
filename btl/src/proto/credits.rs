//! Credits, which bound what one context has sent to another and that one has not consumed.
//!
//! Each channel has a window of its own, so a full one holds up no other. A sender may go on while
//! it has spent less than the window, so one item of any length always fits.

/// One for each priority of messages, and one for frames.
pub(crate) const CHANNELS: usize = 4;
/// The channel of frames.
pub(crate) const FRAMES: usize = CHANNELS - 1;

/// A receiver returns credit once it owes this much, so a window must be larger.
pub(crate) const RETURN_EVERY: usize = 256 << 10;

/// The credit that an item of this length takes. Empty ones take memory too.
#[inline]
pub(crate) fn cost(len: usize) -> usize {
    len.saturating_add(256)
}

/// Credit on its way back, by channel.
pub(crate) type Returned = [u64; CHANNELS];

/// The sender's side: credit that is taken and has not come back.
#[derive(Default)]
pub(crate) struct Spent([usize; CHANNELS]);

impl Spent {
    /// How much of the window is left. An item may leave unless this is 0.
    #[inline]
    pub(crate) fn left(&self, channel: usize, window: usize) -> usize {
        window.saturating_sub(self.0[channel])
    }

    #[inline]
    pub(crate) fn handle_sent(&mut self, channel: usize, cost: usize) {
        self.0[channel] += cost;
    }

    pub(crate) fn handle_returned(&mut self, returned: Returned) {
        for (spent, returned) in self.0.iter_mut().zip(returned) {
            *spent = spent.saturating_sub(returned as usize);
        }
    }
}

/// The receiver's side: credit for what it has consumed, which the sender has not been told of.
#[derive(Default)]
pub(crate) struct Owed {
    by_channel: Returned,
    total: usize,
}

impl Owed {
    #[inline]
    pub(crate) fn handle_consumed(&mut self, channel: usize, cost: usize) {
        // A message that is refused may have claimed any length.
        self.by_channel[channel] = self.by_channel[channel].saturating_add(cost as u64);
        self.total = self.total.saturating_add(cost);
    }

    /// Whether it is worth a report of its own.
    #[inline]
    pub(crate) fn is_due(&self) -> bool {
        self.total >= RETURN_EVERY
    }

    /// All that is owed, for a report that is about to leave.
    pub(crate) fn poll_return(&mut self) -> Returned {
        std::mem::take(self).by_channel
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;
    use std::collections::VecDeque;

    const WINDOW: usize = 2 * RETURN_EVERY;
    const LONGEST: usize = 3 * WINDOW;

    /// Both sides, with items and reports that travel for as long as the test likes.
    #[derive(Default)]
    struct Pair {
        spent: Spent,
        owed: Owed,
        unconsumed: [VecDeque<usize>; CHANNELS],
        reports: VecDeque<Returned>,
    }

    impl Pair {
        fn send(&mut self, channel: usize, len: usize) -> bool {
            let may_send = self.spent.left(channel, WINDOW) > 0;
            if may_send {
                self.spent.handle_sent(channel, cost(len));
                self.unconsumed[channel].push_back(cost(len));
            }
            may_send
        }

        fn consume(&mut self, channel: usize) -> Option<()> {
            self.owed.handle_consumed(channel, self.unconsumed[channel].pop_front()?);
            if self.owed.is_due() {
                self.reports.push_back(self.owed.poll_return());
            }
            Some(())
        }

        fn deliver_report(&mut self) -> Option<()> {
            self.reports.pop_front().map(|report| self.spent.handle_returned(report))
        }
    }

    proptest! {
        #![proptest_config(crate::proto::seeded())]

        #[test]
        fn memory_is_bounded_and_a_drained_channel_always_opens(
            steps in vec((0..4u8, 0..CHANNELS, prop_oneof![0..100usize, 0..LONGEST]), 500),
            drained in 0..CHANNELS,
        ) {
            let mut pair = Pair::default();
            for (step, channel, len) in steps {
                match step {
                    0 | 1 => _ = pair.send(channel, len),
                    2 => _ = pair.consume(channel),
                    _ => _ = pair.deliver_report(),
                }
                let items = &pair.unconsumed[channel];
                prop_assert!(items.iter().rev().skip(1).sum::<usize>() < WINDOW);
            }
            // The other channels may stay full.
            while pair.consume(drained).or_else(|| pair.deliver_report()).is_some() {}
            prop_assert!(pair.send(drained, 0));
        }
    }

    #[test]
    fn a_hundred_thousand_empty_items_pass_a_window_at_a_time() {
        let (mut pair, mut left) = (Pair::default(), 100_000);
        while left > 0 {
            let sent = (0..left).take_while(|_| pair.send(FRAMES, 0)).count();
            assert!(sent > 0 && sent <= WINDOW / cost(0));
            left -= sent;
            while pair.consume(FRAMES).or_else(|| pair.deliver_report()).is_some() {}
        }
    }

    #[test]
    fn a_peer_that_returns_too_much_gains_no_more_than_the_window() {
        let mut spent = Spent::default();
        spent.handle_returned([u64::MAX; CHANNELS]);
        assert_eq!(spent.left(0, WINDOW), WINDOW);
    }
}
