//! Why a lookup failed.

use std::fmt;
use std::ops::Range;

/// Why a lookup failed. `E` is the [`Registrar`](crate::Registrar)'s own error.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error<E> {
    /// The range is empty, or its pages run past the end of the address space.
    #[error(
        "{length} bytes at {address:#x} are no range of memory; check the buffer and its length"
    )]
    #[non_exhaustive]
    InvalidRange {
        /// The address asked for.
        address: usize,
        /// The length asked for.
        length: usize,
    },
    /// The kernel still refused when every idle entry had been evicted.
    #[error(
        "the kernel refused to register {bytes} bytes beside the {in_use} in use, and `ulimit -l` \
         is {limit}; {}",
        limit.cure()
    )]
    #[non_exhaustive]
    Refused {
        /// The length of the pages asked for.
        bytes: usize,
        /// The bytes that this cache's users held registered.
        in_use: usize,
        /// The process's limit at the time.
        limit: LockLimit,
        /// The registrar's last error.
        source: E,
    },
    /// The registrar failed for a reason that eviction does not cure.
    #[error(
        "cannot register the pages {:#x}..{:#x}; check that they are mapped and allow the access",
        pages.start,
        pages.end
    )]
    #[non_exhaustive]
    Failed {
        /// The pages asked for.
        pages: Range<usize>,
        /// The registrar's error.
        source: E,
    },
}

/// The limit on locked memory (`RLIMIT_MEMLOCK`). It is displayed in KiB, the unit of `ulimit -l`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LockLimit(pub(crate) Option<u64>);

impl LockLimit {
    /// The limit in bytes, or `None` if unlimited.
    pub fn bytes(self) -> Option<u64> {
        self.0
    }

    fn cure(self) -> &'static str {
        match self.0 {
            Some(_) => "raise it on every host, or keep less memory in flight",
            None => "the host or the device is out of room, so keep less memory in flight",
        }
    }
}

impl fmt::Display for LockLimit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Some(bytes) => write!(f, "{} KiB", bytes / 1024),
            None => f.write_str("unlimited"),
        }
    }
}
