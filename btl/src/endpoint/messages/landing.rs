//! The receiver's say in where a large payload lands.

use crate::base::{Port, Tag};
use crate::device;
use parking_lot::RwLock;
use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

/// The shortest payload that a placer is asked about.
pub(super) const LARGE: usize = 4096;

pub(crate) type Placer = Arc<dyn Fn(&Announcement<'_>) -> Option<Landing> + Send + Sync>;

/// An engine's placers, by tag.
#[derive(Default)]
pub(crate) struct Placers {
    by_tag: RwLock<BTreeMap<Tag, Placer>>,
    /// Spares contexts the lock while there is none.
    has_had_one: AtomicBool,
}

impl Placers {
    pub(super) fn get(&self, tag: Tag) -> Option<Placer> {
        self.has_had_one.load(Ordering::Acquire).then(|| self.by_tag.read().get(&tag).cloned())?
    }

    /// The earlier one is dropped outside the lock, since its destructor is the embedder's.
    pub(crate) fn set(&self, tag: Tag, placer: Option<Placer>) {
        self.has_had_one.fetch_or(placer.is_some(), Ordering::Release);
        let _earlier = match placer {
            Some(placer) => self.by_tag.write().insert(tag, placer),
            None => self.by_tag.write().remove(&tag),
        };
    }

    pub(crate) fn clear(&self) {
        let _placers = std::mem::take(&mut *self.by_tag.write());
    }
}

/// A message whose payload is about to arrive. See [`Engine::place`](crate::Engine::place).
#[derive(Debug)]
#[non_exhaustive]
pub struct Announcement<'a> {
    /// Who sends it.
    pub source: Port,
    /// Its tag.
    pub tag: Tag,
    /// Its header.
    pub header: &'a [u8],
    /// The length of its payload.
    pub len: usize,
}

/// Memory of the receiver's choice for one payload.
pub struct Landing {
    pub(super) start: *mut u8,
    /// The room, and once it is accepted, the payload's length.
    pub(crate) len: usize,
    /// Whether the CPU may load it, once it is accepted.
    pub(super) is_readable: bool,
    /// In a vector, because moving a box would invalidate `start`.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

// SAFETY: the memory is the owner's, which is `Send` and `Sync`, or was vouched for.
unsafe impl Send for Landing {}
// SAFETY: as above; a shared reference only reads.
unsafe impl Sync for Landing {}

impl Landing {
    /// The start of `buffer`, which the message owns until the handler
    /// [takes it back](crate::Message::take_landing).
    pub fn owned<T: AsMut<[u8]> + Send + Sync + 'static>(buffer: T) -> Self {
        let mut owner = vec![buffer];
        let bytes = owner[0].as_mut();
        Self {
            start: bytes.as_mut_ptr(),
            len: bytes.len(),
            is_readable: true,
            owner: Some(Box::new(owner)),
        }
    }

    /// As [`Self::owned`], for memory on a GPU.
    pub fn on_gpu(memory: device::Memory) -> Self {
        let (start, len) = (memory.as_ptr(), memory.len());
        Self { start, len, is_readable: false, owner: Some(Box::new(vec![memory])) }
    }

    /// The caller's memory, which may be a GPU's.
    ///
    /// # Safety
    /// `len` bytes from `start` are writable from any thread, and are not otherwise used until the
    /// message is dropped, or else the engine is closed and no context of it is held.
    pub unsafe fn at(start: *mut u8, len: usize) -> Self {
        Self { start, len, is_readable: true, owner: None }
    }

    pub(super) fn bytes(&self) -> &[u8] {
        if !self.is_readable {
            return &[];
        }
        // SAFETY: only a message that has arrived whole is read.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    pub(super) fn holds<T: 'static>(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.is::<Vec<T>>())
    }

    pub(super) fn into_owner<T: 'static>(self) -> Option<T> {
        self.owner?.downcast::<Vec<T>>().ok()?.pop()
    }
}

impl std::fmt::Debug for Landing {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Landing({} bytes at {:?})", self.len, self.start)
    }
}
