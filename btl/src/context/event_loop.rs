//! Progress inside the embedder's own loop: for a limited time, or when a descriptor says so.

use super::failure::LOOK_EVERY;
use super::{Context, Core, Hold};
use crate::os::{Event, EventSet};
use crate::{Error, Result};
use std::os::fd::{OwnedFd, RawFd};
use std::time::{Duration, Instant};

/// No descriptor announces room in a peer's queue. It comes soon while frames are leaving.
const WHILE_MOVING: Duration = Duration::from_micros(50);
const WHILE_STUCK: Duration = Duration::from_millis(1);

pub(super) struct Alarm {
    set: EventSet,
    watched: Vec<RawFd>,
    /// Rung by whoever else takes a turn on a shared context while its loop sleeps.
    bell: Event,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Idle,
    /// Set in the turn that is under way.
    JustSet,
    Set,
    Rung,
}

impl Alarm {
    fn new() -> std::io::Result<Self> {
        let (set, bell) = (EventSet::new()?, Event::new()?);
        set.add(bell.descriptor())?;
        Ok(Self { set, watched: Vec::new(), bell, state: State::Idle })
    }

    /// That turn may have taken what the transport would have announced, or have left work.
    pub(super) fn end_turn(&mut self) {
        match self.state {
            State::JustSet => self.state = State::Set,
            State::Set => {
                self.bell.set();
                self.state = State::Rung;
            }
            State::Idle | State::Rung => {}
        }
    }
}

fn no_descriptor(cause: std::io::Error) -> Error {
    Error::system("make a descriptor to sleep on", cause)
}

impl Core {
    fn alarm(&mut self) -> Result<&mut Alarm> {
        let alarm = self.alarm.take().map_or_else(|| Alarm::new().map(Box::new), Ok);
        Ok(self.alarm.insert(alarm.map_err(no_descriptor)?))
    }

    /// How long it may be left alone; `None` if there is something to do.
    fn arm(&mut self, descriptors: &mut Vec<RawFd>) -> Option<Duration> {
        let is_idle = self.drive() + self.housekeep() == 0 && !self.has_messages_to_handle();
        if !is_idle || self.fault.is_some() || !self.worker.arm(descriptors) {
            return None;
        }
        let mut time = match self.is_stalled() {
            false => LOOK_EVERY,
            true if self.sending.iter().all(|&id| self.links[id].is_stuck) => WHILE_STUCK,
            true => WHILE_MOVING,
        };
        if !self.engine.config.progress_thread {
            let service = self.service.as_ref()?.try_lock();
            let Some(mut service) = service else { return Some(time.min(WHILE_STUCK)) };
            if service.serve() > 0 || !service.worker.arm(descriptors) {
                return None;
            }
            time = if service.is_stalled() { time.min(WHILE_STUCK) } else { time };
        }
        Some(time)
    }
}

impl Context {
    /// Makes [progress](Self::progress) until nothing is left to do or `budget` is spent. No
    /// handler starts after that, except that each call makes some progress.
    pub fn progress_for(&mut self, budget: Duration) -> Result<usize> {
        let (deadline, mut events) = (Instant::now().checked_add(budget), 0);
        let outer = std::mem::replace(&mut self.core.tags.deadline, deadline);
        let outcome = loop {
            match self.progress() {
                Ok(more) => {
                    events += more;
                    if more == 0 || deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                        break Ok(events);
                    }
                }
                Err(error) => break Err(error),
            }
        };
        self.core.tags.deadline = outer;
        outcome
    }

    /// A descriptor that becomes readable, after [`Self::prepare_to_sleep`], when this context needs
    /// progress. Only poll it.
    pub fn descriptor(&mut self) -> Result<OwnedFd> {
        self.core.alarm()?.set.duplicate().map_err(no_descriptor)
    }

    /// Returns how long the caller may sleep on the [descriptor](Self::descriptor) before it makes
    /// progress again; zero means now. Call it before each sleep, and end a turn before sleeping.
    pub fn prepare_to_sleep(&mut self) -> Result<Duration> {
        self.take_fault()?;
        let is_private = self.hold == Hold::Private;
        let core = &mut *self.core;
        let mut descriptors = std::mem::take(&mut core.descriptors);
        descriptors.clear();
        let time = core.arm(&mut descriptors);
        let alarm = core.alarm()?;
        if alarm.state == State::Rung {
            alarm.bell.clear();
        }
        alarm.state = if time.is_none() || is_private { State::Idle } else { State::JustSet };
        for &descriptor in &descriptors {
            if !alarm.watched.contains(&descriptor) {
                alarm.set.add(descriptor).map_err(no_descriptor)?;
                alarm.watched.push(descriptor);
            }
        }
        core.descriptors = descriptors;
        Ok(time.unwrap_or_default())
    }
}
