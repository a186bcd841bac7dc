//! Where memory lives.

use crate::{Engine, Error, Region, Result};

/// Where the caller's memory lives.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryKind {
    /// Anything that the CPU can load and store.
    #[default]
    Host,
    /// An NVIDIA GPU's.
    Cuda,
    /// An AMD GPU's.
    Rocm,
}

impl Engine {
    /// As [`Self::register`], for memory of any kind. A kind that no lane moves is refused, and
    /// the memory is not touched.
    ///
    /// # Safety
    /// As for [`Self::register`].
    pub unsafe fn register_kind(
        &self,
        address: *mut u8,
        len: usize,
        kind: MemoryKind,
    ) -> Result<Region> {
        let name = match kind {
            // SAFETY: the caller's promise.
            MemoryKind::Host => return unsafe { self.register(address, len) },
            MemoryKind::Cuda => "cuda",
            MemoryKind::Rocm => "rocm",
        };
        Err(Error::Invalid(format!(
            "{name} memory cannot be exposed, since every lane falls back on copies by the CPU; stage it in host memory"
        )))
    }
}
