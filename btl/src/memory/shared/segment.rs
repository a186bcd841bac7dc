//! One object of the kernel's, which each process maps once. It has no name in any file system, so
//! it goes with its last user however that ends.
//!
//! It starts with a random number that identifies it. Then comes a count of holds for each page,
//! of which an allocation uses that of its first.

use super::pages;
use crate::base::os::page_size;
use crate::base::sysv;
use memmap2::MmapRaw;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::sys::resource::{Resource, getrlimit};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{Error, Result};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::sync::{Arc, Weak};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// A folder of huge pages takes only files of such sizes.
const FOLDER_GRANULE: usize = 2 << 20;

/// The segments that this process maps, by name.
static MAPPED: Mutex<BTreeMap<u64, Weak<Segment>>> = Mutex::new(BTreeMap::new());

/// What provides a segment.
#[derive(Clone, PartialEq)]
pub(super) enum Store {
    SysV,
    /// Peers open this and the next through the owner's descriptor.
    Memfd,
    Folder(PathBuf),
}

impl std::fmt::Display for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::SysV => f.write_str("shmget"),
            Self::Memfd => f.write_str("memfd"),
            Self::Folder(folder) => write!(f, "window_dir {}", folder.display()),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub(super) struct SegmentKey {
    pub(super) name: u64,
    len: usize,
    /// Tells a file from a later one with the same descriptor. Zero for System V.
    inode: u64,
    pid: u32,
    /// The System V id, or the owner's descriptor.
    id: i32,
    /// Not zero if its pages may lie on a disk.
    is_in_folder: u64,
}

enum Mapping {
    SysV(sysv::Attachment),
    /// Only the owner keeps the file open.
    File(MmapRaw, #[expect(dead_code, reason = "peers open it")] Option<File>),
}

pub(super) struct Segment {
    key: SegmentKey,
    mapping: Mapping,
}

/// The bytes that the name and the counts take in a segment of this size.
fn header_len(len: usize) -> usize {
    (size_of::<u64>() + len / page_size() * size_of::<u32>()).next_multiple_of(page_size())
}

impl Segment {
    /// One with room for at least `room` bytes, which are whole pages.
    pub(super) fn create(store: &Store, room: usize) -> Result<Arc<Self>> {
        let is_in_folder = matches!(store, Store::Folder(_));
        let granule = if is_in_folder { FOLDER_GRANULE } else { page_size() };
        // The header's own pages are counted in it too, which doubling more than covers.
        let len = room.checked_add(2 * header_len(room));
        let len = len.and_then(|len| len.checked_next_multiple_of(granule));
        let len = len.ok_or(Error::from_raw_os_error(libc::ENOMEM))?;
        let (pid, is_in_folder) = (std::process::id(), is_in_folder.into());
        let name = RandomState::new().hash_one(pid);
        let mut key = SegmentKey { name, len, pid, is_in_folder, ..SegmentKey::default() };
        let mapping = match store {
            Store::SysV => {
                let attachment;
                (key.id, attachment) = sysv::create(len)?;
                Mapping::SysV(attachment)
            }
            Store::Memfd => {
                map_new(memfd_create(c"ferry", MFdFlags::MFD_CLOEXEC)?.into(), &mut key)?
            }
            Store::Folder(folder) => map_new(tempfile::tempfile_in(folder)?, &mut key)?,
        };
        let segment = Self { key, mapping };
        segment.reserve(0..size_of::<u64>())?;
        segment.name().store(name, Release);
        Ok(segment.publish())
    }

    pub(super) fn open(key: &SegmentKey) -> Result<Arc<Self>> {
        let known = MAPPED.lock().get(&key.name).and_then(Weak::upgrade);
        if let Some(segment) = known.filter(|segment| segment.key == *key) {
            return Ok(segment);
        }
        let gone = || Error::other("its owner has closed it");
        let mapping = match key.inode {
            _ if key.len < page_size() => None,
            0 => sysv::attach(key.id, key.pid, key.len)?.map(Mapping::SysV),
            _ => map_peers(key)?,
        };
        let segment = Self { key: *key, mapping: mapping.ok_or_else(gone)? };
        if segment.name().load(Acquire) == key.name { Ok(segment.publish()) } else { Err(gone()) }
    }

