//! A blocking stream socket, TCP or Unix, that never raises SIGPIPE.

use std::io::{self, ErrorKind, Read};
use std::net::TcpStream;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::time::{Duration, Instant};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, Shutdown, recv, send, setsockopt, shutdown, sockopt};

pub struct Link(OwnedFd);

impl Link {
    pub fn tcp(stream: TcpStream) -> io::Result<Link> {
        stream.set_nodelay(true)?;
        // A host that vanishes is noticed in a minute. A stopped rank's kernel still answers.
        setsockopt(&stream, sockopt::KeepAlive, &true)?;
        setsockopt(&stream, sockopt::TcpKeepIdle, &30)?;
        setsockopt(&stream, sockopt::TcpKeepInterval, &10)?;
        setsockopt(&stream, sockopt::TcpKeepCount, &3)?;
        Ok(Link(stream.into()))
    }

    pub fn pair() -> io::Result<(Link, Link)> {
        UnixStream::pair().map(|(one, other)| (Link(one.into()), Link(other.into())))
    }

    pub fn send(&self, mut bytes: &[u8]) -> io::Result<()> {
        while !bytes.is_empty() {
            match send(self.0.as_raw_fd(), bytes, MsgFlags::MSG_NOSIGNAL) {
                Ok(sent) => bytes = &bytes[sent..],
                Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno.into()),
            }
        }
        Ok(())
    }

    /// A reader that fails with `TimedOut` where it would have to wait past `deadline`.
    pub fn until(&self, deadline: Instant) -> impl Read {
        Timed { link: self, deadline }
    }

    /// Wakes whoever reads at either end.
    pub fn hang_up(&self) {
        // It fails only if the connection has ended already.
        let _ = shutdown(self.0.as_raw_fd(), Shutdown::Both);
    }
}

impl Read for &Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        Ok(recv(self.0.as_raw_fd(), buffer, MsgFlags::empty())?)
    }
}

impl AsFd for Link {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

struct Timed<'a> {
    link: &'a Link,
    deadline: Instant,
}

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while !readable([self.link.as_fd()], Some(self.deadline))?[0] {
            if Instant::now() >= self.deadline {
                return Err(ErrorKind::TimedOut.into());
            }
        }
        self.link.read(buffer)
    }
}

/// Which of `fds` are readable or closed, once one is, `deadline` has passed or a signal came.
pub fn readable<'a>(
    fds: impl IntoIterator<Item = BorrowedFd<'a>>,
    deadline: Option<Instant>,
) -> io::Result<Vec<bool>> {
    let mut fds = Vec::from_iter(fds.into_iter().map(|fd| PollFd::new(fd, PollFlags::POLLIN)));
    let timeout = deadline.map_or(PollTimeout::NONE, |deadline| {
        // Rounded up, or the last millisecond would be spent spinning.
        let left = deadline.saturating_duration_since(Instant::now()) + Duration::from_millis(1);
        PollTimeout::try_from(left).unwrap_or(PollTimeout::MAX)
    });
    match poll(&mut fds, timeout) {
        Ok(_) | Err(Errno::EINTR) => Ok(fds.iter().map(|fd| fd.any().unwrap_or(true)).collect()),
        Err(errno) => Err(errno.into()),
    }
}
