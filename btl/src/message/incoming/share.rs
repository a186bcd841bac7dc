//! A sender that waits for a kernel copy has a core to spare, so it is asked to write half of each
//! piece while the receiver reads the other. The receiver takes that half back if it is not quick.

use super::inbox::Channel;
use crate::bytes::Span;
use crate::context::Core;
use crate::message::format::Share;
use crate::wire::{self, Kind, Malformed, Word};
use crate::{Context, Region, RemoteKey};
use std::ops::Range;
use std::time::{Duration, Instant};
use zerocopy::IntoBytes;

/// Below this, asking costs more than it saves.
const SHORTEST_PIECE: usize = 128 << 10;
const PATIENCE: Duration = Duration::from_micros(300);

/// The part of a payload that its sender has been asked to write.
pub(super) struct Asked {
    pub(super) bytes: Range<usize>,
    /// Dropping it waits for a copy that is under way, and refuses a later one.
    region: Region,
    since: Option<Instant>,
}

impl Asked {
    /// Whether the sender wrote it; `None` while it may yet.
    pub(super) fn outcome(&mut self, last_written: Option<RemoteKey>) -> Option<bool> {
        if last_written == Some(self.region.key()) {
            return Some(true);
        }
        (self.since.get_or_insert_with(Instant::now).elapsed() > PATIENCE).then_some(false)
    }
}

impl Context {
    /// Asks for the second half of `piece`, if that is worthwhile and can be done at once.
    ///
    /// # Safety
    /// The piece stays writable, from `into`, for as long as the result lives.
    pub(super) unsafe fn ask_to_share(
        &mut self,
        channel: Channel,
        token: u32,
        into: *mut u8,
        piece: Range<usize>,
    ) -> Option<Asked> {
        let port = self.core.inbox().origins[channel.origin as usize].port;
        let id = self.core.link(port).ok().filter(|_| piece.len() >= SHORTEST_PIECE)?;
        let bytes = piece.start + (piece.len() / 2).next_multiple_of(4096)..piece.end;
        let half = Span { ptr: into.wrapping_add(bytes.start), len: bytes.len() };
        // SAFETY: the caller's promise.
        let region = unsafe { self.engine().lend(half) }.ok()?;
        let share = Share { offset: bytes.start as u64, token: token.into(), key: region.key() };
        let word = Word::new(Kind::Share).with_priority(channel.priority);
        let is_asked = self.core.send_now(id, word, share.as_bytes(), &[]);
        is_asked.then_some(Asked { bytes, region, since: None })
    }
}

impl Core {
    /// A frame about sharing, at either end.
    pub(crate) fn read_share(&mut self, word: Word, bytes: &[u8]) -> Result<(), Malformed> {
        let (share, _) = wire::read::<Share>(bytes)?;
        let id = self.existing_link(word.source()).ok_or(Malformed)?;
        if share.token == 0 {
            let inbox = &mut self.worker.receiver().inbox;
            let origin = inbox.origin(word.source(), &self.engine)?;
            let channel = Channel { origin, priority: word.priority()? };
            if let Some(offer) = inbox.unfinished(channel).front_mut() {
                offer.written = Some(share.key);
            }
        } else if self.write_share(id, &share).is_some() {
            let word = Word::new(Kind::Share).with_priority(word.priority()?);
            // Without this answer the receiver reads the bytes after all.
            self.send_now(id, word, Share { token: 0, ..share }.as_bytes(), &[]);
        }
        Ok(())
    }
}
