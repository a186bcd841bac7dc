//! What the memory domains of GPUs do beyond those of NICs.

use super::Domain;
use super::status::{Failure, attempt};
use crate::base::MemoryKind;
use ferry_uct_sys as sys;
use std::ops::Range;
use std::sync::Arc;

pub(super) fn memory_type(kind: MemoryKind) -> sys::ucs_memory_type_t {
    match kind {
        MemoryKind::Host => sys::UCS_MEMORY_TYPE_HOST,
        MemoryKind::Cuda => sys::UCS_MEMORY_TYPE_CUDA,
        MemoryKind::Rocm => sys::UCS_MEMORY_TYPE_ROCM,
    }
}

impl Domain {
    /// The allocation that holds an address, and whether that stays in place. `None` unless it is
    /// this domain's. Where UCT knows of no allocation, the range is that one byte.
    pub(crate) fn query(&self, address: usize) -> Option<(Range<usize>, bool)> {
        let fields = sys::UCT_MD_MEM_ATTR_FIELD_MEM_TYPE
            | sys::UCT_MD_MEM_ATTR_FIELD_BASE_ADDRESS
            | sys::UCT_MD_MEM_ATTR_FIELD_ALLOC_LENGTH;
        let mut attr = sys::uct_md_mem_attr_t { field_mask: fields.into(), ..Default::default() };
        // SAFETY: the domain is open, and does not touch the memory.
        let status =
            unsafe { sys::uct_md_mem_query(self.handle, address as *const _, 1, &mut attr) };
        let range = attr.base_address.addr()..attr.base_address.addr() + attr.alloc_length;
        let is_pinned =
            matches!(attr.mem_type, sys::UCS_MEMORY_TYPE_CUDA | sys::UCS_MEMORY_TYPE_ROCM);
        let is_ours = status == sys::UCS_OK && attr.mem_type != sys::UCS_MEMORY_TYPE_HOST;
        (is_ours && range.contains(&address)).then_some((range, is_pinned))
    }
}

/// Memory of the GPU whose context was current.
pub(crate) struct DeviceMemory(
    sys::uct_allocated_memory_t,
    #[expect(dead_code, reason = "it outlives the memory")] Arc<Domain>,
);

// SAFETY: an allocation belongs to its domain, which any thread may use.
unsafe impl Send for DeviceMemory {}
// SAFETY: as above.
unsafe impl Sync for DeviceMemory {}

impl DeviceMemory {
    pub(crate) fn new(domain: &Arc<Domain>, kind: MemoryKind, len: usize) -> Result<Self, Failure> {
        let fields = sys::UCT_MEM_ALLOC_PARAM_FIELD_FLAGS
            | sys::UCT_MEM_ALLOC_PARAM_FIELD_MEM_TYPE
            | sys::UCT_MEM_ALLOC_PARAM_FIELD_MDS;
        let mut params = sys::uct_mem_alloc_params_t {
            field_mask: fields.into(),
            flags: sys::UCT_MD_MEM_ACCESS_ALL,
            mem_type: memory_type(kind),
            ..Default::default()
        };
        let (mut handle, mut memory) = (domain.handle, sys::uct_allocated_memory_t::default());
        (params.mds.mds, params.mds.count) = (&raw mut handle, 1);
        // SAFETY: the domain is open, and the parameters outlive the call.
        attempt(|| unsafe {
            sys::uct_mem_alloc(len, &sys::UCT_ALLOC_METHOD_MD, 1, &params, &mut memory)
        })?;
        Ok(Self(memory, domain.clone()))
    }

    pub(crate) fn address(&self) -> usize {
        self.0.address.expose_provenance()
    }
}

impl Drop for DeviceMemory {
    fn drop(&mut self) {
        // SAFETY: it came from UCT, and is freed once.
        unsafe { sys::uct_mem_free(&self.0) };
    }
}

/// A peer's key that is more than a number, such as the handle of a GPU's allocation.
pub(crate) struct OpenKey(pub(super) sys::uct_rkey_bundle_t, sys::uct_component_h);

impl OpenKey {
    /// It fails if the GPU whose context is current cannot reach the memory.
    pub(crate) fn new(domain: &Domain, packed: &[u8]) -> Result<Self, Failure> {
        let (component, mut bundle) = (domain.id.handle, sys::uct_rkey_bundle_t::default());
        // UCT takes no length, and reads the key in words.
        let mut words = vec![0u64; packed.len().max(domain.key_size).div_ceil(8) + 8];
        zerocopy::IntoBytes::as_mut_bytes(&mut words[..])[..packed.len()].copy_from_slice(packed);
        // SAFETY: the padding covers whatever it reads.
        attempt(|| unsafe { sys::uct_rkey_unpack(component, words.as_ptr().cast(), &mut bundle) })?;
        Ok(Self(bundle, component))
    }
}

impl Drop for OpenKey {
    fn drop(&mut self) {
        // SAFETY: it came from this component, and is released once.
        unsafe { sys::uct_rkey_release(self.1, &self.0) };
    }
}
