//! Who is in the middle of an access to an engine's memory, in a table that its neighbours map.
//!
//! A pin names the process that holds it. So it ends only when that process is done or dead, and
//! never by a time-out.

use crate::base::sync::AtomicU64;
use crate::base::{os, procfs};
use std::sync::atomic::Ordering::{Relaxed, Release, SeqCst};

const CELLS: usize = 256;

/// Zero if it is free. Else the holder's pid is in the high half, and the subject in the low.
#[repr(C, align(64))]
struct Cell(AtomicU64);

/// All zero at first.
#[repr(C)]
pub(super) struct Pins([Cell; CELLS]);

/// It ends when it is dropped.
pub(crate) struct Held<'a>(&'a AtomicU64);

impl Drop for Held<'_> {
    #[inline]
    fn drop(&mut self) {
        self.0.store(0, Release);
    }
}

/// The pins that were held at one moment, and have not been seen to end.
pub(crate) struct Holders(Vec<(usize, u64)>);

impl Pins {
    /// `pid` is the caller's. The pin is ordered before whatever the caller does next.
    #[inline]
    pub(super) fn take(&self, pid: u32, subject: u32) -> Held<'_> {
        let word = u64::from(pid) << 32 | u64::from(subject);
        // Each thread starts at a cell of its own, which then stays in its cache.
        let spread =
            (os::this_thread() as u64 ^ u64::from(pid)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let first = (spread >> 32) as usize % CELLS;
        self.try_taking(first, word).unwrap_or_else(|| self.take_another(first, word))
    }

    #[inline]
    fn try_taking(&self, index: usize, word: u64) -> Option<Held<'_>> {
        let cell = &self.0[index % CELLS].0;
        cell.compare_exchange(0, word, SeqCst, Relaxed).is_ok().then(|| Held(cell))
    }

    #[cold]
    fn take_another(&self, first: usize, word: u64) -> Held<'_> {
        loop {
            if let Some(held) = (first..first + CELLS).find_map(|at| self.try_taking(at, word)) {
                return held;
            }
            self.have_ended(&mut self.holders_of(|_| true));
            std::thread::yield_now();
        }
    }

    /// For a pin that outlasts the call. Those get only half of the cells, so that [`Self::take`]
    /// never waits for one.
    pub(super) fn try_take(&self, pid: u32, subject: u32) -> Option<Held<'_>> {
        let word = u64::from(pid) << 32 | u64::from(subject);
        let take = || (0..CELLS / 2).find_map(|at| self.try_taking(at, word));
        take().or_else(|| {
            self.have_ended(&mut self.holders_of(|_| true));
            take()
        })
    }

    pub(super) fn holders_of(&self, is_subject: impl Fn(u32) -> bool) -> Holders {
        let words = self.0.iter().map(|cell| cell.0.load(SeqCst)).enumerate();
        Holders(words.filter(|&(_, word)| word != 0 && is_subject(word as u32)).collect())
    }

    /// As [`Self::have_ended`], but it does not ask the kernel who is dead.
    pub(super) fn are_released(&self, holders: &mut Holders) -> bool {
        holders.0.retain(|&(index, word)| self.0[index].0.load(SeqCst) == word);
        holders.0.is_empty()
    }

    /// Whether each pin is released or its holder dead. It frees the cells of the dead.
    pub(super) fn have_ended(&self, holders: &mut Holders) -> bool {
        for &(index, word) in holders.0.iter().filter(|it| procfs::is_gone((it.1 >> 32) as u32)) {
            // If this fails, somebody else has freed it.
            let _ = self.0[index].0.compare_exchange(word, 0, SeqCst, Relaxed);
        }
        self.are_released(holders)
    }
}

impl Holders {
    pub(super) fn pids(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|&(_, word)| (word >> 32) as u32)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pins() -> Pins {
        Pins(std::array::from_fn(|_| Cell(AtomicU64::new(0))))
    }

    fn dead_pid() -> u32 {
        let mut child = std::process::Command::new("true").spawn().unwrap();
        child.wait().unwrap();
        child.id()
    }

    #[test]
    fn only_its_own_holders_death_ends_a_pin() {
        let pins = pins();
        std::mem::forget(pins.take(dead_pid(), 5));
        let (living, _other) = (pins.take(std::process::id(), 5), pins.take(std::process::id(), 6));
        let mut holders = pins.holders_of(|subject| subject == 5);
        assert!(!pins.have_ended(&mut holders));
        assert_eq!(Vec::from_iter(holders.pids()), [std::process::id()]);
        drop(living);
        assert!(pins.have_ended(&mut holders));
    }

    #[test]
    fn the_dead_cannot_fill_the_table() {
        let (pins, dead) = (pins(), dead_pid());
        (0..CELLS).for_each(|_| std::mem::forget(pins.take(dead, 1)));
        let _held = pins.take(std::process::id(), 2);
        assert_eq!(Vec::from_iter(pins.holders_of(|_| true).pids()), [std::process::id()]);
    }
}
