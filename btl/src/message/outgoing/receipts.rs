//! Messages that wait for a receipt, and the reports that bring those.

use crate::Error;
use crate::bytes::Span;
use crate::context::{Core, Counter, LinkId, Ticket};
use crate::message::format::{Fate, Receipt, Report, Share};
use crate::uct::Direction;
use crate::wire::{self, Malformed, Word};

/// One message to one receiver.
struct Leg {
    link: LinkId,
    /// Until an offered payload has been read.
    read: Option<(Ticket, Span)>,
    handled: Option<Ticket>,
}

#[derive(Default)]
pub(super) struct Tracked {
    /// By token, less one.
    legs: Vec<Option<Leg>>,
    free: Vec<u32>,
}

impl Core {
    /// Returns the token, which is 0 if there is nothing to wait for.
    pub(super) fn track(
        &mut self,
        link: LinkId,
        read: Option<(Ticket, Span)>,
        handled: Option<Ticket>,
    ) -> u32 {
        if read.is_none() && handled.is_none() {
            return 0;
        }
        let (tracked, outbox) = (&mut self.sender.tracked, &mut self.links[link].outbox);
        outbox.tracked += 1;
        outbox.offers += usize::from(read.is_some());
        let token = tracked.free.pop().unwrap_or_else(|| {
            tracked.legs.push(None);
            tracked.legs.len() as u32
        });
        tracked.legs[token as usize - 1] = Some(Leg { link, read, handled });
        token
    }

    /// Ends the reading of a payload, and with `is_last` or an error all that is awaited of it.
    pub(super) fn advance_leg(
        &mut self,
        link: LinkId,
        token: u32,
        is_last: bool,
        error: Option<&Error>,
    ) {
        let (tracked, outbox) = (&mut self.sender.tracked, &mut self.links[link].outbox);
        let Some(place) = tracked.legs.get_mut((token as usize).wrapping_sub(1)) else { return };
        let Some(leg) = place.as_mut().filter(|leg| leg.link == link) else { return };
        outbox.offers -= usize::from(leg.read.is_some());
        let tickets = [
            leg.read.take().map(|read| read.0),
            leg.handled.take_if(|_| is_last || error.is_some()),
        ];
        if leg.handled.is_none() {
            *place = None;
            tracked.free.push(token);
            outbox.tracked -= 1;
        }
        if let Some(error) = error {
            tickets.into_iter().flatten().for_each(|ticket| ticket.fail(error.clone()));
        }
    }

    /// Writes a part of an offered payload for its receiver, which reads it itself if this fails.
    pub(in crate::message) fn write_share(&mut self, link: LinkId, share: &Share) -> Option<()> {
        let leg = self.sender.tracked.legs.get(share.token as usize - 1)?.as_ref()?;
        let (_, payload) = leg.read.as_ref().filter(|_| leg.link == link)?;
        let (offset, len) = (share.offset as usize, share.key.size());
        let from = (offset.checked_add(len)? <= payload.len).then_some(payload.ptr)?.cast_mut();
        let to = self.engine.remote(share.key).ok()?;
        // SAFETY: the leg keeps the payload, and the range was just checked. A region that its
        // owner has taken back is refused.
        unsafe { self.copier.copy(&self.engine, &to, Direction::Put, from.add(offset), 0, len) }
            .ok()?
            .then_some(())?;
        self.info.counters.operation(self.copier.lane, Counter::Puts, len);
        Some(())
    }

    pub(super) fn fail_legs(&mut self, link: LinkId, error: &Error) {
        if self.links[link].outbox.tracked > 0 {
            for token in 1..=self.sender.tracked.legs.len() as u32 {
                self.advance_leg(link, token, true, Some(error));
            }
        }
    }

    pub(crate) fn read_report(&mut self, word: Word, bytes: &[u8]) -> Result<(), Malformed> {
        let id = self.existing_link(word.source()).ok_or(Malformed)?;
        let (report, mut rest) = wire::read::<Report>(bytes)?;
        self.links[id].credit.handle_returned(report.credit);
        self.links[id].outbox.is_paused = report.pause != 0;
        self.links[id].has_way_back = true;
        let mut count = 0;
        while !rest.is_empty() {
            let Receipt { token, fate };
            (Receipt { token, fate }, rest) = wire::read(rest)?;
            let failed = fate != Fate::READ && fate != Fate::HANDLED;
            match failed.then(|| fate.error(self.engine.rank(), word.sender())) {
                Some(error) if token == 0 => self.raise(error),
                error => self.advance_leg(id, token, fate != Fate::READ, error.as_ref()),
            }
            count += 1;
        }
        // Callbacks are counted as under way before their receipts cease to be.
        self.settle_watches();
        self.info.counters.delivered.add(count);
        self.feed(id);
        Ok(())
    }
}
