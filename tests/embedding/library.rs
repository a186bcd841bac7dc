//! libferry and `ferry.h`.

use crate::common::installed::{STRICT, in_tree, installed, scratch, succeeds};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Builds with the flags that a shell makes of `flags`.
pub fn build(source: &Path, name: &str, flags: &str) -> PathBuf {
    let (mut shell, program) = (Command::new("sh"), scratch(name));
    shell.args(["-c", &format!(r#"cc -std=c11 "$@" {flags}"#), "sh"]).args(STRICT).arg(source);
    succeeds(shell.arg("-o").arg(&program).env("PKG_CONFIG_LIBDIR", search_path()));
    program
}

fn search_path() -> String {
    let system = succeeds(Command::new("pkg-config").args(["--variable=pc_path", "pkg-config"]));
    format!("{}:{}", installed("lib/pkgconfig").display(), system.text.trim())
}

pub fn job(ranks: &str, config: &str) -> Command {
    let mut command = Command::new("env");
    command
        .arg(format!("FERRY_CONFIG={config}"))
        .arg(installed("bin/ferry"))
        .args(["run", "-n", ranks]);
    command
}

pub const BY_PKG_CONFIG: &str = "$(pkg-config --cflags --libs ferry)";

/// Runs a program on two ranks and each lane, and expects its last words from both.
fn run_on_each_lane(name: &str, last_words: &str) {
    let source = in_tree(&format!("tests/embedding/programs/{name}.c"));
    let program = build(&source, name, BY_PKG_CONFIG);
    for (transports, lane) in [("posix,cma", "posix"), ("sysv", "sysv"), ("tcp", "tcp")] {
        let output = succeeds(
            job("2", &format!("transports=self,{transports}; devices=lo")).arg(&program).arg(lane),
        );
        assert_eq!(output.text.matches(last_words).count(), 2);
    }
}

#[test]
fn every_part_of_the_library_works_from_c() {
    run_on_each_lane("library", concat!("content with ferry ", env!("CARGO_PKG_VERSION")));
}

#[test]
fn messaging_works_from_c() {
    run_on_each_lane("messaging", "every message has arrived");
}

#[test]
fn services_work_from_c() {
    run_on_each_lane("services", "the server has served");
}

#[test]
fn a_loss_is_told_to_c() {
    let program = build(&in_tree("tests/embedding/programs/loss.c"), "loss", BY_PKG_CONFIG);
    for transports in ["posix", "tcp"] {
        let mut job = job("2", &format!("transports=self,{transports}; devices=lo"));
        crate::common::run(job.arg("--keep-going").arg(&program)).assert_says("has run once");
    }
}

#[test]
fn the_example_links_either_library_and_valgrind_finds_nothing() {
    let source = in_tree("examples/ticket_counter.c");
    let statically = "$(pkg-config --cflags --libs --static ferry | sed s/-lferry/-l:libferry.a/)";
    let programs = [("shared", BY_PKG_CONFIG), ("static", statically)]
        .map(|(name, flags)| build(&source, name, flags));
    for (program, is_shared) in programs.iter().zip([true, false]) {
        let needed = succeeds(Command::new("readelf").arg("-d").arg(program)).text;
        assert_eq!(needed.contains("[libferry.so.0]"), is_shared);
        let output = succeeds(job("3", "").arg(program));
        (0..3).for_each(|ticket| output.assert_says(&format!("drew ticket {ticket},")));
    }
    let valgrind = ["valgrind", "--quiet", "--error-exitcode=9", "--leak-check=full"];
    succeeds(
        job("2", "")
            .args(valgrind)
            .arg("--errors-for-leak-kinds=definite,indirect")
            .arg(format!("--suppressions={}", in_tree("tests/embedding/loader.supp").display()))
            .arg(&programs[0]),
    );
}

/// The name and the parameters of each function.
fn declarations() -> Vec<(String, Vec<String>)> {
    let mut preprocess = Command::new("cc");
    let text = succeeds(preprocess.args(["-E", "-P"]).arg(installed("include/ferry.h"))).text;
    let function = |statement: &str| {
        let (head, parameters) =
            statement.split_once('(').filter(|(_, rest)| !rest.starts_with('*'))?;
        let name =
            head.rsplit([' ', '*', '\n']).next().filter(|name| name.starts_with("ferry_"))?;
        Some((
            name.into(),
            parameters.split(',').filter(|&it| it != "void)").map(String::from).collect(),
        ))
    };
    text.split(';').filter_map(function).collect()
}

#[test]
fn the_header_is_c11_and_cxx17_and_declares_what_is_exported() {
    for (compiler, dialect) in [("cc", ["-xc", "-std=c11"]), ("c++", ["-xc++", "-std=c++17"])] {
        succeeds(
            Command::new(compiler)
                .args(dialect)
                .args(STRICT)
                .arg("-fsyntax-only")
                .arg(installed("include/ferry.h")),
        );
    }
    let mut nm = Command::new("nm");
    nm.args(["--dynamic", "--defined-only", "--format=just-symbols"]);
    let exported = succeeds(nm.arg(installed("lib/libferry.so"))).text;
    let declared: BTreeSet<_> = declarations().into_iter().map(|function| function.0).collect();
    assert!(declared.contains("ferry_window_put"));
    assert_eq!(declared, exported.lines().map(String::from).collect());
}

#[test]
fn every_function_survives_nothing_but_nulls() {
    let call = |(name, parameters): (String, Vec<String>)| {
        let zero = |parameter: &String| match parameter
            .trim()
            .strip_prefix("struct ")
            .filter(|_| !parameter.contains('*'))
        {
            Some(by_value) => format!("({}){{0}}", by_value.split(' ').next().unwrap()),
            None => "0".into(),
        };
        format!("(void){name}({});\n", parameters.iter().map(zero).collect::<Vec<_>>().join(", "))
    };
    let calls: String = declarations().into_iter().map(call).collect();
    let (source, end) = (scratch("nulls.c"), "return !*ferry_last_error(); }\n");
    std::fs::write(&source, format!("#include <ferry.h>\nint main(void) {{\n{calls}{end}"))
        .unwrap();
    assert_eq!(succeeds(&mut Command::new(build(&source, "nulls", BY_PKG_CONFIG))).text, "");
}

#[test]
fn lines_go_to_standard_error_or_to_a_callback() {
    // The headers of UCX 1.22 have warnings of their own.
    let flags = "-D_GNU_SOURCE -std=gnu11 -Wno-pedantic $(pkg-config --cflags --libs ferry ucx-uct) \
                 -isystem $(pkg-config --variable=includedir ucx-uct) \
                 -Wl,-rpath,$(pkg-config --variable=libdir ucx-uct)";
    let program = build(&in_tree("tests/embedding/programs/log.c"), "log", flags);
    let output = succeeds(job("1", "transports=self,sysv").arg(program));
    for (value, start) in [("first", "ucx: "), ("second", "the callback has 1"), ("third", "ucx: ")]
    {
        let lines = Vec::from_iter(output.text.lines().filter(|line| line.contains(value)));
        assert!(!lines.is_empty() && lines.iter().all(|it| it.starts_with(start)), "{output}");
    }
}
