//! Running the embedder's handlers and callbacks, and acknowledging the messages that it is done with.

use super::handlers::{Handler, Handlers};
use super::notifier::Notifier;
use super::unexpected::Unexpected;
use super::{Context, Core};
use crate::base::error::contain;
use crate::base::report;
use crate::base::{Rank, Result, Tag};
use crate::endpoint::messages::message::Acknowledgement;
use crate::endpoint::{Callback, Endpoints, Message, Process, Resources};
use crate::wire::Delivery;
use std::time::Instant;

/// The most messages that one round handles, so that handlers which feed themselves let it end.
const BATCH: usize = 1024;

#[derive(Default)]
pub(crate) struct Dispatcher {
    /// By tag. They are taken out while one runs.
    handlers: Vec<Option<Handler>>,
    version: u64,
    pub(crate) unexpected: Unexpected,
    /// Those that the end of the job has dropped.
    dropped: usize,
    /// Whether one of those may still hold its sender's credit.
    holds_credit: bool,
    pub(crate) is_handling: bool,
    /// That of the message whose handler runs, unless the handler has put it off.
    current: Acknowledgement,
    /// Whether a callback that tells the listeners of losses is due.
    pub(super) tells_of_losses: bool,
    /// No handler starts after this, but for the first of a round.
    pub(crate) deadline: Option<Instant>,
}

/// Returns the credit of the newest messages, back to the last one that has none.
fn return_credit_of<'a>(
    messages: impl DoubleEndedIterator<Item = &'a mut Message>,
    endpoints: &mut Endpoints,
) {
    for message in messages.rev().take_while(|message| message.acknowledgement.credit > 0) {
        endpoints.consume(message.acknowledgement.take_credit(), Delivery::HANDLED);
    }
}

impl Dispatcher {
    #[inline]
    pub(super) fn has_work(
        &self,
        res: &Resources,
        handlers: &Handlers,
        notifier: &Notifier,
    ) -> bool {
        let is_waiting =
            res.inbox.has_ready() || !res.callbacks.is_empty() || notifier.has_callbacks();
        (is_waiting || self.unexpected.len() > 0 && self.version != handlers.version())
            && !self.is_handling
    }

    #[inline]
    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Whether the tag has a handler, as far as a context that is running none can tell.
    pub(crate) fn has_handler(
        &mut self,
        res: &mut Resources,
        handlers: &Handlers,
        tag: usize,
    ) -> bool {
        if !self.is_handling {
            self.refresh(res, handlers);
        }
        self.handlers.get(tag).is_some_and(Option::is_some)
    }

    #[inline]
    fn refresh(&mut self, res: &mut Resources, handlers: &Handlers) {
        if self.version != handlers.version() {
            self.take_new_handlers(res, handlers);
        }
    }

    /// Puts the messages that have a handler by now back, in front of later ones.
    #[cold]
    fn take_new_handlers(&mut self, res: &mut Resources, handlers: &Handlers) {
        self.version = handlers.version();
        self.handlers = handlers.by_tag();
        for tag in
            self.unexpected.tags().filter(|&tag| matches!(self.handlers.get(tag), Some(Some(_))))
        {
            for message in self.unexpected.take_all(tag, |_| true).into_iter().rev() {
                res.inbox.ready[message.priority() as usize].push_front(message);
                // It was counted as delivered, and will be again.
                res.counters.sent.add(1);
                res.counters.ended.add(1);
            }
        }
    }

    #[inline(never)]
    fn keep(&mut self, res: &mut Resources, boxed: Box<Message>) {
        self.unexpected.push(boxed);
        self.holds_credit = true;
        res.counters.begun.add(1);
    }

    /// Keeps the messages of a rank with a tag that has no handler, without waiting for their turn.
    pub(crate) fn keep_arrivals(&mut self, res: &mut Resources, rank: Rank, tag: Tag) {
        self.keep_where(res, |message| (message.source().rank, message.tag()) == (rank, tag));
    }

    /// Leaves the messages of disowned peers to [`Self::drop_orphans`]. Until then a holder may come, whose
    /// handlers get them back.
    pub(super) fn keep_orphans(&mut self, res: &mut Resources) {
        let process = res.process.clone();
        self.keep_where(res, |message| process.peers.is_disowned(message.source().rank));
        self.version = u64::MAX;
    }

    fn keep_where(&mut self, res: &mut Resources, is_kept: impl Fn(&Message) -> bool) {
        for class in 0..res.inbox.ready.len() {
            for message in std::mem::take(&mut res.inbox.ready[class]) {
                if is_kept(&message) {
                    self.keep(res, message);
                    res.counters.delivered.add(1);
                } else {
                    res.inbox.ready[class].push_back(message);
                }
            }
        }
    }

