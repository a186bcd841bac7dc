//! Who gets into a rendezvous. Each test has a network of its own, and its ranks are threads.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use ferry_modex::{Bootstrap, Choice, Error, Options, open};
use nix::sys::resource::{Resource::RLIMIT_NOFILE, setrlimit};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use crate::harness::eventually;
use crate::ranks::{ISOLATED, as_rank, assert_passes, can_run, ranks_of};

const ADDRESS: &str = "127.0.0.1:7000";
const SECRET: &str = "open sesame, open sesame";
const SHORT: Option<Duration> = Some(Duration::from_secs(1));

type Joining = JoinHandle<Result<Box<dyn Bootstrap>, Error>>;

fn isolated(body: impl FnOnce()) {
    as_rank(body);
    if can_run("sh") {
        assert_passes(ranks_of(ISOLATED), 1);
    }
}

fn start(rank: u32, size: u32) -> Joining {
    start_with(rank, size, |_| {})
}

fn start_with(rank: u32, size: u32, change: impl FnOnce(&mut Options)) -> Joining {
    let mut options = Options::default();
    options.address = Some(ADDRESS.into());
    options.rank = Some(rank);
    options.size = Some(size);
    options.secret = Some(SECRET.into());
    change(&mut options);
    thread::spawn(move || open(Choice::Auto, &options))
}

#[track_caller]
fn assert_refused(rank: Joining, words: &[&str]) {
    let error = rank.join().unwrap().err().unwrap().to_string();
    assert!(words.iter().all(|word| error.contains(word)), "{error}");
}

fn joined<const N: usize>(ranks: [Joining; N]) -> [Box<dyn Bootstrap>; N] {
    ranks.map(|rank| rank.join().unwrap().unwrap())
}

fn assert_works(jobs: &mut [Box<dyn Bootstrap>]) {
    let expected = &Vec::from_iter((0..jobs.len()).map(|rank| vec![rank as u8]));
    thread::scope(|scope| {
        for job in jobs {
            scope.spawn(move || assert_eq!(&job.allgather(&[job.rank() as u8]).unwrap(), expected));
        }
    });
}

fn call() -> TcpStream {
    let mut stream = None;
    eventually("rank 0 to listen", || {
        stream = TcpStream::connect(ADDRESS).ok();
        stream.is_some()
    });
    stream.unwrap()
}

/// How many TCP connections this network namespace has failed to make.
fn failed_connections() -> u64 {
    let table = std::fs::read_to_string("/proc/self/net/snmp").unwrap();
    let mut rows = table.lines().filter(|line| line.starts_with("Tcp:")).map(|row| row.split(' '));
    let mut columns = rows.next().unwrap().zip(rows.next().unwrap());
    columns.find(|(name, _)| *name == "AttemptFails").unwrap().1.parse().unwrap()
}

#[test]
fn rank_0_may_come_last_and_then_stops_listening() {
    isolated(|| {
        let early = start(1, 2);
        eventually("a call that finds nobody", || failed_connections() > 0);
        let mut jobs = joined([start(0, 2), early]);
        assert!(TcpStream::connect(ADDRESS).is_err());
        assert_works(&mut jobs);
    });
}

#[test]
fn strangers_are_turned_away_and_the_job_goes_on() {
    isolated(|| {
        let first = start(0, 2);
        let mut held = Vec::from_iter((0..200).map(|_| call()));
        for garbage in [&b"GET / HTTP/1.0\r\n\r\n"[..], &[0xff; 4096], &[0; 56]] {
            let mut stream = call();
            stream.write_all(garbage).unwrap();
            held.push(stream);
        }
        drop(call());
        let guesser = start_with(1, 2, |options| options.secret = Some("guess".into()));
        assert_refused(guesser, &["secret"]);
        assert_works(&mut joined([first, start(1, 2)]));
    });
}

