//! What can go wrong while a job starts.

/// The result of a bootstrap or address operation.
pub type Result<T> = std::result::Result<T, Error>;

/// Why a job could not start, or an address could not be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A launcher's variables are set, but they cannot be used.
    #[error("cannot join the job: {cause}; {cure}")]
    #[doc(hidden)]
    Launcher {
        /// What is wrong with the environment.
        cause: String,
        /// What to do about it.
        cure: &'static str,
    },

    /// The launcher hung up, refused a request or answered out of protocol.
    #[error(
        "the PMI-1 exchange with the launcher failed: {0}; \
         look in the launcher's output for a rank that failed first"
    )]
    #[doc(hidden)]
    Pmi(String),

    /// A call to the PMIx library failed.
    #[error(
        "the PMIx exchange with the launcher failed: {0}; \
         look in the launcher's output for a rank that failed first"
    )]
    #[doc(hidden)]
    Pmix(String),

    /// The ranks could not meet at their rendezvous, or one has left it.
    #[error("the rendezvous failed: {0}")]
    #[doc(hidden)]
    Rendezvous(String),

    /// A listener could not be opened, or a client could not reach one.
    #[error("{0}")]
    #[doc(hidden)]
    Introduction(String),

    /// A forked child tried to use its parent's connection to the launcher.
    #[error("a forked child cannot use its parent's job; call ferry only in the parent")]
    Forked,

    /// The ranks called the collectives of two jobs in different orders.
    #[error(
        "rank {rank} is in the bootstrap exchange of another job; \
         every rank must start and use its jobs in the same order"
    )]
    #[doc(hidden)]
    OutOfStep {
        /// The rank that is in the other job.
        rank: u32,
    },

    /// The rank is not one of the job's.
    #[error("rank {rank} is not in a job of {size}; ranks count from 0 and are below the size")]
    BadRank {
        /// The rank given.
        rank: u32,
        /// The size given.
        size: u32,
    },

    /// The embedder's allgather failed, or did not behave as an allgather.
    #[error("the allgather callback failed: {0}")]
    Callback(String),

    /// Something is larger than its stated limit.
    #[error("{what} takes {size} bytes and the limit is {limit}; {cure}")]
    #[doc(hidden)]
    TooLarge {
        /// What is too large.
        what: &'static str,
        /// Its size in bytes.
        size: usize,
        /// The largest size allowed.
        limit: usize,
        /// What to do about it.
        cure: &'static str,
    },

    /// Bytes from a peer do not decode.
    #[error(
        "malformed {what}: {cause}; \
         pass it on unchanged, and run the same release of ferry on every rank"
    )]
    #[doc(hidden)]
    Malformed {
        /// What the bytes should have been.
        what: &'static str,
        /// What is wrong with them.
        cause: String,
    },

    /// A peer's record decodes, but this process cannot talk to it.
    #[error("incompatible peer: {cause}; {cure}")]
    #[doc(hidden)]
    Incompatible {
        /// What differs.
        cause: String,
        /// What to do about it.
        cure: &'static str,
    },
}
