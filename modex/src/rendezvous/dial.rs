//! How a rank reaches rank 0, and waits for the job to start.

use std::io::{self, ErrorKind, Read};
use std::net::{SocketAddr, TcpStream, ToSocketAddrs};
use std::time::{Duration, Instant};

use nix::sys::socket::{setsockopt, sockopt};

use super::frame::Frame;
use super::handshake::{self, Challenge, DENIED};
use super::link::Link;
use super::settings::Settings;
use crate::{Error, Result};

const FIRST_PAUSE: Duration = Duration::from_millis(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// So that one dead address of a name does not use up the time for the others.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// Rank 0 should time out first, because it knows who is missing.
const VERDICT_SLACK: Duration = Duration::from_secs(5);

/// Returns when every rank has arrived.
pub fn rank_0(settings: &Settings) -> Result<Link> {
    let link = get_admitted(settings)?;
    let patience = settings.timeout + VERDICT_SLACK;
    let why = match Frame::read(link.until(Instant::now() + patience)) {
        Ok(Frame::Start) => return Ok(link),
        Ok(Frame::Failed(why)) => why,
        Err(error) if error.kind() == ErrorKind::TimedOut => format!(
            "rank 0 did not start the job within {patience:?}; give every rank the same time-out"
        ),
        _ => "rank 0 left before the job started; look in its output for the cause".into(),
    };
    Err(Error::Rendezvous(why))
}

/// Keeps trying: rank 0, and even its name, may come up later than we do.
fn get_admitted(settings: &Settings) -> Result<Link> {
    let Settings { address, timeout, .. } = settings;
    let deadline = Instant::now() + *timeout;
    let mut pause = FIRST_PAUSE;
    loop {
        let attempt = connect(address, deadline).and_then(|link| prove(link, settings, deadline));
        match attempt {
            Ok(verdict) => return verdict,
            Err(error) if Instant::now() + pause >= deadline => {
                return Err(Error::Rendezvous(format!(
                    "rank 0 did not answer at {address} within {timeout:?} ({error}); check that \
                     it was started and that this host can reach it, or raise the time-out"
                )));
            }
            Err(_) => std::thread::sleep(pause),
        }
        pause = LONGEST_PAUSE.min(pause * 2);
    }
}

fn connect(address: &str, deadline: Instant) -> io::Result<Link> {
    let mut outcome = Err(ErrorKind::AddrNotAvailable.into());
    for address in address.to_socket_addrs()? {
        outcome = outcome.or_else(|_| connect_to(address, deadline));
    }
    outcome
}

pub(crate) fn connect_to(address: SocketAddr, deadline: Instant) -> io::Result<Link> {
    let left = deadline.saturating_duration_since(Instant::now());
    let stream = TcpStream::connect_timeout(&address, left.clamp(FIRST_PAUSE, CONNECT_TIMEOUT))?;
    // With nobody listening, TCP may connect us to ourselves. A reset frees the port at once.
    if stream.local_addr()? == stream.peer_addr()? {
        setsockopt(&stream, sockopt::Linger, &libc::linger { l_onoff: 1, l_linger: 0 })?;
        return Err(ErrorKind::ConnectionRefused.into());
    }
    Link::tcp(stream)
}

/// The outer error is worth another try, and the inner one is final.
fn prove(link: Link, settings: &Settings, deadline: Instant) -> io::Result<Result<Link>> {
    let Settings { address, rank, size, secret, .. } = settings;
    let refuse = |why: &str| Ok(Err(Error::Rendezvous(format!("the listener at {address} {why}"))));

    let mut challenge = Challenge::default();
    link.until(deadline).read_exact(&mut challenge)?;
    if !handshake::is_ours(&challenge) {
        return refuse("is not a rank 0 of this release of ferry; check the address and port");
    }
    let claim = handshake::claim(secret, &challenge, *rank, *size)?;
    link.send(&claim)?;
    let mut answer = DENIED;
    link.until(deadline).read_exact(&mut answer)?;
    if !handshake::check_answer(secret, &challenge, &claim, &answer) {
        return refuse(
            "does not share our secret; give every rank the same FERRY_SECRET, and each job its own port",
        );
    }
    Ok(Ok(link))
}
