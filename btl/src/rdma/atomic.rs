//! Atomics on 32 and 64 bits. A CPU on the target's host applies every one, so they are atomic
//! against each other on every lane, and against the target's own. A handle may
//! [choose a NIC](Context::with_nic_atomics) instead.

use super::Answer;
use crate::atomics::{AtomicOp, Word};
use crate::bytes::Span;
use crate::context::Counter;
use crate::memory::DeviceRegion;
use crate::wire::{Request, verb};
use crate::{Completion, Context, Error, Remote, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const OPS: [AtomicOp; 6] =
    [AtomicOp::Add, AtomicOp::And, AtomicOp::Or, AtomicOp::Xor, AtomicOp::Swap, AtomicOp::Load];
/// On the wire, after the others.
const COMPARE_SWAP: u16 = OPS.len() as u16;

mod sealed {
    pub trait Sealed {}
}

/// `u32`, `i32`, `u64` or `i64`.
pub trait AtomicWord: sealed::Sealed + Word + Default + FromBytes + IntoBytes + Immutable {}

impl sealed::Sealed for u32 {}
impl sealed::Sealed for i32 {}
impl sealed::Sealed for u64 {}
impl sealed::Sealed for i64 {}
impl<W: sealed::Sealed + Word + Default + FromBytes + IntoBytes + Immutable> AtomicWord for W {}

/// # Safety
/// `at` is valid and aligned.
#[inline(always)]
unsafe fn apply<W: Word>(at: *mut u8, code: u16, operand: W, expected: W) -> W {
    // SAFETY: the caller's promise.
    unsafe {
        match OPS.get(usize::from(code)) {
            Some(&op) => W::apply(at.cast(), op, operand),
            None => W::compare_swap(at.cast(), expected, operand),
        }
    }
}

/// Carries out a request, and returns the old value in the first bytes. `None` if it is invalid.
///
/// # Safety
/// `at` is valid for half the body's length.
pub(super) unsafe fn serve(at: *mut u8, code: u16, body: &[u8]) -> Option<[u8; 8]> {
    unsafe fn of_width<W: AtomicWord>(at: *mut u8, code: u16, body: &[u8]) -> Option<[u8; 8]> {
        let [operand, expected] = <[W; 2]>::read_from_bytes(body).ok()?;
        if code > COMPARE_SWAP || !at.addr().is_multiple_of(size_of::<W>()) {
            return None;
        }
        let mut old = [0; 8];
        // SAFETY: the caller's promise, and the alignment was just checked.
        unsafe { apply(at, code, operand, expected) }.write_to_prefix(&mut old).ok()?;
        Some(old)
    }
    // SAFETY: the caller's promise.
    unsafe { of_width::<u64>(at, code, body).or_else(|| of_width::<u32>(at, code, body)) }
}

#[inline(always)]
fn check_result<W>(old: *mut W) -> Result<()> {
    let bytes = Span { ptr: old.cast(), len: size_of::<W>() };
    DeviceRegion::allow_cpu(bytes, "take an atomic's result; use host memory")
}

impl Context {
    /// Applies `op` to the word at `offset`. It is done after a [flush](Self::flush).
    #[inline]
    pub fn atomic<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        op: AtomicOp,
        operand: W,
    ) -> Result<()> {
        // SAFETY: there is no result.
        unsafe { self.start_any(to, offset, op as u16, [operand; 2], None, None) }
    }

    /// Applies `op` to the word at `offset`, and waits for its old value.
    #[inline]
    pub fn fetch_atomic<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        op: AtomicOp,
        operand: W,
    ) -> Result<W> {
        self.fetch_any(to, offset, op as u16, [operand; 2])
    }

    /// Stores `new` if the word at `offset` is `expected`, and waits for its old value.
    #[inline]
    pub fn compare_swap<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        expected: W,
        new: W,
    ) -> Result<W> {
        self.fetch_any(to, offset, COMPARE_SWAP, [new, expected])
    }

    /// Starts a [`Self::fetch_atomic`].
    ///
    /// # Safety
    /// `old`, which need not be aligned, is as the buffer of [`Self::start_get`].
    #[inline]
    pub unsafe fn start_fetch_atomic<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        op: AtomicOp,
        operand: W,
        old: *mut W,
        done: Option<&Completion>,
    ) -> Result<()> {
        check_result(old)?;
        // SAFETY: the caller's promise.
        unsafe { self.start_any(to, offset, op as u16, [operand; 2], Some(old), done) }
    }

    /// Starts a [`Self::compare_swap`].
    ///
    /// # Safety
    /// As for [`Self::start_fetch_atomic`].
    #[inline]
    pub unsafe fn start_compare_swap<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        expected: W,
        new: W,
        old: *mut W,
        done: Option<&Completion>,
    ) -> Result<()> {
        check_result(old)?;
        // SAFETY: the caller's promise.
        unsafe { self.start_any(to, offset, COMPARE_SWAP, [new, expected], Some(old), done) }
    }

    #[inline]
    fn fetch_any<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        code: u16,
        operands: [W; 2],
    ) -> Result<W> {
        let mut old = W::default();
        let result = Some(&raw mut old);
        // SAFETY: a mapped atomic is done at once, and another is waited for.
        unsafe {
            match to.as_ptr().filter(|_| to.atomics_on.is_none()) {
                Some(_) => self.start_any(to, offset, code, operands, result, None)?,
                None => self.blocking(|context, done| {
                    context.start_any(to, offset, code, operands, result, Some(done))
                })?,
            }
        }
        Ok(old)
    }

    #[inline]
    unsafe fn start_any<W: AtomicWord>(
        &mut self,
        to: &Remote,
        offset: usize,
        code: u16,
        operands: [W; 2],
        old: Option<*mut W>,
        done: Option<&Completion>,
    ) -> Result<()> {
        let width = size_of::<W>();
        let address = to.locate(offset, width)?;
        if !to.key.address().wrapping_add(offset).is_multiple_of(width) {
            return Err(Error::Misaligned { offset, width });
        }
        if let Some(rail) = to.atomics_on
            && let Ok(operands) = <[u64; 2]>::read_from_bytes(operands.as_bytes())
        {
            let (op, old) = (OPS.get(usize::from(code)).copied(), old.map(<*mut W>::cast));
            // SAFETY: the caller's promise, and the word was just checked.
            return unsafe { self.atomic_by_nic((to, rail), offset, op, operands, old, done) };
        }
        let Some(address) = address else {
            let request = Request { detail: code, ..Request::to(to, verb::ATOMIC, offset) };
            // SAFETY: the caller's promise.
            return unsafe {
                self.request_atomic(to, request, operands.as_bytes(), old.map(<*mut W>::cast), done)
            };
        };
        // SAFETY: the word is in the region, and a mapping keeps alignment up to a page.
        unsafe {
            let value = apply(address, code, operands[0], operands[1]);
            old.inspect(|old| old.write_unaligned(value));
        }
        self.core.info.counters.operation(to.lane, Counter::Atomics, width);
        Ok(())
    }

    #[inline(never)]
    unsafe fn request_atomic(
        &mut self,
        to: &Remote,
        mut request: Request,
        body: &[u8],
        old: Option<*mut u8>,
        done: Option<&Completion>,
    ) -> Result<()> {
        to.key.kind().allow_cpu("take a CPU's atomics; use 64 bits and `with_nic_atomics`")?;
        let (id, width) = (self.stream_to(to)?, body.len() / 2);
        self.make_room(id)?;
        self.count_emulated(id, Counter::Atomics, width);
        (request.body_len, request.reply_len) =
            (body.len() as u32, old.map_or(0, |_| width as u32));
        // SAFETY: the caller vouches for `old`, and the whole body is written.
        unsafe {
            let room =
                self.core.append(id, request, old.map_or(Answer::None, Answer::Into), done)?;
            room.copy_from_nonoverlapping(body.as_ptr(), body.len());
        }
        Ok(())
    }
}
