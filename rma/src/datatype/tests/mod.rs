//! Worked examples and refusals.

mod compact;
mod model;
mod random;
mod wire;

use super::DatatypeError::*;
use super::*;
use crate::reduce::{DoubleInt, IntInt, Op, ShortInt, kernel};

fn int() -> &'static Datatype {
    Datatype::of::<i32>()
}

fn double() -> &'static Datatype {
    Datatype::of::<f64>()
}

fn byte() -> &'static Datatype {
    Datatype::of::<u8>()
}

fn bounds(datatype: &Datatype) -> (isize, isize) {
    (datatype.lower_bound(), datatype.extent())
}

#[test]
fn bounds_are_those_of_the_standards_examples() {
    let record = Datatype::structure(&[(1, 0, double()), (1, 8, byte())]).unwrap();
    assert_eq!((bounds(&record), record.size()), ((0, 16), 9));
    let backwards = Datatype::vector(3, 1, -2, &record).unwrap();
    assert_eq!((bounds(&backwards), backwards.span(1)), ((-64, 80), Some(-64..9)));

    let marked = Datatype::resized(int(), -3, 9).unwrap();
    assert_eq!(bounds(&Datatype::contiguous(2, &marked).unwrap()), (-3, 18));
    let sticky = Datatype::structure(&[(1, 0, &marked), (1, 100, double())]).unwrap();
    assert_eq!((bounds(&sticky), sticky.span(1)), ((-3, 9), Some(0..108)));
}

#[test]
fn the_second_of_two_ints_is_dense_only_alone() {
    let second = Datatype::subarray(&[2], &[1], &[1], Order::C, int()).unwrap();
    assert_eq!([0, 1, 2].map(|n| second.dense(n)), [Some((0, 0)), Some((4, 4)), None]);
}

#[test]
fn overflow_is_refused() {
    let far = Datatype::hindexed(&[(1, isize::MAX - 4)], int()).unwrap();
    let stacked = Datatype::resized(int(), 0, 0).unwrap();
    let half = Datatype::contiguous(1 << 60, &stacked).unwrap();
    for result in [
        Datatype::contiguous(usize::MAX, int()),
        Datatype::contiguous(1 << 61, &stacked),
        Datatype::contiguous(2, &far),
        Datatype::vector(2, 1, isize::MAX / 2, int()),
        Datatype::hvector(3, 1, isize::MIN, int()),
        Datatype::indexed(&[(1, isize::MIN / 2)], int()),
        Datatype::hindexed(&[(1, isize::MIN), (1, 0)], int()),
        Datatype::hindexed(&[(1, 0), (1, isize::MAX - 4)], int()),
        Datatype::structure(&[(1, 0, &half), (1, 0, &half)]),
        Datatype::subarray(&[1 << 32, 1 << 32], &[1, 1], &[0, 0], Order::C, int()),
        Datatype::resized(int(), isize::MAX, 1),
        Datatype::from_runs([(isize::MAX, 1)], None, 0, 1),
        Datatype::from_runs([(isize::MIN, usize::MAX)], None, 0, 1),
    ] {
        assert_eq!(result.unwrap_err(), Overflow);
    }
    assert_eq!((far.dense(1), far.dense(2), far.span(2)), (Some((isize::MAX - 4, 4)), None, None));
    assert_eq!((int().dense(1 << 61), int().span(1 << 61)), (None, None));
    assert_eq!(stacked.span(1 << 61), None);
    assert_eq!(int().strides(usize::MAX, 0..8).count(), 0);
}

#[test]
fn nesting_is_limited() {
    let wrap = |inner: &Datatype| Datatype::structure(&[(1, 0, byte()), (1, 2, inner)]);
    let deepest = (0..Datatype::MAX_DEPTH).fold(int().clone(), |inner, _| wrap(&inner).unwrap());
    assert_eq!(deepest.strides(1, 64..68).collect::<Vec<_>>(), [Stride::new(128, 4, 0, 1)]);
    assert_eq!(wrap(&deepest).unwrap_err(), TooDeep);
    assert_eq!(Datatype::contiguous(1, &deepest).unwrap_err(), TooDeep);
}

