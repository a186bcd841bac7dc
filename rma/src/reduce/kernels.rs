//! The loops, compiled once for each instruction set, and the tables that find them.

use std::ptr;

use super::arithmetic::{
    BitAnd, BitOr, BitXor, Combine, LogicalAnd, LogicalOr, LogicalXor, Max, Min, Product, Sum,
};
use super::pair::{self, Pair};
use super::{
    Complex, DoubleDouble, DoubleInt, FloatFloat, FloatInt, IntInt, LongDouble, LongDoubleInt,
    LongInt, Op, Scalar, ShortInt, long_double,
};

/// Sets `target[i] = target[i] op source[i]` for `count` elements, [`Scalar::size`] bytes apart.
///
/// A kernel forms no reference, so the memory may be shared with other processes. It is not
/// atomic. It neither reads nor writes the padding of a pair, so a buffer may end at its last index.
///
/// # Safety
///
/// `target` must be readable and writable, and `source` readable, for `count` elements, and the
/// two must not overlap. Neither need be aligned. [`Op::NoOp`] uses neither pointer.
pub type Kernel = unsafe fn(target: *mut u8, source: *const u8, count: usize);

/// This CPU's fastest loop for `op` on `scalar`, or `None` if the operation is not defined on it.
#[inline]
pub fn kernel(op: Op, scalar: Scalar) -> Option<Kernel> {
    static FASTEST: std::sync::LazyLock<&Table> =
        std::sync::LazyLock::new(|| usable_tables().last().unwrap_or(&BASELINE));
    FASTEST[scalar as usize][op as usize]
}

pub(super) type Table = [[Option<Kernel>; Op::ALL.len()]; Scalar::ALL.len()];

static BASELINE: Table = table::<Baseline>();

/// The tables that this CPU can run, slowest first.
pub(super) fn usable_tables() -> impl Iterator<Item = &'static Table> {
    #[cfg(target_arch = "x86_64")]
    let wider = x86::usable_tables();
    #[cfg(not(target_arch = "x86_64"))]
    let wider = None;
    std::iter::once(&BASELINE).chain(wider)
}

/// An instruction set to compile [`each`] for.
trait InstructionSet {
    /// A [`Kernel`], on a CPU that has the instructions.
    unsafe fn run<O: Combine<T>, T>(target: *mut u8, source: *const u8, count: usize);
}

macro_rules! instruction_set {
    ($name:ident $(, $features:literal)?) => {
        struct $name;

        impl InstructionSet for $name {
            $(#[target_feature(enable = $features)])?
            unsafe fn run<O: Combine<T>, T>(target: *mut u8, source: *const u8, count: usize) {
                // SAFETY: the caller keeps the kernel contract.
                unsafe { each::<O, T>(target.cast(), source.cast(), count) }
            }
        }
    };
}

instruction_set!(Baseline);

#[cfg(target_arch = "x86_64")]
mod x86 {
    use super::{Combine, InstructionSet, Table, each, table};

    instruction_set!(Avx2, "avx2");
    instruction_set!(Avx512, "avx512f,avx512bw,avx512dq,avx512vl");

    pub(super) fn usable_tables() -> impl Iterator<Item = &'static Table> {
        static AVX2: Table = table::<Avx2>();
        static AVX512: Table = table::<Avx512>();
        let avx512 = is_x86_feature_detected!("avx512f")
            && is_x86_feature_detected!("avx512bw")
            && is_x86_feature_detected!("avx512dq")
            && is_x86_feature_detected!("avx512vl");
        is_x86_feature_detected!("avx2")
            .then_some(&AVX2)
            .into_iter()
            .chain(avx512.then_some(&AVX512))
    }
}

#[inline(always)]
unsafe fn each<O: Combine<T>, T>(target: *mut T, source: *const T, count: usize) {
    // SAFETY: by the kernel contract both sides hold `count` elements, of any bit pattern.
    let one = |i| unsafe {
        let result = O::combine(target.add(i).read_unaligned(), source.add(i).read_unaligned());
        target.add(i).write_unaligned(result);
    };
    // Atomics and strided words come one at a time: spare them the vector loop's set-up.
    if count == 1 {
        return one(0);
    }
    for i in 0..count {
        one(i);
    }
}

unsafe fn replace<const SIZE: usize>(target: *mut u8, source: *const u8, count: usize) {
    // SAFETY: by the kernel contract both sides hold `count` elements and do not overlap.
    unsafe {
        if count == 1 {
            ptr::copy_nonoverlapping(source, target, SIZE);
        } else {
            ptr::copy_nonoverlapping(source, target, SIZE * count);
        }
    }
}

fn no_op(_: *mut u8, _: *const u8, _: usize) {}

const fn table<I: InstructionSet>() -> Table {
    let mut table = [[None; Op::ALL.len()]; Scalar::ALL.len()];
    let mut cell = 0;
    while cell < Scalar::ALL.len() * Op::ALL.len() {
        let (scalar, op) = (cell / Op::ALL.len(), cell % Op::ALL.len());
        table[scalar][op] = entry::<I>(Op::ALL[op], Scalar::ALL[scalar]);
        cell += 1;
    }
    table
}

