//! One round's window, among the threads of one number. Each rank's part has a run of words that are
//! equal under a lock, a run that is only summed into, and a word for each rank's active epochs.

use fastrand::Rng;
use ferry::window::{Datatype, Hints, Layout, Lock, Memory, Op, Via, Window};
use ferry::{Context, Group};
use zerocopy::{FromBytes, IntoBytes};

use super::worker::{Stop, check, size};

const RUN_BITS: u32 = 11;
const RUN: usize = 1 << RUN_BITS;

pub struct Round<'a> {
    group: &'a Group,
    window: Window<u64>,
    /// By rank.
    starts: Vec<usize>,
    /// By rank: how often its equal words were raised, and the total of what was summed into it.
    tally: Vec<[u64; 2]>,
}

impl<'a> Round<'a> {
    /// Collective, and so is `common`.
    pub fn begin(context: &mut Context, group: &'a Group, common: &mut Rng) -> Result<Self, Stop> {
        let (len, on_one_host) =
            (2 * RUN + group.size(), group.on_this_host().len() == group.size());
        let memory = match common.u8(..4) {
            0 => Memory::Create(vec![0; len]),
            1 => Memory::Dynamic,
            2 if on_one_host => Memory::Shared(len),
            _ => Memory::Allocate(len),
        };
        let is_dynamic = matches!(memory, Memory::Dynamic);
        let mut hints = Hints::new(group.engine());
        if let (Some(gpu), Memory::Allocate(_)) = (context.gpu(), &memory) {
            hints = hints.with(&format!("window_memory={}", ferry::device::gpu(gpu)?.kind()))?;
        }
        let window = Window::new(&mut *context, group, memory, &hints)?;
        let start = if is_dynamic { window.attach(vec![0; len])? } else { 0 };
        let starts = group.allgather(context, start.as_bytes())?;
        let starts = starts.iter().flat_map(|bytes| usize::read_from_bytes(bytes)).collect();
        Ok(Self { group, window, starts, tally: vec![[0; 2]; group.size()] })
    }

    pub fn passive(&mut self, context: &mut Context, random: &mut Rng) -> Result<(), Stop> {
        let (rank, mut words) = (random.usize(..self.group.size()), vec![0; RUN]);
        let (at, via) =
            (self.starts[rank], if random.bool() { Via::Bound } else { context.into() });
        match random.u8(..3) {
            0 => self
                .window
                .lock(via, rank, Lock::Shared, |epoch| epoch.get(rank, at, &mut words))?,
            1 => self.window.lock(via, rank, Lock::Exclusive, |epoch| {
                epoch.get(rank, at, &mut words)?;
                self.tally[rank][0] += 1;
                epoch.put(rank, at, &[words[0] + 1; RUN])
            })?,
            _ => {
                let items = vec![random.u64(..1000); size(random, RUN_BITS - 1)];
                let spread =
                    Datatype::vector(items.len(), 1, random.isize(1..=2), Datatype::of::<u64>());
                let spread = spread.map_err(ferry::window::Error::from)?;
                self.tally[rank][1] += items.iter().sum::<u64>();
                let place = Layout::new(at + RUN, 1, &spread);
                self.window.lock(via, rank, Lock::Shared, |epoch| {
                    epoch.accumulate(rank, place, &items, Op::Sum)
                })?;
            }
        }
        check(words.iter().all(|&word| word == words[0]), || {
            format!("rank {rank}'s words differ under its lock")
        })
    }

    /// Collective: an active epoch, and then the totals.
    pub fn end(mut self, context: &mut Context, common: &mut Rng) -> Result<(), Stop> {
        let (window, me, mark) = (&self.window, self.group.rank(), common.u64(..));
        let (ranks, starts) = (Vec::from_iter(0..self.group.size()), &self.starts);
        self.group.allreduce(context, self.tally.as_flattened_mut(), u64::wrapping_add)?;
        let tell = |epoch: &mut ferry::window::Epoch<'_, '_, u64>| {
            ranks.iter().try_for_each(|&rank| epoch.put(rank, starts[rank] + 2 * RUN + me, &[mark]))
        };
        match common.bool() {
            true => window.fence(&mut *context, tell),
            false => window.expose(&mut *context, &ranks, |via| window.access(via, &ranks, tell)),
        }?;
        let mut own = vec![0; 2 * RUN + ranks.len()];
        window.read(starts[me], &mut own)?;
        let found = [own[RUN - 1], own[RUN..2 * RUN].iter().sum()];
        let is_right = found == self.tally[me] && own[2 * RUN..].iter().all(|&word| word == mark);
        check(is_right, || {
            format!(
                "a {:?} window ends with {found:?}, and {:?} was due, or lacks a mark",
                window.flavor(),
                self.tally[me]
            )
        })?;
        self.window.free(context)?;
        Ok(())
    }
}
