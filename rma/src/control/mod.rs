//! A rank's control page: the locks and counters of its part of a window. Ranks on its host map it;
//! for the others, the window's service acts on it.

mod lock;
mod stripes;

pub(crate) use lock::{Locker, PLACE_BITS};
pub(crate) use stripes::{Held, Mask, covering};

use lock::WindowLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicU8, AtomicU32, AtomicU64};
use std::time::Duration;
use stripes::Stripes;

/// How many signals each rank has in each window.
pub const SIGNALS: usize = 64;

/// A reader that has waited this long behind a writer joins the readers that hold the lock: they
/// may be waiting for it. Those that come later wait twice as long, so the writer's turn comes.
const OVERTAKE_AFTER: Duration = Duration::from_millis(500);

/// A word that peers only add to.
#[derive(Clone, Copy)]
pub(crate) struct Counter(pub(crate) usize);

impl Counter {
    /// Access epochs that origins have completed.
    pub(crate) const COMPLETES: Self = Self(0);
    const COUNT: usize = 8 + PLACE_BITS as usize + SIGNALS;

    /// Arrivals in one round of the fences' dissemination barrier.
    pub(crate) fn round(round: usize) -> Self {
        Self(8 + round)
    }

    pub(crate) fn signal(signal: usize) -> Self {
        Self(Self::COUNT - SIGNALS + signal)
    }
}

#[repr(C)]
struct Page {
    lock: WindowLock,
    stripes: Stripes,
    /// The last ticket at the last overtaking, above how often the waiting writer has had that.
    overtakings: AtomicU64,
    counters: [AtomicU64; Counter::COUNT],
    detaches: Detaches,
}

/// How often a piece has left a dynamic window. Every access reads it, so it has its own line.
#[repr(C, align(64))]
struct Detaches(AtomicU64);

/// One for each member follows the page.
#[repr(C)]
struct Member {
    /// How often it has posted. It is at most one ahead of this rank's starts, so this may wrap.
    posts: AtomicU8,
    /// It holds the lock shared, or is about to.
    reads: AtomicU8,
}

/// A view of a control page. Whoever keeps one also keeps the memory mapped.
#[derive(Clone, Copy)]
pub(crate) struct Control {
    page: std::ptr::NonNull<Page>,
    members: usize,
}

// SAFETY: the memory holds only atomics.
unsafe impl Send for Control {}
// SAFETY: as above.
unsafe impl Sync for Control {}

impl Control {
    /// In bytes: whole pages.
    pub(crate) fn size(members: usize) -> usize {
        (size_of::<Page>() + members * size_of::<Member>())
            .next_multiple_of(crate::raw::page_size())
    }

    /// # Safety
    /// `memory` is null, or page-aligned, was zero at first, has [`Self::size`] bytes that are used
    /// for nothing else, and outlives the result.
    pub(crate) unsafe fn at(memory: *mut u8, members: usize) -> Option<Self> {
        Some(Self { page: std::ptr::NonNull::new(memory.cast())?, members })
    }

    #[inline]
    fn page(&self) -> &Page {
        // SAFETY: promised in `at`.
        unsafe { self.page.as_ref() }
    }

    #[inline]
    fn members(&self) -> &[Member] {
        // SAFETY: promised in `at`.
        unsafe { std::slice::from_raw_parts(self.page.add(1).as_ptr().cast(), self.members) }
    }

    #[inline]
    pub(crate) fn stripes(&self) -> &Stripes {
        &self.page().stripes
    }

    /// False if there is no such counter.
    #[inline]
    pub(crate) fn add(&self, counter: Counter, amount: u64) -> bool {
        let counter = self.page().counters.get(counter.0);
        counter.inspect(|counter| _ = counter.fetch_add(amount, Release)).is_some()
    }

    #[inline]
    pub(crate) fn count(&self, counter: Counter) -> u64 {
        self.page().counters[counter.0].load(Acquire)
    }

