//! The details of PMI-1, at our client and at our server, and launches that cannot be joined.

use std::io::{BufRead, BufReader, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};
use std::thread::JoinHandle;

use ferry_modex::{Error, detect, launched};
use nix::sys::signal::{SigHandler, Signal, signal};
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

use crate::harness::{FERRY, command, job, run, scratch};
use crate::ranks::{ISOLATED, as_rank, assert_passes, can_run, ranks_of};

#[test]
fn finalize_is_sent_once_and_only_after_an_orderly_end() {
    as_rank(|| {
        let (mut first, mut second) = (detect().unwrap(), detect().unwrap());
        first.finalize().unwrap();
        if std::env::var_os("ORDERLY").is_some() {
            second.finalize().unwrap();
        }
        // SAFETY: the only other thread is the test runner's, which holds no lock as it waits.
        match unsafe { fork() }.unwrap() {
            ForkResult::Child => {
                std::process::exit((second.allgather(b"") != Err(Error::Forked)).into())
            }
            ForkResult::Parent { child } => {
                assert_eq!(waitpid(child, None), Ok(WaitStatus::Exited(child, 0)))
            }
        }
        // The launcher's socket is standard input here, and must not reach a child.
        let mut child = command(&["sh", "-c", "test -S /proc/self/fd/$PMI_FD"]);
        child.stdin(Stdio::inherit());
        assert_eq!(run(child).code, Some(1));
    });
    for (setting, expected) in [("ORDERLY=1", 1), ("ABRUPT=1", 0)] {
        let mut rank = ranks_of(&["env", setting, "PMI_FD=0", "PMI_RANK=0", "PMI_SIZE=1"]);
        let requests = record_requests(&mut rank);
        assert_passes(rank, 1);
        let requests = requests.join().unwrap();
        assert_eq!(requests.iter().filter(|&line| line == "cmd=finalize").count(), expected);
    }
}

/// Plays a launcher on the command's standard input, and returns what it was asked.
fn record_requests(rank: &mut Command) -> JoinHandle<Vec<String>> {
    let (ours, theirs) = UnixStream::pair().unwrap();
    rank.stdin(OwnedFd::from(theirs));
    let replies = ["response_to_init", "maxes keylen_max=64 vallen_max=64", "my_kvsname kvsname=k"];
    let replies = replies.into_iter().chain(std::iter::repeat("finalize_ack"));
    std::thread::spawn(move || {
        let requests = BufReader::new(&ours).lines().map_while(Result::ok).zip(replies);
        let answer = |(request, reply)| {
            writeln!(&ours, "cmd={reply}").unwrap();
            request
        };
        requests.map(answer).collect()
    })
}

#[test]
fn unusable_launches_are_errors() {
    as_rank(|| {
        // Rust ignores SIGPIPE, but a C host does not.
        // SAFETY: this installs no handler.
        unsafe { signal(Signal::SIGPIPE, SigHandler::SigDfl) }.unwrap();
        let error = detect().err().unwrap().to_string();
        assert!(launched() && error.contains(&std::env::var("EXPECT").unwrap()), "{error}");
    });
    let rank = |variables: &str, expected: &str| {
        let launcher = Vec::from_iter(
            ["env", "PMI_RANK=1", "PMI_SIZE=2"].into_iter().chain(variables.split(' ')),
        );
        let mut rank = ranks_of(&launcher);
        rank.env("EXPECT", expected);
        rank
    };
    assert_passes(rank("PMI_FD=900", "not an open descriptor"), 1);
    assert_passes(rank("PMI_FD=-1", "not an open descriptor"), 1);
    assert_passes(rank("PMI_FD=1", "not a stream socket"), 1);
    assert_passes(rank("PMI_FD=five", "PMI_FD=five"), 1);
    assert_passes(rank("PMI_FD=0 PMI_SIZE=", "PMI_SIZE is not set"), 1);
    assert_passes(rank("PMI_FD=0 PMI_RANK=2", "not below"), 1);
    assert_passes(rank("PMI_FD= OMPI_COMM_WORLD_SIZE=2", "Open MPI"), 1);

    let pmix = "PMI_FD= PMIX_NAMESPACE=job PMIX_RANK=1 FERRY_PMIX_LIBRARY=/no/such/libpmix.so";
    assert_passes(rank(pmix, "/no/such/libpmix.so"), 1);
    assert_passes(rank(&format!("{pmix} FERRY_PMIX_LIBRARY=libc.so.6"), "PMIx_Init"), 1);
    assert_passes(
        rank("PMI_FD= PMI_SIZE= PMI_RANK= FERRY_RANK=1", "FERRY_RENDEZVOUS is not set"),
        1,
    );

    let mut orphan = rank("PMI_FD=0", "hung up");
    orphan.stdin(OwnedFd::from(UnixStream::pair().unwrap().0));
    assert_passes(orphan, 1);
}

#[test]
fn a_later_put_does_not_change_what_a_slower_rank_reads() {
    let script = r#"((PMI_RANK == 0)) && pmi put key=k value=old; pmi barrier_in
        ((PMI_RANK == 0)) && pmi put key=k value=new
        pmi get key=k; echo "1 ${reply##* }"; pmi barrier_in
        pmi get key=k; echo "2 ${reply##* }""#;
    let expected = ["1 value=old", "1 value=old", "2 value=new", "2 value=new"];
    assert_eq!(run(job(2, script)).lines(), expected);
}

#[test]
fn an_mpich_program_runs() {
    if !can_run("mpicc.mpich") {
        return;
    }
    let program = scratch("mpi_sum");
    let program = program.to_str().unwrap();
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/launcher/mpi_sum.c");
    let built = run(command(&["mpicc.mpich", source, "-o", program]));
    assert_eq!(built.code, Some(0), "{built:?}");

    let launch = |arguments: &[&str]| {
        let mut job = command(&[ISOLATED, &[FERRY, "run", "-n", "3"], arguments].concat());
        job.env("UCX_TLS", "self,sysv").env("UCX_LOG_LEVEL", "error");
        run(job)
    };
    assert_eq!(
        launch(&[program]).lines(),
        [0, 1, 2].map(|rank| format!("{rank}: sum 3, 3 on this host"))
    );
    launch(&[program, "abort"]).assert_failed(42, &["ferry run: rank 1"]);
}
