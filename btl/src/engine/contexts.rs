//! The engine's contexts. Each is opened on first use and then kept, since peers know its address.

use crate::context::{ContextInfo, Core, Hold, Locked, SERVICE};
use crate::{Context, Engine, Error, MAX_CONTEXTS, Result, SharedContext, report, uct};
use parking_lot::{Mutex, RwLock};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

/// Whoever uses a context holds this lock; a private context holds it for good.
pub(crate) type Slot = Arc<Mutex<Core>>;

/// Closing gives up on queued sends after this long without any progress.
const PATIENCE: Duration = Duration::from_secs(2);
/// A goodbye carries no data, and its receiver may be gone.
const GOODBYE_PATIENCE: Duration = Duration::from_millis(300);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Free,
    Private,
    /// By this many handles.
    Shared(usize),
}

struct Entry {
    slot: Slot,
    used: Use,
    /// How many threads are bound to it.
    threads: usize,
}

pub(crate) struct Contexts {
    /// By id. Emptied on closing, because each context holds the engine.
    entries: RwLock<Vec<Option<Entry>>>,
    service: RwLock<Option<Slot>>,
    /// By id, the service context's last. Readable without a lock.
    infos: Box<[OnceLock<Arc<ContextInfo>>]>,
    /// One more than the highest id that was opened.
    opened: AtomicUsize,
    most_bound: usize,
}

impl Contexts {
    pub(super) fn new(most_bound: usize) -> Self {
        Self {
            entries: RwLock::default(),
            service: RwLock::default(),
            infos: (0..=SERVICE).map(|_| OnceLock::new()).collect(),
            opened: AtomicUsize::new(0),
            most_bound,
        }
    }

    /// Those of the embedder's contexts.
    #[inline]
    pub(crate) fn user_infos(&self) -> impl Iterator<Item = &ContextInfo> {
        let opened = &self.infos[..self.opened.load(Ordering::Acquire)];
        opened.iter().filter_map(|info| Some(&**info.get()?))
    }

    pub(crate) fn infos(&self) -> impl Iterator<Item = &ContextInfo> {
        self.user_infos().chain(self.info(SERVICE).map(|info| &**info))
    }

    pub(crate) fn info(&self, id: usize) -> Option<&Arc<ContextInfo>> {
        self.infos.get(id)?.get()
    }

    pub(crate) fn service(&self) -> Option<Slot> {
        self.service.read().clone()
    }

    /// `None` for a private context, which only its owner may touch.
    pub(crate) fn engine_owned(&self, id: usize) -> Option<Slot> {
        let entries = self.entries.read();
        let entry = entries.get(id)?.as_ref().filter(|entry| entry.used != Use::Private)?;
        Some(entry.slot.clone())
    }

    pub(crate) fn count_private(&self) -> usize {
        let entries = self.entries.read();
        entries.iter().flatten().filter(|entry| entry.used == Use::Private).count()
    }

    fn update(&self, id: usize, change: impl FnOnce(&mut Entry)) {
        if let Some(Some(entry)) = self.entries.write().get_mut(id) {
            change(entry);
        }
    }

    pub(crate) fn release(&self, id: usize, bound: bool) {
        if crate::fork::is_child() {
            return;
        }
        self.update(id, |entry| {
            entry.threads -= usize::from(bound);
            entry.used = match entry.used {
                Use::Shared(handles @ 2..) => Use::Shared(handles - 1),
                _ => Use::Free,
            }
        });
    }
}

fn first_free(entries: &[Option<Entry>]) -> usize {
    let free = |entry: &Option<Entry>| entry.as_ref().is_none_or(|entry| entry.used == Use::Free);
    entries.iter().position(free).unwrap_or(entries.len())
}

impl Engine {
    /// A private context: the free one with the lowest id. Dropping it returns it to the pool.
    pub fn context(&self) -> Result<Context> {
        self.private(first_free)
    }

    /// The private context with this id, for threads that must know each other's ids.
    pub fn context_at(&self, id: usize) -> Result<Context> {
        self.private(|_| id)
    }

