//! Under Yama, UCX's cma lets every process of the user trace this one. A rank needs that only of
//! the other ranks on its host, which all descend from its launcher.

use crate::base::{os, procfs};
use std::os::unix::ffi::OsStrExt;

/// A launcher gives one of these to each rank, and lacks it itself.
const RANK_VARIABLES: [&str; 2] = ["PMIX_RANK", "PMI_RANK"];

/// Called after UCX has listed or opened its domains, which is when it lets everybody in.
pub(super) fn admit_only_the_launchers_processes() {
    let variables = RANK_VARIABLES.iter().filter_map(|name| {
        Some([name.as_bytes(), b"=", std::env::var_os(name)?.as_bytes()].concat())
    });
    let variables = Vec::from_iter(variables);
    if variables.is_empty() {
        return;
    }
    // Scripts and debuggers between the launcher and this process have the rank's variables too.
    let is_wrapper = |pid: &u32| variables.iter().all(|it| procfs::has_variable(*pid, it));
    let parent = std::os::unix::process::parent_id();
    let ancestors = std::iter::successors(Some(parent), |&pid| procfs::parent_of(pid));
    if let Some(launcher) = ancestors.take_while(|&pid| pid != 0).find(|pid| !is_wrapper(pid)) {
        os::allow_tracing_by(launcher);
    }
}
