//! The engine's one port, and the options of every socket.

use crate::base::fork::NotInherited;
use crate::base::{Error, Result, os};
use socket2::{Domain, Type};
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::ops::RangeInclusive;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::Duration;

const PORT_RANGE: &str = "UCX_TCP_PORT_RANGE";
/// The kernel cuts this down to `net.core.somaxconn`.
const BACKLOG: i32 = 1 << 16;
/// The kernel keeps a silent connection to itself for this many seconds, at no cost in descriptors.
/// So a peer that makes progress only seldom still has the time to greet.
const DEFER_SECONDS: i32 = 120;
/// How often to let the kernel choose a port, which may be taken on a further address.
const FREE_CHOICES: usize = 64;
/// From Linux 6.15 on.
const TCP_RTO_MAX_MS: i32 = 44;
const LONGEST_RESEND_GAP: Duration = Duration::from_secs(120);

/// It never blocks, and no child inherits it.
pub(super) struct Socket {
    /// Before the socket, so that it is dropped first.
    _guard: NotInherited,
    socket: socket2::Socket,
}

impl Socket {
    fn of(socket: socket2::Socket) -> Self {
        Self { _guard: NotInherited::new(socket.as_raw_fd()), socket }
    }

    pub(super) fn new(address: SocketAddr) -> io::Result<Self> {
        socket2::Socket::new(Domain::for_address(address), Type::STREAM.nonblocking(), None)
            .map(Self::of)
    }

    pub(super) fn accept(&self) -> io::Result<Self> {
        self.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC).map(|(socket, _)| Self::of(socket))
    }
}

impl std::ops::Deref for Socket {
    type Target = socket2::Socket;

    #[inline]
    fn deref(&self) -> &socket2::Socket {
        &self.socket
    }
}

impl AsFd for Socket {
    #[inline]
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}

/// Keeps the kernel's pauses between resends short against `peer_timeout`, and returns how long the
/// pause after an outage of that time can be.
///
/// They must not be much shorter, since the kernel gives a connection up after fifteen of them.
pub(super) fn limit_resend_gap(socket: &Socket, peer_timeout: Duration) -> Duration {
    let gap = (peer_timeout / 6).clamp(Duration::from_secs(1), LONGEST_RESEND_GAP);
    match os::set_tcp_option(socket, TCP_RTO_MAX_MS, gap.as_millis() as i32) {
        Ok(()) => gap,
        // An older kernel doubles each pause.
        Err(_) => peer_timeout.min(LONGEST_RESEND_GAP),
    }
}

/// A connection within this host meets no congestion. BBR, where that is the default, would still
/// pace it by a timer, which can halve its rate.
pub(super) fn skip_pacing_within_the_host(socket: &Socket) {
    let ips = [socket.local_addr(), socket.peer_addr()].map(|it| Some(it.ok()?.as_socket()?.ip()));
    if ips[0] == ips[1]
        && let Err(error) = socket.set_tcp_congestion(b"reno")
    {
        log::debug!("a connection keeps the default congestion control: {error}");
    }
}

/// A range or one port, as UCX reads them. Port 0 lets the kernel choose.
fn parse_ports(text: &str) -> Option<RangeInclusive<u16>> {
    let text = Some(text.trim()).filter(|text| !text.is_empty()).unwrap_or("0");
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    Some(first.trim().parse().ok()?..=last.trim().parse().ok()?).filter(|ports| !ports.is_empty())
}

/// Listens on one port of all these addresses, and returns that port.
pub(super) fn listen(ips: &[IpAddr]) -> Result<(Vec<Socket>, u16)> {
    let text = std::env::var_os(PORT_RANGE).unwrap_or_default();
    let ports = parse_ports(&text.to_string_lossy()).ok_or_else(|| {
        Error::Invalid(format!(
            "{PORT_RANGE} is {text:?}; give a port, or a range such as 40000-40999"
        ))
    })?;
    let (first, count) = (usize::from(*ports.start()), ports.len());
    let choices = match first {
        0 if count == 1 => vec![0; FREE_CHOICES],
        // Ranks that start together begin at different ports.
        _ => (0..count)
            .map(|nth| (first + (nth + std::process::id() as usize) % count) as u16)
            .collect(),
    };
    let failed = |cause| Error::system("open the tcp lane's port", cause);
    for port in choices {
        match listen_on(ips, port) {
            Err(error)
                if matches!(error.kind(), ErrorKind::AddrInUse | ErrorKind::PermissionDenied) => {}
            outcome => return outcome.map_err(|cause| failed(cause.to_string())),
        }
    }
    Err(failed(format!("no port is free; each rank on a host needs one, so widen {PORT_RANGE}")))
}

fn listen_on(ips: &[IpAddr], mut port: u16) -> io::Result<(Vec<Socket>, u16)> {
    let mut listen = |&ip: &IpAddr| {
        let socket = Socket::new((ip, port).into())?;
        // The connections of an earlier job may linger, and a new IPv6 address is not usable at once.
        socket.set_reuse_address(true)?;
        socket.set_freebind_v4(true)?;
        os::set_tcp_option(&socket, libc::TCP_DEFER_ACCEPT, DEFER_SECONDS)?;
        socket.bind(&SocketAddr::from((ip, port)).into())?;
        socket.listen(BACKLOG)?;
        port = socket.local_addr()?.as_socket().map_or(port, |address| address.port());
        Ok(socket)
    };
    let sockets = ips.iter().map(&mut listen).collect::<io::Result<_>>()?;
    Ok((sockets, port))
}

#[cfg(test)]
mod tests {
    #[test]
    fn ports_are_read_as_people_write_them() {
        for (text, ports) in [("", 0..=0), ("5", 5..=5), (" 40000 - 40015\r\n", 40000..=40015)] {
            assert_eq!(super::parse_ports(text), Some(ports));
        }
        for text in ["9-5", "1-70000", "-5", "4,5", "any"] {
            assert_eq!(super::parse_ports(text), None, "{text}");
        }
    }
}
