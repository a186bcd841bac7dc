//! One body of tests, under every launcher and with none.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;
use std::time::Instant;

use ferry_modex::{Bootstrap, Choice, Error, MAX_CONTRIBUTION, Options, detect, launched, open};

use crate::common::wait_to_be_killed;
use crate::harness::{FERRY, run, scratch};
use crate::ranks::{ISOLATED, as_rank, assert_passes, can_run, ranks_of, this_test};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Launcher {
    FerryRun,
    Mpich,
    OpenMpi,
    /// `ferry run` only starts the processes, and neither serves nor ends them.
    Rendezvous,
}
use Launcher::{FerryRun, Mpich, OpenMpi, Rendezvous};

const MEET: &str = r#"export FERRY_RENDEZVOUS=127.0.0.1:7000 FERRY_SECRET=sesame
    export FERRY_RANK=$PMI_RANK FERRY_SIZE=$PMI_SIZE; unset PMI_FD PMI_RANK PMI_SIZE; exec "$@""#;

impl Launcher {
    pub fn available() -> impl Iterator<Item = Launcher> {
        [FerryRun, Mpich, OpenMpi, Rendezvous].into_iter().filter(|launcher| match launcher {
            FerryRun => true,
            Mpich => can_run("mpiexec.mpich"),
            OpenMpi => can_run("mpirun.openmpi"),
            Rendezvous => can_run("sh"),
        })
    }

