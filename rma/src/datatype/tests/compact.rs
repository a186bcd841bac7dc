//! A regular layout makes a small plan and few strides, however large it is.

use super::super::plan::Part;
use super::*;

fn nodes(datatype: &Datatype) -> usize {
    fn count(part: &Part) -> usize {
        1 + part.parts().iter().map(count).sum::<usize>()
    }
    count(&datatype.shape.plan)
}

fn runs(datatype: &Datatype) -> impl Iterator<Item = (isize, usize)> {
    let strides = datatype.strides(1, 0..usize::MAX);
    strides.flat_map(|stride| (0..stride.count).map(move |i| (stride.offset_of(i), stride.block)))
}

/// The nodes of the type as it is found again from its runs.
fn nodes_from_runs(datatype: &Datatype) -> usize {
    let found = Datatype::from_runs(runs(datatype), datatype.element(), 0, 1).unwrap();
    let bytes = |(offset, length): (isize, usize)| offset..offset + length as isize;
    assert!(runs(&found).flat_map(bytes).eq(runs(datatype).flat_map(bytes)));
    nodes(&found)
}

#[test]
fn a_vector_of_a_million_blocks_is_one_node_and_one_stride() {
    let vector = Datatype::vector(1_000_000, 2, -3, int()).unwrap();
    assert_eq!((nodes(&vector), nodes_from_runs(&vector)), (1, 1));
    let strides: Vec<_> = vector.strides(1, 0..vector.size()).collect();
    assert_eq!(strides, [Stride::new(0, 8, -12, 1_000_000)]);
}

#[test]
fn a_range_is_a_head_a_body_and_a_tail_found_without_walking() {
    let vector = Datatype::vector(1 << 50, 1, 2, double()).unwrap();
    let strides: Vec<_> = vector.strides(1, (1 << 52) - 3..(1 << 52) + 85).collect();
    let middle = 1 << 53;
    let expected = [(middle - 11, 3, 0, 1), (middle, 8, 16, 10), (middle + 160, 5, 0, 1)];
    assert_eq!(strides, expected.map(|(at, block, step, n)| Stride::new(at, block, step, n)));
}

#[test]
fn items_that_continue_each_other_are_one_stride() {
    let vector = Datatype::vector(4, 1, 2, int()).unwrap();
    let tiled = Datatype::resized(&vector, 0, 32).unwrap();
    assert_eq!(tiled.strides(1000, 0..16_000).collect::<Vec<_>>(), [Stride::new(0, 4, 8, 4000)]);
    assert_eq!(Datatype::of::<DoubleInt>().strides(1000, 0..16_000).count(), 1);
}

#[test]
fn a_regular_index_list_is_one_node() {
    let blocks: Vec<_> = (0..10_000).map(|i| (3, 5 * i)).collect();
    assert_eq!(nodes(&Datatype::indexed(&blocks, int()).unwrap()), 1);
}

#[test]
fn a_subarray_is_one_node_for_each_dimension_with_gaps() {
    let of = |subsizes: [usize; 4]| {
        Datatype::subarray(&[50; 4], &subsizes, &[0; 4], Order::C, int()).unwrap()
    };
    for (subsizes, expected) in [([20, 30, 40, 3], 3), ([20, 30, 50, 3], 2), ([20, 30, 50, 50], 1)]
    {
        let subarray = of(subsizes);
        assert_eq!((nodes(&subarray), nodes_from_runs(&subarray)), (expected, expected));
    }
}

#[test]
fn an_array_of_structs_is_found_again() {
    let column = Datatype::vector(100, 1, 2, int()).unwrap();
    let members =
        [(1, 0, byte()), (1, 8, double()), (1, 24, &column), (1, 900, int()), (1, 904, double())];
    let array = Datatype::contiguous(5000, &Datatype::structure(&members).unwrap()).unwrap();
    assert_eq!(nodes(&array), 5);
    // Each item touches the next, so the runs repeat only between the first item and the last.
    assert!(nodes_from_runs(&array) <= 12, "{}", nodes_from_runs(&array));
}

#[test]
fn flattened_pairs_are_one_node() {
    let doubles = (0..10_000).map(|i| (16 * i, 12));
    let doubles = Datatype::from_runs(doubles, Some(Scalar::DoubleInt), 0, 160_000).unwrap();
    // Each index touches the next value.
    let shorts = (0..10_000).map(|i| (8 * i + 4, if i < 9999 { 6 } else { 4 }));
    let shorts = [(0, 2)].into_iter().chain(shorts);
    let shorts = Datatype::from_runs(shorts, Some(Scalar::ShortInt), 0, 80_000).unwrap();
    assert_eq!((nodes(&doubles), doubles.size()), (1, 160_000));
    assert_eq!((nodes(&shorts), shorts.size()), (1, 80_000));
}

#[test]
fn loops_stay_loops_and_a_pair_may_lie_in_two_entries() {
    let single = |offset, length| Loop { count: 1, run: (offset, length), ..Loop::default() };
    let from = |entries: &[Loop], scalar| {
        Datatype::from_loops(|index| entries[index], entries.len(), scalar, 0, 1)
    };
    let around = |count, stride, nested| Loop { count, stride, nested, ..Loop::default() };

    let row = Loop { count: 1 << 28, stride: 8, ..single(4, 4) };
    let plane = from(&[around(1 << 28, 1 << 32, 2), row, Loop::default()], Some(Scalar::I32));
    let plane = plane.unwrap();
    assert_eq!((nodes(&plane), plane.size()), (2, 1 << 58));
    assert!(runs(&plane).take(2).eq([(4, 4), (12, 4)]));

    let pairs = [around(3, 16, 2), single(0, 2), single(4, 4), single(48, 2), single(52, 4)];
    let found = from(&pairs, Some(Scalar::ShortInt)).unwrap();
    let vector = Datatype::vector(4, 1, 2, Datatype::scalar(Scalar::ShortInt)).unwrap();
    assert_eq!((found.signature(1), found.span(1)), (vector.signature(1), vector.span(1)));

    let cut = from(&[around(3, 16, 1), single(0, 2), single(4, 4)], Some(Scalar::ShortInt));
    assert!(matches!(cut, Err(DatatypeError::PartialElement { .. })));
    assert_eq!(from(&[around(1, 0, usize::MAX); 99], None).unwrap_err(), DatatypeError::TooDeep);
}
