//! Becoming peers by host and port, with no job and no exchange of addresses by the embedder.

use super::Engine;
use crate::base::backoff::Backoff;
use crate::base::error::contain;
use crate::base::{Error, Port, Rank, Result, SERVICE, fork};
use crate::endpoint::connect::ADDED_AGAIN;
use ferry_modex::Record;
use ferry_modex::introduction::{self, Server};
use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::net::{SocketAddr, ToSocketAddrs};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

#[derive(Serialize, Deserialize)]
struct Request<'a> {
    address: &'a [u8],
    /// The rank that the client had at this server, if it has lost that since.
    former_rank: Option<Rank>,
    /// The rank that it has just been given, if it only asks whether that still holds.
    unanswered_rank: Option<Rank>,
}

/// A client that is removed while it greets may not be told, as when that ends its wire-up on a NIC.
/// So after this long without an answer, it asks the listener.
const ASK_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// The client's rank and the server's address, or why the client is refused.
type Reply = Result<(Rank, Vec<u8>), String>;

/// Accepts clients for as long as it lives. Dropping it closes its port, and keeps the clients.
#[derive(Debug)]
#[must_use = "no client is accepted once this is dropped"]
pub struct Listener(Option<Server>, SocketAddr);

impl Listener {
    /// Where it listens, with the port that the system has chosen if that was given as 0.
    pub fn address(&self) -> SocketAddr {
        self.1
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        // A forked child has no such thread to wait for.
        std::mem::forget(self.0.take_if(|_| fork::is_child()));
    }
}

impl Engine {
    /// Lets engines that know `secret` [connect](Self::connect) to `address`, and become clients.
    ///
    /// `accept` gets the rank that a client would have and where it calls from, and says whether it
    /// may. It runs on a thread of the listener, for one client at a time, and the rank works once it
    /// has returned. Whoever it has accepted is given to [`Self::on_loss`] in the end.
    ///
    /// A client is a peer whose loss fails only the calls that name it. It can send only to contexts
    /// that are in use, so open those first.
    pub fn listen(
        &self,
        address: impl ToSocketAddrs,
        secret: &str,
        mut accept: impl FnMut(Rank, SocketAddr) -> bool + Send + 'static,
    ) -> Result<Listener> {
        self.process().check_open()?;
        // Before the first client can come.
        let service = self.0.contexts.addresses(SERVICE).and_then(|it| it.wake_address);
        self.process().regions.control.ring_offers().open(service.unwrap_or(0));
        let engine = self.clone();
        let server = Server::start(address, secret, self.process().id, move |from, request| {
            let rank = engine.answer(request, |rank| contain(|| accept(rank, from)));
            crate::wire::encode::<Reply>(
                &rank.map(|rank| (rank, engine.address().to_vec())).map_err(|it| it.to_string()),
            )
        })?;
        self.process().peers.is_server.store(true, Relaxed);
        let address = server.address();
        Ok(Listener(Some(server), address))
    }

    fn answer(&self, request: &[u8], accept: impl FnOnce(Rank) -> Result<bool>) -> Result<Rank> {
        let (process, malformed) =
            (self.process(), |_| Error::Invalid("its request is malformed".into()));
        let Request { address, former_rank, unanswered_rank } =
            crate::wire::decode(request).map_err(malformed)?;
        if let Some(rank) = unanswered_rank {
            return process.peer(rank)?.check().map(|()| rank);
        }
        let record = Record::decode(address)?;
        match process.peers.with_engine(record.engine_id).filter(|it| it.loss().is_none()) {
            Some(known) if Some(known.rank) == former_rank => {
                process.peers.mark_lost(&known, ADDED_AGAIN)
            }
            Some(known) => return Ok(known.rank),
            None => {}
        }
        let client = process.admit_client(&record, |rank| {
            self.check_route(rank, &record)?;
            let is_accepted =
                accept(rank).inspect_err(|panic| crate::base::report::error(panic))?;
            is_accepted.then_some(()).ok_or_else(|| Error::Invalid("it has declined".into()))
        })?;
        Ok(client.rank)
    }

    /// Becomes a client of the engine that [listens](Self::listen) at `address`, and returns its rank
    /// here. The two then use their best lanes, which on one host is shared memory.
    ///
    /// It waits until they are connected, for at most `peer_timeout`. Connecting again returns the same
    /// rank, unless the server has been lost or removed since.
    pub fn connect(&self, address: impl ToSocketAddrs, secret: &str) -> Result<Rank> {
        let process = self.process();
        process.check_open()?;
        let deadline =
            process.config.silence_limit().and_then(|time| Instant::now().checked_add(time));
        let (at, reply) = introduction::call(address, secret, deadline, |server| {
            let lost = process.peers.with_engine(server).filter(|it| it.loss().is_some());
            let former_rank = lost.and_then(|it| it.our_rank.get().copied());
            crate::wire::encode(&Request {
                address: self.address(),
                former_rank,
                unanswered_rank: None,
            })
        })?;
        let reply = crate::wire::decode::<Reply>(&reply)
            .unwrap_or_else(|_| Err("its reply is malformed".into()));
        let (our_rank, theirs) =
            reply.map_err(|cause| Error::system(format!("become a client of {at}"), cause))?;
        let record = Record::decode(&theirs)?;
        let mut server = process.admit(&record)?;
        if *server.our_rank.get_or_init(|| our_rank) != our_rank {
            process.peers.mark_lost(&server, "it has lost or removed this rank");
            server = process.admit(&record)?;
            server.our_rank.get_or_init(|| our_rank);
        }
        let ask_again = || {
            let request =
                Request { address: &[], former_rank: None, unanswered_rank: Some(our_rank) };
            let deadline = deadline.into_iter().chain([Instant::now() + ASK_AGAIN_AFTER]).min();
            // The listener may have closed, or be another engine's, and the greeting may yet be answered.
            let is_same = Cell::new(false);
            let reply = introduction::call(at, secret, deadline, |listener| {
                is_same.set(listener == record.engine_id);
                crate::wire::encode(&request)
            });
            match reply.map(|(_, reply)| crate::wire::decode::<Reply>(&reply)) {
                Ok(Ok(Err(_))) if is_same.get() => {
                    process.peers.mark_lost(&server, "it has lost or removed this rank")
                }
                _ => log::info!("{at} has not answered a greeting yet"),
            }
        };
        self.greet(server.rank, deadline, ask_again).inspect_err(|_| process.remove(&server))?;
        Ok(server.rank)
    }

    /// From then on each side notices the other's loss, and can tell whether that has closed in order.
    fn greet(&self, rank: Rank, deadline: Option<Instant>, ask_again: impl Fn()) -> Result<()> {
        let (service, mut backoff) =
            (self.0.contexts.service().ok_or(Error::Closed)?, Backoff::default());
        self.0.common.thread.wake();
        let mut asked = Instant::now();
        while deadline.is_none_or(|deadline| Instant::now() < deadline) {
            let mut core = service.lock();
            core.serve();
            core.housekeep();
            let id = core.endpoints.to(Port::service(rank))?;
            core.endpoints[id].link.check()?;
            if core.endpoints[id].link.is_open() {
                return Ok(());
            }
            drop(core);
            backoff.pause();
            if asked.elapsed() > ASK_AGAIN_AFTER {
                ask_again();
                asked = Instant::now();
            }
        }
        Err(Error::lost(
            rank,
            "it has accepted this client, but not answered its greeting within peer_timeout",
        ))
    }
}
