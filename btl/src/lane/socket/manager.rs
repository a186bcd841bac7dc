//! The connection manager: it accepts and dials for all contexts of an engine.
//!
//! The service context drives it, so a handshake goes on while the context that it is for computes.
//! Both ends of a pair may dial at once. Only one of the two connections becomes their stream.

use super::address::OwnAddresses;
use super::attempts::{Attempts, random};
use super::handshake::{Pair, Secret};
use super::inbox::Inbox;
use super::listener::{self, limit_resend_gap};
use super::stream::Remainder;
use crate::base::descriptors::DescriptorReserve;
use crate::base::{Error, Result, os};
use crate::lane::Lane;
use parking_lot::Mutex;
use std::io;
use std::net::SocketAddr;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, Weak};
use std::time::Duration;

pub(crate) struct Manager {
    pub(super) engine: u64,
    pub(super) secret: Secret,
    pub(super) port: u16,
    pub(super) own_addresses: OwnAddresses,
    /// The service context's.
    pub(super) service: Arc<Inbox>,
    /// How long after the end of an outage the kernel may wait before it sends again.
    pub(crate) resend_gap: Duration,
    attempts: Mutex<Attempts>,
    has_deadlines: AtomicBool,
    remainders: Mutex<Vec<Weak<Remainder>>>,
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
            let (service, secret) = (Inbox::new()?, random()?);
            let resend_gap = limit_resend_gap(&listeners[0], peer_timeout);
            let attempts = Attempts::new(
                (engine, secret),
                listeners,
                service.clone(),
                peer_timeout,
                descriptors,
            )?;
            io::Result::Ok(Some(Arc::new(Self {
                engine,
                secret,
                port,
                own_addresses: OwnAddresses::list()?,
                service,
                resend_gap,
                attempts: attempts.into(),
                has_deadlines: false.into(),
                remainders: Mutex::default(),
            })))
        };
        open().map_err(|cause| Error::system("open the tcp lane", cause))
    }

    fn with_attempts<T>(&self, work: impl FnOnce(&mut Attempts) -> T) -> T {
        let attempts = &mut *self.attempts.lock();
        let outcome = work(attempts);
        self.has_deadlines.store(attempts.has_deadlines(), Release);
        outcome
    }

    pub(super) fn add_context(&self, context: u32, inbox: Arc<Inbox>) {
        self.attempts.lock().inboxes.insert(context, inbox);
    }

    /// The pair's stream, or a failure, will come to its inbox. An error is this process's own lack.
    pub(super) fn dial(
        &self,
        pair: Pair,
        secret: Secret,
        untried: Vec<SocketAddr>,
    ) -> io::Result<()> {
        self.with_attempts(|attempts| attempts.dial(pair, secret, untried))
    }

    /// As [`Self::dial`], with any error going to the inbox.
    pub(super) fn dial_again(&self, pair: Pair, secret: Secret, untried: Vec<SocketAddr>) {
        self.with_attempts(|attempts| {
            attempts
                .dial(pair, secret, untried)
                .unwrap_or_else(|error| attempts.postpone(pair, &error))
        });
    }

    /// Returns how many things happened that concern a peer.
    #[cold]
    pub(super) fn handle_event(&self, token: u64) -> usize {
        self.with_attempts(|attempts| attempts.handle_event(token))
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
        self.with_attempts(Attempts::tick);
    }

    /// Writes the remainder at each tick, in case its context makes no more progress.
    pub(super) fn watch(&self, remainder: &Arc<Remainder>) {
        self.remainders.lock().push(Arc::downgrade(remainder));
    }

    /// What the streams of all contexts have taken and can still deliver without their contexts.
    /// Closing a socket that has unread bytes resets it, which drops those.
    pub(crate) fn undelivered_bytes(&self) -> usize {
        let sockets = Vec::from_iter(self.attempts.lock().established.values().cloned());
        let connected =
            sockets.iter().filter_map(Weak::upgrade).filter(|it| it.peer_addr().is_ok());
        let copied: usize =
            self.remainders.lock().iter().filter_map(Weak::upgrade).map(|it| it.len()).sum();
        copied + connected.map(|it| os::unacknowledged_bytes(&*it)).sum::<usize>()
    }

    pub(super) fn handle_closed(&self, pair: Pair) {
        self.attempts.lock().established.remove(&pair);
    }

    /// Ends the dials of the pairs that are `unwanted`.
    pub(super) fn cancel(&self, is_unwanted: impl Fn(&Pair) -> bool) {
        self.with_attempts(|attempts| attempts.cancel(is_unwanted));
    }

    /// Closing the service context ends all listening.
    pub(super) fn remove_context(&self, context: u32, is_service: bool) {
        self.with_attempts(|attempts| {
            attempts.cancel(|pair| pair.local.context == context);
            attempts.inboxes.remove(&context);
            if is_service {
                attempts.stop_listening();
            }
        });
    }
}
