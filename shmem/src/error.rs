//! What can go wrong.

use ferry_rma::reduce::ReduceError;

/// The result of a call into this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum Error {
    #[error(transparent)]
    Engine(#[from] ferry_btl::Error),
    #[error(transparent)]
    Reduce(#[from] ReduceError),
    #[error("there is no PE {}; there are {size}, numbered from 0", *pe as isize)]
    NoSuchPe { pe: usize, size: usize },
    #[error(
        "the {len} bytes at {address:#x} are not symmetric; use the symmetric heap, or a global or static variable of the executable"
    )]
    NotSymmetric { address: usize, len: usize },
    #[error("{count} elements from index {index} are outside the array, which has {len}")]
    OutOfBounds { index: usize, count: usize, len: usize },
    #[error("the address {address:#x} is not aligned to its {width} bytes")]
    Misaligned { address: usize, width: usize },
    #[error(
        "the symmetric heap of {heap} bytes has no room for {len} more; raise SHMEM_SYMMETRIC_SIZE"
    )]
    HeapFull { len: usize, heap: usize },
    #[error("{0}")]
    Invalid(String),
}

impl Error {
    #[cold]
    pub(crate) fn invalid(text: impl Into<String>) -> Self {
        Self::Invalid(text.into())
    }
}