#[test]
fn a_subarray_must_fit_its_array() {
    let refusal = |sizes, subsizes, starts| {
        Datatype::subarray(sizes, subsizes, starts, Order::C, int()).unwrap_err()
    };
    assert_eq!(refusal(&[], &[], &[]), Dimensions { sizes: 0, subsizes: 0, starts: 0 });
    assert_eq!(refusal(&[4, 4], &[1, 1], &[0]), Dimensions { sizes: 2, subsizes: 2, starts: 1 });
    assert_eq!(
        refusal(&[4, 5], &[2, 2], &[3, 3]),
        OutsideArray { dimension: 0, size: 4, subsize: 2, start: 3 }
    );
}

#[test]
fn runs_must_hold_whole_elements() {
    for (runs, scalar, offset) in [
        (&[(0, 12)][..], Scalar::F64, 8),
        (&[(0, 4), (8, 4)], Scalar::F64, 0),
        (&[(0, 16)], Scalar::DoubleInt, 12),
        (&[(0, 6)], Scalar::ShortInt, 0),
    ] {
        let result = Datatype::from_runs(runs.iter().copied(), Some(scalar), 0, 16);
        assert_eq!(result.unwrap_err(), PartialElement { offset, scalar });
    }
}

#[test]
fn a_buffer_of_pairs_may_end_at_its_last_index() {
    let pairs = Datatype::of::<DoubleInt>();
    assert_eq!((pairs.size(), pairs.extent()), (16, 16));
    assert_eq!((pairs.span(3), pairs.dense(1)), (Some(0..44), None));
    assert_eq!(Datatype::of::<ShortInt>().span(3), Some(0..24));
}

#[test]
fn signatures_ignore_layout_and_grouping() {
    let record = Datatype::structure(&[(1, 0, int()), (1, 8, double())]).unwrap();
    let reversed = Datatype::structure(&[(1, 8, double()), (1, 0, int())]).unwrap();
    let thousand = Datatype::vector(500, 2, 3, &record).unwrap();
    assert_eq!(thousand.signature(7), record.signature(7000));
    assert!(!thousand.signature(7).matches(&record.signature(7001)));
    assert!(!record.signature(2).matches(&reversed.signature(2)));
    assert!(!int().signature(2).matches(&double().signature(1)));
    assert_eq!(int().signature(0), double().signature(0));
    assert_eq!(Datatype::of::<IntInt>().signature(3), int().signature(6));

    let untyped = Datatype::from_runs([(0, 6)], None, 0, 8).unwrap();
    let partly = Datatype::structure(&[(1, 0, &untyped), (6, 8, byte())]).unwrap();
    assert!(untyped.signature(2).matches(&record.signature(1)));
    assert!(record.signature(1).matches(&partly.signature(1)));
    assert!(!untyped.signature(1).matches(&record.signature(1)));
}

#[test]
fn strides_from_the_wire_are_checked() {
    use zerocopy::transmute;

    assert_eq!(Stride::new(100, 8, -16, 3).span(), Some(68..108));
    assert_eq!(Stride::new(0, 1 << 32, 0, 1 << 32).bytes(), None);
    for stride in [
        Stride::new(0, 1 << 32, 0, 1 << 32),
        Stride::new(isize::MAX, 1, 0, 1),
        Stride::new(0, 1, isize::MAX, 3),
        Stride::new(-1, 1, isize::MIN, 2),
        Stride { padding: transmute!([4_u32, 9]), ..Stride::new(0, 8, 8, 1) },
        Stride { padding: transmute!([4_u32, 2]), ..Stride::new(0, 8, 8, 1) },
    ] {
        assert_eq!(stride.span(), None, "{stride:?}");
    }

    let pairs = Datatype::of::<DoubleInt>().strides(2, 0..32).next().unwrap();
    assert!(pairs.holds(Scalar::DoubleInt) && !pairs.holds(Scalar::ComplexF64));
    assert!(!Stride::new(0, 12, 16, 2).holds(Scalar::F64));
}

#[test]
fn an_empty_stride_returns_at_once_whatever_its_count() {
    let (stride, mut cell) = (Stride::new(0, 0, 1, usize::MAX), 7_u8);
    assert_eq!(stride.span(), Some(0..0));
    // SAFETY: the stride has no bytes.
    unsafe {
        stride.scatter(&mut cell, &1);
        stride.reduce(&mut cell, &1, kernel(Op::Sum, Scalar::U8).unwrap(), 1);
    }
    assert_eq!(cell, 7);
}
