//! Frames in, whole messages out, in the order of each sender and priority.

use super::Message;
use super::assembly::Assembly;
use super::landing::LARGE;
use super::message::Acknowledgement;
use super::pull::Pull;
use super::report::Account;
use crate::bytes::BufferPool;
use crate::message::PRIORITIES;
use crate::message::format::{Fate, Preface};
use crate::proto::credits;
use crate::wire::{self, Kind, Malformed, Word};
use crate::{Engine, MAX_HEADER, Port, Priority, Rank, Tag};
use std::collections::VecDeque;

const SHELL_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct Inbox {
    /// By priority. Boxed, because moving a message costs as much as filling it.
    pub(super) ready: [VecDeque<Box<Message>>; PRIORITIES],
    /// Boxes to fill again, each with a small buffer or none.
    #[expect(clippy::vec_box, reason = "the boxes are what is reused")]
    shells: Vec<Box<Message>>,
    most_shells: usize,
    pub(super) origins: Vec<Origin>,
    /// By rank, then by context.
    origins_by_port: Vec<Vec<Option<u32>>>,
    /// Where the first unfinished message is to be read from its sender.
    pub(super) pulling: Vec<Channel>,
    pub(super) is_pulling: bool,
    /// Origins that are owed a report.
    pub(super) reporting: Vec<u32>,
    /// Messages whose handlers will not run.
    pub(super) rejected: Vec<(Message, Fate)>,
}

/// A context that sends to this one.
pub(super) struct Origin {
    pub(super) port: Port,
    /// By priority: a message that is not whole yet, and those behind it.
    unfinished: [VecDeque<Assembly>; PRIORITIES],
    pub(super) account: Account,
}

/// The messages of one origin and priority.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Channel {
    pub(super) origin: u32,
    pub(super) priority: Priority,
}

impl Inbox {
    /// One that keeps at most `spare_bytes` for small messages.
    pub(crate) fn new(spare_bytes: usize) -> Self {
        Self { most_shells: spare_bytes / (size_of::<Message>() + SHELL_BYTES), ..Self::default() }
    }

    pub(crate) fn spare_bytes(&self) -> usize {
        self.shells.iter().map(|shell| size_of::<Message>() + shell.bytes.capacity()).sum()
    }

    #[inline]
    pub(crate) fn has_ready(&self) -> bool {
        self.ready.iter().any(|queue| !queue.is_empty())
    }

    #[inline]
    pub(super) fn next_ready(&mut self) -> Option<Box<Message>> {
        self.ready.iter_mut().find(|queue| !queue.is_empty())?.pop_front()
    }

    pub(crate) fn pop(&mut self) -> Option<Message> {
        self.next_ready().map(|shell| self.unbox(shell))
    }

    #[inline]
    pub(super) fn unbox(&mut self, mut shell: Box<Message>) -> Message {
        let message = std::mem::take(&mut *shell);
        self.keep_shell(shell);
        message
    }

    pub(super) fn rebox(&mut self, message: Message, buffers: &mut BufferPool) -> Box<Message> {
        let mut shell = self.shells.pop().unwrap_or_default();
        buffers.give(std::mem::replace(&mut *shell, message).into_buffer());
        shell
    }

    /// For a message that has been handled.
    #[inline]
    pub(super) fn recycle(&mut self, mut shell: Box<Message>, buffers: &mut BufferPool) {
        if shell.bytes.capacity() > SHELL_BYTES || shell.elsewhere.is_some() || shell.loan.is_some()
        {
            buffers.give(std::mem::take(&mut *shell).into_buffer());
        }
        self.keep_shell(shell);
    }

    #[inline]
    fn keep_shell(&mut self, shell: Box<Message>) {
        if self.shells.len() < self.most_shells {
            self.shells.push(shell);
        }
    }

    /// Whether payloads are to be read or reports to be sent.
    #[inline]
    pub(crate) fn has_work(&self) -> bool {
        !self.pulling.is_empty() || !self.reporting.is_empty()
    }

