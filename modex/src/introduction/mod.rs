//! Two processes that share a secret trade one request and one reply, at a host and port.

mod seal;
mod server;

use std::io::{self, ErrorKind, Read};
use std::net::{SocketAddr, ToSocketAddrs};
use std::time::{Duration, Instant};

use crate::rendezvous::dial::connect_to;
use crate::rendezvous::link::Link;
use crate::{Error, Result};
use seal::{Challenge, Key, Way};
pub use server::Server;

/// Stands in for no deadline.
const A_YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
/// A listener that is flooded drops its oldest callers, so a client calls this often.
const TRIES: usize = 8;

/// A secret is often read from a file, whose line end is no part of it.
fn tidy(secret: &str) -> Result<&str> {
    Some(secret.trim_start_matches('\u{feff}').trim())
        .filter(|secret| !secret.is_empty())
        .ok_or_else(|| {
            Error::Introduction(
                "the secret is empty; give both sides the same long, random text".into(),
            )
        })
}

/// Sends the listener at `address` what `request` makes of that one's name. Returns the address that
/// has answered, and the reply.
pub fn call(
    address: impl ToSocketAddrs,
    secret: &str,
    deadline: Option<Instant>,
    request: impl Fn(u64) -> Vec<u8>,
) -> Result<(SocketAddr, Vec<u8>)> {
    let (secret, deadline) = (tidy(secret)?, deadline.unwrap_or_else(|| Instant::now() + A_YEAR));
    let addresses = address.to_socket_addrs();
    let addresses = addresses.map_err(|error| {
        Error::Introduction(format!("cannot find the listener: {error}; give HOST:PORT"))
    })?;
    let mut failures = Vec::new();
    for address in addresses {
        let mut tries = std::iter::repeat_with(|| {
            exchange(&connect_to(address, deadline)?, secret, deadline, &request)
        });
        let is_final = |outcome: &io::Result<_>| {
            !outcome.as_ref().is_err_and(|it| {
                matches!(
                    it.kind(),
                    ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset | ErrorKind::BrokenPipe
                )
            })
        };
        match tries.by_ref().take(TRIES).find(is_final) {
            Some(Ok(reply)) => return Ok((address, reply)),
            Some(Err(error)) => failures.push(format!("{address}: {error}")),
            None => failures.push(format!("{address}: it hangs up")),
        }
    }
    Err(Error::Introduction(format!("cannot connect to {}", failures.join("; "))))
}

fn exchange(
    link: &Link,
    secret: &str,
    deadline: Instant,
    request: impl Fn(u64) -> Vec<u8>,
) -> io::Result<Vec<u8>> {
    let (mut reader, mut challenge, mut start) =
        (link.until(deadline), Challenge::default(), [0; 4]);
    reader.read_exact(&mut challenge)?;
    let name = seal::name_in(&challenge).ok_or_else(|| {
        io::Error::other("it is no listener of this release of ferry; check the host and the port")
    })?;
    let nonce = seal::nonce()?;
    let key = Key::new(secret, &challenge, &nonce);
    link.send(&[&nonce[..], &key.seal(Way::Request, &request(name))].concat())?;
    reader.read_exact(&mut start)?;
    let mut reply = start.to_vec();
    reply.resize(seal::length_of(start).unwrap_or(start.len()), 0);
    reader.read_exact(&mut reply[start.len()..])?;
    key.open(Way::Reply, &reply)
        .ok_or_else(|| io::Error::other("it has another secret; give both sides the same"))
}
