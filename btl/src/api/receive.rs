//! Messages that the embedder owns: received by their tag, or taken from their handler.

use crate::base::check_tag;
use crate::context::{Core, Needs, dispatch, wait};
use crate::endpoint::messages::message::Acknowledgement;
use crate::wire::Delivery;
use crate::{Context, Error, Message, Rank, Result, SharedContext, Tag};
use std::task::Poll;
use std::time::{Duration, Instant};

/// Runs its function when it is dropped.
struct OnDrop<F: FnMut()>(F);

impl<F: FnMut()> Drop for OnDrop<F> {
    fn drop(&mut self) {
        (self.0)();
    }
}

impl Context {
    /// Takes a message from its handler, to read it later on any thread. An empty one stays behind.
    /// To its sender it counts as handled when the handler returns, unless its payload was
    /// [left](Message::left_payload) there.
    pub fn keep(&mut self, message: &mut Message) -> Message {
        match message.left_payload() {
            Some(_) => self.defer(message),
            None => self.lend(std::mem::take(message)),
        }
    }

    /// As [`Self::keep`], but the message counts as handled only once it is dropped. Until then its
    /// sender does not reach the remote stage, has no credit back for it, and no rank is quiescent.
    /// The acknowledgement leaves with this context's next progress after the drop.
    pub fn defer(&mut self, message: &mut Message) -> Message {
        let acknowledgement = self.core.dispatcher.take_acknowledgement_of(message);
        let mut message = self.lend(std::mem::take(message));
        self.acknowledge_on_drop(&mut message, acknowledgement);
        message
    }

    #[cold]
    fn acknowledge_on_drop(&mut self, message: &mut Message, acknowledgement: Acknowledgement) {
        self.core.res().counters.begun.add(1);
        let (notifier, earlier) = (self.core.notifier.clone(), message.release.take());
        let consume = move |context: &mut Self, _| {
            context.core.endpoints.consume(acknowledgement, Delivery::HANDLED)
        };
        message.release =
            Some(Box::new((earlier, OnDrop(move || notifier.post(dispatch::callback(consume))))));
    }

    #[inline]
    fn lend(&mut self, mut message: Message) -> Message {
        let core = &mut *self.core;
        message.loan = Some(core.info.loans.lend(&mut core.endpoints.io.res.buffers));
        message
    }

    /// The next message with a tag that has no handler, if one has come. It makes no progress,
    /// unlike C's `ferry_try_recv`, so a loop calls [`Self::progress`] too.
    #[inline(always)]
    pub fn try_recv(&mut self, tag: Tag) -> Result<Option<Message>> {
        check_tag(tag).map(|_| self.find_message(tag, None))
    }

    #[inline(always)]
    fn find_message(&mut self, tag: Tag, from: Option<Rank>) -> Option<Message> {
        self.find_boxed(tag, from).map(|boxed| self.core.res().inbox.unbox(boxed))
    }

    /// Moving a message costs as much as filling it, so a wait keeps it in its box.
    #[inline(always)]
    fn find_boxed(&mut self, tag: Tag, from: Option<Rank>) -> Option<Box<Message>> {
        if self.core.dispatcher.may_have_messages() { self.take_message(tag, from) } else { None }
    }

    fn take_message(&mut self, tag: Tag, from: Option<Rank>) -> Option<Box<Message>> {
        let core = &mut *self.core;
        let mut message = core.dispatcher.take(&mut core.endpoints, tag, from)?;
        message.loan = Some(core.info.loans.lend(&mut core.endpoints.io.res.buffers));
        if message.left_payload().is_some() {
            let acknowledgement = message.acknowledgement;
            self.acknowledge_on_drop(&mut message, acknowledgement);
        }
        Some(message)
    }

    #[inline(always)]
    fn check_has_no_handler(&mut self, tag: Tag) -> Result<()> {
        let Core { dispatcher, endpoints, common, .. } = &mut *self.core;
        let has_handler =
            dispatcher.has_handler(&mut endpoints.io.res, &common.handlers, check_tag(tag)?);
        if has_handler { Err(Error::TagInUse { tag }) } else { Ok(()) }
    }

