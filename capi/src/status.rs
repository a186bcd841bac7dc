//! How calls fail.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// What became of a call. Later releases may add values.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub enum ferry_status_t {
    /// It worked.
    FERRY_OK = 0,
    /// An argument is NULL, out of its range, or at odds with another.
    FERRY_ERROR_INVALID = 1,
    /// A config string or a hint cannot be read.
    FERRY_ERROR_CONFIG = 2,
    /// The config selects no transport, or none that reaches a peer.
    FERRY_ERROR_UNREACHABLE = 3,
    /// A peer runs another version, or with other settings.
    FERRY_ERROR_INCOMPATIBLE = 4,
    /// The launcher or the embedder's allgather failed, or a server's port cannot be opened or reached.
    FERRY_ERROR_BOOTSTRAP = 5,
    /// The system refused something, such as memory or a descriptor.
    FERRY_ERROR_SYSTEM = 6,
    /// A collective step failed on another rank.
    FERRY_ERROR_REMOTE = 7,
    /// A rank that the call depends on has died or shut down.
    FERRY_ERROR_PEER_LOST = 8,
    /// There is no such rank.
    FERRY_ERROR_RANK = 9,
    /// The context or the tag is in use.
    FERRY_ERROR_IN_USE = 10,
    /// An access is outside the memory that is exposed, or misaligned.
    FERRY_ERROR_RANGE = 11,
    /// The region is no longer exposed.
    FERRY_ERROR_STALE = 12,
    /// The call does not fit the window's epoch.
    FERRY_ERROR_EPOCH = 13,
    /// Datatypes do not match, or one cannot be made.
    FERRY_ERROR_TYPE = 14,
    /// The operation is not defined on the datatype.
    FERRY_ERROR_OP = 15,
    /// The call is not for this flavor of window.
    FERRY_ERROR_FLAVOR = 16,
    /// The memory overlaps a piece that is attached.
    FERRY_ERROR_OVERLAP = 17,
    /// The engine has shut down, or this process is a forked child of its owner.
    FERRY_ERROR_CLOSED = 18,
    /// Anything else, a bug in ferry included.
    FERRY_ERROR_OTHER = 19,
    /// A message failed its checksum.
    FERRY_ERROR_CORRUPT = 20,
    /// The operation was cancelled, and may have been carried out in part.
    FERRY_ERROR_CANCELLED = 21,
    /// The key allows only gets.
    FERRY_ERROR_READ_ONLY = 22,
    /// The service of a region refused a call.
    FERRY_ERROR_REFUSED = 23,
    /// Never returned. It keeps later values within the type's range in C++.
    FERRY_STATUS_LIMIT = 0x7fff_ffff,
}

use ferry_status_t::*;

/// A failure whose message is recorded.
#[derive(Clone, Copy)]
pub(crate) struct Failed(ferry_status_t);

pub(crate) type Outcome<T = ()> = Result<T, Failed>;

thread_local!(static LAST_ERROR: RefCell<CString> = RefCell::default());

/// Returns the cause of the calling thread's last failure, and often what to do. It is never NULL,
/// and stays valid until that thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_last_error() -> *const c_char {
    LAST_ERROR.try_with(|message| message.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// Returns the version of the library, such as "0.2.0".
#[unsafe(no_mangle)]
pub extern "C" fn ferry_version() -> *const c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}

pub(crate) fn c_string(message: &dyn Display) -> CString {
    CString::new(message.to_string().replace('\0', " ")).unwrap_or_default()
}

#[cold]
pub(crate) fn fail(status: ferry_status_t, message: &dyn Display) -> Failed {
    let message = c_string(message);
    // A thread that is ending has no place for the message, but its caller still gets the status.
    let _ = LAST_ERROR.try_with(|last| last.replace(message));
    Failed(status)
}

#[cold]
pub(crate) fn invalid(message: impl Display) -> Failed {
    fail(FERRY_ERROR_INVALID, &message)
}

/// Runs the body of every call that can fail.
#[inline(always)]
pub(crate) fn guard(call: impl FnOnce() -> Outcome) -> ferry_status_t {
    match catch_unwind(AssertUnwindSafe(call)) {
        Ok(Ok(())) => FERRY_OK,
        Ok(Err(failed)) => failed.0,
        Err(_) => fail(FERRY_ERROR_OTHER, &"ferry has a bug; see standard error, and report it").0,
    }
}

impl From<ferry_btl::Error> for Failed {
    #[cold]
    fn from(error: ferry_btl::Error) -> Self {
        use ferry_btl::Error::*;
        let status = match error {
            Config(_) => FERRY_ERROR_CONFIG,
            Bootstrap(_) => FERRY_ERROR_BOOTSTRAP,
            NothingSelected { .. } | Unreachable { .. } => FERRY_ERROR_UNREACHABLE,
            Incompatible { .. } => FERRY_ERROR_INCOMPATIBLE,
            StartFailed { .. } => FERRY_ERROR_REMOTE,
            System { .. } => FERRY_ERROR_SYSTEM,
            PeerLost { .. } => FERRY_ERROR_PEER_LOST,
            NoSuchRank { .. } => FERRY_ERROR_RANK,
            ContextInUse { .. } | TagInUse { .. } => FERRY_ERROR_IN_USE,
            OutOfBounds { .. } | Misaligned { .. } => FERRY_ERROR_RANGE,
            Stale { .. } => FERRY_ERROR_STALE,
            Cancelled => FERRY_ERROR_CANCELLED,
            ReadOnly { .. } => FERRY_ERROR_READ_ONLY,
            Refused { .. } => FERRY_ERROR_REFUSED,
            Corrupt { .. } => FERRY_ERROR_CORRUPT,
            Closed | Forked => FERRY_ERROR_CLOSED,
            NoSuchContext { .. } | NoSuchTag { .. } | HeaderTooLong { .. } | Invalid(_) => {
                FERRY_ERROR_INVALID
            }
            _ => FERRY_ERROR_OTHER,
        };
        fail(status, &error)
    }
}

impl From<ferry_rma::Error> for Failed {
    #[cold]
    fn from(error: ferry_rma::Error) -> Self {
        use ferry_rma::Error::*;
        let status = match error {
            Engine(error) => return error.into(),
            NoEpoch { .. } | WrongEpoch { .. } | NoLocks => FERRY_ERROR_EPOCH,
            NoSuchRank { .. } => FERRY_ERROR_RANK,
            OutOfRange { .. } | NotAttached | Overflow => FERRY_ERROR_RANGE,
            Overlap { .. } => FERRY_ERROR_OVERLAP,
            TypeMismatch(_) | Datatype(_) => FERRY_ERROR_TYPE,
            Unsupported { .. } => FERRY_ERROR_OP,
            WrongFlavor { .. } => FERRY_ERROR_FLAVOR,
            CreationFailed { .. } => FERRY_ERROR_REMOTE,
            HolderLost { .. } => FERRY_ERROR_PEER_LOST,
            Invalid(_) => FERRY_ERROR_INVALID,
            _ => FERRY_ERROR_OTHER,
        };
        fail(status, &error)
    }
}
