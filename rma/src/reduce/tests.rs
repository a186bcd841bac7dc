//! Every kernel, on every instruction set of this CPU, against a model that works on bytes.

use std::cmp::Ordering;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use zerocopy::{FromBytes, IntoBytes};

use super::kernels::usable_tables;
use super::*;

/// A number, or one member of a complex number or pair.
#[derive(Clone, Copy, PartialEq)]
enum Field {
    Signed(usize),
    Unsigned(usize),
    Float(usize),
}
use Field::{Float, Signed, Unsigned};

/// Products and sums of these are exact in every format, so `f64` can model them all.
const FLOATS: [f64; 10] =
    [0.0, -0.0, 1.0, -1.0, 2.5, -0.375, 96.0, f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

impl Field {
    fn size(self) -> usize {
        let (Signed(size) | Unsigned(size) | Float(size)) = self;
        size
    }

    fn integer(self, bytes: &[u8]) -> i128 {
        let mut wide = [0; 16];
        wide[16 - self.size()..].copy_from_slice(&bytes[..self.size()]);
        let spare = 8 * (16 - self.size());
        match self {
            Signed(_) => i128::from_le_bytes(wide) >> spare,
            _ => (u128::from_le_bytes(wide) >> spare) as i128,
        }
    }

    fn float(self, bytes: &[u8]) -> f64 {
        match self {
            Float(4) => f32::read_from_prefix(bytes).unwrap().0.into(),
            Float(8) => f64::read_from_prefix(bytes).unwrap().0,
            Float(_) => LongDouble::read_from_prefix(bytes).unwrap().0.to_f64(),
            _ => self.integer(bytes) as f64,
        }
    }

    fn set_integer(self, bytes: &mut [u8], value: i128) {
        bytes[..self.size()].copy_from_slice(&value.to_le_bytes()[..self.size()]);
    }

    fn set_float(self, bytes: &mut [u8], value: f64) {
        let value = if value.is_nan() { f64::NAN } else { value };
        match self {
            Float(4) => (value as f32).write_to_prefix(bytes).unwrap(),
            Float(8) => value.write_to_prefix(bytes).unwrap(),
            _ => LongDouble::from(value).write_to_prefix(bytes).unwrap(),
        }
    }

    fn compare(self, a: &[u8], b: &[u8]) -> Option<Ordering> {
        match self {
            Float(_) => self.float(a).partial_cmp(&self.float(b)),
            _ => Some(self.integer(a).cmp(&self.integer(b))),
        }
    }

    /// Half the integers keep their random bytes; the rest are small, to give zeros and ties.
    fn randomise(self, bytes: &mut [u8], rng: &mut TestRng) {
        let pick = rng.next_u32() as usize;
        match self {
            Float(_) => self.set_float(bytes, FLOATS[pick % FLOATS.len()]),
            _ if pick % 8 < 4 => self.set_integer(bytes, (pick % 8) as i128 - 1),
            _ => {}
        }
    }
}

/// The fields of a scalar. A second one starts half-way through it.
fn fields(scalar: Scalar) -> Vec<Field> {
    use Scalar::*;
    let size = scalar.size();
    match scalar {
        I8 | I16 | I32 | I64 => vec![Signed(size)],
        U8 | U16 | U32 | U64 | Bool => vec![Unsigned(size)],
        F32 | F64 | LongDouble => vec![Float(size)],
        ComplexF32 | ComplexF64 | ComplexLongDouble | FloatFloat | DoubleDouble => {
            vec![Float(size / 2); 2]
        }
        FloatInt | DoubleInt | LongDoubleInt => vec![Float(size / 2), Signed(4)],
        LongInt | IntInt => vec![Signed(size / 2), Signed(4)],
        ShortInt => vec![Signed(2), Signed(4)],
    }
}

fn defined(op: Op, scalar: Scalar) -> bool {
    let code = scalar as u8;
    match op {
        Op::Sum | Op::Product => matches!(code, 0..=7 | 9..=14),
        Op::Min | Op::Max => matches!(code, 0..=7 | 9..=11),
        Op::LogicalAnd | Op::LogicalOr | Op::LogicalXor => code <= 8,
        Op::BitAnd | Op::BitOr | Op::BitXor => code <= 7,
        Op::MinLoc | Op::MaxLoc => code >= 15,
        Op::Replace | Op::NoOp => true,
    }
}

fn model(op: Op, scalar: Scalar, target: &mut [u8], source: &[u8]) {
    let (fields, half) = (fields(scalar), scalar.size() / 2);
    match (op, &fields[..]) {
        (Op::NoOp, _) => {}
        (Op::Replace, _) => {
            for (field, at) in fields.iter().zip([0, half]) {
                target[at..][..field.size()].copy_from_slice(&source[at..][..field.size()]);
            }
        }
        (Op::MinLoc | Op::MaxLoc, &[value, index]) => {
            let nan = |bytes| value.float(bytes).is_nan();
            let rank = match value.compare(source, target) {
                Some(order) if op == Op::MinLoc => order,
                Some(order) => order.reverse(),
                None => nan(target).cmp(&nan(source)),
            };
            let by_index = index.compare(&source[half..], &target[half..]);
            if rank.then(by_index.unwrap_or(Ordering::Equal)).is_lt() {
                model(Op::Replace, scalar, target, source);
            }
        }
        (_, &[part, _]) => {
            let [a, b, c, d] =
                [target, &target[half..], source, &source[half..]].map(|x| part.float(x));
            let (re, im) =
                if op == Op::Sum { (a + c, b + d) } else { (a * c - b * d, a * d + b * c) };
            part.set_float(target, re);
            part.set_float(&mut target[half..], im);
        }
        (_, &[field @ Float(_)]) => {
            let (t, s) = (field.float(target), field.float(source));
            let result = match op {
                Op::Sum => t + s,
                Op::Product => t * s,
                _ if t.is_nan() || s.is_nan() => f64::NAN,
                Op::Min => std::cmp::min_by(t, s, f64::total_cmp),
                _ => std::cmp::max_by(t, s, f64::total_cmp),
            };
            field.set_float(target, result);
        }
        _ => {
            let (t, s) = (fields[0].integer(target), fields[0].integer(source));
            let result = match op {
                Op::Sum => t + s,
                Op::Product => t.wrapping_mul(s),
                Op::Min => t.min(s),
                Op::Max => t.max(s),
                Op::LogicalAnd => (t != 0 && s != 0).into(),
                Op::LogicalOr => (t != 0 || s != 0).into(),
                Op::LogicalXor => ((t == 0) != (s == 0)).into(),
                Op::BitAnd => t & s,
                Op::BitOr => t | s,
                _ => t ^ s,
            };
            fields[0].set_integer(target, result);
        }
    }
}

fn each_field(scalar: Scalar, elements: &mut [u8], mut visit: impl FnMut(Field, &mut [u8])) {
    let fields = fields(scalar);
    for element in elements.chunks_mut(scalar.size()) {
        for (field, at) in fields.iter().zip([0, scalar.size() / 2]) {
            visit(*field, &mut element[at..]);
        }
    }
}

fn check(kernel: Kernel, op: Op, scalar: Scalar, count: usize, rng: &mut TestRng) {
    let bytes = count * scalar.size();
    // Random bytes before, after and in the padding show any stray write.
    let [(mut target, t), (source, s)] = [(); 2].map(|()| {
        let start = rng.next_u32() as usize % 16;
        let mut buffer = vec![0; start + bytes + 64];
        rng.fill_bytes(&mut buffer);
        each_field(scalar, &mut buffer[start..][..bytes], |field, at| field.randomise(at, rng));
        (buffer, start)
    });
    let mut expected = target.clone();
    for at in (0..bytes).step_by(scalar.size()) {
        model(op, scalar, &mut expected[t + at..], &source[s + at..]);
    }
    // SAFETY: two separate buffers of `count` elements.
    unsafe { kernel(target[t..].as_mut_ptr(), source[s..].as_ptr(), count) };
    each_field(scalar, &mut target[t..][..bytes], |field, at| {
        if field.float(at).is_nan() {
            field.set_float(at, f64::NAN);
        }
    });
    assert!(target == expected, "{op} on {count} of {scalar}");
}

#[test]
fn every_kernel_agrees_with_the_model() {
    let mut rng = TestRng::deterministic_rng(RngAlgorithm::ChaCha);
    for table in usable_tables() {
        for (scalar, op) in Scalar::ALL.into_iter().flat_map(|s| Op::ALL.map(|op| (s, op))) {
            let kernel = table[scalar as usize][op as usize];
            assert_eq!(kernel.is_some(), defined(op, scalar), "{op} on {scalar}");
            assert_eq!(scalar.supports(op), defined(op, scalar), "{op} on {scalar}");
            let Some(kernel) = kernel else { continue };
            for count in [0, 1, 1, 1, 1, 2, 3, 8, 31, 64, 129, 1023] {
                check(kernel, op, scalar, count, &mut rng);
            }
        }
    }
}

#[test]
fn codes_are_stable() {
    for code in 0..=u8::MAX {
        assert_eq!(Op::from_code(code).map(|op| op as u8), (code < 14).then_some(code));
        assert_eq!(Scalar::from_code(code).map(|s| s as u8), (code < 23).then_some(code));
    }
    assert_eq!(
        format!("{:?}", Op::ALL),
        "[Sum, Product, Min, Max, LogicalAnd, LogicalOr, LogicalXor, BitAnd, BitOr, BitXor, \
         MinLoc, MaxLoc, Replace, NoOp]"
    );
    assert_eq!(
        format!("{:?}", Scalar::ALL),
        "[I8, U8, I16, U16, I32, U32, I64, U64, Bool, F32, F64, LongDouble, ComplexF32, \
         ComplexF64, ComplexLongDouble, FloatInt, DoubleInt, LongInt, IntInt, ShortInt, \
         LongDoubleInt, FloatFloat, DoubleDouble]"
    );
}

#[test]
fn scalars_know_their_class_and_padding() {
    for scalar in Scalar::ALL {
        let fields = fields(scalar);
        assert_eq!(scalar.is_integer(), matches!(fields[..], [Signed(_) | Unsigned(_)]));
        let mut used = vec![0; scalar.size()];
        each_field(scalar, &mut used, |field, at| at[..field.size()].fill(1));
        let unused = (0..scalar.size()).filter(|&at| used[at] == 0);
        assert!(unused.eq(scalar.padding()), "{scalar}");
    }
}

#[test]
fn long_double_is_more_precise_than_f64() {
    let tiny = 1.0 / (1_u64 << 60) as f64;
    let mut sum = [LongDouble::from(1.0)];
    reduce(Op::Sum, &mut sum, &[tiny.into()]).unwrap();

    let mut best = [LongDoubleInt::new(1.0.into(), 0)];
    reduce(Op::MaxLoc, &mut best, &[LongDoubleInt::new(sum[0], 7)]).unwrap();
    assert_eq!(best[0].index, 7);

    reduce(Op::Sum, &mut sum, &[(-1.0).into()]).unwrap();
    assert_eq!(sum[0].to_f64(), tiny);
}

#[test]
fn a_refused_reduction_changes_nothing() {
    let mut target = [1.0, 2.0];
    let error = reduce(Op::BitOr, &mut target, &[3.0, 4.0]).unwrap_err();
    assert_eq!(error.to_string(), "bitwise or is not defined on f64");
    let error = reduce(Op::Sum, &mut target, &[3.0]).unwrap_err();
    assert_eq!(error, ReduceError::LengthMismatch { target_len: 2, source_len: 1 });
    assert_eq!(target, [1.0, 2.0]);
}
