//! Contexts, progress and completions.

use crate::arguments::{boxed, give, given};
use crate::engine::{engine_of, ferry_engine_t};
use crate::status::{Outcome, ferry_status_t, guard};
use ferry_btl::{Completion, Context, Engine, Error, SharedContext};
use std::mem::MaybeUninit;
use std::ptr::null_mut;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::Relaxed;

/// Makes ferry_context_new take the free context with the lowest id.
pub const FERRY_ANY_CONTEXT: u32 = 0xffff_ffff;

/// One UCT worker with its own connections. Messages sent to it are handled, and what was started
/// on it advances, while somebody makes progress or waits on it.
pub struct ferry_context_t {
    pub(crate) engine: Engine,
    kind: Kind,
}

enum Kind {
    Bound,
    Shared(SharedContext),
    /// It is for one thread at a time.
    Private {
        /// It is null during a call, which catches a callback that uses the handle under it.
        context: AtomicPtr<Context>,
        id: usize,
        is_owned: bool,
    },
}

// SAFETY: the header allows a private context to only one thread at a time.
unsafe impl Send for ferry_context_t {}

impl ferry_context_t {
    pub(crate) fn bound(engine: &Engine) -> Self {
        Self { engine: engine.clone(), kind: Kind::Bound }
    }

    /// Lends `context` to a callback.
    pub(crate) fn lend<T>(context: &mut Context, callback: impl FnOnce(&Self) -> T) -> T {
        callback(&Self::private(context, false))
    }

    fn private(context: &mut Context, is_owned: bool) -> Self {
        let (engine, id) = (context.engine().clone(), context.id());
        Self { engine, kind: Kind::Private { context: AtomicPtr::new(context), id, is_owned } }
    }

    #[inline]
    pub(crate) fn is_bound(&self) -> bool {
        matches!(self.kind, Kind::Bound)
    }

    #[inline(always)]
    pub(crate) fn with<T>(&self, work: impl FnOnce(&mut Context) -> Outcome<T>) -> Outcome<T> {
        match &self.kind {
            Kind::Bound => self.engine.with_bound(work)?,
            Kind::Shared(shared) => work(&mut *shared.lock()?),
            Kind::Private { context: place, id, .. } => {
                // SAFETY: this thread has it, and is in no other call on it.
                let Some(context) = (unsafe { place.load(Relaxed).as_mut() }) else {
                    return Err(Error::ContextInUse { id: *id }.into());
                };
                let _return = Restore(place, place.load(Relaxed));
                place.store(null_mut(), Relaxed);
                work(context)
            }
        }
    }

    /// Works like [`Self::with`], and inlines `work` only for a private context.
    #[inline(always)]
    pub(crate) fn with_inlined<T>(
        &self,
        work: impl FnOnce(&mut Context) -> Outcome<T>,
    ) -> Outcome<T> {
        #[inline(never)]
        fn out_of_line<T>(
            handle: &ferry_context_t,
            work: impl FnOnce(&mut Context) -> Outcome<T>,
        ) -> Outcome<T> {
            handle.with(work)
        }
        match self.kind {
            Kind::Private { .. } => self.with(work),
            _ => out_of_line(self, work),
        }
    }

    /// Inside [`Self::with`], lets `callback` make calls on this handle.
    #[inline(always)]
    pub(crate) fn reenter(&self, context: &mut Context, callback: impl FnOnce()) {
        #[inline(never)]
        fn unlocked(context: &mut Context, callback: impl FnOnce()) {
            context.stepping_aside(callback);
        }
        match &self.kind {
            Kind::Private { context: place, .. } => {
                let _return = Restore(place, null_mut());
                place.store(context, Relaxed);
                callback();
            }
            _ => unlocked(context, callback),
        }
    }
}

/// Stores the pointer when it is dropped.
struct Restore<'a>(&'a AtomicPtr<Context>, *mut Context);

impl Drop for Restore<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.store(self.1, Relaxed);
    }
}

impl Drop for ferry_context_t {
    fn drop(&mut self) {
        if let Kind::Private { context, is_owned: true, .. } = &mut self.kind {
            // SAFETY: `ferry_context_new` leaked it for this handle, which is in no call.
            drop(unsafe { Box::from_raw(*context.get_mut()) });
        }
    }
}

/// Runs the body of a call on a context.
#[inline]
pub(crate) fn on(
    context: Option<&ferry_context_t>,
    work: impl FnOnce(&mut Context) -> Outcome,
) -> ferry_status_t {
    guard(|| given(context, "context")?.with(work))
}

