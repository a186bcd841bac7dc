//! A heap of the process whose memory the other processes of its host can map.
//!
//! It takes large chunks from an arena, and a peer maps a chunk as a whole. As with `malloc`, a page
//! costs nothing until it is touched, and stays for reuse until its chunk is empty.

use super::segment::Store;
use super::{Arena, SharedKey, SharedMemory, Sharing};
use crate::base::allocator::Allocator;
use crate::base::bytes::Span;
use crate::base::{Error, Result};
use memmap2::{MmapMut, MmapRaw};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

const CHUNK: usize = 64 << 20;

/// Anything longer has a chunk of its own.
const LONGEST_BLOCK: usize = CHUNK / 2;

/// It keeps the allocator from joining neighbouring chunks.
const GAP: usize = 64;

static HEAP: OnceLock<Heap> = OnceLock::new();

struct Heap {
    /// A forked child shares the memory but not the books, so it leaves both alone.
    pid: u32,
    arena: Arena,
    /// By their start.
    chunks: RwLock<BTreeMap<usize, Arc<Chunk>>>,
    blocks: Mutex<Blocks>,
}

#[derive(Default)]
struct Blocks {
    /// Over addresses.
    allocator: Allocator,
    /// The start of the one chunk that is kept although it may be empty.
    spare: Option<usize>,
}

pub(crate) enum Chunk {
    Shared(SharedMemory),
    Private(MmapRaw),
}

impl Chunk {
    fn private(len: usize) -> Result<Self> {
        let memory = MmapMut::map_anon(len).map(|memory| Self::Private(memory.into()));
        memory.map_err(|cause| Error::system(format!("allocate {len} bytes"), cause))
    }

    fn addresses(&self) -> Range<usize> {
        let (start, len) = match self {
            Self::Shared(memory) => (memory.as_ptr(), memory.key.len),
            Self::Private(memory) => (memory.as_mut_ptr(), memory.len()),
        };
        start.expose_provenance()..start.addr() + len
    }

    /// Those that blocks may take.
    fn room(&self) -> Range<usize> {
        self.addresses().start..self.addresses().end - GAP
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        if let Self::Shared(memory) = self {
            // A peer keeps its mapping for later use, which must not keep the pages.
            // SAFETY: no block is left in it.
            unsafe { super::pages::release(memory.as_ptr(), memory.key.len, true) };
        }
    }
}

impl Heap {
    fn of_this_process() -> Option<&'static Self> {
        let pid = std::process::id();
        let arena = || Arena::new(Sharing::Segments);
        let new =
            || Self { pid, arena: arena(), chunks: RwLock::default(), blocks: Mutex::default() };
        Some(HEAP.get_or_init(new)).filter(|heap| heap.pid == pid)
    }

    fn add_chunk(&self, len: usize) -> Result<Arc<Chunk>> {
        // Shared pages are not counted beforehand, so the kernel is asked whether it would grant as
        // many private ones. A file is no choice, since its lack of pages would be a SIGBUS.
        let private = Chunk::private(len)?;
        let shared = self.arena.carve(&Store::SysV, len);
        let shared = shared.inspect_err(|cause| log::info!("private memory stands in: {cause}"));
        let chunk = Arc::new(shared.map_or(private, Chunk::Shared));
        self.chunks.write().insert(chunk.addresses().start, chunk.clone());
        Ok(chunk)
    }

    fn chunk_at(&self, address: usize) -> Option<Arc<Chunk>> {
        let chunks = self.chunks.read();
        let (_, chunk) = chunks.range(..=address).next_back()?;
        chunk.addresses().contains(&address).then(|| chunk.clone())
    }

    fn allocate(&self, len: usize, alignment: usize) -> Result<usize> {
        let mut blocks = self.blocks.lock();
        loop {
            if let Some(block) = blocks.allocator.allocate(len, alignment) {
                return Ok(block.offset);
            }
            blocks.allocator.add(self.add_chunk(CHUNK)?.room());
        }
    }

    fn free(&self, address: usize) {
        let mut blocks = self.blocks.lock();
        let gap = blocks.allocator.release(address).filter(|gap| gap.1 - gap.0 == CHUNK - GAP);
        let Some((start, _)) = gap else { return };
        let earlier = blocks.spare.replace(start).filter(|&earlier| earlier != start);
        if let Some(empty) = earlier.filter(|&at| blocks.allocator.remove(at..at + CHUNK - GAP)) {
            let _chunk = self.chunks.write().remove(&empty);
        }
    }
}

