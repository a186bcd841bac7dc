//! The second tier of handlers: the embedder's, which run after UCT's progress has returned.

use super::{Inbox, Message};
use crate::context::{Core, Loan, Needs};
use crate::engine::Handler;
use crate::error::contain;
use crate::message::check_tag;
use crate::message::format::Fate;
use crate::{Context, Result, Tag};
use std::collections::VecDeque;
use std::time::Instant;

/// The most messages that one round handles, so that handlers which feed themselves let it end.
const BATCH: usize = 1024;

#[derive(Default)]
pub(crate) struct Tags {
    /// By tag. Taken out while one runs.
    handlers: Vec<Option<Handler>>,
    version: u64,
    /// By tag: messages that have no handler.
    held: Vec<VecDeque<Message>>,
    held_count: usize,
    /// The memory that those take.
    held_bytes: usize,
    /// Those that the end of the job has dropped.
    dropped: usize,
    /// Whether one of those may still hold its sender's credit.
    holds_credit: bool,
    pub(super) handling: bool,
    /// No handler starts after this, but for the first of a round.
    pub(crate) deadline: Option<Instant>,
}

impl Tags {
    #[inline]
    pub(crate) fn is_handling(&self) -> bool {
        self.handling
    }

    #[inline]
    fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    pub(crate) fn close(&mut self, context: usize) {
        if let count @ 1.. = self.held_count + self.dropped {
            log::warn!("context {context} closes with {count} messages that nobody received");
        }
        *self = Self { handling: self.handling, ..Self::default() };
    }
}

fn footprint(message: &Message) -> usize {
    size_of::<Message>() + message.bytes.capacity()
}

/// Returns the credit of the newest messages, back to the last one that has none.
fn forgive<'a>(messages: impl DoubleEndedIterator<Item = &'a mut Message>, inbox: &mut Inbox) {
    for message in messages.rev().take_while(|message| message.acknowledgement.credit > 0) {
        inbox.return_credit(message.acknowledgement);
        message.acknowledgement.credit = 0;
    }
}

impl Core {
    /// Whether a handler or a callback could run.
    #[inline]
    pub(crate) fn has_messages_to_handle(&mut self) -> bool {
        let waiting = self.inbox().has_ready() || self.sender.watches.has_due();
        (waiting || self.tags.held_count > 0 && self.has_new_handlers()) && !self.tags.handling
    }

    #[inline]
    fn has_new_handlers(&self) -> bool {
        self.tags.version != self.engine.handlers.version()
    }

    /// Puts held messages that have a handler by now back, in front of later ones.
    #[cold]
    fn refresh_handlers(&mut self) {
        self.tags.version = self.engine.handlers.version();
        self.tags.handlers = self.engine.handlers.by_tag();
        for (held, handler) in self.tags.held.iter_mut().zip(&self.tags.handlers) {
            while let Some(message) = handler.as_ref().and_then(|_| held.pop_back()) {
                self.tags.held_bytes -= footprint(&message);
                let ready = &mut self.worker.receiver().inbox.ready;
                ready[message.priority() as usize].push_front(Box::new(message));
                self.tags.held_count -= 1;
                // It was counted as delivered, and will be again.
                self.info.counters.sent.add(1);
                self.info.counters.ended.add(1);
            }
        }
    }

    #[inline(never)]
    fn hold(&mut self, shell: Box<Message>) {
        let message = self.inbox().unbox(shell);
        let (tags, tag) = (&mut self.tags, usize::from(message.tag));
        if tags.held.len() <= tag {
            tags.held.resize_with(tag + 1, VecDeque::new);
        }
        tags.held_bytes += footprint(&message);
        tags.held[tag].push_back(message);
        (tags.held_count, tags.holds_credit) = (tags.held_count + 1, true);
        self.info.counters.begun.add(1);
    }

    /// Lets senders go on although their messages wait for `recv`: what this context waits for
    /// may be behind those. That ends at `receive_queue`, which bounds their memory.
    pub(crate) fn forgive_held(&mut self) {
        if !self.holds_too_much() && std::mem::take(&mut self.tags.holds_credit) {
            let inbox = &mut self.worker.receiver().inbox;
            self.tags.held.iter_mut().for_each(|held| forgive(held.iter_mut(), inbox));
            self.send_reports();
        }
    }

    fn holds_too_much(&self) -> bool {
        self.tags.held_bytes > self.engine.config.receive_queue
    }

    /// For the end of a job, which drops them all: their senders must be able to finish first.
    pub(crate) fn drop_excess_held(&mut self) {
        for tag in 0..self.tags.held.len() {
            while self.holds_too_much()
                && let Some(message) = self.take_held(tag, Fate::NO_ROOM)
            {
                self.buffers().give(message.into_buffer());
                self.tags.dropped += 1;
            }
        }
    }

    /// What a warning about a stalled wait should add.
    pub(crate) fn describe_held(&self) -> String {
        match self.holds_too_much() {
            true => format!(
                "; {} messages wait for `recv` and hold up their senders, so receive them or raise `receive_queue`",
                self.tags.held_count
            ),
            false => String::new(),
        }
    }

