//! The sets of transports, and which lane carried what.

use ferry::{Context, Counter, Engine, Job, LaneStats, Rank};

pub const VERBS: &str = "self,rc_verbs,ud_verbs";

/// Without it, a large transfer goes by cma or through a ring, as its target happens to be busy.
pub const ALWAYS_CMA: &str = "cma_threshold=4k";

/// Whether this is the guest of `make test-verbs`, where only the sets with a NIC are run.
pub fn has_verbs() -> bool {
    std::env::var_os("FERRY_TEST_VERBS").is_some()
}

/// The only set that is run, under `make test-verbs` and `make test-models`.
pub fn nic_set() -> Option<String> {
    let model = std::env::var("FERRY_TEST_NIC_SET").ok();
    has_verbs().then(|| VERBS.into()).or(model)
}

pub(super) fn every_set() -> Vec<String> {
    if let Some(set) = nic_set() {
        return vec![set];
    }
    let sets = std::env::var("FERRY_TEST_SETS");
    let sets = sets.as_deref().unwrap_or("self,posix self,sysv self,sysv,cma self,tcp");
    let sets: Vec<_> = sets.split([' ', ';']).filter(|set| !set.is_empty()).collect();
    assert!(!sets.is_empty(), "FERRY_TEST_SETS names no set");
    sets.into_iter().map(String::from).collect()
}

/// What one rank runs on.
#[derive(Debug)]
pub struct Set {
    pub rank: Rank,
    /// The whole config string.
    pub config: String,
    transports: Vec<String>,
}

impl Set {
    pub(super) fn new(rank: Rank, transports: &str, keys: &str) -> Self {
        let devices = if transports.contains("tcp") { "; devices=lo" } else { "" };
        Self {
            rank,
            config: format!("transports={transports}{devices}{keys}"),
            transports: transports.split(',').map(String::from).collect(),
        }
    }

    pub fn in_job(&self, body: impl FnOnce(&Job, &mut Context, &Set)) {
        let job = Job::init(&self.config).unwrap();
        let mut context = job.context().unwrap();
        body(&job, &mut context, self);
        job.finalize(context).unwrap();
    }

    pub fn has(&self, transport: &str) -> bool {
        self.transports.iter().any(|name| name == transport)
    }

    /// Whether peers map what the engine allocates.
    pub fn maps(&self) -> bool {
        self.has("posix") || self.has("sysv")
    }

    /// Whether a lane reaches memory of a peer's own without that peer's help.
    pub fn reaches_own_memory(&self) -> bool {
        ["cma", "rc_verbs", "rc_mlx5", "dc_mlx5", "srd"].iter().any(|name| self.has(name))
    }

    /// The lane's frames have 4 KiB and not 8, and it has no events.
    pub fn is_srd(&self) -> bool {
        self.has("srd")
    }

    /// The lane for messages to other ranks, and for mapped memory.
    pub fn lane(&self) -> &str {
        self.transports.iter().find(|&name| name != "self" && name != "cma").unwrap()
    }
}

/// What the lanes of an engine have carried since this was made.
pub struct Traffic {
    engine: Engine,
    before: Vec<LaneStats>,
}

impl Traffic {
    pub fn from_now(engine: &Engine) -> Self {
        Self { engine: engine.clone(), before: engine.stats() }
    }

    /// The transports that counted any, each with its count.
    pub fn by_lane(&self, counter: Counter) -> Vec<(String, u64)> {
        let lanes = self.engine.stats().into_iter().zip(&self.before);
        lanes
            .map(|(now, before)| (now.transport().into(), now.get(counter) - before.get(counter)))
            .filter(|&(_, count)| count > 0)
            .collect()
    }

    pub fn total(&self, counter: Counter) -> u64 {
        self.by_lane(counter).iter().map(|lane| lane.1).sum()
    }

    /// Each of `lanes` counted some and no other any. Returns how many in all.
    #[track_caller]
    pub fn assert_on(&self, lanes: &[&str], counter: Counter) -> u64 {
        let used = self.by_lane(counter);
        let is_used = |name: &&str| used.iter().any(|lane| lane.0 == *name);
        let right = lanes.iter().all(is_used) && used.iter().all(|lane| lanes.contains(&&*lane.0));
        assert!(right, "{} went by {used:?} and not by {lanes:?}", counter.name());
        used.iter().map(|lane| lane.1).sum()
    }
}
