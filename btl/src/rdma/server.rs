//! The target's side: carries out requests in the order of each link, and collects the replies.

use super::atomic;
use super::call::{Call, Outcome};
use super::help::{COPIED, CopyRequest};
use super::replies::LongGet;
use crate::bytes::{self, Buffer, BufferPool};
use crate::context::LinkId;
use crate::error::contain;
use crate::memory::{RegionTable, Regions};
use crate::wire::{self, Malformed, Reply, Request, Word, status, verb};
use crate::{Rank, RemoteKey, racing};
use std::collections::VecDeque;
use zerocopy::IntoBytes;

/// The most calls of one link that wait aside. A further one holds up the requests behind it.
const MOST_ASIDES: usize = 1024;

#[derive(Default)]
pub(crate) struct Server {
    clients: Vec<Client>,
    /// The links whose next request has to wait.
    parked: Vec<LinkId>,
    asides: VecDeque<Aside>,
    outbox: VecDeque<(LinkId, Buffer)>,
}

struct Client {
    rank: Rank,
    frame_limit: usize,
    done: u64,
    /// Frames that wait, each with whether it wants an acknowledgement. The origin's window
    /// bounds them.
    backlog: VecDeque<(Buffer, bool)>,
    /// How much of the first is done.
    position: usize,
    /// What the service has noted on the waiting request; for a get, the bytes that have gone.
    memo: u64,
    /// The waiting request, if that is a get of more than a frame.
    long_get: Option<LongGet>,
    /// The same, if it asks for a kernel copy that has not been tried.
    copy_request: Option<CopyRequest>,
    /// How many of its calls wait aside.
    asides: usize,
}

/// A call that waits while later requests go on.
struct Aside {
    link: LinkId,
    request: Request,
    body: Buffer,
    memo: u64,
}

/// Work for one link, with the frame of replies that is being filled.
struct Visit<'a> {
    link: LinkId,
    server: &'a mut Server,
    regions: &'a Regions<'a>,
    buffers: &'a mut BufferPool,
    replies: Option<Buffer>,
}

impl Server {
    pub(crate) fn add_link(&mut self, rank: Rank, frame_limit: usize) {
        self.clients.push(Client {
            rank,
            frame_limit,
            done: 0,
            backlog: VecDeque::new(),
            position: 0,
            memo: 0,
            long_get: None,
            copy_request: None,
            asides: 0,
        });
    }

    #[inline]
    pub(crate) fn has_parked(&self) -> bool {
        !self.parked.is_empty() || !self.asides.is_empty()
    }

    #[inline]
    pub(super) fn take_replies(&mut self) -> Option<(LinkId, Buffer)> {
        self.outbox.pop_front()
    }

    /// The link that is parked in this place.
    pub(super) fn parked_link(&self, place: usize) -> Option<LinkId> {
        self.parked.get(place).copied()
    }

    /// With the bytes of it that have gone, and the frames before it.
    pub(super) fn long_get(&mut self, link: LinkId) -> Option<(&mut LongGet, &mut u64, u64)> {
        let client = &mut self.clients[link];
        Some((client.long_get.as_mut()?, &mut client.memo, client.done))
    }

    pub(super) fn take_copy_request(&mut self, link: LinkId) -> Option<CopyRequest> {
        self.clients[link].copy_request.take()
    }

    pub(super) fn set_memo(&mut self, link: LinkId, memo: u64) {
        self.clients[link].memo = memo;
    }

    pub(crate) fn forget(&mut self, link: LinkId) {
        let client = &mut self.clients[link];
        client.backlog.clear();
        client.asides = 0;
        (client.position, client.memo, client.long_get, client.copy_request) = (0, 0, None, None);
        self.parked.retain(|&parked| parked != link);
        self.asides.retain(|aside| aside.link != link);
    }

    #[inline(never)]
    pub(crate) fn requests(
        &mut self,
        word: Word,
        bytes: &[u8],
        table: &RegionTable,
        buffers: &mut BufferPool,
    ) -> Result<(), Malformed> {
        let (link, acknowledge) = (word.sender(), word.has(Word::ACKNOWLEDGE));
        let mut rest = bytes;
        if self.clients.get(link).ok_or(Malformed)?.backlog.is_empty() {
            let regions = table.read();
            let mut visit = Visit { link, server: self, regions: &regions, buffers, replies: None };
            rest = visit.frame(bytes, acknowledge);
            if rest.is_empty() {
                return Ok(());
            }
            self.parked.push(link);
        }
        let mut copy = buffers.take();
        copy.push(rest);
        self.clients[link].backlog.push_back((copy, acknowledge));
        Ok(())
    }

