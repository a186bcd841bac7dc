//! The lock of a context. Its guard owns a reference to the context, and gives that back on
//! unlocking, so that a thread which comes again and again counts no references.

use super::{Core, Slot};
use parking_lot::lock_api::{RawMutex, RawMutexFair, RawMutexTimed};
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

/// It is `Send` and `Sync` as the core is.
pub(crate) struct Locked(Slot, PhantomData<Core>);

#[inline]
fn raw(slot: &Slot) -> &parking_lot::RawMutex {
    // SAFETY: only a `Locked` unlocks through this, and only what it has locked.
    unsafe { slot.raw() }
}

impl Locked {
    #[inline(always)]
    pub(crate) fn new(slot: Slot) -> Self {
        raw(&slot).lock();
        Self(slot, PhantomData)
    }

    #[inline(always)]
    pub(crate) fn try_new(slot: Slot) -> Option<Self> {
        raw(&slot).try_lock().then(|| Self(slot, PhantomData))
    }

    pub(crate) fn within(slot: Slot, time: Duration) -> Option<Self> {
        raw(&slot).try_lock_for(time).then(|| Self(slot, PhantomData))
    }

    #[inline(always)]
    pub(super) fn unlock(self) -> Slot {
        let this = ManuallyDrop::new(self);
        // SAFETY: it holds the lock, and is not dropped.
        unsafe {
            raw(&this.0).unlock();
            std::ptr::read(&this.0)
        }
    }

    /// Hands the lock to a thread that waits for it, if any, while `elsewhere` runs.
    pub(super) fn unlocked<T>(&mut self, elsewhere: impl FnOnce() -> T) -> T {
        struct Relock<'a>(&'a Slot);
        impl Drop for Relock<'_> {
            fn drop(&mut self) {
                raw(self.0).lock();
            }
        }
        // SAFETY: it holds the lock, is borrowed meanwhile, and locks again even on a panic.
        unsafe { raw(&self.0).unlock_fair() };
        let _relock = Relock(&self.0);
        elsewhere()
    }
}

impl Deref for Locked {
    type Target = Core;

    #[inline]
    fn deref(&self) -> &Core {
        // SAFETY: it holds the lock.
        unsafe { &*self.0.data_ptr() }
    }
}

impl DerefMut for Locked {
    #[inline]
    fn deref_mut(&mut self) -> &mut Core {
        // SAFETY: it holds the lock.
        unsafe { &mut *self.0.data_ptr() }
    }
}

impl Drop for Locked {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: it holds the lock.
        unsafe { raw(&self.0).unlock() }
    }
}
