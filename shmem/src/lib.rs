//! Symmetric memory on ferry: a safe Rust API, and the OpenSHMEM 1.5 C library.
//!
//! Every process of a job is a PE. All PEs allocate the same [`Symmetric`] arrays, and each reads
//! and writes the others' copies through a [`Context`]. A [`Team`] has collectives.
//!
//! ```
//! use ferry_shmem::{AtomicOp, Shmem};
//!
//! let shmem = Shmem::init("")?;
//! let visits = shmem.allocate::<u64>(1)?;
//! let mut context = shmem.context()?;
//! context.atomic(&visits, 0, AtomicOp::Add, 1, 0)?;
//! context.barrier()?;
//! if shmem.pe() == 0 {
//!     assert_eq!(visits.load(0)?, shmem.size() as u64);
//! }
//! drop((context, visits));
//! shmem.finalize()?;
//! # Ok::<(), ferry_shmem::Error>(())
//! ```

mod api;
mod c;
mod error;
mod runtime;

pub use api::{Context, Lock, Nonblocking, Plain, Shmem, Signal, Symmetric, Team};
pub use error::{Error, Result};
pub use ferry_btl::{AtomicOp, AtomicWord};
pub use ferry_rma::reduce::{Element, Op};
