//! Endpoints: all that one context knows of the contexts that it talks to.
//!
//! An [`Endpoint`] has the one send queue toward its peer, so order and failure are decided there.
//! [`way`] alone chooses how an operation travels. Nothing in this folder waits, and nothing runs a
//! handler or a callback: what cannot be done now says so, or stays pending until the next progress.

mod bursts;
pub(crate) mod connect;
mod departure;
mod frames;
mod link;
pub(crate) mod messages;
mod partial;
mod peers;
mod process;
mod resources;
pub(crate) mod rma;
pub(crate) mod routes;
mod table;
pub(crate) mod way;

pub(crate) use departure::{forget_the_lost, reuse_ids};
pub use frames::Posted;
pub use messages::landing::{Announcement, Landing};
pub use messages::message::Message;
pub(crate) use peers::{Departures, Peer, Peers};
pub(crate) use process::Process;
pub(crate) use resources::{Callback, Io, Listeners, Payload, Resources};
pub use rma::backlog::Block;
pub use rma::owner::ErrorOwner;
pub use rma::remote::Remote;
pub use rma::requests::Answer;
pub(crate) use rma::transfer::{LONGEST_BATCHED, Transfer};
#[cfg(any(test, fuzzing))]
pub(crate) use table::Arrivals;
pub(crate) use table::Endpoints;
pub use way::Way;

use crate::base::{Error, PRIORITIES, Result};
use crate::proto::liveness::Liveness;
use crate::proto::queue::Item;
use crate::proto::receipts::Receipts;
use crate::wire::{self, Delivery, Kind, Malformed, Receipt, Report, Word};
use link::Link;
use messages::incoming;
use partial::Partial;
use rma::{backlog, device, nic, requests, server};
use std::collections::VecDeque;

/// The place of an endpoint among those of its context.
pub(crate) type EndpointId = usize;

/// One context of one peer, as this context sees it.
///
/// The endpoint to a peer's service context carries all one-sided operations toward that peer. It
/// may have [side endpoints](routes::Rails) for RDMA, for the stripes of long transfers, and for
/// the copies of GPUs.
pub(crate) struct Endpoint {
    pub(crate) link: Link,
    /// Of our messages to it.
    pub(crate) receipts: Receipts,
    /// Its handlers have queued too much for us.
    pub(crate) is_paused: bool,
    pub(crate) frames: frames::Frames,
    incoming: incoming::Incoming,
    /// Ours to it. On a side endpoint for RDMA or for GPUs only their ledger is used.
    pub(crate) requests: requests::Requests,
    /// Carries out its requests to us.
    server: server::Server,
    nic: Option<Box<nic::Queue>>,
    devices: Option<Box<device::Queue>>,
    rails: Option<Box<routes::Rails>>,
    /// The one-sided operations that were started without waiting, and are not all issued.
    backlog: VecDeque<backlog::Item>,
    /// Set once its peer is lost and it has been failed for that: how many endpoints had been by then.
    forgotten: Option<u64>,
    pub(crate) liveness: Liveness,
}

impl Endpoint {
    fn new(link: Link) -> Self {
        let (receipts, frames, incoming, requests, server, backlog, liveness) = Default::default();
        let (is_paused, nic, devices, rails) = (false, None, None, None);
        Self {
            link,
            receipts,
            is_paused,
            frames,
            incoming,
            requests,
            server,
            nic,
            devices,
            rails,
            backlog,
            forgotten: None,
            liveness,
        }
    }

