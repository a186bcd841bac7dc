//! Engines without a job: peers that come and go, and calls that never wait.

#[path = "../common/mod.rs"]
mod common;

mod closing;
mod keys;
mod lifetimes;
mod messages;
mod operations;
mod peers;

use common::{Launch, Set, eventually};
use ferry::{Config, Context, Engine, EngineOptions, OwnedEngine, Rank};
use std::sync::{Arc, mpsc};

const SECRET: &str = "only for tests on loopback";

fn bytes_of(region: &ferry::Region) -> Vec<u8> {
    common::bytes_of(region, 0, region.len())
}

/// An engine with its context 0.
struct Side {
    ctx: Context,
    /// Each departure, with whether it was in order.
    departures: mpsc::Receiver<(Rank, bool)>,
    _listener: ferry::LossListener,
    engine: OwnedEngine,
}

impl Side {
    fn open(config: &str) -> Self {
        let engine = Engine::open(EngineOptions::new(Config::parse(config).unwrap())).unwrap();
        let (sender, departures) = mpsc::channel();
        let _listener = engine.on_loss(move |ctx, rank, _| {
            _ = sender.send((rank, ctx.engine().left_in_order(rank).unwrap()))
        });
        Self { ctx: engine.context().unwrap(), departures, _listener, engine }
    }

    /// Makes progress, which must not fail, until a departure is reported.
    #[track_caller]
    fn next_departure(&mut self) -> (Rank, bool) {
        let mut next = None;
        eventually("a departure", || {
            self.ctx.progress().unwrap();
            next = self.departures.try_recv().ok();
            next.is_some()
        });
        next.unwrap()
    }
}

/// Shows for how long messages are kept.
#[derive(Default)]
struct Landings(Arc<()>);

impl Landings {
    fn place(&self, engine: &Engine, tag: u16) {
        struct Landing(Vec<u8>, #[expect(dead_code, reason = "it is only dropped")] Arc<()>);
        impl AsMut<[u8]> for Landing {
            fn as_mut(&mut self) -> &mut [u8] {
                &mut self.0
            }
        }
        let weak = Arc::downgrade(&self.0);
        engine
            .place(tag, move |it| {
                Some(ferry::Landing::owned(Landing(vec![0; it.len], weak.upgrade()?)))
            })
            .unwrap();
    }

    fn count(&self) -> usize {
        Arc::strong_count(&self.0) - 1
    }
}

/// A server and its client, each of which is rank 1 at the other.
struct Pair {
    server: Side,
    client: Side,
    listener: ferry::Listener,
}

impl Pair {
    fn open(config: &str) -> Self {
        let (server, client) = (Side::open(config), Side::open(config));
        let listener = server.engine.listen("127.0.0.1:0", SECRET, |_, _| true).unwrap();
        assert_eq!(client.engine.connect(listener.address(), SECRET).unwrap(), 1);
        Self { server, client, listener }
    }

    /// Makes progress on both until `is_done`.
    #[track_caller]
    fn until(&mut self, mut is_done: impl FnMut(&mut Self) -> bool) {
        eventually("both sides", || {
            while self.server.ctx.progress().unwrap() + self.client.ctx.progress().unwrap() > 0 {}
            is_done(self)
        });
    }

    /// The server's next message with this tag.
    #[track_caller]
    fn receive(&mut self, tag: u16) -> ferry::Message {
        let mut found = None;
        self.until(|pair| {
            pair.server.ctx.try_recv(tag).unwrap().map(|it| found = Some(it)).is_some()
        });
        found.unwrap()
    }
}

/// Runs `body` in one process for each set of transports, with these further config keys.
fn with_pair(keys: &str, body: impl Fn(Pair, &Set)) {
    Launch::new(1).config(keys).run_bare(|set| body(Pair::open(&set.config), set));
}
