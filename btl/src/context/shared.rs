//! Contexts that the engine owns, and on which threads take turns.

use super::{Card, Completion, Context, Hold};
use crate::engine::Slot;
use crate::{Engine, Error, Rank, Result};
use std::cell::RefCell;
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
    card: Arc<Card>,
    bound: bool,
}

impl SharedContext {
    pub(crate) fn new(engine: Engine, slot: Slot, card: Arc<Card>, bound: bool) -> Self {
        Self { engine, slot, card, bound }
    }

    /// Its number within its engine.
    pub fn id(&self) -> usize {
        self.card.id
    }

    /// Waits for a turn. A turn that blocks lets other threads in meanwhile.
    #[inline]
    pub fn lock(&self) -> Result<Turn<'_>> {
        crate::fork::check()?;
        if self.card.is_held_here() {
            return Err(Error::ContextInUse { id: self.id() });
        }
        Ok(Turn(Context::new(self.slot.lock_arc(), Hold::Turn), PhantomData))
    }

    /// A turn, unless somebody has one.
    #[inline]
    pub fn try_lock(&self) -> Option<Turn<'_>> {
        Some(Turn(Context::new(self.slot.try_lock_arc()?, Hold::Turn), PhantomData))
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

thread_local! {
    /// One for each engine that this thread uses.
    static BOUND: RefCell<Vec<Rc<SharedContext>>> = const { RefCell::new(Vec::new()) };
}

impl Engine {
    /// Takes a turn on the context that is bound to the calling thread. The first `contexts`
    /// threads each get their own, and later ones share. A thread's exit frees its context; what it
    /// left unfinished goes on, and [`Self::flush_shared`] still covers it.
    #[inline]
    pub fn with_bound<T>(&self, work: impl FnOnce(&mut Context) -> T) -> Result<T> {
        let ours = |bound: &&Rc<SharedContext>| bound.engine.id == self.id;
        let bound = BOUND.try_with(|bound| bound.borrow().iter().find(ours).cloned());
        let bound = match bound {
            Ok(Some(bound)) => bound,
            _ => self.bind_this_thread()?,
        };
        let mut turn = bound.lock()?;
        Ok(work(&mut turn))
    }

    #[cold]
    fn bind_this_thread(&self) -> Result<Rc<SharedContext>> {
        let context = Rc::new(self.bind()?);
        // A thread that is exiting keeps it for the one call.
        let _ = BOUND.try_with(|bound| {
            bound.borrow_mut().retain(|bound| !bound.engine.is_closed());
            bound.borrow_mut().push(context.clone());
        });
        Ok(context)
    }

    /// Whether no shared or bound context has anything unfinished. Reads a word for each.
    #[inline]
    pub fn shared_are_idle(&self) -> bool {
        self.contexts.user_cards().all(|card| !card.has_work())
    }

    /// [Flushes](Context::flush) what any thread has started on a shared or bound context, toward
    /// one rank or all. What they start meanwhile does not prolong it. The caller holds no turn.
    #[inline]
    pub fn flush_shared(&self, rank: Option<Rank>) -> Result<()> {
        if !self.shared_are_idle() {
            return self.flush_busy(rank, false);
        }
        crate::os::full_fence();
        self.peers.check_for_loss(rank)
    }

    /// As [`Self::flush_shared`], for [`Context::flush_local`].
    #[inline]
    pub fn flush_shared_local(&self, rank: Option<Rank>) -> Result<()> {
        if self.shared_are_idle() { Ok(()) } else { self.flush_busy(rank, true) }
    }

    fn flush_busy(&self, rank: Option<Rank>, local: bool) -> Result<()> {
        crate::fork::check()?;
        let own = self.with_bound(|own| {
            let alone =
                self.contexts.user_cards().all(|card| card.id == own.id() || !card.has_work());
            alone.then(|| own.flush_some(rank, local))
        })?;
        if let Some(outcome) = own {
            return outcome;
        }
        let completion = Completion::new();
        for card in self.contexts.user_cards() {
            // It may be passing into private hands, which flush it first.
            while card.has_work() {
                let slot = self.contexts.engine_owned(card.id);
                if let Some(core) =
                    slot.and_then(|slot| slot.try_lock_arc_for(Duration::from_millis(1)))
                {
                    Context::new(core, Hold::Visiting).core.mark_flush(rank, local, &completion);
                    break;
                }
                if card.is_held_here() {
                    return Err(Error::ContextInUse { id: card.id });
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
