//! How far this process has got with its access to one target.

use crossbeam_utils::atomic::AtomicCell;

/// The kind of a lock on one rank's part of a window.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lock {
    /// Others may hold a shared lock at the same time.
    Shared,
    /// Nobody else holds a lock at the same time.
    Exclusive,
}

/// A lock that is put off goes from wanted to acquiring, and then to held or back to wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u8)]
pub(crate) enum Stage {
    #[default]
    Closed,
    WantsShared,
    WantsExclusive,
    /// One thread is getting the lock, and it alone may change the stage.
    Acquiring,
    /// Operations may start, and there is no lock to release.
    Open,
    HoldsShared,
    HoldsExclusive,
}

impl Stage {
    pub(crate) fn wanting(lock: Lock) -> Self {
        if lock == Lock::Shared { Self::WantsShared } else { Self::WantsExclusive }
    }

    #[inline(always)]
    pub(crate) fn holding(lock: Lock) -> Self {
        if lock == Lock::Shared { Self::HoldsShared } else { Self::HoldsExclusive }
    }

    pub(crate) fn wanted(self) -> Option<Lock> {
        [Lock::Shared, Lock::Exclusive].into_iter().find(|&lock| self == Self::wanting(lock))
    }

    #[inline(always)]
    pub(crate) fn holds_lock(self) -> bool {
        matches!(self, Self::HoldsShared | Self::HoldsExclusive)
    }

    #[inline(always)]
    pub(crate) fn is_open(self) -> bool {
        self == Self::Open || self.holds_lock()
    }
}

/// The stage that all threads share.
pub(crate) type Access = AtomicCell<Stage>;

const _: () = assert!(Access::is_lock_free());
