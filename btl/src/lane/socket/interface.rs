//! One context's streams. Only those that have something to read or to write cost a poll anything.

use super::address::{Destination, Device, Location};
use super::framing::{MASKED, NOTICE};
use super::handshake::{End, Pair, Secret};
use super::inbox::{Failure, HANDED_OVER, Inbox, MANAGER};
use super::manager::Manager;
use super::poller::{Activity, EVENTS_AT_ONCE, Poller};
use super::stream::{Outgoing, Sent, Stream};
use crate::base::bytes::Span;
use crate::base::descriptors::SPARE_FOR_CONNECTIONS;
use crate::base::error::naming_the_limit;
use crate::base::{SERVICE, os};
use crate::lane::{Address, ConnectionId, Event, Receiver, Status, Token};
use crate::wire::{Kind, Word};
use nix::sys::epoll::{EpollEvent, EpollFlags};
use slab::Slab;
use std::collections::{BTreeSet, HashMap, VecDeque};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::fd::RawFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

const TICK: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct StreamId(usize);

enum State {
    /// With what it takes to dial again.
    Dialing(Secret, Vec<SocketAddr>),
    Open(Stream),
    Broken,
}

struct Entry {
    pair: Pair,
    /// The connections that send on it. A stream that the peer has made may have none.
    users: usize,
    state: State,
    activity: Activity,
    since: Instant,
}

impl Entry {
    fn new(pair: Pair, state: State) -> Self {
        Self { pair, users: 0, state, activity: Activity::default(), since: Instant::now() }
    }

    fn stream(&self) -> Option<&Stream> {
        if let State::Open(stream) = &self.state { Some(stream) } else { None }
    }
}

/// What a stream is watched for.
fn interest(key: usize, stream: &Stream) -> EpollEvent {
    let room = if stream.unsent.is_some() { EpollFlags::EPOLLOUT } else { EpollFlags::empty() };
    EpollEvent::new(EpollFlags::EPOLLIN | room, key as u64)
}

pub(crate) struct Sockets {
    manager: Arc<Manager>,
    poller: Poller,
    context: u32,
    entries: Slab<Entry>,
    /// Those that are not broken.
    by_pair: HashMap<Pair, usize>,
    dialing: usize,
    /// Those whose socket is full.
    full: BTreeSet<usize>,
    /// Those whose failure may pass. They dial again unless their event makes the user close them.
    to_dial_again: Vec<Pair>,
    events: VecDeque<Event>,
    /// Those of a NIC's wire-up that have come.
    pub(crate) notices: Vec<Vec<u8>>,
    spare_buffer: Vec<u8>,
    last_tick: Instant,
    /// Beside a NIC, the rounds since the last poll while there is no stream.
    skipped: Option<u8>,
}

impl Sockets {
    pub(crate) fn open(
        manager: &Arc<Manager>,
        context: usize,
        is_fallback: bool,
    ) -> io::Result<Self> {
        os::check_spare_descriptors(SPARE_FOR_CONNECTIONS)?;
        let inbox = if context == SERVICE { manager.service.clone() } else { Inbox::new()? };
        let poller = Poller::new(inbox.clone())?;
        manager.add_context(context as u32, inbox);
        Ok(Self {
            manager: manager.clone(),
            poller,
            context: context as u32,
            entries: Slab::new(),
            by_pair: HashMap::new(),
            dialing: 0,
            full: BTreeSet::new(),
            to_dial_again: Vec::new(),
            events: VecDeque::new(),
            notices: Vec::new(),
            spare_buffer: Vec::new(),
            last_tick: Instant::now(),
            skipped: is_fallback.then_some(0),
        })
    }

    fn is_service(&self) -> bool {
        self.context == SERVICE as u32
    }

    fn end(&self, lane: usize) -> End {
        End { engine: self.manager.engine, context: self.context, lane: lane as u32 }
    }

    pub(crate) fn address(&self, lane: usize, device: &Device) -> Address {
        let location = Location { port: self.manager.port, ips: device.ips().collect() };
        Destination { location, end: self.end(lane), secret: self.manager.secret }.encode()
    }

