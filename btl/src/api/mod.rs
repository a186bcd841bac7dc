//! What embedders call: the public methods of [`Engine`](crate::Engine) and
//! [`Context`](crate::Context), by topic. They check arguments, hand the work to an endpoint, and
//! wait where the caller has asked for that.

mod atomics;
mod builder;
mod calls;
mod contexts;
mod flush;
mod frames;
mod futures;
mod messages;
mod operations;
mod peers;
mod pollers;
mod progress;
mod receive;
mod regions;
#[cfg(feature = "tokio")]
mod tokio;
mod transfers;

pub use atomics::AtomicWord;
pub use builder::{Lines, MessageBuilder, PayloadKind, SendBuffer, Stage};
pub use calls::Question;
pub use contexts::PoolStats;
pub use futures::Pending;
pub use operations::Operation;
pub use peers::LossListener;
pub use pollers::Pollers;
pub use progress::{Activity, Stall};
pub use transfers::Direct;
