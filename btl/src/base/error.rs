//! What can go wrong.

use super::{MAX_CONTEXTS, MAX_HEADER, MAX_TAG, Rank, Tag};
use crate::config::ConfigError;

/// The result of a call into the engine.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call into the engine failed.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each message explains its variant and fields")]
pub enum Error {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Bootstrap(#[from] ferry_modex::Error),
    #[error("the config selects no transport that carries messages:{report}")]
    NothingSelected { report: String },
    #[error("rank {rank} cannot be reached; select a transport that both ranks have:{report}")]
    Unreachable { rank: Rank, report: String },
    #[error("rank {rank} is refused: {cause}")]
    Incompatible { rank: Rank, cause: String },
    #[error("rank {rank} could not start: {cause}")]
    StartFailed { rank: Rank, cause: String },
    #[error("could not {action}: {cause}")]
    System { action: String, cause: String },
    #[error("rank {rank} is lost: {cause}")]
    PeerLost { rank: Rank, cause: String },
    #[error("there is no rank {rank}; there are {size}")]
    NoSuchRank { rank: Rank, size: usize },
    #[error(
        "there is no context {id}; an engine has at most {MAX_CONTEXTS}, so reuse or share them"
    )]
    NoSuchContext { id: usize },
    #[error("context {id} is already in use; use the handle that holds it, or drop that first")]
    ContextInUse { id: usize },
    #[error("tag {tag} is too large; the largest is {MAX_TAG}")]
    NoSuchTag { tag: Tag },
    #[error("tag {tag} already has a handler; choose another tag, or remove the handler first")]
    TagInUse { tag: Tag },
    #[error("a header of {len} bytes is too long; put what exceeds {MAX_HEADER} in the payload")]
    HeaderTooLong { len: usize },
    #[error("{len} bytes at offset {offset} are outside the region, which has {size}")]
    OutOfBounds { offset: usize, len: usize, size: usize },
    #[error("a {width}-byte atomic at offset {offset} is not aligned to {width} bytes")]
    Misaligned { offset: usize, width: usize },
    #[error("rank {rank} no longer exposes this region; keep a region until its users are done")]
    Stale { rank: Rank },
    #[error("this key to a region of rank {rank} only allows reading; ask its owner for another")]
    ReadOnly { rank: Rank },
    #[error("the operation was cancelled, and may have been carried out in part")]
    Cancelled,
    #[error("the service of a region on rank {rank} refused a call with code {code}")]
    Refused { rank: Rank, code: u8 },
    #[error(
        "a message from rank {from} to rank {to} failed its checksum and was dropped; its payload changed before the local completion, or on the way"
    )]
    Corrupt { from: Rank, to: Rank },
    #[error("{0}")]
    Invalid(String),
    #[error("a callback panicked: {message}")]
    Panicked { message: String },
    #[error("the engine has shut down")]
    Closed,
    #[error(
        "this process was forked while an engine was open, so it cannot use ferry; fork before opening one, or exec"
    )]
    Forked,
}

impl Error {
    pub(crate) fn system(action: impl Into<String>, cause: impl ToString) -> Self {
        Self::System { action: action.into(), cause: naming_the_limit(cause.to_string()) }
    }

    pub(crate) fn lost(rank: Rank, cause: impl ToString) -> Self {
        let cause = cause.to_string();
        Self::PeerLost { rank, cause }
    }
}

/// Adds the limit that a refusal points to. It goes by words, since UCX gives no more than those.
pub(crate) fn naming_the_limit(cause: String) -> String {
    const LIMITS: [(&[&str], &str); 7] = [
        (&["Too many open files"], "raise the limit on descriptors with `ulimit -n`"),
        (&["shmget"], "raise the limits on System V segments, which `ipcs -l` shows"),
        (&["Not enough memory to write"], "make room in /dev/shm, or enlarge it"),
        (&["No space left"], "make room in /dev/shm or in `window_dir`, or enlarge it"),
        (
            &["pthread_create", "Resource temporarily unavailable"],
            "raise the limit on threads with `ulimit -u`, or the cgroup's pids.max",
        ),
        (&["Cannot allocate memory"], "check `ulimit -v`, and for a NIC `ulimit -l`"),
        (
            &["receive FIFO", "first receive descriptor"],
            "for posix make room in /dev/shm, and for sysv raise the limits that `ipcs -l` shows",
        ),
    ];
    const MAPPINGS: &str = "raise the limit on mappings with `sysctl vm.max_map_count`";
    let may_be_mapping =
        ["Cannot allocate memory", "out of memory", "shmat", "mmap", "receive FIFO"];
    if cause.contains(MAPPINGS) {
        return cause;
    }
    if may_be_mapping.iter().any(|sign| cause.contains(sign))
        && crate::base::procfs::is_out_of_mappings()
    {
        return format!("{cause}; {MAPPINGS}");
    }
    match LIMITS.iter().find(|(signs, _)| signs.iter().any(|sign| cause.contains(sign))) {
        Some((_, cure)) if !cause.contains("ulimit") && !cause.contains(cure) => {
            format!("{cause}; {cure}")
        }
        _ => cause,
    }
}

/// Runs the embedder's code. The engine must not unwind while transfers borrow a caller's buffer.
#[inline(always)]
pub(crate) fn contain<T>(callback: impl FnOnce() -> T) -> Result<T> {
    std::panic::catch_unwind(std::panic::AssertUnwindSafe(callback)).map_err(panicked)
}

#[cold]
fn panicked(payload: Box<dyn std::any::Any + Send>) -> Error {
    let text = payload.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| payload.downcast_ref::<&str>().copied());
    Error::Panicked { message: text.unwrap_or("no message").to_owned() }
}
