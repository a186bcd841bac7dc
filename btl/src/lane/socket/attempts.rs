//! The connections whose handshake is under way: accepting, dialing, deadlines, and which of two
//! crossed dials wins.

use super::handshake::{self, ACCEPTED, Awaits, CROSSED, Handshake, Nonce, Pair, Secret, Step};
use super::inbox::{Failure, HANDED_OVER, Inbox, LISTENER, MANAGER};
use super::listener::{self, Socket, limit_resend_gap};
use super::stream::Stream;
use crate::base::descriptors::DescriptorReserve;
use crate::base::error::naming_the_limit;
use crate::base::report;
use nix::sys::epoll::{EpollEvent, EpollFlags};
use slab::Slab;
use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind, Read};
use std::net::SocketAddr;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// The most accepted connections that have not greeted yet.
const MOST_STRANGERS: usize = 64;
/// How long one of those may take. A peer whose connection is dropped dials again.
const TIME_TO_GREET: Duration = Duration::from_secs(3);
/// How long an address may stay silent before the next is tried. The kernel tries twice in it.
pub(crate) const TIME_TO_CONNECT: Duration = Duration::from_secs(2);
const LONGEST_TIME_TO_ANSWER: Duration = Duration::from_secs(600);
/// How many greetings are remembered. A replay of an older one fails only at its proof.
const MOST_GREETINGS: usize = 1 << 11;

/// A context's wish for a stream.
struct Dial {
    pair: Pair,
    secret: Secret,
    /// The best is last.
    untried: Vec<SocketAddr>,
    failure: Failure,
}

/// A connection whose handshake is under way.
struct Attempt {
    socket: Socket,
    handshake: Handshake,
    since: Instant,
    /// With the address that is being tried. `None` if the connection was accepted.
    dial: Option<(Dial, SocketAddr)>,
    /// It leaves once the connection is made.
    greeting: Option<Vec<u8>>,
}

pub(super) struct Attempts {
    engine: u64,
    secret: Secret,
    /// The service context's. Its epoll set has these sockets too.
    service: Arc<Inbox>,
    peer_timeout: Duration,
    descriptors: Arc<DescriptorReserve>,
    listeners: Vec<Socket>,
    /// Whether the listeners are left alone, for lack of descriptors.
    is_paused: bool,
    has_warned: bool,
    attempts: Slab<Attempt>,
    /// The keys of those that were accepted and have not greeted, the oldest first.
    strangers: Vec<usize>,
    /// The nonces of the true greetings so far, so that a replay is dropped at once.
    greetings: HashSet<Nonce>,
    dials: HashMap<Pair, usize>,
    /// Failures that may pass wait for the next tick, which paces the next try.
    postponed: Vec<(Pair, Failure)>,
    /// The pairs that have a stream.
    pub(super) established: HashMap<Pair, Weak<Socket>>,
    pub(super) inboxes: HashMap<u32, Arc<Inbox>>,
}

pub(super) fn random<const N: usize>() -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    getrandom::fill(&mut bytes).map_err(|cause| io::Error::other(cause.to_string()))?;
    Ok(bytes)
}

/// A handshake's message always fits a new socket.
fn send(socket: &Socket, bytes: &[u8]) -> io::Result<()> {
    let is_sent =
        bytes.is_empty() || socket.send_with_flags(bytes, libc::MSG_NOSIGNAL)? == bytes.len();
    if is_sent { Ok(()) } else { Err(ErrorKind::WriteZero.into()) }
}

impl Attempts {
    pub(super) fn new(
        (engine, secret): (u64, Secret),
        listeners: Vec<Socket>,
        service: Arc<Inbox>,
        peer_timeout: Duration,
        descriptors: Arc<DescriptorReserve>,
    ) -> io::Result<Self> {
        for (socket, index) in listeners.iter().zip(0..) {
            let event = EpollEvent::new(EpollFlags::EPOLLIN, MANAGER | LISTENER | index);
            service.epoll.add(socket, event)?;
        }
        Ok(Self {
            engine,
            secret,
            service,
            peer_timeout,
            descriptors,
            listeners,
            is_paused: false,
            has_warned: false,
            attempts: Slab::new(),
            strangers: Vec::new(),
            greetings: HashSet::new(),
            dials: HashMap::new(),
            postponed: Vec::new(),
            established: HashMap::new(),
            inboxes: HashMap::new(),
        })
    }