#[test]
fn a_wrong_size_or_a_second_claim_to_a_rank_is_turned_away() {
    isolated(|| {
        let first = start(0, 3);
        assert_refused(start(1, 4), &["size 4", "has 3"]);
        assert_refused(start(0, 3), &["cannot listen", "free port"]);
        let mut twins = [start(1, 3), start(1, 3)];
        eventually("a refusal", || twins.iter().any(Joining::is_finished));
        twins.sort_by_key(Joining::is_finished);
        let [admitted, refused] = twins;
        assert_refused(refused, &["rank 1 is taken"]);
        assert_works(&mut joined([first, admitted, start(2, 3)]));
    });
}

#[test]
fn ranks_that_never_arrive_are_named() {
    isolated(|| {
        let hasty = |rank, size| start_with(rank, size, |options| options.timeout = SHORT);
        for rank in [hasty(0, 4), hasty(2, 4)] {
            assert_refused(rank, &["ranks 1, 3 of 4 did not arrive", ADDRESS]);
        }
        assert_refused(hasty(1, 2), &["rank 0 did not answer", ADDRESS]);
        assert_refused(hasty(0, u32::MAX), &["ranks 1, 2, ", "16 and 4294967278 more"]);
    });
}

#[test]
fn the_secret_does_not_cross_the_wire() {
    isolated(|| {
        const RELAY: &str = "127.0.0.1:7001";
        let relay = TcpListener::bind(RELAY).unwrap();
        let ranks = [start(0, 2), start_with(1, 2, |options| options.address = Some(RELAY.into()))];
        let (near, far) = (relay.accept().unwrap().0, call());
        thread::scope(|scope| {
            let tap = scope.spawn(|| crate::common::record_relay(&near, &far));
            assert_works(&mut joined(ranks));
            for seen in tap.join().unwrap().map(|seen| String::from_utf8_lossy(&seen).into_owned())
            {
                assert!(seen.len() > 32 && !seen.contains("sesame"), "{seen:?}");
            }
        });
    });
}

#[test]
fn a_listener_that_is_not_our_rank_0_is_not_joined() {
    isolated(|| {
        let listener = TcpListener::bind(ADDRESS).unwrap();
        let pretender = [&b"ferry-r\x01"[..], &[7; 48], &[1, 0, 0, 0, 0]].concat();
        for (says, words) in [
            (&b"SSH-2.0-Something_1.0 Debian\r\n"[..], "not a rank 0"),
            (&pretender, "does not share our secret"),
            (b"", "timed out"),
        ] {
            let rank = start_with(1, 2, |options| options.timeout = SHORT);
            let mut stream = listener.accept().unwrap().0;
            stream.write_all(says).unwrap();
            assert_refused(rank, &[words]);
        }
    });
}

#[test]
fn running_out_of_descriptors_names_the_limit() {
    isolated(|| {
        let first = start(0, 2);
        // Once it has hung up on a wrong claim, rank 0 holds no caller that it could drop.
        let mut caller = call();
        caller.write_all(&[0; 56]).unwrap();
        caller.read_to_end(&mut Vec::new()).unwrap();
        setrlimit(RLIMIT_NOFILE, 64, 64).unwrap();
        let mut hoard =
            Vec::from_iter(std::iter::from_fn(|| std::fs::File::open("/dev/null").ok()));
        hoard.pop();
        let _last = call();
        assert_refused(first, &["ulimit -n"]);
    });
}

#[test]
fn a_forked_child_gets_an_error_and_leaves_the_job_alone() {
    isolated(|| {
        let mut jobs = joined([start(0, 2), start(1, 2)]);
        assert_works(&mut jobs);
        // SAFETY: the other threads are waiting for input, and hold no lock.
        match unsafe { fork() }.unwrap() {
            ForkResult::Child => {
                let refused = jobs[1].allgather(b"") == Err(Error::Forked);
                drop(jobs);
                std::process::exit((!refused).into())
            }
            ForkResult::Parent { child } => {
                assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)));
            }
        }
        assert_works(&mut jobs);
    });
}
