//! The operations of the accumulate class, applied to memory that the caller may access.

use crate::datatype::Stride;
use crate::reduce::{Kernel, Op, Scalar, kernel};
use crate::{Error, Result};
use ferry_btl::{AtomicOp, atomics};
use std::mem::MaybeUninit;

/// The bytes of a staged update that are copied at a time. Every scalar's size divides it.
const STAGE: usize = 2048;

#[derive(Clone, Copy)]
pub(crate) struct Update {
    pub(crate) scalar: Scalar,
    pub(super) op: Op,
    kernel: Kernel,
    pub(super) fetches: bool,
    /// The source is one new value and then the expected one.
    pub(crate) compares: bool,
    /// The target's bytes may race, which a kernel does not allow, so it works on a copy of them.
    pub(super) is_staged: bool,
}

impl Update {
    #[inline(always)]
    pub(crate) fn reduce(op: Op, scalar: Scalar, fetches: bool) -> Result<Self> {
        let Some(kernel) = kernel(op, scalar) else {
            return Err(Error::Unsupported { op, scalar });
        };
        Ok(Self { scalar, op, kernel, fetches, compares: false, is_staged: false })
    }

    #[inline(always)]
    pub(crate) fn staged(self, is_staged: bool) -> Self {
        Self { is_staged, ..self }
    }

    #[inline]
    pub(crate) fn compare_swap(scalar: Scalar) -> Result<Self> {
        if !scalar.is_integer() {
            return Err(Error::TypeMismatch("only integers and bools are compared and swapped"));
        }
        Ok(Self { compares: true, ..Self::reduce(Op::Replace, scalar, true)? })
    }

    #[inline]
    pub(crate) fn writes(&self) -> bool {
        self.op != Op::NoOp
    }

    /// Whether it writes the `len` bytes at `old`. Writing back what a compare-and-swap has found
    /// unequal would undo a store that lands meanwhile.
    ///
    /// # Safety
    /// Both are readable, as for [`Self::apply_in_place`].
    pub(crate) unsafe fn writes_over(&self, old: *const u8, len: usize, source: *const u8) -> bool {
        // SAFETY: the caller's promise.
        let is_expected =
            || (0..len).all(|byte| unsafe { *source.add(len + byte) == *old.add(byte) });
        self.writes() && (!self.compares || is_expected())
    }

    /// The engine's atomic that does the same to an element of 8 bytes, unless it compares.
    pub(crate) fn as_atomic(&self) -> Option<AtomicOp> {
        Some(match self.op {
            Op::Sum if self.scalar.is_integer() => AtomicOp::Add,
            Op::BitAnd => AtomicOp::And,
            Op::BitOr => AtomicOp::Or,
            Op::BitXor => AtomicOp::Xor,
            Op::Replace => AtomicOp::Swap,
            Op::NoOp => AtomicOp::Load,
            _ => return None,
        })
    }

    /// Whether the CPU has an atomic for an element at `at`.
    #[inline]
    pub(crate) fn is_intrinsic(&self, at: *mut u8) -> bool {
        let size = self.scalar.size();
        size <= 8 && at.addr() & (size - 1) == 0 && self.scalar.padding().is_empty()
    }

