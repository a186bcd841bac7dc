//! The launcher's signals, read from a descriptor.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};

use nix::sys::signal::Signal::{self, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, SigmaskHow, sigaction};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::Pid;

pub enum Event {
    /// This child has ended, and perhaps others after it: the kernel keeps only the first notice.
    ChildEnded(Pid),
    /// Meant for the job.
    Signal {
        signal: Signal,
        /// The terminal sent it, to our whole process group.
        typed: bool,
    },
}

pub struct Signals {
    fd: SignalFd,
    original_mask: SigSet,
}

impl Signals {
    /// Blocks the signals and does not handle them, so ranks inherit what `nohup` ignored.
    pub fn capture() -> io::Result<Signals> {
        let set = SigSet::from_iter([SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2]);
        let original_mask = set.thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        // If our parent left SIGCHLD ignored, the kernel would throw the ranks' statuses away.
        let default = SigAction::new(SigHandler::SigDfl, SaFlags::SA_NOCLDSTOP, SigSet::empty());
        // SAFETY: this installs no handler, and the previous one is never called.
        unsafe { sigaction(SIGCHLD, &default) }?;
        let fd = SignalFd::with_flags(&set, SfdFlags::SFD_NONBLOCK | SfdFlags::SFD_CLOEXEC)?;
        Ok(Signals { fd, original_mask })
    }

    /// The mask that the ranks should start with.
    pub fn original_mask(&self) -> SigSet {
        self.original_mask
    }

    /// Does not wait.
    pub fn next(&self) -> io::Result<Option<Event>> {
        let Some(info) = self.fd.read_signal()? else {
            return Ok(None);
        };
        Ok(Some(match Signal::try_from(info.ssi_signo as i32)? {
            SIGCHLD => Event::ChildEnded(Pid::from_raw(info.ssi_pid as i32)),
            signal => Event::Signal {
                signal,
                typed: matches!(signal, SIGINT | SIGQUIT) && info.ssi_code == libc::SI_KERNEL,
            },
        }))
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}
