//! Runs a command, and never waits for it without a time-out.

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use std::io::{Read, Write};
use std::process::{Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

pub const FERRY: &str = env!("CARGO_BIN_EXE_ferry");
pub const TWO_HOSTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cluster/two-hosts");

/// Whether [`TWO_HOSTS`] works here. If not, it says that the test is skipped.
pub fn can_make_hosts() -> bool {
    let probe = ["-rnm", "mount", "-t", "sysfs", "sys", "/sys"];
    let can = ferry::modex::launched() || run(Command::new("unshare").args(probe)).code == Some(0);
    if !can {
        skip("this user may not make namespaces");
    }
    can
}

/// How long to wait for something that should happen at once, on a machine that is overloaded.
pub fn patience() -> Duration {
    let factor = std::env::var("FERRY_TEST_PATIENCE")
        .map_or(1.0, |text| text.parse().expect("FERRY_TEST_PATIENCE is a number"));
    Duration::from_secs(60).mul_f64(factor)
}

const SKIPPED: &str = "SKIPPED ";

/// Records, for `scripts/count-skips`, that the calling test leaves something out.
pub fn skip(reason: &str) {
    let thread = std::thread::current();
    let test = thread.name().expect("skip from the test's thread");
    record_skip(&format!("{}::{test}: {}", env!("CARGO_CRATE_NAME"), reason.replace('\n', " ")));
}

/// Passes on what the ranks of a job have skipped, since nobody else sees their output.
pub(super) fn repeat_skips(output: &Output) {
    output
        .text
        .lines()
        .filter_map(|line| line.split_once(SKIPPED))
        .for_each(|it| record_skip(it.1));
}

/// The test runner would hide what a passing test prints with `eprintln`.
fn record_skip(text: &str) {
    std::io::stderr().write_all(format!("{SKIPPED}{text}\n").as_bytes()).unwrap();
}

pub struct Output {
    /// `None` after a signal.
    pub code: Option<i32>,
    /// Standard output and standard error together.
    pub text: String,
}

impl Output {
    #[track_caller]
    pub fn assert_says(&self, words: &str) {
        assert!(self.text.contains(words), "no {words:?} in: {self}");
    }
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit status {:?} after\n{}", self.code, self.text)
    }
}

pub fn run(command: &mut Command) -> Output {
    let (mut reader, writer) = std::io::pipe().unwrap();
    command.env_remove("FERRY_CONFIG").stdin(Stdio::null());
    let child = command.stdout(writer.try_clone().unwrap()).stderr(writer).spawn();
    let mut child = child.unwrap_or_else(|error| panic!("{command:?}: {error}"));
    // The command would keep the pipe open.
    command.stdout(Stdio::null()).stderr(Stdio::null());

    let (sender, ended) = mpsc::channel();
    std::thread::spawn(move || {
        let mut bytes = Vec::new();
        reader.read_to_end(&mut bytes).unwrap();
        sender.send(String::from_utf8_lossy(&bytes).into_owned())
    });
    let Ok(text) = ended.recv_timeout(3 * patience()) else {
        // A launcher passes this on to its ranks.
        kill(Pid::from_raw(child.id() as i32), Signal::SIGTERM).unwrap();
        let text = ended.recv_timeout(Duration::from_secs(20)).unwrap_or_default();
        child.kill().and_then(|()| child.wait()).unwrap();
        panic!("{command:?} timed out after\n{text}");
    };
    Output { code: child.wait().unwrap().code(), text }
}
