//! An engine's list of regions, in memory that peers on its host map.
//!
//! From it a peer learns, without the owner's help, how to map a region and whether it still
//! exists. The list is a chain of pages that only grows; the first is also the control page.

use super::backing::Backing;
use super::pins::{Held, Holders, Pins};
use super::ring_offers::RingOffers;
use super::shared::{Arena, SharedKey, SharedMemory};
use crate::base::sync::{AtomicU32, AtomicU64};
use crate::base::{Result, os};
use crate::uct::Attachment;
use crate::wire::{Polling, RemoteKey};
use ferry_modex::Record;
use parking_lot::Mutex;
use std::any::Any;
use std::cell::UnsafeCell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::{Arc, OnceLock};
use std::time::Duration;
use zerocopy::{FromBytes, IntoBytes};

/// The subject of a pin on the engine's shared queues. That of a pin on a region is its slot.
const QUEUES: u32 = u32::MAX;

pub(super) const SLOTS: usize = 2048;
const REMOVALS: usize = 1024;

#[repr(C, align(64))]
struct OwnLine<T>(T);

#[repr(C)]
struct Layout {
    engine: AtomicU64,
    /// Where the owner has this page.
    address: AtomicU64,
    closed: AtomicU32,
    has_progress_thread: AtomicU32,
    /// Changes when the owner has freed device memory that a neighbour may have mapped.
    device_frees: AtomicU32,
    /// Set once `next` is written.
    has_next: AtomicU32,
    next: UnsafeCell<SharedKey>,
    /// A [`Polling`].
    polling: OwnLine<AtomicU32>,
    /// Changes whenever such a thread has looked for requests.
    polls: OwnLine<AtomicU32>,
    /// The owner's progress thread sleeps on this.
    doorbell: OwnLine<AtomicU32>,
    ring_offers: RingOffers,
    pins: Pins,
    /// One more than each rank that the owner has lately removed. A farewell may find no room.
    removed: [AtomicU32; REMOVALS],
    /// Odd while the slot holds a region. Apart from the entries, whose counts change often.
    generations: [AtomicU32; SLOTS],
    entries: [Entry; SLOTS],
}

#[repr(C)]
struct Entry {
    /// The low half is at least the number of pins on it, so that zero spares a look at each. The dead
    /// stay counted. The high half counts all pins so far, and wraps.
    pins: AtomicU64,
    /// The generation that a peer has last [marked](Pin::mark).
    mark: AtomicU32,
    /// Written only while the generation is even and nobody has a pin.
    extent: UnsafeCell<Extent>,
}

#[derive(Clone, Copy, Default)]
#[repr(C)]
pub(super) struct Extent {
    pub(super) address: u64,
    pub(super) len: u64,
    pub(super) key: SharedKey,
    /// One more than where it starts in that, if that is a chunk of the heap, and else 0.
    pub(super) in_chunk: usize,
    /// Not 0 if peers may only read it.
    pub(super) is_read_only: u32,
    /// Not 0 if the bytes of `key` are those of an [`AttachKey`](crate::uct::AttachKey).
    pub(super) is_attachable: u32,
}

/// One page of a directory, the engine's own or a peer's.
pub(crate) struct Page {
    layout: *const Layout,
    key: SharedKey,
    /// This process's, for its pins.
    pid: u32,
    _memory: Box<dyn Any + Send + Sync>,
}

// SAFETY: the layout is atomics, and cells whose protocol is stated above.
unsafe impl Send for Page {}
// SAFETY: as above.
unsafe impl Sync for Page {}

/// While this lives, the owner does not free the region.
pub(crate) struct Pin<'a>(&'a Entry, #[expect(dead_code, reason = "it is only dropped")] Held<'a>);

impl Pin<'_> {
    /// Tells the owner that a copy which it has asked for is made.
    pub(crate) fn mark(&self, generation: u32) {
        self.0.mark.store(generation, Release);
    }

    pub(super) fn extent(&self) -> Extent {
        // SAFETY: the region is live and pinned.
        unsafe { *self.0.extent.get() }
    }
}

impl Drop for Pin<'_> {
    fn drop(&mut self) {
        self.0.pins.fetch_sub(1, Release);
    }
}

/// A pin for as long as a GPU copies.
pub(crate) struct LongPin {
    /// Before its page, so that it is dropped first.
    _pin: Pin<'static>,
    _page: Arc<Page>,
}

