//! Mapping the memory that a neighbour's program keeps, where the config names xpmem.

use super::Backing;
use crate::base::MemoryKind;
use crate::uct::{AttachKey, Attachment, Domain, Pinned};
use std::sync::Arc;
use zerocopy::IntoBytes;

pub(crate) struct Attacher {
    pub(crate) lane: usize,
    pub(crate) domain: Arc<Domain>,
}

impl Attacher {
    /// The key of a region that peers cannot map otherwise. It works while the registration lives.
    pub(super) fn offer(&self, memory: &Backing) -> Option<(Pinned, AttachKey)> {
        let suits = memory.kind == MemoryKind::Host && memory.len > 0 && !memory.is_part;
        (suits && !memory.key.holds(1)).then_some(())?;
        let (range, mut key) =
            (memory.address.addr()..memory.address.addr() + memory.len, AttachKey::default());
        let offered = Pinned::new(&self.domain, range.clone(), false)
            .and_then(|pinned| Ok((pinned.long_key(range)?, pinned)));
        let (bytes, pinned) = offered.inspect_err(|cause| log::info!("xpmem: {cause}")).ok()?;
        key.as_mut_bytes().get_mut(..bytes.len())?.copy_from_slice(&bytes);
        Some((pinned, key))
    }

    /// After a failure, the slower ways still reach the region.
    pub(super) fn attach(&self, key: &AttachKey, address: u64) -> Option<Attachment> {
        let attached = Attachment::open(&self.domain, key, address);
        attached.inspect_err(|cause| log::info!("xpmem: {cause}")).ok()
    }
}
