//! Where the service context leaves the messages of collectives.

use crate::base::bytes::Buffer;
use crate::base::{Rank, Tag};
use crate::endpoint::{Message, Process};
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::atomic::{AtomicU64, Ordering};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The header is an [`Envelope`].
pub(crate) const STEP: Tag = 0;
/// The payload is the id of an engine that is lost.
pub(crate) const LOSS: Tag = 1;
/// The header is the [`Envelope`] of a collective that the sender has long been waiting in.
pub(crate) const PRESENT: Tag = 2;
const MOST_PRESENT: usize = 4096;

#[derive(FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct Envelope {
    pub(crate) group: u64,
    pub(crate) call: u64,
    /// Shows when members call different collectives.
    pub(crate) kind: u64,
}

#[derive(Default)]
pub(crate) struct Mailbox {
    waiting: Mutex<Vec<Message>>,
    arrivals: AtomicU64,
    /// Rank, group and call, the latest last.
    present: Mutex<VecDeque<(Rank, u64, u64)>>,
}

impl Mailbox {
    /// Returns a buffer that is free again.
    pub(crate) fn deliver(&self, process: &Process, message: Message) -> Buffer {
        if message.tag() == STEP {
            self.waiting.lock().push(message);
            self.arrivals.fetch_add(1, Ordering::Release);
            return Buffer::default();
        }
        if let (PRESENT, Ok(it)) = (message.tag(), Envelope::read_from_bytes(message.header())) {
            let mut present = self.present.lock();
            if present.len() == MOST_PRESENT {
                present.pop_front();
            }
            present.push_back((message.source().rank(), it.group, it.call));
        }
        let id = u64::read_from_bytes(message.payload()).ok().filter(|&id| id != process.id);
        if let Some(peer) = id.and_then(|id| process.peers.with_engine(id)) {
            process.peers.mark_lost(&peer, format!("rank {} says so", message.source().rank()));
        }
        message.into_buffer()
    }

    pub(crate) fn is_present(&self, rank: Rank, envelope: &Envelope) -> bool {
        self.present.lock().contains(&(rank, envelope.group, envelope.call))
    }

    /// Looks only if something has arrived since `seen`.
    pub(crate) fn take(
        &self,
        wanted: &Envelope,
        from: Rank,
        seen: &mut Option<u64>,
    ) -> Option<Message> {
        let arrivals = self.arrivals.load(Ordering::Acquire);
        if seen.replace(arrivals) == Some(arrivals) {
            return None;
        }
        let is_it = |message: &Message| {
            let envelope = Envelope::read_from_bytes(message.header());
            message.source().rank() == from
                && envelope.is_ok_and(|it| (it.group, it.call) == (wanted.group, wanted.call))
        };
        let mut waiting = self.waiting.lock();
        waiting.iter().position(is_it).map(|place| waiting.remove(place))
    }
}
