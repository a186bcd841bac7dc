//! The engine's message handlers. Contexts keep copies, and refresh them when the version moves.

use crate::message::check_tag;
use crate::{Context, Engine, Error, Message, Result, Tag};
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

pub(crate) type Handler = Arc<dyn Fn(&mut Context, &mut Message) + Send + Sync>;

#[derive(Default)]
pub(crate) struct Handlers {
    registered: Mutex<BTreeMap<usize, Handler>>,
    version: AtomicU64,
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
        drop(handlers);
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

    /// Frees a tag. A context that is handling messages right now may finish its batch.
    pub fn remove_handler(&self, tag: Tag) -> Result<()> {
        let handler = self.handlers.registered.lock().remove(&check_tag(tag)?);
        self.handlers.version.fetch_add(1, Ordering::Release);
        drop(handler);
        Ok(())
    }
}
