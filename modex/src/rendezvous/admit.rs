//! Rank 0's door: lets in the job's ranks, and nobody else.
//!
//! Nothing here waits for one caller. Reads follow `poll`, and what we write fits any socket.

use std::collections::{BTreeMap, VecDeque};
use std::io::{self, ErrorKind, Read};
use std::net::TcpListener;
use std::os::fd::AsFd;
use std::time::Instant;

use nix::sys::socket::{Backlog, listen};

use super::cannot;
use super::frame::Frame;
use super::handshake::{self, Challenge, Claim, DENIED, Verified};
use super::link::{Link, readable};
use super::settings::Settings;
use crate::{Error, Result};

/// Callers held beyond one for each missing rank. Past that the oldest goes; a rank dials again.
const SPARE_CALLERS: usize = 64;
/// Accepted between looks at the other sockets, so that a flood cannot push a rank out unheard.
const ACCEPT_BATCH: usize = 16;
const MAX_NAMED: usize = 16;

/// The links to ranks 1 and up, in order.
pub fn everyone(settings: &Settings) -> Result<Vec<Link>> {
    let listener = bind(&settings.address)
        .map_err(|error| cannot(&format!("listen on {}", settings.address), error))?;
    let mut door = Door {
        settings,
        listener,
        callers: VecDeque::new(),
        ranks: BTreeMap::new(),
        last_refusal: None,
    };
    let outcome = door.wait();
    // Closed before any rank goes on, so that none dials this listener for its next job.
    drop(door.listener);
    if let Err(Error::Rendezvous(why)) = &outcome {
        let frame = Frame::Failed(why.clone()).encode();
        door.ranks.values().for_each(|link| drop(link.send(&frame)));
    }
    outcome.map(|()| door.ranks.into_values().collect())
}

fn bind(address: &str) -> io::Result<TcpListener> {
    let listener = TcpListener::bind(address)?;
    listener.set_nonblocking(true)?;
    // All ranks dial at once, and one that finds the queue full loses a second.
    listen(&listener, Backlog::MAXCONN)?;
    Ok(listener)
}

struct Door<'a> {
    settings: &'a Settings,
    listener: TcpListener,
    /// Oldest first.
    callers: VecDeque<Caller>,
    ranks: BTreeMap<u32, Link>,
    last_refusal: Option<String>,
}

/// A connection that has yet to prove itself.
struct Caller {
    link: Link,
    challenge: Challenge,
    claim: Claim,
    received: usize,
}

impl Door<'_> {
    fn missing(&self) -> usize {
        self.settings.size as usize - 1 - self.ranks.len()
    }

    fn wait(&mut self) -> Result<()> {
        let deadline = Instant::now() + self.settings.timeout;
        while self.missing() > 0 {
            if Instant::now() >= deadline {
                return Err(self.timed_out());
            }
            self.step(deadline).map_err(|error| cannot("admit the ranks at rank 0", error))?;
        }
        Ok(())
    }

    fn step(&mut self, deadline: Instant) -> io::Result<()> {
        let links = self.ranks.values().chain(self.callers.iter().map(|caller| &caller.link));
        let fds = links.map(Link::as_fd).chain([self.listener.as_fd()]);
        let mut ready = readable(fds, Some(deadline))?.into_iter();
        let mut next_is_ready = || ready.next() == Some(true);

        // An admitted rank is silent, so this one has died. Its place is free again.
        self.ranks.retain(|_, _| !next_is_ready());
        for caller in std::mem::take(&mut self.callers) {
            if next_is_ready() {
                self.hear(caller);
            } else {
                self.callers.push_back(caller);
            }
        }
        if next_is_ready() && self.missing() > 0 {
            self.accept()?;
        }
        Ok(())
    }

    fn accept(&mut self) -> io::Result<()> {
        for attempt in 0..ACCEPT_BATCH {
            let stream = match self.listener.accept() {
                Ok((stream, _)) => stream,
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                // The kernel says this even with nobody waiting, so only the first try counts.
                Err(error) if matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE)) => {
                    if attempt == 0 && self.callers.pop_front().is_none() {
                        return Err(error);
                    }
                    break;
                }
                // The other errors belong to one connection.
                Err(_) => continue,
            };
            let challenge = handshake::challenge()?;
            if let Ok(link) = Link::tcp(stream)
                && link.send(&challenge).is_ok()
            {
                let claim = [0; size_of::<Claim>()];
                self.callers.push_back(Caller { link, challenge, claim, received: 0 });
            }
            if self.callers.len() > self.missing() + SPARE_CALLERS {
                self.callers.pop_front();
            }
        }
        Ok(())
    }

    fn hear(&mut self, mut caller: Caller) {
        match (&caller.link).read(&mut caller.claim[caller.received..]) {
            Ok(len @ 1..) => caller.received += len,
            _ => return,
        }
        if caller.received < caller.claim.len() {
            return self.callers.push_back(caller);
        }
        // A failed send means that the caller has gone, which the next `poll` will show.
        match handshake::check_claim(&self.settings.secret, &caller.challenge, &caller.claim) {
            Some(verified) => {
                let _ = caller.link.send(&verified.answer);
                if let Some(why) = self.objection(&verified) {
                    let _ = caller.link.send(&Frame::Failed(why.clone()).encode());
                    self.last_refusal = Some(why);
                } else {
                    self.ranks.insert(verified.rank, caller.link);
                }
            }
            None => {
                let _ = caller.link.send(&DENIED);
                self.last_refusal.get_or_insert("it did not know the job's secret".into());
            }
        }
    }

    fn objection(&self, &Verified { rank, size, .. }: &Verified) -> Option<String> {
        let ours = self.settings.size;
        if size != ours {
            Some(format!(
                "rank {rank} has size {size} and rank 0 has {ours}; give every rank the same size"
            ))
        } else if !(1..size).contains(&rank) || self.ranks.contains_key(&rank) {
            Some(format!("rank {rank} is taken; give each process a rank of its own"))
        } else {
            None
        }
    }

    fn timed_out(&self) -> Error {
        let Settings { address, size, timeout, .. } = self.settings;
        let absent = (1..*size).filter(|rank| !self.ranks.contains_key(rank));
        let named = Vec::from_iter(absent.take(MAX_NAMED).map(|rank| rank.to_string())).join(", ");
        let who = match self.missing() {
            1 => format!("rank {named}"),
            ..=MAX_NAMED => format!("ranks {named}"),
            count => format!("ranks {named} and {} more", count - MAX_NAMED),
        };
        let refusal = (self.last_refusal.as_ref())
            .map(|why| format!(" (a caller was turned away: {why})"))
            .unwrap_or_default();
        Error::Rendezvous(format!(
            "{who} of {size} did not arrive at {address} within {timeout:?}{refusal}; \
             check that each was started and can reach that address, or raise the time-out"
        ))
    }
}
