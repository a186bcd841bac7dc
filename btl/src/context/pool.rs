//! A context's buffers, as the embedder sees them.

use super::{Context, ContextInfo, Core};
use crate::bytes::Buffer;
use crate::{Engine, Error, Result};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release};

/// A buffer that the embedder holds, and may give back on any thread.
pub(crate) struct Loan(Arc<ContextInfo>);

impl Loan {
    pub(crate) fn new(core: &mut Core) -> Self {
        if let Some(returned) = core.info.returned.pop() {
            core.buffers().give(returned);
        }
        core.info.counters.lent.add(1);
        Self(core.info.clone())
    }

    pub(crate) fn give_back(&self, buffer: Buffer) {
        if (1..=4 << 20).contains(&buffer.capacity()) {
            // One that finds no room is freed.
            let _ = self.0.returned.push(buffer);
        }
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.0.loans_ended.fetch_add(1, Release);
    }
}

impl ContextInfo {
    fn loans(&self) -> usize {
        let ended = self.loans_ended.load(Acquire);
        (self.counters.lent.get() - ended) as usize
    }
}

/// How a context uses its pool of buffers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolStats {
    /// The bytes that are kept for reuse: `pool_initial` at first, and at most `pool_limit`.
    pub spare_bytes: usize,
    /// How often the pool had no buffer to give.
    pub misses: u64,
    /// Received messages and send buffers that the embedder holds.
    pub lent: usize,
}

impl Context {
    /// How it uses its pool of buffers.
    pub fn pool_stats(&mut self) -> PoolStats {
        let (lent, in_inbox) = (self.core.info.loans(), self.core.inbox().spare_bytes());
        let pool = self.core.buffers();
        PoolStats { spare_bytes: pool.bytes + in_inbox, misses: pool.misses, lent }
    }
}

impl Engine {
    /// Fails if the embedder still holds a received message or a send buffer, and says how many of
    /// which context. Closing the engine logs the same.
    pub fn check_leaks(&self) -> Result<()> {
        let leaky = self.contexts.user_infos().filter(|info| info.loans() > 0);
        let leaks =
            Vec::from_iter(leaky.map(|info| format!("{} of context {}", info.loans(), info.id)));
        if leaks.is_empty() {
            return Ok(());
        }
        let leaks = leaks.join(", ");
        Err(Error::Invalid(format!("messages or send buffers were not released: {leaks}")))
    }
}
