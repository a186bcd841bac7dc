//! A type map written out entry by entry, as the MPI standard defines it, and random types.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::super::{Datatype, Order};
use crate::reduce::Scalar;

#[derive(Clone, Debug, Default)]
pub struct TypeMap {
    pub entries: Vec<(isize, Scalar)>,
    /// Lower and upper bound markers.
    marks: Vec<(isize, isize)>,
}

impl TypeMap {
    /// Copies of maps, each at its displacement.
    fn place<'a>(copies: impl IntoIterator<Item = (isize, &'a Self)>) -> Self {
        let mut all = Self::default();
        for (by, map) in copies {
            all.entries.extend(map.entries.iter().map(|&(at, scalar)| (at + by, scalar)));
            all.marks.extend(map.marks.iter().map(|&(lower, upper)| (lower + by, upper + by)));
        }
        all
    }

    fn blocks<'a>(blocks: impl IntoIterator<Item = (usize, isize, &'a Self)>) -> Self {
        Self::place(blocks.into_iter().flat_map(|(items, at, map)| {
            let extent = map.bounds().1;
            (0..items as isize).map(move |i| (at + i * extent, map))
        }))
    }

    pub fn items(&self, count: usize) -> Self {
        Self::blocks([(count, 0, self)])
    }

    fn resize(self, lower: isize, extent: isize) -> Self {
        Self { marks: vec![(lower, lower + extent)], ..self }
    }

    /// The lower bound and the extent.
    pub fn bounds(&self) -> (isize, isize) {
        if let Some(lower) = self.marks.iter().map(|mark| mark.0).min() {
            return (lower, self.marks.iter().map(|mark| mark.1).max().unwrap() - lower);
        }
        let span = span(&self.stream());
        let align = self.entries.iter().map(|entry| entry.1.align()).max().unwrap_or(1);
        (span.start, span.len().next_multiple_of(align) as isize)
    }

    /// The offset of each byte of the packed stream; `None` for padding.
    pub fn stream(&self) -> Vec<Option<isize>> {
        let bytes = |&(at, scalar): &(isize, Scalar)| {
            (0..scalar.size())
                .map(move |i| (!scalar.padding().contains(&i)).then_some(at + i as isize))
        };
        self.entries.iter().flat_map(bytes).collect()
    }
}

pub fn span(stream: &[Option<isize>]) -> std::ops::Range<isize> {
    let touched = || stream.iter().flatten();
    touched().min().map_or(0..0, |&low| low..touched().max().unwrap() + 1)
}

/// How a type is made. The flags say that displacements count bytes rather than extents.
#[derive(Clone, Debug)]
pub enum Recipe {
    Scalar(Scalar),
    Contiguous(usize, Box<Recipe>),
    Vector(usize, usize, isize, bool, Box<Recipe>),
    Indexed(Vec<(usize, isize)>, bool, Box<Recipe>),
    Structure(Vec<(usize, isize, Recipe)>),
    /// For each dimension, the elements before, in and after the subarray.
    Subarray(Vec<[usize; 3]>, Order, Box<Recipe>),
    Resized(isize, isize, Box<Recipe>),
}

