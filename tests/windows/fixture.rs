//! One body for every flavor, on shared memory, on TCP, and in a job that mixes both.

use crate::common::{Launch, Set, Traffic};
use ferry::window::{Flavor, Hints, Item, Memory, Result, Window};
use ferry::{Context, Counter, Job};
use zerocopy::IntoBytes;

pub const FLAVORS: [Flavor; 4] =
    [Flavor::Allocate, Flavor::Create, Flavor::Shared, Flavor::Dynamic];

/// In the mixed job rank 2 reaches rank 0 through shared memory, and rank 1 does by tcp.
pub fn everywhere(ranks: usize, body: impl Fn(&Job, &mut Context, &Set) -> Result<()>) {
    let checked = |job: &Job, ctx: &mut Context, set: &Set| {
        let traffic = Traffic::from_now(job.engine());
        body(job, ctx, set).unwrap();
        for counter in [Counter::Puts, Counter::Gets, Counter::Atomics, Counter::Calls] {
            let mut lanes = traffic.by_lane(counter).into_iter();
            assert_eq!(lanes.find(|lane| !set.has(&lane.0)), None);
        }
    };
    Launch::new(ranks).run(checked);
    if ranks > 2 {
        Launch::new(ranks).mixed().run(checked);
    }
}

/// A window in which each rank has `len` zeroed items.
pub struct Fixture<T> {
    pub window: Window<T>,
    /// By rank, the index of the first.
    pub starts: Vec<usize>,
    len: usize,
}

impl<T: Item> Fixture<T> {
    pub fn new(
        job: &Job,
        ctx: &mut Context,
        flavor: Flavor,
        len: usize,
        hints: &str,
    ) -> Result<Self> {
        let zeros = vec![T::new_zeroed(); len];
        let memory = match flavor {
            Flavor::Allocate => Memory::Allocate(len),
            Flavor::Shared => Memory::Shared(len),
            Flavor::Create => Memory::Create(zeros.clone()),
            _ => Memory::Dynamic,
        };
        let window =
            Window::new(&mut *ctx, job.world(), memory, &Hints::new(job.engine()).with(hints)?)?;
        let mut start = 0;
        if flavor == Flavor::Dynamic {
            window.attach(vec![T::new_zeroed(); job.rank()])?;
            start = window.attach(zeros)?;
        }
        let starts = job.world().allgather(ctx, start.as_bytes())?;
        let starts =
            starts.into_iter().map(|bytes| usize::from_ne_bytes(bytes.try_into().unwrap()));
        Ok(Self { window, starts: starts.collect(), len })
    }

    pub fn own(&self) -> Vec<T> {
        let mut items = vec![T::new_zeroed(); self.len];
        self.window.read(self.starts[self.window.rank()], &mut items).unwrap();
        items
    }

    /// This rank's items, once every rank has come here. None goes on before all have looked.
    pub fn settled(&self, job: &Job, ctx: &mut Context) -> Result<Vec<T>> {
        job.world().barrier(ctx)?;
        let items = self.own();
        job.world().barrier(ctx)?;
        Ok(items)
    }

    /// Collective.
    pub fn fill(&self, job: &Job, ctx: &mut Context, items: &[T]) -> Result<()> {
        self.window.write(self.starts[job.rank()], items)?;
        Ok(job.world().barrier(ctx)?)
    }
}

pub fn every_flavor<T: Item>(
    ranks: usize,
    len: usize,
    body: impl Fn(&Job, &mut Context, &Fixture<T>) -> Result<()>,
) {
    with_hints(ranks, len, &[""], body);
}

pub fn with_hints<T: Item>(
    ranks: usize,
    len: usize,
    hints: &[&str],
    body: impl Fn(&Job, &mut Context, &Fixture<T>) -> Result<()>,
) {
    everywhere(ranks, |job, ctx, _| {
        for (flavor, hints) in hints.iter().flat_map(|hints| FLAVORS.map(|flavor| (flavor, hints)))
        {
            eprintln!("rank {}: {flavor:?} {hints}", job.rank());
            let fixture = Fixture::new(job, ctx, flavor, len, hints)?;
            body(job, ctx, &fixture)?;
            fixture.window.free(&mut *ctx)?;
        }
        Ok(())
    });
}

/// Asserts that a call fails with an error of this shape.
macro_rules! assert_fails {
    ($call:expr, $error:pat) => {
        match $call.map(drop) {
            Err($error) => {}
            other => panic!("{} gave {other:?}", stringify!($call)),
        }
    };
}
pub(crate) use assert_fails;
