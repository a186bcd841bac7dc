//! OpenSHMEM programs, built against the installed files.

pub use crate::common::installed::*;
use std::path::{Path, PathBuf};
use std::process::Command;

pub fn source(name: &str) -> PathBuf {
    in_tree("tests/shmem/programs").join(name)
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
        r#"[ $((PMI_RANK % 2)) = 0 ] && t='{even}' || t='{odd}'
        FERRY_CONFIG="transports=$t; devices=lo; stats=on" exec "$@""#
    );
    let mut command = Command::new(installed("bin/ferry"));
    command.args(["run", "-n", &pes.to_string(), "sh", "-c", &script, "sh"]).arg(program);
    command.env_remove("LD_LIBRARY_PATH");
    command
}
