//! The build that the tests belong to, installed once.

use super::{FERRY, Output, run, skip};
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
        let directory = Path::new(env!("CARGO_TARGET_TMPDIR"))
            .join(format!("{}{test}", env!("CARGO_CRATE_NAME")));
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

pub fn in_tree(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(path)
}

/// mpirun listens on every interface that it sees.
pub fn isolated() -> Command {
    let mut command = Command::new("unshare");
    let script = r#"PATH=$PATH:/usr/sbin ip link set lo up && exec "$@""#;
    command.args(["--map-root-user", "--net", "sh", "-c", script, "sh", "env"]);
    command.args(["OMPI_ALLOW_RUN_AS_ROOT=1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1"]);
    command
}

/// Whether mpirun can run with the components. If not, it says that the test is skipped.
pub fn has_open_mpi() -> bool {
    let lack = if !installed("lib/openmpi/mca_osc_ferry.so").exists() {
        "Open MPI's internal headers are not installed"
    } else if run(isolated().arg("true")).code != Some(0) {
        "this user may not make a network namespace"
    } else {
        return true;
    };
    skip(lack);
    false
}
