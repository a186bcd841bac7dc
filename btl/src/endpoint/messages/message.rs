//! A message as its handler sees it.

use crate::base::bytes::{Buffer, Loan};
use crate::base::{Port, Priority, Tag};
use crate::endpoint::{Landing, Remote};
use crate::wire::RemoteAddress;

/// A message that has arrived.
#[derive(Default)]
pub struct Message {
    pub(super) source: Port,
    pub(super) tag: Tag,
    pub(super) header_len: u16,
    /// The header, then the payload unless that is elsewhere.
    pub(super) bytes: Buffer,
    pub(super) elsewhere: Option<Box<Elsewhere>>,
    pub(crate) acknowledgement: Acknowledgement,
    /// Set once the embedder owns the message.
    pub(crate) loan: Option<Loan>,
    /// Set if its acknowledgement waits for its end. Dropping this sends it.
    pub(crate) release: Option<Box<dyn Send + Sync>>,
}

pub(super) enum Elsewhere {
    Landing(Landing),
    Region(RemoteAddress, usize),
    Sender(Remote),
}

/// What the sender is owed when the message is consumed.
#[derive(Clone, Copy, Default)]
pub(crate) struct Acknowledgement {
    pub(crate) credit: usize,
    /// The name of the endpoint that it came from, which may have gone since.
    pub(crate) origin: u64,
    /// 0 if no receipt is wanted.
    pub(super) token: u32,
    pub(super) priority: Priority,
}

impl Acknowledgement {
    /// Splits off the credit, which then goes back before the message is consumed.
    pub(crate) fn take_credit(&mut self) -> Self {
        Self { credit: std::mem::take(&mut self.credit), token: 0, ..*self }
    }
}

impl Message {
    /// Who sent it, and where a reply goes.
    #[inline]
    pub fn source(&self) -> Port {
        self.source
    }

    /// Its tag.
    #[inline]
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// The priority that it travelled with.
    #[inline]
    pub fn priority(&self) -> Priority {
        self.acknowledgement.priority
    }

    /// Its header.
    #[inline]
    pub fn header(&self) -> &[u8] {
        &self.bytes.bytes()[..self.header_len.into()]
    }

    /// Its payload, aligned to 64 bytes unless it is in a [`Landing`]. It is empty for a message
    /// [to an address](Self::address), since peers may write there at any time, for one that has
    /// [landed](Self::landing) on a GPU, and for one that was [left](Self::left_payload).
    #[inline]
    pub fn payload(&self) -> &[u8] {
        match self.elsewhere.as_deref() {
            Some(Elsewhere::Landing(landing)) => landing.bytes(),
            _ => &self.bytes.bytes()[self.header_len.into()..],
        }
    }

    /// If it was sent to an address: that, and how many bytes have landed there.
    pub fn address(&self) -> Option<(RemoteAddress, usize)> {
        match *self.elsewhere.as_deref()? {
            Elsewhere::Region(address, len) => Some((address, len)),
            _ => None,
        }
    }

    /// If its payload was [left with its sender](crate::MessageBuilder::leave_payload): a read-only
    /// region that holds it. That lasts until the handler returns, or until a message that was kept
    /// or received is dropped.
    #[inline]
    pub fn left_payload(&self) -> Option<&Remote> {
        match self.elsewhere.as_deref()? {
            Elsewhere::Sender(payload) => Some(payload),
            _ => None,
        }
    }

    /// If a placer chose where its payload lies: that place, and how many bytes have landed there.
    pub fn landing(&self) -> Option<(*mut u8, usize)> {
        match self.elsewhere.as_deref()? {
            Elsewhere::Landing(landing) => Some((landing.start, landing.len)),
            _ => None,
        }
    }

    /// Takes back the buffer that was given to [`Landing::owned`] or [`Landing::on_gpu`], if it is of
    /// this type. The payload is at its start, and goes with it.
    pub fn take_landing<T: 'static>(&mut self) -> Option<T> {
        let is_it = |it: &mut Box<_>| matches!(&**it, Elsewhere::Landing(it) if it.holds::<T>());
        match *self.elsewhere.take_if(is_it)? {
            Elsewhere::Landing(landing) => landing.into_owner(),
            _ => None,
        }
    }

    /// The memory that it takes.
    pub(crate) fn footprint(&self) -> usize {
        size_of::<Self>() + self.bytes.capacity()
    }

    #[inline]
    pub(crate) fn into_buffer(mut self) -> Buffer {
        std::mem::take(&mut self.bytes)
    }
}

impl Drop for Message {
    #[inline]
    fn drop(&mut self) {
        if let Some(loan) = &self.loan {
            loan.give_back(std::mem::take(&mut self.bytes));
        }
    }
}

impl std::fmt::Debug for Message {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (source, tag, len) = (self.source, self.tag, self.payload().len());
        write!(f, "Message({len} bytes with tag {tag} from {source:?})")
    }
}