    #[inline]
    pub(crate) fn origin(&mut self, port: Port, engine: &Engine) -> Result<u32, Malformed> {
        match self.origins_by_port.get(port.rank).and_then(|row| *row.get(port.context)?) {
            Some(origin) => Ok(origin),
            None => self.add_origin(port, engine),
        }
    }

    #[cold]
    fn add_origin(&mut self, port: Port, engine: &Engine) -> Result<u32, Malformed> {
        if port.rank >= engine.size() && !engine.is_closed() {
            return Err(Malformed);
        }
        let (table, origin) = (&mut self.origins_by_port, self.origins.len() as u32);
        table.resize_with(table.len().max(port.rank + 1), Vec::new);
        let row = &mut table[port.rank];
        row.resize(row.len().max(port.context + 1), None);
        row[port.context] = Some(origin);
        let (unfinished, account) = Default::default();
        self.origins.push(Origin { port, unfinished, account });
        Ok(origin)
    }

    #[inline]
    pub(super) fn unfinished(&mut self, channel: Channel) -> &mut VecDeque<Assembly> {
        &mut self.origins[channel.origin as usize].unfinished[channel.priority as usize]
    }

    /// Returns whether the context has to attend to something.
    #[inline(always)]
    pub(crate) fn accept(
        &mut self,
        word: Word,
        bytes: &[u8],
        engine: &Engine,
        buffers: &mut BufferPool,
    ) -> Result<bool, Malformed> {
        let origin = self.origin(word.source(), engine)?;
        let channel = Channel { origin, priority: word.priority()? };
        let mut frames = Frames { inbox: self, channel, source: word.source(), engine, buffers };
        match word.kind() {
            Some(Kind::Message) => frames.whole(word, bytes)?,
            Some(Kind::Batch) => frames.batch(bytes)?,
            Some(Kind::First) => frames.first(word, bytes)?,
            _ => frames.more(bytes)?,
        }
        Ok(!self.rejected.is_empty())
    }

    /// Lets the finished messages at the front go on.
    pub(super) fn release(&mut self, channel: Channel, engine: &Engine, buffers: &mut BufferPool) {
        while self.unfinished(channel).front().is_some_and(Assembly::is_over) {
            let Some(mut assembly) = self.unfinished(channel).pop_front() else { break };
            assembly.verify(engine);
            let Assembly { mut message, preface, failure, .. } = assembly;
            if preface.has(Preface::TRACKED) || failure.is_some() {
                message.acknowledgement.token = preface.token;
            }
            match failure {
                None => {
                    let message = self.rebox(message, buffers);
                    self.ready[channel.priority as usize].push_back(message);
                }
                Some(fate) => self.rejected.push((message, fate)),
            }
        }
        let is_offer = self.unfinished(channel).front().is_some_and(|it| it.pull.is_some());
        if is_offer && !self.pulling.contains(&channel) {
            let place =
                self.pulling.partition_point(|it| it.priority as u8 <= channel.priority as u8);
            self.pulling.insert(place, channel);
        }
    }

    /// Drops the fragments of what a lost rank will never finish.
    pub(crate) fn forget(&mut self, rank: Rank) {
        let origins = self.origins.iter_mut().filter(|origin| origin.port.rank == rank);
        for unfinished in origins.flat_map(|origin| &mut origin.unfinished) {
            if let Some(last) = unfinished.back_mut().filter(|last| last.missing > 0) {
                last.fail(Fate::UNREADABLE);
                (last.message.bytes, last.message.elsewhere) = Default::default();
                last.message.header_len = 0;
            }
        }
    }
}

/// The frames of one channel.
struct Frames<'a> {
    inbox: &'a mut Inbox,
    channel: Channel,
    source: Port,
    engine: &'a Engine,
    buffers: &'a mut BufferPool,
}

