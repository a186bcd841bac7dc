//! A job: an engine on every rank, each knowing all the others.

mod end;
mod group;
mod quiescence;
mod start;
mod trial;

pub use group::Group;

use crate::{Config, Context, Engine, EngineOptions, OwnedEngine, Rank, Result};
use ferry_modex::Bootstrap;
use parking_lot::Mutex;

/// This process's part in a job, under any launcher or alone.
///
/// End it with [`finalize`](Self::finalize). Merely dropping it waits for nobody, which suits a
/// rank that has failed: peers that still need it get an error once [its engine](OwnedEngine) has closed.
pub struct Job {
    world: Group,
    engine: OwnedEngine,
    bootstrap: Mutex<Box<dyn Bootstrap>>,
}

impl Job {
    /// Joins the job that this process was started in. `FERRY_CONFIG` overrides `config`, key by
    /// key. If one rank fails to start, all do.
    pub fn init(config: &str) -> Result<Self> {
        let config =
            Config::parse(config).and_then(|mut config| config.apply_env().map(|()| config));
        let bootstrap = start::bootstrap(config.as_ref().unwrap_or(&Config::default()));
        match (bootstrap, config) {
            (Ok(bootstrap), config) => {
                Self::start(bootstrap, config.map(EngineOptions::new).map_err(Into::into))
            }
            // The config may have been about to name another.
            (Err(_), Err(error)) => Err(error.into()),
            (Err(error), Ok(_)) => Err(error),
        }
    }

    /// As [`Self::init`], with options that are taken as they are.
    pub fn with_options(options: EngineOptions) -> Result<Self> {
        Self::start(start::bootstrap(&options.config)?, Ok(options))
    }

    /// As [`Self::with_options`], among the ranks of the embedder's own bootstrap.
    pub fn with_bootstrap(
        options: EngineOptions,
        bootstrap: impl Bootstrap + 'static,
    ) -> Result<Self> {
        Self::start(Box::new(bootstrap), Ok(options))
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> Rank {
        self.world.rank()
    }

    /// The number of ranks.
    #[inline]
    pub fn size(&self) -> usize {
        self.world.size()
    }

    /// The group of all ranks.
    #[inline]
    pub fn world(&self) -> &Group {
        &self.world
    }

    /// This process's engine.
    #[inline]
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// A private context, as from [`Engine::context`].
    pub fn context(&self) -> Result<Context> {
        self.engine.context()
    }
}

impl std::fmt::Debug for Job {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Job(rank {} of {})", self.rank(), self.size())
    }
}