    #[inline]
    fn take_held(&mut self, tag: usize, fate: Fate) -> Option<Message> {
        let message = self.tags.held.get_mut(tag)?.pop_front()?;
        self.tags.held_count -= 1;
        self.tags.held_bytes -= footprint(&message);
        self.consume(message.acknowledgement, fate);
        self.info.counters.ended.add(1);
        Some(message)
    }

    /// Inside a handler nothing moves on from the inbox by itself.
    #[cold]
    fn take_ready(&mut self, tag: Tag) -> Option<Message> {
        let mut ready = std::mem::take(&mut self.inbox().ready);
        let found = ready.iter_mut().find_map(|queue| {
            queue.iter().position(|message| message.tag == tag).and_then(|at| queue.remove(at))
        });
        match &found {
            Some(message) => {
                self.consume(message.acknowledgement, Fate::HANDLED);
                self.info.counters.delivered.add(1);
            }
            None => {
                let waiting: usize = ready.iter().flatten().map(|message| footprint(message)).sum();
                if waiting + self.tags.held_bytes <= self.engine.config.receive_queue {
                    for queue in &mut ready {
                        forgive(queue.iter_mut().map(|it| &mut **it), self.inbox());
                    }
                }
            }
        }
        self.inbox().ready = ready;
        found.map(|shell| self.inbox().unbox(shell))
    }
}

impl Context {
    pub(crate) fn handle_messages(&mut self) -> usize {
        if self.core.has_new_handlers() {
            self.core.refresh_handlers();
        }
        let mut count = if self.core.sender.watches.has_due() { self.run_callbacks() } else { 0 };
        let handlers = std::mem::take(&mut self.core.tags.handlers);
        self.core.tags.handling = true;
        while let Some(mut message) = self.core.inbox().next_ready() {
            match handlers.get(usize::from(message.tag)) {
                Some(Some(handler)) => {
                    let acknowledgement = message.acknowledgement;
                    let ended = self.run(|context| handler(context, &mut message));
                    let arrivals = self.core.worker.receiver();
                    arrivals.inbox.recycle(message, &mut arrivals.buffers);
                    self.core.consume(
                        acknowledgement,
                        if ended { Fate::HANDLED } else { Fate::PANICKED },
                    );
                }
                _ => self.core.hold(message),
            }
            self.core.info.counters.delivered.add(1);
            count += 1;
            if count >= BATCH || self.core.tags.is_late() {
                break;
            }
        }
        self.core.tags.handling = false;
        if !self.core.closed {
            self.core.tags.handlers = handlers;
        }
        self.core.send_reports();
        count
    }

    /// Runs the completion callbacks that are due now, but none that those cause.
    #[inline(never)]
    pub(crate) fn run_callbacks(&mut self) -> usize {
        let was_handling = std::mem::replace(&mut self.core.tags.handling, true);
        let (most, mut count) = (self.core.sender.watches.due.len(), 0);
        while let Some((callback, outcome)) = self.core.sender.watches.due.pop_front() {
            self.run(|context| callback(context, outcome));
            self.core.info.counters.delivered.add(1);
            count += 1;
            if count >= most || self.core.tags.is_late() {
                break;
            }
        }
        self.core.tags.handling = was_handling;
        count
    }

    /// Runs the embedder's code. False if it panicked.
    #[inline(always)]
    pub(crate) fn run(&mut self, code: impl FnOnce(&mut Self)) -> bool {
        let core: *const Core = &*self.core;
        let outcome = contain(|| code(self));
        if !std::ptr::eq(core, &*self.core) {
            // Operations on the old one may still use the buffers of the calls below us.
            eprintln!("ferry: a handler replaced the context that it was given");
            std::process::abort();
        }
        outcome.map_err(|fault| self.core.raise(fault)).is_ok()
    }

    /// Takes a message from its handler, to read it later on any thread. An empty one stays behind.
    pub fn keep(&mut self, message: &mut Message) -> Message {
        self.hand_over(std::mem::take(message))
    }

    #[inline]
    fn hand_over(&mut self, mut message: Message) -> Message {
        message.loan = Some(Loan::new(&mut self.core));
        message
    }

    /// The next message with a tag that has no handler, if one has come. It makes no progress.
    #[inline(always)]
    pub fn try_recv(&mut self, tag: Tag) -> Result<Option<Message>> {
        check_tag(tag)?;
        let may_have_come = self.core.tags.held_count > 0 || self.core.tags.handling;
        Ok(if may_have_come { self.take_message(tag) } else { None })
    }

    fn take_message(&mut self, tag: Tag) -> Option<Message> {
        let core = &mut *self.core;
        let held = core.take_held(tag.into(), Fate::HANDLED);
        let message = held.or_else(|| core.tags.handling.then(|| core.take_ready(tag))?);
        core.send_reports();
        message.map(|message| self.hand_over(message))
    }

    /// Waits for the next message with a tag that has no handler.
    pub fn recv(&mut self, tag: Tag) -> Result<Message> {
        if self.core.has_new_handlers() && !self.core.tags.handling {
            self.core.refresh_handlers();
        }
        if let Some(Some(_)) = self.core.tags.handlers.get(check_tag(tag)?) {
            return Err(crate::Error::TagInUse { tag });
        }
        let mut found = None;
        self.wait_on(Needs::Anyone, |context| {
            if found.is_none() {
                found = context.try_recv(tag).ok().flatten();
            }
            found.is_some()
        })?;
        Ok(found.unwrap_or_default())
    }
}
