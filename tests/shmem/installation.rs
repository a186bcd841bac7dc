//! What `make install` leaves, and the ways to build and start a program with it.

use crate::common::{run, skip};
use crate::installed::{STRICT, build, installed, installer, job, scratch, source, succeeds};
use std::collections::BTreeSet;
use std::path::Path;
use std::process::Command;

#[test]
fn the_library_exports_just_what_the_headers_declare() {
    let mut nm = Command::new("nm");
    nm.args(["--dynamic", "--defined-only", "--format=just-symbols"]);
    let symbols = succeeds(nm.arg(installed("lib/libferry-shmem.so"))).text;
    let headers = ["shmem.h", "pshmem.h"]
        .map(|name| std::fs::read_to_string(installed("include/ferry-shmem").join(name)).unwrap());
    let prototypes = headers.iter().flat_map(|text| text.lines());
    let declared = prototypes
        .filter(|line| line.ends_with(");") && !line.contains("ferry_shmem"))
        .filter_map(|line| line.split('(').next()?.rsplit([' ', '*']).next());
    let (declared, exported): (BTreeSet<_>, BTreeSet<_>) =
        (declared.collect(), symbols.lines().collect());
    assert!(declared.contains("pshmem_ctx_int32_atomic_fetch_xor_nbi"));
    assert_eq!(declared.symmetric_difference(&exported).collect::<Vec<_>>(), [&""; 0]);
}

#[test]
fn a_tool_replaces_a_function_from_any_dialect_of_c() {
    let (wrapper, program) = (installed("bin/ferry-oshcc"), scratch("profiled"));
    for (wrapper, dialect) in [
        (&wrapper, &["-std=c89", "-Wno-long-long", "-Wno-pedantic"][..]),
        (&wrapper, &["-std=c99"]),
        (&wrapper, &["-std=c11"]),
        (&installed("bin/ferry-oshc++"), &["-xc++"]),
    ] {
        // Compiling and linking apart, as a makefile would.
        let object = program.with_extension("o");
        let mut compile = Command::new(wrapper);
        succeeds(
            compile
                .args(STRICT)
                .args(dialect)
                .arg("-c")
                .arg(source("profiled.c"))
                .arg("-o")
                .arg(&object),
        );
        succeeds(Command::new(wrapper).arg(&object).arg("-o").arg(&program));
        succeeds(&mut Command::new(&program)).assert_says("1 call seen, value 2\n");
    }
    succeeds(Command::new(wrapper).arg("-v"));
}

#[test]
fn pkg_config_gives_the_flags_and_the_header_shadows_nobodys() {
    let program = scratch("by-pkg-config");
    let mut compile = Command::new("sh");
    compile.args(["-c", r#"cc "$0" -o "$1" $(pkg-config --cflags --libs ferry-shmem)"#]);
    succeeds(
        compile
            .arg(source("endings.c"))
            .arg(&program)
            .env("PKG_CONFIG_PATH", installed("lib/pkgconfig")),
    );
    succeeds(job(2, "self,posix", &program).args(["return", "0"])).assert_says("got 42");
    succeeds(Command::new("readelf").arg("-d").arg(&program)).assert_says("[libferry-shmem.so.0]");
    assert!(!installed("include/shmem.h").exists());
}

#[test]
fn a_staged_installation_names_its_final_place() {
    let stage = scratch("a stage");
    succeeds(installer(Path::new("/opt/ferry")).env("DESTDIR", &stage));
    let settings = std::fs::read_to_string(stage.join("opt/ferry/lib/pkgconfig/ferry-shmem.pc"));
    assert!(settings.unwrap().starts_with("prefix=/opt/ferry\n"));
    let mut wrapper = Command::new(stage.join("opt/ferry/bin/ferry-oshcc"));
    succeeds(wrapper.arg(source("profiled.c")).arg("-o").arg(stage.join("program")));
    succeeds(&mut Command::new(stage.join("program")));

    let refused = run(&mut installer(&scratch("a,b")));
    refused.assert_says("PREFIX must hold no space");
    assert!(refused.code == Some(1) && !scratch("a,b").exists());
}

#[test]
fn the_benchmark_builds() {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/shmem/bench.c");
    let mut compile = Command::new(installed("bin/ferry-oshcc"));
    succeeds(compile.args(STRICT).arg(source).arg("-o").arg(scratch("bench")));
}

/// MPI's launchers listen on every interface, so they get a network of their own.
fn isolated(words: &[&str]) -> Command {
    let script = r#"PATH=$PATH:/usr/sbin:/sbin; ip link set lo up && exec "$@""#;
    let mut command = Command::new("unshare");
    command.args(["-rn", "sh", "-c", script, "sh"]).args(words).env("TMPDIR", scratch(""));
    command
}

#[test]
fn programs_start_under_mpi_launchers() {
    let program = build("endings", &[]);
    let open_mpi = ["mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"];
    for launcher in [&["mpiexec.mpich", "-host", "localhost"], &open_mpi] {
        if run(&mut isolated(&[launcher[0], "--version"])).code != Some(0) {
            skip(&format!("{} is missing, or cannot have a network of its own", launcher[0]));
            continue;
        }
        let start = |arguments: [&str; 2]| {
            run(isolated(launcher).args(["-n", "2"]).arg(&program).args(arguments))
        };
        let output = start(["return", "0"]);
        assert!(output.code == Some(0) && output.text.contains("got 42"), "{output}");
        assert_eq!(start(["global_exit", "7"]).code, Some(7));
    }
}
