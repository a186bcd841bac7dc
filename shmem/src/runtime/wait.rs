//! Waiting for a change in this PE's own memory.

use super::Base;
use crate::{Error, Result};
use ferry_btl::{Context, racing};
use std::cell::Cell;
use std::mem::MaybeUninit;
use std::sync::atomic::{Ordering, fence};

/// A few microseconds of looking at nothing but the memory, which sees a store soonest.
const SPINS: usize = 2048;
/// A loop of failing tests gives its core to others this often.
const YIELD_EVERY: u32 = 32;

/// Reads what peers write, and with it all that they wrote before.
///
/// # Safety
/// `at` is valid and aligned, and any bits are a `T`.
#[inline(always)]
pub(crate) unsafe fn load<T: Copy>(at: *const T) -> T {
    let mut value = MaybeUninit::<T>::uninit();
    // SAFETY: the caller's promise, and all of the value is written.
    let value = unsafe {
        racing::copy_block(at.cast(), value.as_mut_ptr().cast(), size_of::<T>());
        value.assume_init()
    };
    fence(Ordering::Acquire);
    value
}

impl Base {
    /// Whether `count` words from `at` are symmetric and fit for [`load`].
    #[inline]
    pub(crate) fn check_words<T>(&self, at: *const T, count: usize) -> Result<()> {
        self.memory.check(at.cast(), count.saturating_mul(size_of::<T>()))?;
        if !at.is_aligned() {
            return Err(Error::Misaligned { address: at.addr(), width: size_of::<T>() });
        }
        Ok(())
    }

    /// A context to block on, which keeps no other thread from the default one.
    pub(super) fn with_waiting_context<T>(
        &self,
        work: impl FnOnce(&mut Context) -> ferry_btl::Result<T>,
    ) -> Result<T> {
        let outcome = match self.is_threaded {
            true => self.engine.with_bound(work)?,
            false => work(&mut *self.context.lock()?),
        };
        if let Err(loss @ ferry_btl::Error::PeerLost { .. }) = &outcome {
            self.loss.get_or_init(|| loss.clone());
        }
        Ok(outcome?)
    }

    /// Serves peers and sends what is queued until `is_ready`, which watches `address`, says so.
    #[inline]
    pub(crate) fn wait(&self, address: *const u8, is_ready: impl FnMut() -> bool) -> Result<()> {
        self.wait_for(self.memory.is_in_heap(address) && self.memory.is_all_mapped(), is_ready)
    }

    /// With `a_store`, the change is known to come without this PE's help.
    #[inline]
    pub(super) fn wait_for(&self, a_store: bool, mut is_ready: impl FnMut() -> bool) -> Result<()> {
        if is_ready() {
            return Ok(());
        }
        if a_store && self.engine.shared_are_idle() {
            // A pause between two looks would add half its length to every wait.
            if (0..SPINS).any(|_| is_ready()) {
                return Ok(());
            }
        }
        self.block(&mut is_ready)
    }

    #[inline(never)]
    fn block(&self, is_ready: &mut dyn FnMut() -> bool) -> Result<()> {
        let mut was_ready = false;
        self.with_waiting_context(|context| {
            context.wait_until(|| {
                self.engine.drive_shared();
                was_ready = is_ready();
                was_ready || self.loss.get().is_some()
            })
        })?;
        self.loss.get().filter(|_| !was_ready).map_or(Ok(()), |loss| Err(loss.clone().into()))
    }

    /// One round of what a wait does, for a test that failed.
    pub(crate) fn poll(&self) -> Result<()> {
        thread_local!(static ROUNDS: Cell<u32> = const { Cell::new(0) });
        let events = self.with_waiting_context(Context::progress)? + self.engine.drive_shared();
        if events == 0 && ROUNDS.replace(ROUNDS.get().wrapping_add(1)) % YIELD_EVERY == 1 {
            std::thread::yield_now();
        }
        Ok(())
    }
}
