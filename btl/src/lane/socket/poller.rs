//! Finding the streams of a context that are ready.
//!
//! Most wait in an epoll set, which costs nothing while they are idle, but slows each packet by a
//! tenth. So the few that are busy leave the set and are polled by name, until the context sleeps.

use super::inbox::Inbox;
use super::listener::Socket;
use crate::base::os::{self, Event};
use nix::sys::epoll::{EpollEvent, EpollFlags, EpollTimeout};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::sync::Arc;

pub(super) const EVENTS_AT_ONCE: usize = 32;
const MOST_BUSY: usize = 4;
/// A stream is busy after this many events, with no sleep and no tick between them.
const BUSY_AFTER: u32 = 8;

/// One stream's events since the set was last made whole.
#[derive(Default)]
pub(super) struct Activity {
    period: u32,
    events: u32,
}

pub(super) struct Poller {
    pub(super) inbox: Arc<Inbox>,
    busy: Vec<(Arc<Socket>, EpollEvent)>,
    period: u32,
    /// Wakes those who sleep on the set once a stream leaves it.
    alarm: Event,
    is_alarm_set: bool,
}

impl Poller {
    pub(super) fn new(inbox: Arc<Inbox>) -> io::Result<Self> {
        Ok(Self { inbox, busy: Vec::new(), period: 0, alarm: Event::new()?, is_alarm_set: false })
    }

    /// Returns how many of `ready` it has filled in.
    #[inline]
    pub(super) fn poll(&mut self, ready: &mut [EpollEvent; EVENTS_AT_ONCE]) -> usize {
        let mut count = 0;
        if !self.busy.is_empty() {
            let mut set = [libc::pollfd { fd: self.descriptor(), events: libc::POLLIN, revents: 0 };
                MOST_BUSY + 1];
            for (entry, (socket, event)) in set[1..].iter_mut().zip(&self.busy) {
                // Linux gives both calls the same flags.
                (entry.fd, entry.events) = (socket.as_raw_fd(), event.events().bits() as i16);
            }
            // It fails if the limit on descriptors has been lowered very far.
            if os::poll_now(&mut set[..=self.busy.len()]).is_err() {
                self.make_whole();
                return self.poll_set(ready);
            }
            for (entry, (_, event)) in
                set[1..].iter().zip(&self.busy).filter(|it| it.0.revents != 0)
            {
                ready[count] = EpollEvent::new(
                    EpollFlags::from_bits_truncate(entry.revents.into()),
                    event.data(),
                );
                count += 1;
            }
            if set[0].revents == 0 {
                return count;
            }
        }
        count + self.poll_set(&mut ready[count..])
    }

    fn poll_set(&self, ready: &mut [EpollEvent]) -> usize {
        // Without a time-out it can only be interrupted.
        self.inbox.epoll.wait(ready, EpollTimeout::ZERO).unwrap_or(0)
    }

    fn descriptor(&self) -> RawFd {
        self.inbox.epoll.0.as_raw_fd()
    }

    /// The stream was ready. `event` is what it is watched for.
    #[inline]
    pub(super) fn handle_event(
        &mut self,
        socket: &Arc<Socket>,
        event: EpollEvent,
        activity: &mut Activity,
    ) {
        let before = if activity.period == self.period { activity.events } else { 0 };
        *activity = Activity { period: self.period, events: before.saturating_add(1) };
        if activity.events == BUSY_AFTER && self.busy.len() < MOST_BUSY {
            self.take_out(socket, event);
        }
    }

    #[cold]
    fn take_out(&mut self, socket: &Arc<Socket>, event: EpollEvent) {
        // One that has left the set already cannot be deleted.
        if self.inbox.epoll.delete(&**socket).is_ok() {
            self.busy.push((socket.clone(), event));
            if !std::mem::replace(&mut self.is_alarm_set, true) {
                self.alarm.set();
            }
        }
    }

    pub(super) fn watch(&mut self, socket: &Socket, mut event: EpollEvent) -> nix::Result<()> {
        match self.busy.iter_mut().find(|busy| busy.1.data() == event.data()) {
            Some(busy) => busy.1 = event,
            None => self.inbox.epoll.modify(socket, &mut event)?,
        }
        Ok(())
    }

    pub(super) fn close(&mut self, socket: &Arc<Socket>) {
        self.busy.retain(|busy| !Arc::ptr_eq(&busy.0, socket));
        self.inbox.close(socket);
    }

    /// Puts the busy streams back. One that the kernel has no memory for stays busy.
    pub(super) fn make_whole(&mut self) {
        self.period = self.period.wrapping_add(1);
        self.busy.retain(|(socket, event)| self.inbox.epoll.add(&**socket, *event).is_err());
    }

    /// Adds the descriptors that any arrival makes readable. False if there are none such.
    pub(super) fn arm(&mut self, descriptors: &mut Vec<RawFd>) -> bool {
        self.make_whole();
        if std::mem::take(&mut self.is_alarm_set) {
            self.alarm.clear();
        }
        descriptors.extend([self.alarm.descriptor(), self.descriptor()]);
        self.busy.is_empty()
    }
}
