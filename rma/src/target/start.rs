//! Starts an operation that an epoch allows.

use super::senders::sender;
use super::{Piece, Target};
use crate::control::covering;
use crate::op::{Action, Bytes, Operation, Scratch};
use crate::{Result, Via};
use ferry_btl::{Context, Question, Way};
use std::ops::Range;

/// From this size on, a block of a datatype is a put or a get of its own, and is not packed.
const LARGE_BLOCK: usize = 8 << 10;
/// A put of up to this many bytes is done with its buffer once it has started, whichever way it takes.
const SHORT: usize = 1 << 10;

impl Target {
    /// Finds the operation's bytes in this part.
    #[inline(always)]
    pub(crate) fn locate(&self, operation: &mut Operation<'_>) -> Result<()> {
        operation.locate(self.unit, self.data.as_ref().map(|_| self.size))
    }

    /// Precedes anything that may be sent to this target in an epoch.
    #[inline]
    pub(crate) fn prepare(&self, via: &Via<'_>) -> Result<()> {
        if self.is_mapped() {
            return Ok(());
        }
        if self.is_beyond_next {
            self.origin.senders.note_beyond_next();
        }
        self.origin.senders.add(self.origin.engine(), sender(via))
    }

    /// Whether an action must take effect after those that other threads have started.
    #[inline(always)]
    fn keeps_order(&self, via: &Via<'_>, action: Action) -> bool {
        matches!(action, Action::Update(_)) && self.origin.settings.is_ordered && via.is_bound()
    }

    /// Offers the engine an operation on adjacent bytes as one short call. It needs no
    /// [preparation](Self::prepare). False if nothing was done.
    ///
    /// # Safety
    /// The contract of the operations.
    #[inline(always)]
    pub(crate) unsafe fn try_call(
        &self,
        via: Via<'_>,
        action: Action,
        buffers: (*const u8, *mut u8),
        Bytes { displacement, len, .. }: Bytes,
    ) -> bool {
        let Some(offset) = displacement.checked_mul(self.unit) else { return false };
        let (me, keeps_order) = (sender(&via), self.keeps_order(&via, action));
        if len == 0
            || !offset.checked_add(len).is_some_and(|end| self.may_hold(offset..end))
            || !self.origin.senders.knows(me)
            || keeps_order && !self.last_accumulator.is(me)
            || matches!(action, Action::Update(_)) && self.origin.settings.uses_nics
        {
            return false;
        }
        if self.is_beyond_next {
            self.origin.senders.note_beyond_next();
        }
        let question = Question::new(action.encode(), offset as u64);
        let question = question.body(action.source_len(len)).reply(action.result_len(len));
        // SAFETY: the caller's promise.
        let is_started = unsafe {
            match via {
                Via::Context(context) => {
                    self.offer(context, action, question, buffers, offset..offset + len)
                }
                Via::Bound => {
                    Some(true)
                        == self.origin.engine().try_with_bound(
                            #[inline(always)]
                            |context| {
                                self.offer(context, action, question, buffers, offset..offset + len)
                            },
                        )
                }
            }
        };
        if is_started && keeps_order {
            self.last_accumulator.confirm(me);
        }
        is_started
    }

    /// A burst of puts is left to the engine's own, which can share a kernel copy. Not so in a dynamic
    /// window, where finding the piece takes a lock that all threads share.
    #[inline(always)]
    unsafe fn offer(
        &self,
        context: &mut Context,
        action: Action,
        question: Question,
        (source, result): (*const u8, *mut u8),
        bytes: Range<usize>,
    ) -> bool {
        // SAFETY: the caller's promise.
        unsafe {
            context.try_call(&self.segment, question, source, result)
                || match action {
                    Action::Put if self.data.is_some() => {
                        self.try_put_by_copy(context, source, bytes)
                    }
                    _ => context.try_call_in_burst(&self.segment, question, source, result),
                }
        }
    }

    /// After a failure, the caller's other way finds the same error and reports it.
    #[inline(never)]
    unsafe fn try_put_by_copy(
        &self,
        context: &mut Context,
        from: *const u8,
        bytes: Range<usize>,
    ) -> bool {
        let Some(Piece { remote, start }) = self.data.as_ref().filter(|_| self.own.is_none())
        else {
            return false;
        };
        let (offset, len) = (bytes.start.wrapping_sub(*start as usize), bytes.len());
        // SAFETY: the caller's promise.
        len <= SHORT
            && context.way(remote, len) == Way::Copy
            && unsafe { context.start_put(remote, offset, from, len, None) }.is_ok()
    }

