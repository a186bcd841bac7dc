//! The sender's side: from the caller's bytes to frames, and from receipts to completions.

mod buffer;
mod builder;
mod congestion;
mod outbox;
mod receipts;
mod route;
mod send;
mod submit;
mod watch;

pub use buffer::{Lines, SendBuffer};
pub use builder::{MessageBuilder, Stage};
pub use congestion::PayloadKind;
pub(crate) use outbox::Outbox;
pub use send::Posted;

use crate::{Config, Remote, RemoteKey};
use std::collections::HashMap;

/// What a context knows of its messages, beside the outbox of each link.
pub(crate) struct Sender {
    pub(crate) watches: watch::Watches,
    tracked: receipts::Tracked,
    /// The regions that payloads were put into.
    regions: HashMap<RemoteKey, Remote>,
    /// A shorter message needs no preface, and has the normal priority.
    plain_below: usize,
    window: usize,
}

impl Sender {
    pub(crate) fn new(config: &Config) -> Self {
        let rendezvous = config.rendezvous_threshold.unwrap_or(usize::MAX);
        let plain_below = config.fragment_size.min(config.bulk_threshold).min(rendezvous);
        Self {
            watches: Default::default(),
            tracked: Default::default(),
            regions: HashMap::new(),
            plain_below: if config.checksum { 0 } else { plain_below },
            window: config.send_window,
        }
    }

    /// Whether a completion is still to come.
    #[inline]
    pub(crate) fn has_work(&self) -> bool {
        self.watches.open > 0
    }

    /// A mapping would keep the memory of a dropped region.
    pub(crate) fn forget_stale_regions(&mut self) {
        self.regions.retain(|_, region| !region.is_stale());
    }
}
