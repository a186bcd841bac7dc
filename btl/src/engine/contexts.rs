//! The engine's contexts. Each is opened on first use, by the embedder or for a peer that sends to it.
//! It stays open while somebody may know its address.

use super::{Engine, SharedContext};
use crate::base::error::contain;
use crate::base::{Error, MAX_CONTEXTS, Rank, Result, SERVICE, fork, report};
use crate::context::{Caller, Context, ContextInfo, Core, Locked, Slot, Tenure};
use crate::endpoint::rma::flush;
use crate::endpoint::{Peer, Peers};
use crate::lane::Addresses;
use parking_lot::RwLock;
use std::collections::BTreeSet;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, OnceLock};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Free,
    Private,
    /// By this many handles.
    Shared(usize),
}

struct Entry {
    slot: Slot,
    addresses: Arc<Addresses>,
    used: Use,
    /// How many threads are bound to it.
    threads: usize,
    /// The peers that have its address, until the embedder first uses it.
    opened_for: Option<BTreeSet<Rank>>,
}

impl Entry {
    fn new(core: Core) -> Self {
        let (addresses, opened_for) =
            (core.endpoints.io.lanes.addresses.clone(), Some(BTreeSet::new()));
        Self { slot: Arc::new(core.into()), addresses, used: Use::Free, threads: 0, opened_for }
    }

    /// Whether the embedder has never used it, and its peers have all gone.
    fn is_unwanted(&self, peers: &Peers) -> bool {
        self.opened_for.as_ref().is_some_and(|it| it.iter().all(|&rank| peers.has_departed(rank)))
    }

    /// False if it holds a message, or somebody else has it. Its id may be opened again at once.
    fn close_if_empty(&mut self) -> bool {
        let core = Arc::get_mut(&mut self.slot).map(|slot| slot.get_mut());
        let Some(core) = core.filter(|it| !it.has_unseen_departures() && !it.has_arrivals()) else {
            return false;
        };
        core.close();
        core.info.leave_nothing();
        true
    }
}

pub(crate) struct Contexts {
    /// By id. Emptied on closing, because each context holds the engine.
    entries: RwLock<Vec<Option<Entry>>>,
    service: RwLock<Option<Entry>>,
    /// By id, the service context's last. Readable without a lock, and kept when one closes.
    infos: Box<[OnceLock<Arc<ContextInfo>>]>,
    /// One more than the highest id that was opened.
    opened: AtomicUsize,
    most_bound: usize,
    /// How many flushes of several contexts have begun.
    pub(crate) flushes: AtomicU64,
}

