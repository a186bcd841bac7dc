//! The second tier of handlers: the embedder's, which run after UCT's progress has returned.

use super::{Message, Tag, check_tag};
use crate::context::{Core, Needs};
use crate::engine::Handler;
use crate::error::contain;
use crate::{Context, Result};
use std::collections::VecDeque;

/// The most messages that one round handles, so that handlers which feed themselves let it end.
const BATCH: usize = 256;

#[derive(Default)]
pub(crate) struct Tags {
    /// By tag. Taken out while one runs.
    handlers: Vec<Option<Handler>>,
    version: u64,
    /// By tag: messages that have no handler.
    held: Vec<VecDeque<Message>>,
    held_count: usize,
    handling: bool,
}

impl Tags {
    #[inline]
    pub(crate) fn is_handling(&self) -> bool {
        self.handling
    }

    fn hold(&mut self, message: Message) {
        let tag = usize::from(message.tag);
        if self.held.len() <= tag {
            self.held.resize_with(tag + 1, VecDeque::new);
        }
        self.held[tag].push_back(message);
        self.held_count += 1;
    }

    fn take_held(&mut self, tag: usize) -> Option<Message> {
        self.held.get_mut(tag)?.pop_front().inspect(|_| self.held_count -= 1)
    }

    pub(crate) fn close(&mut self, context: usize) {
        if self.held_count > 0 {
            log::warn!(
                "context {context} closes with {} messages that nobody received",
                self.held_count
            );
        }
        *self = Self { handling: self.handling, ..Self::default() };
    }
}

impl Core {
    #[inline]
    pub(crate) fn has_messages_to_handle(&mut self) -> bool {
        let arrived = !self.worker.receiver().inbox.whole.is_empty();
        (arrived || self.tags.held_count > 0 && self.has_new_handlers()) && !self.tags.handling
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
                self.worker.receiver().inbox.whole.push_front(message);
                self.tags.held_count -= 1;
                // It was counted as delivered, and will be again.
                self.card.counters.sent.add(1);
            }
        }
    }
}

impl Context {
    pub(crate) fn handle_messages(&mut self) -> usize {
        if self.core.has_new_handlers() {
            self.core.refresh_handlers();
        }
        let handlers = std::mem::take(&mut self.core.tags.handlers);
        self.core.tags.handling = true;
        let mut count = 0;
        while let Some(message) = self.core.worker.receiver().inbox.pop() {
            match handlers.get(usize::from(message.tag)) {
                Some(Some(handler)) => self.run(handler, message),
                _ => self.core.tags.hold(message),
            }
            self.core.card.counters.delivered.add(1);
            count += 1;
            if count == BATCH {
                break;
            }
        }
        self.core.tags.handling = false;
        if !self.core.closed {
            self.core.tags.handlers = handlers;
        }
        count
    }

    #[inline]
    fn run(&mut self, handler: &Handler, mut message: Message) {
        let core: *const Core = &*self.core;
        let outcome = contain(|| handler(self, &mut message));
        if !std::ptr::eq(core, &*self.core) {
            // Operations on the old one may still use the buffers of the calls below us.
            eprintln!("ferry: a handler replaced the context that it was given");
            std::process::abort();
        }
        if let Err(fault) = outcome {
            self.core.fault.get_or_insert(fault);
        }
        self.core.buffers().give(message.into_buffer());
    }

    /// Takes a message from its handler, to read it later on any thread. An empty one stays behind.
    pub fn keep(&mut self, message: &mut Message) -> Message {
        self.hand_over(std::mem::take(message))
    }

    fn hand_over(&mut self, mut message: Message) -> Message {
        if let Some(returned) = self.core.card.take_back() {
            self.core.buffers().give(returned);
        }
        message.home = Some(self.core.card.clone());
        message
    }

    /// The next message with a tag that has no handler, if one has come. It makes no progress.
    pub fn try_recv(&mut self, tag: Tag) -> Result<Option<Message>> {
        let held = self.core.tags.take_held(check_tag(tag)?);
        let message = held.or_else(|| {
            // Inside a handler nothing moves on from the inbox by itself.
            let handling = self.core.tags.handling;
            let inbox = &mut self.core.worker.receiver().inbox.whole;
            let place = handling.then(|| inbox.iter().position(|message| message.tag == tag))??;
            inbox.remove(place).inspect(|_| self.core.card.counters.delivered.add(1))
        });
        Ok(message.map(|message| self.hand_over(message)))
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
