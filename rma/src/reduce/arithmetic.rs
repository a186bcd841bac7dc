//! What each operation does to one element.
//!
//! Truth values are joined with `&` and `|`, which do not branch, so that the loops vectorise.

use super::{Complex, LongDouble};

/// An operation on elements of type `T`.
pub(super) trait Combine<T> {
    fn combine(target: T, source: T) -> T;
}

pub(super) struct Sum;
pub(super) struct Product;
pub(super) struct Min;
pub(super) struct Max;
pub(super) struct LogicalAnd;
pub(super) struct LogicalOr;
pub(super) struct LogicalXor;
pub(super) struct BitAnd;
pub(super) struct BitOr;
pub(super) struct BitXor;

macro_rules! define {
    ($op:ident for $($type:ty),+: |$target:ident, $source:ident| $result:expr) => {$(
        impl Combine<$type> for $op {
            #[inline(always)]
            fn combine($target: $type, $source: $type) -> $type {
                $result
            }
        }
    )+};
}

// Only min and max care for the sign: for the rest, signed integers use the unsigned code.
define!(Sum for u8, u16, u32, u64: |t, s| t.wrapping_add(s));
define!(Product for u8, u16, u32, u64: |t, s| t.wrapping_mul(s));
define!(Min for i8, u8, i16, u16, i32, u32, i64, u64: |t, s| t.min(s));
define!(Max for i8, u8, i16, u16, i32, u32, i64, u64: |t, s| t.max(s));
define!(LogicalAnd for u8, u16, u32, u64: |t, s| ((t != 0) & (s != 0)).into());
define!(LogicalOr for u8, u16, u32, u64: |t, s| ((t != 0) | (s != 0)).into());
define!(LogicalXor for u8, u16, u32, u64: |t, s| ((t != 0) ^ (s != 0)).into());
define!(BitAnd for u8, u16, u32, u64: |t, s| t & s);
define!(BitOr for u8, u16, u32, u64: |t, s| t | s);
define!(BitXor for u8, u16, u32, u64: |t, s| t ^ s);

define!(Sum for f32, f64: |t, s| t + s);
define!(Product for f32, f64: |t, s| t * s);

// The standard library's `min` and `max` leave the sign of a zero to the compiler.
define!(Min for f32, f64: |t, s| {
    if (s < t) | s.is_nan() | ((s == t) & s.is_sign_negative()) { s } else { t }
});
define!(Max for f32, f64: |t, s| {
    if (s > t) | s.is_nan() | ((s == t) & t.is_sign_negative()) { s } else { t }
});
define!(Min for LongDouble: |t, s| {
    if s < t || is_nan(s) || (s == t && s.to_f64().is_sign_negative()) { s } else { t }
});
define!(Max for LongDouble: |t, s| {
    if s > t || is_nan(s) || (s == t && t.to_f64().is_sign_negative()) { s } else { t }
});

define!(Sum for Complex<f32>, Complex<f64>: |t, s| Complex::new(t.re() + s.re(), t.im() + s.im()));
define!(Product for Complex<f32>, Complex<f64>: |t, s| {
    Complex::new(t.re() * s.re() - t.im() * s.im(), t.re() * s.im() + t.im() * s.re())
});

pub(super) fn is_nan<T: PartialOrd>(value: T) -> bool {
    value.partial_cmp(&value).is_none()
}