    fn is_full(&self, process: &Process) -> bool {
        self.unexpected.bytes() > process.config.receive_queue
    }

    /// Lets senders go on although their messages wait for `recv`: what this context waits for may
    /// be behind those. That ends at `receive_queue`, which bounds their memory.
    pub(super) fn return_credit(&mut self, endpoints: &mut Endpoints) {
        if !self.is_full(&endpoints.io.res.process) && std::mem::take(&mut self.holds_credit) {
            self.unexpected.each_queue().for_each(|messages| {
                return_credit_of(messages.iter_mut().map(|it| &mut **it), endpoints)
            });
            endpoints.send_reports();
        }
    }

    /// For the end of a job, which drops them all: their senders must be able to finish first.
    pub(super) fn drop_excess(&mut self, endpoints: &mut Endpoints) {
        for tag in self.unexpected.tags() {
            while self.is_full(&endpoints.io.res.process)
                && let Some(message) = self.unexpected.take(tag, None)
            {
                discard(endpoints, *message);
                self.dropped += 1;
            }
        }
    }

    /// Drops the messages of clients that have gone and of peers that were removed, once nothing with
    /// their tag has been received for a second.
    pub(super) fn drop_orphans(&mut self, endpoints: &mut Endpoints) {
        let process = endpoints.io.res.process.clone();
        for tag in self.unexpected.idle_tags() {
            let orphans =
                self.unexpected.take_all(tag, |it| process.peers.is_disowned(it.source().rank));
            orphans.into_iter().for_each(|message| discard(endpoints, *message));
        }
    }

    /// What a warning about a stalled wait should add.
    pub(super) fn describe(&self, process: &Process) -> String {
        let cure = "hold up their senders, so receive them or raise `receive_queue`";
        if self.is_full(process) {
            format!("; {} messages wait for `recv` and {cure}", self.unexpected.len())
        } else {
            String::new()
        }
    }

    /// Whether [`Self::take`] could find anything.
    #[inline(always)]
    pub(crate) fn may_have_messages(&self) -> bool {
        self.unexpected.len() > 0 || self.is_handling
    }

    /// The next message with a tag that has no handler, from one rank or any. It is acknowledged, unless
    /// its sender still has the payload.
    #[inline(always)]
    pub(crate) fn take(
        &mut self,
        endpoints: &mut Endpoints,
        tag: Tag,
        from: Option<Rank>,
    ) -> Option<Box<Message>> {
        let kept = self
            .unexpected
            .take(tag.into(), from)
            .inspect(|_| endpoints.io.res.counters.ended.add(1));
        let message = kept
            .or_else(|| self.is_handling.then(|| self.take_from_inbox(endpoints, tag, from))?);
        if let Some(message) = message.as_ref().filter(|it| it.left_payload().is_none()) {
            endpoints.consume(message.acknowledgement, Delivery::HANDLED);
        }
        endpoints.send_reports();
        message
    }

    /// The caller acknowledges the message whose handler runs, in place of that one's return. Any
    /// other has been acknowledged already, or will be when it is dropped.
    pub(crate) fn take_acknowledgement_of(&mut self, message: &Message) -> Acknowledgement {
        let is_lent = message.loan.is_some();
        if is_lent { Acknowledgement::default() } else { std::mem::take(&mut self.current) }
    }

    /// Inside a handler nothing moves on from the inbox by itself.
    #[cold]
    fn take_from_inbox(
        &mut self,
        endpoints: &mut Endpoints,
        tag: Tag,
        from: Option<Rank>,
    ) -> Option<Box<Message>> {
        let mut ready = std::mem::take(&mut endpoints.io.res.inbox.ready);
        let found = ready.iter_mut().find_map(|queue| {
            queue.remove(queue.iter().position(|it| {
                it.tag() == tag && from.is_none_or(|rank| rank == it.source().rank)
            })?)
        });
        let bytes = || {
            self.unexpected.bytes() + ready.iter().flatten().map(|it| it.footprint()).sum::<usize>()
        };
        if found.is_some() {
            endpoints.io.res.counters.delivered.add(1);
        } else if bytes() <= endpoints.io.res.process.config.receive_queue {
            ready.iter_mut().for_each(|queue| {
                return_credit_of(queue.iter_mut().map(|it| &mut **it), endpoints)
            });
        }
        endpoints.io.res.inbox.ready = ready;
        found
    }

