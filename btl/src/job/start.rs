//! Three exchanges through the bootstrap: hosts, addresses, verdicts. A rank that has failed goes
//! on taking part and says why, so that nobody waits for it.

use super::Job;
use crate::{Config, Engine, EngineOptions, Error, Group, Result, Spread};
use ferry_modex::{Bootstrap, Choice, Host, Options};
use std::time::Duration;

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;

impl Job {
    pub(super) fn start(
        mut bootstrap: Box<dyn Bootstrap>,
        options: Result<EngineOptions>,
    ) -> Result<Self> {
        let (rank, here) = (bootstrap.rank() as usize, Host::current());
        let (options, hosts) = exchange(&mut *bootstrap, options, |_| here.to_bytes())?;
        let engine =
            place(options, &here, &hosts).and_then(|options| Engine::open_unstarted(options, rank));
        let (engine, addresses) =
            exchange(&mut *bootstrap, engine, |engine| engine.address().to_vec())?;
        let world = meet(&engine, &addresses);
        let (world, _) = exchange(&mut *bootstrap, world, |_| Vec::new())?;
        Ok(Self { world, engine, bootstrap: bootstrap.into() })
    }
}

pub(super) fn bootstrap(config: &Config) -> Result<Box<dyn Bootstrap>> {
    let choice = match config.bootstrap {
        "single" => Choice::Single,
        "pmi1" => Choice::Pmi1,
        "pmix" => Choice::Pmix,
        "rendezvous" => Choice::Rendezvous,
        _ => Choice::Auto,
    };
    let mut options = Options::default();
    options.address = Some(config.bootstrap_address.clone()).filter(|address| !address.is_empty());
    options.timeout = config.bootstrap_timeout.map(|seconds| Duration::from_secs(seconds.into()));
    Ok(ferry_modex::open(choice, &options)?)
}

/// Every rank's bytes if all have succeeded so far, else our own error or the first rank's.
fn exchange<T>(
    bootstrap: &mut dyn Bootstrap,
    mine: Result<T>,
    describe: impl FnOnce(&T) -> Vec<u8>,
) -> Result<(T, Vec<Vec<u8>>)> {
    let mut bytes = mine.as_ref().map_or_else(|error| error.to_string().into_bytes(), describe);
    bytes.push(if mine.is_ok() { SUCCESS } else { FAILURE });
    let all = bootstrap.allgather(&bytes);
    let (mine, mut all) = (mine?, all?);
    for (rank, bytes) in all.iter_mut().enumerate() {
        if bytes.pop() != Some(SUCCESS) {
            return Err(Error::StartFailed {
                rank,
                cause: String::from_utf8_lossy(bytes).into_owned(),
            });
        }
    }
    Ok((mine, all))
}

fn place(options: EngineOptions, here: &Host, hosts: &[Vec<u8>]) -> Result<EngineOptions> {
    let hosts = hosts.iter().map(|bytes| Host::from_bytes(bytes)).collect::<Result<Vec<_>, _>>()?;
    let spread = if !hosts
        .iter()
        .all(|host| host.shares_loopback_with(here) || host.shares_memory_with(here))
    {
        Spread::Network
    } else if hosts.iter().all(|host| host.shares_memory_with(here)) {
        Spread::OneHost
    } else {
        Spread::Loopback
    };
    let neighbours = hosts.iter().filter(|host| host.machine == here.machine).count();
    Ok(options.spread(spread).ranks_on_host(neighbours))
}

fn meet(engine: &Engine, addresses: &[Vec<u8>]) -> Result<Group> {
    let mut ranks = Vec::with_capacity(addresses.len());
    for (rank, address) in addresses.iter().enumerate() {
        if engine.add_peer(address)? != rank {
            return Err(Error::Invalid(format!(
                "the bootstrap gave rank {rank} the address of another"
            )));
        }
        ranks.push(rank);
    }
    engine.start()?;
    Group::new(engine, &ranks, u64::MAX)
}
