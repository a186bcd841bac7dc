//! The Open MPI components' registrations.

use super::prepared;
use crate::common::installed::succeeds;
use crate::common::{Output, VERBS};
use std::process::Command;

fn run(btl: &str, program_argument: &str, ucm_patches: &str) -> Option<Output> {
    let program = prepared("remapping")?;
    let mut mpirun = Command::new(program.with_file_name("ferry"));
    mpirun.env("OMPI_MCA_ferry_config", format!("transports={VERBS}; stats=on"));
    mpirun.env("UCX_MEM_MMAP_HOOK_MODE", ucm_patches).env_remove("HWLOC_COMPONENTS");
    mpirun.args(["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]);
    mpirun.args(["-n", "2", "--mca", "btl", btl]).arg(program);
    Some(succeeds(mpirun.arg(program_argument)))
}

fn remap(btl: &str, program_argument: &str, ucm_patches: &str) {
    let Some(output) = run(btl, program_argument, ucm_patches) else { return };
    assert_eq!(output.text.matches("is content").count(), 2, "{output}");
    let is_in_place = |line: &str| line.contains(": rc_verbs/") && line.contains(" zcopy=");
    assert!(output.text.lines().any(is_in_place), "{output}");
}

/// UCX patches nothing here, so only Open MPI's hooks can have told.
#[test]
fn both_components_hear_of_freed_memory_from_open_mpi() {
    remap("self,ferry", "messages", "none");
}

#[test]
fn so_does_the_osc_alone_beside_the_patches_of_ucx() {
    remap("self,vader", "windows", "bistro");
}

#[test]
fn a_repeated_send_registers_once_and_asks_for_no_key() {
    let Some(output) = run("self,ferry", "repeats", "none") else { return };
    output.assert_says("rank 0: cache of rxe0: hits=9 misses=1\n");
    assert_eq!(output.text.matches(" misses=1\n").count(), 2, "{output}");
    output.assert_says(" zcopy=10");
    assert!(!output.text.contains("key_requests"), "{output}");
}
