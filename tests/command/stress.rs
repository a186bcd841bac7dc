use crate::common::{FERRY, run};
use crate::{refuses, succeeds};
use std::process::Command;

#[test]
fn a_seeded_mix_of_everything_comes_out_right() {
    for transports in ["posix,cma", "sysv", "tcp"] {
        let config = format!("transports=self,{transports}; devices=lo; stats=on");
        let text =
            succeeds(&["stress", "--seconds=1", "--ranks=3", "--seed=7", "--config", &config]);
        assert!(text.contains("3 ranks of 2 threads, seed 7: 0 errors"), "{text}");
        assert!(text.contains("after each fifth of the time: "), "{text}");
        for lane in transports.split(',') {
            let carried =
                |line: &str| line.contains(&format!(": {lane}/")) && line.contains(" puts=");
            assert!(text.lines().any(carried), "{text}");
        }
    }
}

#[test]
fn survivors_notice_a_death_and_go_on() {
    for (transports, seed) in [("tcp", 7), ("posix,cma", 8)] {
        let config = format!("--config=transports=self,{transports}; devices=lo");
        let (seed, words) = (format!("--seed={seed}"), format!(" was killed, seed {seed}"));
        let text = succeeds(&[
            "stress",
            "--kill",
            "--seconds=0.5",
            "--ranks=3",
            "--threads=1",
            &seed,
            &config,
        ]);
        assert!(text.contains(&words) && text.contains("2 ranks of 1 threads"), "{text}");
    }
    refuses(&["stress", "--kill", "--ranks=1"], "at least two");
}

/// Rank 1 has more threads than rank 0 has made room for.
#[test]
fn the_first_failure_ends_the_run_and_gives_the_seed() {
    let script = r#"exec "$0" stress --seed=7 --threads=$((PMI_RANK + 1))"#;
    let output = run(Command::new(FERRY).args(["run", "-n", "2", "sh", "-c", script, FERRY]));
    assert_eq!(output.code, Some(1), "{output}");
    output.assert_says("outside the region");
    output.assert_says("the seed is 7");
}

#[test]
fn a_terminal_shows_a_progress_bar() {
    let line = format!("'{FERRY}' stress --seconds=0.5 --ranks=1 --threads=1");
    let mut script = Command::new("script");
    run(script.env("TERM", "xterm").args(["-qec", &line, "/dev/null"]))
        .assert_says("operations on rank 0");
}