    pub(crate) fn is_own(&self, address: &Address) -> bool {
        self.manager.own_addresses.has_all(address)
    }

    /// The stream is busy until its handshake has passed.
    pub(crate) fn connect(
        &mut self,
        lane: usize,
        device: &Device,
        address: &Address,
    ) -> Result<StreamId, String> {
        let to = Destination::decode(address).ok_or("its address is malformed")?;
        let pair = Pair { local: self.end(lane), remote: to.end };
        self.take_news();
        if !self.by_pair.contains_key(&pair) {
            let addresses = device.candidates(&to.location, &self.manager.own_addresses);
            let dialed = self.manager.dial(pair, to.secret, addresses.clone());
            dialed.map_err(|cause| naming_the_limit(cause.to_string()))?;
            let entry = Entry::new(pair, State::Dialing(to.secret, addresses));
            self.by_pair.insert(pair, self.entries.insert(entry));
            self.dialing += 1;
        }
        let key = self.by_pair[&pair];
        self.entries[key].users += 1;
        Ok(StreamId(key))
    }

    /// # Safety
    /// The pieces are readable: with a token until that has come back, and else during the call.
    #[inline]
    pub(crate) unsafe fn send(
        &mut self,
        id: StreamId,
        word: u64,
        pieces: [Span; 2],
        token: Option<Token>,
    ) -> Result<(), Status> {
        let has_address = Word(word).is(Kind::Hello) || Word(word).is(Kind::Control);
        let flags = if has_address { MASKED } else { 0 };
        // SAFETY: the caller's promise.
        unsafe { self.write(id, Outgoing { flags, word, pieces, token }) }
    }

    /// A longer frame would be copied in part. The kernel's own records take some of the room.
    pub(crate) fn room(&self, id: StreamId) -> Option<usize> {
        let State::Open(stream @ Stream { unsent: None, .. }) = &self.entries[id.0].state else {
            return None;
        };
        os::room_in(&*stream.socket).map(|room| room / 8 * 7)
    }

    pub(crate) fn send_notice(&mut self, id: StreamId, bytes: &[u8]) -> Result<(), Status> {
        let (flags, pieces) = (MASKED | NOTICE, [Span::of(bytes), Span::EMPTY]);
        // SAFETY: a slice is readable.
        unsafe { self.write(id, Outgoing { flags, word: 0, pieces, token: None }) }
    }

    /// A stream that is broken stays busy, so that its event tells why.
    #[inline]
    unsafe fn write(&mut self, id: StreamId, frame: Outgoing) -> Result<(), Status> {
        let State::Open(stream @ Stream { unsent: None, .. }) = &mut self.entries[id.0].state
        else {
            return Err(Status::BUSY);
        };
        let token = frame.token;
        // SAFETY: the caller's promise.
        let sent = unsafe { stream.send(frame) };
        if sent == Sent::Whole {
            self.handle_sent(id.0, token, Ok(0));
            return Ok(());
        }
        let remainder = stream.unsent.as_ref().and_then(|it| it.copied.as_ref());
        remainder.filter(|_| token.is_none()).inspect(|it| self.manager.watch(it));
        self.full.insert(id.0);
        self.watch(id.0);
        if sent == Sent::Partly { Ok(()) } else { Err(Status::BUSY) }
    }

    #[inline]
    fn handle_sent(&mut self, key: usize, token: Option<Token>, outcome: Result<u64, Status>) {
        if let Some(token) = token {
            self.events.push_back(Event::Ended(
                ConnectionId::Socket(StreamId(key)),
                token,
                outcome,
            ));
        }
    }

    fn watch(&mut self, key: usize) {
        if let State::Open(stream) = &self.entries[key].state
            && let Err(error) = self.poller.watch(&stream.socket, interest(key, stream))
        {
            self.handle_broken(key, &error.into());
        }
    }