impl Contexts {
    pub(super) fn new(most_bound: usize) -> Self {
        Self {
            entries: RwLock::default(),
            service: RwLock::default(),
            infos: (0..=SERVICE).map(|_| OnceLock::new()).collect(),
            opened: AtomicUsize::new(0),
            most_bound,
            flushes: AtomicU64::new(0),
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
        self.service.read().as_ref().map(|entry| entry.slot.clone())
    }

    /// `None` if the context is not open.
    pub(super) fn addresses(&self, id: usize) -> Option<Arc<Addresses>> {
        let of = |entry: &Option<Entry>| Some(entry.as_ref()?.addresses.clone());
        if id == SERVICE { of(&self.service.read()) } else { of(self.entries.read().get(id)?) }
    }

    /// None of them is released meanwhile.
    pub(super) fn for_each_private(&self, work: impl FnMut(&ContextInfo)) {
        let entries = self.entries.read();
        let is_private =
            |id| matches!(entries.get(id), Some(Some(Entry { used: Use::Private, .. })));
        self.user_infos().filter(|info| is_private(info.id)).for_each(work);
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

    pub(super) fn release(&self, id: usize, bound: bool) {
        if fork::is_child() {
            return;
        }
        if let Some(Some(entry)) = self.entries.write().get_mut(id) {
            entry.threads -= usize::from(bound);
            entry.used = match entry.used {
                Use::Shared(handles @ 2..) => Use::Shared(handles - 1),
                _ => Use::Free,
            }
        }
    }

    /// The context with this id, or else the free one with the lowest.
    pub(crate) fn take_private(&self, engine: &Engine, id: Option<usize>) -> Result<Context> {
        fork::check()?;
        let mut entries = self.entries.write();
        let id = id.unwrap_or_else(|| first_free(&entries));
        let entry = self.entry(engine, &mut entries, id)?;
        // At shutdown, handlers run on free contexts.
        if entry.used != Use::Free || self.info(id).is_some_and(|info| info.is_held_here()) {
            return Err(Error::ContextInUse { id });
        }
        (entry.used, entry.opened_for) = (Use::Private, None);
        let slot = entry.slot.clone();
        drop(entries);
        Ok(Context::new(Locked::new(slot), Tenure::Private))
    }

    /// The context with this id. Without one it is bound to one more thread: a context of its own
    /// while `contexts` allows, and else the least crowded.
    pub(crate) fn share(&self, engine: &Engine, id: Option<usize>) -> Result<SharedContext> {
        fork::check()?;
        let mut entries = self.entries.write();
        let threads = entries.iter().map(|entry| entry.as_ref().map_or(0, |entry| entry.threads));
        let in_use = threads.zip(0..).filter(|&(threads, _)| threads > 0);
        let (bound, id) = (
            id.is_none(),
            id.unwrap_or_else(|| match in_use.clone().min() {
                Some((_, id)) if in_use.count() >= self.most_bound => id,
                _ => first_free(&entries),
            }),
        );
        let entry = self.entry(engine, &mut entries, id)?;
        entry.used = match entry.used {
            Use::Private => return Err(Error::ContextInUse { id }),
            Use::Free => Use::Shared(1),
            Use::Shared(handles) => Use::Shared(handles + 1),
        };
        (entry.threads, entry.opened_for) = (entry.threads + usize::from(bound), None);
        let info = self.info(id).ok_or(Error::Closed)?.clone();
        Ok(SharedContext { engine: engine.clone(), slot: entry.slot.clone(), info, bound })
    }

    /// For a peer that wants to send to the context. It is opened if need be, but not for a client.
    pub(super) fn open_for(
        &self,
        engine: &Engine,
        peer: &Peer,
        id: usize,
    ) -> Result<Arc<Addresses>> {
        let mut entries = self.entries.write();
        // One that is free again may still be sending, and needs the client's reports.
        if peer.is_client && entries.get(id).is_none_or(Option::is_none) {
            return Err(Error::Invalid("the server has no such context".into()));
        }
        let entry = self.entry(engine, &mut entries, id)?;
        if let Some(ranks) = &mut entry.opened_for {
            if ranks.len().is_power_of_two() {
                ranks.retain(|&rank| !engine.process().peers.has_departed(rank));
            }
            ranks.insert(peer.rank);
        }
        Ok(entry.addresses.clone())
    }

    /// Nobody makes progress on a free context, so this lets go of what peers have left in those.
    pub(super) fn drop_orphans(&self) {
        let is_free = |id: usize| {
            matches!(self.entries.read().get(id), Some(Some(Entry { used: Use::Free, .. })))
        };
        self.visit(|info| is_free(info.id), |context| context.core.drop_orphans_unheld());
    }

    /// Closes those that were opened only for peers which have gone. One that holds their messages
    /// stays until they are removed, since the embedder may yet receive those.
    pub(super) fn close_unwanted(&self, peers: &Peers) {
        if self.entries.read().iter().flatten().any(|entry| entry.is_unwanted(peers)) {
            let mut entries = self.entries.write();
            let is_closed = |entry: &mut Entry| entry.is_unwanted(peers) && entry.close_if_empty();
            let closed = Vec::from_iter(entries.iter_mut().filter_map(|it| it.take_if(is_closed)));
            // The destructor of a landing is the embedder's.
            drop(entries);
            contain(|| drop(closed)).unwrap_or_else(report::error);
        }
    }

    fn open(&self, engine: &Engine, id: usize) -> Result<Entry> {
        engine
            .open_context(self.infos[id].get_or_init(|| ContextInfo::new(id).into()))
            .map(Entry::new)
    }

    fn entry<'a>(
        &self,
        engine: &Engine,
        entries: &'a mut Vec<Option<Entry>>,
        id: usize,
    ) -> Result<&'a mut Entry> {
        engine.process().check_open()?;
        if id >= MAX_CONTEXTS {
            return Err(Error::NoSuchContext { id });
        }
        entries.resize_with(entries.len().max(id + 1), || None);
        match &mut entries[id] {
            Some(entry) => Ok(entry),
            vacant => {
                let entry = self.open(engine, id)?;
                self.opened.fetch_max(id + 1, Ordering::Release);
                Ok(vacant.insert(entry))
            }
        }
    }

