//! The context that is bound to the calling thread.

use super::{Engine, SharedContext};
use crate::base::{Error, Result, fork};
use crate::context::{Context, Locked, Slot, Tenure};
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

thread_local! {
    /// The one of `BOUND` that was used last, or null. Having no destructor, it is quicker to read.
    static LAST: Cell<*const Binding> = const { Cell::new(std::ptr::null()) };
    /// One for each engine that this thread uses.
    static BOUND: RefCell<Vec<Rc<Binding>>> = const { RefCell::new(Vec::new()) };
}

/// A thread's hold on its bound context.
pub(crate) struct Binding {
    context: SharedContext,
    /// The reference that the last turn has given back, for the next.
    spare: Cell<Option<Slot>>,
}

impl Binding {
    /// This thread's, if it is the one that the thread has used last.
    #[inline(always)]
    pub(crate) fn last(engine: &Engine) -> Option<Rc<Self>> {
        let last = LAST.get();
        // SAFETY: it is null, or from an `Rc` of this thread that has not been dropped.
        unsafe {
            (last.as_ref()?.context.engine == *engine && !fork::is_child()).then(|| {
                Rc::increment_strong_count(last);
                Rc::from_raw(last)
            })
        }
    }

    /// This thread's, which is made on first use.
    #[cold]
    pub(crate) fn find(engine: &Engine) -> Result<Rc<Self>> {
        fork::check()?;
        let known = BOUND.try_with(|bound| {
            bound.borrow().iter().find(|it| it.context.engine == *engine).cloned()
        });
        let binding = match known {
            Ok(Some(binding)) => binding,
            _ => {
                let binding = Rc::new(Self {
                    context: engine.0.contexts.share(engine, None)?,
                    spare: Cell::new(None),
                });
                // A thread that is exiting keeps it for the one call.
                let _ = BOUND.try_with(|bound| {
                    bound.borrow_mut().retain(|it| !it.context.engine.process().is_closed());
                    bound.borrow_mut().push(binding.clone());
                });
                binding
            }
        };
        LAST.set(Rc::as_ptr(&binding));
        Ok(binding)
    }

    #[inline(always)]
    pub(crate) fn id(&self) -> usize {
        self.context.id()
    }

    /// Waits for a turn, unless this thread has one already.
    #[inline(always)]
    pub(crate) fn run<T>(&self, work: impl FnOnce(&mut Context) -> T) -> Result<T> {
        if self.context.info.is_held_here() {
            return Err(Error::ContextInUse { id: self.id() });
        }
        Ok(self.run_with(Locked::new(self.slot()), work))
    }

    #[inline(always)]
    pub(crate) fn try_run<T>(&self, work: impl FnOnce(&mut Context) -> T) -> Option<T> {
        Some(self.run_with(Locked::try_new(self.slot())?, work))
    }

    #[inline(always)]
    fn slot(&self) -> Slot {
        self.spare.take().unwrap_or_else(|| self.context.slot.clone())
    }

    #[inline(always)]
    fn run_with<T>(&self, core: Locked, work: impl FnOnce(&mut Context) -> T) -> T {
        let mut turn = Context::new(core, Tenure::Turn);
        let outcome = work(&mut turn);
        // `work` may have swapped it for another.
        if let Some(slot) = turn.into_slot()
            && Arc::ptr_eq(&slot, &self.context.slot)
        {
            self.spare.set(Some(slot));
        }
        outcome
    }
}

impl Drop for Binding {
    fn drop(&mut self) {
        LAST.set(std::ptr::null());
    }
}
