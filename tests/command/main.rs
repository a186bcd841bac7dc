//! The subcommands, as a user runs them. `ferry run` has tests/launcher.

#[path = "../common/mod.rs"]
mod common;

mod bench;
mod doctor;
mod info;
mod stress;

use common::{FERRY, Output};
use std::process::Command;

fn ferry(arguments: &[&str]) -> Output {
    common::run(Command::new(FERRY).args(arguments))
}

#[track_caller]
fn succeeds(arguments: &[&str]) -> String {
    let output = ferry(arguments);
    assert_eq!(output.code, Some(0), "{output}");
    output.text
}

#[track_caller]
fn refuses(arguments: &[&str], words: &str) {
    let output = ferry(arguments);
    assert!(matches!(output.code, Some(1 | 2)), "{output}");
    output.assert_says(words);
}