    fn publish(self) -> Arc<Self> {
        let (segment, mut mapped) = (Arc::new(self), MAPPED.lock());
        mapped.retain(|_, other| other.strong_count() > 0);
        mapped.insert(segment.key.name, Arc::downgrade(&segment));
        segment
    }

    pub(super) fn key(&self) -> SegmentKey {
        self.key
    }

    #[inline]
    pub(super) fn address(&self) -> *mut u8 {
        match &self.mapping {
            Mapping::SysV(attachment) => attachment.address(),
            Mapping::File(memory, _) => memory.as_mut_ptr(),
        }
    }

    /// The bytes that allocations may take.
    pub(super) fn room(&self) -> Range<usize> {
        header_len(self.key.len)..self.key.len
    }

    fn name(&self) -> &AtomicU64 {
        // SAFETY: the segment has at least a page, whose first word is only used as this.
        unsafe { AtomicU64::from_ptr(self.address().cast()) }
    }

    /// How many hold the allocation there. `None` if the segment has no such bytes.
    pub(super) fn holds(&self, offset: usize, len: usize) -> Option<&AtomicU32> {
        let room = self.room();
        let fits = room.contains(&offset) && len <= room.end - offset;
        let place = size_of::<u64>() + offset / page_size() * size_of::<u32>();
        // SAFETY: the header has an aligned count for each page, which is only used as this.
        (fits && offset.is_multiple_of(page_size()))
            .then(|| unsafe { AtomicU32::from_ptr(self.address().add(place).cast()) })
    }

    /// As [`Self::holds`], for a count whose page may not exist yet.
    pub(super) fn first_hold(&self, offset: usize, len: usize) -> Result<&AtomicU32> {
        let holds = self.holds(offset, len).ok_or(Error::from_raw_os_error(libc::ENOMEM))?;
        let place = holds.as_ptr().addr() - self.address().addr();
        self.reserve(place - place % page_size()..place + 1).map(|()| holds)
    }

    /// `bytes` lie in the segment, and start at a page.
    pub(super) fn reserve(&self, bytes: Range<usize>) -> Result<()> {
        let start = self.address().wrapping_add(bytes.start);
        // SAFETY: the segment is mapped for writing.
        unsafe { pages::populate(start, bytes.len(), self.key.is_in_folder == 0) }
    }
}

fn map_new(file: File, key: &mut SegmentKey) -> Result<Mapping> {
    // Passing this limit would raise a signal that ends the process.
    if key.len as u64 > getrlimit(Resource::RLIMIT_FSIZE)?.0 {
        return Err(Error::other("the file would be too large; raise `ulimit -f`"));
    }
    file.set_len(key.len as u64)?;
    (key.id, key.inode) = (file.as_raw_fd(), file.metadata()?.ino());
    Ok(Mapping::File(MmapRaw::map_raw(&file)?, Some(file)))
}

/// `None` if the descriptor stands for something else by now.
fn map_peers(key: &SegmentKey) -> Result<Option<Mapping>> {
    let path = format!("/proc/{}/fd/{}", key.pid, key.id);
    let is_it = |found: fs::Metadata| (found.ino(), found.len()) == (key.inode, key.len as u64);
    // Opening some other kind of file could have effects.
    if !is_it(fs::metadata(&path)?) {
        return Ok(None);
    }
    let file = File::options().read(true).write(true).open(path)?;
    let memory = is_it(file.metadata()?).then(|| MmapRaw::map_raw(&file)).transpose()?;
    Ok(memory.map(|memory| Mapping::File(memory, None)))
}
