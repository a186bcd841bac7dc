//! The target's side of replies, once UCT's progress has returned. A long get leaves part by part,
//! straight from its region, while the requests behind it wait.

use crate::bytes::Span;
use crate::context::{Core, LinkId};
use crate::wire::{self, Kind, Reply, Request, Word, status};
use std::time::{Duration, Instant};
use zerocopy::IntoBytes;

/// An origin that takes no part for this long gets the rest queued, so that its stream goes on.
const PATIENCE: Duration = Duration::from_micros(200);

#[derive(Clone, Copy)]
pub(super) struct LongGet {
    request: Request,
    stuck_since: Option<Instant>,
}

impl LongGet {
    pub(super) fn new(request: Request) -> Self {
        Self { request, stuck_since: None }
    }
}

impl Core {
    #[inline]
    pub(crate) fn send_replies(&mut self) {
        while let Some((id, replies)) = self.worker.receiver().server.take_replies() {
            self.send_owned(id, Word::new(Kind::Replies), replies);
        }
    }

    /// Returns the number of parts. The last of each get is left to the server.
    #[inline(never)]
    pub(crate) fn send_long_replies(&mut self) -> usize {
        let (mut parts, mut place) = (0, 0);
        while let Some(id) = self.worker.receiver().server.parked_link(place) {
            self.help(id);
            while self.send_part(id).is_some() {
                parts += 1;
            }
            place += 1;
        }
        parts
    }

    fn send_part(&mut self, id: LinkId) -> Option<()> {
        let (&mut get, &mut gone, done) = self.worker.receiver().server.long_get(id)?;
        let (request, engine) = (get.request, self.engine.clone());
        let left = request.reply_len as usize - gone as usize;
        if left + wire::REPLY_OVERHEAD <= self.links[id].frame_limit {
            return None;
        }
        let len = (left - 1).min(self.bulk_limit(id));
        let mut head = self.buffers().take();
        head.push(done.as_bytes());
        head.push(
            Reply { token: request.token, body_len: len as u32, status: status::PART }.as_bytes(),
        );
        let (regions, word) = (engine.regions.read(), Word::new(Kind::Replies));
        let start = regions.get(request.slot, request.generation)?.address();
        let part = Span { ptr: start.wrapping_add((request.offset + gone) as usize), len };
        // SAFETY: the server has checked the range, and the region stays while the table is locked.
        let is_sent = unsafe { self.send_by_ring(id, word, Span::of(head.bytes()), part) };
        let has_left = is_sent || self.links[id].is_clear() && !self.has_ring(id);
        let is_overdue = || get.stuck_since.is_some_and(|since| since.elapsed() > PATIENCE);
        let is_queued = !is_sent && (has_left || is_overdue());
        if is_queued {
            // SAFETY: as above.
            unsafe { head.push_span(part) };
            drop(regions);
            self.send_owned(id, word, head);
        } else {
            self.buffers().give(head);
        }
        let (get, gone, _) = self.worker.receiver().server.long_get(id)?;
        get.stuck_since = (!has_left).then(|| get.stuck_since.unwrap_or_else(Instant::now));
        (is_sent || is_queued).then(|| *gone += len as u64)
    }
}
