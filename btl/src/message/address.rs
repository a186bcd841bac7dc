//! A place in a region, as plain bytes.

use crate::{Error, Region, RemoteKey, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Names a byte of a [`Region`] to any rank. It is plain bytes: send it any way you like.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct RemoteAddress {
    key: RemoteKey,
    offset: u64,
}

impl RemoteAddress {
    /// The address `bytes` further on. Bounds are checked when it is used.
    #[must_use]
    pub fn advance(self, bytes: usize) -> Self {
        Self { offset: self.offset.saturating_add(bytes as u64), ..self }
    }

    /// The key of its region.
    pub fn key(&self) -> RemoteKey {
        self.key
    }

    /// Its place in that region.
    pub fn offset(&self) -> usize {
        self.offset as usize
    }

    pub(super) fn check_room(&self, len: usize) -> Result<()> {
        let (offset, size) = (self.offset(), self.key.size());
        let fits = offset.checked_add(len).is_some_and(|end| end <= size);
        if fits { Ok(()) } else { Err(Error::OutOfBounds { offset, len, size }) }
    }
}

/// The region's first byte.
impl From<RemoteKey> for RemoteAddress {
    fn from(key: RemoteKey) -> Self {
        Self { key, offset: 0 }
    }
}

impl Region {
    /// The address of the byte at `offset`, for messages that land there.
    pub fn address(&self, offset: usize) -> RemoteAddress {
        RemoteAddress::from(self.key()).advance(offset)
    }
}
