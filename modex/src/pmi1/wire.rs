//! PMI-1's lines: `cmd=NAME key=value ...`, one reply to each request.

use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::str::FromStr;

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::socket::{MsgFlags, recv, send};

use crate::{Error, Result};

/// Far above any real reply. It only bounds what a confused launcher can make us hold.
const MAX_REPLY: usize = 64 << 10;

#[derive(Debug)]
pub struct Wire {
    socket: OwnedFd,
    /// Once set, requests and replies may be out of step, so every later call gives this again.
    broken: Option<Error>,
}

pub struct Reply(String);

impl Wire {
    pub fn new(socket: OwnedFd) -> Wire {
        Wire { socket, broken: None }
    }

    /// Sends `request` and waits for a successful reply named `expected`.
    pub fn call(&mut self, request: &str, expected: &str) -> Result<Reply> {
        self.call_within(request, expected, PollTimeout::NONE)
    }

    pub fn call_within(
        &mut self,
        request: &str,
        expected: &str,
        timeout: PollTimeout,
    ) -> Result<Reply> {
        if let Some(error) = &self.broken {
            return Err(error.clone());
        }
        let cause = match self.send_line(request, timeout).and_then(|()| self.receive_line(timeout))
        {
            Ok(reply) if reply.is_success(expected) => return Ok(reply),
            Ok(Reply(line)) => format!("got the answer `{line:.200}`"),
            Err(Errno::EPIPE | Errno::ECONNRESET) => "found that the launcher had hung up".into(),
            Err(errno) => format!("failed: {}", errno.desc()),
        };
        let command = request.split(' ').next().unwrap_or(request);
        Err(self.broken.insert(Error::Pmi(format!("`{command}` {cause}"))).clone())
    }

    /// Sends a request without waiting for a reply.
    pub fn send_line(&self, request: &str, timeout: PollTimeout) -> nix::Result<()> {
        let line = format!("{request}\n");
        let mut rest = line.as_bytes();
        while !rest.is_empty() {
            // A C host has not ignored SIGPIPE, and a dead launcher must be an error to it too.
            let flags = MsgFlags::MSG_NOSIGNAL | MsgFlags::MSG_DONTWAIT;
            let sent = self.retry(PollFlags::POLLOUT, timeout, || {
                send(self.socket.as_raw_fd(), rest, flags)
            })?;
            rest = &rest[sent..];
        }
        Ok(())
    }

    fn receive_line(&self, timeout: PollTimeout) -> nix::Result<Reply> {
        let mut line = Vec::new();
        let mut buffer = [0; 2048];
        while !line.ends_with(b"\n") {
            let read = || recv(self.socket.as_raw_fd(), &mut buffer, MsgFlags::MSG_DONTWAIT);
            match self.retry(PollFlags::POLLIN, timeout, read)? {
                0 => return Err(Errno::ECONNRESET),
                len if line.len() + len > MAX_REPLY => return Err(Errno::EMSGSIZE),
                len => line.extend(&buffer[..len]),
            }
        }
        Ok(Reply(String::from_utf8_lossy(line.trim_ascii()).into_owned()))
    }

    /// Waits by `poll`, because the socket's blocking mode is the launcher's choice.
    fn retry(
        &self,
        ready: PollFlags,
        timeout: PollTimeout,
        mut attempt: impl FnMut() -> nix::Result<usize>,
    ) -> nix::Result<usize> {
        loop {
            match attempt() {
                Err(Errno::EAGAIN | Errno::EINTR) => {}
                result => return result,
            }
            match poll(&mut [PollFd::new(self.socket.as_fd(), ready)], timeout) {
                Ok(0) => return Err(Errno::ETIMEDOUT),
                Ok(_) | Err(Errno::EINTR) => {}
                Err(errno) => return Err(errno),
            }
        }
    }
}

impl Reply {
    pub fn field<T: FromStr>(&self, key: &str) -> Result<T> {
        (self.text(key).and_then(|text| text.parse().ok()))
            .ok_or_else(|| Error::Pmi(format!("the answer `{:.200}` has no valid `{key}`", self.0)))
    }

    fn is_success(&self, expected: &str) -> bool {
        self.text("cmd") == Some(expected) && self.text("rc").is_none_or(|rc| rc == "0")
    }

    fn text(&self, key: &str) -> Option<&str> {
        let mut words = self.0.split_ascii_whitespace();
        words.find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
    }
}
