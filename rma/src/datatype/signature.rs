//! Tells in constant time whether two buffers hold the same sequence of scalars.
//!
//! A sequence is hashed as a polynomial modulo a prime, so hashes compose. Two types repeated to
//! equal lengths agree exactly when their endless repetitions do. The hash of an endless
//! repetition is a geometric series, `hash / (1 - shift)`, which does not depend on the count.

use crate::reduce::Scalar;

const PRIME: u64 = (1 << 61) - 1;
/// A primitive root of the prime, and greater than every digit.
const BASE: u64 = 37;
const _: () = assert!(Scalar::ALL.len() < BASE as usize);

/// The scalars of a number of items, as a length and a hash.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Signature {
    pattern: Pattern,
    bytes: usize,
}

impl Signature {
    #[inline]
    pub(super) fn new(pattern: Pattern, bytes: usize) -> Self {
        let pattern = if bytes == 0 { Pattern::UNTYPED } else { pattern };
        Self { pattern, bytes }
    }

    /// Whether data may move between the two. Unlike `==`, untyped bytes match any of equal size.
    #[inline]
    pub(crate) fn matches(&self, other: &Self) -> bool {
        let (a, b) = (self.pattern, other.pattern);
        self.bytes == other.bytes && (a == b || a == Pattern::UNTYPED || b == Pattern::UNTYPED)
    }
}

/// The hash of a sequence repeated without end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Pattern(u64);

impl Pattern {
    /// No residue, so no hash.
    const UNTYPED: Self = Self(u64::MAX);
}

/// The hash of a finite sequence of scalars.
#[derive(Clone, Copy, Debug)]
pub(super) enum Sequence {
    /// `shift` is the base to the power of the length.
    Typed { hash: u64, shift: u64 },
    /// Some of the bytes are of no known scalar.
    Untyped,
}

impl Sequence {
    pub const EMPTY: Self = Self::Typed { hash: 0, shift: 1 };

    pub fn of(scalar: Scalar) -> Self {
        // MPI defines a pair as its two members. Those with padding pack differently from their
        // members, so they must not match them.
        let (value, index) = match scalar {
            Scalar::FloatInt => (Scalar::F32, Scalar::I32),
            Scalar::IntInt => (Scalar::I32, Scalar::I32),
            Scalar::FloatFloat => (Scalar::F32, Scalar::F32),
            Scalar::DoubleDouble => (Scalar::F64, Scalar::F64),
            _ => {
                return Self::Typed { hash: scalar as u64 + 1, shift: BASE };
            }
        };
        Self::of(value).then(Self::of(index))
    }

    pub fn then(self, next: Self) -> Self {
        match (self, next) {
            (Self::Typed { hash, shift }, Self::Typed { hash: tail, shift: more }) => Self::Typed {
                hash: (hash + multiply(shift, tail)) % PRIME,
                shift: multiply(shift, more),
            },
            _ => Self::Untyped,
        }
    }

    pub fn repeat(self, count: usize) -> Self {
        power(self, count as u64, Self::EMPTY, Self::then)
    }

    pub fn pattern(self) -> Pattern {
        match self {
            Self::Typed { hash, shift } => {
                // The inverse, by Fermat's little theorem.
                let inverse = power((PRIME + 1 - shift) % PRIME, PRIME - 2, 1, multiply);
                Pattern(multiply(hash, inverse))
            }
            Self::Untyped => Pattern::UNTYPED,
        }
    }
}

fn multiply(a: u64, b: u64) -> u64 {
    // 2^61 is 1 modulo the prime, which saves a 128-bit division.
    let product = u128::from(a) * u128::from(b);
    ((product as u64 & PRIME) + (product >> 61) as u64) % PRIME
}

fn power<T: Copy>(mut base: T, mut exponent: u64, one: T, times: impl Fn(T, T) -> T) -> T {
    let mut result = one;
    while exponent > 0 {
        if exponent % 2 == 1 {
            result = times(result, base);
        }
        base = times(base, base);
        exponent /= 2;
    }
    result
}
