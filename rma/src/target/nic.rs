//! Windows whose aligned 8-byte elements are updated by their owner's NIC, for every rank.
//!
//! A NIC is not atomic against a CPU, so an element has one or the other for good: the NIC if it
//! fills an aligned word, else a CPU. A loop on the word around a narrower element would write its
//! neighbours back, and could undo a store or a put that lands there meanwhile.

use super::Target;
use crate::memory::{Descriptor, exchange};
use crate::op::{Action, Operation, Update};
use crate::{Error, Result};
use ferry_btl::{AtomicOp, Completion, Context, Group, Question, Remote};
use zerocopy::IntoBytes;

pub(super) const WORD: usize = size_of::<u64>();

/// Whether NICs are to apply the atomics of a window with these parts. It is collective, and
/// contacts no other rank's NIC, so a window costs no connection before its use.
pub(crate) fn agree_on_nics(
    context: &mut Context,
    group: &Group,
    parts: &[Descriptor],
) -> Result<bool> {
    let (engine, own, next) =
        (group.engine(), &parts[group.rank()], &parts[(group.rank() + 1) % parts.len()]);
    let nics = context.atomic_nics(group.members()[group.rank()]);
    // Where shared memory serves, the CPU is faster.
    let is_wanted = nics.clone().and_then(|nics| {
        let spans_hosts = group.on_this_host().len() < group.size();
        Ok(nics != 0 && (spans_hosts || context.reaches_by_nic(&engine.remote(next.segment)?)))
    });
    if !exchange(context, group, is_wanted.map(u8::from).map_err(Error::from))?.contains(&1) {
        return Ok(false);
    }
    // Each rank names the NICs that others must reach, or none if no NIC has registered its part.
    let needed = nics.and_then(|nics| {
        let is_trivial = nics == 0 || own.size == 0;
        let is_usable =
            is_trivial || context.with_nic_atomics(&engine.remote(own.data)?)?.is_some();
        Ok(if is_usable { nics } else { 0 })
    });
    let needed = exchange(context, group, needed.map_err(Error::from))?;
    if needed.contains(&0) {
        return Ok(false);
    }
    let reaches_all = group.members().iter().zip(needed).try_fold(true, |all, (&peer, theirs)| {
        Ok(all && context.atomic_nics(peer)? & theirs == theirs)
    });
    Ok(!exchange(context, group, reaches_all.map(u8::from))?.contains(&0))
}

impl Target {
    /// The operation's update, if some of its elements may be a NIC's.
    #[inline]
    pub(crate) fn update_for_nic(&self, operation: &Operation<'_>) -> Option<Update> {
        let Action::Update(update) = operation.action else { return None };
        let fills_a_word = || update.scalar.size() == WORD && update.scalar.padding().is_empty();
        let is_aligned = || operation.run().is_none_or(|run| self.word_at(run).is_some());
        (self.origin.settings.uses_nics && fills_a_word() && is_aligned()).then_some(update)
    }

    /// Where an offset of the window lies in its region, if that is at an aligned word.
    fn word_at(&self, offset: isize) -> Option<usize> {
        let data = self.data.as_ref()?;
        let offset = (offset - data.start) as usize;
        (data.remote.key().address() + offset).is_multiple_of(WORD).then_some(offset)
    }

    fn nic_data(&self, context: &mut Context) -> Result<&Remote> {
        if let Some(remote) = self.nic_data.get() {
            return Ok(remote);
        }
        let remote = self.data.as_ref().map(|data| context.with_nic_atomics(&data.remote));
        let remote =
            remote.transpose()?.flatten().ok_or(ferry_btl::Error::Stale { rank: self.peer })?;
        Ok(self.nic_data.get_or_init(|| remote))
    }

    /// # Safety
    /// The contract of the operations, and the operation is located.
    #[inline(never)]
    pub(super) unsafe fn update_by_nic(
        &self,
        context: &mut Context,
        update: Update,
        operation: &Operation<'_>,
    ) -> Result<()> {
        let (remote, action) = (self.nic_data(context)?, operation.action);
        // Nothing flushes a mapped rank, and a result with gaps is unpacked on return.
        let must_wait = self.is_mapped() || operation.result.run().is_none();
        // SAFETY: the caller's promise; an element's source is at most two words.
        let mut element = |at: isize, from: *const u8, into: *mut u8| unsafe {
            let (mut operands, result) =
                ([0u64; 2], action.fetches().then_some(into.cast::<u64>()));
            from.copy_to_nonoverlapping(operands.as_mut_ptr().cast(), action.source_len(WORD));
            let mut old = 0u64;
            match self.word_at(at).map(|offset| Word { remote, offset, update, operands }) {
                Some(word) if !must_wait && word.start(context, result, operation.done)? => {
                    return Ok(());
                }
                Some(word) => old = word.update(context)?,
                // A misaligned element among aligned ones is left to the target's CPU.
                None => {
                    let source = &operands.as_bytes()[..action.source_len(WORD)];
                    let reply = &mut old.as_mut_bytes()[..action.result_len(WORD)];
                    context.call(
                        &self.segment,
                        Question::new(action.encode(), at as u64),
                        source,
                        reply,
                    )?;
                }
            }
            result.inspect(|result| result.write_unaligned(old));
            Ok::<_, Error>(())
        };
        let piece = |range, mut from: *const u8, mut into: *mut u8| {
            for block in operation.strides(range).flat_map(|stride| stride.blocks()) {
                for offset in (0..block.block).step_by(WORD) {
                    element(block.offset + offset as isize, from, into)?;
                    (from, into) = (from.wrapping_add(WORD), into.wrapping_add(WORD));
                }
            }
            Ok(true)
        };
        // SAFETY: the caller's promise.
        unsafe { operation.in_pieces(piece) }.map(drop)
    }
}

/// The update of one element by a NIC.
struct Word<'a> {
    remote: &'a Remote,
    offset: usize,
    update: Update,
    /// The source's element, and for a compare-and-swap the expected one.
    operands: [u64; 2],
}

impl Word<'_> {
    /// Waits for the update, and returns the old value.
    fn update(&self, context: &mut Context) -> Result<u64> {
        let Self { remote, offset, update, operands: [operand, expected] } = *self;
        if update.compares {
            return Ok(context.compare_swap(remote, offset, expected, operand)?);
        }
        if let Some(op) = update.as_atomic() {
            return Ok(context.fetch_atomic(remote, offset, op, operand)?);
        }
        let mut old = context.fetch_atomic(remote, offset, AtomicOp::Load, 0u64)?;
        loop {
            // SAFETY: the element is a word, and so is its source.
            let new = unsafe { update.applied_to(old, (&raw const operand).cast()) };
            let seen =
                if new == old { old } else { context.compare_swap(remote, offset, old, new)? };
            if std::mem::replace(&mut old, seen) == seen {
                return Ok(old);
            }
        }
    }

    /// Starts the update, unless it takes a loop. `old` is `None` unless it fetches.
    ///
    /// # Safety
    /// `old` is as the result of an operation.
    unsafe fn start(
        &self,
        context: &mut Context,
        old: Option<*mut u64>,
        done: Option<&Completion>,
    ) -> Result<bool> {
        let Self { remote, offset, update, operands: [operand, expected] } = *self;
        // SAFETY: the caller's promise.
        unsafe {
            match (update.as_atomic(), old) {
                (_, Some(old)) if update.compares => {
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