    /// Waits for the next message with a tag that has no handler.
    pub fn recv(&mut self, tag: Tag) -> Result<Message> {
        self.check_has_no_handler(tag)?;
        let mut found = None;
        self.wait_on(Needs::Anyone(Some(tag)), |context| {
            found = context.find_boxed(tag, None);
            found.is_some()
        })?;
        Ok(self.core.res().inbox.unbox(found.unwrap_or_default()))
    }

    /// As [`Self::recv`], from one rank or from any. With a rank, only the loss of that one fails it.
    /// It gives `None` once `timeout` has passed, or if the context's [waker](Self::waker) was used.
    pub fn recv_from(
        &mut self,
        from: Option<Rank>,
        tag: Tag,
        timeout: Option<Duration>,
    ) -> Result<Option<Message>> {
        self.check_has_no_handler(tag)?;
        from.map(|rank| self.core.process().peer(rank)).transpose()?;
        let (deadline, mut found) = (
            timeout.and_then(|time| Instant::now().checked_add(time)),
            self.find_message(tag, from),
        );
        if found.is_some() {
            return Ok(found);
        }
        let (ranks, mut kept) = (from.as_slice(), self.core.res().counters.begun.get());
        let what = || format!("a message with tag {tag}");
        let from_rank = Needs::Ranks { all: ranks, next: ranks, subject: Some(&what) };
        let needs = if from.is_some() { from_rank } else { Needs::Anyone(Some(tag)) };
        wait::until(self, needs, deadline, |context| {
            // The messages of other ranks are passed over again only when one has been added.
            let now = context.core.res().counters.begun.get();
            if std::mem::replace(&mut kept, now) != now || context.core.dispatcher.is_handling {
                found = context.find_message(tag, from);
            }
            found.is_some()
                || context.core.notifier.take_wake()
                || deadline.is_some_and(|it| Instant::now() >= it)
        })?;
        // A timeout that is shorter than a wait's first check must not hide a loss for ever.
        match from {
            _ if found.is_some() => Ok(found),
            Some(rank) => self.last_message_or_loss(rank, tag),
            None => self.last_message_or_any_loss(tag),
        }
    }

    fn last_message_or_any_loss(&mut self, tag: Tag) -> Result<Option<Message>> {
        self.take_fault()?;
        self.core.check_neighbours_now_and_then();
        if !self.has_unreported_loss() {
            return Ok(None);
        }
        self.core.forget_the_lost();
        match self.find_message(tag, None) {
            None => self.report_loss().map(|()| None),
            found => Ok(found),
        }
    }

    /// Fails if the rank is lost, and has left no message with this tag.
    fn last_message_or_loss(&mut self, rank: Rank, tag: Tag) -> Result<Option<Message>> {
        let (peer, peers) = (self.core.process().peer(rank)?, &self.core.process().peers);
        peers.watch(&peer);
        let Err(loss) = peer.check() else { return Ok(None) };
        let core = &mut *self.core;
        core.forget_the_lost();
        core.dispatcher.keep_arrivals(&mut core.endpoints.io.res, rank, tag);
        self.find_message(tag, Some(rank)).map(Some).ok_or(loss)
    }

    /// [`Self::recv_from`] for an executor. It makes no progress, and wakes the task when that has
    /// brought a message or a loss. A task that gives up loses no message.
    ///
    /// Without a rank it waits on, whoever is lost: the progress of the context reports that.
    pub fn poll_recv(
        &mut self,
        task: &mut std::task::Context<'_>,
        from: Option<Rank>,
        tag: Tag,
    ) -> Poll<Result<Message>> {
        self.core.process().check_open().and_then(|()| self.check_has_no_handler(tag))?;
        let found = match (self.find_message(tag, from), from) {
            (None, Some(rank)) => self.last_message_or_loss(rank, tag)?,
            (found, _) => found,
        };
        if found.is_none() {
            self.core.dispatcher.unexpected.add_task(tag, from, task.waker());
        }
        found.map_or(Poll::Pending, |message| Poll::Ready(Ok(message)))
    }
}

impl SharedContext {
    /// Waits as [`Context::poll_recv`] does, and holds no turn meanwhile.
    pub async fn recv_async(&self, from: Option<Rank>, tag: Tag) -> Result<Message> {
        std::future::poll_fn(|task| self.lock()?.poll_recv(task, from, tag)).await
    }
}
