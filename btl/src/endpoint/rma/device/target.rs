//! What a server has under way with device memory, for one origin.
//!
//! Puts are copied in behind its back, while it goes on to further puts. Any other request waits for
//! them, and so do the replies, which would tell the origin that they are done.

use crate::base::bytes::{Buffer, Span};
use crate::base::{Error, Result, report};
use crate::device::{self, Download, Upload};
use crate::memory::Regions;
use crate::wire::{Request, status};
use std::collections::VecDeque;
use std::sync::Once;

#[derive(Default)]
pub(crate) struct Target {
    upload: Upload,
    /// The latest put, whose bytes may be waiting for more.
    put: Request,
    /// Whether a put has come since the last poll, so that another is likely.
    is_fresh: bool,
    /// The tokens of the puts since then whose region has gone before their copy.
    stale: Vec<u32>,
    /// Frames of replies, each with how far the upload had got. The origin's window bounds them.
    held: VecDeque<(u64, Buffer)>,
    /// Of the get that the server is at.
    download: Option<Result<Download>>,
}

/// The origin hears only that a copy has failed. One cause fails many frames, so it is told once.
#[cold]
pub(crate) fn failure(error: Error) -> u32 {
    static FIRST: Once = Once::new();
    FIRST.call_once(|| report::error(format_args!("a peer's access to a GPU has failed: {error}")));
    log::debug!("a peer's access to a GPU has failed: {error}");
    status::DEVICE_FAILED
}

impl Target {
    /// Has `fill` write up to `most` bytes of a put, and returns how many that says it has.
    ///
    /// # Safety
    /// `to` is the put's place in a region of `regions`, which has room.
    pub(crate) unsafe fn put(
        &mut self,
        regions: &Regions<'_>,
        put: &Request,
        (to, most): (*mut u8, usize),
        fill: impl FnOnce(*mut u8) -> usize,
    ) -> Result<usize> {
        if (put.slot, put.generation, put.token)
            != (self.put.slot, self.put.generation, self.put.token)
        {
            self.start(regions);
        }
        (self.put, self.is_fresh, self.upload.tag) = (*put, true, put.token);
        // SAFETY: the caller's promise. Dropping a region waits for the copies that have started.
        unsafe { self.upload.fill(to, most, fill) }
    }

    fn start(&mut self, regions: &Regions<'_>) {
        if regions.get(self.put.slot, self.put.generation).is_some() {
            // SAFETY: the region is still there.
            unsafe { self.upload.start() }
        } else if self.upload.discard() {
            self.stale.push(self.put.token);
        }
    }

    /// Whether all puts so far have arrived, and their replies have left. If not, it hurries them.
    pub(crate) fn is_settled(&mut self, regions: &Regions<'_>) -> bool {
        self.start(regions);
        !self.has_puts()
    }

    pub(crate) fn has_puts(&self) -> bool {
        !self.upload.is_idle() || !self.held.is_empty() || !self.stale.is_empty()
    }

    pub(crate) fn is_idle(&self) -> bool {
        !self.has_puts() && self.download.is_none()
    }

    /// Gives the replies back if they may leave now.
    pub(crate) fn hold(&mut self, replies: Buffer) -> Option<Buffer> {
        if !self.has_puts() {
            return Some(replies);
        }
        self.held.push_back((self.upload.position(), replies));
        None
    }

    /// Advances the puts. Returns the token and the status of each that has failed, which the origin
    /// must hear before any [further reply](Self::poll_replies).
    pub(crate) fn poll(&mut self, regions: &Regions<'_>) -> Vec<(u32, u32)> {
        let is_due = !std::mem::take(&mut self.is_fresh) || !self.held.is_empty();
        // While the GPU is busy, more bytes may join these.
        if is_due && !self.upload.is_copying() {
            self.start(regions);
        }
        let failed = std::iter::from_fn(|| self.upload.poll()).map(|it| (it.0, failure(it.1)));
        failed.chain(self.stale.drain(..).map(|token| (token, status::STALE))).collect()
    }

    pub(crate) fn poll_replies(&mut self) -> Option<Buffer> {
        let is_due = self.upload.has_reached(self.held.front()?.0);
        is_due.then(|| self.held.pop_front())?.map(|it| it.1)
    }

    /// Starts to copy the bytes of a get, unless that has been done.
    ///
    /// # Safety
    /// They are in a region, which cannot go during this call.
    pub(crate) unsafe fn begin_get(&mut self, bytes: Span) {
        // SAFETY: the caller's promise. Dropping the region waits for the copies.
        self.download.get_or_insert_with(|| unsafe { Download::start(bytes) });
    }

    /// Some of the bytes of that get, once they are there. `None` if there is no such get.
    pub(crate) fn got(&mut self, offset: usize, len: usize) -> Option<Result<Option<Span>>> {
        Some(
            self.download
                .as_mut()?
                .as_mut()
                .map_err(|it| it.clone())
                .and_then(|it| it.bytes(offset, len)),
        )
    }

    pub(crate) fn end_get(&mut self) {
        self.download = None;
    }
}

/// Gives `apply` a copy of the word at `at`, and writes that back if it has changed. Only a service
/// context does this to a device's memory, so the lock is for other engines of the process.
///
/// # Safety
/// `at` is valid for `len` bytes, which are at most eight.
pub(crate) unsafe fn update<T>(
    at: *mut u8,
    len: usize,
    apply: impl FnOnce(*mut u8) -> T,
) -> Result<T> {
    static LOCK: parking_lot::Mutex<()> = parking_lot::Mutex::new(());
    let (_lock, mut word) = (LOCK.lock(), 0u64);
    // SAFETY: the caller's promise.
    unsafe {
        device::copy(at, (&raw mut word).cast(), len)?;
        let old = word;
        let result = apply((&raw mut word).cast());
        if word != old {
            device::copy((&raw const word).cast(), at, len)?;
        }
        Ok(result)
    }
}
