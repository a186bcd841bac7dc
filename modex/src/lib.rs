//! Who am I and who are my peers: ferry's bootstrap back ends and address record.
//!
//! A process learns its rank from a [`Bootstrap`], which [`open()`] picks by name or from the
//! environment, and trades one record with its peers through it. Nothing here knows about
//! UCT: addresses are opaque bytes.
//!
//! ```
//! use ferry_modex::{Bootstrap, Host, Single};
//!
//! let mut job = Single; // `detect()?` under a launcher
//! let here = Host::current();
//! for bytes in job.allgather(&here.to_bytes())? {
//!     assert!(Host::from_bytes(&bytes)?.shares_memory_with(&here));
//! }
//! job.finalize()?;
//! # Ok::<(), ferry_modex::Error>(())
//! ```

mod bootstrap;
mod callback;
mod detect;
mod error;
mod exit;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod host;
#[doc(hidden)]
pub mod introduction;
mod launcher;
mod message;
mod open;
mod pmi1;
mod pmix;
mod reader;
mod record;
mod rendezvous;
mod thread;
#[doc(hidden)]
pub mod topology;

pub use bootstrap::{Bootstrap, MAX_CONTRIBUTION, Single};
pub use callback::Callback;
pub use detect::launched;
pub use error::{Error, Result};
#[doc(hidden)]
pub use host::Host;
pub use open::{Choice, Options, detect, open};
#[doc(hidden)]
pub use record::{LaneAddress, Record};
