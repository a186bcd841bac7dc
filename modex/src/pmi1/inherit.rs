//! The socket, rank and size that a PMI-1 launcher hands down.

use std::os::fd::{BorrowedFd, OwnedFd, RawFd};
use std::str::FromStr;

use nix::fcntl::{FcntlArg, FdFlag, fcntl};
use nix::sys::socket::{SockType, getsockopt, sockopt};

use crate::bootstrap::check_rank;
use crate::detect::variable;
use crate::{Error, Result};

const CURE: &str = "have a PMI-1 launcher start this program directly, or through a wrapper \
                    that keeps descriptors open; to run alone, unset PMI_FD, PMI_RANK and PMI_SIZE";

/// The launcher's socket, this process's rank, and the job's size.
pub fn from_environment() -> Result<(OwnedFd, u32, u32)> {
    let (fd, rank, size) = (number("PMI_FD")?, number("PMI_RANK")?, number("PMI_SIZE")?);
    check_rank(rank, size)
        .map_err(|_| unusable(format!("PMI_RANK={rank} is not below PMI_SIZE={size}")))?;
    Ok((adopt(fd)?, rank, size))
}

fn number<T: FromStr>(name: &str) -> Result<T> {
    let text = variable(name).ok_or_else(|| unusable(format!("{name} is not set")))?;
    text.trim().parse().map_err(|_| unusable(format!("{name}={text} is not a valid number")))
}

/// The process that made the socket in `PMI_FD`, if that is one which a launcher has handed down.
pub fn maker_of_socket() -> Option<i32> {
    let socket = number("PMI_FD").and_then(inherited).ok()?;
    Some(getsockopt(&socket, sockopt::PeerCredentials).map_or(0, |maker| maker.pid()))
}

fn inherited(fd: RawFd) -> Result<BorrowedFd<'static>> {
    let refuse = |why: &str| unusable(format!("PMI_FD={fd} {why}"));
    // SAFETY: F_GETFD touches no memory and changes nothing, whatever the number is.
    let flags = unsafe { libc::fcntl(fd, libc::F_GETFD) };
    if flags < 0 {
        return Err(refuse("is not an open descriptor"));
    }
    // A rank's child has the variable but not the socket, and may have reused the number.
    if flags & libc::FD_CLOEXEC != 0 {
        return Err(refuse("was not inherited from a launcher"));
    }
    // SAFETY: it is open, was handed to the process for this use, and is borrowed only briefly.
    let original = unsafe { BorrowedFd::borrow_raw(fd) };
    if getsockopt(&original, sockopt::SockType) != Ok(SockType::Stream) {
        return Err(refuse("is not a stream socket"));
    }
    Ok(original)
}

/// Takes a copy of `fd`, because an MPI library in this process may close the original.
fn adopt(fd: RawFd) -> Result<OwnedFd> {
    let original = inherited(fd)?;
    // A child that kept the socket open would hide this rank's death from the launcher.
    fcntl(original, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC))
        .map_err(std::io::Error::from)
        .and_then(|_| original.try_clone_to_owned())
        .map_err(cannot_copy)
}

pub fn cannot_copy(error: std::io::Error) -> Error {
    Error::Launcher {
        cause: format!("PMI_FD cannot be copied: {error}"),
        cure: "raise `ulimit -n`",
    }
}

fn unusable(cause: String) -> Error {
    Error::Launcher { cause, cure: CURE }
}
