//! Sending a message. One that fits a frame travels in one, alone or in a batch. A longer one travels
//! in fragments, or is read by its receiver, or is put at its address and then announced.

use crate::base::bytes::{Buffer, Span};
use crate::base::counters::Counter;
use crate::base::{
    Direction, Error, MAX_HEADER, MAX_TAG, Port, Priority, Result, Tag, check_tag, fork,
};
use crate::device;
use crate::endpoint::link::Link;
use crate::endpoint::rma::backlog::{self, Block, Blocks, Work};
use crate::endpoint::rma::direct;
use crate::endpoint::way::{self, Route};
use crate::endpoint::{Endpoint, EndpointId, Endpoints, Io, Payload, Remote, Resources};
use crate::memory::Region;
use crate::proto::completions::Hold;
use crate::proto::credits;
use crate::proto::queue::Item;
use crate::wire::{Kind, Preamble, RemoteAddress, RemoteKey, Word};
use zerocopy::IntoBytes;

/// Up to here, a copy of a GPU's payload costs less than the round trips of a rendezvous.
const LONGEST_COPIED_OUT: usize = 64 << 10;

/// All of a message but its payload and its receivers.
#[derive(Clone, Copy)]
pub(crate) struct Envelope<'a> {
    pub(crate) tag: Tag,
    pub(crate) header: &'a [u8],
    pub(crate) priority: Option<Priority>,
    pub(crate) address: Option<RemoteAddress>,
    /// It may wait for the next one.
    pub(crate) more: bool,
    /// The receiver gets the payload when and where it likes.
    pub(crate) leaves_payload: bool,
}

impl<'a> Envelope<'a> {
    #[inline]
    pub(crate) fn new(tag: Tag, header: &'a [u8]) -> Self {
        Self { tag, header, priority: None, address: None, more: false, leaves_payload: false }
    }

    #[inline]
    pub(crate) fn check(&self) -> Result<()> {
        if self.header.len() > MAX_HEADER {
            return Err(Error::HeaderTooLong { len: self.header.len() });
        }
        check_tag(self.tag).map(drop)
    }

    /// The priority of a message with a payload of this length.
    pub(crate) fn priority_for(&self, res: &Resources, len: usize) -> Priority {
        let is_bulk = len >= res.process.config.bulk_threshold;
        self.priority.unwrap_or(if is_bulk { Priority::Bulk } else { Priority::Normal })
    }

    #[inline]
    fn word(&self, kind: Kind) -> Word {
        Word::message(kind, self.tag.into(), self.header.len())
            .with_priority(self.priority.unwrap_or_default())
    }
}

/// Whether a message has to wait before it may even join the queue.
pub(crate) fn is_congested(endpoints: &Endpoints, to: &[Port], priority: Priority) -> bool {
    let config = &endpoints.io.res.process.config;
    let receivers =
        to.iter().filter(|port| !port.is_service()).filter_map(|&port| endpoints.table.find(port));
    receivers.map(|id| &endpoints[id]).any(|it| {
        it.link.queue.waiting(priority as usize) >= config.send_queue
            || priority != Priority::Urgent
                && (it.is_paused || it.receipts.len() >= config.max_outstanding as usize)
    })
}

/// Hands a valid, small message with no address to the lane or to an open batch. False if that
/// takes more than a copy.
#[inline(always)]
pub(crate) fn try_send(
    endpoints: &mut Endpoints,
    to: Port,
    envelope: &Envelope<'_>,
    payload: &[u8],
) -> bool {
    let len = envelope.header.len() + payload.len();
    let is_plain = len < endpoints.io.res.plain_below
        && envelope.tag <= MAX_TAG
        && envelope.header.len() <= MAX_HEADER;
    let Some(id) = endpoints.table.find(to).filter(|_| is_plain) else { return false };
    let (Endpoint { link, is_paused, .. }, io) = endpoints.get(id);
    let (word, class) =
        (envelope.word(Kind::Message), envelope.priority.unwrap_or_default() as usize);
    let short = Short { word, class, head: envelope.header, payload, cost: cost(link, len) };
    let is_sent = len <= link.limits.copy
        && match envelope.more {
            true => !fork::is_child() && short.join_batch(link, &io.res).is_some(),
            false => !*is_paused && short.try_send(link, io),
        };
    if is_sent {
        count(link, &io.res, len);
    }
    is_sent
}

