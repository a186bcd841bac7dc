//! A context: one UCT worker with its own interfaces, links and buffers.

mod completion;
mod connect;
mod core;
mod counters;
mod event_loop;
mod failure;
mod greeting;
mod info;
mod link;
mod lock;
mod pool;
mod progress;
mod receiver;
mod shared;
mod wait;

pub(crate) use self::core::Core;
pub use completion::Completion;
pub(crate) use completion::Ticket;
pub(crate) use connect::address_of;
pub use counters::{Counter, LaneStats};
pub use failure::Stall;
pub(crate) use failure::{ROUNDS_EVERY, Subject};
pub(crate) use info::ContextInfo;
pub(crate) use link::{LinkId, PendingFrame};
pub(crate) use lock::Locked;
pub(crate) use pool::Loan;
pub use pool::PoolStats;
pub use shared::{SharedContext, Turn};
pub(crate) use wait::Needs;

use crate::engine::Slot;
use crate::{Engine, MAX_CONTEXTS, Port};

/// The id of the service context.
pub(crate) const SERVICE: usize = MAX_CONTEXTS;

/// The exclusive use of one context. It can move between threads, and `&mut` is its only lock.
///
/// Messages sent to a context are handled, and what was started on it advances, while its holder
/// calls [`progress`](Self::progress) or anything that waits.
pub struct Context {
    pub(crate) core: Locked,
    hold: Hold,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Hold {
    /// Until it is dropped; then the context returns to the pool.
    Private,
    /// A turn on a shared context, which is handed over while it waits.
    Turn,
    /// The engine drives a context that it owns.
    Visiting,
}

impl Context {
    #[inline(always)]
    pub(crate) fn new(core: Locked, hold: Hold) -> Self {
        if hold != Hold::Private {
            core.info.set_held_here(true);
        }
        Self { core, hold }
    }

    /// Its number within its engine.
    #[inline]
    pub fn id(&self) -> usize {
        self.core.info.id
    }

    /// Where others send to reach it.
    #[inline]
    pub fn port(&self) -> Port {
        Port::new(self.engine().rank(), self.id())
    }

    /// The engine that it belongs to.
    #[inline]
    pub fn engine(&self) -> &Engine {
        &self.core.engine
    }

    /// What each lane has carried for this context, under all its holders.
    pub fn stats(&self) -> Vec<LaneStats> {
        LaneStats::sum(&self.engine().lanes, [&*self.core.info].into_iter())
    }

    #[cold]
    fn close(&mut self) {
        self.core.close();
        while self.core.sender.watches.has_due() {
            self.run_callbacks();
        }
    }

    /// As dropping it.
    #[inline(always)]
    fn into_slot(mut self) -> Option<Slot> {
        if self.hold == Hold::Private {
            return None;
        }
        self.leave();
        let this = std::mem::ManuallyDrop::new(self);
        // SAFETY: the field is moved out of a value that is never dropped.
        Some(unsafe { std::ptr::read(&this.core) }.unlock())
    }

    /// What must precede letting go of the lock.
    #[inline(always)]
    fn leave(&mut self) {
        if crate::fork::is_child() {
            return;
        }
        if self.engine().is_closed() {
            self.close();
        }
        let core = &mut *self.core;
        if let Some(alarm) = &mut core.alarm {
            alarm.end_turn();
        }
        core.info.set_held_here(false);
        if core.has_work() {
            core.info.leave_work(&core.engine, self.hold == Hold::Visiting);
        } else {
            core.info.leave_nothing();
        }
    }
}

impl Drop for Context {
    #[inline]
    fn drop(&mut self) {
        self.leave();
        if self.hold == Hold::Private {
            self.engine().contexts.release(self.id(), false);
        }
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_tuple("Context").field(&self.port()).finish()
    }
}