    pub fn ranks(self, count: usize) -> Command {
        let n = &count.to_string();
        let words: &[&str] = match self {
            FerryRun => return ranks_of(&[FERRY, "run", "-n", n]),
            Mpich => &["mpiexec.mpich", "-host", "localhost", "-n", n],
            OpenMpi => &["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "-n", n],
            Rendezvous => &[FERRY, "run", "--keep-going", "-n", n, "sh", "-c", MEET, "sh"],
        };
        // Jobs that share Open MPI's session directory race to remove it.
        let directory = scratch(&this_test().replace(':', "_"));
        fs::create_dir_all(&directory).unwrap();
        let mut ranks = ranks_of(&[ISOLATED, words].concat());
        ranks.env("TMPDIR", directory);
        ranks
    }
}

/// Rank `r` gives `len(r)` bytes.
fn exchange(job: &mut dyn Bootstrap, len: impl Fn(usize) -> usize) {
    let part = |rank: u32| {
        let len = len(rank as usize);
        Vec::from_iter((0..len).map(|i| (i % 251 + len + rank as usize) as u8))
    };
    let all = job.allgather(&part(job.rank())).unwrap();
    assert!(all == Vec::from_iter((0..job.size()).map(part)));
}

#[test]
fn jobs_run_in_turn_and_side_by_side() {
    as_rank(|| {
        assert!(launched());
        let mut first = detect().unwrap();
        assert_eq!(first.size(), 3);
        for len in [0, 1, 5000] {
            exchange(&mut *first, |rank| rank * len);
        }
        first.finalize().unwrap();
        first.finalize().unwrap();
        drop(first);
        let mut pair = [detect().unwrap(), detect().unwrap()];
        for round in 0..4 {
            exchange(&mut *pair[round % 2], |rank| rank * 300 + round);
        }
        pair.iter_mut().for_each(|job| job.finalize().unwrap());
    });
    Launcher::available().for_each(|launcher| assert_passes(launcher.ranks(3), 3));
    let twice = [FERRY, "run", "-n", "3", "sh", "-c", r#""$@" && "$@""#, "sh"];
    assert_passes(ranks_of(&twice), 6);
}

#[test]
fn jobs_used_in_different_orders_are_noticed() {
    as_rank(|| {
        let mut pair = [detect().unwrap(), detect().unwrap()];
        pair.iter_mut().for_each(|job| exchange(&mut **job, |_| 1));
        let mine = pair[0].rank() as usize % 2;
        assert!(matches!(pair[mine].allgather(b""), Err(Error::OutOfStep { .. })));
        pair.iter_mut().for_each(|job| job.finalize().unwrap());
    });
    // Each rendezvous has its own connections, so there the ranks would wait for each other.
    for launcher in Launcher::available().filter(|&launcher| launcher != Rendezvous) {
        assert_passes(launcher.ranks(3), 3);
    }
}

#[test]
fn the_largest_part_passes_and_a_larger_one_is_refused() {
    as_rank(|| {
        let mut job = detect().unwrap();
        let refused = job.allgather(&vec![0; MAX_CONTRIBUTION + 1]);
        assert!(matches!(refused, Err(Error::TooLarge { .. })));
        exchange(&mut *job, |rank| rank * MAX_CONTRIBUTION);
        job.finalize().unwrap();
    });
    Launcher::available().for_each(|launcher| assert_passes(launcher.ranks(2), 2));
}

#[test]
fn eighty_ranks_trade_addresses() {
    as_rank(|| {
        let mut job = detect().unwrap();
        exchange(&mut *job, |_| 0);
        let began = Instant::now();
        exchange(&mut *job, |_| 1024);
        exchange(&mut *job, |_| 0);
        if job.rank() == 0 {
            println!("\ntook {} ms", began.elapsed().as_millis());
        }
        job.finalize().unwrap();
    });
    for launcher in Launcher::available() {
        let done = run(launcher.ranks(80));
        let passed = done.stdout.matches("rank passed").count();
        assert_eq!((done.code, passed), (Some(0), 80), "{launcher:?}: {done:?}");
        let took = done.stdout.split_once("took ").unwrap().1.split_once(' ').unwrap().0;
        println!("{launcher:?}: {took} ms");
        // Generous, for a machine that is running the other tests too.
        assert!(took.parse::<u32>().unwrap() < 10_000, "{launcher:?}: {took} ms");
    }
}

#[test]
fn an_abort_ends_every_rank_and_sets_the_status() {
    as_rank(|| {
        let mut job = detect().unwrap();
        exchange(&mut *job, |_| 1);
        let number = |name| std::env::var(name).unwrap().parse::<i32>().unwrap();
        if job.rank() as i32 == number("ABORTER") {
            print!("last words");
            job.abort(number("STATUS"));
        }
        wait_to_be_killed();
    });
    for launcher in Launcher::available() {
        for (aborter, status) in [(1, 42), (0, 7), (2, 0)] {
            let mut ranks = launcher.ranks(3);
            ranks.env("ABORTER", aborter.to_string()).env("STATUS", status.to_string());
            let done = run(ranks);
            assert_eq!(done.code, Some(status), "{launcher:?}: {done:?}");
            assert!(done.stdout.contains("last words"), "{launcher:?}: {done:?}");
            if launcher == Rendezvous && status != 0 {
                let exits = format!("exited with status {status}");
                assert_eq!(done.stderr.matches(&exits).count(), 3, "{done:?}");
            }
        }
    }
}

#[test]
fn survivors_are_told_who_left() {
    as_rank(|| {
        let mut job = detect().unwrap();
        exchange(&mut *job, |_| 1);
        if job.rank() == 1 {
            std::process::exit(5);
        }
        for _ in 0..2 {
            let error = job.allgather(b"").unwrap_err().to_string();
            assert!(error.replace('_', " ").contains("rank 1 has"), "{error}");
        }
    });
    let under_ferry = ranks_of(&[FERRY, "run", "--keep-going", "-n", "3"]);
    let alone = can_run("sh").then(|| Rendezvous.ranks(3));
    for ranks in [under_ferry].into_iter().chain(alone) {
        let done = run(ranks);
        done.assert_failed(5, &["rank 1"]);
        assert_eq!(done.stdout.matches("rank passed").count(), 2, "{done:?}");
    }
}

/// The descriptors that a child would inherit, with what each refers to.
fn inheritable() -> BTreeSet<String> {
    let described = |entry: fs::DirEntry| {
        let fd = entry.file_name().into_string().unwrap();
        let info = fs::read_to_string(format!("/proc/self/fdinfo/{fd}")).ok()?;
        let flags = info.lines().find_map(|line| line.strip_prefix("flags:"))?;
        let closes = i32::from_str_radix(flags.trim(), 8).unwrap() & libc::O_CLOEXEC != 0;
        (!closes).then(|| format!("{fd}: {:?}", fs::read_link(entry.path())))
    };
    fs::read_dir("/proc/self/fd").unwrap().flatten().filter_map(described).collect()
}

#[test]
fn descriptors_are_close_on_exec() {
    as_rank(|| {
        let before = inheritable();
        let mut job = detect().unwrap();
        exchange(&mut *job, |_| 1);
        assert_eq!(Vec::from_iter(inheritable().difference(&before)), [""; 0]);
        job.finalize().unwrap();
    });
    Launcher::available().for_each(|launcher| assert_passes(launcher.ranks(2), 2));
}

#[test]
fn a_choice_overrides_the_environment() {
    as_rank(|| {
        let choose = |choice| open(choice, &Options::default());
        let refusal = |choice| choose(choice).err().unwrap().to_string();
        assert_eq!(choose(Choice::Single).unwrap().size(), 1);
        assert!(refusal(Choice::Pmix).contains("PMIX_NAMESPACE is not set"));
        assert!(refusal(Choice::Rendezvous).contains("FERRY_RENDEZVOUS is not set"));
        assert_eq!(choose(Choice::Pmi1).unwrap().size(), 2);
        assert!(!fs::read_to_string("/proc/self/maps").unwrap().contains("libpmix"));
    });
    assert_passes(FerryRun.ranks(2), 2);
}

#[test]
fn pmix_variables_without_a_server_are_an_error() {
    as_rank(|| {
        let error = detect().err().unwrap().to_string();
        assert!(error.contains("PMIx_Init answered"), "{error}");
    });
    if can_run("mpirun.openmpi") {
        let mut rank = ranks_of(ISOLATED);
        rank.env("PMIX_NAMESPACE", "job").env("PMIX_RANK", "1");
        // The library searches this directory for a server.
        let empty = scratch("no_pmix_server");
        fs::create_dir_all(&empty).unwrap();
        rank.env("TMPDIR", empty);
        assert_passes(rank, 1);
    }
}