// SAFETY: it only changes atomics, when it is dropped.
unsafe impl Send for LongPin {}
// SAFETY: as above.
unsafe impl Sync for LongPin {}

impl Page {
    pub(super) fn new(arena: &Arena, engine: u64) -> Result<Self> {
        let memory = Backing::allocate(arena, size_of::<Layout>())?;
        let page = Self::at(memory.address, memory.key, memory);
        page.layout().address.store(page.layout.addr() as u64, Relaxed);
        page.layout().engine.store(engine, Release);
        Ok(page)
    }

    /// `None` if it cannot be mapped, as when its engine has gone.
    fn map(key: &SharedKey, engine: u64) -> Option<Arc<Self>> {
        let memory = key.holds(size_of::<Layout>()).then(|| SharedMemory::open(key))?;
        let memory = memory.inspect_err(|error| log::info!("{error}")).ok()?;
        let page = Self::at(memory.as_ptr(), *key, memory);
        (page.layout().engine.load(Acquire) == engine).then(|| Arc::new(page))
    }

    fn at(address: *mut u8, key: SharedKey, memory: impl Any + Send + Sync) -> Self {
        Self { layout: address.cast(), key, pid: std::process::id(), _memory: Box::new(memory) }
    }

    #[inline]
    fn layout(&self) -> &Layout {
        // SAFETY: the memory is ours, page-aligned and large enough, and zero is a valid layout.
        unsafe { &*self.layout }
    }

    pub(crate) fn key(&self) -> &[u8] {
        self.key.as_bytes()
    }

    /// Where the owner has its engine's id, which a copy lane can be tried on.
    pub(crate) fn owners_address(&self) -> u64 {
        self.layout().address.load(Relaxed)
    }

    /// # Safety
    /// Called once, by the owner.
    pub(super) unsafe fn chain(&self, next: &Self) {
        // SAFETY: nobody reads it before the flag is set.
        unsafe { *self.layout().next.get() = next.key };
        self.layout().has_next.store(1, Release);
    }

    #[inline]
    pub(super) fn generation(&self, slot: usize) -> &AtomicU32 {
        &self.layout().generations[slot % SLOTS]
    }

    /// Each message's buffer moves a slot's lines to its receiver and back. Asked for together, they
    /// cross in the time of one.
    #[inline]
    fn prefetch(&self, slot: usize, prefetch: fn(usize)) {
        let entry = std::ptr::from_ref(&self.layout().entries[slot % SLOTS]).addr();
        os::prefetch_for_store(entry);
        prefetch(entry + size_of::<Entry>() - 1);
        prefetch(std::ptr::from_ref(self.generation(slot)).addr());
    }

    /// Fills a slot and returns its generation.
    ///
    /// # Safety
    /// Called by the owner, on a slot that is new, or retired and since seen unpinned.
    pub(super) unsafe fn publish(&self, slot: usize, extent: Extent, is_offer: bool) -> u32 {
        self.layout().entries[slot % SLOTS].mark.store(0, Relaxed);
        // SAFETY: no pin succeeds while the generation is even.
        unsafe { *self.layout().entries[slot % SLOTS].extent.get() = extent };
        let next = self.generation(slot).load(Relaxed).wrapping_add(1);
        let next = if RemoteKey::names_an_offer(next) == is_offer {
            next
        } else {
            next.wrapping_add(RemoteKey::OFFER)
        };
        self.generation(slot).store(next, SeqCst);
        next
    }

    pub(super) fn is_marked(&self, slot: usize, generation: u32) -> bool {
        self.layout().entries[slot % SLOTS].mark.load(Acquire) == generation
    }

    /// It may be repeated.
    pub(super) fn retire(&self, slot: usize) {
        self.prefetch(slot, os::prefetch_for_store);
        self.generation(slot).fetch_add(self.generation(slot).load(Relaxed) % 2, SeqCst);
    }

    /// Those who may still be using a slot that is retired. `None` if there are none.
    pub(super) fn holders(&self, slot: usize) -> Option<Holders> {
        let (layout, slot) = (self.layout(), slot % SLOTS);
        let may_be_pinned = layout.entries[slot].pins.load(SeqCst) as u32 != 0;
        may_be_pinned.then(|| layout.pins.holders_of(|subject| subject == slot as u32))
    }

