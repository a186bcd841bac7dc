//! Put and get.

use super::memory::Place;
use super::{Channel, Due, Update};
use crate::{Error, Result};
use ferry_btl::{MemoryKind, device};
use std::sync::atomic::{Ordering, fence};

/// Elements that lie apart: how far on each side, in elements.
#[derive(Clone, Copy)]
pub(crate) struct Strides {
    pub(crate) to: isize,
    pub(crate) from: isize,
    pub(crate) count: usize,
    /// Of an element, in bytes.
    pub(crate) width: usize,
}

impl Strides {
    fn pairs(self, to: *mut u8, from: *const u8) -> impl Iterator<Item = (*mut u8, *const u8)> {
        let step = move |stride: isize, index: usize| {
            stride.wrapping_mul(index.wrapping_mul(self.width) as isize)
        };
        (0..self.count).map(move |index| {
            (to.wrapping_offset(step(self.to, index)), from.wrapping_offset(step(self.from, index)))
        })
    }

    fn is_contiguous(&self) -> bool {
        (self.to, self.from) == (1, 1)
    }

    fn len(&self) -> usize {
        self.count.saturating_mul(self.width)
    }
}

/// A word moves in one piece, since a peer may be waiting on it, and without a call. This is for
/// C, whose programs keep their threads apart; the safe API needs [`ferry_btl::racing::copy`].
///
/// # Safety
/// As for `ptr::copy`.
#[inline(always)]
unsafe fn copy(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the caller's promise.
    unsafe {
        match len {
            8 => to.cast::<u64>().write_unaligned(from.cast::<u64>().read_unaligned()),
            4 => to.cast::<u32>().write_unaligned(from.cast::<u32>().read_unaligned()),
            _ => std::ptr::copy(from, to, len),
        }
    }
}

/// # Safety
/// For each of these: the local buffer is valid for its bytes until it is [`Due`].
impl Channel {
    /// A [put](Self::put), if the destination is in a mapped heap.
    #[inline(always)]
    pub(crate) unsafe fn try_put(
        &self,
        to: *mut u8,
        from: *const u8,
        len: usize,
        pe: usize,
    ) -> bool {
        // SAFETY: the caller's promise, and `mapped` checks the other side.
        self.heaps
            .mapped(to, len, pe)
            .filter(|_| is_on_host(from))
            .map(|to| unsafe { copy(from, to, len) })
            .is_some()
    }

    /// A [get](Self::get), if the source is in a mapped heap.
    #[inline(always)]
    pub(crate) unsafe fn try_get(
        &self,
        to: *mut u8,
        from: *const u8,
        len: usize,
        pe: usize,
    ) -> bool {
        fence(Ordering::Acquire);
        // SAFETY: as above.
        self.heaps
            .mapped(from, len, pe)
            .filter(|_| is_on_host(to))
            .map(|from| unsafe { copy(from, to, len) })
            .is_some()
    }