    pub(super) fn open_service(&self, engine: &Engine) -> Result<Arc<Addresses>> {
        let entry = self.open(engine, SERVICE)?;
        Ok(self.service.write().insert(entry).addresses.clone())
    }

    /// Visits the service context and each engine-owned one that nobody is using right now.
    pub(crate) fn visit(
        &self,
        wanted: impl Fn(&ContextInfo) -> bool,
        mut visit: impl FnMut(&mut Context),
    ) {
        for info in self.infos().filter(|info| wanted(info) && !fork::is_child()) {
            let slot = if info.id == SERVICE { self.service() } else { self.engine_owned(info.id) };
            if let Some(core) = slot.and_then(Locked::try_new) {
                visit(&mut Context::new(core, Tenure::Visit));
            }
        }
    }

    /// For the end of a job: makes progress on every context that nobody holds, handlers included.
    pub(crate) fn drive_idle(&self) -> usize {
        let mut events = 0;
        self.visit(
            |info| info.id != SERVICE,
            |context| {
                flush::ask_for_acknowledgements(&mut context.core.endpoints);
                context.core.let_senders_finish();
                events += context.poll(Caller::Leaving) + context.core.housekeep();
            },
        );
        events
    }

    /// One that was left with work, and that another thread holds right now, may not be.
    pub(crate) fn idle_are_flushed(&self) -> bool {
        self.user_infos().filter(|info| info.has_work() && !info.is_held_here()).all(|info| {
            self.engine_owned(info.id).and_then(Locked::try_new).is_some_and(|core| {
                let endpoints = &mut Context::new(core, Tenure::Visit).core.endpoints;
                flush::forget_flushed(endpoints, true);
                endpoints.io.res.unflushed.iter().all(|&id| endpoints[id].is_flushed())
            })
        })
    }

    /// A context that is in use closes itself when it is next progressed or released.
    pub(super) fn close(&self) {
        let entries = std::mem::take(&mut *self.entries.write());
        let service = self.service.write().take();
        for slot in entries.into_iter().flatten().chain(service).map(|entry| entry.slot) {
            // Letting go of it is what closes it.
            drop(Locked::try_new(slot).map(|core| Context::new(core, Tenure::Visit)));
        }
    }

    /// Fails if the embedder still holds a received message or a send buffer.
    pub(crate) fn check_leaks(&self) -> Result<()> {
        let leaky = self.user_infos().filter(|info| info.loans.count() > 0);
        let leaks = Vec::from_iter(
            leaky.map(|info| format!("{} of context {}", info.loans.count(), info.id)),
        );
        if leaks.is_empty() {
            return Ok(());
        }
        Err(Error::Invalid(format!(
            "messages or send buffers were not released: {}",
            leaks.join(", ")
        )))
    }
}

fn first_free(entries: &[Option<Entry>]) -> usize {
    let free = |entry: &Option<Entry>| entry.as_ref().is_none_or(|entry| entry.used == Use::Free);
    entries.iter().position(free).unwrap_or(entries.len())
}
