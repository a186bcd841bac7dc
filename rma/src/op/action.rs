//! What an operation does to the target's bytes, and the code that names that in a call.

use super::Update;
use crate::datatype::Stride;
use crate::reduce::{Op, Scalar};
use ferry_btl::Counter;

/// The bit of a code that marks a staged update.
const STAGED: u16 = 1 << 13;

#[derive(Clone, Copy)]
pub(crate) enum Action {
    Put,
    Get,
    Update(Update),
}

impl Action {
    /// The bytes of source that go with `len` bytes of the target.
    #[inline]
    pub(crate) fn source_len(&self, len: usize) -> usize {
        match self {
            Self::Put => len,
            Self::Update(update) if update.writes() => len << u32::from(update.compares),
            _ => 0,
        }
    }

    /// The bytes of result that go with `len` bytes of the target.
    #[inline]
    pub(crate) fn result_len(&self, len: usize) -> usize {
        if self.fetches() { len } else { 0 }
    }

    #[inline]
    pub(crate) fn fetches(&self) -> bool {
        matches!(self, Self::Get | Self::Update(Update { fetches: true, .. }))
    }

    /// From the lowest bit: the kind 3, the operation 4, the scalar 5. Above them is [`STAGED`].
    #[inline(always)]
    pub(crate) fn encode(&self) -> u16 {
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
    pub(crate) fn decode(code: u16) -> Option<Self> {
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

    #[inline(always)]
    pub(crate) fn counter(&self) -> Counter {
        match self {
            Self::Put => Counter::Puts,
            Self::Get => Counter::Gets,
            Self::Update(_) => Counter::Atomics,
        }
    }

    /// Whether it can be applied to these blocks.
    #[inline]
    pub(crate) fn fits(&self, stride: &Stride) -> bool {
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
    pub(crate) unsafe fn apply(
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
                Self::Update(it) => it.apply(stride, base, source, result),
            }
        }
    }
}
