//! Handing frames to the embedder: those in the backlog first, since they are older, and then the
//! front of each ring.

use super::monitor::Seconds;
use super::{Context, Core, dispatch};
use crate::base::bytes::Buffer;
use crate::base::{Error, Port, Result, Tag, clock, fork};
use crate::endpoint::Resources;
use crate::wire::Word;
use std::time::{Duration, Instant};

/// The most frames that one call handles, so that a fast sender lets it end.
const BATCH: usize = 32;
/// After this many polls that have only handed over frames, one makes progress.
const MOST_QUICK_POLLS: u32 = 8;
/// A source that takes longer to connect to may be stopped, and its frames are handled regardless.
const LONGEST_HOLD_UP: Duration = Duration::from_secs(2);

/// A frame that has arrived. It lasts until its handler returns.
#[derive(Clone, Copy, Debug)]
pub struct Frame<'a> {
    source: Port,
    tag: Tag,
    bytes: &'a [u8],
}

impl<'a> Frame<'a> {
    /// Who sent it, and where an answer goes.
    #[inline]
    pub fn source(&self) -> Port {
        self.source
    }

    /// The tag that its sender gave it. The tags of frames and of messages are unrelated.
    #[inline]
    pub fn tag(&self) -> Tag {
        self.tag
    }

    /// Its bytes, which are aligned to 8.
    #[inline]
    pub fn bytes(&self) -> &'a [u8] {
        self.bytes
    }
}

#[derive(Default)]
pub(super) struct Polling {
    /// Whether a handler is running. No other starts meanwhile, which keeps the order.
    is_handling: bool,
    /// How many polls in a row have found frames at once, and made no other progress.
    quick_polls: u32,
    /// Whether the last poll found frames.
    is_stream: bool,
    /// Since when the backlog waits for a connection.
    held_up_since: Option<Instant>,
    /// For how long the frames of a disowned peer have waited for a holder.
    orphaned: Seconds,
}

impl Polling {
    /// Counts a check. After a second it drops the frames of the peers that are disowned.
    pub(super) fn drop_orphans(&mut self, res: &mut Resources) {
        let is_orphan =
            |frame: &(Word, Buffer)| res.process.peers.is_disowned(frame.0.source().rank);
        if self.orphaned.handle_check(res.frames.whole.iter().any(is_orphan)) {
            res.frames.whole.retain(|frame| !is_orphan(frame));
        }
    }
}

#[inline(always)]
pub(crate) fn poll(
    context: &mut Context,
    mut handler: impl FnMut(&mut Context, Frame<'_>),
) -> Result<usize> {
    fork::check()?;
    if context.core.frames.is_handling {
        return context.progress();
    }
    // A frame is mostly awaited, so the caller hears of it at once, and a later call does the rest.
    if context.core.frames.quick_polls < MOST_QUICK_POLLS {
        let handled = handle_frames(context, &mut handler);
        if handled > 0 {
            context.core.frames.quick_polls += 1;
            return Ok(handled);
        }
    }
    context.core.frames.quick_polls = 0;
    // Only progress fills the backlog, so this starves nothing.
    let has_work = has_backlog(context) && context.core.frames.held_up_since.is_none();
    let events = if has_work { 0 } else { progress_around_frames(context)? };
    Ok(events + handle_frames(context, &mut handler))
}

#[inline(always)]
fn has_backlog(context: &mut Context) -> bool {
    !context.core.res().frames.whole.is_empty()
}

/// Progress that leaves frames in their rings, for the handler that is about to run.
#[inline(never)]
fn progress_around_frames(context: &mut Context) -> Result<usize> {
    let core = &mut *context.core;
    core.endpoints.io.res.frames.is_polled = core.frames.held_up_since.is_none();
    let events = core.turn();
    core.res().frames.is_polled = false;
    match context.progress_after_turn(events) {
        // A peer's last frames come before the news of its loss.
        Err(loss @ Error::PeerLost { .. }) if has_backlog(context) => {
            context.core.res().raise(loss);
            Ok(events)
        }
        outcome => outcome,
    }
}

/// After a lull it handles one frame. To look for the next would wait for a cache line that the
/// sender has just taken.
#[inline(always)]
fn handle_frames(
    context: &mut Context,
    handler: &mut impl FnMut(&mut Context, Frame<'_>),
) -> usize {
    let (most, mut handled) = (if context.core.frames.is_stream { BATCH } else { 1 }, 0);
    while handled < most {
        if has_backlog(context) {
            if !handle_backlog(context, handler) {
                break;
            }
        } else if let Some((word, bytes)) =
            context.core.endpoints.io.lanes.borrow_frame(|word| Word(word).is_whole_frame())
        {
            // SAFETY: the bytes stay until they are given back, and the handler cannot unwind.
            handle_frame(
                context,
                Word(word),
                unsafe { std::slice::from_raw_parts(bytes.ptr, bytes.len) },
                handler,
            );
            context.core.endpoints.io.lanes.give_frame_back();
        } else {
            break;
        }
        handled += 1;
    }
    context.core.frames.is_stream = handled > 0;
    if handled > 0 {
        context.core.endpoints.send_reports();
    }
    handled
}

/// False if none of it can be handled yet.
#[inline(never)]
fn handle_backlog(
    context: &mut Context,
    handler: &mut impl FnMut(&mut Context, Frame<'_>),
) -> bool {
    let Some((word, copy)) = take_answerable(&mut context.core) else { return false };
    handle_frame(context, word, copy.bytes(), handler);
    context.core.res().buffers.give(copy);
    true
}

#[inline(always)]
fn handle_frame(
    context: &mut Context,
    word: Word,
    bytes: &[u8],
    handler: &mut impl FnMut(&mut Context, Frame<'_>),
) {
    let frame = Frame { source: word.source(), tag: word.tag() as Tag, bytes };
    context.core.frames.is_handling = true;
    dispatch::run(context, |context| handler(context, frame));
    context.core.frames.is_handling = false;
    context.core.endpoints.consume_frame(frame.source, bytes.len());
}

/// The oldest frame in the backlog whose source is connected to, or never will be. The caller may
/// make no more progress after handling it, so an answer that had to wait for a connection might
/// never leave.
fn take_answerable(Core { endpoints, frames, .. }: &mut Core) -> Option<(Word, Buffer)> {
    let answerable = (0..endpoints.io.res.frames.whole.len()).find(|&place| {
        let source = endpoints.io.res.frames.whole[place].0.source();
        !endpoints.to(source).is_ok_and(|id| endpoints[id].link.is_connecting())
    });
    let mut is_overdue =
        || clock::now() - *frames.held_up_since.get_or_insert_with(clock::now) >= LONGEST_HOLD_UP;
    let backlog = &mut endpoints.io.res.frames.whole;
    let frame = backlog.remove(answerable.or_else(|| is_overdue().then_some(0))?);
    frames.held_up_since.take_if(|_| backlog.is_empty());
    frame
}