/// Collectives, which alone send to a service context, limit themselves and need no credit.
#[inline]
fn cost(link: &Link, len: usize) -> usize {
    if link.is_to_service() { 0 } else { credits::cost(len) }
}

#[inline]
fn count(link: &Link, res: &Resources, len: usize) {
    res.counters.operation(link.rail.lane, Counter::Messages, len);
    res.counters.sent.add(usize::from(!link.is_to_service()));
}

/// A message that is copied whole.
#[derive(Clone, Copy)]
struct Short<'a> {
    word: Word,
    class: usize,
    head: &'a [u8],
    payload: &'a [u8],
    cost: usize,
}

impl Short<'_> {
    #[inline(always)]
    fn try_send(self, link: &mut Link, io: &mut Io) -> bool {
        let is_sent = link.queue.len() == 0
            && link.queue.credit.left(self.class, io.res.window) > 0
            && link.try_send_bytes(io, self.word, self.head, self.payload).is_ok();
        if is_sent {
            link.queue.credit.handle_sent(self.class, self.cost);
        }
        is_sent
    }

    /// Adds it to the batch at the end of its queue, if there is one with room.
    #[inline(always)]
    fn join_batch<'l>(self, link: &'l mut Link, res: &Resources) -> Option<&'l mut Item> {
        let room = link
            .fragment_size
            .checked_sub(size_of::<u64>() + self.head.len() + self.payload.len())?;
        let messages = usize::from(!link.is_to_service());
        let has_room =
            |it: &Item| it.word.is(Kind::Batch) && it.head.len() <= room && it.hold.is_none();
        let batch = link.queue.join(self.class, self.cost, has_room)?;
        self.add_to(&mut batch.head);
        batch.messages += messages;
        res.counters.note(link.rail.lane, Counter::Batched);
        Some(batch)
    }

    #[inline]
    fn add_to(self, batch: &mut Buffer) {
        batch.push(
            self.word.with(Word::stamp(self.head.len() + self.payload.len(), 0)).0.as_bytes(),
        );
        batch.push(self.head);
        batch.push(self.payload);
    }

    fn enqueue(self, link: &mut Link, io: &mut Io, priority: Priority, hold: Option<Hold>) {
        if let Some(batch) = self.join_batch(link, &io.res) {
            batch.hold = hold;
            return;
        }
        // What is before it is full, and need not wait for what follows.
        link.drain(io);
        let mut item =
            Item::new(Word::new(Kind::Batch).with_priority(priority), io.res.buffers.take());
        self.add_to(&mut item.head);
        (item.hold, item.cost, item.messages) =
            (hold, self.cost, usize::from(!link.is_to_service()));
        io.res.counters.note(link.rail.lane, Counter::Batched);
        // SAFETY: it has no tail.
        unsafe { link.enqueue(&mut io.res, self.class, item) };
    }
}

/// How long the payload stays where it is.
pub(crate) enum Lease {
    /// Until the call returns, which waits for the local stage.
    Blocking,
    /// Until the call returns, which does not wait.
    Copy,
    /// Until the local stage.
    Local(Payload),
}

/// A message of any size to any number of receivers, while it is handed over.
pub(crate) struct Outgoing<'a> {
    pub(crate) envelope: Envelope<'a>,
    payload: Span,
    pub(crate) lease: Lease,
    /// Takes the place of the caller's payload.
    copy: Option<Buffer>,
    /// The operations of its two stages, where somebody listens or has to wait.
    pub(crate) local: Option<Hold>,
    pub(crate) remote: Option<Hold>,
    checksum: Option<u32>,
    offer: Option<RemoteKey>,
}

