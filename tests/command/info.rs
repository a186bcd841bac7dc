use crate::common::{FERRY, run};
use crate::{refuses, succeeds};
use serde_json::Value;
use std::process::Command;

fn info(config: &str) -> Value {
    let config = format!("devices=lo; {config}");
    serde_json::from_str(&succeeds(&["info", "--json", "--config", &config])).unwrap()
}

fn entry<'a>(list: &'a Value, fields: &[(&str, &str)]) -> &'a Value {
    let fits = |entry: &&Value| fields.iter().all(|(field, value)| entry[field] == *value);
    list.as_array().unwrap().iter().find(fits).unwrap_or_else(|| panic!("no {fields:?} in {list}"))
}

#[test]
fn the_default_selects_shared_memory_and_keeps_tcp_for_other_hosts() {
    let info = info("");
    let sysv = entry(&info["transports"], &[("transport", "sysv")]);
    assert_eq!(sysv["selected"], true);
    assert!(sysv["capabilities"]["messages"]["bcopy"].as_u64().unwrap() > 0);
    let tcp = entry(&info["transports"], &[("transport", "tcp"), ("device", "lo")]);
    assert_eq!(tcp["selected"], false);
    assert_eq!(tcp["reason"], "a job on one host needs no network");
    assert_eq!(tcp["across_hosts"]["selected"], true);
    let of_uct = entry(&info["transports"], &[("transport", "uct_tcp"), ("device", "lo")]);
    assert!(of_uct["selected"] == false && of_uct["across_hosts"]["selected"] == false);
    assert_eq!(entry(&info["domains"], &[("name", "posix")])["maps"], true);
}

#[test]
fn the_config_changes_the_selection_and_the_reason() {
    let info = info("transports=^sysv");
    let sysv = entry(&info["transports"], &[("transport", "sysv")]);
    assert_eq!(sysv["selected"], false);
    assert_eq!(sysv["reason"], "`transports` excludes it");
    assert_eq!(entry(&info["transports"], &[("transport", "posix")])["selected"], true);
}

#[test]
fn the_text_has_every_key_with_its_value() {
    let config = "devices=lo; Send-Queue = 64 KiB";
    let text = succeeds(&["info", "--config", config]);
    let has_line = |words: &[&str]| {
        text.lines().any(|line| Vec::from_iter(line.split_whitespace()).starts_with(words))
    };
    for setting in ferry::Config::parse(config).unwrap().settings() {
        let value = if setting.value.is_empty() { "\"\"" } else { &setting.value };
        assert!(has_line(&[setting.key, value]), "no {} in {text}", setting.key);
    }
    assert!(has_line(&["send_queue", "64k", "1m"]), "{text}");
    assert!(has_line(&["sysv", "memory", "yes"]) && has_line(&["posix", "memory", "no"]), "{text}");
}

#[test]
fn the_flag_overrides_the_environment_key_by_key() {
    let command = ["FERRY_CONFIG=contexts=3; stats=on; devices=lo", FERRY, "info", "--json"];
    let output = run(Command::new("env").args(command).args(["--config", "contexts=5"]));
    let keys = &serde_json::from_str::<Value>(&output.text).unwrap()["config"];
    assert_eq!(entry(keys, &[("key", "contexts")])["value"], "5");
    assert_eq!(entry(keys, &[("key", "stats")])["value"], "on");
}

#[test]
fn a_misspelling_is_named_with_its_cure() {
    refuses(&["info", "--config", "transprots=tcp"], "nearest is `transports`");
    refuses(&["info", "--config", "transports=posx"], "nearest is `posix`");
}

#[test]
fn the_lines_of_ucx_go_to_standard_error() {
    let lines = |settings: &[&str]| {
        let mut command = std::process::Command::new("env");
        command.args(settings).args([
            "sh",
            "-c",
            r#""$0" info 2>&1 >/dev/null"#,
            crate::common::FERRY,
        ]);
        crate::common::run(&mut command).text.lines().filter(|it| it.starts_with("ucx: ")).count()
    };
    assert_eq!(lines(&[]), 0);
    assert!(lines(&["UCX_LOG_LEVEL=debug"]) > 20);
    assert_eq!(lines(&["UCX_LOG_LEVEL=debug", "UCX_LOG_FILE=/dev/null"]), 0);
}
