//! The connection manager: it accepts and dials for all contexts of an engine.
//!
//! The service context drives it, so a handshake goes on while the context that it is for computes.
//! Both ends of a pair may dial at once. Only one of the two connections becomes their stream.

use super::address::OwnAddresses;
use super::handshake::{self, ACCEPTED, Awaits, CROSSED, Handshake, Nonce, Pair, Secret, Step};
use super::listener::{self, Socket, limit_resend_gap};
use super::stream::{Remainder, Stream};
use crate::base::descriptors::DescriptorReserve;
use crate::base::error::naming_the_limit;
use crate::base::{Error, Result, report};
use crate::lane::Lane;
use nix::sys::epoll::{Epoll, EpollCreateFlags, EpollEvent, EpollFlags};
use parking_lot::Mutex;
use slab::Slab;
use std::collections::{HashMap, HashSet};
use std::io::{self, ErrorKind, Read};
use std::net::{Shutdown, SocketAddr};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

/// An epoll token with this bit is the manager's. Without the next one, it names a handshake.
pub(super) const MANAGER: u64 = 1 << 63;
const LISTENER: u64 = 1 << 62;
/// The token of a stream that its context has not taken yet.
pub(super) const HANDED_OVER: u64 = LISTENER;

/// The most accepted connections that have not greeted yet.
const MOST_STRANGERS: usize = 64;
/// How long one of those may take. A peer whose connection is dropped dials again.
const TIME_TO_GREET: Duration = Duration::from_secs(3);
/// How long an address may stay silent before the next is tried. The kernel tries twice in it.
pub(crate) const TIME_TO_CONNECT: Duration = Duration::from_secs(2);
const LONGEST_TIME_TO_ANSWER: Duration = Duration::from_secs(600);
/// How many greetings are remembered. A replay of an older one fails only at its proof.
const MOST_GREETINGS: usize = 1 << 16;

/// Why no address of a peer's device has led to a stream.
#[derive(Default)]
pub(super) struct Failure {
    pub(super) cause: String,
    /// Whether one of them may work later, as when a link is down.
    pub(super) may_pass: bool,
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

    fn add(&self, pair: Pair, outcome: Result<Stream, Failure>) {
        let mut news = self.news.lock();
        news.push((pair, outcome));
        self.has_news.store(true, Release);
    }
}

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

#[derive(Default)]
struct State {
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
    established: HashSet<Pair>,
    inboxes: HashMap<u32, Arc<Inbox>>,
}

pub(crate) struct Manager {
    pub(super) engine: u64,
    pub(super) secret: Secret,
    pub(super) port: u16,
    pub(super) own_addresses: OwnAddresses,
    /// The service context's. Its epoll set has the manager's sockets too.
    pub(super) service: Arc<Inbox>,
    peer_timeout: Duration,
    /// How long after the end of an outage the kernel may wait before it sends again.
    pub(crate) resend_gap: Duration,
    descriptors: Arc<DescriptorReserve>,
    state: Mutex<State>,
    has_deadlines: AtomicBool,
    remainders: Mutex<Vec<Weak<Remainder>>>,
}

