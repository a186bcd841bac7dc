//! A test starts this same executable as its ranks, to run that test's `as_rank` part.

use std::process::Command;

use crate::common::skip;
use crate::harness::{command, run};

/// MPI's launchers listen on every interface, so they get a network of their own.
pub const ISOLATED: &[&str] = &[
    "unshare",
    "-rn",
    "sh",
    "-c",
    r#"PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && exec "$@""#,
    "sh",
];

/// Whether `program` is installed and can be [`ISOLATED`]. If not, says what is skipped.
pub fn can_run(program: &str) -> bool {
    let probe = run(command(&[ISOLATED, &["sh", "-c", r#"command -v "$0""#, program]].concat()));
    if probe.code != Some(0) {
        skip(&format!(
            "no {program}, or no network namespace to run it in. {}",
            probe.stderr.trim()
        ));
    }
    probe.code == Some(0)
}

/// In a rank, runs `body` and exits as a program would.
pub fn as_rank(body: impl FnOnce()) {
    if std::env::var_os("LAUNCHER_TEST_RANK").is_some() {
        body();
        println!("\nrank passed");
        std::process::exit(0);
    }
}

/// The calling test, under `launcher`.
pub fn ranks_of(launcher: &[&str]) -> Command {
    let mut command = command(launcher);
    command.arg(std::env::current_exe().unwrap());
    command.args(["--exact", &this_test(), "--nocapture"]);
    command.env("LAUNCHER_TEST_RANK", "1");
    command
}

#[track_caller]
pub fn assert_passes(ranks: Command, count: usize) {
    let described = format!("{ranks:?}");
    let done = run(ranks);
    // Not every launcher keeps lines whole.
    let passed = done.stdout.matches("rank passed").count();
    assert_eq!((done.code, passed), (Some(0), count), "{described}\n{done:?}");
}

/// The test runner names each thread after its test.
pub fn this_test() -> String {
    std::thread::current().name().unwrap().to_owned()
}