    fn private(&self, choose: impl FnOnce(&[Option<Entry>]) -> usize) -> Result<Context> {
        crate::fork::check()?;
        let mut entries = self.contexts.entries.write();
        let id = choose(&entries);
        let entry = self.entry(&mut entries, id)?;
        // At shutdown, handlers run on free contexts.
        let is_held_here = self.contexts.info(id).is_some_and(|info| info.is_held_here());
        if entry.used != Use::Free || is_held_here {
            return Err(Error::ContextInUse { id });
        }
        entry.used = Use::Private;
        let slot = entry.slot.clone();
        drop(entries);
        let mut context = Context::new(Locked::new(slot), Hold::Private);
        if context.core.info.has_work() {
            // From now on no other thread could flush it.
            context.flush_all().unwrap_or_else(|error| {
                report::error(format_args!("an operation that nobody flushed has failed: {error}"))
            });
            context.core.info.leave_nothing();
        }
        Ok(context)
    }

    /// The context with this id, for any number of threads to take turns on.
    pub fn shared_context(&self, id: usize) -> Result<SharedContext> {
        crate::fork::check()?;
        self.share(&mut self.contexts.entries.write(), id, false)
    }

    /// A context for one more thread: its own while `contexts` allows, else the least crowded.
    pub(crate) fn bind(&self) -> Result<SharedContext> {
        crate::fork::check()?;
        let mut entries = self.contexts.entries.write();
        let threads = entries.iter().map(|entry| entry.as_ref().map_or(0, |entry| entry.threads));
        let bound = threads.zip(0..).filter(|&(threads, _)| threads > 0);
        let id = match bound.clone().min() {
            Some((_, id)) if bound.count() >= self.contexts.most_bound => id,
            _ => first_free(&entries),
        };
        self.share(&mut entries, id, true)
    }

    fn share(
        &self,
        entries: &mut Vec<Option<Entry>>,
        id: usize,
        bound: bool,
    ) -> Result<SharedContext> {
        let entry = self.entry(entries, id)?;
        entry.used = match entry.used {
            Use::Private => return Err(Error::ContextInUse { id }),
            Use::Free => Use::Shared(1),
            Use::Shared(handles) => Use::Shared(handles + 1),
        };
        entry.threads += usize::from(bound);
        let info = self.contexts.info(id).ok_or(Error::Closed)?;
        Ok(SharedContext::new(self.clone(), entry.slot.clone(), info.clone(), bound))
    }

    /// Opens the context for a peer that wants to send to it.
    pub(crate) fn info_of(&self, id: usize) -> Result<Arc<ContextInfo>> {
        self.entry(&mut self.contexts.entries.write(), id)?;
        self.contexts.info(id).cloned().ok_or(Error::Closed)
    }