fn random<const N: usize>() -> io::Result<[u8; N]> {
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

impl Manager {
    /// Listens on the devices of the lanes that need it, if there are any.
    pub(crate) fn open(
        lanes: &[Lane],
        engine: u64,
        peer_timeout: Option<Duration>,
        descriptors: Arc<DescriptorReserve>,
    ) -> Result<Option<Arc<Self>>> {
        let mut ips =
            Vec::from_iter(lanes.iter().filter_map(Lane::socket_device).flat_map(|it| it.ips()));
        ips.sort_unstable();
        ips.dedup();
        if ips.is_empty() {
            return Ok(None);
        }
        let (listeners, port) = listener::listen(&ips)?;
        let peer_timeout = peer_timeout.unwrap_or(Duration::MAX);
        let open = || {
            let service = Inbox::new()?;
            for (socket, index) in listeners.iter().zip(0..) {
                service.epoll.add(
                    socket,
                    EpollEvent::new(EpollFlags::EPOLLIN, MANAGER | LISTENER | index),
                )?;
            }
            io::Result::Ok(Self {
                engine,
                secret: random()?,
                port,
                own_addresses: OwnAddresses::list()?,
                service,
                peer_timeout,
                resend_gap: limit_resend_gap(&listeners[0], peer_timeout),
                descriptors,
                state: State { listeners, ..State::default() }.into(),
                has_deadlines: false.into(),
                remainders: Mutex::default(),
            })
        };
        open()
            .map(|it| Some(Arc::new(it)))
            .map_err(|cause| Error::system("open the tcp lane", cause))
    }

    fn at_work<T>(&self, work: impl FnOnce(&mut Work<'_>) -> T) -> T {
        let state = &mut *self.state.lock();
        let outcome = work(&mut Work { manager: self, state });
        self.has_deadlines.store(
            !state.attempts.is_empty() || !state.postponed.is_empty() || state.is_paused,
            Release,
        );
        outcome
    }

    pub(super) fn add_context(&self, context: u32, inbox: Arc<Inbox>) {
        self.state.lock().inboxes.insert(context, inbox);
    }

    /// The pair's stream, or a failure, will come to its inbox. An error is this process's own lack.
    pub(super) fn dial(
        &self,
        pair: Pair,
        secret: Secret,
        untried: Vec<SocketAddr>,
    ) -> io::Result<()> {
        self.at_work(|work| {
            if work.state.established.contains(&pair) || work.state.dials.contains_key(&pair) {
                return Ok(());
            }
            work.try_next_address(Dial { pair, secret, untried, failure: Failure::default() })
        })
    }

    /// As [`Self::dial`], with any error going to the inbox.
    pub(super) fn dial_again(&self, pair: Pair, secret: Secret, untried: Vec<SocketAddr>) {
        self.dial(pair, secret, untried)
            .unwrap_or_else(|error| self.at_work(|work| work.postpone(pair, &error)));
    }

    /// Returns how many things happened that concern a peer.
    #[cold]
    pub(super) fn handle_event(&self, token: u64) -> usize {
        let index = (token & !(MANAGER | LISTENER)) as usize;
        self.at_work(
            |work| if token & LISTENER == 0 { work.advance(index) } else { work.accept(index) },
        )
    }

    /// Whether a handshake, a postponed failure or a paused listener waits for a tick.
    #[inline]
    pub(super) fn has_deadlines(&self) -> bool {
        self.has_deadlines.load(Acquire)
    }

    /// Called a few times a second.
    pub(super) fn tick(&self) {
        // A remainder whose write fails is left to its context, which meets the same error.
        let is_unsent =
            |it: &Weak<Remainder>| it.upgrade().is_some_and(|it| matches!(it.write(), Ok(false)));
        self.remainders.lock().retain(is_unsent);
        self.at_work(|work| work.tick());
    }

    /// Writes the remainder at each tick, in case its context makes no more progress.
    pub(super) fn watch(&self, remainder: &Arc<Remainder>) {
        self.remainders.lock().push(Arc::downgrade(remainder));
    }

    pub(super) fn handle_closed(&self, pair: Pair) {
        self.state.lock().established.remove(&pair);
    }

    /// Ends the dials of the pairs that are `unwanted`.
    pub(super) fn cancel(&self, is_unwanted: impl Fn(&Pair) -> bool) {
        self.at_work(|work| {
            let keys = work.state.dials.iter().filter(|it| is_unwanted(it.0)).map(|it| *it.1);
            Vec::from_iter(keys).into_iter().for_each(|key| work.discard(key));
        });
    }

    /// Closing the service context ends all listening.
    pub(super) fn remove_context(&self, context: u32, is_service: bool) {
        self.cancel(|pair| pair.local.context == context);
        self.at_work(|work| {
            work.state.inboxes.remove(&context);
            if is_service {
                Vec::from_iter(work.state.attempts.iter().map(|it| it.0))
                    .into_iter()
                    .for_each(|key| work.discard(key));
                work.state.listeners.drain(..).for_each(|socket| self.service.close(&socket));
            }
        });
    }
}

/// The manager with its state locked.
struct Work<'a> {
    manager: &'a Manager,
    state: &'a mut State,
}

impl Work<'_> {
    fn insert(&mut self, attempt: Attempt, flags: EpollFlags) -> io::Result<usize> {
        let token = MANAGER | self.state.attempts.vacant_key() as u64;
        self.manager.service.epoll.add(&attempt.socket, EpollEvent::new(flags, token))?;
        Ok(self.state.attempts.insert(attempt))
    }

    fn remove(&mut self, key: usize) -> Attempt {
        let attempt = self.state.attempts.remove(key);
        if attempt.dial.is_some() {
            self.state.dials.remove(&attempt.handshake.pair);
        } else {
            self.state.strangers.retain(|&other| other != key);
        }
        attempt
    }

    fn discard(&mut self, key: usize) {
        let attempt = self.remove(key);
        self.manager.service.close(&attempt.socket);
    }

    fn set_paused(&mut self, is_paused: bool) {
        if std::mem::replace(&mut self.state.is_paused, is_paused) != is_paused {
            let flags = if is_paused { EpollFlags::empty() } else { EpollFlags::EPOLLIN };
            for (socket, index) in self.state.listeners.iter().zip(0..) {
                let mut event = EpollEvent::new(flags, MANAGER | LISTENER | index);
                self.manager.service.epoll.modify(socket, &mut event).unwrap_or_else(report::error);
            }
        }
    }

    /// Drops the oldest. False if there is none.
    fn drop_a_stranger(&mut self) -> bool {
        self.state.strangers.first().copied().map(|key| self.discard(key)).is_some()
    }

    fn accept(&mut self, listener: usize) -> usize {
        let mut events = 0;
        for _ in 0..MOST_STRANGERS {
            if self.state.strangers.len() >= MOST_STRANGERS {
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
        let listener = self.state.listeners.get(listener).ok_or(ErrorKind::WouldBlock)?;
        let accept = || listener.accept();
        let socket = accept().or_else(|error| match error.raw_os_error() {
            // Strangers must not use the reserve up, so the caller drops any first.
            Some(libc::EMFILE) if self.state.strangers.is_empty() => {
                self.manager.descriptors.lend(accept)
            }
            _ => Err(error),
        })?;
        let handshake = Handshake::listen(self.manager.engine, self.manager.secret, random()?);
        let attempt =
            Attempt { socket, handshake, since: Instant::now(), dial: None, greeting: None };
        let key = self.insert(attempt, EpollFlags::EPOLLIN)?;
        self.state.strangers.push(key);
        Ok(key)
    }

    /// Reports the dial's failure once no address is left. An error is this process's own lack.
    fn try_next_address(&mut self, mut dial: Dial) -> io::Result<()> {
        let pair = dial.pair;
        while let Some(address) = dial.untried.pop() {
            let socket = self.manager.descriptors.lend(|| Socket::new(address))?;
            limit_resend_gap(&socket, self.manager.peer_timeout);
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
                    self.state.dials.insert(pair, key);
                    return Ok(());
                }
            }
        }
        match dial.failure.may_pass {
            true => self.state.postponed.push((pair, dial.failure)),
            false => self.tell(pair, Err(dial.failure)),
        }
        Ok(())
    }

    /// For this process's own lack, such as of descriptors.
    fn postpone(&mut self, pair: Pair, error: &io::Error) {
        self.warn_once("made", error);
        self.state.postponed.push((pair, Failure::passing(error)));
    }

    fn warn_once(&mut self, action: &str, error: &io::Error) {
        if !std::mem::replace(&mut self.state.has_warned, true) {
            let cause = naming_the_limit(error.to_string());
            report::error(format_args!("a connection cannot be {action} for now: {cause}"));
        }
    }

    fn tell(&self, pair: Pair, outcome: Result<Stream, Failure>) {
        self.state
            .inboxes
            .get(&pair.local.context)
            .map(|inbox| inbox.add(pair, outcome))
            .unwrap_or_default();
    }

    /// Returns 1 if the attempt was a dial.
    fn fail(&mut self, key: usize, error: &io::Error) -> usize {
        let Attempt { socket, dial, .. } = self.remove(key);
        self.manager.service.close(&socket);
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
        match self.state.attempts.contains(key).then(|| self.step(key)) {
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
        let Attempt { socket, handshake, greeting, .. } = &mut self.state.attempts[key];
        if let Some(bytes) = greeting {
            // This also gives the error of connecting, or says that it goes on.
            send(socket, bytes)?;
            *greeting = None;
            self.manager
                .service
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
                    if self.state.greetings.len() == MOST_GREETINGS {
                        self.state.greetings.clear();
                    }
                    if !self.state.greetings.insert(handshake.dialers_nonce()) {
                        return Err(io::Error::other("it repeats a greeting"));
                    }
                    self.state.strangers.retain(|&other| other != key);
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
                self.state.postponed.push((handshake.pair, Failure::passing(&cause)));
                self.discard(key);
            }
        }
        Ok(1)
    }

    /// Of two dials that have both sent their proof, that of the lesser end wins. One that has not
    /// yet gives way, so a firewall that lets only one direction through does no harm.
    fn give_verdict(&mut self, key: usize) -> io::Result<()> {
        let pair = self.state.attempts[key].handshake.pair;
        // A context that dials itself has both ends of the connection.
        if pair.local != pair.remote {
            let ours = self.state.dials.get(&pair).copied();
            let has_proved = ours
                .is_some_and(|ours| self.state.attempts[ours].handshake.awaits == Awaits::Verdict);
            if self.state.established.contains(&pair) || has_proved && pair.local < pair.remote {
                send(&self.state.attempts[key].socket, &[CROSSED])?;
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
        let Attempt { socket, handshake: Handshake { pair, .. }, .. } = &self.state.attempts[key];
        let inbox = self.state.inboxes.get(&pair.local.context).ok_or(ErrorKind::NotFound)?.clone();
        limit_resend_gap(socket, self.manager.peer_timeout);
        listener::skip_pacing_within_the_host(socket);
        socket.set_tcp_nodelay(true)?;
        self.manager.service.epoll.delete(socket)?;
        inbox.epoll.add(socket, EpollEvent::new(EpollFlags::EPOLLIN, HANDED_OVER))?;
        send(socket, verdict).inspect_err(|_| inbox.close(socket))?;
        let Attempt { socket, handshake, .. } = self.remove(key);
        let mut pair = handshake.pair;
        if pair.local == pair.remote && !verdict.is_empty() {
            // Nobody sends on this end, so it goes by a name that no context asks for.
            pair.remote.context = u32::MAX;
        }
        self.state.established.insert(pair);
        self.state.postponed.retain(|it| it.0 != pair);
        inbox.add(pair, Ok(Stream::new(socket, handshake.masks())));
        Ok(())
    }

    fn tick(&mut self) {
        for (pair, failure) in std::mem::take(&mut self.state.postponed) {
            self.tell(pair, Err(failure));
        }
        let time_to_answer =
            (self.manager.peer_timeout / 4).clamp(TIME_TO_CONNECT, LONGEST_TIME_TO_ANSWER);
        let is_late = |attempt: &Attempt| match attempt.handshake.awaits {
            Awaits::Greeting => attempt.since.elapsed() > TIME_TO_GREET,
            Awaits::Challenge if attempt.greeting.is_some() => {
                attempt.since.elapsed() > TIME_TO_CONNECT
            }
            // The peer may be stopped, or computing.
            Awaits::Challenge | Awaits::Proof => attempt.since.elapsed() > time_to_answer,
            Awaits::Verdict => false,
        };
        for key in
            Vec::from_iter(self.state.attempts.iter().filter(|it| is_late(it.1)).map(|it| it.0))
        {
            // The delay may have been this process's own, so it reads once more before giving up.
            if self.advance(key) == 0 && self.state.attempts.get(key).is_some_and(is_late) {
                self.fail(key, &ErrorKind::TimedOut.into());
            }
        }
        self.set_paused(false);
    }
}

impl Failure {
    fn passing(error: &io::Error) -> Self {
        Self { cause: error.to_string(), may_pass: true }
    }

    fn add(&mut self, address: SocketAddr, error: &io::Error) {
        use ErrorKind::{ConnectionRefused, InvalidData, PermissionDenied};
        self.may_pass |=
            !matches!(error.kind(), ConnectionRefused | InvalidData | PermissionDenied);
        self.cause +=
            &format!("{}{address}: {error}", if self.cause.is_empty() { "" } else { "; " });
    }
}
