//! Random programs against a sequential model. Every rank derives the whole program from the seed.
//!
//! In a round each thread of each rank owns one zone of every target, and all share one zone that
//! is only summed into. So the outcome does not depend on how they interleave.

use crate::common::{Random, scaled};
use crate::fixture::{FLAVORS, Fixture, everywhere};
use ferry::window::reduce::reduce;
use ferry::window::{Datatype, Epoch, Layout, Lock, Op, Result, Via};
use ferry::{Context, Job};

const ZONE: usize = 6000;
const THREADS: usize = 3;
const OPS: [Op; 9] = [
    Op::Sum,
    Op::Product,
    Op::Min,
    Op::Max,
    Op::BitXor,
    Op::BitAnd,
    Op::LogicalOr,
    Op::Replace,
    Op::NoOp,
];

/// Some items of a zone or of a buffer: their type, where that starts, and which they are.
struct Shape {
    datatype: Datatype,
    at: usize,
    inrandoms: Vec<usize>,
}

impl Shape {
    fn new(random: &mut Random, blocks: usize, block: usize) -> Self {
        let (word, gap, first) =
            (Datatype::of::<u32>(), block + random.pick(&[0, 0, 1, 2]), random.below(5));
        let mut starts: Vec<_> = (0..blocks).map(|index| first + index * gap).collect();
        let (at, datatype) = match random.below(3) {
            0 => (first, Datatype::vector(blocks, block, gap as isize, word)),
            1 => {
                starts.reverse();
                (starts[0], Datatype::vector(blocks, block, -(gap as isize), word))
            }
            _ => {
                (1..blocks).for_each(|index| starts.swap(index, random.below(index + 1)));
                (
                    0,
                    Datatype::indexed(
                        &Vec::from_iter(starts.iter().map(|&start| (block, start as isize))),
                        word,
                    ),
                )
            }
        };
        let inrandoms = starts.iter().flat_map(|&start| start..start + block).collect();
        Self { datatype: datatype.unwrap(), at, inrandoms }
    }

