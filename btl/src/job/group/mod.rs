//! Collectives for the runtime's own use, in logarithmic steps.
//!
//! Their messages go to the service context, so each rank may use whichever context it likes.

mod algorithms;

mod roll_call;

use crate::context::Needs;
use crate::engine::mailbox::{self, Envelope};
use crate::{Context, Engine, Error, Message, Port, Rank, Result};
use roll_call::RollCall;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use zerocopy::IntoBytes;

/// An ordered set of ranks that call collectives together, in the same order and one at a time.
/// Within it they go by their place, from 0.
#[derive(Debug)]
pub struct Group {
    engine: Engine,
    members: Arc<[Rank]>,
    place: usize,
    /// Equal on every member.
    id: u64,
    calls: AtomicU64,
    /// How much a member may have sent ahead of another since they last met. Equal on every member.
    lead: AtomicUsize,
}

/// SplitMix64's finaliser: ranks built by different compilers must agree.
fn mix(seed: u64, value: u64) -> u64 {
    let mut x = (seed.rotate_left(29) ^ value).wrapping_add(0x9e37_79b9_7f4a_7c15);
    x = (x ^ x >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    x = (x ^ x >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    x ^ x >> 31
}

impl Group {
    /// A local act, which every member does with the same members and label. The label tells apart
    /// groups of the same members that are in use at once; a job's world has `u64::MAX`.
    pub fn new(engine: &Engine, members: &[Rank], label: u64) -> Result<Self> {
        let mut sorted = members.to_vec();
        sorted.sort_unstable();
        if let Some(twice) = sorted.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(Error::Invalid(format!("rank {} is in the group twice", twice[0])));
        }
        let id = members.iter().try_fold(label, |id, &rank| {
            engine.process().peer(rank).map(|peer| mix(id, peer.record.engine_id))
        })?;
        let place = members.iter().position(|&rank| rank == engine.rank());
        let outside = || {
            Error::Invalid(format!(
                "rank {} is not in the group; only members make it",
                engine.rank()
            ))
        };
        Ok(Self {
            engine: engine.clone(),
            members: members.into(),
            place: place.ok_or_else(outside)?,
            id,
            calls: AtomicU64::new(0),
            lead: AtomicUsize::new(0),
        })
    }

    /// A group of the same members whose collectives are independent of this one's. It sends
    /// nothing, but takes its place in the order of this group's collectives.
    pub fn duplicate(&self) -> Self {
        Self {
            engine: self.engine.clone(),
            members: self.members.clone(),
            place: self.place,
            id: mix(self.id, self.calls.fetch_add(1, Ordering::Relaxed)),
            calls: AtomicU64::new(0),
            lead: AtomicUsize::new(0),
        }
    }

    /// This rank's place.
    #[inline]
    pub fn rank(&self) -> usize {
        self.place
    }

    /// The number of members.
    #[inline]
    pub fn size(&self) -> usize {
        self.members.len()
    }

    /// The engine's rank for each place.
    #[inline]
    pub fn members(&self) -> &[Rank] {
        &self.members
    }

    /// The engine that it belongs to.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// The places of the members on this host, this rank's included.
    pub fn on_this_host(&self) -> Vec<usize> {
        let is_here =
            |&place: &usize| self.engine.shares_host_with(self.members[place]).unwrap_or(false);
        (0..self.size()).filter(is_here).collect()
    }

    /// Runs one collective. If a member is lost, the others are told, since they may wait for us.
    fn run<T>(
        &self,
        context: &mut Context,
        name: &'static str,
        steps: impl FnOnce(&mut Steps<'_>) -> Result<T>,
    ) -> Result<T> {
        crate::base::fork::check()?;
        if *context.engine() != self.engine {
            return Err(Error::Invalid(
                "the context and the group belong to different engines".into(),
            ));
        }
        let call = self.calls.fetch_add(1, Ordering::Relaxed);
        let kind = name.bytes().fold(0, |kind, byte| mix(kind, byte.into()));
        let outcome = steps(&mut Steps {
            group: self,
            context,
            name,
            envelope: Envelope { group: self.id, call, kind },
        });
        if let Err(Error::PeerLost { rank, .. }) = outcome {
            self.spread_word_of_loss(context, rank);
        }
        outcome
    }

    /// Every algorithm here talks only to members that are a power of two away.
    #[cold]
    fn spread_word_of_loss(&self, context: &mut Context, lost: Rank) {
        let Ok(peer) = self.engine.process().peer(lost) else { return };
        for distance in algorithms::powers_of_two_below(self.size()) {
            for place in [self.place + distance, self.place + self.size() - distance] {
                let to = Port::service(self.members[place % self.size()]);
                // Whoever cannot be told is lost too.
                let _ = context.send(to, mailbox::LOSS, &[], peer.record.engine_id.as_bytes());
            }
        }
    }
}

/// One collective under way. A pair of members exchanges at most one message each way in it.
struct Steps<'a> {
    group: &'a Group,
    context: &'a mut Context,
    name: &'static str,
    envelope: Envelope,
}

impl Steps<'_> {
    fn send(&mut self, place: usize, bytes: &[u8]) -> Result<()> {
        let to = Port::service(self.group.members[place]);
        self.context.send(to, mailbox::STEP, self.envelope.as_bytes(), bytes)
    }

    fn receive(&mut self, place: usize) -> Result<Message> {
        let (engine, members) = (&self.group.engine, &self.group.members);
        let (mut seen, mut found) = (None, None);
        let roll_call = RollCall { group: self.group, name: self.name, envelope: &self.envelope };
        self.context.core.pace.serve_eagerly();
        self.context.wait_on(
            Needs::Ranks { all: members, next: &members[place..=place], subject: Some(&roll_call) },
            |_| {
                found = engine.0.mailbox.take(&self.envelope, members[place], &mut seen);
                found.is_some()
            },
        )?;
        let message = found.unwrap_or_default();
        if message.header() != self.envelope.as_bytes() {
            return Err(self.disagreement(place, "another collective"));
        }
        Ok(message)
    }

    /// Receives exactly as many bytes as fill `into`.
    fn receive_into(&mut self, place: usize, into: &mut [u8]) -> Result<()> {
        let message = self.receive(place)?;
        if message.payload().len() != into.len() {
            return Err(self.disagreement(place, "it with another length"));
        }
        into.copy_from_slice(message.payload());
        Ok(())
    }

    fn disagreement(&self, place: usize, what: &str) -> Error {
        let (name, rank) = (self.name, self.group.members[place]);
        Error::Invalid(format!(
            "this rank called {name}, and rank {rank} called {what}; all members make the same calls in the same order"
        ))
    }
}
