//! A watch waits for one stage of one message, keeps what that needs, and then tells its listeners.

use crate::bytes::Buffer;
use crate::context::{Core, Ticket};
use crate::error::contain;
use crate::{Completion, Context, Error, Region, Result};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{Wake, Waker};

pub(super) type Callback = Box<dyn FnOnce(&mut Context, Result<()>) + Send>;

/// What keeps a payload alive.
#[derive(Default)]
pub(super) enum Owner {
    #[default]
    Caller,
    Engine(Buffer),
    Shared(#[expect(dead_code, reason = "it is only dropped")] Box<dyn Send>),
}

/// Slots are reused with their vectors, so that counting a message allocates nothing.
#[derive(Default)]
pub(super) struct Slot {
    pub(super) done: Completion,
    pub(super) counters: Vec<Ticket>,
    pub(super) callbacks: Vec<Callback>,
    pub(super) owner: Owner,
    pub(super) region: Option<Region>,
    /// Whether quiescence waits for it.
    is_counted: bool,
}

/// Holds a watch open while the message is put together.
pub(super) struct Watch {
    index: usize,
    pub(super) ticket: Ticket,
}

#[derive(Default)]
pub(crate) struct Watches {
    slots: Vec<Slot>,
    free: Vec<usize>,
    pub(super) open: usize,
    rung: Arc<Rung>,
    pub(crate) due: VecDeque<(Callback, Result<()>)>,
}

/// The slots whose last ticket is finished, which may happen inside UCT's progress.
#[derive(Default)]
struct Rung {
    any: AtomicBool,
    slots: Mutex<VecDeque<usize>>,
}

struct Bell(Arc<Rung>, usize);

impl Wake for Bell {
    fn wake(self: Arc<Self>) {
        self.0.slots.lock().push_back(self.1);
        self.0.any.store(true, Ordering::Relaxed);
    }
}

impl Watches {
    #[inline]
    pub(crate) fn has_due(&self) -> bool {
        !self.due.is_empty()
    }

    fn next_rung(&self) -> Option<usize> {
        let mut slots = self.rung.slots.lock();
        self.rung.any.store(slots.len() > 1, Ordering::Relaxed);
        slots.pop_front()
    }
}

impl Core {
    pub(super) fn open_watch(&mut self) -> Watch {
        let watches = &mut self.sender.watches;
        let index = watches.free.pop().unwrap_or_else(|| {
            let (slot, index) = (Slot::default(), watches.slots.len());
            slot.done.set_waker(&Waker::from(Arc::new(Bell(watches.rung.clone(), index))));
            watches.slots.push(slot);
            index
        });
        watches.open += 1;
        Watch { index, ticket: watches.slots[index].done.ticket() }
    }

    /// For the embedder's listeners. The engine's own must not count: collectives have some.
    pub(super) fn open_counted_watch(&mut self) -> Watch {
        let watch = self.open_watch();
        self.slot(&watch).is_counted = true;
        self.info.counters.begun.add(1);
        watch
    }

    pub(super) fn slot(&mut self, watch: &Watch) -> &mut Slot {
        &mut self.sender.watches.slots[watch.index]
    }

    /// Its callbacks are dropped without running.
    pub(super) fn cancel_watch(&mut self, watch: Watch) {
        self.slot(&watch).callbacks.clear();
        drop(watch);
        self.settle_watches();
    }

    /// Finishes counters at once, and leaves callbacks to the context's holder.
    #[inline]
    pub(crate) fn settle_watches(&mut self) -> usize {
        let mut settled = 0;
        while self.sender.has_work() && self.sender.watches.rung.any.load(Ordering::Relaxed) {
            self.sender.watches.next_rung().into_iter().for_each(|index| self.settle(index));
            settled += 1;
        }
        settled
    }

    #[inline(never)]
    fn settle(&mut self, index: usize) {
        let slot = &mut self.sender.watches.slots[index];
        let mut outcome = slot.done.take_error();
        if let Some(payload) = slot.region.take()
            && outcome.is_err()
        {
            // A receiver that is only taken for lost may yet read it by its NIC.
            self.engine.regions.nics.revoke(payload.as_ptr().addr(), payload.len());
        }
        match std::mem::take(&mut slot.owner) {
            Owner::Engine(buffer) => self.buffers().give(buffer),
            owner => outcome = outcome.and(contain(|| drop(owner))),
        }
        let (watches, counters) = (&mut self.sender.watches, &self.info.counters);
        let slot = &mut watches.slots[index];
        let is_unheard = slot.counters.is_empty() && slot.callbacks.is_empty();
        for ticket in slot.counters.drain(..) {
            outcome.clone().unwrap_or_else(|error| ticket.fail(error));
        }
        counters.sent.add(slot.callbacks.len());
        watches.due.extend(slot.callbacks.drain(..).map(|callback| (callback, outcome.clone())));
        counters.ended.add(std::mem::take(&mut slot.is_counted).into());
        watches.free.push(index);
        watches.open -= 1;
        match outcome {
            // Progress reports these by itself.
            Ok(()) | Err(Error::PeerLost { .. } | Error::Closed) => {}
            Err(error) if is_unheard => self.raise(error),
            Err(_) => {}
        }
    }
}
