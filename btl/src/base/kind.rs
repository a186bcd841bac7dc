//! Where memory lives.

use super::Error;
use std::fmt;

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

impl MemoryKind {
    /// The kind whose `as u32` is `code`. The codes go on the wire.
    pub(crate) fn from_code(code: u32) -> Option<Self> {
        [Self::Host, Self::Cuda, Self::Rocm].get(code as usize).copied()
    }

    /// `what` completes "cuda memory cannot", and names the cure.
    #[cold]
    pub(crate) fn cannot(self, what: impl fmt::Display) -> Error {
        Error::Invalid(format!("{self} memory cannot {what}"))
    }
}

impl fmt::Display for MemoryKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Host => "host",
            Self::Cuda => "cuda",
            Self::Rocm => "rocm",
        })
    }
}
