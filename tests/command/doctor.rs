use crate::common::installed::scratch;
use crate::common::{FERRY, TWO_HOSTS, can_make_hosts, run};
use crate::succeeds;
use std::process::Command;

#[test]
fn each_lane_is_tried() {
    let text = succeeds(&["doctor", "--config=devices=lo"]);
    for lane in ["posix on memory", "sysv on memory", "tcp on lo"] {
        assert!(text.contains(&format!("ok      self-test of {lane}")), "{text}");
    }
    assert!(text.contains("warning across hosts"), "{text}");
}

#[test]
fn what_is_wrong_comes_with_its_cure() {
    let script = r#"ulimit -n 200; UCX_MM_SEG_SIZE=100k exec "$0" doctor --config devices=lo"#;
    let output = run(Command::new("sh").args(["-c", script, FERRY]));
    assert_eq!(output.code, Some(1), "{output}");
    output.assert_says("warning open files: at most 200\n        Each context");
    output.assert_says("FAILED  self-test of sysv");
    output.assert_says("ok      self-test of tcp");
}

#[test]
fn a_lane_that_is_excluded_as_advised_is_not_tried() {
    let script = r#"UCX_MM_SEG_SIZE=100k exec "$0" doctor --config "$1""#;
    let config = "devices=lo; transports=^posix,^sysv,^cma";
    let output = run(Command::new("sh").args(["-c", script, FERRY, config]));
    assert_eq!(output.code, Some(0), "{output}");
    assert_eq!(output.text.matches("self-test").count(), 1, "{output}");
}

#[test]
fn under_a_launcher_each_lane_between_hosts_is_tried_and_reported() {
    if !can_make_hosts() {
        return;
    }
    let (mut command, path) = (Command::new(TWO_HOSTS), scratch("report.txt"));
    command.args([FERRY, "-n", "2", FERRY, "doctor", "--config=devices=^link1", "--report"]);
    let output = run(command.arg(&path));
    assert_eq!(output.code, Some(0), "{output}");
    let report = std::fs::read_to_string(path).unwrap();
    for words in [
        "2 ranks on 2 hosts",
        "ok      the config as it is",
        "ok      tcp on link0",
        "warning tcp on docker0: no job starts on it",
        "verified  tcp",
        ": 0 errors",
    ] {
        assert!(report.contains(words) && output.text.contains(words), "{words}: {output}");
    }
    assert!(report.contains("MEMORY DOMAIN") && !report.contains("Trying tcp on link1"));
}