    /// Whether a handshake, a postponed failure or a paused listener waits for a tick.
    pub(super) fn has_deadlines(&self) -> bool {
        !self.attempts.is_empty() || !self.postponed.is_empty() || self.is_paused
    }

    /// An error is this process's own lack.
    pub(super) fn dial(
        &mut self,
        pair: Pair,
        secret: Secret,
        untried: Vec<SocketAddr>,
    ) -> io::Result<()> {
        if self.established.contains_key(&pair) || self.dials.contains_key(&pair) {
            return Ok(());
        }
        self.try_next_address(Dial { pair, secret, untried, failure: Failure::default() })
    }

    /// Returns how many things happened that concern a peer.
    pub(super) fn handle_event(&mut self, token: u64) -> usize {
        let index = (token & !(MANAGER | LISTENER)) as usize;
        if token & LISTENER == 0 { self.advance(index) } else { self.accept(index) }
    }

    pub(super) fn cancel(&mut self, is_unwanted: impl Fn(&Pair) -> bool) {
        let keys = self.dials.iter().filter(|it| is_unwanted(it.0)).map(|it| *it.1);
        Vec::from_iter(keys).into_iter().for_each(|key| self.discard(key));
    }

    pub(super) fn stop_listening(&mut self) {
        let keys = Vec::from_iter(self.attempts.iter().map(|it| it.0));
        keys.into_iter().for_each(|key| self.discard(key));
        self.listeners.drain(..).for_each(|socket| self.service.close(&socket));
    }

    fn insert(&mut self, attempt: Attempt, flags: EpollFlags) -> io::Result<usize> {
        let token = MANAGER | self.attempts.vacant_key() as u64;
        self.service.epoll.add(&attempt.socket, EpollEvent::new(flags, token))?;
        Ok(self.attempts.insert(attempt))
    }

    fn remove(&mut self, key: usize) -> Attempt {
        let attempt = self.attempts.remove(key);
        if attempt.dial.is_some() {
            self.dials.remove(&attempt.handshake.pair);
        } else {
            self.strangers.retain(|&other| other != key);
        }
        attempt
    }

    fn discard(&mut self, key: usize) {
        let attempt = self.remove(key);
        self.service.close(&attempt.socket);
    }

    fn set_paused(&mut self, is_paused: bool) {
        if std::mem::replace(&mut self.is_paused, is_paused) != is_paused {
            let flags = if is_paused { EpollFlags::empty() } else { EpollFlags::EPOLLIN };
            for (socket, index) in self.listeners.iter().zip(0..) {
                let mut event = EpollEvent::new(flags, MANAGER | LISTENER | index);
                self.service.epoll.modify(socket, &mut event).unwrap_or_else(report::error);
            }
        }
    }

    /// Drops the oldest. False if there is none.
    fn drop_a_stranger(&mut self) -> bool {
        self.strangers.first().copied().map(|key| self.discard(key)).is_some()
    }

    fn accept(&mut self, listener: usize) -> usize {
        let mut events = 0;
        for _ in 0..MOST_STRANGERS {
            if self.strangers.len() >= MOST_STRANGERS {
                self.drop_a_stranger();
            }
            match self.accept_one(listener) {
                Ok(key) => events += self.advance(key),
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(error)
                    if error.kind() == ErrorKind::ConnectionAborted || self.drop_a_stranger() => {}
                Err(error) => {
                    self.warn_once("accepted", &error);
                    self.set_paused(true);
                    break;
                }
            }
        }
        events
    }

    fn accept_one(&mut self, listener: usize) -> io::Result<usize> {
        let listener = self.listeners.get(listener).ok_or(ErrorKind::WouldBlock)?;
        let accept = || listener.accept();
        let socket = accept().or_else(|error| match error.raw_os_error() {
            // Strangers must not use the reserve up, so the caller drops any first.
            Some(libc::EMFILE) if self.strangers.is_empty() => self.descriptors.lend(accept),
            _ => Err(error),
        })?;
        let handshake = Handshake::listen(self.engine, self.secret, random()?);
        let attempt =
            Attempt { socket, handshake, since: Instant::now(), dial: None, greeting: None };
        let key = self.insert(attempt, EpollFlags::EPOLLIN)?;
        self.strangers.push(key);
        Ok(key)
    }

