//! Runs real processes, and never waits for one without a time-out.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

pub use crate::common::eventually;

pub const FERRY: &str = env!("CARGO_BIN_EXE_ferry");

/// `pmi REQUEST` asks the launcher, and leaves the answer in `$reply`. The functions that wait are
/// like those of the same name in Rust.
const PRELUDE: &str = r#"pmi() { echo "cmd=$*" >&"$PMI_FD"; read -r reply <&"$PMI_FD"; }
    eventually() { until "$@"; do sleep 0.005; done; }
    is_gone() { ! kill -0 "$1" 2>/dev/null; }
    let_time_pass() { sleep "$1"; }"#;

pub fn command(words: &[&str]) -> Command {
    let mut command = Command::new(words[0]);
    command.args(&words[1..]).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // A command that outlasts every time-out here, for a process that is there to be killed.
    command.env("UNTIL_KILLED", "sleep 300");
    command
}

/// A job whose ranks run `script` in bash.
pub fn job(ranks: u32, script: &str) -> Command {
    job_with(&["-n", &ranks.to_string()], script)
}

pub fn job_with(options: &[&str], script: &str) -> Command {
    let script = format!("{PRELUDE}\n{script}");
    command(&[&[FERRY, "run"], options, &["--", "bash", "-c", &script]].concat())
}

/// A bash script with the command in `$FERRY`, for redirections and pipelines.
pub fn shell(script: &str) -> Command {
    let mut command = command(&["bash", "-c", script]);
    command.env("FERRY", FERRY);
    command
}

pub fn run(mut command: Command) -> Finished {
    Running::start(&mut command).finish()
}

/// A script in which rank 1 exits with `status` and never enters the barrier that ranks 0 and 2 do,
/// before or after they have. They go on, and have yet to read the launcher's answer.
pub fn deserted_barrier(leaves_first: bool, status: i32) -> String {
    format!(
        r#"pmi put key=pid$PMI_RANK value=$$; pmi barrier_in
        for rank in 0 1 2; do pmi get key=pid$rank; pids[rank]=${{reply##*=}}; done
        if ((PMI_RANK == 1)); then
            {leaves_first} || for rank in 0 2; do
                eventually grep -q entered /proc/${{pids[rank]}}/comm
            done
            exit {status}
        fi
        {leaves_first} && eventually is_gone ${{pids[1]}}
        echo cmd=barrier_in >&"$PMI_FD"; printf entered >/proc/$$/comm"#
    )
}

/// The state letter in `/proc`, or `None` once it has been reaped.
pub fn state(pid: Pid) -> Option<char> {
    let stat = std::fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    stat.rsplit_once(") ")?.1.chars().next()
}

pub fn pids(text: &str) -> Vec<Pid> {
    text.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap())).collect()
}

pub fn scratch(name: &str) -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join(name)
}

pub struct Running {
    pub child: Child,
    stdout: Capture,
    stderr: Capture,
}

#[derive(Debug)]
pub struct Finished {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let mut child = command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}"));
        Running {
            stdout: Capture::new(child.stdout.take()),
            stderr: Capture::new(child.stderr.take()),
            child,
        }
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id() as i32)
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// Standard output so far, once it holds `text` `count` times.
    pub fn expect(&self, text: &str, count: usize) -> String {
        eventually(&format!("{count} of {text:?}"), || {
            self.stdout.text().matches(text).count() >= count
        });
        self.stdout.text()
    }

    pub fn expect_error_line(&self) -> String {
        eventually("a line on standard error", || self.stderr.text().ends_with('\n'));
        self.stderr.text()
    }

    pub fn finish(mut self) -> Finished {
        eventually("the exit", || self.child.try_wait().unwrap().is_some());
        eventually("the end of the output", || {
            self.stdout.reader.is_finished() && self.stderr.reader.is_finished()
        });
        Finished {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Finished {
    /// The lines of standard output, sorted, of a run that succeeded in silence.
    #[track_caller]
    pub fn lines(&self) -> Vec<&str> {
        assert_eq!((self.code, self.stderr.as_str()), (Some(0), ""), "{:.2000}", self.stdout);
        let mut lines: Vec<_> = self.stdout.lines().collect();
        lines.sort_unstable();
        lines
    }

    #[track_caller]
    pub fn assert_failed(&self, code: i32, words: &[&str]) {
        assert_eq!(self.code, Some(code), "{self:?}");
        assert!(words.iter().all(|word| self.stderr.contains(word)), "no {words:?} in {self:?}");
    }
}

struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: JoinHandle<()>,
}

impl Capture {
    fn new(pipe: Option<impl Read + Send + 'static>) -> Capture {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let shared = bytes.clone();
        let reader = thread::spawn(move || {
            let Some(mut pipe) = pipe else { return };
            let mut buffer = [0; 8192];
            while let Ok(len @ 1..) = pipe.read(&mut buffer) {
                shared.lock().unwrap().extend(&buffer[..len]);
            }
        });
        Capture { bytes, reader }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock().unwrap()).into_owned()
    }
}