    /// Tries what has had to wait again, and returns how much of it is done now.
    #[inline]
    pub(crate) fn retry(&mut self, table: &RegionTable, buffers: &mut BufferPool) -> usize {
        if !self.has_parked() {
            return 0;
        }
        let (regions, mut finished) = (&table.read(), 0);
        for _ in 0..self.asides.len() {
            let Some(mut aside) = self.asides.pop_front() else { break };
            let mut visit =
                Visit { link: aside.link, server: self, regions, buffers, replies: None };
            let is_over = visit.request(&aside.request, aside.body.bytes(), &mut aside.memo);
            visit.send_replies();
            if is_over {
                buffers.give(aside.body);
                self.clients[aside.link].asides -= 1;
                finished += 1;
            } else {
                self.asides.push_back(aside);
            }
        }
        let mut parked = std::mem::take(&mut self.parked);
        parked.retain(|&link| {
            finished += Visit { link, server: self, regions, buffers, replies: None }.backlog();
            !self.clients[link].backlog.is_empty()
        });
        self.parked = parked;
        finished
    }
}

impl Visit<'_> {
    #[inline]
    fn client(&mut self) -> &mut Client {
        &mut self.server.clients[self.link]
    }

    fn backlog(&mut self) -> usize {
        let mut finished = 0;
        while let Some((frame, acknowledge)) = self.client().backlog.pop_front() {
            let position = std::mem::take(&mut self.client().position);
            let left = self.frame(&frame.bytes()[position..], acknowledge).len();
            if left > 0 {
                self.client().position = frame.len() - left;
                self.client().backlog.push_front((frame, acknowledge));
                break;
            }
            self.buffers.give(frame);
            finished += 1;
        }
        finished
    }

    /// Returns the requests that have to wait.
    #[inline(always)]
    fn frame<'b>(&mut self, mut bytes: &'b [u8], acknowledge: bool) -> &'b [u8] {
        while !bytes.is_empty() {
            match self.next_request(bytes) {
                Ok(Some(rest)) => bytes = rest,
                Ok(None) => {
                    self.send_replies();
                    return bytes;
                }
                Err(frame) => {
                    frame.report();
                    self.reply(0, status::INVALID);
                    break;
                }
            }
        }
        self.client().done += 1;
        if acknowledge {
            self.room_for(0);
        }
        self.send_replies();
        &[]
    }

    /// Returns what follows it, unless it has to wait.
    #[inline(always)]
    fn next_request<'b>(&mut self, bytes: &'b [u8]) -> Result<Option<&'b [u8]>, Malformed> {
        let (request, rest) = wire::read::<Request>(bytes)?;
        let (body, rest) = wire::split(rest, request.body_len as usize)?;
        let mut memo = std::mem::take(&mut self.client().memo);
        if self.request(&request, body, &mut memo) {
            if matches!(request.verb, verb::GET | verb::HELP_PUT | verb::HELP_GET) {
                (self.client().long_get, self.client().copy_request) = (None, None);
            }
            return Ok(Some(rest));
        }
        if request.verb != verb::CALL_ASIDE || self.client().asides == MOST_ASIDES {
            self.client().memo = memo;
            return Ok(None);
        }
        let mut aside = Aside { link: self.link, request, body: self.buffers.take(), memo };
        aside.body.push(body);
        self.client().asides += 1;
        self.server.asides.push_back(aside);
        Ok(Some(rest))
    }

    /// False if it has to be tried again.
    #[inline(always)]
    fn request(&mut self, request: &Request, body: &[u8], memo: &mut u64) -> bool {
        let Some(region) = self.regions.get(request.slot, request.generation) else {
            self.without_region(request);
            return true;
        };
        let (offset, reply_len) = (request.offset as usize, request.reply_len as usize);
        let within = |len: usize| offset <= region.len() && len <= region.len() - offset;
        let address = region.address().wrapping_add(offset);
        let fits = reply_len + wire::REPLY_OVERHEAD <= self.client().frame_limit;
        match (request.verb, &region.service) {
            // SAFETY: the range was checked, and the region stays while the table is locked.
            (verb::PUT, _) if within(body.len()) => unsafe {
                racing::copy(body.as_ptr(), address, body.len())
            },
            (verb::GET, _) if reply_len <= wire::LONGEST_GET && within(reply_len) => {
                let (ptr, len) = (address.wrapping_add(*memo as usize), reply_len - *memo as usize);
                if len + wire::REPLY_OVERHEAD > self.client().frame_limit {
                    self.client().long_get.get_or_insert(LongGet::new(*request));
                    return false;
                }
                let replies = self.begin_reply(request.token, status::DONE, len);
                // SAFETY: as above.
                unsafe { replies.push_span(bytes::Span { ptr, len }) };
            }
            (verb::ATOMIC, _) if within(body.len() / 2) => {
                // SAFETY: as above.
                match unsafe { atomic::serve(address, request.detail, body) } {
                    Some(_) if !wire::names_a_reply(request.token) => {}
                    Some(old) => self
                        .begin_reply(request.token, status::DONE, body.len() / 2)
                        .push(&old[..body.len() / 2]),
                    None => self.reply(request.token, status::INVALID),
                }
            }
            (verb::CALL | verb::CALL_ASIDE, Some(service)) if fits => {
                let (origin, memory, len) = (self.client().rank, region.address(), region.len());
                let serve = |reply: &mut [u8]| {
                    let (argument, code) = (request.offset, request.detail);
                    let mut call = Call { origin, memory, len, argument, code, body, reply, memo };
                    contain(|| service.serve(&mut call))
                };
                return self.call(request.token, reply_len, serve);
            }
            (verb::HELP_PUT | verb::HELP_GET, _) => match wire::read::<RemoteKey>(body) {
                Ok((key, _)) if *memo == 0 && within(key.size()) => {
                    self.client().copy_request = Some(CopyRequest(*request, key));
                    return false;
                }
                _ if *memo == COPIED => self.reply(request.token, status::DONE),
                _ => self.reply(request.token, status::INVALID),
            },
            (verb::KEYS, _) if fits => {
                let keys = self.regions.keys(region).as_bytes();
                self.begin_reply(request.token, status::DONE, keys.len()).push(keys);
            }
            _ => self.reply(request.token, status::INVALID),
        }
        true
    }

    #[inline(always)]
    fn call(
        &mut self,
        token: u32,
        reply_len: usize,
        serve: impl FnOnce(&mut [u8]) -> crate::Result<Outcome>,
    ) -> bool {
        let outcome = if !wire::names_a_reply(token) {
            serve(&mut [])
        } else {
            let replies = self.begin_reply(token, status::DONE, reply_len);
            let start = replies.len();
            let outcome = serve(replies.push_zeros(reply_len));
            if !matches!(outcome, Ok(Outcome::Done)) {
                replies.truncate(start - size_of::<Reply>());
                // An empty frame for each retry would flood the origin.
                if let Some(empty) =
                    self.replies.take_if(|replies| replies.len() == size_of::<u64>())
                {
                    self.buffers.give(empty);
                }
            }
            outcome
        };
        match outcome {
            Ok(Outcome::Done) => {}
            Ok(Outcome::Again) => return false,
            Ok(Outcome::Refused(code)) => self.reply(token, status::REFUSED + u32::from(code)),
            Err(_) => self.reply(token, status::PANICKED),
        }
        true
    }

    /// Of a device's memory, only the keys can be had.
    #[cold]
    fn without_region(&mut self, request: &Request) {
        let Some(device) = self.regions.device(request.slot, request.generation) else {
            return self.reply(request.token, status::STALE);
        };
        let keys = device.keys().as_bytes();
        if request.verb == verb::KEYS && request.reply_len as usize == keys.len() {
            self.begin_reply(request.token, status::DONE, keys.len()).push(keys);
        } else {
            self.reply(request.token, status::INVALID);
        }
    }

    #[cold]
    fn reply(&mut self, token: u32, status: u32) {
        self.begin_reply(token, status, 0);
    }

    /// The caller adds the body.
    #[inline(always)]
    fn begin_reply(&mut self, token: u32, status: u32, body_len: usize) -> &mut Buffer {
        let replies = self.room_for(size_of::<Reply>() + body_len);
        replies.push(Reply { token, body_len: body_len as u32, status }.as_bytes());
        replies
    }

    #[inline(always)]
    fn room_for(&mut self, len: usize) -> &mut Buffer {
        let limit = self.client().frame_limit;
        if self.replies.as_ref().is_some_and(|replies| replies.len() + len > limit) {
            self.send_replies();
        }
        self.replies.get_or_insert_with(|| {
            let mut replies = self.buffers.take();
            replies.push(0u64.as_bytes());
            replies
        })
    }

    #[inline(always)]
    fn send_replies(&mut self) {
        if let Some(mut replies) = self.replies.take() {
            replies.bytes_mut()[..size_of::<u64>()].copy_from_slice(self.client().done.as_bytes());
            self.server.outbox.push_back((self.link, replies));
        }
    }
}
