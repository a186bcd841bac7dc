//! What a receiver tells each sender: credit, receipts, and when to pause.

use super::Inbox;
use super::message::Acknowledgement;
use crate::context::{Core, LinkId};
use crate::message::format::{Fate, Receipt, Report};
use crate::proto::credits::{self, Owed};
use crate::wire::{Kind, Word};
use crate::{Error, Port};
use zerocopy::IntoBytes;

/// What one sender has not been told yet.
#[derive(Default)]
pub(super) struct Account {
    credit: Owed,
    /// Whether a handler has queued too much for the sender.
    wants_pause: bool,
    receipts: Vec<Receipt>,
    /// Whether the sender has been told to pause.
    is_paused: bool,
    is_asked: bool,
    is_listed: bool,
}

impl Inbox {
    #[inline]
    fn list(&mut self, origin: u32) -> &mut Account {
        let account = &mut self.origins[origin as usize].account;
        if !std::mem::replace(&mut account.is_listed, true) {
            self.reporting.push(origin);
        }
        account
    }

    pub(crate) fn owe_report(&mut self, origin: u32) {
        self.list(origin).is_asked = true;
    }

    #[inline]
    pub(super) fn return_credit(&mut self, acknowledgement: Acknowledgement) {
        self.consume_credit(
            acknowledgement.origin,
            acknowledgement.priority as usize,
            acknowledgement.credit,
        );
    }

    #[inline]
    fn consume_credit(&mut self, origin: u32, channel: usize, cost: usize) {
        let credit = &mut self.origins[origin as usize].account.credit;
        credit.handle_consumed(channel, cost);
        if credit.is_due() {
            self.list(origin);
        }
    }
}

impl Core {
    #[inline]
    pub(crate) fn inbox(&mut self) -> &mut Inbox {
        &mut self.worker.receiver().inbox
    }

    /// The embedder is done with a message.
    #[inline]
    pub(super) fn consume(&mut self, acknowledgement: Acknowledgement, fate: Fate) {
        self.inbox().return_credit(acknowledgement);
        if acknowledgement.token != 0 {
            self.add_receipt(acknowledgement.origin, acknowledgement.token, fate);
        }
    }

    /// The embedder is done with a frame.
    #[inline]
    pub(crate) fn consume_frame(&mut self, source: Port, len: usize) {
        let inbox = &mut self.worker.receiver().inbox;
        match inbox.origin(source, &self.engine) {
            Ok(origin) => inbox.consume_credit(origin, credits::FRAMES, credits::cost(len)),
            Err(frame) => frame.report(),
        }
    }

    pub(super) fn add_receipt(&mut self, origin: u32, token: u32, fate: Fate) {
        self.inbox().list(origin).receipts.push(Receipt { token, fate });
        self.info.counters.sent.add(1);
    }

    /// Handlers cannot wait for room, so whoever makes them send is asked to.
    #[cold]
    pub(in crate::message) fn ask_to_pause(&mut self, id: LinkId) {
        let (port, arrivals) = (self.links[id].port(), self.worker.receiver());
        if let Ok(origin) = arrivals.inbox.origin(port, &self.engine) {
            arrivals.inbox.list(origin).wants_pause = true;
        }
    }

    pub(crate) fn reject_messages(&mut self) -> usize {
        let rejected = std::mem::take(&mut self.inbox().rejected);
        for (message, fate) in &rejected {
            self.inbox().return_credit(message.acknowledgement);
            self.add_receipt(message.acknowledgement.origin, message.acknowledgement.token, *fate);
            // A stale address is the sender's mistake alone.
            if *fate != Fate::STALE && !self.is_explained_by_loss(*fate, message.source.rank) {
                self.raise(fate.error(message.source.rank, self.engine.rank()));
            }
            self.info.counters.delivered.add(1);
        }
        rejected.len()
    }

    /// A payload that has gone with its sender. Progress reports the loss by itself.
    fn is_explained_by_loss(&self, fate: Fate, sender: crate::Rank) -> bool {
        fate == Fate::UNREADABLE
            && self.engine.peer(sender).is_ok_and(|peer| {
                self.engine.peers.look_after_failure(&peer);
                peer.check().is_err()
            })
    }

    /// Whether the transport has every receipt for the origin, or never will.
    pub(super) fn has_told(&mut self, origin: u32) -> bool {
        let origin = &self.inbox().origins[origin as usize];
        let (port, is_sent) = (origin.port, origin.account.receipts.is_empty());
        is_sent && self.existing_link(port).is_none_or(|id| !self.links[id].is_backed_up())
    }

    #[inline]
    pub(crate) fn send_reports(&mut self) {
        if !self.inbox().reporting.is_empty() {
            self.send_each_report();
        }
    }

    #[inline(never)]
    fn send_each_report(&mut self) {
        let mut next = 0;
        while let Some(&origin) = self.inbox().reporting.get(next) {
            if self.send_report(origin as usize) {
                self.account(origin as usize).is_listed = false;
                self.inbox().reporting.swap_remove(next);
            } else {
                next += 1;
            }
        }
    }

    fn account(&mut self, origin: usize) -> &mut Account {
        &mut self.inbox().origins[origin].account
    }

    /// Returns whether the account is settled.
    fn send_report(&mut self, origin: usize) -> bool {
        let port = self.inbox().origins[origin].port;
        let id = match self.link(port).and_then(|id| self.links[id].check().map(|()| id)) {
            Ok(id) => id,
            Err(error) => {
                // Without credit and receipts, the sender would wait for ever.
                if !matches!(error, Error::Closed | Error::Forked)
                    && let Ok(sender) = self.engine.peer(port.rank)
                    && !sender.has_left()
                {
                    self.engine.peers.abandon(&sender, &error);
                }
                let undeliverable = std::mem::take(self.account(origin)).receipts.len();
                self.info.counters.delivered.add(undeliverable);
                return true;
            }
        };
        let (limit, is_crowded) = (self.links[id].frame_limit, self.is_crowded(id));
        let most = (limit - size_of::<Report>()) / size_of::<Receipt>();
        // Reports pass the messages that wait. For a sender that takes none, they add up here.
        while self.links[id].queued_bytes <= 2 * limit {
            let arrivals = self.worker.receiver();
            let account = &mut arrivals.inbox.origins[origin].account;
            account.wants_pause &= is_crowded;
            let pause = account.wants_pause;
            let is_asked = std::mem::take(&mut account.is_asked);
            self.links[id].has_way_back |= is_asked;
            let is_news = is_asked || account.credit.is_due() || pause != account.is_paused;
            if !is_news && account.receipts.is_empty() {
                return !pause;
            }
            let (mut frame, count) = (arrivals.buffers.take(), account.receipts.len().min(most));
            frame.push(
                Report { credit: account.credit.poll_return(), pause: pause.into() }.as_bytes(),
            );
            frame.push(account.receipts[..count].as_bytes());
            account.receipts.drain(..count);

            account.is_paused = pause;
            self.send_owned(id, Word::new(Kind::Report), frame);
        }
        false
    }
}
