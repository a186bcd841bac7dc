//! What the contexts of one engine share, and what they ask of it.

use super::Core;
use super::handlers::{Handlers, LossListeners};
use super::sleepers::Sleepers;
use crate::base::bytes::Buffer;
use crate::base::os::Event;
use crate::base::{Error, Result};
use crate::endpoint::{Message, Process, connect};
use crate::wire::Polling;
use std::any::Any;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

pub(crate) type Hook = Arc<dyn Fn() -> bool + Send + Sync>;

pub(crate) struct Common {
    pub(crate) handlers: Handlers,
    pub(crate) loss_listeners: LossListeners,
    pub(crate) sleepers: Sleepers,
    pub(crate) thread: ThreadSignal,
    /// How many ranks take turns on each CPU. Everything that they wait for takes that much longer.
    pub(crate) crowding: u32,
    /// Moves the host's own traffic.
    pub(super) hook: Option<Hook>,
}

impl Common {
    pub(crate) fn new(hook: Option<Hook>, crowding: u32) -> Result<Self> {
        let alarm =
            Event::new().map_err(|cause| Error::system("make an event descriptor", cause))?;
        let thread = ThreadSignal {
            is_seldom_polled: false.into(),
            polled: false.into(),
            asleep: false.into(),
            alarm,
        };
        let (handlers, loss_listeners, sleepers) = Default::default();
        Ok(Self { handlers, loss_listeners, sleepers, thread, crowding, hook })
    }
}

/// The engine that a context belongs to.
pub(crate) trait Owner: connect::Contexts + Any + Send + Sync {
    /// A private context is free again.
    fn release(&self, context: usize);
    /// Takes a message to the service context, and returns a buffer that is free again.
    fn deliver(&self, message: Message) -> Buffer;
    /// For the end of a job: makes progress on every context that nobody holds, handlers included.
    fn drive_idle_contexts(&self) -> usize;
    /// Has the contexts that nobody holds let go of the peers that have gone, and closes those that were
    /// opened only for them.
    fn tidy_free_contexts(&self);
    /// Sends the queues of a context that has kept the engine open. The last such closes the engine.
    fn let_go(&self, held: &mut Core);
}

/// What contexts tell the progress thread.
pub(crate) struct ThreadSignal {
    /// Some other thread has served since the progress thread last looked.
    pub(crate) polled: AtomicBool,
    /// Set before its last look at `polled` and at the contexts, so that no wake-up is lost.
    pub(crate) asleep: AtomicBool,
    /// The progress thread has found that the others pause between their polls.
    pub(crate) is_seldom_polled: AtomicBool,
    pub(crate) alarm: Event,
}

impl ThreadSignal {
    /// Called after storing, sequentially consistent, what the thread should notice.
    pub(crate) fn wake(&self) {
        if self.asleep.load(SeqCst) && self.asleep.swap(false, SeqCst) {
            self.alarm.set();
        }
    }

    /// Notes that a thread of the embedder is serving.
    #[inline]
    pub(super) fn note_polling(&self, process: &Process) {
        if !self.polled.load(Relaxed) {
            self.polled.store(true, SeqCst);
            process.regions.control.set_polling(match self.is_seldom_polled.load(Relaxed) {
                // Without the thread nobody would take the claim back.
                _ if !process.config.progress_thread => Polling::No,
                true => Polling::Seldom,
                false => Polling::Steadily,
            });
            self.wake();
        }
    }
}