    #[inline]
    pub(crate) fn detaches(&self) -> u64 {
        self.page().detaches.0.load(Acquire)
    }

    /// Called once the piece can no longer be found, both before and after its region is dropped.
    pub(crate) fn note_detach(&self) {
        self.page().detaches.0.fetch_add(1, Release);
    }

    #[inline]
    pub(crate) fn post(&self, place: usize) {
        self.members()[place].posts.fetch_add(1, Release);
    }

    #[inline]
    pub(crate) fn posts(&self, place: usize) -> u8 {
        self.members()[place].posts.load(Acquire)
    }

    #[inline(always)]
    pub(crate) fn try_lock(&self, locker: &mut Locker, waited: Duration) -> bool {
        let overtake =
            !locker.exclusive && waited > OVERTAKE_AFTER && self.may_overtake(locker, waited);
        let reads = (!locker.exclusive).then(|| &self.members()[locker.place].reads);
        reads.inspect(|reads| _ = reads.fetch_add(1, Relaxed));
        let locked = self.page().lock.try_lock(locker, overtake);
        reads.filter(|_| !locked).inspect(|reads| _ = reads.fetch_sub(1, Relaxed));
        if locked && locker.ticket != 0 && (overtake || locker.exclusive) {
            self.note_turn(locker);
        }
        locked
    }

    /// How often readers had overtaken when this one began to wait.
    fn overtakings_before(&self, reader: &Locker) -> u64 {
        let word = self.page().overtakings.load(Relaxed);
        (word & 0xff).saturating_sub(u64::from(reader.ticket <= word >> 8))
    }

    #[cold]
    fn may_overtake(&self, reader: &Locker, waited: Duration) -> bool {
        waited > OVERTAKE_AFTER * (1 << self.overtakings_before(reader).min(12))
    }

    #[cold]
    fn note_turn(&self, locker: &Locker) {
        let (page, times) = (self.page(), (self.overtakings_before(locker) + 1).min(0xff));
        let word = if locker.exclusive { 0 } else { page.lock.last_ticket() << 8 | times };
        page.overtakings.store(word, Relaxed);
    }

    pub(crate) fn withdraw(&self, locker: &Locker) {
        self.page().lock.withdraw(locker);
    }

    #[inline]
    pub(crate) fn unlock(&self, place: usize, exclusive: bool) {
        self.page().lock.unlock(exclusive);
        if !exclusive {
            self.members()[place].reads.fetch_sub(1, Relaxed);
        }
    }

    /// The ticket of the waiter that is next. It changes when the queue advances.
    pub(crate) fn next_ticket(&self) -> Option<u64> {
        self.page().lock.claimant().map(|claimant| claimant.ticket)
    }

    /// The places that hold the lock against `locker`.
    pub(crate) fn holders(&self, locker: &Locker) -> Vec<usize> {
        let reads = |&place: &usize| self.members()[place].reads.load(Relaxed) != 0;
        let readers = (0..if locker.exclusive { self.members } else { 0 }).filter(reads);
        let writer = self.page().lock.writer().filter(|&place| place < self.members);
        readers.chain(writer).collect()
    }

    pub(crate) fn claimant(&self) -> Option<usize> {
        self.page().lock.claimant().map(|it| it.place).filter(|&place| place < self.members)
    }

    /// Takes a lost rank out of the queue, and returns a lost rank that holds the lock.
    pub(crate) fn lost_holder(
        &self,
        locker: &Locker,
        is_lost: impl Fn(usize) -> bool,
    ) -> Option<usize> {
        let claimant = self.page().lock.claimant();
        if let Some(lost) = claimant.filter(|it| it.place < self.members && is_lost(it.place)) {
            self.withdraw(&lost);
        }
        // It may have let go just before it went.
        let lost = self.holders(locker).into_iter().find(|&place| is_lost(place));
        lost.filter(|place| self.holders(locker).contains(place))
    }
}