const fn entry<I: InstructionSet>(op: Op, scalar: Scalar) -> Option<Kernel> {
    macro_rules! integer {
        ($type:ty, $unsigned:ty) => {
            match op {
                Op::Sum => I::run::<Sum, $unsigned>,
                Op::Product => I::run::<Product, $unsigned>,
                Op::Min => I::run::<Min, $type>,
                Op::Max => I::run::<Max, $type>,
                Op::LogicalAnd => I::run::<LogicalAnd, $unsigned>,
                Op::LogicalOr => I::run::<LogicalOr, $unsigned>,
                Op::LogicalXor => I::run::<LogicalXor, $unsigned>,
                Op::BitAnd => I::run::<BitAnd, $unsigned>,
                Op::BitOr => I::run::<BitOr, $unsigned>,
                Op::BitXor => I::run::<BitXor, $unsigned>,
                _ => return None,
            }
        };
    }
    Some(match (scalar, op) {
        (_, Op::NoOp) => no_op,
        (_, Op::Replace) => replacer(scalar),
        (Scalar::I8, _) => integer!(i8, u8),
        (Scalar::U8, _) => integer!(u8, u8),
        (Scalar::I16, _) => integer!(i16, u16),
        (Scalar::U16, _) => integer!(u16, u16),
        (Scalar::I32, _) => integer!(i32, u32),
        (Scalar::U32, _) => integer!(u32, u32),
        (Scalar::I64, _) => integer!(i64, u64),
        (Scalar::U64, _) => integer!(u64, u64),
        (Scalar::Bool, Op::LogicalAnd | Op::LogicalOr | Op::LogicalXor) => integer!(u8, u8),
        (Scalar::F32, Op::Sum) => I::run::<Sum, f32>,
        (Scalar::F32, Op::Product) => I::run::<Product, f32>,
        (Scalar::F32, Op::Min) => I::run::<Min, f32>,
        (Scalar::F32, Op::Max) => I::run::<Max, f32>,
        (Scalar::F64, Op::Sum) => I::run::<Sum, f64>,
        (Scalar::F64, Op::Product) => I::run::<Product, f64>,
        (Scalar::F64, Op::Min) => I::run::<Min, f64>,
        (Scalar::F64, Op::Max) => I::run::<Max, f64>,
        (Scalar::LongDouble, Op::Sum) => long_double::sum,
        (Scalar::LongDouble, Op::Product) => long_double::product,
        (Scalar::LongDouble, Op::Min) => Baseline::run::<Min, LongDouble>,
        (Scalar::LongDouble, Op::Max) => Baseline::run::<Max, LongDouble>,
        (Scalar::ComplexF32, Op::Sum) => I::run::<Sum, Complex<f32>>,
        (Scalar::ComplexF32, Op::Product) => I::run::<Product, Complex<f32>>,
        (Scalar::ComplexF64, Op::Sum) => I::run::<Sum, Complex<f64>>,
        (Scalar::ComplexF64, Op::Product) => I::run::<Product, Complex<f64>>,
        (Scalar::ComplexLongDouble, Op::Sum) => long_double::complex_sum,
        (Scalar::ComplexLongDouble, Op::Product) => long_double::complex_product,
        (Scalar::FloatInt, _) => return locator::<FloatInt>(op),
        (Scalar::DoubleInt, _) => return locator::<DoubleInt>(op),
        (Scalar::LongInt, _) => return locator::<LongInt>(op),
        (Scalar::IntInt, _) => return locator::<IntInt>(op),
        (Scalar::ShortInt, _) => return locator::<ShortInt>(op),
        (Scalar::LongDoubleInt, _) => return locator::<LongDoubleInt>(op),
        (Scalar::FloatFloat, _) => return locator::<FloatFloat>(op),
        (Scalar::DoubleDouble, _) => return locator::<DoubleDouble>(op),
        _ => return None,
    })
}

const fn locator<P: Pair>(op: Op) -> Option<Kernel> {
    match op {
        Op::MinLoc => Some(pair::locate::<P, false>),
        Op::MaxLoc => Some(pair::locate::<P, true>),
        _ => None,
    }
}

const fn replacer(scalar: Scalar) -> Kernel {
    match (scalar, scalar.size()) {
        (Scalar::DoubleInt, _) => pair::replace::<DoubleInt>,
        (Scalar::LongInt, _) => pair::replace::<LongInt>,
        (Scalar::ShortInt, _) => pair::replace::<ShortInt>,
        (Scalar::LongDoubleInt, _) => pair::replace::<LongDoubleInt>,
        (_, 1) => replace::<1>,
        (_, 2) => replace::<2>,
        (_, 4) => replace::<4>,
        (_, 8) => replace::<8>,
        (_, 16) => replace::<16>,
        (_, 32) => replace::<32>,
        _ => panic!("a scalar of a new size needs a replace kernel"),
    }
}
