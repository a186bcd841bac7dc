//! Any memory of a neighbour, mapped through xpmem.

use super::Domain;
use super::status::{Failure, attempt};
use ferry_uct_sys as sys;
use std::ptr::null_mut;
use std::sync::Arc;

/// Room for the key of a domain that attaches, aligned as UCT reads it.
pub(crate) type AttachKey = [u64; 7];

/// It does not keep the memory: an access after its owner has freed it reaches whatever lies there.
pub(crate) struct Attachment {
    domain: Arc<Domain>,
    bundle: sys::uct_rkey_bundle_t,
    pub(crate) start: *mut u8,
}

// SAFETY: any thread may release a key, and the pointer is never made a reference.
unsafe impl Send for Attachment {}
// SAFETY: as above.
unsafe impl Sync for Attachment {}

impl Attachment {
    /// `key` is from the same kind of domain, for memory that starts at `address` in its owner.
    pub(crate) fn open(
        domain: &Arc<Domain>,
        key: &AttachKey,
        address: u64,
    ) -> Result<Self, Failure> {
        let (component, mut bundle) = (domain.id.handle, sys::uct_rkey_bundle_t::default());
        // SAFETY: the key is at least as long as the domain's.
        attempt(|| unsafe { sys::uct_rkey_unpack(component, key.as_ptr().cast(), &mut bundle) })?;
        let mut attachment = Self { domain: domain.clone(), bundle, start: null_mut() };
        let (bundle, start) = (&raw mut attachment.bundle, (&raw mut attachment.start).cast());
        // SAFETY: the bundle is live, and it only fills in the address.
        attempt(|| unsafe { sys::uct_rkey_ptr(component, bundle, address, start) })?;
        Ok(attachment)
    }
}

impl Drop for Attachment {
    fn drop(&mut self) {
        // A forked child has none of these mappings.
        if !crate::base::fork::is_child() {
            // SAFETY: it came from this component, and is released once.
            unsafe { sys::uct_rkey_release(self.domain.id.handle, &self.bundle) };
        }
    }
}
