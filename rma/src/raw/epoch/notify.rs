//! Changing a word of a target's control page, after the data if need be, and waiting for one's own.

use super::lazy;
use crate::control::{Control, Counter, SIGNALS};
use crate::raw::RawWindow;
use crate::raw::service::code;
use crate::raw::target::Target;
use crate::{Error, Result, Via};
use ferry_btl::{Answer, Question, Rank};
use std::sync::atomic::Ordering::Relaxed;

const SPINS: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Note {
    Add(Counter, u64),
    /// Adds 1 at the end of an epoch, which the caller then settles.
    End(Counter),
    Post,
    /// Ends an epoch of start, which the caller then settles.
    Complete,
    Unlock {
        exclusive: bool,
    },
}

/// What became of a note.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Told {
    Stored,
    /// The transport has it.
    Sent,
    /// It waits for a flush, behind operations that the target may refuse.
    Batched,
}

impl Note {
    #[inline]
    fn apply(self, control: &Control, place: usize) {
        match self {
            Self::Add(counter, amount) => _ = control.add(counter, amount),
            Self::End(counter) => _ = control.add(counter, 1),
            Self::Post => control.post(place),
            Self::Complete => control.complete(place),
            Self::Unlock { exclusive } => control.unlock(place, exclusive),
        }
    }

    fn as_call(self, place: usize) -> (Question, u64) {
        let (code, argument, amount) = match self {
            Self::Add(counter, amount) => (code::ADD, counter.0, amount),
            Self::End(counter) => (code::ADD, counter.0, 1),
            Self::Post => (code::POST, place, 0),
            Self::Complete => (code::COMPLETE, place, 0),
            Self::Unlock { exclusive: false } => (code::UNLOCK_SHARED, place, 0),
            Self::Unlock { exclusive: true } => (code::UNLOCK_EXCLUSIVE, place, 0),
        };
        (Question::new(code, argument as u64).body(size_of::<u64>()), amount)
    }
}

fn counter_of(signal: usize) -> Result<Counter> {
    if signal < SIGNALS {
        return Ok(Counter::signal(signal));
    }
    Err(Error::Invalid(format!("there is no signal {signal}; a window has {SIGNALS} on each rank")))
}

impl RawWindow {
    /// With `follows`, it takes effect after what this context has started toward the target.
    #[inline]
    pub(super) fn notify(
        &self,
        via: &mut Via<'_>,
        target: &Target,
        note: Note,
        follows: bool,
    ) -> Result<Told> {
        match target.control.as_ref().filter(|_| !follows || !target.base.is_null()) {
            Some(control) => {
                note.apply(control, self.rank());
                Ok(Told::Stored)
            }
            None => self.notify_in_order(via, target, note, follows),
        }
    }

    fn notify_in_order(
        &self,
        via: &mut Via<'_>,
        target: &Target,
        note: Note,
        follows: bool,
    ) -> Result<Told> {
        via.with(self.engine(), |context| {
            if follows && target.has_used_rdma.load(Relaxed) {
                context.drain(Some(target.peer), false)?;
            }
            let is_flushed = context.is_flushed(target.peer);
            if let Some(control) = target.control.filter(|_| is_flushed) {
                note.apply(&control, self.rank());
                return Ok(Told::Stored);
            }
            let (question, amount) = note.as_call(self.rank());
            // SAFETY: the body is one word, and there is no answer.
            unsafe {
                let fill = |body: *mut u8| body.cast::<u64>().write_unaligned(amount);
                context.start_call(&target.segment, question, fill, Answer::None, None)?;
            }
            let may_be_refused = !is_flushed && target.data.is_none() && target.control.is_none();
            if may_be_refused && matches!(note, Note::End(_) | Note::Complete) {
                return Ok(Told::Batched);
            }
            context.send_queued_to(target.peer)?;
            Ok(Told::Sent)
        })
    }

    /// Makes progress until `done`, which depends on `ranks` of the engine.
    pub(super) fn wait_for(
        &self,
        via: &mut Via<'_>,
        ranks: &[Rank],
        what: impl Fn() -> String,
        mut done: impl FnMut() -> bool,
    ) -> Result<()> {
        // Where nothing but a store can end the wait, a round of progress only delays seeing it.
        let spins = if self.is_mostly_mapped() { SPINS } else { 1 };
        for _ in 0..spins {
            if done() {
                return Ok(());
            }
            std::hint::spin_loop();
        }
        lazy::take_pending(via, self.engine())?;
        via.with(self.engine(), |context| Ok(context.wait_for_named(ranks, what, done)?))
    }

    /// Adds to one of the [`SIGNALS`] counters of `rank`, inside an epoch. Whoever sees the sum
    /// also sees what this thread's context has started toward that rank before.
    pub fn signal(&self, mut via: Via<'_>, rank: usize, signal: usize, amount: u64) -> Result<()> {
        let (target, counter) = (self.target(rank)?, counter_of(signal)?);
        if !self.gives_access(target) {
            // SAFETY: there is no operation.
            unsafe { self.open_access(via.again(), target, None)? };
        }
        if target.base.is_null() {
            self.note_user(&via)?;
        }
        self.notify(&mut via, target, Note::Add(counter, amount), true).map(drop)
    }

    /// The sum of what has been added to a signal of this rank. It needs no epoch.
    pub fn read_signal(&self, signal: usize) -> Result<u64> {
        Ok(self.control.count(counter_of(signal)?))
    }

    /// Waits until a signal of this rank is at least `value`, and returns it.
    pub fn wait_signal(&self, mut via: Via<'_>, signal: usize, value: u64) -> Result<u64> {
        let counter = counter_of(signal)?;
        let what = || format!("signal {signal} of a window to reach {value}");
        self.wait_for(&mut via, self.group.members(), what, || {
            self.control.count(counter) >= value
        })?;
        Ok(self.control.count(counter))
    }
}
