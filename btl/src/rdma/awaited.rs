//! The origin's side of replies: where each goes, and how far each target has come.

use crate::context::{LinkId, Ticket};
use crate::error::contain;
use crate::wire::{self, Malformed, Reply, status};
use crate::{Error, Rank, bytes};
use std::collections::VecDeque;

/// Where the reply to a [call](crate::Context::start_call) goes.
#[non_exhaustive]
pub enum Answer {
    /// None is sent. A refusal is reported by the next flush.
    None,
    /// It is copied here.
    Into(*mut u8),
    /// It is given to this, inside UCT's progress and on any thread: only copy.
    With(Reader),
}

type Reader = Box<dyn FnOnce(&[u8]) + Send>;

// SAFETY: whoever starts the operation vouches for the pointer until it is over, on any thread.
unsafe impl Send for Answer {}

struct Expected {
    link: LinkId,
    len: usize,
    answer: Answer,
    ticket: Option<Ticket>,
}

/// What is known of the requests on one link.
pub(super) struct Standing {
    rank: Rank,
    /// Frames that the target has carried out; all there could be, once the link has failed.
    pub(super) done: u64,
    pub(super) reply_bytes: usize,
    /// For the next flush.
    pub(super) error: Option<Error>,
    /// Flushes that nobody waits in, by the frame that ends them, in order.
    pub(super) marks: VecDeque<(u64, Ticket)>,
}

impl Standing {
    #[inline(always)]
    pub(super) fn advance(&mut self, done: u64) {
        self.done = self.done.max(done);
        if !self.marks.is_empty() {
            self.end_marks();
        }
    }

    fn end_marks(&mut self) {
        while self.marks.front().is_some_and(|mark| mark.0 <= self.done) {
            if let (Some((_, ticket)), Some(error)) = (self.marks.pop_front(), &self.error) {
                ticket.fail(error.clone());
                if self.marks.front().is_none_or(|mark| mark.0 > self.done) {
                    self.error = None;
                }
            }
        }
    }

    pub(super) fn fail(&mut self, ticket: Option<Ticket>, error: Error) {
        match ticket {
            Some(ticket) => ticket.fail(error),
            None => drop(self.error.get_or_insert(error)),
        }
    }
}

#[derive(Default)]
pub(crate) struct Awaited {
    pub(super) by_link: Vec<Standing>,
    /// By token, less one.
    expected: Vec<Option<Expected>>,
    free: Vec<usize>,
}

impl Awaited {
    pub(crate) fn add_link(&mut self, rank: Rank) {
        self.by_link.push(Standing {
            rank,
            done: 0,
            reply_bytes: 0,
            error: None,
            marks: VecDeque::new(),
        });
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.free.len() == self.expected.len()
    }

    /// The links that owe a reply, each at least once.
    pub(crate) fn links(&self) -> impl Iterator<Item = LinkId> {
        let mut last = None;
        let all = self.expected.iter().flatten().map(|expected| expected.link);
        all.filter(move |&link| last.replace(link) != Some(link))
    }

    /// Returns the token.
    #[inline(always)]
    pub(crate) fn expect(
        &mut self,
        link: LinkId,
        len: usize,
        answer: Answer,
        ticket: Option<Ticket>,
    ) -> u32 {
        let index = self.free.pop().unwrap_or_else(|| {
            self.expected.push(None);
            self.expected.len() - 1
        });
        self.by_link[link].reply_bytes += len;
        self.expected[index] = Some(Expected { link, len, answer, ticket });
        index as u32 + 1
    }

    #[inline(always)]
    fn take(&mut self, index: usize, link: LinkId) -> Option<Expected> {
        let expected = self.expected.get_mut(index)?.take_if(|expected| expected.link == link)?;
        self.free.push(index);
        self.by_link[link].reply_bytes -= expected.len;
        Some(expected)
    }

    pub(crate) fn replies(&mut self, link: LinkId, bytes: &[u8]) -> Result<(), Malformed> {
        if self.by_link.get(link).ok_or(Malformed)?.done == u64::MAX {
            return Ok(());
        }
        let (done, mut rest) = wire::read::<u64>(bytes)?;
        while !rest.is_empty() {
            let (reply, after) = wire::read::<Reply>(rest)?;
            let body;
            (body, rest) = wire::split(after, reply.body_len as usize)?;
            self.reply(link, reply, body)?;
        }
        self.by_link[link].advance(done);
        Ok(())
    }

    #[inline(always)]
    fn reply(&mut self, link: LinkId, reply: Reply, body: &[u8]) -> Result<(), Malformed> {
        if reply.status == status::PART {
            return self.part(link, reply.token, body).ok_or(Malformed);
        }
        let expected = match (reply.token as usize).checked_sub(1) {
            Some(index) => self.take(index, link).ok_or(Malformed)?,
            None => Expected { link, len: 0, answer: Answer::None, ticket: None },
        };
        let standing = &mut self.by_link[link];
        let outcome = match expected.answer {
            _ if reply.status != status::DONE || body.len() != expected.len => {
                Err(failure(standing.rank, reply.status))
            }
            Answer::None => Ok(()),
            Answer::Into(to) => {
                // SAFETY: whoever started the operation vouched for this many bytes.
                unsafe { bytes::copy(body.as_ptr(), to, body.len()) };
                Ok(())
            }
            Answer::With(reader) => contain(|| reader(body)),
        };
        outcome.unwrap_or_else(|error| standing.fail(expected.ticket, error));
        Ok(())
    }

    fn part(&mut self, link: LinkId, token: u32, body: &[u8]) -> Option<()> {
        let expected = self.expected.get_mut((token as usize).checked_sub(1)?)?.as_mut();
        let expected = expected.filter(|it| it.link == link && body.len() <= it.len)?;
        let Answer::Into(to) = &mut expected.answer else { return None };
        // SAFETY: whoever started the operation vouched for at least this many more bytes.
        unsafe { bytes::copy(body.as_ptr(), *to, body.len()) };
        (*to, expected.len) = (to.wrapping_add(body.len()), expected.len - body.len());
        self.by_link[link].reply_bytes -= body.len();
        Some(())
    }

    /// With `unfinished`, the next flush reports the error too.
    pub(super) fn fail_link(&mut self, link: LinkId, error: &Error, unfinished: bool) {
        for index in 0..self.expected.len() {
            if let Some(expected) = self.take(index, link) {
                self.by_link[link].fail(expected.ticket, error.clone());
            }
        }
        let standing = &mut self.by_link[link];
        if unfinished {
            standing.error = Some(error.clone());
        }
        standing.advance(u64::MAX);
    }
}

#[cold]
fn failure(rank: Rank, status: u32) -> Error {
    match status {
        status::STALE => Error::Stale { rank },
        status::PANICKED => Error::Panicked { message: format!("in a service of rank {rank}") },
        status::REFUSED.. => Error::Refused { rank, code: (status - status::REFUSED) as u8 },
        _ => Error::Invalid(format!(
            "rank {rank} found a request invalid: it does not fit the region, or that has no service"
        )),
    }
}
