//! Which context carries a call.

use crate::Result;
use ferry_btl::{Context, Engine, Rank};

/// The context that a call on a window uses. `&mut Context` converts to it.
#[derive(Debug)]
#[non_exhaustive]
pub enum Via<'a> {
    /// The one bound to the calling thread, which mapped accesses do not even lock. A flush, and
    /// the end of an epoch, cover what every thread has started this way.
    Bound,
    /// This one. A flush, and the end of an epoch, cover what was started on it; other contexts
    /// in the same epoch flush their own first.
    Context(&'a mut Context),
}

impl<'a> From<&'a mut Context> for Via<'a> {
    #[inline]
    fn from(context: &'a mut Context) -> Self {
        Self::Context(context)
    }
}

impl Via<'_> {
    /// Lends the same choice of context to one more call.
    #[inline]
    pub fn again(&mut self) -> Via<'_> {
        match self {
            Self::Bound => Via::Bound,
            Self::Context(context) => Via::Context(context),
        }
    }

    #[inline]
    pub(crate) fn is_bound(&self) -> bool {
        matches!(self, Self::Bound)
    }

    #[inline(always)]
    pub(crate) fn with<T>(
        &mut self,
        engine: &Engine,
        work: impl FnOnce(&mut Context) -> Result<T>,
    ) -> Result<T> {
        match self {
            Self::Bound => engine.with_bound(work)?,
            Self::Context(context) => work(context),
        }
    }

    /// Waits for the operations toward one rank of the engine, or all. Their errors stay with their
    /// owners.
    #[inline]
    pub(crate) fn drain(&mut self, engine: &Engine, rank: Option<Rank>, local: bool) -> Result<()> {
        Ok(match self {
            Self::Bound => engine.drain_shared(rank, local),
            Self::Context(context) => context.drain(rank, local),
        }?)
    }
}
