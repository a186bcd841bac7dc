//! How far a target has come with one origin's requests, and who waits for that.
//!
//! Frames of requests are numbered from 1, and the target acknowledges how many it has carried out.
//! It does so only when asked. A window bounds the frames that it may have to keep.

use super::completions::Hold;
use crate::base::{Error, Result};
use std::collections::VecDeque;

/// The most frames that are sent and not known to be done.
const WINDOW: u64 = 128;
/// So the window moves before it is full.
const ACKNOWLEDGE_EVERY: u64 = WINDOW / 4;

/// What a flush waits for, and what it says.
#[derive(Clone, Copy)]
pub(crate) struct Flush {
    /// It ends once the caller's buffers are free.
    pub(crate) local: bool,
    pub(crate) reports: Option<Issuer>,
}

/// Of operations that have neither a completion nor an owner. Each has its own flushes, which take
/// only its errors.
#[derive(Clone, Copy)]
pub(crate) enum Issuer {
    Embedder,
    /// A put from the backlog, which a flush of its own follows.
    Backlog,
}

impl Flush {
    pub(crate) const REMOTE: Self = Self { local: false, reports: Some(Issuer::Embedder) };
    pub(crate) const LOCAL: Self = Self { local: true, reports: Some(Issuer::Embedder) };
}

/// A flush that has begun.
struct Mark {
    frame: u64,
    hold: Hold,
    reports: Option<Issuer>,
}

#[derive(Default)]
pub(crate) struct Ledger {
    sent: u64,
    /// The frame of the latest operation. It is after `sent` while that frame fills.
    last: u64,
    /// The last frame that asked for an acknowledgement.
    asked: u64,
    /// The last frame that uses a buffer of the caller's.
    borrowing: u64,
    /// The last frame that a fence puts before whatever follows on other lanes.
    fenced: u64,
    /// Frames that the target has carried out; all there could be, once it has failed.
    done: u64,
    /// For the next flush of each issuer.
    errors: [Option<Error>; 2],
    /// In the order of their frames.
    marks: VecDeque<Mark>,
    /// The owner of the latest operation's error.
    owner: u32,
    /// The owners before that one, each after the frame of its last operation, in order.
    earlier_owners: VecDeque<(u64, u32)>,
}

impl Ledger {
    /// An operation joins the next frame.
    #[inline(always)]
    pub(crate) fn handle_added(&mut self, owner: u32, borrows: bool) {
        if self.owner != owner {
            self.change_owner(owner);
        }
        self.last = self.sent + 1;
        if borrows {
            self.borrowing = self.last;
        }
    }

    #[cold]
    fn change_owner(&mut self, owner: u32) {
        while self.earlier_owners.front().is_some_and(|earlier| earlier.0 <= self.done) {
            self.earlier_owners.pop_front();
        }
        if self.last > self.done {
            self.earlier_owners.push_back((self.last, self.owner));
        }
        self.owner = owner;
    }

    /// Whether the next frame must ask for an acknowledgement, whatever it carries.
    #[inline]
    pub(crate) fn is_acknowledgement_due(&self) -> bool {
        self.sent + 1 - self.asked >= ACKNOWLEDGE_EVERY
    }

    #[inline]
    pub(crate) fn handle_sent(&mut self, asks: bool) {
        self.sent += 1;
        self.last = self.sent;
        if asks {
            self.asked = self.sent;
        }
    }

    /// The frame that was filling is not sent after all, since its operations are over.
    pub(crate) fn handle_withdrawn(&mut self) {
        (self.last, self.fenced) = (self.sent, self.fenced.min(self.sent));
    }

    /// Gives `end` each flush that is over now.
    #[inline(always)]
    pub(crate) fn handle_done(&mut self, done: u64, mut end: impl FnMut(Hold, Result<()>)) {
        self.done = self.done.max(done);
        let mut reported = [false; 2];
        while self.marks.front().is_some_and(|mark| mark.frame <= self.done)
            && let Some(Mark { hold, reports, .. }) = self.marks.pop_front()
        {
            let error = reports.and_then(|issuer| self.errors[issuer as usize].clone());
            reports.inspect(|&issuer| reported[issuer as usize] = true);
            end(hold, error.map_or(Ok(()), Err));
        }
        for issuer in (0..2).filter(|&issuer| reported[issuer]) {
            self.errors[issuer] = None;
        }
    }

    pub(crate) fn handle_error(&mut self, issuer: Issuer, error: Error) {
        self.errors[issuer as usize].get_or_insert(error);
    }