    /// How often the slot has been pinned, if it holds the payload of a message, and else 0.
    pub(super) fn offer_reads(&self, slot: usize) -> u64 {
        let generation = self.generation(slot).load(Relaxed);
        let is_offer = generation % 2 == 1 && RemoteKey::names_an_offer(generation);
        if is_offer { self.layout().entries[slot % SLOTS].pins.load(Relaxed) >> 32 } else { 0 }
    }

    /// Either this sees the retirement, or the owner sees the pin.
    pub(super) fn pin(&self, slot: usize, generation: u32) -> Option<Pin<'_>> {
        self.prefetch(slot, os::prefetch);
        self.confirm(self.layout().pins.take(self.pid, (slot % SLOTS) as u32), slot, generation)
    }

    /// As [`Self::pin`]. It fails if the region has gone, and gives `None` while no cell is free.
    pub(super) fn pin_for_long(
        self: &Arc<Self>,
        slot: usize,
        generation: u32,
    ) -> Result<Option<LongPin>, ()> {
        // SAFETY: the result keeps the page for as long as it has the pin.
        let page: &'static Self = unsafe { &*Arc::as_ptr(self) };
        let Some(held) = page.layout().pins.try_take(self.pid, (slot % SLOTS) as u32) else {
            return Ok(None);
        };
        Ok(Some(LongPin {
            _pin: page.confirm(held, slot, generation).ok_or(())?,
            _page: self.clone(),
        }))
    }

    #[inline]
    fn confirm<'a>(&'a self, held: Held<'a>, slot: usize, generation: u32) -> Option<Pin<'a>> {
        let pin = Pin(&self.layout().entries[slot % SLOTS], held);
        pin.0.pins.fetch_add(1 << 32 | 1, SeqCst);
        (generation % 2 == 1 && self.generation(slot).load(SeqCst) == generation).then_some(pin)
    }

    /// Held on a control page during each write to a queue that the engine's senders share.
    #[inline]
    pub(crate) fn pin_queues(&self) -> Held<'_> {
        self.layout().pins.take(self.pid, QUEUES)
    }

    pub(crate) fn queue_writers(&self) -> Holders {
        self.layout().pins.holders_of(|subject| subject == QUEUES)
    }

    pub(super) fn are_released(&self, holders: &mut Holders) -> bool {
        self.layout().pins.are_released(holders)
    }

    /// Whether each of these pins is released, or its holder dead.
    pub(crate) fn have_ended(&self, holders: &mut Holders) -> bool {
        self.layout().pins.have_ended(holders)
    }

    #[inline]
    pub(crate) fn ring_offers(&self) -> &RingOffers {
        &self.layout().ring_offers
    }

    pub(crate) fn set_has_progress_thread(&self) {
        self.layout().has_progress_thread.store(1, Relaxed);
    }

    #[inline]
    pub(crate) fn has_progress_thread(&self) -> bool {
        self.layout().has_progress_thread.load(Relaxed) != 0
    }

    pub(crate) fn device_frees(&self) -> u32 {
        self.layout().device_frees.load(Relaxed)
    }

    pub(crate) fn set_device_frees(&self, count: u32) {
        // Peers read this line on every operation, so leave it in their caches if possible.
        if self.device_frees() != count {
            self.layout().device_frees.store(count, Relaxed);
        }
    }

    pub(crate) fn note_removal(&self, rank: usize) {
        self.layout().removed[rank % REMOVALS].store(rank as u32 + 1, Release);
    }

    pub(crate) fn has_removed(&self, rank: usize) -> bool {
        self.layout().removed[rank % REMOVALS].load(Acquire) == rank as u32 + 1
    }

    pub(crate) fn close(&self) {
        self.layout().closed.store(1, SeqCst);
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.layout().closed.load(Acquire) != 0
    }

    /// Whether a request is answered soon.
    #[inline]
    pub(crate) fn is_polling(&self) -> bool {
        self.layout().polling.0.load(Relaxed) == Polling::Steadily as u32
    }

    /// Whether its progress thread is woken only by the doorbell.
    pub(crate) fn is_standing_by(&self) -> bool {
        self.layout().polling.0.load(Relaxed) != Polling::No as u32
    }

    pub(crate) fn set_polling(&self, polling: Polling) {
        // Peers read this line on every operation, so leave it in their caches if possible.
        if self.layout().polling.0.load(Relaxed) != polling as u32 {
            self.layout().polling.0.store(polling as u32, Relaxed);
        }
    }

    /// Called by whoever holds the service context.
    #[inline]
    pub(crate) fn count_poll(&self) {
        let polls = &self.layout().polls.0;
        polls.store(polls.load(Relaxed).wrapping_add(1), Relaxed);
    }

    /// How often the owner has looked for requests. It wraps.
    pub(crate) fn polls(&self) -> u32 {
        self.layout().polls.0.load(Relaxed)
    }

    pub(crate) fn ring_doorbell(&self) {
        let doorbell = &self.layout().doorbell.0;
        if doorbell.swap(1, SeqCst) == 0 {
            os::futex_wake(doorbell);
        }
    }

    /// Whether somebody rang, now or since the last call.
    pub(crate) fn wait_for_doorbell(&self, time: Duration) -> bool {
        let doorbell = &self.layout().doorbell.0;
        os::futex_wait(doorbell, 0, time);
        doorbell.swap(0, SeqCst) != 0
    }
}

