//! Random types against the model.

use std::collections::HashSet;
use std::ops::Range;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::model::{Recipe, TypeMap, recipes, span};
use super::*;

/// Patterned memory around a span, addressed by offsets.
#[derive(Clone, PartialEq)]
struct Memory {
    bytes: Vec<u8>,
    lowest: isize,
}

impl Memory {
    fn new(span: Range<isize>, seed: u32) -> Self {
        let pattern = |i: u32| ((i ^ seed).wrapping_mul(0x9e37_79b1) >> 19) as u8;
        Self { bytes: (0..span.len() as u32 + 128).map(pattern).collect(), lowest: span.start - 64 }
    }

    fn base(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_offset(-self.lowest)
    }

    fn read(&self, stream: &[Option<isize>]) -> Vec<u8> {
        let byte = |at: &Option<isize>| at.map_or(0, |at| self.bytes[(at - self.lowest) as usize]);
        stream.iter().map(byte).collect()
    }

    fn write(&mut self, stream: &[Option<isize>], packed: &[u8]) {
        for (at, byte) in stream.iter().zip(packed) {
            if let Some(at) = at {
                self.bytes[(at - self.lowest) as usize] = *byte;
            }
        }
    }
}

/// Some items of a type, with the model's view of them.
struct Case {
    datatype: Datatype,
    count: usize,
    map: TypeMap,
    stream: Vec<Option<isize>>,
}

impl Case {
    fn new(datatype: Datatype, map: &TypeMap, count: usize) -> Self {
        let map = map.items(count);
        Self { datatype, count, stream: map.stream(), map }
    }

    fn of(recipe: &Recipe, count: usize) -> Option<Self> {
        recipe.build().map(|(datatype, map)| Self::new(datatype, &map, count))
    }

    fn memory(&self, seed: u32) -> Memory {
        Memory::new(span(&self.stream), seed)
    }

    /// A layout that names a byte twice may be read, but what a write leaves is not defined.
    fn writable(&self) -> bool {
        let mut seen = HashSet::new();
        self.stream.iter().flatten().all(|at| seen.insert(at))
    }

    fn check(&self, cuts: [Index; 2]) {
        let Self { datatype, count, stream, .. } = self;
        assert_eq!(datatype.size() * count, stream.len());
        let span = span(stream);
        assert_eq!(datatype.span(*count), Some(span.clone()));
        let dense = stream.iter().copied().eq(span.clone().map(Some));
        assert_eq!(datatype.dense(*count), dense.then_some((span.start, span.len())));

        let [a, b] = cuts.map(|cut| cut.index(stream.len() + 1));
        for range in [0..stream.len(), a.min(b)..a.max(b)] {
            self.check_strides(range.clone());
            self.check_packing(range.clone());
            if let Some(scalar) = datatype.element() {
                let whole = |at| at - at % scalar.size();
                self.check_reducing(scalar, whole(range.start)..whole(range.end));
            }
        }
    }

    fn check_strides(&self, range: Range<usize>) {
        let mut rest = &self.stream[range.clone()];
        for stride in self.datatype.strides(self.count, range) {
            let expected = rest.split_off(..stride.bytes().unwrap()).unwrap();
            assert!(!expected.is_empty());
            assert_eq!(stride.span(), Some(span(expected)));
        }
        assert!(rest.is_empty());
    }

    fn check_packing(&self, range: Range<usize>) {
        let (stream, mut memory) = (&self.stream[range.clone()], self.memory(1));
        let mut packed = Memory::new(0..stream.len() as isize, 2);
        let (fresh, mut expected) = (packed.bytes[64..].to_vec(), packed.clone());
        expected.bytes[64..][..stream.len()].copy_from_slice(&memory.read(stream));
        // SAFETY: the memory covers the span, and `packed` the range.
        unsafe { self.datatype.pack(memory.base(), self.count, range.clone(), packed.base()) };
        assert!(packed == expected, "pack {range:?}");

        let mut expected = memory.clone();
        expected.write(stream, &fresh);
        // SAFETY: as above.
        unsafe { self.datatype.unpack(memory.base(), self.count, range.clone(), fresh.as_ptr()) };
        assert!(memory == expected || !self.writable(), "unpack {range:?}");
    }

