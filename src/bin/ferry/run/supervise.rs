//! Watches the job: reaps ranks, passes signals on, and ends it when a rank fails.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal::{self, SIGINT, SIGKILL, SIGTERM, SIGUSR1, SIGUSR2};
use nix::unistd::{getpgid, getpgrp};

use super::failure::Failure;
use super::family::{Family, send};
use super::output::Forwarder;
use super::pmi::Server;
use super::signals::{Event, Signals};
use super::wait::readable;

/// From a failure to SIGTERM: other ranks get to print their errors, and the cause to show itself.
const SETTLE: Duration = Duration::from_millis(100);
/// From the last rank's success to SIGTERM for what the ranks left running.
const LINGER: Duration = Duration::from_secs(1);
/// From SIGTERM to SIGKILL.
const GRACE: Duration = Duration::from_secs(2);
/// SIGKILL is repeated this often, for processes that were forked as it was sent.
const KILL_EVERY: Duration = Duration::from_millis(100);
/// A process that is stuck in the kernel, or belongs to another user, is left after this many.
const KILL_ROUNDS: u32 = 100;
/// Signals closer than this are one request: `timeout`, for one, sends each twice.
const SAME_REQUEST: Duration = Duration::from_millis(500);

pub struct Supervisor {
    signals: Signals,
    family: Family,
    server: Server,
    keep_going: bool,
    /// The first failure, and when it was seen.
    failure: Option<(Failure, Instant)>,
    /// How many times we have signalled the job to end it: SIGTERM once, then SIGKILL.
    blows: u32,
    next_blow: Option<Instant>,
    /// When the first SIGINT or SIGTERM came.
    asked_to_stop: Option<Instant>,
}

impl Supervisor {
    pub fn new(signals: Signals, family: Family, server: Server, keep_going: bool) -> Supervisor {
        Supervisor {
            signals,
            family,
            server,
            keep_going,
            failure: None,
            blows: 0,
            next_blow: None,
            asked_to_stop: None,
        }
    }

    /// Returns the first failure once all the job's processes are gone.
    pub fn watch(&mut self, failed_start: Option<Failure>) -> io::Result<Option<Failure>> {
        self.fail(failed_start);
        while self.blows <= KILL_ROUNDS {
            if !self.family.has_ranks() {
                if self.family.everyone().is_empty() {
                    break;
                }
                self.next_blow.get_or_insert(Instant::now() + LINGER);
            }
            self.step()?;
        }
        Ok(self.failure.take().map(|(failure, _)| failure))
    }

    /// Waits until `forwarder` has written all, and returns how that went.
    ///
    /// A reader may take as long as it likes, unless we have been told to stop.
    pub fn flush(&mut self, forwarder: Forwarder, last_words: &str) -> io::Result<io::Result<()>> {
        forwarder.finish(last_words);
        let mut deadline = self.asked_to_stop.map(|_| Instant::now() + GRACE);
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            if readable(&[forwarder.as_fd(), self.signals.as_fd()], deadline)?[0] {
                return Ok(forwarder.join());
            }
            while let Some(event) = self.signals.next()? {
                if matches!(event, Event::Signal { signal, .. } if !matches!(signal, SIGUSR1 | SIGUSR2))
                {
                    deadline = Some(*self.asked_to_stop.insert(Instant::now()));
                }
            }
        }
        Ok(Err(io::Error::other("its reader had stalled when a signal came")))
    }

    fn step(&mut self) -> io::Result<()> {
        let (ranks, mut fds): (Vec<_>, Vec<_>) = self.server.sockets().unzip();
        fds.push(self.signals.as_fd());
        let ready = readable(&fds, self.next_blow)?;

        // Deaths come first: a peer's abort in the same instant is their effect.
        while let Some(event) = self.signals.next()? {
            match event {
                Event::Signal { signal, typed } => self.forward(signal, typed),
                Event::ChildEnded(first) => {
                    for exit in self.family.reap(first) {
                        let request = self.server.rank_exited(exit.rank);
                        self.fail(request.err());
                        self.rank_failed(Failure::of_exit(exit.rank, exit.pid, exit.status));
                    }
                }
            }
        }
        for (rank, _) in ranks.into_iter().zip(ready).filter(|&(_, ready)| ready) {
            let request = self.server.serve(rank);
            self.fail(request.err());
        }
        let deserted = if self.keep_going {
            self.server.refuse_deserted_barrier().err()
        } else {
            self.server.deserted_barrier()
        };
        self.fail(deserted);

        if self.next_blow.is_some_and(|due| due <= Instant::now()) {
            let (signal, pause) =
                if self.blows == 0 { (SIGTERM, GRACE) } else { (SIGKILL, KILL_EVERY) };
            send(self.family.everyone(), signal);
            self.blows += 1;
            self.next_blow = Some(Instant::now() + pause);
        }
        Ok(())
    }

    fn rank_failed(&mut self, failure: Option<Failure>) {
        match failure {
            Some(failure) if self.keep_going => self.record(failure),
            failure => self.fail(failure),
        }
    }

    /// Ends the job, `--keep-going` or not.
    fn fail(&mut self, failure: Option<Failure>) {
        let Some(failure) = failure else { return };
        self.record(failure);
        self.next_blow.get_or_insert(Instant::now() + SETTLE);
    }

    fn record(&mut self, mut failure: Failure) {
        let Some((first, seen)) = &mut self.failure else {
            self.failure = Some((failure, Instant::now()));
            return;
        };
        // Once we have signalled the job, its deaths are our doing.
        if self.blows > 0 {
            return;
        }
        if failure.explains(first) && (!self.keep_going || seen.elapsed() < SETTLE) {
            std::mem::swap(first, &mut failure);
        }
        if self.keep_going {
            first.mention(failure);
        }
    }

    fn forward(&mut self, signal: Signal, typed: bool) {
        // A request to stop must get past wrapper scripts. A user signal would kill bystanders.
        let mut targets = match signal {
            SIGUSR1 | SIGUSR2 => self.family.ranks(),
            _ => self.family.everyone(),
        };
        if typed {
            targets.retain(|&pid| getpgid(Some(pid)) != Ok(getpgrp()));
        }
        send(targets, signal);

        if matches!(signal, SIGINT | SIGTERM)
            && self.asked_to_stop.get_or_insert_with(Instant::now).elapsed() > SAME_REQUEST
        {
            self.fail(Some(Failure::interrupted(signal)));
        }
    }
}
