//! The messages from one peer: frames in, whole messages out in the order of each priority, and
//! reports back.

use super::assembly::Assembly;
use super::landing::LARGE;
use super::message::Acknowledgement;
use super::pull::Pull;
use crate::base::error::contain;
use crate::base::{MAX_HEADER, PRIORITIES, Priority, Tag};
use crate::endpoint::link::Link;
use crate::endpoint::partial::{Partial, WORD};
use crate::endpoint::{Io, Message, Resources};
use crate::proto::credits;
use crate::proto::queue::CONTROL;
use crate::proto::receipts::Account;
use crate::wire::{
    self, Delivery, Kind, Malformed, Preamble, Receipt, RemoteAddress, RemoteKey, Word,
};
use std::collections::VecDeque;

#[derive(Default)]
pub(crate) struct Incoming {
    /// By priority: a message that is not whole yet, and those behind it.
    pub(super) unfinished: [VecDeque<Assembly>; PRIORITIES.len()],
    /// By priority: a message has gone with its sender, so no later one may be handled.
    has_gap: [bool; PRIORITIES.len()],
    pub(crate) account: Account,
}

impl Incoming {
    #[inline(always)]
    pub(crate) fn handle_frame(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        word: Word,
        bytes: &[u8],
    ) -> Result<(), Malformed> {
        let (priority, source) = (word.priority()?, word);
        match word.kind()? {
            Kind::Message => self.whole(link, res, Part { word, source, priority }, bytes),
            Kind::Batch => self.batch(link, res, source, bytes),
            Kind::First => self.first(link, res, Part { word, source, priority }, bytes),
            _ => self.more(link, res, priority, bytes),
        }
    }

    /// What has come of a fragment is taken as a fragment of its own, and the rest as a further one.
    pub(crate) fn place_payload(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        word: Word,
        mut frame: Partial<'_>,
    ) -> Option<usize> {
        const LONGEST_HEAD: usize = size_of::<(Preamble, RemoteAddress, RemoteKey)>() + MAX_HEADER;
        let (priority, here) = (word.priority().ok()?, &frame.start[WORD..]);
        (word.is(Kind::More) || here.len() >= LONGEST_HEAD).then_some(())?;
        self.handle_frame(link, res, word, here).map_err(Malformed::report).ok()?;
        if let Some(assembly) = self.unfinished[priority as usize].back_mut() {
            assembly.read_in_place(frame.missing, &res.process, frame.read);
        }
        Some(frame.set_head(0, word.for_rest().0))
    }

    #[inline(always)]
    fn whole(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        part: Part,
        bytes: &[u8],
    ) -> Result<(), Malformed> {
        let class = part.priority as usize;
        if bytes.len() >= LARGE || !self.unfinished[class].is_empty() || self.has_gap[class] {
            let len = bytes.len().checked_sub(part.word.header_len()).ok_or(Malformed)?;
            return self.begin(
                link,
                res,
                part,
                Preamble { len: len as u64, ..Preamble::default() },
                bytes,
            );
        }
        let mut message = res.inbox.take_box();
        part.fill(&mut message, link, res, bytes, bytes.len())?;
        res.inbox.ready[class].push_back(message);
        Ok(())
    }

    #[inline(never)]
    fn batch(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        source: Word,
        mut rest: &[u8],
    ) -> Result<(), Malformed> {
        let priority = source.priority()?;
        while !rest.is_empty() {
            let (word, after) = wire::read::<u64>(rest)?;
            let (part, bytes);
            part = Part { word: Word(word), source, priority };
            (bytes, rest) = wire::split(after, part.word.sender())?;
            match part.word.kind()? {
                Kind::Message => self.whole(link, res, part, bytes)?,
                Kind::First => self.first(link, res, part, bytes)?,
                _ => return Err(Malformed),
            }
        }
        Ok(())
    }

    fn first(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        part: Part,
        bytes: &[u8],
    ) -> Result<(), Malformed> {
        let (preamble, bytes) = wire::read(bytes)?;
        self.begin(link, res, part, preamble, bytes)
    }

