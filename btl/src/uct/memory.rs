//! Memory that a domain allocates, and a peer's mapping of it.

use super::Domain;
use super::status::{Failure, attempt};
use ferry_uct_sys as sys;
use std::ptr::null_mut;
use std::sync::Arc;

/// Zeroed, page-aligned memory that peers on this host can map.
pub(crate) struct Allocation {
    memory: sys::uct_allocated_memory_t,
    key: Vec<u8>,
    _domain: Arc<Domain>,
}

pub(crate) struct Mapping {
    address: *mut u8,
    key: sys::uct_rkey_bundle_t,
    domain: Arc<Domain>,
}

// SAFETY: these are process-wide mappings, which any thread may use and release.
unsafe impl Send for Allocation {}
// SAFETY: as above.
unsafe impl Sync for Allocation {}
// SAFETY: as above.
unsafe impl Send for Mapping {}
// SAFETY: as above.
unsafe impl Sync for Mapping {}

impl Allocation {
    pub(crate) fn new(domain: &Arc<Domain>, len: usize) -> Result<Self, Failure> {
        if len > domain.max_allocation {
            let most = domain.max_allocation;
            return Err(Failure(format!("it has room for {most} bytes only")));
        }
        let fields = sys::UCT_MEM_ALLOC_PARAM_FIELD_FLAGS
            | sys::UCT_MEM_ALLOC_PARAM_FIELD_MDS
            | sys::UCT_MEM_ALLOC_PARAM_FIELD_NAME;
        let mut params = sys::uct_mem_alloc_params_t {
            field_mask: fields.into(),
            flags: sys::UCT_MD_MEM_ACCESS_ALL,
            name: c"ferry".as_ptr(),
            ..Default::default()
        };
        (params.mds.mds, params.mds.count) = (&domain.handle, 1);
        let (method, mut memory) = (sys::UCT_ALLOC_METHOD_MD, Default::default());
        // SAFETY: the parameters outlive the call, and the domain is open.
        attempt(|| unsafe { sys::uct_mem_alloc(len.max(1), &method, 1, &params, &mut memory) })?;
        let mut allocation =
            Self { memory, key: vec![0; domain.key_size], _domain: domain.clone() };
        let key = allocation.key.as_mut_ptr().cast();
        // SAFETY: the key buffer has the size that the domain asked for.
        attempt(|| unsafe { sys::uct_md_mkey_pack(domain.handle, memory.memh, key) })?;
        Ok(allocation)
    }

    pub(crate) fn address(&self) -> *mut u8 {
        self.memory.address.cast()
    }

    pub(crate) fn key(&self) -> &[u8] {
        &self.key
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        // SAFETY: it came from `uct_mem_alloc`, and its domain is still open.
        unsafe { sys::uct_mem_free(&self.memory) };
    }
}

impl Mapping {
    /// Maps the allocation that its owner knows at `address`.
    ///
    /// # Safety
    /// `key` is the whole key of a live [`Allocation`] from a domain of the same component.
    pub(crate) unsafe fn new(
        domain: &Arc<Domain>,
        key: &[u8],
        address: u64,
    ) -> Result<Self, Failure> {
        let (component, mut bundle) = (domain.id.handle, Default::default());
        // SAFETY: the caller vouches for the key.
        attempt(|| unsafe { sys::uct_rkey_unpack(component, key.as_ptr().cast(), &mut bundle) })?;
        let mut mapping = Self { address: null_mut(), key: bundle, domain: domain.clone() };
        let local = (&raw mut mapping.address).cast();
        // SAFETY: the bundle was just unpacked.
        attempt(|| unsafe { sys::uct_rkey_ptr(component, &mut bundle, address, local) })?;
        Ok(mapping)
    }

    pub(crate) fn address(&self) -> *mut u8 {
        self.address
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        // SAFETY: the bundle came from this component, and is released once.
        unsafe { sys::uct_rkey_release(self.domain.id.handle, &self.key) };
    }
}
