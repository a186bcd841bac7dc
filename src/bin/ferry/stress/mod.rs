//! `ferry stress`: a random mix of everything, from several threads of several ranks, with every
//! result checked.

mod engine;
mod loss;
mod windows;
mod worker;

use std::hash::BuildHasher;
use std::process::ExitCode;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use clap::value_parser;
use ferry::{Config, Context, EngineOptions, Job, modex};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

use crate::{ConfigArg, Result, run, text};
use worker::{Kind, Shared, Stop};

/// Nothing has finished for this long, on a machine that may be overloaded.
const STUCK_AFTER: Duration = Duration::from_secs(60);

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
    config: ConfigArg,

    /// Kill the last rank at a random moment, and check what the others see
    #[arg(long)]
    kill: bool,
}

pub fn run(args: &Args) -> Result<ExitCode> {
    let config = args.config.read()?;
    if !modex::launched() {
        let command = crate::own_command()?;
        return run::run(run::Args {
            ranks: args.ranks,
            keep_going: args.kill,
            command,
            ..Default::default()
        });
    }
    if args.kill && loss::is_victims_parent() {
        return loss::run_victim();
    }
    be_a_rank(args, config)
}

fn be_a_rank(args: &Args, config: Config) -> Result<ExitCode> {
    let job = Job::with_options(EngineOptions::new(config))?;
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
    let shared = Shared::new(job, context, args.threads.into(), seed)?;
    let death =
        args.kill.then(|| loss::Death::plan(job, context, seed, args.seconds)).transpose()?;
    // With a death ahead, only that ends the run.
    let end = (!args.kill).then(|| Instant::now() + args.seconds);
    let (stops, early_peak) = std::thread::scope(|scope| {
        let groups = (0..shared.threads).map(|thread| (thread, job.world().duplicate()));
        let (shared, spawn) = (&shared, |work| scope.spawn(work));
        let threads: Vec<_> = groups
            .map(|(thread, group)| spawn(move || worker::run(shared, thread, &group, end)))
            .collect();
        let early_peak =
            watch(args, shared, death.as_ref(), || threads.iter().all(|it| it.is_finished()));
        let panicked = |_| Err(Stop::Mismatch("a thread panicked".into()));
        (
            Vec::from_iter(threads.into_iter().map(|it| it.join().unwrap_or_else(panicked))),
            early_peak,
        )
    });
    if let Some(death) = death {
        return death.check(&shared, context, stops);
    }
    stops.into_iter().collect::<Result<(), Stop>>()?;
    engine::check_totals(&shared, context)?;
    summarise(&shared, context, early_peak)
}

/// Shows progress until the threads end. Returns the peak memory after a quarter of the time.
fn watch(
    args: &Args,
    shared: &Shared<'_>,
    death: Option<&loss::Death>,
    have_ended: impl Fn() -> bool,
) -> u64 {
    let is_shown = shared.job.rank() == 0 && !args.kill;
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
    let (start, mut last, mut early_peak) = (Instant::now(), (0, Instant::now()), 0);
    while !have_ended() {
        let done = shared.counts.iter().map(|count| count.load(Relaxed)).sum();
        if done != last.0 {
            last = (done, Instant::now());
        }
        if start.elapsed() <= args.seconds / 4 {
            early_peak = peak_memory();
        }
        if last.1.elapsed() > STUCK_AFTER || death.is_some_and(loss::Death::is_overdue) {
            // The threads cannot be joined.
            eprintln!(
                "ferry: rank {}: a thread is stuck; the seed is {}",
                shared.job.rank(),
                shared.seed
            );
            std::process::exit(1);
        }
        bar.set_position(start.elapsed().as_millis() as u64);
        bar.set_message(format!("{done} operations on rank 0"));
        std::thread::sleep(Duration::from_millis(20));
    }
    bar.finish_and_clear();
    early_peak
}

fn peak_memory() -> u64 {
    use nix::sys::resource::{UsageWho, getrusage};
    getrusage(UsageWho::RUSAGE_SELF).map_or(0, |usage| usage.max_rss() as u64 * 1024)
}

fn summarise(shared: &Shared<'_>, context: &mut Context, early_peak: u64) -> Result<()> {
    let (world, mut peaks) = (shared.job.world(), [early_peak, peak_memory()]);
    let mut counts = Vec::from_iter(shared.counts.iter().map(|count| count.load(Relaxed)));
    world.allreduce(context, &mut counts, u64::wrapping_add)?;
    world.allreduce(context, &mut peaks, u64::max)?;
    if world.rank() == 0 {
        println!(
            "{} ranks of {} threads, seed {}: 0 errors",
            world.size(),
            shared.threads,
            shared.seed
        );
        Kind::NAMES.iter().zip(counts).for_each(|(name, count)| println!("{count:>14} {name}"));
        let [early, late] = peaks.map(|bytes| text::scaled(bytes as f64, &["B", "kB", "MB", "GB"]));
        println!("the peak memory of a rank was {late}, and {early} after a quarter of the time");
    }
    Ok(())
}
