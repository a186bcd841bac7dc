//! What an operation does to the target's bytes, whoever applies it.

use crate::datatype::Stride;
use crate::reduce::{Kernel, Op, Scalar, kernel};
use crate::{Error, Result};
use ferry_btl::AtomicOp;
use std::mem::MaybeUninit;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// In the code of an action.
const STAGED: u16 = 1 << 13;
/// The bytes of a staged update that are copied at a time. Every scalar's size divides it.
const STAGE: usize = 2048;

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Put,
    Get,
    Update(Update),
}

/// An operation of the accumulate class.
#[derive(Clone, Copy)]
pub(crate) struct Update {
    pub(super) scalar: Scalar,
    op: Op,
    kernel: Kernel,
    fetches: bool,
    /// The source is one new value and then the expected one.
    compares: bool,
    /// The target's bytes may race, which a kernel does not allow, so it works on a copy of them.
    is_staged: bool,
}

impl Update {
    #[inline(always)]
    pub(super) fn new(op: Op, scalar: Scalar, fetches: bool) -> Option<Self> {
        Some(Self {
            scalar,
            op,
            kernel: kernel(op, scalar)?,
            fetches,
            compares: false,
            is_staged: false,
        })
    }

    #[inline(always)]
    pub(super) fn staged(self, is_staged: bool) -> Self {
        Self { is_staged, ..self }
    }

    #[inline]
    pub(super) fn reduce(op: Op, scalar: Scalar, fetches: bool) -> Result<Self> {
        match Self::new(op, scalar, fetches) {
            Some(update) => Ok(update),
            None => Err(Error::Unsupported { op, scalar }),
        }
    }

    #[inline]
    pub(super) fn compare_swap(scalar: Scalar) -> Result<Self> {
        if !scalar.is_integer() {
            return Err(Error::TypeMismatch("only integers and bools are compared and swapped"));
        }
        Ok(Self { compares: true, ..Self::reduce(Op::Replace, scalar, true)? })
    }

    #[inline]
    pub(super) fn writes(&self) -> bool {
        self.op != Op::NoOp
    }

    /// Whether it writes the `len` bytes at `old`. Writing back what a compare-and-swap has found
    /// unequal would undo a store that lands meanwhile.
    ///
    /// # Safety
    /// Both are readable, as for [`Self::apply`].
    pub(super) unsafe fn writes_over(&self, old: *const u8, len: usize, source: *const u8) -> bool {
        // SAFETY: the caller's promise.
        let is_expected =
            || (0..len).all(|byte| unsafe { *source.add(len + byte) == *old.add(byte) });
        self.writes() && (!self.compares || is_expected())
    }

    pub(super) fn compares(&self) -> bool {
        self.compares
    }

    /// The engine's atomic that does the same to an element of 8 bytes, unless it compares.
    pub(super) fn as_atomic(&self) -> Option<AtomicOp> {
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
    pub(super) fn is_intrinsic(&self, at: *mut u8) -> bool {
        let size = self.scalar.size();
        size <= 8 && at.addr() & (size - 1) == 0 && self.scalar.padding().is_empty()
    }

    /// Applies it to `len` bytes of adjacent elements.
    ///
    /// # Safety
    /// All three are valid for that, as far as it uses them. `target` overlaps neither of the
    /// others, nor `result` the source, unless `len` is at most 16.
    #[inline(always)]
    pub(super) unsafe fn apply(
        &self,
        target: *mut u8,
        len: usize,
        source: *const u8,
        result: *mut u8,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.is_staged {
                true => self.apply_staged(&Stride::new(0, len, 0, 1), target, source, result),
                false => self.apply_in_place(target, len, source, result),
            }
        }
    }