impl<'a> Outgoing<'a> {
    /// # Safety
    /// The payload is readable, and is not written, for as long as the lease says.
    pub(crate) unsafe fn new(envelope: Envelope<'a>, payload: Span, lease: Lease) -> Self {
        let (copy, local, remote, checksum, offer) = Default::default();
        Self { envelope, payload, lease, copy, local, remote, checksum, offer }
    }

    /// Checks the arguments, begins to connect, and returns the message's priority.
    pub(crate) fn check(&mut self, endpoints: &mut Endpoints, to: &[Port]) -> Result<Priority> {
        let (envelope, len) = (&mut self.envelope, self.payload.len);
        envelope.check()?;
        if envelope.leaves_payload && envelope.address.is_some() {
            return Err(Error::Invalid(
                "a payload cannot both go to an address and stay with its sender".into(),
            ));
        }
        for &port in to {
            match endpoints.to(port) {
                Ok(_) | Err(Error::PeerLost { .. }) => {}
                Err(error) => return Err(error),
            }
            if let Some(address) = envelope.address {
                address.key().check_bounds(address.offset(), len)?;
                if address.key().is_read_only() {
                    return Err(Error::ReadOnly { rank: port.rank });
                }
                let peer = endpoints.io.res.process.peer(port.rank)?;
                if peer.loss().is_none() && peer.record.engine_id != address.key().engine {
                    let cure = "send the message to the rank that owns the region";
                    return Err(Error::Invalid(format!(
                        "the address is not rank {}'s; {cure}",
                        port.rank
                    )));
                }
            }
        }
        let priority = *envelope.priority.insert(envelope.priority_for(&endpoints.io.res, len));
        if device::holds(self.payload) {
            // Otherwise only the receiver would find out.
            device::check_extent(self.payload)?;
            let is_summed = endpoints.io.res.process.config.checksum;
            // A payload for an address goes there without a stop, however short it is.
            let is_short = len <= LONGEST_COPIED_OUT && envelope.address.is_none();
            if is_short || is_summed || to.iter().any(|port| port.is_service()) {
                self.copy_payload(&mut endpoints.io.res)?;
            }
        }
        Ok(priority)
    }

    /// From now on the payload is a copy in host memory.
    fn copy_payload(&mut self, res: &mut Resources) -> Result<()> {
        let (mut copy, Span { ptr, len }) =
            (res.buffers.for_payload(self.payload.len)?, self.payload);
        // SAFETY: `new` was promised so, and the buffer is dropped unless it is filled.
        unsafe { device::copy(ptr, copy.extend(len), len)? };
        (self.payload, self.copy) = (Span::of(copy.bytes()), Some(copy));
        Ok(())
    }

    /// Hands it to each receiver's endpoint. Failures go to its listeners, or are returned if it has
    /// none. A blocking caller also gets a hold on the local stage, unless that is over, and has to
    /// finish it once it is the last.
    pub(crate) fn send(
        mut self,
        endpoints: &mut Endpoints,
        to: &[Port],
        is_from_handler: bool,
    ) -> (Result<()>, Option<Hold>) {
        let (is_heard, mut outcome) = (self.local.is_some() || self.remote.is_some(), Ok(()));
        for &port in to {
            let sent = endpoints
                .to(port)
                .and_then(|id| self.send_to(endpoints, id, to.len() == 1).map(|()| id));
            match sent {
                // A handler cannot wait for room, so whoever makes it send is asked to.
                Ok(id) if is_from_handler && endpoints[id].link.is_crowded(&endpoints.io.res) => {
                    endpoints.table.all[id].incoming.account.handle_crowded();
                }
                Ok(_) => {}
                Err(error) if is_heard => {
                    let hold = self.hold(&mut endpoints.io.res);
                    endpoints.io.res.completions.finish(hold, Err(error));
                }
                Err(error) => outcome = outcome.and(Err(error)),
            }
        }
        let (res, is_blocking) = (&mut endpoints.io.res, matches!(self.lease, Lease::Blocking));
        let payload = match (self.copy, self.lease) {
            (None, Lease::Local(payload)) => payload,
            (None, _) => Payload::Borrowed,
            (Some(copy), Lease::Local(Payload::Owned(own))) => {
                Payload::Owned(Box::new((copy, own)))
            }
            (Some(copy), _) => Payload::Buffer(copy),
        };
        if let Some(local) = &self.local {
            let listeners = res.completions.listeners(local);
            (listeners.payload, listeners.next) = (payload, self.remote.take());
        } else if let Payload::Buffer(buffer) = payload {
            res.buffers.give(buffer);
        }
        let awaited = self.local.take_if(|_| is_blocking);
        self.local
            .into_iter()
            .chain(self.remote)
            .for_each(|hold| res.completions.finish(hold, Ok(())));
        endpoints.settle();
        endpoints.note_if_sent();
        (outcome, awaited)
    }

