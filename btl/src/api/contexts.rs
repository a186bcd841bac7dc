//! Getting a context, and what it can say of itself.

use crate::base::{SERVICE, fork, report};
use crate::engine::bound::Binding;
use crate::{Config, Context, Engine, LaneStats, Port, Result, SharedContext};
use std::any::Any;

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

impl Engine {
    /// A private context: the free one with the lowest id. Dropping it returns it to the pool.
    pub fn context(&self) -> Result<Context> {
        self.0.contexts.take_private(self, None).map(flushed)
    }

    /// The private context with this id, for threads that must know each other's ids.
    pub fn context_at(&self, id: usize) -> Result<Context> {
        self.0.contexts.take_private(self, Some(id)).map(flushed)
    }

    /// The context with this id, for any number of threads to take turns on.
    pub fn shared_context(&self, id: usize) -> Result<SharedContext> {
        self.0.contexts.share(self, Some(id))
    }

    /// Takes a turn on the context that is bound to the calling thread. The first `contexts`
    /// threads each get their own, and later ones share. A thread's exit frees its context; what it
    /// left unfinished goes on, and [`Self::flush_shared`] still covers it.
    #[inline(always)]
    pub fn with_bound<T>(&self, work: impl FnOnce(&mut Context) -> T) -> Result<T> {
        Binding::last(self).map_or_else(|| Binding::find(self), Ok)?.run(work)
    }

    /// As [`Self::with_bound`], if this thread has just used its context and nobody has a turn on
    /// it. With no error to carry, it is shorter.
    #[inline(always)]
    pub fn try_with_bound<T>(&self, work: impl FnOnce(&mut Context) -> T) -> Option<T> {
        Binding::last(self)?.try_run(work)
    }

    /// Whether the context with this id is in private hands, where no shared flush covers it.
    pub fn is_private(&self, id: usize) -> bool {
        self.0.contexts.engine_owned(id).is_none()
    }

    /// Whether no shared or bound context has anything unfinished. Reads a word for each.
    #[inline]
    pub fn shared_are_idle(&self) -> bool {
        self.0.contexts.user_infos().all(|info| !info.has_work())
    }

    /// Advances what was started on the shared and bound contexts that nobody is using right now.
    /// It runs no handler. Returns how many things happened.
    #[inline]
    pub fn drive_shared(&self) -> usize {
        if self.shared_are_idle() { 0 } else { self.drive_busy_shared() }
    }

    fn drive_busy_shared(&self) -> usize {
        let mut events = 0;
        self.0.contexts.visit(
            |info| info.id != SERVICE && info.has_work(),
            |context| events += context.core.drive(),
        );
        events
    }

    /// Fails if the embedder still holds a received message or a send buffer, and says how many of
    /// which context. Closing the engine logs the same.
    pub fn check_leaks(&self) -> Result<()> {
        self.0.contexts.check_leaks()
    }

    /// The config that it was opened with.
    pub fn config(&self) -> &Config {
        &self.process().config
    }

    /// Fails in a forked child of the process that opened it. It reads one byte. Ask before taking
    /// or releasing anything in mapped memory in this rank's name.
    #[inline(always)]
    pub fn check_process(&self) -> Result<()> {
        fork::check()
    }
}

/// Once a context is private, no other thread could flush what was left on it.
fn flushed(mut context: Context) -> Context {
    if context.core.info.has_work() {
        let flushed = context.flush_all();
        flushed.unwrap_or_else(|error| {
            report::error(format_args!("an operation that nobody flushed has failed: {error}"))
        });
        context.core.info.leave_nothing();
    }
    context
}

impl Context {
    /// Its number within its engine.
    #[inline]
    pub fn id(&self) -> usize {
        self.core.endpoints.io.res.context
    }

    /// Makes it belong to the [GPU](crate::device::gpus) with this number, so that the connections
    /// which it makes from now on go through that GPU's network device, and the windows that it
    /// allocates on a GPU lie on that one.
    pub fn set_gpu(&mut self, gpu: usize) -> Result<()> {
        crate::device::gpu(gpu).map(|gpu| self.core.res().gpu = gpu.bit())
    }

    /// The number of the GPU that it [belongs to](Self::set_gpu).
    pub fn gpu(&self) -> Option<usize> {
        let bit = self.core.endpoints.io.res.gpu;
        (bit != 0).then(|| bit.trailing_zeros() as usize)
    }

    /// Where others send to reach it.
    #[inline]
    pub fn port(&self) -> Port {
        Port::new(self.core.process().rank, self.id())
    }

    /// The engine that it belongs to.
    #[inline]
    pub fn engine(&self) -> &Engine {
        (&*self.core.owner as &dyn Any).downcast_ref().expect("only an engine opens contexts")
    }

    /// What each lane has carried for this context, under all its holders.
    pub fn stats(&self) -> Vec<LaneStats> {
        self.core.process().sum_counters([&*self.core.info.counters].into_iter())
    }

    /// How it uses its pool of buffers.
    pub fn pool_stats(&mut self) -> PoolStats {
        let (lent, res) = (self.core.info.loans.count(), self.core.res());
        PoolStats {
            spare_bytes: res.buffers.bytes + res.inbox.spare_bytes(),
            misses: res.buffers.misses,
            lent,
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Context").field(&self.port()).finish()
    }
}
