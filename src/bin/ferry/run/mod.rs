//! `ferry run`: starts the ranks of a job on this host, and sees it to its end.
//!
//! The calling thread supervises and serves PMI-1. Output has threads of its own, so that a
//! reader who is slow never delays the reaping of a rank.

mod bind;
mod failure;
mod family;
mod lines;
mod output;
mod pmi;
mod signals;
mod spawn;
mod supervise;
mod sweep;
mod wait;

use std::error::Error;
use std::ffi::OsString;
use std::process::ExitCode;

pub use bind::Bind;
use failure::Failure;
use family::Family;
use output::Sink;
use signals::Signals;
use spawn::Spawner;
use supervise::Supervisor;

/// What to run, and how.
#[derive(clap::Args, Debug, Default)]
pub struct Args {
    /// How many ranks to start
    #[arg(short = 'n', long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    pub(crate) ranks: u32,

    /// Where each rank may run
    #[arg(long, value_enum, default_value_t)]
    pub(crate) bind: Bind,

    /// When a rank fails, leave the others running, and exit with its status at the end
    #[arg(long)]
    pub(crate) keep_going: bool,

    /// The program and its arguments
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    pub(crate) command: Vec<OsString>,
}

/// Runs the job, and returns the status of the rank that failed or aborted first, or success.
///
/// This takes over the process's signals and children for good: call it before starting any
/// thread, and exit afterwards.
pub fn run(args: Args) -> Result<ExitCode, Box<dyn Error>> {
    let (signals, began) = (Signals::capture()?, std::time::SystemTime::now());
    let mut family = Family::new()?;
    let spawner = Spawner::new(&args, signals.original_mask())?;
    // Made first, so that running out of descriptors for the ranks can still be reported.
    let (stdout, stderr) = (Sink::new(std::io::stdout())?, Sink::new(std::io::stderr())?);

    let (mut sockets, mut stdouts, mut stderrs) = (Vec::new(), Vec::new(), Vec::new());
    let start = (0..args.ranks as usize).try_for_each(|rank| {
        let started = spawner
            .spawn(rank)
            .map_err(|error| Failure::cannot_start(rank, spawner.program(), &error))?;
        family.add_rank(started.pid);
        sockets.push(started.pmi);
        stdouts.extend(started.stdout);
        stderrs.push(started.stderr);
        Ok(())
    });
    let stdout = stdout.start(stdouts)?;
    let stderr = stderr.start(stderrs)?;

    let server = pmi::Server::new(sockets);
    let mut supervisor = Supervisor::new(signals, family, server, args.keep_going);
    let mut failure = supervisor.watch(start.err())?;
    sweep::remove_orphans(began);

    if let Err(error) = supervisor.flush(stdout, "")? {
        failure = Failure::after_lost_output(failure, &error);
    }
    let last_words = failure.as_ref().map(Failure::report).unwrap_or_default();
    if let Err(error) = supervisor.flush(stderr, &last_words)? {
        failure = Failure::after_lost_output(failure, &error);
    }
    Ok(failure.map_or(ExitCode::SUCCESS, |failure| failure.exit_code()))
}