    /// A hold on the local stage.
    fn hold(&mut self, res: &mut Resources) -> Hold {
        let local = self.local.get_or_insert_with(|| res.completions.open());
        res.completions.share(local)
    }

    /// As [`Self::hold`], and the payload lasts until that is finished.
    fn borrow_payload(&mut self, res: &mut Resources) -> Result<Hold> {
        if matches!(self.lease, Lease::Copy) && self.copy.is_none() {
            self.copy_payload(res)?;
        }
        Ok(self.hold(res))
    }

    fn send_to(&mut self, endpoints: &mut Endpoints, id: EndpointId, is_alone: bool) -> Result<()> {
        endpoints[id].link.check()?;
        let (envelope, len) = (self.envelope, self.payload.len);
        let route = way::of_message(endpoints, id, &envelope, self.payload)?;
        let (mut read, mut tail, mut put) = (None, None, None);
        match &route {
            Route::Short => {}
            Route::Frames => tail = Some(self.borrow_payload(&mut endpoints.io.res)?),
            Route::Offer => {
                let hold = self.borrow_payload(&mut endpoints.io.res)?;
                // Host memory that cannot be exposed can still be copied.
                match self.expose(&mut endpoints.io.res, &hold) {
                    Ok(()) => read = Some(hold),
                    Err(error) if device::holds(self.payload) => {
                        endpoints.io.res.completions.finish(hold, Ok(()));
                        return Err(error);
                    }
                    Err(error) => {
                        log::debug!("a payload goes in frames: {error}");
                        tail = Some(hold);
                    }
                }
            }
            Route::Put(region) => put = self.put(endpoints, region)?,
        }
        let (Endpoint { link, receipts, .. }, io) = endpoints.get(id);
        let (offer, is_blocking) =
            (self.offer.filter(|_| read.is_some()), matches!(self.lease, Lease::Blocking));
        let handled = self.remote.as_ref().map(|remote| io.res.completions.share(remote));
        let is_left = offer.is_some() && envelope.leaves_payload;
        let is_checked = io.res.process.config.checksum && !link.is_to_service() && !is_left;
        let start = self.payload.ptr;
        // SAFETY: `new` was promised so; the span is not null, even if it is empty. A payload that is
        // short or summed is in host memory.
        let payload = || unsafe { std::slice::from_raw_parts(start, len) };
        let sum = || crc32c::crc32c_append(crc32c::crc32c(envelope.header), payload());
        let flags = [
            (Preamble::ADDRESSED, envelope.address.is_some()),
            (Preamble::OFFERED, offer.is_some()),
            (Preamble::PUT, matches!(route, Route::Put(_))),
            (Preamble::CHECKED, is_checked),
            (Preamble::TRACKED, handled.is_some()),
            (Preamble::IDLE, offer.is_some() && is_blocking && is_alone),
            (Preamble::LEFT, is_left),
            (Preamble::AWAITED, offer.is_some() && is_blocking),
        ];
        let preamble = Preamble {
            len: len as u64,
            token: receipts.expect(read, handled),
            checksum: if is_checked { *self.checksum.get_or_insert_with(sum) } else { 0 },
            flags: flags.iter().filter(|flag| flag.1).map(|flag| flag.0).sum(),
        };
        let total = envelope.header.len() + len;
        let (is_split, mut head) = (total > link.fragment_size, io.res.buffers.take());
        let has_preamble = preamble.flags != 0 || is_split;
        head.push(if has_preamble { preamble.as_bytes() } else { &[] });
        envelope.address.inspect(|address| head.push(address.as_bytes()));
        offer.inspect(|key| head.push(key.as_bytes()));
        head.push(envelope.header);
        count(link, &io.res, total);
        let word = envelope.word(if has_preamble { Kind::First } else { Kind::Message });
        let (priority, cost) = (
            envelope.priority.unwrap_or_default(),
            cost(link, if is_left { envelope.header.len() } else { total }),
        );
        if offer.is_none() && tail.is_none() && put.is_none() {
            let payload = if matches!(route, Route::Short) { payload() } else { &[] };
            let short = Short { word, class: priority as usize, head: head.bytes(), payload, cost };
            if envelope.more || !short.try_send(link, io) {
                let hold = is_blocking.then(|| self.hold(&mut io.res));
                short.enqueue(link, io, priority, hold);
            }
            io.res.buffers.give(head);
        } else {
            if offer.is_some() || is_split && tail.is_some() {
                let counter =
                    if offer.is_some() { Counter::Rendezvous } else { Counter::Fragmented };
                io.res.counters.note(link.rail.lane, counter);
            }
            let item = Item {
                tail: if tail.is_some() { self.payload } else { Span::EMPTY },
                hold: tail
                    .or_else(|| (is_blocking && put.is_some()).then(|| self.hold(&mut io.res))),
                after: put.map(|put| (put, preamble.token)),
                messages: usize::from(!link.is_to_service()),
                cost,
                ..Item::new(word, head)
            };
            // SAFETY: the hold covers the tail.
            unsafe { link.enqueue(&mut io.res, priority as usize, item) };
        }
        if !envelope.more {
            link.drain(io);
        }
        Ok(())
    }

