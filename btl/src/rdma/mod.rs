//! One-sided operations. Each takes the best way to its region: a load or store where that is
//! mapped, a kernel copy on the same host, a NIC, or else a request that the target's service context
//! carries out.

mod atomic;
mod awaited;
mod call;
mod copier;
mod flush;
mod help;
mod nic;
mod owner;
mod rails;
mod replies;
mod server;
mod stream;
mod transfer;

pub use atomic::AtomicWord;
pub use awaited::Answer;
pub(crate) use awaited::Awaited;
pub use call::{Call, Outcome, Question, Service};
pub(crate) use copier::Copier;
pub(crate) use flush::Flush;
pub(crate) use nic::RemoteKeys;
pub use owner::ErrorOwner;
pub(crate) use rails::{Rail, Rails};
pub(crate) use server::Server;
pub(crate) use stream::Stream;
pub use transfer::Way;
