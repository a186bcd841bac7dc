//! A long frame that has only begun to arrive, so that its payload can be read into its place.

use crate::base::racing;
use crate::lane::Read;
use zerocopy::{FromBytes, Immutable, IntoBytes};

/// The bytes of the word.
pub(super) const WORD: usize = size_of::<u64>();

pub(crate) struct Partial<'a> {
    pub(super) start: &'a mut [u8],
    pub(super) missing: usize,
    pub(super) read: Read<'a>,
}

impl Partial<'_> {
    /// The value at `offset`, if it has come, and the length of all that follows it in the frame.
    pub(super) fn head<T: FromBytes>(&self, offset: usize) -> Option<(T, usize)> {
        let (value, rest) = T::read_from_prefix(self.start.get(offset..)?).ok()?;
        Some((value, rest.len() + self.missing))
    }

    /// Returns where the value ends.
    pub(super) fn set_head<T: IntoBytes + Immutable>(&mut self, offset: usize, value: T) -> usize {
        self.start[offset..][..size_of::<T>()].copy_from_slice(value.as_bytes());
        offset + size_of::<T>()
    }

    /// Moves what there is of the frame, from `offset` on, to `to`. Returns how much that was.
    ///
    /// # Safety
    /// `to` is writable for all of the frame from `offset` on.
    pub(super) unsafe fn move_payload(&mut self, offset: usize, to: *mut u8) -> usize {
        let here = &self.start[offset..];
        // SAFETY: the caller's promise.
        unsafe { racing::copy(here.as_ptr(), to, here.len()) };
        here.len() + (self.read)(to.wrapping_add(here.len()))
    }
}
