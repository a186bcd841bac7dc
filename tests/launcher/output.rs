//! Standard input, output and error.

use std::io::Write;
use std::process::Stdio;

use nix::sys::signal::{Signal, kill};

use crate::harness::{Running, eventually, job, pids, run, shell, state};

#[test]
fn lines_written_in_pieces_stay_whole() {
    let script = "for _ in {1..300}; do for _ in {1..5}; do printf $PMI_RANK; done; echo; done";
    let expected = ["00000", "11111", "22222"].map(|line| [line; 300]).concat();
    assert_eq!(run(job(3, script)).lines(), expected);
}

#[test]
fn long_lines_stay_whole() {
    let done =
        run(job(3, r"for _ in 1 2; do head -c 5000000 /dev/zero | tr '\0' $PMI_RANK; echo; done"));
    assert!(done.lines() == ["0", "0", "1", "1", "2", "2"].map(|rank| rank.repeat(5_000_000)));
}

#[test]
fn last_lines_without_a_newline_are_kept_apart() {
    assert_eq!(run(job(3, "printf r$PMI_RANK")).lines(), ["r0", "r1", "r2"]);
    assert_eq!(run(job(1, "printf end")).stdout, "end");
    run(job(1, "printf oops >&2; exit 1")).assert_failed(1, &["oops\nferry run: rank 0"]);
}

#[test]
fn the_streams_stay_apart_or_in_order() {
    let done = run(job(1, "echo out; echo err >&2"));
    assert_eq!((done.stdout.as_str(), done.stderr.as_str()), ("out\n", "err\n"));
    let merged = run(shell(r#""$FERRY" run -n 1 sh -c 'echo 1; echo 2 >&2; echo 3' 2>&1"#));
    assert_eq!(merged.stdout, "1\n2\n3\n");
}

#[test]
fn binary_data_passes_through_rank_0_unchanged() {
    let data = r#"head -c 3000000 "$FERRY""#;
    let done =
        run(shell(&format!(r#"{data} | "$FERRY" run -n 3 cat | cmp - <({data}) && echo same"#)));
    assert_eq!(done.lines(), ["same"]);
}

#[test]
fn a_prompt_shows_before_its_answer() {
    let script = r#"((PMI_RANK == 0)) && printf 'name? '; read -r name; echo "$PMI_RANK:$name""#;
    let mut running = Running::start(job(2, script).stdin(Stdio::piped()));
    running.expect("name? ", 1);
    running.child.stdin.take().unwrap().write_all(b"Ada\nBob\n").unwrap();
    assert_eq!(running.finish().lines(), ["1:", "name? 0:Ada"]);
}

#[test]
fn a_closed_pipe_ends_the_job_quietly() {
    let done = run(shell(r#""$FERRY" run -n 2 yes | head -1; echo "${PIPESTATUS[0]}""#));
    assert_eq!(done.lines(), ["141", "y"]);
}

#[test]
fn lost_output_is_a_failure() {
    run(shell(r#""$FERRY" run -n 2 echo hello >/dev/full"#)).assert_failed(1, &["cannot write"]);
}

#[test]
fn a_stalled_reader_delays_neither_reaping_nor_termination() {
    let (_never_read, writer) = std::io::pipe().unwrap();
    let script = "head -c 100000 /dev/zero; echo $$ >&2; exec yes";
    let running = Running::start(job(1, script).stdout(writer));
    let rank = pids(&running.expect_error_line())[0];
    kill(rank, Signal::SIGKILL).unwrap();
    eventually("the rank to be reaped", || state(rank).is_none());
    running.signal(Signal::SIGTERM);
    assert_eq!(running.finish().code, Some(137));
}