    fn layout(&self, offset: usize) -> Layout<'_> {
        Layout::new(offset + self.at, 1, &self.datatype)
    }

    fn room(&self) -> usize {
        self.inrandoms.iter().max().unwrap() + 1
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Deed {
    Put,
    Get,
    Accumulate(Op),
    Fetch(Op),
}

struct Step {
    deed: Deed,
    rank: usize,
    zone: usize,
    there: Shape,
    here: Shape,
    source: Vec<u32>,
    /// What the buffer for the result, zeroed at first, holds afterwards.
    expected: Vec<u32>,
    by_request: bool,
}

impl Step {
    /// Makes one up, and applies it to the model.
    fn new(random: &mut Random, model: &mut [u32], rank: usize, zone: usize) -> Self {
        let (op, (blocks, block)) = (
            random.pick(&OPS),
            random.pick(&[(1, 1), (1, 1), (3, 2), (40, 3), (1900, 1), (2, 2500), (1, 5000)]),
        );
        let deed = match zone {
            0 => Deed::Accumulate(Op::Sum),
            _ => random.pick(&[Deed::Put, Deed::Get, Deed::Accumulate(op), Deed::Fetch(op)]),
        };
        let (there, here) = (Shape::new(random, blocks, block), Shape::new(random, blocks, block));
        let salt = random.below(1 << 32) as u32;
        let source: Vec<u32> =
            (0..here.room() as u32).map(|index| salt.wrapping_mul(index + 1)).collect();
        let mut expected = vec![0; here.room()];
        for (&from, &to) in here.inrandoms.iter().zip(&there.inrandoms) {
            expected[from] = model[zone * ZONE + to];
            let op = match deed {
                Deed::Put => Op::Replace,
                Deed::Get => Op::NoOp,
                Deed::Accumulate(op) | Deed::Fetch(op) => op,
            };
            reduce(op, &mut model[zone * ZONE + to..][..1], &source[from..][..1]).unwrap();
        }
        Self { deed, rank, zone, there, here, source, expected, by_request: random.below(2) == 0 }
    }

    fn run(&self, epoch: &mut Epoch<'_, '_, u32>, starts: &[usize]) -> Result<()> {
        let (rank, here) = (self.rank, self.here.layout(0));
        let (there, mut result) =
            (self.there.layout(starts[rank] + self.zone * ZONE), vec![0; self.source.len()]);
        let (source, owned) = (here.of(&self.source[..]), here.of(self.source.clone()));
        // Only accumulates keep their order without a flush.
        let is_transfer = matches!(self.deed, Deed::Put | Deed::Get);
        if is_transfer {
            epoch.flush(rank)?;
        }
        if self.by_request {
            let request = match self.deed {
                Deed::Put => epoch.rput(rank, there, owned),
                Deed::Get => epoch.rget(rank, there, here.of(result)),
                Deed::Accumulate(op) => epoch.raccumulate(rank, there, owned, op),
                Deed::Fetch(op) => epoch.rget_accumulate(rank, there, source, here.of(result), op),
            }?;
            result = epoch.wait(request)?;
        } else {
            match self.deed {
                Deed::Put => epoch.put(rank, there, source),
                Deed::Get => epoch.get(rank, there, here.of(&mut result[..])),
                Deed::Accumulate(op) => epoch.accumulate(rank, there, source, op),
                Deed::Fetch(op) => {
                    epoch.get_accumulate(rank, there, source, here.of(&mut result[..]), op)
                }
            }?;
        }
        assert!(!matches!(self.deed, Deed::Get | Deed::Fetch(_)) || result == self.expected);
        if self.deed == Deed::Put { epoch.flush(rank) } else { Ok(()) }
    }
}

/// The steps of each thread of this rank.
fn plan(random: &mut Random, job: &Job, model: &mut [Vec<u32>]) -> Vec<Vec<Step>> {
    let (owners, threads, mut mine) = (job.size() * THREADS, 1 + random.below(THREADS), Vec::new());
    let shift = random.below(owners);
    for (origin, thread) in
        (0..job.size()).flat_map(|origin| (0..threads).map(move |thread| (origin, thread)))
    {
        let (own, count) = (1 + (origin * THREADS + thread + shift) % owners, random.below(7));
        let step = |_| {
            let (rank, zone) = (random.below(job.size()), random.pick(&[0, own, own, own]));
            Step::new(random, &mut model[rank], rank, zone)
        };
        mine.extend(Some((0..count).map(step).collect()).filter(|_| origin == job.rank()));
    }
    mine
}

fn run_program(job: &Job, ctx: &mut Context, seed: u8) -> Result<()> {
    let mut random = Random::new(seed.into());
    let (len, ranks) = ((1 + job.size() * THREADS) * ZONE, Vec::from_iter(0..job.size()));
    let hints = random.pick(&["", "", "acc_single_intrinsic=on"]);
    let it = Fixture::<u32>::new(job, ctx, FLAVORS[usize::from(seed) % 4], len, hints)?;
    let mut model = vec![vec![0; len]; job.size()];
    for round in 0..8 {
        let (threads, is_bound) = (plan(&mut random, job, &mut model), random.below(2) == 0);
        let work = |epoch: &mut Epoch<'_, '_, u32>, only: Option<usize>| {
            let run = |epoch: &mut Epoch<'_, '_, u32>, steps: &[Step]| {
                let mut steps =
                    steps.iter().filter(|step| only.is_none_or(|rank| rank == step.rank));
                steps.try_for_each(|step| step.run(epoch, &it.starts))
            };
            let shared = epoch.share();
            std::thread::scope(|scope| {
                for steps in &threads[1..] {
                    scope.spawn(move || {
                        let mut own = (!is_bound).then(|| job.context().unwrap());
                        shared
                            .join(own.as_mut().map_or(Via::Bound, Via::from), |epoch| {
                                run(epoch, steps)
                            })
                            .unwrap();
                    });
                }
                run(epoch, &threads[0])
            })
        };
        let (mut via, window) = (if is_bound { Via::Bound } else { Via::Context(ctx) }, &it.window);
        match (random.below(4), random.pick(&[Lock::Shared, Lock::Exclusive])) {
            (0, _) => window.fence(via, |epoch| work(epoch, None)),
            (1, _) => window.lock_all(via, |epoch| work(epoch, None)),
            (2, _) => window
                .expose(via, &ranks, |via| window.access(via, &ranks, |epoch| work(epoch, None))),
            (_, lock) => ranks.iter().try_for_each(|&rank| {
                window.lock(via.again(), rank, lock, |epoch| work(epoch, Some(rank)))
            }),
        }?;
        assert!(it.settled(job, ctx)? == model[job.rank()], "seed {seed}, round {round}");
    }
    it.window.free(ctx).map(drop)
}

#[test]
fn random_programs_agree_with_the_model() {
    for ranks in 1..=4 {
        everywhere(ranks, |job, ctx, _| {
            (0..scaled(12).max(4) as u8)
                .try_for_each(|program| run_program(job, ctx, 12 * ranks as u8 + program))
        });
    }
}
