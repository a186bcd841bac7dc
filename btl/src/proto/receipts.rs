//! Reports: what the receiver of messages tells their sender. That is credit, a receipt for each
//! message that asks for one, and whether to pause.
//!
//! In a rendezvous the sender offers its payload, and the receiver reads it. A first receipt says
//! that it is read, which frees the payload, and a second one, if wanted, that it is handled.

use super::completions::Hold;
use super::credits::Owed;
use crate::base::bytes::Buffer;
use crate::wire::{Receipt, Report};
use slab::Slab;
use zerocopy::IntoBytes;

/// The sender's side: its messages to one receiver that wait for a receipt.
#[derive(Default)]
pub(crate) struct Receipts {
    /// By token, less one: the holds until the payload is read, and until the message is handled.
    awaited: Slab<[Option<Hold>; 2]>,
    offers: usize,
}

impl Receipts {
    /// Returns the message's token, which is 0 if there is nothing to wait for.
    pub(crate) fn expect(&mut self, read: Option<Hold>, handled: Option<Hold>) -> u32 {
        if read.is_none() && handled.is_none() {
            return 0;
        }
        self.offers += usize::from(read.is_some());
        self.awaited.insert([read, handled]) as u32 + 1
    }

    /// Returns the holds that it finishes. Any but the receipt for a read payload `is_last`.
    pub(crate) fn handle_receipt(&mut self, token: u32, is_last: bool) -> [Option<Hold>; 2] {
        let key = (token as usize).wrapping_sub(1);
        let Some([read, handled]) = self.awaited.get_mut(key) else { return [None, None] };
        let finished = [read.take(), handled.take_if(|_| is_last)];
        if handled.is_none() {
            self.awaited.remove(key);
        }
        self.offers -= usize::from(finished[0].is_some());
        finished
    }

    /// No receipt will come. Returns every hold.
    pub(crate) fn handle_failure(&mut self) -> impl Iterator<Item = Hold> {
        self.offers = 0;
        self.awaited.drain().flatten().flatten()
    }

    #[inline]
    pub(crate) fn len(&self) -> usize {
        self.awaited.len()
    }

    /// Whether a payload has not been read yet.
    #[inline]
    pub(crate) fn has_offers(&self) -> bool {
        self.offers > 0
    }
}

/// The receiver's side: what one sender has not been told yet.
#[derive(Default)]
pub(crate) struct Account {
    credit: Owed,
    receipts: Vec<Receipt>,
    /// Whether a handler has queued too much for the sender.
    wants_pause: bool,
    /// Whether the sender has been told to pause.
    is_paused: bool,
    is_asked: bool,
    is_open: bool,
}

impl Account {
    /// Returns whether that is worth a report.
    #[inline]
    pub(crate) fn handle_consumed(&mut self, channel: usize, cost: usize) -> bool {
        self.credit.handle_consumed(channel, cost);
        self.is_open |= self.credit.is_due();
        self.is_open
    }

    pub(crate) fn add_receipt(&mut self, receipt: Receipt) {
        self.receipts.push(receipt);
        self.is_open = true;
    }

    /// The sender wants a report, even an empty one.
    pub(crate) fn handle_asked(&mut self) {
        (self.is_asked, self.is_open) = (true, true);
    }

    /// The sender is told to pause for as long as the queue toward it stays crowded.
    pub(crate) fn handle_crowded(&mut self) {
        (self.wants_pause, self.is_open) = (true, true);
    }

    /// Whether [`Self::poll_report`] has to be called again.
    #[inline]
    pub(crate) fn is_open(&self) -> bool {
        self.is_open
    }

    pub(crate) fn unsent_receipts(&self) -> usize {
        self.receipts.len()
    }

    /// The next report, of at most `limit` bytes, if there is anything to say.
    pub(crate) fn poll_report(
        &mut self,
        is_crowded: bool,
        limit: usize,
        fresh: impl FnOnce() -> Buffer,
    ) -> Option<Buffer> {
        self.wants_pause &= is_crowded;
        let is_news = std::mem::take(&mut self.is_asked)
            || self.credit.is_due()
            || self.wants_pause != self.is_paused;
        if !is_news && self.receipts.is_empty() {
            self.is_open = self.is_paused;
            return None;
        }
        self.is_paused = self.wants_pause;
        let (mut frame, most) = (fresh(), (limit - size_of::<Report>()) / size_of::<Receipt>());
        frame.push(
            Report { credit: self.credit.poll_return(), pause: self.is_paused.into() }.as_bytes(),
        );
        frame.push(self.receipts.drain(..self.receipts.len().min(most)).as_slice().as_bytes());
        Some(frame)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::completions::Completions;
    use crate::wire::{self, Delivery};
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::proto::seeded())]

        #[test]
        fn every_hold_ends_once_by_its_receipt_or_by_the_loss(
            messages in vec((any::<bool>(), any::<bool>()), 0..200),
            reports in 0..40usize,
        ) {
            let (mut sender, mut account) = (Receipts::default(), Account::default());
            let (mut table, mut expected) = (Completions::<(usize, bool)>::default(), Vec::new());
            for (message, &(is_offered, is_tracked)) in messages.iter().enumerate() {
                let [read, handled] = [(is_offered, false), (is_tracked, true)].map(|(is_wanted, is_last)| {
                    let hold = is_wanted.then(|| table.open())?;
                    *table.listeners(&hold) = (message, is_last);
                    expected.push((message, is_last));
                    Some(hold)
                });
                let token = sender.expect(read, handled);
                let deliveries = [(is_offered, Delivery::READ), (is_tracked, Delivery::HANDLED)];
                for (_, delivery) in deliveries.into_iter().filter(|it| it.0) {
                    account.add_receipt(Receipt { token, delivery });
                }
            }
            for frame in std::iter::from_fn(|| account.poll_report(false, 100, Buffer::default)).take(reports) {
                prop_assert!(frame.len() <= 100);
                for bytes in frame.bytes()[size_of::<Report>()..].chunks(size_of::<Receipt>()) {
                    let (Receipt { token, delivery }, _) = wire::read(bytes).unwrap();
                    let holds = sender.handle_receipt(token, delivery != Delivery::READ);
                    holds.into_iter().flatten().for_each(|hold| table.finish(hold, Ok(())));
                }
            }
            prop_assert_eq!(sender.handle_failure().map(|hold| table.finish(hold, Ok(()))).count(), account.unsent_receipts());
            prop_assert_eq!(Vec::from_iter(std::iter::from_fn(|| table.poll_ended().map(|it| *it.0))), expected);
            prop_assert!(sender.len() == 0 && !sender.has_offers());
        }
    }

    #[test]
    fn a_pause_is_told_once_and_lifted_once() {
        let mut account = Account::default();
        account.handle_crowded();
        let told = [true, true, false, false].map(|is_crowded| {
            let frame = account.poll_report(is_crowded, 100, Buffer::default);
            (frame.map(|it| wire::read::<Report>(it.bytes()).unwrap().0.pause), account.is_open())
        });
        assert_eq!(told, [(Some(1), true), (None, true), (Some(0), true), (None, false)]);
    }
}