    /// Takes a frame from its peer. What that causes to be sent waits in the queue.
    #[inline(always)]
    fn handle_frame(
        &mut self,
        word: Word,
        bytes: &[u8],
        res: &mut Resources,
    ) -> Result<(), Malformed> {
        let link = &mut self.link;
        match word.kind()? {
            Kind::Message | Kind::First | Kind::More | Kind::Batch => {
                self.incoming.handle_frame(link, res, word, bytes)?
            }
            Kind::Frame => {
                self.frames.handle_frame(link, &mut self.incoming.account, res, word, bytes)?
            }
            Kind::Report => self.handle_report(res, bytes)?,
            Kind::Requests => self.server.handle_requests(link, res, word, bytes)?,
            Kind::Replies => self.requests.handle_replies(link, res, bytes)?,
            Kind::Ping => {
                self.liveness.handle_answer();
                link.queue_control(&mut res.pending, Word::new(Kind::Pong), Default::default());
            }
            Kind::Pong => self.liveness.handle_answer(),
            Kind::Hello | Kind::Control | Kind::Help | Kind::Farewell => return Err(Malformed),
        }
        Ok(())
    }

    /// See [`Receiver::place_payload`](crate::lane::Receiver::place_payload).
    fn place_payload(
        &mut self,
        res: &mut Resources,
        word: Word,
        frame: Partial<'_>,
    ) -> Option<usize> {
        match word.kind().ok()? {
            Kind::First | Kind::More => {
                self.incoming.place_payload(&mut self.link, res, word, frame)
            }
            Kind::Requests => self.server.place_put(&mut self.link, res, frame),
            Kind::Replies => self.requests.place_reply(frame),
            _ => None,
        }
    }

    #[inline(never)]
    fn handle_report(&mut self, res: &mut Resources, bytes: &[u8]) -> Result<(), Malformed> {
        let (report, mut rest) = wire::read::<Report>(bytes)?;
        self.link.queue.credit.handle_returned(report.credit);
        // Nothing would end the pause of an endpoint that has failed.
        self.is_paused = report.pause != 0 && self.link.is_alive();
        self.frames.has_way_back = true;
        while !rest.is_empty() {
            let Receipt { token, delivery };
            (Receipt { token, delivery }, rest) = wire::read(rest)?;
            let outcome = match delivery {
                Delivery::READ | Delivery::HANDLED => Ok(()),
                failure => Err(failure.error(res.process.rank, self.link.peer.rank)),
            };
            match outcome {
                Err(error) if token == 0 && self.link.peer.is_client => log::info!("{error}"),
                Err(error) if token == 0 => res.raise(error),
                outcome => self.end_message(res, token, delivery != Delivery::READ, outcome),
            }
            res.receipts_read += 1;
            res.advances += 1;
        }
        Ok(())
    }

    fn end_message(&mut self, res: &mut Resources, token: u32, is_last: bool, outcome: Result<()>) {
        let holds = self.receipts.handle_receipt(token, is_last).into_iter().flatten();
        holds.for_each(|hold| res.completions.finish(hold, outcome.clone()));
    }

    /// Sends what can leave now, and returns the number of things that happened.
    #[inline(always)]
    fn advance(&mut self, io: &mut Io) -> usize {
        let mut events = self.link.drain(io) + self.server.send_replies(&mut self.link, io);
        if self.server.is_parked() {
            events += self.server.resume(&mut self.link, io);
        }
        self.send_reports(io);
        events + usize::from(self.send_batch(io, false))
    }

    /// Lets each message go on whose payload has been put, and drops it if the put has failed.
    fn announce_puts(&mut self, io: &mut Io) -> usize {
        let mut events = 0;
        for class in 0..PRIORITIES.len() {
            while let Some((put, token)) =
                self.link.queue.take_ended_put(class, |put| io.res.completions.is_last(put))
            {
                if let Some(error) = io.res.completions.error(&put).cloned()
                    && let Some(item) = self.link.queue.remove_first(class)
                {
                    io.res.discard(Item { after: Some((put, token)), ..item }, &error);
                    self.end_message(&mut io.res, token, true, Err(error));
                } else {
                    io.res.completions.finish(put, Ok(()));
                }
                events += 1 + self.link.drain(io);
            }
        }
        events
    }

    #[inline]
    pub(crate) fn send_reports(&mut self, io: &mut Io) {
        if self.incoming.account.is_open() {
            self.incoming.send_reports(&mut self.link, io);
        }
    }

