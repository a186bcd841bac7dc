//! Places in regions, and kinds of memory.

use crate::arguments::{boxed, check_buffer, give, given};
use crate::engine::{engine_of, ferry_engine_t};
use crate::memory::{ferry_key_t, ferry_region_t};
use crate::status::{ferry_status_t, guard, invalid};
use ferry_btl::{MemoryKind, RemoteAddress, RemoteKey};
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// Names a byte of a region to any rank. It is plain bytes: send it any way you like.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct ferry_address_t {
    /// From ferry_region_key.
    pub key: ferry_key_t,
    /// The offset in that region. Bounds are checked when it is used.
    pub offset: u64,
}

impl From<&ferry_address_t> for RemoteAddress {
    fn from(address: &ferry_address_t) -> Self {
        Self::from(RemoteKey::from(&address.key)).advance(address.offset as usize)
    }
}

impl From<RemoteAddress> for ferry_address_t {
    fn from(address: RemoteAddress) -> Self {
        Self { key: address.key().into(), offset: address.offset() as u64 }
    }
}

/// Gives the address of the byte at `offset`.
#[unsafe(no_mangle)]
pub extern "C" fn ferry_region_address(
    region: Option<&ferry_region_t>,
    offset: usize,
    address: Option<&mut MaybeUninit<ferry_address_t>>,
) -> ferry_status_t {
    guard(|| give(address, "address", || Ok(given(region, "region")?.0.address(offset).into())))
}

/// Where the caller's memory lives.
#[repr(C)]
pub enum ferry_memory_t {
    /// Anything that the CPU can load and store.
    FERRY_MEMORY_HOST = 0,
    /// An NVIDIA GPU's.
    FERRY_MEMORY_CUDA = 1,
    /// An AMD GPU's.
    FERRY_MEMORY_ROCM = 2,
}

/// Works like ferry_region_register, for a ferry_memory_t. A device's memory is registered with the
/// NICs that take its kind, and refused if none does. Only they touch it: as the target or the local
/// buffer of ferry_put and ferry_get, and as a message's address. What would need a CPU fails, and
/// names the kind.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn ferry_region_register_kind(
    engine: Option<&ferry_engine_t>,
    address: *mut c_void,
    length: usize,
    kind: u32,
    region: Option<&mut MaybeUninit<*mut ferry_region_t>>,
) -> ferry_status_t {
    guard(|| {
        give(region, "region", || {
            let kinds = [MemoryKind::Host, MemoryKind::Cuda, MemoryKind::Rocm];
            let kind =
                *kinds.get(kind as usize).ok_or_else(|| invalid("`kind` is no ferry_memory_t"))?;
            check_buffer(address, length, "address")?;
            // SAFETY: the caller's promise.
            boxed(ferry_region_t(unsafe {
                engine_of(engine)?.register_kind(address.cast(), length, kind)?
            }))
        })
    })
}
