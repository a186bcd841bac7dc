//! Windows whose aligned 8-byte elements are updated by their owner's NIC, for every rank.
//!
//! A NIC is not atomic against a CPU, so an element has one or the other for good: the NIC if it
//! fills an aligned word, else a CPU. A loop on the word around a narrower element would write its
//! neighbours back, and could undo a store or a put that lands there meanwhile.

use super::{Action, Operation, Update};
use crate::raw::RawWindow;
use crate::raw::create::Exchange;
use crate::raw::target::Target;
use crate::{Error, Flavor, Result, Via};
use ferry_btl::{AtomicOp, Completion, Context, Question, Remote, Way};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use zerocopy::IntoBytes;

pub(super) const WORD: usize = size_of::<u64>();

impl RawWindow {
    /// Collective. It contacts no other rank's NIC, so a window costs no connection before its use.
    pub(in crate::raw) fn agree_on_nics(&self, context: &mut Context) -> Result<bool> {
        // The pieces of a dynamic window come too late to be agreed on.
        if !self.is_lock_free || !matches!(self.flavor, Flavor::Allocate | Flavor::Create) {
            return Ok(false);
        }
        let group = &self.group;
        let wanted = self.wants_nics(context).map(u8::from);
        if !(Exchange { group, context }).all(wanted)?.contains(&1) {
            return Ok(false);
        }
        let own = self.own_nics(context);
        let nics = Exchange { group, context }.all(own)?;
        if nics.contains(&0) {
            return Ok(false);
        }
        let reaches_all =
            group.members().iter().zip(nics).try_fold(true, |all, (&rank, theirs)| {
                Ok(all && context.atomic_nics(rank)? & theirs == theirs)
            });
        Ok(!Exchange { group, context }.all(reaches_all.map(u8::from))?.contains(&0))
    }

    /// Not where shared memory serves, which is faster.
    fn wants_nics(&self, context: &mut Context) -> Result<bool> {
        if context.atomic_nics(self.peer(self.rank()))? == 0 {
            return Ok(false);
        }
        let next = &self.target((self.rank() + 1) % self.size())?.segment;
        Ok(!self.is_on_one_host || context.way(next, usize::MAX) == Way::Rdma)
    }

    /// The NICs that a rank must reach to update our part; none if no NIC has registered that.
    fn own_nics(&self, context: &mut Context) -> Result<u64> {
        let (own, nics) = (self.target(self.rank())?, context.atomic_nics(self.peer(self.rank()))?);
        let Some(data) = own.data.as_ref().filter(|_| nics != 0) else { return Ok(0) };
        let is_taken = own.size == 0 || context.with_nic_atomics(&data.remote)?.is_some();
        Ok(if is_taken { nics } else { 0 })
    }

    /// # Safety
    /// The contract of the operations, and the operation is located.
    #[inline(never)]
    pub(super) unsafe fn update_by_nic(
        &self,
        mut via: Via<'_>,
        target: &Arc<Target>,
        update: Update,
        operation: &Operation<'_>,
    ) -> Result<()> {
        if !self.gives_access(target) {
            // SAFETY: no operation travels with the lock, since a CPU would apply it.
            unsafe { self.open_access(via.again(), target, None)? };
        }
        let must_keep_order = self.is_ordered && via.is_bound() && target.base.is_null();
        let mut start = || {
            // SAFETY: the caller's promise.
            via.with(self.engine(), |context| unsafe { operation.by_nic(context, target, update) })
        };
        if must_keep_order { self.after_other_threads(target, start) } else { start() }
    }
}

impl Target {
    fn by_nic(&self, context: &mut Context) -> Result<&Remote> {
        if let Some(remote) = self.by_nic.get() {
            return Ok(remote);
        }
        let remote = self.data.as_ref().map(|data| context.with_nic_atomics(&data.remote));
        let gone = Error::Engine(ferry_btl::Error::Stale { rank: self.peer });
        let remote = remote.transpose()?.flatten().ok_or(gone)?;
        Ok(self.by_nic.get_or_init(|| remote))
    }

    /// Where an offset of the window lies in its region, if that is at an aligned word.
    fn word_at(&self, offset: isize) -> Option<usize> {
        let data = self.data.as_ref()?;
        let offset = (offset - data.start) as usize;
        (data.remote.key().address() + offset).is_multiple_of(WORD).then_some(offset)
    }
}

/// One element for a NIC.
struct Word<'a> {
    remote: &'a Remote,
    offset: usize,
    /// The source's element, and for a compare-and-swap the expected one.
    operands: [u64; 2],
}