    /// # Safety
    /// The contract of the operations, and the operation is located and not empty.
    pub(crate) unsafe fn start(&self, mut via: Via<'_>, operation: &Operation<'_>) -> Result<()> {
        let (engine, for_nic) = (self.origin.engine(), self.update_for_nic(operation));
        // SAFETY: the caller's promise.
        if for_nic.is_none() && unsafe { self.apply_in_memory(operation) }? {
            self.count(via, operation.action.counter(), operation.len);
            return Ok(());
        }
        let me =
            (self.keeps_order(&via, operation.action) && !self.is_mapped()).then(|| sender(&via));
        if me.is_some_and(|me| self.last_accumulator.take_over(me)) {
            engine.drain_shared(Some(self.peer), false)?;
        }
        // SAFETY: the caller's promise.
        via.with(engine, |context| unsafe {
            match for_nic {
                Some(update) => self.update_by_nic(context, update, operation),
                None => self.send(context, operation),
            }
        })?;
        me.inspect(|&me| self.last_accumulator.confirm(me));
        Ok(())
    }

    unsafe fn send(&self, context: &mut Context, operation: &Operation<'_>) -> Result<()> {
        let found = if self.data.is_none() { self.find_piece(context, operation)? } else { None };
        // SAFETY: the caller's promise, and the piece holds all that the operation touches.
        unsafe {
            if let Some(base) = found.as_ref().and_then(|piece| piece.base()) {
                self.apply_at(base, operation)?;
                self.count(context.into(), operation.action.counter(), operation.len);
                return Ok(());
            }
            let started = match (self.data.as_ref().or(found.as_deref()), operation.action) {
                (None, _) => 0,
                (Some(piece), Action::Update(_)) => {
                    self.update_directly(context, piece, operation)?
                }
                (Some(piece), _) => piece.transfer(context, operation)?,
            };
            let sent = self.send_calls(context, operation, started);
            // It spans pieces, and a later accumulate to one that is mapped must not overtake it.
            if sent.is_ok() && self.control.is_some() && self.data.is_none() && found.is_none() {
                return self.origin.drain(&mut context.into(), Some(self.peer), false);
            }
            self.finish_own(context, sent)
        }
    }

    /// Everything else toward this rank itself is done at once, so nothing would wait for what was sent.
    pub(super) fn finish_own<T>(&self, context: &mut Context, sent: Result<T>) -> Result<T> {
        let drained = self
            .own
            .as_ref()
            .map(|_| self.origin.drain(&mut context.into(), Some(self.peer), false));
        sent.and_then(|sent| drained.transpose().map(|_| sent))
    }

    /// Reads, updates and writes back under the stripes, if the engine prefers direct access. Returns
    /// how many bytes are done: none if they have gaps, which must not be written, and not all if
    /// the access comes to be refused.
    unsafe fn update_directly(
        &self,
        context: &mut Context,
        piece: &Piece,
        operation: &Operation<'_>,
    ) -> Result<usize> {
        // A read and a write would not be atomic against the CPU's atomics.
        if !self.origin.settings.is_lock_free
            && let (Action::Update(update), Some(run)) = (operation.action, operation.run())
            && let Some(control) = &self.control
            && let Some(mut direct) = context.direct(&piece.remote)
            && direct.is_preferred()
        {
            let mut scratch = Scratch::default();
            // SAFETY: the caller's promise, and the scratch has room.
            return unsafe {
                operation.in_pieces(|range, from, into| {
                    let (first, len) = (run + range.start as isize, range.len());
                    let (offset, bytes) = ((first - piece.start) as usize, scratch.room(len));
                    let _held =
                        self.hold_stripes(control, covering(first..first + len as isize))?;
                    if !direct.read(offset, bytes, len)? {
                        return Ok(false);
                    }
                    let writes = update.writes_over(bytes, len, from);
                    update.apply_in_place(bytes, len, from, into);
                    Ok(!writes || direct.write(offset, bytes, len)?)
                })
            };
        }
        Ok(0)
    }
}

impl Piece {
    /// Puts or gets block by block, and returns how many bytes that covers: none if the blocks are
    /// small or the caller's side has gaps.
    pub(super) unsafe fn transfer(
        &self,
        context: &mut Context,
        operation: &Operation<'_>,
    ) -> Result<usize> {
        let Operation { action, source, result, len, done, .. } = *operation;
        let is_put = matches!(action, Action::Put);
        let Some(mut local) = (if is_put { source } else { result }).run() else { return Ok(0) };
        let mut transfer = |offset: isize, len| {
            let (offset, at) = ((offset - self.start) as usize, local);
            local = local.wrapping_add(len);
            // SAFETY: the caller's promise.
            unsafe {
                match is_put {
                    true => context.start_put(&self.remote, offset, at, len, done),
                    false => context.start_get(&self.remote, offset, at, len, done),
                }
            }
        };
        match operation.run() {
            Some(offset) => transfer(offset, len)?,
            None if operation.strides(0..len).any(|it| it.block < LARGE_BLOCK) => return Ok(0),
            None => (operation.strides(0..len).flat_map(|stride| stride.blocks()))
                .try_for_each(|block| transfer(block.offset, block.block))?,
        }
        Ok(len)
    }
}
