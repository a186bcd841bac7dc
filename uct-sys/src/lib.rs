//! UCT, UCS and UCM as installed: generated bindings, the inline data path, and a check that the
//! library loaded at run time is the one they were generated for.

mod inline;
mod version;

#[allow(warnings, missing_docs, unsafe_op_in_unsafe_fn)]
#[allow(clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated {
    include!(concat!(env!("OUT_DIR"), "/bindings.rs"));
}

pub use generated::*;
pub use inline::*;
pub use version::{VERSION, check_loaded_version};
