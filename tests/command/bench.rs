use crate::common::FERRY;
use crate::{refuses, succeeds};
use serde_json::{Value, json};

const BRIEFLY: [&str; 3] = ["bench", "--seconds", "0.002"];
const ENGINE_ROWS: [&str; 9] = [
    "am_latency",
    "am_rate",
    "am_bandwidth",
    "put_latency",
    "put_rate",
    "put_bandwidth",
    "get_latency",
    "get_bandwidth",
    "atomic_latency",
];

fn verified_lines(arguments: &[&[&str]]) -> Vec<Value> {
    let text = succeeds(&[&arguments.concat()[..], &["--json"]].concat());
    let lines: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    for line in &lines {
        assert!(line["verified"] == true && line["ns_per_op"].as_f64().unwrap() > 0.0, "{line}");
    }
    lines
}

fn column(lines: &[Value], field: &str) -> Value {
    lines.iter().map(|line| line[field].clone()).collect()
}

#[test]
fn every_row_runs_by_default() {
    let lines = verified_lines(&[&BRIEFLY]);
    assert_eq!(column(&lines[..9], "name"), json!(ENGINE_ROWS));
    assert_eq!(column(&lines[..3], "bytes"), json!([8, 8, 1 << 20]));
}

#[test]
fn threads_move_odd_sizes_on_the_lane_that_is_asked_for() {
    for lane in ["sysv", "tcp"] {
        let config = format!("transports=self,{lane}; devices=lo");
        let flags = ["--threads", "3", "--bytes", "3,9001", "--config", &config];
        let lines = verified_lines(&[&BRIEFLY, &ENGINE_ROWS, &flags]);
        assert_eq!(lines.len(), 8 * 2 + 1, "an atomic has one size");
        for line in lines {
            assert!(line["threads"] == 3 && line["lanes"] == json!([lane]), "{line}");
        }
    }
}

#[test]
fn window_rows_run_in_every_flavor_and_synchronisation() {
    let rows = ["win_put", "win_get", "win_accumulate", "win_fetch_add", "--threads", "2"];
    let all =
        ["--flavor", "allocate,create,shared,dynamic", "--sync", "flush,burst,lock,fence,pscw"];
    for lane in ["posix", "tcp"] {
        let config = format!("transports=self,{lane}; devices=lo");
        let lines = verified_lines(&[&BRIEFLY, &rows, &all, &["--config", &config]]);
        assert_eq!(lines.len(), 4 * 4 * 5);
        for line in lines.iter().filter(|line| line["flavor"] != "shared") {
            assert!(line["lanes"] == json!([lane]) && line["sync"].is_string(), "{line}");
        }
    }
}

#[test]
fn own_memory_is_reached_by_cma() {
    let flags = ["put_latency", "get_latency", "--own-memory", "--bytes", "64 KiB"];
    let lines = verified_lines(&[&BRIEFLY, &flags, &["--config", crate::common::ALWAYS_CMA]]);
    assert_eq!(column(&lines, "lanes"), json!([["cma"], ["cma"]]));
}

#[test]
fn under_a_launcher_it_starts_no_ranks_of_its_own() {
    let launcher = ["run", "-n", "3", "--", FERRY];
    let lines = verified_lines(&[&launcher, &BRIEFLY, &["am_rate", "put_rate", "--bytes", "0,1k"]]);
    assert_eq!(column(&lines, "bytes"), json!([0, 1024, 0, 1024]));
    refuses(&["run", "-n", "1", "--", FERRY, "bench"], "needs two ranks");
}

#[test]
fn a_plot_comes_with_a_table_and_has_a_point_for_each_line() {
    let path = format!("{}/bench-{}.svg", env!("CARGO_TARGET_TMPDIR"), std::process::id());
    let flags = ["get_latency", "am_bandwidth", "--plot", &path];
    let table = succeeds(&[&BRIEFLY[..], &flags].concat());
    let svg = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert!(table.starts_with("NAME") && table.contains("2 MiB"), "{table}");
    assert_eq!(table.matches("verified").count(), 20, "{table}");
    assert_eq!(svg.matches("<circle").count(), 20);
    for words in ["<svg", "Latency", "Bandwidth", "get_latency", "am_bandwidth"] {
        assert!(svg.contains(words), "no {words} in {svg}");
    }
}

#[test]
fn bad_arguments_are_named() {
    refuses(&["bench", "am_latncy"], "am_latency");
    refuses(&["bench", "--bytes", "8,many"], "many");
    refuses(&["bench", "--bytes", "inf"], "that large");
    refuses(&["bench", "am_rate", "--bytes", "4000000t"], "no memory");
    refuses(&["bench", "--threads", "0"], "--threads");
    refuses(&["bench", "--seconds", "0"], "positive");
    refuses(&["bench", "--config", "contxts=1"], "contexts");
    refuses(&["bench", "--config", "transports=self"], "cannot be reached");
    refuses(&["bench", "--plot", "/no/such/folder.svg"], "could not write /no/such/folder.svg");
}
