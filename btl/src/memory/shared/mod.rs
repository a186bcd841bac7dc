//! Memory that the processes of a host share.
//!
//! An engine carves its allocations from a few large [segments](segment), so an allocation takes
//! no descriptor and no mapping of its own. No space is used twice: a peer that still has an old
//! address can never write into a later allocation.

mod arena;
pub(super) mod heap;
mod pages;
mod segment;

pub(crate) use arena::{Arena, Sharing};
pub use heap::MappableMemory;

use crate::base::os::page_size;
use crate::base::{Error, Result};
use segment::{Segment, SegmentKey};
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// Names a [`SharedMemory`] to the processes of its host. It is all zero if there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct SharedKey {
    segment: SegmentKey,
    offset: usize,
    len: usize,
}

impl SharedKey {
    /// Whether it names memory of at least `len` bytes.
    pub fn holds(&self, len: usize) -> bool {
        self.len >= len.max(1)
    }
}

/// A hold on whole pages of shared memory. They are zero at first, and go back to the system with
/// the last hold of any process.
pub struct SharedMemory {
    segment: Arc<Segment>,
    key: SharedKey,
}

impl SharedMemory {
    /// Maps the memory that `key` names. It fails once every holder has let go.
    pub fn open(key: &SharedKey) -> Result<Self> {
        let failed = |cause| Error::system("map a peer's shared memory", cause);
        crate::base::fork::check()?;
        let segment = Segment::open(&key.segment).map_err(|cause| failed(cause.to_string()))?;
        let one_more = |holds: u32| holds.checked_add(1).filter(|_| holds > 0);
        let holds = segment.holds(key.offset, key.len);
        match holds.map(|holds| holds.fetch_update(AcqRel, Acquire, one_more)) {
            Some(Ok(_)) => Ok(Self { segment, key: *key }),
            _ => Err(failed("its owner has freed it".into())),
        }
    }

    /// What another process gives to [`Self::open`].
    pub fn key(&self) -> SharedKey {
        self.key
    }

    /// Its first byte.
    #[inline]
    pub fn as_ptr(&self) -> *mut u8 {
        self.segment.address().wrapping_add(self.key.offset)
    }

    /// Gives these bytes their pages, on the caller's NUMA node, so that no later access can fail
    /// for lack of them. It changes no byte.
    pub fn reserve(&self, bytes: Range<usize>) -> Result<()> {
        let (start, end) = (bytes.start - bytes.start % page_size(), bytes.end.min(self.key.len));
        if bytes.start >= end {
            return Ok(());
        }
        let reserved = self.segment.reserve(self.key.offset + start..self.key.offset + end);
        reserved.map_err(|cause| Error::system(format!("allocate {} bytes", bytes.len()), cause))
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // The hold is the parent's.
        if crate::base::fork::is_child() {
            return;
        }
        let holds = self.segment.holds(self.key.offset, self.key.len);
        let is_last = holds.is_some_and(|holds| holds.fetch_sub(1, AcqRel) == 1);
        // SAFETY: the pages are shared, and only the last holder frees them.
        unsafe { pages::release(self.as_ptr(), self.key.len, is_last) };
    }
}

impl std::fmt::Debug for SharedMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "SharedMemory({} bytes at {:?})", self.key.len, self.as_ptr())
    }
}

#[cfg(test)]
mod tests {
    use super::segment::Store;
    use super::*;
    use std::collections::BTreeSet;

    fn stores() -> [Store; 3] {
        [Store::SysV, Store::Memfd, Store::Folder(std::env::temp_dir())]
    }

    #[test]
    fn pages_stay_until_the_last_hold_ends() {
        for store in stores() {
            let arena = Arena::new(Sharing::None);
            let owner = arena.carve(&store, 5000).unwrap();
            let (key, address) = (owner.key(), owner.as_ptr());
            owner.reserve(0..5000).unwrap();
            let peer = SharedMemory::open(&key).unwrap();
            // SAFETY: the arena keeps the segment mapped.
            unsafe {
                address.add(4999).write_volatile(7);
                drop(owner);
                assert_eq!(peer.as_ptr().add(4999).read_volatile(), 7);
                drop(peer);
                assert_eq!(address.add(4999).read_volatile(), 0);
            }
            assert!(SharedMemory::open(&key).is_err());
        }
    }

    #[test]
    fn no_space_is_used_twice_and_segments_stay_few() {
        let (arena, mut kept, mut seen) = (Arena::new(Sharing::None), Vec::new(), BTreeSet::new());
        for _ in 0..2000 {
            let [brief, lasting] =
                [3 << 20, 100].map(|len| arena.carve(&Store::Memfd, len).unwrap());
            for key in [brief.key(), lasting.key()] {
                assert!(seen.insert((key.segment.name, key.offset)));
            }
            kept.push(lasting);
        }
        let segments = BTreeSet::from_iter(kept.iter().map(|it| it.key().segment.name));
        assert!(segments.len() <= 12, "{}", segments.len());
    }

    #[test]
    fn trimming_ends_only_an_empty_segment() {
        let arena = Arena::new(Sharing::None);
        let first = arena.carve(&Store::Memfd, 100).unwrap();
        let segment = Arc::downgrade(&first.segment);
        arena.trim();
        let second = arena.carve(&Store::Memfd, 100).unwrap();
        assert!(Arc::ptr_eq(&first.segment, &second.segment));
        drop((first, second));
        assert_eq!(segment.strong_count(), 1);
        arena.trim();
        assert_eq!(segment.strong_count(), 0);
    }

    #[test]
    fn a_key_that_leaves_its_segment_is_refused() {
        let arena = Arena::new(Sharing::None);
        let memory = arena.carve(&Store::Memfd, 1).unwrap();
        for key in [
            SharedKey { len: 1 << 40, ..memory.key() },
            SharedKey { offset: usize::MAX, ..memory.key() },
            SharedKey { offset: 0, ..memory.key() },
            SharedKey::default(),
        ] {
            assert!(SharedMemory::open(&key).is_err(), "{key:?}");
        }
    }
}