    #[inline(never)]
    fn begin(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        part: Part,
        preamble: Preamble,
        mut bytes: &[u8],
    ) -> Result<(), Malformed> {
        let address = read_if(preamble.has(Preamble::ADDRESSED), &mut bytes)?;
        let offer = read_if(preamble.has(Preamble::OFFERED), &mut bytes)?;
        let (header, bytes) = wire::split(bytes, part.word.header_len())?;
        let is_left = preamble.has(Preamble::LEFT);
        let len = header
            .len()
            .checked_add(if is_left { 0 } else { preamble.len as usize })
            .ok_or(Malformed)?;
        let mut message = Message::default();
        part.fill(&mut message, link, res, header, len)?;
        let mut assembly = Assembly::new(message, preamble);
        match address {
            _ if is_left => assembly.leave_with_sender(offer.ok_or(Malformed)?, &res.process),
            Some(address) => assembly.land_at(address, &res.process),
            None if preamble.has(Preamble::PUT) => return Err(Malformed),
            None => assembly.ask_for_landing(&res.process),
        }
        // A client must not make its server allocate without bound.
        if link.peer.is_client
            && assembly.message.elsewhere.is_none()
            && len > res.process.config.receive_queue
        {
            assembly.fail(Delivery::NO_ROOM);
        }
        if assembly.failure.is_none() && !is_left {
            assembly.offer = offer;
            if assembly.missing > 0 && assembly.message.elsewhere.is_none() {
                assembly.reserve(&mut res.buffers);
            }
        }
        self.unfinished[part.priority as usize].push_back(assembly);
        self.more(link, res, part.priority, bytes)
    }

    #[inline(never)]
    fn more(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        priority: Priority,
        bytes: &[u8],
    ) -> Result<(), Malformed> {
        let assembly = self.unfinished[priority as usize].back_mut().ok_or(Malformed)?;
        assembly.add(bytes, &res.process)?;
        if assembly.missing == 0 {
            self.release(link, res, priority);
        }
        Ok(())
    }

    /// Lets the finished messages at the front go on, and has the payload of the next one read.
    pub(super) fn release(&mut self, link: &mut Link, res: &mut Resources, priority: Priority) {
        while self.unfinished[priority as usize].front().is_some_and(Assembly::is_over)
            && let Some(mut assembly) = self.unfinished[priority as usize].pop_front()
        {
            assembly.verify(&res.process);
            let Assembly { mut message, preamble, failure, .. } = assembly;
            let failure =
                self.has_gap[priority as usize].then_some(Delivery::UNREADABLE).or(failure);
            if preamble.has(Preamble::TRACKED | Preamble::LEFT) || failure.is_some() {
                message.acknowledgement.token = preamble.token;
            }
            if let Some(failure) = failure {
                self.reject(link, res, message, failure);
                continue;
            }
            let mut boxed = res.inbox.take_box();
            res.buffers.give(std::mem::replace(&mut *boxed, message).into_buffer());
            res.inbox.ready[priority as usize].push_back(boxed);
        }
        if self.unfinished[priority as usize].front().is_some_and(Assembly::needs_pull) {
            Pull::schedule(&mut res.pulls, link.id, priority);
        }
    }

    /// The handler of this message will not run. Its sender hears why, even if it asked for nothing.
    #[cold]
    fn reject(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        message: Message,
        failure: Delivery,
    ) {
        let acknowledgement = message.acknowledgement;
        self.consume(link, res, Acknowledgement { token: 0, ..acknowledgement }, failure);
        self.add_receipt(link, res, acknowledgement.token, failure);
        // A payload may have gone with its sender, whose loss progress reports by itself.
        let is_explained = failure == Delivery::UNREADABLE && {
            res.process.peers.check_after_failure(&link.peer);
            link.peer.check().is_err()
        };
        self.has_gap[acknowledgement.priority as usize] |= is_explained;
        // A stale address is the sender's mistake alone, and so is all that goes wrong with a client's.
        if failure != Delivery::STALE && !is_explained && !link.peer.is_client {
            res.raise(failure.error(link.peer.rank, res.process.rank));
        }
        res.counters.delivered.add(1);
        // The destructor of a landing is the embedder's.
        contain(|| drop(message)).unwrap_or_else(|panic| res.raise(panic));
    }

