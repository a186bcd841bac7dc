//! Who am I and who are my peers: ferry's bootstrap back ends and address record.
//!
//! A process learns its rank from a [`Bootstrap`], which [`detect`] picks from the environment,
//! and trades one [`Record`] with its peers through it. Nothing here knows about UCT: addresses
//! are opaque bytes.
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
mod host;
mod pmi1;
mod reader;
mod record;
pub mod topology;

pub use bootstrap::{Bootstrap, MAX_CONTRIBUTION, Single};
pub use callback::Callback;
pub use detect::{detect, launched};
pub use error::{Error, Result};
pub use host::Host;
pub use pmi1::Pmi1;
pub use record::{LaneAddress, Record};
