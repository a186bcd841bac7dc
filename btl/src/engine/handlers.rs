//! The engine's message handlers. Contexts keep copies, and refresh them when the version moves.

use crate::message::{Placer, check_tag};
use crate::{Announcement, Context, Engine, Error, Landing, Message, Result, Tag};
use parking_lot::{Mutex, RwLock};
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};

pub(crate) type Handler = Arc<dyn Fn(&mut Context, &mut Message) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Handlers {
    registered: Mutex<BTreeMap<usize, Handler>>,
    version: AtomicU64,
    placers: RwLock<BTreeMap<Tag, Placer>>,
    /// Spares contexts the lock while there is none.
    has_had_placer: AtomicBool,
}

impl Handlers {
    #[inline]
    pub(crate) fn version(&self) -> u64 {
        self.version.load(Ordering::Acquire)
    }

    pub(crate) fn by_tag(&self) -> Vec<Option<Handler>> {
        let registered = self.registered.lock();
        let tags = registered.last_key_value().map_or(0, |(tag, _)| tag + 1);
        (0..tags).map(|tag| registered.get(&tag).cloned()).collect()
    }

    pub(crate) fn placer(&self, tag: Tag) -> Option<Placer> {
        self.has_had_placer
            .load(Ordering::Acquire)
            .then(|| self.placers.read().get(&tag).cloned())?
    }

    /// False if the tag is taken.
    fn insert(&self, tag: usize, handler: Handler) -> bool {
        let mut handlers = self.registered.lock();
        let free = !handlers.contains_key(&tag);
        if free {
            handlers.insert(tag, handler);
            self.version.fetch_add(1, Ordering::Release);
        }
        free
    }

    /// Handlers often hold the engine, which would otherwise never be freed.
    pub(super) fn clear(&self) {
        let handlers = std::mem::take(&mut *self.registered.lock());
        let placers = std::mem::take(&mut *self.placers.write());
        drop((handlers, placers));
    }
}

impl Engine {
    /// Runs `handler` for each message with this tag, on the thread that progresses the context
    /// it was sent to. Messages that came earlier were kept, and are handled first.
    ///
    /// A handler may send, put, get and wait, but no other handler of its context runs meanwhile.
    /// A panic in it comes out of [`Context::progress`] as an error.
    pub fn on(
        &self,
        tag: Tag,
        handler: impl Fn(&mut Context, &mut Message) + Send + Sync + 'static,
    ) -> Result<()> {
        self.check_open()?;
        let inserted = self.handlers.insert(check_tag(tag)?, Arc::new(handler));
        if inserted { Ok(()) } else { Err(Error::TagInUse { tag }) }
    }

    /// Lets `placer` say where each payload of 4 KiB or more with this tag lands, from now on and in
    /// place of an earlier placer. With `None` it lands in a buffer of the engine. A landing that is
    /// too short fails the message at both ends.
    ///
    /// It runs inside UCT's progress, on any thread: it must not block or call into the engine.
    pub fn place(
        &self,
        tag: Tag,
        placer: impl Fn(&Announcement<'_>) -> Option<Landing> + Send + Sync + 'static,
    ) -> Result<()> {
        self.check_open()?;
        check_tag(tag)?;
        let earlier = self.handlers.placers.write().insert(tag, Arc::new(placer));
        self.handlers.has_had_placer.store(true, Ordering::Release);
        drop(earlier);
        Ok(())
    }

    /// Frees a tag of its handler and placer. A context that is handling messages right now may finish its batch.
    pub fn remove_handler(&self, tag: Tag) -> Result<()> {
        crate::fork::check()?;
        let handler = self.handlers.registered.lock().remove(&check_tag(tag)?);
        self.handlers.version.fetch_add(1, Ordering::Release);
        let placer = self.handlers.placers.write().remove(&tag);
        drop((handler, placer));
        Ok(())
    }
}
