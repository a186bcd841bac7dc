//! The first tier of handlers. It runs inside UCT's progress, and only copies, applies and queues.

use super::Ticket;
use crate::bytes::{Buffer, BufferPool};
use crate::frame::Backlog;
use crate::message::Inbox;
use crate::rdma::{Awaited, Server};
use crate::uct::{Receiver, Status};
use crate::wire::{Kind, Malformed, Word};
use crate::{Engine, Error, Rank};
use std::collections::VecDeque;

pub(crate) struct Arrivals {
    pub(crate) buffers: BufferPool,
    pub(super) frames: Backlog,
    pub(crate) inbox: Inbox,
    pub(crate) server: Server,
    pub(crate) awaited: Awaited,
    /// Handshakes, and the other frames that may need an answer.
    pub(super) handshakes: VecDeque<(Word, Buffer)>,
    /// Whether one of those, a rejected message, a reply to send or a parked request may be waiting.
    pub(super) needs_attention: bool,
    engine: Engine,
}

/// What a zero-copy send keeps until UCT is done with it.
pub(crate) struct Sending {
    pub(super) rank: Rank,
    pub(super) head: Buffer,
    pub(super) ticket: Option<Ticket>,
}

impl Arrivals {
    pub(super) fn new(engine: Engine) -> Self {
        let (initial, limit) = (engine.config.pool_initial, engine.config.pool_limit);
        let for_inbox = (limit / 3).min(limit.saturating_sub(initial));
        Self {
            buffers: BufferPool::new(initial, limit - for_inbox),
            frames: Backlog::default(),
            inbox: Inbox::new(for_inbox),
            server: Server::default(),
            awaited: Awaited::default(),
            handshakes: VecDeque::new(),
            needs_attention: false,
            engine,
        }
    }

    pub(super) fn add_link(&mut self, rank: Rank, frame_limit: usize) {
        self.server.add_link(rank, frame_limit);
        self.awaited.add_link(rank);
    }

    pub(super) fn retry_parked(&mut self) -> usize {
        self.server.retry(&self.engine.regions, &mut self.buffers)
    }

    #[inline(always)]
    fn accept(&mut self, frame: &[u8]) -> Result<(), Malformed> {
        let (word, bytes) = frame.split_first_chunk().ok_or(Malformed)?;
        let word = Word(u64::from_ne_bytes(*word));
        match word.kind().ok_or(Malformed)? {
            Kind::Message | Kind::First | Kind::More | Kind::Batch => {
                self.needs_attention |=
                    self.inbox.accept(word, bytes, &self.engine, &mut self.buffers)?;
                Ok(())
            }
            Kind::Frame => {
                let origin = self.inbox.origin(word.source(), &self.engine)?;
                if word.has(Word::FRAGMENT) && bytes.is_empty() {
                    self.inbox.owe_report(origin);
                    return Ok(());
                }
                self.frames.accept(word, bytes, &mut self.buffers)
            }
            Kind::Replies => self.awaited.replies(word.sender(), bytes),
            Kind::Requests => {
                self.needs_attention = true;
                self.server.requests(word, bytes, &self.engine.regions, &mut self.buffers)
            }
            Kind::Hello | Kind::Control | Kind::Report | Kind::Share | Kind::Ping | Kind::Pong => {
                let mut copy = self.buffers.take();
                copy.push(bytes);
                self.handshakes.push_back((word, copy));
                self.needs_attention = true;
                Ok(())
            }
        }
    }
}

impl Receiver for Arrivals {
    type Sending = Sending;

    #[inline(always)]
    fn frame(&mut self, bytes: &[u8]) {
        if self.accept(bytes).is_err() {
            Malformed.report();
        }
    }

    #[inline(always)]
    fn leaves_in_ring(&self, word: u64) -> bool {
        self.frames.leaves(Word(word))
    }

    fn sent(&mut self, sending: Sending, outcome: Result<(), Status>) {
        self.buffers.give(sending.head);
        if let (Some(ticket), Err(status)) = (sending.ticket, outcome) {
            ticket.fail(Error::lost(sending.rank, format!("a send ended with: {status}")));
        }
    }
}
