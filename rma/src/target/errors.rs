//! The errors of operations that have no completion. Each waits here for a flush of its own window.

use crate::{Error, Result, Via};
use ferry_btl::report;
use ferry_btl::{Engine, ErrorOwner, Rank, Remote};
use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::{Arc, LazyLock};

/// The context that carried an operation, or `None` if it travelled with a lock; and its target.
type Source = (Option<usize>, Rank);

/// Holds the first error from each source, which bounds it.
#[derive(Default)]
struct Queue {
    has_any: AtomicBool,
    errors: Mutex<Vec<(Source, Error)>>,
}

impl Queue {
    #[cold]
    fn push(&self, source: Source, error: Error) {
        let mut errors = self.errors.lock();
        if !errors.iter().any(|it| it.0 == source) {
            errors.push((source, error));
        }
        self.has_any.store(true, Release);
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        for (_, error) in self.errors.get_mut() {
            report::warning(format_args!(
                "a window was dropped with an error that no flush has reported: {error}"
            ));
        }
    }
}

/// For an unlock that nobody waits for, and that may outlive its window at either end. A lock whose
/// window or rank has gone needs no release.
pub(crate) fn claim_for_unlock(remote: Remote) -> Remote {
    use ferry_btl::Error::{Closed, PeerLost, Stale};
    static UNLOCKS: LazyLock<ErrorOwner> = LazyLock::new(|| {
        ErrorOwner::new(|_, rank, error| match error {
            Stale { .. } | PeerLost { .. } | Closed => {}
            _ => report::error(format_args!("the lock on rank {rank} could not be freed: {error}")),
        })
    });
    UNLOCKS.claim(remote)
}

#[derive(Clone)]
pub(crate) struct Errors {
    queue: Arc<Queue>,
    owner: Arc<ErrorOwner>,
}

impl Default for Errors {
    fn default() -> Self {
        let queue = Arc::<Queue>::default();
        let same = queue.clone();
        let report =
            move |context, peer, error| same.push((Some(context), peer), Error::from(error));
        Self { queue, owner: Arc::new(ErrorOwner::new(report)) }
    }
}

impl Errors {
    /// Has the errors of operations on this region come here.
    pub(super) fn claim(&self, remote: Remote) -> Remote {
        self.owner.claim(remote)
    }

    /// Keeps the error of a lock request, or of an operation in one, for any flush toward `peer`.
    pub(crate) fn push(&self, peer: Rank, error: Error) {
        self.queue.push((None, peer), error);
    }

    #[inline(always)]
    pub(super) fn is_empty(&self) -> bool {
        !self.queue.has_any.load(Acquire)
    }

    /// Removes those that `is_covered` picks, and returns the first.
    pub(crate) fn take(&self, is_covered: impl Fn(Source) -> bool) -> Result<()> {
        let mut errors = self.queue.errors.lock();
        let first = errors.extract_if(.., |it| is_covered(it.0)).reduce(|first, _| first);
        self.queue.has_any.store(!errors.is_empty(), Release);
        first.map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Takes those that a flush by `via` toward one peer, or all, covers.
    #[cold]
    pub(super) fn take_covered(
        &self,
        engine: &Engine,
        via: &Via<'_>,
        to: Option<Rank>,
    ) -> Result<()> {
        // The engine is not asked under the queue's lock, which its progress takes.
        let mut covered =
            BTreeSet::from_iter(self.queue.errors.lock().iter().flat_map(|it| it.0.0));
        covered.retain(|&id| match via {
            Via::Bound => !engine.is_private(id),
            Via::Context(context) => context.id() == id,
        });
        self.take(|(context, peer)| {
            to.is_none_or(|to| to == peer) && context.is_none_or(|id| covered.contains(&id))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_source_keeps_its_first_error_until_that_is_taken() {
        let errors = Errors::default();
        (0..1000).for_each(|rank| errors.push(rank % 2, Error::NoEpoch { rank }));
        assert_eq!(errors.queue.errors.lock().len(), 2);
        assert!(matches!(errors.take(|it| it.1 == 1), Err(Error::NoEpoch { rank: 1 })));
        assert!(errors.take(|it| it.1 == 1).is_ok() && !errors.is_empty());
        assert!(matches!(errors.take(|_| true), Err(Error::NoEpoch { rank: 0 })));
        assert!(errors.is_empty());
    }
}