    /// Reports the dial's failure once no address is left. An error is this process's own lack.
    fn try_next_address(&mut self, mut dial: Dial) -> io::Result<()> {
        let pair = dial.pair;
        while let Some(address) = dial.untried.pop() {
            let socket = self.descriptors.lend(|| Socket::new(address))?;
            limit_resend_gap(&socket, self.peer_timeout);
            match socket.connect(&address.into()) {
                Err(error) if error.raw_os_error() != Some(libc::EINPROGRESS) => {
                    dial.failure.add(address, &error)
                }
                _ => {
                    let (handshake, greeting) = Handshake::dial(pair, dial.secret, random()?);
                    let (dial, greeting) = (Some((dial, address)), Some(greeting));
                    let attempt =
                        Attempt { socket, handshake, since: Instant::now(), dial, greeting };
                    let key = self.insert(attempt, EpollFlags::EPOLLOUT)?;
                    self.dials.insert(pair, key);
                    return Ok(());
                }
            }
        }
        match dial.failure.may_pass {
            true => self.postponed.push((pair, dial.failure)),
            false => self.tell(pair, Err(dial.failure)),
        }
        Ok(())
    }

    /// For this process's own lack, such as of descriptors.
    pub(super) fn postpone(&mut self, pair: Pair, error: &io::Error) {
        self.warn_once("made", error);
        self.postponed.push((pair, Failure::passing(error)));
    }

    fn warn_once(&mut self, action: &str, error: &io::Error) {
        if !std::mem::replace(&mut self.has_warned, true) {
            let cause = naming_the_limit(error.to_string());
            report::error(format_args!("a connection cannot be {action} for now: {cause}"));
        }
    }

    fn tell(&self, pair: Pair, outcome: Result<Stream, Failure>) {
        self.inboxes
            .get(&pair.local.context)
            .map(|inbox| inbox.add(pair, outcome))
            .unwrap_or_default();
    }

    /// Returns 1 if the attempt was a dial.
    fn fail(&mut self, key: usize, error: &io::Error) -> usize {
        let Attempt { socket, dial, .. } = self.remove(key);
        self.service.close(&socket);
        drop(socket);
        let Some((mut dial, address)) = dial else {
            log::debug!("a connection to the tcp lane is dropped: {error}");
            return 0;
        };
        dial.failure.add(address, error);
        let pair = dial.pair;
        self.try_next_address(dial).unwrap_or_else(|error| self.postpone(pair, &error));
        1
    }

