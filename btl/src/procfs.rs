//! What `/proc` tells of the other processes on this host.

use std::ffi::OsStr;
use std::fmt::Arguments;
use std::fs::File;
use std::io::{Cursor, Read, Write};
use std::os::unix::ffi::OsStrExt;

/// Of a process or a thread.
struct Status {
    state: u8,
    flags: u64,
    /// Of CPU time, each usually 10 ms.
    ticks: u64,
    threads: u64,
}

impl Status {
    fn read(folder: Arguments<'_>) -> Option<Self> {
        // Waits call this, and they allocate nothing.
        let (mut path, mut bytes) = (Cursor::new([0; 64]), [0; 512]);
        write!(path, "/proc/{folder}/stat").ok()?;
        let path = OsStr::from_bytes(&path.get_ref()[..path.position() as usize]);
        let len = File::open(path).ok()?.read(&mut bytes).ok()?;
        let after_name = bytes[..len].rsplit(|&byte| byte == b')').next()?;
        let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
        let state = fields.next()?.as_bytes()[0];
        let mut number = |skipped| fields.nth(skipped)?.parse::<u64>().ok();
        Some(Self { state, flags: number(5)?, ticks: number(4)? + number(0)?, threads: number(4)? })
    }

    fn of_thread(pid: u32, id: u32) -> Option<Self> {
        Self::read(format_args!("{pid}/task/{id}"))
    }

    fn has_ended(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }
}

/// A zombie is gone too: its parent may never reap it.
pub(crate) fn is_gone(pid: u32) -> bool {
    match Status::read(format_args!("{pid}")) {
        // A main thread that has left shows as a zombie while others run.
        Some(status) => status.has_ended() && status.threads <= 1,
        None => !crate::os::process_exists(pid),
    }
}

/// Whether its main thread has begun to exit, and so has given up its memory or is about to.
pub(crate) fn is_exiting(pid: u32) -> bool {
    const PF_EXITING: u64 = 4;
    Status::read(format_args!("{pid}")).is_some_and(|status| status.flags & PF_EXITING != 0)
}

/// By a signal or by a debugger.
pub(crate) fn is_stopped(pid: u32) -> bool {
    Status::read(format_args!("{pid}")).is_some_and(|status| matches!(status.state, b'T' | b't'))
}

/// The threads that may still be in the middle of a few instructions which they had begun when this
/// was made. One that has slept, ended or run for a whole tick since is not.
pub(crate) struct Stragglers(Vec<(u32, u32, Option<u64>)>);

impl Stragglers {
    /// Every thread of these processes but the caller. `None` if they cannot be listed.
    pub(crate) fn among(pids: impl Iterator<Item = u32>) -> Option<Self> {
        let (mut threads, own) = (Vec::new(), std::fs::read_link("/proc/thread-self").ok()?);
        for pid in pids.filter(|&pid| !is_gone(pid)) {
            for entry in std::fs::read_dir(format!("/proc/{pid}/task")).ok()? {
                let name = entry.ok()?.file_name();
                if own.file_name() != Some(&name) {
                    threads.push((pid, name.to_str()?.parse().ok()?, None));
                }
            }
        }
        Some(Self(threads))
    }

    /// Looks at them again.
    pub(crate) fn have_moved_on(&mut self) -> bool {
        self.0.retain_mut(|(pid, id, first_ticks)| match Status::of_thread(*pid, *id) {
            Some(status) if status.state == b'S' || status.has_ended() => false,
            Some(status) => status.ticks < *first_ticks.get_or_insert(status.ticks) + 3,
            None => crate::os::process_exists(*id),
        });
        self.0.is_empty()
    }
}
