//! Runs the body of a test on several ranks, once for each set of transports.
//!
//! The test binary starts itself again under `ferry run`, for just that test, so whatever a test
//! does outside its bodies happens in the ranks too. `FERRY_TEST_SETS` replaces the sets
//! (`self,posix self,tcp`), and `FERRY_TEST_PATIENCE` multiplies the time-outs.

#![allow(dead_code, unused_imports, reason = "each test binary uses its own part")]

mod allocator;
pub mod installed;
mod lanes;
mod process;
mod random;
mod regions;
mod relay;
mod waiting;

pub use allocator::Counting;
pub use lanes::{ALWAYS_CMA, Set, Traffic, VERBS, has_verbs, nic_set};
pub use process::{FERRY, Output, TWO_HOSTS, can_make_hosts, patience, run, skip};
pub use random::Random;
pub use regions::{Memory, bytes_of, open_all, word_of};
pub use relay::record_relay;
pub use waiting::{
    announce_wait, eventually, let_time_pass, progress_until_blocked, wait_for_waiter,
    wait_to_be_killed, wait_until_blocked,
};

use ferry::{Context, Job, Rank};
use std::cell::Cell;
use std::process::Command;

/// Tells a rank which launch of its test it belongs to.
const LAUNCH: &str = "FERRY_TEST_LAUNCH";
const FINISHED: &str = "the body has ended on rank";

pub fn on_every_set(ranks: usize, body: impl Fn(&Job, &mut Context, &Set)) {
    Launch::new(ranks).run(body);
}

/// Runs a `main` that starts its own job, on every set.
pub fn run_example(ranks: usize, main: impl Fn()) -> Vec<Output> {
    Launch::new(ranks).run_bare(|set| {
        // SAFETY: the test runner's own thread only waits.
        unsafe { std::env::set_var("FERRY_CONFIG", &set.config) };
        main();
    })
}

/// A number of rounds, divided by `FERRY_TEST_SLOWNESS` for machines that are emulated.
pub fn scaled(rounds: usize) -> usize {
    let slowness = std::env::var("FERRY_TEST_SLOWNESS");
    rounds.div_ceil(slowness.map_or(1, |text| text.parse().expect("the slowness is a number")))
}

/// Bytes that differ from place to place and from seed to seed.
pub fn pattern(seed: usize, len: usize) -> Vec<u8> {
    let byte = |place: usize| (place ^ seed << 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56;
    (1..=len).map(|place| byte(place) as u8).collect()
}

/// Each way to run it returns one [`Output`] for each set. Inside a rank that list is empty.
pub struct Launch {
    ranks: usize,
    sets: Vec<String>,
    config: String,
    per_rank: Option<fn(Rank) -> &'static str>,
    launcher: Vec<String>,
}

impl Launch {
    pub fn new(ranks: usize) -> Self {
        let launcher = vec![FERRY.into(), "run".into()];
        Self { ranks, sets: lanes::every_set(), config: String::new(), per_rank: None, launcher }
    }

    /// On these sets of transports in place of all.
    pub fn on(self, sets: &[&str]) -> Self {
        Self { sets: sets.iter().map(|&set| set.into()).collect(), ..self }
    }

    /// Once, with each rank's own transports.
    pub fn per_rank(self, transports: fn(Rank) -> &'static str) -> Self {
        Self { per_rank: Some(transports), ..self.on(&["mixed"]) }
    }

    /// Once: even ranks reach each other through shared memory, and all other pairs by tcp.
    pub fn mixed(self) -> Self {
        self.per_rank(|rank| if rank % 2 == 0 { "self,posix,cma,tcp" } else { "self,tcp" })
    }

    /// With further config keys.
    pub fn config(self, keys: &str) -> Self {
        Self { config: format!("{}; {keys}", self.config), ..self }
    }

    /// The other ranks go on when one fails.
    pub fn keep_going(self) -> Self {
        self.launcher(&[FERRY, "run", "--keep-going"])
    }

    /// Under another command that takes `-n N PROGRAM` and sets `PMI_RANK`.
    pub fn launcher(self, words: &[&str]) -> Self {
        Self { launcher: words.iter().map(|&word| word.into()).collect(), ..self }
    }

    /// Runs `body` between the start and the end of a job. The context is number 0.
    pub fn run(&self, body: impl Fn(&Job, &mut Context, &Set)) -> Vec<Output> {
        self.run_bare(|set| set.in_job(&body))
    }

    /// Runs a body that makes its own job, if any.
    pub fn run_bare(&self, body: impl Fn(&Set)) -> Vec<Output> {
        self.launch(body, |output| output.code == Some(0) && output.finished().len() == self.ranks)
    }

    /// As [`Self::run_bare`], for a job that must fail.
    #[must_use = "check that it failed for the right reason"]
    pub fn fails(&self, body: impl Fn(&Set)) -> Vec<Output> {
        self.launch(body, |output| output.code != Some(0))
    }

    fn launch(&self, body: impl Fn(&Set), is_right: impl Fn(&Output) -> bool) -> Vec<Output> {
        thread_local!(static LAUNCHES: Cell<usize> = const { Cell::new(0) });
        let (wanted, mut outputs) = (std::env::var(LAUNCH).ok(), Vec::new());
        for transports in &self.sets {
            let is_wanted = |nic: String| nic == *transports || transports.contains("verbs");
            if !nic_set().is_none_or(is_wanted) && transports != "self" {
                if wanted.is_none() {
                    skip(&format!("on {transports}, which `make test` covers"));
                }
                continue;
            }
            let number = LAUNCHES.replace(LAUNCHES.get() + 1).to_string();
            match &wanted {
                Some(wanted) if *wanted == number => self.be_a_rank(transports, body),
                Some(_) => {}
                None => {
                    println!("{} ranks on {transports}{}", self.ranks, self.config);
                    let output = run(self.command().env(LAUNCH, number));
                    assert!(
                        is_right(&output),
                        "{output}\nranks that ended: {:?}",
                        output.finished()
                    );
                    process::repeat_skips(&output);
                    outputs.push(output);
                }
            }
        }
        outputs
    }

    fn command(&self) -> Command {
        let test = std::thread::current().name().expect("launch from the test's thread").to_owned();
        let mut command = Command::new(&self.launcher[0]);
        command.args(&self.launcher[1..]).args(["-n", &self.ranks.to_string()]);
        command.arg(std::env::current_exe().unwrap());
        command.args([&test, "--exact", "--include-ignored", "--nocapture", "--quiet"]);
        command
    }

    fn be_a_rank(&self, transports: &str, body: impl Fn(&Set)) -> ! {
        let rank = std::env::var("PMI_RANK").unwrap().parse().unwrap();
        let transports = self.per_rank.map_or(transports, |choose| choose(rank));
        body(&Set::new(rank, transports, &self.config));
        println!("{FINISHED} {rank}.");
        std::process::exit(0)
    }
}

impl Output {
    /// The ranks that ran their body to its end, in order.
    pub fn finished(&self) -> Vec<Rank> {
        let rank = |rest: &str| rest.split_once('.')?.0.trim().parse().ok();
        let mut ranks: Vec<_> = self.text.split(FINISHED).skip(1).filter_map(rank).collect();
        ranks.sort_unstable();
        ranks.dedup();
        ranks
    }
}
