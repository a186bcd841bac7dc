//! The `ferry` command.

mod bench;
mod buffer;
mod doctor;
mod info;
mod mpirun;
mod run;
mod stress;
mod text;

use std::error::Error;
use std::ffi::OsString;
use std::io;
use std::process::ExitCode;
use std::time::Duration;

use clap::Parser;
use ferry::Config;

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Show the transports found here, what the config selects, and every key
    Info(info::Args),
    /// Start a job of N ranks on this host
    Run(run::Args),
    /// Measure latency, rate and bandwidth between two ranks
    Bench(bench::Args),
    /// Run a random mix of operations from many threads, and check every result
    Stress(stress::Args),
    /// Check this host and try each of its lanes, or under a launcher those between hosts
    Doctor(doctor::Args),
    /// Run Open MPI's mpirun with ferry's components selected
    #[command(disable_help_flag = true)]
    Mpirun(mpirun::Args),
}

#[derive(clap::Args)]
struct ConfigArg {
    /// A config string; its keys override those of FERRY_CONFIG
    #[arg(long, value_name = "STRING")]
    config: Option<String>,
}

impl ConfigArg {
    fn read(&self) -> Result<Config> {
        let mut config = Config::default();
        config.apply_env()?;
        config.apply(self.config.as_deref().unwrap_or_default())?;
        Ok(config)
    }
}

fn seconds(text: &str) -> Result<Duration, &'static str> {
    let time = text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.filter(|time| !time.is_zero()).ok_or("give a positive number, such as 0.5")
}

/// What started this process, for starting ranks that do the same.
fn own_command() -> io::Result<Vec<OsString>> {
    Ok([std::env::current_exe()?.into()].into_iter().chain(std::env::args_os().skip(1)).collect())
}

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Info(args) => info::run(&args),
        Command::Mpirun(args) => mpirun::run(&args),
        Command::Stress(args) => stress::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::Run(args) => run::run(args),
        Command::Bench(args) => bench::run(&args),
    };
    outcome.unwrap_or_else(|error| {
        // A reader such as `head` has seen enough.
        if error.downcast_ref().map(io::Error::kind) != Some(io::ErrorKind::BrokenPipe) {
            eprintln!("ferry: {error}");
        }
        ExitCode::FAILURE
    })
}
