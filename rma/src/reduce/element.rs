//! The element types, as Rust types.

use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

use super::{
    DoubleDouble, DoubleInt, FloatFloat, FloatInt, IntInt, LongDouble, LongDoubleInt, LongInt,
    Scalar, ShortInt,
};

mod sealed {
    pub trait Sealed {}
}

/// A Rust type with the layout of a [`Scalar`].
///
/// The trait is sealed, because reductions trust it for the element's size.
pub trait Element:
    sealed::Sealed + FromBytes + IntoBytes + Immutable + Copy + Send + Sync + 'static
{
    /// The scalar that this type is.
    const SCALAR: Scalar;
}

macro_rules! elements {
    ($($type:ty => $scalar:ident,)*) => {$(
        impl sealed::Sealed for $type {}
        impl Element for $type {
            const SCALAR: Scalar = Scalar::$scalar;
        }
        const _: () = assert!(size_of::<$type>() == Scalar::$scalar.size());
        const _: () = assert!(align_of::<$type>() == Scalar::$scalar.align());
    )*};
}

elements! {
    i8 => I8,
    u8 => U8,
    i16 => I16,
    u16 => U16,
    i32 => I32,
    u32 => U32,
    i64 => I64,
    u64 => U64,
    isize => I64,
    usize => U64,
    Bool => Bool,
    f32 => F32,
    f64 => F64,
    LongDouble => LongDouble,
    Complex<f32> => ComplexF32,
    Complex<f64> => ComplexF64,
    Complex<LongDouble> => ComplexLongDouble,
    FloatInt => FloatInt,
    DoubleInt => DoubleInt,
    LongInt => LongInt,
    IntInt => IntInt,
    ShortInt => ShortInt,
    LongDoubleInt => LongDoubleInt,
    FloatFloat => FloatFloat,
    DoubleDouble => DoubleDouble,
}

/// A truth value in one byte. Unlike `bool` it may hold whatever a peer writes: all but 0 is true.
#[derive(Clone, Copy, Debug, Default, Eq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(transparent)]
pub struct Bool(u8);

impl From<bool> for Bool {
    fn from(value: bool) -> Self {
        Self(value.into())
    }
}

impl From<Bool> for bool {
    fn from(value: Bool) -> Self {
        value.0 != 0
    }
}

impl PartialEq for Bool {
    fn eq(&self, other: &Self) -> bool {
        bool::from(*self) == bool::from(*other)
    }
}

/// A complex number, laid out as in C: the real part, then the imaginary one.
#[derive(Clone, Copy, Debug, Default, PartialEq, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct Complex<T>([T; 2]);

impl<T: Copy> Complex<T> {
    /// The number `re + im * i`.
    pub const fn new(re: T, im: T) -> Self {
        Self([re, im])
    }

    /// The real part.
    pub const fn re(self) -> T {
        self.0[0]
    }

    /// The imaginary part.
    pub const fn im(self) -> T {
        self.0[1]
    }
}
