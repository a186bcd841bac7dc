//! Which kind of access epoch a window is in, as a state machine that does no I/O.

use crate::{Error, Result};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mode(usize);

#[derive(Clone, Copy, Debug)]
pub(super) enum Event {
    Lock,
    Unlock,
    LockAll {
        takes_locks: bool,
    },
    UnlockAll,
    Start,
    Complete,
    EnterFence,
    /// It leads to `IDLE`, `FENCED` or `IN_FENCE`.
    LeaveFence(Mode),
    /// An operation is about to start.
    Access,
}

/// The bit of the modes that give access to every rank with no further step.
const OPEN: usize = 8;
/// What each rank that is locked by itself adds to the mode.
const LOCK: usize = 16;

impl Mode {
    pub(crate) const IDLE: Self = Self(0);
    /// After a fence. Only the next call shows whether that began an epoch.
    pub(crate) const FENCED: Self = Self(1);
    pub(super) const STARTED: Self = Self(2);
    /// Inside a fence.
    pub(super) const FENCING: Self = Self(3);
    pub(super) const LOCKED_ALL: Self = Self(4);
    pub(crate) const IN_FENCE: Self = Self(OPEN);
    pub(super) const UNCHECKED_ALL: Self = Self(OPEN + 4);

    /// The mode that the event leads to; `None` if it is not allowed now.
    #[inline(always)]
    pub(super) fn after(self, event: Event) -> Option<Self> {
        Some(match event {
            Event::Lock if self.is_closed() => Self(LOCK),
            Event::Lock if self.has_locks() => Self(self.0 + LOCK),
            Event::Unlock if self.has_locks() => Self(self.0 - LOCK),
            Event::LockAll { takes_locks: true } if self.is_closed() => Self::LOCKED_ALL,
            Event::LockAll { takes_locks: false } if self.is_closed() => Self::UNCHECKED_ALL,
            Event::UnlockAll if self.locks_all() => Self::IDLE,
            Event::Start if self.is_closed() => Self::STARTED,
            Event::Complete if self == Self::STARTED => Self::IDLE,
            Event::EnterFence if self.is_closed() || self == Self::IN_FENCE => Self::FENCING,
            Event::LeaveFence(next) if self == Self::FENCING => next,
            Event::Access if self == Self::FENCED => Self::IN_FENCE,
            Event::Access => self,
            _ => return None,
        })
    }

    #[inline(always)]
    pub(super) fn is_closed(self) -> bool {
        self.0 <= Self::FENCED.0
    }

    #[inline(always)]
    pub(super) fn opens_all(self) -> bool {
        self.0 & OPEN != 0
    }

    /// Whether some ranks are locked one by one.
    #[inline(always)]
    pub(super) fn has_locks(self) -> bool {
        self.0 >= LOCK
    }

    #[inline(always)]
    pub(super) fn locks_all(self) -> bool {
        self.0 & Self::LOCKED_ALL.0 != 0
    }

    #[inline(always)]
    pub(super) fn is_passive(self) -> bool {
        self.0 & (Self::LOCKED_ALL.0 | !(LOCK - 1)) != 0
    }

    /// The error of a call that this mode does not allow.
    #[cold]
    pub(super) fn refuses(self, call: &'static str) -> Error {
        let state = match self {
            Self::IDLE | Self::FENCED => "no such epoch is open",
            Self::LOCKED_ALL | Self::UNCHECKED_ALL => "all ranks are locked; call unlock_all first",
            Self::STARTED => "an access epoch is open; call complete first",
            Self::FENCING => "another thread is in a fence",
            Self::IN_FENCE => "operations wait for a fence; call fence first",
            _ => "a rank is locked; call unlock first",
        };
        Error::WrongEpoch { call, state }
    }
}

/// The mode that all threads share.
#[derive(Default)]
pub(super) struct SharedMode(AtomicUsize);

impl SharedMode {
    #[inline(always)]
    pub(super) fn get(&self) -> Mode {
        Mode(self.0.load(Acquire))
    }

