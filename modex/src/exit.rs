//! Ending this process, when its job is aborted.

use std::io::Write;
use std::sync::mpsc;
use std::time::Duration;

use crate::thread;

/// How long a rank that has asked for an abort stays. Leaving at once, it would look like a
/// failure to its peers and to the launcher.
pub const LINGER: Duration = Duration::from_secs(2);

const FLUSH_TIMEOUT: Duration = Duration::from_secs(1);

/// Flushes C's streams and Rust's, but gives up if another thread sits on a stream's lock, or
/// nobody reads them.
pub fn flush_output() {
    let (done, wait) = mpsc::channel::<()>();
    let flush = move || {
        // SAFETY: null means every stream, and the C library locks each.
        unsafe { libc::fflush(std::ptr::null_mut()) };
        let _ = std::io::stdout().flush();
        // A launcher that hears of the abort first may never read the rest.
        while is_unread(libc::STDOUT_FILENO) || is_unread(libc::STDERR_FILENO) {
            std::thread::sleep(Duration::from_millis(1));
        }
        drop(done);
    };
    if thread::spawn("ferry-flush", flush).is_ok() {
        let _ = wait.recv_timeout(FLUSH_TIMEOUT);
    }
}

/// Whether the descriptor is a pipe with bytes in it.
fn is_unread(descriptor: libc::c_int) -> bool {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the first call touches no memory, and the second writes one `int`.
    unsafe {
        libc::fcntl(descriptor, libc::F_GETPIPE_SZ) > 0
            && libc::ioctl(descriptor, libc::FIONREAD, &mut bytes) == 0
            && bytes > 0
    }
}

/// Runs no exit handlers.
pub fn now(status: i32) -> ! {
    // SAFETY: `_exit` has no preconditions.
    unsafe { libc::_exit(status) }
}
