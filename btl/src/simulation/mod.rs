//! Whole engines on the test lane and the test clock, all in one thread.
//!
//! A seed decides what each rank starts, which frames arrive when, and when a rank is lost. So these
//! tests reach the orders that real lanes seldom give, and a failure comes again on each run.

mod errors;
mod messages;
mod transfers;

use crate::base::{clock, fork};
use crate::lane::discover::Selection;
use crate::lane::test::Network;
use crate::{Config, Context, Engine, EngineOptions, Error, OwnedEngine, Rank};
use std::time::Duration;

/// One thing that the network, the clock or a rank's progress does.
#[derive(Clone, Copy, Debug)]
enum Step {
    Progress(Rank),
    /// Which wire, and how many frames.
    Transmit(usize, usize),
}

fn steps(ranks: usize) -> impl proptest::strategy::Strategy<Value = Step> {
    use proptest::prelude::*;
    prop_oneof![
        (0..ranks).prop_map(Step::Progress),
        (0..64usize, 1..6usize).prop_map(|(wire, frames)| Step::Transmit(wire, frames)),
    ]
}

/// Each rank has a host of its own, with two devices.
struct Cluster {
    contexts: Vec<Context>,
    engines: Vec<OwnedEngine>,
    network: Network,
    /// By rank: the errors that its progress has returned.
    errors: Vec<Vec<Error>>,
}

impl Cluster {
    /// A wire holds `capacity` frames.
    fn new(ranks: usize, capacity: usize, config: &str) -> Self {
        clock::advance(Duration::ZERO);
        let network = Network::default();
        network.set_capacity(capacity);
        let config =
            Config::parse(&format!("progress_thread=off; peer_timeout=2; {config}")).unwrap();
        let engines = Vec::from_iter((0..ranks).map(|rank| {
            let mut selection = Selection::default();
            selection.lanes = network.lanes(rank, 2);
            Engine::open_on(
                selection,
                EngineOptions::new(config.clone()),
                rank,
                fork::Guard::new().unwrap(),
            )
            .unwrap()
        }));
        for (engine, (rank, peer)) in
            engines.iter().flat_map(|it| std::iter::repeat(it).zip(engines.iter().enumerate()))
        {
            assert_eq!(engine.add_peer(peer.address()).unwrap(), rank);
        }
        let contexts = engines.iter().map(|engine| engine.context().unwrap()).collect();
        Self { contexts, engines, network, errors: vec![Vec::new(); ranks] }
    }

    /// Returns whether anything has happened.
    fn step(&mut self, step: Step) -> bool {
        match step {
            Step::Transmit(wire, frames) => self.network.transmit(wire, frames),
            Step::Progress(rank) => {
                let served = self.engines[rank].0.contexts.service().unwrap().lock().serve();
                let events =
                    self.contexts[rank].progress().map_err(|error| self.errors[rank].push(error));
                served > 0 || events != Ok(0)
            }
        }
    }

    /// One round of everything.
    fn round(&mut self) -> bool {
        let has_moved = std::iter::repeat_with(|| self.network.transmit(0, usize::MAX))
            .take_while(|&it| it)
            .count()
            > 0;
        (0..self.contexts.len())
            .fold(has_moved, |has_moved, rank| self.step(Step::Progress(rank)) | has_moved)
    }

    /// Runs until nothing happens, even though longer than `peer_timeout` passes.
    fn settle(&mut self) {
        for _ in 0..15 {
            while self.round() | self.round() {}
            clock::advance(Duration::from_millis(200));
            for (engine, context) in self.engines.iter().zip(&mut self.contexts) {
                engine.0.contexts.service().unwrap().lock().housekeep();
                context.core.housekeep();
            }
        }
        while self.round() | self.round() {}
    }

    /// Nothing of any operation is left, and progress has reported no more than the loss of `lost`.
    fn assert_clean(&mut self, rank: Rank, lost: Option<Rank>) {
        let res = self.contexts[rank].core.res();
        assert!(res.completions.is_empty() && res.pending.is_empty() && res.pulls.is_empty());
        let is_the_loss =
            |error: &Error| matches!(error, Error::PeerLost { rank, .. } if Some(*rank) == lost);
        let errors = &self.errors[rank];
        assert!(errors.len() <= 1 && errors.iter().all(is_the_loss), "{errors:?}");
    }
}

impl Drop for Cluster {
    /// A closing engine would wait, in real time, for room for its goodbyes.
    fn drop(&mut self) {
        for engine in &self.engines {
            engine.process().close();
        }
    }
}

/// Bytes that differ with `seed`, and from their neighbours.
fn pattern(seed: usize, len: usize) -> Vec<u8> {
    (0..len).map(|at| (seed * 131 + at * 7 + at / 251) as u8).collect()
}
