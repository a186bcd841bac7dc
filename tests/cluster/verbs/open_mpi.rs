//! The Open MPI components' memory hooks.

use super::prepared;
use crate::common::VERBS;
use crate::common::installed::succeeds;
use std::process::Command;

fn remap(btl: &str, program_argument: &str, ucm_patches: &str) {
    let Some(program) = prepared("remapping") else { return };
    let mut mpirun = Command::new(program.with_file_name("ferry"));
    mpirun.env("OMPI_MCA_ferry_config", format!("transports={VERBS}; stats=on"));
    mpirun.env("UCX_MEM_MMAP_HOOK_MODE", ucm_patches).env_remove("HWLOC_COMPONENTS");
    mpirun.args(["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none"]);
    mpirun.args(["-n", "2", "--mca", "btl", btl]).arg(program);
    let output = succeeds(mpirun.arg(program_argument));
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
