//! Sleeping in the embedder's own event loop, on one descriptor for the whole context.

use super::monitor::CHECK_EVERY;
use super::notifier::Notifier;
use super::{Context, Core, Tenure};
use crate::base::os::{Event, EventSet};
use crate::base::{Error, Result};
use std::os::fd::{OwnedFd, RawFd};
use std::time::Duration;

/// No descriptor announces room in a peer's queue. It comes soon while frames are leaving.
const WHILE_MOVING: Duration = Duration::from_micros(50);
const WHILE_STUCK: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(crate) struct Alarm {
    /// They are made on first use. The event is set by whoever else takes a turn on a shared context
    /// while its loop sleeps.
    descriptors: Option<(EventSet, Event)>,
    watched: Vec<RawFd>,
    state: State,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Idle,
    /// Armed in the turn that is under way.
    JustArmed,
    Armed,
    Fired,
}

fn no_descriptor(cause: std::io::Error) -> Error {
    Error::system("make a descriptor to sleep on", cause)
}

impl Alarm {
    fn open(&mut self) -> std::io::Result<&(EventSet, Event)> {
        let descriptors = self.descriptors.take().map_or_else(
            || {
                let (set, event) = (EventSet::new()?, Event::new()?);
                set.add(event.descriptor()).map(|()| (set, event))
            },
            Ok,
        );
        Ok(self.descriptors.insert(descriptors?))
    }

    pub(crate) fn descriptor(&mut self, notifier: &Notifier) -> Result<OwnedFd> {
        let mut open = || {
            let (set, _) = self.open()?;
            if notifier.event.get().is_none() {
                let event = Event::new()?;
                set.add(event.descriptor())?;
                notifier.event.get_or_init(|| event);
            }
            set.duplicate()
        };
        open().map_err(no_descriptor)
    }

    /// That turn may have taken what a lane would have announced, or have left work.
    #[inline(always)]
    pub(super) fn end_turn(&mut self) {
        if self.state != State::Idle {
            self.end_turn_after_arming();
        }
    }

    #[cold]
    fn end_turn_after_arming(&mut self) {
        match self.state {
            State::Idle | State::Fired => {}
            State::JustArmed => self.state = State::Armed,
            State::Armed => {
                self.descriptors.iter().for_each(|(_, event)| event.set());
                self.state = State::Fired;
            }
        }
    }

    fn arm(&mut self, descriptors: &[RawFd], is_shared: bool) -> std::io::Result<()> {
        if self.state == State::Fired {
            self.open()?.1.clear();
        }
        self.state = if is_shared { State::JustArmed } else { State::Idle };
        for &descriptor in descriptors {
            if !self.watched.contains(&descriptor) {
                self.open()?.0.add(descriptor)?;
                self.watched.push(descriptor);
            }
        }
        Ok(())
    }
}

/// Returns how long the context may be left alone, which is zero if there is something to do.
pub(crate) fn prepare_to_sleep(context: &mut Context) -> Result<Duration> {
    context.take_fault()?;
    let (is_shared, core) = (context.tenure != Tenure::Private, &mut *context.core);
    let mut descriptors = std::mem::take(&mut core.descriptors);
    descriptors.clear();
    let time = arm_lanes(core, &mut descriptors);
    core.alarm.arm(&descriptors, is_shared && time.is_some()).map_err(no_descriptor)?;
    core.descriptors = descriptors;
    Ok(time.unwrap_or_default())
}

fn arm_lanes(core: &mut Core, descriptors: &mut Vec<RawFd>) -> Option<Duration> {
    core.notifier.event.get().inspect(|event| event.clear());
    let events = core.drive() + core.housekeep();
    core.queue_loss_callbacks();
    let is_idle = events == 0 && !core.has_work_for_handlers();
    let has_news = core.notifier.take_wake()
        || core.res().fault.is_some()
        || !core.res().frames.whole.is_empty();
    if !is_idle || has_news || !core.endpoints.io.lanes.arm(descriptors) {
        return None;
    }
    let endpoints = &core.endpoints;
    let mut time = match endpoints.is_stalled() {
        _ if crate::device::is_copying() => WHILE_MOVING,
        false => CHECK_EVERY,
        true if endpoints.io.res.pending.iter().all(|&id| endpoints[id].link.is_stuck) => {
            WHILE_STUCK
        }
        true => WHILE_MOVING,
    };
    if !core.process().config.progress_thread {
        let service = core.service.as_ref()?.try_lock();
        let Some(mut service) = service else { return Some(time.min(WHILE_STUCK)) };
        if service.serve() > 0 || !service.endpoints.io.lanes.arm(descriptors) {
            return None;
        }
        time = if service.endpoints.is_stalled() { time.min(WHILE_STUCK) } else { time };
    }
    Some(time)
}