    /// # Safety
    /// As for [`Action::apply`].
    #[inline(never)]
    unsafe fn apply_staged(
        self,
        stride: &Stride,
        base: *mut u8,
        mut source: *const u8,
        mut result: *mut u8,
    ) {
        let mut stage = MaybeUninit::<[u8; STAGE]>::uninit();
        let stage = stage.as_mut_ptr().cast::<u8>();
        for block in stride.blocks() {
            // A block with padding is one element, and so one piece.
            for start in (0..block.block).step_by(STAGE) {
                let len = STAGE.min(block.block - start);
                let piece = Stride { offset: block.offset + start as isize, block: len, ..block };
                // SAFETY: the caller's promise, and the stage has room.
                unsafe {
                    piece.gather(base, stage);
                    let writes = self.writes_over(stage, len, source);
                    self.apply_in_place(stage, len, source, result);
                    if writes {
                        piece.scatter(base, stage);
                    }
                }
                (source, result) = (source.wrapping_add(len), result.wrapping_add(len));
            }
        }
    }

    /// # Safety
    /// As for [`Self::apply`], and the target's bytes do not race.
    #[inline(always)]
    pub(super) unsafe fn apply_in_place(
        &self,
        target: *mut u8,
        len: usize,
        source: *const u8,
        result: *mut u8,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            if len == 8 && self.scalar.size() == 8 {
                return self.apply_to_word(target.cast(), source.cast(), result.cast());
            }
            if self.fetches {
                return self.fetch_and_apply(target, len, source, result);
            }
            (self.kernel)(target, source, len >> self.scalar.size().trailing_zeros());
        }
    }

    /// The commonest updates cost less than the call of a kernel.
    #[inline(always)]
    unsafe fn apply_to_word(&self, target: *mut u64, source: *const u64, result: *mut u64) {
        // SAFETY: as for `apply`.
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

    unsafe fn fetch_and_apply(
        &self,
        target: *mut u8,
        len: usize,
        source: *const u8,
        result: *mut u8,
    ) {
        let (mut old, count) = ([0u8; 16], len / self.scalar.size());
        // SAFETY: as for `apply`.
        unsafe {
            if len > old.len() {
                target.copy_to_nonoverlapping(result, len);
                return (self.kernel)(target, source, count);
            }
            target.copy_to_nonoverlapping(old.as_mut_ptr(), len);
            if !self.compares || (0..len).all(|byte| *source.add(len + byte) == old[byte]) {
                (self.kernel)(target, source, count);
            }
            result.copy_from_nonoverlapping(old.as_ptr(), len);
        }
    }

    /// Applies it to one element with a compare-and-swap loop.
    ///
    /// # Safety
    /// As for [`Self::apply`], and the element [is intrinsic](Self::is_intrinsic).
    pub(super) unsafe fn apply_atomically(
        &self,
        target: *mut u8,
        source: *const u8,
        result: *mut u8,
    ) {
        macro_rules! with {
            ($atomic:ty) => {{
                let word = <$atomic>::from_ptr(target.cast());
                let (mut old, len) = (word.load(SeqCst), size_of::<$atomic>());
                loop {
                    let (mut new, mut unused) = (old, old);
                    self.apply_in_place(
                        (&raw mut new).cast(),
                        len,
                        source,
                        (&raw mut unused).cast(),
                    );
                    match (new != old).then(|| word.compare_exchange(old, new, SeqCst, SeqCst)) {
                        Some(Err(now)) => old = now,
                        _ => break,
                    }
                }
                if self.fetches {
                    result.copy_from_nonoverlapping((&raw const old).cast(), len);
                }
            }};
        }
        // SAFETY: the caller's promise.
        unsafe {
            match self.scalar.size() {
                1 => with!(AtomicU8),
                2 => with!(AtomicU16),
                4 => with!(AtomicU32),
                _ => with!(AtomicU64),
            }
        }
    }

    /// # Safety
    /// As for [`Action::apply`].
    #[inline]
    unsafe fn apply_to(&self, stride: &Stride, base: *mut u8, source: *const u8, result: *mut u8) {
        // SAFETY: the caller's promise.
        unsafe {
            if self.is_staged {
                return self.apply_staged(stride, base, source, result);
            }
            if stride.count == 1 && stride.is_whole() {
                return self.apply_in_place(
                    base.wrapping_offset(stride.offset),
                    stride.block,
                    source,
                    result,
                );
            }
            if self.fetches {
                stride.gather(base, result);
            }
            if self.writes() {
                stride.reduce(base, source, self.kernel, self.scalar.size());
            }
        }
    }

    /// For windows whose single elements are updated without stripes.
    ///
    /// # Safety
    /// As for [`Action::apply`].
    unsafe fn apply_to_each(
        &self,
        stride: &Stride,
        base: *mut u8,
        source: *const u8,
        result: *mut u8,
    ) {
        let (size, mut done) = (self.scalar.size(), 0);
        for block in stride.blocks() {
            for offset in (0..block.block).step_by(size) {
                let element =
                    Stride { offset: block.offset + offset as isize, block: size, ..block };
                let (source, result) = (source.wrapping_add(done), result.wrapping_add(done));
                // SAFETY: the caller's promise.
                unsafe {
                    match base.wrapping_offset(element.offset) {
                        at if self.is_intrinsic(at) => self.apply_atomically(at, source, result),
                        _ => self.apply_to(&element, base, source, result),
                    }
                }
                done += size;
            }
        }
    }
}

