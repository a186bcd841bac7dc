//! Finds the way for an operation: loads and stores, the engine's put and get, the kernel's copies
//! under the stripes, or calls to the target's service.

use super::{Action, Items, Operation, Place};
use crate::raw::RawWindow;
use crate::raw::target::{Piece, Target};
use crate::{Flavor, Result, Via};
use ferry_btl::{Completion, Context, Way};
use std::sync::atomic::Ordering::Relaxed;

/// From this size on a block is worth a transfer of its own.
const LARGE_BLOCK: usize = 8 << 10;
const WORTH_A_TRIP: usize = 256 << 10;

impl RawWindow {
    /// # Safety
    /// The contract of the operations.
    #[inline(never)]
    pub(super) unsafe fn route(
        &self,
        mut via: Via<'_>,
        action: Action,
        source: Items<'_>,
        result: Items<'_>,
        place: Place<'_>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let target = self.target(place.rank)?;
        let mut operation = Operation::new(action, source, result, place, done)?;
        if operation.len == 0 {
            return self.check_access(target);
        }
        operation.locate(target)?;
        if target.base.is_null() {
            self.note_user(&via)?;
        }
        // SAFETY: the caller's promise.
        unsafe {
            if self.uses_nics
                && let Some(update) = operation.of_words(target)
            {
                return self.update_by_nic(via, target, update, &operation);
            }
            if !self.gives_access(target)
                && self.open_access(via.again(), target, Some(&operation))?
            {
                return Ok(());
            }
            if !target.base.is_null() && via.is_bound() && self.skips_context {
                return self.apply_mapped(target, target.base, &operation);
            }
        }
        let must_keep_order = self.is_ordered && via.is_bound() && target.base.is_null();
        let mut start = || {
            // SAFETY: the caller's promise.
            via.with(self.engine(), |context| unsafe {
                self.start_operation(context, target, &operation)
            })
        };
        match action {
            Action::Update(_) if must_keep_order => self.after_other_threads(target, start),
            _ => start(),
        }
    }

    unsafe fn start_operation(
        &self,
        context: &mut Context,
        target: &Target,
        operation: &Operation<'_>,
    ) -> Result<()> {
        let (found, asked);
        let piece = match &target.data {
            None if target.control.is_some() => {
                found = self.find(context, target, operation.span.clone())?;
                if found.is_none() {
                    operation.check_attached(context, target)?;
                }
                found.as_deref()
            }
            None if operation.is_worth_asking() => {
                asked = self.ask(context, target, operation.span.start)?;
                let is_whole = asked.holds(operation.span.end - 1);
                if !is_whole {
                    operation.check_attached(context, target)?;
                }
                // A NIC would need the keys too, and has the region open for as long as it works.
                Some(&asked)
                    .filter(|it| is_whole && context.way(&it.remote, usize::MAX) != Way::Rdma)
            }
            None if !operation.is_one_call(context, target)? => {
                // Else the calls that fit would move their bytes before another is refused.
                operation.check_attached(context, target)?;
                None
            }
            piece => piece.as_ref(),
        };
        // SAFETY: the caller's promise, and the piece holds all that the operation touches.
        unsafe {
            let started = piece.map(|piece| self.start_on(context, target, piece, operation));
            match started.transpose()?.unwrap_or(0) {
                all if all == operation.len => Ok(()),
                // Everything else toward this rank itself is done at once, and nothing waits for it.
                start if target.place == self.rank() => operation
                    .send_calls(context, target, start)
                    .and(self.drain(&mut context.into(), Some(target.peer), false)),
                start => operation.send_calls(context, target, start),
            }
        }
    }

    /// Returns how many of its bytes are on their way. Calls have to carry the rest.
    unsafe fn start_on(
        &self,
        context: &mut Context,
        target: &Target,
        piece: &Piece,
        operation: &Operation<'_>,
    ) -> Result<usize> {
        let own_piece = match piece.remote.as_ptr() {
            // Memory at a null base does not look mapped, even to its owner.
            None if target.place == self.rank() && self.flavor == Flavor::Create => {
                Some(std::ptr::with_exposed_provenance_mut(piece.remote.key().address()))
            }
            start => start.map(|start| start.wrapping_offset(-piece.start)),
        };
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(base) = Some(target.base).filter(|base| !base.is_null()).or(own_piece) {
                context.count_access(&piece.remote, operation.counter(), operation.len);
                return self.apply_mapped(target, base, operation).map(|()| operation.len);
            }
            match operation.action {
                Action::Put | Action::Get => {
                    Ok(if operation.transfer(context, target, piece)? { operation.len } else { 0 })
                }
                // The applier changes only when nothing is under way, which keeps their order.
                Action::Update(_) if self.is_lock_free || !context.is_flushed(target.peer) => Ok(0),
                Action::Update(_) if context.way(&piece.remote, 0) != Way::Copy => Ok(0),
                Action::Update(_) => self.apply_by_copies(context, target, piece, operation),
            }
        }
    }
}

impl Operation<'_> {
    /// Whether a trip to learn its piece of a dynamic window costs less than the copies of calls.
    fn is_worth_asking(&self) -> bool {
        self.len >= WORTH_A_TRIP
            && self.run().is_some()
            && !matches!(self.action, Action::Update(_))
    }

    /// Puts or gets block by block, unless they are small or the caller's side has gaps.
    unsafe fn transfer(
        &self,
        context: &mut Context,
        target: &Target,
        piece: &Piece,
    ) -> Result<bool> {
        let is_put = matches!(self.action, Action::Put);
        let Some(mut local) = (if is_put { self.source } else { self.result }).run() else {
            return Ok(false);
        };
        let (run, strides) =
            (self.run(), || self.place.datatype.strides(self.place.count, 0..self.len));
        if run.is_none() && strides().any(|stride| stride.block < LARGE_BLOCK) {
            return Ok(false);
        }
        let way = context.way(&piece.remote, self.len);
        let could_overtake =
            |context: &mut Context| context.way(&piece.remote, usize::MAX) != Way::Requests;
        if target.has_trailing_requests.load(Relaxed) && could_overtake(context) {
            // Only a call is sure to follow them: the engine chooses its way anew.
            if way == Way::Requests && self.len < LARGE_BLOCK {
                return Ok(false);
            }
            context.drain(Some(target.peer), false)?;
            target.has_trailing_requests.store(false, Relaxed);
        }
        if !matches!(way, Way::Requests | Way::Copy) && !target.has_used_rdma.load(Relaxed) {
            target.has_used_rdma.store(true, Relaxed);
        }
        let mut transfer = |offset: isize, len| {
            let (remote, offset, at) = (&piece.remote, (offset - piece.start) as usize, local);
            local = local.wrapping_add(len);
            // SAFETY: the caller's promise.
            unsafe {
                match is_put {
                    true => context.start_put(remote, offset, at, len, self.done),
                    false => context.start_get(remote, offset, at, len, self.done),
                }
            }
        };
        match run {
            Some(offset) => transfer(offset, self.len)?,
            None => (strides().flat_map(|stride| stride.blocks()))
                .try_for_each(|block| transfer(self.start + block.offset, block.block))?,
        }
        Ok(true)
    }
}
