//! C's `long double`, whose arithmetic is left to the C compiler.

use std::cmp::Ordering;
use std::ffi::c_int;
use std::fmt;

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

unsafe extern "C" {
    fn ferry_long_double_from_double(to: *mut u8, value: f64);
    fn ferry_long_double_to_double(from: *const u8) -> f64;
    fn ferry_long_double_compare(left: *const u8, right: *const u8) -> c_int;
    fn ferry_long_double_sum(target: *mut u8, source: *const u8, count: usize);
    fn ferry_long_double_product(target: *mut u8, source: *const u8, count: usize);
    fn ferry_long_double_complex_product(target: *mut u8, source: *const u8, count: usize);
}

/// The platform's `long double`: x87 extended precision on x86-64, binary128 on AArch64.
///
/// Comparisons and reductions use the full precision; `Debug` rounds to `f64`.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C, align(16))]
pub struct LongDouble([u8; 16]);

impl LongDouble {
    /// The same number, exactly.
    pub fn from_f64(value: f64) -> Self {
        let mut bytes = [0; 16];
        // SAFETY: the function writes at most 16 bytes.
        unsafe { ferry_long_double_from_double(bytes.as_mut_ptr(), value) };
        Self(bytes)
    }

    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        // SAFETY: the function reads 16 bytes.
        unsafe { ferry_long_double_to_double(self.0.as_ptr()) }
    }
}

impl From<f64> for LongDouble {
    fn from(value: f64) -> Self {
        Self::from_f64(value)
    }
}

impl PartialEq for LongDouble {
    fn eq(&self, other: &Self) -> bool {
        self.partial_cmp(other) == Some(Ordering::Equal)
    }
}

impl PartialOrd for LongDouble {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        // SAFETY: the function reads 16 bytes of each.
        match unsafe { ferry_long_double_compare(self.0.as_ptr(), other.0.as_ptr()) } {
            2 => None,
            sign => Some(sign.cmp(&0)),
        }
    }
}

impl fmt::Debug for LongDouble {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_f64().fmt(f)
    }
}

pub(super) unsafe fn sum(target: *mut u8, source: *const u8, count: usize) {
    // SAFETY: the C function has the kernel contract.
    unsafe { ferry_long_double_sum(target, source, count) }
}

pub(super) unsafe fn product(target: *mut u8, source: *const u8, count: usize) {
    // SAFETY: the C function has the kernel contract.
    unsafe { ferry_long_double_product(target, source, count) }
}

pub(super) unsafe fn complex_sum(target: *mut u8, source: *const u8, count: usize) {
    // SAFETY: each complex number is two real ones.
    unsafe { sum(target, source, 2 * count) }
}

pub(super) unsafe fn complex_product(target: *mut u8, source: *const u8, count: usize) {
    // SAFETY: the C function has the kernel contract.
    unsafe { ferry_long_double_complex_product(target, source, count) }
}
