//! Errors that belong to a layer above, such as a window, and not to a context's next flush.

use crate::base::error::contain;
use crate::base::report;
use crate::base::{Error, Rank};
use crate::endpoint::Remote;
use crate::wire::OWNED;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;

/// The owner of the operations that nobody has claimed: the flush of their context.
pub(super) const NOBODY: u32 = 0;
/// The owner of a put from the backlog, such as of a message's payload: the flush that follows it.
pub(crate) const BACKLOG: u32 = OWNED;

type Callback = dyn Fn(usize, Rank, Error) + Send + Sync;

static OWNERS: Mutex<BTreeMap<u32, Arc<Callback>>> = Mutex::new(BTreeMap::new());

/// Takes the errors of operations that have no completion, on the regions that it has claimed.
#[derive(Debug)]
pub struct ErrorOwner(u32);

impl ErrorOwner {
    /// `report` gets the context that started the operation, the target and the error, before any
    /// flush that covers the operation ends. It runs inside a lane's progress, so it only takes note.
    pub fn new(report: impl Fn(usize, Rank, Error) + Send + Sync + 'static) -> Self {
        // Tokens are not reused soon, since an error may come after its owner has gone.
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let mut owners = OWNERS.lock();
        loop {
            let token = NEXT.fetch_add(1, Relaxed) | OWNED;
            if token != BACKLOG
                && let std::collections::btree_map::Entry::Vacant(free) = owners.entry(token)
            {
                free.insert(Arc::new(report));
                return Self(token);
            }
        }
    }

    /// The same region, with the errors of its operations coming here.
    pub fn claim(&self, mut remote: Remote) -> Remote {
        remote.owner = self.0;
        remote
    }
}

impl Drop for ErrorOwner {
    fn drop(&mut self) {
        // In a forked child, a thread that no longer exists may hold the lock.
        if !crate::base::fork::is_child() {
            let _callback = OWNERS.lock().remove(&self.0);
        }
    }
}

#[cold]
pub(super) fn report(owner: u32, context: usize, rank: Rank, error: Error) {
    let callback = OWNERS.lock().get(&owner).cloned();
    match callback {
        Some(callback) => {
            contain(move || callback(context, rank, error)).unwrap_or_else(report::error)
        }
        None => report::warning(format_args!(
            "an operation failed after its window was dropped: {error}"
        )),
    }
}
