//! The `ferry` command.

mod bench;
mod info;
mod mpirun;
mod run;
mod text;

use std::error::Error;
use std::io;
use std::process::ExitCode;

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

fn main() -> ExitCode {
    let outcome = match Command::parse() {
        Command::Info(args) => info::run(&args),
        Command::Mpirun(args) => mpirun::run(&args),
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
