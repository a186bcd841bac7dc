//! The build that the tests belong to, installed once, and C programs built against it.

use crate::common::{FERRY, Output, run};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

pub const STRICT: [&str; 5] = ["-Wall", "-Wextra", "-Werror", "-pedantic", "-pthread"];

pub fn succeeds(command: &mut Command) -> Output {
    let output = run(command.env_remove("LD_LIBRARY_PATH"));
    assert_eq!(output.code, Some(0), "{command:?}: {output}");
    output
}

pub fn scratch(name: &str) -> PathBuf {
    static DIRECTORY: OnceLock<PathBuf> = OnceLock::new();
    let directory = DIRECTORY.get_or_init(|| {
        // Some runners give each test a process.
        let test = std::env::var("NEXTEST_TEST_NAME").unwrap_or_default().replace(':', "-");
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("shmem{test}"));
        let _ = std::fs::remove_dir_all(&directory);
        std::fs::create_dir_all(&directory).unwrap();
        directory
    });
    directory.join(name)
}

pub fn installer(prefix: &Path) -> Command {
    let built = Path::new(FERRY).parent().unwrap();
    let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/install"));
    command.env("PREFIX", prefix).env("BUILD", "no").env_remove("DESTDIR");
    command.env("PROFILE", built.file_name().unwrap());
    command.env("CARGO_TARGET_DIR", built.parent().unwrap());
    command
}

pub fn installed(path: &str) -> PathBuf {
    static PREFIX: OnceLock<PathBuf> = OnceLock::new();
    let prefix = PREFIX.get_or_init(|| {
        succeeds(&mut installer(&scratch("prefix")));
        scratch("prefix")
    });
    prefix.join(path)
}

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/shmem/programs").join(name)
}

/// Builds `programs/NAME.c` for the calling test.
pub fn build(name: &str, flags: &[&str]) -> PathBuf {
    let test = std::thread::current().name().unwrap().replace(':', "-");
    let program = scratch(&format!("{test}-{name}{}", flags.concat()));
    let mut compiler = Command::new(installed("bin/ferry-oshcc"));
    compiler.args(STRICT).arg("-O1").args(flags).arg(source(&format!("{name}.c")));
    succeeds(compiler.arg("-o").arg(&program));
    program
}

/// `ferry run` with these transports, or with "mixed": shared memory between the even PEs only.
pub fn job(pes: usize, transports: &str, program: &Path) -> Command {
    let odd = if transports == "mixed" { "self,tcp" } else { transports };
    let even = if transports == "mixed" { "self,posix,cma,tcp" } else { transports };
    let script = format!(
        r#"[ $((PMI_RANK % 2)) = 0 ] && t={even} || t={odd}
        FERRY_CONFIG="transports=$t; devices=lo; stats=on" exec "$@""#
    );
    let mut command = Command::new(installed("bin/ferry"));
    command.args(["run", "-n", &pes.to_string(), "sh", "-c", &script, "sh"]).arg(program);
    command.env_remove("LD_LIBRARY_PATH");
    command
}