    fn check_reducing(&self, scalar: Scalar, range: Range<usize>) {
        // Random bytes are often NaNs, whose payload after arithmetic is not defined.
        let ops = [Op::BitXor, Op::MaxLoc, Op::Min, Op::Replace];
        let kernel = ops.into_iter().find_map(|op| kernel(op, scalar)).unwrap();
        let (mut memory, size) = (self.memory(3), scalar.size());
        let (mut expected, source) =
            (memory.clone(), Memory::new(0..range.len() as isize, 4).bytes);
        let entries = &self.map.entries[range.start / size..range.end / size];
        for (&(at, _), element) in entries.iter().zip(source.chunks(size)) {
            // SAFETY: the memory covers every entry.
            unsafe { kernel(expected.base().wrapping_offset(at), element.as_ptr(), 1) };
        }
        assert!(self.datatype.strides(self.count, range.clone()).all(|s| s.holds(scalar)));
        let mut from = source.as_ptr();
        for stride in self.datatype.strides(self.count, range) {
            // SAFETY: the memory covers the span, and `source` the range of whole elements.
            unsafe { stride.reduce(memory.base(), from, kernel, size) };
            from = from.wrapping_add(stride.block * stride.count);
        }
        assert!(memory == expected, "reduce");
    }
}

/// The touched bytes as runs of at most `longest`, merged without regard for elements.
fn flatten(stream: &[Option<isize>], longest: usize) -> Vec<(isize, usize)> {
    let touched: Vec<_> = stream.iter().flatten().copied().collect();
    let runs = touched.chunk_by(|a, b| a + 1 == *b).flat_map(|run| run.chunks(longest));
    runs.map(|run| (run[0], run.len())).collect()
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        cases: 1500,
        ..ProptestConfig::default()
    })]

    #[test]
    fn constructors_follow_the_type_map(recipe in recipes(), count in 0..5_usize, cuts: [Index; 2]) {
        let Some((datatype, map)) = recipe.build() else { return Ok(()) };
        assert_eq!(bounds(&datatype), map.bounds());
        if let Some(&(_, first)) = map.entries.first() {
            let alone = map.entries.iter().all(|entry| entry.1 == first);
            assert_eq!(datatype.element(), alone.then_some(first));
        }
        let case = Case::new(datatype, &map, count);
        case.check(cuts);

        let flat: Vec<_> = case.map.entries.iter().map(|e| (1, 0, Datatype::scalar(e.1))).collect();
        assert_eq!(case.datatype.signature(count), Datatype::structure(&flat).unwrap().signature(1));
    }

    #[test]
    fn runs_give_the_same_type_back(
        recipe in recipes(),
        longest in prop_oneof![1..20_usize, Just(usize::MAX)],
        count in 1..4_usize,
        cuts: [Index; 2],
    ) {
        let Some((datatype, map)) = recipe.build() else { return Ok(()) };
        let (stream, (lower, extent)) = (map.stream(), map.bounds());
        let found = Datatype::from_runs(flatten(&stream, longest), datatype.element(), lower, extent).unwrap();
        assert_eq!(bounds(&found), (lower, extent));
        let mut case = Case::new(found, &map, count);
        if datatype.element().is_some() {
            assert_eq!(case.datatype.signature(count), datatype.signature(count));
        } else {
            case.stream.retain(Option::is_some);
        }
        case.check(cuts);
    }

    #[test]
    fn a_copy_is_a_pack_and_an_unpack(a in recipes(), b in recipes(), counts in [1..6_usize, 1..6]) {
        let (Some(a), Some(b)) = (Case::of(&a, counts[0]), Case::of(&b, counts[1])) else {
            return Ok(());
        };
        for (to, from) in [(&a, &b), (&b, &a), (&a, &a)] {
            if !to.writable() {
                continue;
            }
            let (mut target, mut source) = (to.memory(1), from.memory(2));
            let mut expected = target.clone();
            expected.write(&to.stream, &source.read(&from.stream));
            // SAFETY: each memory covers its span.
            unsafe {
                Datatype::copy((&to.datatype, target.base(), to.count), (&from.datatype, source.base(), from.count));
            }
            assert!(target == expected);
        }
    }
}
