//! The tcp lane, in network namespaces of its own.

mod routes;
mod strangers;
mod streams;

use crate::common::{FERRY, Launch, TWO_HOSTS, can_make_hosts};
use crate::surroundings::{descriptors, inside, may_unshare};
use ferry::{Config, Engine, EngineOptions, OwnedEngine};

/// On tcp, with nothing but loopback.
fn isolated(ranks: usize) -> Option<Launch> {
    const SCRIPT: &str = "ip link set lo up";
    let launcher = inside("-rn", SCRIPT);
    let launcher = Vec::from_iter(launcher.iter().map(String::as_str));
    may_unshare("-rn", SCRIPT).then(|| Launch::new(ranks).on(&["self,tcp"]).launcher(&launcher))
}

/// One rank on each of two hosts.
fn on_two_hosts() -> Option<Launch> {
    let launch = Launch::new(2).on(&["any"]).config("memory_domains=^ib");
    can_make_hosts().then(|| launch.launcher(&[TWO_HOSTS, FERRY]))
}

fn open(config: &str) -> ferry::Result<OwnedEngine> {
    Engine::open(EngineOptions::new(Config::parse(config).unwrap()))
}

fn sockets() -> usize {
    descriptors().iter().filter(|it| it.1.starts_with("socket:")).count()
}
