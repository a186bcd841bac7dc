//! Places in regions.

use crate::arguments::{give, given};
use crate::memory::{ferry_key_t, ferry_region_t};
use crate::status::{ferry_status_t, guard};
use ferry_btl::{RemoteAddress, RemoteKey};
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