    /// # Safety
    /// As for [`Action::apply`](super::Action::apply).
    #[inline(always)]
    pub(crate) unsafe fn apply(
        &self,
        stride: &Stride,
        base: *mut u8,
        from: *const u8,
        into: *mut u8,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_staged {
                return self.apply_staged(*stride, base, from, into);
            }
            if stride.count == 1 && stride.is_whole() {
                let at = base.wrapping_offset(stride.offset);
                return self.apply_in_place(at, stride.block, from, into);
            }
            if self.fetches {
                stride.gather(base, into);
            }
            if self.writes() {
                stride.reduce(base, from, self.kernel, self.scalar.size());
            }
        }
    }

    #[inline(never)]
    unsafe fn apply_staged(self, stride: Stride, base: *mut u8, from: *const u8, into: *mut u8) {
        let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
        let stage = stage.as_mut_ptr().cast::<u8>();
        // A block with padding is one element, and so one piece.
        // SAFETY: the caller's promise, and the stage has room.
        for_each_piece(stride, STAGE, |piece, done| unsafe {
            let (from, into) = (from.wrapping_add(done), into.wrapping_add(done));
            piece.gather(base, stage);
            let writes = self.writes_over(stage, piece.block, from);
            self.apply_in_place(stage, piece.block, from, into);
            if writes {
                piece.scatter(base, stage);
            }
        });
    }

    /// Applies it to `len` bytes of adjacent elements, with its source at `from` and its result at
    /// `into`.
    ///
    /// # Safety
    /// All three are valid for that, as far as it uses them, and the bytes at `at` do not race. They
    /// overlap neither of the others, nor the result the source, unless `len` is at most 16.
    #[inline(always)]
    pub(crate) unsafe fn apply_in_place(
        &self,
        at: *mut u8,
        len: usize,
        from: *const u8,
        into: *mut u8,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if len == 8 && self.scalar.size() == 8 {
                return self.apply_to_word(at.cast(), from.cast(), into.cast());
            }
            if self.fetches {
                return self.fetch_and_apply(at, len, from, into);
            }
            (self.kernel)(at, from, len >> self.scalar.size().trailing_zeros());
        }
    }

    /// The commonest updates cost less than the call of a kernel.
    #[inline(always)]
    unsafe fn apply_to_word(&self, target: *mut u64, source: *const u64, result: *mut u64) {
        // SAFETY: as for `apply_in_place`.
        unsafe {
            let (old, operand) = (target.read_unaligned(), || source.read_unaligned());
            match (self.op, self.scalar) {
                (Op::Sum, Scalar::I64 | Scalar::U64) => {
                    target.write_unaligned(old.wrapping_add(operand()))
                }
                (Op::Sum, Scalar::F64) => target
                    .write_unaligned((f64::from_bits(old) + f64::from_bits(operand())).to_bits()),
                _ if !self.compares => (self.kernel)(target.cast(), source.cast(), 1),
                _ if old == source.add(1).read_unaligned() => target.write_unaligned(operand()),
                _ => {}
            }
            if self.fetches {
                result.write_unaligned(old);
            }
        }
    }

    unsafe fn fetch_and_apply(&self, at: *mut u8, len: usize, from: *const u8, into: *mut u8) {
        // A short result is kept aside at first, since it may overlap the source.
        let mut aside = [0u8; 16];
        let old = if len <= aside.len() { aside.as_mut_ptr() } else { into };
        // SAFETY: as for `apply_in_place`.
        unsafe {
            at.copy_to_nonoverlapping(old, len);
            if self.writes_over(old, len, from) {
                (self.kernel)(at, from, len / self.scalar.size());
            }
            if old != into {
                into.copy_from_nonoverlapping(old, len);
            }
        }
    }

    /// The element that it makes of `old`.
    ///
    /// # Safety
    /// `W` is an integer of the element's size, and `from` is readable for one element's source.
    #[inline(always)]
    pub(crate) unsafe fn applied_to<W: Copy>(&self, old: W, from: *const u8) -> W {
        let (mut new, mut unused) = (old, old);
        let (at, into) = ((&raw mut new).cast(), (&raw mut unused).cast());
        // SAFETY: the caller's promise, and the other two are words of our own.
        unsafe { self.apply_in_place(at, size_of::<W>(), from, into) };
        new
    }

    /// Applies it to one element with the CPU's compare-and-swap.
    ///
    /// # Safety
    /// As for [`Self::apply_in_place`], but the element may race, and [is intrinsic](Self::is_intrinsic).
    pub(crate) unsafe fn apply_atomically(&self, at: *mut u8, from: *const u8, into: *mut u8) {
        macro_rules! with {
            ($word:ty) => {{
                let old = atomics::update(at.cast::<$word>(), |old| self.applied_to(old, from));
                if self.fetches {
                    into.cast::<$word>().write_unaligned(old);
                }
            }};
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.scalar.size() {
                1 => with!(u8),
                2 => with!(u16),
                4 => with!(u32),
                _ => with!(u64),
            }
        }
    }

    /// Applies it element by element, for windows that update single elements without stripes.
    ///
    /// # Safety
    /// As for [`Self::apply`].
    pub(super) unsafe fn apply_to_each(
        &self,
        stride: &Stride,
        base: *mut u8,
        from: *const u8,
        into: *mut u8,
    ) {
        // SAFETY: the caller's promise.
        for_each_piece(*stride, self.scalar.size(), |element, done| unsafe {
            let (from, into) = (from.wrapping_add(done), into.wrapping_add(done));
            match base.wrapping_offset(element.offset) {
                at if self.is_intrinsic(at) => self.apply_atomically(at, from, into),
                _ => self.apply(&element, base, from, into),
            }
        });
    }
}

/// Cuts the blocks into pieces of at most `most` bytes. `visit` also gets the packed bytes before each.
#[inline(always)]
fn for_each_piece(stride: Stride, most: usize, mut visit: impl FnMut(Stride, usize)) {
    for (nth, block) in stride.blocks().enumerate() {
        for start in (0..block.block).step_by(most) {
            let (offset, len) = (block.offset + start as isize, most.min(block.block - start));
            visit(Stride { offset, block: len, ..block }, nth * block.block + start);
        }
    }
}
