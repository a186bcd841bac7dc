//! The general path of a message: any size, any number of receivers, with or without listeners.

use super::outbox::{Parcel, Short};
use super::route::Route;
use super::watch::{Owner, Watch};
use crate::bytes::{Buffer, Span};
use crate::context::{Counter, LinkId, PendingFrame, Ticket};
use crate::memory::DeviceRegion;
use crate::message::check_tag;
use crate::message::format::Preface;
use crate::proto::credits;
use crate::wire::{Kind, Word};
use crate::{Completion, Context, Error, MAX_HEADER, Port, Priority, Remote, RemoteAddress};
use crate::{RemoteKey, Result, Tag, Way};
use zerocopy::IntoBytes;

/// All of a message but its payload and its receivers.
#[derive(Clone, Copy)]
pub(super) struct Envelope<'a> {
    pub(super) tag: Tag,
    pub(super) header: &'a [u8],
    pub(super) priority: Option<Priority>,
    pub(super) address: Option<RemoteAddress>,
    /// It may wait for the next one.
    pub(super) more: bool,
}

impl<'a> Envelope<'a> {
    #[inline]
    pub(super) fn new(tag: Tag, header: &'a [u8]) -> Self {
        Self { tag, header, priority: None, address: None, more: false }
    }

    #[inline]
    pub(super) fn check(&self) -> Result<()> {
        if self.header.len() > MAX_HEADER {
            return Err(Error::HeaderTooLong { len: self.header.len() });
        }
        check_tag(self.tag).map(drop)
    }

    #[inline]
    pub(super) fn word(&self, kind: Kind) -> Word {
        Word::message(kind, self.tag.into(), self.header.len())
    }
}

#[inline]
pub(super) fn check_payload(payload: Span) -> Result<()> {
    DeviceRegion::allow_cpu(payload, "be a message's payload; put it, and send a message after it")
}

/// How long the payload stays where it is.
pub(super) enum Lease {
    /// Until the call returns, which waits for the transport if it may.
    Call,
    /// Until the call returns, which does not wait for the transport.
    Copy,
    /// Until the local stage.
    Local(Owner),
}

/// A message while it is handed over.
pub(super) struct Submission<'a> {
    pub(super) envelope: Envelope<'a>,
    pub(super) payload: Span,
    pub(super) lease: Lease,
    pub(super) local: Option<Watch>,
    pub(super) remote: Option<Watch>,
    /// Whether to wait for room in the queues. A handler never does.
    pub(super) waits_for_room: bool,
}

/// What the receivers of one message share.
#[derive(Default)]
struct Common {
    checksum: Option<u32>,
    offer: Option<RemoteKey>,
    /// The caller waits for the local stage.
    blocks: bool,
    /// There is one receiver.
    is_alone: bool,
}

impl<'a> Submission<'a> {
    pub(super) fn new(envelope: Envelope<'a>, payload: &[u8], lease: Lease) -> Self {
        let payload = Span::of(payload);
        Self { envelope, payload, lease, local: None, remote: None, waits_for_room: true }
    }
}

impl Context {
    /// A message that is refused tells no listener. Once it is accepted, failures go to its
    /// listeners, or are returned if it has none.
    ///
    /// # Safety
    /// The payload is readable, and is not written, for as long as the lease says.
    #[inline(never)]
    pub(super) unsafe fn submit(&mut self, to: &[Port], mut message: Submission<'_>) -> Result<()> {
        let is_heard = message.local.is_some() || message.remote.is_some();
        if let Err(error) = self.admit(to, &mut message) {
            let watches = [message.local, message.remote].into_iter().flatten();
            watches.for_each(|watch| self.core.cancel_watch(watch));
            return Err(error);
        }
        let may_block = !self.core.tags.is_handling() || to.iter().any(|port| port.is_service());
        let blocks = matches!(message.lease, Lease::Call) && may_block && !message.envelope.more;
        let (mut common, mut outcome) =
            (Common { blocks, is_alone: to.len() == 1, ..Common::default() }, Ok(()));
        for &port in to {
            // SAFETY: the caller's promise.
            let sent = self
                .core
                .link(port)
                .and_then(|id| unsafe { self.send_on(id, &mut message, &mut common) });
            match sent {
                Err(error) if is_heard => self.local_watch(&mut message).ticket.clone().fail(error),
                sent => outcome = outcome.and(sent),
            }
        }
        let Submission { local, remote, lease, .. } = message;
        let owner = if let Lease::Local(owner) = lease { owner } else { Owner::Caller };
        let Some(local) = local else {
            if let Owner::Engine(buffer) = owner {
                self.core.buffers().give(buffer);
            }
            drop(remote);
            self.core.settle_watches();
            return outcome;
        };
        let slot = self.core.slot(&local);
        slot.owner = owner;
        // The remote stage follows the local one, and shares its failure.
        slot.counters.extend(remote.map(|remote| remote.ticket));
        if !blocks {
            drop(local);
            self.core.settle_watches();
            return outcome;
        }
        let waited = self.blocking(|context, done| {
            context.core.slot(&local).counters.push(done.ticket());
            drop(local);
            context.core.settle_watches();
            Ok(())
        });
        if is_heard { Ok(()) } else { outcome.and(waited) }
    }

