//! The limits of a cache.

/// How much a [`Cache`](crate::Cache) keeps.
///
/// The limits never fail a lookup: what does not fit is registered for as long as it is in use.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Config {
    /// The most bytes cached. By default only the kernel sets a limit.
    pub max_bytes: usize,
    /// The most entries cached; 131,072 by default.
    pub max_entries: usize,
}

impl Config {
    /// Caches nothing: each lookup registers anew. For a process without working memory hooks,
    /// where no other setting is correct.
    pub fn uncached() -> Self {
        Self { max_bytes: 0, max_entries: 0 }
    }

    pub(crate) fn admits(&self, entries: usize, bytes: usize) -> bool {
        entries <= self.max_entries && bytes <= self.max_bytes
    }
}

impl Default for Config {
    fn default() -> Self {
        Self { max_bytes: usize::MAX, max_entries: 1 << 17 }
    }
}
