//! ferry's windows: one-sided operations with MPI-3 semantics.

pub mod datatype;
pub mod reduce;
