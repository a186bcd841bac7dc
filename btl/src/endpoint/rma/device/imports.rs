//! The neighbours whose device memory this process has mapped.
//!
//! A mapping keeps the memory, even after its owner has freed it or died. So each engine counts its
//! frees on its control page, and a neighbour that sees the count change unmaps all that it has.

use crate::device;
use crate::endpoint::Peer;
use crate::memory::Page;
use parking_lot::Mutex;
use std::collections::BTreeMap;
use std::sync::Arc;

/// With its count from before anything was mapped.
type Neighbour = (Arc<Peer>, Option<u32>);

/// By rank.
#[derive(Default)]
pub(crate) struct Imports(Mutex<BTreeMap<usize, Neighbour>>);

/// `None` once it has gone.
fn frees_of(peer: &Peer) -> Option<u32> {
    let control = &peer.mapped_directory()?.control;
    (peer.check().is_ok() && !control.is_closed()).then(|| control.device_frees())
}

impl Imports {
    /// Precedes each copy that may map something.
    pub(super) fn add(&self, peer: &Arc<Peer>) {
        self.0.lock().entry(peer.rank).or_insert_with(|| (peer.clone(), frees_of(peer)));
    }

    /// Publishes this process's frees, and acts on those of its neighbours.
    pub(crate) fn check(&self, control: &Page) {
        control.set_device_frees(device::exports_freed());
        let Some(mut peers) = self.0.try_lock() else { return };
        peers.retain(|_, (peer, seen)| {
            let now = frees_of(peer);
            if std::mem::replace(seen, now) != now || now.is_none() {
                device::close_peer(peer.record.pid);
            }
            now.is_some()
        });
    }

    pub(crate) fn close(&self) {
        std::mem::take(&mut *self.0.lock())
            .values()
            .for_each(|it| device::close_peer(it.0.record.pid));
    }
}