/// The directory of a peer on this host.
pub(crate) struct PeerDirectory {
    pub(crate) control: Arc<Page>,
    /// Our best lane that shares memory with the peer, which counts the mapped accesses.
    pub(crate) lane: usize,
    later: Mutex<Vec<Arc<Page>>>,
    /// The chunks of its heap that were needed last. Each new mapping would fault its pages in again.
    chunks: Mutex<VecDeque<Arc<SharedMemory>>>,
    /// UCX caches the attachments to a process only while one of them is in use.
    pub(super) first_attachment: OnceLock<Arc<Attachment>>,
}

impl PeerDirectory {
    pub(crate) fn open(lane: usize, peer: &Record) -> Option<Self> {
        let key = SharedKey::read_from_bytes(&peer.control_key).ok()?;
        Some(Self {
            control: Page::map(&key, peer.engine_id)?,
            lane,
            later: Mutex::default(),
            chunks: Mutex::default(),
            first_attachment: OnceLock::new(),
        })
    }

    pub(super) fn chunk(&self, key: &SharedKey) -> Result<Arc<SharedMemory>> {
        const MOST: usize = 32;
        let mut chunks = self.chunks.lock();
        let known = chunks.iter().position(|it| it.key() == *key).and_then(|at| chunks.remove(at));
        let chunk = known.map_or_else(|| SharedMemory::open(key).map(Arc::new), Ok)?;
        chunks.truncate(MOST - 1);
        chunks.push_front(chunk.clone());
        Ok(chunk)
    }

    /// The page that holds `slot`, if that exists and can be mapped.
    pub(super) fn page(&self, engine: u64, slot: usize) -> Option<Arc<Page>> {
        let Some(index) = (slot / SLOTS).checked_sub(1) else {
            return Some(self.control.clone());
        };
        let mut later = self.later.lock();
        while later.len() <= index && !self.control.is_closed() {
            let last = later.last().unwrap_or(&self.control).layout();
            // SAFETY: it is never written after the flag.
            let key = (last.has_next.load(Acquire) != 0).then(|| unsafe { *last.next.get() })?;
            later.push(Page::map(&key, engine)?);
        }
        later.get(index).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The cell stands for the region's memory, and loom fails the model if its accesses race.
    #[test]
    fn on_weak_memory_a_region_is_freed_only_when_no_peer_has_it() {
        crate::base::sync::check(300, || {
            let mut memory = memmap2::MmapMut::map_anon(size_of::<Layout>()).unwrap();
            let page = Arc::new(Page::at(memory.as_mut_ptr(), SharedKey::default(), memory));
            let region = loom::sync::Arc::new(loom::cell::UnsafeCell::new(()));
            let (their_page, their_region) = (page.clone(), region.clone());
            let peer = loom::thread::spawn(move || {
                their_page.pin(0, 1).inspect(|_| their_region.with(|_| ()));
            });
            region.with_mut(|_| ());
            // SAFETY: the slot is new.
            unsafe { page.publish(0, Extent::default(), false) };
            page.retire(0);
            if let Some(mut holders) = page.holders(0) {
                while !page.are_released(&mut holders) {
                    loom::thread::yield_now();
                }
            }
            region.with_mut(|_| ());
            peer.join().unwrap();
        });
    }
}
