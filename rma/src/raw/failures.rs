//! The errors of operations that have no completion. Each waits here for a flush of its own window.

use super::RawWindow;
use crate::{Error, Result, Via};
use ferry_btl::{ErrorOwner, Rank, Remote};
use parking_lot::Mutex;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Acquire, Release};

struct Failure {
    /// The context that carried the operation; `None` if it travelled with a lock.
    context: Option<usize>,
    peer: Rank,
    error: Error,
}

/// Holds the first for each context and target.
#[derive(Default)]
pub(super) struct ErrorQueue {
    has_any: AtomicBool,
    failures: Mutex<Vec<Failure>>,
}

impl ErrorQueue {
    #[cold]
    pub(super) fn push(&self, context: Option<usize>, peer: Rank, error: Error) {
        let mut failures = self.failures.lock();
        if !failures.iter().any(|it| (it.context, it.peer) == (context, peer)) {
            failures.push(Failure { context, peer, error });
        }
        self.has_any.store(true, Release);
    }

    /// Removes those that `is_covered` picks, and returns the first.
    #[cold]
    fn take(&self, is_covered: impl Fn(&Failure) -> bool) -> Result<()> {
        let mut failures = self.failures.lock();
        let first = failures.iter().find(|it| is_covered(it)).map(|it| it.error.clone());
        failures.retain(|it| !is_covered(it));
        self.has_any.store(!failures.is_empty(), Release);
        first.map_or(Ok(()), Err)
    }
}

impl Drop for ErrorQueue {
    fn drop(&mut self) {
        for Failure { error, .. } in self.failures.get_mut() {
            log::warn!("a window was dropped with an error that no flush has reported: {error}");
        }
    }
}

pub(super) struct Failures {
    pub(super) queue: Arc<ErrorQueue>,
    owner: ErrorOwner,
}

impl Default for Failures {
    fn default() -> Self {
        let queue = Arc::<ErrorQueue>::default();
        let same = queue.clone();
        let report = move |context, peer, error| same.push(Some(context), peer, Error::from(error));
        Self { queue, owner: ErrorOwner::new(report) }
    }
}

impl Failures {
    /// Every region that the window accesses passes through here.
    pub(super) fn claim(&self, remote: Remote) -> Remote {
        self.owner.claim(remote)
    }

    /// The first that is left, whichever context it is from.
    pub(super) fn take_any(&self) -> Result<()> {
        self.queue.take(|_| true)
    }
}

impl RawWindow {
    /// Waits for the operations toward one rank of the engine, or all, and returns the first error
    /// of those that are this window's. With `local`, only until they no longer use their buffers.
    #[inline]
    pub(super) fn drain(&self, via: &mut Via<'_>, peer: Option<Rank>, local: bool) -> Result<()> {
        let drained = via.drain(self.engine(), peer, local);
        match self.failures.queue.has_any.load(Acquire) {
            true => self.take_failures(via, peer).and(drained),
            false => drained,
        }
    }

    #[cold]
    fn take_failures(&self, via: &Via<'_>, peer: Option<Rank>) -> Result<()> {
        // The engine is not asked under the queue's lock, which its progress takes.
        let queue = &self.failures.queue;
        let mut covered = Vec::from_iter(queue.failures.lock().iter().filter_map(|it| it.context));
        covered.retain(|&id| match via {
            Via::Bound => !self.engine().is_private(id),
            Via::Context(context) => context.id() == id,
        });
        queue.take(|it| {
            peer.is_none_or(|peer| peer == it.peer)
                && it.context.is_none_or(|id| covered.contains(&id))
        })
    }
}
