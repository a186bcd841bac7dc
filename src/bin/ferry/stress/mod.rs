//! `ferry stress`: a random mix of everything, from several threads of several ranks, with every
//! result checked.

mod engine;
mod loss;
mod summary;
mod windows;
mod worker;

use std::fmt::Display;
use std::hash::BuildHasher;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use clap::value_parser;
use ferry::{Config, Context, Job};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::buffer::MemoryArg;
use crate::doctor::relay;
use crate::{ConfigArg, Result, run};
use summary::Footprint;
use worker::Shared;

/// Nothing has finished for this long, on a machine that may be overloaded. By then the waits
/// have logged what they are for.
const STUCK_AFTER: Duration = Duration::from_secs(90);

#[derive(clap::Args)]
pub struct Args {
    /// How long to run
    #[arg(long, value_name = "S", default_value = "10", value_parser = crate::seconds)]
    seconds: Duration,

    /// How many ranks to start, unless a launcher did
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u32).range(1..))]
    ranks: u32,

    /// Threads on each rank
    #[arg(long, value_name = "T", default_value_t = 2, value_parser = value_parser!(u16).range(1..=256))]
    threads: u16,

    /// Repeats each thread's operations of an earlier run; by default a new one
    #[arg(long, value_name = "X")]
    seed: Option<u64>,

    #[command(flatten)]
    memory: MemoryArg,

    #[command(flatten)]
    config: ConfigArg,

    /// Kill one rank at a random moment, and check what the others see
    #[arg(long)]
    kill: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let config = args.config.read()?;
    if !relay::is_rank() {
        let command = crate::own_command()?;
        return run::run(run::Args {
            ranks: args.ranks,
            keep_going: args.kill,
            command,
            ..Default::default()
        });
    }
    if args.kill && loss::is_parent() {
        return loss::run_child();
    }
    be_a_rank(args, config)
}

fn be_a_rank(args: &Args, config: Config) -> Result<ExitCode> {
    let job = relay::join(config)?;
    if args.kill && job.size() < 2 {
        return Err("--kill needs a rank that survives; start at least two".into());
    }
    let mut context = job.context()?;
    let mut seed = [args.seed.unwrap_or_else(|| std::hash::RandomState::new().hash_one(0) >> 16)];
    job.world().broadcast(&mut context, 0, &mut seed)?;
    let passed = stress(args, &job, &mut context, seed[0])
        .map_err(|error| format!("rank {}: {error}; the seed is {}", job.rank(), seed[0]));
    passed?;
    if !args.kill {
        job.finalize(context)?;
    }
    Ok(ExitCode::SUCCESS)
}

fn stress(args: &Args, job: &Job, context: &mut Context, seed: u64) -> Result<()> {
    let shared = Shared::new(job, context, args.threads.into(), seed, args.memory.gpu(job)?)?;
    let death =
        args.kill.then(|| loss::Death::plan(job, context, seed, args.seconds)).transpose()?;
    // With a death ahead, only that ends the run.
    let end = (!args.kill).then(|| Instant::now() + args.seconds);
    let footprint = std::thread::scope(|scope| {
        let (shared, death) = (&shared, death.as_ref());
        let work = move |thread, group| {
            let run = AssertUnwindSafe(|| worker::run(shared, thread, &group, end));
            match catch_unwind(run) {
                Ok(Err(stop)) if !death.is_some_and(|death| death.explains(&stop)) => {
                    give_up(shared, stop)
                }
                Ok(_) => {}
                Err(_) => give_up(shared, "a thread panicked"),
            }
        };
        let groups = (0..shared.threads).map(|thread| (thread, job.world().duplicate()));
        let threads =
            Vec::from_iter(groups.map(|(thread, group)| scope.spawn(move || work(thread, group))));
        watch(args, shared, death, || threads.iter().all(|it| it.is_finished()))
    });
    let Some(death) = death else {
        engine::check_totals(&shared, context)?;
        return summary::print(&shared, job.world(), context, Some(footprint));
    };
    let survivors = death.check(&shared, context)?;
    shared.exposed.check_messages()?;
    summary::print(&shared, &survivors, context, None)?;
    // As in `finalize`: after the first nothing is needed of anybody, so one may have left.
    let _ = survivors.barrier(context).and_then(|()| survivors.barrier(context));
    Ok(())
}

/// The other threads may be waiting for the one that has failed, so they cannot be joined.
fn give_up(shared: &Shared<'_>, why: impl Display) -> ! {
    eprintln!("ferry: rank {}: {why}; the seed is {}", shared.job.rank(), shared.seed);
    shared.job.abort(1)
}

/// Shows progress until the threads end.
fn watch(
    args: &Args,
    shared: &Shared<'_>,
    death: Option<&loss::Death>,
    have_ended: impl Fn() -> bool,
) -> Footprint {
    let is_shown = shared.job.rank() == 0;
    // A launcher's pipe is between standard error and the terminal.
    let terminal =
        std::fs::File::options().read(true).write(true).open("/dev/tty").ok().filter(|_| is_shown);
    let terminal =
        terminal.and_then(|tty| Some(console::Term::read_write_pair(tty.try_clone().ok()?, tty)));
    let target = terminal
        .map_or_else(ProgressDrawTarget::hidden, |terminal| ProgressDrawTarget::term(terminal, 10));
    let bar = ProgressBar::with_draw_target(Some(args.seconds.as_millis() as u64), target);
    bar.set_style(
        ProgressStyle::with_template("{wide_bar} {eta} {msg}")
            .unwrap_or_else(|_| ProgressStyle::default_bar()),
    );
    let (start, mut last) = (Instant::now(), (0, Instant::now()));
    let mut footprint = Footprint::default();
    while !have_ended() {
        let done = shared.counts.iter().map(|count| count.load(Relaxed)).sum();
        if done != last.0 {
            last = (done, Instant::now());
        }
        footprint.note(start.elapsed().div_duration_f64(args.seconds));
        if last.1.elapsed() > STUCK_AFTER {
            give_up(shared, format_args!("no operation has ended for {STUCK_AFTER:?}"));
        }
        if death.is_some_and(loss::Death::is_overdue) {
            give_up(shared, "a thread has not noticed the death in time");
        }
        bar.set_position(start.elapsed().as_millis() as u64);
        bar.set_message(format!("{done} operations on rank 0"));
        std::thread::sleep(Duration::from_millis(20));
    }
    bar.finish_and_clear();
    footprint
}