/// Returns a handle that stands for the context bound to whichever thread uses it. It belongs to
/// the engine. NULL gives NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_context_bound(engine: Option<&ferry_engine_t>) -> Option<&ferry_context_t> {
    engine.map(|engine| &engine.bound)
}

/// Opens a private context, which takes no lock and is for one thread at a time. `id` may be
/// FERRY_ANY_CONTEXT.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_context_new(
    engine: Option<&ferry_engine_t>,
    id: u32,
    context: Option<&mut MaybeUninit<*mut ferry_context_t>>,
) -> ferry_status_t {
    guard(|| {
        give(context, "context", || {
            let engine = engine_of(engine)?;
            let context = if id == FERRY_ANY_CONTEXT {
                engine.context()
            } else {
                engine.context_at(id as usize)
            }?;
            boxed(ferry_context_t::private(Box::leak(Box::new(context)), true))
        })
    })
}

/// Opens the context with this id for any number of threads. Each call on it takes its lock.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_context_new_shared(
    engine: Option<&ferry_engine_t>,
    id: u32,
    context: Option<&mut MaybeUninit<*mut ferry_context_t>>,
) -> ferry_status_t {
    guard(|| {
        give(context, "context", || {
            let engine = engine_of(engine)?;
            boxed(ferry_context_t {
                engine: engine.clone(),
                kind: Kind::Shared(engine.shared_context(id as usize)?),
            })
        })
    })
}

/// Returns a context to its engine, which finishes what was started on it. It ignores NULL, the
/// bound handle, and the context that a handler is given.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_context_free(context: *mut ferry_context_t) {
    // SAFETY: the caller's promise; only the two calls above make handles of these kinds.
    unsafe {
        if let Some(Kind::Shared(_) | Kind::Private { is_owned: true, .. }) =
            context.as_ref().map(|it| &it.kind)
        {
            drop(Box::from_raw(context));
        }
    }
}

/// Gives the context's number within its engine, to which peers send.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_context_id(
    context: Option<&ferry_context_t>,
    id: Option<&mut MaybeUninit<u32>>,
) -> ferry_status_t {
    on(context, |context| give(id, "id", || Ok(context.id() as u32)))
}

/// Sends what is queued, runs the handlers of messages that have come, and serves peers. It never
/// blocks. With the bound handle it also advances what other threads have left on theirs. `events`
/// may be NULL. The loss of a peer is reported once.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_progress(
    context: Option<&ferry_context_t>,
    events: Option<&mut MaybeUninit<usize>>,
) -> ferry_status_t {
    let is_bound = context.is_some_and(ferry_context_t::is_bound);
    on(context, |context| {
        let others = if is_bound { context.engine().drive_shared() } else { 0 };
        let own = context.progress()?;
        events.map(|events| events.write(own + others));
        Ok(())
    })
}

/// Counts the operations that were started with it and still use their buffers, and keeps their
/// first error. It is reusable.
pub struct ferry_completion_t(pub(crate) Completion);

#[inline]
pub(crate) fn completion_of(done: Option<&ferry_completion_t>) -> Option<&Completion> {
    done.map(|done| &done.0)
}

/// Makes a completion that has nothing to wait for yet.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_completion_new(
    completion: Option<&mut MaybeUninit<*mut ferry_completion_t>>,
) -> ferry_status_t {
    guard(|| give(completion, "completion", || boxed(ferry_completion_t(Completion::new()))))
}

/// Frees a completion, whose operations go on. It ignores NULL.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_completion_free(completion: Option<Box<ferry_completion_t>>) {
    drop(completion);
}

/// Sets `done`, also on failure, without making progress. Once done, it fails with the first error
/// of its operations.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_completion_test(
    completion: Option<&ferry_completion_t>,
    done: Option<&mut MaybeUninit<bool>>,
) -> ferry_status_t {
    guard(|| {
        let completion = &given(completion, "completion")?.0;
        if *given(done, "done")?.write(completion.is_done()) {
            Ok(completion.take_error()?)
        } else {
            Ok(())
        }
    })
}

/// Makes progress until the operations of `completion` are over, and fails with their first error.
/// They were started on this context, or on one that is bound or shared.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_wait(
    context: Option<&ferry_context_t>,
    completion: Option<&ferry_completion_t>,
) -> ferry_status_t {
    on(context, |context| Ok(context.wait_driving_shared(&given(completion, "completion")?.0)?))
}