    /// Checks the arguments, and waits for room.
    fn admit(&mut self, to: &[Port], message: &mut Submission<'_>) -> Result<()> {
        let (envelope, len) = (&mut message.envelope, message.payload.len);
        envelope.check()?;
        check_payload(message.payload)?;
        if let Some(address) = envelope.address.filter(|_| self.engine().config.checksum) {
            address.key().kind().allow_cpu("be summed by its receiver; set `checksum=off`")?;
        }
        for &port in to {
            match self.core.link(port) {
                Ok(_) | Err(Error::PeerLost { .. }) => {}
                Err(error) => return Err(error),
            }
            if let Some(address) = envelope.address {
                address.check_room(len)?;
                if self.engine().peer(port.rank)?.record.engine_id != address.key().engine {
                    let cure = "send the message to the rank that owns the region";
                    return Err(Error::Invalid(format!(
                        "the address is not rank {}'s; {cure}",
                        port.rank
                    )));
                }
            }
        }
        let priority = self.core.priority_of(envelope, len);
        envelope.priority = Some(priority);
        if message.waits_for_room && !self.core.tags.is_handling() {
            self.wait_for_operations(|context| !context.core.is_congested(to, priority));
        }
        Ok(())
    }

    fn local_watch<'m>(&mut self, message: &'m mut Submission<'_>) -> &'m Watch {
        message.local.get_or_insert_with(|| self.core.open_watch())
    }

    /// Makes the payload last until the local stage, and returns a ticket for that.
    unsafe fn lease(&mut self, message: &mut Submission<'_>, common: &Common) -> Result<Ticket> {
        if !common.blocks && !matches!(message.lease, Lease::Local(_)) {
            let mut copy = self.core.buffer_for(message.payload.len)?;
            // SAFETY: the caller's promise.
            unsafe { copy.push_span(message.payload) };
            (message.payload, message.lease) =
                (Span::of(copy.bytes()), Lease::Local(Owner::Engine(copy)));
        }
        Ok(self.local_watch(message).ticket.clone())
    }

    unsafe fn send_on(
        &mut self,
        id: LinkId,
        message: &mut Submission<'_>,
        common: &mut Common,
    ) -> Result<()> {
        self.core.links[id].check()?;
        let (envelope, len) = (message.envelope, message.payload.len);
        let mut route = self.route(id, &envelope, len)?;
        let (mut ticket, mut put, mut flags) = (None, None, 0);
        // SAFETY: the caller's promise, which a lease extends until the ticket is finished.
        unsafe {
            match &route {
                Route::Short => {}
                Route::Frames => ticket = Some(self.lease(message, common)?),
                Route::Offer => {
                    ticket = Some(self.lease(message, common)?);
                    common.offer = common.offer.or_else(|| self.expose_payload(message));
                    // Memory that cannot be registered can still be copied.
                    route = if common.offer.is_some() { Route::Offer } else { Route::Frames };
                }
                Route::Put(region) => put = self.put_payload(region, message, common)?,
            }
        }
        let offer = common.offer.filter(|_| matches!(route, Route::Offer));
        let handled = message.remote.as_ref().map(|remote| remote.ticket.clone());
        let (is_service, lane) = (self.core.links[id].is_to_service(), self.core.links[id].lane);
        let is_checked = self.engine().config.checksum && !is_service;
        // SAFETY: the caller's promise; the span is not null, even if it is empty.
        let payload = unsafe { std::slice::from_raw_parts(message.payload.ptr, len) };
        let sum = || crc32c::crc32c_append(crc32c::crc32c(envelope.header), payload);
        for (flag, is_set) in [
            (Preface::ADDRESSED, envelope.address.is_some()),
            (Preface::OFFERED, offer.is_some()),
            (Preface::PUT, matches!(route, Route::Put(_))),
            (Preface::CHECKED, is_checked),
            (Preface::TRACKED, handled.is_some()),
            (Preface::IDLE, offer.is_some() && common.blocks && common.is_alone),
            (Preface::AWAITED, offer.is_some() && common.blocks),
        ] {
            flags |= if is_set { flag } else { 0 };
        }
        let preface = Preface {
            len: len as u64,
            token: self.core.track(
                id,
                ticket.take_if(|_| offer.is_some()).map(|it| (it, message.payload)),
                handled,
            ),
            checksum: if is_checked { *common.checksum.get_or_insert_with(sum) } else { 0 },
            flags,
        };
        let is_split = envelope.header.len() + len > self.core.fragment_size(id);
        let (word, head) = self.head(&envelope, (flags != 0 || is_split).then_some(preface), offer);
        let cost = self.core.count_message(id, envelope.header.len() + len);
        let priority = envelope.priority.unwrap_or_default();

        if matches!(route, Route::Short) || matches!(route, Route::Put(_)) && put.is_none() {
            let payload = if matches!(route, Route::Short) { payload } else { &[] };
            let short = Short { word, priority, head: head.bytes(), payload, cost };
            if envelope.more || !self.core.send_short(id, short) {
                let ticket = common.blocks.then(|| self.local_watch(message).ticket.clone());
                self.core.queue_short(id, short, ticket);
            }
            self.core.buffers().give(head);
        } else {
            let tail = if matches!(route, Route::Frames) { message.payload } else { Span::EMPTY };
            if offer.is_some() || is_split && tail.len > 0 {
                let counter =
                    if offer.is_some() { Counter::Rendezvous } else { Counter::Fragmented };
                self.core.info.counters.note(lane, counter);
            }
            if put.is_some() && common.blocks {
                ticket = Some(self.local_watch(message).ticket.clone());
            }
            let (frame, after) =
                (PendingFrame { word, head, tail, ticket }, put.map(|put| (put, preface.token)));
            // SAFETY: the lease covers the tail.
            unsafe { self.core.queue(id, priority, Parcel { frame, cost, messages: 1, after }) };
        }
        self.core.after_queueing(id, envelope.more);
        Ok(())
    }

