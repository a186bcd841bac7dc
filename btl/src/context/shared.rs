//! Contexts that the engine owns, and on which threads take turns.

use super::{Completion, Context, ContextInfo, Hold, Locked};
use crate::engine::Slot;
use crate::rdma::Flush;
use crate::{Engine, Error, Rank, Result};
use std::cell::{Cell, RefCell};
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

/// A context that any thread may take a turn on. Between turns, the engine finishes what was
/// started on it.
pub struct SharedContext {
    engine: Engine,
    slot: Slot,
    info: Arc<ContextInfo>,
    bound: bool,
}

impl SharedContext {
    pub(crate) fn new(engine: Engine, slot: Slot, info: Arc<ContextInfo>, bound: bool) -> Self {
        Self { engine, slot, info, bound }
    }

    /// Its number within its engine.
    pub fn id(&self) -> usize {
        self.info.id
    }

    /// Waits for a turn. A turn that blocks lets other threads in meanwhile.
    #[inline]
    pub fn lock(&self) -> Result<Turn<'_>> {
        crate::fork::check()?;
        if self.info.is_held_here() {
            return Err(Error::ContextInUse { id: self.id() });
        }
        Ok(Turn(Context::new(Locked::new(self.slot.clone()), Hold::Turn), PhantomData))
    }

    /// A turn, unless somebody has one.
    #[inline]
    pub fn try_lock(&self) -> Option<Turn<'_>> {
        Some(Turn(Context::new(Locked::try_new(self.slot.clone())?, Hold::Turn), PhantomData))
    }
}

/// One thread's turn on a [`SharedContext`].
#[derive(Debug)]
pub struct Turn<'a>(Context, PhantomData<(&'a (), *const ())>);

impl Deref for Turn<'_> {
    type Target = Context;

    #[inline]
    fn deref(&self) -> &Context {
        &self.0
    }
}

impl DerefMut for Turn<'_> {
    #[inline]
    fn deref_mut(&mut self) -> &mut Context {
        &mut self.0
    }
}

impl Drop for SharedContext {
    fn drop(&mut self) {
        self.engine.contexts.release(self.id(), self.bound);
    }
}

impl std::fmt::Debug for SharedContext {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("SharedContext").field(&self.id()).finish()
    }
}

/// A thread's hold on its bound context.
struct Binding {
    context: SharedContext,
    /// The reference that the last turn has given back, for the next.
    spare: Cell<Option<Slot>>,
}

impl Binding {
    #[inline(always)]
    fn slot(&self) -> Slot {
        self.spare.take().unwrap_or_else(|| self.context.slot.clone())
    }

    #[inline(always)]
    fn run<T>(&self, core: Locked, work: impl FnOnce(&mut Context) -> T) -> T {
        let mut turn = Context::new(core, Hold::Turn);
        let outcome = work(&mut turn);
        // `work` may have swapped it for another.
        self.spare.set(turn.into_slot().filter(|slot| Arc::ptr_eq(slot, &self.context.slot)));
        outcome
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        LAST.set(std::ptr::null());
    }
}

thread_local! {
    /// The one of `BOUND` that was used last, or null. Having no destructor, it is quicker to read.
    static LAST: Cell<*const Binding> = const { Cell::new(std::ptr::null()) };
    /// One for each engine that this thread uses.
    static BOUND: RefCell<Vec<Rc<Binding>>> = const { RefCell::new(Vec::new()) };
}

impl Engine {
    /// Takes a turn on the context that is bound to the calling thread. The first `contexts`
    /// threads each get their own, and later ones share. A thread's exit frees its context; what it
    /// left unfinished goes on, and [`Self::flush_shared`] still covers it.
    #[inline(always)]
    pub fn with_bound<T>(&self, work: impl FnOnce(&mut Context) -> T) -> Result<T> {
        let binding = match self.last_binding() {
            Some(binding) => binding,
            None => self.find_binding()?,
        };
        if binding.context.info.is_held_here() {
            return Err(Error::ContextInUse { id: binding.context.id() });
        }
        Ok(binding.run(Locked::new(binding.slot()), work))
    }

    /// As [`Self::with_bound`], if this thread has just used its context and nobody has a turn on
    /// it. With no error to carry, it is shorter.
    #[inline(always)]
    pub fn try_with_bound<T>(&self, work: impl FnOnce(&mut Context) -> T) -> Option<T> {
        let binding = self.last_binding()?;
        Some(binding.run(Locked::try_new(binding.slot())?, work))
    }