    /// Returns the number of things that happened.
    #[inline(never)]
    pub(crate) fn progress(&mut self, receiver: &mut impl Receiver) -> usize {
        if !self.to_dial_again.is_empty() && self.events.is_empty() {
            self.dial_again();
        }
        if self.is_service() && self.manager.has_deadlines() && self.last_tick.elapsed() > TICK {
            self.tick();
        }
        let mut events = self.take_news();
        if self.entries.is_empty() && (!self.is_service() || self.skips_poll()) {
            return events;
        }
        let mut ready = [EpollEvent::empty(); EVENTS_AT_ONCE];
        let count = self.poller.poll(&mut ready);
        for event in &ready[..count] {
            events += match event.data() {
                HANDED_OVER => 1,
                token if token & MANAGER != 0 => self.manager.handle_event(token),
                key if event.events() == EpollFlags::EPOLLIN => self.read(key as usize, receiver),
                key if event.events() == EpollFlags::EPOLLOUT => self.write_unsent(key as usize),
                key => self.write_unsent(key as usize) + self.read(key as usize, receiver),
            };
        }
        events
    }

    /// A system call in every round would slow the NIC, for peers that may never come.
    fn skips_poll(&mut self) -> bool {
        self.skipped = self.skipped.map(|rounds| rounds.wrapping_add(1));
        self.skipped.is_some_and(|rounds| rounds != 0) && !self.manager.has_deadlines()
    }

    fn read(&mut self, key: usize, receiver: &mut impl Receiver) -> usize {
        let Some(Entry { state: State::Open(stream), activity, .. }) = self.entries.get_mut(key)
        else {
            return 0;
        };
        self.poller.handle_event(&stream.socket, interest(key, stream), activity);
        stream.receive(&mut self.spare_buffer, receiver, &mut self.notices).unwrap_or_else(
            |error| {
                self.handle_broken(key, &error);
                1
            },
        )
    }

    fn write_unsent(&mut self, key: usize) -> usize {
        if let Some(Entry { state: State::Open(stream), .. }) = self.entries.get_mut(key)
            && stream.write_unsent()
        {
            let token = stream.take_unsent();
            self.full.remove(&key);
            self.handle_sent(key, token, Ok(0));
            self.watch(key);
        }
        1
    }

    #[inline]
    fn take_news(&mut self) -> usize {
        if !self.poller.inbox.has_news() {
            return 0;
        }
        let news = self.poller.inbox.take();
        let handle = |(pair, outcome)| match outcome {
            Ok(stream) => self.handle_stream(pair, stream),
            Err(failure) => self.handle_failure(pair, failure),
        };
        news.into_iter().map(handle).count()
    }

    #[cold]
    fn handle_stream(&mut self, pair: Pair, stream: Stream) {
        let add = || self.entries.insert(Entry::new(pair, State::Broken));
        let key = *self.by_pair.entry(pair).or_insert_with(add);
        let before = std::mem::replace(&mut self.entries[key].state, State::Open(stream));
        self.dialing -= usize::from(matches!(before, State::Dialing(..)));
        // Its user would close it for a failure that has passed.
        self.drop_failures_of(key);
        self.watch(key);
    }

    #[cold]
    fn handle_failure(&mut self, pair: Pair, Failure { cause, may_pass }: Failure) {
        let is_dialing = |key: &usize| matches!(self.entries[*key].state, State::Dialing(..));
        let Some(key) = self.by_pair.get(&pair).copied().filter(is_dialing) else { return };
        self.events.push_back(Event::Unreached {
            connection: ConnectionId::Socket(StreamId(key)),
            cause,
            may_pass,
        });
        if may_pass { self.to_dial_again.push(pair) } else { self.end_stream(key) }
    }

    #[cold]
    fn dial_again(&mut self) {
        for pair in std::mem::take(&mut self.to_dial_again) {
            if let Some(State::Dialing(secret, addresses)) =
                self.by_pair.get(&pair).map(|&key| &self.entries[key].state)
            {
                self.manager.dial_again(pair, *secret, addresses.clone());
            }
        }
    }

