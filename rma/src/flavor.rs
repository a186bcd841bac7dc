//! The kinds of window.

/// Where the memory of a window comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Flavor {
    /// The engine allocates each rank's part.
    Allocate,
    /// Each rank brings its own.
    Create,
    /// The engine allocates one piece, which every rank can load and store.
    Shared,
    /// Each rank attaches and detaches pieces as it goes.
    Dynamic,
}