    pub(super) fn close(&mut self, context: usize) {
        self.unexpected.wake_all_tasks();
        if let count @ 1.. = self.unexpected.len() + self.dropped {
            report::warning(format_args!(
                "context {context} closes with {count} messages that nobody received"
            ));
        }
        *self = Self { is_handling: self.is_handling, ..Self::default() };
    }
}

fn discard(endpoints: &mut Endpoints, message: Message) {
    endpoints.consume(message.acknowledgement, Delivery::NO_ROOM);
    endpoints.io.res.counters.ended.add(1);
    // The destructor of a landing is the embedder's.
    contain(|| drop(message)).unwrap_or_else(|panic| endpoints.io.res.raise(panic));
}

/// Returns the number of handlers and callbacks that have run.
pub(super) fn run_handlers(context: &mut Context) -> usize {
    let Core { dispatcher, endpoints, common, notifier, .. } = &mut *context.core;
    dispatcher.refresh(&mut endpoints.io.res, &common.handlers);
    let mut count = if endpoints.io.res.callbacks.is_empty() && !notifier.has_callbacks() {
        0
    } else {
        run_callbacks(context)
    };
    let handlers = std::mem::take(&mut context.core.dispatcher.handlers);
    context.core.dispatcher.is_handling = true;
    while let Some(mut message) = context.core.res().inbox.pop() {
        if let Some(Some(handler)) = handlers.get(usize::from(message.tag())) {
            context.core.dispatcher.current = message.acknowledgement;
            let has_returned = run(context, |context| handler(context, &mut message));
            let res = context.core.res();
            res.inbox.recycle(message, &mut res.buffers);
            let acknowledgement = std::mem::take(&mut context.core.dispatcher.current);
            context.core.endpoints.consume(
                acknowledgement,
                if has_returned { Delivery::HANDLED } else { Delivery::PANICKED },
            );
        } else {
            let core = &mut *context.core;
            core.dispatcher.keep(&mut core.endpoints.io.res, message);
        }
        context.core.res().counters.delivered.add(1);
        count += 1;
        if count >= BATCH || context.core.dispatcher.is_late() {
            break;
        }
    }
    let core = &mut *context.core;
    core.dispatcher.is_handling = false;
    if !core.is_closed {
        core.dispatcher.handlers = handlers;
    }
    core.endpoints.send_reports();
    count
}

pub(crate) fn callback(code: impl FnOnce(&mut Context, Result<()>) + Send + 'static) -> Callback {
    Box::new(|context, outcome| {
        code(context.downcast_mut().expect("only a context runs callbacks"), outcome)
    })
}

/// Runs the callbacks that are due now, but none that those cause.
#[inline(never)]
pub(super) fn run_callbacks(context: &mut Context) -> usize {
    let Core { notifier, endpoints, .. } = &mut *context.core;
    for callback in
        notifier.has_callbacks().then(|| notifier.take_callbacks()).into_iter().flatten()
    {
        let res = &mut endpoints.io.res;
        res.callbacks.push_back((callback, Ok(())));
        res.counters.sent.add(1);
        res.counters.ended.add(1);
    }
    let was_handling = std::mem::replace(&mut context.core.dispatcher.is_handling, true);
    let (most, mut count) = (context.core.res().callbacks.len(), 0);
    while let Some((callback, outcome)) = context.core.res().callbacks.pop_front() {
        run(context, |context| callback(context, outcome));
        context.core.res().counters.delivered.add(1);
        count += 1;
        if count >= most || context.core.dispatcher.is_late() {
            break;
        }
    }
    context.core.dispatcher.is_handling = was_handling;
    count
}

/// Makes the calls that are owed for losses, each after the context has acted on that loss and has
/// handled that peer's last messages. The rest are made later.
pub(super) fn tell_loss_listeners(context: &mut Context) {
    context.core.dispatcher.tells_of_losses = false;
    loop {
        let core = &mut *context.core;
        core.forget_the_lost();
        let is_due = |rank| !core.endpoints.io.res.inbox.has_any_from(rank);
        let Some((callback, (rank, error))) = core.common.loss_listeners.take_call(is_due) else {
            return;
        };
        callback.upgrade().inspect(|callback| (callback.call)(context, rank, &error));
    }
}

/// Runs the embedder's code. False if it panicked.
#[inline(always)]
pub(super) fn run(context: &mut Context, code: impl FnOnce(&mut Context)) -> bool {
    let core: *const Core = &*context.core;
    let outcome = contain(|| code(context));
    if !std::ptr::eq(core, &*context.core) {
        // Operations on the old one may still use the buffers of the calls below us.
        eprintln!("ferry: a handler replaced the context that it was given");
        std::process::abort();
    }
    outcome.map_err(|fault| context.core.res().raise(fault)).is_ok()
}
