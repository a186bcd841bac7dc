//! The `ferry` command.

mod run;

use std::process::ExitCode;

use clap::Parser;

#[derive(Parser)]
#[command(version, about)]
enum Command {
    /// Start a job of N ranks on this host
    Run(run::Args),
}

fn main() -> ExitCode {
    let Command::Run(args) = Command::parse();
    run::run(args).unwrap_or_else(|error| {
        eprintln!("ferry: {error}");
        ExitCode::FAILURE
    })
}