impl Action {
    /// The bytes of source that go with `len` bytes of the target.
    #[inline]
    pub(super) fn source_len(&self, len: usize) -> usize {
        match self {
            Self::Put => len,
            Self::Update(update) if update.writes() => len << u32::from(update.compares),
            _ => 0,
        }
    }

    #[inline]
    pub(super) fn fetches(&self) -> bool {
        matches!(self, Self::Get | Self::Update(Update { fetches: true, .. }))
    }

    /// From the lowest bit: the kind 3, the operation 4, the scalar 5. Then there is [`STAGED`].
    #[inline(always)]
    pub(super) fn encode(&self) -> u16 {
        match self {
            Self::Put => 0,
            Self::Get => 1,
            Self::Update(it) => {
                let kind = 2 + u16::from(it.fetches) + u16::from(it.compares);
                kind | (it.op as u16) << 3
                    | (it.scalar as u16) << 7
                    | if it.is_staged { STAGED } else { 0 }
            }
        }
    }

    #[inline(always)]
    pub(super) fn decode(code: u16) -> Option<Self> {
        let (op, scalar) = (Op::from_code((code >> 3) as u8 & 15), (code >> 7) as u8 & 31);
        let update = match code & 7 {
            0 => return Some(Self::Put),
            1 => return Some(Self::Get),
            kind @ (2 | 3) => Update::reduce(op?, Scalar::from_code(scalar)?, kind == 3),
            4 => Update::compare_swap(Scalar::from_code(scalar)?),
            _ => return None,
        };
        update.ok().map(|update| Self::Update(update.staged(code & STAGED != 0)))
    }

    /// Whether it can be applied to this many adjacent bytes, none of them padding.
    #[inline(always)]
    pub(super) fn fits_run(&self, len: usize) -> bool {
        let Self::Update(it) = self else { return true };
        let size = it.scalar.size();
        it.scalar.padding().is_empty()
            && if it.compares { len == size } else { len & (size - 1) == 0 }
    }

    /// Whether it can be applied to these blocks.
    #[inline]
    pub(super) fn fits(&self, stride: &Stride) -> bool {
        match self {
            Self::Update(it) if it.compares => {
                *stride == Stride::new(stride.offset, it.scalar.size(), 0, 1)
            }
            Self::Update(it) => stride.holds(it.scalar),
            _ => true,
        }
    }

    /// # Safety
    /// The blocks are valid from `base`, and it [fits](Self::fits) them. `source` and `result`
    /// are valid for their packed bytes, as far as it uses them, and nothing overlaps.
    #[inline]
    pub(super) unsafe fn apply(
        &self,
        stride: &Stride,
        base: *mut u8,
        source: *const u8,
        result: *mut u8,
        is_lock_free: bool,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match self {
                Self::Put => stride.scatter(base, source),
                Self::Get => stride.gather(base, result),
                Self::Update(it) if is_lock_free => it.apply_to_each(stride, base, source, result),
                Self::Update(it) => it.apply_to(stride, base, source, result),
            }
        }
    }
}
