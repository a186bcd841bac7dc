//! C and MPI programs against what `make install` leaves.

#[path = "../common/mod.rs"]
mod common;

mod library;
mod manual;
mod open_mpi;
