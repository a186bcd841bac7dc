//! How to open an engine.

use crate::base::Rank;
use crate::config::Config;
use crate::context::Hook;
use crate::lane::Spread;
use crate::lane::discover::Unusable;
use std::sync::Arc;

/// How to open an engine.
#[derive(Clone)]
pub struct EngineOptions {
    pub(crate) config: Config,
    pub(super) spread: Spread,
    pub(super) ranks_on_host: usize,
    /// The size of the job, which the choice of transport depends on.
    pub(crate) ranks: usize,
    /// The job's id, this engine's rank in it, and its size.
    pub(super) job: Option<(u64, Rank, usize)>,
    pub(crate) unusable: Vec<Unusable>,
    pub(super) hook: Option<Hook>,
}

impl EngineOptions {
    /// Options for an engine whose peers may be anywhere.
    pub fn new(config: Config) -> Self {
        Self {
            config,
            spread: Spread::default(),
            ranks_on_host: 1,
            ranks: 1,
            job: None,
            unusable: Vec::new(),
            hook: None,
        }
    }

    /// Says where the peers are. A [`Job`](crate::Job) finds this out by itself.
    pub fn spread(self, spread: Spread) -> Self {
        Self { spread, ..self }
    }

    /// Says how many ranks share this host, for `contexts=auto` and for the pace of waits. A job finds this out by itself.
    pub fn ranks_on_host(self, ranks_on_host: usize) -> Self {
        Self { ranks_on_host, ..self }
    }

    /// Makes the engine `rank` of the `size` ranks of the embedder's job, so that errors and
    /// statistics name ranks as the embedder does. A peer that gives the same `job` has its own rank
    /// here too, whenever it is added. Other peers are numbered from `size` on. A
    /// [`Job`](crate::Job) ignores this, since it numbers its ranks by itself.
    pub fn rank_in_job(self, job: u64, rank: Rank, size: usize) -> Self {
        Self { job: Some((job, rank, size)), ranks: size, ..self }
    }

    /// Makes every blocking wait outside a handler call `hook` now and then, with no shared context
    /// locked, so that the host's own traffic moves too. It returns whether it did anything.
    pub fn progress_hook(self, hook: impl Fn() -> bool + Send + Sync + 'static) -> Self {
        Self { hook: Some(Arc::new(hook)), ..self }
    }
}
