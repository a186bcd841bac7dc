//! ferry's windows: one-sided operations with MPI-3 semantics.
//!
//! A [`Window`] is memory that the ranks of a group expose to each other. They access it inside an
//! [`Epoch`], which is a scope. Runtimes that need open-ended epochs on raw pointers use
//! [`raw::RawWindow`], on which the safe API is built.
//!
//! ```
//! use ferry_btl::Job;
//! use ferry_rma::{Op, Window};
//!
//! let job = Job::init("")?;
//! let mut ctx = job.context()?;
//! let counters = Window::<u64>::allocate(&mut ctx, job.world(), 16)?;
//! let before = counters.lock_all(&mut ctx, |epoch| {
//!     epoch.accumulate(0, 3, &[5], Op::Sum)?;
//!     epoch.fetch_and_op(0, 3, 1, Op::Sum)
//! })?;
//! assert_eq!(before, 5);
//! counters.free(&mut ctx)?;
//! job.finalize(ctx)?;
//! # Ok::<(), ferry_rma::Error>(())
//! ```

mod control;
pub mod datatype;
mod error;
mod flavor;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod hints;
mod members;
mod memory;
mod op;
pub mod raw;
pub mod reduce;
mod service;
mod sync;
mod target;
mod via;
mod window;

pub use control::SIGNALS;
pub use datatype::Datatype;
pub use error::{Error, Result};
pub use flavor::Flavor;
pub use hints::Hints;
pub use reduce::Op;
pub use target::Lock;
pub use via::Via;
pub use window::{Buffer, Epoch, Item, Layout, Memory, Request, SharedEpoch, Window};
