//! UCT's posix transport gives each queue a name until it has filled it, so a rank that is
//! killed just then leaves a file. The name does not say whose it was, but once no process has it
//! open or mapped, none will use it again.

use std::fs::{DirEntry, File};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::time::{Duration, SystemTime};

const FOLDER: &str = "/dev/shm";
const PREFIX: &[u8] = b"ucx_shm_posix_";
/// The libc crate lacks it.
const F_SETSIG: i32 = 10;
/// More than a file's time lags behind the clock, and than a new file goes without its maker.
const MOMENT: Duration = Duration::from_millis(100);

/// Removes the unused ones that this user has made since `start`.
pub fn remove_orphans(start: SystemTime) {
    let is_ours = |entry: &DirEntry| {
        entry.file_name().as_encoded_bytes().starts_with(PREFIX)
            && entry.metadata().is_ok_and(|it| {
                // SAFETY: it only asks.
                it.uid() == unsafe { libc::geteuid() }
                    && it.is_file()
                    && it.modified().is_ok_and(|time| time + MOMENT >= start)
            })
    };
    let entries = std::fs::read_dir(FOLDER).into_iter().flatten().flatten().filter(is_ours);
    let orphans = Vec::from_iter(entries.map(|it| it.path()).filter(|path| is_unused(path)));
    if !orphans.is_empty() {
        std::thread::sleep(MOMENT);
    }
    for path in orphans.iter().filter(|path| is_unused(path)) {
        // Another launcher may have been quicker.
        let _ = std::fs::remove_file(path);
    }
}

/// The kernel gives a write lease only to a file's sole user.
fn is_unused(path: &Path) -> bool {
    let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path);
    // SAFETY: both act on our own descriptor. Whoever opens the file meanwhile causes a signal,
    // which has to be one that is ignored.
    file.is_ok_and(|file| unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) == 0
    })
}
