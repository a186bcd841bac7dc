//! A target that does nothing but poll has a core to spare, so it makes half of a long kernel copy.
//! Unlike a ring, that moves no cache line between the cores. The origin takes the half back
//! unless it is begun by the time that its own is done, and so only a flush waits for the target.

use super::Answer;
use crate::bytes::Span;
use crate::context::{Core, Counter, LinkId};
use crate::uct::Direction;
use crate::wire::{Request, verb};
use crate::{Completion, Context, Region, Remote, RemoteKey, Result};
use std::time::{Duration, Instant};

/// Below this, asking costs more than it saves.
pub(super) const WORTH_HELP: usize = 128 << 10;
/// The target serves nobody else during its half of one.
const PIECE: usize = 1 << 20;
/// For the answer about a copy that has just ended.
const PATIENCE: Duration = Duration::from_micros(20);

/// The memo of a request for help whose copy was made; any other but 0 says that it was not.
pub(super) const COPIED: u64 = 1;
const FAILED: u64 = 2;

/// A request for help that lies within its region, with the key of the origin's bytes.
#[derive(Clone, Copy)]
pub(super) struct CopyRequest(pub(super) Request, pub(super) RemoteKey);

impl Context {
    /// A kernel copy, which is done on return. False if the kernel refuses it.
    ///
    /// # Safety
    /// `local` is valid for the direction, and the range lies in the region.
    pub(super) unsafe fn copy_with_help(
        &mut self,
        remote: &Remote,
        direction: Direction,
        mut offset: usize,
        mut local: Span,
    ) -> Result<bool> {
        let total = local.len;
        while local.len > 0 {
            let mut theirs = local.take(PIECE);
            let ours = theirs.take(if theirs.len < WORTH_HELP { PIECE } else { theirs.len / 2 });
            let copy = |core: &mut Core, part: Span, offset| {
                let ptr = part.ptr.cast_mut();
                // SAFETY: the caller's promise.
                unsafe { core.copier.copy(&core.engine, remote, direction, ptr, offset, part.len) }
            };
            // SAFETY: the caller's promise, and the region is dropped on every way out.
            let asked = unsafe { self.ask_for_help(remote, direction, offset + ours.len, theirs) };
            if !copy(&mut self.core, ours, offset)? {
                return Ok(false);
            }
            if asked.is_some_and(|(region, done)| self.was_helped(region, &done)) {
                self.core.info.counters.note(self.core.copier.lane, Counter::Helped);
            } else if !copy(&mut self.core, theirs, offset + ours.len)? {
                return Ok(false);
            }
            offset += ours.len + theirs.len;
        }
        let counter = if direction == Direction::Put { Counter::Puts } else { Counter::Gets };
        self.core.info.counters.operation(self.core.copier.lane, counter, total);
        Ok(true)
    }

    /// # Safety
    /// `local` stays valid for as long as the region lives.
    unsafe fn ask_for_help(
        &mut self,
        remote: &Remote,
        direction: Direction,
        offset: usize,
        local: Span,
    ) -> Option<(Region, Completion)> {
        let id =
            self.stream_to(remote).ok().filter(|&id| local.len > 0 && self.core.has_room(id))?;
        self.core.links[id].check().ok()?;
        let verb = if direction == Direction::Put { verb::HELP_PUT } else { verb::HELP_GET };
        let request = Request {
            body_len: size_of::<RemoteKey>() as u32,
            ..Request::to(remote, verb, offset)
        };
        let (done, empty) = (Completion::default(), Answer::With(Box::new(|_| ())));
        // SAFETY: the caller's promise; the body is one key.
        let region = unsafe {
            let region = self.engine().lend(local).ok()?;
            let body = self.core.append(id, request, empty, Some(&done)).ok()?;
            body.cast::<RemoteKey>().write_unaligned(region.key());
            region
        };
        self.core.send_batch(id, true);
        Some((region, done))
    }

    /// If in doubt it says no: copying the same bytes again does no harm.
    fn was_helped(&mut self, region: Region, done: &Completion) -> bool {
        // This waits for a copy that is under way, and refuses a later one.
        drop(region);
        let since = Instant::now();
        loop {
            if self.core.turn() > 0 {
                self.engine().sleepers.wake(self.id());
            }
            if done.is_done() || since.elapsed() > PATIENCE {
                return done.is_done() && done.take_error().is_ok();
            }
        }
    }
}

impl Core {
    /// Makes the copy that a parked link asks for, if it does. The server then answers.
    pub(super) fn help(&mut self, id: LinkId) {
        if let Some(copy_request) = self.worker.receiver().server.take_copy_request(id) {
            let memo = self.copy_for(copy_request).map_or(FAILED, |()| COPIED);
            self.worker.receiver().server.set_memo(id, memo);
        }
    }

    fn copy_for(&mut self, CopyRequest(request, key): CopyRequest) -> Option<()> {
        let origin = self.engine.remote(key).ok()?;
        let way = if request.verb == verb::HELP_PUT { Direction::Get } else { Direction::Put };
        self.copier.reaches(&self.engine, &origin.peer).then_some(())?;
        let regions = self.engine.regions.read();
        let start = regions.get(request.slot, request.generation)?.address();
        let local = start.wrapping_add(request.offset as usize);
        // SAFETY: the server has checked the range, and the region stays while the table is locked.
        unsafe { self.copier.copy(&self.engine, &origin, way, local, 0, key.size()) }
            .ok()?
            .then_some(())
    }
}
