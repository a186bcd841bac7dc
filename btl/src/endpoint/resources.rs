//! What the endpoints of one context share.

use super::frames::Backlog;
use super::messages::inbox::Inbox;
use super::messages::pull::Pull;
use super::{EndpointId, Process, Remote};
use crate::base::bytes::{Buffer, BufferPool};
use crate::base::completion::Ticket;
use crate::base::counters::Counters;
use crate::base::error::contain;
use crate::base::{Error, Result, SERVICE, report};
use crate::lane::Interfaces;
use crate::memory::{Front, Region};
use crate::proto::completions::{Completions, Hold};
use crate::proto::queue::Item;
use crate::wire::{RemoteKey, Word};
use std::any::Any;
use std::collections::{HashMap, VecDeque};
use std::sync::Arc;

/// What sending needs. A frame that arrives is handled with the resources alone, so nothing is sent
/// from inside a lane's progress.
pub(crate) struct Io {
    pub(crate) lanes: Interfaces,
    pub(crate) res: Resources,
}

/// Its first argument is the context, whose type is not known down here.
pub(crate) type Callback = Box<dyn FnOnce(&mut dyn Any, Result<()>) + Send>;

/// What keeps the bytes of a send alive.
#[derive(Default)]
pub(crate) enum Payload {
    #[default]
    Borrowed,
    Buffer(Buffer),
    Owned(Box<dyn Send>),
}

/// What the completion table keeps for one operation.
#[derive(Default)]
pub(crate) struct Listeners {
    pub(crate) counters: Vec<Ticket>,
    pub(crate) callbacks: Vec<Callback>,
    /// Another operation, which follows this one and shares its failure.
    pub(super) next: Option<Hold>,
    pub(crate) payload: Payload,
    /// Exposes the payload to its receivers.
    pub(super) offer: Option<Region>,
    /// Whether a blocking call ends it, and so must wait for each receiver that is reading the offer.
    pub(crate) is_awaited: bool,
    /// Whether quiescence waits for it.
    pub(crate) is_counted: bool,
}

pub(crate) struct Resources {
    /// The id of the context.
    pub(crate) context: usize,
    /// The bit of the GPU that the context belongs to, or 0.
    pub(crate) gpu: u64,
    pub(crate) counters: Arc<Counters>,
    pub(crate) buffers: BufferPool,
    pub(crate) completions: Completions<Listeners>,
    /// Those of operations that have ended, for the context's holder to run.
    pub(crate) callbacks: VecDeque<(Callback, Result<()>)>,
    pub(crate) inbox: Inbox,
    pub(crate) frames: Backlog,
    /// Greetings and control frames, whose answers need more than their endpoint.
    pub(crate) control: VecDeque<(Word, Buffer)>,
    /// The endpoints that have something to send or to try again.
    pub(crate) pending: Vec<EndpointId>,
    /// The endpoints that may have requests which are not known to be done.
    pub(crate) unflushed: Vec<EndpointId>,
    /// The payloads that are to be read from their senders, the most urgent first.
    pub(crate) pulls: Vec<Pull>,
    /// Whether `pulls` is taken out, to be advanced.
    pub(super) is_pulling: bool,
    /// How many peers had departed when the lost were last forgotten.
    pub(super) departures_forgotten: usize,
    /// By lane, into its registration cache.
    pub(super) fronts: Vec<Option<Front>>,
    /// The regions that payloads were put into.
    pub(crate) destinations: HashMap<RemoteKey, Remote>,
    /// Operations that are over but for a receiver which is stopped while it reads their payload.
    pinned_offers: Vec<(Hold, Result<()>)>,
    /// Receipts that have come since the last [`Self::settle`].
    pub(super) receipts_read: usize,
    /// Counts the steps of the embedder's sends and transfers that had to wait.
    pub(super) advances: u64,
    /// A failure that has no listener, until a call can report it.
    pub(crate) fault: Option<Error>,
    /// The config's `send_window`.
    pub(crate) window: usize,
    /// A shorter message needs no preamble, and has the normal priority.
    pub(super) plain_below: usize,
    pub(crate) process: Arc<Process>,
}