    #[inline(always)]
    pub(crate) unsafe fn put(
        &self,
        to: *mut u8,
        from: *const u8,
        len: usize,
        pe: usize,
        due: Due,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(to) = self.heaps.mapped(to, len, pe) {
                return Ok(device::copy(from, to, len)?);
            }
            self.put_elsewhere(to, from, len, pe, due)
        }
    }

    #[inline(always)]
    pub(crate) unsafe fn get(
        &self,
        to: *mut u8,
        from: *const u8,
        len: usize,
        pe: usize,
        due: Due,
    ) -> Result<()> {
        fence(Ordering::Acquire);
        // SAFETY: the caller's promise.
        unsafe {
            if let Some(from) = self.heaps.mapped(from, len, pe) {
                return Ok(device::copy(from, to, len)?);
            }
            self.get_elsewhere(to, from, len, pe, due)
        }
    }

    #[inline(never)]
    unsafe fn put_elsewhere(
        &self,
        to: *mut u8,
        from: *const u8,
        len: usize,
        pe: usize,
        due: Due,
    ) -> Result<()> {
        if len == 0 {
            return self.team.rank_of(pe).map(drop);
        }
        check_buffer(from)?;
        // SAFETY: the caller's promise, and `locate` checks the other side.
        unsafe {
            match self.locate(to, len, pe)? {
                Place::Mapped(to) => device::copy(from, to, len)?,
                Place::Remote(remote, offset) => self.start(due, |context| match due {
                    Due::OnReturn if !is_on_host(from) => context
                        .start_put(remote, offset, from, len, None)
                        .and(context.flush_local(Some(remote.rank()))),
                    Due::OnReturn => {
                        context.put(remote, offset, std::slice::from_raw_parts(from, len))
                    }
                    Due::AtQuiet => context.start_put(remote, offset, from, len, None),
                })?,
            }
        }
        Ok(())
    }

    #[inline(never)]
    unsafe fn get_elsewhere(
        &self,
        to: *mut u8,
        from: *const u8,
        len: usize,
        pe: usize,
        due: Due,
    ) -> Result<()> {
        self.team.rank_of(pe)?;
        if len == 0 {
            return Ok(());
        }
        check_buffer(to)?;
        // SAFETY: the caller's promise, and the other side is checked.
        unsafe {
            match (self.locate(from, len, pe), due) {
                (Ok(Place::Mapped(from)), _) => device::copy(from, to, len)?,
                (Ok(Place::Remote(remote, offset)), Due::OnReturn) if !is_on_host(to) => {
                    self.with_context(|context| {
                        context
                            .start_get(remote, offset, to, len, None)
                            .and(context.flush_local(Some(remote.rank())))
                    })?;
                }
                (Ok(Place::Remote(remote, offset)), Due::OnReturn) => {
                    let into = std::slice::from_raw_parts_mut(to, len);
                    self.with_context(|context| context.get(remote, offset, into))?;
                }
                (Ok(Place::Remote(remote, offset)), Due::AtQuiet) => {
                    self.start(due, |context| context.start_get(remote, offset, to, len, None))?;
                }
                (Err(_), _) if self.team.base.memory.is_constant(from, len) => {
                    device::copy(from, to, len)?
                }
                (Err(error), _) => return Err(error),
            }
        }
        Ok(())
    }

    /// A put, and an update of `signal` on the same PE that takes effect after it.
    #[inline(always)]
    pub(crate) unsafe fn put_signal(
        &self,
        (to, from, len): (*mut u8, *const u8, usize),
        (signal, update): (*mut u64, Update<u64>),
        pe: usize,
        due: Due,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.put(to, from, len, pe, due)? };
        self.fence()?;
        self.update(signal, update, pe)?;
        self.hurry()
    }

    /// The buffer is due at the next [`Self::settle`] or quiet.
    pub(super) unsafe fn start_strided_put(
        &self,
        to: *mut u8,
        from: *const u8,
        strides: Strides,
        pe: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise.
        let put = |to, from, len| unsafe { self.put(to, from, len, pe, Due::AtQuiet) };
        if strides.is_contiguous() {
            return put(to, from, strides.len());
        }
        strides.pairs(to, from).try_for_each(|(to, from)| put(to, from, strides.width))
    }

    pub(crate) unsafe fn put_strided(
        &self,
        to: *mut u8,
        from: *const u8,
        strides: Strides,
        pe: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and `settle` ends the buffer's use.
        let started = unsafe { self.start_strided_put(to, from, strides, pe) };
        self.settle(pe).and(started)
    }

    pub(crate) unsafe fn get_strided(
        &self,
        to: *mut u8,
        from: *const u8,
        strides: Strides,
        pe: usize,
    ) -> Result<()> {
        // SAFETY: the caller's promise, and `settle` ends the buffer's use.
        let get = |to, from, len| unsafe { self.get(to, from, len, pe, Due::AtQuiet) };
        let started = if strides.is_contiguous() {
            get(to, from, strides.len())
        } else {
            strides.pairs(to, from).try_for_each(|(to, from)| get(to, from, strides.width))
        };
        self.settle(pe).and(started)
    }

    /// Ends a blocking call that was made of non-blocking ones.
    fn settle(&self, pe: usize) -> Result<()> {
        let rank = self.team.rank_of(pe)?;
        if self.is_quiet() {
            return Ok(());
        }
        self.start(Due::OnReturn, |context| context.flush_local(Some(rank)))
    }
}

#[inline(always)]
fn is_on_host(address: *const u8) -> bool {
    device::kind_of(address) == MemoryKind::Host
}

fn check_buffer(address: *const u8) -> Result<()> {
    if address.is_null() { Err(Error::invalid("the local buffer is NULL")) } else { Ok(()) }
}
