//! Three exchanges through the bootstrap: hosts, addresses, verdicts. A rank that has failed goes
//! on taking part and says why, so that nobody waits for it.

use super::{Job, trial};
use crate::lane::discover::Unusable;
use crate::{Config, Engine, EngineOptions, Error, Group, Result, Spread, wire};
use ferry_modex::{Bootstrap, Choice, Host, Options};
use std::time::Duration;

const SUCCESS: u8 = 0;
const FAILURE: u8 = 1;
/// Outweighs a failure, which may come from the transport that it objects to.
const OBJECTION: u8 = 2;

impl Job {
    pub(super) fn start(
        mut bootstrap: Box<dyn Bootstrap>,
        options: Result<EngineOptions>,
    ) -> Result<Self> {
        let (rank, here) = (bootstrap.rank() as usize, Host::current());
        let (options, hosts) = exchange(&mut *bootstrap, options, |_| here.to_bytes())?;
        let hosts = hosts.iter().map(|bytes| Host::from_bytes(bytes));
        let hosts = hosts.collect::<Result<Vec<_>, _>>()?;
        let mut options = place(options, &here, &hosts);
        // Each further round goes without one more transport on some host.
        loop {
            let engine = Engine::open_unstarted(options.clone(), rank);
            let (engine, addresses) =
                exchange(&mut *bootstrap, engine, |engine| engine.address().to_vec())?;
            let objection = trial::objection(&engine, &hosts, &addresses);
            let world = meet(&engine, &addresses);
            let verdict = match objection {
                Some(unusable) => [wire::encode(&unusable), vec![OBJECTION]].concat(),
                None => tell(&world, |_| Vec::new()),
            };
            let verdicts = match bootstrap.allgather(&verdict) {
                Ok(verdicts) => verdicts,
                Err(error) => return world.and(Err(error.into())),
            };
            let objections = hosts.iter().zip(&verdicts).filter_map(|(host, verdict)| {
                Some((host, wire::decode::<Unusable>(verdict.strip_suffix(&[OBJECTION])?).ok()?))
            });
            let objections = Vec::from_iter(objections);
            if objections.is_empty() {
                let world = world?;
                listen(verdicts)?;
                return Ok(Self { world, engine, bootstrap: bootstrap.into() });
            }
            for (_, unusable) in objections.into_iter().filter(|it| it.0.shares_memory_with(&here))
            {
                log::info!("{} is passed over: {}", unusable.transport, unusable.cause);
                options.unusable.push(unusable);
            }
        }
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
    let all = bootstrap.allgather(&tell(&mine, describe));
    Ok((mine?, listen(all?)?))
}

fn tell<T>(mine: &Result<T>, describe: impl FnOnce(&T) -> Vec<u8>) -> Vec<u8> {
    let mut bytes = mine.as_ref().map_or_else(|error| error.to_string().into_bytes(), describe);
    bytes.push(if mine.is_ok() { SUCCESS } else { FAILURE });
    bytes
}

fn listen(mut all: Vec<Vec<u8>>) -> Result<Vec<Vec<u8>>> {
    for (rank, bytes) in all.iter_mut().enumerate() {
        if bytes.pop() != Some(SUCCESS) {
            return Err(Error::StartFailed {
                rank,
                cause: String::from_utf8_lossy(bytes).into_owned(),
            });
        }
    }
    Ok(all)
}

fn place(mut options: EngineOptions, here: &Host, hosts: &[Host]) -> EngineOptions {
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
    options.ranks = hosts.len();
    options.spread(spread).ranks_on_host(neighbours)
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
