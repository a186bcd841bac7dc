//! Carving allocations from segments.

use super::segment::{Segment, Store};
use super::{SharedKey, SharedMemory};

use crate::base::os::page_size;
use crate::base::{Error, Result};
use parking_lot::Mutex;
use std::io;
use std::path::Path;
use std::sync::atomic::Ordering::Release;
use std::sync::{Arc, Weak};

/// The size doubles with each segment that is in use, which keeps their number small. Untouched
/// pages cost only address space.
const FIRST_SEGMENT: usize = 4 << 20;
const MOST_DOUBLINGS: usize = 12;

/// How an engine's lanes share memory with its neighbours.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Sharing {
    None,
    /// Only by files, which peers open through `/proc`.
    Files,
    Segments,
}

/// The source of one engine's shared memory.
pub(crate) struct Arena {
    /// Best first.
    stores: [Store; 2],
    /// Whether a selected transport shares memory.
    pub(crate) has_lane: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// For each store, the segment with the most room, and where that room starts.
    current: Vec<(Store, Arc<Segment>, usize)>,
    made: Vec<Weak<Segment>>,
}

impl Arena {
    pub(crate) fn new(sharing: Sharing) -> Self {
        // Whoever can attach to the engine's queues can then map its memory too.
        let stores = match sharing == Sharing::Files {
            true => [Store::Memfd, Store::SysV],
            false => [Store::SysV, Store::Memfd],
        };
        Self { stores, has_lane: sharing != Sharing::None, state: Mutex::default() }
    }

    /// Memory for the peers of the engine's lanes. No page is touched.
    pub(crate) fn allocate(&self, len: usize) -> Result<SharedMemory> {
        self.allocate_from(&self.stores, len)
    }

    /// Memory that every process of the host should be able to map, whatever the lanes are. System V
    /// comes first, since it needs no access to the owner's descriptors.
    pub(crate) fn allocate_for_host(
        &self,
        len: usize,
        folder: Option<&Path>,
    ) -> Result<SharedMemory> {
        match folder {
            Some(folder) => self.allocate_from(&[Store::Folder(folder.into())], len),
            None => self.allocate_from(&[Store::SysV, Store::Memfd], len),
        }
    }

    /// Lets go of segments that have room left but hold nothing. Doing that on each free would make
    /// a loop of allocating and freeing pay for a segment each time.
    pub(crate) fn trim(&self) {
        self.state.lock().current.retain(|(_, segment, _)| Arc::strong_count(segment) > 1);
    }

    fn allocate_from(&self, stores: &[Store], len: usize) -> Result<SharedMemory> {
        let mut causes = Vec::new();
        for store in stores {
            match self.carve(store, len) {
                Ok(memory) => return Ok(memory),
                Err(cause) => causes.push(format!("{store}: {cause}")),
            }
        }
        Err(Error::system(format!("allocate {len} bytes of shared memory"), causes.join("; ")))
    }

    pub(super) fn carve(&self, store: &Store, len: usize) -> io::Result<SharedMemory> {
        let len = len.max(1).checked_next_multiple_of(page_size());
        let len = len.ok_or(io::Error::from_raw_os_error(libc::ENOMEM))?;
        let state = &mut *self.state.lock();
        let known = state.current.iter().position(|current| current.0 == *store);
        let room = known.map_or(0, |at| state.current[at].1.room().end - state.current[at].2);
        let (segment, offset) = match known.filter(|_| len <= room) {
            Some(at) => {
                let (_, segment, next) = &mut state.current[at];
                (segment.clone(), std::mem::replace(next, *next + len))
            }
            None => {
                let segment = state.new_segment(store, len)?;
                let free = segment.room();
                if free.len() - len > room {
                    state.current.retain(|current| current.0 != *store);
                    state.current.push((store.clone(), segment.clone(), free.start + len));
                }
                (segment, free.start)
            }
        };
        segment.first_hold(offset, len)?.store(1, Release);
        Ok(SharedMemory { key: SharedKey { segment: segment.key(), offset, len }, segment })
    }
}

impl State {
    fn new_segment(&mut self, store: &Store, len: usize) -> io::Result<Arc<Segment>> {
        self.made.retain(|segment| segment.strong_count() > 0);
        let usual = FIRST_SEGMENT << self.made.len().min(MOST_DOUBLINGS);
        // Neighbours keep a freed segment mapped for a while, and a host has only so many.
        let is_large = matches!(store, Store::SysV) && len > 32 << 20;
        let usual = if is_large { usual.max(len.saturating_mul(8)) } else { usual };
        let segment = match Segment::create(store, len.max(usual)) {
            // A limit on address space or on sizes may still leave room for what was asked.
            Err(_) if usual > len => Segment::create(store, len),
            created => created,
        }?;
        self.made.push(Arc::downgrade(&segment));
        Ok(segment)
    }
}
