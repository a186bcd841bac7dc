//! Starts one rank, with its descriptors, environment and binding.

use std::error::Error;
use std::ffi::{OsStr, OsString};
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};

use nix::errno::Errno;
use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sched::sched_setaffinity;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::resource::{Resource::RLIMIT_NOFILE, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::{SigSet, Signal};
use nix::sys::stat::fstat;
use nix::unistd::Pid;

use super::Args;
use super::bind::Placement;

/// The launcher's ends of a running rank.
pub struct Started {
    pub pid: Pid,
    /// Does not block.
    pub pmi: UnixStream,
    /// `None` when both streams come through `stderr`.
    pub stdout: Option<PipeReader>,
    pub stderr: PipeReader,
}

pub struct Spawner<'a> {
    program: &'a OsStr,
    arguments: &'a [OsString],
    size: u32,
    placement: Placement,
    signal_mask: SigSet,
    file_limits: (rlim_t, rlim_t),
    /// Our two output streams are one terminal or file. One pipe then keeps a rank's order.
    one_stream: bool,
}

impl<'a> Spawner<'a> {
    pub fn new(args: &'a Args, signal_mask: SigSet) -> Result<Self, Box<dyn Error>> {
        let (program, arguments) = args.command.split_first().ok_or("no program to run")?;
        // Each rank costs us three descriptors. If this is refused, `spawn` says when they run out.
        let file_limits = getrlimit(RLIMIT_NOFILE)?;
        let _ = setrlimit(RLIMIT_NOFILE, file_limits.1, file_limits.1);
        Ok(Spawner {
            program,
            arguments,
            size: args.ranks,
            placement: Placement::new(args.bind)?,
            signal_mask,
            file_limits,
            one_stream: identity(io::stdout())? == identity(io::stderr())?,
        })
    }

    pub fn program(&self) -> &OsStr {
        self.program
    }

    /// The rank stays in our process group, so it can read the terminal and obeys job control.
    pub fn spawn(&self, rank: usize) -> io::Result<Started> {
        let (pmi, rank_pmi) = UnixStream::pair()?;
        pmi.set_nonblocking(true)?;
        let (stderr, rank_stderr) = io::pipe()?;
        let (stdout, rank_stdout) = if self.one_stream {
            (None, rank_stderr.try_clone()?)
        } else {
            io::pipe().map(|(reader, writer)| (Some(reader), writer))?
        };

        let mut command = Command::new(self.program);
        command
            .args(self.arguments)
            .stdin(if rank == 0 { Stdio::inherit() } else { Stdio::null() })
            .stdout(rank_stdout)
            .stderr(rank_stderr)
            .env("PMI_FD", rank_pmi.as_raw_fd().to_string())
            .envs(["PMI_RANK", "MPI_LOCALRANKID"].map(|name| (name, rank.to_string())))
            .envs(["PMI_SIZE", "MPI_LOCALNRANKS"].map(|name| (name, self.size.to_string())));
        // An outer launcher's would lead the rank into the wrong job.
        for name in ["PMI_PORT", "PMI_ID", "PMI_SPAWNED"] {
            command.env_remove(name);
        }

        let (launcher, cpus) = (Pid::this(), self.placement.of(rank));
        let (signal_mask, (soft, hard)) = (self.signal_mask, self.file_limits);
        let prepare = move || {
            set_pdeathsig(Signal::SIGKILL)?;
            // The launcher may have died before that took effect.
            if Pid::parent() != launcher {
                return Err(Errno::ESRCH.into());
            }
            fcntl(&rank_pmi, FcntlArg::F_SETFD(FdFlag::empty()))?;
            if let Some(cpus) = &cpus {
                sched_setaffinity(Pid::this(), cpus)?;
            }
            setrlimit(RLIMIT_NOFILE, soft, hard)?;
            Ok(signal_mask.thread_set_mask()?)
        };
        // SAFETY: `prepare` only makes system calls. It neither allocates nor takes a lock.
        unsafe { command.pre_exec(prepare) };

        let pid = Pid::from_raw(command.spawn()?.id() as i32);
        Ok(Started { pid, pmi, stdout, stderr })
    }
}

fn identity(file: impl AsFd) -> nix::Result<(libc::dev_t, libc::ino_t)> {
    fstat(file).map(|stat| (stat.st_dev, stat.st_ino))
}