    /// The event may be that of an earlier attempt with the same key, which does no harm.
    fn advance(&mut self, key: usize) -> usize {
        match self.attempts.contains(key).then(|| self.step(key)) {
            None => 0,
            Some(Ok(events)) => events,
            Some(Err(error))
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                0
            }
            Some(Err(error)) => self.fail(key, &error),
        }
    }

    fn step(&mut self, key: usize) -> io::Result<usize> {
        let Attempt { socket, handshake, greeting, .. } = &mut self.attempts[key];
        if let Some(bytes) = greeting {
            // This also gives the error of connecting, or says that it goes on.
            send(socket, bytes)?;
            *greeting = None;
            self.service
                .epoll
                .modify(socket, &mut EpollEvent::new(EpollFlags::EPOLLIN, MANAGER | key as u64))?;
            return Ok(1);
        }
        let mut bytes = [0; handshake::LONGEST];
        let step = match (&**socket).read(&mut bytes[..handshake.missing()])? {
            0 => return Err(io::Error::other("it has closed the connection")),
            len => handshake.handle_bytes(&bytes[..len]),
        };
        match step {
            Step::Continue(bytes) if bytes.is_empty() => return Ok(0),
            Step::Continue(bytes) => {
                if handshake.awaits == Awaits::Proof {
                    if self.greetings.len() == MOST_GREETINGS {
                        self.greetings.clear();
                    }
                    if !self.greetings.insert(handshake.dialers_nonce()) {
                        return Err(io::Error::other("it repeats a greeting"));
                    }
                    self.strangers.retain(|&other| other != key);
                }
                send(socket, &bytes)?;
            }
            Step::Refuse(bytes) => {
                send(socket, &bytes)?;
                return Err(io::Error::new(
                    ErrorKind::InvalidData,
                    "another engine has the address",
                ));
            }
            Step::Proved => self.give_verdict(key)?,
            Step::Accepted => self.hand_over(key, &[])?,
            Step::Crossed => {
                // The peer's own connection is about to arrive. Should it not, the context dials again.
                let cause = io::Error::other("it is dialing this context itself");
                self.postponed.push((handshake.pair, Failure::passing(&cause)));
                self.discard(key);
            }
        }
        Ok(1)
    }

    /// Of two dials that have both sent their proof, that of the lesser end wins. One that has not
    /// yet gives way, so a firewall that lets only one direction through does no harm.
    fn give_verdict(&mut self, key: usize) -> io::Result<()> {
        let pair = self.attempts[key].handshake.pair;
        // A context that dials itself has both ends of the connection.
        if pair.local != pair.remote {
            let ours = self.dials.get(&pair).copied();
            let has_proved =
                ours.is_some_and(|ours| self.attempts[ours].handshake.awaits == Awaits::Verdict);
            if self.established.contains_key(&pair) || has_proved && pair.local < pair.remote {
                send(&self.attempts[key].socket, &[CROSSED])?;
                self.discard(key);
                return Ok(());
            }
            self.hand_over(key, &[ACCEPTED])?;
            ours.into_iter().for_each(|ours| self.discard(ours));
            return Ok(());
        }
        self.hand_over(key, &[ACCEPTED])
    }

    /// All that can fail comes before the listener's `verdict`.
    fn hand_over(&mut self, key: usize, verdict: &[u8]) -> io::Result<()> {
        let Attempt { socket, handshake: Handshake { pair, .. }, .. } = &self.attempts[key];
        let inbox = self.inboxes.get(&pair.local.context).ok_or(ErrorKind::NotFound)?.clone();
        limit_resend_gap(socket, self.peer_timeout);
        listener::skip_pacing_within_the_host(socket);
        socket.set_tcp_nodelay(true)?;
        self.service.epoll.delete(socket)?;
        inbox.epoll.add(socket, EpollEvent::new(EpollFlags::EPOLLIN, HANDED_OVER))?;
        send(socket, verdict).inspect_err(|_| inbox.close(socket))?;
        let Attempt { socket, handshake, .. } = self.remove(key);
        let mut pair = handshake.pair;
        if pair.local == pair.remote && !verdict.is_empty() {
            // Nobody sends on this end, so it goes by a name that no context asks for.
            pair.remote.context = u32::MAX;
        }
        let stream = Stream::new(socket, handshake.masks());
        self.established.insert(pair, Arc::downgrade(&stream.socket));
        self.postponed.retain(|it| it.0 != pair);
        inbox.add(pair, Ok(stream));
        Ok(())
    }

    pub(super) fn tick(&mut self) {
        for (pair, failure) in std::mem::take(&mut self.postponed) {
            self.tell(pair, Err(failure));
        }
        let time_to_answer = (self.peer_timeout / 4).clamp(TIME_TO_CONNECT, LONGEST_TIME_TO_ANSWER);
        let is_late = |attempt: &Attempt| match attempt.handshake.awaits {
            Awaits::Greeting => attempt.since.elapsed() > TIME_TO_GREET,
            Awaits::Challenge if attempt.greeting.is_some() => {
                attempt.since.elapsed() > TIME_TO_CONNECT
            }
            // The peer may be stopped, or computing.
            Awaits::Challenge | Awaits::Proof => attempt.since.elapsed() > time_to_answer,
            Awaits::Verdict => false,
        };
        for key in Vec::from_iter(self.attempts.iter().filter(|it| is_late(it.1)).map(|it| it.0)) {
            // The delay may have been this process's own, so it reads once more before giving up.
            if self.advance(key) == 0 && self.attempts.get(key).is_some_and(is_late) {
                self.fail(key, &ErrorKind::TimedOut.into());
            }
        }
        self.set_paused(false);
    }
}