    /// For a flush that has nothing left to wait for.
    #[inline]
    pub(crate) fn take_error(&mut self, flush: Flush) -> Result<()> {
        flush.reports.and_then(|issuer| self.errors[issuer as usize].take()).map_or(Ok(()), Err)
    }

    /// Whether a flush is still to take one. The backlog needs none once the target has failed.
    #[inline]
    pub(crate) fn has_error(&self) -> bool {
        self.errors[Issuer::Embedder as usize].is_some()
            || self.errors[Issuer::Backlog as usize].is_some() && self.done != u64::MAX
    }

    /// The owners of the operations that are not known to be done, for a target that has failed.
    pub(crate) fn take_unfinished_owners(&mut self) -> Vec<u32> {
        let owners = self.earlier_owners.drain(..).chain([(self.last, self.owner)]);
        owners.filter(|&(frame, _)| frame > self.done).map(|(_, owner)| owner).collect()
    }

    /// The frame that ends a flush which begins now.
    #[inline]
    pub(crate) fn flush_point(&self, local: bool) -> u64 {
        if local { self.borrowing } else { self.last }
    }

    /// Whether nothing that was sent so far will bring word of this frame.
    #[inline]
    pub(crate) fn must_ask_for(&self, frame: u64) -> bool {
        frame > self.asked && frame > self.done
    }

    /// `hold` goes to [`Self::handle_done`]'s caller once `frame`, which is not done yet, is.
    pub(crate) fn mark(&mut self, frame: u64, hold: Hold, reports: Option<Issuer>) {
        let place = self.marks.partition_point(|mark| mark.frame <= frame);
        self.marks.insert(place, Mark { frame, hold, reports });
    }

    pub(crate) fn handle_fence(&mut self) {
        self.fenced = self.last;
    }

    /// Whether all that a fence has put first is done.
    #[inline]
    pub(crate) fn has_passed_fence(&self) -> bool {
        self.done >= self.fenced
    }

    /// How many more frames may be sent now.
    #[inline]
    pub(crate) fn room(&self) -> u64 {
        WINDOW.saturating_sub(self.sent.saturating_sub(self.done))
    }

    #[inline]
    pub(crate) fn sent(&self) -> u64 {
        self.sent
    }

    #[inline]
    pub(crate) fn done(&self) -> u64 {
        self.done
    }

    #[inline]
    pub(crate) fn is_flushed(&self) -> bool {
        self.done >= self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::proto::completions::Completions;
    use proptest::collection::vec;
    use proptest::prelude::*;

    proptest! {
        #![proptest_config(crate::proto::seeded())]

        #[test]
        fn the_window_always_moves_and_a_flush_ends_with_its_last_frame(
            steps in vec((0..16u8, 0..3u32), 1..1500),
        ) {
            let (mut ledger, mut table) = (Ledger::default(), Completions::<u64>::default());
            // The acknowledgements on their way, and the owner of each frame.
            let (mut answers, mut owners, mut flushes) = (VecDeque::new(), Vec::new(), 0);
            for (action, owner) in steps {
                if action == 0 && let Some(done) = answers.pop_front() {
                    ledger.handle_done(done, |hold, outcome| table.finish(hold, outcome));
                } else if ledger.room() == 0 {
                    prop_assert!(!answers.is_empty(), "a full window would stay full");
                } else {
                    ledger.handle_added(owner, false);
                    let frame = ledger.flush_point(false);
                    let asks = ledger.is_acknowledgement_due() || action == 1 && owner == 0;
                    ledger.handle_sent(asks);
                    owners.push(owner);
                    answers.extend(asks.then_some(frame));
                    prop_assert_eq!(ledger.must_ask_for(frame), !asks);
                    if asks {
                        let hold = table.open();
                        *table.listeners(&hold) = frame;
                        ledger.mark(frame, hold, Some(Issuer::Embedder));
                        flushes += 1;
                    }
                }
                while let Some((&mut frame, outcome)) = table.poll_ended() {
                    prop_assert!(frame == ledger.done() && outcome.is_ok());
                    flushes -= 1;
                }
                prop_assert!(ledger.sent() - ledger.done() <= WINDOW);
                prop_assert!(ledger.earlier_owners.len() as u64 <= WINDOW);
            }
            // The target is lost here. Just the owners of what is unfinished hear of it.
            let mut unfinished = owners.split_off(ledger.done() as usize);
            unfinished.dedup();
            prop_assert_eq!(ledger.take_unfinished_owners(), unfinished);
            ledger.handle_error(Issuer::Embedder, Error::Closed);
            ledger.handle_done(u64::MAX, |_, outcome| flushes -= i32::from(outcome.is_err()));
            prop_assert_eq!(flushes, 0);
        }
    }
}
