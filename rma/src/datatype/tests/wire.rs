//! What the decoder lets through stays inside the window, whatever the bytes.

use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use zerocopy::{IntoBytes, transmute};

use super::*;

#[test]
fn unsound_strides_are_refused() {
    let exact = Stride::new(48, 16, -48, 2);
    assert_eq!(Stride::decode(&mut exact.as_bytes(), 32), Some(exact));
    for length in 0..Stride::WIRE_SIZE {
        let mut wire = &exact.as_bytes()[..length];
        assert_eq!((Stride::decode(&mut wire, 32), wire.len()), (None, length));
    }
    let unsound = [(0, 1, 9), (1, isize::MAX, 3), (1, 0, 1 << 60), (11, 16, 3)];
    for (block, stride, count) in unsound {
        assert_eq!(Stride::decode(&mut Stride::new(0, block, stride, count).as_bytes(), 32), None);
    }
}

#[test]
fn strides_survive_the_wire_at_any_alignment() {
    let pairs = Datatype::vector(5, 1, -2, Datatype::of::<DoubleInt>()).unwrap();
    let strides: Vec<_> = pairs.strides(2, 13..150).collect();
    let message = [&[0], strides.as_bytes()].concat();
    let mut wire = &message[1..];
    for stride in strides {
        assert_eq!(Stride::decode(&mut wire, 137), Some(stride));
    }
    assert!(wire.is_empty());
}

/// Mostly plausible, so that many strides pass; else at the edges of the type.
fn field(plausible: Range<isize>) -> impl Strategy<Value = isize> {
    let edges = [isize::MIN, -1, 1 << 32, 1 << 62, isize::MAX];
    prop_oneof![12 => plausible, 1 => select(edges.to_vec()), 1 => any::<isize>()]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 10_000,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_stride_is_accepted_exactly_if_every_byte_is_inside(
        fields in [field(-8..100), field(0..20), field(-24..24), field(0..6)],
        padding in prop_oneof![Just([0_u32; 2]), [0..20_u32, 0..20]],
    ) {
        const WINDOW: usize = 96;
        const ROOM: usize = 64;
        let sent = Stride {
            padding: transmute!(padding),
            ..Stride::new(fields[0], fields[1] as usize, fields[2], fields[3] as usize)
        };
        let (block, count) = (sent.block as u128, sent.count as u128);
        let [from, to] = padding.map(u128::from);
        let sound = (1..=ROOM as u128).contains(&(block * count)) && from <= to && to <= block;
        let touched: Option<Vec<i128>> = sound.then(|| {
            let start = |i| sent.offset as i128 + i as i128 * sent.stride as i128;
            let bytes = (0..block).filter(|at| !(from..to).contains(at));
            (0..count).flat_map(|i| bytes.clone().map(move |at| start(i) + at as i128)).collect()
        });
        let touched = touched.filter(|all| all.iter().all(|at| (0..WINDOW as i128).contains(at)));

        let decoded = Stride::decode(&mut sent.as_bytes(), ROOM);
        let is_inside = |span: Range<isize>| span.start >= 0 && span.end <= WINDOW as isize;
        let decoded = decoded.filter(|stride| is_inside(stride.span().unwrap()));
        assert_eq!(decoded.is_some(), touched.is_some(), "{decoded:?}");
        if let (Some(stride), Some(touched)) = (decoded, touched) {
            let (mut memory, mut expected) = ([0_u8; 3 * WINDOW], [0_u8; 3 * WINDOW]);
            for at in touched {
                expected[WINDOW + at as usize] = 1;
            }
            // SAFETY: the decoder kept the stride to the middle third, and to `ROOM` bytes.
            unsafe { stride.scatter(memory.as_mut_ptr().add(WINDOW), [1; ROOM].as_ptr()) };
            assert_eq!(memory, expected);
        }
    }
}