    #[cold]
    fn handle_broken(&mut self, key: usize, error: &io::Error) {
        let cause = match error.kind() {
            ErrorKind::UnexpectedEof => "it has closed the connection".into(),
            _ => error.to_string(),
        };
        self.events.push_back(Event::Closed(ConnectionId::Socket(StreamId(key)), cause));
        self.end_stream(key);
    }

    /// The entry stays for as long as it has users.
    fn end_stream(&mut self, key: usize) {
        let Entry { pair, state, .. } = &mut self.entries[key];
        let (pair, before) = (*pair, std::mem::replace(state, State::Broken));
        if !matches!(before, State::Broken) {
            self.by_pair.remove(&pair);
        }
        match before {
            State::Dialing(..) => self.dialing -= 1,
            State::Open(mut stream) => {
                self.full.remove(&key);
                self.poller.close(&stream.socket);
                self.manager.handle_closed(pair);
                self.handle_sent(key, stream.take_unsent(), Err(Status::DISCONNECTED));
            }
            State::Broken => {}
        }
        if self.entries[key].users == 0 {
            self.entries.remove(key);
            self.drop_failures_of(key);
        }
    }

    fn drop_failures_of(&mut self, key: usize) {
        let id = ConnectionId::Socket(StreamId(key));
        self.events.retain(|event| {
            !matches!(event, Event::Unreached { connection, .. } | Event::Closed(connection, _) if *connection == id)
        });
    }

    /// An open stream breaks for its other users too, since it may be in the middle of a frame. A
    /// dial goes on, and its stream is kept, because the peer may come to use that.
    pub(crate) fn close(&mut self, StreamId(key): StreamId) {
        let entry = &mut self.entries[key];
        entry.users -= 1;
        match entry.state {
            State::Open(_) => {
                self.handle_broken(key, &io::Error::other("this rank has closed the connection"))
            }
            _ if entry.users == 0 => self.end_stream(key),
            _ => {}
        }
    }

    #[inline]
    pub(crate) fn has_events(&self) -> bool {
        !self.events.is_empty()
    }

    pub(crate) fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// False if there is something to do now.
    pub(crate) fn arm(&mut self, descriptors: &mut Vec<RawFd>) -> bool {
        self.skipped = self.skipped.and(Some(u8::MAX));
        self.poller.arm(descriptors) && !self.has_events() && !self.poller.inbox.has_news()
    }

    /// No descriptor of this context announces the end of a dial.
    pub(crate) fn is_dialing(&self) -> bool {
        self.dialing > 0
    }

    pub(crate) fn is_sending(&self) -> bool {
        self.full.iter().filter_map(|&key| self.entries.get(key)?.stream()).any(Stream::is_sending)
    }

    pub(crate) fn undelivered_bytes(&self) -> usize {
        let streams = self.entries.iter().filter_map(|(_, entry)| entry.stream());
        streams.map(|it| it.unsent_bytes() + os::unacknowledged_bytes(&*it.socket)).sum()
    }

    /// Called a few times a second.
    pub(crate) fn tick(&mut self) {
        self.last_tick = Instant::now();
        self.poller.make_whole();
        if self.is_service() {
            self.manager.tick();
        }
    }

    /// Ends the streams and dials toward the engines that are gone, but no stream that was made `after`.
    pub(crate) fn forget(&mut self, is_gone: impl Fn(u64) -> bool, after: Instant) {
        self.manager
            .cancel(|pair| pair.local.context == self.context && is_gone(pair.remote.engine));
        self.take_news();
        let gone = self
            .entries
            .iter()
            .filter(|(_, entry)| is_gone(entry.pair.remote.engine) && entry.since <= after);
        Vec::from_iter(gone.map(|(key, _)| key))
            .into_iter()
            .for_each(|key| self.handle_broken(key, &io::Error::other("it is lost")));
    }

    /// Its events can still be polled.
    pub(crate) fn shut_down(&mut self) {
        self.manager.remove_context(self.context, self.is_service());
        self.take_news();
        self.forget(|_| true, Instant::now());
        self.spare_buffer = Vec::new();
    }
}
