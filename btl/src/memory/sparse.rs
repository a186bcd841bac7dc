//! Shared memory in an unnamed file, whose pages come into being when they are first touched.

use memmap2::MmapRaw;
use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};

pub(super) struct SparseFile {
    file: File,
    memory: MmapRaw,
}

impl SparseFile {
    pub(super) fn new(len: usize) -> io::Result<Self> {
        // SAFETY: the name is terminated, and a descriptor that was just made has no other owner.
        let file = unsafe {
            match libc::memfd_create(c"ferry".as_ptr(), libc::MFD_CLOEXEC) {
                -1 => return Err(io::Error::last_os_error()),
                descriptor => File::from_raw_fd(descriptor),
            }
        };
        file.set_len(len.max(1) as u64)?;
        Ok(Self { memory: MmapRaw::map_raw(&file)?, file })
    }

    pub(super) fn address(&self) -> *mut u8 {
        self.memory.as_mut_ptr()
    }

    pub(super) fn descriptor(&self) -> RawFd {
        self.file.as_raw_fd()
    }
}

/// Maps another process's file through `/proc`, as UCT's posix transport maps its own.
pub(super) fn map(pid: u32, descriptor: u64) -> io::Result<MmapRaw> {
    let path = format!("/proc/{pid}/fd/{descriptor}");
    MmapRaw::map_raw(&File::options().read(true).write(true).open(path)?)
}