    fn head(
        &mut self,
        envelope: &Envelope<'_>,
        preface: Option<Preface>,
        offer: Option<RemoteKey>,
    ) -> (Word, Buffer) {
        let mut head = self.core.buffers().take();
        preface.inspect(|preface| head.push(preface.as_bytes()));
        envelope.address.inspect(|address| head.push(address.as_bytes()));
        offer.inspect(|key| head.push(key.as_bytes()));
        head.push(envelope.header);
        (envelope.word(if preface.is_some() { Kind::First } else { Kind::Message }), head)
    }

    /// # Safety
    /// The payload is leased.
    unsafe fn expose_payload(&mut self, message: &mut Submission<'_>) -> Option<RemoteKey> {
        let Span { ptr, len } = message.payload;
        // SAFETY: only receivers learn the key, they only read, and the region ends with the lease.
        let region = unsafe { self.engine().register_briefly(ptr.cast_mut(), len) };
        let region = region.inspect_err(|error| log::debug!("a payload goes in frames: {error}"));
        let watch = self.local_watch(message);
        Some(self.core.slot(watch).region.insert(region.ok()?).key())
    }

    /// Returns what tells when the payload is there, unless it is already.
    unsafe fn put_payload(
        &mut self,
        region: &Remote,
        message: &mut Submission<'_>,
        common: &Common,
    ) -> Result<Option<Completion>> {
        let (offset, len) =
            (message.envelope.address.map_or(0, |it| it.offset()), message.payload.len);
        // SAFETY: the caller's promise; a put that does not end at once holds the lease open.
        unsafe {
            match self.way(region, len) {
                Way::Mapped => self.start_put(region, offset, message.payload.ptr, len, None)?,
                Way::Copy if self.copy_to(region, offset, message.payload.ptr, len)? => {}
                _ => {
                    let (lease, put) = (self.lease(message, common)?, self.core.open_watch());
                    let (slot, is_there) = (self.core.slot(&put), Completion::new());
                    slot.counters.extend([lease, is_there.ticket()]);
                    let done = slot.done.clone();
                    let started =
                        self.start_put(region, offset, message.payload.ptr, len, Some(&done));
                    self.start_flush(Some(region.rank()), &done);
                    started.unwrap_or_else(|error| put.ticket.fail(error));
                    return Ok(Some(is_there));
                }
            }
        }
        Ok(None)
    }
}

impl crate::context::Core {
    /// Returns the credit that it takes. Collectives limit themselves.
    #[inline]
    pub(super) fn count_message(&self, id: LinkId, len: usize) -> usize {
        let (link, counters) = (&self.links[id], &self.info.counters);
        counters.operation(link.lane, Counter::Messages, len);
        counters.sent.add(usize::from(!link.is_to_service()));
        self.cost_on(id, len)
    }

    #[inline]
    pub(super) fn cost_on(&self, id: LinkId, len: usize) -> usize {
        if self.links[id].is_to_service() { 0 } else { credits::cost(len) }
    }

    fn after_queueing(&mut self, id: LinkId, more: bool) {
        if !more {
            self.feed(id);
        } else if self.links[id].outbox.parcels > 1 || self.links[id].is_backed_up() {
            // Room and credit show only in a turn, and a stream of such messages makes no other.
            if self.turn() > 0 {
                self.engine.sleepers.wake(self.info.id);
            }
        }
        if self.tags.is_handling() && self.is_crowded(id) {
            self.ask_to_pause(id);
        }
    }
}