impl Recipe {
    /// `None` if the map grows too long to be quick.
    pub fn build(&self) -> Option<(Datatype, TypeMap)> {
        let (datatype, map) = match self {
            Self::Scalar(scalar) => (
                Ok(Datatype::scalar(*scalar).clone()),
                TypeMap { entries: vec![(0, *scalar)], marks: vec![] },
            ),
            Self::Contiguous(count, inner) => {
                let (inner, map) = inner.build()?;
                (Datatype::contiguous(*count, &inner), map.items(*count))
            }
            &Self::Vector(count, block, stride, bytes, ref inner) => {
                let (inner, map) = inner.build()?;
                let unit = if bytes { 1 } else { map.bounds().1 };
                let make = if bytes { Datatype::hvector } else { Datatype::vector };
                let blocks = (0..count as isize).map(|i| (block, i * stride * unit, &map));
                (make(count, block, stride, &inner), TypeMap::blocks(blocks))
            }
            Self::Indexed(blocks, bytes, inner) => {
                let (inner, map) = inner.build()?;
                let unit = if *bytes { 1 } else { map.bounds().1 };
                let make = if *bytes { Datatype::hindexed } else { Datatype::indexed };
                let placed = blocks.iter().map(|&(items, at)| (items, at * unit, &map));
                (make(blocks, &inner), TypeMap::blocks(placed))
            }
            Self::Structure(members) => {
                let built: Vec<_> = members.iter().map(|m| m.2.build()).collect::<Option<_>>()?;
                let both = || members.iter().zip(&built);
                let types: Vec<_> = both().map(|(m, built)| (m.0, m.1, &built.0)).collect();
                let maps = both().map(|(m, built)| (m.0, m.1, &built.1));
                (Datatype::structure(&types), TypeMap::blocks(maps))
            }
            Self::Subarray(dimensions, order, inner) => {
                let (inner, map) = inner.build()?;
                let list = |pick: fn(&[usize; 3]) -> usize| {
                    dimensions.iter().map(pick).collect::<Vec<_>>()
                };
                let (sizes, subsizes, starts) =
                    (list(|d| d.iter().sum()), list(|d| d[1]), list(|d| d[0]));
                let mut slowest_first = dimensions.clone();
                if *order == Order::Fortran {
                    slowest_first.reverse();
                }
                let cells =
                    slowest_first.iter().fold(vec![0], |cells, &[before, inside, after]| {
                        let row = |cell| {
                            (before..before + inside)
                                .map(move |i| cell * (before + inside + after) + i)
                        };
                        cells.into_iter().flat_map(row).collect()
                    });
                let extent = map.bounds().1;
                let map = TypeMap::place(cells.iter().map(|&cell| (cell as isize * extent, &map)));
                (
                    Datatype::subarray(&sizes, &subsizes, &starts, *order, &inner),
                    map.resize(0, sizes.iter().product::<usize>() as isize * extent),
                )
            }
            &Self::Resized(lower, extent, ref inner) => {
                let (inner, map) = inner.build()?;
                (Datatype::resized(&inner, lower, extent), map.resize(lower, extent))
            }
        };
        let small =
            map.entries.len() + map.marks.len() < 2000 && span(&map.stream()).len() < 1 << 20;
        small.then(|| (datatype.unwrap(), map))
    }
}

/// Types of one scalar, which can be reduced, or of a few.
pub fn recipes() -> impl Strategy<Value = Recipe> {
    vec(select(&Scalar::ALL[..]), 1..3).prop_flat_map(|scalars| {
        let count = || prop_oneof![1 => Just(0_usize), 20 => 1..5_usize];
        // Round offsets make neighbours touch, and patterns repeat.
        let bytes = || prop_oneof![-60..60_isize, (-4..12_isize).prop_map(|n| 8 * n)];
        let order = || select(&[Order::C, Order::Fortran][..]);
        select(scalars).prop_map(Recipe::Scalar).prop_recursive(4, 64, 2, move |inner| {
            let one = || inner.clone().prop_map(Box::new);
            let dimension = (0..2_usize, count(), 0..2_usize).prop_map(<[usize; 3]>::from);
            prop_oneof![
                (count(), one()).prop_map(|(n, of)| Recipe::Contiguous(n, of)),
                (count(), count(), -5..6_isize, one())
                    .prop_map(|(n, b, s, of)| Recipe::Vector(n, b, s, false, of)),
                (count(), count(), bytes(), one())
                    .prop_map(|(n, b, s, of)| Recipe::Vector(n, b, s, true, of)),
                (vec((count(), -6..12_isize), 0..8), one())
                    .prop_map(|(b, of)| Recipe::Indexed(b, false, of)),
                (vec((count(), bytes()), 0..8), one())
                    .prop_map(|(b, of)| Recipe::Indexed(b, true, of)),
                vec((count(), bytes(), inner.clone()), 0..5).prop_map(Recipe::Structure),
                (vec(dimension, 1..4), order(), one())
                    .prop_map(|(d, o, of)| Recipe::Subarray(d, o, of)),
                (bytes(), bytes(), one())
                    .prop_map(|(lb, extent, of)| Recipe::Resized(lb, extent, of)),
            ]
        })
    })
}
