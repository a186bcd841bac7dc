//! The two sides of an operation: the caller's buffers, and the target's items.

use crate::datatype::Datatype;
use crate::reduce::Scalar;
use crate::{Error, Result};
use std::ptr::null;

/// Items in the caller's memory.
#[derive(Clone, Copy, Debug)]
pub struct Items<'a> {
    pub(crate) base: *mut u8,
    pub(crate) count: usize,
    pub(crate) datatype: &'a Datatype,
}

/// Items in a rank's part of a window.
#[derive(Clone, Copy, Debug)]
pub struct Place<'a> {
    pub(crate) rank: usize,
    pub(super) displacement: usize,
    pub(crate) count: usize,
    pub(crate) datatype: &'a Datatype,
}

/// Adjacent bytes in a rank's part of a window.
#[doc(hidden)]
#[derive(Clone, Copy, Debug)]
pub struct Bytes {
    pub rank: usize,
    pub displacement: usize,
    pub len: usize,
}

impl<'a> Items<'a> {
    /// `count` items of `datatype` from `base`. They are written only if they are a result.
    #[inline]
    pub fn new(base: *const u8, count: usize, datatype: &'a Datatype) -> Self {
        Self { base: base.cast_mut(), count, datatype }
    }

    #[inline]
    pub(crate) fn none(datatype: &'a Datatype) -> Self {
        Self::new(null(), 0, datatype)
    }

    /// Their first byte, if they are adjacent.
    #[inline]
    pub(crate) fn run(&self) -> Option<*mut u8> {
        self.datatype.dense(self.count).map(|(offset, _)| self.base.wrapping_offset(offset))
    }

    #[inline]
    pub(crate) fn is_like(&self, place: &Place<'_>) -> bool {
        std::ptr::eq(self.datatype, place.datatype) && self.count == place.count
    }
}

impl<'a> Place<'a> {
    /// `count` items of `datatype`, from `displacement` of that rank's units.
    #[inline]
    pub fn new(rank: usize, displacement: usize, count: usize, datatype: &'a Datatype) -> Self {
        Self { rank, displacement, count, datatype }
    }

    /// Its bytes, if they are adjacent and start at the displacement.
    #[inline(always)]
    pub(crate) fn bytes(&self) -> Option<Bytes> {
        let (0, len) = self.datatype.dense(self.count)? else { return None };
        Some(Bytes { rank: self.rank, displacement: self.displacement, len })
    }

    /// The scalar that an accumulate works on.
    #[inline(always)]
    pub(crate) fn element(&self) -> Result<Scalar> {
        let empty = || (self.datatype.size() == 0 || self.count == 0).then_some(Scalar::U8);
        match self.datatype.element().or_else(empty) {
            Some(scalar) => Ok(scalar),
            None => {
                Err(Error::TypeMismatch("the target of an accumulate holds one kind of element"))
            }
        }
    }
}

impl Bytes {
    /// The items of the same length at `base`, and these bytes as items.
    #[inline]
    pub(crate) fn with(self, base: *const u8) -> (Items<'static>, Place<'static>) {
        let byte = Datatype::of::<u8>();
        (Items::new(base, self.len, byte), Place::new(self.rank, self.displacement, self.len, byte))
    }
}
