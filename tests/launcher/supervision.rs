//! Failures, signals, and what is left afterwards.

use std::io::Write;
use std::process::{Command, Stdio};
use std::time::Duration;

use nix::sys::signal::Signal::{
    SIGCONT, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGSTOP, SIGTERM, SIGUSR1, SIGUSR2,
};
use nix::sys::signal::{Signal, kill};

use crate::common::let_time_pass;
use crate::harness::{
    FERRY, Finished, Running, command, deserted_barrier, eventually, job, pids, run, shell, state,
};

/// Waits without a child process, and lets traps run.
const IDLE: &str = r#"while :; do read -r -t 0.05 <&"$PMI_FD"; done"#;

#[test]
fn a_failing_rank_ends_the_job_with_its_status() {
    let rank_1 =
        |action| run(job(3, &format!("((PMI_RANK == 1)) && {action}; exec $UNTIL_KILLED")));
    rank_1("exit 7").assert_failed(7, &["rank 1", "status 7"]);
    rank_1("kill -KILL $$").assert_failed(137, &["rank 1", "SIGKILL"]);
    rank_1("kill -40 $$").assert_failed(168, &["rank 1", "signal 40"]);
    rank_1("pmi abort exitcode=9").assert_failed(9, &["rank 1 aborted"]);
    rank_1("pmi abort exitcode=256").assert_failed(1, &["code 256"]);
    rank_1("pmi dance").assert_failed(1, &["rank 1", "cmd=dance"]);
    rank_1("printf %9999s x >&$PMI_FD").assert_failed(1, &["rank 1", "4096 bytes"]);
    rank_1("yes cmd=get_maxes >&$PMI_FD").assert_failed(1, &["rank 1", "does not read"]);
}

#[test]
fn an_abort_with_code_0_ends_the_job_as_a_success() {
    let script = "((PMI_RANK == 1)) && echo bye && pmi abort exitcode=0; exec $UNTIL_KILLED";
    assert_eq!(run(job(3, script)).lines(), ["bye"]);
}

#[test]
fn term_comes_first_then_kill_for_grandchildren_too() {
    let script = format!(
        "trap '' TERM; (setsid $UNTIL_KILLED & echo $!); $UNTIL_KILLED & echo $! $$
         trap 'echo terminated >&2' TERM
         pmi barrier_in; ((PMI_RANK == 1)) && exit 3; {IDLE}"
    );
    let done = run(job(2, &script));
    done.assert_failed(3, &["terminated", "rank 1"]);
    assert_eq!(Vec::from_iter(pids(&done.stdout).into_iter().map(state)), [None; 6]);
}

#[test]
fn success_leaves_nothing_behind_but_lets_helpers_finish() {
    let done =
        run(job(1, "$UNTIL_KILLED & { eventually is_gone $$; let_time_pass 0.1; echo $!; } &"));
    assert_eq!(state(pids(done.lines()[0])[0]), None);
}

#[test]
fn children_from_before_the_job_are_left_alone() {
    let done = run(shell(r#"exec > >(cat; echo survived); exec "$FERRY" run -n 1 echo hello"#));
    assert_eq!(done.lines(), ["hello", "survived"]);
}

/// Ends ranks one by one while the launcher is stopped, so that it finds them all at once.
fn verdict_on(deaths: &[(usize, Signal)]) -> Finished {
    let script = format!("trap 'exit 5' USR1; echo $PMI_RANK $$; {IDLE}");
    let running = Running::start(&mut job(3, &script));
    let mut rows = Vec::from_iter(running.expect("\n", 3).lines().map(pids));
    rows.sort();
    running.signal(SIGSTOP);
    eventually("the launcher to stop", || state(running.pid()) == Some('T'));
    for &(rank, signal) in deaths {
        let pid = rows[rank][1];
        kill(pid, signal).unwrap();
        eventually("the rank to die", || state(pid) == Some('Z'));
    }
    running.signal(SIGCONT);
    running.finish()
}

#[test]
fn the_first_failure_is_the_one_reported() {
    let done = verdict_on(&[(1, SIGUSR1), (0, SIGUSR1), (2, SIGUSR1)]);
    done.assert_failed(5, &["rank 1"]);
    assert_eq!(done.stderr.lines().count(), 1);
}

#[test]
fn a_crash_is_blamed_before_an_exit_in_the_same_instant() {
    verdict_on(&[(0, SIGUSR1), (2, SIGKILL)]).assert_failed(137, &["rank 2"]);
}

#[test]
fn a_deserted_barrier_fails_the_job() {
    for leaves_first in [false, true] {
        let script = deserted_barrier(leaves_first, 0) + r#"; read -r <&"$PMI_FD""#;
        run(job(3, &script)).assert_failed(1, &["rank 1 exited without", "barrier"]);
    }
}

#[test]
fn signals_reach_every_rank() {
    for signal in [SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2] {
        let script = format!("trap 'echo caught; exit 0' {signal}; echo ready; {IDLE}");
        let running = Running::start(&mut job_with_default_signals(&script));
        running.expect("ready", 2);
        running.signal(signal);
        assert_eq!(running.finish().lines(), ["caught", "caught", "ready", "ready"], "{signal}");
    }
}

/// The tests may run under `nohup` or in the background, and bash cannot trap what is ignored.
fn job_with_default_signals(script: &str) -> Command {
    command(&["env", "--default-signal", FERRY, "run", "-n", "2", "bash", "-c", script])
}

#[test]
fn a_second_request_ends_ranks_that_ignore_the_first() {
    let running = Running::start(&mut job(1, &format!("trap 'echo no' TERM; echo ready; {IDLE}")));
    running.expect("ready", 1);
    running.signal(SIGTERM);
    running.expect("no", 1);
    // Signals within half a second count as one request.
    let_time_pass(Duration::from_millis(700));
    running.signal(SIGTERM);
    running.finish().assert_failed(143, &["second SIGTERM"]);
}

#[test]
fn rank_0_reads_a_terminal_and_ctrl_c_stops_the_job() {
    let rank = r#"read -r word; echo "got $word."; exec $UNTIL_KILLED"#;
    let launch = r#"exec env --default-signal "$FERRY" run -n 2 bash -c "$RANK""#;
    let mut terminal = command(&["script", "-qec", launch, "/dev/null"]);
    terminal.envs([("FERRY", FERRY), ("RANK", rank), ("SHELL", "/bin/sh")]).stdin(Stdio::piped());
    let mut running = Running::start(&mut terminal);
    let mut keyboard = running.child.stdin.take().unwrap();
    running.expect("got .", 1);
    keyboard.write_all(b"hello\n").unwrap();
    running.expect("got hello.", 1);
    keyboard.write_all(b"\x03").unwrap();
    running.expect("(SIGINT)", 1);
    assert_eq!(running.finish().code, Some(130));
}

#[test]
fn ranks_die_with_a_killed_launcher() {
    let running = Running::start(&mut job(2, "echo $$; exec $UNTIL_KILLED"));
    let ranks = pids(&running.expect("\n", 2));
    running.signal(SIGKILL);
    eventually("the ranks to die", || {
        ranks.iter().all(|&pid| matches!(state(pid), None | Some('Z')))
    });
}