    /// Lets receivers read the payload until the local stage, which `hold` is on.
    fn expose(&mut self, res: &mut Resources, hold: &Hold) -> Result<()> {
        if self.offer.is_none() {
            // The embedder can keep the key of a payload that is left.
            let is_cached = !self.envelope.leaves_payload;
            // SAFETY: the region ends with the local stage.
            let region = unsafe { Region::offer(&res.process.regions, self.payload, is_cached)? };
            self.offer = Some(region.key());
            res.completions.listeners(hold).offer = Some(region);
        }
        Ok(())
    }

    /// Returns a hold on the put, which is the last once the payload is there, unless it is already.
    fn put(&mut self, endpoints: &mut Endpoints, region: &Remote) -> Result<Option<Hold>> {
        let (offset, len) = (self.envelope.address.map_or(0, |it| it.offset()), self.payload.len);
        // It must not overtake an earlier payload that is still to be put.
        let main = endpoints.table.find(Port::service(region.rank()));
        if main.is_none_or(|main| !endpoints[main].has_backlog())
            && way::is_direct(endpoints, region, len)
            && !device::holds(self.payload)
            // SAFETY: `new` was promised so, and `check` has checked the range.
            && unsafe { direct::transfer(&endpoints.io.res, region, Direction::Put, offset, self.payload)? }
        {
            return Ok(None);
        }
        let main = endpoints.to(Port::service(region.rank()))?;
        let res = &mut endpoints.io.res;
        let (local, put) = (self.borrow_payload(res)?, res.completions.open());
        res.completions.listeners(&put).next = Some(local);
        let block = Block { local: 0, remote: offset, len };
        // SAFETY: the local stage follows the put.
        let blocks = unsafe { Blocks::new(Direction::Put, region, self.payload, &[block]) };
        backlog::post(endpoints, main, Work::Blocks(blocks), &put);
        Ok(Some(put))
    }
}