    fn entry<'a>(&self, entries: &'a mut Vec<Option<Entry>>, id: usize) -> Result<&'a mut Entry> {
        self.check_open()?;
        if id >= MAX_CONTEXTS {
            return Err(Error::NoSuchContext { id });
        }
        if entries.len() <= id {
            entries.resize_with(id + 1, || None);
        }
        match &mut entries[id] {
            Some(entry) => Ok(entry),
            vacant => {
                let slot = self.open_core(id)?;
                self.contexts.opened.fetch_max(id + 1, Ordering::Release);
                Ok(vacant.insert(Entry { slot, used: Use::Free, threads: 0 }))
            }
        }
    }

    fn open_core(&self, id: usize) -> Result<Slot> {
        let core = self.descriptors.lend(|| Core::open(self, id))?;
        self.contexts.infos[id].get_or_init(|| core.info.clone());
        Ok(Arc::new(Mutex::new(core)))
    }

    /// Returns its address on each lane.
    pub(super) fn open_service(&self) -> Result<Vec<uct::Address>> {
        let slot = self.open_core(SERVICE)?;
        *self.contexts.service.write() = Some(slot.clone());
        slot.lock().addresses()
    }

    /// Visits the service context and each engine-owned one that nobody is using right now.
    pub(crate) fn visit_contexts(
        &self,
        wanted: impl Fn(&ContextInfo) -> bool,
        mut visit: impl FnMut(&mut Context),
    ) {
        if crate::fork::is_child() {
            return;
        }
        for info in self.contexts.infos().filter(|info| wanted(info)) {
            let slot = match info.id {
                SERVICE => self.contexts.service(),
                id => self.contexts.engine_owned(id),
            };
            if let Some(core) = slot.and_then(Locked::try_new) {
                visit(&mut Context::new(core, Hold::Visiting));
            }
        }
    }

    /// Advances what was started on the shared and bound contexts that nobody is using right now.
    /// It runs no handler. Returns how many things happened.
    #[inline]
    pub fn drive_shared(&self) -> usize {
        if self.shared_are_idle() { 0 } else { self.drive_busy_shared() }
    }

    fn drive_busy_shared(&self) -> usize {
        let mut events = 0;
        self.visit_contexts(
            |info| info.id != SERVICE && info.has_work(),
            |context| events += context.drive(),
        );
        events
    }

    /// Takes in what a peer sends to a context, unless somebody holds that. It runs no handler.
    pub(crate) fn drive_for_peer(&self, id: usize) {
        self.visit_contexts(
            |info| info.id == id && id != SERVICE,
            |context| _ = context.drive_until_idle(),
        );
    }

    /// For shutdown: progresses every context that nobody holds, handlers included.
    pub(crate) fn drive_idle_contexts(&self) -> usize {
        let mut events = 0;
        self.visit_contexts(
            |info| info.id != SERVICE,
            |context| {
                context.core.ask_for_acknowledgements();
                context.core.drop_excess_held();
                context.core.forgive_held();
                events += context.poll(false) + context.core.housekeep();
            },
        );
        events
    }

    /// One that was left with work, and that another thread holds right now, may not be.
    pub(crate) fn idle_contexts_are_flushed(&self) -> bool {
        let infos = self.contexts.user_infos();
        infos.filter(|info| info.has_work() && !info.is_held_here()).all(|info| {
            let core = self.contexts.engine_owned(info.id).and_then(Locked::try_new);
            core.is_some_and(|core| {
                let mut context = Context::new(core, Hold::Visiting);
                context.core.forget_flushed();
                context.core.requests_are_done()
            })
        })
    }

    pub(super) fn send_what_is_queued(&self) {
        if !self.drain_sends(PATIENCE, |_| ()) {
            report::warning("the engine closes with unsent messages; call `finalize` first");
        }
    }

    /// Tells the peers that cannot see this engine's control page that it closes in order.
    pub(super) fn say_goodbye(&self) {
        self.visit_contexts(|_| true, |context| context.core.say_goodbye());
        self.drain_sends(GOODBYE_PATIENCE, Core::close_links_to_the_departed);
    }

    /// False if nothing has advanced for `patience`.
    fn drain_sends(&self, patience: Duration, each_round: fn(&mut Core)) -> bool {
        let mut advanced = Instant::now();
        loop {
            let mut sending = false;
            self.visit_contexts(
                |_| true,
                |context| {
                    if context.core.turn() + context.core.housekeep() > 0 {
                        advanced = Instant::now();
                    }
                    each_round(&mut context.core);
                    sending |=
                        context.core.is_sending() || context.core.worker.awaits_acknowledgement();
                },
            );
            if !sending || advanced.elapsed() > patience {
                return !sending;
            }
            std::thread::yield_now();
        }
    }

    /// A context that is in use closes itself when it is next progressed or released.
    pub(super) fn close_contexts(&self) {
        let entries = std::mem::take(&mut *self.contexts.entries.write());
        let service = self.contexts.service.write().take();
        for slot in entries.into_iter().flatten().map(|entry| entry.slot).chain(service) {
            // Letting go of it is what closes it.
            drop(Locked::try_new(slot).map(|core| Context::new(core, Hold::Visiting)));
        }
    }
}
