//! How the connection manager hands a context its streams, and the dials that have failed.

use super::handshake::Pair;
use super::listener::Socket;
use super::stream::Stream;
use nix::sys::epoll::{Epoll, EpollCreateFlags};
use parking_lot::Mutex;
use std::io::{self, ErrorKind};
use std::net::{Shutdown, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

/// An epoll token with this bit is the manager's. Without the next one, it names a handshake.
pub(super) const MANAGER: u64 = 1 << 63;
pub(super) const LISTENER: u64 = 1 << 62;
/// The token of a stream that its context has not taken yet.
pub(super) const HANDED_OVER: u64 = LISTENER;

/// Why no address of a peer's device has led to a stream.
#[derive(Default)]
pub(super) struct Failure {
    pub(super) cause: String,
    /// Whether one of them may work later, as when a link is down.
    pub(super) may_pass: bool,
}

impl Failure {
    pub(super) fn passing(error: &io::Error) -> Self {
        Self { cause: error.to_string(), may_pass: true }
    }

    pub(super) fn add(&mut self, address: SocketAddr, error: &io::Error) {
        use ErrorKind::{ConnectionRefused, InvalidData, PermissionDenied};
        self.may_pass |=
            !matches!(error.kind(), ConnectionRefused | InvalidData | PermissionDenied);
        self.cause +=
            &format!("{}{address}: {error}", if self.cause.is_empty() { "" } else { "; " });
    }
}

/// Where a context gets its streams.
pub(super) struct Inbox {
    pub(super) epoll: Epoll,
    has_news: AtomicBool,
    news: Mutex<Vec<(Pair, Result<Stream, Failure>)>>,
}

impl Inbox {
    pub(super) fn new() -> io::Result<Arc<Self>> {
        let epoll = Epoll::new(EpollCreateFlags::EPOLL_CLOEXEC)?;
        Ok(Arc::new(Self { epoll, has_news: false.into(), news: Mutex::default() }))
    }

    #[inline]
    pub(super) fn has_news(&self) -> bool {
        self.has_news.load(Acquire)
    }

    pub(super) fn take(&self) -> Vec<(Pair, Result<Stream, Failure>)> {
        let mut news = self.news.lock();
        self.has_news.store(false, Release);
        std::mem::take(&mut news)
    }

    /// A forked child may hold a copy of the descriptor, so closing that alone would not be enough.
    pub(super) fn close(&self, socket: &Socket) {
        // Each fails only if there is nothing left to end.
        let _ = (self.epoll.delete(socket), socket.shutdown(Shutdown::Both));
    }

    pub(super) fn add(&self, pair: Pair, outcome: Result<Stream, Failure>) {
        let mut news = self.news.lock();
        news.push((pair, outcome));
        self.has_news.store(true, Release);
    }
}