impl Word<'_> {
    /// Returns the old value.
    fn update(&self, context: &mut Context, update: Update) -> Result<u64> {
        let Self { remote, offset, operands: [operand, expected] } = *self;
        if update.compares() {
            return Ok(context.compare_swap(remote, offset, expected, operand)?);
        }
        if let Some(op) = update.as_atomic() {
            return Ok(context.fetch_atomic(remote, offset, op, operand)?);
        }
        let mut old = context.fetch_atomic(remote, offset, AtomicOp::Load, 0u64)?;
        loop {
            let (mut new, mut unused) = (old, 0u64);
            let (from, result) = ((&raw const operand).cast(), (&raw mut unused).cast());
            // SAFETY: all three are words of our own.
            unsafe { update.apply_in_place((&raw mut new).cast(), WORD, from, result) };
            let seen =
                if new == old { old } else { context.compare_swap(remote, offset, old, new)? };
            if std::mem::replace(&mut old, seen) == seen {
                return Ok(old);
            }
        }
    }

    /// False if it takes a loop. `old` is `None` unless it fetches.
    ///
    /// # Safety
    /// `old` is as the result of an operation.
    unsafe fn start(
        &self,
        context: &mut Context,
        update: Update,
        old: Option<*mut u64>,
        done: Option<&Completion>,
    ) -> Result<bool> {
        let Self { remote, offset, operands: [operand, expected] } = *self;
        // SAFETY: the caller's promise.
        unsafe {
            match (update.as_atomic(), old) {
                (_, Some(old)) if update.compares() => {
                    context.start_compare_swap(remote, offset, expected, operand, old, done)?
                }
                (Some(op), Some(old)) => {
                    context.start_fetch_atomic(remote, offset, op, operand, old, done)?
                }
                (Some(op), None) => context.atomic(remote, offset, op, operand)?,
                (None, _) => return Ok(false),
            }
        }
        Ok(true)
    }
}

impl Operation<'_> {
    /// Its update, if some of its elements may be a NIC's.
    pub(super) fn of_words(&self, target: &Target) -> Option<Update> {
        let Action::Update(update) = self.action else { return None };
        let is_misaligned = self.run().is_some_and(|run| target.word_at(run).is_none());
        let fills_a_word = update.scalar.size() == WORD && update.scalar.padding().is_empty();
        (fills_a_word && !is_misaligned).then_some(update)
    }

    /// # Safety
    /// The contract of the operations.
    unsafe fn by_nic(&self, context: &mut Context, target: &Target, update: Update) -> Result<()> {
        let remote = target.by_nic(context)?;
        if target.has_trailing_requests.load(Relaxed) {
            context.drain(Some(target.peer), false)?;
            target.has_trailing_requests.store(false, Relaxed);
        }
        target.has_used_rdma.store(true, Relaxed);
        // Nothing flushes a mapped rank, and a result with gaps is unpacked on return.
        let must_wait = !target.base.is_null() || self.result.run().is_none();
        let (source_len, fetches) = (self.action.source_len(WORD), self.action.fetches());
        let mut element = |at: isize, from: *const u8, into: *mut u8| -> Result<()> {
            let (mut operands, result) = ([0u64; 2], fetches.then_some(into.cast::<u64>()));
            // SAFETY: the caller's promise; an element's source is at most two words.
            unsafe {
                from.copy_to_nonoverlapping(operands.as_mut_ptr().cast(), source_len);
                let old = match target.word_at(at).map(|offset| Word { remote, offset, operands }) {
                    Some(word)
                        if !must_wait && word.start(context, update, result, self.done)? =>
                    {
                        return Ok(());
                    }
                    Some(word) => word.update(context, update)?,
                    None => {
                        self.call_for(context, target, at, &operands.as_bytes()[..source_len])?
                    }
                };
                result.inspect(|result| result.write_unaligned(old));
            }
            Ok(())
        };
        // SAFETY: the caller's promise.
        unsafe {
            self.in_pieces(|range, mut from, mut into| {
                let strides = self.place.datatype.strides(self.place.count, range);
                for block in strides.flat_map(|stride| stride.blocks()) {
                    for offset in (0..block.block).step_by(WORD) {
                        element(self.start + block.offset + offset as isize, from, into)?;
                        (from, into) = (from.wrapping_add(WORD), into.wrapping_add(WORD));
                    }
                }
                Ok(true)
            })?;
        }
        Ok(())
    }

    /// Has the target's CPU update a misaligned element among aligned ones.
    fn call_for(
        &self,
        context: &mut Context,
        target: &Target,
        at: isize,
        source: &[u8],
    ) -> Result<u64> {
        let (question, mut old) = (Question::new(self.action.encode(), at as u64), 0u64);
        let reply = &mut old.as_mut_bytes()[..if self.action.fetches() { WORD } else { 0 }];
        context.call(&target.segment, question, source, reply)?;
        Ok(old)
    }
}