impl Frames<'_> {
    /// Makes it one of `len` bytes in all, which starts with `bytes`.
    #[inline(always)]
    fn fill(
        &mut self,
        message: &mut Message,
        word: Word,
        bytes: &[u8],
        len: usize,
    ) -> Result<(), Malformed> {
        let (header_len, Channel { origin, priority }) = (word.header_len(), self.channel);
        if header_len > bytes.len().min(MAX_HEADER) {
            return Err(Malformed);
        }
        if message.bytes.capacity() < bytes.len() + 64 {
            self.change_buffer(message);
        }
        message.bytes.clear_aligning(header_len);
        message.bytes.push(bytes);
        (message.source, message.tag) = (self.source, word.tag() as Tag);
        message.header_len = header_len as u16;
        message.acknowledgement =
            Acknowledgement { credit: credits::cost(len), origin, token: 0, priority };
        Ok(())
    }

    #[inline(never)]
    fn change_buffer(&mut self, message: &mut Message) {
        let other = self.buffers.take();
        self.buffers.give(std::mem::replace(&mut message.bytes, other));
    }

    #[inline(always)]
    fn whole(&mut self, word: Word, bytes: &[u8]) -> Result<(), Malformed> {
        if bytes.len() >= LARGE || !self.inbox.unfinished(self.channel).is_empty() {
            let len = bytes.len().checked_sub(word.header_len()).ok_or(Malformed)?;
            return self.begin(word, Preface { len: len as u64, ..Preface::default() }, bytes);
        }
        let mut message = self.inbox.shells.pop().unwrap_or_default();
        self.fill(&mut message, word, bytes, bytes.len())?;
        self.inbox.ready[self.channel.priority as usize].push_back(message);
        Ok(())
    }

    #[inline(never)]
    fn batch(&mut self, mut rest: &[u8]) -> Result<(), Malformed> {
        while !rest.is_empty() {
            let (word, after) = wire::read::<u64>(rest)?;
            let word = Word(word);
            let bytes;
            (bytes, rest) = wire::split(after, word.sender())?;
            match word.kind() {
                Some(Kind::Message) => self.whole(word, bytes)?,
                Some(Kind::First) => self.first(word, bytes)?,
                _ => return Err(Malformed),
            }
        }
        Ok(())
    }

    fn first(&mut self, word: Word, bytes: &[u8]) -> Result<(), Malformed> {
        let (preface, bytes) = wire::read(bytes)?;
        self.begin(word, preface, bytes)
    }

    #[inline(never)]
    fn begin(&mut self, word: Word, preface: Preface, mut bytes: &[u8]) -> Result<(), Malformed> {
        let address = read_if(preface.has(Preface::ADDRESSED), &mut bytes)?;
        let offer = read_if(preface.has(Preface::OFFERED), &mut bytes)?;
        let (header, bytes) = wire::split(bytes, word.header_len())?;
        let len = header.len().checked_add(preface.len as usize).ok_or(Malformed)?;
        let mut message = Message::default();
        self.fill(&mut message, word, header, len)?;
        let mut assembly = Assembly::new(message, preface);
        match address {
            Some(address) => assembly.land_at(address, self.engine),
            None if preface.has(Preface::PUT) => return Err(Malformed),
            None => assembly.ask_for_landing(self.engine),
        }
        if assembly.failure.is_none() {
            assembly.pull = offer.map(|key| Some(Pull::new(key)));
            if assembly.missing > 0 && assembly.message.elsewhere.is_none() {
                assembly.reserve(self.buffers);
            }
        }
        self.inbox.unfinished(self.channel).push_back(assembly);
        self.more(bytes)
    }

    #[inline(never)]
    fn more(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        let assembly = self.inbox.unfinished(self.channel).back_mut().ok_or(Malformed)?;
        assembly.add(bytes, self.engine)?;
        if assembly.missing == 0 {
            self.inbox.release(self.channel, self.engine, self.buffers);
        }
        Ok(())
    }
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