    /// Returns the new mode, or fails in the name of `call`. It is a full memory fence, unless it
    /// leaves a fence: no other thread can change the mode then, so a store will do.
    #[inline(always)]
    pub(super) fn apply(&self, call: &'static str, event: Event) -> Result<Mode> {
        if let Event::LeaveFence(next) = event
            && self.get() == Mode::FENCING
        {
            self.0.store(next.0, Release);
            return Ok(next);
        }
        // `fetch_update` is not inlined, and would then have to look at the event.
        loop {
            let old = self.get();
            let new = old.after(event).ok_or_else(|| old.refuses(call))?;
            if self.0.compare_exchange_weak(old.0, new.0, SeqCst, Acquire).is_ok() {
                return Ok(new);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::TestRunner;

    const EVENTS: [Event; 12] = [
        Event::Lock,
        Event::Unlock,
        Event::LockAll { takes_locks: true },
        Event::LockAll { takes_locks: false },
        Event::UnlockAll,
        Event::Start,
        Event::Complete,
        Event::EnterFence,
        Event::LeaveFence(Mode::IDLE),
        Event::LeaveFence(Mode::FENCED),
        Event::LeaveFence(Mode::IN_FENCE),
        Event::Access,
    ];

    /// MPI's rules, with a field for each kind of epoch.
    #[derive(Default)]
    struct Model {
        locks: usize,
        /// Whether the epoch of `lock_all` takes locks.
        all: Option<bool>,
        is_started: bool,
        is_fencing: bool,
        follows_fence: bool,
        is_in_fence: bool,
    }

    impl Model {
        fn open_kinds(&self) -> usize {
            let kinds = [self.all.is_some(), self.is_started, self.is_fencing, self.is_in_fence];
            kinds.into_iter().chain([self.locks > 0]).filter(|&it| it).count()
        }

        fn after(&self, event: Event) -> Option<Self> {
            let (is_closed, none) = (self.open_kinds() == 0, Self::default());
            match event {
                Event::Lock => {
                    (is_closed || self.locks > 0).then_some(Self { locks: self.locks + 1, ..none })
                }
                Event::Unlock => Some(Self { locks: self.locks.checked_sub(1)?, ..none }),
                Event::LockAll { takes_locks } => {
                    is_closed.then_some(Self { all: Some(takes_locks), ..none })
                }
                Event::UnlockAll => self.all.map(|_| none),
                Event::Start => is_closed.then_some(Self { is_started: true, ..none }),
                Event::Complete => self.is_started.then_some(none),
                Event::EnterFence => {
                    (is_closed || self.is_in_fence).then_some(Self { is_fencing: true, ..none })
                }
                Event::LeaveFence(next) => self.is_fencing.then_some(Self {
                    follows_fence: next == Mode::FENCED,
                    is_in_fence: next == Mode::IN_FENCE,
                    ..none
                }),
                Event::Access if self.follows_fence => Some(Self { is_in_fence: true, ..none }),
                Event::Access => Some(Self { ..*self }),
            }
        }
    }

    #[test]
    fn any_sequence_of_calls_follows_the_rules_and_a_refused_one_changes_nothing() {
        let events = prop::collection::vec(prop::sample::select(&EVENTS[..]), 0..200);
        let checked = TestRunner::deterministic().run(&events, |events| {
            let (shared, mut model) = (SharedMode::default(), Model::default());
            for event in events {
                let (before, applied) = (shared.get(), shared.apply("it", event));
                match (applied, model.after(event)) {
                    (Ok(mode), Some(next)) if mode == shared.get() => model = next,
                    (Err(Error::WrongEpoch { .. }), None) => prop_assert_eq!(shared.get(), before),
                    (applied, _) => prop_assert!(false, "{event:?} in {before:?}: {applied:?}"),
                }
                let mode = shared.get();
                prop_assert_eq!(mode.is_closed(), model.open_kinds() == 0);
                prop_assert_eq!(mode.has_locks(), model.locks > 0);
                prop_assert_eq!(mode.locks_all(), model.all.is_some());
                prop_assert_eq!(mode.is_passive(), model.locks > 0 || model.all.is_some());
                prop_assert_eq!(mode.opens_all(), model.is_in_fence || model.all == Some(false));
            }
            Ok(())
        });
        checked.unwrap();
    }

    #[test]
    fn the_locks_of_threads_add_up() {
        let shared = SharedMode::default();
        let pairs = || [Event::Lock, Event::Unlock].repeat(10_000).into_iter();
        let run = || pairs().for_each(|event| _ = shared.apply("it", event).unwrap());
        std::thread::scope(|scope| (0..3).for_each(|_| _ = scope.spawn(run)));
        assert_eq!(shared.get(), Mode::IDLE);
    }
}
