//! Pages and the access to them: what is asked for, and what is registered.

use std::ops::Range;

use crate::{Access, Error};

/// Whole pages, at least one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub start: usize,
    pub end: usize,
    pub access: Access,
}

impl Request {
    /// The pages that hold these bytes. `page_mask` is the page size less one.
    #[inline]
    pub fn new<E>(
        address: usize,
        length: usize,
        access: Access,
        page_mask: usize,
    ) -> Result<Self, Error<E>> {
        match address.checked_add(length).and_then(|end| end.checked_add(page_mask)) {
            Some(end) if length > 0 => {
                Ok(Self { start: address & !page_mask, end: end & !page_mask, access })
            }
            _ => Err(Error::InvalidRange { address, length }),
        }
    }

    #[inline]
    pub fn pages(&self) -> Range<usize> {
        self.start..self.end
    }

    pub fn bytes(&self) -> usize {
        self.end - self.start
    }

    /// Whether all of `other`'s pages are here, whatever the access.
    #[inline]
    pub fn spans(&self, other: &Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    #[inline]
    pub fn serves(&self, other: &Self) -> bool {
        self.spans(other) && self.access.contains(other.access)
    }

    pub fn union(self, other: Self) -> Self {
        Self {
            start: self.start.min(other.start),
            end: self.end.max(other.end),
            access: self.access | other.access,
        }
    }
}
