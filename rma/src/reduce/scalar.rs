//! The element types, as run-time values.

use std::fmt;
use std::ops::Range;

use super::{Op, kernel};

/// A predefined element type, laid out as C does on a 64-bit Linux.
///
/// The codes (`scalar as u8`) never change: they go on the wire and into C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Scalar {
    /// `i8`.
    I8 = 0,
    /// `u8`.
    U8 = 1,
    /// `i16`.
    I16 = 2,
    /// `u16`.
    U16 = 3,
    /// `i32`.
    I32 = 4,
    /// `u32`.
    U32 = 5,
    /// `i64`.
    I64 = 6,
    /// `u64`.
    U64 = 7,
    /// One byte, true unless 0.
    Bool = 8,
    /// `f32`.
    F32 = 9,
    /// `f64`.
    F64 = 10,
    /// C's `long double`.
    LongDouble = 11,
    /// C's `float _Complex`.
    ComplexF32 = 12,
    /// C's `double _Complex`.
    ComplexF64 = 13,
    /// C's `long double _Complex`.
    ComplexLongDouble = 14,
    /// `MPI_FLOAT_INT`.
    FloatInt = 15,
    /// `MPI_DOUBLE_INT`.
    DoubleInt = 16,
    /// `MPI_LONG_INT`.
    LongInt = 17,
    /// `MPI_2INT` and `MPI_2INTEGER`.
    IntInt = 18,
    /// `MPI_SHORT_INT`.
    ShortInt = 19,
    /// `MPI_LONG_DOUBLE_INT`.
    LongDoubleInt = 20,
    /// `MPI_2REAL`.
    FloatFloat = 21,
    /// `MPI_2DOUBLE_PRECISION`.
    DoubleDouble = 22,
}

impl Scalar {
    /// Every scalar, in the order of the codes.
    pub(crate) const ALL: [Self; 23] = [
        Self::I8,
        Self::U8,
        Self::I16,
        Self::U16,
        Self::I32,
        Self::U32,
        Self::I64,
        Self::U64,
        Self::Bool,
        Self::F32,
        Self::F64,
        Self::LongDouble,
        Self::ComplexF32,
        Self::ComplexF64,
        Self::ComplexLongDouble,
        Self::FloatInt,
        Self::DoubleInt,
        Self::LongInt,
        Self::IntInt,
        Self::ShortInt,
        Self::LongDoubleInt,
        Self::FloatFloat,
        Self::DoubleDouble,
    ];

    /// The scalar whose `as u8` is `code`.
    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }

    /// C's `sizeof`, padding included.
    #[inline]
    pub const fn size(self) -> usize {
        match self {
            Self::I8 | Self::U8 | Self::Bool => 1,
            Self::I16 | Self::U16 => 2,
            Self::I32 | Self::U32 | Self::F32 => 4,
            Self::I64 | Self::U64 | Self::F64 | Self::ComplexF32 => 8,
            Self::FloatInt | Self::IntInt | Self::ShortInt | Self::FloatFloat => 8,
            Self::LongDouble | Self::ComplexF64 => 16,
            Self::DoubleInt | Self::LongInt | Self::DoubleDouble => 16,
            Self::ComplexLongDouble | Self::LongDoubleInt => 32,
        }
    }

    /// C's `alignof`.
    #[inline]
    pub const fn align(self) -> usize {
        // Complex numbers and pairs are two slots, each as wide as the wider member.
        if self as u8 >= Self::ComplexF32 as u8 { self.size() / 2 } else { self.size() }
    }

    /// Whether `op` is defined on this type.
    #[inline]
    pub fn supports(self, op: Op) -> bool {
        kernel(op, self).is_some()
    }

    /// Whether this is an integer or bool: the types that may be compared and swapped.
    #[inline]
    pub fn is_integer(self) -> bool {
        self as u8 <= Self::Bool as u8
    }

    /// The bytes of an element that belong to neither member of a pair; `0..0` if none.
    #[inline]
    pub(crate) const fn padding(self) -> Range<usize> {
        match self {
            Self::ShortInt => 2..4,
            Self::DoubleInt | Self::LongInt => 12..16,
            Self::LongDoubleInt => 20..32,
            _ => 0..0,
        }
    }

    /// The size without trailing padding: a buffer may end this far into its last element.
    #[inline]
    pub(crate) const fn reach(self) -> usize {
        let padding = self.padding();
        if padding.end == self.size() { padding.start } else { self.size() }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::I8 => "i8",
            Self::U8 => "u8",
            Self::I16 => "i16",
            Self::U16 => "u16",
            Self::I32 => "i32",
            Self::U32 => "u32",
            Self::I64 => "i64",
            Self::U64 => "u64",
            Self::Bool => "bool",
            Self::F32 => "f32",
            Self::F64 => "f64",
            Self::LongDouble => "long double",
            Self::ComplexF32 => "complex f32",
            Self::ComplexF64 => "complex f64",
            Self::ComplexLongDouble => "complex long double",
            Self::FloatInt => "float-int pair",
            Self::DoubleInt => "double-int pair",
            Self::LongInt => "long-int pair",
            Self::IntInt => "int-int pair",
            Self::ShortInt => "short-int pair",
            Self::LongDoubleInt => "long double-int pair",
            Self::FloatFloat => "float-float pair",
            Self::DoubleDouble => "double-double pair",
        })
    }
}
