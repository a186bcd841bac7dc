//! The CPU's atomics on memory that other threads and processes share. Origins use them on mapped
//! memory, and targets for requests, so all are atomic against each other.
//!
//! Every function here has the same safety contract: `at` is aligned and valid for reads and writes
//! of one word, and no Rust reference points to that word unless it is to an atomic.

use std::sync::atomic::Ordering::{Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};

/// What an atomic does to its word.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum AtomicOp {
    /// Wrapping addition.
    Add,
    /// Bitwise and.
    And,
    /// Bitwise or.
    Or,
    /// Bitwise exclusive or.
    Xor,
    /// Stores the operand.
    Swap,
    /// Changes nothing.
    Load,
}

/// An integer that the CPU updates atomically. All but `store` are sequentially consistent.
pub trait Word: Copy + PartialEq {
    /// Applies `op`, and returns the old value.
    ///
    /// # Safety
    /// The contract of this module.
    unsafe fn apply(at: *mut Self, op: AtomicOp, operand: Self) -> Self;

    /// Stores `new` if the word is `expected`, and returns the old value.
    ///
    /// # Safety
    /// The contract of this module.
    unsafe fn compare_swap(at: *mut Self, expected: Self, new: Self) -> Self;

    /// Stores `new` after this thread's earlier accesses. It costs less than a swap.
    ///
    /// # Safety
    /// The contract of this module.
    unsafe fn store(at: *mut Self, new: Self);
}

macro_rules! words {
    ($($word:ty => $atomic:ty,)*) => {$(
        impl Word for $word {
            #[inline(always)]
            unsafe fn apply(at: *mut Self, op: AtomicOp, operand: Self) -> Self {
                // SAFETY: the caller's promise.
                let (word, operand) = (unsafe { <$atomic>::from_ptr(at.cast()) }, operand as _);
                (match op {
                    AtomicOp::Add => word.fetch_add(operand, SeqCst),
                    AtomicOp::And => word.fetch_and(operand, SeqCst),
                    AtomicOp::Or => word.fetch_or(operand, SeqCst),
                    AtomicOp::Xor => word.fetch_xor(operand, SeqCst),
                    AtomicOp::Swap => word.swap(operand, SeqCst),
                    AtomicOp::Load => word.load(SeqCst),
                }) as Self
            }

            #[inline(always)]
            unsafe fn compare_swap(at: *mut Self, expected: Self, new: Self) -> Self {
                // SAFETY: the caller's promise.
                let word = unsafe { <$atomic>::from_ptr(at.cast()) };
                let (Ok(old) | Err(old)) =
                    word.compare_exchange(expected as _, new as _, SeqCst, SeqCst);
                old as Self
            }

            #[inline(always)]
            unsafe fn store(at: *mut Self, new: Self) {
                // SAFETY: the caller's promise.
                unsafe { <$atomic>::from_ptr(at.cast()) }.store(new as _, Release);
            }
        }
    )*};
}

words! {
    u8 => AtomicU8,
    u16 => AtomicU16,
    u32 => AtomicU32,
    i32 => AtomicU32,
    u64 => AtomicU64,
    i64 => AtomicU64,
}

/// Replaces the word with what `change` makes of it, and returns the old value. `change` may run
/// several times. If it leaves the value as it is, nothing is written.
///
/// # Safety
/// The contract of this module.
#[inline(always)]
pub unsafe fn update<W: Word + Default>(at: *mut W, mut change: impl FnMut(W) -> W) -> W {
    // SAFETY: the caller's promise.
    let mut old = unsafe { W::apply(at, AtomicOp::Load, W::default()) };
    loop {
        let new = change(old);
        // SAFETY: the caller's promise.
        let seen = if new == old { old } else { unsafe { W::compare_swap(at, old, new) } };
        if std::mem::replace(&mut old, seen) == seen {
            return old;
        }
    }
}

/// Applies `op`, or without one compares and swaps, and returns the old value.
///
/// # Safety
/// The contract of this module.
#[inline(always)]
pub(crate) unsafe fn apply_any<W: Word>(
    at: *mut W,
    op: Option<AtomicOp>,
    operand: W,
    expected: W,
) -> W {
    // SAFETY: the caller's promise.
    unsafe {
        match op {
            Some(op) => W::apply(at, op, operand),
            None => W::compare_swap(at, expected, operand),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{AtomicOp::*, *};

    #[test]
    fn each_operation_returns_the_old_value() {
        for (op, new) in [(Add, 2), (And, -4), (Or, -2), (Xor, 2), (Swap, -2), (Load, -4)] {
            let (mut word, operand) = (-4i32, if op == Add { 6 } else { -2 });
            // SAFETY: the word is our own.
            assert_eq!((unsafe { i32::apply(&mut word, op, operand) }, word), (-4, new), "{op:?}");
        }
        let mut word = 1u8;
        // SAFETY: the word is our own.
        let olds = [0, 1, 1].map(|expected| unsafe { u8::compare_swap(&mut word, expected, 7) });
        assert_eq!((olds, word), ([1, 1, 7], 7));
    }

    #[test]
    fn updates_and_additions_lose_nothing_to_each_other() {
        let word = AtomicU64::new(0);
        std::thread::scope(|scope| {
            scope.spawn(|| {
                // SAFETY: the word is an atomic that outlives the threads.
                (0..50_000).for_each(|_| _ = unsafe { update(word.as_ptr(), |it| it + 1) })
            });
            // SAFETY: as above.
            (0..50_000).for_each(|_| _ = unsafe { u64::apply(word.as_ptr(), Add, 1) });
        });
        assert_eq!(word.into_inner(), 100_000);
    }
}