impl Resources {
    pub(super) fn new(process: Arc<Process>, context: usize, counters: Arc<Counters>) -> Self {
        let config = &process.config;
        let (initial, limit) = (config.pool_initial, config.pool_limit);
        let for_inbox = (limit / 3).min(limit.saturating_sub(initial));
        let rendezvous = config.rendezvous_threshold.unwrap_or(usize::MAX);
        let plain_below = config.fragment_size.min(config.bulk_threshold).min(rendezvous);
        Self {
            context,
            gpu: 0,
            counters,
            buffers: BufferPool::new(initial, limit - for_inbox),
            completions: Completions::default(),
            callbacks: VecDeque::new(),
            inbox: Inbox::new(for_inbox),
            frames: Backlog::default(),
            control: VecDeque::new(),
            pending: Vec::new(),
            unflushed: Vec::new(),
            pulls: Vec::new(),
            is_pulling: false,
            departures_forgotten: 0,
            fronts: process.lanes.iter().map(|_| None).collect(),
            destinations: HashMap::new(),
            pinned_offers: Vec::new(),
            receipts_read: 0,
            advances: 0,
            fault: None,
            window: config.send_window,
            plain_below: if config.checksum { 0 } else { plain_below },
            process,
        }
    }

    pub(crate) fn is_service(&self) -> bool {
        self.context == SERVICE
    }

    /// Leaves `error` to the next call that makes progress, unless that has one to report already.
    #[cold]
    pub(crate) fn raise(&mut self, error: Error) {
        match self.fault {
            // No call makes progress on the service context in its own name.
            None if !self.is_service() => self.fault = Some(error),
            _ => report::error(error),
        }
    }

    /// For the failure of an operation that nobody listens to.
    #[cold]
    fn raise_unless_known(&mut self, error: &Error) {
        // Progress reports a loss by itself, and a closing engine its unsent messages.
        match *error {
            Error::PeerLost { .. } | Error::Closed => {}
            // A client that has given up on its reply is no fault of the server's.
            Error::Stale { rank } if self.process.peer(rank).is_ok_and(|it| it.is_client) => {
                log::info!("{error}")
            }
            _ => self.raise(error.clone()),
        }
    }

    /// Ends an item that will never be sent.
    #[cold]
    pub(super) fn discard(&mut self, item: Item, error: &Error) {
        let is_heard = item.hold.is_some() || item.after.is_some();
        if !is_heard && item.word.carries_data() && self.fault.is_none() {
            self.raise_unless_known(error);
        }
        for hold in item.hold.into_iter().chain(item.after.map(|put| put.0)) {
            self.completions.finish(hold, Err(error.clone()));
        }
        self.counters.delivered.add(item.messages);
    }

    /// Tells the listeners of the operations that have ended, and returns how many have. Counters
    /// are finished at once, and callbacks are left to the context's holder.
    #[inline]
    pub(crate) fn settle(&mut self) -> usize {
        if self.completions.has_ended() || self.receipts_read > 0 { self.settle_each() } else { 0 }
    }

    pub(crate) fn retry_pinned_offers(&mut self) {
        self.pinned_offers
            .drain(..)
            .for_each(|(hold, outcome)| self.completions.finish(hold, outcome));
    }

    #[inline(never)]
    fn settle_each(&mut self) -> usize {
        let mut count = 0;
        while let Some((listeners, mut outcome)) = self.completions.poll_ended() {
            let may_wait = std::mem::take(&mut listeners.is_awaited) || self.process.is_closed();
            if !may_wait && listeners.offer.as_ref().is_some_and(|offer| !offer.withdraw()) {
                let (listeners, hold) = (std::mem::take(listeners), self.completions.open());
                *self.completions.listeners(&hold) = listeners;
                self.pinned_offers.push((hold, outcome));
                continue;
            }
            if let Some(payload) = listeners.offer.take()
                && outcome.is_err()
            {
                // A receiver that is only taken for lost may yet read it by its NIC.
                self.process.regions.nics.revoke(payload.as_ptr().addr(), payload.len());
            }
            match std::mem::take(&mut listeners.payload) {
                Payload::Buffer(buffer) => self.buffers.give(buffer),
                payload => outcome = outcome.and(contain(|| drop(payload))),
            }
            let is_heard = !listeners.counters.is_empty() || !listeners.callbacks.is_empty();
            for ticket in listeners.counters.drain(..) {
                // The last ticket drops the buffer of a future that was abandoned.
                let finish = || outcome.clone().unwrap_or_else(|error| ticket.fail(error));
                contain(finish).unwrap_or_else(report::error);
            }
            self.counters.sent.add(listeners.callbacks.len());
            self.callbacks.extend(listeners.callbacks.drain(..).map(|it| (it, outcome.clone())));
            self.counters.ended.add(std::mem::take(&mut listeners.is_counted).into());
            match (listeners.next.take(), outcome) {
                (Some(next), outcome) => self.completions.finish(next, outcome),
                (None, Err(error)) if !is_heard => self.raise_unless_known(&error),
                (None, _) => {}
            }
            count += 1;
        }
        // Callbacks are counted as under way before their receipts cease to be.
        self.counters.delivered.add(std::mem::take(&mut self.receipts_read));
        count
    }
}
