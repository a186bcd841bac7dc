//! Why a job failed: what the user reads, and the status that the launcher exits with.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitCode, ExitStatus};

use nix::sys::signal::Signal;
use nix::unistd::Pid;

/// The report names this many failures after the first.
const MAX_LATER: usize = 16;

#[derive(Debug)]
pub struct Failure {
    status: u8,
    message: Option<String>,
    /// It is a way to die that the loss of a peer does not explain.
    crash: bool,
    /// What else failed, in a job that kept going.
    later: Vec<String>,
}

impl Failure {
    pub fn new(status: u8, message: String) -> Failure {
        Failure { status, message: Some(message), crash: false, later: Vec::new() }
    }

    /// `None` if the rank succeeded.
    pub fn of_exit(rank: usize, pid: Pid, exit: ExitStatus) -> Option<Failure> {
        use Signal::{SIGBUS, SIGFPE, SIGILL, SIGKILL, SIGSEGV};

        let who = format!("rank {rank} (pid {pid})");
        let Some(number) = exit.signal() else {
            let code = exit.code().filter(|&code| code != 0)?;
            return Some(Failure::new(code as u8, format!("{who} exited with status {code}")));
        };
        let signal = Signal::try_from(number).ok();
        let name = signal.map(|signal| format!(" ({signal})")).unwrap_or_default();
        Some(Failure {
            crash: matches!(signal, Some(SIGBUS | SIGFPE | SIGILL | SIGKILL | SIGSEGV)),
            ..Failure::new(status_of(number), format!("{who} was killed by signal {number}{name}"))
        })
    }

    /// Code 0 is a request to end the job as a success, as `shmem_global_exit(0)` makes.
    pub fn aborted(rank: usize, code: i32) -> Failure {
        let message = format!("rank {rank} aborted the job with code {code}");
        match code {
            0 => Failure { message: None, ..Failure::new(0, message) },
            // 256 must not look like a success.
            _ => Failure::new((code as u8).max(1), message),
        }
    }

    pub fn interrupted(signal: Signal) -> Failure {
        Failure::new(status_of(signal as i32), format!("ended the job on a second {signal}"))
    }

    /// The statuses are a shell's.
    pub fn cannot_start(rank: usize, program: &OsStr, error: &io::Error) -> Failure {
        let (status, cure) = match error.raw_os_error() {
            Some(libc::ENOENT) => {
                (127, "; check the name and PATH (a program in this directory needs ./)")
            }
            Some(libc::EACCES) => (126, "; check that it is an executable file"),
            Some(libc::EMFILE) => (126, "; raise `ulimit -Hn` or start fewer ranks"),
            Some(libc::EAGAIN) => (126, "; raise `ulimit -u` or start fewer ranks"),
            _ => (126, ""),
        };
        let program = program.display();
        Failure::new(status, format!("cannot start `{program}` as rank {rank}: {error}{cure}"))
    }

    /// The job's outcome, given that some of its output could not be written.
    pub fn after_lost_output(job: Option<Failure>, error: &io::Error) -> Option<Failure> {
        let by_sigpipe = |failure: &Failure| failure.status == status_of(libc::SIGPIPE);
        match job {
            Some(failure) if failure.status != 0 && !by_sigpipe(&failure) => Some(failure),
            // `ferry run ... | head` ends as quietly as any other pipeline.
            _ if error.kind() == ErrorKind::BrokenPipe => {
                job.map(|failure| Failure { message: None, ..failure })
            }
            _ => Some(Failure::new(1, format!("cannot write the job's output: {error}"))),
        }
    }

    /// Whether this is the likelier cause, though it was seen just after `earlier`. The kernel
    /// closes a dying rank's connections before it tells us, so its peers can exit ahead of it.
    pub fn explains(&self, earlier: &Failure) -> bool {
        self.crash && !earlier.crash
    }

    /// Adds `other` to the report. The status stays ours.
    pub fn mention(&mut self, other: Failure) {
        self.later.extend(other.message.into_iter().chain(other.later));
        self.later.truncate(MAX_LATER);
    }

    /// The lines for standard error, if any.
    pub fn report(&self) -> String {
        let messages = self.message.iter().chain(&self.later);
        messages.map(|message| format!("ferry run: {message}\n")).collect()
    }

    pub fn exit_code(&self) -> ExitCode {
        self.status.into()
    }
}

fn status_of(signal: i32) -> u8 {
    (128 + signal) as u8
}
