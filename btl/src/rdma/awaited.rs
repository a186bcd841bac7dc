//! The origin's side of replies: where each goes, and how far each target has come.

use super::owner::{self, NOBODY};
use crate::context::{LinkId, Ticket};
use crate::error::contain;
use crate::wire::{self, Malformed, Reply, status};
use crate::{Error, Rank, racing};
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
    owner: u32,
}

/// A flush that nobody waits in.
pub(super) struct Mark {
    /// The frame that ends it.
    pub(super) frame: u64,
    pub(super) ticket: Ticket,
    /// Whether it takes the link's error.
    pub(super) reports: bool,
}

/// What is known of the requests on one link.
pub(super) struct Standing {
    rank: Rank,
    /// Frames that the target has carried out; all there could be, once the link has failed.
    pub(super) done: u64,
    pub(super) reply_bytes: usize,
    /// For the next flush, from an operation that has no owner.
    pub(super) error: Option<Error>,
    /// In the order of their frames.
    pub(super) marks: VecDeque<Mark>,
    /// The owner of the latest request.
    pub(super) owner: u32,
    /// The owners before that one, each after the frame of its last request, in order.
    earlier_owners: VecDeque<(u64, u32)>,
    /// The context that the link is from, once a request has had an owner.
    context: usize,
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
        let mut is_reported = false;
        while self.marks.front().is_some_and(|mark| mark.frame <= self.done) {
            let mark = self.marks.pop_front().filter(|mark| mark.reports);
            if let (Some(mark), Some(error)) = (mark, &self.error) {
                mark.ticket.fail(error.clone());
                is_reported = true;
            }
        }
        if is_reported {
            self.error = None;
        }
    }

    /// The requests after those in frame `last` are another owner's.
    #[cold]
    pub(super) fn change_owner(&mut self, owner: u32, context: usize, last: u64) {
        while self.earlier_owners.front().is_some_and(|earlier| earlier.0 <= self.done) {
            self.earlier_owners.pop_front();
        }
        if last > self.done {
            self.earlier_owners.push_back((last, self.owner));
        }
        (self.owner, self.context) = (owner, context);
    }

    pub(super) fn fail(&mut self, ticket: Option<Ticket>, owner: u32, error: Error) {
        match ticket {
            Some(ticket) => ticket.fail(error),
            None if owner == NOBODY => drop(self.error.get_or_insert(error)),
            None => owner::report(owner, self.context, self.rank, error),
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
            owner: NOBODY,
            earlier_owners: VecDeque::new(),
            context: 0,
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

    /// For the latest request. Returns the token.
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
        let standing = &mut self.by_link[link];
        standing.reply_bytes += len;
        self.expected[index] = Some(Expected { link, len, answer, ticket, owner: standing.owner });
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
        let expected = match wire::names_a_reply(reply.token) {
            true => self.take(reply.token as usize - 1, link).ok_or(Malformed)?,
            false => {
                Expected { link, len: 0, answer: Answer::None, ticket: None, owner: reply.token }
            }
        };
        let standing = &mut self.by_link[link];
        let outcome = match expected.answer {
            _ if reply.status != status::DONE || body.len() != expected.len => {
                Err(failure(standing.rank, reply.status))
            }
            Answer::None => Ok(()),
            Answer::Into(to) => {
                // SAFETY: whoever started the operation vouched for this many bytes.
                unsafe { racing::copy(body.as_ptr(), to, body.len()) };
                Ok(())
            }
            Answer::With(reader) => contain(|| reader(body)),
        };
        outcome.unwrap_or_else(|error| standing.fail(expected.ticket, expected.owner, error));
        Ok(())
    }

    fn part(&mut self, link: LinkId, token: u32, body: &[u8]) -> Option<()> {
        let expected = self.expected.get_mut((token as usize).checked_sub(1)?)?.as_mut();
        let expected = expected.filter(|it| it.link == link && body.len() <= it.len)?;
        let Answer::Into(to) = &mut expected.answer else { return None };
        // SAFETY: whoever started the operation vouched for at least this many more bytes.
        unsafe { racing::copy(body.as_ptr(), *to, body.len()) };
        (*to, expected.len) = (to.wrapping_add(body.len()), expected.len - body.len());
        self.by_link[link].reply_bytes -= body.len();
        Some(())
    }

    /// Whoever has a request in a frame that is not done, up to `last`, gets the error too.
    pub(super) fn fail_link(&mut self, link: LinkId, error: &Error, last: u64) {
        for index in 0..self.expected.len() {
            if let Some(expected) = self.take(index, link) {
                self.by_link[link].fail(expected.ticket, expected.owner, error.clone());
            }
        }
        let standing = &mut self.by_link[link];
        let owners = std::mem::take(&mut standing.earlier_owners);
        for (frame, owner) in owners.into_iter().chain([(last, standing.owner)]) {
            match owner {
                _ if frame <= standing.done => {}
                NOBODY => standing.error = Some(error.clone()),
                _ => standing.fail(None, owner, error.clone()),
            }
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
