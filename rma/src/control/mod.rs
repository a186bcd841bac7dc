//! A rank's control page: the locks and counters of its part of a window. Ranks on its host map it;
//! for the others, the window's service acts on it.

mod exposure;
mod lock;
mod stripes;

pub(crate) use lock::{Locker, PLACE_BITS};
pub(crate) use stripes::{Held, Mask, covering};

use lock::{Readers, WindowLock};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU8, AtomicU16, AtomicU32, AtomicU64};
use std::time::Duration;
use stripes::Stripes;

/// How many signals each rank has in each window.
pub const SIGNALS: usize = 64;

/// Readers pass a waiting writer at once while a [`SENIOR`] holds the lock, which keeps the writer
/// out anyway. Once only juniors hold it, a reader that has waited this long makes them seniors:
/// they may be waiting for it. The next such generation waits twice as long, so that the writer's
/// turn comes however long the readers hold the lock.
const PROMOTE_AFTER: Duration = Duration::from_millis(500);

const NO_READER: u8 = 0;
/// A reader that got the lock in its turn, or has been promoted.
const SENIOR: u8 = 1;
/// A reader that has passed a waiter.
const JUNIOR: u8 = 2;

pub(crate) fn page_size() -> usize {
    // SAFETY: it only reads a constant of the system.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}

/// A word that peers only add to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Counter(pub(crate) usize);

impl Counter {
    const COUNT: usize = 1 + PLACE_BITS as usize + SIGNALS;

    /// Arrivals in one round of a fence.
    pub(crate) fn round(round: usize) -> Self {
        Self(round)
    }

    pub(crate) fn signal(signal: usize) -> Self {
        Self(Self::COUNT - SIGNALS + signal)
    }
}

#[repr(C)]
struct Page {
    lock: WindowLock,
    stripes: Stripes,
    counters: [AtomicU64; Counter::COUNT],
    /// The last ticket at the last promotion, above how many the waiting writer has had to bear.
    promotions: AtomicU64,
    /// How often a piece has left a dynamic window. Every access reads it.
    detaches: OwnLine,
    /// How many fences the owner has entered.
    fences: OwnLine,
}

#[repr(C, align(64))]
struct OwnLine(AtomicU64);

/// One for each member follows the page.
#[repr(C)]
struct Member {
    /// The exposures of this rank that have listed it, with the flags of the last.
    exposures: AtomicU16,
    /// How many of those it has completed, in the same steps.
    completes: AtomicU16,
    /// How often it has posted. It is at most a few ahead of this rank's starts, so this may wrap.
    posts: AtomicU8,
    /// It holds the lock shared, or is about to.
    reads: AtomicU8,
    /// While it holds the lock shared, [`SENIOR`] or [`JUNIOR`].
    seniority: AtomicU8,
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
        (size_of::<Page>() + members * size_of::<Member>()).next_multiple_of(page_size())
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

    /// The members are at most 32 groups, each of 2 to this power.
    #[inline]
    fn group_bits(&self) -> u32 {
        usize::BITS - (self.members / u32::BITS as usize).leading_zeros()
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

    /// The owner has notified somebody of this fence. One that fails before that may be repeated.
    #[inline]
    pub(crate) fn enter_fence(&self, count: u64) {
        self.page().fences.0.store(count, Relaxed);
    }

    #[inline]
    pub(crate) fn fences(&self) -> u64 {
        self.page().fences.0.load(Relaxed)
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
        if !locker.exclusive {
            return self.try_reading(locker, SENIOR) || self.try_passing(locker, waited);
        }
        let locked = self.page().lock.try_lock(self, locker, false);
        if locked && locker.ticket != 0 {
            self.page().promotions.store(0, Relaxed);
        }
        locked
    }

    #[inline(always)]
    fn try_reading(&self, reader: &mut Locker, seniority: u8) -> bool {
        let locked = self.page().lock.try_lock(self, reader, seniority == JUNIOR);
        if locked {
            self.members()[reader.place].seniority.store(seniority, Relaxed);
        }
        locked
    }

    #[cold]
    fn try_passing(&self, reader: &mut Locker, waited: Duration) -> bool {
        let (page, members) = (self.page(), self.members());
        if page.lock.writer().is_some() {
            return false;
        }
        if members.iter().any(|member| member.seniority.load(Relaxed) == SENIOR) {
            return self.try_reading(reader, JUNIOR);
        }
        let word = page.promotions.load(Relaxed);
        // A promotion since this reader began to wait does not prolong its wait.
        let before = (word & 0xff).saturating_sub(u64::from(reader.ticket <= word >> 8));
        if waited <= PROMOTE_AFTER * (1 << before.min(12)) {
            return false;
        }
        let promote =
            |it: &&Member| it.seniority.compare_exchange(JUNIOR, SENIOR, Relaxed, Relaxed).is_ok();
        if members.iter().filter(promote).count() > 0 {
            page.promotions.store(page.lock.last_ticket() << 8 | (before + 1).min(0xff), Relaxed);
        }
        self.try_reading(reader, JUNIOR)
    }

    pub(crate) fn withdraw(&self, locker: &Locker) {
        if self.next_ticket() == Some(locker.ticket) {
            self.page().promotions.store(0, Relaxed);
        }
        self.page().lock.withdraw(locker);
    }

    #[inline]
    pub(crate) fn unlock(&self, place: usize, exclusive: bool) {
        // The same rank's next lock may have overtaken this unlock.
        if !exclusive && self.members()[place].reads.load(Relaxed) == 1 {
            self.members()[place].seniority.store(NO_READER, Relaxed);
        }
        self.page().lock.unlock(self, place, exclusive);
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

impl Readers for Control {
    #[inline]
    fn group_of(&self, place: usize) -> u32 {
        1 << (place >> self.group_bits())
    }

    #[inline]
    fn mark(&self, place: usize) {
        self.members()[place].reads.fetch_add(1, SeqCst);
    }

    #[inline]
    fn unmark(&self, place: usize) {
        self.members()[place].reads.fetch_sub(1, SeqCst);
    }

    fn has_any_in(&self, groups: u32) -> bool {
        let all = self.members().chunks(1 << self.group_bits()).zip(0..u32::BITS);
        let mut listed = all.filter(|it| groups >> it.1 & 1 != 0).flat_map(|it| it.0);
        listed.any(|member| member.reads.load(SeqCst) != 0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[repr(C, align(4096))]
    struct Memory([u8; 1 << 16]);

    #[test]
    fn a_reader_at_any_place_keeps_a_writer_out() {
        for members in [1, 2, 31, 32, 33, 64, 65, 1000, 4096] {
            let mut memory = Box::new(Memory([0; 1 << 16]));
            // SAFETY: the memory is zeroed and aligned, and outlives the view.
            let control = unsafe { Control::at(memory.0.as_mut_ptr(), members) }.unwrap();
            for place in 0..members {
                let mut writer = Locker::new(0, true);
                assert!(control.try_lock(&mut Locker::new(place, false), Duration::ZERO));
                assert!(!control.try_lock(&mut writer, Duration::ZERO));
                control.unlock(place, false);
                assert!(control.try_lock(&mut writer, Duration::ZERO));
                control.unlock(0, true);
            }
        }
    }

    #[test]
    fn a_late_unlock_leaves_the_next_lock_of_its_rank_senior() {
        let mut memory = Box::new(Memory([0; 1 << 16]));
        // SAFETY: the memory is zeroed and aligned, and outlives the view.
        let control = unsafe { Control::at(memory.0.as_mut_ptr(), 3) }.unwrap();
        let lock =
            |place, exclusive| control.try_lock(&mut Locker::new(place, exclusive), Duration::ZERO);
        assert!(lock(0, false) && lock(0, false));
        control.unlock(0, false);
        assert!(!lock(1, true) && lock(2, false));
    }

    #[test]
    fn readers_pass_a_writer_by_generations() {
        let mut memory = Box::new(Memory([0; 1 << 16]));
        // SAFETY: the memory is zeroed and aligned, and outlives the view.
        let control = unsafe { Control::at(memory.0.as_mut_ptr(), 4) }.unwrap();
        let read = |place, waited| {
            let mut reader = Locker::new(place, false);
            control.try_lock(&mut reader, Duration::ZERO) || control.try_lock(&mut reader, waited)
        };
        let (mut writer, late) = (Locker::new(3, true), PROMOTE_AFTER * 3 / 2);
        let passes_often = |place| {
            (0..100).all(|_| {
                read(place, Duration::ZERO).then(|| control.unlock(place, false)).is_some()
            })
        };
        assert!(read(0, Duration::ZERO) && !control.try_lock(&mut writer, Duration::ZERO));
        assert!(passes_often(1) && read(1, Duration::ZERO));
        control.unlock(0, false);
        // Only a junior holds it now.
        assert!(!read(0, PROMOTE_AFTER / 2) && read(0, late) && passes_often(2));
        control.unlock(1, false);
        assert!(!read(1, late) && read(1, 2 * late));
        [0, 1].into_iter().for_each(|place| control.unlock(place, false));
        assert!(!read(2, Duration::ZERO) && control.try_lock(&mut writer, Duration::ZERO));
        assert!(!read(2, 100 * late));
    }
}
