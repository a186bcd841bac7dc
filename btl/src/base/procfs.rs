//! What `/proc` tells of the other processes on this host.

use std::ffi::OsStr;

use std::fs::File;
use std::io::{Cursor, Read, Write};
use std::os::unix::ffi::OsStrExt;

struct Status {
    state: u8,
    parent: u64,
    flags: u64,
    threads: u64,
}

impl Status {
    fn read(pid: u32) -> Option<Self> {
        // Waits call this, and they allocate nothing.
        let (mut path, mut bytes) = (Cursor::new([0; 64]), [0; 512]);
        write!(path, "/proc/{pid}/stat").ok()?;
        let path = OsStr::from_bytes(&path.get_ref()[..path.position() as usize]);
        let len = File::open(path).ok()?.read(&mut bytes).ok()?;
        let after_name = bytes[..len].rsplit(|&byte| byte == b')').next()?;
        let mut fields = str::from_utf8(after_name).ok()?.split_whitespace();
        let state = fields.next()?.as_bytes()[0];
        let mut number = |skipped| fields.nth(skipped)?.parse::<u64>().ok();
        Some(Self { state, parent: number(0)?, flags: number(4)?, threads: number(10)? })
    }

    fn has_ended(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }
}

/// A zombie is gone too: its parent may never reap it.
pub(crate) fn is_gone(pid: u32) -> bool {
    match Status::read(pid) {
        // A main thread that has left shows as a zombie while others run.
        Some(status) => status.has_ended() && status.threads <= 1,
        None => !crate::base::os::process_exists(pid),
    }
}

/// Whether its main thread has begun to exit, and so has given up its memory or is about to.
pub(crate) fn is_exiting(pid: u32) -> bool {
    const PF_EXITING: u64 = 4;
    Status::read(pid).is_some_and(|status| status.flags & PF_EXITING != 0)
}

/// By a signal or by a debugger.
pub(crate) fn is_stopped(pid: u32) -> bool {
    Status::read(pid).is_some_and(|status| matches!(status.state, b'T' | b't'))
}

pub(crate) fn parent_of(pid: u32) -> Option<u32> {
    Status::read(pid).map(|status| status.parent as u32)
}

/// Whether it is known to have been started with `NAME=value` in its environment.
pub(crate) fn has_variable(pid: u32, variable: &[u8]) -> bool {
    let environment = std::fs::read(format!("/proc/{pid}/environ"));
    environment.is_ok_and(|all| all.split(|&byte| byte == 0).any(|one| one == variable))
}

/// The bytes that the host could still give, with its swap.
pub(crate) fn available_memory() -> Option<u64> {
    let text = std::fs::read_to_string("/proc/meminfo").ok()?;
    let kilobytes = |name| {
        let line = text.lines().find_map(|line| line.strip_prefix(name))?;
        line.split_whitespace().next()?.parse::<u64>().ok()
    };
    Some((kilobytes("MemAvailable:")? + kilobytes("SwapFree:")?) << 10)
}

/// A number in `/proc/sys`, such as `kernel/shmmni`.
pub(crate) fn setting(name: &str) -> Option<u64> {
    std::fs::read_to_string(format!("/proc/sys/{name}")).ok()?.trim().parse().ok()
}

/// Whether this process has about as many mappings as the kernel allows.
pub(crate) fn is_out_of_mappings() -> bool {
    let count = || {
        // Reading it whole could need one more mapping.
        let (mut maps, mut bytes, mut lines) = (File::open("/proc/self/maps").ok()?, [0; 4096], 0);
        while let len @ 1.. = maps.read(&mut bytes).ok()? {
            lines += bytes[..len].iter().filter(|&&byte| byte == b'\n').count() as u64;
        }
        Some(lines)
    };
    count().zip(setting("vm/max_map_count")).is_some_and(|(count, most)| count + 16 >= most)
}
