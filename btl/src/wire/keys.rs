//! The names of regions and of places in them, as plain bytes.

use crate::base::{Error, MemoryKind, Result};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout};

/// Names a [`Region`](crate::Region) to any rank. It is plain bytes: send it any way you like. Their
/// number may differ between releases, but that of [`to_bytes`](Self::to_bytes) does not.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, FromBytes, IntoBytes, Immutable, KnownLayout)]
#[repr(C)]
pub struct RemoteKey {
    pub(crate) engine: u64,
    pub(crate) address: u64,
    pub(crate) len: u64,
    /// The slot, below [`Self::READ_ONLY`] and the kind.
    pub(crate) place: u32,
    pub(crate) generation: u32,
}

impl RemoteKey {
    /// Set in the generation of an offered payload, so that no other key can come to name one.
    pub(crate) const OFFER: u32 = 2;
    /// The bits of `place` from here on hold the kind of the memory.
    pub(crate) const KIND_SHIFT: u32 = 28;
    pub(crate) const READ_ONLY: u32 = 1 << 27;

    /// The length of [`Self::to_bytes`], and the size of C's `ferry_key_t`.
    pub const SIZE: usize = 48;

    /// The bytes of the `ferry_key_t` that names the same region in C.
    pub fn to_bytes(&self) -> [u8; Self::SIZE] {
        let mut bytes = [0; Self::SIZE];
        bytes[..size_of::<Self>()].copy_from_slice(self.as_bytes());
        bytes
    }

    /// Reads what [`Self::to_bytes`] has given, or a `ferry_key_t`.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        match Self::read_from_prefix(bytes) {
            Ok((key, _)) if bytes.len() == Self::SIZE => Ok(key),
            _ => Err(Error::Invalid(format!(
                "a key has {} bytes, and not {}",
                Self::SIZE,
                bytes.len()
            ))),
        }
    }

    /// Whether it allows only gets.
    #[inline]
    pub fn is_read_only(&self) -> bool {
        self.place & Self::READ_ONLY != 0
    }

    /// Where the region's memory lives.
    #[inline]
    pub fn kind(&self) -> MemoryKind {
        MemoryKind::from_code(self.place >> Self::KIND_SHIFT).unwrap_or_default()
    }

    #[inline]
    pub(crate) fn is_device(&self) -> bool {
        self.place >> Self::KIND_SHIFT != 0
    }

    /// The region's place in its owner's table.
    #[inline]
    pub(crate) fn slot(&self) -> u32 {
        self.place & (Self::READ_ONLY - 1)
    }

    /// Fails unless the region has `len` bytes at `offset`.
    #[inline]
    pub(crate) fn check_bounds(&self, offset: usize, len: usize) -> Result<()> {
        let size = self.size();
        let fits = len <= size && offset <= size - len;
        if fits { Ok(()) } else { Err(Error::OutOfBounds { offset, len, size }) }
    }

    /// The size of the region in bytes.
    pub fn size(&self) -> usize {
        self.len as usize
    }

    /// Where the region starts in its owner's address space.
    pub fn address(&self) -> usize {
        self.address as usize
    }

    /// Whether it names a payload that is offered to its receivers, who may only read it.
    pub(crate) fn is_offer(&self) -> bool {
        Self::names_an_offer(self.generation)
    }

    #[inline]
    pub(crate) fn names_an_offer(generation: u32) -> bool {
        generation & Self::OFFER != 0
    }
}

/// Names a byte of a [`Region`](crate::Region) to any rank. It is plain bytes: send it any way you like.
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
}

/// The region's first byte.
impl From<RemoteKey> for RemoteAddress {
    fn from(key: RemoteKey) -> Self {
        Self { key, offset: 0 }
    }
}
