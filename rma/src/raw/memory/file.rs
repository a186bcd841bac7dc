//! Window memory in a file without a name, so that no death leaves anything behind. Ranks on the
//! host open it through the owner's descriptor.

use memmap2::MmapRaw;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{Error, ErrorKind, Result};
use std::os::fd::{AsRawFd, FromRawFd};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// All zero if there is no file.
#[derive(Clone, Copy, Default, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(crate) struct FileKey {
    pid: u32,
    descriptor: i32,
    /// Tells the file from a later one with the same descriptor.
    inode: u64,
    len: u64,
}

impl FileKey {
    pub(crate) fn exists(&self) -> bool {
        self.len > 0
    }
}

pub(crate) struct Mapping {
    memory: MmapRaw,
    pub(crate) key: FileKey,
    /// Only the owner keeps it open.
    _file: Option<File>,
}

impl Mapping {
    /// Zeroed memory in `folder`, or with an empty path in no file system.
    pub(crate) fn create(folder: &Path, len: usize) -> Result<Self> {
        let file = if folder.as_os_str().is_empty() { in_memory()? } else { unlinked(folder)? };
        let bytes = libc::off_t::try_from(len).map_err(|_| ErrorKind::FileTooLarge)?;
        // Without this, a full file system would be a SIGBUS at some later store.
        // SAFETY: the descriptor is open.
        if let code @ 1.. = unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, bytes) } {
            return Err(Error::from_raw_os_error(code));
        }
        let key = FileKey {
            pid: std::process::id(),
            descriptor: file.as_raw_fd(),
            inode: file.metadata()?.ino(),
            len: len as u64,
        };
        Ok(Self { memory: MmapRaw::map_raw(&file)?, key, _file: Some(file) })
    }

    pub(crate) fn open(key: &FileKey) -> Result<Self> {
        if !key.exists() {
            return Err(ErrorKind::NotFound.into());
        }
        let path = format!("/proc/{}/fd/{}", key.pid, key.descriptor);
        let is_it = |found: fs::Metadata| (found.ino(), found.len()) == (key.inode, key.len);
        let gone = || Error::other("its owner has closed the window's file");
        // Opening some other kind of file could have effects.
        is_it(fs::metadata(&path)?).then_some(()).ok_or_else(gone)?;
        let file = File::options().read(true).write(true).open(path)?;
        is_it(file.metadata()?).then_some(()).ok_or_else(gone)?;
        Ok(Self { memory: MmapRaw::map_raw(&file)?, key: *key, _file: None })
    }

    pub(crate) fn as_ptr(&self) -> *mut u8 {
        self.memory.as_mut_ptr()
    }
}

fn in_memory() -> Result<File> {
    // SAFETY: the name is terminated, and a descriptor that was just made has no other owner.
    unsafe {
        match libc::memfd_create(c"ferry-window".as_ptr(), libc::MFD_CLOEXEC) {
            -1 => Err(Error::last_os_error()),
            descriptor => Ok(File::from_raw_fd(descriptor)),
        }
    }
}

fn unlinked(folder: &Path) -> Result<File> {
    let path = folder.join(format!("ferry-{:x}", RandomState::new().hash_one(std::process::id())));
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(&path)?;
    fs::remove_file(path).map(|()| file)
}
