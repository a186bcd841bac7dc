//! The memory of GPUs.
//!
//! Any buffer that the engine is given by address may be a GPU's, and so may any region. The engine
//! finds that out by itself, so most programs need nothing from this module. It lists the GPUs, and
//! allocates and copies their memory for programs that have no other runtime.
//!
//! A process has one driver, which its first engine opens. Until then it has no GPUs.

mod copies;
mod cuda;
mod detect;
mod driver;
mod staging;
#[cfg(feature = "test-device")]
pub mod test;
mod uct;

pub(crate) use copies::{AsyncCopy, PeerMemory, close_peer, is_copying, poll, wait_for_copies};
pub use copies::{copy, copy_lines};
pub use detect::is_detecting;
pub(crate) use detect::{Allocation, Stated, exports_freed, find, freed, has_hooks, holds};
pub use driver::Gpu;
pub(crate) use driver::{Guard, absence, has_ipc, open};
pub(crate) use staging::{Download, Staging, Upload};

use crate::base::bytes::Span;
use crate::base::{Error, MemoryKind, Result, fork};

/// The GPUs that this process can use, by number.
#[inline]
pub fn gpus() -> &'static [Gpu] {
    driver::gpus()
}

/// The number of the GPU whose context is current on this thread, or of the only one.
pub fn current_gpu() -> Option<usize> {
    let first = gpus().first()?;
    if gpus().len() == 1 { Some(0) } else { first.driver.current_gpu() }
}

/// Where the byte at `address` lives. In a process without a GPU this is one comparison.
#[inline(always)]
pub fn kind_of(address: *const u8) -> MemoryKind {
    find(address).map_or(MemoryKind::Host, |allocation| allocation.kind)
}

/// The GPU with this number. The error says why there is none.
pub fn gpu(number: usize) -> Result<&'static Gpu> {
    gpus().get(number).ok_or_else(|| {
        Error::Invalid(match gpus().len() {
            0 => format!("there is no GPU: {}", absence()),
            count => format!("there is no GPU {number}; this process has {count}"),
        })
    })
}

/// Memory on a GPU, which is freed when this is dropped.
pub struct Memory {
    start: usize,
    len: usize,
    /// Before the memory, so that it is dropped first.
    _stated: Stated,
    _memory: driver::Owner,
}

impl Memory {
    /// `len` zeroed bytes on the GPU with this number, aligned to 256.
    pub fn new(gpu: usize, len: usize) -> Result<Self> {
        fork::check()?;
        let gpu = self::gpu(gpu)?;
        let failed = |cause| Error::system(format!("allocate {len} bytes on {gpu}"), cause);
        let (start, memory) = gpu.driver.allocate(gpu.number, len.max(1)).map_err(failed)?;
        let stated = Stated::new(start..start + len.max(1), gpu.kind);
        let memory = Self { start, len, _stated: stated, _memory: memory };
        let mut zeroed = len.min(64 << 10);
        memory.write(0, &vec![0; zeroed])?;
        while zeroed < len {
            let more = zeroed.min(len - zeroed);
            // SAFETY: both ranges are in the new memory.
            unsafe { copy(memory.as_ptr(), memory.as_ptr().wrapping_add(zeroed), more)? };
            zeroed += more;
        }
        Ok(memory)
    }

    /// Its first byte, which the CPU cannot load or store.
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

    /// Copies bytes out, and waits for them.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<()> {
        // SAFETY: the range is checked.
        unsafe { copy(self.locate(offset, into.len())?, into.as_mut_ptr(), into.len()) }
    }

    /// Copies bytes in, and waits until they are there.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<()> {
        // SAFETY: the range is checked.
        unsafe { copy(from.as_ptr(), self.locate(offset, from.len())?, from.len()) }
    }

    fn locate(&self, offset: usize, len: usize) -> Result<*mut u8> {
        let fits = len <= self.len && offset <= self.len - len;
        let outside = Error::OutOfBounds { offset, len, size: self.len };
        fits.then(|| self.as_ptr().wrapping_add(offset)).ok_or(outside)
    }
}

impl std::fmt::Debug for Memory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Memory({} bytes at {:?})", self.len, self.as_ptr())
    }
}

/// Fails unless all of these bytes are a device's.
pub(crate) fn check_extent(mut bytes: Span) -> Result<()> {
    while bytes.len > 0 {
        let Some(allocation) = find(bytes.ptr).filter(|it| !it.is_hole()) else {
            let left = bytes.len;
            return Err(Error::Invalid(format!(
                "the last {left} bytes of a GPU's buffer are not allocated"
            )));
        };
        bytes.take(allocation.range.end - bytes.ptr.addr());
    }
    Ok(())
}

/// Fails if these bytes are a device's. See [`MemoryKind::cannot`].
#[inline(always)]
pub(crate) fn allow_cpu(bytes: Span, what: &str) -> Result<()> {
    if holds(bytes) { Err(kind_of(bytes.ptr).cannot(what)) } else { Ok(()) }
}
