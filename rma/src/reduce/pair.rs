//! MPI's value-index pairs, and the loops on them.
//!
//! The loops go member by member, because a pair's padding may be somebody else's memory.

use std::cmp::Ordering;
use std::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::LongDouble;
use super::arithmetic::is_nan;

/// The members of a pair. The value is at offset 0.
pub(super) trait Pair {
    type Value: Copy + PartialOrd;
    type Index: Copy + PartialOrd;
    const INDEX_OFFSET: usize;
}

macro_rules! pair {
    ($mpi:literal, $name:ident: $value:ty, $between:literal, $index:ty, $after:literal) => {
        #[doc = concat!("A value and where it was found, laid out as `", $mpi, "`.")]
        #[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
        #[repr(C)]
        pub struct $name {
            /// What minloc and maxloc compare.
            pub value: $value,
            between: [u8; $between],
            /// What breaks a tie: the lower wins.
            pub index: $index,
            after: [u8; $after],
        }

        impl $name {
            /// The pair of `value` and `index`.
            pub const fn new(value: $value, index: $index) -> Self {
                Self { value, between: [0; $between], index, after: [0; $after] }
            }
        }

        impl PartialEq for $name {
            fn eq(&self, other: &Self) -> bool {
                self.value == other.value && self.index == other.index
            }
        }

        impl fmt::Debug for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("value", &self.value)
                    .field("index", &self.index)
                    .finish()
            }
        }

        impl Pair for $name {
            type Value = $value;
            type Index = $index;
            const INDEX_OFFSET: usize = std::mem::offset_of!(Self, index);
        }
    };
}

// The numbers are the bytes of padding after each member.
pair!("MPI_FLOAT_INT", FloatInt: f32, 0, i32, 0);
pair!("MPI_DOUBLE_INT", DoubleInt: f64, 0, i32, 4);
pair!("MPI_LONG_INT", LongInt: i64, 0, i32, 4);
pair!("MPI_2INT", IntInt: i32, 0, i32, 0);
pair!("MPI_SHORT_INT", ShortInt: i16, 2, i32, 0);
pair!("MPI_LONG_DOUBLE_INT", LongDoubleInt: LongDouble, 0, i32, 12);
pair!("MPI_2REAL", FloatFloat: f32, 0, f32, 0);
pair!("MPI_2DOUBLE_PRECISION", DoubleDouble: f64, 0, f64, 0);

/// The kernel of maxloc if `MAX`, else of minloc.
pub(super) unsafe fn locate<P: Pair, const MAX: bool>(
    target: *mut u8,
    source: *const u8,
    count: usize,
) {
    let better = if MAX { Ordering::Greater } else { Ordering::Less };
    for at in (0..count).map(|i| i * size_of::<P>()) {
        // SAFETY: by the kernel contract both sides hold `count` pairs.
        let (old, new) = unsafe { (read::<P>(target.add(at)), read::<P>(source.add(at))) };
        let wins = match new.0.partial_cmp(&old.0) {
            Some(Ordering::Equal) => new.1 < old.1,
            Some(order) => order == better,
            None => is_nan(new.0) && (!is_nan(old.0) || new.1 < old.1),
        };
        if wins {
            // SAFETY: as above, and the target is writable.
            unsafe { write::<P>(target.add(at), new) };
        }
    }
}

/// The kernel of replace, for a pair with padding.
pub(super) unsafe fn replace<P: Pair>(target: *mut u8, source: *const u8, count: usize) {
    for at in (0..count).map(|i| i * size_of::<P>()) {
        // SAFETY: by the kernel contract both sides hold `count` pairs.
        unsafe { write::<P>(target.add(at), read::<P>(source.add(at))) };
    }
}

unsafe fn read<P: Pair>(pair: *const u8) -> (P::Value, P::Index) {
    // SAFETY: the caller points at a readable pair, whose members take any bit pattern.
    unsafe {
        let index = pair.add(P::INDEX_OFFSET).cast::<P::Index>();
        (pair.cast::<P::Value>().read_unaligned(), index.read_unaligned())
    }
}

unsafe fn write<P: Pair>(pair: *mut u8, (value, index): (P::Value, P::Index)) {
    // SAFETY: the caller points at a writable pair.
    unsafe {
        pair.cast::<P::Value>().write_unaligned(value);
        pair.add(P::INDEX_OFFSET).cast::<P::Index>().write_unaligned(index);
    }
}
