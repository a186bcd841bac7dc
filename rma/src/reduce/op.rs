//! The operations.

use std::fmt;

/// How a source element is combined into a target element.
///
/// The codes (`op as u8`) never change: they go on the wire and into C.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
#[repr(u8)]
pub enum Op {
    /// Addition.
    Sum = 0,
    /// Multiplication.
    Product = 1,
    /// The lesser value.
    Min = 2,
    /// The greater value.
    Max = 3,
    /// 1 if neither is 0, else 0.
    LogicalAnd = 4,
    /// 0 if both are 0, else 1.
    LogicalOr = 5,
    /// 1 if exactly one is 0, else 0.
    LogicalXor = 6,
    /// Bitwise and.
    BitAnd = 7,
    /// Bitwise or.
    BitOr = 8,
    /// Bitwise exclusive or.
    BitXor = 9,
    /// The pair with the lesser value; on a tie, with the lower index.
    MinLoc = 10,
    /// The pair with the greater value; on a tie, with the lower index.
    MaxLoc = 11,
    /// The source's value.
    Replace = 12,
    /// The target's value: the source is not read.
    NoOp = 13,
}

impl Op {
    /// Every operation, in the order of the codes.
    pub(crate) const ALL: [Self; 14] = [
        Self::Sum,
        Self::Product,
        Self::Min,
        Self::Max,
        Self::LogicalAnd,
        Self::LogicalOr,
        Self::LogicalXor,
        Self::BitAnd,
        Self::BitOr,
        Self::BitXor,
        Self::MinLoc,
        Self::MaxLoc,
        Self::Replace,
        Self::NoOp,
    ];

    /// The operation whose `as u8` is `code`.
    #[inline]
    pub fn from_code(code: u8) -> Option<Self> {
        Self::ALL.get(usize::from(code)).copied()
    }
}

impl fmt::Display for Op {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Sum => "sum",
            Self::Product => "product",
            Self::Min => "min",
            Self::Max => "max",
            Self::LogicalAnd => "logical and",
            Self::LogicalOr => "logical or",
            Self::LogicalXor => "logical xor",
            Self::BitAnd => "bitwise and",
            Self::BitOr => "bitwise or",
            Self::BitXor => "bitwise xor",
            Self::MinLoc => "minloc",
            Self::MaxLoc => "maxloc",
            Self::Replace => "replace",
            Self::NoOp => "no-op",
        })
    }
}
