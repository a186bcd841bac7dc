//! Sending and handling active messages: a tag, a header and a payload, in order between each pair of contexts.

use crate::base::bytes::Span;
use crate::base::{ANY_TAG, check_tag, fork};
use crate::context::Core;
use crate::endpoint::messages::outgoing::{self, Envelope, Lease, Outgoing};
use crate::{Announcement, Context, Engine, Error, Landing, Message, Port, Posted, Result, Tag};
use std::sync::Arc;

fn handlers_place(tag: Tag) -> Result<usize> {
    if tag == ANY_TAG { Ok(tag.into()) } else { check_tag(tag) }
}

impl Engine {
    /// Runs `handler` for each message with this tag, on the thread that progresses the context
    /// it was sent to. Messages that came earlier were kept, and are handled first.
    ///
    /// A handler may send, put, get and wait, but no other handler of its context runs meanwhile.
    /// A panic in it comes out of [`Context::progress`] as an error.
    ///
    /// With [`ANY_TAG`](crate::ANY_TAG) it gets every tag that has no other handler, so nothing is left for
    /// [`Context::recv`].
    pub fn on(
        &self,
        tag: Tag,
        handler: impl Fn(&mut Context, &mut Message) + Send + Sync + 'static,
    ) -> Result<()> {
        self.process().check_open()?;
        let is_inserted = self.0.common.handlers.insert(handlers_place(tag)?, Arc::new(handler));
        if is_inserted { Ok(()) } else { Err(Error::TagInUse { tag }) }
    }

    /// Lets `placer` say where each payload of 4 KiB or more with this tag lands, from now on and in
    /// place of an earlier placer. With `None` it lands in a buffer of the engine. A landing that is
    /// too short fails the message at both ends.
    ///
    /// It runs inside a lane's progress, on any thread: it must not block or call into the engine.
    pub fn place(
        &self,
        tag: Tag,
        placer: impl Fn(&Announcement<'_>) -> Option<Landing> + Send + Sync + 'static,
    ) -> Result<()> {
        self.process().check_open().and(check_tag(tag))?;
        self.process().placers.set(tag, Some(Arc::new(placer)));
        Ok(())
    }

    /// Frees a tag of its handler and placer. A context that is handling messages right now may
    /// finish its batch.
    pub fn remove_handler(&self, tag: Tag) -> Result<()> {
        self.0.common.handlers.remove(fork::check().and(handlers_place(tag))?);
        self.process().placers.set(tag, None);
        Ok(())
    }
}

impl Context {
    /// Sends a message, and waits until the transport or the receiver has all of it. Inside a
    /// handler it does not wait, but queues a copy of what cannot leave at once.
    #[inline]
    pub fn send(
        &mut self,
        to: impl Into<Port>,
        tag: Tag,
        header: &[u8],
        payload: &[u8],
    ) -> Result<()> {
        let to = to.into();
        if outgoing::try_send(&mut self.core.endpoints, to, &Envelope::new(tag, header), payload) {
            return Ok(());
        }
        self.send_slowly(to, tag, header, payload)
    }

    #[inline(never)]
    fn send_slowly(&mut self, to: Port, tag: Tag, header: &[u8], payload: &[u8]) -> Result<()> {
        // SAFETY: the payload outlives the call.
        self.submit(
            &[to],
            unsafe {
                Outgoing::new(Envelope::new(tag, header), Span::of(payload), Lease::Blocking)
            },
            true,
        )
    }

    /// Sends a message without waiting. The buffers are free when it returns.
    #[inline]
    pub fn post(
        &mut self,
        to: impl Into<Port>,
        tag: Tag,
        header: &[u8],
        payload: &[u8],
    ) -> Result<Posted> {
        let to = to.into();
        if outgoing::try_send(&mut self.core.endpoints, to, &Envelope::new(tag, header), payload) {
            return Ok(Posted::Done);
        }
        self.post_slowly(to, tag, header, payload)
    }

    #[inline(never)]
    fn post_slowly(&mut self, to: Port, tag: Tag, header: &[u8], payload: &[u8]) -> Result<Posted> {
        let (envelope, endpoints) = (Envelope::new(tag, header), &mut self.core.endpoints);
        let id = envelope.check().and_then(|()| endpoints.to(to))?;
        if outgoing::is_congested(
            endpoints,
            &[to],
            envelope.priority_for(&endpoints.io.res, payload.len()),
        ) {
            return Ok(Posted::Busy);
        }
        // SAFETY: the payload outlives the call.
        let message = unsafe { Outgoing::new(envelope, Span::of(payload), Lease::Copy) };
        self.submit(&[to], message, false)?;
        let endpoint = &self.core.endpoints[id];
        endpoint
            .link
            .check()
            .map(|()| if endpoint.has_unsent() { Posted::Queued } else { Posted::Done })
    }

    /// The general path of a message. One that is refused tells no listener. Once it is accepted,
    /// failures go to its listeners, or are returned if it has none.
    #[inline(never)]
    pub(super) fn submit(
        &mut self,
        to: &[Port],
        mut message: Outgoing<'_>,
        waits_for_room: bool,
    ) -> Result<()> {
        let (is_handling, more) = (self.core.dispatcher.is_handling, message.envelope.more);
        let admitted = message.check(&mut self.core.endpoints, to).and_then(|priority| {
            match waits_for_room && !is_handling {
                true => {
                    self.retry(|endpoints| Ok(!outgoing::is_congested(endpoints, to, priority)))
                }
                false => Ok(()),
            }
        });
        if let Err(error) = admitted {
            message
                .local
                .into_iter()
                .chain(message.remote)
                .for_each(|stage| super::builder::cancel(self, stage));
            return Err(error);
        }
        // Only a collective may wait inside a handler, since the service context takes its messages.
        let may_block = !more && (!is_handling || to.iter().any(|port| port.is_service()));
        if !may_block && matches!(message.lease, Lease::Blocking) {
            message.lease = Lease::Copy;
        }
        let is_heard = message.local.is_some() || message.remote.is_some();
        let (mut outcome, local) = message.send(&mut self.core.endpoints, to, is_handling);
        if let Some(local) = local {
            outcome = outcome.and(self.wait_for_others(&local));
            let completions = &mut self.core.res().completions;
            outcome = outcome.and(if is_heard { Ok(()) } else { completions.take_error(&local) });
            completions.listeners(&local).is_awaited = true;
            completions.finish(local, Ok(()));
            self.core.endpoints.settle();
        }
        let Core { endpoints, .. } = &*self.core;
        let is_backed_up = |port: &Port| {
            endpoints.table.find(*port).is_some_and(|id| endpoints[id].link.queue.len() > 1)
        };
        if more && to.iter().any(is_backed_up) {
            // Room and credit show only in progress, and a stream of such messages makes no other.
            self.core.drive();
        }
        outcome
    }
}
