//! Memory that is registered with a NIC, and the keys with which peers reach it.

use super::Domain;
use super::status::{Failure, attempt};
use ferry_uct_sys as sys;
use std::ops::Range;
use std::ptr::null_mut;
use std::sync::Arc;

/// Room for the key of a domain that registers, aligned as UCT reads it.
pub(crate) type PackedKey = [u64; 2];

/// Dropping it ends every access by the NIC.
pub(crate) struct Pinned {
    pub(super) handle: sys::uct_mem_h,
    domain: Arc<Domain>,
}

// SAFETY: a registration belongs to its domain, which any thread may use.
unsafe impl Send for Pinned {}
// SAFETY: as above.
unsafe impl Sync for Pinned {}

/// A peer's registration, as operations name it.
#[derive(Clone, Copy)]
pub(crate) struct NicKey(pub(super) sys::uct_rkey_t);

impl Pinned {
    /// The kernel checks the range, and nothing touches it until an operation names it.
    pub(crate) fn new(
        domain: &Arc<Domain>,
        range: Range<usize>,
        for_atomics: bool,
    ) -> Result<Self, Failure> {
        if range.len() > domain.max_registration {
            return Err(Failure(format!("it registers at most {} bytes", domain.max_registration)));
        }
        let access =
            if for_atomics { sys::UCT_MD_MEM_ACCESS_ALL } else { sys::UCT_MD_MEM_ACCESS_RMA };
        let (start, mut handle) = (range.start as *mut _, null_mut());
        // SAFETY: the domain is open.
        attempt(|| unsafe {
            sys::uct_md_mem_reg(domain.handle, start, range.len(), access, &mut handle)
        })?;
        Ok(Self { handle, domain: domain.clone() })
    }

    /// Registers memory of the domain `gpu` with a NIC.
    pub(crate) fn by_dmabuf(
        nic: &Arc<Domain>,
        gpu: &Domain,
        range: Range<usize>,
    ) -> Result<Self, Failure> {
        if !nic.takes_dmabuf {
            return Err(Failure("the NIC takes no dmabuf, and has no GPUDirect driver".into()));
        }
        let (start, mut handle) = (range.start as *mut _, null_mut());
        // SAFETY: both domains are open.
        attempt(|| unsafe {
            sys::ferry_uct_register_dmabuf(nic.handle, gpu.handle, start, range.len(), &mut handle)
        })?;
        Ok(Self { handle, domain: nic.clone() })
    }

    /// The key of a domain whose keys are more than a number. `range` is what was registered.
    pub(crate) fn long_key(&self, range: Range<usize>) -> Result<Vec<u8>, Failure> {
        let (domain, mut key) = (&self.domain, vec![0u64; self.domain.key_size.div_ceil(8)]);
        let (start, to) = (range.start as *mut _, key.as_mut_ptr().cast());
        // SAFETY: the registration is live, and its key fits.
        attempt(|| unsafe {
            sys::ferry_uct_pack_key(domain.handle, self.handle, start, range.len(), to)
        })?;
        Ok(zerocopy::IntoBytes::as_bytes(&key[..]).to_vec())
    }

    pub(crate) fn key(&self) -> Option<PackedKey> {
        let mut key = PackedKey::default();
        let (domain, to) = (self.domain.handle, key.as_mut_ptr().cast());
        // SAFETY: the registration is live, and its key fits.
        let pack = || unsafe { sys::uct_md_mkey_pack(domain, self.handle, to) };
        (self.domain.key_size <= size_of::<PackedKey>() && attempt(pack).is_ok()).then_some(key)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        // SAFETY: it came from this domain, and is released once.
        unsafe { sys::uct_md_mem_dereg(self.domain.handle, self.handle) };
    }
}

impl NicKey {
    /// `None` for a key that is more than a number, which no NIC of UCX's has.
    pub(crate) fn unpack(domain: &Domain, packed: PackedKey) -> Option<Self> {
        let (component, mut bundle) = (domain.id.handle, sys::uct_rkey_bundle_t::default());
        if domain.key_size > size_of::<PackedKey>() {
            return None;
        }
        // SAFETY: the key is as long as the domain's, and the bundle is released once.
        unsafe {
            attempt(|| sys::uct_rkey_unpack(component, packed.as_ptr().cast(), &mut bundle))
                .ok()?;
            sys::uct_rkey_release(component, &bundle);
        }
        bundle.handle.is_null().then_some(Self(bundle.rkey))
    }
}
