//! ferry's engine: contexts, active messages, RDMA and atomics, directly on UCT.
//!
//! A [`Job`] starts an [`Engine`] on every rank. Each thread then works through a [`Context`] of
//! its own: it sends [`Message`]s, and puts, gets and updates the [`Region`]s of other ranks
//! through [`Remote`] handles. A [`Group`] has collectives.

// Each of these uses only some of those before it. `docs/architecture.md` has the arrows.
pub mod config;

mod base;

mod wire;

mod proto;
mod uct;

pub mod device;

mod memory;

mod lane;

mod endpoint;

mod context;

mod engine;

mod api;

mod job;

#[cfg(any(test, fuzzing))]
pub mod fuzz;
#[cfg(test)]
mod simulation;

pub use api::{
    Activity, AtomicWord, Direct, Lines, LossListener, MessageBuilder, Operation, PayloadKind,
    Pending, Pollers, PoolStats, Question, SendBuffer, Stage, Stall,
};
pub use base::atomics::{self, AtomicOp};
pub use base::completion::{Completion, CompletionQueue};
pub use base::counters::{Counter, LaneStats};
pub use base::os::full_fence;
pub use base::{
    ANY_TAG, Error, MAX_CONTEXTS, MAX_FRAME, MAX_HEADER, MAX_TAG, MemoryKind, Port, Priority, Rank,
    Result, Tag, allocator, racing, report,
};
pub use config::Config;
pub use context::{Context, Frame};
pub use endpoint::rma::keys::LongKey;
pub use endpoint::{
    Announcement, Answer, Block, ErrorOwner, Landing, Message, Posted, Remote, Way,
};
pub use engine::{Engine, EngineOptions, Listener, OwnedEngine, SharedContext, Turn};
pub use job::{Group, Job};
pub use lane::{Spread, discover};
pub use memory::{
    Access, Call, MappableMemory, Outcome, Region, RegistrationStats, Service, SharedKey,
    SharedMemory,
};
pub use proto::barrier;
pub use uct::report_freed;
pub use wire::{RemoteAddress, RemoteKey};
/// The traits that make a type plain bytes, in the version that this API uses.
pub use zerocopy;
