use crate::{refuses, succeeds};

#[test]
fn a_seeded_mix_of_everything_comes_out_right() {
    for transports in ["posix,cma", "sysv", "tcp"] {
        let config = format!("transports=self,{transports}; devices=lo; stats=on");
        let text =
            succeeds(&["stress", "--seconds=1", "--ranks=3", "--seed=7", "--config", &config]);
        assert!(text.contains("3 ranks of 2 threads, seed 7: 0 errors"), "{text}");
        for lane in transports.split(',') {
            let carried =
                |line: &str| line.contains(&format!(": {lane}/")) && line.contains(" puts=");
            assert!(text.lines().any(carried), "{text}");
        }
    }
}

#[test]
fn survivors_notice_a_death_and_go_on() {
    let config = "--config=transports=self,tcp; devices=lo";
    let text = succeeds(&[
        "stress",
        "--kill",
        "--seconds=0.5",
        "--ranks=3",
        "--threads=1",
        "--seed=7",
        config,
    ]);
    assert!(text.contains("rank 2 was killed, seed 7"), "{text}");
    refuses(&["stress", "--kill", "--ranks=1"], "at least two");
}
