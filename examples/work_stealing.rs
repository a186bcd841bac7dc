//! A task runtime with work stealing, which ends by quiescence:
//! `ferry run -n 4 -- work_stealing`. It counts the ways to place 11 queens.
//!
//! Each rank has a pool of tasks, some worker threads and a poller. A rank that runs dry asks its
//! neighbours on a hypercube once. One that has nothing to spare remembers who asked and gives as
//! soon as it has, so an idle job sends nothing and the end shows as quiescence.

use ferry::{Activity, Context, Engine, Job, Message, Port, Priority, Rank, Result, Tag};
use std::collections::VecDeque;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use zerocopy::{FromBytes, Immutable, IntoBytes};

const QUEENS: u32 = 11;
const SOLUTIONS: u64 = 2680;
/// Boards with this many queens are searched to the end by one task.
const LEAF: u32 = 4;
const WORKERS: usize = 2;

/// The poller's context, on every rank.
const DESK: usize = 1;
const HUNGRY: Tag = 0;
const TASKS: Tag = 1;

/// A board whose first rows are filled, as the squares of the next row that are under attack.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
struct Task {
    columns: u32,
    rising: u32,
    falling: u32,
}

impl Task {
    fn queens(self) -> u32 {
        self.columns.count_ones()
    }

    fn children(self) -> impl Iterator<Item = Self> {
        let attacked = self.columns | self.rising | self.falling;
        let free = (0..QUEENS).map(|column| 1 << column).filter(move |it| attacked & it == 0);
        free.map(move |square| Self {
            columns: self.columns | square,
            rising: (self.rising | square) << 1,
            falling: (self.falling | square) >> 1,
        })
    }

    fn search(self) -> u64 {
        if self.queens() == QUEENS { 1 } else { self.children().map(Self::search).sum() }
    }
}

#[derive(Default)]
struct Pool {
    /// Each task's activity keeps the job from being quiescent.
    tasks: VecDeque<(Task, Activity)>,
    /// Ranks that have asked us, and those that we may ask.
    hungry: Vec<Rank>,
    unasked: Vec<Rank>,
    is_over: bool,
}

struct Runtime {
    engine: Engine,
    pool: Mutex<Pool>,
    has_tasks: Condvar,
}

impl Runtime {
    fn pool(&self) -> MutexGuard<'_, Pool> {
        self.pool.lock().unwrap()
    }

    fn spawn(&self, tasks: impl Iterator<Item = Task>) {
        self.pool().tasks.extend(tasks.map(|task| (task, self.engine.activity())));
        self.has_tasks.notify_all();
    }

    /// Gives the older, larger half of the pool to a rank that has asked, while there is one.
    fn share(&self, ctx: &mut Context) -> Result<()> {
        loop {
            let mut pool = self.pool();
            let half = pool.tasks.len() / 2;
            let Some(thief) = pool.hungry.pop_if(|_| half > 0) else { return Ok(()) };
            let (loot, _until_sent): (Vec<_>, Vec<_>) = pool.tasks.drain(..half).unzip();
            drop(pool);
            ctx.send(Port::new(thief, DESK), TASKS, &[], loot.as_bytes())?;
        }
    }

    fn ask_if_dry(&self, ctx: &mut Context) -> Result<()> {
        let mut pool = self.pool();
        let ranks = if pool.tasks.is_empty() { std::mem::take(&mut pool.unasked) } else { vec![] };
        drop(pool);
        let desks = Vec::from_iter(ranks.into_iter().map(|rank| Port::new(rank, DESK)));
        ctx.multicast(&desks, HUNGRY).priority(Priority::Urgent).send(&[])
    }

    fn on_hungry(&self, ctx: &mut Context, message: &Message) -> Result<()> {
        self.pool().hungry.push(message.source().rank());
        self.share(ctx)
    }

    fn on_tasks(&self, ctx: &mut Context, message: &Message) -> Result<()> {
        self.pool().unasked.push(message.source().rank());
        let tasks = message.payload().chunks_exact(size_of::<Task>());
        self.spawn(tasks.filter_map(|bytes| Task::read_from_bytes(bytes).ok()));
        self.share(ctx)
    }

    /// Returns how many solutions it found, and in how many tasks.
    fn work(&self) -> Result<[u64; 2]> {
        let (mut ctx, mut solutions, mut tasks) = (self.engine.context()?, 0, 0);
        loop {
            let is_idle = |pool: &mut Pool| pool.tasks.is_empty() && !pool.is_over;
            let next = self.has_tasks.wait_while(self.pool(), is_idle).unwrap().tasks.pop_back();
            let Some((task, _activity)) = next else { return Ok([solutions, tasks]) };
            if task.queens() < LEAF {
                self.spawn(task.children());
                self.share(&mut ctx)?;
            } else {
                solutions += task.search();
            }
            tasks += 1;
            self.ask_if_dry(&mut ctx)?;
        }
    }

    fn end(&self) {
        self.pool().is_over = true;
        self.has_tasks.notify_all();
    }
}

fn start(job: &Job) -> Result<Arc<Runtime>> {
    let corners = (0..usize::BITS).map(|dimension| job.rank() ^ 1 << dimension);
    let unasked = corners.filter(|&rank| rank < job.size()).collect();
    let runtime = Arc::new(Runtime {
        engine: job.engine().clone(),
        pool: Mutex::new(Pool { unasked, ..Pool::default() }),
        has_tasks: Condvar::new(),
    });
    let (first, second) = (runtime.clone(), runtime.clone());
    job.engine().on(HUNGRY, move |ctx, message| first.on_hungry(ctx, message).unwrap())?;
    job.engine().on(TASKS, move |ctx, message| second.on_tasks(ctx, message).unwrap())?;
    Ok(runtime)
}

/// Runs one rank.
pub fn main() -> Result<()> {
    let job = Job::init("")?;
    let (mut ctx, runtime) = (job.context()?, start(&job)?);
    let poller = job.engine().spawn_pollers(1, &[DESK])?;
    if job.rank() == 0 {
        runtime.spawn(std::iter::once(Task::default()));
    }
    runtime.ask_if_dry(&mut ctx)?;

    let mut totals = std::thread::scope(|scope| {
        let workers = [(); WORKERS].map(|()| scope.spawn(|| runtime.work()));
        let quiescence = job.quiesce(&mut ctx);
        runtime.end();
        workers.into_iter().try_fold([0, 0], |[solutions, tasks], worker| {
            let found = quiescence.clone().and(worker.join().unwrap())?;
            Result::<_>::Ok([solutions + found[0], tasks + found[1]])
        })
    })?;
    poller.stop()?;

    println!("rank {} ran {} tasks", job.rank(), totals[1]);
    job.world().allreduce(&mut ctx, &mut totals, |a, b| a + b)?;
    assert_eq!(totals[0], SOLUTIONS);
    if job.rank() == 0 {
        println!("{QUEENS} queens have {} solutions", totals[0]);
    }
    job.finalize(ctx)
}
