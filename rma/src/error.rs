//! What can go wrong with a window. Misuse moves no data, and leaves the window usable.

use crate::Flavor;
use crate::datatype::DatatypeError;
use crate::reduce::{Op, Scalar};
use std::ops::Range;

/// The result of a call on a window.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call on a window failed. Ranks are places in the window's group.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum Error {
    #[error("no epoch gives access to rank {rank}; lock it, or call fence or start first")]
    NoEpoch { rank: usize },
    #[error("{call} cannot be called while {state}")]
    WrongEpoch { call: &'static str, state: &'static str },
    #[error("there is no rank {rank} in the window's group of {size}")]
    NoSuchRank { rank: usize, size: usize },
    #[error("bytes {span:?} are outside the window of rank {rank}, which has {size}")]
    OutOfRange { rank: usize, span: Range<isize>, size: usize },
    #[error("the layout touches bytes {span:?} of a buffer of {size}")]
    OutsideBuffer { span: Range<isize>, size: usize },
    #[error("the target has no memory attached at that address; attach it, and keep it attached")]
    NotAttached,
    #[error("the memory overlaps the piece attached at {address:#x}; detach that first")]
    Overlap { address: usize },
    #[error("a size or displacement overflows; check the counts, strides and displacement unit")]
    Overflow,
    #[error("the types do not match: {0}")]
    TypeMismatch(&'static str),
    #[error("{op} is not defined on {scalar}")]
    Unsupported { op: Op, scalar: Scalar },
    #[error("{call} is not for a window of flavor {flavor:?}")]
    WrongFlavor { call: &'static str, flavor: Flavor },
    #[error("the window was promised `no_locks`; take the hint back first")]
    NoLocks,
    #[error("rank {rank} could not make its part of the window: {cause}")]
    CreationFailed { rank: usize, cause: String },
    #[error(
        "rank {rank} was lost while it held a lock of the window; its data may be half-written"
    )]
    HolderLost { rank: usize },
    #[error("{0}")]
    Invalid(String),
    #[error(transparent)]
    Datatype(#[from] DatatypeError),
    #[error(transparent)]
    Engine(ferry_btl::Error),
}

/// Why a window's service refuses a call. A call with no reply can only be told a code.
pub(crate) mod refusal {
    pub(crate) const MALFORMED: u8 = 0;
    pub(crate) const NOT_ATTACHED: u8 = 1;
    pub(crate) const STRIPE_HOLDER_LOST: u8 = 2;
    pub(crate) const DEVICE_FAILED: u8 = 3;
}

impl From<ferry_btl::Error> for Error {
    #[cold]
    fn from(error: ferry_btl::Error) -> Self {
        match error {
            ferry_btl::Error::Refused { code: refusal::NOT_ATTACHED, .. } => Self::NotAttached,
            ferry_btl::Error::Refused { code: refusal::STRIPE_HOLDER_LOST, rank } => {
                let cause = "a rank on its host died in the middle of an accumulate there".into();
                Self::Engine(ferry_btl::Error::PeerLost { rank, cause })
            }
            ferry_btl::Error::Refused { code: refusal::DEVICE_FAILED, rank } => {
                let action = format!("reach the device memory of rank {rank}");
                Self::Engine(ferry_btl::Error::System {
                    action,
                    cause: "it could not copy that; its log says why".into(),
                })
            }
            error => Self::Engine(error),
        }
    }
}