    #[inline(always)]
    fn last_binding(&self) -> Option<Rc<Binding>> {
        let last = LAST.get();
        // SAFETY: it is null, or from an `Rc` of this thread that has not been dropped.
        unsafe {
            (last.as_ref()?.context.engine == *self && !crate::fork::is_child()).then(|| {
                Rc::increment_strong_count(last);
                Rc::from_raw(last)
            })
        }
    }

    #[cold]
    fn find_binding(&self) -> Result<Rc<Binding>> {
        crate::fork::check()?;
        let ours = |bound: &&Rc<Binding>| bound.context.engine == *self;
        let known = BOUND.try_with(|bound| bound.borrow().iter().find(ours).cloned());
        let binding = match known {
            Ok(Some(binding)) => binding,
            _ => {
                let binding = Rc::new(Binding { context: self.bind()?, spare: Cell::new(None) });
                // A thread that is exiting keeps it for the one call.
                let _ = BOUND.try_with(|bound| {
                    bound.borrow_mut().retain(|bound| !bound.context.engine.is_closed());
                    bound.borrow_mut().push(binding.clone());
                });
                binding
            }
        };
        LAST.set(Rc::as_ptr(&binding));
        Ok(binding)
    }

    /// Whether no shared or bound context has anything unfinished. Reads a word for each.
    #[inline]
    pub fn shared_are_idle(&self) -> bool {
        self.contexts.user_infos().all(|info| !info.has_work())
    }

    /// [Flushes](Context::flush) what any thread has started on a shared or bound context, toward
    /// one rank or all. What they start meanwhile does not prolong it. The caller holds no turn.
    #[inline]
    pub fn flush_shared(&self, rank: Option<Rank>) -> Result<()> {
        self.flush_contexts(rank, Flush::REMOTE)
    }

    /// As [`Self::flush_shared`], for [`Context::flush_local`].
    #[inline]
    pub fn flush_shared_local(&self, rank: Option<Rank>) -> Result<()> {
        self.flush_contexts(rank, Flush::LOCAL)
    }

    /// As [`Self::flush_shared`], for [`Context::drain`].
    #[inline]
    pub fn drain_shared(&self, rank: Option<Rank>, local: bool) -> Result<()> {
        crate::shims::end_burst();
        self.flush_contexts(rank, Flush { local, reports: false })
    }

    /// Whether the context with this id is in private hands, where no shared flush covers it.
    pub fn is_private(&self, id: usize) -> bool {
        self.contexts.engine_owned(id).is_none()
    }

    #[inline(always)]
    fn flush_contexts(&self, rank: Option<Rank>, flush: Flush) -> Result<()> {
        let (mut busy, mut last) = (0, 0);
        for info in self.contexts.user_infos() {
            if info.has_work() {
                (busy, last) = (busy + 1, info.id);
            }
        }
        match busy {
            0 if flush.local => Ok(()),
            0 => {
                crate::os::full_fence();
                self.peers.check_for_loss(rank)
            }
            1 => self.flush_one(last, rank, flush),
            _ => self.flush_several(rank, flush),
        }
    }

    #[inline(never)]
    fn flush_one(&self, id: usize, rank: Option<Rank>, flush: Flush) -> Result<()> {
        match self.last_binding().filter(|binding| binding.context.id() == id) {
            Some(own) if !own.context.info.is_held_here() => own.run(
                Locked::new(own.slot()),
                #[inline(always)]
                |own| own.flush_some(rank, flush),
            ),
            _ => self.flush_several(rank, flush),
        }
    }

    #[inline(never)]
    fn flush_several(&self, rank: Option<Rank>, flush: Flush) -> Result<()> {
        crate::fork::check()?;
        let completion = Completion::new();
        for info in self.contexts.user_infos() {
            // It may be passing into private hands, which flush it first.
            while info.has_work() {
                let slot = self.contexts.engine_owned(info.id);
                if let Some(core) =
                    slot.and_then(|slot| Locked::within(slot, Duration::from_millis(1)))
                {
                    Context::new(core, Hold::Visiting).core.mark_flush(rank, flush, &completion);
                    break;
                }
                if info.is_held_here() {
                    return Err(Error::ContextInUse { id: info.id });
                }
                self.check_open()?;
                std::thread::yield_now();
            }
        }
        self.with_bound(|own| own.wait_driving_shared(&completion))??;
        crate::os::full_fence();
        self.peers.check_for_loss(rank)
    }
}

impl Context {
    /// Waits for a completion whose operations may be on any shared or bound context.
    pub fn wait_driving_shared(&mut self, completion: &Completion) -> Result<()> {
        self.wait_for_operations(|own| {
            if !completion.is_done() {
                own.engine().drive_shared();
            }
            completion.is_done()
        });
        crate::fork::check()?;
        completion.take_error()
    }
}
