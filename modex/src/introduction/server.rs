//! The listener's thread. It never waits for one caller.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::os::fd::{AsFd, AsRawFd};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use nix::sys::socket::{Backlog, Shutdown, getsockopt, listen, setsockopt, shutdown, sockopt};

use super::seal::{self, Challenge, Key, NONCE, Way};
use crate::rendezvous::link::{Link, readable};
use crate::{Error, Result};

/// The most connections that have not made their request yet. Past that the oldest goes.
const MOST_CALLERS: usize = 256;
const TIME_TO_ASK: Duration = Duration::from_secs(3);
/// Accepted between looks at the other sockets, so that a flood cannot push a client out unheard.
const ACCEPT_BATCH: usize = 16;
/// How long the port is left alone when this process has no descriptor to accept with.
const PAUSE: Duration = Duration::from_millis(50);
/// The kernel's room for a reply, which therefore leaves without a wait.
const SEND_BUFFER: usize = 256 << 10;

/// Answers requests until it is dropped.
#[derive(Debug)]
pub struct Server {
    address: SocketAddr,
    /// Shutting it down ends the thread.
    socket: TcpListener,
    thread: Option<JoinHandle<()>>,
}

struct Caller {
    link: Link,
    from: SocketAddr,
    challenge: Challenge,
    received: Vec<u8>,
    deadline: Instant,
}

struct Door<F> {
    socket: TcpListener,
    secret: String,
    name: u64,
    answer: F,
    /// Oldest first.
    callers: VecDeque<Caller>,
}

impl Server {
    /// `answer` makes the reply to each request of a caller that knows the secret. Any caller learns
    /// the `name`.
    pub fn start(
        address: impl ToSocketAddrs,
        secret: &str,
        name: u64,
        answer: impl FnMut(SocketAddr, &[u8]) -> Vec<u8> + Send + 'static,
    ) -> Result<Self> {
        let secret = super::tidy(secret)?.to_owned();
        let start = || {
            let socket = TcpListener::bind(address)?;
            socket.set_nonblocking(true)?;
            setsockopt(&socket, sockopt::SndBuf, &SEND_BUFFER)?;
            listen(&socket, Backlog::MAXCONN)?;
            let door = Door {
                socket: socket.try_clone()?,
                secret,
                name,
                answer,
                callers: VecDeque::new(),
            };
            let (address, thread) =
                (socket.local_addr()?, crate::thread::spawn("ferry-listener", move || door.run())?);
            io::Result::Ok(Self { address, socket, thread: Some(thread) })
        };
        start().map_err(|error| Error::Introduction(format!("cannot listen: {error}; give HOST:PORT with an address of this host and a free port")))
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // It fails only if the socket does not listen, and a panic has printed its own message.
        let _ = shutdown(self.socket.as_raw_fd(), Shutdown::Both);
        let _ = self
            .thread
            .take()
            .filter(|it| it.thread().id() != std::thread::current().id())
            .map(JoinHandle::join);
    }
}

impl<F: FnMut(SocketAddr, &[u8]) -> Vec<u8>> Door<F> {
    fn run(mut self) {
        loop {
            match self.step() {
                Ok(()) => {}
                // It has been shut down.
                Err(_) if getsockopt(&self.socket, sockopt::AcceptConn) != Ok(true) => return,
                // This process lacks something, such as a descriptor, which a caller may be holding.
                Err(_) if self.callers.pop_front().is_some() => {}
                Err(_) => std::thread::sleep(PAUSE),
            }
        }
    }

    fn step(&mut self) -> io::Result<()> {
        let sockets =
            self.callers.iter().map(|caller| caller.link.as_fd()).chain([self.socket.as_fd()]);
        let mut ready =
            readable(sockets, self.callers.front().map(|oldest| oldest.deadline))?.into_iter();
        let now = Instant::now();
        for mut caller in std::mem::take(&mut self.callers) {
            let goes_on = ready.next() != Some(true) || self.hear(&mut caller).is_some();
            self.callers.extend((goes_on && now < caller.deadline).then_some(caller));
        }
        for _ in 0..if ready.next() == Some(true) { ACCEPT_BATCH } else { 0 } {
            match self.socket.accept() {
                Ok((stream, from)) => {
                    let challenge = seal::challenge(self.name)?;
                    // A caller that fails here has gone.
                    let link = stream.set_nonblocking(true).and_then(|()| Link::tcp(stream));
                    let link = link.ok().filter(|link| link.send(&challenge).is_ok());
                    let deadline = Instant::now() + TIME_TO_ASK;
                    self.callers.extend(link.map(|link| Caller {
                        link,
                        from,
                        challenge,
                        received: Vec::new(),
                        deadline,
                    }));
                    self.callers.drain(..self.callers.len().saturating_sub(MOST_CALLERS));
                }
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::WouldBlock | ErrorKind::ConnectionAborted
                    ) =>
                {
                    break;
                }
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// `None` once the caller is done with.
    fn hear(&mut self, caller: &mut Caller) -> Option<()> {
        // It ends when the socket is empty, or else at the connection's end or at the limit.
        let read = (&caller.link).take(1 << 17).read_to_end(&mut caller.received);
        let is_open = read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock);
        let (nonce, request) = caller.received.split_at(caller.received.len().min(NONCE));
        let Some(&start) = request.first_chunk() else { return is_open.then_some(()) };
        if request.len() < seal::length_of(start)? {
            return is_open.then_some(());
        }
        let key = Key::new(&self.secret, &caller.challenge, nonce);
        let reply = key
            .open(Way::Request, request)
            .map(|request| key.seal(Way::Reply, &(self.answer)(caller.from, &request)));
        // A client that has gone meanwhile is found lost like any other.
        let _ = caller.link.send(&reply.unwrap_or(vec![0; size_of::<u32>()]));
        None
    }
}
