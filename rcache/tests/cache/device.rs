//! A registrar that keeps books. Addresses are made up, and the helpers count in pages.

use std::collections::BTreeMap;
use std::io::{Error, ErrorKind};
use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard};

use ferry_rcache::{Access, Cache, Config, Failure, Front, Registrar, Registration};

pub const READ: Access = Access::LOCAL_READ;
pub const WRITE: Access = Access::LOCAL_WRITE;

/// The bytes in this many pages.
pub fn bytes(pages: usize) -> usize {
    // SAFETY: `sysconf` takes no pointer.
    pages * unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as usize
}

#[derive(Clone, Default)]
pub struct Device(Arc<Mutex<Books>>);

#[derive(Default)]
pub struct Books {
    /// The first and past-the-last page of each registration, by key.
    pub live: BTreeMap<u64, (usize, usize)>,
    /// The latest key. They count up from 1.
    pub made: u64,
    pub pages_ever: usize,
    /// The most pages that the kernel locks.
    pub quota: Option<usize>,
    pub read_only: Option<usize>,
}

impl Device {
    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap()
    }

    /// What is registered, in order of address.
    pub fn live(&self) -> Vec<(usize, usize)> {
        let mut live: Vec<_> = self.books().live.values().copied().collect();
        live.sort();
        live
    }
}

impl Registrar for Device {
    type Key = u64;
    type Error = Error;

    fn register(&self, range: Range<usize>, access: Access) -> Result<u64, Failure<Error>> {
        let pages = range.start / bytes(1)..range.end / bytes(1);
        assert!(!pages.is_empty() && range == (bytes(pages.start)..bytes(pages.end)));
        let mut books = self.books();
        if access.contains(WRITE) && books.read_only.is_some_and(|page| pages.contains(&page)) {
            return Err(Failure::Other(ErrorKind::PermissionDenied.into()));
        }
        let locked = || books.live.values().map(|(start, end)| end - start).sum::<usize>();
        if books.quota.is_some_and(|quota| locked() + pages.len() > quota) {
            return Err(Failure::Refused(ErrorKind::OutOfMemory.into()));
        }
        books.made += 1;
        books.pages_ever += pages.len();
        let key = books.made;
        books.live.insert(key, (pages.start, pages.end));
        Ok(key)
    }

    fn deregister(&self, key: &u64) {
        assert!(self.books().live.remove(key).is_some(), "deregistered twice");
    }
}

pub fn limits(entries: usize, pages: usize) -> Config {
    let mut config = Config::default();
    (config.max_entries, config.max_bytes) = (entries, bytes(pages));
    config
}

pub fn open(config: Config) -> (Device, Cache<Device>, Front<Device>) {
    let device = Device::default();
    let cache = Cache::new(device.clone(), config);
    let front = cache.front();
    (device, cache, front)
}

pub fn get(front: &mut Front<Device>, pages: Range<usize>, access: Access) -> Registration<Device> {
    front.lookup(bytes(pages.start), bytes(pages.len()), access).unwrap()
}

/// The key for reading the pages, which are left idle.
pub fn touch(front: &mut Front<Device>, pages: Range<usize>) -> u64 {
    *get(front, pages, READ).key()
}