    /// Sends the requests that wait to travel together; with `acknowledge`, even if there are none.
    /// Returns whether anything has left.
    #[inline(always)]
    pub(crate) fn send_batch(&mut self, io: &mut Io, acknowledge: bool) -> bool {
        match &mut self.nic {
            Some(nic) => nic.feed(&mut self.link, &mut self.requests.ledger, io, acknowledge),
            None => self.requests.send_batch(&mut self.link, io, acknowledge),
        }
    }

    /// Begins a flush, and returns the frame that ends it.
    #[inline]
    pub(crate) fn ask_for_acknowledgement(&mut self, io: &mut Io, local: bool) -> u64 {
        let frame = self.requests.ledger.flush_point(local);
        if self.requests.ledger.must_ask_for(frame) {
            self.send_batch(io, true);
            // The origin may have carried that frame out by itself.
            return frame.min(self.requests.ledger.sent());
        }
        frame
    }

    /// Whether something of ours needs room, or needs the peer to read a payload.
    #[inline]
    pub(crate) fn has_unsent(&self) -> bool {
        self.is_blocked() || self.devices.as_ref().is_some_and(|it| it.has_unsent())
    }

    #[inline]
    fn is_blocked(&self) -> bool {
        self.link.is_holding_frames()
            || self.server.has_replies()
            || self.receipts.has_offers()
            || !self.backlog.is_empty()
            || self.nic.as_ref().is_some_and(|nic| nic.has_unstarted())
    }

    /// Whether it has to stay among the pending endpoints after it was advanced.
    #[inline(always)]
    fn is_busy(&self) -> bool {
        self.is_blocked()
            || self.server.is_parked()
            || self.incoming.account.is_open()
            || self.devices.as_ref().is_some_and(|it| !it.is_empty())
    }

    /// Whether only a report, or the receiver's loss, would end some wait.
    pub(crate) fn awaits_report(&self) -> bool {
        self.receipts.len() > 0 || self.is_paused
    }

    /// Whether something here waits for its peer.
    pub(crate) fn needs_its_peer(&self) -> bool {
        self.has_unsent() || self.awaits_report() || self.requests.is_owed_answers()
    }

    /// Whether all its one-sided operations are known to be done.
    #[inline]
    pub(crate) fn is_flushed(&self) -> bool {
        self.requests.ledger.is_flushed() && self.backlog.is_empty()
    }

    #[inline]
    pub(crate) fn has_backlog(&self) -> bool {
        !self.backlog.is_empty()
    }

    /// A side endpoint for RDMA or for GPUs does not.
    pub(crate) fn carries_frames(&self) -> bool {
        self.nic.is_none() && self.devices.is_none()
    }

    /// Ends everything toward the peer with `error`. No buffer is touched afterwards.
    #[cold]
    fn fail(&mut self, io: &mut Io, error: &Error) {
        self.link.fail(io, error);
        let res = &mut io.res;
        let holds =
            self.receipts.handle_failure().chain(self.backlog.drain(..).map(|item| item.hold));
        for hold in holds.chain(self.nic.iter_mut().flat_map(|nic| nic.handle_failure())) {
            res.completions.finish(hold, Err(error.clone()));
        }
        self.devices.iter_mut().for_each(|it| it.handle_failure(res, error));
        self.requests.fail(&self.link, res, error);
        self.server.handle_failure();
        self.is_paused = false;
    }
}

/// Begins to connect on every rail to the owner of `remote`. True once a long put would not wait.
#[cfg(test)]
pub(crate) fn connect_stripes(endpoints: &mut Endpoints, remote: &Remote) -> bool {
    let everything = crate::base::bytes::Span { ptr: std::ptr::null(), len: remote.len() };
    let plan = way::plan(
        endpoints,
        remote,
        crate::base::Direction::Put,
        (0, everything),
        &mut Default::default(),
    )
    .unwrap();
    !matches!(plan, way::Plan::Undecided)
}
