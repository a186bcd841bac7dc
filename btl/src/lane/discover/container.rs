//! Signs, as containers give them, that a transport which opens will still not serve.

use super::quirks;
use crate::base::{os, procfs};
use ferry_modex::topology;
use std::path::PathBuf;

/// Each of a rank's three usual contexts takes two, and its memory one or two.
const SEGMENTS_A_CORE: u64 = 8;
/// Below this a few ranks' queues fill it. Docker gives 64 MiB.
const SMALL: u64 = 256 << 20;

/// Why another transport should come first. Ranks that were started alike answer alike, which is
/// why this looks at the size of `/dev/shm` and not at what is free.
pub(super) fn doubt(transport: &str) -> Option<String> {
    if quirks::uses_system_v(transport) {
        let needed = SEGMENTS_A_CORE * topology::host_cores() as u64;
        let most = procfs::setting("kernel/shmmni").filter(|&most| most < needed)?;
        return Some(format!("kernel.shmmni allows only {most} segments"));
    }
    if !quirks::uses_files(transport) {
        return None;
    }
    let folder = std::env::var_os("UCX_POSIX_DIR").map_or("/dev/shm".into(), PathBuf::from);
    // A tmpfs without a limit has the size 0.
    let size = os::file_system_size(&folder).filter(|size| (1..SMALL).contains(size))?;
    Some(format!("{} holds only {} MiB", folder.display(), size >> 20))
}

/// Whether neighbours may be refused this process's files, which only a connection will show.
pub(super) fn needs_stand_in(transport: &str) -> bool {
    let has_user_namespace = || {
        let users = std::fs::read_to_string("/proc/self/uid_map");
        users.is_ok_and(|map| !map.split_whitespace().eq(["0", "0", "4294967295"]))
    };
    quirks::uses_files(transport) && (has_user_namespace() || !os::is_dumpable())
}
