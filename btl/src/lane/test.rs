//! A network in memory, for tests. A frame arrives only when the test lets it, so the test decides
//! what is full, what overtakes what, and when a host dies.

use super::{Address, ConnectionId, Driver, Event, Lane, Limits, Receiver, Role, Status, Token};
use crate::base::bytes::Span;
use parking_lot::Mutex;
use std::collections::VecDeque;
use std::sync::Arc;

pub(crate) const LIMITS: Limits =
    Limits { frame: 2048, copy: 1000, long: 2048, takes_turns: false };

#[derive(Clone, Default)]
pub(crate) struct Network(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The host of each interface, and what it has to report.
    interfaces: Vec<(usize, VecDeque<Event>)>,
    wires: Vec<Queue>,
    dead_hosts: Vec<usize>,
    /// The most frames on one wire.
    capacity: usize,
}

struct Queue {
    from: usize,
    to: usize,
    travelling: VecDeque<Frame>,
    arrived: VecDeque<Vec<u8>>,
    is_broken: bool,
}

enum Frame {
    Copied(Vec<u8>),
    /// It is read only when it arrives, which shows a buffer that was given back too early.
    Borrowed(u64, [Span; 2], Token),
}

/// # Safety
/// The pieces are readable.
unsafe fn join(word: u64, pieces: [Span; 2]) -> Vec<u8> {
    // SAFETY: the caller's promise.
    let [head, tail] = pieces.map(|it| unsafe { std::slice::from_raw_parts(it.ptr, it.len) });
    [&word.to_ne_bytes(), head, tail].concat()
}

impl Network {
    /// The lanes of a host with this many devices, which share long transfers.
    pub(crate) fn lanes(&self, host: usize, devices: usize) -> Vec<Lane> {
        let lane = |device| Lane {
            transport: "test".into(),
            device: format!("wire{device}"),
            role: Role::Messages,
            is_network: true,
            is_nic: false,
            does_rdma: false,
            maps: false,
            uses_files: false,
            shared_queue: None,
            is_named: true,
            gpus: 0,
            helper: None,
            settings: String::new(),
            capabilities: Default::default(),
            driver: Driver::Test(Host(self.clone(), host)),
        };
        (0..devices).map(lane).collect()
    }

    pub(crate) fn set_capacity(&self, frames: usize) {
        self.0.lock().capacity = frames;
    }

    /// Lets up to `frames` arrive on one of the wires that carry any. False if none does.
    pub(crate) fn transmit(&self, choice: usize, frames: usize) -> bool {
        let State { wires, interfaces, .. } = &mut *self.0.lock();
        let busy = Vec::from_iter((0..wires.len()).filter(|&id| !wires[id].travelling.is_empty()));
        let Some(id) = choice.checked_rem(busy.len()).map(|place| busy[place]) else {
            return false;
        };
        let wire = &mut wires[id];
        for frame in wire.travelling.drain(..frames.min(wire.travelling.len())) {
            wire.arrived.push_back(match frame {
                Frame::Copied(bytes) => bytes,
                Frame::Borrowed(word, pieces, token) => {
                    let ended = Event::Ended(ConnectionId::Test(id), token, Ok(0));
                    interfaces[wire.from].1.push_back(ended);
                    // SAFETY: the sender keeps them until it has that event.
                    unsafe { join(word, pieces) }
                }
            });
        }
        true
    }

    /// Breaks every connection to and from the host. With `is_noticed`, both ends are told.
    pub(crate) fn cut_off(&self, host: usize, is_noticed: bool) {
        let state = &mut *self.0.lock();
        state.dead_hosts.push(host);
        for id in 0..state.wires.len() {
            let Queue { from, to, .. } = state.wires[id];
            if [from, to].iter().any(|&end| state.interfaces[end].0 == host) {
                state.wires[id].is_broken = true;
                state.drop_frames(id, |_| true);
                let broken = Event::Broken(ConnectionId::Test(id), Status::DISCONNECTED);
                state.interfaces[from].1.extend(is_noticed.then_some(broken));
            }
        }
    }
}

impl State {
    /// Drops the frames from the first that `is_lost` on.
    fn drop_frames(&mut self, id: usize, is_lost: impl Fn(&Frame) -> bool) {
        let wire = &mut self.wires[id];
        let first = wire.travelling.iter().position(is_lost).unwrap_or(wire.travelling.len());
        for frame in wire.travelling.drain(first..) {
            if let Frame::Borrowed(.., token) = frame {
                let ended = Event::Ended(ConnectionId::Test(id), token, Err(Status::DISCONNECTED));
                self.interfaces[wire.from].1.push_back(ended);
            }
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct Host(Network, usize);

impl Host {
    pub(super) fn open(&self) -> Interface {
        let interfaces = &mut self.0.0.lock().interfaces;
        interfaces.push((self.1, VecDeque::new()));
        Interface { network: self.0.clone(), id: interfaces.len() - 1 }
    }
}

pub(super) struct Interface {
    network: Network,
    id: usize,
}

impl Interface {
    pub(super) fn address(&self) -> Address {
        Address::new(&[], &self.id.to_ne_bytes())
    }

    pub(super) fn connect(&self, address: &Address) -> Result<Wire, String> {
        let to = address.interface[..]
            .try_into()
            .map(usize::from_ne_bytes)
            .map_err(|_| "no such address")?;
        let state = &mut *self.network.0.lock();
        // As on a real network, a host that is down only fails to answer.
        let is_broken =
            [self.id, to].iter().any(|&end| state.dead_hosts.contains(&state.interfaces[end].0));
        let (travelling, arrived) = Default::default();
        state.wires.push(Queue { from: self.id, to, travelling, arrived, is_broken });
        Ok(Wire { network: self.network.clone(), id: state.wires.len() - 1 })
    }

    pub(super) fn progress(&self, receiver: &mut impl Receiver) -> usize {
        let mut state = self.network.0.lock();
        let ours = state.wires.iter_mut().filter(|wire| wire.to == self.id);
        let frames = Vec::from_iter(ours.flat_map(|wire| wire.arrived.drain(..)));
        drop(state);
        frames.iter().for_each(|frame| receiver.handle_frame(frame));
        frames.len()
    }

    pub(super) fn has_events(&self) -> bool {
        !self.network.0.lock().interfaces[self.id].1.is_empty()
    }

    pub(super) fn poll_event(&self) -> Option<Event> {
        self.network.0.lock().interfaces[self.id].1.pop_front()
    }
}

pub(crate) struct Wire {
    network: Network,
    pub(super) id: usize,
}

impl Wire {
    /// # Safety
    /// The pieces are readable: with a token until that has come back, and else during the call.
    pub(super) unsafe fn send(
        &self,
        word: u64,
        pieces: [Span; 2],
        token: Option<Token>,
    ) -> Result<(), Status> {
        assert!(
            pieces[0].len + pieces[1].len
                <= if token.is_some() { LIMITS.frame } else { LIMITS.copy }
        );
        let State { wires, capacity, .. } = &mut *self.network.0.lock();
        let wire = &mut wires[self.id];
        if wire.is_broken || wire.travelling.len() + wire.arrived.len() >= *capacity {
            return Err(Status::BUSY);
        }
        wire.travelling.push_back(match token {
            Some(token) => Frame::Borrowed(word, pieces, token),
            // SAFETY: the caller's promise.
            None => Frame::Copied(unsafe { join(word, pieces) }),
        });
        Ok(())
    }

    pub(super) fn close(self) {
        self.network.0.lock().drop_frames(self.id, |frame| matches!(frame, Frame::Borrowed(..)));
    }
}