/// If peers can map these bytes: what keeps them, its key, and where they start in that.
#[inline]
pub(in crate::memory) fn find(bytes: Span) -> Option<(Arc<Chunk>, SharedKey, usize)> {
    let chunk = HEAP.get()?.chunk_at(bytes.ptr.addr())?;
    let Chunk::Shared(SharedMemory { key, .. }) = *chunk else { return None };
    let offset = bytes.ptr.addr() - chunk.addresses().start;
    (bytes.len <= key.len - offset).then_some((chunk, key, offset))
}

/// Memory like that of `malloc`, which the other processes of the host can map. It needs no engine.
///
/// Once it is [registered](crate::Engine::register), or is in a window, they load and store it, as
/// they do what an engine has allocated. A long payload in it needs no copy by the kernel. Since
/// nothing waits for loads and stores, peers must have ended theirs before the region is dropped.
///
/// When shared memory runs short, it is private memory. A forked child shares it with its parent.
pub struct MappableMemory {
    start: usize,
    len: usize,
    /// `Some` unless it shares its chunk.
    own_chunk: Option<Arc<Chunk>>,
}

impl MappableMemory {
    /// `len` bytes with any contents, aligned to 64 and to `alignment`, which is a power of two.
    pub fn new(len: usize, alignment: usize) -> Result<Self> {
        let padded = len.checked_add(alignment).filter(|&it| it <= isize::MAX as usize);
        let Some(padded) = padded.filter(|_| alignment.is_power_of_two()) else {
            return Err(Error::Invalid(format!(
                "{len} bytes cannot be aligned to {alignment}; that takes a power of two, and room"
            )));
        };
        let chunk = match Heap::of_this_process() {
            Some(heap) if padded <= LONGEST_BLOCK => {
                return Ok(Self { start: heap.allocate(len, alignment)?, len, own_chunk: None });
            }
            Some(heap) => heap.add_chunk(padded)?,
            None => Arc::new(Chunk::private(padded)?),
        };
        let start = chunk.addresses().start.next_multiple_of(alignment);
        Ok(Self { start, len, own_chunk: Some(chunk) })
    }

    /// Its first byte.
    pub fn as_ptr(&self) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.start)
    }

    /// Its size in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether it has no bytes.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }
}

impl Drop for MappableMemory {
    fn drop(&mut self) {
        // In a child, the heap's list keeps the parent's chunks.
        match (Heap::of_this_process(), &self.own_chunk) {
            (Some(heap), Some(chunk)) => _ = heap.chunks.write().remove(&chunk.addresses().start),
            (Some(heap), None) => heap.free(self.start),
            (None, _) => {}
        }
    }
}

impl std::fmt::Debug for MappableMemory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "MappableMemory({} bytes at {:?})", self.len, self.as_ptr())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn small_blocks_share_a_chunk_and_empty_chunks_go() {
        let chunks = || Heap::of_this_process().unwrap().chunks.read().len();
        let small =
            Vec::from_iter((0..10_000).map(|len| MappableMemory::new(len % 300, 8).unwrap()));
        assert_eq!(chunks(), 1);
        let lengths = [LONGEST_BLOCK - 4096, LONGEST_BLOCK + 1].repeat(4);
        let large =
            Vec::from_iter(lengths.iter().map(|&len| MappableMemory::new(len, 4096).unwrap()));
        for memory in small.iter().chain(&large) {
            let (_, key, offset) = find(Span { ptr: memory.as_ptr(), len: memory.len }).unwrap();
            assert!(key.holds(offset + memory.len) && offset.is_multiple_of(64));
        }
        assert!(find(Span { ptr: small[0].as_ptr(), len: CHUNK + 1 }).is_none());
        assert!(find(Span::of(&[0; 8])).is_none());
        drop((small, large));
        assert_eq!(chunks(), 1);
        for (len, alignment) in [(8, 0), (8, 3), (usize::MAX, 8), (1 << 60, 8)] {
            MappableMemory::new(len, alignment).unwrap_err();
        }
    }
}
