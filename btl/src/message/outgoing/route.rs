//! Chooses how a payload travels.

use super::submit::Envelope;
use crate::context::{Core, LinkId};
use crate::message::format::Preface;
use crate::{Context, Error, Remote, RemoteAddress, RemoteKey, Result, Way};

/// How many frames a payload must fill before reading it directly repays the round trip.
const FRAMES_OF_A_RENDEZVOUS: usize = 24;
const MOST_REGIONS: usize = 256;

/// The most that precedes the header in a frame, a batch's word included.
const LONGEST_PREFACE: usize = size_of::<u64>() + size_of::<Preface>() + size_of::<RemoteAddress>();

pub(super) enum Route {
    /// Copied at once, into one frame.
    Short,
    /// In frames, from where it lies.
    Frames,
    /// Read by the receiver.
    Offer,
    /// Put at its address, and then announced.
    Put(Remote),
}

impl Core {
    /// The longest payload that one frame takes, whatever its preface.
    pub(super) fn frame_payload(&self, id: LinkId, envelope: &Envelope<'_>) -> usize {
        self.fragment_size(id).saturating_sub(LONGEST_PREFACE + envelope.header.len())
    }

    /// The shortest payload that the receiver reads.
    pub(super) fn rendezvous_from(&mut self, id: LinkId) -> usize {
        let link = &self.links[id];
        match self.engine.config.rendezvous_threshold {
            _ if link.is_to_service() => usize::MAX,
            Some(threshold) => threshold,
            None if self.engine.lanes[link.lane].does_rdma()
                || self.copier.reaches(&self.engine, &link.peer) =>
            {
                FRAMES_OF_A_RENDEZVOUS * link.frame_limit
            }
            None => usize::MAX,
        }
    }
}

impl Context {
    pub(super) fn route(
        &mut self,
        id: LinkId,
        envelope: &Envelope<'_>,
        len: usize,
    ) -> Result<Route> {
        let (core, config) = (&*self.core, &self.core.engine.config);
        let copied = core.links[id].copy_limit.saturating_sub(envelope.header.len());
        let is_short = len <= copied.min(core.frame_payload(id, envelope));
        let (protocol, checks) = (config.address_protocol, config.checksum);
        let may_be_offered = !is_short || config.rendezvous_threshold.is_some();
        if let Some(address) = envelope.address.filter(|_| len > 0) {
            if address.key().is_device() {
                return self.region(address.key()).map(Route::Put);
            }
            if protocol == "rendezvous" {
                return Ok(Route::Offer);
            }
            // A later put to the same bytes would spoil the checksum of this one.
            if protocol == "put" || !is_short && !checks {
                let region = self.region(address.key())?;
                if protocol == "put" || self.way(&region, len) != Way::Requests {
                    return Ok(Route::Put(region));
                }
            }
        }
        Ok(if may_be_offered && len >= self.core.rendezvous_from(id) {
            Route::Offer
        } else if is_short {
            Route::Short
        } else {
            Route::Frames
        })
    }

    fn region(&mut self, key: RemoteKey) -> Result<Remote> {
        let core = &mut *self.core;
        let regions = &mut core.sender.regions;
        match regions.get(&key) {
            Some(region) if region.is_stale() => Err(Error::Stale { rank: region.rank() }),
            Some(region) => Ok(region.clone()),
            None => {
                if regions.len() == MOST_REGIONS {
                    regions.clear();
                }
                let region = core.engine.remote(key)?;
                Ok(regions.entry(key).or_insert(region).clone())
            }
        }
    }
}
