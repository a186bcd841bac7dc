//! ferry's engine: contexts, active messages, RDMA and atomics, directly on UCT.
//!
//! A [`Job`] starts an [`Engine`] on every rank. Each thread then works through a [`Context`] of
//! its own: it sends [`Message`]s, and puts, gets and updates the [`Region`]s of other ranks
//! through [`Remote`] handles. A [`Group`] has collectives.

pub mod atomics;
pub mod barrier;
mod bytes;
mod collective;
pub mod config;
mod context;
pub mod discover;
mod engine;
mod error;
mod fork;
mod frame;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod job;
mod memory;
mod message;
mod os;
mod pending;
mod procfs;
mod proto;
pub mod racing;
mod rdma;
mod report;
mod shims;
mod uct;
mod wire;

pub use atomics::AtomicOp;
pub use collective::Group;
pub use config::Config;
pub use context::{Completion, Context, Counter, LaneStats, PoolStats, SharedContext, Stall, Turn};
pub use engine::{Engine, EngineOptions, LossListener, OwnedEngine, Pollers, Spread};
pub use error::{Error, Result};
pub use frame::{Frame, MAX_FRAME};
pub use job::{Activity, Job};
pub use memory::{MemoryKind, Region, RegistrationStats, Remote, RemoteKey};
pub use memory::{SharedKey, SharedMemory};
pub use message::{
    Announcement, Landing, Lines, MAX_HEADER, MAX_TAG, Message, MessageBuilder, PayloadKind, Port,
    Posted, Priority, RemoteAddress, SendBuffer, Stage, Tag,
};
pub use os::full_fence;
pub use pending::Pending;
pub use rdma::ErrorOwner;
pub use rdma::{Answer, AtomicWord, Call, Outcome, Question, Service, Way};
pub use shims::Direct;
pub use uct::report_freed;
/// The traits that make a type plain bytes, in the version that this API uses.
pub use zerocopy;

/// A process, by its place among an engine's peers. In a [`Job`] it is the launcher's rank.
pub type Rank = usize;

/// The most contexts that an engine opens.
pub const MAX_CONTEXTS: usize = 1023;