    #[inline]
    pub(crate) fn consume(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        message: Acknowledgement,
        delivery: Delivery,
    ) {
        if self.account.handle_consumed(message.priority as usize, message.credit) {
            link.mark_pending(&mut res.pending);
        }
        if message.token != 0 {
            self.add_receipt(link, res, message.token, delivery);
        }
    }

    #[inline]
    pub(crate) fn consume_frame(&mut self, link: &mut Link, res: &mut Resources, len: usize) {
        if self.account.handle_consumed(credits::FRAMES, credits::cost(len)) {
            link.mark_pending(&mut res.pending);
        }
    }

    pub(super) fn add_receipt(
        &mut self,
        link: &mut Link,
        res: &mut Resources,
        token: u32,
        delivery: Delivery,
    ) {
        self.account.add_receipt(Receipt { token, delivery });
        link.mark_pending(&mut res.pending);
        res.counters.sent.add(1);
    }

    /// Reports pass the messages that wait. For a sender that takes none, they add up in the account.
    #[inline(never)]
    pub(crate) fn send_reports(&mut self, link: &mut Link, io: &mut Io) {
        let (limit, is_crowded) = (link.limits.frame, link.is_crowded(&io.res));
        while link.is_alive()
            && link.queue.waiting(CONTROL) <= 2 * limit
            && let Some(report) =
                self.account.poll_report(is_crowded, limit, || io.res.buffers.take())
        {
            link.send(io, Word::new(Kind::Report), report);
        }
    }

    /// Frees what a lost peer will never finish.
    pub(crate) fn drop_unfinished(&mut self) {
        for last in
            self.unfinished.iter_mut().filter_map(|it| it.back_mut()).filter(|it| it.missing > 0)
        {
            last.fail(Delivery::UNREADABLE);
            last.upload = None;
            (last.message.bytes, last.message.elsewhere, last.message.header_len) =
                Default::default();
        }
    }
}

/// One message in a frame.
#[derive(Clone, Copy)]
struct Part {
    /// Its own word, and that of the frame. They differ in a batch.
    word: Word,
    source: Word,
    priority: Priority,
}

impl Part {
    /// Makes `message` one of `len` bytes in all, which starts with `bytes`.
    #[inline(always)]
    fn fill(
        self,
        message: &mut Message,
        link: &Link,
        res: &mut Resources,
        bytes: &[u8],
        len: usize,
    ) -> Result<(), Malformed> {
        let header_len = self.word.header_len();
        if header_len > bytes.len().min(MAX_HEADER) {
            return Err(Malformed);
        }
        if message.bytes.capacity() < bytes.len() + 64 {
            change_buffer(message, res);
        }
        message.bytes.clear_aligning(header_len);
        message.bytes.push(bytes);
        (message.source, message.tag) = (self.source.source(), self.word.tag() as Tag);
        message.header_len = header_len as u16;
        let (credit, origin) = (credits::cost(len), link.name);
        message.acknowledgement =
            Acknowledgement { credit, origin, token: 0, priority: self.priority };
        Ok(())
    }
}

#[inline(never)]
fn change_buffer(message: &mut Message, res: &mut Resources) {
    let other = res.buffers.take();
    res.buffers.give(std::mem::replace(&mut message.bytes, other));
}

fn read_if<T: zerocopy::FromBytes>(
    wanted: bool,
    bytes: &mut &[u8],
) -> Result<Option<T>, Malformed> {
    if !wanted {
        return Ok(None);
    }
    let value;
    (value, *bytes) = wire::read(bytes)?;
    Ok(Some(value))
}
